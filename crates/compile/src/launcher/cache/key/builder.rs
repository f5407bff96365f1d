//! Turns a compiler's options and environment variables into the words of a cache key.

use std::env;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::Os;

use super::{SYCL_HOST_COMPILER_OPTION, SYCL_HOST_FLAGS_OPTION};
use crate::launcher::{
    cache::{portable_path::PROJECT_DIR_NUMBER, reason::NotCachedReason},
    command_line::{Argument, CommandLine, HOST_COMPILER_OPTIONS, HOST_FLAGS_OPTIONS, OPTIONS_FILE_OPTIONS},
    compiler::Compiler,
    msvc,
    nvcc_threads::{self, NVCC_FLAG_VARIABLES},
    response_file::{self, QuotingStyle},
};

/// The GCC-style options that add an include folder.
const INCLUDE_DIR_OPTIONS: [&str; 6] =
    ["-I", "-isystem", "-iquote", "-idirafter", "--include-path", "--system-include"];
/// The GCC-style options that include a header before the source.
const FORCED_HEADER_OPTIONS: [&str; 3] = ["-include", "--pre-include", "-imacros"];
/// A GCC-style option that contains one of these space-separated markers may read or write files that
/// no dependency list shows.
const UNCACHEABLE_OPTION_MARKERS: &str = "\
    profile coverage split-dwarf save-temps -keep -fmodule -fcxx-modules pch -header plugin specs \
    -fdump -fopt-info -fcallgraph-info stack-usage -aux-info -time -odir --output-directory -iprefix -iwithprefix \
    -serialize-diagnostics optimization-record -Wp,-M -Wa,-a arch=native architecture=native -Zi -ZI save-offload-code";

/// cl's options that add an include folder.
const MSVC_INCLUDE_DIR_OPTIONS: [&str; 2] = ["I", "external:I"];
/// cl's options that begin with one of these only say where outputs go, or how processes share the work.
const MSVC_IGNORED_PREFIXES: [&str; 4] = ["Fo", "Fd", "FS", "MP"];
/// An option of cl that begins with one of these space-separated prefixes may read or write files that
/// no dependency list shows.
const MSVC_UNCACHEABLE_PREFIXES: &str = "\
    Yc Yu Fp Zi ZI Fa FA FR Fr Fi Fm Fx Ft doc analyze clr ZW AI FU B1 B2 Bx ifc reference headerUnit interface \
    internalPartition exportHeader experimental:module experimental:log sourceDependencies scanDependencies \
    external:env Tc Tp link";

/// The environment variables that list include folders for GCC and clang.
const INCLUDE_DIR_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];
/// The environment variables that list include folders for cl.
const MSVC_INCLUDE_DIR_VARIABLES: [&str; 2] = ["INCLUDE", "EXTERNAL_INCLUDE"];
/// cl adds the flags in these two variables before and after those on its command line.
const MSVC_FLAG_VARIABLES: [&str; 2] = ["CL", "_CL_"];
/// A compiler reads the environment variables that begin with one of these space-separated prefixes.
/// nvcc passes those from `PTXAS_` to `SYSTEM_INCLUDES` on to the programs that it runs.
const COMPILER_VARIABLE_PREFIXES: &str = "\
    NVCC_ __NV NV_ PTXAS_ CUDAFE_ CICC_ NVVM OPENCC_ OCG_ FATBINARY_ INCLUDES SYSTEM_INCLUDES \
    HIPCC_ HIP_CLANG_HCC HIP_COMPILE_ ICPXCFG ICXCFG IGC_ GCC_ CCC_ NIX_CFLAGS NIX_HARDENING SOURCE_DATE_EPOCH MACOSX_DEPLOYMENT_TARGET SDKROOT";

/// A cache key under construction. Its methods fail on anything that cannot be cached safely.
pub(super) struct KeyBuilder<'a> {
    pub(super) compiler: &'a Compiler<'a>,
    pub(super) words: Vec<String>,
    /// The folders that have been given a number so far, as the command spells them.
    pub(super) numbered_dirs: Vec<Utf8PathBuf>,
}

impl<'a> KeyBuilder<'a> {
    /// Starts a key with no words, and with the three folders that every compile has.
    pub(super) fn new(compiler: &'a Compiler<'a>, project_root: &Utf8Path, source: &Utf8Path) -> Self {
        let working_dir = Utf8PathBuf::new();
        let source_dir = source.parent().unwrap_or(source).to_owned();
        Self {
            compiler,
            words: Vec::new(),
            numbered_dirs: vec![project_root.to_owned(), working_dir, source_dir],
        }
    }

    pub(super) fn add_word(&mut self, word: impl Into<String>) {
        self.words.push(word.into());
    }

    /// Gives `dir` the next number, and adds that number to the key in place of its path.
    pub(super) fn add_include_dir(&mut self, dir: &str) {
        self.add_word(format!("<{}>", self.numbered_dirs.len()));
        self.numbered_dirs.push(dir.into());
    }

    /// Adds a GCC-style command line. Parentheses mark where it begins and ends, because lines can be nested.
    pub(super) fn add_command_line(&mut self, mut line: CommandLine) -> Result<(), NotCachedReason> {
        if self.compiler.is_nvcc() {
            nvcc_threads::remove_threads_option(&mut line);
        }

        self.add_word("(");
        for argument in &line.arguments {
            self.add_argument(argument)?;
        }
        self.add_word(")");
        Ok(())
    }

    fn add_argument(&mut self, argument: &Argument) -> Result<(), NotCachedReason> {
        let first_word = argument.first_word();

        // Some options hold further options.
        if let Some(path) = first_word.strip_prefix('@').or(argument.value_of(&OPTIONS_FILE_OPTIONS)) {
            return self.add_response_file(path);
        }
        if let Some(flags) = argument.value_of(&HOST_FLAGS_OPTIONS) {
            return self.add_nvcc_host_flags(flags);
        }
        if let Some(flags) = argument.value_of(&[SYCL_HOST_FLAGS_OPTION]) {
            return self.add_sycl_host_flags(flags);
        }

        // The key already holds the digest of gpuwheel's host compiler, and can vouch for no other.
        if let Some(path) = argument.value_of(&[SYCL_HOST_COMPILER_OPTION]) {
            self.add_word(SYCL_HOST_COMPILER_OPTION);
            return check_host_compiler(path, &self.compiler.launcher_dir().join("g++"));
        }
        if let Some(path) = argument.value_of(&HOST_COMPILER_OPTIONS) {
            return check_host_compiler(path, &self.compiler.config.cxx.path);
        }

        for option in INCLUDE_DIR_OPTIONS {
            if let Some(value) = argument.value_or_attached_value_of(&[option]) {
                self.add_include_option(option, value);
                return Ok(());
            }
        }
        if let Some(header) = argument.value_of(&FORCED_HEADER_OPTIONS) {
            let option = first_word.split('=').next().unwrap_or(first_word);
            self.add_forced_header(option, Utf8Path::new(header));
            return Ok(());
        }

        self.add_ordinary_argument(argument)
    }

    /// Adds an argument word for word, unless it may involve files that the compiler does not list.
    fn add_ordinary_argument(&mut self, argument: &Argument) -> Result<(), NotCachedReason> {
        let is_macro_option =
            argument.first_word().starts_with("-D") || argument.first_word().starts_with("-U");
        if !is_macro_option && may_use_unlisted_files(&argument.words.join("="), self.compiler) {
            return Err(unlisted_files_reason(argument));
        }

        for word in &argument.words {
            if word.contains("-prefix-map=") {
                // An option such as `-ffile-prefix-map=ROOT=.` has the same effect in every checkout.
                let mapping_of_root = format!("-prefix-map={}", self.numbered_dirs[PROJECT_DIR_NUMBER]);
                self.add_word(word.replacen(&mapping_of_root, "-prefix-map=<project>", 1));
            } else {
                self.add_word(word);
            }
        }
        Ok(())
    }

    fn add_response_file(&mut self, path: &str) -> Result<(), NotCachedReason> {
        let words = response_file::read(path, self.compiler.quoting_style())
            .ok_or_else(|| format!("{path} cannot be read"))?;

        // Nested response files are refused, because they could form a cycle.
        let names_a_response_file = |word: &String| {
            word.starts_with('@') || OPTIONS_FILE_OPTIONS.iter().any(|option| word.starts_with(option))
        };
        if words.iter().any(names_a_response_file) {
            return Err(format!("{path} names another file of options").into());
        }
        self.add_command_line(CommandLine::parse(words))
    }

    /// Adds the value of nvcc's `-Xcompiler`, which separates flags with commas or spaces.
    fn add_nvcc_host_flags(&mut self, flags: &str) -> Result<(), NotCachedReason> {
        self.add_word("-Xcompiler");
        self.add_verbatim_if_quoted(flags);

        let words = flags
            .split([',', ' '])
            .map(|word| word.trim_matches(['"', '\'']).to_owned())
            .filter(|word| !word.is_empty())
            .collect();
        if self.compiler.config.os == Os::Windows {
            self.add_msvc_command_line(&msvc::parse(words))
        } else {
            self.add_command_line(CommandLine::parse(words))
        }
    }

    /// Adds the flags that icpx passes to a separate host compiler, which are quoted as for a shell.
    fn add_sycl_host_flags(&mut self, flags: &str) -> Result<(), NotCachedReason> {
        self.add_word(SYCL_HOST_FLAGS_OPTION);
        self.add_verbatim_if_quoted(flags);

        let words = shlex::split(flags).ok_or("its options have an open quote")?;
        self.add_command_line(CommandLine::parse(words))
    }

    /// Adds the exact text of a list of flags if it has quotes or escapes. They could hide a separator,
    /// so that two different lists would be split into the same words.
    fn add_verbatim_if_quoted(&mut self, flags: &str) {
        if flags.contains(['"', '\'', '\\']) {
            self.add_word(flags);
        }
    }

    /// Adds an option such as `-I`. For nvcc, its value may be a comma-separated list of folders.
    fn add_include_option(&mut self, option: &str, value: &str) {
        self.add_word(option);
        let dirs = if self.compiler.is_nvcc() { value.split(',').collect() } else { vec![value] };
        for dir in dirs {
            self.add_include_dir(dir.trim_matches('"'));
        }
    }

    /// Adds an option that includes `header` before the source. If a file exists at that very path, its
    /// folder gets a number like an include folder. Otherwise the compiler will search for the header.
    fn add_forced_header(&mut self, option: &str, header: &Utf8Path) {
        self.add_word(option);
        self.add_word(header.file_name().unwrap_or_default());
        match header.parent() {
            Some(dir) if header.is_file() => self.add_include_dir(dir.as_str()),
            _ => self.add_word(header.as_str()),
        }
    }

    /// Adds a command line for cl. Parentheses mark where it begins and ends.
    pub(super) fn add_msvc_command_line(&mut self, line: &CommandLine) -> Result<(), NotCachedReason> {
        self.add_word("(");
        for argument in &line.arguments {
            self.add_msvc_argument(argument)?;
        }
        self.add_word(")");
        Ok(())
    }

    fn add_msvc_argument(&mut self, argument: &Argument) -> Result<(), NotCachedReason> {
        // A word that is not an option is a second input, or a response file that could not be expanded.
        let Some(option) = argument.msvc_option() else { return Err(unlisted_files_reason(argument)) };

        for name in MSVC_INCLUDE_DIR_OPTIONS {
            if let Some(dir) = argument.msvc_value_of(name) {
                self.add_word(name);
                self.add_include_dir(dir);
                return Ok(());
            }
        }
        if let Some(header) = argument.msvc_value_of("FI") {
            self.add_forced_header("FI", Utf8Path::new(header));
            return Ok(());
        }

        if MSVC_IGNORED_PREFIXES.iter().any(|prefix| option.starts_with(prefix)) {
            return Ok(());
        }
        if MSVC_UNCACHEABLE_PREFIXES.split(' ').any(|prefix| option.starts_with(prefix)) {
            return Err(unlisted_files_reason(argument));
        }
        self.add_word(option);
        if let Some(separate_value) = argument.words.get(1) {
            self.add_word(separate_value);
        }
        Ok(())
    }

    /// Adds the environment variables that the compiler reads, in the order of their names.
    pub(super) fn add_environment(&mut self) -> Result<(), NotCachedReason> {
        let os = self.compiler.config.os;
        let mut variables: Vec<_> = env::vars_os()
            .map(|(name, value)| (os.normalize_variable_name(&name.to_string_lossy()), value))
            .collect();
        variables.sort();

        for (name, value) in variables {
            self.add_variable(&name, &value.to_string_lossy())?;
        }
        Ok(())
    }

    fn add_variable(&mut self, name: &str, value: &str) -> Result<(), NotCachedReason> {
        let os = self.compiler.config.os;
        let include_dir_variables: &[&str] =
            if os == Os::Windows { &MSVC_INCLUDE_DIR_VARIABLES } else { &INCLUDE_DIR_VARIABLES };

        if NVCC_FLAG_VARIABLES.contains(&name) {
            if self.compiler.is_nvcc() {
                self.add_word(name);
                self.add_command_line(nvcc_threads::parse_flag_variable(name))?;
            }
        } else if os == Os::Windows && MSVC_FLAG_VARIABLES.contains(&name) {
            self.add_word(name);
            let words = response_file::split_windows_line(value, QuotingStyle::Msvc);
            self.add_msvc_command_line(&msvc::parse(words))?;
        } else if include_dir_variables.contains(&name) {
            self.add_word(name);
            for dir in value.split(os.list_separator()) {
                self.add_include_dir(dir);
            }
        } else if affects_the_object(name) {
            self.add_word(format!("{name}={value}"));
        }
        Ok(())
    }
}

fn affects_the_object(variable: &str) -> bool {
    variable != "NVCC_THREADS"
        && COMPILER_VARIABLE_PREFIXES.split(' ').any(|prefix| variable.starts_with(prefix))
}

fn check_host_compiler(named: &str, expected: &Utf8Path) -> Result<(), NotCachedReason> {
    if named != expected {
        return Err(format!("it names a host compiler of its own, {named}").into());
    }
    Ok(())
}

fn unlisted_files_reason(argument: &Argument) -> NotCachedReason {
    format!("`{}` may read or write files that the compiler does not list", argument.words.join(" ")).into()
}

/// Whether a GCC-style option, joined to its value by `=`, may read or write files that the compiler
/// does not list.
fn may_use_unlisted_files(option: &str, compiler: &Compiler) -> bool {
    // A warning is harmless whatever it is called. Options such as `-Wp,...` are not warnings.
    if option.starts_with("-W") && !option.contains(',') {
        return false;
    }
    // `-B` replaces parts of the compiler, and `-M` options write dependency files.
    if option.starts_with("-B") || option.starts_with("-M") {
        return true;
    }

    // `-march=native` contains a marker, but can be cached because the key describes the CPU.
    let selects_the_cpu = option.starts_with("-march") || (option.starts_with("-m") && !compiler.is_nvcc());
    if !selects_the_cpu && UNCACHEABLE_OPTION_MARKERS.split(' ').any(|marker| option.contains(marker)) {
        return true;
    }

    // Any piece that names an existing file has to be treated as a further input.
    option.split(['=', ',']).any(|piece| Utf8Path::new(piece).is_file())
}
