//! Resolves and installs conda-forge packages, through the script `python/conda_install.py`.

use camino::Utf8Path;
use gpuwheel_host::CacheBucket;
use gpuwheel_model::Result;
use gpuwheel_plan::{Download, PinStatus, lock::LockedPackage};

use crate::{Provisioner, WorkDir, run_tool::replace_remedy, temp_dir::TempDir, uv::PythonScript};

const CONDA_SCRIPT: PythonScript = PythonScript {
    source: include_str!("../python/conda_install.py"),
    requirements: &["py-rattler>=0.15,<0.31", "pyyaml"],
};

impl Provisioner<'_> {
    /// Installs the conda packages of `download`, with its folder as their prefix.
    pub(crate) fn install_conda_packages(&self, goal: &str, download: &Download) -> Result<()> {
        if let PinStatus::Pinned(pins) = &download.pin {
            let pins_json = serde_json::to_string(&pins.packages)?;
            return self.run_conda_script(goal, "install-exactly", &download.dir, &[pins_json]);
        }
        self.run_conda_script(goal, "install", &download.dir, &download.conda)
    }

    /// Returns the exact packages that installing `specs` would give.
    pub(crate) fn resolve_conda_packages(&self, goal: &str, specs: &[String]) -> Result<Vec<LockedPackage>> {
        let temp_dir = TempDir::new()?;
        let output = temp_dir.join("packages.json");
        self.run_conda_script(goal, "resolve", &output, specs)?;
        Ok(serde_json::from_slice(&fs_err::read(output)?)?)
    }

    /// The script's docstring explains the values of `action`, and what each writes to `destination`.
    fn run_conda_script(
        &self,
        goal: &str,
        action: &str,
        destination: &Utf8Path,
        specs: &[String],
    ) -> Result<()> {
        // This folder must live until the script has finished.
        let work_dir;
        let download_cache = if self.state.bypass_download_cache.get() {
            work_dir = WorkDir::new(self.cache, self.cancel)?;
            work_dir.path().join("conda")
        } else {
            self.cache.entry_dir(CacheBucket::Downloads, "conda")
        };

        let mut args = vec![action, destination.as_str(), download_cache.as_str()];
        args.extend(specs.iter().map(String::as_str));
        let extra_env = [("GPUWHEEL_CONDA_CHANNEL", self.conda_channel.unwrap_or_default().to_owned())];

        let remedy =
            "Check your proxy and certificate settings, or name a conda-forge mirror with --conda-channel.";
        self.run_script(goal, &CONDA_SCRIPT, &args, &extra_env)
            .map_err(|failure| replace_remedy(failure, remedy))
    }
}
