//! Facts about a machine and a project, as plain data. Probing asks tools what
//! they are, changes nothing and decides nothing.

mod ask;
mod cache;
mod cgroup;
pub mod compiler;
pub mod cuda;
mod found_by;
pub mod project;
pub mod python;
mod resources;
pub mod torch;
mod user_file;
mod variables;

use std::{collections::BTreeMap, thread};

use camino::Utf8PathBuf;
use gpuwheel_model::Version;
use serde::{Deserialize, Serialize};

pub use ask::{ask, children, stamp};
pub use cache::{Cache, Shelf, Stocked};
pub use found_by::FoundBy;
pub use resources::{Cpus, Limit, Memory, MemoryGauge};
pub use user_file::{read_text, read_toml};
pub use variables::Variables;

use crate::{compiler::Compiler, cuda::CudaFacts, python::Python};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    Linux,
    Windows,
    Macos,
}

impl Os {
    const THIS: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::Macos
    } else {
        Self::Linux
    };
}

/// Everything that planning may know about a machine; `doctor --json` prints it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Host {
    pub os: Os,
    pub machine: String,
    pub memory: Memory,
    pub cpus: Cpus,
    pub python: Option<Python>,
    /// In the order of the user's preference.
    #[serde(default)]
    pub compilers: Vec<Compiler>,
    #[serde(default)]
    pub cuda: CudaFacts,
    /// cmake, ninja and compiler caches on PATH, by name.
    #[serde(default)]
    pub tools: BTreeMap<String, Tool>,
    /// What the cache already holds, by entry name.
    #[serde(default)]
    pub provisioned: BTreeMap<String, Stocked>,
    #[serde(default)]
    pub variables: Variables,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tool {
    pub path: Utf8PathBuf,
    pub version: Version,
}

/// Programs that projects put in front of a compiler.
pub const COMPILER_CACHES: [&str; 2] = ["ccache", "sccache"];

/// The options that direct a probe.
pub struct Query<'a> {
    pub cache: &'a Cache,
    /// `--python`.
    pub python: Option<&'a str>,
    /// `--toolkit`.
    pub toolkit: Option<&'a camino::Utf8Path>,
}

impl Host {
    pub fn probe(mut variables: Variables, query: &Query) -> anyhow::Result<Self> {
        variables.drop_search_paths(|entry| query.cache.is_shell_addition(entry));
        let (python, cuda, compilers, tools) = thread::scope(|scope| {
            let compilers = scope.spawn(|| compiler::find(&variables));
            let tools = scope.spawn(|| find_tools(&variables));
            let driver = scope.spawn(|| cuda::Driver::probe(&variables));
            let python = python::find(query.python, &variables);
            let mut cuda = cuda::find_toolkits(query.toolkit, python.as_ref(), &variables);
            cuda.driver = ask::joined(driver);
            (python, cuda, ask::joined(compilers), ask::joined(tools))
        });
        let (memory, cpus) = resources::probe()?;
        let (machine, provisioned) = (std::env::consts::ARCH.to_owned(), query.cache.stock());
        Ok(Self {
            os: Os::THIS,
            machine,
            memory,
            cpus,
            python,
            compilers,
            cuda,
            tools,
            provisioned,
            variables,
        })
    }
}

fn find_tools(variables: &Variables) -> BTreeMap<String, Tool> {
    let names = [["cmake", "ninja"], COMPILER_CACHES].concat();
    let tools = ask::each(&names, |name| {
        let path = variables.which(name)?;
        let version = Version::find_in(&ask(&path, &["--version"], variables).ok()?)?;
        Some(((*name).to_owned(), Tool { path, version }))
    });
    tools.into_iter().flatten().collect()
}
