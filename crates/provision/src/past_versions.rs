//! Asks the package index which version of a package was the newest at some time in the past.

use gpuwheel_model::{Month, Requirement, Result};

use crate::{Provisioner, temp_dir::TempDir};

impl Provisioner<'_> {
    /// The version that `requirement` resolved to at the end of `month`, or today if no month is given.
    ///
    /// It fails if there was none with a wheel for this Python, or if the index does not give dates.
    pub fn version_as_of(&self, requirement: &Requirement, month: Option<Month>) -> Result<Option<String>> {
        let temp_dir = TempDir::new()?;
        let (input, output) = (temp_dir.join("wanted.txt"), temp_dir.join("resolved.txt"));
        fs_err::write(&input, requirement.to_string())?;

        let mut args = vec!["pip", "compile", "--quiet", "--no-deps", "--only-binary=:all:"];
        args.extend(["--no-header", "--no-annotate", "--python", self.python()?.executable.as_str()]);
        args.extend(["--output-file", output.as_str(), input.as_str()]);
        let date_limit = month.map(|month| format!("--exclude-newer={}-01T00:00:00Z", month.next()));
        args.extend(date_limit.as_deref());
        self.run_uv(&format!("look up the versions of {}", requirement.name()), &args, &[])?;

        let resolved = fs_err::read_to_string(output)?;
        Ok(resolved.split_once("==").map(|(_, version)| version.trim().to_owned()))
    }
}
