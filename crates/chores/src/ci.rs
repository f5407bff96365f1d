//! `cargo xtask ci`: checks formatting and lints in every language, then runs this system's tests.

use anyhow::Result;
use camino::Utf8Path;
use gpuwheel_devkit::{from_conda, from_pypi};
use xshell::{Shell, cmd};

const PYTHON_LINTERS: [&str; 5] =
    ["ruff==0.17.*", "mypy==2.5.*", "types-pyyaml", "types-requests", "types-setuptools"];

pub(crate) fn run(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo clippy --workspace --all-targets --locked -- -D warnings").run()?;
    lint_python(shell)?;

    if cfg!(windows) {
        eprintln!(
            "On Windows, `cargo xtask test-windows` runs the tests, and scripts and workflows are not linted."
        );
        return Ok(());
    }

    lint_scripts_and_workflows(shell)?;
    cmd!(shell, "cargo test --workspace --locked --no-fail-fast").run()?;
    Ok(())
}

fn lint_python(shell: &Shell) -> Result<()> {
    let site_dir = from_pypi(&PYTHON_LINTERS)?;
    let _python_path = shell.push_env("PYTHONPATH", &site_dir);

    let ruff = site_dir.join("bin/ruff");
    cmd!(shell, "{ruff} format --check .").run()?;
    cmd!(shell, "{ruff} check .").run()?;

    let mypy = site_dir.join("bin/mypy");
    let sources = list_files(shell, &["*.py", ":!*/tests/*"])?;
    for batch in batches_without_name_clashes(&sources) {
        cmd!(shell, "{mypy} {batch...}").run()?;
    }
    Ok(())
}

/// Groups Python files into as few mypy runs as possible.
///
/// mypy refuses two modules of one name in a run, and several examples have a `setup.py`.
fn batches_without_name_clashes(sources: &[String]) -> Vec<Vec<&str>> {
    let mut batches: Vec<Vec<&str>> = Vec::new();
    for source in sources {
        let clashes = |batch: &[&str]| batch.iter().any(|other| module_name(other) == module_name(source));
        match batches.iter_mut().find(|batch| !clashes(batch)) {
            Some(batch) => batch.push(source),
            None => batches.push(vec![source]),
        }
    }
    batches
}

/// Returns the name of a Python file's module: `setup` for `setup.py`, and `frames` for `frames/__init__.py`.
fn module_name(source: &str) -> Option<&str> {
    let path = Utf8Path::new(source);
    match path.file_stem()? {
        "__init__" => path.parent()?.file_name(),
        stem => Some(stem),
    }
}

fn lint_scripts_and_workflows(shell: &Shell) -> Result<()> {
    let shellcheck = from_conda(&["shellcheck"])?.join("shellcheck");
    let scripts = list_files(shell, &["*.sh", ".ci/run"])?;
    cmd!(shell, "{shellcheck} {scripts...}").run()?;

    let actionlint = from_conda(&["actionlint"])?.join("actionlint");
    cmd!(shell, "{actionlint} -shellcheck {shellcheck}").run()?;
    Ok(())
}

/// Lists the files that match git's `pathspecs`, including new files that git does not ignore.
fn list_files(shell: &Shell, pathspecs: &[&str]) -> Result<Vec<String>> {
    let listing =
        cmd!(shell, "git ls-files --cached --others --exclude-standard -- {pathspecs...}").read()?;
    Ok(listing.lines().map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use super::batches_without_name_clashes;

    #[test]
    fn only_modules_of_the_same_name_are_checked_apart() {
        let sources = [
            "a/setup.py",
            "b/setup.py",
            "frames/__init__.py",
            "scale/__init__.py",
            "c/frames.py",
            "probe.py",
        ]
        .map(String::from);

        let batches = batches_without_name_clashes(&sources);

        assert_eq!(batches.len(), 2);
        assert_eq!(batches[0], ["a/setup.py", "frames/__init__.py", "scale/__init__.py", "probe.py"]);
        assert_eq!(batches[1], ["b/setup.py", "c/frames.py"]);
    }
}
