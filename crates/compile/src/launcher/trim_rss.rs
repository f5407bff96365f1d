//! Shrinks the resident set size (RSS) of a waiting launcher on Linux.
//!
//! Hundreds of launchers may wait at once. They share this program's code, but Linux counts it in the
//! RSS of each one, and that sum is charged to the build's memory budget. So a launcher drops those
//! pages before a long wait. The kernel maps them in again when they are needed.

use std::{fs, io, net::TcpStream, ops::Range, time::Duration};

/// If the governor answers within this time, trimming is not worth its cost.
const SHORT_WAIT: Duration = Duration::from_millis(10);

/// Waits briefly for a message on `stream`, without reading it, and trims the RSS if none arrives.
pub(super) fn trim_unless_answered_soon(stream: &TcpStream) -> io::Result<()> {
    stream.set_read_timeout(Some(SHORT_WAIT))?;
    let is_answered = stream.peek(&mut [0]).is_ok();
    stream.set_read_timeout(None)?;

    if !is_answered {
        drop_file_backed_pages();
    }
    Ok(())
}

fn drop_file_backed_pages() {
    let mappings = unmodified_file_mappings(&fs::read_to_string("/proc/self/smaps").unwrap_or_default());
    for addresses in mappings {
        // SAFETY: these pages are read-only and identical to their file, so dropping them changes no byte.
        unsafe { libc::madvise(addresses.start as *mut libc::c_void, addresses.len(), libc::MADV_DONTNEED) };
    }
}

/// Returns the address ranges of the read-only file mappings whose pages are identical to their file.
///
/// In `smaps`, each mapping has a header line followed by lines of the form `Label: value`. Being
/// read-only is not enough: a mapping that the loader relocated is read-only too, but has anonymous pages.
fn unmodified_file_mappings(smaps: &str) -> Vec<Range<usize>> {
    let mut mappings = Vec::new();
    let mut candidate = None;
    for line in smaps.lines() {
        let mut fields = line.split_ascii_whitespace();
        let first_field = fields.next().unwrap_or_default();
        let second_field = fields.next().unwrap_or_default();

        let is_header = !first_field.ends_with(':');
        if is_header {
            let is_read_only_file = matches!(second_field, "r--p" | "r-xp") && line.contains(" /");
            candidate = if is_read_only_file { parse_address_range(first_field) } else { None };
        } else if first_field == "Anonymous:"
            && second_field == "0"
            && let Some(addresses) = candidate.take()
        {
            mappings.push(addresses);
        }
    }
    mappings
}

/// Parses a hexadecimal range such as `1000-2000`.
fn parse_address_range(text: &str) -> Option<Range<usize>> {
    let (start, end) = text.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_read_only_pages_that_match_their_file_are_dropped() {
        let smaps = "1000-2000 r-xp 0 fe:00 7 /bin/a b\nRss: 4 kB\nAnonymous: 0 kB\n\
                     2000-3000 r--p 0 fe:00 7 /bin/a b\nAnonymous: 4 kB\n\
                     3000-4000 rw-p 0 fe:00 7 /bin/a b\nAnonymous: 0 kB\n\
                     5000-6000 r-xp 0 00:00 0 [vdso]\nAnonymous: 0 kB\n";
        let code_mapping = 0x1000..0x2000;
        assert_eq!(unmodified_file_mappings(smaps), [code_mapping]);
    }
}
