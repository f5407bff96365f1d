//! Finds where two wheels differ: in which files, and for a binary, in which sections.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    ops::Range,
};

use anyhow::Context;
use camino::Utf8Path;
use gpuwheel_model::{Result, digest};
use serde::Serialize;

use crate::{
    binary::{Binary, BinaryFormat, Section, read_file_prefix},
    reader::{Wheel, WheelEntry},
    record,
};

const CHUNK_BYTES: u64 = 256 * 1024;
/// How far to look for printable text on each side of the first differing byte.
const CONTEXT_BYTES: u64 = 100;
/// A shorter run of printable bytes is probably not text, and is not quoted.
const MIN_QUOTED_BYTES: usize = 6;

/// One way in which two wheels differ.
#[derive(Debug, Serialize)]
pub struct Difference {
    /// The file that differs. It is `None` if all files are equal and only the ZIP archives differ.
    pub path: Option<String>,
    /// The section that differs, if the file is a binary.
    pub section: Option<String>,
    /// A description for the user, such as "only in the first".
    pub detail: String,
}

impl Difference {
    fn in_file(path: &str, detail: impl Into<String>) -> Self {
        Self { path: Some(path.to_owned()), section: None, detail: detail.into() }
    }
}

/// Compares two wheels. The result is empty only if they are identical byte for byte.
pub fn diff(first_path: &Utf8Path, second_path: &Utf8Path) -> Result<Vec<Difference>> {
    let first = Wheel::open(first_path)?;
    let second = Wheel::open(second_path)?;
    let first_entries = entries_by_path(&first);
    let second_entries = entries_by_path(&second);
    let all_paths: BTreeSet<&str> = first_entries.keys().chain(second_entries.keys()).copied().collect();

    let mut differences = Vec::new();
    let mut record_differences = Vec::new();
    for path in all_paths {
        let file_differences = match (first_entries.get(path), second_entries.get(path)) {
            (Some(first_entry), Some(second_entry)) => {
                compare_files(&first, first_entry, &second, second_entry)?
            }
            (Some(_), None) => vec![Difference::in_file(path, "only in the first")],
            (None, _) => vec![Difference::in_file(path, "only in the second")],
        };
        if record::is_record_or_signature(first.dist_info(), path) {
            record_differences.extend(file_differences);
        } else {
            differences.extend(file_differences);
        }
    }

    // RECORD differs whenever another file does, so it is reported only if nothing else is.
    if differences.is_empty() {
        differences = record_differences;
    }
    if differences.is_empty() && digest::of_file(first_path)? != digest::of_file(second_path)? {
        let detail = describe_archive_difference(&first, &second).to_owned();
        differences.push(Difference { path: None, section: None, detail });
    }
    Ok(differences)
}

fn entries_by_path(wheel: &Wheel) -> BTreeMap<&str, &WheelEntry> {
    wheel.entries().iter().map(|entry| (entry.path.as_str(), entry)).collect()
}

/// Explains why two wheels with the same files are not identical.
fn describe_archive_difference(first: &Wheel, second: &Wheel) -> &'static str {
    let entry_pairs = || first.entries().iter().zip(second.entries());
    if entry_pairs().any(|(left, right)| left.path != right.path) {
        "the same files are in another order"
    } else if entry_pairs().any(|(left, right)| left.storage.compressed_size != right.storage.compressed_size)
    {
        "the same files are compressed differently"
    } else {
        "the same files have other dates or attributes"
    }
}

/// Compares two files with the same path. Returns a difference for each section, or one for the whole file.
fn compare_files(
    first_wheel: &Wheel,
    first_entry: &WheelEntry,
    second_wheel: &Wheel,
    second_entry: &WheelEntry,
) -> Result<Vec<Difference>> {
    let path = &first_entry.path;
    if first_entry.has_same_content(second_entry) {
        if first_entry.is_executable == second_entry.is_executable {
            return Ok(Vec::new());
        }
        return Ok(vec![Difference::in_file(path, "only one is executable")]);
    }

    let first = UnpackedFile::new(first_wheel, first_entry)?;
    let second = UnpackedFile::new(second_wheel, second_entry)?;
    let section_names: BTreeSet<&String> = first.sections.keys().chain(second.sections.keys()).collect();

    let mut differences = Vec::new();
    for name in section_names {
        let detail = match (first.section(name), second.section(name)) {
            (Some(first_section), Some(second_section)) => {
                describe_difference(&first_section, &second_section)?
            }
            _ => Some("only one has this section".to_owned()),
        };
        if let Some(detail) = detail {
            differences.push(Difference { path: Some(path.clone()), section: Some(name.clone()), detail });
        }
    }
    if differences.is_empty()
        && let Some(detail) = describe_difference(&first.content(), &second.content())?
    {
        differences.push(Difference::in_file(path, detail));
    }

    // Put the build ID last. It changes whenever anything else does, so it explains nothing.
    differences
        .sort_by_key(|difference| difference.section.as_ref().is_some_and(|name| name.contains("build-id")));
    Ok(differences)
}

/// A file of a wheel, unpacked into a temporary file.
struct UnpackedFile {
    file: File,
    size: u64,
    /// The range of each section by its name. This is empty unless the file is a readable binary.
    sections: BTreeMap<String, Range<u64>>,
}

impl UnpackedFile {
    fn new(wheel: &Wheel, entry: &WheelEntry) -> Result<Self> {
        let mut file = tempfile::tempfile().context("cannot create a temporary file")?;
        let mut content = BufReader::with_capacity(CHUNK_BYTES as usize, wheel.read(entry));
        io::copy(&mut content, &mut file)
            .with_context(|| format!("{} is damaged", entry.path))
            .map_err(|error| wheel.read_failure(error))?;
        file.rewind()?;

        // A binary whose headers cannot be read gets no sections, and so is compared as a whole.
        let mut sections = BTreeMap::new();
        if let Some(format) = BinaryFormat::detect(&entry.path, &read_file_prefix(&mut file)?)
            && let Ok(Some((_, binary_sections))) = Binary::read_headers(&entry.path, format, &file)
        {
            for Section { mut name, range } in binary_sections {
                // A universal binary repeats each name for every CPU. Apostrophes keep the copies apart.
                while sections.contains_key(&name) {
                    name += "'";
                }
                sections.insert(name, range);
            }
        }
        Ok(Self { file, size: entry.size(), sections })
    }

    fn section(&self, name: &str) -> Option<Region<'_>> {
        Some(Region { file: &self.file, range: self.sections.get(name)?.clone() })
    }

    fn content(&self) -> Region<'_> {
        Region { file: &self.file, range: 0..self.size }
    }
}

/// A range of a file to compare. In a damaged binary, it may extend past the end of the file.
struct Region<'a> {
    file: &'a File,
    range: Range<u64>,
}

impl Region<'_> {
    fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Reads up to `max_bytes` at `offset` from the start of the region.
    fn read_at(&self, offset: u64, max_bytes: u64) -> Result<Vec<u8>> {
        let start = self.range.start.saturating_add(offset);
        let length = max_bytes.min(self.range.end.saturating_sub(start));

        let mut file = self.file;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The run of printable characters that contains `offset` or ends there.
    fn text_around(&self, offset: u64) -> Result<String> {
        let bytes_before = offset.min(CONTEXT_BYTES);
        let context = self.read_at(offset - bytes_before, bytes_before + CONTEXT_BYTES)?;
        let (before, after) = context.split_at(context.len().min(bytes_before as usize));

        let is_printable = |byte: &&u8| (b' '..=b'~').contains(*byte);
        let text_start = before.len() - before.iter().rev().take_while(is_printable).count();
        let text_end = before.len() + after.iter().take_while(is_printable).count();
        Ok(String::from_utf8_lossy(&context[text_start..text_end]).into_owned())
    }
}

/// Says where two regions first differ, and quotes any text there. Returns `None` if they are equal.
fn describe_difference(first: &Region, second: &Region) -> Result<Option<String>> {
    let Some(offset) = find_first_difference(first, second)? else { return Ok(None) };

    let mut description = String::new();
    if first.size() != second.size() {
        description += &format!("{} against {} bytes; ", first.size(), second.size());
    }
    description += &format!("from byte {offset}");

    let first_text = first.text_around(offset)?;
    let second_text = second.text_around(offset)?;
    if first_text.len().min(second_text.len()) >= MIN_QUOTED_BYTES {
        description += &format!(": `{first_text}` against `{second_text}`");
    }
    Ok(Some(description))
}

fn find_first_difference(first: &Region, second: &Region) -> Result<Option<u64>> {
    let mut offset = 0;
    loop {
        let first_chunk = first.read_at(offset, CHUNK_BYTES)?;
        let second_chunk = second.read_at(offset, CHUNK_BYTES)?;
        if first_chunk != second_chunk {
            let equal_bytes =
                first_chunk.iter().zip(&second_chunk).take_while(|(left, right)| left == right).count();
            return Ok(Some(offset + equal_bytes as u64));
        }
        if first_chunk.is_empty() {
            return Ok(None);
        }
        offset += CHUNK_BYTES;
    }
}
