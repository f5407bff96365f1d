//! Other spellings of a path on this machine.

use std::{env, io, path::PathBuf};

use camino::{Utf8Path, Utf8PathBuf};

/// The variables that name the temporary folder.
pub const TEMPORARY_VARIABLES: &[&str] = if cfg!(windows) { &["TMP", "TEMP", "TMPDIR"] } else { &["TMPDIR"] };

/// Absolute and through every link, without the `\\?\` that few Windows programs accept.
pub fn real_path(path: impl AsRef<Utf8Path>) -> io::Result<Utf8PathBuf> {
    let real = dunce::canonicalize(path.as_ref())?;
    // A mapped drive keeps its letter, because cmd cannot work in a folder on a share.
    let is_unusual = cfg!(windows) && real.as_os_str().as_encoded_bytes().starts_with(br"\\");
    let usable = if is_unusual { std::path::absolute(path.as_ref())? } else { real };
    usable.try_into().map_err(camino::FromPathBufError::into_io_error)
}

/// A spelling that Windows' build tools can take: they stop at 260 characters, many scripts do not
/// quote, and nvcc misreads letters beyond the code page. Volumes without 8.3 names have none.
pub fn plain_path(path: &Utf8Path) -> Utf8PathBuf {
    const LONGEST_LEFT_ALONE: usize = 60;
    let shortened = |existing: &Utf8Path| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(short_name(existing)?.components().chain(rest.components()).collect())
    };
    (path.as_str().len() > LONGEST_LEFT_ALONE || !is_plain(path))
        .then(|| path.ancestors().find_map(shortened))
        .flatten()
        .unwrap_or_else(|| path.to_owned())
}

/// The temporary folder, under a name that nvcc can use: on Windows it fails, without a word, at a space.
pub fn plain_temporary_dir() -> PathBuf {
    let dir = env::temp_dir();
    let Some(own) = dir.to_str().filter(|_| cfg!(windows)).map(|own| plain_path(own.into())) else {
        return dir;
    };
    let systems =
        env::var_os("SystemRoot").filter(|_| !is_plain(&own)).map(|root| PathBuf::from(root).join("Temp"));
    systems.unwrap_or_else(|| own.into())
}

pub fn file_url(path: &Utf8Path) -> String {
    let escaped = |byte: u8| match byte {
        b'\\' if cfg!(windows) => "/".to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"/-._~:".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    format!("file:///{}", path.as_str().trim_start_matches('/').bytes().map(escaped).collect::<String>())
}

/// The path that a `file://` URL names.
pub fn path_of_url(url: &str) -> Option<Utf8PathBuf> {
    let path = url.strip_prefix("file://")?;
    let path = path.strip_prefix("localhost").unwrap_or(path);
    // As in `file:///C:/project`.
    let path = path.strip_prefix('/').filter(|_| cfg!(windows)).unwrap_or(path);
    Some(percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned().into())
}

fn is_plain(path: &Utf8Path) -> bool {
    path.as_str().chars().all(|c| c.is_ascii_graphic() && !",;%&^()".contains(c))
}

#[cfg(windows)]
fn short_name(path: &Utf8Path) -> Option<Utf8PathBuf> {
    use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;
    const UNLIMITED: &str = r"\\?\";
    let has_drive = path.as_str().get(1..2) == Some(":");
    let long = format!("{}{}\0", if has_drive { UNLIMITED } else { "" }, path.as_str().replace('/', "\\"));
    let (long, mut short): (Vec<u16>, _) = (long.encode_utf16().collect(), vec![0; 1 << 15]);
    // SAFETY: the input ends with a zero, and the output's length is given.
    let length = unsafe { GetShortPathNameW(long.as_ptr(), short.as_mut_ptr(), short.len() as u32) };
    let short = String::from_utf16(short.get(..length as usize).filter(|it| !it.is_empty())?).ok()?;
    Some(short.trim_start_matches(if has_drive { UNLIMITED } else { "" }).into())
}

#[cfg(not(windows))]
fn short_name(_: &Utf8Path) -> Option<Utf8PathBuf> {
    None
}
