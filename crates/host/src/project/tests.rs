//! Tests that read small projects from temporary folders.

use std::fs;

use gpuwheel_model::{GpuQuery, Vendor};

use super::*;

/// Reads a project that consists of `files`, each given as its path and its content.
fn read_project(files: &[(&str, &str)]) -> Project {
    write_and_read(&tempfile::tempdir().unwrap(), files)
}

fn write_and_read(temp_dir: &tempfile::TempDir, files: &[(&str, &str)]) -> Project {
    let root = Utf8Path::from_path(temp_dir.path()).unwrap();
    for (name, content) in files {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), content).unwrap();
    }
    Project::read(root).unwrap()
}

const SETUP_PY: &str = r#"
import os, numpy as np
from torch.utils.cpp_extension import CUDAExtension
from pkg_resources import parse_version
PACKAGE = os.getenv("WHEEL_NAME", "My_Ops")  # not "other"
FORCE = os.getenv("MY_OPS_FORCE_BUILD", "FALSE") == "TRUE"
CUDA = os.environ.get('WITH_CUDA', '0') == '1'
NO = os.getenv("BUILD_NO_CUDA", "0") == "1"
setup(
    ext_modules=[CUDAExtension(
        name="inner", libraries=["cufft"])],
    name=PACKAGE,
)
"#;

#[test]
fn reads_the_name_requirements_and_switches_from_setup_py_alone() {
    let project = read_project(&[("setup.py", SETUP_PY)]);

    assert_eq!(project.name, "my-ops");
    assert!(project.uses_torch);
    assert_eq!(project.requires, ["setuptools", "numpy", "setuptools<81"]);
    let switches: Vec<_> =
        project.switch_variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(switches, ["MY_OPS_FORCE_BUILD=TRUE", "WITH_CUDA=1"]);
    assert_eq!(text::join(&project.sources.cuda_libraries, " "), "cufft");
}

#[test]
fn skips_tests_environments_and_commented_out_includes() {
    let project = read_project(&[
        ("pyproject.toml", ""),
        ("src/a.CU", "#  include <curand_kernel.h>\n// #include <cusparse.h>\n"),
        ("Tests/b.cu", "#include <cublas_v2.h>"),
        ("env/pyvenv.cfg", ""),
        ("env/c.cu", ""),
    ]);

    assert_eq!(project.sources.kernel_file_counts, [(Vendor::Cuda, 1)].into());
    assert_eq!(text::join(&project.sources.cuda_libraries, " "), "curand");
}

#[test]
fn finds_the_cmake_options_that_turn_cuda_on() {
    let cmake_script = "OPTION (DEMO_USE_CUDA \"x\" OFF)\n\
                        option(\n  SD_CUDA \"x\")\n\
                        # option(OLD_CUDA)\n\
                        option(DEMO_NO_CUDA)\n\
                        option(DEMO_CUDA_GRAPHS)\n";
    let project = read_project(&[("pyproject.toml", ""), ("CMakeLists.txt", cmake_script)]);

    assert_eq!(text::join(&project.cmake_switches, " "), "DEMO_USE_CUDA SD_CUDA");
}

#[test]
fn a_wrapper_project_gets_the_options_of_the_library_that_has_the_kernels() {
    let ggml_options = "option(GGML_CUDA \"x\" OFF)\noption(GGML_METAL)\noption(GGML_METAL_NDEBUG)";
    let project = read_project(&[
        ("pyproject.toml", ""),
        ("CMakeLists.txt", "add_subdirectory(vendor/ggml)"),
        ("vendor/ggml/CMakeLists.txt", ggml_options),
        ("vendor/ggml/src/add.metal", ""),
        ("vendor/ggml/src/add.cu", ""),
        ("vendor/codec/CMakeLists.txt", "option(CODEC_USE_CUDA \"x\" OFF)"),
    ]);

    assert_eq!(text::join(&project.cmake_switches, " "), "GGML_CUDA GGML_METAL");
}

/// Returns everything about `project` except its temporary folder.
fn facts_without_paths(project: Project) -> serde_json::Value {
    serde_json::to_value(Project { root: "".into(), build_root: "".into(), ..project }).unwrap()
}

#[test]
fn byte_order_marks_and_windows_line_ends_change_nothing() {
    let unix_files = [
        ("pyproject.toml", "[build-system]\nrequires = ['setuptools']\n[project]\nname = 'demo'\n"),
        ("setup.py", SETUP_PY.trim_start()),
        ("k.cu", "#include <nvrtc.h>\n"),
    ];
    let windows_files =
        unix_files.map(|(name, content)| (name, format!("\u{feff}{}", content.replace('\n', "\r\n"))));
    let windows_files = windows_files.each_ref().map(|(name, content)| (*name, content.as_str()));

    assert_eq!(
        facts_without_paths(read_project(&windows_files)),
        facts_without_paths(read_project(&unix_files))
    );
}

#[test]
fn scrambled_scripts_cause_no_panic_and_no_invented_names() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut pieces: Vec<_> = SETUP_PY.split_inclusive(['(', '"', ' ', '=']).collect();
    pieces.extend(["é", "#include", "<", "option(", ")"]);

    for _ in 0..3000 {
        let piece_count = random.usize(..30);
        let script: String = (0..piece_count).map(|_| *random.choice(&pieces).unwrap()).collect();

        assert!(setup_py::project_name(&script).is_none_or(|name| script.contains(&name)));
        assert!(setup_py::imported_modules(&script).iter().all(|module| script.contains(module)));
        assert!(switches::switch_variables(&script).keys().all(|name| script.contains(name)));
        assert!(switches::cmake_switch_options(&script).iter().all(|name| script.contains(name)));
    }
}

#[test]
fn finds_kernels_in_cpp_files_and_an_unconditional_openmp_flag() {
    let project = read_project(&[
        ("setup.py", "flags = ['-fopenmp']"),
        ("a.cpp", "#include <hip/hip_runtime.h>\n__global__ void kernel() {}"),
        ("b.cpp", "#include <sycl/sycl.hpp>\nsycl::queue queue;"),
        ("c.cu", "#include <hip/hip_runtime.h>\n__global__ void kernel() {}"),
    ]);

    assert_eq!(project.sources.kernel_file_counts, [(Vendor::Cuda, 1), (Vendor::Rocm, 1)].into());
    assert!(project.sources.used_runtimes.contains(&Vendor::Xpu));
    assert!(project.sources.passes_openmp);
}

#[test]
fn a_cython_source_that_declares_cudas_functions_uses_cuda() {
    let project = read_project(&[
        ("setup.py", ""),
        ("driver.pxd.in", "cdef extern from \"<cuda.h>\" nogil:\n    pass"),
    ]);

    assert_eq!(project.sources.used_runtimes, [Vendor::Cuda].into());
}

#[test]
fn follows_imports_through_helper_modules_and_tells_the_certain_from_the_optional() {
    let project = read_project(&[
        (
            "setup.py",
            "sys.path.insert(0, './tools')\r\nimport logging\r\nfrom helpers.gpu import find\r\ntry:\r\n    import optional\r\nexcept ImportError:\r\n    pass",
        ),
        ("package/logging.py", "import torch"),
        ("tools/helpers/__init__.py", "from .version import v"),
        ("tools/helpers/version.py", "import packaging.version"),
        ("tools/helpers/gpu.py", "import pynvml\npynvml.nvmlInit()"),
    ]);

    assert_eq!(text::join(&project.scripts.certain_imports, " "), "logging packaging pynvml");
    assert_eq!(project.sources.hints.gpu_queries, [GpuQuery::Nvml].into());
}

#[test]
fn a_modules_provider_comes_from_any_list_of_the_projects_own() {
    for file in [
        ("setup.py", "NEEDS = ['other[a]', 'PyThing>=2']\nsetup(install_requires=NEEDS)"),
        ("setup.cfg", "[options]\nsetup_requires =\n    other\n    pything>=2\n"),
        ("requirements-build.txt", "\u{feff}-r more.txt\r\npything>=2  # For the build.\r\n"),
        ("PKG-INFO", "Name: demo\nRequires-Dist: pything>=2; extra == 'build'\n"),
    ] {
        let temp_dir = tempfile::tempdir().unwrap();
        let project = write_and_read(&temp_dir, &[("pyproject.toml", ""), file]);

        assert_eq!(project.undeclared_provider_of("thing").unwrap(), *"pything>=2", "{}", file.0);
        assert_eq!(project.undeclared_provider_of("more"), None);
    }
}

#[test]
fn a_removed_call_counts_only_where_it_is_sure_to_be_compiled() {
    let removed_in = |path, code| {
        let project = read_project(&[("setup.py", ""), (path, code)]);
        project.sources.hints.removed_cuda_api.map(|api| api.removed_in.major)
    };

    assert_eq!(removed_in("a.cu", "void f() { cudaThreadSynchronize(); }"), Some(13));
    assert_eq!(removed_in("a.cu", "// cudaThreadSynchronize();\n/* cudaThreadExit(); */"), None);
    assert_eq!(removed_in("a.cu", "#if CUDART_VERSION < 4000\ncudaThreadSynchronize();\n#endif"), None);
    assert_eq!(removed_in("third_party/a.cu", "cudaThreadSynchronize();"), None);
}

#[test]
fn finds_the_switches_of_meson_that_are_off() {
    let project = read_project(&[
        ("pyproject.toml", "[build-system]\nbuild-backend = 'mesonpy'"),
        (
            "meson.options",
            "option('cuda', type: 'feature', value: 'disabled')\noption('use_gpu',\n type: 'boolean', value : false)\noption('hip', type: 'boolean', value: true)",
        ),
    ]);

    let values: Vec<_> = project.backend_switches.iter().map(|switch| &switch.value).collect();
    assert_eq!(values, ["-Dcuda=enabled", "-Duse_gpu=true"]);
}

#[test]
fn only_the_whole_path_of_a_toolkit_is_replaced() {
    let replaced = replace_toolkit_path(b"/opt/cuda/bin /opt/cuda-9.0 '/opt/cuda'", "/opt/cuda", "/view");

    assert_eq!(replaced, b"/view/bin /opt/cuda-9.0 '/view'");
}

#[test]
fn build_files_made_of_random_fragments_are_read_without_a_panic() {
    let fragments = [
        "option(",
        "USE_CUDA",
        "\"",
        "'",
        ")",
        "[",
        "]",
        "\n",
        " ",
        "é",
        "#",
        "=",
        ":",
        "/usr/local/cuda",
        "-",
        "import ",
        "from .",
        "setup_requires",
        "config_settings",
        ": bool = False",
        "find_package(",
        "REQUIRED",
        "/*",
        "AT_DISPATCH_",
        ".type()",
        ",",
    ];
    let mut random = fastrand::Rng::with_seed(16);
    for _ in 0..150 {
        let content: String = (0..40).map(|_| random.choice(fragments).unwrap()).collect();
        let names =
            ["setup.py", "setup.cfg", "CMakeLists.txt", "Makefile", "requirements.txt", "a.cu", "a.pyx"];
        let project = read_project(&names.map(|name| (name, content.as_str())));

        assert_eq!(project.undeclared_provider_of("unlisted"), None);
    }
}
