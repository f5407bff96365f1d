//! Loads one module in a Python process of its own, so that a crash is only an outcome.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::Variables;
use gpuwheel_model::{Os, launcher::Program, text};
use gpuwheel_run::Command;
use gpuwheel_wheel::Inspection;
use serde::Deserialize;
use serde_json::json;

use crate::session::Session;

/// The first import of torch compiles all its Python files, which takes minutes on a slow disk.
const LONGEST_LOAD: Duration = Duration::from_secs(600);
const LINES_KEPT: usize = 8;
/// An error with one of these words, on a machine without a GPU, may be right.
const GPU_WORDS: [&str; 9] = ["cuda", "gpu", "nvidia", "nvml", "driver", "device", "hip", "rocm", "sycl"];

#[derive(Debug, Deserialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub(super) enum Outcome {
    Imported,
    /// It is a plain library, with no module in it.
    Loaded,
    NoTorch {
        error: String,
    },
    NoModule {
        name: String,
    },
    /// By the loader, or by the module's own code.
    Raised {
        error: String,
    },
    /// With its last output.
    #[serde(skip)]
    Crashed(String),
}

impl Outcome {
    pub(super) fn is_success(&self) -> bool {
        matches!(self, Self::Imported | Self::Loaded)
    }

    pub(super) fn error(&self) -> String {
        match self {
            Self::Imported | Self::Loaded => String::new(),
            Self::NoModule { name } => format!("there is no module named {name}"),
            Self::NoTorch { error } | Self::Raised { error } | Self::Crashed(error) => error.clone(),
        }
    }

    /// The library that the loader did not find. Windows does not name it.
    pub(super) fn missing_library(&self) -> Option<&str> {
        let Self::Raised { error } = self else { return None };
        let on_linux =
            error.split_once(": cannot open shared object file").and_then(|it| it.0.rsplit(' ').next());
        on_linux.or_else(|| error.split_once("Library not loaded: ")?.1.split_whitespace().next())
    }

    /// Whether the module itself, once loaded, complains that there is no GPU.
    pub(super) fn asks_for_a_gpu(&self, module: &str) -> bool {
        let error = self.error();
        let is_the_loaders = ["undefined symbol", "cannot open shared", "not found (required"]
            .iter()
            .any(|it| error.contains(it));
        let error = error.replace(module, "").to_lowercase();
        let mut words = error.split_whitespace().filter(|word| !word.contains(['/', '\\']));
        !is_the_loaders
            && words.any(|word| {
                GPU_WORDS
                    .iter()
                    .any(|it| word.trim_start_matches(|c: char| !c.is_alphabetic()).starts_with(it))
            })
    }
}

pub(super) struct Child<'a> {
    pub(super) session: &'a Session<'a>,
    pub(super) python: Utf8PathBuf,
    pub(super) variables: Variables,
    /// Where the wheel is unpacked, unless it is installed. Python then sees no other package but those in `further_paths`.
    pub(super) site: Option<Utf8PathBuf>,
    pub(super) further_paths: Vec<Utf8PathBuf>,
    pub(super) imports_torch: bool,
    /// The file to load for each library that the loader may not find.
    pub(super) stand_ins: BTreeMap<String, Utf8PathBuf>,
    pub(super) scratch: &'a Utf8Path,
}

impl Child<'_> {
    /// With a `file`, that is loaded directly, and none of its package's Python code runs first.
    pub(super) fn load(&self, module: &str, file: Option<&Utf8Path>) -> Result<Outcome> {
        let [script, request, answer] =
            ["load_module.py", "load.json", "loaded.json"].map(|name| self.scratch.join(name));
        let content = json!({
            "module": module,
            "file": file,
            "site": self.site,
            "further_paths": self.further_paths,
            "imports_torch": self.imports_torch,
            "stand_ins": self.stand_ins,
        });
        fs_err::write(&script, include_str!("../../../python/load_module.py"))?;
        fs_err::write(&request, content.to_string())?;
        fs_err::write(&answer, "")?;
        let bytecode = format!("pycache_prefix={}", self.session.cache.shelf(gpuwheel_host::Shelf::Bytecode));
        let options = if self.site.is_some() { vec!["-I", "-S", "-X", &bytecode] } else { vec!["-I"] };
        let words =
            [&[self.python.as_str()], &options[..], &[script.as_str(), request.as_str(), answer.as_str()]]
                .concat();
        let command = Command {
            words: words.into_iter().map(String::from).collect(),
            dir: self.scratch.to_owned(),
            env: self.variables.for_child(),
        };

        let (output, began) = (self.session.log.tail()?, Instant::now());
        let status = command.run(&self.session.log, &mut |_| {
            if began.elapsed() > LONGEST_LOAD {
                bail!("{module} was still loading after {} seconds", LONGEST_LOAD.as_secs());
            }
            Ok(())
        })?;
        if let Ok(outcome) = serde_json::from_slice(&fs_err::read(answer)?) {
            return Ok(outcome);
        }
        let mut last = VecDeque::new();
        output.finish(|line| {
            last.truncate(LINES_KEPT - 1);
            if !line.starts_with("$ ") {
                last.push_front(format!("\n  {line}"));
            }
        })?;
        Ok(Outcome::Crashed(format!("Python ended with {status}{}", text::join(last.iter().rev(), ""))))
    }
}

/// A stub for each of the driver's libraries that the wheel needs. Only Linux gets them, and only with a compiler.
pub(super) fn driver_stubs(
    session: &Session,
    wheel: &Inspection,
    cc: Option<&Program>,
) -> Result<BTreeMap<String, Utf8PathBuf>> {
    let Some(cc) = cc.filter(|_| Os::THIS == Os::Linux) else { return Ok(BTreeMap::new()) };
    let (libraries, calls) = wheel.driver_calls();
    let calls = calls.into_iter().map(str::to_owned).collect();
    libraries
        .into_iter()
        .map(|name| Ok((name.to_owned(), session.provisioner().stub_library(name, &calls, cc)?)))
        .collect()
}
