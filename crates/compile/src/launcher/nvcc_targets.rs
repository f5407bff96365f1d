//! Reads and replaces the GPU targets of an nvcc command, in any of the spellings that nvcc accepts.

use std::collections::BTreeSet;

use gpuwheel_model::cuda::{Code, Sm};

use super::command_line::{Argument, COMPILE_ONLY_FLAGS, CommandLine};

const GENCODE_OPTIONS: [&str; 2] = ["-gencode", "--generate-code"];
const ARCH_OPTIONS: [&str; 2] = ["-arch", "--gpu-architecture"];
const RELOCATABLE_OPTIONS: [&str; 2] = ["-rdc", "--relocatable-device-code"];
const LTO_FLAGS: [&str; 4] = ["-dlto", "--dlink-time-opt", "-lto", "--lto"];
const CODE_OPTIONS: [&str; 2] = ["-code", "--gpu-code"];

/// One piece of device code that a compile produces, as in `-gencode arch=compute_80,code=sm_86`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target {
    /// The cubin or PTX that goes into the object: `sm_86` in the example.
    pub(super) code: Code,
    /// The architecture that the source is compiled as, which sets `__CUDA_ARCH__`: `compute_80` in
    /// the example.
    pub(super) virtual_arch: Sm,
    /// Whether the cubin is left for link-time optimisation to generate, as with `code=lto_90`.
    pub(super) is_lto: bool,
}

impl Target {
    /// Returns the target that compiles `code` from the virtual architecture with the same number and suffix.
    pub(super) fn from_code(code: Code) -> Self {
        Self { code, virtual_arch: code.sm(), is_lto: false }
    }

    /// Parses one item of a `code=` list, such as `sm_90`, `compute_90` or `lto_90`.
    fn parse(virtual_arch: Sm, code: &str) -> Option<Self> {
        match code.strip_prefix("lto_") {
            Some(sm) => Some(Self { code: Code::Cubin(sm.parse().ok()?), virtual_arch, is_lto: true }),
            None => Some(Self { code: code.parse().ok()?, virtual_arch, is_lto: false }),
        }
    }

    fn to_gencode_argument(self) -> Argument {
        let code = if self.is_lto { format!("lto_{}", self.code.sm()) } else { self.code.to_string() };
        Argument::from_word(format!("-gencode=arch=compute_{},code={code}", self.virtual_arch))
    }
}

/// Returns the command's targets in sorted order, or `None` if one of them is not understood.
///
/// The list is empty if the project leaves the choice to nvcc, either by naming no target or with
/// `-arch=native`, `all` or `all-major`.
pub(super) fn parse_targets(line: &CommandLine) -> Option<Vec<Target>> {
    let mut targets = Vec::new();
    for gencode in line.values(&GENCODE_OPTIONS).map(strip_quoting) {
        let (arch, codes) = gencode.strip_prefix("arch=")?.split_once(",code=")?;
        targets.extend(parse_code_list(arch, codes)?);
    }

    let arch = line.last_value(&ARCH_OPTIONS).map(strip_quoting);
    let codes: Vec<_> = line.values(&CODE_OPTIONS).map(strip_quoting).collect();
    match arch.as_deref() {
        None if codes.is_empty() => {}
        // `-code` without `-arch` is not understood.
        None => return None,
        Some("native" | "all" | "all-major") => targets.clear(),
        Some(arch) if codes.is_empty() => targets.extend(expand_arch_shorthand(arch.parse().ok()?)),
        Some(arch) => targets.extend(parse_code_list(arch, &codes.join(","))?),
    }

    targets.sort();
    targets.dedup();
    Some(targets)
}

/// Replaces all of the command's target options with one `-gencode` for each of `targets`.
pub(super) fn replace_targets(line: &mut CommandLine, targets: &[Target]) {
    // For a source, nvcc refuses `-dlto` beside `-gencode`. A link of objects is not affected.
    let compiles_for_lto = line.has_any(&LTO_FLAGS) && line.source().is_some();
    let also_links = !line.has_any(&COMPILE_ONLY_FLAGS);
    let archs: BTreeSet<_> = targets.iter().map(|target| target.code.sm()).collect();
    if compiles_for_lto && also_links && archs.len() > 1 {
        // Such a command has no way to name several architectures.
        return;
    }

    line.remove_options(&[GENCODE_OPTIONS, ARCH_OPTIONS, CODE_OPTIONS].concat());
    if compiles_for_lto && also_links {
        line.arguments.extend(archs.iter().map(|sm| Argument::from_word(format!("-arch=sm_{sm}"))));
        return;
    }
    if compiles_for_lto {
        // `code=lto_90` asks for the same as `-dlto`, except that it does not imply relocatable code.
        line.arguments.retain(|argument| !LTO_FLAGS.contains(&argument.first_word()));
        if !line.has_any(&["-dc", "--device-c"]) && line.last_value(&RELOCATABLE_OPTIONS).is_none() {
            line.push_word("-rdc=true");
        }
    }
    for &target in targets {
        let is_lto = target.is_lto || (compiles_for_lto && !target.code.is_ptx());
        line.arguments.push(Target { is_lto, ..target }.to_gencode_argument());
    }
}

/// Returns what `-arch` means without `-code`. For example, `-arch=sm_90a` is short for that cubin,
/// its PTX, and the plain `compute_90` PTX that later GPUs can run.
fn expand_arch_shorthand(code: Code) -> [Target; 3] {
    let own_ptx = Code::Ptx(code.sm());
    let plain_ptx = Code::Ptx(Sm::plain(code.sm().number));
    [code, own_ptx, plain_ptx].map(Target::from_code)
}

/// Parses a comma-separated list of codes that are all compiled from the virtual architecture `arch`.
fn parse_code_list(arch: &str, codes: &str) -> Option<Vec<Target>> {
    let virtual_arch = arch.parse::<Code>().ok()?.sm();
    codes.split(',').map(|code| Target::parse(virtual_arch, code)).collect()
}

/// Removes the quotes, brackets and spaces that may surround a list of codes.
fn strip_quoting(value: &str) -> String {
    value.replace(['"', '\'', '\\', '[', ']', ' '], "")
}
