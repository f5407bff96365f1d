//! The gcc that gpuwheel downloads from conda-forge when no installed compiler can be used.

use gpuwheel_host::{
    CacheBucket, FoundBy,
    compiler::{Compiler, CompilerFamily},
};
use gpuwheel_model::{Manylinux, Version, launcher::Program};

use crate::{Download, DownloadKind, builder::PlanBuilder, download::conda_platform};

/// Every CUDA 12 and 13 accepts this version, it has C++20, and what it builds loads on Ubuntu 22.04.
const NATIVE_GCC_MAJOR: u32 = 12;
/// This is the first version that knows the CPUs of NVIDIA's Grace and Thor by name.
const CROSS_GCC_MAJOR: u32 = 14;

const DEFAULT_GLIBC: Version = Version::new(2, 28);
/// The glibc versions that this gcc can compile for. Before 2.28, manylinux lacks C++11's `std::string`.
pub(super) const GLIBC_VERSIONS: [Version; 2] = [DEFAULT_GLIBC, Version::new(2, 34)];

pub(super) struct CondaGcc {
    pub(super) download: Download,
    /// What the compiler is expected to be. It is used for planning until the download is done.
    pub(super) predicted: Compiler,
}

impl CondaGcc {
    /// `max_major` is the newest gcc that the toolkit accepts.
    pub(super) fn new(builder: &PlanBuilder, max_major: Option<u32>, manylinux: Option<Manylinux>) -> Self {
        let preferred_major = if builder.is_cross() { CROSS_GCC_MAJOR } else { NATIVE_GCC_MAJOR };
        let major = max_major.map_or(preferred_major, |max_major| max_major.min(preferred_major));
        let glibc = manylinux.map_or(DEFAULT_GLIBC, |Manylinux(glibc)| glibc);

        let mut title = format!("g++ {major}");
        let mut entry_name = format!("gcc-{major}");
        if builder.is_cross() {
            title += " for aarch64";
            entry_name += "-for-aarch64";
        }
        if let Some(tag) = manylinux {
            entry_name += &format!("-manylinux_{tag}");
        }

        let machine = builder.target_machine();
        let platform = conda_platform(builder.os(), machine);
        let packages = vec![format!("gxx_impl_{platform}={major}"), format!("sysroot_{platform}={glibc}")];
        let dir = builder.cache.entry_dir(CacheBucket::Toolkits, &entry_name);
        let download = Download::from_conda(title, dir, packages).with_pins(&entry_name, builder.lock);

        let program = |name| {
            Program::from(builder.os().join(&download.dir, &format!("bin/{machine}-conda-linux-gnu-{name}")))
        };
        let predicted = Compiler {
            family: CompilerFamily::Gcc,
            version: Version::new(major, 0),
            cxx: program("g++"),
            cc: program("gcc"),
            glibc: Some(glibc),
            install_dir: None,
            toolset: None,
            found_by: FoundBy::Provisioned,
        };
        let kind = DownloadKind::Compiler { cxx: predicted.cxx.path.clone(), manylinux };
        Self { download: download.with_kind(kind), predicted }
    }
}
