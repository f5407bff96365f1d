//! A changed copy of a wheel. Files that do not change are not recompressed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use camino::Utf8Path;
use gpuwheel_model::{Cause, Failure, Renaming, text};

use crate::{
    Component, Date, KeepGoing, Sbom, Source, Wheel, Writer, Written, entry_path,
    file_name::{self, MAX_FILE_NAME_BYTES, Tags},
    headers::Headers,
    metadata, record,
    sbom::SBOM_PATH,
};

#[derive(Default)]
pub struct Changes {
    pub renaming: Renaming,
    /// Each replaces the requirements on its name that belong to no extra.
    pub requirements: BTreeSet<String>,
    /// Added, or put in another's place, by its path in the input.
    pub files: BTreeMap<String, Source<'static>>,
    /// For the bill of materials.
    pub components: Vec<Component>,
    /// Notes there that the build used `-march=native`.
    pub is_for_one_cpu: bool,
    pub copying: Copying,
}

/// How much of the input is relied on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Copying {
    /// Its compression and its RECORD, so that nothing is unpacked.
    #[default]
    Trusting,
    /// Its compression.
    Hashing,
    /// Only its files' contents.
    Repacking,
}

#[derive(Debug)]
pub struct Rewritten {
    pub wheel: Written,
    pub warnings: Vec<String>,
}

/// What the new wheel is called, and its new METADATA and WHEEL.
struct Identity {
    name: String,
    version: String,
    old_name: String,
    /// How `.dist-info` and `.data` begin.
    stem: String,
    file_name: String,
    files: BTreeMap<&'static str, Vec<u8>>,
    warnings: Vec<String>,
}

/// Writes the new wheel into `out`.
pub fn rewrite(
    input: &Utf8Path,
    changes: Changes,
    out: &Utf8Path,
    date: Date,
    keep_going: KeepGoing,
) -> Result<Rewritten> {
    let is_trusting = changes.copying == Copying::Trusting;
    let wheel = if is_trusting { Wheel::open(input)?.with_record() } else { Wheel::open(input) }?;
    let Identity { name, version, old_name, stem, file_name, files: mut in_dist_info, mut warnings } =
        identity(&wheel, &changes).map_err(|error| wheel.unreadable(error))?;
    if file_name.len() > MAX_FILE_NAME_BYTES {
        let message = format!("the name {file_name} is longer than {MAX_FILE_NAME_BYTES} bytes");
        bail!(Failure::new(Cause::BadInput, message, "Give a shorter name, version or list of tags."));
    }
    if let Some(mut sbom) = Sbom::of(&wheel)?.or((!changes.components.is_empty()).then(Sbom::default)) {
        changes.components.iter().for_each(|component| sbom.add(component));
        sbom.is_for_one_cpu |= changes.is_for_one_cpu;
        in_dist_info.insert(SBOM_PATH, sbom.document(&name, &version));
    }

    let (mut files, mut unrecorded): (BTreeMap<_, Source>, _) = (changes.files, Vec::new());
    files.extend(
        in_dist_info
            .into_iter()
            .map(|(name, it)| (format!("{}/{name}", wheel.dist_info()), Source::Bytes(it))),
    );
    for entry in
        wheel.entries().iter().filter(|it| !record::is_record_or_signature(wheel.dist_info(), &it.path))
    {
        files.entry(entry.path.clone()).or_insert_with(|| {
            unrecorded.extend((is_trusting && entry.recorded_sha256.is_none()).then_some(&entry.path));
            if changes.copying == Copying::Repacking {
                Source::Repacked(&wheel, entry)
            } else {
                Source::Entry(&wheel, entry)
            }
        });
    }
    let mut writer = Writer::new(date);
    for (path, source) in files {
        let path = match entry_path::split_top(&path) {
            (top, rest) if top == wheel.dist_info() => format!("{stem}.dist-info/{rest}"),
            (top, rest) if is_data_folder(top, &wheel, &old_name) => format!("{stem}.data/{rest}"),
            // `<old>.libs` among them, since the binaries' search paths name it.
            _ => path,
        };
        writer.add(path, source);
    }
    warnings.extend(unrecorded.first().map(|first| {
        let files = text::count(unrecorded.len(), "file");
        format!("RECORD lacked the right size or a SHA-256 for {files}, such as {first}; it has them now")
    }));
    Ok(Rewritten { wheel: writer.write(out, &file_name, keep_going)?, warnings })
}

fn identity(wheel: &Wheel, changes: &Changes) -> Result<Identity> {
    let Changes { renaming, requirements, .. } = changes;
    if renaming.is_empty() && requirements.is_empty() {
        let stem = wheel.stem().to_owned();
        let (name, version) = wheel.name_and_version();
        let (name, version) = (text::normalize_name(name), version.to_owned());
        let file_name = wheel.path().file_name().unwrap_or_default().to_owned();
        return Ok(Identity {
            old_name: name.clone(),
            name,
            version,
            stem,
            file_name,
            files: [].into(),
            warnings: Vec::new(),
        });
    }
    let mut wheel_file = wheel.wheel_file()?;
    // Installers go by the file name's tags, and WHEEL's are often older.
    let (version, mut tags) = match wheel.path().file_name().and_then(file_name::parse) {
        Some((version, tags)) => (Some(version), tags),
        None => (None, Tags::from_wheel_file(&Headers::new(&wheel_file))?),
    };
    if tags.sets[2] == "any" && renaming.tags[2].as_ref().is_some_and(|new| new != "any") {
        wheel_file = Headers::new(&wheel_file)
            .with_values(|it| Ok(it.is("Root-Is-Purelib").then(|| "false".to_owned())))?;
    }
    for (set, new) in tags.sets.iter_mut().zip(&renaming.tags) {
        new.iter().for_each(|new| set.clone_from(new));
    }
    let content = metadata::require(&wheel.metadata()?, requirements).context("in its METADATA")?;
    let metadata::Renamed { content, old_name, name, version, unmatched } =
        metadata::rename(&content, version, renaming).context("in its METADATA")?;
    let mut files = BTreeMap::from([("METADATA", content)]);
    if renaming.tags.iter().any(Option::is_some) {
        files.insert("WHEEL", Headers::new(&wheel_file).with_only("Tag", &tags.expanded()));
    }
    let warning = |name| format!("{old_name} does not require {name}, so that dependency was not renamed");
    let (stem, warnings) = (file_name::stem(&name, &version), unmatched.iter().map(warning).collect());
    Ok(Identity {
        name,
        version: version.to_string(),
        old_name,
        file_name: tags.file_name(&stem),
        stem,
        files,
        warnings,
    })
}

/// Backends have spelt `.data` differently from `.dist-info`.
fn is_data_folder(folder: &str, wheel: &Wheel, normalised_name: &str) -> bool {
    folder.strip_suffix(".data").is_some_and(|stem| {
        wheel.dist_info().strip_suffix(".dist-info") == Some(stem)
            || stem.rsplit_once('-').is_some_and(|(name, _)| text::normalize_name(name) == normalised_name)
    })
}
