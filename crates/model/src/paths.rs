//! Converts a path on this machine to other forms: its real path, a URL, or a name that Windows tools accept.

use std::{env, io, path::PathBuf};

use camino::{Utf8Path, Utf8PathBuf};

/// The environment variables that name the temporary folder.
pub const TEMPORARY_VARIABLES: &[&str] = if cfg!(windows) { &["TMP", "TEMP", "TMPDIR"] } else { &["TMPDIR"] };

/// A longer path is shortened, to leave room for the folders and files that a build adds to it.
const MAX_UNSHORTENED_LENGTH: usize = 60;

/// Returns the absolute path with every link resolved.
///
/// Unlike `canonicalize`, it does not add the `\\?\` prefix, which few Windows programs accept.
pub fn real_path(path: impl AsRef<Utf8Path>) -> io::Result<Utf8PathBuf> {
    let resolved = dunce::canonicalize(path.as_ref())?;
    // A mapped drive resolves to `\\server\share`, which cmd cannot work in, so it keeps its letter.
    let is_unc_path = cfg!(windows) && resolved.as_os_str().as_encoded_bytes().starts_with(br"\\");
    let usable = if is_unc_path { std::path::absolute(path.as_ref())? } else { resolved };
    usable.try_into().map_err(camino::FromPathBufError::into_io_error)
}

/// Returns a name for `path` that Windows' build tools can handle, by using its short (8.3) form.
///
/// Those tools fail beyond 260 characters, many scripts do not quote paths, and nvcc misreads letters
/// outside the code page. On other systems, and on volumes without short names, the path is unchanged.
pub fn tool_safe_path(path: &Utf8Path) -> Utf8PathBuf {
    if path.as_str().len() <= MAX_UNSHORTENED_LENGTH && has_only_safe_chars(path) {
        return path.to_owned();
    }

    // Only a path that exists has a short name, so the nearest existing ancestor is shortened.
    for ancestor in path.ancestors() {
        if let Ok(rest) = path.strip_prefix(ancestor)
            && let Some(short_ancestor) = short_path(ancestor)
        {
            return short_ancestor.components().chain(rest.components()).collect();
        }
    }
    path.to_owned()
}

/// Returns a temporary folder that nvcc can use. On Windows, nvcc fails silently if that path has a space.
pub fn tool_safe_temp_dir() -> PathBuf {
    let temp_dir = env::temp_dir();
    if !cfg!(windows) {
        return temp_dir;
    }
    let Some(utf8_temp_dir) = Utf8Path::from_path(&temp_dir) else { return temp_dir };

    let shortened = tool_safe_path(utf8_temp_dir);
    if !has_only_safe_chars(&shortened)
        && let Some(system_root) = env::var_os("SystemRoot")
    {
        return PathBuf::from(system_root).join("Temp");
    }
    shortened.into()
}

/// Returns the `file://` URL of an absolute path.
pub fn file_url(path: &Utf8Path) -> String {
    let mut url = String::from("file:///");
    for byte in path.as_str().trim_start_matches('/').bytes() {
        if cfg!(windows) && byte == b'\\' {
            url.push('/');
        } else if byte.is_ascii_alphanumeric() || b"/-._~:".contains(&byte) {
            url.push(char::from(byte));
        } else {
            url += &format!("%{byte:02X}");
        }
    }
    url
}

/// Returns the path that a `file://` URL names, or `None` for any other URL.
pub fn path_from_file_url(url: &str) -> Option<Utf8PathBuf> {
    let after_scheme = url.strip_prefix("file://")?;
    let mut path = after_scheme.strip_prefix("localhost").unwrap_or(after_scheme);
    if cfg!(windows) {
        // In `file:///C:/project`, the slash before the drive letter is not part of the path.
        path = path.strip_prefix('/').unwrap_or(path);
    }
    Some(percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned().into())
}

/// Whether `path` is ASCII, and has no space or other character that is special to cmd.
fn has_only_safe_chars(path: &Utf8Path) -> bool {
    path.as_str().chars().all(|c| c.is_ascii_graphic() && !",;%&^()".contains(c))
}

/// Returns the short (8.3) form of an existing path.
#[cfg(windows)]
#[expect(unsafe_code)]
fn short_path(path: &Utf8Path) -> Option<Utf8PathBuf> {
    use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;

    // This prefix lifts the limit of 260 characters. It can only go before a drive letter.
    let has_drive_letter = path.as_str().get(1..2) == Some(":");
    let prefix = if has_drive_letter { r"\\?\" } else { "" };
    let input: Vec<u16> = format!("{prefix}{}\0", path.as_str().replace('/', "\\")).encode_utf16().collect();

    let mut output = vec![0; 1 << 15];
    // SAFETY: `input` ends with a zero, and the call is given the length of `output`.
    let length = unsafe { GetShortPathNameW(input.as_ptr(), output.as_mut_ptr(), output.len() as u32) };
    if length == 0 {
        return None;
    }

    let short = String::from_utf16(output.get(..length as usize)?).ok()?;
    Some(short.trim_start_matches(prefix).into())
}

/// Only Windows has short names.
#[cfg(not(windows))]
fn short_path(_: &Utf8Path) -> Option<Utf8PathBuf> {
    None
}
