//! Reads the kernel packs of ROCm's split builds.
//!
//! A split build moves a library's code objects into `.kpack` files. It leaves a *reference* section in the
//! library that says where to find them.

use std::{collections::BTreeMap, io::BufReader};

use anyhow::{Context, Result, ensure};
use gpuwheel_model::{
    Arch,
    size::{MIB, human},
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{device_code::DeviceCode, file_slice::FileSlice};

const MAX_MESSAGEPACK_BYTES: u64 = 16 * MIB;
const MAX_MESSAGEPACK_DEPTH: usize = 16;

/// The content of a library's reference section.
#[derive(Deserialize)]
struct Reference {
    kpack_search_paths: Vec<String>,
}

/// The table of contents at the end of a pack.
#[derive(Deserialize)]
struct Contents {
    /// The code objects, by library and then by target.
    toc: BTreeMap<String, BTreeMap<String, Entry>>,
}

/// One code object in the table of contents.
#[derive(Deserialize)]
struct Entry {
    /// The size before compression.
    original_size: Option<u64>,
}

/// Whether `prefix` is the start of a pack.
pub(crate) fn has_magic(prefix: &[u8]) -> bool {
    // The version after the magic contains zero bytes, which rules out a text that starts with `KPAK`.
    matches!(prefix, [b'K', b'P', b'A', b'K', _, 0, 0, 0, ..])
}

/// Whether the section called `name` says where a library's packs are.
pub(crate) fn is_reference_section(name: &str) -> bool {
    [".rocm_kpack_ref", ".kpackrf"].contains(&name)
}

/// Reads the paths at which a library looks for its packs. They are relative to the library's folder.
pub(crate) fn read_search_paths(reference_section: FileSlice) -> Result<Vec<String>> {
    Ok(decode_messagepack::<Reference>(reference_section)?.kpack_search_paths)
}

/// Adds a pack to `code`. This reads only the table of contents, and assumes that every code
/// object has kernels.
pub(crate) fn read(pack: FileSlice, code: &mut DeviceCode) -> Result<()> {
    let contents_offset = pack.read_uint_at::<8>(8)?;
    let contents: Contents = decode_messagepack(pack.skip(contents_offset)?)?;

    let mut decompressed_code = DeviceCode::default();
    for (target, entry) in contents.toc.into_values().flatten() {
        if let Ok(gfx) = target.parse() {
            decompressed_code.add(Arch::Rocm(gfx), entry.original_size.unwrap_or(1), true);
        }
    }

    // The compressed code fills the pack up to the table of contents.
    code.add_compressed(decompressed_code, contents_offset);
    Ok(())
}

fn decode_messagepack<T: DeserializeOwned>(input: FileSlice) -> Result<T> {
    ensure!(
        input.size <= MAX_MESSAGEPACK_BYTES,
        "its list of packed kernels is over {}",
        human(MAX_MESSAGEPACK_BYTES)
    );
    let mut decoder = rmp_serde::Deserializer::new(BufReader::new(input));
    decoder.set_max_depth(MAX_MESSAGEPACK_DEPTH);
    T::deserialize(&mut decoder).context("its list of packed kernels cannot be read")
}
