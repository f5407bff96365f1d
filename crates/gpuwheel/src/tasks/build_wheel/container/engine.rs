//! Finds a container engine (Docker, Podman or Buildah), and runs a container with it.

use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context as _, anyhow};
use camino::Utf8PathBuf;
use gpuwheel_host::{Env, run_probe};
use gpuwheel_model::{Cause, Failure, Result, paths::real_path};

/// Names the engine to use when `--container-engine` is not given.
const ENGINE_VARIABLE: &str = "GPUWHEEL_CONTAINER_ENGINE";

#[derive(Clone, Copy, PartialEq)]
enum EngineKind {
    Docker,
    Podman,
    Buildah,
}

/// The supported engines, in the order in which they are tried.
const KNOWN_ENGINES: [(&str, EngineKind); 3] =
    [("docker", EngineKind::Docker), ("podman", EngineKind::Podman), ("buildah", EngineKind::Buildah)];

/// A container engine that is installed and working.
pub(super) struct Engine {
    pub(super) program: Utf8PathBuf,
    kind: EngineKind,
    /// Whether root inside a container is, outside it, the user who started the container.
    maps_root_to_caller: bool,
}

/// Describes the container to run.
pub(super) struct ContainerSpec<'a> {
    pub(super) image: &'a str,
    /// A unique name, by which the container is removed afterwards.
    pub(super) name: String,
    /// The values for `--volume`.
    pub(super) volumes: Vec<String>,
    pub(super) memory_limit_bytes: Option<u64>,
    /// The `UID:GID` of the user who must own the files that the build writes.
    pub(super) file_owner: String,
    /// The arguments for the image's `/bin/sh`.
    pub(super) shell_args: Vec<String>,
}

impl Engine {
    /// Returns the engine that the user named, or else the first known engine that works.
    pub(super) fn find(requested: Option<&str>, env: &Env) -> Result<Self> {
        let candidates = match requested.or(env.get(ENGINE_VARIABLE)) {
            Some(name) => vec![name],
            None => KNOWN_ENGINES.iter().map(|(name, _)| *name).collect(),
        };
        let mut reasons = String::new();
        for name in candidates {
            match Self::probe(name, env) {
                Ok(engine) => return Ok(engine),
                Err(reason) => reasons += &format!("\n{name}: {reason}"),
            }
        }
        Err(Failure::new(
            Cause::MissingTool,
            format!("found no container engine that works{reasons}"),
            "Install or start Docker, Podman or Buildah, or name one with --container-engine.",
        ))
    }

    /// Checks that the program with this name or path is a working engine. The error says why it is not.
    fn probe(name: &str, env: &Env) -> anyhow::Result<Self> {
        let program = find_program(name, env).context("it is not installed")?;
        let output_of = |args: &[&str]| run_probe(&program, args, env).map_err(|error| anyhow!("{error:#}"));

        // The program's name proves nothing, because `docker` is often Podman.
        let version = output_of(&["--version"])?.to_lowercase();
        let (_, kind) = KNOWN_ENGINES
            .into_iter()
            .rfind(|(engine_name, _)| version.contains(&format!("{engine_name} version")))
            .context("it is not Docker, Podman or Buildah")?;

        let maps_root_to_caller = match kind {
            // This also checks that Docker's daemon is running, which `--version` does not need.
            EngineKind::Docker => {
                output_of(&["info", "--format", "{{.SecurityOptions}}"])?.contains("rootless")
            }
            EngineKind::Podman | EngineKind::Buildah => true,
        };
        Ok(Self { program, kind, maps_root_to_caller })
    }

    /// Runs the container and removes it afterwards. `execute` must start a command and wait for it to end.
    pub(super) fn run(
        &self,
        container: &ContainerSpec,
        execute: impl Fn(&mut Command) -> Result<ExitStatus>,
    ) -> Result<ExitStatus> {
        if self.kind == EngineKind::Buildah {
            let outcome = self.run_with_buildah(container, execute);
            self.clean_up(&["rm", &container.name]);
            return outcome;
        }

        let outcome = self.run_with_docker_or_podman(container, execute);
        // `--rm` is not enough if the engine's client was killed, because the container then keeps running.
        let client_exited_normally = outcome.as_ref().is_ok_and(|status| status.code().is_some());
        if !client_exited_normally {
            self.clean_up(&["rm", "--force", &container.name]);
        }
        outcome
    }

    fn run_with_docker_or_podman(
        &self,
        container: &ContainerSpec,
        execute: impl Fn(&mut Command) -> Result<ExitStatus>,
    ) -> Result<ExitStatus> {
        let mut run = Command::new(&self.program);
        run.args(["run", "--rm", "--interactive", "--entrypoint=/bin/sh"])
            .arg(self.user_arg(container))
            .args(container.creation_args())
            .args(container.volume_args())
            .arg(container.image)
            .args(&container.shell_args);
        execute(&mut run)
    }

    /// Buildah needs one command to create the container, and another to run a program in it.
    fn run_with_buildah(
        &self,
        container: &ContainerSpec,
        execute: impl Fn(&mut Command) -> Result<ExitStatus>,
    ) -> Result<ExitStatus> {
        let mut create = Command::new(&self.program);
        create.arg("from").args(container.creation_args()).arg(container.image).stdout(Stdio::null());
        let create_status = execute(&mut create)?;
        if !create_status.success() {
            return Ok(create_status);
        }

        let mut run = Command::new(&self.program);
        run.args(["run", "--tty=false"])
            .arg(self.user_arg(container))
            .args(container.volume_args())
            .args(["--", &container.name, "/bin/sh"])
            .args(&container.shell_args);
        execute(&mut run)
    }

    /// Chooses the user inside the container so that the build's files belong to the caller outside it.
    fn user_arg(&self, container: &ContainerSpec) -> String {
        let user = if self.maps_root_to_caller { "0:0" } else { &container.file_owner };
        format!("--user={user}")
    }

    /// Runs a command of the engine and ignores its result, which must not hide the result of the build.
    fn clean_up(&self, args: &[&str]) {
        let _ = Command::new(&self.program).args(args).output();
    }
}

impl ContainerSpec<'_> {
    /// The options that every engine takes when it creates a container.
    fn creation_args(&self) -> Vec<String> {
        // With labels enabled, SELinux would refuse the mounts unless the user's files were relabelled.
        let mut args = ["--name", &self.name, "--security-opt", "label=disable"].map(String::from).to_vec();
        if let Some(bytes) = self.memory_limit_bytes {
            args.push(format!("--memory={bytes}"));
            // Without this, a build that exceeds its budget would go on very slowly in swap.
            args.push(format!("--memory-swap={bytes}"));
        }
        args
    }

    fn volume_args(&self) -> Vec<&str> {
        self.volumes.iter().flat_map(|volume| ["--volume", volume]).collect()
    }
}

/// Finds a program by its path, or by its name on PATH.
/// A symbolic link to it is not resolved, because some engines act on the name that they are called by.
fn find_program(name: &str, env: &Env) -> Option<Utf8PathBuf> {
    if !name.contains('/') {
        return env.which(name);
    }
    let path = real_path(".").ok()?.join(name);
    if path.is_file() { Some(path) } else { None }
}
