//! Reads clang's offload bundles, compressed or not. A bundle has one entry for each target.

use anyhow::{Context, Result, bail, ensure};
use gpuwheel_model::{Arch, rocm::GfxTarget};

use super::code_object;
use crate::{
    device_code::{
        DeviceCode,
        decompress::{CompressionMethod, Decompressed, Decompressor},
    },
    file_slice::FileSlice,
};

/// The start of an uncompressed bundle.
pub(crate) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
/// The magic and the number of entries.
const HEADER_BYTES: u64 = 32;
/// An entry's offset, its size, and the length of its ID. The ID follows.
const ENTRY_HEADER_BYTES: u64 = 24;
const MAX_ENTRIES: u64 = 1024;
const MAX_ID_BYTES: u64 = 1024;

/// Whether `prefix` is the start of a bundle, compressed or not.
pub(crate) fn has_magic(prefix: &[u8]) -> bool {
    prefix.starts_with(MAGIC) || has_compressed_magic(prefix)
}

fn has_compressed_magic(prefix: &[u8]) -> bool {
    matches!(prefix, [b'C', b'C', b'O', b'B', _, 0, ..])
}

/// Calls `visit` with the code of each bundle in `input`. A linked library has one bundle per source file.
pub(crate) fn visit_bundles(
    mut input: FileSlice,
    decompressor: &mut Decompressor,
    mut visit: impl FnMut(DeviceCode),
) -> Result<()> {
    while let Some(bundle) = input.skip_padding()? {
        let mut code = DeviceCode::default();
        let bundle_size = read(bundle, decompressor, &mut code)?;
        input = bundle.skip(bundle_size)?;
        visit(code);
    }
    Ok(())
}

/// Adds the bundle at the start of `input` to `code`, and returns the bundle's size.
pub(crate) fn read(input: FileSlice, decompressor: &mut Decompressor, code: &mut DeviceCode) -> Result<u64> {
    if !has_compressed_magic(&input.read_prefix(8)?) {
        return read_uncompressed(input, code);
    }

    let header = CompressedHeader::read(input)?;
    let stream = input.slice(0, header.bundle_size.unwrap_or(input.size))?.skip(header.header_size)?;
    let Decompressed { content, compressed_size } = decompressor.decompress(header.method, stream)?;
    ensure!(
        content.size == header.decompressed_size,
        "its bundle unpacks to {} bytes, not {}",
        content.size,
        header.decompressed_size
    );

    let mut decompressed_code = DeviceCode::default();
    read_uncompressed(content, &mut decompressed_code)?;
    code.add_compressed(decompressed_code, compressed_size);
    Ok(header.bundle_size.unwrap_or(header.header_size + compressed_size))
}

/// The header of a compressed bundle.
struct CompressedHeader {
    header_size: u64,
    /// The size of the header and the compressed stream together. Version 1 does not state it.
    bundle_size: Option<u64>,
    decompressed_size: u64,
    method: CompressionMethod,
}

impl CompressedHeader {
    fn read(bundle: FileSlice) -> Result<Self> {
        // In every version, eight bytes of a hash follow the sizes and end the header.
        let (header_size, bundle_size, decompressed_size) = match bundle.read_uint_at::<2>(4)? {
            1 => (20, None, bundle.read_uint_at::<4>(8)?),
            2 => (24, Some(bundle.read_uint_at::<4>(8)?), bundle.read_uint_at::<4>(12)?),
            3 => (32, Some(bundle.read_uint_at::<8>(8)?), bundle.read_uint_at::<8>(16)?),
            version => bail!("its compressed bundle has the unknown version {version}"),
        };
        let method = match bundle.read_uint_at::<2>(6)? {
            0 => CompressionMethod::Zlib,
            1 => CompressionMethod::Zstd,
            method => bail!("its bundle is compressed by the unknown method {method}"),
        };
        Ok(Self { header_size, bundle_size, decompressed_size, method })
    }
}

/// Adds the uncompressed bundle at the start of `input` to `code`, and returns the bundle's size.
pub(crate) fn read_uncompressed(input: FileSlice, code: &mut DeviceCode) -> Result<u64> {
    let magic_size = MAGIC.len() as u64;
    ensure!(input.read_prefix(magic_size)? == MAGIC, "its HIP code is not an offload bundle");
    let entry_count = input.read_uint_at::<8>(magic_size)?;
    ensure!(entry_count <= MAX_ENTRIES, "its bundle has more than {MAX_ENTRIES} entries");

    let mut header_offset = HEADER_BYTES;
    let mut content_end = 0;
    let mut unclaimed_bytes = input.size;
    for _ in 0..entry_count {
        let content_offset = input.read_uint_at::<8>(header_offset)?;
        let content_size = input.read_uint_at::<8>(header_offset + 8)?;
        let content = input.slice(content_offset, content_size)?;
        let id_size = input.read_uint_at::<8>(header_offset + 16)?;
        let id = input.slice(header_offset + ENTRY_HEADER_BYTES, id_size)?;
        ensure!(id_size <= MAX_ID_BYTES, "a target in its bundle has too long a name");
        unclaimed_bytes =
            unclaimed_bytes.checked_sub(content_size).context("the entries of its bundle overlap")?;

        if let Some(gfx) = parse_entry_target(&String::from_utf8_lossy(&id.read_prefix(id_size)?)) {
            code.add(Arch::Rocm(gfx), content_size, code_object::has_kernels(content)?);
        }
        header_offset += ENTRY_HEADER_BYTES + id_size;
        content_end = content_end.max(content_offset + content_size);
    }
    Ok(content_end.max(header_offset))
}

/// Parses the GPU at the end of an ID such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
///
/// Returns `None` for the entry of the host, which names no GPU.
fn parse_entry_target(id: &str) -> Option<GfxTarget> {
    let dash = id.find("-gfx").or_else(|| id.find("-amdgcnspirv"))?;
    id[dash + 1..].parse().ok()
}
