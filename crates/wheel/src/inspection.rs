//! What a wheel, or a lone binary, holds.

use std::{collections::BTreeSet, fs::File};

use anyhow::{Context, Result, ensure};
use camino::Utf8Path;
use gpuwheel_model::{Cause, Failure, is_disk_full, text, vendors};
use serde::Serialize;

use crate::{
    Arch, Binary, Sbom, Wheel,
    audit::symbols,
    file_name,
    format::{Format, read_head},
    headers::Headers,
    known, record,
    scan::{self, scan},
};

#[derive(Debug, Default, Serialize)]
pub struct Inspection {
    /// The distribution's normalised name; a lone binary has none.
    pub name: Option<String>,
    pub version: Option<String>,
    /// Those of its file name, which installers go by, or else those of its WHEEL file.
    pub tags: Vec<String>,
    pub size_bytes: u64,
    pub unpacked_bytes: u64,
    pub archs: BTreeSet<Arch>,
    /// The known products that can run some of the wheel's own device code.
    pub gpus: Vec<&'static str>,
    /// Its `Requires-Dist` lines.
    pub requires: Vec<String>,
    pub binaries: Vec<Binary>,
    /// What is wrong with RECORD, after [`inspect_with_hashes`].
    #[serde(skip)]
    pub record_faults: Vec<String>,
    /// What in it was compiled with `-march=native`, as far as the wheel shows.
    #[serde(skip)]
    pub for_one_cpu: Option<String>,
    /// The files that are named like libraries and are none, with what is wrong.
    #[serde(skip)]
    pub(crate) broken_libraries: Vec<(String, &'static str)>,
    /// Whether its Python code loads libraries, as with ctypes.
    #[serde(skip)]
    pub loads_libraries_itself: bool,
    /// Whether that code may make one library's symbols visible to another, with `RTLD_GLOBAL`.
    #[serde(skip)]
    pub shares_symbols: bool,
}

impl Inspection {
    /// Its extension modules, each with the name to import it by. A `lib*.so` is for other binaries to load.
    pub fn modules(&self) -> Vec<(String, &Binary)> {
        let is_identifier =
            |part: &&str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
        let modules = self.native_binaries().into_iter().filter_map(|binary| {
            let (name, ending) = binary.file_name().split_once('.')?;
            let mut parts = binary.installed_dir()?;
            parts.extend((name != "__init__").then_some(name));
            let is_plain_module =
                ending == "so" && (!name.starts_with("lib") || binary.linking.module_inits.contains(name));
            let is_module = binary.is_python_module() || is_plain_module;
            (is_module && parts.iter().all(is_identifier)).then(|| (parts.join("."), binary))
        });
        modules.collect()
    }

    /// The project's own libraries that are no modules and that no other binary in it needs. Its Python code loads these.
    pub fn plain_libraries(&self) -> Vec<&Binary> {
        let (binaries, modules) = (self.native_binaries(), self.modules());
        let is_needed = |library: &Binary| {
            binaries
                .iter()
                .flat_map(|it| &it.linking.needs)
                .any(|need| known::file_name(need) == library.file_name())
        };
        let mut libraries: Vec<_> =
            self.own_binaries().filter(|it| binaries.iter().any(|native| native.path == it.path)).collect();
        libraries.retain(|it| {
            it.is_library()
                && it.installed_dir().is_some()
                && !is_needed(it)
                && modules.iter().all(|module| module.1.path != it.path)
        });
        libraries
    }

    /// The driver's libraries that it needs, and the functions that it calls there.
    pub fn driver_calls(&self) -> (BTreeSet<&str>, BTreeSet<&str>) {
        let linkings = self.native_binaries().into_iter().map(|it| &it.linking);
        let needs =
            linkings.clone().flat_map(|it| &it.needs).filter(|need| vendors::driver_maker(need).is_some());
        let calls =
            linkings.flat_map(|it| &it.unversioned_imports).filter(|symbol| symbols::is_a_drivers(symbol));
        (needs.map(String::as_str).collect(), calls.map(String::as_str).collect())
    }

    pub(crate) fn holds_torch(&self) -> bool {
        self.binaries.iter().any(|it| it.path.starts_with("torch/lib/") && known::is_torch_library(&it.path))
    }

    pub fn links_torch(&self) -> bool {
        self.native_binaries().iter().any(|binary| binary.links_torch())
    }

    /// Whether it needs a torch that it does not hold itself.
    pub fn is_torch_extension(&self) -> bool {
        self.links_torch() && !self.holds_torch()
    }
}

/// Reads a wheel or a binary. A damaged one is a `bad-input` failure.
pub fn inspect(path: &Utf8Path) -> Result<Inspection> {
    read(path, false).map_err(|error| unreadable(path, error))
}

/// Also compares every file with RECORD.
pub fn inspect_with_hashes(path: &Utf8Path) -> Result<Inspection> {
    read(path, true).map_err(|error| unreadable(path, error))
}

pub(crate) fn unreadable(path: &Utf8Path, error: anyhow::Error) -> anyhow::Error {
    if scan::is_the_machines(&error) {
        let cause = if is_disk_full(error.chain()) { Cause::DiskFull } else { Cause::IoError };
        let message =
            format!("cannot unpack the binaries of {path} into the temporary folder: {}", error.root_cause());
        return Failure::new(
            cause,
            message,
            "Free some space there, or point TMPDIR or TEMP at a folder with more room.",
        )
        .into();
    }
    let remedy =
        "Give the path of a whole wheel, or of an ELF, PE or Mach-O file, or of a file of device code.";
    Failure::new(Cause::BadInput, format!("cannot read {path}: {error:#}"), remedy).into()
}

fn read(path: &Utf8Path, with_hashes: bool) -> Result<Inspection> {
    let metadata = path.metadata()?;
    ensure!(metadata.is_file(), "it is not a file");
    let mut file = File::open(path)?;
    let head = read_head(&mut file)?;
    let mut inspection = if head.starts_with(b"PK") {
        read_wheel(&Wheel::try_open(path)?, with_hashes)?
    } else {
        let name = path.file_name().unwrap_or_default();
        let binary = Format::of(name, &head).map(|format| Binary::read(name, format, &file)).transpose();
        let binary = binary.map_err(|error| scan::blame(name, error))?.flatten();
        let binaries = vec![binary.context("it is neither a wheel nor a binary")?];
        Inspection { unpacked_bytes: metadata.len(), binaries, ..Inspection::default() }
    };
    inspection.size_bytes = metadata.len();
    inspection.archs = inspection.binaries.iter().flat_map(|binary| &binary.archs).copied().collect();
    inspection.gpus =
        crate::arch::products(&inspection.own_binaries().flat_map(|it| &it.runnable).copied().collect());
    Ok(inspection)
}

fn read_wheel(wheel: &Wheel, with_hashes: bool) -> Result<Inspection> {
    let values = |content: &[u8], name| {
        Headers::new(content).values(name).map(|it| Ok(it?.to_owned())).collect::<Result<Vec<_>>>()
    };
    let (name, version) = wheel.name_and_version();
    let stated_tags = values(&wheel.wheel_file()?, "Tag")?;
    let named_tags = wheel.path().file_name().and_then(file_name::parse).map(|(_, tags)| tags.expanded());
    let requires = match wheel.in_dist_info("METADATA") {
        Some(_) => values(&wheel.metadata()?, "Requires-Dist")?,
        None => Vec::new(),
    };
    let scanned = scan(wheel, with_hashes)?;
    let is_recorded_as_native = Sbom::of(wheel).ok().flatten().is_some_and(|it| it.is_for_one_cpu);
    let native_binary = scanned.binaries.iter().find(|it| it.is_for_one_cpu).map(|it| it.path.clone());
    Ok(Inspection {
        for_one_cpu: native_binary.or(is_recorded_as_native.then(|| "its code".to_owned())),
        broken_libraries: scanned.broken_libraries,
        loads_libraries_itself: scanned.loads_libraries_itself,
        shares_symbols: scanned.shares_symbols,
        name: Some(text::normalize_name(name)),
        version: Some(version.to_owned()),
        tags: named_tags.unwrap_or(stated_tags),
        unpacked_bytes: wheel.entries().iter().map(|entry| entry.size()).sum(),
        requires,
        record_faults: if with_hashes { record::faults(wheel, &scanned.hashes)? } else { Vec::new() },
        binaries: scanned.binaries,
        ..Inspection::default()
    })
}
