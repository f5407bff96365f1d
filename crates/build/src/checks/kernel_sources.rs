//! Recognises a wheel that holds its kernels as source code, and compiles them with NVRTC when it runs.

use std::{collections::BTreeSet, path::Path};

use camino::Utf8Path;
use gpuwheel_host::project::Project;
use gpuwheel_model::Result;
use gpuwheel_wheel::Wheel;

/// Every program that compiles with NVRTC has this function's name in it, whether it links the library or loads it.
const NVRTC_FUNCTION: &str = "nvrtcCompileProgram";

/// Whether `wheel` calls NVRTC, and holds the text of every one of the project's kernel files.
/// The text may be in a file of its own, or inside a binary.
pub(super) fn are_compiled_at_run_time(project: &Project, wheel: &Utf8Path) -> Result<bool> {
    let mut declarations = BTreeSet::new();
    for path in project.sources.kernel_paths() {
        // A file that launches kernels with `<<<`, or that has none, is for nvcc.
        let Some(declaration) = kernel_declaration(path) else { return Ok(false) };
        declarations.insert(declaration);
    }

    let wheel = Wheel::open(wheel)?;
    for text in declarations.iter().map(String::as_str).chain([NVRTC_FUNCTION]) {
        if wheel.find_file_containing(&[text])?.is_none() {
            return Ok(false);
        }
    }
    Ok(!declarations.is_empty())
}

/// The longest line that declares a kernel, which stands for the whole file.
fn kernel_declaration(path: &Path) -> Option<String> {
    let code = String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned();
    if code.contains("<<<") {
        return None;
    }
    let declarations = code.lines().map(str::trim).filter(|line| line.contains("__global__"));
    declarations.max_by_key(|line| line.len()).map(str::to_owned)
}
