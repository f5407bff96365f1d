//! One try of a compile, in a process group of its own, with its messages held back.

use std::{
    ffi::CString,
    fs::{self, File},
    io::{self, BufRead, BufReader},
    net::TcpStream,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitCode, ExitStatus},
    sync::{
        Once,
        atomic::{AtomicU32, Ordering},
    },
    thread,
};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_explain::{Death, death_in};
use gpuwheel_schedule::{Outcome, Spent};
use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use crate::{
    protocol::{Report, send},
    tree::{kill_group, remove_partial},
};

/// The running compiler's process group, or 0.
static GROUP: AtomicU32 = AtomicU32::new(0);

pub(super) struct Tried {
    pub(super) status: ExitStatus,
    pub(super) outcome: Outcome,
    pub(super) spent: Spent,
    /// Made just before the compiler started, and so a time on the file system's own clock.
    pub(super) start_mark: fs::Metadata,
    pub(super) stdout: Utf8PathBuf,
    pub(super) stderr: Utf8PathBuf,
}

pub(super) fn run(
    mut command: Command,
    output: Option<&Utf8Path>,
    scratch: &Utf8Path,
    governor: &TcpStream,
) -> io::Result<Tried> {
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| scratch.join(name));
    let messages = File::create(&stdout)?;
    let start_mark = messages.metadata()?;
    command.stdout(messages).stderr(File::create(&stderr)?).env("TMPDIR", scratch).process_group(0);
    die_with_signals(output);
    let group = command.spawn()?.id();
    GROUP.store(group, Ordering::SeqCst);
    let _ = send(governor, &Report::Started { group });
    die_with_the_governor(governor.try_clone()?);
    let (status, spent) = wait_for(group)?;
    GROUP.store(0, Ordering::SeqCst);
    let outcome = if status.success() {
        Outcome::Succeeded
    } else {
        // A driver that was killed leaves its children running.
        kill_group(group);
        judge(status, BufReader::new(File::open(&stderr)?))
    };
    // A compiler that reports an error has cleaned up, and may have refused to touch that file.
    if status.signal().is_some() || [Outcome::Killed, Outcome::Exhausted].contains(&outcome) {
        output.into_iter().for_each(remove_partial);
        // nvcc's intermediate files can take gigabytes.
        let files = scratch.read_dir_utf8()?.flatten().map(camino::Utf8DirEntry::into_path);
        files.filter(|path| ![&stdout, &stderr].contains(&path)).for_each(|path| remove_partial(&path));
    }
    Ok(Tried { status, outcome, spent, start_mark, stdout, stderr })
}

impl Tried {
    pub(super) fn pass_on(self, compiler: &str) -> io::Result<ExitCode> {
        io::copy(&mut File::open(self.stdout)?, &mut io::stdout())?;
        io::copy(&mut File::open(self.stderr)?, &mut io::stderr())?;
        if let Some(signal) = self.status.signal() {
            eprintln!("{compiler}: error: the compiler died due to signal {signal}");
        }
        let code = self.status.code().or(self.status.signal().map(|signal| 128 + signal));
        Ok(ExitCode::from(code.unwrap_or(1) as u8))
    }
}

/// The compiler has left our process group, so what would end it must be passed on.
fn die_with_signals(output: Option<&Utf8Path>) {
    static ARRANGED: Once = Once::new();
    ARRANGED.call_once(|| {
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            let output = output
                .filter(|path| path.is_file() || !path.exists())
                .and_then(|path| CString::new(path.as_str()).ok());
            let end = move || {
                let group = GROUP.load(Ordering::SeqCst);
                kill_group(group);
                if let Some(path) = output.as_ref().filter(|_| group != 0) {
                    // SAFETY: the pointer is to a string that the handler owns.
                    unsafe { libc::unlink(path.as_ptr()) };
                }
                signal_hook::low_level::exit(128 + signal)
            };
            // SAFETY: `end` makes only system calls, which are safe in a signal handler.
            let _ = unsafe { signal_hook::low_level::register(signal, end) };
        }
    });
}

fn die_with_the_governor(governor: TcpStream) {
    static ARRANGED: Once = Once::new();
    ARRANGED.call_once(|| {
        // Peeking leaves the governor's orders to the main thread.
        thread::spawn(move || {
            while governor.peek(&mut [0]).is_ok_and(|length| length > 0) {
                thread::yield_now();
            }
            kill_group(GROUP.load(Ordering::SeqCst));
        });
    });
}

/// Like `Child::wait`, with the kernel's account of the child and all that it waited for.
fn wait_for(pid: u32) -> io::Result<(ExitStatus, Spent)> {
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`, and both pointers are to live locals.
    let (result, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(pid as i32, &mut status, 0, &mut usage), usage)
    };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    let cpu_seconds = [usage.ru_utime, usage.ru_stime].map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6);
    let spent = Spent { cpu_seconds: cpu_seconds.iter().sum(), largest_bytes: usage.ru_maxrss as u64 * 1024 };
    Ok((ExitStatus::from_raw(status), spent))
}

/// A shell between the driver and the victim turns the signal into an exit code above 128.
fn judge(status: ExitStatus, stderr: impl BufRead) -> Outcome {
    let signal = status.signal().or(status.code().map(|code| code - 128));
    let lines =
        stderr.split(b'\n').map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned());
    match death_in(lines) {
        Some(Death::Exhausted) => Outcome::Exhausted,
        Some(Death::Killed) => Outcome::Killed,
        None if signal.is_some_and(|signal| [SIGKILL, SIGTERM].contains(&signal)) => Outcome::Killed,
        None => Outcome::Failed,
    }
}
