//! Builds one of the survey's packages with `pip wheel`, on a machine that is set up as a careful user's would be.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Env, list_dir};
use gpuwheel_model::{Cause, Secrets, cuda, text};
use gpuwheel_process::{Cancel, Command, Log};
use serde_json::Value;

use super::{
    GPU,
    list::Package,
    outcome::{BuildResult, Outcome},
};
use crate::{gpuwheel_command::Gpuwheel, temp_dir::TempDir};

/// The variables that pip's builds take from `gpuwheel env`: where the tools are, and which GPU to build for.
const TOOLKIT_VARIABLES: [&str; 5] =
    ["CUDA_HOME", "PATH", "LIBRARY_PATH", "TORCH_CUDA_ARCH_LIST", "CUDAARCHS"];

pub(super) struct Pip<'a> {
    gpuwheel: &'a Gpuwheel<'a>,
    /// The newest torch with its CUDA toolkit and libraries, CMake and Ninja. No command is rewritten.
    toolkit_env: BTreeMap<String, String>,
    /// The packages that instructions for torch extensions usually tell people to install first.
    packages_dir: Utf8PathBuf,
}

impl<'a> Pip<'a> {
    pub(super) fn prepare(gpuwheel: &'a Gpuwheel<'a>) -> Result<Self> {
        // NVIDIA's installer brings all these libraries, so gpuwheel is shown a project that uses them all.
        let project = TempDir::new()?;
        let libraries = cuda::libraries().iter().filter(|library| !library.on_demand);
        let links = libraries.flat_map(|library| &library.links).map(|name| format!("'{name}'"));
        let script = format!("import torch\nlibraries = [{}]\n", text::join(links, ", "));
        fs_err::write(project.path().join("setup.py"), script)?;
        let args = [project.path().as_str(), "--torch", "latest", "--arch", GPU, "--no-rewrite"];

        Ok(Self {
            gpuwheel,
            toolkit_env: gpuwheel.build_env(&args)?,
            packages_dir: gpuwheel_devkit::from_pypi(&["pip", "setuptools", "wheel", "packaging", "numpy"])?,
        })
    }

    pub(super) fn build(
        &self,
        package: &Package,
        time_limit: Duration,
        output_dir: &Utf8Path,
    ) -> Result<Outcome> {
        let python = self.python_for(package)?;
        let start = Instant::now();
        let cancel = Cancel::default();
        cancel.stop_within(time_limit, start);
        let log = Log::new(output_dir, Secrets::default());
        let ended = self.command(package, &python, output_dir).run(&log, &cancel, &mut |_| Ok(()));
        let seconds = start.elapsed().as_secs();

        let (result, cause) = match ended {
            Err(failure) if failure.cause == Cause::Deadline => (BuildResult::Unfinished, None),
            Err(failure) => anyhow::bail!("{failure}"),
            Ok(status) if !status.success() => (BuildResult::Failed, None),
            Ok(_) => match self.fault_of_wheel_in(output_dir)? {
                Some(cause) => (BuildResult::Failed, Some(cause)),
                None => (BuildResult::Wheel, None),
            },
        };
        Ok(Outcome { result, seconds, cause, ..Outcome::default() })
    }

    fn python_for(&self, package: &Package) -> Result<String> {
        let Some(version) = &package.python else { return Ok("python3".to_owned()) };
        let host: Value =
            serde_json::from_str(&self.gpuwheel.command(&["doctor", "--python", version]).read()?)?;
        let executable = host["python"]["executable"].as_str();
        Ok(executable.with_context(|| format!("Python {version} is not installed"))?.to_owned())
    }

    fn command(&self, package: &Package, python: &str, output_dir: &Utf8Path) -> Command {
        let mut env = Env::from_process();
        for name in TOOLKIT_VARIABLES {
            env.set(name, &self.toolkit_env[name]);
        }
        env.set("FORCE_CUDA", "1");

        let pip = self.packages_dir.join("pip");
        let requirement = package.requirement();
        let mut words = vec![python, pip.as_str(), "wheel", "--verbose", "--no-deps", "--no-cache-dir"];
        words.extend(["--no-binary", &package.name, "--wheel-dir", output_dir.as_str(), &requirement]);
        if package.build_system == "torch" {
            words.push("--no-build-isolation");
            env.set("PYTHONPATH", format!("{}:{}", self.packages_dir, self.toolkit_env["PYTHONPATH"]));
        }
        Command {
            argv: words.into_iter().map(str::to_owned).collect(),
            dir: output_dir.to_owned(),
            env: env.for_child_process(),
        }
    }

    /// pip also succeeds when a project leaves out its GPU code, so its wheel is checked for that.
    fn fault_of_wheel_in(&self, dir: &Utf8Path) -> Result<Option<String>> {
        let wheels = list_dir(dir).into_iter().filter(|path| path.extension() == Some("whl"));
        for wheel in wheels {
            let args = ["verify", wheel.as_str(), "--arch", GPU];
            let report: Value =
                serde_json::from_slice(&self.gpuwheel.command(&args).ignore_status().output()?.stdout)?;
            if report["error"]["cause"] == "no-device-code" {
                return Ok(Some("no-device-code".to_owned()));
            }
        }
        Ok(None)
    }
}
