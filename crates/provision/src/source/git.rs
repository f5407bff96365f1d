//! Sources in git repositories.

use anyhow::{Result, bail};
use camino::Utf8Path;
use gpuwheel_model::{Cause, Failure};

use crate::Provisioner;

/// Whether a revision is a whole commit id, which never moves.
pub(crate) fn is_commit(revision: &str) -> bool {
    [40, 64].contains(&revision.len()) && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Provisioner<'_> {
    pub(super) fn clone_into(&self, url: &str, revision: Option<&str>, dir: &Utf8Path) -> Result<()> {
        let goal = format!("check out {url}");
        let git = |args: &[&str]| self.run_git(&goal, url, args);
        // Tags come along, since projects take their version from them.
        git(&["clone", "--quiet", "--filter=blob:none", "--", url, dir.as_str()])?;
        let in_clone = |args: &[&str]| git(&[&["-C", dir.as_str()], args].concat());
        match revision {
            // A clone leaves out pull requests and the like.
            Some(reference) if reference.starts_with("refs/") => {
                in_clone(&["fetch", "--quiet", "origin", reference])?;
                in_clone(&["checkout", "--quiet", "FETCH_HEAD"])?;
            }
            Some(revision) => in_clone(&["checkout", "--quiet", revision, "--"])?,
            None => {}
        }
        in_clone(&["submodule", "update", "--quiet", "--init", "--recursive"])
    }

    /// What a branch or tag stands for now. The answer is empty for an abbreviated commit id.
    pub(super) fn commits_of(&self, url: &str, revision: Option<&str>) -> Result<Vec<String>> {
        let output = self.log.tail()?;
        self.run_git(&format!("reach {url}"), url, &["ls-remote", "--", url, revision.unwrap_or("HEAD")])?;
        let mut commits = Vec::new();
        output.finish(|line| {
            commits.extend(line.split('\t').next().filter(|word| is_commit(word)).map(str::to_owned));
        })?;
        Ok(commits)
    }

    fn run_git(&self, goal: &str, url: &str, args: &[&str]) -> Result<()> {
        self.refuse_offline(url)?;
        let Some(git) = self.variables.which("git") else {
            bail!(Failure::new(Cause::MissingTool, "git is not on PATH", "Install git, or name an sdist."));
        };
        let mut variables = self.variables.clone();
        variables.set("GIT_TERMINAL_PROMPT", "0");
        self.run(goal, &[&[git.as_str(), "-c", "core.longpaths=true"], args].concat(), &variables)
    }
}
