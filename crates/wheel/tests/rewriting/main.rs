//! Tests for opening, writing and renaming wheels.
//!
//! They make the inputs and read the results with the `zip` crate, which shares no code with
//! the crate under test.

mod renaming;
mod structure;
mod writing;

use std::io::{Cursor, Read, Write};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Failure, Renaming, Result};
use gpuwheel_wheel::{BuildDate, RewrittenWheel, WheelChanges};
use sha2::{Digest, Sha256};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

/// The path and content of a file in an archive.
type TextFile<'a> = (&'a str, &'a str);

const FILE_NAME: &str = "old_name-1.0-py3-none-any.whl";
const RECORD_PATH: &str = "old_name-1.0.dist-info/RECORD";
const WHEEL_PATH: &str = "old_name-1.0.dist-info/WHEEL";
const WHEEL_CONTENT: &str = "Wheel-Version: 1.0\nTag: py3-none-any\n\n";
const WHEEL: TextFile = (WHEEL_PATH, WHEEL_CONTENT);
const METADATA: TextFile = ("old_name-1.0.dist-info/METADATA", "Name: old-name\nVersion: 1.0\n");

/// The hash of `content` as RECORD writes it.
fn record_hash(content: &str) -> String {
    format!("sha256={}", URL_SAFE_NO_PAD.encode(Sha256::digest(content)))
}

fn record_row(path: &str, content: &str) -> String {
    let csv_path =
        if path.contains([',', '"']) { format!("\"{}\"", path.replace('"', "\"\"")) } else { path.into() };
    format!("{csv_path},{},{}\n", record_hash(content), content.len())
}

/// A ZIP archive with exactly `files`. `options_for` chooses how to store the file with a given path.
fn zip_with_options(files: &[TextFile], options_for: impl Fn(&str) -> SimpleFileOptions) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, content) in files {
        archive.start_file(*path, options_for(path)).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A ZIP archive with exactly `files`.
fn zip_with(files: &[TextFile]) -> Vec<u8> {
    zip_with_options(files, |_| SimpleFileOptions::default())
}

/// A valid wheel with `files`, followed by METADATA, WHEEL and a correct RECORD.
fn wheel_with(files: &[TextFile]) -> Vec<u8> {
    let mut files = [files, &[METADATA, WHEEL]].concat();
    let record: String = files.iter().map(|(path, content)| record_row(path, content)).collect();
    files.push((RECORD_PATH, &record));
    zip_with(&files)
}

fn uncompressed() -> SimpleFileOptions {
    SimpleFileOptions::default().compression_method(CompressionMethod::Stored)
}

fn open_zip(path: &Utf8Path) -> ZipArchive<Cursor<Vec<u8>>> {
    ZipArchive::new(Cursor::new(fs_err::read(path).unwrap())).unwrap()
}

/// Returns the path and content of each file in a wheel except RECORD, in order.
///
/// Panics unless RECORD comes last and describes exactly those files.
fn read_verified_files(wheel_path: &Utf8Path) -> Vec<(String, String)> {
    let mut archive = open_zip(wheel_path);
    archive.validate_header_consistency().unwrap();

    let mut files = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).unwrap();
        let mut content = String::new();
        entry.read_to_string(&mut content).unwrap();
        files.push((entry.name().unwrap().into_owned(), content));
    }

    let (record_path, record) = files.pop().unwrap();
    let expected_rows: String = files.iter().map(|(path, content)| record_row(path, content)).collect();
    assert!(record_path.ends_with(".dist-info/RECORD"));
    assert_eq!(record, format!("{expected_rows}{record_path},,\n"));
    files
}

/// Changes only the wheel's name, to `New.Name`.
fn to_new_name() -> Renaming {
    Renaming { name: Some("New.Name".into()), ..Renaming::default() }
}

fn default_date() -> BuildDate {
    BuildDate::from_env_value(None).unwrap()
}

fn never_cancelled() -> Result<(), Failure> {
    Ok(())
}

/// A temporary folder for one test's input and output.
struct TestDir {
    path: Utf8PathBuf,
    /// A subfolder for the output. It does not exist until something is written there.
    out_dir: Utf8PathBuf,
    _delete_on_drop: tempfile::TempDir,
}

impl TestDir {
    fn new() -> Self {
        let temp_dir = tempfile::tempdir().unwrap();
        let path = Utf8Path::from_path(temp_dir.path()).unwrap().to_owned();
        Self { out_dir: path.join("out"), path, _delete_on_drop: temp_dir }
    }

    /// Returns the path of the new file.
    fn write_file(&self, name: &str, content: &[u8]) -> Utf8PathBuf {
        let path = self.path.join(name);
        fs_err::write(&path, content).unwrap();
        path
    }

    /// Saves `content` as the wheel `file_name`, and writes a renamed copy into the output folder.
    fn rename_wheel(&self, file_name: &str, content: &[u8], renaming: &Renaming) -> Result<RewrittenWheel> {
        let input = self.write_file(file_name, content);
        let changes = WheelChanges { renaming: renaming.clone(), ..WheelChanges::default() };
        gpuwheel_wheel::rewrite(&input, changes, &self.out_dir, default_date(), &never_cancelled)
    }

    fn has_output(&self) -> bool {
        self.out_dir.read_dir().is_ok_and(|mut entries| entries.next().is_some())
    }
}
