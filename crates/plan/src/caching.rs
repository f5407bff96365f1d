//! Which program keeps compiled objects, and where.

use camino::Utf8PathBuf;
use gpuwheel_host::Shelf;
use gpuwheel_model::{Os, Version, text};
use serde::{Serialize, Serializer};

use crate::{Need, config::Launcher, draft::Draft};

/// Older ones decide differently when a header is too new to trust.
const OLDEST_CCACHE: Version = Version::new(4, 10);
/// Debian 12's 0.4 serves stale objects for nvcc.
const OLDEST_SCCACHE: Version = Version::new(0, 10);

#[derive(Debug, Serialize)]
pub struct ObjectCache {
    pub launcher: Launcher,
    /// None for the built-in store.
    pub program: Option<Utf8PathBuf>,
    /// Set while the program is still to be fetched. Unlike other needs, it may fail.
    pub need: Option<Need>,
    pub dir: Utf8PathBuf,
    pub max_bytes: u64,
    #[serde(serialize_with = "without_settings")]
    pub remote: Option<String>,
}

fn without_settings<S: Serializer>(url: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    url.as_deref().map(text::storage_urls).serialize(serializer)
}

pub(crate) fn choose(draft: &mut Draft) -> Option<ObjectCache> {
    let config = draft.config;
    if config.no_cache {
        draft.warnings.extend(
            config
                .deadline
                .map(|_| "with --no-cache, a build that meets its deadline cannot resume".to_owned()),
        );
        return None;
    }
    let (dir, max_bytes) = (draft.cache.shelf(Shelf::Objects), config.cache_size);
    let launcher = if config.publishing.reproducible { Launcher::Ccache } else { config.launcher };
    if launcher != config.launcher {
        draft.warnings.push(
            "sccache is not used, because it runs nvcc's phases itself and --reproducible cannot reach them"
                .to_owned(),
        );
    }
    let (name, oldest) = match launcher {
        // ccache is shown each compile through symbolic links, which Windows keeps for administrators.
        Launcher::Ccache if draft.os() != Os::Windows => ("ccache", OLDEST_CCACHE),
        Launcher::Ccache | Launcher::BuiltIn => {
            let unused = "--remote-cache is not used on Windows; `--launcher sccache` shares objects there";
            draft.warnings.extend(config.remote_cache.as_ref().map(|_| unused.to_owned()));
            return Some(ObjectCache {
                launcher: Launcher::BuiltIn,
                program: None,
                need: None,
                dir,
                max_bytes,
                remote: None,
            });
        }
        Launcher::Sccache => ("sccache", OLDEST_SCCACHE),
    };
    let need =
        Need::from_conda(name, draft.cache.entry(Shelf::Packages, name), vec![format!("{name}>={oldest}")]);
    let fetched = draft.os().program(draft.os().conda_root(&need.dir), &format!("bin/{name}"));
    let (program, need) = match draft.host.tools.get(name).filter(|tool| tool.version >= oldest) {
        Some(tool) => (tool.path.clone(), None),
        None if draft.stocked(&need).is_some() => (fetched, None),
        None => (fetched, Some(need)),
    };
    if let (Some(_), Some(option)) = (&need, draft.provisioning_ban()) {
        draft.warnings.push(format!("objects are not cached: {name} {oldest} or later is not installed, and {option} forbids fetching it"));
        return None;
    }
    let remote =
        config.remote_cache.clone().or(draft.user_variable("CCACHE_REMOTE_STORAGE").map(str::to_owned));
    Some(ObjectCache {
        launcher,
        program: Some(program),
        need,
        dir,
        max_bytes,
        remote: remote.filter(|_| launcher == Launcher::Ccache),
    })
}
