//! Holds the code to the rules in `docs/architecture.md`.

mod modules;

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use gpuwheel_devkit::repository;

use crate::modules::{Crate, ModulePath};

/// Each crate of the product, with the crates that its row in the page's table lets it import.
fn allowed_imports() -> BTreeMap<String, BTreeSet<String>> {
    let page = fs_err::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Crate | Job | May import")).skip(2);

    let mut table: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for row in rows.take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let mut allowed: BTreeSet<_> = cells[3].split('`').skip(1).step_by(2).map(str::to_owned).collect();
        if cells[3] == "All above" {
            allowed = table.keys().cloned().collect();
        }
        // The first row is `model`, which all the others may import.
        if !table.is_empty() {
            allowed.insert("model".to_owned());
        }
        table.insert(cells[1].trim_matches('`').to_owned(), allowed);
    }
    table
}

fn crate_dir(name: &str) -> Utf8PathBuf {
    repository().join("crates").join(name)
}

fn product_crates() -> Vec<(String, Crate)> {
    allowed_imports().into_keys().map(|name| (name.clone(), Crate::read(&crate_dir(&name)))).collect()
}

/// The workspace's crates that the manifest in `dir` depends on, on any system. Tests' dependencies do not count.
fn workspace_dependencies(dir: &Utf8PathBuf) -> BTreeSet<String> {
    let manifest: toml::Table = fs_err::read_to_string(dir.join("Cargo.toml")).unwrap().parse().unwrap();
    let mut sections = vec![&manifest];
    if let Some(targets) = manifest.get("target") {
        sections.extend(targets.as_table().unwrap().values().map(|target| target.as_table().unwrap()));
    }
    let dependencies = sections.into_iter().filter_map(|section| section.get("dependencies")?.as_table());
    let names = dependencies.flat_map(|table| table.keys()).filter(|name| name.starts_with("gpuwheel"));
    names.map(|name| name.trim_start_matches("gpuwheel-").to_owned()).collect()
}

#[test]
fn each_crate_imports_only_what_its_row_allows() {
    let table = allowed_imports();
    assert!(table.contains_key("gpuwheel"), "the table has no row for the command line: {table:?}");
    for (name, allowed) in &table {
        let imported = workspace_dependencies(&crate_dir(name));
        let forbidden: Vec<_> = imported.difference(allowed).collect();
        assert!(forbidden.is_empty(), "{name} may not import {forbidden:?}");
    }
}

#[test]
fn building_a_wheel_with_xtask_compiles_no_development_tool() {
    assert_eq!(Vec::from_iter(workspace_dependencies(&repository().join("xtask"))), ["gpuwheel"]);
}

#[test]
fn no_crate_has_an_import_circle() {
    for entry in repository().join("crates").read_dir_utf8().unwrap() {
        let dir = entry.unwrap().into_path();
        let circle = Crate::read(&dir).find_circle();
        assert!(circle.is_none(), "in {dir}, each of these modules imports the next: {circle:?}");
    }
}

#[test]
fn a_circle_is_found_through_re_exports_and_inline_paths() {
    let sample = |in_c: &str| {
        Crate::parse([
            ("lib.rs", "mod a; mod b; mod c; pub use a::A;"),
            ("a.rs", "use crate::b::{self, inner::B}; pub struct A;"),
            ("b/mod.rs", "pub mod inner;"),
            ("b/inner.rs", "pub struct B(super::super::c::C);"),
            ("c.rs", in_c),
        ])
    };
    assert_eq!(sample("use crate::A;").find_circle().unwrap(), ["a", "b", "c", "a"]);
    assert_eq!(sample("#[cfg(test)] mod tests { use crate::A; }").find_circle(), None);
}

#[test]
fn no_task_imports_another() {
    let is_task = |module: &ModulePath| module.len() == 2 && module[0] == "tasks";
    let graph = Crate::read(&crate_dir("gpuwheel")).sibling_imports();
    assert!(graph.keys().any(|module| module[0] == "tasks"));
    for (module, imported) in graph {
        assert!(!is_task(&module), "{module:?} imports {imported:?}");
    }
}

/// Fails if any of `words` is in the product's code, outside its tests and the modules that `is_exempt` accepts.
#[track_caller]
fn assert_absent(words: &[&str], is_exempt: impl Fn(&str, &ModulePath) -> bool) {
    for (name, code) in product_crates() {
        for (module, contents) in &code.modules {
            let found: Vec<_> = words.iter().filter(|word| contents.mentions(word)).collect();
            assert!(
                found.is_empty() || is_exempt(&name, module),
                "{name}::{} uses {found:?}",
                module.join("::")
            );
        }
    }
}

#[test]
fn only_the_command_line_and_the_launcher_print() {
    let may_print = |name: &str, module: &ModulePath| {
        name == "gpuwheel" || name == "compile" && module.first().is_some_and(|first| first == "launcher")
    };
    assert_absent(&["print", "println", "eprint", "eprintln", "io::stdout", "io::stderr"], may_print);
}

#[test]
fn only_the_entry_point_ends_the_process() {
    assert_absent(&["process::exit"], |name, module| name == "gpuwheel" && module.is_empty());
}

#[test]
fn no_downcast_steers_a_build() {
    // That module asks whether an unexpected error is a full disk.
    let is_exempt = |name: &str, module: &ModulePath| name == "model" && module == &["failure"];
    assert_absent(&["downcast", "downcast_ref", "downcast_mut"], is_exempt);
}

#[test]
fn a_crate_without_unsafe_code_forbids_it() {
    for (name, code) in product_crates() {
        let has_unsafe = code.modules.values().any(|module| module.has_unsafe);
        let root = fs_err::read_to_string(crate_dir(&name).join("src/lib.rs")).unwrap();
        assert!(has_unsafe || root.contains("#![forbid(unsafe_code)]"), "{name}");
    }
}
