//! Whether a wheel will install and load on other machines. Its device code is judged in `check`.

mod libraries;
mod modules;
mod runtime;
pub(crate) mod symbols;
mod tags;
mod torch;

use gpuwheel_model::{Cause, Exit, Failure, LibraryNames, size, text};
pub use symbols::undefined as undefined_symbols;
pub use torch::TargetTorch;

use crate::Inspection;

/// How many of many like faults a message names.
const SHOWN: usize = 5;

/// What a wheel is held to, beyond its own tags and metadata.
pub struct Standard<'a> {
    /// Libraries that its users provide.
    pub exclude: &'a LibraryNames,
    pub max_size: Option<u64>,
    pub torch: Option<&'a TargetTorch>,
    /// Whether Python has loaded all its modules, which outranks what reading them suggests.
    pub has_loaded: bool,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub problems: Vec<Failure>,
    pub warnings: Vec<String>,
}

impl Findings {
    fn fail(&mut self, cause: Cause, message: impl Into<String>, remedy: impl Into<String>) {
        self.problems.push(Failure::new(cause, message, remedy).with_exit(Exit::ChecksFailed));
    }
}

pub fn audit(wheel: &Inspection, standard: &Standard) -> Findings {
    let (mut findings, needs) = (Findings::default(), wheel.needs(standard.exclude));
    findings.problems.extend(wheel.check_record().err());
    libraries::bundled_drivers(wheel, &mut findings);
    libraries::unprovided(wheel, &needs, &mut findings);
    libraries::search_paths(wheel, &needs, &mut findings);
    modules::judge(wheel, &needs, standard, &mut findings);
    tags::judge(wheel, &mut findings);
    standard.torch.inspect(|torch| torch.judge(wheel, &needs, &mut findings));
    standard
        .max_size
        .filter(|limit| wheel.size_bytes > *limit)
        .inspect(|limit| too_large(wheel, *limit, &mut findings));
    findings
}

impl Inspection {
    /// Only [`crate::inspect_with_hashes`] finds what this reports.
    pub fn check_record(&self) -> Result<(), Failure> {
        if self.record_faults.is_empty() {
            return Ok(());
        }
        Err(Failure::new(
            Cause::WrongRecord,
            format!("RECORD is wrong: {}", some_of(&self.record_faults, "; ")),
            "The wheel was changed after it was packed. Build it again, and change it only with `rename` or `repair`.",
        ))
    }
}

fn too_large(wheel: &Inspection, limit: u64, findings: &mut Findings) {
    let largest = wheel.binaries.iter().max_by_key(|binary| binary.size_bytes);
    let largest = largest
        .map(|it| format!("; its largest binary is {}, {} unpacked", it.path, size::human(it.size_bytes)));
    findings.fail(
        Cause::TooLarge,
        format!(
            "the wheel takes {} ({} bytes), over the limit of {limit} bytes{}",
            size::human(wheel.size_bytes),
            wheel.size_bytes,
            largest.unwrap_or_default()
        ),
        "Build for fewer GPUs, or bundle less. `inspect` shows each architecture's share.",
    );
}

fn some_of<T: std::fmt::Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let mut items = items.into_iter();
    let first = text::join(items.by_ref().take(SHOWN), separator);
    match items.count() {
        0 => first,
        more => format!("{first}{separator}and {more} more"),
    }
}

#[cfg(test)]
mod tests;
