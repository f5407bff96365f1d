//! Tells what gpuwheel made in the cache from what somebody else put there.

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, Shelf};
use gpuwheel_run::{Log, governor::ObjectStore};

/// Whether gpuwheel has ever used the folder. Its first release left the lock file, but no mark.
pub(super) fn is_marked(cache: &Cache) -> bool {
    [Cache::MARK, Cache::IN_USE].iter().any(|name| cache.root.join(name).is_file())
}

/// `path` is directly inside the folder of `shelf`.
pub(super) fn is_own(shelf: Shelf, path: &Utf8Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    let is_hex =
        |text: &str, length: usize| text.len() == length && text.bytes().all(|it| it.is_ascii_hexdigit());
    // A file that was being written when a run was killed.
    if name.starts_with(".gpuwheel-") {
        return true;
    }
    match shelf {
        Shelf::Toolkits
        | Shelf::Packages
        | Shelf::Environments
        | Shelf::Prerequisites
        | Shelf::Views
        | Shelf::Programs
        | Shelf::Sources => {
            let entry = path.as_str().strip_suffix(".lock").or(path.as_str().strip_suffix(".tar.gz"));
            Cache::is_entry(entry.map_or(path, Utf8Path::new))
        }
        Shelf::Objects => ObjectStore::is_own_folder(name),
        Shelf::Builds | Shelf::Containers | Shelf::Projects => is_hex(name, 12),
        Shelf::History => {
            name.strip_suffix(".json").and_then(|it| it.rsplit('-').next()).is_some_and(|it| is_hex(it, 12))
                || name.ends_with(".lock") && path.metadata().is_ok_and(|it| it.len() == 0)
        }
        Shelf::Records => name.strip_suffix(".json").is_some_and(|it| is_hex(it, 64)),
        Shelf::Downloads => ["uv", "conda"].contains(&name),
        Shelf::Bytecode => holds_only_bytecode(path),
        Shelf::Work => {
            ["ccache", Cache::IN_USE].contains(&name)
                || name.starts_with("gpuwheel-")
                || name.starts_with("run-") && path.join(Cache::IN_USE).is_file()
        }
        Shelf::Logs => Log::is_own_file(name),
        Shelf::Rejected => name.ends_with(".whl"),
    }
}

fn holds_only_bytecode(dir: &Utf8Path) -> bool {
    let files = walkdir::WalkDir::new(dir).into_iter().flatten().filter(|it| !it.file_type().is_dir());
    files
        .filter_map(|it| Utf8PathBuf::try_from(it.into_path()).ok())
        .all(|path| path.as_str().contains(".pyc"))
}
