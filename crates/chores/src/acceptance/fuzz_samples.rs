//! Makes the binaries that the `fuzz` check damages: one in each format that gpuwheel reads device code from.

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_wheel::Wheel;
use xshell::{Shell, cmd};

use super::{
    binary_sections::{AR_MAGIC, SPIRV_MAGIC, decompress_zstd_frames, read_section},
    offload_compilers::OffloadCompilers,
    published_wheels::BITSANDBYTES,
};
use crate::gpuwheel_command::Gpuwheel;

/// Writes the samples into `dir`, and returns their paths.
pub(super) fn make_all(gpuwheel: &Gpuwheel, dir: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
    let mut samples = compile_cuda_samples(gpuwheel, dir)?;

    let compilers = OffloadCompilers::find(gpuwheel.shell)?;
    samples.extend(compile_hip_samples(gpuwheel.shell, &compilers, dir)?);
    samples.extend(compile_sycl_samples(&compilers, dir)?);
    samples.extend(extract_published_sycl_samples(gpuwheel.shell, dir)?);
    Ok(samples)
}

/// Two toolkits are used because CUDA 12.6 compresses device code with LZ4, and CUDA 13 with Zstandard.
fn compile_cuda_samples(gpuwheel: &Gpuwheel, dir: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
    let source = gpuwheel_devkit::repository().join("examples/saxpy/src/saxpy.cu");
    let outputs = [("fatbin", "-fatbin"), ("so", "-shared -cudart=shared -Xcompiler=-fPIC")];

    let mut samples = Vec::new();
    for cuda in ["cuda12.6", "cuda13.0"] {
        let env = gpuwheel.build_env(&["examples/saxpy", "--accelerator", cuda, "--arch", "8.0;9.0+PTX"])?;
        let nvcc = &env["CUDACXX"];
        for (extension, options) in outputs {
            let sample = dir.join(format!("{cuda}.{extension}"));
            let options = options.split(' ');
            cmd!(gpuwheel.shell, "{nvcc} {options...} -Xfatbin=-compress-all {source} -o {sample}")
                .envs(&env)
                .quiet()
                .run()?;
            samples.push(sample);
        }
    }
    Ok(samples)
}

/// Makes a library, a plain offload bundle, a bare code object, and a compressed bundle in each format version.
fn compile_hip_samples(
    shell: &Shell,
    compilers: &OffloadCompilers,
    dir: &Utf8Path,
) -> Result<Vec<Utf8PathBuf>> {
    let library = dir.join("hip.so");
    compilers.compile_hip(&["-shared", "-fPIC"], &library)?;
    let plain_bundle = dir.join("plain.co");
    compilers.compile_hip(&["--genco"], &plain_bundle)?;

    let bundler_path = compilers.llvm_tool("clang-offload-bundler");
    let bundler =
        || cmd!(shell, "{bundler_path} --type=bc --targets=hipv4-amdgcn-amd-amdhsa--gfx90a").quiet();
    let code_object = dir.join("bare.hsaco");
    bundler()
        .args(["--unbundle", "--input", plain_bundle.as_str(), "--output", code_object.as_str()])
        .run()?;

    let mut samples = vec![library, plain_bundle, code_object.clone()];
    for format_version in ["2", "3"] {
        let compressed_bundle = dir.join(format!("compressed-v{format_version}.co"));
        bundler()
            .args(["--compress", "--input", code_object.as_str(), "--output", compressed_bundle.as_str()])
            .env("COMPRESSED_BUNDLE_FORMAT_VERSION", format_version)
            .run()?;
        samples.push(compressed_bundle);
    }
    Ok(samples)
}

/// Makes a library with each of icpx's two offload drivers.
fn compile_sycl_samples(compilers: &OffloadCompilers, dir: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
    let with_old_driver = dir.join("sycl.so");
    compilers.compile_sycl(&[], &with_old_driver)?;
    let with_new_driver = dir.join("new-driver.so");
    compilers.compile_sycl(&["--offload-new-driver"], &with_new_driver)?;
    Ok(vec![with_old_driver, with_new_driver])
}

/// Takes a DLL from a published wheel, and from that DLL the smallest device image of each kind.
///
/// These are not compiled here because ahead-of-time SYCL code needs the compiler of a GPU driver.
fn extract_published_sycl_samples(shell: &Shell, dir: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
    let wheel =
        Wheel::open(&gpuwheel_devkit::published(BITSANDBYTES, "win_amd64")?).map_err(anyhow::Error::msg)?;
    let dll = dir.join("sycl.dll");
    wheel.extract("bitsandbytes/libbitsandbytes_xpu2026.dll", &dll)?;
    let images = decompress_zstd_frames(shell, &read_section(shell, &dll, "__CLANG_")?)?;

    let mut samples = vec![dll];
    for (magic, file_name) in [(AR_MAGIC, "ahead-of-time.bin"), (SPIRV_MAGIC, "bare.spv")] {
        let of_this_kind = images.iter().filter(|image| image.starts_with(magic));
        let smallest =
            of_this_kind.min_by_key(|image| image.len()).context("the DLL lacks a kind of image")?;
        let sample = dir.join(file_name);
        fs_err::write(&sample, smallest)?;
        samples.push(sample);
    }
    Ok(samples)
}
