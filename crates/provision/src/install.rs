//! Installs built wheels into the user's own environment.

use std::path::Path;

use anyhow::{Context, Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{ask, children, torch::Torch};
use gpuwheel_model::{
    Cause, Failure, Sibling,
    paths::{file_url, real_path},
    text,
};
use serde::Deserialize;

use crate::{Provisioner, network::is_on, reword};

/// On one line, for a shim that is a batch file.
const DESCRIBE_ENVIRONMENT: &str = "import json, sys, sysconfig; print(); print(json.dumps(dict(\
    prefix=sys.prefix, site_dir=sysconfig.get_path('platlib'), is_virtual=sys.prefix != sys.base_prefix)))";
const ANOTHER: &str = "Activate a virtual environment, or name one with --python.";

/// The torch that the environment must have afterwards: its own, or else the one that the build used.
pub struct KeptTorch {
    pub torch: Torch,
    /// `--torch-index`.
    pub index: Option<String>,
    /// Whether a wheel links it, and so needs it even without saying so.
    pub is_required: bool,
}

#[derive(Deserialize)]
struct Environment {
    prefix: Utf8PathBuf,
    site_dir: Utf8PathBuf,
    is_virtual: bool,
}

/// Whether `uvx` or `uv run --with` made this environment, two levels below the top of uv's cache.
pub fn is_in_uvs_cache(environment: &Path) -> bool {
    let is_bucket = |dir: &Path| {
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        ["archive-v", "builds-v", "environments-v"].iter().any(|start| name.starts_with(start))
            && dir.with_file_name("CACHEDIR.TAG").exists()
    };
    environment.canonicalize().is_ok_and(|dir| dir.parent().is_some_and(is_bucket))
}

impl Provisioner<'_> {
    pub fn check_installable(&self) -> Result<()> {
        let (python, environment) = (self.python()?, self.users_environment()?);
        let refuse =
            |problem: String| Failure::new(Cause::BadUsage, format!("--install: {problem}"), ANOTHER);
        let is_managed = !environment.is_virtual && python.stdlib.join("EXTERNALLY-MANAGED").is_file();
        if is_managed && !self.may_break_system_packages() {
            bail!(refuse(format!(
                "{} is externally managed, so only its own package manager may change it",
                python.executable
            )));
        }
        if is_in_uvs_cache(environment.prefix.as_std_path()) {
            bail!(refuse(format!("{} belongs to a throwaway environment of uv's", python.executable)));
        }
        let existing =
            environment.site_dir.ancestors().find(|dir| dir.exists()).unwrap_or(&environment.site_dir);
        if let Err(error) = tempfile::tempfile_in(existing) {
            bail!(refuse(format!("cannot write to {}: {}", environment.site_dir, error.kind())));
        }
        Ok(())
    }

    /// Replaces any installed build of `wheels`, and adds what they require.
    pub fn install_wheels(
        &self,
        wheels: &[Sibling],
        torch: Option<&KeptTorch>,
        scratch: &Utf8Path,
    ) -> Result<()> {
        let mut options = vec![format!("--python={}", self.python()?.executable)];
        options.extend(self.may_break_system_packages().then(|| "--break-system-packages".to_owned()));
        options.extend(wheels.iter().map(|it| format!("--reinstall-package={}", it.name)));
        let mut requirements = Vec::from_iter(wheels.iter().map(|it| it.requirement(&[])));
        let mut list = |option: &str, content: String| {
            let path = scratch.join(format!("{option}.txt"));
            fs_err::write(&path, content)?;
            // uv splits the other options' values at spaces, which a URL lacks.
            options.push(format!(
                "--{option}={}",
                if option == "excludes" { path.into_string() } else { file_url(&path) }
            ));
            anyhow::Ok(())
        };
        list("overrides", self.overrides(&[]))?;
        let (mut index, kept) = (Vec::new(), torch.filter(|_| self.sibling_for("torch").is_none()));
        let version = kept.and_then(|it| distribution_version(&it.torch));
        match (kept, &version) {
            (None, _) => {}
            // A constraint also leads to the torchvision, say, that fits this torch.
            (Some(kept), Some(version)) if self.is_within_uvs_sight(&kept.torch)? => {
                list("constraints", format!("torch=={version}\n"))?;
                index = match (&kept.index, version.split_once('+')) {
                    _ if !self.cache.holds(&kept.torch.site_dir) => Vec::new(),
                    (Some(url), _) => self.first_index(url),
                    (None, local) => Vec::from_iter(local.map(|(_, backend)| ("UV_TORCH_BACKEND", backend))),
                };
            }
            // uv would take it for missing, and install a second one in front of it.
            (Some(_), _) => list("excludes", "torch\n".to_owned())?,
        }
        requirements.extend(torch.filter(|it| it.is_required).map(|_| "torch".to_owned()));
        let own =
            options.iter().map(String::as_str).chain(["--"]).chain(requirements.iter().map(String::as_str));
        let args = Vec::from_iter(["pip", "install"].into_iter().chain(own));
        self.run_uv("install the wheels", &args, &index).map_err(|error| {
            let stays =
                kept.map(|it| format!("; torch was held at {}", it.torch.version)).unwrap_or_default();
            let paths = text::join(wheels.iter().map(|it| &it.path), " and ");
            let remedy =
                format!("Correct what is named above{stays}. The build itself succeeded, and gave {paths}.");
            reword(error, |failure| Failure { remedy, ..failure })
        })
    }

    fn users_environment(&self) -> Result<Environment> {
        let python = &self.python()?.executable;
        // `-I` keeps a project's own modules, in the current folder, from shadowing these.
        let answer = ask(python, &["-I", "-B", "-c", DESCRIBE_ENVIRONMENT], self.variables)
            .map_err(anyhow::Error::msg);
        let parse = |answer: String| answer.lines().rev().find_map(|line| serde_json::from_str(line).ok());
        answer
            .and_then(|it| parse(it).context("it gave no answer"))
            .with_context(|| format!("cannot ask {python} about its environment"))
    }

    /// uv sees the environment's own packages, but none from the system's folder, a `.pth` file or PYTHONPATH.
    fn is_within_uvs_sight(&self, torch: &Torch) -> Result<bool> {
        let is_to_be_installed = self.python()?.torch.is_none();
        Ok(is_to_be_installed
            || real_path(&self.users_environment()?.site_dir).ok() == real_path(&torch.site_dir).ok())
    }

    /// Container images set these, since their Python is theirs to change.
    fn may_break_system_packages(&self) -> bool {
        let names = ["PIP_BREAK_SYSTEM_PACKAGES", "UV_BREAK_SYSTEM_PACKAGES"];
        names.into_iter().filter_map(|it| self.variables.get(it)).any(is_on)
    }
}

/// The version that installers go by, which may lack the local part of `torch.__version__`.
fn distribution_version(torch: &Torch) -> Option<String> {
    let version = |path: &Utf8PathBuf| {
        Some(path.file_name()?.strip_prefix("torch-")?.strip_suffix(".dist-info")?.to_owned())
    };
    children(&torch.site_dir).iter().find_map(version)
}
