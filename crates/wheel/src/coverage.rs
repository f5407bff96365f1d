//! Which of a wheel's translation units a GPU can run.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Seek,
};

use anyhow::Result;
use gpuwheel_model::{
    Target, Version,
    cuda::{ArchRequest, PtxLimit, Sm},
};
use serde::Serialize;

use crate::{Arch, Binary, Format, Inspection, Wanted, format::read_head, pe};

/// The device code of one translation unit with kernels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unit {
    /// The targets with functions that a GPU can load.
    pub(crate) runnable: BTreeSet<Arch>,
    /// The stored bytes of each target, which linking does not change.
    pub(crate) sizes: BTreeMap<Arch, u64>,
    /// The version of the language that its PTX is written in.
    pub(crate) ptx_version: Option<Version>,
}

impl Unit {
    /// Whether one is the other, read from an object file and from the binary that it was linked into.
    pub fn is_the_same_as(&self, other: &Self) -> bool {
        self.sizes == other.sizes
    }

    /// Its code that `gpu` runs.
    pub(crate) fn code_for(&self, gpu: Target, limit: Option<&PtxLimit>) -> impl Iterator<Item = Arch> {
        let is_too_new = match (gpu.cuda(), limit, self.ptx_version) {
            (Some(request), Some(limit), Some(version)) => limit.refuses(request.sm.number, version),
            _ => false,
        };
        self.runnable
            .iter()
            .copied()
            .filter(move |arch| gpu.is_met_by(*arch) && !(is_too_new && is_ptx(arch)))
    }
}

/// How much of a wheel one GPU can run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Coverage {
    pub gpu: Target,
    pub served: usize,
    pub total: usize,
    /// Sources, or binaries where the sources are not known.
    pub missing: BTreeSet<String>,
}

/// For each wanted GPU. `sources_of` names the sources that a unit was compiled from, if it knows them.
pub fn coverage(
    wheel: &Inspection,
    wanted: Wanted,
    sources_of: impl Fn(&Unit) -> BTreeSet<String>,
) -> Vec<Coverage> {
    let gpus: BTreeSet<_> = wanted.targets.iter().map(|target| gpu_of(*target)).collect();
    let mut rows = Vec::new();
    for gpu in gpus {
        let mut row = Coverage { gpu, served: 0, total: 0, missing: BTreeSet::new() };
        for binary in wheel.own_binaries() {
            for unit in
                binary.units.iter().filter(|unit| unit.sizes.keys().any(|arch| arch.vendor() == gpu.vendor()))
            {
                row.total += 1;
                if unit.code_for(gpu, wanted.ptx_limit).next().is_some() {
                    row.served += 1;
                    continue;
                }
                let sources = sources_of(unit);
                row.missing.extend(if sources.is_empty() { [binary.path.clone()].into() } else { sources });
            }
        }
        rows.push(row);
    }
    rows
}

/// `9.0a` and `9.0+PTX` ask for forms of code, and the GPU is 9.0.
pub(crate) fn gpu_of(target: Target) -> Target {
    target.cuda().map_or(target, |request| Target::Cuda(ArchRequest::cubin(Sm::plain(request.sm.number))))
}

impl Inspection {
    /// The GPUs that its own machine code is compiled for.
    pub fn compiled_for(&self) -> Vec<Target> {
        let archs: BTreeSet<_> = self.own_binaries().flat_map(|it| &it.runnable).collect();
        let targets = archs.into_iter().filter_map(|arch| match *arch {
            Arch::Cuda(code) if !code.is_ptx() => Some(Target::Cuda(ArchRequest::cubin(code.sm()))),
            Arch::Rocm(gfx) => Some(Target::Rocm(gfx)),
            _ => None,
        });
        targets.collect()
    }
}

/// The units in a compiler's output, which is an object file or a library.
pub fn units_in_object(mut file: &File) -> Result<Vec<Unit>> {
    let format = Format::of("", &read_head(&mut file)?);
    file.rewind()?;
    let binary = match format {
        Some(format) => Binary::read("", format, file)?,
        None => Some(Binary::of_sections(file, &pe::sections_of_object(file)?)?),
    };
    Ok(binary.map(|it| it.units).unwrap_or_default())
}

/// A device link joins relocatable units into one image, in which a unit that lacked a target is simply absent.
/// So the units are counted in that image's place.
pub(crate) fn with_relocatable(mut units: Vec<Unit>, mut relocatable: Vec<Unit>) -> Vec<Unit> {
    let offered: BTreeSet<_> =
        relocatable.iter().flat_map(|unit| &unit.runnable).filter(|it| !is_ptx(it)).collect();
    let is_their_image = |unit: &Unit| unit.runnable.iter().all(|arch| offered.contains(arch));
    let image = units.iter().position(is_their_image).map(|at| units.remove(at));
    let linked: BTreeSet<_> = units.iter().chain(&image).flat_map(|unit| unit.runnable.clone()).collect();
    for unit in &mut relocatable {
        // The driver can still link relocatable PTX when it loads the library.
        unit.runnable.retain(|arch| is_ptx(arch) || linked.contains(arch));
    }
    units.append(&mut relocatable);
    units
}

fn is_ptx(arch: &Arch) -> bool {
    arch.cuda().is_some_and(|code| code.is_ptx())
}
