//! Where this checkout and the development cache are.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_config::Settings;
use gpuwheel_host::Env;

/// Returns the root of the checkout that this crate was compiled in.
pub fn repository() -> Utf8PathBuf {
    let crate_dir = Utf8Path::new(env!("CARGO_MANIFEST_DIR"));
    crate_dir.ancestors().nth(2).unwrap_or(".".into()).to_owned()
}

/// Returns the development cache, which is the user's gpuwheel cache with `-dev` added to its name.
///
/// All checkouts share it, and tests may fill it freely.
pub fn cache_dir() -> Result<Utf8PathBuf> {
    let users_cache_dir = Settings::resolve(&[], &Env::from_process(), &[], &repository())
        .map_err(anyhow::Error::msg)?
        .cache_dir;
    Ok(format!("{users_cache_dir}-dev").into())
}
