//! A temporary folder that imitates a Windows machine: its Program Files, a user's folders, and a project.

use std::{collections::BTreeMap, env, process::Output, sync::LazyLock};

use camino::{Utf8Path, Utf8PathBuf};
use duct::Expression;
use gpuwheel_fakes::{CudaToolkit, LOG_VARIABLE, ProgramFiles, TestKit, VisualStudio, VisualStudioEdition};
use serde_json::Value;

/// The path of the program under test.
pub(crate) const GPUWHEEL: &str = env!("CARGO_BIN_EXE_gpuwheel");
/// The MSVC toolset of Visual Studio 2022.
pub(crate) const V143: &str = "14.44.35207";
/// The MSVC toolset of Visual Studio 2026.
pub(crate) const V145: &str = "14.50.35717";

const PYPROJECT: &str = "[build-system]\r\nrequires = ['setuptools', 'ninja']\r\n\
                         [project]\r\nname = 'demo'\r\nversion = '1.0'\r\n";

/// The extension module `demo`, whose attribute `answer` is the macro `ANSWER`.
const MODULE_SOURCE: &str = r#"#include <Python.h>
#include "answer.h"
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo"};
PyMODINIT_FUNC PyInit_demo(void) {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "answer", ANSWER);
  return module;
}
"#;

/// The cache that all tests share, after gpuwheel has fetched uv into it.
static SHARED_CACHE_DIR: LazyLock<Utf8PathBuf> = LazyLock::new(|| {
    let cache_dir = gpuwheel_devkit::cache_dir().unwrap();
    let mut sandbox = Sandbox::python_only("first");
    sandbox.set_env("GPUWHEEL_CACHE_DIR", &cache_dir);
    sandbox.install_visual_studio(2022, &[V143]);
    sandbox.succeeds("setup --accelerator cpu");
    cache_dir
});

/// One test's imitation of a Windows machine.
pub(crate) struct Sandbox {
    /// The real Windows tools that all tests share.
    pub(crate) tools: TestKit,
    pub(crate) dir: Utf8PathBuf,
    /// The project's folder, in which commands run.
    pub(crate) project_dir: Utf8PathBuf,
    program_files: ProgramFiles,
    env: BTreeMap<String, String>,
    _temp_dir: tempfile::TempDir,
}

/// What a finished `gpuwheel --json` returned and printed.
pub(crate) struct Outcome {
    pub(crate) exit_code: i32,
    pub(crate) json: Value,
    pub(crate) stderr: String,
}

/// How many files a build compiled.
#[derive(Debug, PartialEq)]
pub(crate) struct Compiles {
    pub(crate) total: u64,
    /// How many of the total came from the object cache.
    pub(crate) cached: u64,
    /// How many of the total needed another try.
    pub(crate) retried: u64,
}

impl Sandbox {
    /// A machine with Python, but no compiler and no toolkit. The home folder is named `user_name`.
    pub(crate) fn python_only(user_name: &str) -> Self {
        let temp_dir = tempfile::tempdir().unwrap();
        let dir = gpuwheel_model::paths::real_path(Utf8Path::from_path(temp_dir.path()).unwrap()).unwrap();
        let home_dir = dir.join(user_name);
        let inherited_env = env::vars().map(|(name, value)| (name.to_uppercase(), value));
        let mut sandbox = Self {
            tools: TestKit::from_environment().unwrap(),
            project_dir: home_dir.join("my project"),
            program_files: ProgramFiles::under(&dir),
            env: inherited_env.filter(|(name, _)| !changes_gpuwheels_behaviour(name)).collect(),
            dir,
            _temp_dir: temp_dir,
        };

        let python_dir = sandbox.tools.python.parent().unwrap().to_owned();
        let windows_dir = env::var("SystemRoot").unwrap();
        sandbox.set_env("PATH", format!(r"{python_dir};{windows_dir}\System32;{windows_dir}"));
        sandbox.set_env(LOG_VARIABLE, sandbox.call_log());
        for (name, folder) in [
            ("USERPROFILE", &home_dir),
            ("LOCALAPPDATA", &home_dir.join("Local")),
            ("TMP", &home_dir.join("Temp")),
        ] {
            fs_err::create_dir_all(folder).unwrap();
            sandbox.set_env(name, folder);
        }
        for (name, folder) in sandbox.program_files.clone().variables() {
            sandbox.set_env(name, folder);
        }

        sandbox.write_project();
        sandbox
    }

    /// A machine that can build: it also has Visual Studio's Build Tools, uv, and the shared download cache.
    pub(crate) fn with_build_tools(user_name: &str) -> Self {
        let mut sandbox = Self::python_only(user_name);
        sandbox.install_visual_studio(2022, &[V143]);
        sandbox.set_env("PATH", format!(r"{};{}\packages\uv\bin", sandbox.env["PATH"], *SHARED_CACHE_DIR));
        sandbox.set_env("UV_CACHE_DIR", SHARED_CACHE_DIR.join(r"downloads\uv"));
        sandbox
    }

    /// Writes a project with one C file into `project_dir`.
    pub(crate) fn write_project(&self) {
        self.write("pyproject.toml", PYPROJECT);
        self.write("setup.py", include_str!("setup.py"));
        self.write(r"src\module.c", MODULE_SOURCE);
        self.write(r"src\answer.h", "#define ANSWER 42\n");
    }

    /// Adds a CUDA file to the project.
    pub(crate) fn add_kernel(&mut self) {
        self.write(
            r"src\kernel.cu",
            "#include \"answer.h\"\n__global__ void kernel(int* x) { *x = ANSWER; }\n",
        );
        self.set_env("DEMO_LIBRARIES", "cudart");
    }

    /// Installs a fake Visual Studio. The one for 2022 is the Build Tools edition.
    pub(crate) fn install_visual_studio(&self, year: u32, toolsets: &[&str]) {
        let edition =
            if year == 2022 { VisualStudioEdition::BuildTools } else { VisualStudioEdition::Community };
        VisualStudio::new(edition, year, toolsets).install(&self.tools, &self.program_files).unwrap();
    }

    /// Installs a fake CUDA toolkit in Program Files, and returns its root folder.
    pub(crate) fn install_cuda(&self, major: u32, minor: u32) -> Utf8PathBuf {
        CudaToolkit { major, minor }.install(&self.tools, &self.program_files).unwrap()
    }

    /// Sets a variable in exactly this letter case, and removes any other spelling of it.
    pub(crate) fn set_env(&mut self, name: &str, value: impl ToString) {
        self.env.retain(|other, _| !other.eq_ignore_ascii_case(name));
        self.env.insert(name.to_owned(), value.to_string());
    }

    /// Writes a file of the project, and creates its folders.
    pub(crate) fn write(&self, path: &str, content: &str) {
        let path = self.project_dir.join(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, content).unwrap();
    }

    /// The file in which the fake programs log their command lines.
    fn call_log(&self) -> Utf8PathBuf {
        self.dir.join("calls.jsonl")
    }

    /// The arguments of each call so far of a fake program, such as `cl`.
    pub(crate) fn calls_of(&self, program: &str) -> Vec<Vec<String>> {
        let mut calls = gpuwheel_fakes::logged_calls(&self.call_log()).unwrap();
        calls.retain(|call| Utf8Path::new(&call[0]).file_stem() == Some(program));
        calls.iter().map(|call| call[1..].to_vec()).collect()
    }

    /// A command that runs in the project's folder with the sandbox's variables.
    pub(crate) fn command(&self, program: impl AsRef<str>, args: &[&str]) -> Expression {
        // Windows cannot start a process in a folder whose path is too long.
        let dir = if self.project_dir.as_str().len() < 250 { &self.project_dir } else { &self.dir };
        let command = duct::cmd(program.as_ref(), args).dir(dir).full_env(&self.env);
        command.stdin_bytes("").stdout_capture().stderr_capture().unchecked()
    }

    /// Runs a program that must succeed, and returns its trimmed standard output with Unix line ends.
    #[track_caller]
    pub(crate) fn run_program(&self, program: impl AsRef<str>, args: &[&str]) -> String {
        let output = self.command(program, args).run().unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{args:?}\n{stdout}\n{}", String::from_utf8_lossy(&output.stderr));
        stdout.trim().replace("\r\n", "\n")
    }

    /// The command `gpuwheel ARGS --json`. `args` is split as a Unix shell would, so quote paths with `'`.
    pub(crate) fn gpuwheel(&self, args: &str) -> Expression {
        let words = shlex::split(args).unwrap();
        let mut args: Vec<_> = words.iter().map(String::as_str).collect();
        args.push("--json");
        self.command(GPUWHEEL, &args)
    }

    /// Runs `gpuwheel ARGS --json`, and asserts that it succeeds.
    #[track_caller]
    pub(crate) fn succeeds(&self, args: &str) -> Outcome {
        let outcome = Outcome::from_output(&self.gpuwheel(args).run().unwrap());
        assert_eq!(outcome.exit_code, 0, "gpuwheel {args}\n{}\n{}", outcome.stderr, outcome.log());
        outcome
    }

    /// Runs `gpuwheel ARGS --json`, and asserts that it fails with this exit code and cause.
    #[track_caller]
    pub(crate) fn fails(&self, args: &str, exit_code: i32, cause: &str) -> Outcome {
        let outcome = Outcome::from_output(&self.gpuwheel(args).run().unwrap());
        let details = format!("gpuwheel {args}\n{}\n{}", outcome.stderr, outcome.log());
        assert_eq!(outcome.json["error"]["cause"], cause, "{details}");
        assert_eq!(outcome.exit_code, exit_code, "{details}");
        outcome
    }

    /// Installs the built wheel with pip, imports it, and returns `demo.answer`.
    pub(crate) fn installed_answer(&self, built: &Outcome) -> String {
        self.installed_answer_with_packages(built, self.dir.as_str())
    }

    /// Like `installed_answer`, with the packages in `extra_site_dir` on Python's path too.
    pub(crate) fn installed_answer_with_packages(&self, built: &Outcome, extra_site_dir: &str) -> String {
        let python = &self.tools.python;
        let temp_dir = tempfile::tempdir_in(&self.dir).unwrap();
        let site_dir = temp_dir.path().to_str().unwrap();
        let wheel = built.string_at("/wheels/0/path");
        self.run_program(
            python,
            &["-m", "pip", "install", "--no-index", "--no-deps", "--target", site_dir, wheel],
        );

        let cuda_dll_dir = self.tools.real_cuda().join(r"bin\x86_64");
        let script = "import os, site, sys; \
                      site_dir, cuda_dll_dir, extra_site_dir = sys.argv[1:]; \
                      sys.path[0] = extra_site_dir; \
                      site.addsitedir(site_dir); \
                      os.add_dll_directory(cuda_dll_dir); \
                      import demo; \
                      print(demo.answer)";
        self.run_program(python, &["-c", script, site_dir, cuda_dll_dir.as_str(), extra_site_dir])
    }
}

/// Whether a variable of the developer's prompt must be kept from the commands under test.
fn changes_gpuwheels_behaviour(name: &str) -> bool {
    name.contains("CUDA") || ["GPUWHEEL_", "VS", "VC"].iter().any(|prefix| name.starts_with(prefix))
}

impl Outcome {
    pub(crate) fn from_output(output: &Output) -> Self {
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        let json = serde_json::from_slice(&output.stdout).unwrap_or_else(|error| panic!("{error}\n{stderr}"));
        Self { exit_code: output.status.code().unwrap(), json, stderr }
    }

    /// The string at a JSON pointer, such as `/wheels/0/path`.
    #[track_caller]
    pub(crate) fn string_at(&self, pointer: &str) -> &str {
        let string = self.json.pointer(pointer).and_then(Value::as_str);
        string.unwrap_or_else(|| panic!("{pointer} is not a string in {:#}", self.json))
    }

    #[track_caller]
    pub(crate) fn assert_says(&self, phrase: &str) {
        assert!(self.stderr.contains(phrase), "`{phrase}` is missing from:\n{}", self.stderr);
    }

    /// The content of the run's log file, which is empty if there is none.
    pub(crate) fn log(&self) -> String {
        let Some(path) = self.json["log"].as_str() else { return String::new() };
        String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
    }

    pub(crate) fn compiles(&self) -> Compiles {
        let count = |key: &str| self.json["compiles"][key].as_u64().unwrap();
        Compiles { total: count("total"), cached: count("cached"), retried: count("retried") }
    }
}
