//! The `libtorch-archive` check: makes a C++ archive from torch's wheel, and runs a program against it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gpuwheel_devkit::{cached_dir, published};
use gpuwheel_model::size;
use xshell::{Shell, cmd};

use crate::gpuwheel_command::Gpuwheel;

/// The requirements of torch 2.16.0, apart from those that only its Python code uses.
const NVIDIA_REQUIREMENTS: [&str; 13] = [
    "nvidia-cublas==13.4.3.11",
    "nvidia-cuda-cupti==13.2.86",
    "nvidia-cuda-nvrtc==13.2.86",
    "nvidia-cuda-runtime==13.2.86",
    "nvidia-cudnn-cu13==9.28.1.4",
    "nvidia-cufft==12.2.0.57",
    "nvidia-cufile==1.17.1.22",
    "nvidia-cusolver==12.2.0.11",
    "nvidia-cusparse==12.7.10.12",
    "nvidia-cusparselt-cu13==0.8.1.post1",
    "nvidia-nccl-cu13==2.32.3",
    "nvidia-nvjitlink==13.5.79",
    "nvidia-nvshmem-cu13==3.8.0",
];

/// Prints 30, the sum of the squares of 0 to 4.
const CPP_PROGRAM: &str = r#"
#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <cstdio>

int main() {
    at::Tensor numbers = at::arange(5, at::kDouble);
    std::printf("%g", numbers.dot(numbers).item().toDouble());
}
"#;

pub(super) fn check(gpuwheel: &Gpuwheel) -> Result<String> {
    let shell = gpuwheel.shell;
    let torch = published("torch==2.16.0", "manylinux_2_28_x86_64")?;
    let nvidia_wheels = download_nvidia_wheels(shell)?;
    let work_dir = shell.create_temp_dir()?;
    let _in_work_dir = shell.push_dir(work_dir.path());

    let mut args = vec!["archive", torch.as_str(), "--out", "."];
    let needs_of_torch_alone = gpuwheel.run(&args)?["archives"][0]["needs"].to_string();
    ensure!(
        needs_of_torch_alone.contains("libcudart.so.13"),
        "torch alone is said to need only {needs_of_torch_alone}"
    );

    args.push("--with-wheel");
    args.extend(nvidia_wheels.iter().filter_map(|path| path.to_str()));
    let archive = gpuwheel.run(&args)?["archives"][0].take();
    let archive_path = archive["path"].as_str().context("no archive was reported")?;
    ensure!(archive_path.ends_with("/libtorch-shared-with-deps-2.16.0.zip"), "it is named {archive_path}");

    cmd!(shell, "python3 -m zipfile -e {archive_path} .").quiet().run()?;
    ensure!(!shell.path_exists("libtorch/lib/libtorch_python.so"), "it holds the Python bindings");
    compile_and_run_cpp_program(shell)?;

    let archive_size = size::human(fs_err::metadata(archive_path)?.len());
    Ok(format!(
        "a C++ program ran against the archive of {archive_size}, which still needs {}",
        archive["needs"]
    ))
}

fn download_nvidia_wheels(shell: &Shell) -> Result<Vec<PathBuf>> {
    let download_dir = cached_dir("nvidia-wheels", &NVIDIA_REQUIREMENTS, |dir| {
        cmd!(
            shell,
            "python3 -m pip download --quiet --no-cache-dir --no-deps --only-binary :all: --dest {dir}"
        )
        .args(NVIDIA_REQUIREMENTS)
        .quiet()
        .run()?;
        Ok(())
    })?;

    let mut wheels = shell.read_dir(&download_dir)?;
    wheels.retain(|path| path.extension().is_some_and(|extension| extension == "whl"));
    Ok(wheels)
}

/// Uses the archive that is unpacked in the current folder.
fn compile_and_run_cpp_program(shell: &Shell) -> Result<()> {
    shell.write_file("main.cpp", CPP_PROGRAM)?;
    // `--no-as-needed` keeps libtorch.so, which loads the CUDA libraries. The loader must then find those too.
    let link_options = [
        "-Llibtorch/lib",
        "-Wl,-rpath,$ORIGIN/libtorch/lib,--no-as-needed",
        "-ltorch",
        "-ltorch_cpu",
        "-lc10",
    ];
    cmd!(shell, "g++ -std=c++20 -Ilibtorch/include main.cpp -o main {link_options...}").quiet().run()?;

    let printed = cmd!(shell, "./main").env_remove("LD_LIBRARY_PATH").quiet().read()?;
    ensure!(printed == "30", "the program printed {printed:?}");
    Ok(())
}
