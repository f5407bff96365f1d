//! Unpacks each of a wheel's files once, several at a time.

use std::{
    cmp::Reverse,
    fmt,
    fs::File,
    io::{Read, Seek, Write},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use anyhow::{Context, Result};
use gpuwheel_model::is_disk_full;
use memchr::memmem;
use sha2::{Digest, Sha256};

use crate::{
    Binary, Entry, Wheel,
    format::{Format, read_head},
    record::Sha256Bytes,
};

/// Each needs room for a binary in the temporary folder, and a wheel has few large files.
const MAX_THREADS: usize = 4;
/// Python code with one of these may load a library before the module that needs it.
const LOADING_CALLS: [&str; 5] =
    ["CDLL(", "LoadLibrary(", "load_library(", "dynamic_lib(", "add_dll_directory("];
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

/// Marks an error of the temporary folder, which says nothing of the wheel.
#[derive(Debug)]
pub(crate) struct ScratchFailed;

impl fmt::Display for ScratchFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot unpack a binary into the temporary folder")
    }
}

#[derive(Default)]
pub(crate) struct Scanned {
    pub(crate) binaries: Vec<Binary>,
    /// Of each entry by its place in the wheel, where asked for.
    pub(crate) hashes: Vec<(usize, Sha256Bytes)>,
    pub(crate) broken_libraries: Vec<(String, &'static str)>,
    pub(crate) loads_libraries_itself: bool,
    pub(crate) shares_symbols: bool,
}

pub(crate) fn scan(wheel: &Wheel, with_hashes: bool) -> Result<Scanned> {
    let mut queue: Vec<_> = wheel.entries().iter().enumerate().collect();
    queue.sort_by_key(|(_, entry)| Reverse(entry.size()));
    let next = AtomicUsize::new(0);
    let work = || {
        // A binary's parts are read out of order, so it is unpacked first.
        let scratch = tempfile::tempfile().context(ScratchFailed)?;
        let mut worker =
            Worker { wheel, with_hashes, scratch, buffer: vec![0; 1 << 18], found: Scanned::default() };
        while let Some((index, entry)) = queue.get(next.fetch_add(1, Ordering::Relaxed)) {
            let outcome = worker.add(*index, entry).map_err(|error| blame(&entry.path, error));
            outcome.inspect_err(|_| next.store(queue.len(), Ordering::Relaxed))?;
        }
        Ok(worker.found)
    };
    let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let parts: Vec<Result<Scanned>> = thread::scope(|scope| {
        let workers: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    let mut whole = Scanned::default();
    for part in parts {
        let part = part?;
        whole.binaries.extend(part.binaries);
        whole.hashes.extend(part.hashes);
        whole.broken_libraries.extend(part.broken_libraries);
        whole.loads_libraries_itself |= part.loads_libraries_itself;
        whole.shares_symbols |= part.shares_symbols;
    }
    whole.binaries.sort_by(|a, b| a.path.cmp(&b.path));
    whole.hashes.sort_unstable();
    whole.broken_libraries.sort_unstable();
    Ok(whole)
}

pub(crate) fn blame(path: &str, error: anyhow::Error) -> anyhow::Error {
    if is_the_machines(&error) { error } else { error.context(format!("{path} is damaged")) }
}

pub(crate) fn is_the_machines(error: &anyhow::Error) -> bool {
    error.is::<ScratchFailed>() || is_disk_full(error.chain())
}

/// What is wrong with a file that is named like a library, and was not read as one.
fn fault_of_library(entry: &Entry, head: &[u8]) -> Option<&'static str> {
    let named = Binary { path: entry.path.clone(), ..Binary::default() };
    let has_ending = [".so", ".pyd", ".dll", ".dylib"].iter().any(|end| entry.path.ends_with(end));
    match entry.size() {
        0 if has_ending => Some("is empty: it has 0 bytes"),
        // A 32-bit ELF file is not read, and a `lib*.so` may be a script for the linker.
        _ if named.is_python_module() && !head.starts_with(b"\x7fELF") => {
            Some("is named like an extension module, but is no binary")
        }
        _ => None,
    }
}

struct Worker<'a> {
    wheel: &'a Wheel,
    with_hashes: bool,
    scratch: File,
    buffer: Vec<u8>,
    found: Scanned,
}

impl Worker<'_> {
    fn add(&mut self, index: usize, entry: &Entry) -> Result<()> {
        let mut content = self.wheel.read(entry);
        let head = read_head(&mut content)?;
        let format = Format::of(&entry.path, &head);
        let (mut content, mut sha256) = (head.as_slice().chain(content), self.with_hashes.then(Sha256::new));
        // A small extension module may be Python code that Cython compiled.
        let is_source = entry.path.ends_with(".py");
        let may_be_python = is_source || entry.path.ends_with(".so") && entry.path.contains(".cpython-");
        let mut script = (may_be_python && entry.size() <= MAX_SCRIPT_BYTES).then(Vec::new);
        while let length @ 1.. = content.read(&mut self.buffer)? {
            sha256.iter_mut().for_each(|it| it.update(&self.buffer[..length]));
            if format.is_some() {
                self.scratch.write_all(&self.buffer[..length]).context(ScratchFailed)?;
            }
            script.iter_mut().for_each(|it| it.extend_from_slice(&self.buffer[..length]));
        }
        if let Some(script) = script {
            let holds = |text: &str| memmem::find(&script, text.as_bytes()).is_some();
            self.found.loads_libraries_itself |= is_source && LOADING_CALLS.into_iter().any(holds);
            self.found.shares_symbols |= holds("RTLD_GLOBAL");
        }
        self.found.hashes.extend(sha256.map(|it| (index, it.finalize().into())));
        let binary =
            format.map(|format| Binary::read(&entry.path, format, &self.scratch)).transpose()?.flatten();
        match binary {
            Some(binary) => self.found.binaries.push(binary),
            None => self
                .found
                .broken_libraries
                .extend(fault_of_library(entry, &head).map(|it| (entry.path.clone(), it))),
        }
        if format.is_some() {
            self.scratch.set_len(0)?;
            self.scratch.rewind()?;
        }
        Ok(())
    }
}
