//! The GPU targets of an nvcc command, in any of its spellings.

use gpuwheel_model::cuda::{Code, Sm};

use super::command_line::{Argument, CommandLine};

const GENCODE: [&str; 2] = ["-gencode", "--generate-code"];
const ARCH: [&str; 2] = ["-arch", "--gpu-architecture"];
const CODE: [&str; 2] = ["-code", "--gpu-code"];

/// One output of a compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target {
    pub(super) code: Code,
    /// The virtual architecture, which sets `__CUDA_ARCH__`.
    pub(super) source: Sm,
    /// Whether a cubin is left to link-time optimisation, as `lto_90`.
    pub(super) lto: bool,
}

impl Target {
    pub(super) fn exactly(code: Code) -> Self {
        Self { code, source: code.sm(), lto: false }
    }

    fn parse(source: Sm, code: &str) -> Option<Self> {
        match code.strip_prefix("lto_") {
            Some(sm) => Some(Self { code: Code::Cubin(sm.parse().ok()?), source, lto: true }),
            None => Some(Self { code: code.parse().ok()?, source, lto: false }),
        }
    }

    fn argument(self) -> Argument {
        let code = if self.lto { format!("lto_{}", self.code.sm()) } else { self.code.to_string() };
        Argument::word(format!("-gencode=arch=compute_{},code={code}", self.source))
    }
}

/// The command's targets, or `None` where a spelling is unknown. The list is empty when
/// the project leaves the choice to nvcc, by silence or by `native` or `all`.
pub(super) fn read(line: &CommandLine) -> Option<Vec<Target>> {
    let mut targets = Vec::new();
    for value in line.0.iter().filter_map(|argument| argument.value_of(&GENCODE)) {
        let value = unquoted(value);
        let (arch, codes) = value.strip_prefix("arch=")?.split_once(",code=")?;
        targets.extend(listed(arch, codes)?);
    }
    let codes: Vec<_> = line.0.iter().filter_map(|argument| argument.value_of(&CODE)).map(unquoted).collect();
    match line.last_value(&ARCH).map(unquoted).as_deref() {
        None if codes.is_empty() => {}
        Some("native" | "all" | "all-major") => targets.clear(),
        Some(arch) if codes.is_empty() => {
            // `-arch=sm_90a` is short for that cubin, its PTX, and the plain PTX that later GPUs can run.
            let code: Code = arch.parse().ok()?;
            let plain = Code::Ptx(Sm::plain(code.sm().number));
            targets.extend([code, Code::Ptx(code.sm()), plain].map(Target::exactly));
        }
        arch => targets.extend(listed(arch?, &codes.join(","))?),
    }
    targets.sort();
    targets.dedup();
    Some(targets)
}

pub(super) fn replace(line: &mut CommandLine, targets: &[Target]) {
    line.remove(&[GENCODE, ARCH, CODE].concat());
    line.0.extend(targets.iter().map(|target| target.argument()));
}

fn listed(arch: &str, codes: &str) -> Option<Vec<Target>> {
    let source = arch.parse::<Code>().ok()?.sm();
    codes.split(',').map(|code| Target::parse(source, code)).collect()
}

fn unquoted(value: &str) -> String {
    value.replace(['"', '\'', '\\', '[', ']', ' '], "")
}
