//! Facts about a machine and a project, as plain data. Probing asks tools what
//! they are, changes nothing and decides nothing.

pub mod apple;
mod ask;
mod cache;
mod cgroup;
pub mod compiler;
pub mod cuda;
mod found_by;
mod indexes;
pub mod project;
pub mod python;
pub mod report;
mod resources;
pub mod rocm;
pub mod sdk;
pub mod torch;
mod user_file;
mod variables;
pub mod visual_studio;
pub mod volumes;
pub mod xpu;

use std::{collections::BTreeMap, thread};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{
    Os, Target, Vendor, Version,
    paths::{plain_path, real_path},
};
use serde::{Deserialize, Serialize};

pub use ask::{ask, children, stamp};
pub use cache::{Cache, Shelf, Stocked};
pub use found_by::{FoundBy, Rejected};
pub use indexes::{Indexes, uv_config_files};
pub use resources::{Cpus, Limit, Memory, MemoryGauge};
pub use user_file::{read_text, read_toml};
pub use variables::Variables;

use crate::{apple::AppleFacts, compiler::Compiler, cuda::CudaFacts, python::Python, sdk::SdkFacts};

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
    /// Those for aarch64, on a machine of another kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cross_compilers: Vec<Compiler>,
    #[serde(default)]
    pub cuda: CudaFacts,
    #[serde(default)]
    pub rocm: SdkFacts,
    #[serde(default)]
    pub xpu: SdkFacts,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apple: Option<AppleFacts>,
    /// cmake, ninja and compiler caches on PATH, by name.
    #[serde(default)]
    pub tools: BTreeMap<String, Tool>,
    /// The cache's folder, as compilers are told it.
    #[serde(default)]
    pub cache_dir: Option<Utf8PathBuf>,
    /// Where the build writes, once the project and the options have said so.
    #[serde(default)]
    pub volumes: BTreeMap<volumes::Purpose, volumes::Volume>,
    /// What the cache already holds, by entry name.
    #[serde(default)]
    pub provisioned: BTreeMap<String, Stocked>,
    #[serde(skip)]
    pub indexes: Indexes,
    /// Their system decides how they are read, so [`Self::from_json`] does it.
    #[serde(skip_deserializing)]
    pub variables: Variables,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tool {
    pub path: Utf8PathBuf,
    pub version: Version,
}

/// A GPU of any vendor that this machine shows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VisibleGpu {
    pub name: String,
    pub target: Target,
}

/// What `native` stands for here, with no toolkit looked for.
pub fn visible_gpus(variables: &Variables) -> Vec<Target> {
    let all = [CudaFacts::of_driver(variables).gpus(), rocm::gpus(variables), xpu::gpus()].concat();
    all.into_iter().map(|gpu| gpu.target).chain((Os::THIS == Os::Macos).then_some(Target::Metal)).collect()
}

/// Programs that projects put in front of a compiler.
pub const COMPILER_CACHES: [&str; 2] = ["ccache", "sccache"];

/// The options that direct a probe.
pub struct Query<'a> {
    pub cache: &'a Cache,
    /// `--python`.
    pub python: Option<&'a str>,
    /// `--toolkit`.
    pub toolkit: Option<&'a Utf8Path>,
}

impl Host {
    pub fn probe(mut variables: Variables, query: &Query) -> anyhow::Result<Self> {
        variables.drop_search_paths(|entry| query.cache.is_shell_addition(entry));
        let (python, cuda, (compilers, apple), cross_compilers, tools) = thread::scope(|scope| {
            let compilers = scope.spawn(|| unix_compilers(&variables));
            let tools = scope.spawn(|| find_tools(&variables));
            let driver = scope.spawn(|| CudaFacts::of_driver(&variables));
            let cross = scope.spawn(|| compiler::find_for_aarch64(&variables));
            let python = python::find(query.python, &variables);
            let CudaFacts { toolkits, unusable, .. } =
                cuda::find_toolkits(query.toolkit, python.as_ref(), &variables);
            let cuda = CudaFacts { toolkits, unusable, ..ask::joined(driver) };
            (python, cuda, ask::joined(compilers), ask::joined(cross), ask::joined(tools))
        });
        let machine = match Os::THIS {
            Os::Macos if apple::is_apple_silicon(&variables) => "aarch64",
            _ => std::env::consts::ARCH,
        };
        let compilers = match (Os::THIS, python.as_ref().map_or(machine, |it| &it.machine)) {
            (Os::Windows, "aarch64") => visual_studio::find("arm64", &variables),
            (Os::Windows, _) => visual_studio::find("x64", &variables),
            _ => compilers,
        };
        let (memory, cpus) = resources::probe()?;
        Ok(Self {
            os: Os::THIS,
            machine: machine.to_owned(),
            memory,
            cpus,
            rocm: rocm::find(query.toolkit, python.as_ref(), &variables),
            xpu: xpu::find(query.toolkit, python.as_ref(), &variables),
            indexes: Indexes::read(&variables, python.as_ref()),
            python,
            compilers,
            cross_compilers,
            cuda,
            apple,
            tools,
            cache_dir: Some(query.cache.root.clone()),
            volumes: BTreeMap::new(),
            provisioned: query.cache.stock(),
            variables,
        })
    }

    /// Asks `vendor`'s compilers what they are, which takes too long to do for every vendor in every task.
    pub fn examine(&mut self, vendor: Vendor) {
        match vendor {
            Vendor::Rocm if !self.rocm.is_examined => rocm::examine(&mut self.rocm, &self.variables),
            Vendor::Xpu if !self.xpu.is_examined => xpu::examine(&mut self.xpu, &self.variables),
            _ => {}
        }
    }

    pub fn examine_all(&mut self) {
        self.examine(Vendor::Rocm);
        self.examine(Vendor::Xpu);
    }

    pub fn gpus(&self) -> Vec<VisibleGpu> {
        [&self.cuda.gpus()[..], &self.rocm.gpus, &self.xpu.gpus].concat()
    }

    /// The vendors of which a toolkit is installed.
    pub fn installed_vendors(&self) -> Vec<Vendor> {
        vendors_where([!self.cuda.toolkits.is_empty(), self.rocm.is_installed(), self.xpu.is_installed()])
    }

    /// The vendors whose toolkit `--toolkit` names. A folder like `/usr` can hold several.
    pub fn vendors_of_toolkit(&self, given: &Utf8Path) -> Vec<Vendor> {
        let is_it = |root: &Utf8Path, found_by: &FoundBy| found_by.is_given(root, given);
        let is_cuda = self.cuda.toolkits.iter().any(|it| is_it(&it.root, &it.found_by));
        vendors_where([is_cuda, self.rocm.has_given(is_it), self.xpu.has_given(is_it)])
    }

    /// Reads the output of `doctor --json`, from any system.
    pub fn from_json(json: &str) -> serde_json::Result<Self> {
        let host: Self = serde_json::from_str(json)?;
        let raw: serde_json::Value = serde_json::from_str(json)?;
        let pairs = raw["variables"].as_object().into_iter().flatten();
        let pairs = pairs.filter_map(|(name, value)| Some((name, value.as_str()?)));
        Ok(Self { variables: Variables::on(host.os, pairs), ..host })
    }
}

fn vendors_where(conditions: [bool; 3]) -> Vec<Vendor> {
    [Vendor::Cuda, Vendor::Rocm, Vendor::Xpu]
        .into_iter()
        .zip(conditions)
        .filter(|it| it.1)
        .map(|it| it.0)
        .collect()
}

fn unix_compilers(variables: &Variables) -> (Vec<Compiler>, Option<AppleFacts>) {
    match Os::THIS {
        Os::Linux => (compiler::find(variables), None),
        Os::Macos => {
            let apple = AppleFacts::probe("/Applications".into(), variables);
            let tools = apple.as_ref().map_or(&[][..], |apple| &apple.developer_tools);
            (compiler::find_on_macos(tools, variables), apple)
        }
        Os::Windows => Default::default(),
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
