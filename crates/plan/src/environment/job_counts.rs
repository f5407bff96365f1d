//! Tells each build system how many jobs and threads to run.

use gpuwheel_model::{Vendor, launcher::THREADS_VARIABLE};

use super::Environment;
use crate::{Jobs, builder::PlanBuilder};

/// The variables from which torch, CMake and Meson read their job counts.
pub const JOB_VARIABLES: [&str; 3] = ["MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "MESON_NUM_PROCESSES"];

const THREADS_PLACEHOLDER: &str = "{threads}";
const LINK_JOBS_PLACEHOLDER: &str = "{link-jobs}";

/// Whether a value from a profile has a placeholder that [`Environment::set_job_counts`] fills in.
pub(super) fn has_job_placeholder(template: &str) -> bool {
    template.contains(THREADS_PLACEHOLDER) || template.contains(LINK_JOBS_PLACEHOLDER)
}

impl Environment {
    /// Sets the job counts. This comes after the fingerprint, so that a new count causes no rebuild.
    pub(crate) fn set_job_counts(&mut self, builder: &PlanBuilder, vendor: Vendor, jobs: &Jobs) {
        let threads = jobs.nvcc_threads.to_string();
        let link_jobs = jobs.link_jobs.map(|count| count.to_string()).unwrap_or_default();
        let switches = builder.profile.switches(vendor);

        for (name, value) in &mut self.variables {
            let is_from_profile = builder.profile.env.contains_key(name) || switches.env.contains_key(name);
            if is_from_profile {
                *value =
                    value.replace(THREADS_PLACEHOLDER, &threads).replace(LINK_JOBS_PLACEHOLDER, &link_jobs);
            }
        }

        for name in JOB_VARIABLES {
            self.set(name, jobs.max_jobs);
        }
        self.set(THREADS_VARIABLE, &threads);
        if !switches.env.contains_key("NVCC_THREADS") {
            self.set("NVCC_THREADS", &threads);
        }
        if builder.project.backend == "mesonpy" {
            let compile_args = self.config_settings.entry("compile-args".to_owned()).or_default();
            compile_args.push(format!("-j{}", jobs.max_jobs));
        }
    }
}
