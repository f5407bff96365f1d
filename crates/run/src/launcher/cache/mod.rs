//! The object cache, kept by ccache or, on Windows, by a store of our own.
//!
//! ccache does not wrap the compiler, because it misreads nvcc and takes every path for
//! part of the key. The compile runs as the project wrote it. Either keeper is told the files
//! that it read by numbered include folders: so it compares the headers that this build
//! would read, wherever they are.

mod built_in;
mod ccache;
mod depfile;
mod directives;
mod headers;
mod includes;
mod last_compile;
mod passes;
mod reason;
mod recipe;
#[cfg(test)]
mod tests;

use std::{
    fs,
    io::{self, Write},
};

use camino::{Utf8Path, Utf8PathBuf};
pub(super) use ccache::{Trouble, answer_ccache};
use serde::{Deserialize, Serialize};

use super::{Compiler, trial::Tried};
use crate::protocol::{Compile, ObjectStore};
use built_in::BuiltIn;
use ccache::StandIn;
use headers::{Evidence, Folders};
use last_compile::LastCompile;
use reason::{Reason, because};
use recipe::{Listing, Recipe};

/// An object whose warnings are longer than this is not stored.
const MOST_WARNINGS: u64 = 4 << 20;

/// Stored beside each object.
#[derive(Serialize, Deserialize)]
struct Note {
    evidence: Evidence,
    stdout: String,
    stderr: String,
    /// What begins each of cl's notes of a header.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    include_note: Vec<u8>,
}

enum Keeper {
    Ccache(Box<StandIn>),
    BuiltIn(BuiltIn),
}

/// One compile's place in the cache.
pub(super) struct Entry {
    recipe: Recipe,
    keeper: Keeper,
    last_compile: LastCompile,
    source: Utf8PathBuf,
    output: Utf8PathBuf,
    /// Where the compiler lists what it read.
    own_listing: Utf8PathBuf,
    is_usable: bool,
}

impl Entry {
    /// It fails for a command whose inputs or outputs cannot all be known.
    pub(super) fn of(
        compiler: &Compiler,
        compile: &Compile,
        name: &str,
        store: ObjectStore,
        scratch: &Utf8Path,
    ) -> Result<Self, Reason> {
        let recipe = Recipe::of(compiler, name, &store)?;
        let (source, output) =
            compile.source.clone().zip(compile.output.clone()).ok_or("it names no output")?;
        if output.exists() && !output.is_file() {
            return because(format!("its output, {output}, is not an ordinary file"));
        }
        let last_compile = LastCompile::of(&store, name);
        let keeper = match store.ccache.clone() {
            Some(program) => {
                let file_name = source.file_name().unwrap_or_default();
                Keeper::Ccache(
                    StandIn::lay_out(program, store, compiler.executable, &recipe, file_name, scratch)?
                        .into(),
                )
            }
            None => Keeper::BuiltIn(BuiltIn::open(&store.dir, &recipe, &source, scratch)?),
        };
        Ok(Self {
            recipe,
            keeper,
            last_compile,
            source,
            output,
            own_listing: scratch.join("read.d"),
            is_usable: true,
        })
    }

    /// The project's arguments, with options that list every header.
    pub(super) fn arguments(&self) -> Vec<String> {
        let options = match self.recipe.listing {
            Listing::Rule(_) | Listing::Passes(_) => &["-MD", "-MF"][..],
            Listing::Msvc { .. } => &["/sourceDependencies"],
        };
        let own = options.iter().copied().chain([self.own_listing.as_str()]).map(String::from);
        let mut args = self.recipe.args.iter().cloned().chain(own).collect();
        if matches!(self.recipe.listing, Listing::Passes(_)) {
            passes::ask_for_headers(&mut args, &self.own_listing);
        }
        args
    }

    /// Writes the compile's outputs from the cache, if they are there and still right.
    pub(super) fn restore(&mut self, complain: &impl Fn(Trouble)) -> Result<(), Reason> {
        let ((note, trouble), object) = match &mut self.keeper {
            Keeper::Ccache(stand_in) => (stand_in.look_up(), stand_in.object()),
            Keeper::BuiltIn(store) => ((store.look_up(), None), store.object()),
        };
        if let Some(trouble) = trouble {
            self.is_usable = trouble.is_remote;
            complain(trouble);
        }
        let Some(note) = note else { return Err(self.last_compile.what_changed(&self.recipe)) };
        self.accept(serde_json::from_slice(&note).map_err(|_| "its entry in the cache is damaged")?, &object)
    }

    fn accept(&self, note: Note, object: &Utf8Path) -> Result<(), Reason> {
        let files = Folders::new(&self.recipe).confirm(&note.evidence)?;
        let staged =
            tempfile::Builder::new().prefix(".gpuwheel-").tempfile_in(self.output.with_file_name(""))?;
        let staged = staged.into_temp_path();
        fs::copy(object, &staged)?;
        self.write_depfile(&files)?;
        staged.persist(&self.output).map_err(|refused| refused.error)?;
        let headers = if note.include_note.is_empty() { &[] } else { &files[..] };
        let _ = io::stdout()
            .write_all(&[note.stdout.into_bytes(), includes::notes(&note.include_note, headers)].concat());
        eprint!("{}", note.stderr);
        Ok(())
    }

    /// Finishes a compile that succeeded. Only the project's own dependency file can fail it.
    /// The inner result says whether the object was stored.
    pub(super) fn keep(
        &mut self,
        tried: &Tried,
        complain: &impl Fn(Trouble),
    ) -> io::Result<Result<(), Reason>> {
        let content = fs::read(&self.own_listing).unwrap_or_default();
        let mut listed = match self.recipe.listing {
            Listing::Rule(_) | Listing::Passes(_) => depfile::read(&String::from_utf8_lossy(&content)),
            Listing::Msvc { .. } => includes::read(&content).unwrap_or_default(),
        };
        if matches!(self.recipe.listing, Listing::Passes(_)) {
            passes::add_headers(&mut listed, &self.own_listing);
        }
        self.write_depfile(&listed)?;
        Ok(self.store(&listed, tried).map(|trouble| trouble.into_iter().for_each(complain)))
    }

    fn store(&mut self, listed: &[Utf8PathBuf], tried: &Tried) -> Result<Option<Trouble>, Reason> {
        let files: Vec<_> = listed.iter().map(|path| headers::comparable(path)).collect();
        if !self.is_usable {
            return because("the cache has failed");
        }
        if !files.iter().any(|path| path.file_name() == self.source.file_name()) {
            return because("the compiler did not list the files that it read");
        }
        let contents: Vec<_> = files.iter().map(fs_err::read).collect::<Result<_, _>>()?;
        let evidence = Folders::new(&self.recipe).examine(&files, &contents)?;
        if cfg!(windows) && !evidence.follows(listed) {
            return because("one of its headers is reached through a link");
        }
        let note = self.note(evidence, listed, tried)?;
        let stored_note = serde_json::to_vec(&note).map_err(io::Error::from)?;
        let check_unchanged = || {
            let is_unchanged = |path: &Utf8Path| {
                path.metadata().is_ok_and(|it| changed_at(&it) <= changed_at(&tried.start_mark))
            };
            match files.iter().find(|path| !is_unchanged(path)) {
                Some(path) => because(format!("{path} changed during the compile")),
                None => Ok(()),
            }
        };
        // ccache watches for edits from its own start on, so this is the last thing before it.
        check_unchanged()?;
        let read = note.evidence.hashed();
        let trouble = match &mut self.keeper {
            Keeper::Ccache(stand_in) => stand_in.store(&self.output, read, &stored_note),
            Keeper::BuiltIn(store) => {
                let stored =
                    store.store(&self.output, read.map(String::from).collect(), &stored_note, || {
                        check_unchanged().is_ok()
                    });
                stored.err().map(|error| Trouble { is_remote: false, problem: error.to_string() })
            }
        };
        self.last_compile.write(&self.recipe, note.evidence.files().zip(contents.iter().map(Vec::as_slice)));
        Ok(trouble)
    }

    fn note(&self, evidence: Evidence, listed: &[Utf8PathBuf], tried: &Tried) -> Result<Note, Reason> {
        let messages = |path: &Utf8Path| match path.metadata()?.len() {
            ..=MOST_WARNINGS => Ok(fs::read(path)?),
            _ => because("its warnings are too long to store"),
        };
        let (include_note, stdout) = match self.recipe.listing {
            Listing::Msvc { shows_includes: true } if listed.len() > 1 => {
                includes::take_notes(&messages(&tried.stdout)?, &listed[1..])
                    .ok_or("cl's notes of its headers cannot be read")?
            }
            _ => (Vec::new(), messages(&tried.stdout)?),
        };
        let [stdout, stderr] =
            [stdout, messages(&tried.stderr)?].map(|it| String::from_utf8_lossy(&it).into_owned());
        Ok(Note { evidence, stdout, stderr, include_note })
    }

    fn write_depfile(&self, files: &[Utf8PathBuf]) -> io::Result<()> {
        match &self.recipe.listing {
            // With no file at all, a build system compiles again; with an empty one it never would.
            Listing::Rule(Some(wish)) | Listing::Passes(Some(wish)) if !files.is_empty() => {
                fs::write(&wish.path, wish.text(files))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(unix)]
fn changed_at(metadata: &fs::Metadata) -> impl PartialOrd + use<> {
    use std::os::unix::fs::MetadataExt;
    (metadata.ctime(), metadata.ctime_nsec())
}

/// A copied file keeps its old date, but is newly created.
#[cfg(windows)]
fn changed_at(metadata: &fs::Metadata) -> impl PartialOrd + use<> {
    metadata.modified().ok().max(metadata.created().ok())
}
