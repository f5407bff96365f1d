//! Clones git repositories, and looks up which commit a branch or tag points to.

use camino::Utf8Path;
use gpuwheel_model::{Cause, Failure, Result};

use crate::Provisioner;

/// Whether `revision` is a full SHA-1 or SHA-256 commit id, which always names the same content.
pub(super) fn is_full_commit_id(revision: &str) -> bool {
    matches!(revision.len(), 40 | 64) && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Provisioner<'_> {
    /// Clones `url` into `dir`, and checks out `revision` with its submodules.
    pub(super) fn clone_repository(&self, url: &str, revision: Option<&str>, dir: &Utf8Path) -> Result<()> {
        let goal = format!("check out {url}");
        // The clone is not shallow, because projects take their version from the tags in their history.
        self.run_git(&goal, url, &["clone", "--quiet", "--filter=blob:none", "--", url, dir.as_str()])?;

        let run_in_clone = |args: &[&str]| self.run_git(&goal, url, &[&["-C", dir.as_str()], args].concat());
        match revision {
            // A clone leaves out references such as `refs/pull/1/head`, so these are fetched separately.
            Some(reference) if reference.starts_with("refs/") => {
                run_in_clone(&["fetch", "--quiet", "origin", reference])?;
                run_in_clone(&["checkout", "--quiet", "FETCH_HEAD"])?;
            }
            Some(revision) => run_in_clone(&["checkout", "--quiet", revision, "--"])?,
            None => {}
        }
        run_in_clone(&["submodule", "update", "--quiet", "--init", "--recursive"])
    }

    /// Undoes every change in the clone of `url` at `dir`, and in its submodules.
    pub(super) fn reset_clone(&self, url: &str, dir: &Utf8Path) -> Result<()> {
        for command in [["reset", "--quiet", "--hard"], ["clean", "--quiet", "-ffdx"]] {
            for prefix in [&[][..], &["submodule", "--quiet", "foreach", "--recursive", "git"]] {
                self.run_git(
                    "restore the sources",
                    url,
                    &[&["-C", dir.as_str()], prefix, &command].concat(),
                )?;
            }
        }
        Ok(())
    }

    /// Returns the commits that a branch or tag points to now. An abbreviated commit id gives none.
    pub(super) fn list_remote_commits(&self, url: &str, revision: Option<&str>) -> Result<Vec<String>> {
        let output = self.log.tail(self.cancel)?;
        self.run_git(&format!("reach {url}"), url, &["ls-remote", "--", url, revision.unwrap_or("HEAD")])?;

        let mut commits = Vec::new();
        output.finish(|line| {
            let first_column = line.split('\t').next().unwrap_or_default();
            if is_full_commit_id(first_column) {
                commits.push(first_column.to_owned());
            }
        })?;
        Ok(commits)
    }

    /// Runs `git ARGS` for the repository at `url`.
    fn run_git(&self, goal: &str, url: &str, args: &[&str]) -> Result<()> {
        self.check_may_fetch(url)?;
        let Some(git) = self.env.which("git") else {
            let remedy = "Install git, or name an sdist.";
            return Err(Failure::new(Cause::MissingTool, "git is not on PATH", remedy));
        };

        let mut env = self.env.clone();
        env.set("GIT_TERMINAL_PROMPT", "0");
        let mut command_line = vec![git.as_str(), "-c", "core.longpaths=true"];
        command_line.extend(args);
        self.run_tool(goal, &command_line, &env)
    }
}
