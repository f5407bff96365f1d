//! A store of objects that needs no other program and no links.
//!
//! A folder stands for a recipe and its source. Each file in it is one object, named after a digest
//! of the headers that it was made from: a line that lists them, a line with the note, then the object.

use std::{
    cmp::Reverse,
    collections::HashMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    time::{SystemTime, UNIX_EPOCH},
};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::digest;
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::{headers::located, recipe::Recipe};
use crate::objects::BUILT_IN_FOLDER;

/// Variants beyond the most recently used are left to be trimmed.
const MOST_TRIED: usize = 16;

#[derive(Serialize, Deserialize)]
struct Head {
    read: Vec<String>,
    object_digest: String,
}

pub(super) struct BuiltIn {
    dir: Utf8PathBuf,
    folders: Vec<Utf8PathBuf>,
    /// Where a hit is put.
    object: Utf8PathBuf,
}

impl BuiltIn {
    pub(super) fn open(
        root: &Utf8Path,
        recipe: &Recipe,
        source: &Utf8Path,
        scratch: &Utf8Path,
    ) -> io::Result<Self> {
        let name = digest::of_bytes((digest::of_file(source)? + &recipe.key).as_bytes());
        let dir = root.join(BUILT_IN_FOLDER).join(&name[..32]);
        Ok(Self { dir, folders: recipe.folders.clone(), object: scratch.join("object") })
    }

    pub(super) fn object(&self) -> Utf8PathBuf {
        self.object.clone()
    }

    /// The note that was stored with the object, on a hit.
    pub(super) fn look_up(&self) -> Option<Vec<u8>> {
        let mut variants: Vec<_> = self.dir.read_dir_utf8().ok()?.flatten().collect();
        variants.sort_by_cached_key(|it| Reverse(it.metadata().and_then(|it| it.modified()).ok()));
        let mut known = HashMap::new();
        variants.iter().take(MOST_TRIED).find_map(|variant| {
            let mut file = BufReader::new(File::open(variant.path()).ok()?);
            let mut line = || {
                let mut line = Vec::new();
                file.read_until(b'\n', &mut line).ok().map(|_| line)
            };
            let (head, note): (Head, _) = (serde_json::from_slice(&line()?).ok()?, line()?);
            (self.name_for(&head.read, &mut known)? == variant.file_name()).then_some(())?;
            io::copy(&mut file, &mut File::create(&self.object).ok()?).ok()?;
            (digest::of_file(&self.object).ok()? == head.object_digest).then_some(())?;
            // Trimming goes by this date.
            let _ = File::options()
                .write(true)
                .open(variant.path())
                .and_then(|it| it.set_modified(SystemTime::now()));
            Some(note)
        })
    }

    /// `is_as_compiled` is asked once the headers have been read, so an edit cannot slip in between.
    pub(super) fn store(
        &self,
        object: &Utf8Path,
        read: Vec<String>,
        note: &[u8],
        is_as_compiled: impl Fn() -> bool,
    ) -> io::Result<()> {
        let Some(name) = self.name_for(&read, &mut HashMap::new()).filter(|_| is_as_compiled()) else {
            return Ok(());
        };
        fs::create_dir_all(&self.dir)?;
        let mut staged = tempfile::NamedTempFile::new_in(&self.dir)?;
        let head = serde_json::to_vec(&Head { read, object_digest: digest::of_file(object)? })?;
        staged.write_all(&[&head[..], b"\n", note, b"\n"].concat())?;
        io::copy(&mut File::open(object)?, staged.as_file_mut())?;
        // Another build may be reading the same object, and then it is there already.
        drop(staged.persist(self.dir.join(name)));
        Ok(())
    }

    /// None when a file is missing, or may make the object differ from one moment to the next.
    fn name_for(&self, read: &[String], known: &mut HashMap<String, Option<String>>) -> Option<String> {
        let mut listing = String::new();
        for name in read {
            let digest = known.entry(name.clone()).or_insert_with(|| {
                let content = fs::read(located(name, &self.folders)?).ok()?;
                let has = |mark: &str| memmem::find(&content, mark.as_bytes()).is_some();
                let hour = if has("__DATE__") { UNIX_EPOCH.elapsed().ok()?.as_secs() / 3600 } else { 0 };
                (!has("__TIME__") && !has("__TIMESTAMP__"))
                    .then(|| format!("{} {hour}", digest::of_bytes(&content)))
            });
            listing += &format!("{name} {}\n", digest.as_ref()?);
        }
        Some(digest::of_bytes(listing.as_bytes())[..32].to_owned())
    }
}
