//! Recognises Apple's Metal frameworks among the libraries that a binary needs.

use std::sync::LazyLock;

use crate::{
    Vendor,
    library_catalog::{LibraryCatalog, LibrarySource, VendorLibrary},
    parse_embedded_toml,
};

/// The content of `data/metal-libraries.toml`.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct LibraryData {
    frameworks: Vec<String>,
}

static LIBRARY_DATA: LazyLock<LibraryData> =
    LazyLock::new(|| parse_embedded_toml(include_str!("../data/metal-libraries.toml")));

pub(crate) struct MetalCatalog;

impl LibraryCatalog for MetalCatalog {
    fn manufacturer(&self) -> &'static str {
        "Apple"
    }

    fn identify(&self, needed_name: &str) -> Option<VendorLibrary> {
        let framework = needed_name.split('/').find_map(|component| component.strip_suffix(".framework"))?;
        if !LIBRARY_DATA.frameworks.iter().any(|known| known == framework) {
            return None;
        }
        Some(VendorLibrary::gpu(Vendor::Metal, LibrarySource::Machine))
    }
}
