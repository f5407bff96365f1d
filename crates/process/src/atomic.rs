//! Atomic writes: other processes see either the complete new file or no change at all.

use std::io::{self, Write};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use tempfile::NamedTempFile;

/// Returns a builder for temporary files that get an ordinary file's permissions.
/// By default, only its owner could read a temporary file.
pub fn shareable_temp_file<'a>() -> tempfile::Builder<'a, 'a> {
    #[cfg_attr(windows, expect(unused_mut))]
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    builder
}

/// Creates or replaces the file at `path`, and creates its folder if necessary.
pub fn write_atomically(path: &Utf8Path, content: &[u8]) -> Result<()> {
    replace_file(path, |temp_file| temp_file.write_all(content))
}

/// Creates the file at `path` and returns true. If the file exists, leaves it alone and returns false.
pub fn write_if_absent(path: &Utf8Path, content: &[u8]) -> Result<bool> {
    let temp_file = write_temp_file_beside(path, |temp_file| temp_file.write_all(content))?;
    match temp_file.persist_noclobber(path) {
        Ok(_) => Ok(true),
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(failure) => Err(failure.error).with_context(|| cannot_write(path)),
    }
}

/// Copies a file. The copy gets ordinary permissions, so that a web server can read it even if the
/// original is private.
pub fn copy_atomically(from: &Utf8Path, to: &Utf8Path) -> Result<()> {
    let mut original = fs_err::File::open(from)?.into_file();
    replace_file(to, |temp_file| {
        io::copy(&mut original, temp_file.as_file_mut())?;
        Ok(())
    })
}

/// Moves `file` into `dir` and returns its new path. The file keeps its name and permissions.
///
/// If the file cannot be renamed, as when `dir` is on another volume, it is copied and the original stays.
pub fn move_into(file: &Utf8Path, dir: &Utf8Path) -> Result<Utf8PathBuf> {
    fs_err::create_dir_all(dir)?;
    let destination = dir.join(file.file_name().unwrap_or_default());
    if std::fs::rename(file, &destination).is_err() {
        replace_file(&destination, |temp_file| {
            fs_err::copy(file, temp_file.path())?;
            Ok(())
        })?;
    }
    Ok(destination)
}

/// Fills a temporary file with `write_content`, and then renames it to `path`.
fn replace_file(
    path: &Utf8Path,
    write_content: impl FnOnce(&mut NamedTempFile) -> io::Result<()>,
) -> Result<()> {
    let temp_file = write_temp_file_beside(path, write_content)?;
    temp_file.persist(path).map_err(|failure| failure.error).with_context(|| cannot_write(path))?;
    Ok(())
}

/// The temporary file goes beside `path`, because a rename is atomic only within one volume.
fn write_temp_file_beside(
    path: &Utf8Path,
    write_content: impl FnOnce(&mut NamedTempFile) -> io::Result<()>,
) -> Result<NamedTempFile> {
    let dir = path.parent().unwrap_or(path);
    fs_err::create_dir_all(dir)?;

    let mut temp_file =
        shareable_temp_file().prefix(".gpuwheel-").tempfile_in(dir).with_context(|| cannot_write(path))?;
    write_content(&mut temp_file).with_context(|| cannot_write(path))?;
    Ok(temp_file)
}

fn cannot_write(path: &Utf8Path) -> String {
    format!("cannot write {path}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_or_failed_write_leaves_the_folder_unchanged() {
        let dir = tempfile::tempdir().unwrap();
        let path = Utf8PathBuf::try_from(dir.path().join("file")).unwrap();
        assert!(write_if_absent(&path, b"first").unwrap());

        assert!(!write_if_absent(&path, b"second").unwrap());
        let failed_write = replace_file(&path, |temp_file| {
            temp_file.write_all(b"half")?;
            Err(io::Error::other("full"))
        });
        assert!(failed_write.is_err());

        assert_eq!(fs_err::read(&path).unwrap(), b"first");
        assert_eq!(fs_err::read_dir(dir.path()).unwrap().count(), 1);
    }
}
