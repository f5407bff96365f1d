//! The parts of an ELF file that matter to a wheel.

use std::fs::File;

use anyhow::{Result, ensure};
use gpuwheel_model::cuda::Sm;
use object::{
    Endian, Endianness, ReadCache, SectionIndex,
    elf::{self, FileHeader64, SectionHeader64, Sym64},
    read::elf::{Dyn, FileHeader, SectionHeader, SectionTable, Sym},
};

use crate::{Linking, format::Section, tables};

const MACHINE_CUDA: u16 = 190;
/// For the sections that are read whole: the list of needs, and of their versions.
const MAX_LIST_BYTES: u64 = 1 << 20;
/// Far more than a real library has, so that a made-up table cannot fill the memory.
const MAX_IMPORTS: usize = 50_000;

#[derive(Default)]
pub(crate) struct Elf {
    pub(crate) machine: Option<String>,
    pub(crate) linking: Linking,
    pub(crate) sections: Vec<Section>,
    /// Set when the file is itself a cubin.
    pub(crate) cubin: Option<Sm>,
}

struct Reader<'a> {
    file: &'a File,
    data: &'a ReadCache<&'a File>,
    endian: Endianness,
    table: SectionTable<'a, FileHeader64<Endianness>, &'a ReadCache<&'a File>>,
}

/// Reads a 64-bit ELF file; no GPU toolkit makes others.
pub(crate) fn read(file: &File) -> Result<Elf> {
    let data = &ReadCache::new(file);
    let header = FileHeader64::<Endianness>::parse(data)?;
    let endian = header.endian()?;
    let mut elf = Elf::default();
    if header.e_machine(endian).0 == MACHINE_CUDA {
        // From ABI version 8 the architecture sits in the second byte of the flags.
        let shift = if header.e_ident().abi_version >= 8 { 8 } else { 0 };
        elf.cubin = Some(Sm::plain((header.e_flags(endian).0 >> shift & 0xff) as u16));
        return Ok(elf);
    }
    let known_machine = machine(header, endian);
    elf.machine =
        Some(known_machine.map_or_else(|| format!("{:#x}", header.e_machine(endian).0), str::to_owned));
    let reader = Reader { file, data, endian, table: header.sections(endian, data)? };
    for section in reader.table.iter() {
        let Some((start, size)) = section.file_range(endian) else { continue };
        let name = String::from_utf8_lossy(reader.table.section_name(endian, section)?).into_owned();
        let range = start..start.saturating_add(size);
        match section.sh_type(endian) {
            elf::SHT_DYNAMIC | elf::SHT_GNU_VERNEED => {
                ensure!(size <= MAX_LIST_BYTES, "its {name} is too large");
                elf.linking.is_loadable = known_machine.is_some();
                reader.add_needs(section, &mut elf.linking)?;
                reader.add_versions(section, &mut elf.linking)?;
            }
            elf::SHT_DYNSYM => reader.add_symbols(range.clone(), section.link(endian), &mut elf.linking)?,
            _ => {}
        }
        elf.sections.push(Section { name, range });
    }
    Ok(elf)
}

impl Reader<'_> {
    fn add_needs(&self, section: &SectionHeader64<Endianness>, linking: &mut Linking) -> Result<()> {
        let Some((entries, link)) = section.dynamic(self.endian, self.data)? else { return Ok(()) };
        let start = self.strings_start(link)?;
        let is_text = |tag| [elf::DT_NEEDED, elf::DT_SONAME, elf::DT_RPATH, elf::DT_RUNPATH].contains(&tag);
        let entries = entries.iter().take_while(|entry| entry.d_tag(self.endian) != elf::DT_NULL);
        for entry in entries.filter(|entry| is_text(entry.d_tag(self.endian))) {
            let position = start.saturating_add(entry.d_val(self.endian));
            tables::names(self.file, vec![(position, entry.d_tag(self.endian))], |text, tag| {
                let text = String::from_utf8_lossy(text).into_owned();
                match tag {
                    elf::DT_NEEDED => linking.add_need(text, false),
                    elf::DT_SONAME => linking.own_name = Some(text),
                    _ if text.is_empty() => {}
                    _ => linking.search_paths.extend(text.split(':').map(str::to_owned)),
                }
            })?;
        }
        Ok(())
    }

    fn add_versions(&self, section: &SectionHeader64<Endianness>, linking: &mut Linking) -> Result<()> {
        let Some((mut needs, link)) = section.gnu_verneed(self.endian, self.data)? else { return Ok(()) };
        let strings = self.table.strings(self.endian, self.data, link)?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        while let Some((need, mut versions)) = needs.next()? {
            while let Some(version) = versions.next()? {
                linking.versions.insert((
                    text(need.file(self.endian, strings)?),
                    text(version.name(self.endian, strings)?),
                ));
            }
        }
        Ok(())
    }

    fn add_symbols(
        &self,
        table: std::ops::Range<u64>,
        link: SectionIndex,
        linking: &mut Linking,
    ) -> Result<()> {
        let (endian, start) = (self.endian, self.strings_start(link)?);
        let mut versions = self.symbol_versions()?.into_iter();
        let positions = tables::rows(self.file, table, size_of::<Sym64<Endianness>>(), |row| {
            let has_version = versions.next().unwrap_or_default();
            let (symbol, _) = object::from_bytes::<Sym64<Endianness>>(row).ok()?;
            let is_import = symbol.is_undefined(endian);
            let matters = !(symbol.is_local() || is_import && symbol.is_weak());
            matters.then_some((start.saturating_add(symbol.st_name(endian).into()), (is_import, has_version)))
        })?;
        tables::names(self.file, positions, |name, (is_import, has_version)| {
            if !is_import {
                return linking.add_export(name);
            }
            linking.add_if_torchs(name, true);
            if !has_version && !name.is_empty() && linking.unversioned_imports.len() < MAX_IMPORTS {
                linking.unversioned_imports.insert(String::from_utf8_lossy(name).into_owned());
            }
        })
    }

    /// Whether each dynamic symbol has a version. The numbers 0 and 1 stand for none.
    fn symbol_versions(&self) -> Result<Vec<bool>> {
        let section = self.table.iter().find(|it| it.sh_type(self.endian) == elf::SHT_GNU_VERSYM);
        let Some((start, size)) = section.and_then(|it| it.file_range(self.endian)) else {
            return Ok(Vec::new());
        };
        tables::rows(self.file, start..start.saturating_add(size), 2, |row| {
            Some(self.endian.read_u16([row[0], row[1]]) & 0x7fff > 1)
        })
    }

    fn strings_start(&self, link: SectionIndex) -> Result<u64> {
        Ok(self.table.section(link)?.sh_offset(self.endian))
    }
}

fn machine(header: &FileHeader64<Endianness>, endian: Endianness) -> Option<&'static str> {
    Some(match header.e_machine(endian) {
        elf::EM_X86_64 => "x86_64",
        elf::EM_AARCH64 => "arm64",
        elf::EM_PPC64 if endian == Endianness::Little => "ppc64le",
        elf::EM_PPC64 => "ppc64",
        elf::EM_S390 => "s390x",
        elf::EM_RISCV => "riscv64",
        _ => return None,
    })
}
