//! Wheels for tests, described in a line for each binary.

use crate::{Binary, Format, Inspection, linking::symbol_hash};

/// A binary is `PATH WORD...`. A word is a need, or `?NEED` for an optional one, `>DIR` for a search
/// path, `NEED@VERSION`, `=OWN_NAME`, `!MACHINE+MACHINE` or `~MACOS`.
pub(crate) fn sketch(tag: &str, requires: &[&str], binaries: &[&str]) -> Inspection {
    Inspection {
        name: Some("demo".to_owned()),
        tags: vec![tag.to_owned()],
        requires: requires.iter().map(|it| (*it).to_owned()).collect(),
        binaries: binaries.iter().map(|line| binary(tag, line)).collect(),
        ..Inspection::default()
    }
}

fn binary(tag: &str, line: &str) -> Binary {
    let mut words = line.split(' ');
    let path = words.next().unwrap().to_owned();
    let format = match path.rsplit('.').next().unwrap() {
        "dll" | "pyd" | "exe" => Format::Pe,
        "dylib" => Format::MachO,
        _ if tag.contains("macosx") => Format::MachO,
        _ => Format::Elf,
    };
    let mut binary = Binary { path, format, machines: vec!["x86_64".to_owned()], ..Binary::default() };
    let linking = &mut binary.linking;
    linking.is_loadable = true;
    linking.exports.push(symbol_hash(b"function"));
    for word in words {
        match (word.split_at(1), word.rsplit_once('@').filter(|(need, _)| !need.is_empty())) {
            (("?", need), _) => linking.add_need(need.to_owned(), true),
            ((">", dir), _) => linking.search_paths.push(dir.to_owned()),
            (("=", name), _) => linking.own_name = Some(name.to_owned()),
            (("!", machine), _) => binary.machines = machine.split('+').map(str::to_owned).collect(),
            (("~", version), _) => binary.min_os = version.parse().ok(),
            (_, Some((need, version))) => {
                linking.add_need(need.to_owned(), false);
                linking.versions.insert((need.to_owned(), version.to_owned()));
            }
            _ => linking.add_need(word.to_owned(), false),
        }
    }
    binary
}
