//! Sets the variables that make every build system use the view, whatever the accelerator.

use gpuwheel_host::{python::Python, torch::Torch};
use gpuwheel_model::Os;

use super::Environment;
use crate::{View, build_tools, builder::PlanBuilder, cross};

/// These turn off the project's own compiler caches. Such a cache cannot see how the launcher changes a
/// command, so it would return objects that were compiled for other targets.
const DISABLE_CACHE_VARIABLES: [&str; 3] = ["CCACHE_DISABLE", "SCCACHE_RECACHE", "TORCH_NO_COMPILER_WRAPPER"];

impl Environment {
    /// Makes the build use the view's compilers and build folder, and the chosen Python and torch.
    pub(crate) fn use_view(
        &mut self,
        builder: &mut PlanBuilder,
        view: &View,
        python: &Python,
        torch: Option<&Torch>,
    ) {
        self.set("CC", view.c_compiler_command());
        self.set("CXX", view.cxx_compiler_command());
        for name in DISABLE_CACHE_VARIABLES {
            self.set(name, "1");
        }

        // Without this, CMake 4 refuses a project whose `cmake_minimum_required` is older than 3.5.
        let policy_minimum = builder.user_variable("CMAKE_POLICY_VERSION_MINIMUM").unwrap_or("3.5");
        self.set("CMAKE_POLICY_VERSION_MINIMUM", policy_minimum);

        self.set_build_dir(builder, view);
        if builder.is_cross() && builder.project.backend == "mesonpy" {
            let setup_args = self.config_settings.entry("setup-args".to_owned()).or_default();
            setup_args.insert(0, cross::meson_cross_file_option(view));
        }

        self.set_path(builder, view, python, torch);
        if let Some(torch) = torch {
            // scikit-build-core looks for torch only among the build environment's own packages.
            let torch_cmake_dir = self.os.join(&torch.site_dir, "torch/share/cmake");
            self.prepend(builder, "CMAKE_PREFIX_PATH", vec![torch_cmake_dir]);
        }
    }

    /// Tells setuptools, scikit-build-core and Meson to build in the view's build folder.
    fn set_build_dir(&mut self, builder: &PlanBuilder, view: &View) {
        // A value that an earlier `gpuwheel env` exported is not the user's, and is replaced.
        let user_has_setuptools_config = builder
            .user_variable("DIST_EXTRA_CONFIG")
            .is_some_and(|file| !builder.cache.is_added_by_env_task(file.into()));
        if !user_has_setuptools_config {
            self.set("DIST_EXTRA_CONFIG", view.path(View::SETUPTOOLS_CONFIG));
        }

        if builder.project.keeps_build_dir || view.is_reproducible {
            self.set("SKBUILD_BUILD_DIR", view.build_dir());
        }
        if view.is_reproducible && builder.project.backend == "mesonpy" && self.os != Os::Windows {
            self.config_settings.entry("build-dir".to_owned()).or_insert_with(|| vec![view.build_dir()]);
        }
    }

    fn set_path(&mut self, builder: &mut PlanBuilder, view: &View, python: &Python, torch: Option<&Torch>) {
        let mut dirs = vec![view.bin()];
        dirs.extend(build_tools::require_cmake_and_ninja(builder, torch));
        if builder.settings.python.is_some() {
            let (python_dir, _) = self.os.split_file_name(&python.executable);
            dirs.push(python_dir.to_owned());
        }
        if self.os == Os::Windows {
            // Windows looks for DLLs on PATH.
            dirs.extend(view.run_time_dirs());
        }
        self.prepend(builder, "PATH", dirs);
    }
}
