//! Reads a code object, which is the code for one AMD GPU. It is an ELF file, or SPIR-V for `amdgcnspirv`.

use anyhow::Result;
use gpuwheel_model::{Arch, rocm::GfxTarget};

use crate::{
    device_code::{DeviceCode, spirv},
    file_slice::FileSlice,
};

/// The `e_machine` value of an ELF file for an AMD GPU.
pub(crate) const ELF_MACHINE_AMDGPU: u8 = 224;
const ELF_TYPE_SHARED_OBJECT: u8 = 3;
const ELF_ABI_VERSION_OFFSET: u64 = 8;
/// The ELF header up to and including the file's type.
const ELF_TYPE_END: u64 = 18;
const ELF_FLAGS_OFFSET: u64 = 48;

/// Each kernel has a descriptor symbol called `NAME.kd`. Before code object version 3, kernels show only in
/// the metadata.
const KERNEL_MARKERS: [&[u8]; 2] = [b".kd\0", b" SymbolName:"];

/// Adds a code object that is a file of its own, and not part of a bundle, to `code`.
pub(crate) fn read(object: FileSlice, code: &mut DeviceCode) -> Result<()> {
    let [abi_version] = object.read_array_at(ELF_ABI_VERSION_OFFSET)?;
    let flags = u32::from_le_bytes(object.read_array_at(ELF_FLAGS_OFFSET)?);
    if let Some(gfx) = GfxTarget::from_elf_header(abi_version, flags) {
        code.add(Arch::Rocm(gfx), object.size, has_kernels(object)?);
    }
    Ok(())
}

/// Whether `object` has kernels that a GPU can load. Bitcode and object files do not, until they are linked.
pub(super) fn has_kernels(object: FileSlice) -> Result<bool> {
    match object.read_prefix(ELF_TYPE_END)?.as_slice() {
        [0x7f, b'E', b'L', b'F', .., ELF_TYPE_SHARED_OBJECT, 0] => object.contains_any(&KERNEL_MARKERS),
        prefix if prefix.starts_with(&spirv::MAGIC) => Ok(spirv::read_module(object, |_| false)?.has_kernels),
        _ => Ok(false),
    }
}
