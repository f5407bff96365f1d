//! Native libraries that a project declares, each built once for a processor, a toolkit and its architectures.

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Shelf, Variables};
use gpuwheel_model::{Cause, Failure, fingerprint};
use gpuwheel_plan::{Plan, config::sections::Prerequisite};
use gpuwheel_provision::source::{Contents, Source};
use gpuwheel_run::Command;

use super::monitor::Monitor;
use crate::session::Session;

/// Holds a digest of each one's sources and options, so that a change rebuilds the project too.
const DIGESTS: &str = "GPUWHEEL_PREREQUISITES";

pub(super) fn note(session: &mut Session) -> Result<()> {
    let digests = session
        .config
        .pipeline
        .prerequisites
        .iter()
        .map(|it| digest_of(session, it))
        .collect::<Result<Vec<_>>>()?;
    if !digests.is_empty() {
        session.config.env.insert(DIGESTS.to_owned(), digests.join(" "));
    }
    Ok(())
}

fn source_of(session: &Session, prerequisite: &Prerequisite) -> Result<Source> {
    let Prerequisite { name, source, .. } = prerequisite;
    let place =
        if source.contains("://") { source.clone() } else { session.project.root.join(source).into_string() };
    let refuse = |problem| {
        Failure::new(
            Cause::BadConfig,
            format!("the prerequisite {name}: {problem}"),
            "Give `source` a folder with a CMakeLists.txt, an archive, or a git URL.",
        )
    };
    match Source::parse(&place).map_err(|failure| refuse(failure.message))? {
        Source::Directory(dir) if !Contents::Cmake.is_at(&dir) => {
            bail!(refuse(format!("{dir} has no CMakeLists.txt")))
        }
        source => Ok(source),
    }
}

fn digest_of(session: &Session, prerequisite: &Prerequisite) -> Result<String> {
    let source = source_of(session, prerequisite)?;
    let identity = session.provisioner().identify(&source, session.work_dir()?.path())?;
    Ok(fingerprint(&(prerequisite, identity)))
}

/// Builds what the cache lacks, and names each one's folder in `variables`.
pub(super) fn supply(
    session: &Session,
    plan: &Plan,
    scratch: &Utf8Path,
    variables: &mut Variables,
    monitor: &mut Monitor,
) -> Result<()> {
    let compiler = plan.compiler.as_ref().map(|it| (it.family, it.version, it.glibc));
    let manylinux = gpuwheel_plan::manylinux_for(&session.config, &plan.python);
    let flags = [
        "CFLAGS",
        "CXXFLAGS",
        "CPPFLAGS",
        "LDFLAGS",
        "CUDAFLAGS",
        "NVCC_APPEND_FLAGS",
        "NVCC_PREPEND_FLAGS",
        "HIPFLAGS",
        "HIPCC_COMPILE_FLAGS_APPEND",
    ]
    .map(|name| plan.env.get(name));
    let mut key = fingerprint(&(
        &plan.archs,
        plan.accelerator.version,
        compiler,
        // A distribution's compilers for each processor have the same versions.
        (&session.host.machine, &plan.target),
        manylinux,
        session.config.rewrite,
        plan.view.is_reproducible,
        flags,
    ));
    let digests = plan.env.get(DIGESTS).into_iter().flat_map(|it| it.split(' '));
    for (prerequisite, digest) in session.config.pipeline.prerequisites.iter().zip(digests) {
        // A later one may be built on those before it.
        key = fingerprint(&(key, digest));
        let prefix = session.cache.entry(
            Shelf::Prerequisites,
            &format!("{}-{}-{key}", prerequisite.name, plan.accelerator.local_part()),
        );
        let install = |staged: &Utf8Path| {
            let work = scratch.join(&prerequisite.name);
            session.console.step(&format!("Build {}", prerequisite.name), || {
                build(session, prerequisite, &work, [&prefix, staged], variables, monitor)
            })
        };
        let archive = session.provisioner().unpack_or_build(&prefix, install)?;
        session.console.note("uses", &format!("{archive} as {}", prerequisite.variable()));
        variables.set(&prerequisite.variable(), &prefix);
        variables.prepend("CMAKE_PREFIX_PATH", &[prefix]);
    }
    Ok(())
}

fn build(
    session: &Session,
    prerequisite: &Prerequisite,
    work: &Utf8Path,
    [prefix, staged]: [&Utf8Path; 2],
    variables: &Variables,
    monitor: &mut Monitor,
) -> Result<()> {
    if work.exists() {
        fs_err::remove_dir_all(work)?;
    }
    fs_err::create_dir_all(work)?;
    let source = session.provisioner().fetch(&source_of(session, prerequisite)?, Contents::Cmake, work)?;
    let cmake = variables.which("cmake").map_or("cmake".to_owned(), Utf8PathBuf::into_string);
    let usual =
        ["CMAKE_BUILD_TYPE=Release", "CMAKE_POSITION_INDEPENDENT_CODE=ON", "CMAKE_INSTALL_LIBDIR=lib"]
            .map(|it| format!("-D{it}"));
    let own = prerequisite.cmake.iter().map(|(name, values)| format!("-D{name}={}", values.0.join(";")));
    let words = |words: &[&str]| words.iter().map(|it| (*it).to_owned()).collect::<Vec<_>>();
    let configure =
        words(&["-G", "Ninja", "-S", source.as_str(), "-B", "build", "--install-prefix", prefix.as_str()])
            .into_iter()
            .chain(usual)
            .chain(own);
    for arguments in [
        configure.collect(),
        words(&["--build", "build"]),
        words(&["--install", "build", "--prefix", staged.as_str()]),
    ] {
        let command = Command {
            words: [vec![cmake.clone()], arguments].concat(),
            dir: work.to_owned(),
            env: variables.for_child(),
        };
        monitor.run(&command, &format!("{} failed to build", prerequisite.name))?;
    }
    if !staged.exists() {
        bail!(Failure::new(
            Cause::BuildFailed,
            format!("{} installs nothing", prerequisite.name),
            "Give its CMakeLists.txt `install` rules."
        ));
    }
    Ok(())
}
