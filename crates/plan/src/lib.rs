//! Turns configuration and facts into a plan. Planning starts no process and
//! touches no file, so a plan for any machine can be made and tested on any other.

mod accelerator;
mod caching;
mod compiler;
pub mod config;
mod cross;
mod cuda;
mod draft;
mod environment;
mod jobs;
pub mod lock;
mod macos;
pub mod matrix;
mod metal;
mod need;
mod obstacles;
mod profile;
mod python;
mod repair_tool;
mod rocm;
mod scheduling;
mod sdk;
mod targets;
mod toolchain;
mod tools;
mod torch;
mod view;
mod windows;
mod xpu;

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use gpuwheel_host::{
    Cache, Host, Rejected, compiler::Compiler, project::Project, python::Python, torch::Torch,
};
use gpuwheel_model::{AcceleratorRequest, Failure, Manylinux, Os, Sibling, Target, Vendor, Version, text};
use serde::Serialize;

pub use caching::ObjectCache;
pub use cuda::ptx_limit;
pub use environment::JOB_VARIABLES;
pub use jobs::Jobs;
pub use macos::MacTarget;
pub use need::{Need, Pin, Product, TorchIndex};
pub use profile::Profile;
pub use repair_tool::RepairTool;
pub use scheduling::{Scheduling, offered_jobs};
pub use targets::targets_of;
pub use toolchain::Sample;
pub use view::{CudaView, View};

use crate::{config::Config, draft::Draft, environment::Environment};

pub struct Inputs<'a> {
    pub config: &'a Config,
    pub host: &'a Host,
    pub project: &'a Project,
    pub cache: &'a Cache,
    /// Identifies the executable that becomes the launcher.
    pub launcher_stamp: &'a str,
    /// CUDA libraries that earlier builds of this project failed without.
    pub learned_libraries: &'a BTreeSet<String>,
    /// A program that an earlier build of this project ran outside the launcher.
    pub bypassed_by: Option<&'a str>,
    /// Set when only locked tools may be used.
    pub lock: Option<&'a lock::Target>,
    pub siblings: &'a [Sibling],
}

#[derive(Debug, Serialize)]
pub struct Plan {
    pub accelerator: Accelerator,
    pub archs: Vec<String>,
    /// Set for a cross build, as in `linux-aarch64`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip)]
    pub targets: Vec<Target>,
    pub jobs: Jobs,
    pub scheduling: Scheduling,
    pub object_cache: Option<ObjectCache>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub macos: Option<MacTarget>,
    pub python: Python,
    /// The torch to compile against; absent while it is still to be provisioned.
    pub torch: Option<Torch>,
    /// Likewise absent while it is still to be provisioned.
    pub compiler: Option<Compiler>,
    /// Toolkits and compilers that lost, and why.
    pub passed_over: Vec<Rejected>,
    /// What must be fetched first, in order. Each one changes the facts, and so the plan.
    pub provision: Vec<Need>,
    /// What the build takes from the cache.
    #[serde(skip)]
    pub already_fetched: Vec<Need>,
    pub view: View,
    #[serde(skip)]
    pub sample: Sample,
    /// Where the project's packages from conda-forge are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conda_root: Option<Utf8PathBuf>,
    /// The project's build requirements, less torch.
    pub build_requires: Vec<String>,
    pub config_settings: BTreeMap<String, Vec<String>>,
    /// The GPUs that torch reports to a `setup.py` that has no other way to be told.
    pub gpus_for_torch: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub unset: Vec<String>,
    /// Whether a profile or the configuration says that the project has no kernels.
    pub no_kernels: bool,
    /// Where each value came from.
    pub origins: BTreeMap<&'static str, String>,
    pub warnings: Vec<String>,
    /// What has to be cured before the project can be built.
    pub problems: Vec<Failure>,
    /// Where temporary files go, if the usual folder is short of room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temporary_dir: Option<Utf8PathBuf>,
}

impl Plan {
    /// The backend's settings for a build that our scheduler runs, which Meson must be told of.
    pub fn scheduled_settings(&self) -> BTreeMap<String, Vec<String>> {
        let (safe, offered) =
            (format!("-j{}", self.jobs.max_jobs), format!("-j{}", self.scheduling.offered_jobs));
        let mut settings = self.config_settings.clone();
        if let Some(last) =
            settings.get_mut("compile-args").and_then(|args| args.last_mut()).filter(|it| **it == safe)
        {
            *last = offered;
        }
        settings
    }
}

#[derive(Debug, Serialize)]
pub struct Accelerator {
    pub kind: Vendor,
    pub version: Option<Version>,
    /// The real toolkit, not the view. For Metal, the developer folder and its SDK's version.
    pub root: Option<Utf8PathBuf>,
}

impl Accelerator {
    /// Whether gpuwheel can fetch a toolkit of this version.
    pub fn can_be_provisioned(&self) -> bool {
        self.version.is_some_and(|version| match self.kind {
            Vendor::Cuda => cuda::can_provision(version),
            Vendor::Xpu => xpu::can_provision(version),
            _ => false,
        })
    }

    /// As it stands after a version's `+`, such as `cu128`.
    pub fn local_part(&self) -> String {
        AcceleratorRequest { vendor: Some(self.kind), version: self.version }.local_part()
    }
}

/// The tag that a build with this Python is compiled for.
pub fn manylinux_for(config: &Config, python: &Python) -> Option<Manylinux> {
    config.publishing.manylinux.as_ref().map(|it| it.value).filter(|_| python.abi.contains("linux"))
}

/// The torch that the options name, for a wheel built with this major version of CUDA, if any.
/// While it is still to be fetched, that need is returned too.
pub fn named_torch(
    inputs: &Inputs,
    cuda_major: Option<u32>,
) -> Result<(Option<Torch>, Option<Need>), Failure> {
    let mut draft = Draft::new(inputs);
    let python = python::check(&mut draft)?;
    let has_cuda = draft.os() == Os::Linux || cuda_major.is_some();
    let torch = torch::choose(&mut draft, python, |default| match has_cuda {
        true => {
            format!("cu{}", cuda::torch_build_for(cuda_major.unwrap_or(default.major), default).compact())
        }
        false => "cpu".to_owned(),
    });
    Ok((torch, draft.needs.pop()))
}

/// The accelerator that [`plan`] would choose, whose toolkits must be examined first.
pub fn vendor(inputs: &Inputs) -> Result<Vendor, Failure> {
    let mut draft = Draft::new(inputs);
    let python = python::check(&mut draft)?;
    accelerator::choose(&mut draft, python)
}

/// Every problem of a build that cannot be planned, where [`plan`] stops at the first.
pub fn all_problems(inputs: &Inputs) -> Vec<Failure> {
    let mut draft = Draft::new(inputs);
    let mut problems = Vec::from_iter(python::check(&mut draft).err());
    problems.extend(cross::check(&draft).err());
    let mut tools = |python| {
        let kind = accelerator::choose(&mut draft, python)?;
        toolchain::choose(&mut draft, kind, python)
    };
    let chosen =
        inputs.host.python.as_ref().and_then(|python| tools(python).map_err(|it| problems.push(it)).ok());
    let (torch, toolchain) = chosen.unzip();
    let (limits, apples) =
        toolchain.as_ref().map(|it| (it.compiler_limits(), it.apples_tools())).unwrap_or_default();
    let compiler = compiler::choose(&mut draft, limits, torch.flatten().as_ref(), apples);
    problems.extend(
        compiler.and_then(|it| toolchain.as_ref().map(|own| own.furnish(&draft, &it)).transpose()).err(),
    );
    problems.extend(jobs::size(&mut draft, 1, false, false).err());
    problems.extend(plan(inputs).err().filter(|first| problems.iter().all(|it| it.message != first.message)));
    [problems, obstacles::in_project(&mut draft), obstacles::disk_space(&mut draft, true)].concat()
}

pub fn plan(inputs: &Inputs) -> Result<Plan, Failure> {
    let Inputs { config, project, .. } = *inputs;
    let mut draft = Draft::new(inputs);
    let (os, python) = (draft.os(), python::check(&mut draft)?);
    cross::check(&draft)?;
    let kind = accelerator::choose(&mut draft, python)?;
    let (torch, toolchain) = toolchain::choose(&mut draft, kind, python)?;
    let (toolchain, targets, apples) = (&*toolchain, toolchain.targets(), toolchain.apples_tools());
    let compiler = compiler::choose(&mut draft, toolchain.compiler_limits(), torch.as_ref(), apples)?;
    let is_modern = torch.is_some() || kind == Vendor::Metal;
    let macos =
        apples.map(|tools| macos::target(&mut draft, python, tools.clone(), is_modern)).transpose()?;
    let object_cache = caching::choose(&mut draft);
    let reason_for_static = scheduling::reason_for_static(&draft, object_cache.as_ref());
    let jobs = jobs::size(&mut draft, toolchain.threads(), torch.is_some(), reason_for_static.is_some())?;
    let scheduling = scheduling::choose(&draft, &jobs, reason_for_static);

    let mut environment = Environment::for_project(&mut draft, kind, toolchain);
    environment.put_all(macos.as_ref().map(|it| it.variables(&draft)).unwrap_or_default());
    let conda_root = tools::conda_root(&mut draft)?;
    conda_root.iter().for_each(|root| environment.add_prefix(&mut draft, root));
    let settings = environment.fingerprint();
    if os == Os::Windows {
        environment.put_all(windows::variables(&mut draft, &compiler));
        windows::warn_of_paths(&mut draft);
    }
    let mut furnishing = toolchain.furnish(&draft, &compiler)?;
    if draft.is_cross() {
        cross::furnish(&mut furnishing, &compiler);
    }
    let view = View::new(&draft, furnishing, &compiler, python, torch.as_ref(), &settings);
    environment.point_at(&mut draft, &view, python, torch.as_ref(), toolchain);
    if draft.is_cross() {
        cross::point_at(&view, &compiler, &mut environment);
    }
    environment.limit(&draft, kind, &jobs);
    obstacles::warn_of_openmp(&mut draft, &compiler);
    let temporary_dir = obstacles::roomier_temporary(&draft, jobs.max_jobs);
    let problems =
        [obstacles::in_project(&mut draft), obstacles::disk_space(&mut draft, temporary_dir.is_none())]
            .concat();

    let is_torch = |requirement: &&String| text::split_requirement(requirement).0 == "torch";
    let is_ready = |path: &Utf8PathBuf| !draft.needs.iter().any(|need| os.is_within(path, &need.dir));
    let (version, root) = toolchain.toolkit();
    Ok(Plan {
        accelerator: Accelerator { kind, version, root },
        gpus_for_torch: torch::gpus_to_report(&draft, &targets),
        archs: Target::all_code(&targets).iter().map(ToString::to_string).collect(),
        target: draft.is_cross().then(|| format!("linux-{}", draft.machine())),
        macos,
        targets,
        jobs,
        scheduling,
        object_cache,
        python: python.clone(),
        torch: torch.filter(|torch| is_ready(&torch.site_dir)),
        compiler: Some(compiler).filter(|compiler| is_ready(&compiler.cxx.path)),
        view,
        sample: toolchain.sample(),
        conda_root,
        build_requires: project
            .requires
            .iter()
            .chain(&draft.added_requirements())
            .filter(|it| !is_torch(it))
            .cloned()
            .chain(windows::further_requirement(&draft))
            .collect(),
        unset: environment.unset(&draft),
        config_settings: environment.settings,
        env: environment.set,
        no_kernels: config.no_kernels || draft.profile.no_kernels,
        passed_over: draft.passed_over,
        provision: draft.needs,
        already_fetched: draft.already_fetched,
        origins: draft.origins,
        warnings: draft.warnings,
        problems,
        temporary_dir,
    })
}
