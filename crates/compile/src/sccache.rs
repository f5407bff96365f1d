//! Runs a private sccache server for one build.
//!
//! sccache runs compilers as children of its server. With a private server, their memory is counted
//! as part of this build, and they end when the build does.

use std::{
    ffi::OsString,
    process::{Child, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, anyhow};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Result, cuda::ArchRequest, launcher::LauncherConfig};
use gpuwheel_process::{
    Cancel, Command, Log, LogTail,
    tree::{self, ProcessTree},
};
use serde_json::Value;

use crate::{
    priority,
    protocol::{NESTED_VARIABLE, SccacheClient},
};

/// The environment variable that makes sccache treat every request as a miss. A build sets it for any
/// sccache that the project calls itself, so it must be removed for gpuwheel's own server and clients.
pub(crate) const RECACHE_VARIABLE: &str = "SCCACHE_RECACHE";
/// The object file that [`Server::compile_test_file`] makes.
const TEST_OBJECT: &str = "trial.o";
/// An error message from sccache is cut to this length before it is shown.
const MAX_ERROR_BYTES: usize = 300;

/// How to start a [`Server`].
pub struct ServerOptions<'a> {
    /// The sccache executable.
    pub program: &'a Utf8Path,
    /// The folder under which sccache keeps its disk cache, unless `env` names another.
    pub dir: &'a Utf8Path,
    /// The size limit of the disk cache, unless `env` sets another.
    pub max_bytes: u64,
    /// The environment that the server runs in.
    pub env: Vec<(OsString, OsString)>,
}

/// A running sccache server. Dropping this value stops the server and its compilers.
pub struct Server {
    /// What launchers need in order to reach this server.
    pub client: SccacheClient,
    process: Child,
    process_tree: ProcessTree,
    env: Vec<(OsString, OsString)>,
    /// A temporary folder for the server's socket and for the test compile.
    work_dir: Utf8PathBuf,
    /// Removes `work_dir` when it is dropped.
    _work_dir_guard: tempfile::TempDir,
}

impl Server {
    /// Starts a server and waits until it accepts connections.
    pub fn start(options: ServerOptions, log: &Log, cancel: &Cancel) -> Result<Self> {
        let work_dir_guard = tempfile::Builder::new().prefix("gpuwheel-").tempdir()?;
        let work_dir = Utf8PathBuf::try_from(work_dir_guard.path().to_owned())?;
        let address = unused_address(&work_dir)?;
        let client = SccacheClient {
            program: options.program.to_owned(),
            variables: vec![
                (ADDRESS_VARIABLE.to_owned(), address.clone()),
                // A client that finds no server starts one of its own, which must not linger.
                ("SCCACHE_IDLE_TIMEOUT".to_owned(), "1".to_owned()),
            ],
        };
        let env = build_environment(options, &client);

        let server_output = log.tail(cancel)?;
        let mut command = std::process::Command::new(&client.program);
        command.env_clear().envs(env.clone()).current_dir(&work_dir);
        command.envs([
            ("SCCACHE_START_SERVER", "1"),
            ("SCCACHE_NO_DAEMON", "1"),
            ("SCCACHE_IDLE_TIMEOUT", "0"),
        ]);
        let (log_pipe, log_copier) = log.pipe()?;
        command.stdin(Stdio::null()).stdout(log_pipe.try_clone()?).stderr(log_pipe);
        tree::prepare_command(&mut command);
        let process = command.spawn().with_context(|| format!("cannot run {}", client.program))?;
        // The command holds the pipe's write end, which must be closed for the copier to finish.
        drop(command);

        priority::lower_session(process.id());
        let process_tree = ProcessTree::new(process.id())?;
        let mut server =
            Self { client, process, process_tree, env, work_dir, _work_dir_guard: work_dir_guard };

        // This loop needs no timeout. The server checks its storage before it listens, and exits by
        // itself if that check fails.
        while !is_listening(&address) {
            cancel.check()?;
            if server.process.try_wait()?.is_some() {
                log_copier.finish()?;
                let reason = first_output_line(server_output)?;
                return Err(anyhow!("its server did not start: {reason}").into());
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(server)
    }

    /// Checks that sccache works for this build by compiling one small file. Some versions of sccache
    /// fail with some toolkits or lists of GPU targets.
    ///
    /// `bin` is the view's folder of launchers.
    pub fn compile_test_file(
        &self,
        launcher: &LauncherConfig,
        bin: &Utf8Path,
        log: &Log,
        cancel: &Cancel,
    ) -> Result<()> {
        let (source_name, source_code) = if launcher.cuda.is_some() {
            ("trial.cu", "__global__ void trial(int* x) { *x = 1; }\n")
        } else {
            ("trial.cpp", "int trial() { return 1; }\n")
        };
        fs_err::write(self.work_dir.join(source_name), source_code)?;

        let words = self.test_command_words(launcher, bin, source_name);
        let compiler_output = log.tail(cancel)?;
        let command = Command { argv: words, dir: self.work_dir.clone(), env: self.env.clone() };
        let status = command.run(log, cancel, &mut |_| Ok(()))?;

        let has_object = self.work_dir.join(TEST_OBJECT).metadata().is_ok_and(|object| object.len() > 0);
        if !status.success() || !has_object {
            let reason = first_output_line(compiler_output)?;
            return Err(anyhow!("it cannot compile a small file for this build: {reason}").into());
        }

        // The test compile must not count towards the build's statistics.
        self.take_statistics();
        Ok(())
    }

    /// Returns the command that compiles `source_name` through sccache, for the build's GPU targets.
    fn test_command_words(
        &self,
        launcher: &LauncherConfig,
        bin: &Utf8Path,
        source_name: &str,
    ) -> Vec<String> {
        let mut words = vec![self.client.program.to_string()];
        let host_compiler = launcher.cxx.path.to_string();
        if let Some(cuda) = &launcher.cuda {
            let nvcc = launcher.os.program(bin, "nvcc").into_string();
            words.extend([nvcc, "-ccbin".to_owned(), host_compiler]);
            for code in ArchRequest::requested_code(&cuda.requests) {
                let virtual_arch = code.to_string().replace("sm_", "compute_");
                words.push(format!("-gencode=arch={virtual_arch},code={code}"));
            }
        } else {
            words.push(host_compiler);
        }

        words.extend(["-c", source_name].map(String::from));
        let is_msvc = cfg!(windows) && launcher.cuda.is_none();
        if is_msvc {
            words.push(format!("-Fo{TEST_OBJECT}"));
        } else {
            words.extend(["-o", TEST_OBJECT].map(String::from));
        }
        words
    }

    /// Returns the server's process id.
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Returns two of the server's counters, and resets them. The first is the number of files whose
    /// last compile step was a cache hit. The second is the number of steps that ran on other machines.
    pub fn take_statistics(&self) -> (usize, usize) {
        let json = self.run_client(&["--show-stats", "--stats-format=json"]).unwrap_or_default();
        self.run_client(&["--zero-stats"]);

        let report: Value = serde_json::from_str(&json).unwrap_or(Value::Null);
        let statistics = &report["stats"];
        let cache_hits: u64 = ["C/C++", "CUDA"]
            .iter()
            .filter_map(|language| statistics["cache_hits"]["counts"][language].as_u64())
            .sum();
        let distributed_steps: u64 = match statistics["dist_compiles"].as_object() {
            Some(counts_by_machine) => counts_by_machine.values().filter_map(Value::as_u64).sum(),
            None => 0,
        };
        (cache_hits as usize, distributed_steps as usize)
    }

    /// Runs sccache as a client of this server, and returns its output if it succeeds.
    fn run_client(&self, args: &[&str]) -> Option<String> {
        duct::cmd(self.client.program.as_std_path(), args)
            .full_env(self.env.clone())
            .stderr_null()
            .read()
            .ok()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process_tree.terminate();
        let _ = self.process.try_wait();
    }
}

/// Returns the environment for the server and for gpuwheel's own calls to it. Later entries override
/// earlier ones, so the user's variables override the defaults but not the server's address.
fn build_environment(options: ServerOptions, client: &SccacheClient) -> Vec<(OsString, OsString)> {
    let mut env: Vec<(OsString, OsString)> = vec![
        ("SCCACHE_DIR".into(), options.dir.join("sccache").into_string().into()),
        ("SCCACHE_CACHE_SIZE".into(), format!("{}K", options.max_bytes / 1024).into()),
    ];
    env.extend(options.env.into_iter().filter(|(name, _)| name != RECACHE_VARIABLE));
    env.extend(client.variables.iter().map(|(name, value)| (name.into(), value.into())));
    env.push((NESTED_VARIABLE.into(), "1".into()));
    env
}

/// The variable that holds the server's address: a socket's path on Unix, and a TCP port on Windows.
const ADDRESS_VARIABLE: &str = if cfg!(windows) { "SCCACHE_SERVER_PORT" } else { "SCCACHE_SERVER_UDS" };

#[cfg(unix)]
fn unused_address(work_dir: &Utf8Path) -> Result<String> {
    Ok(work_dir.join("sccache").into_string())
}

#[cfg(unix)]
fn is_listening(socket_path: &str) -> bool {
    std::os::unix::net::UnixStream::connect(socket_path).is_ok()
}

#[cfg(windows)]
fn unused_address(_work_dir: &Utf8Path) -> Result<String> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    Ok(listener.local_addr()?.port().to_string())
}

#[cfg(windows)]
fn is_listening(port: &str) -> bool {
    std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_ok()
}

/// Returns the first line that a failed command wrote to the log, which usually gives the reason.
fn first_output_line(output: LogTail) -> Result<String> {
    let mut first_line = None;
    output.finish(|line| {
        let is_echoed_command = line.starts_with("$ ");
        if first_line.is_none() && !is_echoed_command && !line.trim().is_empty() {
            first_line = Some(line[..line.floor_char_boundary(MAX_ERROR_BYTES)].to_owned());
        }
    })?;
    Ok(first_line.unwrap_or_else(|| "it gave no reason".to_owned()))
}
