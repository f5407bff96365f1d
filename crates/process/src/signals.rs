//! Sets a flag when the user or the system asks this process to end.

use std::{
    io,
    sync::{Arc, atomic::AtomicBool},
};

#[cfg(windows)]
pub(crate) fn set_on_signal(flag: &Arc<AtomicBool>) -> io::Result<()> {
    use std::{
        sync::{Mutex, PoisonError, atomic::Ordering},
        time::Duration,
    };

    use windows_sys::Win32::System::Console::{CTRL_CLOSE_EVENT, SetConsoleCtrlHandler};

    // Windows passes no data to a handler, so the handler finds the flags here.
    static FLAGS: Mutex<Vec<Arc<AtomicBool>>> = Mutex::new(Vec::new());

    extern "system" fn handle_event(event: u32) -> i32 {
        for flag in FLAGS.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            flag.store(true, Ordering::Relaxed);
        }
        if event >= CTRL_CLOSE_EVENT {
            // When the window closes, the process ends as soon as this returns. Windows waits five seconds.
            std::thread::sleep(Duration::from_secs(5));
        }
        1
    }

    FLAGS.lock().unwrap_or_else(PoisonError::into_inner).push(flag.clone());
    // SAFETY: the handler is a function, and so lives as long as the process.
    if unsafe { SetConsoleCtrlHandler(Some(handle_event), 1) } == 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

#[cfg(unix)]
pub(crate) fn set_on_signal(flag: &Arc<AtomicBool>) -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    signal_hook::flag::register(SIGINT, flag.clone())?;
    signal_hook::flag::register(SIGTERM, flag.clone())?;
    // nohup ignores SIGHUP, so that a build outlives its terminal.
    if !is_ignored(SIGHUP) {
        signal_hook::flag::register(SIGHUP, flag.clone())?;
    }
    Ok(())
}

#[cfg(unix)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
