//! All that decides an object, other than the files that the compiler reads.

mod cpu;
mod msvc;

use std::env;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Os, reproducing::Reproducing};

use super::{
    depfile::Wish,
    headers::comparable,
    reason::{Reason, because},
};
use crate::{
    launcher::{
        Compiler,
        clang::reads_like_msvc,
        command_line::{
            Argument, CommandLine, FOR_THE_HOST, HOST_COMPILER, ONE_OBJECT, OPTIONS_FILE, OUTPUT,
        },
        msvc::{compile as msvc_compile, has_option, parse as parse_msvc},
        reproducing,
        response_file::{self, Dialect},
        threads,
    },
    protocol::{Compile, ObjectStore},
};

/// Raised whenever the key or the note changes its meaning.
const FORMAT: &str = "gpuwheel object 2";
const FOLDER_OPTIONS: [&str; 6] =
    ["-I", "-isystem", "-iquote", "-idirafter", "--include-path", "--system-include"];
const HEADER_OPTIONS: [&str; 3] = ["-include", "--pre-include", "-imacros"];
pub(super) const SYCL_HOST_COMPILER: &str = "-fsycl-host-compiler";
pub(super) const SYCL_HOST_OPTIONS: &str = "-fsycl-host-compiler-options";
const FOLDER_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];
const MSVC_FOLDER_VARIABLES: [&str; 2] = ["INCLUDE", "EXTERNAL_INCLUDE"];
const MSVC_FLAG_VARIABLES: [&str; 2] = ["CL", "_CL_"];
/// Options with these in them read or write files that no dependency list shows.
const UNSURE_PARTS: &str = "profile coverage split-dwarf save-temps -keep -fmodule -fcxx-modules pch -header plugin specs \
    -fdump -fopt-info -fcallgraph-info stack-usage -aux-info -time -odir --output-directory -iprefix -iwithprefix \
    -serialize-diagnostics optimization-record -Wp,-M -Wa,-a arch=native architecture=native -Zi -ZI save-offload-code";
/// Likewise, and the last two replace parts of the compiler.
const UNSURE_VARIABLES: [&str; 4] =
    ["DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "COMPILER_PATH", "GCC_EXEC_PREFIX"];
/// Variables that a compiler reads, by how their names begin. nvcc passes those from `PTXAS_` to
/// `SYSTEM_INCLUDES` on to its phases.
const SHAPING_VARIABLES: &str = "NVCC_ __NV NV_ PTXAS_ CUDAFE_ CICC_ NVVM OPENCC_ OCG_ FATBINARY_ INCLUDES SYSTEM_INCLUDES \
    HIPCC_ HIP_CLANG_HCC HIP_COMPILE_ ICPXCFG ICXCFG IGC_ GCC_ CCC_ NIX_CFLAGS NIX_HARDENING SOURCE_DATE_EPOCH MACOSX_DEPLOYMENT_TARGET SDKROOT";

pub(super) struct Recipe {
    pub(super) key: String,
    /// What the key is made of.
    pub(super) words: Vec<String>,
    /// Where headers come from. The key has their numbers in place of their paths.
    pub(super) folders: Vec<Utf8PathBuf>,
    /// The same as the command spells them. A build system knows a generated header only by that path.
    pub(super) spellings: Vec<Utf8PathBuf>,
    /// The command, less its dependency options.
    pub(super) args: Vec<String>,
    pub(super) listing: Listing,
}

/// How the compiler lists what it reads, and what the project wants of that.
pub(super) enum Listing {
    Rule(Option<Wish>),
    /// Each pass of an offloading clang overwrites the rule, so they also add to a list of headers.
    Passes(Option<Wish>),
    Msvc {
        shows_includes: bool,
    },
}

impl Recipe {
    pub(super) const PROJECT_FOLDER: usize = 0;
    /// The first that is searched for headers. The working folder comes before it.
    pub(super) const SOURCE_FOLDER: usize = 2;
    /// How many of the first words identify the compiler.
    pub(super) const COMPILER_WORDS: usize = 4;

    pub(super) fn of(compiler: &Compiler, name: &str, store: &ObjectStore) -> Result<Self, Reason> {
        let is_msvc = compiler.is_msvc();
        let mut line = if is_msvc { parse_msvc } else { CommandLine::parse }(compiler.args.clone());
        let compile = if is_msvc { msvc_compile(&line) } else { line.compile() };
        let makes_one_object = if is_msvc { has_option(&line, "c") } else { line.has_any(&ONE_OBJECT) };
        let (Some(Compile { source: Some(source), output: Some(output), .. }), true) =
            (compile, makes_one_object)
        else {
            return because("its command does not make one object file from one source");
        };
        if reads_like_msvc(compiler.name, compiler.config.os) {
            return because(format!("{} cannot list the headers of each of its passes", compiler.name));
        }
        if source.extension() == Some("S") {
            return because("assembly may read files that no list of headers shows");
        }
        if !compiler.is_nvcc() && line.0.iter().filter(|it| it.0[0] == "-arch").count() > 1 {
            return because("Apple's clang lists the headers of only the last `-arch`");
        }
        if let Some(variable) = UNSURE_VARIABLES.iter().find(|name| env::var_os(name).is_some()) {
            return because(format!("{variable} is set"));
        }
        let listing = match is_msvc {
            true => Listing::Msvc { shows_includes: has_option(&line, "showIncludes") },
            false if compiler.is_clang_toolkits() => Listing::Passes(Wish::take(&mut line, &output)),
            false => Listing::Rule(Wish::take(&mut line, &output)),
        };
        let folders = vec![
            store.project_root.clone(),
            Utf8PathBuf::new(),
            source.parent().unwrap_or(&source).to_owned(),
        ];
        let mut draft = Draft { compiler, words: Vec::new(), folders };

        let device_digest = if compiler.is_nvcc() || compiler.is_clang_toolkits() {
            store.device_digest.as_str()
        } else {
            ""
        };
        draft
            .words
            .extend([FORMAT, compiler.name, &store.host_digest, device_digest, name].map(str::to_owned));
        draft.add_line(CommandLine::parse(compiler.program().args.clone()))?;
        let mut shaping = CommandLine(line.0.clone());
        if is_msvc {
            let at = shaping
                .0
                .iter()
                .position(|it| it.msvc_source() == Some(source.as_str()))
                .ok_or("its source is in a response file")?;
            // `/Tc` and `/Tp` also choose the language.
            draft.words.extend(shaping.0.remove(at).msvc_option().map(|option| option[..2].to_owned()));
            draft.add_msvc_line(&shaping)?;
        } else {
            shaping.0.retain(|it| it.input() != Some(&source));
            shaping.0.retain(|it| it.value_or_suffix(&OUTPUT) != Some(output.as_str()));
            draft.add_line(shaping)?;
        }
        draft.add_variables()?;
        if compiler.is_nvcc() {
            // nvcc adds these by itself.
            for dir in ["include", "include/cccl"] {
                draft.add_folder(compiler.bin().with_file_name(dir).as_str());
            }
        }
        if draft.words.iter().any(|word| word.starts_with("-m") && word.contains("=native")) {
            draft.words.push(cpu::describe().ok_or("it is for this CPU, which cannot be identified")?);
        }
        if let Some(names) = Reproducing::of_process() {
            // nvcc names its intermediate files after the output.
            let paths = draft.folders.iter().map(Utf8PathBuf::as_path).chain([&*source, &output]);
            draft.words.push(reproducing::key(paths, &names));
        }
        let key = serde_json::Value::from(&draft.words[..]).to_string();
        if store.host_is_gcc && !compiler.is_clang_toolkits() {
            // gcc would list a system header by its resolved path, which hides the folder that led to it.
            let through_nvcc = if compiler.is_nvcc() { "-Xcompiler=" } else { "" };
            line.0.push(Argument::word(format!("{through_nvcc}-fno-canonical-system-headers")));
        }
        let folders = draft
            .folders
            .iter()
            .map(|folder| camino::absolute_utf8(Utf8Path::new(".").join(folder)).map(|it| comparable(&it)))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            key,
            words: draft.words,
            folders,
            spellings: draft.folders,
            args: line.into_words(),
            listing,
        })
    }
}

/// A step fails when it meets something that it cannot be sure of.
struct Draft<'a> {
    compiler: &'a Compiler<'a>,
    words: Vec<String>,
    folders: Vec<Utf8PathBuf>,
}

impl Draft<'_> {
    fn add_line(&mut self, mut line: CommandLine) -> Result<(), Reason> {
        if self.compiler.is_nvcc() {
            threads::take(&mut line);
        }
        self.words.push("(".to_owned());
        line.0.iter().try_for_each(|argument| self.add_argument(argument))?;
        self.words.push(")".to_owned());
        Ok(())
    }

    fn add_argument(&mut self, argument: &Argument) -> Result<(), Reason> {
        let (first, is_nvcc) = (argument.0[0].as_str(), self.compiler.is_nvcc());
        if let Some(path) = first.strip_prefix('@').or(argument.value_of(&OPTIONS_FILE)) {
            let words = response_file::read(path, self.compiler.dialect())
                .ok_or_else(|| format!("{path} cannot be read"))?;
            // One that names another might name itself.
            let is_plain =
                |word: &String| !OPTIONS_FILE.iter().chain(&["@"]).any(|start| word.starts_with(start));
            if !words.iter().all(is_plain) {
                return because(format!("{path} names another file of options"));
            }
            return self.add_line(CommandLine::parse(words));
        }
        if let Some(flags) = argument.value_of(&FOR_THE_HOST) {
            self.words.push(FOR_THE_HOST[0].to_owned());
            let words = flags.split([',', ' ']).filter(|word| !word.is_empty());
            // Quotes could hide a separator, so then the exact text counts as well.
            self.words.extend(flags.contains(['"', '\'', '\\']).then(|| flags.to_owned()));
            let words = words
                .map(|word| word.trim_matches(['"', '\'']).to_owned())
                .filter(|it| !it.is_empty())
                .collect();
            return match self.compiler.config.os {
                Os::Windows => self.add_msvc_line(&parse_msvc(words)),
                _ => self.add_line(CommandLine::parse(words)),
            };
        }
        if let Some(options) = argument.value_of(&[SYCL_HOST_OPTIONS]) {
            self.words.push(SYCL_HOST_OPTIONS.to_owned());
            // Quotes could hide a separator, so then the exact text counts as well.
            self.words.extend(options.contains(['"', '\'', '\\']).then(|| options.to_owned()));
            return self.add_line(CommandLine::parse(
                shlex::split(options).ok_or("its options have an open quote")?,
            ));
        }
        if let Some(path) = argument.value_of(&[SYCL_HOST_COMPILER]) {
            self.words.push(SYCL_HOST_COMPILER.to_owned());
            return is_our_compiler(path, &self.compiler.bin().join("g++"));
        }
        if let Some(path) = argument.value_of(&HOST_COMPILER) {
            return is_our_compiler(path, &self.compiler.config.cxx.path);
        }
        if let Some((option, list)) =
            FOLDER_OPTIONS.iter().find_map(|name| Some((name, argument.value_or_suffix(&[name])?)))
        {
            self.words.push((*option).to_owned());
            list.split(|c| c == ',' && is_nvcc).for_each(|folder| self.add_folder(folder.trim_matches('"')));
            return Ok(());
        }
        if let Some(header) = argument.value_of(&HEADER_OPTIONS) {
            self.add_header(first.split('=').next().unwrap_or(first), header.into());
            return Ok(());
        }
        if !first.starts_with("-D") && !first.starts_with("-U") && !is_sure(&argument.0.join("="), is_nvcc) {
            return has_unlisted_files(argument);
        }
        let root = self.folders[Recipe::PROJECT_FOLDER].as_str();
        let lasting = |word: &String| match word.contains("-prefix-map=") {
            true => word.replacen(&format!("-prefix-map={root}"), "-prefix-map=<project>", 1),
            false => word.clone(),
        };
        self.words.extend(argument.0.iter().map(lasting).collect::<Vec<_>>());
        Ok(())
    }

    /// A header that is included before the source.
    fn add_header(&mut self, option: &str, header: &Utf8Path) {
        self.words.extend([option, header.file_name().unwrap_or_default()].map(str::to_owned));
        match header.parent() {
            Some(folder) if header.is_file() => self.add_folder(folder.as_str()),
            _ => self.words.push(header.to_string()),
        }
    }

    fn add_folder(&mut self, folder: &str) {
        self.words.push(format!("<{}>", self.folders.len()));
        self.folders.push(folder.into());
    }

    fn add_variables(&mut self) -> Result<(), Reason> {
        let os = self.compiler.config.os;
        let folder_variables = if os == Os::Windows { &MSVC_FOLDER_VARIABLES[..] } else { &FOLDER_VARIABLES };
        let mut variables: Vec<_> =
            env::vars_os().map(|(name, value)| (os.variable_key(&name.to_string_lossy()), value)).collect();
        variables.sort();
        for (name, value) in variables {
            let value = value.to_string_lossy();
            let is_shaping = SHAPING_VARIABLES.split(' ').any(|start| name.starts_with(start));
            if threads::FLAG_VARIABLES.contains(&&*name) {
                if self.compiler.is_nvcc() {
                    self.words.push(name.to_string());
                    self.add_line(threads::flags_in(&name))?;
                }
            } else if os == Os::Windows && MSVC_FLAG_VARIABLES.contains(&&*name) {
                self.words.push(name);
                self.add_msvc_line(&parse_msvc(response_file::split(&value, Dialect::Msvc)))?;
            } else if folder_variables.contains(&&*name) {
                self.words.push(name.to_string());
                value.split(os.list_separator()).for_each(|folder| self.add_folder(folder));
            } else if is_shaping && name != "NVCC_THREADS" {
                self.words.push(format!("{name}={value}"));
            }
        }
        Ok(())
    }
}

fn is_our_compiler(given: &str, ours: &Utf8Path) -> Result<(), Reason> {
    if given == ours { Ok(()) } else { because(format!("it names a host compiler of its own, {given}")) }
}

fn has_unlisted_files(argument: &Argument) -> Result<(), Reason> {
    because(format!("`{}` may read or write files that the compiler does not list", argument.0.join(" ")))
}

/// A word that names a file is a further input, for all we know.
fn is_sure(option: &str, is_nvcc: bool) -> bool {
    // To the host compiler, `-march=native` is covered by `cpu::describe`.
    let is_about_the_cpu = option.starts_with("-m") && (!is_nvcc || option.starts_with("-march"));
    let has_unsure_part = UNSURE_PARTS.split(' ').any(|part| option.contains(part)) && !is_about_the_cpu;
    let names_a_file = option.split(['=', ',']).any(|piece| Utf8Path::new(piece).is_file());
    option.starts_with("-W") && !option.contains(',')
        || !(has_unsure_part || names_a_file || option.starts_with("-B") || option.starts_with("-M"))
}
