//! The full log of a run. Secrets are hidden in everything before it is written to the log.

use std::{
    cell::OnceCell,
    fs::File,
    io::{self, BufRead, BufReader, PipeWriter, Write},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::Context;
use camino::{Utf8DirEntry, Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Result, Secrets};

use crate::{
    Cancel, LogTail,
    log_tail::{MAX_LINE_BYTES, READ_BUFFER_BYTES},
};

/// The folder of logs keeps this many of its newest files. Older ones are removed.
const LOG_FILES_TO_KEEP: usize = 100;
/// How long to wait for the end of a command's output after the command has exited. There must be a
/// limit, because a daemon that the command started may keep the pipe open for ever.
const FINAL_OUTPUT_TIMEOUT: Duration = Duration::from_secs(2);

/// The log file of one run of gpuwheel.
pub struct Log {
    path: Utf8PathBuf,
    /// The open file. It is created on first use.
    file: OnceCell<Arc<File>>,
    secrets: Secrets,
}

/// A handle on the thread that copies a child's output into the log.
pub struct LogCopier {
    log_path: Utf8PathBuf,
    /// The thread sends its result here when the output ends or writing fails.
    copy_result: mpsc::Receiver<io::Result<()>>,
}

impl Log {
    /// Chooses a name for a new log in `dir`. The file is not created until it is first used.
    pub fn new(dir: &Utf8Path, secrets: Secrets) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let path = dir.join(format!("{}-{}.log", now.as_millis(), std::process::id()));
        Self { path, file: OnceCell::new(), secrets }
    }

    /// Whether `name` is that of a log, `MILLISECONDS-PID.log`, or of the HTML timings page beside one.
    pub fn is_log_file_name(name: &str) -> bool {
        const TIMESTAMP_DIGITS: usize = 13;

        let stem = name.strip_suffix(".log").or(name.strip_suffix(".html")).unwrap_or_default();
        let Some((timestamp, pid)) = stem.split_once('-') else {
            return false;
        };
        timestamp.len() == TIMESTAMP_DIGITS && timestamp.parse::<u64>().is_ok() && pid.parse::<u64>().is_ok()
    }

    /// Returns the path of the log file, which may not exist yet.
    pub fn path(&self) -> &Utf8Path {
        &self.path
    }

    /// Returns the secrets that this log hides.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// Appends `line` and a line end.
    pub fn write_line(&self, line: &str) -> Result<()> {
        let line = format!("{}\n", self.secrets.redact(line));
        let file = self.open()?;
        file.as_ref().write_all(line.as_bytes()).with_context(|| format!("cannot write {}", self.path))?;
        Ok(())
    }

    /// Returns a reader for everything that is written to the log from now on.
    pub fn tail(&self, cancel: &Cancel) -> Result<LogTail> {
        let current_length = self.open()?.metadata()?.len();
        LogTail::new(&self.path, current_length, cancel)
    }

    /// Creates a pipe for a child's output, and starts a thread that copies from it into the log.
    pub fn pipe(&self) -> Result<(PipeWriter, LogCopier)> {
        let (pipe_reader, pipe_writer) = io::pipe()?;
        let file = self.open()?;
        let secrets = self.secrets.clone();
        let (result_sender, copy_result) = mpsc::channel();

        thread::Builder::new().name("log".to_owned()).spawn(move || {
            let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, pipe_reader);
            let _ = result_sender.send(copy_lines(&mut reader, &file, &secrets));
            // If writing failed, keep reading: a full disk must not make the child block or die.
            let _ = io::copy(&mut reader, &mut io::sink());
        })?;
        Ok((pipe_writer, LogCopier { log_path: self.path.clone(), copy_result }))
    }

    /// Returns the log file. The first call creates it, and removes old logs.
    fn open(&self) -> Result<Arc<File>> {
        if let Some(file) = self.file.get() {
            return Ok(file.clone());
        }

        let dir = self.path.parent().unwrap_or(&self.path);
        fs_err::create_dir_all(dir)?;
        let file =
            create_protected_file(&self.path).with_context(|| format!("cannot write {}", self.path))?;
        remove_old_logs(dir)?;
        Ok(self.file.get_or_init(|| Arc::new(file)).clone())
    }
}

impl LogCopier {
    /// Waits until all output is in the log. Call this after the child has exited.
    pub fn finish(self) -> Result<()> {
        // A timeout is not an error: see `FINAL_OUTPUT_TIMEOUT`.
        if let Ok(copy_result) = self.copy_result.recv_timeout(FINAL_OUTPUT_TIMEOUT) {
            copy_result.with_context(|| format!("cannot write {}", self.log_path))?;
        }
        Ok(())
    }
}

/// Copies `reader` into `file` with secrets hidden. It writes only whole lines, because a secret that is
/// cut in two would not be recognised.
fn copy_lines(reader: &mut impl BufRead, mut file: &File, secrets: &Secrets) -> io::Result<()> {
    let mut pending = Vec::new();
    loop {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            break;
        }
        pending.extend_from_slice(chunk);
        let chunk_length = chunk.len();
        reader.consume(chunk_length);

        if let Some(length) = writable_length(&pending) {
            file.write_all(&hide_secrets(&pending[..length], secrets))?;
            pending.drain(..length);
        }
    }

    if !pending.is_empty() {
        pending.push(b'\n');
    }
    file.write_all(&hide_secrets(&pending, secrets))
}

/// Returns how many bytes of `pending` can be written now, or `None` if the line must be completed first.
fn writable_length(pending: &[u8]) -> Option<usize> {
    if let Some(last_line_end) = memchr::memrchr2(b'\n', b'\r', pending) {
        return Some(last_line_end + 1);
    }
    if pending.len() < MAX_LINE_BYTES {
        return None;
    }

    // The line is too long to hold back. Cut it between two words if it has any spaces.
    match memchr::memrchr2(b' ', b'\t', pending) {
        Some(last_space) => Some(last_space + 1),
        None => Some(pending.len()),
    }
}

/// Bytes that are not UTF-8, such as a compiler's messages in a Windows code page, are kept as they are.
fn hide_secrets(bytes: &[u8], secrets: &Secrets) -> Vec<u8> {
    if let Ok(text) = str::from_utf8(bytes) {
        return secrets.redact(text).as_bytes().to_vec();
    }

    let mut result = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        result.extend_from_slice(secrets.redact(chunk.valid()).as_bytes());
        result.extend_from_slice(chunk.invalid());
    }
    result
}

/// Creates a log that other runs will not remove while it is open. A lock tells them that it is in use.
#[cfg(unix)]
fn create_protected_file(path: &Utf8Path) -> io::Result<File> {
    let file = File::options().create(true).append(true).open(path)?;
    file.lock_shared()?;
    Ok(file)
}

/// Creates a log that other runs cannot remove while it is open.
/// A lock would keep readers out on Windows, so the file is opened in a mode that forbids deleting it.
#[cfg(windows)]
fn create_protected_file(path: &Utf8Path) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;

    const SHARE_READ_AND_WRITE: u32 = 3;
    File::options().create(true).append(true).share_mode(SHARE_READ_AND_WRITE).open(path)
}

fn remove_old_logs(dir: &Utf8Path) -> io::Result<()> {
    let entries = dir.read_dir_utf8()?.flatten();
    let mut logs: Vec<_> = entries
        .filter(|entry| Log::is_log_file_name(entry.file_name()))
        .map(Utf8DirEntry::into_path)
        .collect();
    // The names start with the time, so this sorts from oldest to newest.
    logs.sort();

    for log in logs.iter().rev().skip(LOG_FILES_TO_KEEP) {
        // Windows itself refuses to remove a log that is in use.
        let may_remove = cfg!(windows) || File::open(log).is_ok_and(|file| file.try_lock().is_ok());
        if may_remove {
            // Another run may have removed the file already.
            let _ = std::fs::remove_file(log);
        }
    }
    Ok(())
}
