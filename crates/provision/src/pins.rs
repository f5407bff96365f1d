//! Finds the exact packages that a request means today, and installs exactly such a list.

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{
    Cause, Failure,
    paths::{file_url, plain_temporary_dir},
    text,
};
use gpuwheel_plan::{
    Need, Product, TorchIndex,
    lock::{Package, Part},
};
use tempfile::TempDir;

use crate::{Provisioner, need::platform_options};

impl Provisioner<'_> {
    pub fn pin(&self, need: &Need) -> Result<Part> {
        let goal = format!("find the packages of {}", need.title);
        if need.conda.is_empty() {
            let index = match &need.product {
                Product::Torch { index: TorchIndex::Backend(backend) } => Some(backend.clone()),
                _ => None,
            };
            self.check_named_index(need)?;
            let part = self.pin_from_pypi(
                &goal,
                &need.pypi,
                "",
                &platform_options(need),
                &self.index_variables(need),
            )?;
            return Ok(Part { index, ..part });
        }
        let (_dir, [listing]) = scratch(["packages.json"])?;
        self.run_conda(&goal, "resolve", &listing, &need.conda)?;
        Ok(Part {
            requested: need.conda.clone(),
            index: None,
            packages: serde_json::from_slice(&fs_err::read(listing)?)?,
        })
    }

    /// torch is left out where the build has its own.
    pub fn pin_build_requirements(&self, requirements: &[String], has_torch: bool) -> Result<Part> {
        self.pin_from_pypi(
            "find the build requirements",
            requirements,
            if has_torch { "torch" } else { "" },
            &[],
            &[],
        )
    }

    fn pin_from_pypi(
        &self,
        goal: &str,
        requirements: &[String],
        without: &str,
        platform: &[&str],
        extra: &[(&str, &str)],
    ) -> Result<Part> {
        if let Some(direct) = requirements.iter().find(|it| it.contains("://") || it.contains('\n')) {
            let message = format!("{direct} names an address, so it cannot be locked");
            bail!(Failure::new(Cause::BadConfig, message, "Require it by name and version, from an index."));
        }
        let (_dir, [input, excludes, overrides, output]) =
            scratch(["wanted.in", "excludes.txt", "overrides.txt", "pins.txt"])?;
        fs_err::write(&overrides, self.overrides(requirements))?;
        let overrides = file_url(&overrides);
        fs_err::write(&input, text::join(requirements, "\n"))?;
        fs_err::write(&excludes, without)?;
        let python = self.python()?.executable.as_str();
        let options = [
            "pip",
            "compile",
            "--quiet",
            "--generate-hashes",
            "--no-header",
            "--no-annotate",
            "--python",
            python,
        ];
        self.run_uv(
            goal,
            &[
                &options[..],
                platform,
                &[
                    "--excludes",
                    excludes.as_str(),
                    "--overrides",
                    &overrides,
                    "-o",
                    output.as_str(),
                    input.as_str(),
                ],
            ]
            .concat(),
            extra,
        )?;
        let packages = read_pins(&fs_err::read_to_string(output)?);
        if let Some(package) = packages.iter().find(|it| it.sha256.is_empty()) {
            let message = format!("the index gives no SHA-256 for {} {}", package.name, package.version);
            bail!(Failure::new(Cause::DownloadFailed, message, "Lock against an index that states hashes."));
        }
        Ok(Part { requested: requirements.to_vec(), index: None, packages })
    }

    pub(crate) fn install_exactly(
        &self,
        goal: &str,
        python: &Utf8Path,
        options: &[&str],
        part: &Part,
        extra: &[(&str, &str)],
    ) -> Result<()> {
        let line = |Package { name, version, sha256, .. }: &Package| {
            format!("{name}=={version} --hash=sha256:{}\n", sha256.join(" --hash=sha256:"))
        };
        let (_dir, [pins]) = scratch(["pins.txt"])?;
        fs_err::write(&pins, text::join(part.packages.iter().map(line), ""))?;
        let exactly = [
            "pip",
            "install",
            "--python",
            python.as_str(),
            "--require-hashes",
            "--no-deps",
            "-r",
            pins.as_str(),
        ];
        self.run_uv(goal, &[&exactly, options].concat(), extra)
    }
}

pub(crate) fn scratch<const N: usize>(names: [&str; N]) -> Result<(TempDir, [Utf8PathBuf; N])> {
    let dir = tempfile::tempdir_in(plain_temporary_dir())?;
    let path = Utf8PathBuf::try_from(dir.path().to_owned())?;
    Ok((dir, names.map(|name| path.join(name))))
}

/// Reads `NAME==VERSION --hash=sha256:HASH...`, as uv writes it.
fn read_pins(listing: &str) -> Vec<Package> {
    let mut packages: Vec<Package> = Vec::new();
    for word in
        listing.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(str::split_whitespace)
    {
        match (word.strip_prefix("--hash=sha256:"), word.split_once("=="), packages.last_mut()) {
            // A sibling is named by its file, and is not pinned.
            _ if word == "@" => packages.push(Package {
                name: String::new(),
                version: String::new(),
                build: None,
                sha256: Vec::new(),
            }),
            (Some(hash), _, Some(package)) => package.sha256.push(hash.to_owned()),
            (_, Some((name, version)), _) if !name.is_empty() => {
                packages.push(Package {
                    name: text::split_requirement(name).0,
                    version: version.to_owned(),
                    build: None,
                    sha256: Vec::new(),
                });
            }
            _ => {}
        }
    }
    packages.retain(|it| !it.name.is_empty());
    packages
}
