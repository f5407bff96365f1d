//! Finds the interpreter and the packages inside a virtual environment.

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::list_dir;
use gpuwheel_model::{Os, text};

/// Returns the path of a virtual environment's interpreter.
pub fn venv_python(venv: &Utf8Path) -> Utf8PathBuf {
    Os::CURRENT.program(Os::CURRENT.venv_scripts_dir(venv), "python")
}

/// Returns the normalised name and the version of each package in a virtual environment.
pub fn installed_packages(venv: &Utf8Path) -> Vec<(String, String)> {
    let mut packages = Vec::new();
    for dist_info in dist_info_dirs(site_dirs(venv)) {
        if let Some((name, version)) = split_dist_info_name(&dist_info) {
            packages.push((text::normalize_name(name), version.to_owned()));
        }
    }
    packages
}

/// Returns a virtual environment's `site-packages` folders.
pub fn site_dirs(venv: &Utf8Path) -> impl Iterator<Item = Utf8PathBuf> + use<> {
    let lib_dirs = if cfg!(windows) { vec![venv.join("Lib")] } else { list_dir(venv.join("lib")) };
    // A package may put files and folders of its own into `lib`.
    lib_dirs.into_iter().map(|lib_dir| lib_dir.join("site-packages")).filter(|dir| dir.is_dir())
}

/// Returns the `.dist-info` folder of every package that is installed in one of `site_dirs`.
pub(crate) fn dist_info_dirs(site_dirs: impl IntoIterator<Item = impl AsRef<Utf8Path>>) -> Vec<Utf8PathBuf> {
    let contents = site_dirs.into_iter().flat_map(|site_dir| list_dir(site_dir.as_ref()));
    contents.filter(|path| path.extension() == Some("dist-info")).collect()
}

/// Splits the name of a folder such as `numpy-2.1.0.dist-info` into the package's name and version.
pub(crate) fn split_dist_info_name(dist_info: &Utf8Path) -> Option<(&str, &str)> {
    dist_info.file_stem()?.rsplit_once('-')
}
