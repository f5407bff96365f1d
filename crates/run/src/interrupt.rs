//! Ctrl-C and the deadline, turned into an error that unwinds through every clean-up.

use std::{
    sync::{
        Arc, LazyLock, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use gpuwheel_model::{Cause, Failure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

static DEADLINE: Mutex<Option<Instant>> = Mutex::new(None);

pub fn set_deadline(deadline: Option<Instant>) {
    *DEADLINE.lock().unwrap_or_else(PoisonError::into_inner) = deadline;
}

pub fn deadline() -> Option<Instant> {
    *DEADLINE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn listen() -> std::io::Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // Under nohup, a build must outlive the terminal.
        if signal != SIGHUP || !is_ignored(signal) {
            signal_hook::flag::register(signal, INTERRUPTED.clone())?;
        }
    }
    Ok(())
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

pub fn check() -> Result<(), Failure> {
    check_signals()?;
    if deadline().is_some_and(|deadline| Instant::now() >= deadline) {
        return Err(Failure::new(
            Cause::Deadline,
            "stopped at the deadline",
            "Run the same command to resume.",
        ));
    }
    Ok(())
}

pub fn check_signals() -> Result<(), Failure> {
    if INTERRUPTED.load(Ordering::Relaxed) {
        return Err(Failure::new(Cause::Interrupted, "interrupted", "Run the same command to resume."));
    }
    Ok(())
}
