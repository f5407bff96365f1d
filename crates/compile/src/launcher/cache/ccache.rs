//! A cache backend that stores objects in ccache, by showing it a fake compile.
//!
//! The fake compile runs in a scratch folder like this:
//!
//! ```text
//! key.txt             the cache key, which ccache hashes as an extra file
//! 0, 1, 2, ...        symbolic links to the compile's numbered folders
//! staged/object.o     the real compile's object, if there is one to store
//! staged/object.d     the files that it read, as paths through the numbered links
//! staged/note.json    the object's metadata
//! ```
//!
//! On a miss, ccache runs its "compiler", which is this program. That only moves the staged files into
//! place and prints the metadata, which ccache stores as the compiler's output. During a lookup nothing
//! is staged, so the fake compiler fails with a special exit code.

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_dir as symlink;
use std::{
    env, fs,
    io::{self, Write},
    process::{Command, Output, Stdio},
};

use camino::{Utf8Path, Utf8PathBuf};

use super::{CacheError, CachedObject, depfile, key::CacheKey, portable_path::SOURCE_DIR_NUMBER};
use crate::{launcher::EXIT_SUCCESS, object_store::ObjectStore};

/// When this environment variable is set, this program acts as the fake compiler.
const FAKE_COMPILER_VARIABLE: &str = "GPUWHEEL_LAUNCHER_FAKE_COMPILER";
/// The fake compiler's exit code when nothing is staged.
const EXIT_NOTHING_STAGED: i32 = 86;

const KEY_FILE: &str = "key.txt";
const STAGING_DIR: &str = "staged";
const OBJECT_FILE: &str = "object.o";
const DEPFILE: &str = "object.d";
const METADATA_FILE: &str = "note.json";
/// ccache lists the counters that a run has increased in this file, one on each line.
const STATISTICS_FILE: &str = "statistics.txt";

/// Acts as the fake compiler and returns its exit code, if ccache started this process for that.
pub(crate) fn run_if_fake_compiler() -> Option<i32> {
    env::var_os(FAKE_COMPILER_VARIABLE)?;
    match deliver_staged_files() {
        Ok(()) => Some(EXIT_SUCCESS),
        Err(_) => Some(EXIT_NOTHING_STAGED),
    }
}

fn deliver_staged_files() -> io::Result<()> {
    let staging_dir = Utf8Path::new(STAGING_DIR);
    for name in [OBJECT_FILE, DEPFILE] {
        fs::rename(staging_dir.join(name), name)?;
    }
    io::stdout().write_all(&fs::read(staging_dir.join(METADATA_FILE))?)
}

/// The fake compile that represents one real compile to ccache.
pub(super) struct CcacheBackend {
    ccache: Utf8PathBuf,
    store: ObjectStore,
    /// This launcher's executable, which ccache runs as its compiler.
    fake_compiler: Utf8PathBuf,
    /// The source's portable path, which leads to it from `work_dir`.
    source: String,
    /// The folder that ccache runs in.
    work_dir: Utf8PathBuf,
}

impl CcacheBackend {
    /// Creates the fake compile's folder inside `scratch_dir`.
    pub(super) fn new(
        ccache: Utf8PathBuf,
        store: ObjectStore,
        launcher: &Utf8Path,
        key: &CacheKey,
        source: &Utf8Path,
        scratch_dir: &Utf8Path,
    ) -> io::Result<Self> {
        let work_dir = scratch_dir.join("fake-compile");
        fs::create_dir_all(work_dir.join(STAGING_DIR))?;
        fs::write(work_dir.join(KEY_FILE), &key.text)?;
        for (number, dir) in key.numbered_dirs.iter().enumerate() {
            symlink(dir, work_dir.join(number.to_string()))?;
        }

        let source = format!("{SOURCE_DIR_NUMBER}/{}", source.file_name().unwrap_or_default());
        Ok(Self { ccache, store, fake_compiler: launcher.to_owned(), source, work_dir })
    }

    /// Returns the cached object, if there is one. `on_error` may be called even on a hit, because the
    /// local cache can answer when the remote storage has failed.
    pub(super) fn look_up(&mut self, on_error: impl FnOnce(CacheError)) -> Option<CachedObject> {
        let output = match self.run(self.command()) {
            Ok(output) => output,
            Err(error) => {
                on_error(error);
                return None;
            }
        };
        if let Err(error) = self.check_remote_storage() {
            on_error(error);
        }

        if !output.status.success() {
            return None;
        }
        Some(CachedObject { path: self.work_dir.join(OBJECT_FILE), metadata_json: output.stdout })
    }

    /// Stores `object` with its metadata. `files_read` are portable paths.
    pub(super) fn store<'a>(
        &mut self,
        object: &Utf8Path,
        files_read: impl Iterator<Item = &'a str>,
        metadata_json: &[u8],
    ) -> Result<(), CacheError> {
        // A failure to write scratch files loses this one object, but is no reason to give up the cache.
        if self.stage(object, files_read, metadata_json).is_err() {
            return Ok(());
        }

        // ccache may hold an entry that it found but that the header check rejected, which must be replaced.
        let mut command = self.command();
        command.env("CCACHE_RECACHE", "1");
        self.run(command)?;
        self.check_remote_storage()
    }

    /// Puts the files that the fake compiler will deliver into the staging folder.
    fn stage<'a>(
        &self,
        object: &Utf8Path,
        files_read: impl Iterator<Item = &'a str>,
        metadata_json: &[u8],
    ) -> io::Result<()> {
        let mut dependencies = vec![self.source.as_str()];
        for path in files_read {
            dependencies.push(path);
        }

        let staging_dir = self.work_dir.join(STAGING_DIR);
        fs::write(staging_dir.join(DEPFILE), depfile::format_rule(OBJECT_FILE, dependencies))?;
        fs::write(staging_dir.join(METADATA_FILE), metadata_json)?;
        symlink(object, staging_dir.join(OBJECT_FILE))
    }

    /// Returns the ccache command for the fake compile.
    fn command(&self) -> Command {
        let mut command = Command::new(&self.ccache);
        command.arg(&self.fake_compiler);
        command.args(["-x", "c", "-c", &self.source, "-o", OBJECT_FILE, "-MD", "-MF", DEPFILE]);
        command.current_dir(&self.work_dir).stdin(Stdio::null());

        // None of the user's own ccache settings may apply, because a sloppiness could cause wrong hits.
        command.env_clear().envs([
            (FAKE_COMPILER_VARIABLE, "1"),
            ("CCACHE_CONFIGPATH", "/dev/null"),
            ("CCACHE_DIR", self.store.dir.as_str()),
            ("CCACHE_TEMPDIR", self.store.temporary_dir.as_str()),
            ("CCACHE_MAXSIZE", &format!("{}Ki", self.store.max_bytes / 1024)),
            ("CCACHE_REMOTE_STORAGE", self.store.remote.as_deref().unwrap_or_default()),
            ("CCACHE_COMPILERTYPE", "gcc"),
            ("CCACHE_COMPILERCHECK", "none"),
            ("CCACHE_DEPEND", "1"),
            ("CCACHE_NOHASHDIR", "1"),
            ("CCACHE_EXTRAFILES", KEY_FILE),
            ("CCACHE_STATSLOG", STATISTICS_FILE),
            // Files from an archive may have any modification time. ccache still checks the inode's
            // change time.
            ("CCACHE_SLOPPINESS", "include_file_mtime"),
        ]);

        // For some kinds of remote storage, ccache runs a separate program that it finds on PATH.
        for name in ["PATH", "LD_LIBRARY_PATH"] {
            if let Some(value) = env::var_os(name) {
                command.env(name, value);
            }
        }
        command
    }

    /// Runs ccache. Both a hit and a miss are `Ok`; the exit status tells them apart.
    fn run(&mut self, mut command: Command) -> Result<Output, CacheError> {
        let output = command.output().map_err(|error| CacheError {
            is_remote: false,
            problem: format!("cannot run {}: {error}", self.ccache),
        })?;
        if output.status.success() || output.status.code() == Some(EXIT_NOTHING_STAGED) {
            return Ok(output);
        }

        // The remote storage is the likeliest cause. ccache's message is left out, because it would
        // quote the storage's settings, which may hold secrets.
        if self.store.remote.take().is_some() {
            return Err(CacheError { is_remote: true, problem: "ccache does not accept it".to_owned() });
        }
        let problem = match String::from_utf8_lossy(&output.stderr).lines().next() {
            Some(first_line) => first_line.to_owned(),
            None => format!("ccache ended with {}", output.status),
        };
        Err(CacheError { is_remote: false, problem })
    }

    /// Fails if ccache's statistics show a problem with the remote storage, and stops using that storage.
    fn check_remote_storage(&mut self) -> Result<(), CacheError> {
        let statistics = fs::read_to_string(self.work_dir.join(STATISTICS_FILE)).unwrap_or_default();
        let has_counter = |counter: &str| statistics.lines().any(|line| line == counter);
        let problem = if has_counter("remote_storage_error") {
            "it cannot be reached, or refuses us"
        } else if has_counter("remote_storage_timeout") {
            "it answers too slowly"
        } else {
            return Ok(());
        };

        // The file also holds the counters of earlier runs, but each problem is reported only once.
        match self.store.remote.take() {
            Some(_) => Err(CacheError { is_remote: true, problem: problem.to_owned() }),
            None => Ok(()),
        }
    }
}
