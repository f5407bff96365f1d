//! Repackages a wheel's C++ libraries and headers as a ZIP archive in the style of PyTorch's libtorch.

mod layout;

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Cause, Failure, Os, Result, text};
use pep440_rs::Version;

use self::layout::ArchiveLayout;
use crate::{
    date::BuildDate,
    inspection::{Inspection, inspect_using},
    platform::Platform,
    reader::Wheel,
    writer::{CancelCheck, FileSource, WheelWriter, WrittenArchive},
};

const MAX_VERSION_PY_BYTES: u64 = 1 << 20;

/// What goes into an archive, apart from the main wheel.
#[derive(Default)]
pub struct ArchiveOptions<'a> {
    /// Further wheels whose shared libraries are added to the archive.
    pub with_wheels: &'a [Utf8PathBuf],
    /// Whether to name the archive as a debug build.
    pub is_debug: bool,
    /// The git commit to record in the file `build-hash`.
    /// With `None`, it is taken from the wheel's `version.py`.
    pub build_hash: Option<&'a str>,
    /// Where to unpack the wheels' binaries to read them. With `None`, it is the system's temporary folder.
    pub temp_dir: Option<&'a Utf8Path>,
}

/// The result of [`write()`].
pub struct BuiltArchive {
    pub archive: WrittenArchive,
    /// The archive's file name with `latest` in place of the version.
    pub latest_name: String,
    /// The libraries that it needs, and that neither it, the operating system nor the GPU driver provides.
    pub missing_libraries: BTreeSet<String>,
    pub warnings: Vec<String>,
}

/// A wheel that files are taken from.
struct InputWheel {
    wheel: Wheel,
    inspection: Inspection,
}

impl InputWheel {
    /// Inspecting the wheel unpacks every file, which ensures that no damaged file is
    /// copied into the archive.
    fn open(path: &Utf8Path, options: &ArchiveOptions) -> Result<Self> {
        let temp_dir = options.temp_dir.map_or_else(std::env::temp_dir, Into::into);
        Ok(Self {
            wheel: Wheel::open(path)?.with_record_hashes()?,
            inspection: inspect_using(path, &temp_dir)?,
        })
    }

    /// A `bad-input` failure whose message is the wheel's path followed by `problem`.
    fn bad_input(&self, problem: &str, remedy: &str) -> Failure {
        Failure::new(Cause::BadInput, format!("{} {problem}", self.wheel.path()), remedy)
    }
}

/// Makes an archive from the wheel at `wheel_path`, and writes it atomically into the folder `out_dir`.
pub fn write(
    wheel_path: &Utf8Path,
    options: &ArchiveOptions,
    out_dir: &Utf8Path,
    date: BuildDate,
    check_cancelled: CancelCheck,
) -> Result<BuiltArchive> {
    // Report a mistyped path at once, and not after a large wheel has been inspected.
    for path in options.with_wheels {
        Wheel::open(path)?;
    }

    let main_wheel = InputWheel::open(wheel_path, options)?;
    let (name, version) = validated_name_and_version(&main_wheel)?;
    let Some(platform) = main_wheel.inspection.platforms().into_iter().next() else {
        let problem = "is not for Linux, Windows or macOS in particular";
        return Err(main_wheel.bad_input(problem, "Give a wheel with compiled libraries."));
    };
    let mut extra_wheels = Vec::new();
    for path in options.with_wheels {
        check_cancelled()?;
        extra_wheels.push(InputWheel::open(path, options)?);
    }

    let mut layout = ArchiveLayout::new(&main_wheel, &name, &platform)?;
    for extra_wheel in &extra_wheels {
        layout.add_all_libraries(extra_wheel)?;
    }

    let mut warnings = Vec::new();
    if let Some(warning) = layout.search_path_warning() {
        warnings.push(warning);
    }
    let version_py = read_version_py(&main_wheel.wheel, layout.root)?;
    if let Some(warning) = debug_mismatch_warning(&version_py, options) {
        warnings.push(warning);
    }
    let git_version = find_assigned_value(&version_py, "git_version").filter(|value| is_git_revision(value));
    let build_hash = options.build_hash.or(git_version);
    if build_hash.is_none() {
        warnings.push("no version.py states `git_version`, so build-hash says `unknown`".to_owned());
    }

    let mut writer = WheelWriter::new(date);
    for (path, file) in &layout.files {
        writer.add(format!("lib{name}/{path}"), FileSource::Copied(file.wheel, file.entry));
    }
    let one_line_file = |line: &str| FileSource::Bytes(format!("{line}\n").into_bytes());
    writer.add(format!("lib{name}/build-version"), one_line_file(&version));
    writer.add(format!("lib{name}/build-hash"), one_line_file(build_hash.unwrap_or("unknown")));

    let debug_suffix = if options.is_debug { "-debug" } else { "" };
    let stem = format!("lib{name}-{}{debug_suffix}", platform_suffix(&platform));
    Ok(BuiltArchive {
        archive: writer.write_plain_zip(out_dir, &format!("{stem}-{version}.zip"), check_cancelled)?,
        latest_name: format!("{stem}-latest.zip"),
        missing_libraries: layout.missing_libraries(),
        warnings,
    })
}

/// Whether `text` looks like the full or abbreviated hash of a git commit.
pub fn is_git_revision(text: &str) -> bool {
    (4..=64).contains(&text.len()) && text.chars().all(|character| character.is_ascii_hexdigit())
}

/// The name and version become parts of paths, so both must be valid.
fn validated_name_and_version(input: &InputWheel) -> Result<(String, String), Failure> {
    let inspection = &input.inspection;
    let name = inspection
        .name
        .as_deref()
        .filter(|name| !name.is_empty() && name.chars().all(text::is_package_name_char));
    let version = inspection.version.as_deref().and_then(|version| version.parse::<Version>().ok());
    let (Some(name), Some(version)) = (name, version) else {
        let problem = format!("has no valid name and version in {}", input.wheel.dist_info());
        return Err(input.bad_input(&problem, "Build it again, with a valid name and version."));
    };

    // torch's archive is always called libtorch, even if its wheel has been renamed.
    let is_torch = input.wheel.entry("torch/version.py").is_some() && inspection.contains_torch();
    let name = if is_torch { "torch" } else { name };
    Ok((name.to_owned(), version.to_string()))
}

/// The part of the archive's name that says which platform it is for, as PyTorch spells it.
///
/// Any CPU other than the usual one is named, so that the archives for different CPUs can share a folder.
fn platform_suffix(platform: &Platform) -> String {
    let machine = platform.machine.replace(|character| !text::is_package_name_char(character), "_");
    match (platform.os, platform.machine) {
        (Os::Linux, "x86_64") => "shared-with-deps".to_owned(),
        (Os::Linux, _) => format!("{machine}-shared-with-deps"),
        (Os::Windows, "amd64") => "win-shared-with-deps".to_owned(),
        (Os::Windows, _) => format!("win-{machine}-shared-with-deps"),
        (Os::Macos, _) => format!("macos-{machine}"),
    }
}

/// Reads `version.py` in the wheel's folder `root`. Returns an empty string if there is no such file.
fn read_version_py(wheel: &Wheel, root: &str) -> Result<String, Failure> {
    let Some(entry) = wheel.entry(&format!("{root}version.py")) else { return Ok(String::new()) };
    let content =
        wheel.read_to_vec(entry, MAX_VERSION_PY_BYTES).map_err(|error| wheel.read_failure(error))?;
    Ok(text::decode(&content))
}

/// Warns if `version.py` and the archive's name disagree on whether this is a debug build.
fn debug_mismatch_warning(version_py: &str, options: &ArchiveOptions) -> Option<String> {
    let stated = find_assigned_value(version_py, "debug")?;
    let named_as = match stated {
        "True" if !options.is_debug => "release",
        "False" if options.is_debug => "debug",
        _ => return None,
    };
    Some(format!("the archive is named as a {named_as} build, but its version.py says `debug = {stated}`"))
}

/// Finds the literal in a line of Python such as `variable = 'value'` or `variable:
/// str = "value"  # comment`.
fn find_assigned_value<'a>(python_code: &'a str, variable: &str) -> Option<&'a str> {
    for line in python_code.lines() {
        let without_comment = line.split('#').next().unwrap_or_default();
        let Some((target, value)) = without_comment.split_once('=') else { continue };
        let without_annotation = target.split(':').next().unwrap_or_default();
        if without_annotation.trim_end() == variable {
            return Some(value.trim().trim_matches(['\'', '"']));
        }
    }
    None
}
