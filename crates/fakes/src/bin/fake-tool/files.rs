//! Helpers for paths and files.
//!
//! MinGW's programs cannot open a path with non-ASCII characters, so they are given its short (8.3)
//! form instead.

use std::{io::Write, path::Path};

use anyhow::Result;

/// Returns a form of `path` that MinGW's programs can open. Only a path that exists can be shortened.
pub(crate) fn ascii_path(path: &str) -> String {
    if path.is_ascii() {
        return path.to_owned();
    }
    path_names::short_path(path).unwrap_or_else(|| path.to_owned())
}

/// Creates an empty output file, so that it has a short name, and returns its [`ascii_path`].
pub(crate) fn create_ascii_output(path: &str) -> std::io::Result<String> {
    std::fs::write(path, "")?;
    Ok(ascii_path(path))
}

/// Returns the absolute, long form of `path`. This undoes [`ascii_path`].
pub(crate) fn full_path(path: &str) -> String {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into()).display().to_string();
    path_names::long_path(&absolute).unwrap_or(absolute)
}

pub(crate) fn file_name(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().display().to_string()
}

/// Returns the folders that an environment variable such as `INCLUDE` lists.
pub(crate) fn folders_in_variable(variable: &str) -> Vec<String> {
    let list = std::env::var(variable).unwrap_or_default();
    list.split(';').filter(|folder| !folder.is_empty()).map(str::to_owned).collect()
}

/// Appends a line with a single write, so that lines from parallel processes do not mix.
pub(crate) fn append_line(path: &Path, line: &str) -> Result<()> {
    let mut file = fs_err::OpenOptions::new().create(true).append(true).open(path)?;
    Ok(file.write_all(format!("{line}\n").as_bytes())?)
}

/// Converts between the short and the long form of a path.
#[cfg(windows)]
mod path_names {
    type Conversion = unsafe extern "system" fn(*const u16, *mut u16, u32) -> u32;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetShortPathNameW(path: *const u16, buffer: *mut u16, capacity: u32) -> u32;
        fn GetLongPathNameW(path: *const u16, buffer: *mut u16, capacity: u32) -> u32;
    }

    pub(super) fn short_path(path: &str) -> Option<String> {
        convert(GetShortPathNameW, path)
    }

    pub(super) fn long_path(path: &str) -> Option<String> {
        convert(GetLongPathNameW, path)
    }

    fn convert(conversion: Conversion, path: &str) -> Option<String> {
        let wide_path: Vec<u16> = path.encode_utf16().chain([0]).collect();
        let mut buffer = [0; 1024];
        // SAFETY: the path ends in a zero, and the buffer has the stated capacity.
        let length = unsafe { conversion(wide_path.as_ptr(), buffer.as_mut_ptr(), buffer.len() as u32) };

        // The length is zero after an error, and exceeds the buffer's if the result did not fit.
        if length == 0 {
            return None;
        }
        buffer.get(..length as usize).map(String::from_utf16_lossy)
    }
}

/// Other systems have only one form of a path. This module lets the crate compile there.
#[cfg(not(windows))]
mod path_names {
    pub(super) fn short_path(_path: &str) -> Option<String> {
        None
    }

    pub(super) fn long_path(_path: &str) -> Option<String> {
        None
    }
}
