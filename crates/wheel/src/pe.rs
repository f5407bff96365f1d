//! The parts of a Windows DLL, extension module or program that matter to a wheel.

use std::fs::File;

use anyhow::{Context, Result, bail};
use object::{
    LittleEndian as LE, Pod, ReadCache, ReadRef,
    pe::{
        self, ImageDelayloadDescriptor, ImageDosHeader, ImageExportDirectory, ImageFileHeader,
        ImageImportDescriptor, ImageNtHeaders32, ImageNtHeaders64, ImageSectionHeader,
    },
    read::coff::CoffHeader,
    read::pe::{DataDirectories, ImageNtHeaders, SectionTable, optional_header_magic},
};

use crate::{Linking, format::Section, known::is_torch_library, tables};

const MAX_IMPORTS: u64 = 1024;

type Data<'a> = &'a ReadCache<&'a File>;

pub(crate) struct Pe {
    pub(crate) machine: String,
    pub(crate) linking: Linking,
    pub(crate) sections: Vec<Section>,
}

/// Gives nothing for a text or DOS program that merely begins with `MZ`.
pub(crate) fn read(file: &File, path: &str) -> Result<Option<Pe>> {
    let data = &ReadCache::new(file);
    let Ok(dos_header) = ImageDosHeader::parse(data) else { return Ok(None) };
    let start = dos_header.nt_headers_offset().into();
    if data.read_bytes_at(start, 4) != Ok(b"PE\0\0") {
        return Ok(None);
    }
    let image = match optional_header_magic(data)? {
        pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC => Image::parse::<ImageNtHeaders32>(file, data, start)?,
        _ => Image::parse::<ImageNtHeaders64>(file, data, start)?,
    };
    let mut linking = image.imports()?;
    if is_torch_library(path) {
        image.add_exports(&mut linking)?;
    }
    let sections = image.sections.iter().map(|section| image.section(section)).collect();
    Ok(Some(Pe { machine: image.machine(), linking, sections }))
}

/// The sections of an object file, in either of the compiler's two formats.
pub(crate) fn sections_of_object(file: &File) -> Result<Vec<Section>> {
    fn sections<Header: CoffHeader>(data: Data) -> Result<Vec<Section>> {
        let mut offset = 0;
        let header = Header::parse(data, &mut offset)?;
        let (table, symbols) = (header.sections(data, offset)?, header.symbols(data)?);
        let sections = table.iter().filter_map(|section| {
            let name = String::from_utf8_lossy(section.name(symbols.strings()).ok()?).into_owned();
            let (start, size) = section.coff_file_range()?;
            Some(Section { name, range: start.into()..u64::from(start) + u64::from(size) })
        });
        Ok(sections.collect())
    }
    let data = &ReadCache::new(file);
    sections::<pe::AnonObjectHeaderBigobj>(data).or_else(|_| sections::<ImageFileHeader>(data))
}

struct Image<'a> {
    file: &'a File,
    data: Data<'a>,
    header: &'a ImageFileHeader,
    directories: DataDirectories<'a>,
    sections: SectionTable<'a>,
}

impl<'a> Image<'a> {
    fn parse<Headers: ImageNtHeaders>(file: &'a File, data: Data<'a>, mut offset: u64) -> Result<Self> {
        let (headers, directories) = Headers::parse(data, &mut offset)?;
        let sections = headers.sections(data, offset)?;
        Ok(Self { file, data, header: headers.file_header(), directories, sections })
    }

    fn machine(&self) -> String {
        match self.header.machine.get(LE) {
            pe::IMAGE_FILE_MACHINE_AMD64 => "x86_64".into(),
            pe::IMAGE_FILE_MACHINE_ARM64 => "arm64".into(),
            pe::IMAGE_FILE_MACHINE_I386 => "x86".into(),
            pe::IMAGE_FILE_MACHINE_ARMNT => "arm".into(),
            other => format!("{:#x}", other.0),
        }
    }

    fn section(&self, section: &'a ImageSectionHeader) -> Section {
        // The lesser of the two sizes: the raw one includes padding, the virtual one what is not stored.
        let (start, size) = section.pe_file_range();
        let name = String::from_utf8_lossy(self.name_of(section)).into_owned();
        Section { name, range: start.into()..u64::from(start) + u64::from(size) }
    }

    /// Microsoft's linker cuts names to eight bytes. GNU's may keep them whole, after the symbols.
    fn name_of(&self, section: &'a ImageSectionHeader) -> &'a [u8] {
        let long_name = section.name_offset().ok().flatten().and_then(|offset| {
            let symbols = u64::from(self.header.number_of_symbols.get(LE)) * pe::IMAGE_SIZEOF_SYMBOL as u64;
            let start = u64::from(self.header.pointer_to_symbol_table.get(LE)) + symbols + u64::from(offset);
            // No name of device code is longer.
            self.data.read_bytes_at_until(start..self.data.len().ok()?.min(start + 64), 0).ok()
        });
        long_name.unwrap_or(section.raw_name())
    }

    fn imports(&self) -> Result<Linking> {
        let at_start = self.libraries(pe::IMAGE_DIRECTORY_ENTRY_IMPORT, |it: &ImageImportDescriptor| {
            (it.name.get(LE), it.original_first_thunk.get(LE))
        })?;
        let delayed =
            self.libraries(pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, |it: &ImageDelayloadDescriptor| {
                // Without this bit the addresses are absolute, as Visual C++ 6 wrote them.
                (if it.attributes.get(LE) & 1 == 1 { it.dll_name_rva.get(LE) } else { 0 }, 0)
            })?;
        let mut linking = Linking { is_loadable: true, ..Linking::default() };
        for (name, symbols) in at_start {
            if is_torch_library(&name) {
                tables::names(self.file, self.imported_names(symbols)?, |symbol, ()| {
                    linking.add_import(symbol)
                })?;
            }
            linking.add_need(name, false);
        }
        delayed.into_iter().for_each(|(name, _)| linking.add_need(name, true));
        Ok(linking)
    }

    /// Each library's name and the address of its symbols. It walks the table by entry, because
    /// `object` would load the whole section around it.
    fn libraries<Entry: Pod>(
        &self,
        directory: usize,
        addresses: fn(&Entry) -> (u32, u32),
    ) -> Result<Vec<(String, u32)>> {
        let mut libraries = Vec::new();
        let Some(directory) = self.directories.get(directory) else { return Ok(libraries) };
        let table = self.sections.pe_file_range_at(directory.virtual_address.get(LE));
        let (start, room) = table.context("its import table lies in no section")?;
        let entry_size = size_of::<Entry>() as u64;
        for index in 0..u64::from(room) / entry_size {
            let entry = self.data.read_at(u64::from(start) + index * entry_size);
            match addresses(entry.ok().context("its import table is cut short")?) {
                (0, _) => break,
                _ if index == MAX_IMPORTS => bail!("it imports more than {MAX_IMPORTS} libraries"),
                (name, symbols) => {
                    libraries.push((self.text_at(name).context("an imported library has no name")?, symbols))
                }
            }
        }
        Ok(libraries)
    }

    /// torch is 64-bit, and so are the rows. Each name follows a two-byte hint.
    fn imported_names(&self, table: u32) -> Result<Vec<(u64, ())>> {
        let Some((start, room)) = self.sections.pe_file_range_at(table) else { return Ok(Vec::new()) };
        let mut has_ended = false;
        let end = u64::from(start) + u64::from(room.min(8 * u32::from(u16::MAX)));
        tables::rows(self.file, start.into()..end, 8, |row| {
            let address = u64::from_le_bytes(row.try_into().ok()?);
            has_ended |= address == 0;
            Some((self.position_of(address.try_into().ok().filter(|_| !has_ended)?)? + 2, ()))
        })
    }

    fn add_exports(&self, linking: &mut Linking) -> Result<()> {
        let directory = self.directories.get(pe::IMAGE_DIRECTORY_ENTRY_EXPORT);
        let Some(start) = directory.and_then(|it| self.position_of(it.virtual_address.get(LE))) else {
            return Ok(());
        };
        let exports: &ImageExportDirectory =
            self.data.read_at(start).ok().context("its exports are cut short")?;
        let Some(table) = self.position_of(exports.address_of_names.get(LE)) else { return Ok(()) };
        let end = table + 4 * u64::from(exports.number_of_names.get(LE));
        let names = tables::rows(self.file, table..end, 4, |row| {
            Some((self.position_of(u32::from_le_bytes(row.try_into().ok()?))?, ()))
        })?;
        tables::names(self.file, names, |symbol, ()| linking.add_export(symbol))
    }

    fn position_of(&self, address: u32) -> Option<u64> {
        Some(self.sections.pe_file_range_at(address)?.0.into())
    }

    fn text_at(&self, address: u32) -> Option<String> {
        let (start, room) = self.sections.pe_file_range_at(address)?;
        let bytes =
            self.data.read_bytes_at_until(start.into()..u64::from(start) + u64::from(room), 0).ok()?;
        Some(String::from_utf8_lossy(bytes).into_owned())
    }
}
