//! Accepts TCP connections from launchers, and turns their messages into events for the governor's thread.

use std::{
    hash::{BuildHasher, RandomState},
    io::{self, BufReader},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::Sender,
    },
    thread,
    time::Duration,
};

use anyhow::Context;
use gpuwheel_model::Result;
use gpuwheel_schedule::JobId;

use super::Event;
use crate::protocol::{LauncherMessage, receive};

/// Each connection has a thread, and there may be hundreds, so their stacks are kept small.
const READER_STACK_BYTES: usize = 128 * 1024;

/// A socket on the loopback interface that accepts launchers until this value is dropped.
pub(super) struct Listener {
    address: SocketAddr,
    /// The secret that a launcher must send in its first message.
    token: String,
    is_closed: Arc<AtomicBool>,
}

impl Listener {
    /// Listens on a free port, and sends every launcher's messages to `events`.
    pub(super) fn start(events: Sender<Event>) -> Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .context("cannot listen on 127.0.0.1, where compilers ask for their turn")?;
        let listener =
            Self { address: socket.local_addr()?, token: random_token(), is_closed: Arc::default() };

        let token = listener.token.clone();
        let is_closed = listener.is_closed.clone();
        thread::Builder::new().spawn(move || accept_connections(&socket, &token, &events, &is_closed))?;
        Ok(listener)
    }

    /// Returns `PORT TOKEN`, which is all that a launcher needs in order to connect.
    pub(super) fn port_and_token(&self) -> String {
        format!("{} {}", self.address.port(), self.token)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::Relaxed);
        // The accepting thread is blocked, and sees the flag only when a connection wakes it.
        let _ = TcpStream::connect(self.address);
    }
}

/// Returns 32 unpredictable hexadecimal digits. The standard library seeds `RandomState` from the
/// system's secure random source.
fn random_token() -> String {
    [0, 1].map(|half| format!("{:016x}", RandomState::new().hash_one(half))).concat()
}

fn accept_connections(socket: &TcpListener, token: &str, events: &Sender<Event>, is_closed: &AtomicBool) {
    for (id, connection) in (0..).zip(socket.incoming()) {
        if is_closed.load(Ordering::Relaxed) {
            return;
        }
        let result = connection.and_then(|stream| spawn_reader(id, stream, token.to_owned(), events.clone()));
        if result.is_err() {
            // The process has run out of file descriptors. Further launchers wait in the socket's
            // queue until a compile ends and frees one.
            thread::sleep(Duration::from_millis(50));
        }
    }
}

fn spawn_reader(id: JobId, stream: TcpStream, token: String, events: Sender<Event>) -> io::Result<()> {
    thread::Builder::new()
        .stack_size(READER_STACK_BYTES)
        .spawn(move || forward_messages(id, stream, &token, &events))?;
    Ok(())
}

/// Sends one launcher's messages to `events` until it disconnects. A connection that does not begin
/// with a job and the right token is dropped.
fn forward_messages(id: JobId, stream: TcpStream, expected_token: &str, events: &Sender<Event>) {
    if stream.set_nodelay(true).is_err() {
        return;
    }
    let stream = Arc::new(stream);
    let mut reader = BufReader::with_capacity(1024, &*stream);

    let Some(LauncherMessage::Submit { token, job }) = receive(&mut reader) else { return };
    if token != expected_token {
        return;
    }

    // Sending fails only when the governor's thread has ended.
    if events.send(Event::Submitted { id, stream: stream.clone(), job }).is_err() {
        return;
    }
    while let Some(message) = receive(&mut reader) {
        if events.send(Event::Message { id, message }).is_err() {
            return;
        }
    }
    let _ = events.send(Event::Disconnected { id });
}
