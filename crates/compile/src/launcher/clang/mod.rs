//! Rewrites a command for a GPU compiler that is built on clang, such as hipcc or icpx.

mod hip;
mod sycl;
#[cfg(test)]
mod tests;

use gpuwheel_model::{
    Os,
    launcher::{ClangLauncherConfig, LauncherConfig, Offload, RewriteMode},
};

use super::{
    RewrittenCommand,
    command_line::CommandLine,
    host, msvc,
    response_file::{self, QuotingStyle},
};
use crate::protocol::{CompileJob, DevicePasses};

/// The options that make one compiler process work on several targets at once.
const PARALLELISM_OPTIONS: [&str; 3] = ["-parallel-jobs", "--offload-jobs", "-fsycl-max-parallel-link-jobs"];

/// Whether the compiler called `name` takes cl's options, as Intel's `icx` does on Windows.
pub(super) fn takes_msvc_options(name: &str, os: Os) -> bool {
    os == Os::Windows && ["icx", "icx-cl"].contains(&name)
}

/// Makes the same changes to `args` as for a host compiler, and then sets the GPU targets.
pub(super) fn rewrite(
    compiler_name: &str,
    args: Vec<String>,
    config: &LauncherConfig,
    toolkit: &ClangLauncherConfig,
) -> RewrittenCommand {
    let quoting_style = if config.os == Os::Windows { QuotingStyle::Msvc } else { QuotingStyle::Posix };
    let args = args.into_iter().flat_map(|word| expand_response_file(word, quoting_style)).collect();

    let is_msvc_style = takes_msvc_options(compiler_name, config.os);
    let RewrittenCommand { mut args, job } =
        if is_msvc_style { msvc::rewrite(args, config) } else { host::rewrite(args, config) };
    let Some(mut job) = job else { return RewrittenCommand { args, job: None } };

    // New options must go before `/link`, so the linker's words are set aside.
    let linker_args =
        if is_msvc_style { args.split_off(msvc::count_compiler_words(&args)) } else { Vec::new() };
    let mut line = CommandLine::parse(args);

    let has_device_code = match toolkit.offload {
        Offload::Hip { .. } => compiler_name == "hipcc" || hip::is_hip_command(&line),
        Offload::Sycl { .. } => line.has_any(&["-fsycl"]),
    };
    if has_device_code {
        // These compilers work on one target after another, on a single thread.
        job.device = Some(DevicePasses { count: 1, fixed_threads: Some(1) });
        if config.rewrite != RewriteMode::Off {
            rewrite_targets(&mut line, &mut job, config.rewrite, &toolkit.offload);
            remove_parallelism_options(&mut line, &mut job);
        }
    }

    let mut args = line.into_words();
    args.extend(linker_args);
    RewrittenCommand { args, job: Some(job) }
}

fn rewrite_targets(line: &mut CommandLine, job: &mut CompileJob, mode: RewriteMode, offload: &Offload) {
    match offload {
        Offload::Hip { requests, supported } => hip::rewrite_targets(line, job, mode, requests, supported),
        Offload::Sycl { requests } => sycl::rewrite_targets(line, job, requests),
    }
}

fn remove_parallelism_options(line: &mut CommandLine, job: &mut CompileJob) {
    for option in PARALLELISM_OPTIONS {
        if line.last_value(&[option]).is_some_and(|jobs| jobs != "1") {
            job.changes.push(format!("dropped {option}, so that each compile's memory is known"));
            line.remove_options(&[option]);
        }
    }
}

/// Replaces an `@file` word with the words in that file, if they include an option about GPU targets.
fn expand_response_file(word: String, style: QuotingStyle) -> Vec<String> {
    const TARGET_OPTION_PREFIXES: [&str; 3] = ["--offload-arch", "--amdgpu-target", "-fsycl"];
    let is_target_option =
        |word: &String| TARGET_OPTION_PREFIXES.iter().any(|prefix| word.starts_with(prefix));

    if let Some(path) = word.strip_prefix('@')
        && let Some(contents) = response_file::read(path, style)
        && contents.iter().any(is_target_option)
    {
        return contents;
    }
    vec![word]
}
