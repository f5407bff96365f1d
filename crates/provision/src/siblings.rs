//! Makes an environment take sibling wheels, whoever asks for them, and proves that it did.
//!
//! An installer that is merely offered a wheel prefers a published one with a higher or a final version.

use anyhow::{Result, bail};
use camino::Utf8Path;
use gpuwheel_host::{children, read_text};
use gpuwheel_model::{Cause, Failure, Os, Sibling, paths::file_url, text};

use crate::{Provisioner, environment::site_dirs};

impl Provisioner<'_> {
    /// The content of uv's overrides file, which decides wherever a sibling is required.
    pub(crate) fn overrides(&self, requirements: &[String]) -> String {
        text::join(self.siblings.iter().map(|it| it.requirement(requirements) + "\n"), "")
    }

    /// Overrides silence every range, so the ranges are checked here.
    pub fn check_ranges<'a>(
        &self,
        asker: &str,
        requirements: impl IntoIterator<Item = &'a String>,
    ) -> Result<()> {
        for requirement in requirements.into_iter().filter(|it| !text::is_for_an_extra(it)) {
            let Some(sibling) = self.sibling_for(requirement).filter(|it| !it.is_in_range(requirement))
            else {
                continue;
            };
            if self.python()?.markers(Os::THIS).admit(requirement) {
                let message = format!(
                    "{asker} requires {requirement}, but {} is version {}",
                    sibling.path, sibling.version
                );
                bail!(Failure::new(
                    Cause::SiblingMismatch,
                    message,
                    "Change that range or that version; no published wheel is taken instead."
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn sibling_for(&self, requirement: &str) -> Option<&Sibling> {
        self.siblings.iter().find(|it| it.name == text::split_requirement(requirement).0)
    }

    /// The siblings that `environment` holds. Any other wheel of their names is a failure.
    pub fn confirm_siblings(&self, environment: &Utf8Path) -> Result<Vec<&Sibling>> {
        let mut installed = Vec::new();
        let folders =
            site_dirs(environment).flat_map(children).filter(|it| it.extension() == Some("dist-info"));
        for folder in folders.filter(|_| !self.siblings.is_empty()) {
            let name =
                folder.file_stem().and_then(|it| it.rsplit_once('-')).map(|it| it.0).unwrap_or_default();
            let metadata = read_text(&folder.join("METADATA"))?;
            let headers = metadata.lines().take_while(|line| !line.is_empty());
            let requirements: Vec<_> = headers
                .filter_map(|line| Some(line.strip_prefix("Requires-Dist:")?.trim().to_owned()))
                .collect();
            self.check_ranges(name, &requirements)?;
            let Some(sibling) = self.sibling_for(name) else { continue };
            let origin: serde_json::Value =
                serde_json::from_str(&read_text(&folder.join("direct_url.json"))?).unwrap_or_default();
            let same = |url: &str| url.replace("%2B", "+").rsplit('/').next().map(str::to_lowercase);
            if origin["url"].as_str().filter(|it| it.starts_with("file:")).and_then(same)
                != same(&file_url(&sibling.path))
            {
                let message = format!("{folder} was installed in place of {}", sibling.path);
                bail!(Failure::new(
                    Cause::SiblingMismatch,
                    message,
                    "Check uv's configuration for an override of it."
                ));
            }
            installed.push(sibling);
        }
        Ok(installed)
    }
}
