//! `cache`: show, locate and clean what is stored, and carry compile history elsewhere.

mod ownership;

use std::collections::HashSet;

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, Shelf, children};
use gpuwheel_model::{Cause, Failure, size::human, text};
use gpuwheel_run::history::{Histories, History};
use serde_json::{Map, json};

use crate::{
    cli::{CacheAction, Part},
    output::Console,
    session::{check_writable, current_dir, local_config},
};

const PARTS: [(Part, &str, &[Shelf]); 8] = [
    (Part::Objects, "objects", &[Shelf::Objects, Shelf::Builds]),
    (Part::History, "history", &[Shelf::History]),
    (Part::Records, "records", &[Shelf::Records]),
    (Part::Toolkits, "toolkits", &[Shelf::Toolkits, Shelf::Views, Shelf::Programs, Shelf::Prerequisites]),
    (Part::Packages, "packages", &[Shelf::Packages, Shelf::Environments, Shelf::Bytecode]),
    (Part::Containers, "containers", &[Shelf::Containers]),
    (Part::Downloads, "downloads", &[Shelf::Downloads, Shelf::Sources]),
    (Part::Logs, "logs", &[Shelf::Logs, Shelf::Rejected, Shelf::Work]),
];

pub(super) fn run(action: Option<CacheAction>, cache_dir: Option<String>, console: &Console) -> Result<()> {
    let config = local_config(&Vec::from_iter(cache_dir.map(|dir| ("cache-dir", dir))))?;
    let cache = Cache::new(config.cache_dir);
    let histories = Histories(cache.shelf(Shelf::History));
    let report = |history: &History, verb: &str| {
        let files: usize = history.projects.values().map(|project| project.files.len()).sum();
        let projects: Vec<_> = history.projects.keys().collect();
        console.note(
            verb,
            &format!("{} of {}", text::count(files, "file"), text::count(projects.len(), "project")),
        );
        console.result(json!({ "projects": projects, "files": files }), "");
    };
    match action {
        None | Some(CacheAction::Show) => show(&cache, config.cache_size, console),
        Some(CacheAction::Dir) => console.result(json!({ "dir": cache.root }), &format!("{}\n", cache.root)),
        Some(CacheAction::Clean { parts, all }) => {
            let is_chosen =
                |part: &Part| all || parts.contains(part) || (parts.is_empty() && *part == Part::Objects);
            let shelves =
                PARTS.iter().filter(|(part, ..)| is_chosen(part)).flat_map(|(.., shelves)| *shelves);
            clean(&cache, &shelves.copied().collect::<Vec<_>>(), console)?;
        }
        Some(CacheAction::ExportHistory { file }) => {
            let (history, file) = (histories.all()?, current_dir()?.join(file));
            check_writable(file.parent().unwrap_or(&file), "the file's path")?;
            history.write(&file)?;
            report(&history, "exported");
        }
        Some(CacheAction::ImportHistory { file }) => {
            let history = History::read(&file)?;
            for (name, project) in history.projects.clone() {
                histories.update(&name, |own| {
                    own.files.extend(project.files);
                    own.bypassed_by = project.bypassed_by.or(own.bypassed_by.take());
                })?;
            }
            report(&history, "imported");
        }
    }
    Ok(())
}

fn show(cache: &Cache, max_bytes: u64, console: &Console) {
    let (mut seen, mut sizes, mut lines, mut total) = (HashSet::new(), Map::new(), String::new(), 0);
    for (part, name, shelves) in PARTS {
        let bytes: u64 = shelves.iter().map(|shelf| disk_bytes(&cache.shelf(*shelf), &mut seen)).sum();
        let cap =
            if part == Part::Objects { format!(" of at most {}", human(max_bytes)) } else { String::new() };
        lines += &format!("{name:>10} {:>10}{cap}\n", human(bytes));
        sizes.insert(name.to_owned(), bytes.into());
        total += bytes;
    }
    let result =
        json!({ "dir": cache.root, "bytes": sizes, "total_bytes": total, "max_object_bytes": max_bytes });
    console.result(result, &format!("{lines}{:>10} {:>10} in {}\n", "total", human(total), cache.root));
}

fn clean(cache: &Cache, shelves: &[Shelf], console: &Console) -> Result<()> {
    let dirs: Vec<_> = shelves.iter().map(|shelf| cache.shelf(*shelf)).filter(|dir| dir.exists()).collect();
    // With a folder such as the home folder as cache, `downloads` may be the user's own.
    let is_ours = |path: &&Utf8PathBuf| {
        let mut shelves = PARTS.iter().flat_map(|(.., shelves)| *shelves).chain(&[Shelf::Projects]);
        let name = path.file_name().unwrap_or_default();
        shelves.any(|shelf| cache.shelf(*shelf) == **path)
            || [Cache::IN_USE, Cache::MARK, "lost+found", ".DS_Store"].contains(&name)
    };
    if let Some(stranger) =
        children(&cache.root).iter().find(|path| !is_ours(path)).filter(|_| !dirs.is_empty())
    {
        let message = format!("{} also holds {stranger}, which is not gpuwheel's", cache.root);
        bail!(Failure::new(
            Cause::BadUsage,
            message,
            "Check --cache-dir, or remove the cache's folders yourself."
        ));
    }
    let entries = |shelf: &Shelf| {
        children(cache.shelf(*shelf)).into_iter().map(|path| (*shelf, path)).collect::<Vec<_>>()
    };
    let is_own = |(shelf, path): &(Shelf, Utf8PathBuf)| ownership::is_own(*shelf, path);
    // CI restores single parts of a cache, without its mark.
    if !ownership::is_marked(cache)
        && let Some((_, stranger)) = shelves.iter().flat_map(entries).find(|it| !is_own(it))
    {
        let message = format!("{} is not gpuwheel's cache: it has no mark, and holds {stranger}", cache.root);
        bail!(Failure::new(Cause::BadUsage, message, "Check --cache-dir."));
    }
    let mut freed = 0;
    if !dirs.is_empty() {
        let _alone = gpuwheel_run::lock(&cache.root.join(Cache::IN_USE), || {
            console.note("waiting", "another gpuwheel is using the cache");
        })?;
        let (own, others): (Vec<_>, Vec<_>) = shelves.iter().flat_map(entries).partition(is_own);
        // Out of the way first: an entry that is half removed would still count as whole.
        fs_err::create_dir_all(cache.shelf(Shelf::Projects))?;
        let bin = tempfile::Builder::new().prefix("removed-").tempdir_in(cache.shelf(Shelf::Projects))?;
        let mut seen = HashSet::new();
        for (number, (_, path)) in own.iter().enumerate() {
            freed += disk_bytes(path, &mut seen);
            fs_err::rename(path, bin.path().join(number.to_string()))?;
        }
        bin.close()?;
        // Only an empty folder can be removed this way.
        dirs.iter().for_each(|dir| drop(std::fs::remove_dir(dir)));
        if let Some((_, first)) = others.first() {
            let count = text::count(others.len(), "item");
            console.note("kept", &format!("{count} that gpuwheel did not make, such as {first}"));
        }
    }
    console.note("removed", &human(freed));
    console.result(json!({ "removed_bytes": freed }), "");
    Ok(())
}

/// A file with several hard links counts where it is met first.
fn disk_bytes(dir: &Utf8Path, seen: &mut HashSet<u64>) -> u64 {
    let files = walkdir::WalkDir::new(dir).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let files = files.filter_map(|entry| identify(&entry));
    files.filter(|(links, id, _)| *links == 1 || seen.insert(*id)).map(|(.., bytes)| bytes).sum()
}

/// A file's number of names, its identity on the volume, and its size there.
#[cfg(unix)]
fn identify(file: &walkdir::DirEntry) -> Option<(u64, u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    file.metadata().ok().map(|it| (it.nlink(), it.ino(), it.blocks() * 512))
}

#[cfg(windows)]
fn identify(file: &walkdir::DirEntry) -> Option<(u64, u64, u64)> {
    let information = winapi_util::file::information(std::fs::File::open(file.path()).ok()?).ok()?;
    Some((information.number_of_links(), information.file_index(), information.file_size()))
}
