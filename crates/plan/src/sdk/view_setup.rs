//! Puts a ROCm or oneAPI toolkit into the view, and makes its clang use the host compiler's C++ library.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use gpuwheel_host::{
    FoundBy,
    compiler::{Compiler, CompilerFamily},
    sdk::Sdk,
};
use gpuwheel_model::{
    Cause, Failure, Os, Result,
    launcher::{ClangLauncherConfig, Offload},
    text,
};

use crate::{View, builder::PlanBuilder, env_changes::EnvChanges, view::ViewContents};

/// The first major version of clang that has `--gcc-install-dir`.
const FIRST_CLANG_WITH_GCC_INSTALL_DIR: u32 = 16;

/// What `toolkit` adds to the view.
/// `root_variables` are those that name the toolkit's root, such as `ROCM_PATH`.
pub(crate) fn view_contents(
    builder: &PlanBuilder,
    toolkit: &Sdk,
    host_compiler: &Compiler,
    root_variables: &[&str],
    offload: Offload,
) -> Result<ViewContents> {
    let library_args = cxx_library_args(builder, toolkit, host_compiler)?;
    let mut compilers = toolkit.compilers.clone();
    for compiler in compilers.values_mut() {
        compiler.args.extend_from_slice(&library_args);
    }

    let mut device_compiler_files = vec![toolkit.clang.path.clone()];
    device_compiler_files.extend_from_slice(&toolkit.clang.inputs);

    let root_variables = root_variables.iter().map(ToString::to_string).collect();
    let mut contents = ViewContents {
        clang: Some(ClangLauncherConfig { root: toolkit.root.clone(), compilers, root_variables, offload }),
        linked_dirs: toolkit.linked_dirs.clone(),
        run_time_dirs: toolkit.run_time_dirs.clone(),
        device_compiler_files,
        toolkit_stamp: toolkit.stamp.clone(),
        ..ViewContents::default()
    };

    // MSVC needs no arguments, because it finds the toolkit through INCLUDE and LIB.
    if builder.os() != Os::Windows {
        let indirect_libraries_arg = if host_compiler.found_by == FoundBy::Provisioned {
            // An installed toolkit's libraries may need a newer glibc than a downloaded compiler links with.
            "-Wl,--allow-shlib-undefined".to_owned()
        } else {
            format!("-Wl,-rpath-link,{}", text::join(&toolkit.run_time_dirs, ":"))
        };
        contents.compile_args = vec!["-isystem{view}/include".to_owned()];
        contents.link_args = vec!["-L{view}/lib".to_owned(), indirect_libraries_arg];
    }
    Ok(contents)
}

/// The arguments that make the toolkit's clang use the C++ library of `host_compiler`.
///
/// By default clang uses the library of the newest gcc, whose headers are often not installed.
fn cxx_library_args(builder: &PlanBuilder, toolkit: &Sdk, host_compiler: &Compiler) -> Result<Vec<String>> {
    let gcc_dir =
        if host_compiler.family == CompilerFamily::Gcc { host_compiler.install_dir.as_ref() } else { None };

    // A downloaded compiler is at `PREFIX/bin/NAME`, and has its own sysroot.
    if host_compiler.found_by == FoundBy::Provisioned
        && let Some(prefix) = host_compiler.cxx.path.ancestors().nth(2)
    {
        let triple = format!("{}-conda-linux-gnu", builder.target_machine());
        let mut args = vec![
            format!("--target={triple}"),
            format!("--gcc-toolchain={prefix}"),
            format!("--sysroot={prefix}/{triple}/sysroot"),
            "-idirafter/usr/include".to_owned(),
        ];
        if let Some(gcc_dir) = gcc_dir {
            args.push(format!("-L{gcc_dir}/manylinux"));
            args.push(format!("-L{gcc_dir}"));
        }
        return Ok(args);
    }

    if let Some(gcc_dir) = gcc_dir
        && toolkit.clang.major >= FIRST_CLANG_WITH_GCC_INSTALL_DIR
    {
        // `-L` is needed because an environment's own `lib` is otherwise searched before gcc's, and may hold
        // a newer libstdc++.
        return Ok(vec![format!("--gcc-install-dir={gcc_dir}"), format!("-L{gcc_dir}")]);
    }

    if let Some(gcc_major) = toolkit.clang.gcc_with_missing_headers {
        // A major version of 0 means that it is not known which gcc clang looks for.
        let debian_package =
            if gcc_major == 0 { "g++".to_owned() } else { format!("libstdc++-{gcc_major}-dev") };
        return Err(Failure::new(
            Cause::MissingHeader,
            format!(
                "{} finds no <cmath>: the newest installed gcc lacks its C++ headers",
                toolkit.clang.path
            ),
            format!("Run `sudo apt install {debian_package}`, or `sudo dnf install libstdc++-devel`."),
        ));
    }
    Ok(Vec::new())
}

/// The variables that both vendors need: what the toolkit's own setup scripts set, with the view as its root.
pub(crate) fn env_changes(builder: &PlanBuilder, toolkit: &Sdk, view: &View) -> EnvChanges {
    let mut changes = EnvChanges::default();
    for (name, value) in &toolkit.variables {
        changes.set(name, value);
    }
    if let Some(clang) = &view.launcher.clang {
        for name in &clang.root_variables {
            changes.set(name, &view.dir);
        }
    }

    for (name, dirs) in search_paths(builder, toolkit, view) {
        if !dirs.is_empty() {
            changes.insert_before_user_entries(&name, dirs);
        }
    }
    changes
}

/// The folders to add to each search path, by the name of its variable.
fn search_paths(builder: &PlanBuilder, toolkit: &Sdk, view: &View) -> BTreeMap<String, Vec<Utf8PathBuf>> {
    let mut search_paths = toolkit.search_paths.clone();
    let mut add_to_front = |name: &str, dirs: Vec<Utf8PathBuf>| {
        search_paths.entry(name.to_owned()).or_default().splice(..0, dirs);
    };

    // CMake packages locate their files relative to themselves, so they must be found in the real toolkit.
    // CMake searches `/usr` anyway, and it must not come before other prefixes.
    if toolkit.root != "/usr" {
        add_to_front("CMAKE_PREFIX_PATH", vec![toolkit.root.clone()]);
    }
    if builder.os() == Os::Windows {
        add_to_front("INCLUDE", vec![view.path("include")]);
        add_to_front("LIB", vec![view.path("lib")]);
    } else {
        let outside_system_dirs = toolkit.run_time_dirs.iter().filter(|dir| !dir.starts_with("/usr/lib"));
        add_to_front("LD_LIBRARY_PATH", outside_system_dirs.cloned().collect());
    }

    // torch loads its own copies of the toolkit's libraries, and breaks if others are found first.
    if builder.uses_torch() {
        search_paths.remove("LD_LIBRARY_PATH");
    }
    search_paths
}
