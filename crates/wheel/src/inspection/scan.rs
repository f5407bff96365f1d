//! Unpacks each file in a wheel exactly once, on several threads, and collects what an inspection needs.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs::File,
    io::{Read, Seek, Write},
    panic,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use anyhow::{Context, Result};
use memchr::memmem;
use sha2::{Digest, Sha256};

use super::BrokenLibrary;
use crate::{
    binary::{Binary, BinaryFormat, read_file_prefix},
    read_error::{TempDirError, mark_as_damaged},
    reader::{Wheel, WheelEntry},
    record::Sha256Bytes,
};

/// Each thread needs room for one binary in the temporary folder, and a wheel has only a few large files.
const MAX_THREADS: usize = 4;
const CHUNK_BYTES: usize = 256 * 1024;
/// Python code that contains one of these may load a library before the module that needs it is imported.
const LIBRARY_LOADING_CALLS: [&str; 5] =
    ["CDLL(", "LoadLibrary(", "load_library(", "dynamic_lib(", "add_dll_directory("];
/// A larger file is not searched for such calls.
const MAX_PYTHON_CODE_BYTES: u64 = 1 << 20;

/// Whether to compute the SHA-256 of every file.
#[derive(Clone, Copy)]
pub(super) enum Hashing {
    On,
    Off,
}

/// What was found in a wheel's files. The fields that an `Inspection` also has are explained there.
#[derive(Default)]
pub(super) struct ScanResult {
    pub(super) binaries: Vec<Binary>,
    /// The hash of each file, by its index in [`Wheel::entries`]. This is empty with [`Hashing::Off`].
    pub(super) sha256_by_entry_index: BTreeMap<usize, Sha256Bytes>,
    pub(super) broken_libraries: Vec<BrokenLibrary>,
    pub(super) loads_libraries_itself: bool,
    pub(super) uses_rtld_global: bool,
}

impl ScanResult {
    fn merge(&mut self, mut other: Self) {
        self.binaries.append(&mut other.binaries);
        self.sha256_by_entry_index.append(&mut other.sha256_by_entry_index);
        self.broken_libraries.append(&mut other.broken_libraries);
        self.loads_libraries_itself |= other.loads_libraries_itself;
        self.uses_rtld_global |= other.uses_rtld_global;
    }
}

/// Scans all files in `wheel`. The result does not depend on which thread scanned which file.
pub(super) fn scan_wheel(wheel: &Wheel, hashing: Hashing, temp_dir: &Path) -> Result<ScanResult> {
    let queue = EntryQueue::new(wheel);
    let thread_count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);

    let thread_results: Vec<Result<ScanResult>> = thread::scope(|scope| {
        let threads: Vec<_> = (0..thread_count)
            .map(|_| scope.spawn(|| Scanner::new(wheel, hashing, temp_dir)?.scan_queue(&queue)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
            .collect()
    });

    let mut result = ScanResult::default();
    for thread_result in thread_results {
        result.merge(thread_result?);
    }
    result.binaries.sort_by(|left, right| left.path.cmp(&right.path));
    result.broken_libraries.sort_unstable();
    Ok(result)
}

/// Hands out the indices of a wheel's entries to the threads.
struct EntryQueue {
    /// The largest files come first, so that no thread is left with a large one at the end.
    entry_indices: Vec<usize>,
    next_position: AtomicUsize,
}

impl EntryQueue {
    fn new(wheel: &Wheel) -> Self {
        let entries = wheel.entries();
        let mut entry_indices: Vec<usize> = (0..entries.len()).collect();
        entry_indices.sort_by_key(|index| Reverse(entries[*index].size()));
        Self { entry_indices, next_position: AtomicUsize::new(0) }
    }

    fn pop(&self) -> Option<usize> {
        self.entry_indices.get(self.next_position.fetch_add(1, Ordering::Relaxed)).copied()
    }

    /// Makes every thread stop after its current file.
    fn clear(&self) {
        self.next_position.store(self.entry_indices.len(), Ordering::Relaxed);
    }
}

/// The state of one scanning thread.
struct Scanner<'a> {
    wheel: &'a Wheel,
    hashing: Hashing,
    temp_dir: &'a Path,
    /// Holds the current binary. A binary is read out of order, so it cannot be streamed from the wheel.
    temp_file: File,
    buffer: Vec<u8>,
    result: ScanResult,
}

impl<'a> Scanner<'a> {
    fn new(wheel: &'a Wheel, hashing: Hashing, temp_dir: &'a Path) -> Result<Self> {
        let temp_file = tempfile::tempfile_in(temp_dir).context(TempDirError)?;
        Ok(Self {
            wheel,
            hashing,
            temp_dir,
            temp_file,
            buffer: vec![0; CHUNK_BYTES],
            result: ScanResult::default(),
        })
    }

    /// Scans files until `queue` is empty. The first error stops the other threads too.
    fn scan_queue(mut self, queue: &EntryQueue) -> Result<ScanResult> {
        while let Some(index) = queue.pop() {
            let entry = &self.wheel.entries()[index];
            if let Err(error) = self.scan_entry(index, entry) {
                queue.clear();
                return Err(mark_as_damaged(&entry.path, error));
            }
        }
        Ok(self.result)
    }

    fn scan_entry(&mut self, index: usize, entry: &WheelEntry) -> Result<()> {
        let mut after_prefix = self.wheel.read(entry);
        let prefix = read_file_prefix(&mut after_prefix)?;
        let format = BinaryFormat::detect(&entry.path, &prefix);
        let mut content = prefix.as_slice().chain(after_prefix);

        // One pass over the content serves the hash, the temporary file and the search in Python code.
        let mut hasher = match self.hashing {
            Hashing::On => Some(Sha256::new()),
            Hashing::Off => None,
        };
        let is_searched = may_be_python_code(&entry.path) && entry.size() <= MAX_PYTHON_CODE_BYTES;
        let mut python_code = Vec::new();
        loop {
            let length = content.read(&mut self.buffer)?;
            if length == 0 {
                break;
            }
            let chunk = &self.buffer[..length];
            if let Some(hasher) = &mut hasher {
                hasher.update(chunk);
            }
            if format.is_some() {
                self.temp_file.write_all(chunk).context(TempDirError)?;
            }
            if is_searched {
                python_code.extend_from_slice(chunk);
            }
        }

        if let Some(hasher) = hasher {
            self.result.sha256_by_entry_index.insert(index, hasher.finalize().into());
        }
        if is_searched {
            self.search_python_code(&entry.path, &python_code);
        }
        if let Some(format) = format
            && let Some(binary) = self.take_unpacked_binary(&entry.path, format)?
        {
            self.result.binaries.push(binary);
        } else if let Some(problem) = broken_library_problem(entry, &prefix) {
            self.result.broken_libraries.push(BrokenLibrary { path: entry.path.clone(), problem });
        }
        Ok(())
    }

    fn search_python_code(&mut self, path: &str, code: &[u8]) {
        let contains = |text: &str| memmem::find(code, text.as_bytes()).is_some();
        self.result.loads_libraries_itself |=
            path.ends_with(".py") && LIBRARY_LOADING_CALLS.into_iter().any(contains);
        self.result.uses_rtld_global |= contains("RTLD_GLOBAL");
    }

    /// Reads the binary in the temporary file, and empties that file for the next one.
    fn take_unpacked_binary(&mut self, path: &str, format: BinaryFormat) -> Result<Option<Binary>> {
        let binary = Binary::read(path, format, &self.temp_file, self.temp_dir)?;
        self.temp_file.set_len(0)?;
        self.temp_file.rewind()?;
        Ok(binary)
    }
}

/// An extension module counts too, because it may be Python code that Cython compiled.
fn may_be_python_code(path: &str) -> bool {
    path.ends_with(".py") || (path.ends_with(".so") && path.contains(".cpython-"))
}

/// For a file that was not read as a binary, says what is wrong if its name promises a library.
fn broken_library_problem(entry: &WheelEntry, prefix: &[u8]) -> Option<&'static str> {
    let has_library_suffix =
        [".so", ".pyd", ".dll", ".dylib"].iter().any(|suffix| entry.path.ends_with(suffix));
    if has_library_suffix && entry.size() == 0 {
        return Some("is empty: it has 0 bytes");
    }

    // Only extension modules are reported, because a `lib*.so` may be a linker script.
    // An ELF file that was not read is a 32-bit one.
    let binary = Binary { path: entry.path.clone(), ..Binary::default() };
    if binary.is_python_module() && !prefix.starts_with(b"\x7fELF") {
        return Some("is named like an extension module, but is no binary");
    }
    None
}
