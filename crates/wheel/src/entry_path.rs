//! Splits and validates the paths of the files in a wheel. The rules are the same on every operating system.

use anyhow::{Result, bail, ensure};

const MAX_PATH_BYTES: usize = 4096;

/// Rejects a malformed path, and one that an installer on any system would write outside its target folder.
pub(crate) fn validate(path: &str) -> Result<()> {
    ensure!(path.len() <= MAX_PATH_BYTES, "a path is longer than {MAX_PATH_BYTES} bytes");
    ensure!(!path.bytes().any(|byte| byte < b' '), "the path {path:?} has a control character");

    let is_absolute = path.starts_with(['/', '\\']);
    ensure!(
        !is_absolute && !components(path).any(escapes_folder),
        "{path} would be installed outside its folder"
    );

    let is_folder = path.ends_with('/');
    ensure!(is_folder || components(path).next().is_some(), "a file has no name");
    Ok(())
}

fn escapes_folder(component: &str) -> bool {
    // Windows drops the trailing spaces of a name, and starts a new path at a drive letter.
    let is_parent = component.trim_end_matches(' ') == "..";
    let has_drive_letter = matches!(component.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    is_parent || has_drive_letter
}

/// Rejects two files with the same path, and a file whose path another file needs as a folder.
pub(crate) fn check_for_clashes<'a>(paths: impl Iterator<Item = &'a str>) -> Result<()> {
    // With a trailing slash, a path is a prefix of every path that clashes with it,
    // and sorts right before them.
    let mut normalized_paths: Vec<String> = paths.map(normalize_with_trailing_slash).collect();
    normalized_paths.sort_unstable();

    for (path, next_path) in normalized_paths.iter().zip(normalized_paths.iter().skip(1)) {
        ensure!(path != next_path, "two files have the path {}", path.trim_end_matches('/'));
        ensure!(!next_path.starts_with(path), "{} is both a file and a folder", path.trim_end_matches('/'));
    }
    Ok(())
}

fn normalize_with_trailing_slash(path: &str) -> String {
    components(path).flat_map(|component| [component, "/"]).collect()
}

/// Finds the name of the top-level `.dist-info` folder.
/// There must be exactly one, and it must have a WHEEL file.
pub(crate) fn find_dist_info<'a>(paths: impl Iterator<Item = &'a str>) -> Result<&'a str> {
    let dist_info_files: Vec<(&str, &str)> =
        paths.map(split_top_dir).filter(|(top_dir, _)| top_dir.ends_with(".dist-info")).collect();

    let Some((dist_info, _)) = dist_info_files.iter().find(|(_, name)| *name == "WHEEL") else {
        bail!("it has no .dist-info/WHEEL, so it is not a wheel");
    };
    if let Some((other, _)) = dist_info_files.iter().find(|(top_dir, _)| top_dir != dist_info) {
        bail!("it has both {dist_info} and {other}, and a wheel has one .dist-info");
    }
    Ok(dist_info)
}

/// Splits `a/b/c` into `a` and `b/c`. For a file at the top level, the folder is empty.
pub(crate) fn split_top_dir(path: &str) -> (&str, &str) {
    path.split_once('/').unwrap_or(("", path))
}

/// The part of `path` after its last slash.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Splits at both kinds of slash, and skips the components that lead nowhere.
fn components(path: &str) -> impl Iterator<Item = &str> {
    path.split(['/', '\\']).filter(|component| !matches!(*component, "" | "."))
}
