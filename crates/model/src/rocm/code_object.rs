//! Reads the target of a code object (an ELF file with AMD GPU code) from its header.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{GfxTarget, Processor};
use crate::parse_embedded_toml;

/// The ELF ABI version of code object version 4. From there on, each feature has two bits in `e_flags`.
const ABI_VERSION_OF_CODE_OBJECT_V4: u8 = 2;

// The fields of the ELF header's `e_flags`.
const MACHINE_MASK: u32 = 0xff;
const XNACK_SHIFT: u32 = 8;
const SRAMECC_SHIFT: u32 = 10;

// The values of a feature's two bits. The other two values mean "unsupported" and "either".
const FEATURE_OFF: u32 = 0b10;
const FEATURE_ON: u32 = 0b11;

static MACHINE_NUMBERS: LazyLock<BTreeMap<Processor, u32>> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../../data/rocm-machines.toml")));

impl GfxTarget {
    /// Decodes the target from an ELF header's ABI version and `e_flags`.
    ///
    /// Returns `None` for a processor that is too new for `data/rocm-machines.toml`.
    pub fn from_elf_header(abi_version: u8, flags: u32) -> Option<Self> {
        let machine_number = flags & MACHINE_MASK;
        let (processor, _) = MACHINE_NUMBERS.iter().find(|(_, number)| **number == machine_number)?;

        let mut gfx = Self::from(*processor);
        if abi_version >= ABI_VERSION_OF_CODE_OBJECT_V4 {
            gfx.xnack = decode_feature(flags, XNACK_SHIFT);
            gfx.sramecc = decode_feature(flags, SRAMECC_SHIFT);
        }
        Some(gfx)
    }
}

fn decode_feature(flags: u32, shift: u32) -> Option<bool> {
    match (flags >> shift) & 0b11 {
        FEATURE_ON => Some(true),
        FEATURE_OFF => Some(false),
        _ => None,
    }
}
