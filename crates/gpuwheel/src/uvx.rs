//! Corrects PATH when gpuwheel is started by `uvx`.
//!
//! `uvx` puts its temporary environment first on PATH. That environment's Python would then hide the
//! user's own Python, and the torch that is installed in it.

use std::{env, ffi::OsString};

use gpuwheel_provision::is_in_uv_cache;

/// Returns PATH with uvx's environment moved to the end, or `None` if uvx did not start this process.
///
/// The environment stays on PATH because the machine may have no other Python.
pub(crate) fn corrected_path() -> Option<OsString> {
    // uv sets this variable for every program that it starts.
    env::var_os("UV")?;

    let mut path_dirs: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
    let first_dir = path_dirs.first()?;
    let executable = env::current_exe().ok()?;
    let holds_this_executable = same_file::is_same_file(first_dir, executable.parent()?).ok()?;
    if !holds_this_executable || !is_in_uv_cache(first_dir.parent()?) {
        return None;
    }

    path_dirs.rotate_left(1);
    env::join_paths(path_dirs).ok()
}
