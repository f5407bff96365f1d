//! A launcher's line to the governor, for one compile.

use std::{
    io,
    net::{Ipv4Addr, Shutdown, TcpStream},
    sync::{
        Arc, Once,
        atomic::{AtomicU32, Ordering},
    },
    thread,
};

use crate::{
    protocol::{Report, send},
    tree::kill_group,
};

pub(super) struct Connection {
    pub(super) stream: TcpStream,
    /// The running compiler's group, or 0.
    running: Arc<AtomicU32>,
    watching: Once,
}

impl Connection {
    /// With the token that `address` holds.
    pub(super) fn open(address: &str) -> Option<(Self, String)> {
        let (port, token) = address.split_once(' ')?;
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse().ok()?)).ok()?;
        stream.set_nodelay(true).ok()?;
        Some((Self { stream, running: Arc::default(), watching: Once::new() }, token.to_owned()))
    }

    /// A governor that cannot hear has gone, which shows when its next order is awaited.
    pub(super) fn tell(&self, report: Report) {
        let _ = send(&self.stream, &report);
    }

    /// From now on the compiler in `group` is killed if the governor goes away.
    pub(super) fn compiler_started(&self, group: u32) -> io::Result<()> {
        self.running.store(group, Ordering::SeqCst);
        self.tell(Report::Started { group });
        let (stream, running) = (self.stream.try_clone()?, self.running.clone());
        self.watching.call_once(|| {
            // Peeking leaves the governor's orders to the main thread.
            thread::spawn(move || {
                while stream.peek(&mut [0]).is_ok_and(|length| length > 0) {
                    thread::yield_now();
                }
                kill_group(running.load(Ordering::SeqCst));
            });
        });
        Ok(())
    }

    pub(super) fn compiler_ended(&self) {
        self.running.store(0, Ordering::SeqCst);
    }
}

impl Drop for Connection {
    /// The watching thread has the socket too, and this process may go on to another compile.
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}
