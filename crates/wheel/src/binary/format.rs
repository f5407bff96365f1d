//! Detects a binary's format from its name and its first bytes.

use std::io::{self, Read};

use gpuwheel_model::Os;
use serde::Serialize;

use super::macho;
use crate::device_code::{fatbin, hip, metal, spirv, sycl::zebin};

/// How many of a file's first bytes [`BinaryFormat::detect`] needs.
const FILE_PREFIX_BYTES: u64 = 24;
/// The ELF magic, followed by the class of 64-bit files.
const ELF_64_MAGIC: &[u8] = b"\x7fELF\x02";

/// The file format of a binary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum BinaryFormat {
    /// A 64-bit Linux binary, or a CUDA cubin.
    #[default]
    Elf,
    /// A Windows DLL, extension module or program.
    Pe,
    /// A macOS binary, thin or universal. A universal Metal library has the same outer format.
    MachO,
    /// NVIDIA's container of cubins and PTX.
    Fatbin,
    /// NVIDIA's portable assembly language.
    Ptx,
    /// clang's container of code objects for AMD GPUs.
    OffloadBundle,
    /// An ELF file for one AMD GPU.
    CodeObject,
    /// The kernels that a split build of ROCm has moved out of its libraries.
    Kpack,
    /// SPIR-V for OpenCL. Shaders for Vulkan do not count as binaries.
    Spirv,
    /// Code that was compiled ahead of time for Intel GPUs.
    Zebin,
    /// A compiled `.metallib` file.
    MetalLibrary,
    /// A `.metal` source file, which is compiled at run time.
    MetalSource,
}

impl BinaryFormat {
    /// The operating system that loads this format. Formats of device code have none.
    pub(crate) fn os(self) -> Option<Os> {
        match self {
            Self::Elf => Some(Os::Linux),
            Self::Pe => Some(Os::Windows),
            Self::MachO => Some(Os::Macos),
            _ => None,
        }
    }

    /// Detects the format of the file at `path`. `prefix` comes from [`read_file_prefix`].
    pub(crate) fn detect(path: &str, prefix: &[u8]) -> Option<Self> {
        let (_, extension) = path.rsplit_once('.').unwrap_or_default();
        let extension = extension.to_lowercase();
        let apple_prefix = &prefix[..prefix.len().min(macho::MAGIC_PREFIX_BYTES as usize)];

        let format = if prefix.starts_with(ELF_64_MAGIC) {
            Self::detect_elf_variant(prefix)
        } else if hip::bundle::has_magic(prefix) {
            Self::OffloadBundle
        } else if hip::kpack::has_magic(prefix) {
            Self::Kpack
        } else if prefix.starts_with(&spirv::MAGIC) {
            Self::Spirv
        } else if zebin::is_device_archive(prefix) {
            Self::Zebin
        } else if prefix.starts_with(&fatbin::MAGIC) {
            Self::Fatbin
        } else if macho::has_magic(apple_prefix) {
            Self::MachO
        } else if metal::has_library_magic(apple_prefix) {
            Self::MetalLibrary
        } else if extension == "ptx" {
            Self::Ptx
        } else if extension == "metal" {
            Self::MetalSource
        } else if prefix.starts_with(b"MZ") {
            Self::Pe
        } else {
            return None;
        };
        Some(format)
    }

    /// AMD and Intel store their device code in ELF files too.
    fn detect_elf_variant(prefix: &[u8]) -> Self {
        let machine = prefix.get(18..20);
        if matches!(machine, Some([hip::code_object::ELF_MACHINE_AMDGPU, 0])) {
            Self::CodeObject
        } else if zebin::is_intel_gpu_elf(prefix) {
            Self::Zebin
        } else {
            Self::Elf
        }
    }
}

/// Reads as many of a file's first bytes as [`BinaryFormat::detect`] needs.
pub(crate) fn read_file_prefix(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut prefix = Vec::new();
    reader.take(FILE_PREFIX_BYTES).read_to_end(&mut prefix)?;
    Ok(prefix)
}
