//! Finds each option's text in the first layer that has it.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::Variables;
use gpuwheel_model::{Cause, Failure, text};
use toml::{Table, Value};

use super::keys;

/// Every option, with a value to show when the user's is wrong.
pub(super) const OPTIONS: &[(&str, &str)] = &[
    ("abi-tag", "cp312, abi3 or none"),
    ("accelerator", "auto, cpu, cuda, cuda12.9, rocm, rocm6.4, xpu or metal"),
    ("after-build", "a command, or a list of them"),
    ("arch", "\"8.0;9.0+PTX\", sm_90a, h100, gfx90a, mi300x, pvc or native"),
    ("before-build", "a command, or a list of them"),
    ("build-requires", "a requirement such as \"numpy>=2\", once for each"),
    ("bundle", "libraries' names, such as nvjpeg, libavcodec.so.61 or \"libcudnn*\""),
    ("cache-dir", "a folder's path"),
    ("cache-size", "20GiB or 512MiB"),
    ("channel", "nightly, test or release"),
    ("conda-channel", "the URL of a conda-forge mirror"),
    ("conda-packages", "packages of conda-forge, such as \"ffmpeg=8\""),
    ("config-setting", "KEY=VALUE"),
    ("deadline", "5h30m, 45m or 90s"),
    ("env", "KEY=VALUE"),
    ("exclude", "libraries' names, such as nvjpeg, libavcodec.so.61 or \"libcudnn*\""),
    ("job-memory", "3GiB or 512MiB"),
    ("jobs", "a whole number from 1"),
    ("launcher", "ccache or sccache"),
    ("library-path", "a folder's path, once for each"),
    ("local", "letters and digits in parts joined by dots, such as cu129 or rocm7.1.0, or nothing"),
    ("lock-file", "a file's path"),
    ("locked", "true or false"),
    ("manylinux", "2_28"),
    ("max-size", "100MB or 2GiB"),
    ("memory", "12GiB or 512MiB"),
    ("name", "letters and digits, with any `-`, `_` and `.` between them"),
    ("no-cache", "true or false"),
    ("no-kernels", "true or false"),
    ("no-provision", "true or false"),
    ("no-rewrite", "true or false"),
    ("offline", "true or false"),
    ("out", "a folder's path"),
    ("pin-torch", "true or false"),
    ("platform-tag", "manylinux_2_28_x86_64 or win_amd64, or several joined by dots"),
    ("python", "\"3.12\" or an interpreter's path"),
    ("python-tag", "cp312 or py3, or several joined by dots"),
    ("records", "a folder's path"),
    ("remote-cache", "a URL such as redis://HOST:6379, http://HOST/PATH or file:///PATH"),
    ("rename-dependency", "OLD=NEW, once for each distribution's name"),
    ("repair", "true or false"),
    ("replace-archs", "true or false"),
    ("reproducible", "true or false"),
    ("scheduler", "governor or static"),
    ("tag-prefix", "what comes before the version in a release's tag, such as v"),
    ("target", "linux-aarch64 or linux-x86_64"),
    ("timings", "true, false or the page's path"),
    ("toolkit", "a toolkit's folder"),
    ("torch", "\"2.9\", \"2.9.1+cu128\" or \">=2.8\""),
    ("torch-index", "the URL of a package index"),
    ("version", "\"2.9.0\", \"2.10.0.dev20260101\" or \"2.9.0+cu130\""),
    ("with-wheel", "a wheel's path, in whose name * stands for any text"),
];

/// Options that take any number of `KEY=VALUE`.
const PAIR_OPTIONS: [&str; 3] = ["config-setting", "env", "rename-dependency"];

/// Options about the user's machine, on which a downloaded project has no say.
pub(super) const MACHINE_OPTIONS: &[&str] = &[
    "cache-dir",
    "cache-size",
    "conda-channel",
    "deadline",
    "launcher",
    "library-path",
    "lock-file",
    "locked",
    "out",
    "python",
    "records",
    "remote-cache",
    "timings",
    "toolkit",
    "torch-index",
    "with-wheel",
];

/// `gpuwheel.toml` or `pyproject.toml`.
pub struct ConfigFile {
    pub path: Utf8PathBuf,
    pub document: Table,
    pub downloaded: bool,
}

impl ConfigFile {
    /// Whether it has a table for gpuwheel, even an empty one.
    pub fn has_table(&self) -> bool {
        let mut tools = self.document.get("tool").and_then(Value::as_table).into_iter().flatten();
        tools.any(|(name, _)| name.eq_ignore_ascii_case("gpuwheel"))
    }

    /// `[tool.gpuwheel]`, which people also paste into `gpuwheel.toml`, and that file's top level.
    fn entries(&self) -> Result<Vec<(&String, &Value)>, String> {
        let tools = self.document.get("tool").and_then(Value::as_table).into_iter().flatten();
        let mut entries = Vec::new();
        for (_, section) in tools.filter(|(name, _)| name.eq_ignore_ascii_case("gpuwheel")) {
            entries.extend(section.as_table().ok_or("`tool.gpuwheel` is not a table")?);
        }
        if self.path.file_name() != Some("pyproject.toml") {
            let has_section = !entries.is_empty();
            entries.extend(self.document.iter().filter(|(key, _)| *key != "tool" || !has_section));
        }
        Ok(entries)
    }
}

/// One layer's text for one option.
pub(super) struct Given {
    pub(super) values: Vec<String>,
    pub(super) origin: String,
    /// What a relative path starts from.
    pub(super) base: Utf8PathBuf,
    option: &'static str,
    cause: Cause,
}

impl Given {
    pub(super) fn refuse(&self, problem: impl std::fmt::Display) -> Failure {
        let example =
            OPTIONS.iter().find(|(name, _)| *name == self.option).map_or("", |(_, example)| example);
        let mut message = format!("{}: {problem}", self.origin);
        if let ([value], false) = (&self.values[..], message.contains("did you mean")) {
            let is_switch = example == "true or false";
            message += &keys::hint(
                value,
                if is_switch { &["true", "false"] } else { keys::usual_words(self.option) },
            );
        }
        Failure::new(self.cause, message, format!("Give {example}."))
    }
}

/// Each option's values, from the strongest layer to the weakest.
pub(super) struct Layers {
    given: BTreeMap<&'static str, Vec<Given>>,
    /// Each from the strongest file that has it, with that file's path.
    pub(super) sections: BTreeMap<String, (Value, Utf8PathBuf)>,
    pub(super) warnings: Vec<String>,
}

impl Layers {
    pub(super) fn gather(
        flags: &[(&str, String)],
        variables: &Variables,
        files: &[ConfigFile],
        cwd: &Utf8Path,
    ) -> Result<Self, Failure> {
        let mut layers = Self { given: BTreeMap::new(), sections: BTreeMap::new(), warnings: Vec::new() };
        for &(option, _) in OPTIONS {
            let values = flags.iter().filter(|(name, _)| *name == option).map(|(_, value)| value.clone());
            let from_flags = (values.collect(), format!("--{option}"), Cause::BadUsage);
            let variable = variable_for(option);
            let values = variables.get(&variable).map(|value| match option {
                _ if PAIR_OPTIONS.contains(&option) => {
                    shlex::split(value).unwrap_or_else(|| vec![value.to_owned()])
                }
                "library-path" | "with-wheel" => value
                    .split(variables.os().list_separator())
                    .filter(|it| !it.is_empty())
                    .map(str::to_owned)
                    .collect(),
                "build-requires" | "conda-packages" => value.split_whitespace().map(str::to_owned).collect(),
                _ => vec![value.to_owned()],
            });
            for (values, origin, cause) in
                [from_flags, (values.unwrap_or_default(), variable, Cause::BadConfig)]
            {
                if !values.is_empty() {
                    layers.push(Given { values, origin, base: cwd.to_owned(), option, cause });
                }
            }
        }
        layers.notice_misspelt(variables);
        files.iter().try_for_each(|file| layers.add_file(file))?;
        Ok(layers)
    }

    pub(super) fn all(&self, option: &str) -> &[Given] {
        self.given.get(option).map_or(&[], Vec::as_slice)
    }

    fn push(&mut self, given: Given) {
        self.given.entry(given.option).or_default().push(given);
    }

    fn notice_misspelt(&mut self, variables: &Variables) {
        let known: Vec<_> = OPTIONS.iter().map(|(option, _)| variable_for(option)).collect();
        for (name, _) in variables
            .iter()
            .filter(|(name, _)| name.starts_with("GPUWHEEL_") && !known.iter().any(|it| it == name))
        {
            let hint = text::did_you_mean(name, known.iter().map(String::as_str));
            if !hint.is_empty() {
                self.warnings.push(format!("{name} is ignored{hint}"));
            }
        }
    }

    fn add_file(&mut self, file: &ConfigFile) -> Result<(), Failure> {
        let refuse = |problem: String, remedy: String| {
            Failure::new(Cause::BadConfig, format!("{}: {problem}", file.path), remedy)
        };
        let mut seen = Vec::new();
        for (key, value) in file
            .entries()
            .map_err(|problem| refuse(problem, "Write [tool.gpuwheel] above the keys.".to_owned()))?
        {
            let name = key.to_lowercase().replace('_', "-").replace("config-settings", "config-setting");
            if name == "schema" {
                if value.as_integer().or_else(|| value.as_str()?.parse().ok()) != Some(keys::FILE_SCHEMA) {
                    return Err(refuse(
                        format!("schema {value} is not one that this version reads"),
                        format!("Upgrade gpuwheel, or write `schema = {}`.", keys::FILE_SCHEMA),
                    ));
                }
                continue;
            }
            if keys::SECTIONS.iter().any(|section| section.name == name) {
                self.sections.entry(name).or_insert_with(|| (value.clone(), file.path.clone()));
                continue;
            }
            let Some(option) = keys::options().find(|option| *option == name) else {
                let names: Vec<_> = keys::options().chain(keys::SECTIONS.iter().map(|it| it.name)).collect();
                let hint = text::did_you_mean(&name, names.iter().copied().chain(["schema"]));
                return Err(refuse(
                    format!("unknown key `{key}`{hint}"),
                    format!("The keys are {}.", names.join(", ")),
                ));
            };
            if seen.contains(&option) {
                return Err(refuse(format!("`{option}` is given twice"), "Keep one of them.".to_owned()));
            }
            seen.push(option);
            if file.downloaded && MACHINE_OPTIONS.contains(&option) {
                self.warnings.push(format!("`{key}` in a downloaded project's configuration is ignored"));
                continue;
            }
            let origin = format!("`{key}` in {}", file.path);
            let base = file.path.parent().unwrap_or(&file.path).to_owned();
            let mut given = Given { values: Vec::new(), origin, base, option, cause: Cause::BadConfig };
            given.values = texts(option, value).map_err(|problem| given.refuse(problem))?;
            self.push(given);
        }
        Ok(())
    }
}

fn variable_for(option: &str) -> String {
    format!("GPUWHEEL_{}", option.to_uppercase().replace('-', "_"))
}

/// A TOML value as the words that would follow the flag.
pub(super) fn texts(option: &str, value: &Value) -> Result<Vec<String>, String> {
    match value {
        Value::String(text) => Ok(vec![text.clone()]),
        // TOML reads 3.10 as 3.1, and no architecture has a two-digit minor.
        Value::Float(_) if option != "arch" => Err("a number with a decimal point needs quotes".to_owned()),
        // `version = 1` is more likely meant for the file's format than for the wheel.
        Value::Integer(_) if option == "version" => {
            Err("the wheel's version needs quotes; the version of this file's format is `schema`".to_owned())
        }
        // TOML reads 2_28 as 228.
        Value::Integer(number @ 200..300) if option == "manylinux" => Ok(vec![format!("2_{}", number - 200)]),
        Value::Array(items) => {
            Ok(items.iter().map(|item| texts(option, item)).collect::<Result<Vec<_>, _>>()?.concat())
        }
        Value::Table(table) if PAIR_OPTIONS.contains(&option) => {
            let mut pairs = Vec::new();
            for (key, value) in table {
                // An unquoted `cmake.verbose = true` is a nested table.
                let joiner = if value.is_table() { '.' } else { '=' };
                pairs.extend(texts(option, value)?.iter().map(|rest| format!("{key}{joiner}{rest}")));
            }
            Ok(pairs)
        }
        Value::Table(_) => Err("a table is not expected here".to_owned()),
        scalar => Ok(vec![scalar.to_string()]),
    }
}
