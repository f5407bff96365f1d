//! The CycloneDX bill of materials that PEP 770 places in `.dist-info/sboms`.
//!
//! It holds no time, serial number or path, so equal builds have equal ones.

use anyhow::{Context, Result};
use gpuwheel_model::{Vendor, Version, size, text};
use serde::Serialize;
use serde_json::{Value, json};

use crate::Wheel;

pub(crate) const SBOM_PATH: &str = "sboms/gpuwheel.cdx.json";
const ONE_CPU_PROPERTY: &str = "gpuwheel:march-native";
const MAX_BYTES: u64 = 4 * size::MIB;

/// Something that went into a wheel.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Component {
    pub name: String,
    pub version: Option<String>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Its headers or static libraries are compiled in.
    Library,
    /// Likewise, and it is a Python package.
    Package,
    /// A file in the wheel.
    Bundled,
    /// A program that built the wheel.
    Tool,
    /// A Python package that built the wheel.
    BuildRequirement,
}

impl Component {
    /// The name under which each toolkit is recorded.
    const TOOLKITS: [(Vendor, &str); 3] =
        [(Vendor::Cuda, "cuda-toolkit"), (Vendor::Rocm, "rocm"), (Vendor::Xpu, "oneapi")];

    pub fn toolkit(vendor: Vendor, version: Version) -> Option<Self> {
        let (_, name) = Self::TOOLKITS.iter().find(|it| it.0 == vendor)?;
        Some(Self::new(Role::Library, *name, version))
    }

    pub fn new(role: Role, name: impl Into<String>, version: impl ToString) -> Self {
        Self { name: name.into(), version: Some(version.to_string()), role }
    }

    fn entry(&self) -> Value {
        let Self { name, version, role } = self;
        let is_in_the_wheel = matches!(role, Role::Library | Role::Package | Role::Bundled);
        let mut entry = json!({
            "type": if *role == Role::Tool { "application" } else { "library" },
            "name": name,
            "scope": if is_in_the_wheel { "required" } else { "excluded" },
        });
        if let Some(version) = version {
            entry["version"] = json!(version);
            if matches!(role, Role::Package | Role::BuildRequirement) {
                entry["purl"] = json!(package_url(name, version));
            }
        }
        entry
    }
}

fn package_url(name: &str, version: &str) -> String {
    format!("pkg:pypi/{}@{}", text::normalize_name(name), version.replace('+', "%2B").replace('!', "%21"))
}

#[derive(Default)]
pub struct Sbom {
    components: Vec<Value>,
    /// Whether the build used `-march=native`.
    pub(crate) is_for_one_cpu: bool,
}

impl Sbom {
    /// None for a wheel that gpuwheel neither built nor bundled for.
    pub fn of(wheel: &Wheel) -> Result<Option<Self>> {
        let Some(entry) = wheel.in_dist_info(SBOM_PATH) else { return Ok(None) };
        let read = || {
            let mut document: Value = serde_json::from_slice(&wheel.read_whole(entry, MAX_BYTES)?)?;
            let is_for_one_cpu = document["metadata"]["properties"][0]["name"] == ONE_CPU_PROPERTY;
            let components = document.get_mut("components").context("it lists no components")?;
            Ok(Some(Self { components: serde_json::from_value(components.take())?, is_for_one_cpu }))
        };
        read().map_err(|error: anyhow::Error| wheel.unreadable(error.context(entry.path.clone())).into())
    }

    pub fn version_of(&self, name: &str) -> Option<&str> {
        self.components.iter().find(|it| it["name"] == name)?["version"].as_str()
    }

    pub fn toolkit(&self) -> Option<(Vendor, Version)> {
        Component::TOOLKITS
            .iter()
            .find_map(|(vendor, name)| Some((*vendor, Version::find_in(self.version_of(name)?)?)))
    }

    pub(crate) fn add(&mut self, component: &Component) {
        self.components.retain(|it| it["name"] != component.name);
        self.components.push(component.entry());
    }

    pub(crate) fn document(mut self, name: &str, version: &str) -> Vec<u8> {
        self.components.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
        let mut document = json!({
            "bomFormat": "CycloneDX",
            "specVersion": "1.6",
            "version": 1,
            "metadata": {
                "component": { "type": "library", "name": name, "version": version, "purl": package_url(name, version) },
                "tools": { "components": [{ "type": "application", "name": "gpuwheel", "version": env!("CARGO_PKG_VERSION") }] },
            },
            "components": self.components,
        });
        if self.is_for_one_cpu {
            document["metadata"]["properties"] = json!([{ "name": ONE_CPU_PROPERTY, "value": "true" }]);
        }
        format!("{document:#}\n").into_bytes()
    }
}
