//! Lets a new g++ build libraries that run with an old libstdc++, as manylinux's own images do.
//!
//! libstdc++ is split in two. Every symbol that the manylinux tag allows comes from the system's shared
//! library, so that a process has only one set of locales, streams and exception types. Only newer
//! functions are linked in statically, and they are not exported.

use std::collections::HashSet;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::Manylinux;
use object::{
    Endianness,
    elf::{self, FileHeader64, Sym64},
    read::{
        archive::ArchiveFile,
        elf::{FileHeader, SectionHeader, Sym},
    },
};

/// The static archive with the functions that are too new for the tag.
const STATIC_PART: &str = "libstdc++_nonshared.a";
const SHARED_PART: &str = "libstdc++.so.6";

/// Writes both parts of libstdc++ to `dir`, with a linker script that makes `-lstdc++` use them.
///
/// Returns the path of the static part, whose symbol index the caller must rebuild with `ranlib`.
pub(crate) fn write_split_libstdcxx(
    static_library: &Utf8Path,
    shared_library: &Utf8Path,
    tag: Manylinux,
    dir: &Utf8Path,
) -> Result<Utf8PathBuf> {
    let shared_bytes = fs_err::read(shared_library)?;
    let archive = fs_err::read(static_library)?;
    let allowed_symbols =
        allowed_exports(&shared_bytes, tag).with_context(|| format!("cannot read {shared_library}"))?;

    let mut patched_archive = archive.clone();
    for member in ArchiveFile::parse(&*archive)?.members() {
        let member = member?;
        let (start, size) = member.file_range();
        let object = member.data(&*archive)?;
        let patched_object = &mut patched_archive[start as usize..][..size as usize];
        patch_symbol_table(object, patched_object, &allowed_symbols)?;
    }

    fs_err::create_dir_all(dir)?;
    fs_err::copy(shared_library, dir.join(SHARED_PART))?;
    fs_err::write(dir.join(STATIC_PART), patched_archive)?;
    fs_err::write(dir.join("libstdc++.so"), format!("GROUP ( {STATIC_PART} {SHARED_PART} )\n"))?;
    Ok(dir.join(STATIC_PART))
}

/// Returns the names of the symbols in `shared_library` whose default version `tag` allows.
///
/// The default version is the one that the linker binds a new reference to.
fn allowed_exports(shared_library: &[u8], tag: Manylinux) -> Result<HashSet<&[u8]>> {
    let header = FileHeader64::<Endianness>::parse(shared_library)?;
    let endian = header.endian()?;
    let sections = header.sections(endian, shared_library)?;
    let symbols = sections.symbols(endian, shared_library, elf::SHT_DYNSYM)?;
    let versions = sections.versions(endian, shared_library)?.context("its symbols have no versions")?;
    let machine =
        if header.e_machine(endian) == elf::EM_AARCH64 { "aarch64" } else { std::env::consts::ARCH };

    let mut allowed = HashSet::new();
    for (index, symbol) in symbols.enumerate() {
        if symbol.is_undefined(endian) {
            continue;
        }
        let version_index = versions.version_index(endian, index);
        let Some(version) = versions.version(version_index.index())? else { continue };
        let is_default_version = !version_index.is_hidden();
        if is_default_version && tag.allows(&String::from_utf8_lossy(version.name()), machine) {
            allowed.insert(symbols.symbol_name(endian, symbol)?);
        }
    }
    Ok(allowed)
}

/// Rewrites the symbol table in `patched_object`, which must be a copy of `object`.
///
/// Each definition in `allowed_symbols` becomes an undefined reference, so that the linker takes it
/// from the shared library. Every other global definition is hidden.
fn patch_symbol_table(
    object: &[u8],
    patched_object: &mut [u8],
    allowed_symbols: &HashSet<&[u8]>,
) -> Result<()> {
    let header = FileHeader64::<Endianness>::parse(object)?;
    let endian = header.endian()?;
    let sections = header.sections(endian, object)?;
    let symbols = sections.symbols(endian, object, elf::SHT_SYMTAB)?;

    for (index, symbol) in symbols.enumerate() {
        if symbol.is_local() || symbol.is_undefined(endian) {
            continue;
        }

        let mut patched_symbol = *symbol;
        let is_exported = symbol.st_visibility() == elf::STV_DEFAULT;
        if is_exported && allowed_symbols.contains(symbols.symbol_name(endian, symbol)?) {
            patched_symbol = Sym64 { st_name: symbol.st_name, ..Sym64::default() };
            patched_symbol.set_st_info(elf::STB_GLOBAL, symbol.st_type());
        } else {
            patched_symbol.st_other = elf::STV_HIDDEN.into();
        }

        let table_offset = sections.section(symbols.section())?.sh_offset(endian) as usize;
        let symbol_size = size_of_val(symbol);
        let symbol_offset = table_offset + index.0 * symbol_size;
        patched_object[symbol_offset..][..symbol_size].copy_from_slice(object::bytes_of(&patched_symbol));
    }
    Ok(())
}
