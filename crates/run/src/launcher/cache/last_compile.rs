//! What a source was last compiled from. It serves only to say why the source is compiled again.

use std::{collections::HashSet, fs};

use camino::Utf8PathBuf;
use gpuwheel_model::{digest, fingerprint, text};

use super::{headers::located, reason::Reason, recipe::Recipe};
use crate::{objects::LAST_COMPILES_FOLDER, protocol::ObjectStore, write_whole};

const OPTIONS_SHOWN: usize = 3;

/// A file with one line of the options' digests, and then a digest and a name for each file that was read.
/// Options are kept as digests, because they may hold secrets.
pub(super) struct LastCompile(Utf8PathBuf);

impl LastCompile {
    pub(super) fn of(store: &ObjectStore, source_name: &str) -> Self {
        Self(store.dir.join(LAST_COMPILES_FOLDER).join(fingerprint(&(&store.project_id, source_name))))
    }

    /// Losing it costs only an explanation.
    pub(super) fn write<'a>(&self, recipe: &Recipe, files: impl Iterator<Item = (&'a str, &'a [u8])>) {
        let mut content = text::join(recipe.words.iter().map(|word| short_digest(word.as_bytes())), " ");
        for (name, bytes) in files {
            content += &format!("\n{} {name}", short_digest(bytes));
        }
        let _ = write_whole(&self.0, content.as_bytes());
    }

    pub(super) fn what_changed(&self, recipe: &Recipe) -> Reason {
        let Ok(content) = fs::read_to_string(&self.0) else {
            return "the cache has no object of it yet".into();
        };
        let mut lines = content.lines();
        let before: Vec<_> = lines.next().unwrap_or_default().split(' ').collect();
        let now: Vec<_> = recipe.words.iter().map(|word| short_digest(word.as_bytes())).collect();
        if before.get(..Recipe::COMPILER_WORDS).is_none_or(|words| *words != now[..Recipe::COMPILER_WORDS]) {
            return "the compiler has changed".into();
        }
        if before != now {
            let known: HashSet<_> = before.into_iter().collect();
            let new = recipe.words.iter().zip(&now).filter(|(_, digest)| !known.contains(digest.as_str()));
            // The others stand for include folders and for the CPU.
            let options =
                new.map(|(word, _)| word).filter(|word| !word.starts_with('<') && !word.contains('\n'));
            return match text::join(options.take(OPTIONS_SHOWN), " ") {
                options if options.is_empty() => {
                    "its options, variables or include folders have changed".into()
                }
                options => format!("these options or variables are new: {options}").into(),
            };
        }
        for (digest, name) in lines.filter_map(|line| line.split_once(' ')) {
            let Some(path) = located(name, &recipe.folders) else { continue };
            match fs::read(&path) {
                Ok(bytes) if short_digest(&bytes) == digest => {}
                Ok(_) => return format!("{path} has changed").into(),
                Err(_) => return format!("{path} is gone").into(),
            }
        }
        "its object is no longer in the cache, or depends on the date".into()
    }
}

fn short_digest(bytes: &[u8]) -> String {
    digest::of_bytes(bytes)[..8].to_owned()
}
