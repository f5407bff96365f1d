//! Reads SPIR-V modules, to find where one ends and whether it has kernels.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Result, ensure};
use memchr::memmem;

use crate::file_slice::FileSlice;

pub(crate) const MAGIC: [u8; 4] = 0x0723_0203_u32.to_le_bytes();
const HEADER_BYTES: u64 = 20;
const WORD_BYTES: usize = 4;

const OP_ENTRY_POINT: u16 = 15;
const OP_CAPABILITY: u16 = 17;
/// An `OpCapability` instruction has two words: the opcode and the capability.
const CAPABILITY_INSTRUCTION_BYTES: usize = 8;
const MAX_CAPABILITIES: u64 = 256;

/// The execution model of an OpenCL kernel. The capability that kernels need has the same number.
const KERNEL: [u8; 4] = 6_u32.to_le_bytes();

/// Parts of the names of kernels that the toolchain adds. SYCL's headers add the first kind. Intel's compiler
/// adds the second as a holder for plain functions.
const TOOLCHAIN_KERNELS: [&[u8]; 2] = [b"__sycl_service_kernel__", b"Intel_Symbol_Table_Void_Program"];

/// What [`read_module`] found out about a module.
pub(crate) struct SpirvModule {
    pub(crate) size: u64,
    /// False for the fallback libraries that every SYCL link embeds, which have only plain functions.
    pub(crate) has_kernels: bool,
}

/// Whether the kernel called `name` comes from the project's sources, as opposed to the toolchain.
pub(crate) fn is_project_kernel(name: &[u8]) -> bool {
    TOOLCHAIN_KERNELS.iter().all(|marker| memmem::find(name, marker).is_none())
}

/// Whether `module` is for OpenCL, as opposed to a shader for Vulkan.
pub(crate) fn is_for_opencl(module: FileSlice) -> Result<bool> {
    // A module lists its capabilities directly after its header.
    let prefix = module.read_prefix(HEADER_BYTES + CAPABILITY_INSTRUCTION_BYTES as u64 * MAX_CAPABILITIES)?;
    let instructions = prefix.get(HEADER_BYTES as usize..).unwrap_or_default();
    Ok(instructions
        .chunks_exact(CAPABILITY_INSTRUCTION_BYTES)
        .take_while(|instruction| instruction[..2] == OP_CAPABILITY.to_le_bytes())
        .any(|instruction| instruction[WORD_BYTES..] == KERNEL))
}

/// Reads the module at the start of `input`.
///
/// A module does not state its length. It ends at the end of `input`, at zero padding, or at the first
/// instruction for which `starts_next_image` returns true.
pub(crate) fn read_module(input: FileSlice, starts_next_image: fn(&[u8]) -> bool) -> Result<SpirvModule> {
    let mut reader = BufReader::new(input.skip(HEADER_BYTES)?);
    let mut module = SpirvModule { size: HEADER_BYTES, has_kernels: false };
    let mut first_word = [0; WORD_BYTES];
    while input.size - module.size >= WORD_BYTES as u64 {
        reader.read_exact(&mut first_word)?;
        if first_word == [0; WORD_BYTES] || starts_next_image(&first_word) {
            break;
        }

        let opcode = u16::from_le_bytes([first_word[0], first_word[1]]);
        let word_count = u16::from_le_bytes([first_word[2], first_word[3]]);
        let instruction_size = WORD_BYTES * usize::from(word_count);
        module.size += instruction_size as u64;
        ensure!(instruction_size > 0 && module.size <= input.size, "its SPIR-V is cut short");

        let operands_size = instruction_size - WORD_BYTES;
        if opcode == OP_ENTRY_POINT {
            let mut operands = vec![0; operands_size];
            reader.read_exact(&mut operands)?;
            module.has_kernels |= operands.starts_with(&KERNEL) && is_project_kernel(&operands);
        } else if operands_size <= reader.buffer().len() {
            reader.consume(operands_size);
        } else {
            io::copy(&mut reader.by_ref().take(operands_size as u64), &mut io::sink())?;
        }
    }
    Ok(module)
}
