//! Checks the name of a container image, for `image` and `build-wheel --container`.

use gpuwheel_model::{Cause, Failure, Result};

/// The name becomes one word of a Containerfile or of an engine's command, and must not be able to become more.
pub(crate) fn check_image_name(option: &str, name: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
    if name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed) {
        return Ok(());
    }
    Err(Failure::new(
        Cause::BadUsage,
        format!("{option}: {name:?} is not an image's name"),
        "Give NAME, NAME:TAG or NAME@DIGEST, such as almalinux:8.",
    ))
}
