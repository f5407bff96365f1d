//! The object cache, kept by ccache.
//!
//! ccache does not wrap the compiler, because it misreads nvcc and takes every path for
//! part of the key. The compile runs as the project wrote it. ccache is shown a stand-in
//! for it, in which each include folder is a numbered link: so it compares the headers
//! that this build would read, wherever they are.

mod ccache;
mod depfile;
mod headers;
mod recipe;
#[cfg(test)]
mod tests;

use std::{fs, io, os::unix::fs::MetadataExt};

use camino::{Utf8Path, Utf8PathBuf};
pub(super) use ccache::{Trouble, answer_ccache};
use serde::{Deserialize, Serialize};

use super::{Compiler, trial::Tried};
use crate::protocol::{Ccache, Compile};
use ccache::StandIn;
use headers::{Evidence, Folders};
use recipe::Recipe;

/// An object whose warnings are longer than this is not stored.
const MOST_WARNINGS: u64 = 4 << 20;

/// Stored beside each object.
#[derive(Serialize, Deserialize)]
struct Note {
    evidence: Evidence,
    stdout: String,
    stderr: String,
}

/// One compile's place in the cache.
pub(super) struct Entry {
    recipe: Recipe,
    stand_in: StandIn,
    source: Utf8PathBuf,
    output: Utf8PathBuf,
    /// Where the compiler lists what it read.
    own_depfile: Utf8PathBuf,
    is_usable: bool,
}

impl Entry {
    /// None for a command whose inputs or outputs cannot all be known.
    pub(super) fn of(
        compiler: &Compiler,
        compile: &Compile,
        name: &str,
        ccache: Ccache,
        scratch: &Utf8Path,
    ) -> Option<Self> {
        let (source, output) = (compile.source.clone()?, compile.output.clone()?);
        if output.exists() && !output.is_file() {
            return None;
        }
        let recipe = Recipe::of(compiler, name, &ccache)?;
        let stand_in =
            StandIn::lay_out(ccache, compiler.executable, &recipe, source.file_name()?, scratch).ok()?;
        Some(Self { recipe, stand_in, source, output, own_depfile: scratch.join("read.d"), is_usable: true })
    }

    /// The project's arguments, with its dependency options replaced by ones that list every header.
    pub(super) fn arguments(&self) -> Vec<String> {
        [&self.recipe.args[..], &["-MD", "-MF", self.own_depfile.as_str()].map(String::from)].concat()
    }

    /// Writes the compile's outputs from the cache, if they are there and still right.
    pub(super) fn restore(&mut self, complain: &impl Fn(Trouble)) -> bool {
        let (note, trouble) = self.stand_in.look_up();
        if let Some(trouble) = trouble {
            self.is_usable = trouble.is_remote;
            complain(trouble);
        }
        note.and_then(|note| self.accept(serde_json::from_slice(&note).ok()?)).is_some()
    }

    fn accept(&self, note: Note) -> Option<()> {
        let files = Folders::new(&self.recipe).confirm(&note.evidence)?;
        let staged = tempfile::Builder::new().prefix(".gpuwheel-").tempfile_in(self.output.parent()?).ok()?;
        fs::copy(self.stand_in.object(), staged.path()).ok()?;
        self.write_depfile(&files).ok()?;
        staged.persist(&self.output).ok()?;
        print!("{}", note.stdout);
        eprint!("{}", note.stderr);
        Some(())
    }

    /// Finishes a compile that succeeded. Only the project's own dependency file can fail it.
    pub(super) fn keep(&mut self, tried: &Tried, complain: &impl Fn(Trouble)) -> io::Result<()> {
        let listed =
            depfile::read(&String::from_utf8_lossy(&fs::read(&self.own_depfile).unwrap_or_default()));
        self.write_depfile(&listed)?;
        if let Some(trouble) = self.store(&listed, tried) {
            complain(trouble);
        }
        Ok(())
    }

    fn store(&mut self, files: &[Utf8PathBuf], tried: &Tried) -> Option<Trouble> {
        let changed_at = |it: &fs::Metadata| (it.ctime(), it.ctime_nsec());
        let is_as_compiled = |path: &Utf8PathBuf| {
            path.metadata().is_ok_and(|it| changed_at(&it) <= changed_at(&tried.start_mark))
        };
        if !self.is_usable || !files.iter().any(|path| path.file_name() == self.source.file_name()) {
            return None;
        }
        let evidence = Folders::new(&self.recipe).examine(files)?;
        let text = |path: &Utf8Path| {
            let bytes = (path.metadata().ok()?.len() <= MOST_WARNINGS).then(|| fs::read(path))?.ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let note = Note { evidence, stdout: text(&tried.stdout)?, stderr: text(&tried.stderr)? };
        // ccache watches for edits from its own start on, so this is the last thing before it.
        files.iter().all(is_as_compiled).then_some(())?;
        self.stand_in.store(&self.output, note.evidence.hashed(), &serde_json::to_vec(&note).ok()?)
    }

    fn write_depfile(&self, files: &[Utf8PathBuf]) -> io::Result<()> {
        // With no file at all, a build system compiles again; with an empty one it never would.
        self.recipe
            .depfile
            .as_ref()
            .filter(|_| !files.is_empty())
            .map_or(Ok(()), |wish| fs::write(&wish.path, wish.text(files)))
    }
}
