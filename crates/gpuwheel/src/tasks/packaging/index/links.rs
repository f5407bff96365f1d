//! The links on an existing page, whichever tool wrote it.

use camino::Utf8Path;
use percent_encoding::percent_decode_str;

pub(super) struct Link {
    /// The whole element, from `<a` to `</a>`.
    pub(super) html: String,
    /// Its address, less any hash, with escapes undone.
    pub(super) target: String,
}

/// None of them if there is no such page.
pub(super) fn read(page: &Utf8Path) -> std::io::Result<Vec<Link>> {
    match fs_err::read(page) {
        Ok(bytes) => Ok(parse(&gpuwheel_model::text::decode(&bytes))),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

fn parse(page: &str) -> Vec<Link> {
    // It has the same length, so positions hold in both.
    let lower = page.to_ascii_lowercase();
    let mut links = Vec::new();
    let mut position = 0;
    while let Some(start) = lower[position..].find('<').map(|offset| position + offset) {
        let rest = &lower[start..];
        let end_of = |mark: &str| rest.find(mark).map_or(page.len(), |offset| start + offset + mark.len());
        if rest.starts_with("<!--") {
            position = end_of("-->");
        } else if rest.strip_prefix("<a").is_some_and(|it| it.starts_with(char::is_whitespace)) {
            position = end_of("</a>");
            let address =
                lower[start..position].find("href").map(|at| address_in(&page[start + at + 4..position]));
            links.extend(address.map(|target| Link { html: page[start..position].to_owned(), target }));
        } else {
            position = start + 1;
        }
    }
    links
}

/// `rest` follows the word `href`.
fn address_in(rest: &str) -> String {
    let value =
        rest.trim_start_matches(|c: char| c == '=' || c.is_whitespace()).trim_start_matches(['"', '\'']);
    let address = value.split(['"', '\'', '#', '>', ' ']).next().unwrap_or_default();
    percent_decode_str(address.trim_start_matches("./")).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_found_however_they_are_written() {
        let page = "<html><!-- <a href=x>x</a> --><A\r\n HREF='./a%2Bb.whl#sha256=1' data-requires-python='>=3'>a</A><abbr><a href=/r/b.zip>b</a>";
        let links = parse(page);
        assert_eq!(Vec::from_iter(links.iter().map(|it| it.target.as_str())), ["a+b.whl", "/r/b.zip"]);
        assert_eq!(links[1].html, "<a href=/r/b.zip>b</a>");
    }

    #[test]
    fn every_link_is_a_piece_of_the_page() {
        const PIECES: [&str; 10] = ["<a ", "</a>", "href", "=", "\"", "é", "İ", "<!--", "-->", "<"];
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..5000 {
            let page: String =
                (0..random.usize(..12)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
            assert!(parse(&page).iter().all(|link| page.contains(&link.html)), "{page}");
        }
    }
}
