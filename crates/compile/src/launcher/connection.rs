//! A launcher's connection to the governor, which lasts for one job.

use std::{
    io,
    net::{Ipv4Addr, Shutdown, TcpStream},
    sync::{
        Arc, Once,
        atomic::{AtomicU32, Ordering},
    },
    thread,
};

use gpuwheel_process::tree::kill_group;

use crate::protocol::{CompileJob, LauncherMessage, send};

/// An open connection to the governor.
pub(super) struct Connection {
    pub(super) stream: TcpStream,
    /// The process group or job object of the running compiler, or 0 if none is running.
    running_group: Arc<AtomicU32>,
    /// Ensures that only one thread is started to watch for the governor's exit.
    watcher_started: Once,
}

impl Connection {
    /// Connects to the governor at `address`, which has the form `PORT TOKEN`, and submits `job`.
    /// Returns `None` if the governor cannot be reached.
    pub(super) fn submit(address: &str, job: &CompileJob) -> Option<Self> {
        let (port, token) = address.split_once(' ')?;
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse().ok()?)).ok()?;
        stream.set_nodelay(true).ok()?;

        let connection = Self { stream, running_group: Arc::default(), watcher_started: Once::new() };
        connection.send(LauncherMessage::Submit { token: token.to_owned(), job: job.clone() });
        Some(connection)
    }

    /// Sends a message to the governor. An error means that the governor has gone. It is ignored here,
    /// because the launcher notices that when it waits for the next message.
    pub(super) fn send(&self, message: LauncherMessage) {
        let _ = send(&self.stream, &message);
    }

    /// Reports that the compiler is running in `group`. From now on it is killed if the governor goes away.
    pub(super) fn compiler_started(&self, group: u32) -> io::Result<()> {
        self.running_group.store(group, Ordering::SeqCst);
        self.send(LauncherMessage::Started { group });

        let stream = self.stream.try_clone()?;
        let running_group = self.running_group.clone();
        self.watcher_started.call_once(|| {
            thread::spawn(move || kill_compiler_on_disconnect(&stream, &running_group));
        });
        Ok(())
    }

    /// Records that the compiler has exited, so that there is nothing to kill.
    pub(super) fn compiler_ended(&self) {
        self.running_group.store(0, Ordering::SeqCst);
    }
}

impl Drop for Connection {
    /// Closes the socket explicitly, because the watcher thread also holds it, and this process may go
    /// on to submit another job.
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

/// Waits until the connection closes, and then kills the compiler if one is running.
fn kill_compiler_on_disconnect(stream: &TcpStream, running_group: &AtomicU32) {
    // Peeking leaves the governor's messages for the main thread to read.
    while stream.peek(&mut [0]).is_ok_and(|length| length > 0) {
        thread::yield_now();
    }
    kill_group(running_group.load(Ordering::SeqCst));
}
