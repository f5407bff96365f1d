//! Packs the executable, the licences and the README into a `.tar.gz`, which Windows' `tar` can read too.

use std::env::consts::EXE_SUFFIX;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use flate2::{Compression, write::GzEncoder};

use super::{Document, VERSION, executable::Executable};

/// The date of every file: 1 January 1980, as in the wheel. tar warns about dates in 1970.
const MODIFICATION_TIME: u64 = 315_532_800;

/// Writes the archive into `dir`, and returns its path.
pub(super) fn write(executable: &Executable, documents: &[Document], dir: &Utf8Path) -> Result<Utf8PathBuf> {
    let top_folder = format!("gpuwheel-{VERSION}-{}", executable.triple);
    let path = dir.join(format!("{top_folder}.tar.gz"));
    let gzip = GzEncoder::new(fs_err::File::create(&path)?, Compression::default());
    let mut archive = tar::Builder::new(gzip);

    let binary = fs_err::read(&executable.path)?;
    let binary_name = format!("{top_folder}/gpuwheel{EXE_SUFFIX}");
    archive.append_data(&mut header(&binary, 0o755), binary_name, binary.as_slice())?;

    for document in documents {
        let content = document.text.as_bytes();
        let name = format!("{top_folder}/{}", document.file_name);
        archive.append_data(&mut header(content, 0o644), name, content)?;
    }

    archive.into_inner()?.finish()?;
    Ok(path)
}

/// Returns a header with a fixed date and owner, so that the archive is reproducible.
fn header(content: &[u8], mode: u32) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    header.set_mode(mode);
    header.set_mtime(MODIFICATION_TIME);
    header.set_uid(0);
    header.set_gid(0);
    header
}
