//! Collects the licences of the crates that are linked into gpuwheel. Most must be shipped with it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use camino::Utf8Path;
use gpuwheel_host::{list_dir, read_text};
use serde_json::Value;
use xshell::{Shell, cmd};

const LICENCE_FILE_PREFIXES: [&str; 5] = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"];
const MISSING_LICENCE_TEXT: &str = "Their packages hold no text of the licence.";

/// Returns the text of `THIRD-PARTY-NOTICES` for the executable that is built for `triple`.
pub(super) fn third_party_notices(shell: &Shell, triple: &str) -> Result<String> {
    let separator = "=".repeat(80);
    let mut notices = String::new();
    for (text, crates) in crates_by_licence_text(shell, triple)? {
        notices += &format!("{separator}\n{}\n{separator}\n\n{text}\n\n", crates.join("\n"));
    }
    Ok(notices)
}

/// Groups the linked crates by the texts of their licences, because many share a text word for word.
fn crates_by_licence_text(shell: &Shell, triple: &str) -> Result<BTreeMap<String, Vec<String>>> {
    let tree =
        cmd!(shell, "cargo tree --locked --package gpuwheel --edges normal,no-proc-macro --prefix none")
            .read()?;
    // `cargo tree` marks a crate that it has already shown with `(*)`.
    let linked_crates: Vec<&str> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();

    let metadata =
        cmd!(shell, "cargo metadata --locked --format-version 1 --filter-platform {triple}").read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;

    let mut crates_by_text = BTreeMap::<String, Vec<String>>::new();
    for package in metadata["packages"].as_array().context("Cargo listed no packages")? {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name_and_version = format!("{} v{}", field("name"), field("version"));
        let is_in_workspace = package["source"].is_null();
        if is_in_workspace || !linked_crates.contains(&name_and_version.as_str()) {
            continue;
        }

        let crate_dir = Utf8Path::new(field("manifest_path")).parent().unwrap_or(".".into());
        let heading = format!("{name_and_version} ({})", field("license"));
        for text in read_licence_texts(crate_dir)? {
            crates_by_text.entry(text).or_default().push(heading.clone());
        }
    }
    Ok(crates_by_text)
}

/// Returns the text of each of a crate's licence files, or a placeholder if it has none.
fn read_licence_texts(crate_dir: &Utf8Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for path in list_dir(crate_dir) {
        let name = path.file_name().unwrap_or_default().to_uppercase();
        if path.is_file() && LICENCE_FILE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            texts.push(read_text(&path).map_err(anyhow::Error::msg)?.trim_end().to_owned());
        }
    }

    if texts.is_empty() {
        texts.push(MISSING_LICENCE_TEXT.to_owned());
    }
    Ok(texts)
}
