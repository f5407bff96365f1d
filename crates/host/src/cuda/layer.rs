//! The folders of headers and libraries that make up a view.

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::cuda;
use serde::{Deserialize, Serialize};

use crate::{ask::children_starting, children};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub include: Utf8PathBuf,
    pub lib: Utf8PathBuf,
    /// Whether other software lives here too, as in `/usr/include`.
    #[serde(default)]
    pub shared: bool,
}

/// Packages that keep their own folder beside `nvidia/cu13`; the other folders are CUDA 12's.
const OUTSIDE_THE_TOOLKIT: [&str; 4] = ["cudnn", "cusparselt", "nccl", "nvshmem"];

impl Layer {
    pub(crate) fn at(prefix: &Utf8Path, machine: &str) -> Self {
        let libs = [format!("lib/{machine}-linux-gnu"), "lib64".to_owned(), "lib".to_owned()]
            .map(|name| prefix.join(name));
        let with_runtime = libs.iter().find(|dir| !children_starting(dir, "libcudart").is_empty());
        let lib = with_runtime.or_else(|| libs.iter().find(|dir| dir.is_dir())).unwrap_or(&libs[2]).clone();
        let shared = prefix.join("include/stdio.h").exists() || prefix.join("conda-meta").exists();
        Self { include: prefix.join("include"), lib, shared }
    }

    /// NVIDIA's pip packages in `site_dir` for one major version of CUDA.
    pub fn of_packages(site_dir: &Utf8Path, major: u32) -> Vec<Self> {
        let fits = |dir: &Utf8PathBuf| {
            let name = dir.file_name().unwrap_or_default();
            match name.strip_prefix("cu").and_then(|digits| digits.parse::<u32>().ok()) {
                Some(own_major) => own_major == major,
                None => major < 13 || OUTSIDE_THE_TOOLKIT.contains(&name),
            }
        };
        let dirs = children(site_dir.join("nvidia")).into_iter().filter(fits);
        let layers =
            dirs.map(|dir| Self { include: dir.join("include"), lib: dir.join("lib"), shared: false });
        layers.filter(|layer| layer.include.is_dir() || layer.lib.is_dir()).collect()
    }

    /// The libraries that `layers` hold whole: header and shared library.
    pub fn libraries_in(layers: &[Self]) -> BTreeSet<String> {
        let is_whole = |library: &&cuda::Library| {
            let has_link = |link: &String| {
                layers.iter().any(|it| !children_starting(&it.lib, &format!("lib{link}.so")).is_empty())
            };
            layers.iter().any(|it| it.include.join(&library.headers[0]).exists())
                && library.links.first().is_none_or(has_link)
        };
        cuda::libraries().iter().filter(is_whole).map(|library| library.name.clone()).collect()
    }
}
