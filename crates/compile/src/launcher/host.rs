//! Rewrites a command for a GCC-style host compiler. The same changes apply to hipcc and icpx.

use gpuwheel_model::launcher::{LauncherConfig, RewriteMode};

use super::{
    RewrittenCommand,
    command_line::{Argument, CommandLine},
    cxx_standard,
};

/// With one of these flags the command does not run the linker, so it gets no linker options. With
/// the `-fsycl` ones, icpx would even take a linker option as a request for a second output.
const NO_LINK_FLAGS: [&str; 9] = [
    "-c",
    "-S",
    "--genco",
    "--cuda-device-only",
    "--offload-device-only",
    "-fsycl-device-only",
    "-fsycl-link",
    "-fsycl-link=early",
    "-fsycl-link=image",
];

/// Raises the C++ standard if torch needs it, and adds the toolkit's include and library folders.
pub(super) fn rewrite(args: Vec<String>, config: &LauncherConfig) -> RewrittenCommand {
    let mut line = CommandLine::parse(args);
    let mut job = line.compile_job();
    let standard_change = cxx_standard::raise_for_torch(&mut line, config);

    // The toolkit's folders come last, so that the project's own folders are searched first.
    if line.source().is_some() {
        line.arguments.extend(config.compile_args.iter().map(Argument::from_word));
    }

    if let Some(job) = &mut job {
        job.changes.extend(standard_change);
        if !line.has_any(&NO_LINK_FLAGS) {
            if config.rewrite != RewriteMode::Off {
                remove_unneeded_python_rpath(&mut line);
            }
            line.arguments.extend(config.link_args.iter().map(Argument::from_word));
            // With `--as-needed`, only the binaries that call the library get to depend on it.
            for name in config.cuda.iter().flat_map(|cuda| &cuda.added_libraries) {
                line.push_word(format!("-Wl,--push-state,--as-needed,-l{name},--pop-state"));
            }
        }
    }
    RewrittenCommand { args: line.into_words(), job }
}

/// Removes a run-time search path that leads only to libpython, unless the command links libpython.
///
/// A Python built by pyenv adds such a path to every extension, although extensions do not link that library.
fn remove_unneeded_python_rpath(line: &mut CommandLine) {
    let links_libpython = line.arguments.iter().any(|argument| {
        argument.first_word().starts_with("-l") && argument.words.concat().contains("python3")
    });
    if !links_libpython {
        line.arguments.retain(|argument| !rpath_dir(argument.first_word()).is_some_and(holds_only_libpython));
    }
}

/// Returns the folder of an option such as `-Wl,-rpath,DIR`.
fn rpath_dir(word: &str) -> Option<&str> {
    word.strip_prefix("-Wl,-rpath")?.strip_prefix([',', '='])
}

/// Whether `dir` holds libpython and no other shared library.
fn holds_only_libpython(dir: &str) -> bool {
    let Ok(entries) = std::fs::read_dir(dir) else { return false };
    let mut libraries = entries
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| name.contains(".so") || name.ends_with(".dylib"))
        .peekable();
    libraries.peek().is_some() && libraries.all(|name| name.starts_with("libpython3"))
}
