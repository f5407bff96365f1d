//! Builds an [`Inspection`] for unit tests from one line of text for each binary.

use crate::{
    binary::{Binary, BinaryFormat, SymbolVersion, symbol_hash},
    inspection::Inspection,
};

/// A wheel called `demo` with one tag, the given `Requires-Dist` values, and the described binaries.
///
/// Each description is the binary's path, followed by any of these words, separated by spaces:
///
/// | Word | Meaning |
/// |---|---|
/// | `libfoo.so` | It needs this library. |
/// | `libc.so.6@GLIBC_2.28` | It needs this symbol version from this library. |
/// | `?foo.dll` | It needs this library, but loads without it. |
/// | `>$ORIGIN/lib` | It has this search path. |
/// | `=libfoo.so.1` | It has this soname. |
/// | `!x86_64+arm64` | It is for these CPUs. The default is `x86_64`. |
/// | `~14.0` | It needs this version of macOS. |
pub(crate) fn fake_wheel(tag: &str, requires: &[&str], binaries: &[&str]) -> Inspection {
    Inspection {
        name: Some("demo".to_owned()),
        tags: vec![tag.to_owned()],
        requires: requires.iter().map(|requirement| (*requirement).into()).collect(),
        binaries: binaries.iter().map(|description| fake_binary(tag, description)).collect(),
        ..Inspection::default()
    }
}

fn fake_binary(tag: &str, description: &str) -> Binary {
    let mut words = description.split(' ');
    let path = words.next().unwrap().to_owned();
    let format = match path.rsplit('.').next().unwrap() {
        "dll" | "pyd" | "exe" => BinaryFormat::Pe,
        "dylib" => BinaryFormat::MachO,
        _ if tag.contains("macosx") => BinaryFormat::MachO,
        _ => BinaryFormat::Elf,
    };

    let mut binary = Binary { path, format, machines: vec!["x86_64".to_owned()], ..Binary::default() };
    binary.linking.is_loadable = true;
    // The audit would report a module that exports nothing.
    binary.linking.export_hashes.push(symbol_hash(b"function"));
    for word in words {
        apply_word(&mut binary, word);
    }
    binary
}

fn apply_word(binary: &mut Binary, word: &str) {
    let linking = &mut binary.linking;
    match word.split_at(1) {
        ("?", library) => linking.add_optional_library(library.to_owned()),
        (">", search_path) => linking.search_paths.push(search_path.to_owned()),
        ("=", soname) => linking.soname = Some(soname.to_owned()),
        ("!", machines) => binary.machines = machines.split('+').map(str::to_owned).collect(),
        ("~", version) => binary.min_os = version.parse().ok(),
        _ => match word.rsplit_once('@') {
            // A leading `@` is part of a macOS path, such as `@rpath/libfoo.dylib`.
            None | Some(("", _)) => linking.add_required_library(word.to_owned()),
            Some((library, version)) => {
                linking.add_required_library(library.to_owned());
                let needed = SymbolVersion { library: library.to_owned(), version: version.to_owned() };
                linking.symbol_versions.insert(needed);
            }
        },
    }
}
