//! Handles the two ways in which cl reports the files that it read.
//!
//! The cache reads the JSON of `/sourceDependencies`. Ninja reads the lines that `/showIncludes` prints
//! among cl's messages, such as `Note: including file: C:\a.h`. A cache hit must print those lines
//! again, with the paths of the current checkout.

use camino::Utf8PathBuf;

/// Returns the files that the JSON of `/sourceDependencies` lists, with the source first.
pub(super) fn parse_source_dependencies(json: &[u8]) -> Option<Vec<Utf8PathBuf>> {
    let document: serde_json::Value = serde_json::from_slice(json).ok()?;
    let data = &document["Data"];

    let mut files = vec![data["Source"].as_str()?.into()];
    for header in data["Includes"].as_array()? {
        files.push(header.as_str()?.into());
    }
    Some(files)
}

/// Returns the text that begins each `/showIncludes` line in `messages`.
///
/// That text depends on cl's language and code page, so it is found from a line that ends in one of
/// `headers`.
pub(super) fn find_line_prefix(messages: &[u8], headers: &[Utf8PathBuf]) -> Option<Vec<u8>> {
    let prefix = lines(messages).find_map(|line| {
        headers.iter().find_map(|header| text_before_path(line, header.as_str().as_bytes()))
    })?;
    if prefix.is_empty() { None } else { Some(prefix.to_vec()) }
}

/// Returns `messages` without the lines that begin with `prefix`.
pub(super) fn remove_include_lines(messages: &[u8], prefix: &[u8]) -> Vec<u8> {
    lines(messages).filter(|line| !line.starts_with(prefix)).flatten().copied().collect()
}

/// Returns one `/showIncludes` line for each of `headers`.
pub(super) fn format_include_lines(prefix: &[u8], headers: &[Utf8PathBuf]) -> Vec<u8> {
    headers.iter().flat_map(|header| [prefix, b" ", header.as_str().as_bytes(), b"\r\n"].concat()).collect()
}

fn lines(messages: &[u8]) -> impl Iterator<Item = &[u8]> {
    messages.split_inclusive(|byte| *byte == b'\n')
}

/// Returns the start of `line` if the line ends in `path`, ignoring case and the direction of slashes.
fn text_before_path<'a>(line: &'a [u8], path: &[u8]) -> Option<&'a [u8]> {
    let line = line.trim_ascii_end();
    let (start, end) = line.split_at(line.len().checked_sub(path.len())?);

    let normalize = |byte: &u8| if *byte == b'\\' { b'/' } else { byte.to_ascii_lowercase() };
    let ends_in_path = end.iter().map(normalize).eq(path.iter().map(normalize));
    if ends_in_path { Some(start.trim_ascii_end()) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn translated_include_lines_are_removed_and_rewritten_for_another_folder() {
        let json =
            br#"{"Version":"1.1","Data":{"Source":"c:\\p\\a.cpp","Includes":["c:\\p\\a.h","c:\\vc\\b.h"]}}"#;
        let files = parse_source_dependencies(json).unwrap();
        let headers = &files[1..];
        let messages = b"a.cpp\r\n\
            Remarque\xff: inclusion\xff:  C:\\p/A.h\r\n\
            Remarque\xff: inclusion\xff:   C:\\VC\\b.h\r\n\
            a.cpp(1): warning C4101\r\n";

        let prefix = find_line_prefix(messages, headers).unwrap();
        assert_eq!(remove_include_lines(messages, &prefix), b"a.cpp\r\na.cpp(1): warning C4101\r\n");
        assert_eq!(
            format_include_lines(&prefix, &[r"D:\q\a.h".into()]),
            b"Remarque\xff: inclusion\xff: D:\\q\\a.h\r\n"
        );
        assert_eq!(find_line_prefix(b"a.cpp\r\n", headers), None);
    }
}
