//! Builds the native libraries that a project declares as `[[prerequisite]]`.
//! Each is built once for a processor, a toolkit and a list of GPUs, and then comes from the cache.

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_config::{Layer, Options, sections::Prerequisite, values::EnvPair};
use gpuwheel_host::{CacheBucket, Env};
use gpuwheel_model::{Cause, Failure, Result, fingerprint};
use gpuwheel_process::Command;
use gpuwheel_provision::source::{ProjectKind, ProjectSource};

use crate::{monitor::Monitor, prepared::PreparedBuild, workspace::Workspace};

/// This variable holds a digest of each prerequisite's sources and options.
/// Variables are part of a plan's identity, so a change to a prerequisite rebuilds the project too.
const DIGESTS_VARIABLE: &str = "GPUWHEEL_PREREQUISITES";

/// The variables that change the code that a prerequisite is compiled to.
const FLAG_VARIABLES: [&str; 9] = [
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "CUDAFLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_PREPEND_FLAGS",
    "HIPFLAGS",
    "HIPCC_COMPILE_FLAGS_APPEND",
];

/// Adds [`DIGESTS_VARIABLE`] to the settings. It must come before the first plan.
pub(crate) fn add_digests_to_settings(workspace: &mut Workspace) -> Result<()> {
    let mut digests = Vec::new();
    for prerequisite in &workspace.settings().prerequisites {
        let source = source_of(workspace, prerequisite)?;
        let identity = workspace.provisioner().source_identity(&source, workspace.work_dir()?.path())?;
        digests.push(fingerprint(&(prerequisite, identity)));
    }
    if digests.is_empty() {
        return Ok(());
    }
    let env = vec![EnvPair::new(DIGESTS_VARIABLE, digests.join(" "))];
    workspace.override_settings(Layer::derived(
        "[[prerequisite]]",
        Options { env: Some(env), ..Options::default() },
    ))
}

/// Builds the prerequisites that the cache lacks, and names each one's folder in `env`.
pub(super) fn build_all(
    prepared: &PreparedBuild,
    scratch: &Utf8Path,
    env: &mut Env,
    monitor: &mut Monitor,
) -> Result<()> {
    let PreparedBuild { context, workspace, settings, plan, .. } = prepared;
    let digests = plan.env.get(DIGESTS_VARIABLE).map_or("", String::as_str);
    let mut key = toolchain_key(prepared);

    for (prerequisite, digest) in settings.prerequisites.iter().zip(digests.split_whitespace()) {
        let name = &prerequisite.name;
        // A later prerequisite may be built on those before it, so its key includes theirs.
        key = fingerprint(&(key, digest));
        let folder = format!("{name}-{}-{key}", plan.accelerator.local_part());
        let prefix = workspace.cache().entry_dir(CacheBucket::Prerequisites, &folder);

        let archive = workspace.provisioner().unpack_or_build(&prefix, |staging_dir| {
            let build =
                CmakeBuild { prerequisite, work_dir: &scratch.join(name), prefix: &prefix, staging_dir, env };
            context.step(&format!("Build {name}"), || build.run(workspace, monitor))
        })?;
        context.note("uses", &format!("{archive} as {}", prerequisite.variable()));
        env.set(&prerequisite.variable(), &prefix);
        env.prepend_search_path("CMAKE_PREFIX_PATH", &[prefix]);
    }
    Ok(())
}

/// A digest of all that shapes a prerequisite's binaries, apart from its own sources and options.
fn toolchain_key(prepared: &PreparedBuild) -> String {
    let plan = &prepared.plan;
    fingerprint(&(
        &plan.archs,
        plan.accelerator.version,
        plan.compiler.as_ref().map(|compiler| (compiler.family, compiler.version, compiler.glibc)),
        // A distribution's compilers have the same versions on every processor, so the processor is named too.
        (&prepared.workspace.host().machine, &plan.cross_target),
        prepared.manylinux(),
        prepared.settings.rewrite,
        plan.view.is_reproducible,
        FLAG_VARIABLES.map(|name| plan.env.get(name)),
    ))
}

fn source_of(
    workspace: &Workspace,
    Prerequisite { name, source, .. }: &Prerequisite,
) -> Result<ProjectSource> {
    let refusal = |problem: String| {
        Failure::new(
            Cause::BadConfig,
            format!("the prerequisite {name}: {problem}"),
            "Give `source` a folder with a CMakeLists.txt, an archive, or a git URL.",
        )
    };
    let address = if source.contains("://") {
        source.clone()
    } else {
        workspace.project().root.join(source).into_string()
    };
    match ProjectSource::parse(&address) {
        Ok(ProjectSource::Directory(dir)) if !ProjectKind::Cmake.is_project_root(&dir) => {
            Err(refusal(format!("{dir} has no CMakeLists.txt")))
        }
        Ok(source) => Ok(source),
        Err(failure) => Err(refusal(failure.message)),
    }
}

struct CmakeBuild<'a> {
    prerequisite: &'a Prerequisite,
    /// Holds the fetched sources and the build folder.
    work_dir: &'a Utf8Path,
    /// Where the library will be when it is used.
    prefix: &'a Utf8Path,
    /// Where its files are installed first.
    staging_dir: &'a Utf8Path,
    env: &'a Env,
}

impl CmakeBuild<'_> {
    fn run(&self, workspace: &Workspace, monitor: &mut Monitor) -> Result<()> {
        let name = &self.prerequisite.name;
        if self.work_dir.exists() {
            fs_err::remove_dir_all(self.work_dir)?;
        }
        fs_err::create_dir_all(self.work_dir)?;
        let source = source_of(workspace, self.prerequisite)?;
        let source_dir = match &source {
            ProjectSource::Directory(dir) => dir.clone(),
            _ => workspace.provisioner().fetch_source(&source, ProjectKind::Cmake, self.work_dir)?.root,
        };

        let definitions: Vec<_> = self
            .prerequisite
            .cmake
            .iter()
            .map(|(name, values)| format!("-D{name}={}", values.0.join(";")))
            .collect();
        let mut configure = vec!["-G", "Ninja", "-S", source_dir.as_str(), "-B", "build"];
        configure.extend(["--install-prefix", self.prefix.as_str()]);
        configure.extend([
            "-DCMAKE_BUILD_TYPE=Release",
            "-DCMAKE_POSITION_INDEPENDENT_CODE=ON",
            "-DCMAKE_INSTALL_LIBDIR=lib",
        ]);
        configure.extend(definitions.iter().map(String::as_str));

        let what_failed = format!("{name} failed to build");
        monitor.run(&self.cmake(&configure), &what_failed)?;
        monitor.run(&self.cmake(&["--build", "build"]), &what_failed)?;
        monitor
            .run(&self.cmake(&["--install", "build", "--prefix", self.staging_dir.as_str()]), &what_failed)?;
        if !self.staging_dir.exists() {
            let message = format!("{name} installs nothing");
            return Err(Failure::new(
                Cause::BuildFailed,
                message,
                "Give its CMakeLists.txt `install` rules.",
            ));
        }
        Ok(())
    }

    fn cmake(&self, args: &[&str]) -> Command {
        let mut words = vec![self.env.which("cmake").map_or("cmake".to_owned(), Utf8PathBuf::into_string)];
        words.extend(args.iter().map(|arg| (*arg).to_owned()));
        Command { argv: words, dir: self.work_dir.to_owned(), env: self.env.for_child_process() }
    }
}
