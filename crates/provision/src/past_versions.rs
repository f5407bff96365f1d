//! Asks the package index which version of a package was the newest at some time in the past.

use gpuwheel_model::{Month, Requirement, Result};

use crate::{Provisioner, temp_dir::TempDir};

pub struct PastVersion {
    pub version: String,
    /// Whether it has a wheel for this Python.
    pub has_wheel: bool,
}

impl Provisioner<'_> {
    /// The version that `requirement` resolved to at the end of `month`, unless it still resolves to that one.
    ///
    /// A version with a wheel is preferred. It fails if the package did not exist then, or if the index gives no dates.
    pub fn superseded_version(&self, requirement: &Requirement, month: Month) -> Result<Option<PastVersion>> {
        let date_limit = format!("--exclude-newer={}-01T00:00:00Z", month.next());
        let past = match self.resolve_version(requirement, &[&date_limit, "--only-binary=:all:"]) {
            Ok(version) => PastVersion { version, has_wheel: true },
            Err(_) => {
                PastVersion { version: self.resolve_version(requirement, &[&date_limit])?, has_wheel: false }
            }
        };
        let is_superseded = past.version != self.resolve_version(requirement, &[])?;
        Ok(is_superseded.then_some(past))
    }

    fn resolve_version(&self, requirement: &Requirement, options: &[&str]) -> Result<String> {
        let temp_dir = TempDir::new()?;
        let (input, output) = (temp_dir.join("wanted.txt"), temp_dir.join("resolved.txt"));
        fs_err::write(&input, requirement.to_string())?;

        // With `--no-deps`, uv needs only the index, and runs none of an sdist's code.
        let mut args = vec!["pip", "compile", "--quiet", "--no-deps", "--no-header", "--no-annotate"];
        args.extend(["--python", self.python()?.executable.as_str()]);
        args.extend(["--output-file", output.as_str(), input.as_str()]);
        args.extend(options);
        self.run_uv(&format!("look up the versions of {}", requirement.name()), &args, &[])?;

        let pinned = fs_err::read_to_string(output)?;
        Ok(pinned.rsplit("==").next().unwrap_or_default().trim().to_owned())
    }
}
