//! The pages of PEP 503, with the metadata files of PEP 658 and 714.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::children;
use gpuwheel_model::{digest, text};
use gpuwheel_run::{interrupt, write_whole};
use gpuwheel_wheel::Listing;

use super::{Arrivals, links};
use crate::output::html::escaped;

const PAGE: &str = "index.html";

/// Lists every wheel in a project's folder, whichever run put it there. The page's other links stay.
pub(super) fn write_project(dir: &Utf8Path, arrivals: &Arrivals) -> Result<()> {
    let page = dir.join(PAGE);
    let mut earlier = links::read(&page)?;
    let modified = |path: &Utf8Path| path.metadata().and_then(|it| it.modified()).ok();
    let mut lines = Vec::new();
    for wheel in children(dir).iter().filter(|path| path.extension() == Some("whl")) {
        interrupt::check()?;
        let old = earlier.extract_if(.., |link| link.target == name_of(wheel)).last();
        // Months of nightly wheels are too much to hash for each new one.
        let is_unchanged = modified(wheel) < modified(&page) && metadata_file(wheel).is_file();
        let yanked = old.as_ref().map_or("", |link| yank_mark(&link.html));
        lines.push(match (arrivals.get(wheel), &old) {
            (Some((_, sha256)), _) => link(wheel, sha256, yanked)?,
            (None, Some(old)) if is_unchanged => old.html.clone(),
            (None, _) => link(wheel, &digest::of_file(wheel)?, yanked)?,
        });
    }
    // A wheel that we listed, and that has since been deleted, leaves its metadata file behind.
    earlier.retain(|link| link.target.contains('/') || !metadata_file(&dir.join(&link.target)).is_file());
    lines.extend(earlier.into_iter().map(|link| link.html));
    write_page(dir, &lines)
}

/// Lists the projects of one index. The page's other links stay.
pub(super) fn write_root(dir: &Utf8Path) -> Result<()> {
    let mut earlier = links::read(&dir.join(PAGE))?;
    let mut lines = Vec::new();
    for project in children(dir).iter().filter(|path| path.join(PAGE).is_file()) {
        let name = name_of(project);
        earlier.retain(|link| link.target.trim_end_matches('/') != name);
        lines.push(format!("<a href=\"{}/\">{}</a>", encode(name), escaped(name)));
    }
    lines.extend(earlier.into_iter().map(|link| link.html));
    write_page(dir, &lines)
}

/// The attribute by which the index's owner has withdrawn a file, with its leading space.
fn yank_mark(html: &str) -> &str {
    const NAME: &str = " data-yanked";
    let Some(mark) = html.find(NAME).map(|at| &html[at..]) else { return "" };
    let reason = mark[NAME.len()..].strip_prefix("=\"").and_then(|rest| rest.find('"'));
    &mark[..NAME.len() + reason.map_or(0, |length| length + 3)]
}

/// Writes the metadata file that the link promises.
fn link(wheel: &Utf8Path, sha256: &str, yanked: &str) -> Result<String> {
    let Listing { file_name, requires_python, metadata, .. } = Listing::read(wheel)?;
    write_whole(&metadata_file(wheel), &metadata)?;
    let hash = digest::of_bytes(&metadata);
    let python = requires_python.map(|range| format!(" data-requires-python=\"{}\"", escaped(&range)));
    Ok(format!(
        "<a href=\"{}#sha256={sha256}\"{} data-dist-info-metadata=\"sha256={hash}\" data-core-metadata=\"sha256={hash}\"{yanked}>{}</a>",
        encode(&file_name),
        python.unwrap_or_default(),
        escaped(&file_name)
    ))
}

fn write_page(dir: &Utf8Path, links: &[String]) -> Result<()> {
    let (title, links) =
        (escaped(name_of(dir)), text::join(links.iter().map(|link| format!("{link}<br>")), "\n"));
    let page = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"pypi:repository-version\" content=\"1.0\">\n<title>{title}</title>\n</head>\n\
         <body>\n<h1>{title}</h1>\n{links}\n</body>\n</html>\n"
    );
    write_whole(&dir.join(PAGE), page.as_bytes())
}

fn metadata_file(wheel: &Utf8Path) -> Utf8PathBuf {
    format!("{wheel}.metadata").into()
}

fn name_of(path: &Utf8Path) -> &str {
    path.file_name().unwrap_or_default()
}

/// Object stores read a bare `+` in a path as a space.
fn encode(name: &str) -> String {
    let piece = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    name.bytes().map(piece).collect()
}
