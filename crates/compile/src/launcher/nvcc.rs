//! Rewrites a command for nvcc: its host compiler, its C++ standard, its GPU targets and its threads.

use std::collections::BTreeSet;

use camino::Utf8Path;
use gpuwheel_model::{
    Os,
    cuda::{Code, Sm},
    launcher::{CudaLauncherConfig, LauncherConfig, RewriteMode, compiler_names},
};

use super::{
    RewrittenCommand,
    command_line::{Argument, COMPILE_ONLY_FLAGS, CommandLine, HOST_COMPILER_OPTIONS, OPTIONS_FILE_OPTIONS},
    cxx_standard, msvc,
    nvcc_targets::{self, Target},
    nvcc_threads,
    response_file::{self, QuotingStyle},
    target_changes::describe_target_changes,
    target_selection,
};
use crate::protocol::DevicePasses;

/// With one of these flags, nvcc writes a single target's code to a file that the project names after
/// that target. The target must then stay as it is.
const SINGLE_TARGET_FLAGS: [&str; 10] = [
    "-ptx",
    "--ptx",
    "-cubin",
    "--cubin",
    "-optix-ir",
    "--optix-ir",
    "-ltoir",
    "--ltoir",
    "-E",
    "--preprocess",
];
/// With one of these flags, nvcc only lists the source's dependencies.
const DEPENDENCIES_ONLY_FLAGS: [&str; 3] = ["-M", "-MM", "--generate-dependencies"];

/// Rewrites `args`. `launcher_dir` is the view's folder of launchers. No target is added for a GPU in
/// `omitted_gpus`.
pub(super) fn rewrite(
    args: Vec<String>,
    config: &LauncherConfig,
    cuda: &CudaLauncherConfig,
    launcher_dir: &Utf8Path,
    omitted_gpus: &[Sm],
) -> RewrittenCommand {
    let mut line = expand_options_files(CommandLine::parse(args), config.os);
    if !line.has_inputs() && !line.has_any(&OPTIONS_FILE_OPTIONS) {
        return RewrittenCommand { args: line.into_words(), job: None };
    }
    let mut job = line.compile_job();

    let mut changes = Vec::new();
    set_host_compiler(&mut line, config, launcher_dir);
    changes.extend(cxx_standard::raise_for_torch(&mut line, config));
    if config.os == Os::Windows {
        changes.extend(msvc::embed_debug_information(&mut line, config));
        changes.extend(enable_standard_preprocessor(&mut line, config, cuda));
    }

    if job.is_some() && makes_binary(&line) {
        line.arguments
            .extend(cuda.added_libraries.iter().map(|name| Argument::from_word(format!("-l{name}"))));
    }

    let mut added_gpus = Vec::new();
    if let Some(listed) = rewritable_targets(&line, config) {
        let selected = if config.rewrite == RewriteMode::ReplaceArchs {
            target_selection::requested_targets(&cuda.requests)
        } else {
            added_gpus = target_selection::gpus_to_add(&listed, cuda);
            added_gpus.retain(|gpu| !omitted_gpus.contains(gpu));
            target_selection::select_targets(&listed, cuda, &added_gpus)
        };
        changes.extend(describe_target_changes(&codes_of(&listed), &codes_of(&selected)));
        if BTreeSet::from_iter(&listed) != BTreeSet::from_iter(&selected) {
            nvcc_targets::replace_targets(&mut line, &selected);
        }
    }

    if let Some(job) = &mut job {
        let pass_count = count_device_passes(&line);
        let fixed_threads = if config.rewrite == RewriteMode::Off {
            Some(project_thread_count(&line, pass_count))
        } else {
            // The governor will choose the number of threads.
            if let Some(threads) = nvcc_threads::remove_threads_option(&mut line) {
                changes.push(format!("replaced --threads {threads} with what fits"));
            }
            None
        };
        job.device = Some(DevicePasses { count: pass_count, fixed_threads });
        job.changes = changes;
        job.added_gpus = added_gpus;
        job.omitted_gpus = omitted_gpus.to_vec();
    }
    RewrittenCommand { args: line.into_words(), job }
}

/// Whether the command links a program or a shared library.
fn makes_binary(line: &CommandLine) -> bool {
    let other_products = ["-dlink", "--device-link", "-lib", "--lib", "-fatbin", "--fatbin"];
    !line.has_any(&COMPILE_ONLY_FLAGS)
        && !line.has_any(&SINGLE_TARGET_FLAGS)
        && !line.has_any(&other_products)
}

/// Replaces each `--options-file` with the file's contents, if they include something to rewrite.
fn expand_options_files(line: CommandLine, os: Os) -> CommandLine {
    let mut arguments = Vec::with_capacity(line.arguments.len());
    for argument in line.arguments {
        if let Some(path) = argument.value_of(&OPTIONS_FILE_OPTIONS)
            && let Some(words) = response_file::read(path, QuotingStyle::for_nvcc(os))
            && words.iter().any(|word| affects_rewriting(word))
        {
            arguments.extend(CommandLine::parse(words).arguments);
        } else {
            arguments.push(argument);
        }
    }
    CommandLine { arguments }
}

/// Whether a word in an options file is one that the launcher must see. That includes the source,
/// because on Windows the file may hold the whole command.
fn affects_rewriting(word: &str) -> bool {
    const MARKERS: [&str; 6] = ["compute_", "sm_", "-arch", "-std", "--threads", "-ccbin"];
    MARKERS.iter().any(|marker| word.contains(marker)) || word.ends_with(".cu")
}

/// Points nvcc at the host compiler that gpuwheel chose.
///
/// A compiler that the project names by its full path is a deliberate choice, and stays. Windows is an
/// exception, because there only the compiler whose environment is loaded can work.
fn set_host_compiler(line: &mut CommandLine, config: &LauncherConfig, launcher_dir: &Utf8Path) {
    let is_replaceable = |named: &str| {
        config.os == Os::Windows
            || Utf8Path::new(named).starts_with(launcher_dir)
            || compiler_names(config.os)
                .iter()
                .any(|&(c_name, cxx_name)| named == c_name || named == cxx_name)
    };
    if line.last_value(&HOST_COMPILER_OPTIONS).is_none_or(is_replaceable) {
        line.remove_options(&HOST_COMPILER_OPTIONS);
        line.arguments.insert(0, Argument::with_value("-ccbin", config.cxx.path.as_str()));
    }

    // Without this flag, nvcc would run vcvars again for every file, and would get the newest toolset.
    if config.os == Os::Windows
        && !line.has_any(&["--use-local-env", "-use-local-env", "--force-cl-env-setup"])
    {
        line.arguments.insert(1, Argument::from_word("--use-local-env"));
    }
}

/// Turns on MSVC's standard-conforming preprocessor if this CUDA version needs it, unless the project
/// has made its own choice. Returns a description of the change, if there was one.
fn enable_standard_preprocessor(
    line: &mut CommandLine,
    config: &LauncherConfig,
    cuda: &CudaLauncherConfig,
) -> Option<String> {
    let is_needed = cuda.needs_standard_preprocessor && line.source().is_some();
    let project_has_chosen = line.words().any(|word| word.contains("Zc:preprocessor"));
    if config.rewrite == RewriteMode::Off || !is_needed || project_has_chosen {
        return None;
    }
    line.push_word("-Xcompiler=/Zc:preprocessor");
    Some("added /Zc:preprocessor, which this CUDA's Thrust and CUB need".to_owned())
}

/// Returns the targets that the command lists, or `None` if they must be left alone.
fn rewritable_targets(line: &CommandLine, config: &LauncherConfig) -> Option<Vec<Target>> {
    if config.rewrite == RewriteMode::Off || line.has_any(&SINGLE_TARGET_FLAGS) {
        return None;
    }
    let listed = nvcc_targets::parse_targets(line)?;
    // CMake's old FindCUDA module removes the targets on purpose when it only lists dependencies.
    if listed.is_empty() && line.has_any(&DEPENDENCIES_ONLY_FLAGS) {
        return None;
    }
    Some(listed)
}

fn codes_of(targets: &[Target]) -> Vec<Code> {
    targets.iter().map(|target| target.code).collect()
}

/// Returns the number of GPU architectures that the command compiles for, which is at least one.
fn count_device_passes(line: &CommandLine) -> usize {
    let targets = nvcc_targets::parse_targets(line).unwrap_or_default();
    let archs: BTreeSet<_> = targets.iter().map(|target| target.code.sm()).collect();
    archs.len().max(1)
}

/// Returns the number of threads that nvcc will use with the project's own `--threads` option.
fn project_thread_count(line: &CommandLine, pass_count: usize) -> usize {
    match nvcc_threads::threads_option(line) {
        None => 1,
        // To nvcc, 0 means one thread for each CPU. It never uses more than one for each pass.
        Some(0) => pass_count,
        Some(threads) => threads,
    }
}
