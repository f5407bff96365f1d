//! Cross builds, which run on x86-64 Linux and make a wheel for aarch64 Linux.
//!
//! The text of every file that this module adds to the view is hashed into the view's ID. So any edit to
//! one, even to a comment in `python/cross_sysconfig.py`, makes users' cross builds start afresh.

use gpuwheel_host::{compiler::Compiler, sdk::LinkedDir};
use gpuwheel_model::{Cause, Failure, Os, Result};

use crate::{View, builder::PlanBuilder, env_changes::EnvChanges, view::ViewContents};

/// uv's name for the platform that the wheel will run on.
pub(crate) const PYTHON_PLATFORM: &str = "aarch64-manylinux_2_28";

const CMAKE_TOOLCHAIN_FILE: &str = "cross/toolchain.cmake";
const MESON_CROSS_FILE: &str = "cross/meson.ini";
/// The Python module that makes `sysconfig` describe aarch64.
const SYSCONFIG_MODULE: &str = "gpuwheel_cross_sysconfig";
const BINUTILS: [&str; 7] = ["ar", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip"];

/// In a cross build, CMake runs Python only through an emulator. This script takes the emulator's place:
/// it runs this machine's Python, and refuses every other program.
const EMULATOR_SCRIPT: &str = r#"case "${1##*/}" in python* | pypy*) exec "$@" ;; esac
echo "gpuwheel: $1 is for aarch64, and cannot run here" >&2
exit 126
"#;

/// Checks that this machine can build this project for the platform that `--target` names.
pub(crate) fn check(builder: &PlanBuilder) -> Result<()> {
    let Some(target) = &builder.settings.target else { return Ok(()) };
    let os = builder.os();
    if os == Os::Linux && !builder.is_cross() {
        return Ok(());
    }

    let refuse = |cause, problem: &str| {
        let message = format!("{} asks for linux-{}, but {problem}", target.origin, target.value);
        let remedy = format!("Build on Linux on {}, where the option can stay.", target.value);
        Err(Failure::new(cause, message, remedy))
    };
    let host_machine = &builder.host.machine;
    if os != Os::Linux || host_machine != "x86_64" {
        let problem = format!("only x86-64 Linux cross-builds, and this is {os} on {host_machine}");
        return refuse(Cause::HostCompiler, &problem);
    }
    if builder.uses_torch() {
        return refuse(Cause::BadUsage, "a project that imports torch to build cannot be cross-built");
    }
    Ok(())
}

/// Adds the files that describe the target platform to CMake, Meson and Python.
pub(crate) fn add_to_view(contents: &mut ViewContents, compiler: &Compiler) {
    let sysconfig_source = include_str!("../python/cross_sysconfig.py");
    contents.files.extend([
        ("cross/emulator.sh".to_owned(), EMULATOR_SCRIPT.to_owned()),
        (CMAKE_TOOLCHAIN_FILE.to_owned(), cmake_toolchain_file(compiler)),
        (MESON_CROSS_FILE.to_owned(), meson_cross_file(compiler)),
        (format!("cross/{SYSCONFIG_MODULE}.py"), sysconfig_source.to_owned()),
    ]);

    // Debian's pyconfig.h does nothing but include a header for each processor. Offer x86-64's as aarch64's.
    let host_headers = "/usr/include/x86_64-linux-gnu".into();
    contents.linked_dirs.push(LinkedDir::new("cross/aarch64-linux-gnu", host_headers, &["python3"]));
    contents.compile_args.push("-idirafter{view}/cross".to_owned());
}

/// The variables that make Python and CMake use the files of [`add_to_view`] and the target's binutils.
pub(crate) fn env_changes(view: &View, compiler: &Compiler) -> EnvChanges {
    let mut changes = EnvChanges::default();
    changes.set("_PYTHON_HOST_PLATFORM", "linux-aarch64");
    changes.set("_PYTHON_SYSCONFIGDATA_NAME", SYSCONFIG_MODULE);
    changes.set("PYTHONPATH", view.path("cross"));
    changes.set("CMAKE_TOOLCHAIN_FILE", view.path(CMAKE_TOOLCHAIN_FILE));
    for tool in BINUTILS {
        changes.set(&tool.to_uppercase(), binutils_path(compiler, tool));
    }
    changes
}

/// The option that makes Meson read the view's cross file.
pub(crate) fn meson_cross_file_option(view: &View) -> String {
    format!("--cross-file={}", view.path(MESON_CROSS_FILE))
}

/// The view's compilers have no target prefix in their names, so CMake would pick this machine's binutils.
/// The file therefore names each one.
fn cmake_toolchain_file(compiler: &Compiler) -> String {
    let set = |name: &str, value: &str| format!("set(CMAKE_{name} [==[{value}]==] CACHE STRING \"\")\n");

    let mut file = set("SYSTEM_NAME", "Linux");
    file += &set("SYSTEM_PROCESSOR", "aarch64");
    for tool in BINUTILS {
        file += &set(&tool.to_uppercase(), &binutils_path(compiler, tool));
    }
    file += "set(CMAKE_CROSSCOMPILING_EMULATOR sh \"${CMAKE_CURRENT_LIST_DIR}/emulator.sh\")\n";
    file
}

/// The file gives no paths for compilers: Meson takes them from `CC` and `CXX`, and nvcc from PATH.
fn meson_cross_file(compiler: &Compiler) -> String {
    let mut file = String::from(
        "[host_machine]\nsystem = 'linux'\ncpu_family = 'aarch64'\ncpu = 'aarch64'\nendian = 'little'\n\
         [binaries]\ncuda = 'nvcc'\n",
    );
    for tool in BINUTILS {
        let escaped_path = binutils_path(compiler, tool).replace('\\', r"\\").replace('\'', r"\'");
        file += &format!("{tool} = '{escaped_path}'\n");
    }
    file
}

/// The path of `tool` beside the cross compiler, such as `/usr/bin/aarch64-linux-gnu-ar`.
fn binutils_path(compiler: &Compiler, tool: &str) -> String {
    let prefix = compiler.cxx.path.as_str().rsplit_once("g++").map_or("", |(prefix, _)| prefix);
    format!("{prefix}{tool}")
}
