//! The small projects that tests build.

use super::{outcome::Outcome, sandbox::Sandbox};

/// The arguments for a build that needs no GPU toolkit, which is much faster than one that does.
pub(crate) const BUILD_FOR_CPU: &str = "build-wheel --accelerator cpu";

/// The smallest CUDA source that has device code.
pub(crate) const KERNEL: &str = "__global__ void kernel(int* x) { *x = 1; }\n";

/// A shell command that compiles `kernel.cu` to `kernel.so`. More flags may be appended.
pub(crate) const COMPILE_KERNEL: &str = "nvcc -shared -Xcompiler -fPIC kernel.cu -o kernel.so";

/// A shell command that compiles `m.c` to the extension module `demo.m`. More flags may be appended.
pub(crate) const COMPILE_MODULE: &str = "gcc -shared -fPIC \
    -I\"$(python -c 'import sysconfig; print(sysconfig.get_path(\"include\"))')\" \
    m.c -o demo/m$(python -c 'import sysconfig; print(sysconfig.get_config_var(\"EXT_SUFFIX\"))')";

/// git with the settings that it needs to commit and to use local submodules on any machine.
pub(crate) const GIT: &str =
    "git -c user.name=test -c user.email=test@example.invalid -c protocol.file.allow=always";

/// The source of `demo.m`. Its `value()` returns the macro `VALUE`, and importing it runs `ON_IMPORT`.
const MODULE_SOURCE: &str = r#"#include <Python.h>
#include "value.h"
#ifndef ON_IMPORT
#define ON_IMPORT
#endif
static PyObject *value(PyObject *self, PyObject *args) { return PyLong_FromLong(VALUE); }
static PyMethodDef methods[] = {{"value", value, METH_NOARGS, ""}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "m", NULL, 0, methods};
PyMODINIT_FUNC PyInit_m(void) { ON_IMPORT; return PyModuleDef_Init(&definition); }
"#;

/// The start of a `pyproject.toml` whose build backend is the project's own `backend.py`.
const LOCAL_BUILD_SYSTEM: &str =
    "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n";

impl Sandbox {
    /// A copy of one of the repository's examples.
    pub(crate) fn from_example(name: &str) -> Self {
        let sandbox = Self::new();
        let example_dir = gpuwheel_devkit::repository().join("examples").join(name);
        sandbox.shell(&format!("cp -R '{example_dir}/.' . && rm -rf build *.egg-info"));
        sandbox
    }

    /// A project that is built by running `script`, which is saved as `build.sh` beside `kernel.cu`.
    pub(crate) fn from_build_script(script: &str) -> Self {
        let sandbox = Self::new();
        let name = sandbox.unique_project_name();
        sandbox.write("pyproject.toml", &format!("{LOCAL_BUILD_SYSTEM}[project]\nname = '{name}'\n"));
        sandbox.write("backend.py", include_str!("script_backend.py"));
        sandbox.write("build.sh", script);
        sandbox.write("kernel.cu", KERNEL);
        sandbox
    }

    /// A project with the extension module `demo.m`, built by `script`. `header` becomes `value.h`.
    pub(crate) fn from_module_script(script: &str, header: &str) -> Self {
        let sandbox = Self::from_build_script(script);
        sandbox.replace_in("backend.py", "HAS_EXTENSION_MODULE = False", "HAS_EXTENSION_MODULE = True");
        sandbox.write_module_sources(header);
        sandbox
    }

    /// A project with the extension module `demo.m`, built by setuptools.
    /// The parameters are extra Python arguments for `Extension(...)` and `setup(...)`.
    pub(crate) fn from_setuptools_module(extension_args: &str, setup_args: &str) -> Self {
        let sandbox = Self::new();
        let pyproject =
            "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n";
        let setup_py = format!(
            "import os\n\
             from setuptools import Extension, setup\n\
             module = Extension('demo.m', ['m.c'], {extension_args})\n\
             setup(name='demo', version='1.0', packages=['demo'], ext_modules=[module], {setup_args})\n"
        );
        sandbox.write("pyproject.toml", pyproject);
        sandbox.write("setup.py", &setup_py);
        sandbox.write_module_sources("#ifndef VALUE\n#define VALUE 1\n#endif\n");
        sandbox
    }

    fn write_module_sources(&self, header: &str) {
        self.write("demo/__init__.py", "");
        self.write("m.c", MODULE_SOURCE);
        self.write("value.h", header);
    }

    /// Writes a project without native code into `dir`. `extra_toml` continues its `[project]` table.
    pub(crate) fn write_pure_project(&self, dir: &str, name: &str, version: &str, extra_toml: &str) {
        let project = format!("[project]\nname = '{name}'\nversion = '{version}'\n{extra_toml}\n");
        self.write(&format!("{dir}/pyproject.toml"), &format!("{LOCAL_BUILD_SYSTEM}{project}"));
        self.write(&format!("{dir}/backend.py"), include_str!("pure_python_backend.py"));
    }

    /// Writes a Ninja project into `dir`. `files` has each CUDA file's name and the MiB that compiling it takes.
    pub(crate) fn write_ninja_project(&self, dir: &str, files: &[(&str, u64)]) {
        let files: Vec<_> = files.iter().map(|(name, mib)| ((*name).to_owned(), *mib)).collect();
        let name = self.unique_project_name();
        gpuwheel_devkit::workload::write_project(&self.dir.join(dir), &name, &files).unwrap();
    }

    /// Replaces the build requirements of the project in `dir`.
    pub(crate) fn set_build_requires(&self, dir: &str, requirements: &[&str]) {
        let path = format!("{dir}/pyproject.toml");
        let pyproject = self.read(&path);
        let old_line = pyproject.lines().find(|line| line.starts_with("requires = ")).unwrap();
        self.replace_in(&path, old_line, &format!("requires = {}", serde_json::json!(requirements)));
    }

    /// The shared cache keeps compile history by project name, so each sandbox needs a name of its own.
    fn unique_project_name(&self) -> String {
        format!("demo{}", self.dir.file_name().unwrap().replace('.', "-"))
    }

    /// Imports `demo.m` from a built wheel, and returns its `value()`.
    pub(crate) fn module_value(&self, built: &Outcome) -> String {
        let unpacked = tempfile::tempdir_in(&self.dir).unwrap();
        let dir = unpacked.path().to_str().unwrap();
        self.unzip(built.wheel(), dir);
        self.shell(&format!("cd '{dir}' && python3 -B -c 'import demo.m; print(demo.m.value())'"))
    }

    /// Installs an example's wheel into a new `.venv` without its dependencies, and runs the example's tests.
    pub(crate) fn run_example_tests(&self, built: &Outcome) {
        let wheel = built.wheel();
        self.shell(&format!(
            "python3 -m venv --without-pip .venv
             python3 -m pip --python .venv/bin/python install --quiet --no-deps --no-index '{wheel}'
             cd tests
             PYTHONPATH= ../.venv/bin/python -B -m unittest"
        ));
    }

    /// Builds with `--reproducible`, and asserts that another user gets the same bytes later,
    /// in another folder and time zone, with other permissions, one job and no object cache.
    pub(crate) fn build_twice_and_compare(&self, options: &str) -> Outcome {
        self.shell(
            "mkdir -p '.other/a longer path' && cp -R * '.other/a longer path' && chmod -R g+w .other",
        );
        let built = self.succeeds(&format!("build-wheel --reproducible {options}"));

        let first_wheel = built.wheel();
        self.shell(&format!(
            "cd '.other/a longer path'
             umask 077
             export TZ=Asia/Tokyo USER=other LOGNAME=other
             $GPUWHEEL build-wheel --reproducible --no-cache --jobs 1 {options}
             $GPUWHEEL diff dist/*.whl '{first_wheel}'"
        ));
        built
    }
}
