//! Keeps a Mac or a Windows computer from going to sleep during a build. Its display may still turn off.

#[cfg(unix)]
use std::process::{Child, Command, Stdio};

#[cfg(windows)]
use windows_sys::Win32::System::Power::{ES_CONTINUOUS, ES_SYSTEM_REQUIRED, SetThreadExecutionState};

/// Prevents sleep until this value is dropped or this process ends.
///
/// If the system refuses, that is not an error: the computer may then simply go to sleep.
pub struct KeepAwake {
    /// The running `caffeinate` program, which exists only on macOS.
    #[cfg(unix)]
    caffeinate: Option<Child>,
}

#[cfg(unix)]
impl KeepAwake {
    /// Starts to prevent sleep. On Linux this does nothing.
    pub fn start() -> Self {
        if !cfg!(target_os = "macos") {
            return Self { caffeinate: None };
        }

        // `-i` prevents idle sleep, and `-w` makes caffeinate exit when this process does.
        let caffeinate = Command::new("/usr/bin/caffeinate")
            .args(["-i", "-w", &std::process::id().to_string()])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self { caffeinate: caffeinate.ok() }
    }
}

#[cfg(unix)]
impl Drop for KeepAwake {
    fn drop(&mut self) {
        if let Some(caffeinate) = &mut self.caffeinate
            && caffeinate.kill().is_ok()
        {
            let _ = caffeinate.wait();
        }
    }
}

#[cfg(windows)]
impl KeepAwake {
    /// Starts to prevent sleep.
    pub fn start() -> Self {
        // SAFETY: the call takes no pointer.
        unsafe { SetThreadExecutionState(ES_CONTINUOUS | ES_SYSTEM_REQUIRED) };
        Self {}
    }
}

#[cfg(windows)]
impl Drop for KeepAwake {
    fn drop(&mut self) {
        // SAFETY: the call takes no pointer.
        unsafe { SetThreadExecutionState(ES_CONTINUOUS) };
    }
}
