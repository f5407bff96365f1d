//! Loads one module in a Python process of its own, so that a crash is only one more outcome.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use anyhow::anyhow;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{CacheBucket, Env};
use gpuwheel_model::{Os, Result, launcher::Program, text};
use gpuwheel_process::{Command, LogTail};
use gpuwheel_wheel::Inspection;
use serde::Deserialize;
use serde_json::json;

use crate::workspace::Workspace;

/// The first import of torch compiles all its Python files, which takes minutes on a slow disk.
const LOAD_TIMEOUT: Duration = Duration::from_secs(600);
const CRASH_LINES_SHOWN: usize = 8;

#[derive(Debug, Deserialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub(crate) enum LoadOutcome {
    Imported,
    /// The file loaded, and is a plain library with no Python module in it.
    Loaded,
    /// torch itself could not be imported.
    NoTorch {
        error: String,
    },
    /// The module, or one that it imports, was not found.
    NoModule {
        name: String,
    },
    /// The system's loader or the module's own code raised an exception.
    Raised {
        error: String,
    },
    /// Python ended without an answer. The text has its last lines of output.
    #[serde(skip)]
    Crashed(String),
}

impl LoadOutcome {
    pub(crate) fn is_success(&self) -> bool {
        matches!(self, Self::Imported | Self::Loaded)
    }

    pub(crate) fn error(&self) -> String {
        match self {
            Self::Imported | Self::Loaded => String::new(),
            Self::NoModule { name } => format!("there is no module named {name}"),
            Self::NoTorch { error } | Self::Raised { error } | Self::Crashed(error) => error.clone(),
        }
    }

    /// The library that the system's loader did not find. Windows does not name it.
    pub(crate) fn missing_library(&self) -> Option<&str> {
        let Self::Raised { error } = self else { return None };
        if let Some((before, _)) = error.split_once(": cannot open shared object file") {
            return before.rsplit(' ').next();
        }
        // These are macOS's words.
        let (_, after) = error.split_once("Library not loaded: ")?;
        after.split_whitespace().next()
    }

    /// Whether the error comes from the module's own code and mentions a GPU, as is right on a machine without one.
    pub(crate) fn complains_of_no_gpu(&self, module: &str) -> bool {
        const LOADER_PHRASES: [&str; 3] = ["undefined symbol", "cannot open shared", "not found (required"];
        const GPU_WORDS: [&str; 9] =
            ["cuda", "gpu", "nvidia", "nvml", "driver", "device", "hip", "rocm", "sycl"];

        let error = self.error();
        if LOADER_PHRASES.iter().any(|phrase| error.contains(phrase)) {
            return false;
        }
        // The module's name and any paths may mention CUDA whatever the error is.
        let error = error.replace(module, "").to_lowercase();
        error
            .split_whitespace()
            .filter(|word| !word.contains(['/', '\\']))
            .map(|word| word.trim_start_matches(|c: char| !c.is_alphabetic()))
            .any(|word| GPU_WORDS.iter().any(|gpu_word| word.starts_with(gpu_word)))
    }
}

pub(crate) struct ModuleLoader<'a> {
    pub(crate) workspace: &'a Workspace<'a>,
    pub(crate) python: Utf8PathBuf,
    pub(crate) env: Env,
    /// Where the wheel is unpacked, if it is not installed. Python then sees only it and `extra_sys_path`.
    pub(crate) unpacked_dir: Option<Utf8PathBuf>,
    pub(crate) extra_sys_path: Vec<Utf8PathBuf>,
    /// Whether to import torch first, as a torch extension's package does.
    pub(crate) imports_torch: bool,
    /// For each library that the system's loader may not find, the file to load in its place.
    pub(crate) substitutes: BTreeMap<String, Utf8PathBuf>,
    pub(crate) scratch: &'a Utf8Path,
}

impl ModuleLoader<'_> {
    /// Imports `module` as users would, which runs its package's Python code first.
    pub(crate) fn import(&self, module: &str) -> Result<LoadOutcome> {
        self.run(module, None)
    }

    /// Loads `file` directly as `module`, and runs none of its package's Python code.
    pub(crate) fn load_file(&self, module: &str, file: &Utf8Path) -> Result<LoadOutcome> {
        self.run(module, Some(file))
    }

    fn run(&self, module: &str, file: Option<&Utf8Path>) -> Result<LoadOutcome> {
        let request = json!({
            "module": module,
            "file": file,
            "site": self.unpacked_dir,
            "extra_sys_path": self.extra_sys_path,
            "imports_torch": self.imports_torch,
            "substitutes": self.substitutes,
        });
        let script_file = self.scratch.join("load_module.py");
        let request_file = self.scratch.join("load.json");
        let answer_file = self.scratch.join("loaded.json");
        fs_err::write(&script_file, include_str!("../../python/load_module.py"))?;
        fs_err::write(&request_file, request.to_string())?;
        fs_err::write(&answer_file, "")?;

        let mut words = vec![self.python.to_string(), "-I".to_owned()];
        if self.unpacked_dir.is_some() {
            // `-S` hides the installed packages, and no bytecode may be written beside the user's torch.
            let bytecode_dir = self.workspace.cache().bucket_dir(CacheBucket::Bytecode);
            words.extend(["-S".to_owned(), "-X".to_owned(), format!("pycache_prefix={bytecode_dir}")]);
        }
        words.extend([&script_file, &request_file, &answer_file].map(ToString::to_string));
        let command =
            Command { argv: words, dir: self.scratch.to_owned(), env: self.env.for_child_process() };

        let output = self.workspace.follow_log()?;
        let start = Instant::now();
        let status = self.workspace.run_logged(&command, &mut |_| {
            if start.elapsed() > LOAD_TIMEOUT {
                return Err(
                    anyhow!("{module} was still loading after {} seconds", LOAD_TIMEOUT.as_secs()).into()
                );
            }
            Ok(())
        })?;
        match serde_json::from_slice(&fs_err::read(answer_file)?) {
            Ok(outcome) => Ok(outcome),
            Err(_) => Ok(LoadOutcome::Crashed(format!("Python ended with {status}{}", last_lines(output)?))),
        }
    }
}

/// The end of a command's output, with each line indented on a new line.
fn last_lines(output: LogTail) -> Result<String> {
    let mut lines = VecDeque::new();
    output.finish(|line| {
        if lines.len() == CRASH_LINES_SHOWN {
            lines.pop_front();
        }
        let is_echoed_command = line.starts_with("$ ");
        if !is_echoed_command {
            lines.push_back(format!("\n  {line}"));
        }
    })?;
    Ok(text::join(lines, ""))
}

/// Compiles a stub for each of the GPU driver's libraries that the wheel links, so that it loads without a driver.
/// Only Linux gets stubs, and only if there is a C compiler.
pub(crate) fn driver_stubs(
    workspace: &Workspace,
    wheel: &Inspection,
    cc: Option<&Program>,
) -> Result<BTreeMap<String, Utf8PathBuf>> {
    let mut stubs = BTreeMap::new();
    let (Os::Linux, Some(cc)) = (Os::CURRENT, cc) else { return Ok(stubs) };
    let (libraries, functions) = wheel.driver_imports();
    let functions = functions.into_iter().map(str::to_owned).collect();
    for name in libraries {
        stubs.insert(name.to_owned(), workspace.provisioner().compile_stub_library(name, &functions, cc)?);
    }
    Ok(stubs)
}
