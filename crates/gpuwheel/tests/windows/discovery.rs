//! Finding toolkits, Visual Studio and torch where Windows has them, and setting up a developer's prompt.

use camino::Utf8Path;
use serde_json::json;

use crate::sandbox::{GPUWHEEL, Sandbox, V143, V145};

const PLAN: &str = "plan --arch 9.0 --no-provision";

fn sandbox_with_visual_studio() -> Sandbox {
    let sandbox = Sandbox::python_only("user");
    sandbox.install_visual_studio(2022, &[V143]);
    sandbox
}

/// The version of the toolkit that `plan` chooses and how it was found, as in `12.8 from CUDA_PATH`.
fn chosen_toolkit(sandbox: &Sandbox, options: &str) -> String {
    let plan = sandbox.succeeds(&format!("{PLAN} {options}"));
    format!("{} from {}", plan.string_at("/accelerator/version"), plan.string_at("/origins/toolkit"))
}

#[test]
fn chooses_among_several_toolkits_by_the_versions_that_they_report() {
    let mut sandbox = sandbox_with_visual_studio();
    let cuda_12_8 = sandbox.install_cuda(12, 8);
    sandbox.install_cuda(12, 9);
    sandbox.install_cuda(12, 10);
    assert_eq!(chosen_toolkit(&sandbox, ""), "12.10 from standard folder");
    assert_eq!(chosen_toolkit(&sandbox, "--accelerator cu129"), "12.9 from standard folder");

    sandbox.set_env("cuda_path_v13_2", sandbox.tools.real_cuda());
    sandbox.set_env("CUDA_PATH_V128", &cuda_12_8);
    assert_eq!(chosen_toolkit(&sandbox, ""), "13.2 from CUDA_PATH_V13_2");

    // Users often leave quotes and a final backslash in a value.
    sandbox.set_env("Cuda_Path", format!("\"{cuda_12_8}\\\""));
    assert_eq!(chosen_toolkit(&sandbox, ""), "12.8 from CUDA_PATH");

    let host = sandbox.succeeds("doctor").json;
    let toolkits = host["cuda"]["toolkits"].as_array().unwrap();
    let real_toolkit = toolkits.iter().find(|toolkit| toolkit["version"] == "13.2").unwrap();
    assert_eq!(real_toolkit["max_msvc"], "19.59");
    assert!(real_toolkit["archs"].as_array().unwrap().contains(&json!(121)));
    assert_eq!(host["memory"]["limit"]["source"], "commit");

    sandbox.write("host.json", &host.to_string());
    assert_eq!(
        chosen_toolkit(&sandbox, "--host host.json --accelerator cuda13.2"),
        "13.2 from CUDA_PATH_V13_2"
    );
}

#[test]
fn variable_that_names_one_version_and_points_at_another_is_rejected() {
    let mut sandbox = sandbox_with_visual_studio();
    sandbox.set_env("CUDA_PATH_V129", sandbox.tools.real_cuda());
    for options in ["--accelerator cuda12.9", ""] {
        let refused = sandbox.fails(&format!("{PLAN} {options}"), 3, "toolkit-mismatch");
        refused.assert_says("(CUDA_PATH_V129): it is CUDA 13.2, and the variable's name says 12.9");
    }

    let cuda_12_9 = sandbox.install_cuda(12, 9);
    sandbox.set_env("CUDA_PATH_V12_8", &cuda_12_9);
    let plan = sandbox.succeeds("plan --arch 9.0 --accelerator cuda12.9");

    assert_eq!(plan.string_at("/accelerator/root"), cuda_12_9);
    for name in ["CUDA_HOME", "CUDA_PATH", "CUDA_PATH_V12_9", "CUDA_PATH_V129"] {
        assert_eq!(plan.json["env"][name], plan.json["view"]["dir"], "{name}");
    }
    assert_eq!(plan.json["unset"], json!(["CUDA_PATH_V12_8"]));
}

#[test]
fn finds_toolkits_from_conda_from_pip_and_on_path() {
    let mut sandbox = sandbox_with_visual_studio();

    // conda puts the toolkit in `Library`, and has no `x64` folder under `lib`.
    let conda_prefix = sandbox.dir.join("conda");
    fs_err::create_dir_all(conda_prefix.join("conda-meta")).unwrap();
    fs_err::rename(sandbox.install_cuda(12, 6), conda_prefix.join("Library")).unwrap();
    let conda_lib_dir = conda_prefix.join(r"Library\lib");
    for library in gpuwheel_host::list_dir(conda_lib_dir.join("x64")) {
        fs_err::rename(&library, conda_lib_dir.join(library.file_name().unwrap())).unwrap();
    }
    sandbox.set_env("CONDA_PREFIX", conda_prefix);

    let unusual_dir = sandbox.dir.join("unusual");
    fs_err::rename(sandbox.install_cuda(12, 8), &unusual_dir).unwrap();
    sandbox.set_env("Path", format!(r"{};{unusual_dir}\bin", sandbox.tools.python.parent().unwrap()));

    sandbox.set_env("PYTHONPATH", sandbox.tools.nvidia_site.clone());

    assert_eq!(chosen_toolkit(&sandbox, "--accelerator cu126"), "12.6 from conda");
    assert_eq!(chosen_toolkit(&sandbox, "--accelerator cu128"), "12.8 from PATH");
    assert_eq!(chosen_toolkit(&sandbox, "--accelerator cu132"), "13.2 from pip");
    assert_eq!(
        sandbox.succeeds("plan --accelerator cu126").string_at("/view/cuda/layers/0/lib"),
        conda_lib_dir
    );
}

#[test]
fn chooses_a_toolset_that_cuda_accepts_whatever_the_prompt_has_loaded() {
    let mut sandbox = Sandbox::python_only("user");
    sandbox.install_cuda(12, 9);
    sandbox.fails(PLAN, 3, "msvc-setup").assert_says("winget install");

    sandbox.install_visual_studio(2026, &[V145]);
    let too_new = sandbox.fails(PLAN, 3, "host-compiler");
    too_new.assert_says("CUDA 12.9 accepts versions up to 19.49, and this is 19.50");

    sandbox.install_visual_studio(2019, &["14.29.30133"]);
    sandbox.install_visual_studio(2022, &["14.38.33130", V143]);
    let cpu_plan = sandbox.succeeds("plan --accelerator cpu");
    assert_eq!(cpu_plan.string_at("/env/VCTOOLSVERSION"), V145);

    // Imitate the developer prompt of Visual Studio 2026.
    for (name, value) in cpu_plan.json["compiler"]["toolset"]["environment"].as_object().unwrap() {
        sandbox.set_env(name, value.as_str().unwrap());
    }
    let cuda_plan = sandbox.succeeds(PLAN);

    assert_eq!(cuda_plan.string_at("/env/VCTOOLSVERSION"), V143);
    for name in ["PATH", "INCLUDE", "LIB"] {
        let value = cuda_plan.string_at(&format!("/env/{name}"));
        assert!(value.contains(V143) && !value.contains(V145), "{name}={value}");
    }
    assert_eq!(cuda_plan.string_at("/env/DISTUTILS_USE_SDK"), "1");
    assert_eq!(cuda_plan.string_at("/env/CMAKE_GENERATOR"), "Ninja");
    assert_eq!(cuda_plan.string_at("/env/VSLANG"), "1033");
}

#[test]
fn view_has_only_the_x64_libraries() {
    let sandbox = Sandbox::with_build_tools("user");
    sandbox.install_cuda(12, 9);

    let env = sandbox.succeeds("env --arch 9.0 --no-provision");

    let lib_dir = Utf8Path::new(env.string_at("/env/CUDA_PATH")).join("lib");
    assert_eq!(gpuwheel_host::list_dir(&lib_dir), [lib_dir.join("x64")]);
    assert_eq!(fs_err::read_to_string(lib_dir.join(r"x64\cudart.lib")).unwrap(), "x64");
    assert!(env.string_at("/env/LIB").starts_with(lib_dir.join("x64").as_str()));
}

#[test]
fn cpu_only_torch_is_refused_and_a_fetched_one_comes_from_pytorchs_index() {
    let mut sandbox = sandbox_with_visual_studio();
    sandbox.write(r"..\site\torch\__init__.py", "");
    sandbox.write(r"..\site\torch\version.py", "__version__ = '2.9.1+cpu'\r\ncuda: Optional[str] = None\r\n");
    sandbox.set_env("PYTHONPATH", sandbox.project_dir.with_file_name("site"));
    sandbox.write("setup.py", "import torch");
    sandbox.add_kernel();

    sandbox.fails("plan", 3, "toolkit-mismatch").assert_says("`pip install torch` gives a CPU-only build");

    let plan = sandbox.succeeds("plan --torch 2.9");
    assert_eq!(plan.string_at("/provision/0/title"), "torch==2.9.* from PyTorch's cu128 index");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn batch_file_from_env_gives_a_prompt_in_which_nvcc_and_cl_work() {
    let mut sandbox = Sandbox::with_build_tools("R&D (100%) 张");
    sandbox.add_kernel();
    sandbox.set_env("CUDA_HOME", sandbox.tools.real_cuda());
    sandbox.write("k.c", "#include <cuda_runtime_api.h>\n");
    let set_variables = sandbox.run_program(GPUWHEEL, &["env", "--arch", "8.0", "--shell", "cmd"]);
    let compile = "nvcc --version\nnvcc -fatbin src\\kernel.cu -arch=native -o k.fatbin\ncl /c /Zi k.c\n";
    sandbox.write("work.bat", &format!("@echo off\n{set_variables}\n{compile}").replace('\n', "\r\n"));

    let output = sandbox.run_program("cmd", &["/d", "/c", "work.bat"]);

    assert!(output.starts_with("nvcc: NVIDIA (R) Cuda compiler driver"), "{output}");
    assert_eq!(sandbox.succeeds("inspect k.fatbin").json["archs"], json!(["sm_80"]));
    assert_eq!(sandbox.calls_of("cl").last().unwrap(), &["/c", "/Z7", "k.c"]);
}
