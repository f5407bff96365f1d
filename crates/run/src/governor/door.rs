//! Lets launchers in, and turns what they say into events.

use std::{
    hash::{BuildHasher, RandomState},
    io::BufReader,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::Sender,
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use gpuwheel_schedule::Id;

use super::Event;
use crate::protocol::{Report, receive};

const LISTENER_STACK: usize = 128 * 1024;

pub(super) struct Door {
    address: SocketAddr,
    token: String,
    is_closed: Arc<AtomicBool>,
}

impl Door {
    pub(super) fn open(events: Sender<Event>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .context("cannot listen on 127.0.0.1, where compilers ask for their turn")?;
        // The standard library keys these from the system's secure source.
        let token = [0, 1].map(|half| format!("{:016x}", RandomState::new().hash_one(half))).concat();
        let door = Self { address: listener.local_addr()?, token: token.clone(), is_closed: Arc::default() };
        let is_closed = door.is_closed.clone();
        thread::Builder::new().spawn(move || {
            for (id, stream) in
                (0..).zip(listener.incoming()).take_while(|_| !is_closed.load(Ordering::Relaxed))
            {
                let (token, events) = (token.clone(), events.clone());
                let listening = stream.and_then(|stream| {
                    thread::Builder::new()
                        .stack_size(LISTENER_STACK)
                        .spawn(move || listen(id, stream, &token, &events))
                });
                if listening.is_err() {
                    // Out of descriptors: callers queue until a compile ends.
                    thread::sleep(Duration::from_millis(50));
                }
            }
        })?;
        Ok(door)
    }

    pub(super) fn address(&self) -> String {
        format!("{} {}", self.address.port(), self.token)
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::Relaxed);
        // Wakes the thread that waits for callers.
        let _ = TcpStream::connect(self.address);
    }
}

fn listen(id: Id, stream: TcpStream, expected: &str, events: &Sender<Event>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let stream = Arc::new(stream);
    let mut reader = BufReader::with_capacity(1024, &*stream);
    let Report::Offer { token, compile } = receive(&mut reader)? else { return None };
    if token != expected {
        return None;
    }
    events.send(Event::Offered(id, stream.clone(), compile)).ok()?;
    while let Some(report) = receive(&mut reader) {
        events.send(Event::Said(id, report)).ok()?;
    }
    events.send(Event::Left(id)).ok()
}
