//! A private sccache server for one build, so that its compilers are counted with that build and end with it.

use std::{
    ffi::OsString,
    process::{Child, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{
    cuda::{ArchRequest, Code},
    launcher::LauncherConfig,
};
use serde_json::Value;

use crate::{
    Command, Log, Tail, interrupt, priority,
    protocol::{NESTED_VARIABLE, Sccache},
    tree::{self, Tree},
};

/// Turns every request into a miss. It is meant for an sccache that a project calls itself.
pub(crate) const RECACHE_VARIABLE: &str = "SCCACHE_RECACHE";

pub struct Settings<'a> {
    pub program: &'a Utf8Path,
    /// For sccache's disk cache, unless the user's variables say otherwise.
    pub dir: &'a Utf8Path,
    pub max_bytes: u64,
    pub env: Vec<(OsString, OsString)>,
}

pub struct Server {
    pub client: Sccache,
    process: Child,
    tree: Tree,
    env: Vec<(OsString, OsString)>,
    dir: Utf8PathBuf,
    _guard: tempfile::TempDir,
}

impl Server {
    pub fn start(settings: Settings, log: &Log) -> Result<Self> {
        let guard = tempfile::Builder::new().prefix("gpuwheel-").tempdir()?;
        let dir = Utf8PathBuf::try_from(guard.path().to_owned())?;
        let (name, address) = free_address(&dir)?;
        // A client that finds no server starts one, which must not linger.
        let variables = [(name, address.as_str()), ("SCCACHE_IDLE_TIMEOUT", "1")];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let defaults = [
            ("SCCACHE_DIR", settings.dir.join("sccache").into_string()),
            ("SCCACHE_CACHE_SIZE", format!("{}K", settings.max_bytes / 1024)),
        ];
        let mut env: Vec<(OsString, OsString)> =
            defaults.map(|(name, value)| (name.into(), value.into())).into();
        env.extend(settings.env.into_iter().filter(|(name, _)| name != RECACHE_VARIABLE));
        env.extend(variables.iter().map(|(name, value)| (name.into(), value.into())));
        env.push((NESTED_VARIABLE.into(), "1".into()));

        let output = log.tail()?;
        let mut command = std::process::Command::new(settings.program);
        command.env_clear().envs(env.clone()).current_dir(&dir);
        command.envs([
            ("SCCACHE_START_SERVER", "1"),
            ("SCCACHE_NO_DAEMON", "1"),
            ("SCCACHE_IDLE_TIMEOUT", "0"),
        ]);
        let (pipe, copying) = log.pipe()?;
        command.stdin(Stdio::null()).stdout(pipe.try_clone()?).stderr(pipe);
        tree::prepare(&mut command);
        let process = command.spawn().with_context(|| format!("cannot run {}", settings.program))?;
        drop(command);
        priority::lower_session(process.id());
        let client = Sccache { program: settings.program.to_owned(), variables: variables.into() };
        let mut server = Self { client, tree: Tree::new(process.id())?, process, env, dir, _guard: guard };
        // It checks its storage before it listens, and gives up by itself.
        while !is_listening(&address) {
            interrupt::check()?;
            if server.process.try_wait()?.is_some() {
                copying.finish()?;
                bail!("its server did not start: {}", complaint(output)?);
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(server)
    }

    /// Some versions fail on some toolkits or lists of targets, so one small file goes first.
    pub fn try_out(&self, launcher: &LauncherConfig, bin: &Utf8Path, log: &Log) -> Result<()> {
        let mut words = vec![self.client.program.to_string()];
        let host = launcher.cxx.path.to_string();
        let (source, code) = if let Some(cuda) = &launcher.cuda {
            let targets = ArchRequest::all_codes(&cuda.requests);
            words.extend([launcher.os.program(bin, "nvcc").into_string(), "-ccbin".to_owned(), host]);
            let virtual_of = |code: &Code| code.to_string().replace("sm_", "compute_");
            words
                .extend(targets.iter().map(|code| format!("-gencode=arch={},code={code}", virtual_of(code))));
            ("trial.cu", "__global__ void trial(int* x) { *x = 1; }\n")
        } else {
            words.push(host);
            ("trial.cpp", "int trial() { return 1; }\n")
        };
        fs_err::write(self.dir.join(source), code)?;
        let output =
            if cfg!(windows) && launcher.cuda.is_none() { &["-Fotrial.o"][..] } else { &["-o", "trial.o"] };
        words.extend(["-c", source].iter().chain(output).map(|word| (*word).to_owned()));
        let output = log.tail()?;
        let status =
            Command { words, dir: self.dir.clone(), env: self.env.clone() }.run(log, &mut |_| Ok(()))?;
        if !status.success() || !self.dir.join("trial.o").metadata().is_ok_and(|object| object.len() > 0) {
            bail!("it cannot compile a small file for this build: {}", complaint(output)?);
        }
        self.take_counts();
        Ok(())
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Since the last call: files whose last step came from the cache, and steps that ran on other machines.
    pub fn take_counts(&self) -> (usize, usize) {
        let ask = |args: &[&str]| {
            duct::cmd(self.client.program.as_std_path(), args)
                .full_env(self.env.clone())
                .stderr_null()
                .read()
                .ok()
        };
        let answer =
            ask(&["--show-stats", "--stats-format=json"]).and_then(|json| serde_json::from_str(&json).ok());
        let stats = &answer.unwrap_or(Value::Null)["stats"];
        ask(&["--zero-stats"]);
        let hits = ["C/C++", "CUDA"].iter().filter_map(|kind| stats["cache_hits"]["counts"][kind].as_u64());
        let distributed =
            stats["dist_compiles"].as_object().into_iter().flatten().filter_map(|(_, count)| count.as_u64());
        (hits.sum::<u64>() as usize, distributed.sum::<u64>() as usize)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.tree.end();
        let _ = self.process.try_wait();
    }
}

#[cfg(unix)]
fn free_address(dir: &Utf8Path) -> Result<(&'static str, String)> {
    Ok(("SCCACHE_SERVER_UDS", dir.join("sccache").into_string()))
}

#[cfg(unix)]
fn is_listening(socket: &str) -> bool {
    std::os::unix::net::UnixStream::connect(socket).is_ok()
}

#[cfg(windows)]
fn free_address(_: &Utf8Path) -> Result<(&'static str, String)> {
    Ok(("SCCACHE_SERVER_PORT", std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string()))
}

#[cfg(windows)]
fn is_listening(port: &str) -> bool {
    std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_ok()
}

fn complaint(output: Tail) -> Result<String> {
    let mut first = None;
    output.finish(|line| {
        if !line.starts_with("$ ") && !line.trim().is_empty() {
            first.get_or_insert_with(|| line[..line.floor_char_boundary(300)].to_owned());
        }
    })?;
    Ok(first.unwrap_or_else(|| "it gave no reason".to_owned()))
}
