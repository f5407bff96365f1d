//! Spells Linux paths for programs that run under Wine.

/// Turns `/etc/hosts` into `Z:\etc\hosts`. Wine shows the root folder as drive Z.
pub(super) fn to_wine_path(absolute_path: &str) -> String {
    format!("Z:{}", absolute_path.replace('/', r"\"))
}
