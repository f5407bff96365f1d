//! Tells the machine's other gpuwheel builds what this one has promised, and hears the same.
//!
//! Each build keeps rewriting a file in a folder that all builds share, whatever their
//! caches and temporary folders. The name gives its age, and the content a number of bytes, or 0 when idle.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    io::{Read, Seek, Write},
    path::PathBuf,
    time::UNIX_EPOCH,
};

use gpuwheel_schedule::Neighbours;
use tempfile::NamedTempFile;

const NAME_START: &str = "gpuwheel-build-";
const NAME_END: &str = ".claim";
/// Seconds between two listings of the folder.
const LISTING_LASTS: f64 = 2.0;
/// A build counts as compiling for this long after it last did.
const PAUSE: f64 = 3.0;
/// A file that has not been written for this long was left by a build that was killed.
const ABANDONED: f64 = 24.0 * 3600.0;

pub(super) struct Noticeboard {
    /// Without one, others cannot see us, and are still seen.
    own: Option<NamedTempFile>,
    others: Vec<PathBuf>,
    listed_at: f64,
    compiled_at: f64,
}

impl Noticeboard {
    pub(super) fn join() -> Self {
        let start = format!("{NAME_START}{:015}-", UNIX_EPOCH.elapsed().unwrap_or_default().as_millis());
        let own = folders().into_iter().find_map(|dir| {
            let mut file =
                crate::whole::readable_by_all().prefix(&start).suffix(NAME_END).tempfile_in(dir).ok()?;
            // A full volume may still allow an empty file.
            file.write_all(&0_u64.to_le_bytes()).ok().map(|()| file)
        });
        Self { own, others: Vec::new(), listed_at: f64::MIN, compiled_at: f64::MIN }
    }

    pub(super) fn exchange(&mut self, now: f64, is_compiling: bool, promised_bytes: u64) -> Neighbours {
        if is_compiling {
            self.compiled_at = now;
        }
        let own = self.own.as_ref();
        let claim = if now - self.compiled_at < PAUSE { promised_bytes.max(1) } else { 0 };
        if let Some(mut file) = own.map(NamedTempFile::as_file) {
            let _ = file.rewind().and_then(|()| file.write_all(&claim.to_le_bytes()));
        }
        if now - self.listed_at >= LISTING_LASTS {
            (self.others, self.listed_at) = (list(), now);
            self.others.retain(|path| own.is_none_or(|own| own.path().file_name() != path.file_name()));
        }
        let mut neighbours = Neighbours::default();
        for (path, bytes) in self.others.iter().filter_map(|path| Some((path, claim_in(path)?))) {
            neighbours.count += 1;
            neighbours.promised_bytes = neighbours.promised_bytes.saturating_add(bytes).min(1 << 60);
            neighbours.has_senior |= own.is_none_or(|own| own.path().file_name() > path.file_name());
        }
        neighbours
    }
}

/// A build writes to the first that it can, and reads them all.
fn folders() -> Vec<PathBuf> {
    let mut folders = match env::var_os("LOCALAPPDATA") {
        Some(dir) if cfg!(windows) => vec![PathBuf::from(dir).join("Temp")],
        _ => vec!["/tmp".into(), "/dev/shm".into()],
    };
    folders.push(env::temp_dir());
    folders
}

fn list() -> Vec<PathBuf> {
    let is_claim = |entry: &fs::DirEntry| {
        entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.starts_with(NAME_START) && name.ends_with(NAME_END))
            && entry.file_type().is_ok_and(|kind| kind.is_file())
    };
    let entries = folders().into_iter().flat_map(fs::read_dir).flatten().flatten();
    // The temporary folder is usually one of the others too.
    let claims: BTreeMap<_, _> = entries.filter(is_claim).map(|it| (it.file_name(), it.path())).collect();
    claims.into_values().collect()
}

fn claim_in(path: &PathBuf) -> Option<u64> {
    let (mut file, mut bytes) = (File::open(path).ok()?, [0; 8]);
    let age = file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default().as_secs_f64();
    if age > ABANDONED {
        let _ = fs::remove_file(path);
    }
    file.read_exact(&mut bytes).ok()?;
    // A build that has been suspended takes no more memory, and gives none back.
    Some(u64::from_le_bytes(bytes)).filter(|bytes| *bytes > 0 && age < PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_seen_in_every_folder_where_a_build_may_write_it() {
        // Real builds on this machine add their own claims, which are far smaller.
        const CLAIM: u64 = 1 << 50;
        for dir in folders().into_iter().filter(|dir| dir.is_dir()) {
            let mut other =
                tempfile::Builder::new().prefix(NAME_START).suffix(NAME_END).tempfile_in(&dir).unwrap();
            other.write_all(&CLAIM.to_le_bytes()).unwrap();
            let seen = Noticeboard::join().exchange(0.0, false, 0).promised_bytes;
            assert!((CLAIM..2 * CLAIM).contains(&seen), "{seen} in {}", dir.display());
        }
    }
}
