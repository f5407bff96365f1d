//! Parses a command line in the style of GCC, clang and nvcc, so that each option stays with its value.

use camino::{Utf8Path, Utf8PathBuf};

use crate::protocol::CompileJob;

/// The options of GCC, clang and nvcc whose value may be the next word, separated by spaces.
const OPTIONS_WITH_A_VALUE: &str = "\
    -o -I -L -D -U -l -x -B -T -u -z -e -t -include -imacros -isystem -iquote -idirafter -isysroot \
    --sysroot -target --param -mllvm -MF -MT -MQ -Xlinker -Xassembler -Xpreprocessor -Xclang -Xcompiler -Xptxas -Xnvlink \
    -Xarchive -Xfatbin -Xcudafe -Xcicc -arch -code -gencode -ccbin -arbin -odir -ldir -optf -std -rdc -cudart -cudadevrt \
    -maxrregcount -default-stream -keep-dir -target-dir -split-compile -compress-mode -diag-suppress -diag-warn -diag-error \
    --output-file --pre-include --library --define-macro --undefine-macro --include-path --system-include --library-path \
    --output-directory --compiler-bindir --compiler-options --linker-options --ptxas-options --nvlink-options --threads --std \
    --gpu-architecture --gpu-code --generate-code --options-file --dependency-output --dependency-target-name --keep-dir --x \
    --relocatable-device-code --cudart --maxrregcount --default-stream --split-compile --compress-mode --diag-suppress --Werror \
    -F -iframework -framework -weak_framework -install_name -rpath -undefined -bundle_loader -current_version \
    -compatibility_version -exported_symbols_list -Xarch_arm64 -Xarch_x86_64 -Xarch_device -Xarch_host \
    -Xoffload-linker -Xs";

/// The options that name the output file.
pub(super) const OUTPUT_OPTIONS: [&str; 2] = ["-o", "--output-file"];
/// nvcc's options that name a file of further options.
pub(super) const OPTIONS_FILE_OPTIONS: [&str; 2] = ["-optf", "--options-file"];
/// nvcc's options that name its host compiler.
pub(super) const HOST_COMPILER_OPTIONS: [&str; 2] = ["-ccbin", "--compiler-bindir"];
/// nvcc's options whose value it passes on to its host compiler.
pub(super) const HOST_FLAGS_OPTIONS: [&str; 2] = ["-Xcompiler", "--compiler-options"];
/// The flags that compile a source into an object file without linking.
pub(super) const COMPILE_ONLY_FLAGS: [&str; 6] =
    ["-c", "--compile", "-dc", "--device-c", "-dw", "--device-w"];
/// With one of these flags, the compiler generates no code.
const NO_CODE_FLAGS: [&str; 9] = [
    "-E",
    "--preprocess",
    "-M",
    "-MM",
    "--generate-dependencies",
    "-fsyntax-only",
    "--dryrun",
    "-dryrun",
    "-###",
];
const SOURCE_EXTENSIONS: [&str; 13] =
    ["c", "cc", "cp", "cpp", "cxx", "c++", "C", "cu", "hip", "sycl", "m", "mm", "S"];

/// An input file, a flag, or an option together with its value.
#[derive(Clone, Debug)]
pub(super) struct Argument {
    /// The words as the command gave them, such as `["-O3"]` or `["-o", "a.o"]`. There is at least one.
    pub(super) words: Vec<String>,
}

impl Argument {
    /// Makes an argument that is a single word.
    pub(super) fn from_word(word: impl Into<String>) -> Self {
        Self { words: vec![word.into()] }
    }

    /// Makes an option whose value is a separate word.
    pub(super) fn with_value(option: impl Into<String>, value: impl Into<String>) -> Self {
        Self { words: vec![option.into(), value.into()] }
    }

    pub(super) fn first_word(&self) -> &str {
        &self.words[0]
    }

    /// Returns the value if this is one of the options in `names`, written as `-name value` or `-name=value`.
    pub(super) fn value_of(&self, names: &[&str]) -> Option<&str> {
        let (name, value) = match &self.words[..] {
            [name, value] => (name.as_str(), value.as_str()),
            [word] => word.split_once('=')?,
            _ => return None,
        };
        if names.contains(&name) { Some(value) } else { None }
    }

    /// Like [`Self::value_of`], but also accepts a value attached to a single-dash option, as in `-Idir`.
    pub(super) fn value_or_attached_value_of(&self, names: &[&str]) -> Option<&str> {
        if let Some(value) = self.value_of(names) {
            return Some(value);
        }
        let [word] = &self.words[..] else { return None };
        names.iter().filter(|name| !name.starts_with("--")).find_map(|name| word.strip_prefix(name))
    }

    /// Returns the path if this argument is an input file.
    pub(super) fn input_path(&self) -> Option<&Utf8Path> {
        let word = self.first_word();
        if word.starts_with('-') { None } else { Some(Utf8Path::new(word)) }
    }
}

/// A compiler's arguments, without the program's name.
#[derive(Clone, Debug)]
pub(super) struct CommandLine {
    pub(super) arguments: Vec<Argument>,
}

impl CommandLine {
    /// Groups `words` into arguments. [`Self::into_words`] gives the same words back.
    pub(super) fn parse(words: Vec<String>) -> Self {
        let options_with_a_value: Vec<_> = OPTIONS_WITH_A_VALUE.split(' ').collect();
        let mut remaining = words.into_iter();
        let mut arguments = Vec::new();
        while let Some(word) = remaining.next() {
            let takes_value =
                options_with_a_value.contains(&word.as_str()) || word.starts_with("-Xsycl-target-");
            if takes_value && let Some(value) = remaining.next() {
                arguments.push(Argument::with_value(word, value));
            } else {
                arguments.push(Argument::from_word(word));
            }
        }
        Self { arguments }
    }

    pub(super) fn into_words(self) -> Vec<String> {
        self.arguments.into_iter().flat_map(|argument| argument.words).collect()
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &String> {
        self.arguments.iter().flat_map(|argument| &argument.words)
    }

    /// Appends an argument that is a single word.
    pub(super) fn push_word(&mut self, word: impl Into<String>) {
        self.arguments.push(Argument::from_word(word));
    }

    /// Whether the first word of any argument is one of `flags`.
    pub(super) fn has_any(&self, flags: &[&str]) -> bool {
        self.arguments.iter().any(|argument| flags.contains(&argument.first_word()))
    }

    /// Returns the values of all the options in `names`, in the command's order.
    pub(super) fn values(&self, names: &[&str]) -> impl Iterator<Item = &str> {
        self.arguments.iter().filter_map(move |argument| argument.value_of(names))
    }

    /// Returns the value of the last of the options in `names`.
    pub(super) fn last_value(&self, names: &[&str]) -> Option<&str> {
        self.arguments.iter().rev().find_map(|argument| argument.value_of(names))
    }

    /// Removes every option in `names`, together with its value.
    pub(super) fn remove_options(&mut self, names: &[&str]) {
        self.arguments.retain(|argument| argument.value_of(names).is_none());
    }

    pub(super) fn has_inputs(&self) -> bool {
        self.arguments.iter().any(|argument| argument.input_path().is_some())
    }

    /// Returns the first input that is a source file, judging by its extension.
    pub(super) fn source(&self) -> Option<&Utf8Path> {
        let mut inputs = self.arguments.iter().filter_map(Argument::input_path);
        inputs.find(|path| path.extension().is_some_and(|extension| SOURCE_EXTENSIONS.contains(&extension)))
    }

    /// Whether the command names torch's include folder, or has a response file that might.
    pub(super) fn may_include_torch(&self) -> bool {
        self.words().any(|word| {
            word.contains("torch/include")
                || word.contains(r"torch\include")
                || word.starts_with('@')
                || word.ends_with(".rsp")
        })
    }

    /// Returns the compile or link that the command performs. Returns `None` for a query such as
    /// `--version`, and for preprocessing.
    pub(super) fn compile_job(&self) -> Option<CompileJob> {
        if !self.has_inputs() || self.has_any(&NO_CODE_FLAGS) {
            return None;
        }

        let source = self.source();
        let output = match self.explicit_output() {
            Some(path) => Some(Utf8PathBuf::from(path)),
            None => source.and_then(|source| self.default_object_for(source)),
        };
        Some(CompileJob { source: source.map(Utf8Path::to_owned), output, ..CompileJob::default() })
    }

    /// Returns the output file that the command names, as `-o a.o` or `-oa.o`.
    fn explicit_output(&self) -> Option<&str> {
        if let Some(path) = self.last_value(&OUTPUT_OPTIONS) {
            return Some(path);
        }
        // Other options begin with `-o` too, so an attached value must look like a file name.
        self.arguments
            .iter()
            .filter_map(|argument| argument.first_word().strip_prefix("-o"))
            .find(|path| path.contains('.') && !path.contains('='))
    }

    /// Returns the object that a compile without `-o` writes into the working folder.
    fn default_object_for(&self, source: &Utf8Path) -> Option<Utf8PathBuf> {
        if !self.has_any(&["-c", "-dc", "--compile"]) {
            return None;
        }
        let extension = if cfg!(windows) { "obj" } else { "o" };
        Some(Utf8Path::new(source.file_name()?).with_extension(extension))
    }
}
