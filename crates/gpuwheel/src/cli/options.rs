//! The groups of options that tasks share. Values stay text here, since variables and files supply them too.

use clap::Args;
use serde::Serialize;
use serde_json::Value;

/// Each given option's name and text.
pub(crate) type Flags = Vec<(&'static str, String)>;

pub(crate) fn flags(options: &impl Serialize) -> Flags {
    let Ok(Value::Object(fields)) = serde_json::to_value(options) else { return Vec::new() };
    let mut flags = Vec::new();
    for (field, value) in fields {
        let name = &*field.replace('_', "-").leak();
        let values = if let Value::Array(several) = value { several } else { vec![value] };
        flags.extend(values.into_iter().filter_map(|value| match value {
            Value::String(text) => Some((name, text)),
            Value::Bool(true) => Some((name, "true".to_owned())),
            _ => None,
        }));
    }
    flags
}

// `--install` is a flag alone, so that no project's file or inherited variable changes an environment.
#[derive(Args)]
pub(crate) struct InstallingOptions {
    /// Also install the wheels, and what they require, into the chosen Python's environment
    #[arg(long, help_heading = "Build")]
    install: bool,
    #[command(flatten)]
    build: BuildOptions,
}

impl InstallingOptions {
    pub(crate) fn merged(self) -> BuildOptions {
        BuildOptions { install: self.install, ..self.build }
    }
}

#[derive(Args, Serialize)]
pub(crate) struct BuildOptions {
    #[arg(skip)]
    pub(crate) install: bool,
    /// auto, cpu, cuda, rocm, xpu, metal, or a version such as cuda12.9, cu129 or rocm6.4 [default: auto]
    #[arg(long, value_name = "NAME", help_heading = "Target")]
    accelerator: Option<String>,
    /// The GPUs to build for, such as "8.0;9.0+PTX", sm_90a, h100, gfx90a, mi300x, pvc or native [default: the visible GPUs, else a standard list]
    #[arg(long, value_name = "LIST", help_heading = "Target")]
    arch: Vec<String>,
    /// Use exactly this toolkit
    #[arg(long, value_name = "DIR", help_heading = "Target")]
    toolkit: Option<String>,
    /// Cross-build for linux-aarch64 [default: this machine]
    #[arg(long, value_name = "PLATFORM", help_heading = "Target")]
    target: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    python: PythonOptions,

    /// The whole build's budget, and a hard limit [default: what is available, less a reserve]
    #[arg(long, value_name = "SIZE", help_heading = "Resources")]
    memory: Option<String>,
    /// The assumed peak of one compiler thread [default: 2GiB, or 4GiB with torch]
    #[arg(long, value_name = "SIZE", help_heading = "Resources")]
    job_memory: Option<String>,
    /// A cap on parallel compiles
    #[arg(long, short, value_name = "N", help_heading = "Resources")]
    jobs: Option<String>,
    /// How compiles are admitted: governor, by measured memory, or static [default: governor]
    #[arg(long, value_name = "NAME", help_heading = "Resources")]
    scheduler: Option<String>,
    /// Stop within this time, such as 5h30m, with exit 75; the same command then resumes
    #[arg(long, value_name = "DURATION", help_heading = "Resources")]
    deadline: Option<String>,
    /// Write an HTML page of the compiles and their memory [default: beside the log]
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Resources")]
    timings: Option<String>,

    /// Where checked wheels go [default: dist]
    #[arg(long, short, value_name = "DIR", help_heading = "Build")]
    out: Option<String>,
    /// A setting for the project's backend
    #[arg(
        short = 'C',
        long,
        alias = "config-settings",
        value_name = "KEY=VALUE",
        allow_hyphen_values = true,
        help_heading = "Build"
    )]
    config_setting: Vec<String>,
    /// A variable for the project's backend
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Build")]
    env: Vec<String>,
    /// A Python package that the build needs and the project does not declare
    #[arg(long, value_name = "SPEC", help_heading = "Build")]
    build_requires: Vec<String>,
    /// Leave the project's targets, -std and --threads, and torch.cuda's answers, as they are
    #[arg(long, help_heading = "Build")]
    no_rewrite: bool,
    /// Compile every file for exactly --arch, whatever the project lists
    #[arg(long, help_heading = "Build")]
    replace_archs: bool,
    /// Accept a wheel without device code
    #[arg(long, help_heading = "Build")]
    no_kernels: bool,

    /// Neither reuse nor keep compiled objects
    #[arg(long, help_heading = "Object cache")]
    no_cache: bool,
    /// What keeps compiled objects: ccache or sccache [default: ccache]
    #[arg(long, value_name = "NAME", help_heading = "Object cache")]
    launcher: Option<String>,
    /// The most that cached objects may take [default: 20GiB]
    #[arg(long, value_name = "SIZE", help_heading = "Object cache")]
    cache_size: Option<String>,
    /// Share objects through ccache's remote storage, such as redis://HOST
    #[arg(long, value_name = "URL", help_heading = "Object cache")]
    remote_cache: Option<String>,

    /// Give the wheel a nightly version, or that of the release's git tag: nightly, test or release
    #[arg(long, value_name = "NAME", help_heading = "Pipeline")]
    channel: Option<String>,
    /// What comes before the version in a release's tag [default: v]
    #[arg(long, value_name = "TEXT", help_heading = "Pipeline")]
    tag_prefix: Option<String>,
    /// Use exactly this wheel wherever its distribution is required
    #[arg(long, value_name = "FILE", help_heading = "Pipeline")]
    with_wheel: Vec<String>,
    /// A package of conda-forge to build with, such as ffmpeg=8
    #[arg(long, value_name = "SPEC", help_heading = "Pipeline")]
    conda_packages: Vec<String>,
    /// A shell command to run in the build's environment first
    #[arg(long, value_name = "COMMAND", help_heading = "Pipeline")]
    before_build: Vec<String>,
    /// A shell command to run on {wheel} before it is checked
    #[arg(long, value_name = "COMMAND", help_heading = "Pipeline")]
    after_build: Vec<String>,

    /// Make the wheel portable, as `repair` does
    #[arg(long, help_heading = "Repairing")]
    repair: bool,
    #[command(flatten)]
    #[serde(flatten)]
    repairing: RepairOptions,
    #[command(flatten)]
    #[serde(flatten)]
    checks: CheckOptions,

    /// Give the same bytes from the same inputs, in any folder and at any time
    #[arg(long, help_heading = "Reproducing")]
    reproducible: bool,
    /// Build with exactly the tools that `lock` recorded, or fail
    #[arg(long, help_heading = "Reproducing")]
    locked: bool,
    /// The lock file [default: gpuwheel.lock in the project's folder, or here for a downloaded project]
    #[arg(long, value_name = "FILE", help_heading = "Reproducing")]
    lock_file: Option<String>,
    /// Also put the record of each wheel's inputs here
    #[arg(long, value_name = "DIR", help_heading = "Reproducing")]
    records: Option<String>,

    #[command(flatten)]
    #[serde(flatten)]
    provisioning: ProvisionOptions,

    #[command(flatten)]
    #[serde(flatten)]
    renaming: RenameOptions,
}

#[derive(Args, Serialize)]
pub(crate) struct RenameOptions {
    /// The distribution's new name; what Python imports stays the same
    #[arg(long, help_heading = "Renaming")]
    name: Option<String>,
    /// The wheel's new version, in whole
    #[arg(long, help_heading = "Renaming")]
    version: Option<String>,
    /// What follows the version's `+`, such as cu129; `--local=` removes it
    #[arg(long, value_name = "PART", help_heading = "Renaming")]
    local: Option<String>,
    /// Require NEW wherever the wheel requires OLD
    #[arg(long, value_name = "OLD=NEW", help_heading = "Renaming")]
    rename_dependency: Vec<String>,
    /// The new Python tag, such as cp312 or py3; join several with dots
    #[arg(long, value_name = "TAG", help_heading = "Renaming")]
    python_tag: Option<String>,
    /// The new ABI tag, such as cp312, abi3 or none
    #[arg(long, value_name = "TAG", help_heading = "Renaming")]
    abi_tag: Option<String>,
    /// The new platform tag, such as manylinux_2_28_x86_64
    #[arg(long, value_name = "TAG", help_heading = "Renaming")]
    platform_tag: Option<String>,
}

#[derive(Args, Serialize)]
pub(crate) struct PythonOptions {
    /// An interpreter's path or version [default: the active one]
    #[arg(long, help_heading = "Target")]
    python: Option<String>,
    /// Use this torch, in a private environment, whatever is installed
    #[arg(long, value_name = "VERSION", help_heading = "Target")]
    torch: Option<String>,
    /// Where the private torch comes from
    #[arg(long, value_name = "URL", help_heading = "Target")]
    torch_index: Option<String>,
}

#[derive(Args, Serialize)]
pub(crate) struct ProvisionOptions {
    /// Where toolkits, environments, objects and logs are kept [default: gpuwheel, in the user's cache folder]
    #[arg(long, value_name = "DIR", help_heading = "Provisioning")]
    cache_dir: Option<String>,
    /// A mirror of conda-forge
    #[arg(long, value_name = "URL", help_heading = "Provisioning")]
    conda_channel: Option<String>,
    /// Fetch no toolkit, GPU library or compiler
    #[arg(long, help_heading = "Provisioning")]
    no_provision: bool,
    /// Use no network
    #[arg(long, help_heading = "Provisioning")]
    offline: bool,
}

#[derive(Args, Serialize)]
pub(crate) struct CheckOptions {
    /// Libraries that the wheel's users install themselves, such as "avcodec,avutil"
    #[arg(long, value_name = "NAMES", help_heading = "Checks")]
    exclude: Vec<String>,
    /// Refuse a larger wheel
    #[arg(long, value_name = "SIZE", help_heading = "Checks")]
    max_size: Option<String>,
}

#[derive(Args, Serialize)]
pub(crate) struct RepairOptions {
    /// Meet this tag, such as 2_28; a build fetches a compiler for it [default: the oldest that is met]
    #[arg(long, value_name = "VERSION", help_heading = "Repairing")]
    manylinux: Option<String>,
    /// Libraries to put into the wheel although a package could provide them
    #[arg(long, value_name = "NAMES", help_heading = "Repairing")]
    bundle: Vec<String>,
    /// A further folder with libraries to bundle
    #[arg(long, value_name = "DIR", help_heading = "Repairing")]
    library_path: Vec<String>,
    /// Require exactly the torch that the wheel was built against
    #[arg(long, help_heading = "Repairing")]
    pin_torch: bool,
}

#[derive(Args, Serialize)]
pub(crate) struct VerifyOptions {
    /// The GPUs that must be able to run it, or `metal` [default: any]
    #[arg(long, value_name = "LIST")]
    arch: Vec<String>,
    /// Accept a wheel without device code
    #[arg(long)]
    no_kernels: bool,
    #[command(flatten)]
    #[serde(flatten)]
    checks: CheckOptions,
    #[command(flatten)]
    #[serde(flatten)]
    python: PythonOptions,
    #[command(flatten)]
    #[serde(flatten)]
    provisioning: ProvisionOptions,
}

#[derive(Args, Serialize)]
pub(crate) struct RepairTaskOptions {
    /// Where the new wheel goes
    #[arg(long, short, value_name = "DIR")]
    out: String,
    /// The toolkit that built it, such as cuda12.9, where the wheel does not tell
    #[arg(long, value_name = "NAME", help_heading = "Target")]
    accelerator: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    repairing: RepairOptions,
    #[command(flatten)]
    #[serde(flatten)]
    checks: CheckOptions,
    #[command(flatten)]
    #[serde(flatten)]
    python: PythonOptions,
    #[command(flatten)]
    #[serde(flatten)]
    provisioning: ProvisionOptions,
}
