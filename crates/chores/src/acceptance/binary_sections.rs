//! Takes HIP and SYCL device code out of a binary with outside tools, independently of gpuwheel's reader.

use std::collections::BTreeSet;

use anyhow::Result;
use camino::Utf8Path;
use xshell::{Shell, cmd};

/// The first bytes of a SPIR-V module, which is SYCL's portable device code.
pub(super) const SPIRV_MAGIC: &[u8] = b"\x03\x02\x23\x07";
/// The first bytes of an `ar` archive, in which Intel's compiler packs code that is compiled ahead of time.
pub(super) const AR_MAGIC: &[u8] = b"!<arch>";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// Each SYCL device image begins at a multiple of this within its section.
pub(super) const SYCL_IMAGE_ALIGNMENT: usize = 16;

/// Returns the content of the sections that match `name_pattern`, which is empty if there are none.
pub(super) fn read_section(shell: &Shell, binary: &Utf8Path, name_pattern: &str) -> Result<Vec<u8>> {
    let temp_file = tempfile::NamedTempFile::new()?.into_temp_path();
    let output = temp_file.as_os_str();
    cmd!(shell, "objcopy --output-target=binary --only-section={name_pattern} {binary} {output}")
        .quiet()
        .run()?;
    Ok(fs_err::read(output)?)
}

/// Splits `section` before each of `magics` that stands at a multiple of `alignment`.
///
/// Each piece keeps the padding that follows it. The bytes before the first magic are dropped.
pub(super) fn split_at_magics<'a>(section: &'a [u8], magics: &[&[u8]], alignment: usize) -> Vec<&'a [u8]> {
    let has_magic_at = |offset: &usize| magics.iter().any(|magic| section[*offset..].starts_with(magic));
    let mut boundaries: Vec<usize> = (0..section.len()).step_by(alignment).filter(has_magic_at).collect();
    boundaries.push(section.len());

    boundaries.array_windows().map(|&[start, end]| &section[start..end]).collect()
}

/// Decompresses each Zstandard frame in a SYCL section.
pub(super) fn decompress_zstd_frames(shell: &Shell, section: &[u8]) -> Result<Vec<Vec<u8>>> {
    let mut images = Vec::new();
    for frame in split_at_magics(section, &[ZSTD_MAGIC], SYCL_IMAGE_ALIGNMENT) {
        // zstd decompresses the frame and then fails on the padding after it.
        let zstd = cmd!(shell, "zstd --decompress --stdout").stdin(frame).ignore_status().quiet();
        images.push(zstd.output()?.stdout);
    }
    Ok(images)
}

/// Parses the output of `clang-offload-bundler --list`, whose lines are like `hipv4-amdgcn-amd-amdhsa--gfx90a`.
pub(super) fn amd_targets_in_listing(listing: &str) -> BTreeSet<String> {
    listing
        .lines()
        .filter_map(|line| line.split_once("amdhsa--"))
        .map(|(_, target)| target.to_owned())
        .collect()
}
