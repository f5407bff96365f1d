//! The [`Host`], which gathers the results of all probes of a machine.

use std::{collections::BTreeMap, thread};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Os, Target, Vendor};
use serde::{Deserialize, Serialize};

use crate::{
    Cache, Cpus, Env, IndexSettings, Installed, Memory, Tool, VisibleGpu,
    apple::{self, AppleFacts},
    compiler::{self, Compiler},
    cuda::{self, CudaFacts},
    python::{self, Python},
    resources, rocm,
    sdk::SdkFacts,
    threads::join,
    toolkit_search::ToolkitSearch,
    tools::find_tools,
    volumes::{Volume, VolumePurpose},
    xpu,
};

/// Everything that the planner may know about a machine.
///
/// `doctor --json` prints this value and `--host` reads it back, so its JSON keys must not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Host {
    pub os: Os,
    /// The CPU architecture, such as `x86_64` or `aarch64`.
    pub machine: String,
    pub memory: Memory,
    pub cpus: Cpus,
    /// The Python that the wheel is built for, if one was found.
    pub python: Option<Python>,
    /// The C++ compilers for this machine, in the order of the user's preference.
    #[serde(default)]
    pub compilers: Vec<Compiler>,
    /// The C++ compilers that build for aarch64, when this machine has another architecture.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cross_compilers: Vec<Compiler>,
    #[serde(default)]
    pub cuda: CudaFacts,
    #[serde(default)]
    pub rocm: SdkFacts,
    #[serde(default)]
    pub xpu: SdkFacts,
    /// Apple's developer tools. Only a Mac has this value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apple: Option<AppleFacts>,
    /// The cmake, ninja and compiler caches that are on PATH, by name.
    #[serde(default)]
    pub tools: BTreeMap<String, Tool>,
    /// The folder of gpuwheel's cache, spelt as it is passed to compilers.
    #[serde(default)]
    pub cache_dir: Option<Utf8PathBuf>,
    /// The free space where the build writes. The caller fills this in once it knows the project and
    /// the options.
    #[serde(default)]
    pub volumes: BTreeMap<VolumePurpose, Volume>,
    /// The toolkits and packages that the cache already holds, by the name of their cache entry.
    #[serde(default)]
    pub provisioned: BTreeMap<String, Installed>,
    /// The settings that decide where pip and uv get packages.
    #[serde(skip)]
    pub indexes: IndexSettings,
    /// The environment variables. How their names compare depends on `os`, so [`Self::from_json`] reads
    /// them instead of serde.
    #[serde(rename = "variables", skip_deserializing)]
    pub env: Env,
}

/// The user's options that affect [`Host::probe`].
pub struct ProbeOptions<'a> {
    pub cache: &'a Cache,
    /// The value of `--python`.
    pub python: Option<&'a str>,
    /// The value of `--toolkit`.
    pub toolkit: Option<&'a Utf8Path>,
}

impl Host {
    /// Probes this machine. ROCm and oneAPI toolkits are only located: see [`Self::probe_toolkits`].
    pub fn probe(mut env: Env, options: &ProbeOptions) -> anyhow::Result<Self> {
        env.remove_search_path_entries(|entry| options.cache.is_added_by_env_task(entry));

        thread::scope(|scope| {
            let unix_compilers_thread = scope.spawn(|| find_unix_compilers(&env));
            let tools_thread = scope.spawn(|| find_tools(&env));
            let cuda_driver_thread = scope.spawn(|| CudaFacts::probe_driver(&env));
            let cross_compilers_thread = scope.spawn(|| compiler::find_aarch64_cross_compilers(&env));

            // Toolkits may be installed in the Python's environment, so the Python must be found first.
            let python = python::find_python(options.python, &env);
            let search = ToolkitSearch {
                toolkit_option: options.toolkit,
                python_prefix: python.as_ref().and_then(Python::prefix),
                site_dirs: python.as_ref().map(|python| python.site_dirs.as_slice()).unwrap_or_default(),
                env: &env,
            };
            let CudaFacts { toolkits, unusable, .. } = cuda::find_toolkits(&search);

            let cuda = CudaFacts { toolkits, unusable, ..join(cuda_driver_thread) };
            let UnixCompilers { mut compilers, apple } = join(unix_compilers_thread);
            let cross_compilers = join(cross_compilers_thread);
            let tools = join(tools_thread);

            let machine = hardware_architecture(&env);
            if Os::CURRENT == Os::Windows {
                // An extension must match its Python, which may run under emulation.
                let target_machine = python.as_ref().map_or(machine, |python| &python.machine);
                compilers = compiler::find_msvc_compilers(target_machine, &env);
            }

            let (memory, cpus) = resources::probe_memory_and_cpus()?;
            Ok(Self {
                os: Os::CURRENT,
                machine: machine.to_owned(),
                memory,
                cpus,
                rocm: rocm::locate_toolkits(&search),
                xpu: xpu::locate_toolkits(&search),
                indexes: IndexSettings::read(&env, python.as_ref()),
                python,
                compilers,
                cross_compilers,
                cuda,
                apple,
                tools,
                cache_dir: Some(options.cache.root.clone()),
                volumes: BTreeMap::new(),
                provisioned: options.cache.installed_entries(),
                env: env.clone(),
            })
        })
    }

    /// Runs the compilers of `vendor`'s toolkits to learn about them, unless that was done before.
    ///
    /// For ROCm and oneAPI this takes too long to do in every task, so [`Self::probe`] leaves it out.
    pub fn probe_toolkits(&mut self, vendor: Vendor) {
        match vendor {
            Vendor::Rocm if !self.rocm.is_probed => rocm::probe_toolkits(&mut self.rocm, &self.env),
            Vendor::Xpu if !self.xpu.is_probed => xpu::probe_toolkits(&mut self.xpu, &self.env),
            _ => {}
        }
    }

    /// Calls [`Self::probe_toolkits`] for every vendor that needs it.
    pub fn probe_all_toolkits(&mut self) {
        self.probe_toolkits(Vendor::Rocm);
        self.probe_toolkits(Vendor::Xpu);
    }

    /// Returns the visible GPUs of NVIDIA, AMD and Intel.
    pub fn gpus(&self) -> Vec<VisibleGpu> {
        [&self.cuda.gpus()[..], &self.rocm.gpus, &self.xpu.gpus].concat()
    }

    /// Returns the vendors that have a toolkit installed on the machine.
    pub fn installed_vendors(&self) -> Vec<Vendor> {
        let mut vendors = Vec::new();
        if !self.cuda.toolkits.is_empty() {
            vendors.push(Vendor::Cuda);
        }
        if self.rocm.is_installed() {
            vendors.push(Vendor::Rocm);
        }
        if self.xpu.is_installed() {
            vendors.push(Vendor::Xpu);
        }
        vendors
    }

    /// Returns the vendors that have a toolkit at the path given with `--toolkit`.
    /// A folder such as `/usr` can hold the toolkits of several.
    pub fn vendors_of_toolkit(&self, toolkit_option: &Utf8Path) -> Vec<Vendor> {
        let mut vendors = Vec::new();
        if self.cuda.has_toolkit_at(toolkit_option) {
            vendors.push(Vendor::Cuda);
        }
        if self.rocm.has_toolkit_at(toolkit_option) {
            vendors.push(Vendor::Rocm);
        }
        if self.xpu.has_toolkit_at(toolkit_option) {
            vendors.push(Vendor::Xpu);
        }
        vendors
    }

    /// Reads the output of `doctor --json`, which may describe a machine with another operating system.
    pub fn from_json(json: &str) -> serde_json::Result<Self> {
        let mut host: Self = serde_json::from_str(json)?;

        let document: serde_json::Value = serde_json::from_str(json)?;
        let mut variables = Vec::new();
        if let Some(object) = document["variables"].as_object() {
            variables.extend(object.iter().filter_map(|(name, value)| Some((name, value.as_str()?))));
        }
        host.env = Env::new(host.os, variables);
        Ok(host)
    }
}

/// Returns the targets that `native` stands for on this machine, without searching for toolkits.
pub fn visible_gpus(env: &Env) -> Vec<Target> {
    let gpus = [CudaFacts::probe_driver(env).gpus(), rocm::visible_gpus(env), xpu::visible_gpus()].concat();
    let mut targets: Vec<_> = gpus.into_iter().map(|gpu| gpu.target).collect();
    if Os::CURRENT == Os::Macos {
        targets.push(Target::Metal);
    }
    targets
}

/// Returns the CPU's architecture. Under Rosetta, that is not the one that this program was built for.
fn hardware_architecture(env: &Env) -> &'static str {
    if Os::CURRENT == Os::Macos && apple::is_apple_silicon(env) { "aarch64" } else { std::env::consts::ARCH }
}

/// The compilers of a Linux machine or a Mac.
#[derive(Default)]
struct UnixCompilers {
    compilers: Vec<Compiler>,
    /// On a Mac, the developer tools that supply the compilers.
    apple: Option<AppleFacts>,
}

fn find_unix_compilers(env: &Env) -> UnixCompilers {
    match Os::CURRENT {
        Os::Linux => UnixCompilers { compilers: compiler::find_linux_compilers(env), apple: None },
        Os::Macos => {
            let apple = AppleFacts::probe("/Applications".into(), env);
            let developer_tools = apple.as_ref().map(|apple| apple.developer_tools.as_slice());
            let compilers = compiler::find_macos_compilers(developer_tools.unwrap_or_default(), env);
            UnixCompilers { compilers, apple }
        }
        Os::Windows => UnixCompilers::default(),
    }
}
