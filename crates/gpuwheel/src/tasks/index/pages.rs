//! Writes the HTML pages of a simple package index (PEP 503), and each wheel's metadata file (PEP 658 and 714).

use std::time::SystemTime;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::list_dir;
use gpuwheel_model::{Result, digest, text};
use gpuwheel_process::{Cancel, write_atomically};
use gpuwheel_wheel::IndexListing;

use super::{NewWheels, links};
use crate::output::html::escape_html;

const PAGE_NAME: &str = "index.html";

/// Writes the page that lists every wheel in a project's folder, including those from earlier runs.
/// Links on the old page that lead elsewhere are kept.
pub(super) fn write_project_page(
    project_dir: &Utf8Path,
    new_wheels: &NewWheels,
    cancel: &Cancel,
) -> Result<()> {
    let page = project_dir.join(PAGE_NAME);
    let mut old_links = links::read(&page)?;
    let mut new_links = Vec::new();
    for wheel in list_dir(project_dir).iter().filter(|path| path.extension() == Some("whl")) {
        cancel.check()?;
        let old_link = old_links.extract_if(.., |link| link.target == file_name(wheel)).last();
        let yanked = old_link.as_ref().map_or("", |link| yanked_attribute(&link.html));

        if let Some(new_wheel) = new_wheels.get(wheel) {
            new_links.push(write_metadata_and_make_link(wheel, &new_wheel.sha256, yanked)?);
        } else if let Some(old_link) = &old_link
            && is_link_up_to_date(wheel, &page)
        {
            // Hashing months of nightly wheels again for each new one would take too long.
            new_links.push(old_link.html.clone());
        } else {
            new_links.push(write_metadata_and_make_link(wheel, &digest::of_file(wheel)?, yanked)?);
        }
    }

    // The links that remain match no wheel in the folder. If such a link's metadata file is here, gpuwheel
    // once listed the wheel and somebody has deleted it since.
    for link in old_links {
        let is_deleted_wheel =
            !link.target.contains('/') && metadata_path(&project_dir.join(&link.target)).is_file();
        if !is_deleted_wheel {
            new_links.push(link.html);
        }
    }
    write_page(project_dir, &new_links)
}

/// Writes the page that lists the projects of one index. Links on the old page that lead elsewhere are kept.
pub(super) fn write_root_page(index_dir: &Utf8Path) -> Result<()> {
    let mut old_links = links::read(&index_dir.join(PAGE_NAME))?;
    let mut new_links = Vec::new();
    for project_dir in list_dir(index_dir).iter().filter(|path| path.join(PAGE_NAME).is_file()) {
        let project = file_name(project_dir);
        old_links.retain(|link| link.target.trim_end_matches('/') != project);
        new_links.push(format!("<a href=\"{}/\">{}</a>", percent_encode(project), escape_html(project)));
    }
    new_links.extend(old_links.into_iter().map(|link| link.html));
    write_page(index_dir, &new_links)
}

/// Whether the wheel is older than the page that links to it, and already has its metadata file.
fn is_link_up_to_date(wheel: &Utf8Path, page: &Utf8Path) -> bool {
    modification_time(wheel) < modification_time(page) && metadata_path(wheel).is_file()
}

fn modification_time(path: &Utf8Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// Returns a link's `data-yanked` attribute with its leading space, or `""` if it has none.
/// The index's owner adds that attribute to withdraw a file, so it must survive when the link is rewritten.
fn yanked_attribute(link_html: &str) -> &str {
    const NAME: &str = " data-yanked";
    const VALUE_OPENING: &str = "=\"";

    let Some(start) = link_html.find(NAME) else { return "" };
    let mut end = start + NAME.len();
    if let Some(value) = link_html[end..].strip_prefix(VALUE_OPENING)
        && let Some(closing_quote) = value.find('"')
    {
        end += VALUE_OPENING.len() + closing_quote + 1;
    }
    &link_html[start..end]
}

/// Writes the wheel's metadata file, and returns the `<a>` element that points to both.
fn write_metadata_and_make_link(wheel: &Utf8Path, sha256: &str, yanked_attribute: &str) -> Result<String> {
    let listing = IndexListing::read(wheel)?;
    write_atomically(&metadata_path(wheel), &listing.metadata)?;
    let metadata_sha256 = digest::of_bytes(&listing.metadata);

    let mut attributes = format!("href=\"{}#sha256={sha256}\"", percent_encode(&listing.file_name));
    if let Some(versions) = &listing.requires_python {
        attributes += &format!(" data-requires-python=\"{}\"", escape_html(versions));
    }
    // PEP 714 renamed this attribute, and older installers know only its first name.
    attributes += &format!(" data-dist-info-metadata=\"sha256={metadata_sha256}\"");
    attributes += &format!(" data-core-metadata=\"sha256={metadata_sha256}\"");
    attributes += yanked_attribute;
    Ok(format!("<a {attributes}>{}</a>", escape_html(&listing.file_name)))
}

fn write_page(dir: &Utf8Path, links: &[String]) -> Result<()> {
    let title = escape_html(file_name(dir));
    let links = text::join(links.iter().map(|link| format!("{link}<br>")), "\n");
    let page = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"pypi:repository-version\" content=\"1.0\">\n<title>{title}</title>\n</head>\n\
         <body>\n<h1>{title}</h1>\n{links}\n</body>\n</html>\n"
    );
    Ok(write_atomically(&dir.join(PAGE_NAME), page.as_bytes())?)
}

fn metadata_path(wheel: &Utf8Path) -> Utf8PathBuf {
    format!("{wheel}.metadata").into()
}

fn file_name(path: &Utf8Path) -> &str {
    path.file_name().unwrap_or_default()
}

/// Encodes a file name for a URL. That includes `+`, which object stores would otherwise read as a space.
fn percent_encode(name: &str) -> String {
    let mut encoded = String::new();
    for byte in name.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            encoded.push(char::from(byte));
        } else {
            encoded += &format!("%{byte:02X}");
        }
    }
    encoded
}
