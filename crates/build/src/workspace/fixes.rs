//! The fixes that a workspace builds with, and the memory of them between builds.

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{CacheBucket, compiler::CompilerFamily};
use gpuwheel_model::{Change, Fix, Month, Vendor, fingerprint};
use gpuwheel_plan::{Plan, older_tools};
use serde::{Deserialize, Serialize};

use super::Workspace;

/// What is kept in the cache for the next build of one version of a project.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Memory {
    fixes: Vec<Fix>,
    /// The changes of those fixes that are guesses, and that were still being tried when their build was stopped.
    unproven: Vec<Change>,
}

#[derive(Default)]
pub(super) struct FixState {
    /// The fixes that the next plan includes.
    pub(super) applied: Vec<Fix>,
    /// The fixes that were applied in this run and taken back.
    withdrawn: Vec<Fix>,
    /// The foreseen choices of tools that did not work here. They are not tried again.
    abandoned: Vec<Fix>,
    /// The changes that come from reading the project or its lock file. They are not remembered, because the next
    /// build reads those again.
    foreseen: Vec<Change>,
    /// What earlier builds found, including the fixes that this build has no use for.
    remembered: Memory,
    /// The applied guesses whose builds have neither succeeded nor failed.
    unproven: Vec<Change>,
    /// The file that holds `remembered`. It is known once the first plan is made.
    memory_file: Option<Utf8PathBuf>,
    /// Whether the lock file has decided the fixes to start with.
    is_locked: bool,
}

impl Workspace<'_> {
    /// The fixes that the next plan includes.
    pub fn fixes(&self) -> &[Fix] {
        &self.fixes.applied
    }

    pub(crate) fn withdrawn_fixes(&self) -> &[Fix] {
        &self.fixes.withdrawn
    }

    pub(crate) fn uses_remembered_fixes(&self) -> bool {
        self.fixes.applied.iter().any(|fix| self.fixes.remembered.fixes.contains(fix))
    }

    /// Starts with exactly the lock file's fixes.
    pub(super) fn use_locked_fixes(&mut self, fixes: Vec<Fix>) {
        self.fixes.is_locked = true;
        if !self.settings.no_fixes {
            self.fixes.foreseen = fixes.iter().map(|fix| fix.change.clone()).collect();
            self.fixes.applied = fixes;
        }
    }

    /// Applies the fixes that earlier builds found, and those that the project's files call for.
    /// `plan` is the first plan, which has none. Returns whether any was applied.
    pub(super) fn apply_known_fixes(&mut self, plan: &Plan) -> bool {
        if self.fixes.memory_file.is_some() || !self.project.exists() {
            return false;
        }
        let memory_file = self.memory_file(plan.accelerator.vendor);
        // A file that another version wrote, or that is damaged, costs only a failed attempt.
        let stored = std::fs::read(&memory_file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        self.fixes.remembered = stored.unwrap_or_default();
        self.fixes.memory_file = Some(memory_file);
        if self.settings.no_fixes || self.fixes.is_locked {
            return false;
        }

        let Memory { fixes, unproven } = self.fixes.remembered.clone();
        for fix in fixes {
            let applied = self.try_fixes(vec![fix]);
            self.fixes.unproven.extend(applied.into_iter().filter(|change| unproven.contains(change)));
        }
        for fix in self.foresee_fixes(plan) {
            let applied = self.try_fixes(vec![fix]);
            self.fixes.foreseen.extend(applied);
        }
        !self.fixes.applied.is_empty()
    }

    /// Applies those of `fixes` that would change the build, and returns their changes.
    /// The later ones only accompany the first, so none is applied without it.
    pub(crate) fn try_fixes(&mut self, fixes: Vec<Fix>) -> Vec<Change> {
        let mut changes = Vec::new();
        for fix in fixes {
            if self.would_change_build(&fix.change) {
                changes.push(fix.change.clone());
                self.fixes.applied.push(fix);
            } else if changes.is_empty() {
                break;
            }
        }
        changes
    }

    pub(crate) fn withdraw_fixes(&mut self, changes: &[Change]) {
        let withdrawn = self.fixes.applied.extract_if(.., |fix| changes.contains(&fix.change));
        self.fixes.withdrawn.extend(withdrawn);
    }

    /// Takes back the choices of older tools that no failure led to. Returns whether there were any.
    pub(crate) fn withdraw_foreseen_tools(&mut self) -> bool {
        if self.fixes.is_locked {
            return false;
        }
        let is_tool = |change: &mut Change| matches!(change, Change::CudaBelow(_) | Change::TorchBelow(_));
        let tools: Vec<_> = self.fixes.foreseen.extract_if(.., is_tool).collect();
        self.fixes
            .abandoned
            .extend(self.fixes.applied.iter().filter(|fix| tools.contains(&fix.change)).cloned());
        self.withdraw_fixes(&tools);
        !tools.is_empty()
    }

    pub(crate) fn mark_unproven(&mut self, guesses: impl IntoIterator<Item = Change>) {
        self.fixes.unproven.extend(guesses);
    }

    /// For a build that has succeeded, which proves every guess.
    pub(crate) fn confirm_fixes(&mut self) {
        self.fixes.unproven.clear();
    }

    /// Takes back the guesses that an interrupted build left. Returns whether there were any.
    pub(crate) fn withdraw_unproven_fixes(&mut self) -> bool {
        let guesses = std::mem::take(&mut self.fixes.unproven);
        self.withdraw_fixes(&guesses);
        !guesses.is_empty()
    }

    /// The limit that gives the CUDA of `month`, or the next one that can build for the GPUs.
    pub(crate) fn cuda_of(&self, month: Month) -> Option<Change> {
        older_tools::cuda_limits(month).map(Change::CudaBelow).find(|change| self.would_change_build(change))
    }

    /// A fix changes nothing if the user's own settings overrule it, and is of no use if no plan can include it.
    pub(crate) fn would_change_build(&self, change: &Change) -> bool {
        let applied = &self.fixes.applied;
        if applied.iter().chain(&self.fixes.abandoned).any(|fix| fix.change == *change) {
            return false;
        }
        let with_change = [&applied[..], &[Fix::new("", change.clone())]].concat();
        let (Ok(before), Ok(after)) = (self.plan_with(applied), self.plan_with(&with_change)) else {
            return false;
        };
        match change {
            Change::ToolkitPath(path) => {
                self.may_copy_sources && before.view.cuda.is_some() && !Utf8Path::new(path).exists()
            }
            Change::RunCythonAgain => self.may_copy_sources,
            Change::TorchBelow(limit) => {
                let is_older_already = before.torch.as_ref().is_some_and(|torch| {
                    gpuwheel_model::Version::find_in(&torch.version).is_some_and(|version| version < *limit)
                });
                !is_older_already
                    && *limit > older_tools::oldest_usable_torch(&before)
                    && !before.builds_like(&after)
            }
            // The fix is for a gcc that is too new, and is no reason to replace any other compiler.
            Change::GccBelow(_)
                if before
                    .compiler
                    .as_ref()
                    .is_some_and(|compiler| compiler.family != CompilerFamily::Gcc) =>
            {
                false
            }
            _ => !before.builds_like(&after),
        }
    }

    /// Saves the fixes that failures have led to, so that the next build of this version starts with them.
    pub(crate) fn remember_fixes(&self) {
        let FixState { applied, withdrawn, foreseen, remembered, unproven, memory_file: Some(file), .. } =
            &self.fixes
        else {
            return;
        };
        let mut fixes = remembered.fixes.clone();
        fixes.retain(|fix| !withdrawn.contains(fix));
        for fix in applied.iter().filter(|fix| !foreseen.contains(&fix.change)) {
            if !fixes.iter().any(|old| old.change == fix.change) {
                fixes.push(fix.clone());
            }
        }
        let memory = Memory { fixes, unproven: unproven.clone() };
        if memory == *remembered || self.settings.no_fixes {
            return;
        }

        let saved = serde_json::to_vec_pretty(&memory)
            .map_err(Into::into)
            .and_then(|json| gpuwheel_process::write_atomically(file, &json));
        if let Err(error) = saved {
            self.context.warn(&format!("the fixes are not saved for the next build: {error:#}"));
        }
    }

    /// For a project that has just been built with `--no-fixes`, and so no longer needs what earlier builds found.
    pub(crate) fn forget_fixes(&self) {
        if let Some(file) = &self.fixes.memory_file {
            let _ = std::fs::remove_file(file);
        }
    }

    fn memory_file(&self, vendor: Vendor) -> Utf8PathBuf {
        let project = &self.project;
        // If only the build script knows the version, any change to that script counts as a new version.
        let version =
            project.version.as_ref().or(project.sdist_version.as_ref()).unwrap_or(&project.scripts.code);
        let patches: Vec<_> = self.patches.iter().map(|patch| &patch.sha256).collect();
        // A limit that was learned for the old requirements could contradict the new ones.
        let key = fingerprint(&(&project.stable_id, version, vendor, patches, &project.requires));
        self.cache.entry_dir(CacheBucket::History, &format!("{key}.fixes"))
    }
}
