//! The CUDA releases that can be provisioned, and what ages with them.

use std::sync::LazyLock;

use gpuwheel_host::{
    FoundBy, Shelf,
    cuda::{CudaFacts, Toolkit},
};
use gpuwheel_model::{
    Os, Version, built_in,
    cuda::{ArchRequest, PtxLimit},
};
use serde::Deserialize;

use crate::{Need, Product, cross, draft::Draft, need::conda_platform};

/// Windows numbers the drivers of one branch a little above it, as in 581 for 580.
const BRANCH_STEP: u32 = 5;

pub(super) static CATALOG: LazyLock<Catalog> =
    LazyLock::new(|| built_in(include_str!("../../data/cuda.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Catalog {
    default_archs: Vec<ArchRequest>,
    default_archs_sbsa: Vec<ArchRequest>,
    default_archs_jetson: Vec<ArchRequest>,
    pypi_extras_cross: Vec<String>,
    conda_packages_cross: Vec<String>,
    pypi_extras: Vec<String>,
    conda_packages: Vec<String>,
    conda_packages_linux: Vec<String>,
    conda_packages_windows: Vec<String>,
    pub(super) standard_preprocessor_from: Version,
    pub(super) torch_includes: Vec<String>,
    drivers: Vec<DriverBranch>,
    glibc_clashes: Vec<GlibcClash>,
    #[serde(rename = "release")]
    pub(super) releases: Vec<Release>,
}

#[derive(Deserialize)]
struct DriverBranch {
    branch: u32,
    cuda: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct GlibcClash {
    glibc: Version,
    fixed_in: Version,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Release {
    pub(super) version: Version,
    source: Source,
    max_gcc: u32,
    pub(super) max_msvc: Version,
    pub(super) archs: Vec<u16>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    Pypi,
    Conda,
}

pub(crate) fn can_provision(version: Version) -> bool {
    CATALOG.releases.iter().any(|release| release.version == version)
}

/// None where there is no driver, or where it is newer than those that are known.
pub fn ptx_limit(facts: &CudaFacts) -> Option<PtxLimit> {
    // A Jetson's driver is numbered in its own way.
    let driver = facts.driver.as_ref().filter(|_| facts.jetson.is_none())?;
    let is_known = CATALOG.drivers.iter().any(|it| it.branch + BRANCH_STEP > driver.version.major);
    is_known.then(|| PtxLimit {
        cuda: CATALOG.cuda_of_driver(driver.version),
        gpus: driver.gpus.iter().map(|gpu| gpu.sm.number).collect(),
    })
}

impl Catalog {
    pub(super) fn default_archs(&self, draft: &Draft) -> &[ArchRequest] {
        match draft.machine() {
            "aarch64" if draft.host.cuda.jetson.is_some() => &self.default_archs_jetson,
            "aarch64" => &self.default_archs_sbsa,
            _ => &self.default_archs,
        }
    }

    /// The newest CUDA that a driver is known to run.
    pub(super) fn cuda_of_driver(&self, driver: Version) -> Version {
        self.drivers.iter().rfind(|it| it.branch <= driver.major).map_or(Version::new(11, 0), |it| it.cuda)
    }

    pub(super) fn clashing_glibc(&self, cuda: Version) -> Option<Version> {
        self.glibc_clashes.iter().filter(|clash| cuda < clash.fixed_in).map(|clash| clash.glibc).min()
    }
}

impl Release {
    /// The runtime's headers and libraries for aarch64, to build with on another machine.
    pub(super) fn for_aarch64(&self, draft: &Draft) -> Need {
        let version = self.version;
        let (title, name) =
            (format!("CUDA {version}'s runtime for aarch64"), format!("cuda-{version}-aarch64"));
        let dir = draft.cache.entry(Shelf::Toolkits, &name);
        let need = match self.source {
            Source::Pypi => {
                let requirement =
                    format!("cuda-toolkit[{}]=={version}.*", CATALOG.pypi_extras_cross.join(","));
                Need {
                    platform: Some(cross::PYTHON_PLATFORM),
                    ..Need::from_pypi(title, dir, vec![requirement])
                }
            }
            Source::Conda => Need::from_conda(
                title,
                dir,
                [&CATALOG.conda_packages_cross[..], &[format!("cuda-version={version}")]].concat(),
            ),
        };
        need.pinned_as(&name, draft.lock).yielding(Product::CudaLibrary { major: version.major })
    }

    /// The toolkit as it is expected to be, and how to fetch it.
    pub(super) fn provisioned(&self, draft: &Draft) -> (Toolkit, Need) {
        let (version, os) = (self.version, draft.os());
        let (title, name) = (format!("CUDA {version}"), format!("cuda-{version}"));
        let dir = draft.cache.entry(Shelf::Toolkits, &name);
        let need = match self.source {
            Source::Pypi => Need::from_pypi(
                title,
                dir,
                vec![format!("cuda-toolkit[{}]=={version}.*", CATALOG.pypi_extras.join(","))],
            ),
            Source::Conda => {
                let platform = conda_platform(os, &draft.host.machine);
                let own = if os == Os::Windows {
                    &CATALOG.conda_packages_windows
                } else {
                    &CATALOG.conda_packages_linux
                };
                let packages = CATALOG
                    .conda_packages
                    .iter()
                    .chain(own)
                    .map(|name| name.replace("{platform}", &platform));
                // conda-forge has Jetson's builds under the same names.
                let variant = (platform == "linux-aarch64").then(|| "arm-variant=*=sbsa".to_owned());
                Need::from_conda(
                    title,
                    dir,
                    packages.chain([format!("cuda-version={version}")]).chain(variant).collect(),
                )
            }
        };
        let need = need.pinned_as(&name, draft.lock);
        let (root, libraries) = match self.source {
            Source::Pypi => {
                (os.join(&need.dir, &format!("nvidia/cu{}", version.major)), ["nvtx".to_owned()].into())
            }
            Source::Conda => (os.conda_root(&need.dir), [].into()),
        };
        let toolkit = Toolkit {
            version,
            found_by: FoundBy::Provisioned,
            nvcc: os.program(&root, "bin/nvcc"),
            archs: self.archs.clone(),
            max_gcc: Some(self.max_gcc),
            max_clang: None,
            max_msvc: Some(self.max_msvc).filter(|_| os == Os::Windows),
            bin_dirs: Vec::new(),
            layers: Vec::new(),
            aarch64_layer: None,
            libraries,
            stamp: String::new(),
            root: root.clone(),
        };
        (toolkit, need.yielding(Product::CudaToolkit { root }))
    }
}
