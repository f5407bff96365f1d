//! Small projects with a real extension module, `demo.m`, whose `value()` returns the macro `VALUE`.

use crate::support::{Outcome, Sandbox};

pub(crate) const CPU: &str = "build-wheel --accelerator cpu";
/// Compiles the module with the flags that follow.
pub(crate) const COMPILE: &str = "gcc -shared -fPIC -I\"$(python -c 'import sysconfig; print(sysconfig.get_path(\"include\"))')\" \
    m.c -o demo/m$(python -c 'import sysconfig; print(sysconfig.get_config_var(\"EXT_SUFFIX\"))')";
const SOURCE: &str = r#"#include <Python.h>
#include "value.h"
#ifndef AT_START
#define AT_START
#endif
static PyObject *value(PyObject *self, PyObject *args) { return PyLong_FromLong(VALUE); }
static PyMethodDef methods[] = {{"value", value, METH_NOARGS, ""}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "m", NULL, 0, methods};
PyMODINIT_FUNC PyInit_m(void) { AT_START; return PyModuleDef_Init(&definition); }
"#;

impl Sandbox {
    /// Built by the shell script `script`. `header` is the content of `value.h`.
    pub(crate) fn scripted_module(script: &str, header: &str) -> Self {
        let sandbox = Self::scripted(script);
        let backend = sandbox.read("backend.py").replace("py3-none", "{TAG}").replace(" = \"", " = f\"");
        sandbox.write(
            "backend.py",
            &format!("import sys\nTAG = 'cp3{{0}}-cp3{{0}}'.format(sys.version_info[1])\n{backend}"),
        );
        sandbox.write("demo/__init__.py", "");
        sandbox.write("m.c", SOURCE);
        sandbox.write("value.h", header);
        sandbox
    }

    /// Built by setuptools. `extension` and `setup` are further arguments of those two calls.
    pub(crate) fn setuptools_module(extension: &str, setup: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write(
            "pyproject.toml",
            "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n",
        );
        sandbox.write(
            "setup.py",
            &format!(
                "import os\nfrom setuptools import Extension, setup\n\
                 setup(name='demo', version='1.0', packages=['demo'], ext_modules=[Extension('demo.m', ['m.c'], {extension})], {setup})\n"
            ),
        );
        sandbox.write("demo/__init__.py", "");
        sandbox.write("m.c", SOURCE);
        sandbox.write("value.h", "#ifndef VALUE\n#define VALUE 1\n#endif\n");
        sandbox
    }

    /// What the built wheel's module returns.
    pub(crate) fn value_in(&self, built: &Outcome) -> String {
        self.sh(&format!(
            "cd \"$(mktemp -d -p .)\" && python3 -m zipfile -e '{}' . && python3 -B -c 'import demo.m; print(demo.m.value())' && rm -r \"$PWD\"",
            built.wheel()
        ))
    }

    pub(crate) fn files_in(&self, built: &Outcome) -> String {
        self.sh(&format!("python3 -m zipfile -l '{}'", built.wheel()))
    }

    /// The `Requires-Dist` lines of the wheel at `path`.
    pub(crate) fn requirements_of(&self, path: &camino::Utf8Path) -> Vec<String> {
        serde_json::from_value(self.ok(&format!("inspect {path}")).json["requires"].take()).unwrap()
    }
}
