//! Finds the MSVC compilers of Visual Studio and of its Build Tools.

use std::{cmp::Reverse, collections::BTreeMap};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Os, Version, launcher::Program};
use serde::Deserialize;

use super::{Compiler, CompilerFamily};
use crate::{Env, FoundBy, list_dir, read_text, run_probe, visual_studio::Toolset};

/// One installation of Visual Studio, as `vswhere` describes it.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Installation {
    installation_path: Utf8PathBuf,
    #[serde(default)]
    display_name: String,
    #[serde(default)]
    is_prerelease: bool,
}

/// Returns every compiler that builds for `target_machine`, such as `x86_64`.
///
/// The compiler that the user's shell has set up comes first. Releases follow, and then previews, each
/// newest first.
pub(crate) fn find_msvc_compilers(target_machine: &str, env: &Env) -> Vec<Compiler> {
    let target_arch = if target_machine == "aarch64" { "arm64" } else { "x64" };

    let mut toolset_compilers = Vec::new();
    for installation in find_installations(env) {
        let toolset_dirs = list_dir(Os::Windows.join(&installation.installation_path, "VC/Tools/MSVC"));
        for toolset_dir in toolset_dirs.iter().rev() {
            if let Some(compiler) = read_toolset(&installation, toolset_dir, target_arch, env) {
                toolset_compilers.push((compiler, installation.is_prerelease));
            }
        }
    }
    toolset_compilers.sort_by_key(|(compiler, is_prerelease)| {
        let is_outside_prompt = compiler.found_by == FoundBy::Vswhere;
        (is_outside_prompt, *is_prerelease, Reverse(compiler.version))
    });

    let mut compilers = Vec::new();
    if let Some(compiler) = find_standalone_compiler(target_arch, env) {
        compilers.push(compiler);
    }
    compilers.extend(toolset_compilers.into_iter().map(|(compiler, _)| compiler));
    compilers
}

/// Returns the installations that `vswhere` lists, and the developer prompt's own if it is not among them.
fn find_installations(env: &Env) -> Vec<Installation> {
    let mut installations = run_vswhere(env).unwrap_or_default();
    if let Some(prompt_dir) = env.get("VSINSTALLDIR")
        && !installations.iter().any(|listed| Os::Windows.is_same_path(&listed.installation_path, prompt_dir))
    {
        installations.push(Installation { installation_path: prompt_dir.into(), ..Installation::default() });
    }
    installations
}

fn run_vswhere(env: &Env) -> Option<Vec<Installation>> {
    let standard_path = env
        .get("ProgramFiles(x86)")
        .map(|dir| Os::Windows.program(dir, "Microsoft Visual Studio/Installer/vswhere"));
    let vswhere = standard_path.filter(|path| path.is_file()).or_else(|| env.which("vswhere"))?;

    // `-products *` includes the Build Tools, and `-all` includes installations that wait for a reboot.
    let args = ["-all", "-products", "*", "-prerelease", "-format", "json", "-utf8"];
    let json = run_probe(&vswhere, &args, env).ok()?;
    serde_json::from_str(&json).ok()
}

/// Describes the compiler in a folder such as `VC/Tools/MSVC/14.44.35207`, if it has one for `target_arch`.
fn read_toolset(
    installation: &Installation,
    toolset_dir: &Utf8Path,
    target_arch: &str,
    env: &Env,
) -> Option<Compiler> {
    // The 32-bit compilers run out of memory on CUDA code, so x86 is never the host.
    let host_archs: &[&str] =
        if target_arch == "arm64" && cfg!(target_arch = "aarch64") { &["arm64", "x64"] } else { &["x64"] };
    let cl_path =
        |host_arch: &str| Os::Windows.program(toolset_dir, &format!("bin/Host{host_arch}/{target_arch}/cl"));
    let host_arch = *host_archs.iter().find(|host_arch| cl_path(host_arch).is_file())?;

    // Toolset 14.44 has compiler 19.44.
    let toolset_version = toolset_dir.file_name()?;
    let compiler_version = Version::new(19, Version::find_in(toolset_version)?.minor);

    let is_prompt_toolset =
        env.get("VCToolsInstallDir").is_some_and(|dir| Os::Windows.is_same_path(dir, toolset_dir));
    let is_already_set_up = is_prompt_toolset
        && env.get("VSCMD_ARG_TGT_ARCH") == Some(target_arch)
        && env.get("VSCMD_ARG_HOST_ARCH") == Some(host_arch);
    let found_by =
        if is_prompt_toolset { FoundBy::Variable("VCToolsInstallDir".to_owned()) } else { FoundBy::Vswhere };

    let product =
        if installation.display_name.is_empty() { "Visual Studio" } else { &installation.display_name };
    let architecture =
        if host_arch == target_arch { target_arch.to_owned() } else { format!("{host_arch}_{target_arch}") };
    let toolset = Toolset {
        product: product.to_owned(),
        vcvarsall: Os::Windows.join(&installation.installation_path, "VC/Auxiliary/Build/vcvarsall.bat"),
        version: toolset_version.to_owned(),
        architecture,
        oldest_cuda: read_oldest_cuda(toolset_dir),
        environment: if is_already_set_up { Some(BTreeMap::new()) } else { None },
    };
    Some(Compiler { toolset: Some(toolset), ..msvc_compiler(cl_path(host_arch), compiler_version, found_by) })
}

/// Reads the oldest CUDA that the C++ standard library accepts from the error message in its header.
fn read_oldest_cuda(toolset_dir: &Utf8Path) -> Option<Version> {
    let header = read_text(&toolset_dir.join("include/yvals_core.h")).ok()?;
    let (_, rest) = header.split_once("expected CUDA ")?;
    Version::find_in(rest.lines().next()?)
}

/// Finds a `cl` on PATH that was set up without vcvarsall, such as an unpacked copy of the compiler.
fn find_standalone_compiler(target_arch: &str, env: &Env) -> Option<Compiler> {
    if env.get("VSINSTALLDIR").is_some() || env.get("INCLUDE").is_none() {
        return None;
    }
    let cl = env.which("cl")?;
    let output = run_probe(&cl, &[], env).ok()?;
    let banner = output.lines().find(|line| line.to_lowercase().contains(target_arch))?;
    Some(msvc_compiler(cl, Version::find_in(banner)?, FoundBy::Path))
}

fn msvc_compiler(cl_path: Utf8PathBuf, version: Version, found_by: FoundBy) -> Compiler {
    let cl = Program::from(cl_path);
    Compiler {
        family: CompilerFamily::Msvc,
        version,
        cxx: cl.clone(),
        cc: cl,
        glibc: None,
        install_dir: None,
        toolset: None,
        found_by,
    }
}
