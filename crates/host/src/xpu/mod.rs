//! Finds oneAPI toolkits, Intel's driver and its GPUs. torch calls an Intel GPU an XPU.

mod driver;
mod environment;
mod toolkit;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::Os;

use crate::{
    Env, FoundBy, RejectedCandidate, list_dir,
    sdk::{self, SdkFacts},
    toolkit_search::{Candidate, ToolkitSearch},
};

pub(crate) use driver::visible_gpus;
pub use toolkit::{compiler_view_paths, probe};

/// The variables that point at the folder of one compiler version.
/// The first one whose compiler suits the build is chosen.
pub const ROOT_VARIABLES: [&str; 2] = ["SYCL_ROOT", "CMPLR_ROOT"];

/// The file in `bin` by which a toolkit is recognised.
const COMPILER_FILE_NAME: &str = if cfg!(windows) { "icx.exe" } else { "icpx" };

/// Finds the toolkits' folders, the driver and the GPUs. This only reads files, and runs no program.
pub(crate) fn locate_toolkits(search: &ToolkitSearch) -> SdkFacts {
    let mut candidates = Vec::new();
    for Candidate { path, found_by } in search.toolkit_option_or(find_candidates) {
        for compiler_root in compiler_roots(path) {
            candidates.push(Candidate { path: compiler_root, found_by: found_by.clone() });
        }
    }

    // torch for XPU depends on Intel's wheels, which have headers and libraries but no compiler.
    let mut unusable = Vec::new();
    if let Some(root) = pip_root(search)
        && root.join("include/sycl").exists()
        && !root.join("bin").join(COMPILER_FILE_NAME).exists()
    {
        let reason = "it has the SYCL runtime, but no compiler".to_owned();
        unusable.push(RejectedCandidate { path: root, found_by: FoundBy::Pip, reason });
    }

    SdkFacts {
        locations: sdk::resolve_locations(candidates, &[COMPILER_FILE_NAME]),
        unusable,
        driver: driver::loaded_driver(),
        gpus: visible_gpus(),
        ..SdkFacts::default()
    }
}

/// Runs the compilers of the toolkits that [`locate_toolkits`] found, and adds the results to `facts`.
pub(crate) fn probe_toolkits(facts: &mut SdkFacts, env: &Env) {
    facts.driver_archs = toolkit::probe_ahead_of_time_targets(env);
    facts.probe_locations(|root, found_by| probe(root, found_by, env));
}

fn find_candidates(search: &ToolkitSearch) -> Vec<Candidate> {
    let mut candidates = search.candidates_from_variables(&ROOT_VARIABLES);
    candidates.extend(search.candidates_from_variables(&["ONEAPI_ROOT"]));
    candidates.extend(Candidate::from_groups([
        (FoundBy::Path, search.env.which_all(COMPILER_FILE_NAME)),
        (FoundBy::Conda, search.conda_roots()),
    ]));
    if let Some(path) = pip_root(search) {
        candidates.push(Candidate { path, found_by: FoundBy::Pip });
    }
    for path in standard_folders(search.env) {
        candidates.push(Candidate { path, found_by: FoundBy::StandardFolder });
    }
    candidates
}

/// Returns the folder that Intel's wheels install into. They use conda's layout, outside `site-packages`.
fn pip_root(search: &ToolkitSearch) -> Option<Utf8PathBuf> {
    Some(Os::CURRENT.conda_root(search.python_prefix?))
}

/// Returns the folders where Intel's installer puts oneAPI.
fn standard_folders(env: &Env) -> Vec<Utf8PathBuf> {
    let mut folders = Vec::new();
    if Os::CURRENT == Os::Windows {
        if let Some(program_files) = env.get("ProgramFiles(x86)") {
            folders.push(Os::CURRENT.join(program_files, "Intel/oneAPI"));
        }
    } else {
        folders.push("/opt/intel/oneapi".into());
        if let Some(home) = env.home() {
            folders.push(home.join("intel/oneapi"));
        }
    }
    folders
}

/// Expands the root of a oneAPI installation into the folders of its compilers: `latest`, and then each
/// version, newest first. Any other path is returned as it is.
fn compiler_roots(path: Utf8PathBuf) -> Vec<Utf8PathBuf> {
    let mut version_dirs = list_dir(path.join("compiler"));
    version_dirs.retain(|dir| has_compiler(dir));
    version_dirs.reverse();
    if version_dirs.is_empty() { vec![path] } else { version_dirs }
}

fn has_compiler(root: &Utf8Path) -> bool {
    root.join("bin").join(COMPILER_FILE_NAME).is_file()
}
