//! Escapes text for the HTML that gpuwheel writes: the timings page and the pages of a package index.

/// Makes text safe to put between tags, or in an attribute with double quotes.
pub(crate) fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
