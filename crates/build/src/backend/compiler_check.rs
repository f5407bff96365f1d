//! Compiles one small file, so that compilers that cannot work together fail in seconds and with their own cause.

use camino::Utf8Path;
use gpuwheel_host::CacheBucket;
use gpuwheel_model::{Cause, Exit, Failure, Os, Result, launcher::compiler_names};
use gpuwheel_process::Command;

use super::dirs::TemporaryDir;
use crate::{diagnosis, prepared::PreparedBuild};

/// A success is remembered in the cache for these compilers and flags.
pub(crate) fn check_compilers(prepared: &PreparedBuild) -> Result<()> {
    let PreparedBuild { context, workspace, plan, .. } = prepared;
    let dir =
        workspace.cache().entry_dir(CacheBucket::Programs, &format!("sample-{}", plan.view.compilers_id));
    workspace
        .provisioner()
        .get_or_create_entry(&dir, || context.step("Compile a small file", || compile_sample(prepared, &dir)))
}

fn compile_sample(prepared: &PreparedBuild, dir: &Utf8Path) -> Result<()> {
    let PreparedBuild { workspace, project, plan, .. } = prepared;
    let sample = plan.sample;
    let source = dir.join(sample.file_name);
    fs_err::write(&source, sample.source)?;

    let (_, host_cxx) = compiler_names(Os::CURRENT)[0];
    let compiler = Os::CURRENT.program(&plan.view.dir, sample.compiler.unwrap_or(&format!("bin/{host_cxx}")));
    let mut words = vec![compiler.into_string(), "-c".to_owned(), source.into_string()];
    words.extend(sample.options.iter().map(|option| (*option).to_owned()));
    let is_msvc = cfg!(windows) && sample.compiler.is_none();
    if is_msvc {
        words.push(format!("-Fo{dir}\\"));
    } else {
        words.extend(["-o".to_owned(), dir.join("sample.o").into_string()]);
    }

    let mut env = prepared.env();
    let _temporary_dir = TemporaryDir::create(prepared, &mut env)?;
    // The user's flags may name the project's files by relative paths.
    let working_dir = if project.exists() { &project.build_root } else { dir };
    let command = Command { argv: words, dir: working_dir.to_owned(), env: env.for_child_process() };

    let output = workspace.follow_log()?;
    if workspace.run_logged(&command, &mut |_| Ok(()))?.success() {
        return Ok(());
    }
    let what_failed = format!("the {} compilers fail on a small file", plan.accelerator.vendor);
    Err(blame_toolchain(diagnosis::failure_from(output, &what_failed)))
}

/// No code of the project's was involved, so the fault is the toolchain's, and no fix for the project applies.
fn blame_toolchain(failure: Failure) -> Failure {
    let failure = Failure { clues: Box::default(), ..failure };
    match failure.cause {
        Cause::BuildFailed => Failure::new(
            Cause::HostCompiler,
            failure.message,
            "Unset CXX and any flags in variables such as NVCC_APPEND_FLAGS and HIPCC_COMPILE_FLAGS_APPEND, or let `--manylinux 2_28` fetch a compiler that fits.",
        ),
        Cause::DiskFull | Cause::OutOfMemory | Cause::Interrupted | Cause::Deadline | Cause::IoError => {
            failure
        }
        _ => failure.with_exit(Exit::Toolchain),
    }
}
