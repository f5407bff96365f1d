//! NVIDIA's `cuobjdump`, with which tests check a wheel's CUDA code independently of gpuwheel's reader.

use std::{collections::BTreeSet, fs::File, io};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};

use crate::packages::from_pypi;

/// Fetches `cuobjdump`, once, and returns its path.
pub fn cuobjdump() -> Result<Utf8PathBuf> {
    // Versions before 13.4 cannot read what nvcc's `--concat` makes.
    Ok(from_pypi(&["nvidia-cuda-cuobjdump==13.4.*"])?.join("nvidia/cu13/bin/cuobjdump"))
}

/// Returns the targets that `cuobjdump` lists in a wheel's Linux libraries, such as `sm_90` and `compute_90`.
pub fn cuobjdump_targets(wheel: &Utf8Path) -> Result<BTreeSet<String>> {
    let cuobjdump = cuobjdump()?;
    let temp_dir = tempfile::tempdir()?;
    let library = temp_dir.path().join("library.so");
    let mut archive = zip::ZipArchive::new(File::open(wheel)?)?;

    let mut targets = BTreeSet::new();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        if !member.name()?.contains(".so") {
            continue;
        }
        io::copy(&mut member, &mut File::create(&library)?)?;

        // The exit code is ignored because cuobjdump fails on a library that has no device code.
        let listing =
            duct::cmd!(cuobjdump.as_std_path(), "-all", &library).stderr_null().unchecked().read()?;
        targets.extend(parse_targets(&listing)?);
    }
    Ok(targets)
}

/// Parses a listing whose sections begin with `Fatbin elf code` or `Fatbin ptx code`, and hold `arch = sm_90`.
fn parse_targets(listing: &str) -> Result<Vec<String>> {
    let mut targets = Vec::new();
    // The members of a concatenated entry follow it as sections of their own.
    for section in listing.split("Fatbin ").skip(1).filter(|section| !section.starts_with("concatenated")) {
        let capability = section
            .lines()
            .find_map(|line| line.trim().strip_prefix("arch = sm_"))
            .context("unexpected listing")?;
        let kind = if section.starts_with("ptx") { "compute" } else { "sm" };
        targets.push(format!("{kind}_{capability}"));
    }
    Ok(targets)
}
