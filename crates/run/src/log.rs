//! The full log of a run. Everything that is written to it has its secrets hidden first.

use std::{
    cell::OnceCell,
    fs::File,
    io::{self, BufRead, BufReader, PipeWriter, Read, Seek, SeekFrom, Write},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::Secrets;

const LOGS_KEPT: usize = 100;
/// Longer lines arrive in pieces.
const LONGEST_LINE: u64 = 256 * 1024;
/// A daemon that a build started may keep its output open for ever.
const LAST_OUTPUT_WAIT: Duration = Duration::from_secs(2);

pub struct Log {
    path: Utf8PathBuf,
    file: OnceCell<Arc<File>>,
    secrets: Secrets,
}

/// A child's output on its way into the log.
pub(crate) struct Copying {
    path: Utf8PathBuf,
    outcome: mpsc::Receiver<io::Result<()>>,
}

impl Log {
    /// Names a new log in `dir`. The file appears with its first line.
    pub fn new(dir: &Utf8Path, secrets: Secrets) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let path = dir.join(format!("{}-{}.log", now.as_millis(), std::process::id()));
        Self { path, file: OnceCell::new(), secrets }
    }

    /// Whether a file of this name is a log, or the timings page beside one.
    pub fn is_own_file(name: &str) -> bool {
        let is_number = |text: &str| text.parse::<u64>().is_ok();
        let stem = name.strip_suffix(".log").or(name.strip_suffix(".html")).unwrap_or_default();
        stem.split_once('-').is_some_and(|(time, pid)| time.len() == 13 && is_number(time) && is_number(pid))
    }

    pub fn path(&self) -> &Utf8Path {
        &self.path
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub fn write_line(&self, line: &str) -> Result<()> {
        let line = format!("{}\n", self.secrets.hide(line));
        (&*self.open()?).write_all(line.as_bytes()).with_context(|| format!("cannot write {}", self.path))
    }

    /// Follows what is written from now on.
    pub fn tail(&self) -> Result<Tail> {
        Tail::new(&self.path, self.open()?.metadata()?.len())
    }

    /// A pipe for a child's output, which a thread copies into the log.
    pub(crate) fn pipe(&self) -> Result<(PipeWriter, Copying)> {
        let (reader, writer) = io::pipe()?;
        let (file, secrets) = (self.open()?, self.secrets.clone());
        let (sender, outcome) = mpsc::channel();
        thread::Builder::new().name("log".to_owned()).spawn(move || {
            let mut reader = BufReader::with_capacity(1 << 16, reader);
            let _ = sender.send(copy_lines(&mut reader, &file, &secrets));
            // The child must not block or die because the log's disk is full.
            let _ = io::copy(&mut reader, &mut io::sink());
        })?;
        Ok((writer, Copying { path: self.path.clone(), outcome }))
    }

    fn open(&self) -> Result<Arc<File>> {
        if let Some(file) = self.file.get() {
            return Ok(file.clone());
        }
        let dir = self.path.parent().unwrap_or(&self.path);
        fs_err::create_dir_all(dir)?;
        let file = create_in_use(&self.path).with_context(|| format!("cannot write {}", self.path))?;
        remove_old_logs(dir)?;
        Ok(self.file.get_or_init(|| Arc::new(file)).clone())
    }
}

impl Copying {
    /// Waits until the output of a child that has ended is in the log.
    pub(crate) fn finish(self) -> Result<()> {
        let outcome = self.outcome.recv_timeout(LAST_OUTPUT_WAIT).unwrap_or(Ok(()));
        outcome.with_context(|| format!("cannot write {}", self.path))
    }
}

/// Whole lines only, so that a secret is never cut in two.
fn copy_lines(reader: &mut BufReader<impl Read>, mut file: &File, secrets: &Secrets) -> io::Result<()> {
    let mut lines = Vec::new();
    while let available @ [_, ..] = reader.fill_buf()? {
        let length = available.len();
        lines.extend_from_slice(available);
        reader.consume(length);
        let last_of = |a: u8, b: u8| memchr::memrchr2(a, b, &lines).map(|at| at + 1);
        let end = match last_of(b'\n', b'\r') {
            Some(end) => end,
            None if lines.len() as u64 >= LONGEST_LINE => last_of(b' ', b'\t').unwrap_or(lines.len()),
            None => continue,
        };
        file.write_all(&hidden(&lines[..end], secrets))?;
        lines.drain(..end);
    }
    if !lines.is_empty() {
        lines.push(b'\n');
    }
    file.write_all(&hidden(&lines, secrets))
}

/// Bytes that are not UTF-8, such as a compiler's messages in a code page, stay as they are.
fn hidden(bytes: &[u8], secrets: &Secrets) -> Vec<u8> {
    let mut shown = Vec::with_capacity(bytes.len());
    if let Ok(text) = str::from_utf8(bytes) {
        shown.extend_from_slice(secrets.hide(text).as_bytes());
        return shown;
    }
    for chunk in bytes.utf8_chunks() {
        shown.extend_from_slice(secrets.hide(chunk.valid()).as_bytes());
        shown.extend_from_slice(chunk.invalid());
    }
    shown
}

/// The lock tells other runs that the log is in use.
#[cfg(unix)]
fn create_in_use(path: &Utf8Path) -> io::Result<File> {
    let file = File::options().create(true).append(true).open(path)?;
    file.lock_shared()?;
    Ok(file)
}

/// A lock would keep readers out on Windows, so the file is opened in a way that forbids deleting it.
#[cfg(windows)]
fn create_in_use(path: &Utf8Path) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;
    const SHARE_READ_AND_WRITE: u32 = 3;
    File::options().create(true).append(true).share_mode(SHARE_READ_AND_WRITE).open(path)
}

fn remove_old_logs(dir: &Utf8Path) -> io::Result<()> {
    let entries = dir.read_dir_utf8()?.flatten();
    let mut logs: Vec<_> =
        entries.filter(|it| Log::is_own_file(it.file_name())).map(|it| it.into_path()).collect();
    logs.sort();
    for log in logs.iter().rev().skip(LOGS_KEPT) {
        if cfg!(windows) || File::open(log).is_ok_and(|file| file.try_lock().is_ok()) {
            // Another run may have got there first.
            let _ = std::fs::remove_file(log);
        }
    }
    Ok(())
}

/// Reads a growing file by whole lines.
pub struct Tail {
    reader: BufReader<fs_err::File>,
    partial: Vec<u8>,
}

impl Tail {
    pub(crate) fn new(path: &Utf8Path, offset: u64) -> Result<Self> {
        let mut file = fs_err::File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Self { reader: BufReader::with_capacity(1 << 16, file), partial: Vec::new() })
    }

    /// Visits the lines completed since the last call.
    pub fn drain(&mut self, mut visit: impl FnMut(&str)) -> Result<()> {
        while (&mut self.reader).take(LONGEST_LINE).read_until(b'\n', &mut self.partial)? > 0 {
            if self.partial.ends_with(b"\n") || self.partial.len() as u64 >= LONGEST_LINE {
                visit(String::from_utf8_lossy(&self.partial).trim_end_matches(['\r', '\n']));
                self.partial.clear();
                crate::interrupt::check()?;
            }
        }
        Ok(())
    }

    /// Visits all that is left, with a last line that has no line end.
    pub fn finish(mut self, mut visit: impl FnMut(&str)) -> Result<()> {
        self.drain(&mut visit)?;
        if !self.partial.is_empty() {
            visit(&String::from_utf8_lossy(&self.partial));
        }
        Ok(())
    }
}
