//! The view: a private folder that presents one toolkit and one host compiler in the usual toolkit layout.
//!
//! The compilers in a view are launchers: copies of gpuwheel that adjust a command and run the real compiler.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{
    COMPILER_CACHES, CacheBucket, Host, compiler::Compiler, cuda::LibraryDirs, python::Python,
    sdk::LinkedDir, torch::Torch,
};
use gpuwheel_model::{
    GpuQuery, Os, fingerprint,
    launcher::{ClangLauncherConfig, CudaLauncherConfig, LauncherConfig, compiler_names},
};
use serde::Serialize;

use crate::builder::PlanBuilder;

/// What a toolchain adds to a view.
///
/// Its JSON is hashed into [`View::id`], so a change to a key or to the order makes users rebuild everything.
#[derive(Default, Serialize)]
pub(crate) struct ViewContents {
    /// For CUDA, how the launcher runs nvcc, and which folders the view links to.
    pub(crate) cuda: Option<(CudaLauncherConfig, CudaView)>,
    /// For ROCm and oneAPI, how the launcher runs the toolkit's compilers.
    pub(crate) clang: Option<ClangLauncherConfig>,
    /// Folders whose entries the view links to.
    #[serde(rename = "parts")]
    pub(crate) linked_dirs: Vec<LinkedDir>,
    /// The text of each file to write, by its path in the view.
    pub(crate) files: BTreeMap<String, String>,
    /// The folders from which a ROCm or oneAPI toolkit's libraries are loaded.
    pub(crate) run_time_dirs: Vec<Utf8PathBuf>,
    /// The files that make up a ROCm or oneAPI toolkit's compiler.
    #[serde(rename = "device_files")]
    pub(crate) device_compiler_files: Vec<Utf8PathBuf>,
    /// Arguments for every host compile. `{view}` stands for the view's folder.
    pub(crate) compile_args: Vec<String>,
    /// Arguments for every link. `{view}` stands for the view's folder.
    pub(crate) link_args: Vec<String>,
    /// How the name of the view's folder begins.
    #[serde(skip)]
    pub(crate) name_prefix: String,
    /// Changes when the toolkit is upgraded in place.
    #[serde(rename = "stamp")]
    pub(crate) toolkit_stamp: String,
}

/// Describes the view of one build. Provisioning creates the folder.
#[derive(Debug, Serialize)]
pub struct View {
    /// A hash of everything that can change an object file without the build system noticing.
    pub id: String,
    pub dir: Utf8PathBuf,
    /// The configuration of the view's launchers.
    pub launcher: LauncherConfig,
    pub cuda: Option<CudaView>,
    /// Folders whose entries the view links to, apart from CUDA's.
    #[serde(rename = "parts", skip_serializing_if = "Vec::is_empty")]
    pub linked_dirs: Vec<LinkedDir>,
    /// The text of each file to write, by its path in the view.
    #[serde(skip)]
    pub files: BTreeMap<String, String>,
    /// The files that make up a ROCm or oneAPI toolkit's compiler.
    #[serde(skip)]
    pub device_compiler_files: Vec<Utf8PathBuf>,
    /// The folders from which a ROCm or oneAPI toolkit's libraries are loaded.
    #[serde(skip)]
    sdk_run_time_dirs: Vec<Utf8PathBuf>,
    /// A hash of the compilers and their flags. Unlike `id`, it ignores the targets and the project.
    #[serde(skip)]
    pub compilers_id: String,
    /// Whether the build runs with `--reproducible`.
    #[serde(skip)]
    pub is_reproducible: bool,
}

/// The CUDA folders that a view links to.
#[derive(Debug, Serialize)]
pub struct CudaView {
    /// The folders of ptxas and the toolkit's other programs.
    pub bin_dirs: Vec<Utf8PathBuf>,
    /// The folders of headers and libraries. If several have a file of one name, the first is used.
    pub layers: Vec<LibraryDirs>,
    /// The folder under `targets` in which NVIDIA's installer puts the headers and libraries for this platform.
    #[serde(skip)]
    pub target_name: &'static str,
    /// The ways of asking about the GPU for which the view has a stand-in.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub stand_ins: BTreeSet<GpuQuery>,
}

impl View {
    /// The file in the view that tells setuptools to build in [`Self::build_dir`].
    pub const SETUPTOOLS_CONFIG: &str = "setuptools.cfg";
    /// The folder in the view that holds the CUDA driver's stub as `libcuda.so.1`. It is on no
    /// loader's path: only the linker and the check that a wheel loads are given it.
    pub const LINK_ONLY_DIR: &str = "link-only";
    /// The file in the view that turns on the CMake options that fixes name.
    pub(crate) const CMAKE_PRESETS: &str = "options.cmake";
    /// How every [`Self::build_dir`] begins.
    pub const BUILD_DIR_PREFIX: &str = "build/gpuwheel-";

    pub(crate) fn new(
        builder: &PlanBuilder,
        contents: ViewContents,
        compiler: &Compiler,
        python: &Python,
        torch: Option<&Torch>,
        environment_fingerprint: &str,
    ) -> Self {
        let os = builder.os();
        let rewrite = builder.settings.rewrite;
        let torch_standard = torch.and_then(|torch| torch.cxx_standard);
        let compiler_caches = installed_compiler_caches(builder.host);
        let compile_fixes = builder.compile_fixes();

        let id = fingerprint(&(
            &contents,
            (os, rewrite, torch_standard, &compiler_caches, &compile_fixes, builder.launcher_stamp),
            torch.map(|torch| (&torch.site_dir, &torch.stamp)),
            (&compiler.cc, &compiler.cxx, compiler.version, builder.user_variable("WindowsSDKVersion")),
            (&python.executable, &python.abi),
            environment_fingerprint,
        ));
        let flags: Vec<_> = builder.compiler_flag_variables().map(|(_, value)| value).collect();
        let compilers_id =
            fingerprint(&(&contents.toolkit_stamp, &compiler.cxx, compiler.version, compiler.glibc, flags));
        let dir = builder.cache.entry_dir(CacheBucket::Views, &format!("{}{id}", contents.name_prefix));

        let (cuda_launch, cuda_view) = match contents.cuda {
            Some((launch, view)) => (Some(launch), Some(view)),
            None => (None, None),
        };
        let launcher = LauncherConfig {
            os,
            cc: compiler.cc.clone(),
            cxx: compiler.cxx.clone(),
            cuda: cuda_launch,
            clang: contents.clang,
            rewrite,
            torch_standard,
            compile_args: fill_in_view_dir(&contents.compile_args, &dir),
            link_args: fill_in_view_dir(&contents.link_args, &dir),
            compiler_caches,
            compile_fixes,
        };
        Self {
            id,
            dir,
            launcher,
            cuda: cuda_view,
            linked_dirs: contents.linked_dirs,
            files: contents.files,
            device_compiler_files: contents.device_compiler_files,
            sdk_run_time_dirs: contents.run_time_dirs,
            compilers_id,
            is_reproducible: builder.settings.reproducible,
        }
    }

    /// The folder of the view's launchers.
    pub fn bin(&self) -> Utf8PathBuf {
        self.path("bin")
    }

    /// The full path of a file in the view. `relative` is written with forward slashes.
    pub fn path(&self, relative: &str) -> Utf8PathBuf {
        self.launcher.os.join(&self.dir, relative)
    }

    /// The folder in which the linker finds the CUDA toolkit's libraries.
    pub fn lib(&self) -> Utf8PathBuf {
        self.path(if self.launcher.os == Os::Windows { "lib/x64" } else { "lib64" })
    }

    /// The folders from which the toolkit's libraries are loaded at run time.
    pub fn run_time_dirs(&self) -> Vec<Utf8PathBuf> {
        let mut dirs = Vec::new();
        if let Some(cuda) = &self.cuda {
            for layer in &cuda.layers {
                dirs.push(layer.dlls.clone().unwrap_or_else(|| self.lib()));
            }
            dirs.dedup();
        }
        dirs.extend_from_slice(&self.sdk_run_time_dirs);
        dirs
    }

    /// The folder in which the backend keeps this configuration's objects, relative to the project.
    pub fn build_dir(&self) -> String {
        // The folder's name gets into objects through the paths of generated files, so a reproducible
        // build uses the same name on every machine.
        let suffix = if self.is_reproducible { "reproducible" } else { &self.id };
        format!("{}{suffix}", Self::BUILD_DIR_PREFIX)
    }

    /// The value of `CC`.
    pub(crate) fn c_compiler_command(&self) -> String {
        let (c_name, _) = compiler_names(self.launcher.os)[0];
        self.command(&format!("bin/{c_name}"))
    }

    /// The value of `CXX`.
    pub(crate) fn cxx_compiler_command(&self) -> String {
        let (_, cxx_name) = compiler_names(self.launcher.os)[0];
        self.command(&format!("bin/{cxx_name}"))
    }

    /// How to name one of the view's programs in a variable such as `CC`.
    ///
    /// Some build systems split such a value at spaces and others do not. So if the full path has unusual
    /// characters, this returns the bare name, which PATH resolves to the same program.
    pub(crate) fn command(&self, relative: &str) -> String {
        let os = self.launcher.os;
        // CMake reads a backslash in these variables as an escape.
        let path = os.with_forward_slashes(os.program(&self.dir, relative));
        let is_plain =
            path.chars().all(|character| character.is_alphanumeric() || "/._-+@:~".contains(character));
        if !is_plain && let Some(name) = relative.strip_prefix("bin/") {
            return name.to_owned();
        }
        path
    }
}

/// The paths of the installed ccache and sccache, by name.
fn installed_compiler_caches(host: &Host) -> BTreeMap<String, Utf8PathBuf> {
    host.tools
        .iter()
        .filter(|(name, _)| COMPILER_CACHES.contains(&name.as_str()))
        .map(|(name, tool)| (name.clone(), tool.path.clone()))
        .collect()
}

fn fill_in_view_dir(args: &[String], view_dir: &Utf8Path) -> Vec<String> {
    args.iter().map(|arg| arg.replace("{view}", view_dir.as_str())).collect()
}
