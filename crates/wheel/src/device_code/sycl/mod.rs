//! Reads SYCL's device images.
//! A binary has a section for each target, in which the images follow one another.
//!
//! The images are found by walking each section, because the index in `.tgtimg` is unusable. lld leaves its
//! addresses empty, and for a compressed image it gives the size after decompression.

pub(crate) mod zebin;

use anyhow::Result;
use gpuwheel_model::{Arch, xpu::Image};

use crate::{
    device_code::{
        DeviceCode,
        decompress::{CompressionMethod, Decompressed, Decompressor, ZSTD_MAGIC},
        fatbin, hip, spirv,
    },
    file_slice::FileSlice,
};

/// The linker starts each image at a multiple of this.
const IMAGE_ALIGNMENT: usize = 16;
const SEARCH_CHUNK_BYTES: u64 = 4096;
/// The length of the longest magic, which is that of an offload bundle.
const MAX_MAGIC_BYTES: u64 = 24;
const ELF_MAGIC: &[u8] = b"\x7fELF";
const BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";

/// What a section's name says about the images in it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ImageKind {
    /// The images were compiled ahead of time for Intel GPUs.
    AheadOfTime,
    /// The images may be of any kind.
    Any,
}

impl ImageKind {
    /// The kind of images in the section called `name`, or `None` if that section holds no SYCL images.
    pub(crate) fn of_section(name: &str) -> Option<Self> {
        // With `--offload-new-driver`, the name is just the target, without this prefix. Microsoft's linker
        // truncates names to eight bytes, which merges all sections with the prefix into `__CLANG_`.
        let target = name.trim_start_matches("__CLANG_OFFLOAD_BUNDLE__sycl-");
        match target.split('-').next()? {
            "spir64_gen" | "spir64_g" => Some(Self::AheadOfTime),
            "spir64" | "spirv64" | "amdgcn" | "__CLANG_" => Some(Self::Any),
            _ => None,
        }
    }
}

/// Adds the images in `section` to `code`. Images without kernels are left out, because every link adds some.
pub(crate) fn read_section(
    mut section: FileSlice,
    kind: ImageKind,
    decompressor: &mut Decompressor,
    code: &mut DeviceCode,
) -> Result<()> {
    while let Some(image) = section.skip_padding()? {
        let prefix = image.read_prefix(MAX_MAGIC_BYTES)?;
        let image_size = if prefix.starts_with(&ZSTD_MAGIC) {
            let Decompressed { content, compressed_size } =
                decompressor.decompress(CompressionMethod::Zstd, image)?;
            let mut decompressed_code = DeviceCode::default();
            read_image(content, kind, &mut decompressed_code)?;
            code.add_compressed(decompressed_code, compressed_size);
            compressed_size
        } else if hip::bundle::has_magic(&prefix) {
            hip::bundle::read(image, decompressor, code)?
        } else {
            read_image(image, kind, code)?
        };
        section = image.skip(image_size)?;
    }
    Ok(())
}

/// Adds the uncompressed image at the start of `input` to `code`, and returns the image's size.
pub(crate) fn read_image(input: FileSlice, kind: ImageKind, code: &mut DeviceCode) -> Result<u64> {
    let prefix = input.read_prefix(MAX_MAGIC_BYTES)?;
    if prefix.starts_with(zebin::ARCHIVE_MAGIC) {
        return zebin::read_archive(input, code);
    }
    if prefix == hip::bundle::MAGIC {
        return hip::bundle::read_uncompressed(input, code);
    }

    let (image, size, has_kernels) = if prefix.starts_with(&spirv::MAGIC) {
        let module = spirv::read_module(input, has_image_magic)?;
        (Image::Spirv, module.size, module.has_kernels)
    } else if prefix.starts_with(ELF_MAGIC) {
        let program = zebin::read_elf(input)?;
        (program.device.unwrap_or(Image::Unnamed), program.size, program.has_kernels)
    } else {
        // Intel's compiler may write a format that is newer than this reader, so trust the section's name.
        let is_gpu_code = kind == ImageKind::AheadOfTime && !prefix.starts_with(BITCODE_MAGIC);
        (Image::Unnamed, find_next_image(input)?, is_gpu_code)
    };
    if has_kernels {
        code.add(Arch::Xpu(image), size, true);
    }
    Ok(size)
}

/// Whether `bytes` start like an image of any known format. No SPIR-V instruction starts like one.
fn has_image_magic(bytes: &[u8]) -> bool {
    // Only four bytes of each magic are compared, because the SPIR-V reader passes one word at a time.
    const MAGICS: [&[u8]; 8] =
        [&spirv::MAGIC, &ZSTD_MAGIC, &fatbin::MAGIC, ELF_MAGIC, BITCODE_MAGIC, b"!<ar", b"__CL", b"CCOB"];
    MAGICS.iter().any(|magic| bytes.starts_with(magic))
}

/// The offset of the image after the one that `input` starts with, or the size of `input` if there is none.
fn find_next_image(input: FileSlice) -> Result<u64> {
    let mut offset = IMAGE_ALIGNMENT as u64;
    while offset < input.size {
        let chunk = input.skip(offset)?.read_prefix(SEARCH_CHUNK_BYTES)?;
        if let Some(index) = chunk.chunks(IMAGE_ALIGNMENT).position(has_image_magic) {
            return Ok(offset + (index * IMAGE_ALIGNMENT) as u64);
        }
        offset += SEARCH_CHUNK_BYTES;
    }
    Ok(input.size)
}
