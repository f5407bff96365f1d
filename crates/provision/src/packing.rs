//! Keeps a built prerequisite as an archive, which can move between machines.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};

use crate::Provisioner;

impl Provisioner<'_> {
    /// Fills `prefix` from the archive beside it. If there is none, `install` first makes its content in an empty folder.
    pub fn unpack_or_build(
        &self,
        prefix: &Utf8Path,
        mut install: impl FnMut(&Utf8Path) -> Result<()>,
    ) -> Result<Utf8PathBuf> {
        let archive = Utf8PathBuf::from(format!("{prefix}.tar.gz"));
        self.once(prefix, || {
            if !archive.exists() {
                let staged = prefix.join("staged");
                install(&staged)?;
                let file = tempfile::NamedTempFile::new_in(prefix)?;
                let mut builder = tar::Builder::new(GzEncoder::new(file, Compression::default()));
                builder.mode(tar::HeaderMode::Deterministic);
                builder.follow_symlinks(false);
                builder.append_dir_all("", &staged)?;
                builder.into_inner()?.finish()?.persist(&archive)?;
                fs_err::remove_dir_all(staged)?;
            }
            Ok(tar::Archive::new(GzDecoder::new(fs_err::File::open(&archive)?)).unpack(prefix)?)
        })?;
        Ok(archive)
    }
}
