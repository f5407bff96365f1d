//! Clang's offload bundles, plain and compressed: one entry for each target.

use anyhow::{Context, Result, bail, ensure};
use gpuwheel_model::rocm::Gfx;

use super::code_object;
use crate::{
    Arch,
    device_code::DeviceCode,
    span::Span,
    unpack::{Method, Unpacker},
};

pub(crate) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const MAX_ENTRIES: u64 = 1024;
const MAX_ID_BYTES: u64 = 1024;

pub(crate) fn begins(head: &[u8]) -> bool {
    head.starts_with(MAGIC) || is_compressed(head)
}

fn is_compressed(head: &[u8]) -> bool {
    matches!(head, [b'C', b'C', b'O', b'B', _, 0, ..])
}

/// Reads the bundles that fill `span`: a linked library has one for each source file.
pub(crate) fn read_all(
    mut span: Span,
    unpacker: &mut Unpacker,
    mut visit: impl FnMut(DeviceCode),
) -> Result<()> {
    while let Some(bundle) = span.past_padding()? {
        let mut code = DeviceCode::default();
        span = bundle.after(read(bundle, unpacker, &mut code)?)?;
        visit(code);
    }
    Ok(())
}

/// Returns the length of the bundle that `span` begins with.
pub(crate) fn read(span: Span, unpacker: &mut Unpacker, code: &mut DeviceCode) -> Result<u64> {
    if !is_compressed(&span.head(8)?) {
        return read_plain(span, code);
    }
    // Each header ends with eight bytes of a hash.
    let (header, total, plain_size) = match span.number::<2>(4)? {
        1 => (20, None, span.number::<4>(8)?),
        2 => (24, Some(span.number::<4>(8)?), span.number::<4>(12)?),
        3 => (32, Some(span.number::<8>(8)?), span.number::<8>(16)?),
        version => bail!("its compressed bundle has the unknown version {version}"),
    };
    let method = match span.number::<2>(6)? {
        0 => Method::Zlib,
        1 => Method::Zstd,
        method => bail!("its bundle is compressed by the unknown method {method}"),
    };
    let (plain, stored) =
        unpacker.unpack(method, span.part(0, total.unwrap_or(span.size))?.after(header)?)?;
    ensure!(plain.size == plain_size, "its bundle unpacks to {} bytes, not {plain_size}", plain.size);
    let mut unpacked = DeviceCode::default();
    read_plain(plain, &mut unpacked)?;
    code.add_packed(unpacked, stored);
    Ok(total.unwrap_or(header + stored))
}

pub(crate) fn read_plain(span: Span, code: &mut DeviceCode) -> Result<u64> {
    ensure!(span.head(24)? == MAGIC, "its HIP code is not an offload bundle");
    let (count, mut row, mut end) = (span.number::<8>(24)?, 32, 0);
    ensure!(count <= MAX_ENTRIES, "its bundle has more than {MAX_ENTRIES} entries");
    let mut unclaimed = span.size;
    for _ in 0..count {
        let (offset, size) = (span.number::<8>(row)?, span.number::<8>(row + 8)?);
        let (entry, id) = (span.part(offset, size)?, span.part(row + 24, span.number::<8>(row + 16)?)?);
        ensure!(id.size <= MAX_ID_BYTES, "a target in its bundle has too long a name");
        unclaimed = unclaimed.checked_sub(size).context("the entries of its bundle overlap")?;
        if let Some(gfx) = target(&String::from_utf8_lossy(&id.head(id.size)?)) {
            code.add(Arch::Rocm(gfx), size, code_object::has_kernels(entry)?);
        }
        (row, end) = (row + 24 + id.size, end.max(offset + size));
    }
    Ok(end.max(row))
}

/// The end of an ID such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`. The host's entry has none.
fn target(id: &str) -> Option<Gfx> {
    let start = id.find("-gfx").or_else(|| id.find("-amdgcnspirv"))?;
    id[start + 1..].parse().ok()
}
