//! Names files in a way that stays valid when a checkout, a Python environment or a toolkit moves.
//!
//! Each compile numbers its folders:
//!
//! | Number | Folder |
//! |---|---|
//! | 0 | The project's root |
//! | 1 | The working folder |
//! | 2 | The source's folder |
//! | 3 and up | The include folders, in the order in which the command and its variables name them |
//!
//! The *portable path* `3/ATen/Tensor.h` means `ATen/Tensor.h` in folder 3. For a file that is in none
//! of the folders, the portable path is its absolute path. Portable paths always use `/`.

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Os, paths::real_path};

/// The number of the project's root folder.
pub(super) const PROJECT_DIR_NUMBER: usize = 0;
/// The number of the source's folder. It is the first folder that is searched for headers.
pub(super) const SOURCE_DIR_NUMBER: usize = 2;

/// Returns the file that `portable_path` means, given a compile's numbered folders. Returns `None` if
/// the path is malformed.
pub(super) fn resolve(portable_path: &str, numbered_dirs: &[Utf8PathBuf]) -> Option<Utf8PathBuf> {
    let (first_component, rest) = portable_path.split_once('/')?;
    match first_component.parse::<usize>() {
        Ok(number) => Some(numbered_dirs.get(number)?.join(rest)),
        Err(_) => Some(portable_path.into()),
    }
}

/// Returns a spelling of `path` that can be compared with other paths.
///
/// Windows has many spellings of one path, and its compilers may report any of them. So on Windows
/// this returns the real path, with forward slashes.
pub(super) fn normalize(path: &Utf8Path) -> Utf8PathBuf {
    if cfg!(windows)
        && let Ok(resolved) = real_path(path)
    {
        return Os::CURRENT.with_forward_slashes(resolved.as_path()).into();
    }
    Os::CURRENT.with_forward_slashes(path).into()
}
