//! One file that may hold device code.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{BufRead, BufReader, Read, Seek},
};

use anyhow::Result;
use gpuwheel_model::cuda::Code;
use serde::Serialize;

use crate::{elf, fatbin};

/// How many of a file's first bytes [`Format::of`] needs.
pub(crate) const HEAD: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Elf,
    Fatbin,
    Ptx,
    /// PE or Mach-O, which are recognised only to say that they were not read.
    Foreign,
}

impl Format {
    pub(crate) fn of(path: &str, head: &[u8]) -> Option<Self> {
        let extension = path.rsplit('.').next().unwrap_or_default().to_lowercase();
        match head {
            [0x7f, b'E', b'L', b'F', 2, ..] => Some(Self::Elf),
            _ if head.starts_with(&fatbin::MAGIC) => Some(Self::Fatbin),
            [0xcf, 0xfa, 0xed, 0xfe, ..] => Some(Self::Foreign),
            _ if ["dll", "pyd", "dylib"].contains(&extension.as_str()) => Some(Self::Foreign),
            _ => (extension == "ptx").then_some(Self::Ptx),
        }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Binary {
    pub path: String,
    pub size_bytes: u64,
    /// Every target present, as `cuobjdump -all` lists them.
    pub archs: BTreeSet<Code>,
    /// Stored bytes of device code for each target.
    pub arch_bytes: BTreeMap<Code, u64>,
    /// The shared libraries it needs.
    pub needs: Vec<String>,
    /// The targets with functions that a GPU can load.
    #[serde(skip)]
    pub runnable: BTreeSet<Code>,
}

impl Binary {
    pub(crate) fn read(path: &str, format: Format, mut file: &File) -> Result<Self> {
        let size = file.metadata()?.len();
        let mut binary = Self { path: path.to_owned(), size_bytes: size, ..Self::default() };
        match format {
            Format::Elf => {
                let elf = elf::read(file)?;
                binary.needs = elf.needs;
                if let Some(sm) = elf.cubin {
                    binary.add(Code::Cubin(sm), size, true);
                }
                for section in elf.fatbins {
                    fatbin::read(&mut file, section.start, section.size, &mut |entry| {
                        // The driver can still link relocatable PTX when it loads the library.
                        let loadable = !section.relocatable || entry.code.is_ptx();
                        binary.add(entry.code, entry.bytes, entry.has_functions && loadable);
                    })?;
                }
            }
            Format::Fatbin => fatbin::read(&mut file, 0, size, &mut |entry| {
                binary.add(entry.code, entry.bytes, entry.has_functions);
            })?,
            Format::Ptx => {
                file.rewind()?;
                if let Some(code) = ptx_target(file) {
                    binary.add(code, size, true);
                }
            }
            Format::Foreign => {}
        }
        Ok(binary)
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn add(&mut self, code: Code, bytes: u64, runnable: bool) {
        self.archs.insert(code);
        let total = self.arch_bytes.entry(code).or_default();
        *total = total.saturating_add(bytes);
        if runnable {
            self.runnable.insert(code);
        }
    }
}

fn ptx_target(file: &File) -> Option<Code> {
    BufReader::new(file.take(64 * 1024)).lines().map_while(Result::ok).find_map(|line| {
        let target = line.trim().strip_prefix(".target sm_")?.split([',', ' ']).next()?;
        target.parse().ok().map(Code::Ptx)
    })
}
