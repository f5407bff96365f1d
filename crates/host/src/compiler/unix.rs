//! Finds and probes gcc and clang on Linux and macOS.

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{
    Version,
    launcher::{LauncherConfig, Program},
    paths::real_path,
};

use super::{Compiler, CompilerFamily};
use crate::{
    COMPILER_CACHES, Env, FoundBy, apple::DeveloperTools, list_dir, probe::run_probe_with_input,
    threads::parallel_map,
};

/// A C++ compiler that has been found but not yet probed.
struct CompilerCandidate {
    cxx: Program,
    found_by: FoundBy,
}

#[derive(Clone, Copy)]
enum Language {
    C,
    Cxx,
}

/// Returns each working C++ compiler once: those that variables name, then the default one, then the other
/// versions of gcc and of clang, newest first.
pub(crate) fn find_linux_compilers(env: &Env) -> Vec<Compiler> {
    let mut names = vec!["g++".to_owned(), "c++".to_owned()];
    names.extend(versioned_names("g++"));
    // Red Hat installs newer versions of gcc as toolsets, which are not on PATH.
    names.extend(list_dir("/opt/rh").iter().rev().map(|toolset| format!("{toolset}/root/usr/bin/g++")));
    names.push("clang++".to_owned());
    names.extend(versioned_names("clang++"));

    let mut candidates = candidates_from_variables(&["CUDAHOSTCXX", "NVCC_CCBIN", "CXX"], env);
    candidates.extend(candidates_on_path(&names, env));
    probe_candidates(candidates, env)
}

/// Returns the Linux distribution's cross compilers for aarch64. An aarch64 machine needs none.
pub(crate) fn find_aarch64_cross_compilers(env: &Env) -> Vec<Compiler> {
    const CROSS_COMPILER: &str = "aarch64-linux-gnu-g++";
    if !cfg!(target_os = "linux") || cfg!(target_arch = "aarch64") {
        return Vec::new();
    }

    let mut names = vec![CROSS_COMPILER.to_owned()];
    names.extend(versioned_names(CROSS_COMPILER));
    probe_candidates(candidates_on_path(&names, env), env)
}

/// Returns the compiler that `CXX` names, and then those of Apple's developer tools.
pub(crate) fn find_macos_compilers(developer_tools: &[DeveloperTools], env: &Env) -> Vec<Compiler> {
    // Without developer tools, even running /usr/bin/clang++ would open a dialogue to install them.
    if developer_tools.is_empty() {
        return Vec::new();
    }

    let mut candidates = candidates_from_variables(&["CXX"], env);
    for tools in developer_tools {
        let cxx = Program::from(tools.cxx.clone());
        candidates.push(CompilerCandidate { cxx, found_by: tools.found_by.clone() });
    }
    probe_candidates(candidates, env)
}

/// Returns the names from `g++-30` down to `g++-7`, for a `program` such as `g++`.
fn versioned_names(program: &str) -> Vec<String> {
    (7..=30).rev().map(|major| format!("{program}-{major}")).collect()
}

fn candidates_from_variables(variables: &[&str], env: &Env) -> Vec<CompilerCandidate> {
    let mut candidates = Vec::new();
    for &variable in variables {
        if let Some(command) = env.get(variable)
            && let Some(cxx) = resolve_compiler(command, Language::Cxx, env)
        {
            candidates.push(CompilerCandidate { cxx, found_by: FoundBy::Variable(variable.to_owned()) });
        }
    }
    candidates
}

fn candidates_on_path(names: &[String], env: &Env) -> Vec<CompilerCandidate> {
    let programs = names.iter().filter_map(|name| resolve_compiler(name, Language::Cxx, env));
    programs.map(|cxx| CompilerCandidate { cxx, found_by: FoundBy::Path }).collect()
}

/// Returns the candidates that work. Of several links to the same executable, only the first is probed.
fn probe_candidates(candidates: Vec<CompilerCandidate>, env: &Env) -> Vec<Compiler> {
    let mut seen_executables = Vec::new();
    let mut distinct_candidates = Vec::new();
    for candidate in candidates {
        let executable = real_path(&candidate.cxx.path).ok();
        if !seen_executables.contains(&executable) {
            seen_executables.push(executable);
            distinct_candidates.push(candidate);
        }
    }

    let compilers = parallel_map(&distinct_candidates, |candidate| probe_candidate(candidate, env));
    compilers.into_iter().flatten().collect()
}

fn probe_candidate(candidate: &CompilerCandidate, env: &Env) -> Option<Compiler> {
    let mut compiler = probe(candidate.cxx.clone(), &candidate.found_by, env)?;

    // The user's `CC` goes with the user's `CXX`, and with no other C++ compiler.
    if candidate.found_by.is_variable("CXX")
        && let Some(command) = env.get("CC")
        && let Some(cc) = resolve_compiler(command, Language::C, env)
    {
        compiler.cc = cc;
    }
    Some(compiler)
}

/// Returns the real compiler that a command such as `ccache g++ -pthread` runs.
/// Compiler caches and gpuwheel's own launchers are skipped.
fn resolve_compiler(command: &str, language: Language, env: &Env) -> Option<Program> {
    // The path of an existing file is one word, even if it has spaces.
    let words =
        if Utf8Path::new(command).is_file() { vec![command.to_owned()] } else { shlex::split(command)? };
    let mut words = words.into_iter().skip_while(|word| is_compiler_cache(Utf8Path::new(word)));
    let path = find_real_executable(&words.next()?, env)?;

    let Some(launcher_config) = LauncherConfig::read_beside(&path) else {
        return Some(Program { path, args: words.collect() });
    };
    let launcher_config = launcher_config.ok()?;
    match language {
        Language::C => Some(launcher_config.cc),
        Language::Cxx => Some(launcher_config.cxx),
    }
}

/// Finds the executable for a compiler's name or path.
///
/// ccache can pose as a compiler through a link with the compiler's name. It then runs the next program
/// of that name on PATH, so that program is the one returned.
fn find_real_executable(name_or_path: &str, env: &Env) -> Option<Utf8PathBuf> {
    let mut executables = env.which_all(name_or_path);
    if executables.is_empty() {
        return None;
    }
    executables.extend(env.which_all(Utf8Path::new(name_or_path).file_name()?));
    executables.into_iter().find(|path| real_path(path).is_ok_and(|target| !is_compiler_cache(&target)))
}

fn is_compiler_cache(program: &Utf8Path) -> bool {
    program.file_name().is_some_and(|name| COMPILER_CACHES.contains(&name))
}

/// Probes a gcc or clang, and returns `None` if it does not work.
///
/// The facts come from the macros of the C++ preprocessor, which also proves that C++ support is installed.
pub fn probe(cxx: Program, found_by: &FoundBy, env: &Env) -> Option<Compiler> {
    let source = "#if __has_include(<features.h>)\n#include <features.h>\n#endif\n";
    let output = run_probe_with_input(&cxx.path, &["-v", "-dM", "-E", "-x", "c++", "-"], source, env).ok()?;

    // clang defines gcc's macros too, so its own are checked first.
    let (family, version) = match macro_version(&output, "__clang_major__", "__clang_minor__") {
        Some(version) => (CompilerFamily::Clang, version),
        None => (CompilerFamily::Gcc, macro_version(&output, "__GNUC__", "__GNUC_MINOR__")?),
    };
    let cc = match find_matching_c_compiler(&cxx.path) {
        Some(path) => path,
        None => resolve_compiler("cc", Language::C, env)?.path,
    };

    Some(Compiler {
        family,
        version,
        cc: Program::from(cc),
        cxx,
        glibc: macro_version(&output, "__GLIBC__", "__GLIBC_MINOR__"),
        install_dir: find_gcc_install_dir(&output),
        toolset: None,
        found_by: found_by.clone(),
    })
}

fn macro_version(preprocessor_output: &str, major_macro: &str, minor_macro: &str) -> Option<Version> {
    let major = macro_number(preprocessor_output, major_macro)?;
    let minor = macro_number(preprocessor_output, minor_macro)?;
    Some(Version::new(major, minor))
}

fn macro_number(preprocessor_output: &str, name: &str) -> Option<u32> {
    let definition = format!("#define {name} ");
    preprocessor_output.lines().find_map(|line| line.strip_prefix(&definition)?.trim().parse().ok())
}

/// Finds gcc's own folder. `-v` lists the include folders, each after a space, and the one that belongs
/// to gcc has `libgcc.a` beside it.
fn find_gcc_install_dir(verbose_output: &str) -> Option<Utf8PathBuf> {
    verbose_output
        .lines()
        .filter_map(|line| line.strip_prefix(' ')?.strip_suffix("/include"))
        .filter_map(|dir| real_path(dir).ok())
        .find(|dir| dir.join("libgcc.a").exists())
}

/// Finds the C compiler beside a C++ compiler, such as `gcc-12` for `g++-12`.
fn find_matching_c_compiler(cxx: &Utf8Path) -> Option<Utf8PathBuf> {
    let name = cxx.file_name()?.replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc");
    let cc = cxx.with_file_name(name);
    if cc != cxx && cc.is_file() { Some(cc) } else { None }
}
