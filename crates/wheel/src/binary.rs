//! One library, program or file of device code.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{BufRead, BufReader, Read, Seek},
    ops::Range,
};

use anyhow::Result;
use gpuwheel_model::{Os, Version, cuda::Code, vendors::VendorLibrary};
use memchr::memmem;
use serde::Serialize;

use crate::{
    Arch, Linking, Unit, coverage,
    device_code::DeviceCode,
    elf, fatbin,
    format::{Format, Section},
    hip, known, macho, metal, pe,
    span::Span,
    spirv, sycl,
    unpack::Unpacker,
};

/// NVIDIA's stubs say so when they are called, and are far smaller than this.
const STUB_MARK: &[u8] = b"stub version of";
const MAX_STUB_BYTES: u64 = 2 << 20;

#[derive(Debug, Default, Serialize)]
pub struct Binary {
    pub path: String,
    pub format: Format,
    pub size_bytes: u64,
    /// The processors it runs on, spelt alike for every system. A file of device code has none.
    pub machines: Vec<String>,
    /// The oldest macOS that loads it; of a universal file, that loads one of its parts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_os: Option<Version>,
    /// Every target present; for CUDA, as `cuobjdump -all` lists them.
    pub archs: BTreeSet<Arch>,
    /// Stored bytes of device code for each target.
    pub arch_bytes: BTreeMap<Arch, u64>,
    /// Where it looks for its kernels, if a split build of ROCm has moved them out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kernel_packs: Vec<String>,
    /// The known products that can run some of it.
    pub gpus: Vec<&'static str>,
    #[serde(flatten)]
    pub linking: Linking,
    /// The targets with functions that a GPU can load.
    #[serde(skip)]
    pub runnable: BTreeSet<Arch>,
    /// Its translation units with kernels. A format that does not keep them apart has one.
    #[serde(skip)]
    pub(crate) units: Vec<Unit>,
    /// Whether its debug information shows that it was compiled for one machine's own CPU.
    #[serde(skip)]
    pub(crate) is_for_one_cpu: bool,
    /// Whether it is one of the empty libraries that NVIDIA ships for linking.
    #[serde(skip)]
    pub(crate) is_stub: bool,
}

impl Binary {
    /// Gives nothing for a file that only began like `format`.
    pub(crate) fn read(path: &str, format: Format, mut file: &File) -> Result<Option<Self>> {
        let Some((mut binary, sections)) = Self::outline(path, format, file)? else { return Ok(None) };
        let size = binary.size_bytes;
        let (whole, mut code) = (Span::new(file, size), DeviceCode::default());
        match format {
            Format::Elf | Format::Pe => {
                binary.add_sections(file, &sections, &mut code)?;
                binary.is_for_one_cpu = records_native_options(whole, &sections)?;
                binary.is_stub = binary.says_it_is_a_stub(file)?;
            }
            Format::MachO => binary
                .add_metal(metal::embedded_bytes(file, sections.into_iter().map(|it| it.range).collect())?),
            Format::Fatbin => binary.units = binary.add_fatbins(file, 0..size, false)?,
            Format::Ptx => {
                file.rewind()?;
                if let Some(code) = ptx_target(file) {
                    binary.add(Arch::Cuda(code), size, true);
                }
            }
            Format::OffloadBundle => {
                hip::bundle::read_all(whole, &mut Unpacker::default(), |it| binary.add_bundle(it))?
            }
            Format::CodeObject => hip::code_object::read(whole, &mut code)?,
            Format::Kpack => hip::kpack::read(whole, &mut code)?,
            Format::Spirv if !spirv::is_for_opencl(whole)? => return Ok(None),
            Format::Spirv | Format::Zebin => sycl::read(whole, sycl::Holds::Any, &mut code).map(drop)?,
            Format::MetalLibrary => binary.add_metal(metal::library_bytes(file, 0..size)?),
            Format::MetalSource => binary.add_metal(metal::source_file_bytes(file, size)?),
        }
        code.0.into_iter().for_each(|(arch, amount)| binary.add(arch, amount.bytes, amount.has_kernels));
        binary.add_remaining_unit();
        binary.gpus = crate::arch::products(&binary.runnable);
        Ok(Some(binary))
    }

    /// The device code of an object file that has these sections.
    pub(crate) fn of_sections(file: &File, sections: &[Section]) -> Result<Self> {
        let mut binary = Self { size_bytes: file.metadata()?.len(), ..Self::default() };
        binary.add_sections(file, sections, &mut DeviceCode::default())?;
        Ok(binary)
    }

    /// All that the headers say, and the sections that device code may be in.
    pub(crate) fn outline(path: &str, format: Format, file: &File) -> Result<Option<(Self, Vec<Section>)>> {
        let size = file.metadata()?.len();
        let mut binary = Self { path: path.to_owned(), format, size_bytes: size, ..Self::default() };
        let sections = match format {
            Format::Elf => {
                let elf = elf::read(file)?;
                (binary.machines, binary.linking) = (Vec::from_iter(elf.machine), elf.linking);
                if let Some(sm) = elf.cubin {
                    binary.add(Arch::Cuda(Code::Cubin(sm)), size, true);
                }
                elf.sections
            }
            Format::Pe => {
                let Some(pe) = pe::read(file, path)? else { return Ok(None) };
                (binary.machines, binary.linking) = (vec![pe.machine], pe.linking);
                pe.sections
            }
            Format::MachO => {
                let Some(macho) = macho::read(file)? else { return Ok(None) };
                (binary.machines, binary.linking, binary.min_os) =
                    (macho.machines, macho.linking, macho.min_os);
                binary.add_metal(macho.metal_bytes);
                macho.sections
            }
            _ => Vec::new(),
        };
        Ok(Some((binary, sections)))
    }

    pub fn file_name(&self) -> &str {
        known::file_name(&self.path)
    }

    /// The system whose loader opens it, if any does.
    pub(crate) fn os(&self) -> Option<Os> {
        self.format.os().filter(|_| self.linking.is_loadable)
    }

    pub(crate) fn links_torch(&self) -> bool {
        self.linking.needs.iter().any(|need| known::is_torch_library(need))
    }

    /// The `cp313t` of `a.cpython-313t-darwin.so` and `a.cp313t-win_amd64.pyd`.
    pub(crate) fn python_abi(&self) -> Option<String> {
        let suffix = self.file_name().rsplit('.').nth(1)?;
        let number = suffix.strip_prefix("cpython-").or(suffix.strip_prefix("cp"))?.split_once('-')?.0;
        number.starts_with('3').then(|| format!("cp{number}"))
    }

    pub(crate) fn is_python_module(&self) -> bool {
        self.python_abi().is_some() || [".abi3.so", ".pyd"].iter().any(|end| self.path.ends_with(end))
    }

    pub(crate) fn is_library(&self) -> bool {
        let name = self.file_name().to_lowercase();
        name.contains(".so.") || [".so", ".dylib", ".dll", ".pyd"].iter().any(|end| name.ends_with(end))
    }

    /// The versions of symbols that it needs from the system's libraries.
    pub(crate) fn system_versions(&self) -> impl Iterator<Item = &str> {
        let versions = self.linking.versions.iter();
        versions
            .filter(|(need, _)| known::is_system_library(need, Os::Linux))
            .map(|(_, version)| version.as_str())
    }

    fn add_sections(&mut self, file: &File, sections: &[Section], code: &mut DeviceCode) -> Result<()> {
        let (whole, mut unpacker) = (Span::new(file, self.size_bytes), Unpacker::default());
        // Splitting clears whole pages only, and may leave the bundles' ends behind.
        let is_split = sections.iter().any(|section| hip::kpack::is_reference(&section.name));
        let mut relocatable = Vec::new();
        for Section { name, range } in sections {
            let content = || whole.part(range.start, range.end - range.start);
            if let Some(is_relocatable) = fatbin::is_relocatable(name) {
                let units = content().and_then(|_| self.add_fatbins(file, range.clone(), is_relocatable))?;
                if is_relocatable { &mut relocatable } else { &mut self.units }.extend(units);
            } else if hip::holds_bundles(name) && !is_split {
                hip::bundle::read_all(content()?, &mut unpacker, |it| self.add_bundle(it))?;
            } else if hip::kpack::is_reference(name) {
                self.kernel_packs = hip::kpack::search_paths(content()?)?;
            } else if let Some(holds) = sycl::section_holds(name) {
                sycl::read_all(content()?, holds, &mut unpacker, code)?;
            }
        }
        self.units = coverage::with_relocatable(std::mem::take(&mut self.units), relocatable);
        Ok(())
    }

    /// Returns their units.
    fn add_fatbins(&mut self, mut file: &File, range: Range<u64>, is_relocatable: bool) -> Result<Vec<Unit>> {
        let mut units = BTreeMap::<u64, Unit>::new();
        fatbin::read(&mut file, range.start, range.end - range.start, &mut |entry| {
            let arch = Arch::Cuda(entry.code);
            // The driver can still link relocatable PTX when it loads the library.
            let loadable = !is_relocatable || entry.code.is_ptx();
            self.add(arch, entry.bytes, entry.has_functions && loadable);
            if entry.has_functions {
                let unit = units.entry(entry.container).or_default();
                unit.runnable.insert(arch);
                unit.sizes.insert(arch, entry.bytes);
                unit.ptx_version = unit.ptx_version.max(entry.code.is_ptx().then_some(entry.version));
            }
        })?;
        Ok(units.into_values().collect())
    }

    fn add_bundle(&mut self, code: DeviceCode) {
        self.units.extend(code.as_unit());
        code.0.into_iter().for_each(|(arch, amount)| self.add(arch, amount.bytes, amount.has_kernels));
    }

    /// Makes one unit of the code that belongs to none.
    pub(crate) fn add_remaining_unit(&mut self) {
        let mut runnable = self.runnable.clone();
        runnable.retain(|arch| self.units.iter().all(|unit| !unit.runnable.contains(arch)));
        if !runnable.is_empty() {
            let sizes = runnable
                .iter()
                .map(|arch| (*arch, self.arch_bytes.get(arch).copied().unwrap_or_default()))
                .collect();
            self.units.push(Unit { runnable, sizes, ptx_version: None });
        }
    }

    fn says_it_is_a_stub(&self, mut file: &File) -> Result<bool> {
        let name = self.linking.own_name.as_deref().unwrap_or(self.file_name());
        let mut content = Vec::new();
        if VendorLibrary::named(name).is_some_and(|it| it.has_stub) && self.size_bytes <= MAX_STUB_BYTES {
            file.rewind()?;
            file.read_to_end(&mut content)?;
        }
        Ok(memmem::find(&content, STUB_MARK).is_some())
    }

    fn add_metal(&mut self, bytes: u64) {
        if bytes > 0 {
            self.add(Arch::Metal, bytes, true);
        }
    }

    fn add(&mut self, arch: Arch, bytes: u64, runnable: bool) {
        self.archs.insert(arch);
        let total = self.arch_bytes.entry(arch).or_default();
        *total = total.saturating_add(bytes);
        if runnable {
            self.runnable.insert(arch);
        }
    }
}

/// gcc records `-march=native` as a long list of features, which ends with the sizes of the CPU's caches.
fn records_native_options(whole: Span, sections: &[Section]) -> Result<bool> {
    for Section { range, .. } in
        sections.iter().filter(|it| [".debug_str", ".GCC.command.line"].contains(&it.name.as_str()))
    {
        let Ok(text) = whole.part(range.start, range.end - range.start) else { continue };
        if text.contains_any(&[b" -march=native", b"l1-cache-size="])?
            && text.contains_any(&[b" -march=native", b" -mmmx "])?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn ptx_target(file: &File) -> Option<Code> {
    BufReader::new(file.take(64 * 1024)).lines().map_while(Result::ok).find_map(|line| {
        let target = line.trim().strip_prefix(".target sm_")?.split([',', ' ']).next()?;
        target.parse().ok().map(Code::Ptx)
    })
}
