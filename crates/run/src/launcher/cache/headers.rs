//! Names the files that a compile read by their include folders, and proves later that
//! the same compile would find those files and no others.
//!
//! ccache compares their contents. It cannot see a header that has since appeared earlier
//! on the search path, or one that `__has_include` once failed to find. This can.

use std::collections::{BTreeSet, HashMap, HashSet};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Os, digest, fingerprint, paths::real_path};
use same_file::Handle;
use serde::{Deserialize, Serialize};

use super::{
    directives::{self, Tests},
    reason::{Reason, because},
    recipe::Recipe,
};

/// Searched by every compiler, so a newly installed package can change a compile.
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/local/include", "/usr/include"];

#[derive(Serialize, Deserialize)]
pub(super) struct Evidence {
    /// For each file, its names: `3/a/b.h` in folder 3, or else an absolute path.
    read: Vec<Vec<String>>,
    /// Headers that any of the files tests for.
    tested: BTreeSet<String>,
    /// The folders of the files that look for a header beside themselves.
    beside: BTreeSet<String>,
    /// Which other files of all those names existed.
    rivals: BTreeSet<String>,
    /// A digest of the files that have a rival. ccache takes a header and its copy for the same,
    /// and may have compared the wrong one.
    contested: String,
    /// The folders' real paths, when a file was reached in a way that their numbers do not explain.
    pinned: Option<Vec<Utf8PathBuf>>,
}

impl Evidence {
    /// Whether each file has a name that the compiler's own path ends with. If not, [`comparable`] went
    /// through a link below an include folder, and that link could be pointed elsewhere unseen.
    pub(super) fn follows(&self, listed: &[Utf8PathBuf]) -> bool {
        self.read.iter().zip(listed).all(|(names, path)| {
            let path =
                camino::absolute_utf8(path).map(|it| Os::THIS.slashed(it).to_lowercase()).unwrap_or_default();
            let is_ending =
                |name: &String| name.find('/').is_some_and(|at| path.ends_with(&name[at..].to_lowercase()));
            names.iter().any(is_ending) || path.contains('~') && Utf8Path::new(&names[0]).is_absolute()
        })
    }

    /// One name for each file, in the compiler's order.
    pub(super) fn files(&self) -> impl Iterator<Item = &str> {
        self.read.iter().map(|names| names[0].as_str())
    }

    /// What ccache must compare.
    pub(super) fn hashed(&self) -> impl Iterator<Item = &str> {
        self.read.iter().flatten().map(String::as_str)
    }
}

pub(super) struct Folders<'a> {
    numbered: &'a [Utf8PathBuf],
    spellings: &'a [Utf8PathBuf],
    options: &'a [String],
    listings: HashMap<Utf8PathBuf, HashSet<String>>,
}

impl<'a> Folders<'a> {
    pub(super) fn new(recipe: &'a Recipe) -> Self {
        Self {
            numbered: &recipe.folders,
            spellings: &recipe.spellings,
            options: &recipe.words,
            listings: HashMap::new(),
        }
    }

    /// `contents` are those of `files`. It fails when they do not tell all that the compile read.
    pub(super) fn examine(
        &mut self,
        files: &[Utf8PathBuf],
        contents: &[Vec<u8>],
    ) -> Result<Evidence, Reason> {
        let read =
            files.iter().map(|file| self.names_of(file).ok_or_else(|| format!("{file} cannot be opened")));
        let read: Vec<_> = read.collect::<Result<_, _>>()?;
        let sources = files.iter().map(|file| file.as_str()).zip(contents.iter().map(Vec::as_slice));
        for (name, content) in sources.chain(self.options.iter().map(|word| ("an option", word.as_bytes()))) {
            if let Some(directive) = directives::assembler_include(content) {
                return because(format!("{name} has the assembler read a file with `{directive}`"));
            }
            if directives::uses_the_time(content) {
                return because(format!("{name} uses `__TIME__`"));
            }
        }
        let Tests { names: tested, askers, .. } = Tests::find(contents, self.options)?;
        let mut beside = BTreeSet::new();
        for (index, (names, content)) in read.iter().zip(contents).enumerate() {
            // cl also looks beside every file that led to the one with the `#include`.
            if cfg!(windows) || askers.contains(&index) || directives::includes_from_beside(content) {
                beside.extend(names[0].rsplit_once('/').map(|(folder, _)| folder.to_owned()));
            }
        }
        let is_unexplained =
            |names: &Vec<String>| Utf8Path::new(&names[0]).is_absolute() && !is_the_compilers(&names[0]);
        let pinned = read.iter().any(is_unexplained).then(|| self.numbered.to_vec());
        let mut evidence =
            Evidence { read, tested, beside, pinned, rivals: BTreeSet::new(), contested: String::new() };
        evidence.rivals = self.rivals(&evidence)?;
        evidence.contested = self.contested(&evidence);
        Ok(evidence)
    }

    /// The files that the compile would read here, if the evidence still holds.
    pub(super) fn confirm(&mut self, evidence: &Evidence) -> Result<Vec<Utf8PathBuf>, Reason> {
        if evidence.pinned.as_ref().is_some_and(|folders| folders != self.numbered) {
            return because("it includes a file from outside its include folders, and those have moved");
        }
        let rivals = self.rivals(evidence)?;
        if let Some(rival) = rivals.symmetric_difference(&evidence.rivals).next() {
            let path = self.path_of(rival).unwrap_or_default();
            let change = if rivals.contains(rival) { "is new" } else { "is gone" };
            return because(format!("{path} {change}, and an `#include` or `__has_include` may look for it"));
        }
        if self.contested(evidence) != evidence.contested {
            return because("one of two headers with the same name has changed");
        }
        let files: Option<_> = evidence.hashed().map(|name| located(name, self.spellings)).collect();
        Ok(files.ok_or("its entry in the cache is damaged")?)
    }

    fn contested(&self, evidence: &Evidence) -> String {
        let names: HashSet<_> = evidence.rivals.iter().filter_map(|rival| endings(rival).next()).collect();
        let files =
            evidence.files().filter(|file| endings(file).next().is_some_and(|name| names.contains(name)));
        let digests = files.map(|name| digest::of_file(&self.path_of(name)?).ok());
        fingerprint(&digests.collect::<Vec<_>>())
    }

    /// Every way to reach `file` from an include folder.
    fn names_of(&mut self, file: &Utf8Path) -> Option<Vec<String>> {
        let identity = |path: &Utf8Path| Handle::from_path(path).ok();
        let (own, mut names) = (identity(file)?, Vec::new());
        for ending in endings(file.as_str()).chain(file.is_relative().then_some(file.as_str())) {
            // A way through an environment or a build folder is an accident of this checkout.
            if !names.is_empty() && ["site-packages/", "gpuwheel-"].iter().any(|part| ending.contains(part)) {
                break;
            }
            for (number, folder) in self.numbered.iter().enumerate().skip(Recipe::SOURCE_FOLDER) {
                if self.may_hold(folder, ending) && identity(&folder.join(ending)).as_ref() == Some(&own) {
                    names.push(format!("{number}/{ending}"));
                }
            }
        }
        Some(if names.is_empty() { vec![Os::THIS.slashed(camino::absolute_utf8(file).ok()?)] } else { names })
    }

    /// It fails when a precompiled header is about, since that hides what it holds. cl uses one only when told to.
    fn rivals(&mut self, evidence: &Evidence) -> Result<BTreeSet<String>, Reason> {
        let tested = &evidence.tested;
        let own: HashSet<&str> = evidence.hashed().collect();
        let mut wanted: HashSet<&str> = own.iter().flat_map(|name| endings(name)).collect();
        wanted.extend(tested.iter().map(String::as_str));
        let system = SYSTEM_FOLDERS.map(str::to_owned).into_iter();
        let system = system.chain([format!("/usr/include/{}-linux-gnu", std::env::consts::ARCH)]);
        let mut places: BTreeSet<String> = system.filter(|_| cfg!(unix)).collect();
        places.extend((Recipe::SOURCE_FOLDER..self.numbered.len()).map(|number| number.to_string()));
        // A precompiled header would be beside one of the project's own.
        let local =
            evidence.files().filter(|name| self.path_of(name).is_some_and(|it| self.is_the_projects(&it)));
        places.extend(local.filter_map(|name| Some(name.rsplit_once('/')?.0.to_owned())));
        places.extend(evidence.beside.iter().cloned());

        let mut by_start = HashMap::<String, Vec<&str>>::new();
        wanted.into_iter().for_each(|name| by_start.entry(first_part(name)).or_default().push(name));
        let is_a_whole_path =
            |name: &&String| Utf8Path::new(name).is_absolute() && Utf8Path::new(name).is_file();
        let mut rivals: BTreeSet<_> = tested.iter().filter(is_a_whole_path).cloned().collect();
        for place in places {
            let folder = self.path_of(&format!("{place}/")).ok_or("its entry in the cache is damaged")?;
            let listing = self.listing(&folder);
            if cfg!(unix) && listing.iter().any(|name| name.ends_with(".gch") || name.ends_with(".pch")) {
                return because(format!("{folder} holds a precompiled header"));
            }
            // It is searched last, so a new header there matters only to a project that tests for it.
            let is_last = place == "/usr/include" && !evidence.beside.contains(&place);
            let matters = |name: &&str| !is_last || tested.contains(*name);
            for name in listing
                .iter()
                .filter_map(|entry| by_start.get(entry.as_str()))
                .flatten()
                .copied()
                .filter(matters)
            {
                let rival = format!("{place}/{name}");
                if !own.contains(rival.as_str()) && folder.join(name).is_file() {
                    rivals.insert(rival);
                }
            }
        }
        Ok(rivals)
    }

    fn path_of(&self, name: &str) -> Option<Utf8PathBuf> {
        located(name, self.numbered)
    }

    fn is_the_projects(&self, file: &Utf8Path) -> bool {
        let is_inside = self.numbered[..=Recipe::SOURCE_FOLDER].iter().any(|folder| file.starts_with(folder));
        is_inside && !file.as_str().contains("/site-packages/")
    }

    fn may_hold(&mut self, folder: &Utf8Path, name: &str) -> bool {
        self.listing(folder).contains(&first_part(name))
    }

    fn listing(&mut self, folder: &Utf8Path) -> &HashSet<String> {
        if !self.listings.contains_key(folder) {
            let entries = folder.read_dir_utf8().into_iter().flatten().flatten();
            let names =
                entries.map(|entry| entry.file_name().to_lowercase()).chain([".", ".."].map(String::from));
            self.listings.insert(folder.to_owned(), names.collect());
        }
        &self.listings[folder]
    }
}

/// Windows has many spellings of one path, and its compilers report any of them.
pub(super) fn comparable(path: &Utf8Path) -> Utf8PathBuf {
    let real = cfg!(windows).then(|| real_path(path).ok()).flatten();
    Os::THIS.slashed(real.as_deref().unwrap_or(path)).into()
}

pub(super) fn located(name: &str, folders: &[Utf8PathBuf]) -> Option<Utf8PathBuf> {
    let (first, rest) = name.split_once('/')?;
    match first.parse::<usize>() {
        Ok(number) => Some(folders.get(number)?.join(rest)),
        Err(_) => Some(name.into()),
    }
}

/// `c.h`, `b/c.h` and so on, for `a/b/c.h`: the names that an `#include` may have used.
fn endings(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(at, _)| &path[at + 1..]).filter(|ending| !ending.starts_with('/'))
}

/// In small letters, like the listings: many volumes ignore case, and a match is only a reason to look.
fn first_part(name: &str) -> String {
    name.split('/').next().unwrap_or(name).to_lowercase()
}

/// The system's headers and a compiler's own are in the same place for every build.
fn is_the_compilers(path: &str) -> bool {
    ["/usr/include/", "/usr/local/include/"].iter().any(|start| path.starts_with(start))
        || ["/lib/gcc/", "/lib/clang/", "/sysroot/usr/include/", "/include/c++/"]
            .iter()
            .any(|part| path.contains(part))
        || cfg!(target_os = "macos") && path.contains(".sdk/")
}
