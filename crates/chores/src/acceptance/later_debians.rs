//! The `later-debians` check: builds the HIP and SYCL examples in chroots of newer Debian releases.
//!
//! Their hipcc and ocloc are years newer than those that the tests use. The check needs root and debootstrap.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_devkit::{cached_dir, repository};
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

use super::binary_sections::amd_targets_in_listing;
use crate::gpuwheel_command::{Gpuwheel, reported_wheel};

const BASE_PACKAGES: [&str; 5] = ["ca-certificates", "g++", "python3-dev", "python3-pip", "python3-venv"];
/// A shell script that mounts `/proc` and `/dev` in the folder `$0`, and runs its arguments in a chroot there.
const MOUNT_AND_CHROOT: &str =
    r#"mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$0" "$@""#;
/// CMake code for the HIP example, so that it looks for HIP's CMake package as larger projects do.
const FIND_HIP_PACKAGE: &str = "list(APPEND CMAKE_PREFIX_PATH $ENV{ROCM_PATH})\nfind_package(hip REQUIRED)\n";

struct DebianRelease {
    suite: &'static str,
    /// The packages that hold its GPU compilers.
    compiler_packages: &'static [&'static str],
    builds: &'static [ExampleBuild],
}

struct ExampleBuild {
    /// The name of a folder in `examples/`.
    example: &'static str,
    targets: &'static [&'static str],
}

const RELEASES: [DebianRelease; 2] = [
    DebianRelease {
        suite: "trixie",
        compiler_packages: &["hipcc"],
        builds: &[ExampleBuild { example: "hip", targets: &["gfx90a", "gfx1100"] }],
    },
    DebianRelease {
        suite: "testing",
        compiler_packages: &["hipcc", "intel-ocloc", "intel-opencl-icd"],
        builds: &[
            ExampleBuild { example: "hip", targets: &["gfx942", "gfx1201", "gfx11-generic"] },
            ExampleBuild { example: "sycl", targets: &["bmg", "pvc"] },
        ],
    },
];

pub(super) fn check(gpuwheel: &Gpuwheel) -> Result<String> {
    which::which("debootstrap").context("install debootstrap, and run this check as root")?;

    let mut summary = Vec::new();
    for release in RELEASES {
        let root = prepare_chroot(gpuwheel, &release)?;
        for build in release.builds {
            build_example(gpuwheel.shell, &root, build)?;
            summary.push(format!("{}: {} holds {}", release.suite, build.example, build.targets.join(" ")));
        }
    }
    Ok(summary.join("\n"))
}

/// Returns the root folder of a cached Debian, with fresh copies of gpuwheel and the examples in it.
fn prepare_chroot(gpuwheel: &Gpuwheel, release: &DebianRelease) -> Result<Utf8PathBuf> {
    let shell = gpuwheel.shell;
    let cache_key = [&[release.suite], &BASE_PACKAGES[..], release.compiler_packages].concat();
    let debian_dir =
        cached_dir("debian", &cache_key, |dir| install_debian(shell, &dir.join("root"), release))?;
    let root = debian_dir.join("root");

    shell.copy_file(&gpuwheel.executable, root.join("usr/local/bin/gpuwheel"))?;
    shell.remove_path(root.join("examples"))?;
    let examples = repository().join("examples");
    cmd!(shell, "cp -R {examples} {root}").quiet().run()?;

    let cmake_lists = root.join("examples/hip/CMakeLists.txt");
    shell.write_file(&cmake_lists, shell.read_file(&cmake_lists)? + FIND_HIP_PACKAGE)?;
    Ok(root)
}

fn install_debian(shell: &Shell, root: &Utf8Path, release: &DebianRelease) -> Result<()> {
    let suite = release.suite;
    cmd!(shell, "debootstrap --variant=minbase {suite} {root}").quiet().ignore_stdout().run()?;
    in_chroot(shell, root)
        .args(["apt-get", "install", "--yes", "--no-install-recommends"])
        .args(BASE_PACKAGES)
        .args(release.compiler_packages)
        .env("DEBIAN_FRONTEND", "noninteractive")
        .ignore_stdout()
        .run()?;

    // With these files, the chroot reaches the same package indexes as the system outside it.
    for file in ["etc/hosts", "etc/ssl/certs/ca-certificates.crt"] {
        shell.copy_file(format!("/{file}"), root.join(file))?;
    }
    Ok(())
}

/// Builds an example in the chroot, and checks that its wheel holds exactly the requested targets.
fn build_example(shell: &Shell, root: &Utf8Path, build: &ExampleBuild) -> Result<()> {
    let stdout = in_chroot(shell, root)
        .args(["gpuwheel", "build-wheel", &format!("/examples/{}", build.example), "--no-cache", "--json"])
        .args(["--arch", &build.targets.join(",")])
        .read()?;
    let report: Value = serde_json::from_str(&stdout)?;
    let wheel = reported_wheel(&report)?;

    let requested: BTreeSet<String> = build.targets.iter().map(ToString::to_string).collect();
    let reported: BTreeSet<String> = serde_json::from_value(report["wheels"][0]["archs"].clone())?;
    ensure!(reported == requested, "{wheel} has {reported:?}");

    if build.example == "hip" {
        let listed = list_hip_targets_with_llvm(shell, root, wheel)?;
        ensure!(listed == requested, "LLVM finds {listed:?} in {wheel}");
    }
    Ok(())
}

/// Returns a command that runs its further arguments in the chroot.
///
/// `unshare` makes the mounts end with the command. Otherwise, removing the folder would remove real devices.
fn in_chroot<'a>(shell: &'a Shell, root: &Utf8Path) -> Cmd<'a> {
    cmd!(shell, "unshare --mount sh -c {MOUNT_AND_CHROOT} {root}").quiet()
}

fn list_hip_targets_with_llvm(shell: &Shell, root: &Utf8Path, wheel: &Utf8Path) -> Result<BTreeSet<String>> {
    let script = r#"cd /examples/hip && python3 -m zipfile -e "$0" unpacked
        objcopy --dump-section .hip_fatbin=bundle unpacked/*.so
        /usr/lib/llvm-*/bin/clang-offload-bundler --list --type=o --input=bundle"#;
    let listing = in_chroot(shell, root).args(["sh", "-ec", script, wheel.as_str()]).read()?;
    Ok(amd_targets_in_listing(&listing))
}
