//! Installs a fake Visual Studio, `vswhere` and Windows SDK in the places where their installers put them.

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use serde_json::json;

use crate::{
    fake_tool::{FakeTool, Toolset, ToolsetTarget},
    files::{join_native, write_creating_folders},
    program_files::ProgramFiles,
    test_kit::TestKit,
};

const SDK_VERSION: &str = "10.0.26100.0";

/// The standard headers that NVIDIA's headers include. The fake of each one only includes `crtdefs.h`.
const STANDARD_HEADERS: &str = "assert.h cmath corecrt.h cstdarg cstdlib ctype.h limits.h math.h new stddef.h \
                                stdio.h stdlib.h string.h time.h utility";

/// An edition of Visual Studio. The variants' names are used in folder names and product ids.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VisualStudioEdition {
    BuildTools,
    Community,
    Enterprise,
    Professional,
}

/// Describes a fake Visual Studio to install.
#[derive(Clone, Debug)]
pub struct VisualStudio<'a> {
    pub edition: VisualStudioEdition,
    /// The release, which must be 2019, 2022 or 2026.
    pub year: u32,
    /// The versions of the C++ tools, such as `14.44.35207`. The last one is the default. If there are
    /// none, the C++ workload is not installed.
    pub toolsets: &'a [&'a str],
    /// The architectures for which each toolset is installed.
    pub targets: &'a [ToolsetTarget],
    /// Whether this is a preview, which `vswhere` lists only on request.
    pub is_prerelease: bool,
}

impl<'a> VisualStudio<'a> {
    /// Describes a stable release whose toolsets target x64.
    pub fn new(edition: VisualStudioEdition, year: u32, toolsets: &'a [&'a str]) -> Self {
        Self { edition, year, toolsets, targets: &[ToolsetTarget::X64], is_prerelease: false }
    }

    /// Installs this Visual Studio and returns its root folder.
    pub fn install(&self, kit: &TestKit, program_files: &ProgramFiles) -> Result<Utf8PathBuf> {
        let version = match self.year {
            2019 => "16.11.35931.194",
            2022 => "17.14.36414.22",
            2026 => "18.0.11205.157",
            year => bail!("there is no fake of Visual Studio {year}"),
        };
        let root = self.root_folder(program_files);
        fs_err::create_dir_all(&root)?;

        if let Some(default_toolset) = self.toolsets.last() {
            for toolset_version in self.toolsets {
                self.install_toolset(kit, &root, toolset_version)?;
            }
            install_vcvarsall(&root, version, default_toolset)?;
            install_sdk(program_files)?;
        }
        self.register_with_vswhere(kit, program_files, &root, version)?;
        Ok(root)
    }

    /// Returns the release's name in paths and in `vswhere`'s output. From 2026 on, it is not the year.
    fn product_line(&self) -> String {
        if self.year < 2026 { self.year.to_string() } else { "18".to_owned() }
    }

    fn root_folder(&self, program_files: &ProgramFiles) -> Utf8PathBuf {
        let is_32_bit = self.year == 2019 || self.edition == VisualStudioEdition::BuildTools;
        let parent = if is_32_bit { &program_files.x86 } else { &program_files.native };
        let edition_folder =
            if self.is_prerelease { "Preview".to_owned() } else { format!("{:?}", self.edition) };
        join_native(parent, &format!("Microsoft Visual Studio/{}/{edition_folder}", self.product_line()))
    }

    fn install_toolset(&self, kit: &TestKit, root: &Utf8Path, version: &str) -> Result<()> {
        let toolset_dir = join_native(root, &format!("VC/Tools/MSVC/{version}"));

        let include_dir = toolset_dir.join("include");
        write_creating_folders(&include_dir.join("crtdefs.h"), include_str!("../data/crtdefs.h"))?;
        for header in STANDARD_HEADERS.split_whitespace() {
            fs_err::write(include_dir.join(header), "#include <crtdefs.h>\n")?;
        }

        for &target in self.targets {
            let target_name = format!("{target:?}").to_lowercase();
            let bin_dir = join_native(&toolset_dir, &format!("bin/Hostx64/{target_name}"));
            let toolset = Toolset { version: version.to_owned(), target, gcc: kit.gcc.clone() };
            FakeTool::Cl(toolset.clone()).install(kit, &bin_dir.join("cl.exe"))?;
            FakeTool::Link(toolset.clone()).install(kit, &bin_dir.join("link.exe"))?;
            FakeTool::Lib(toolset).install(kit, &bin_dir.join("lib.exe"))?;
            fs_err::create_dir_all(toolset_dir.join("lib").join(target_name))?;
        }
        Ok(())
    }

    /// Installs the fake `vswhere`, and describes this installation in the folder that it reads.
    fn register_with_vswhere(
        &self,
        kit: &TestKit,
        program_files: &ProgramFiles,
        root: &Utf8Path,
        version: &str,
    ) -> Result<()> {
        let Self { edition, year, is_prerelease, .. } = *self;
        let installed_targets = if self.toolsets.is_empty() { &[] } else { self.targets };
        let component_ids: Vec<_> = installed_targets.iter().copied().map(component_id).collect();
        let instance_id = format!("{year}{:02}{:02}", edition as u8, u8::from(is_prerelease));
        let instance = json!({
            "instanceId": instance_id,
            "installationName": format!("VisualStudio/{version}"),
            "installationPath": root,
            "installationVersion": version,
            "productId": format!("Microsoft.VisualStudio.Product.{edition:?}"),
            "isComplete": true,
            "isLaunchable": true,
            "isPrerelease": is_prerelease,
            "displayName": format!("Visual Studio {edition:?} {year}").replace("BuildTools", "Build Tools"),
            "catalog": { "productLineVersion": self.product_line() },
            "packages": component_ids,
        });

        let installer_dir = join_native(&program_files.x86, "Microsoft Visual Studio/Installer");
        FakeTool::Vswhere.install(kit, &installer_dir.join("vswhere.exe"))?;
        let instance_file = join_native(&installer_dir, &format!("instances/{instance_id}.json"));
        write_creating_folders(&instance_file, instance.to_string())
    }
}

/// Returns the id of the Visual Studio component that holds the C++ tools for `target`.
fn component_id(target: ToolsetTarget) -> &'static str {
    match target {
        ToolsetTarget::X64 => "Microsoft.VisualStudio.Component.VC.Tools.x86.x64",
        ToolsetTarget::Arm64 => "Microsoft.VisualStudio.Component.VC.Tools.ARM64",
    }
}

/// Installs the script that sets up a developer prompt, and the file that names the default toolset.
fn install_vcvarsall(root: &Utf8Path, version: &str, default_toolset: &str) -> Result<()> {
    let version_numbers: Vec<_> = version.split('.').collect();
    let [major, minor, ..] = version_numbers[..] else { bail!("the version {version} has no minor number") };
    let script = include_str!("../data/vcvarsall.bat")
        .replace("{major}", major)
        .replace("{minor}", minor)
        .replace("{default_toolset}", default_toolset)
        .replace("{sdk}", SDK_VERSION);
    // cmd can miss a label in a file whose lines do not end in CRLF.
    let script = script.lines().collect::<Vec<_>>().join("\r\n");

    let dir = join_native(root, "VC/Auxiliary/Build");
    write_creating_folders(&dir.join("vcvarsall.bat"), script)?;
    write_creating_folders(
        &dir.join("Microsoft.VCToolsVersion.default.txt"),
        format!("{default_toolset}\r\n"),
    )
}

/// Creates the Windows SDK's folders. They stay empty, because MinGW supplies the system's headers and libraries.
fn install_sdk(program_files: &ProgramFiles) -> Result<()> {
    for dir in ["bin/{sdk}/x64", "Include/{sdk}/ucrt", "Include/{sdk}/um", "Lib/{sdk}/um/x64"] {
        let relative = format!("Windows Kits/10/{}", dir.replace("{sdk}", SDK_VERSION));
        fs_err::create_dir_all(join_native(&program_files.x86, &relative))?;
    }
    Ok(())
}
