//! Caches a built prerequisite (a CMake project that the wheel's build needs) as an archive.
//!
//! Unlike the installed folder, the archive can be copied to another machine's cache.

use camino::{Utf8Path, Utf8PathBuf};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use gpuwheel_model::Result;

use crate::Provisioner;

impl Provisioner<'_> {
    /// Unpacks `PREFIX.tar.gz` into `prefix`, and returns the archive's path.
    ///
    /// If the archive does not exist yet, it is first made from what `install` puts in an empty folder.
    pub fn unpack_or_build(
        &self,
        prefix: &Utf8Path,
        mut install: impl FnMut(&Utf8Path) -> Result<()>,
    ) -> Result<Utf8PathBuf> {
        let archive = Utf8PathBuf::from(format!("{prefix}.tar.gz"));
        self.get_or_create_entry(prefix, || {
            if !archive.exists() {
                let staging_dir = prefix.join("staged");
                install(&staging_dir)?;
                write_archive(&staging_dir, &archive, prefix)?;
                fs_err::remove_dir_all(staging_dir)?;
            }

            let decoder = GzDecoder::new(fs_err::File::open(&archive)?);
            Ok(tar::Archive::new(decoder).unpack(prefix)?)
        })?;
        Ok(archive)
    }
}

/// Packs `content_dir` into `archive`. The file is written in `temp_dir`, and moved once it is complete.
fn write_archive(content_dir: &Utf8Path, archive: &Utf8Path, temp_dir: &Utf8Path) -> Result<()> {
    let temp_file = tempfile::NamedTempFile::new_in(temp_dir)?;
    let mut builder = tar::Builder::new(GzEncoder::new(temp_file, Compression::default()));
    builder.mode(tar::HeaderMode::Deterministic);
    builder.follow_symlinks(false);
    builder.append_dir_all("", content_dir)?;

    let temp_file = builder.into_inner()?.finish()?;
    temp_file.persist(archive)?;
    Ok(())
}
