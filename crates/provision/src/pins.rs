//! Pins packages for the lock file, and installs pinned packages.
//!
//! A pin is the exact version and the hashes that a requirement resolved to on the day of locking.

use camino::Utf8Path;
use gpuwheel_model::{Cause, Failure, Requirement, Result, paths::file_url, text};
use gpuwheel_plan::{
    Download, DownloadKind, TorchIndex,
    lock::{LockedPackage, PinnedPackages},
};

use crate::{
    Provisioner,
    temp_dir::TempDir,
    uv::{ExtraEnv, platform_options},
};

/// What `uv pip compile` is asked to resolve.
struct ResolveRequest<'a> {
    requirements: &'a [Requirement],
    /// Whether torch is left out, together with the packages that only torch requires.
    excludes_torch: bool,
    platform_options: &'a [&'a str],
    extra_env: &'a ExtraEnv<'a>,
}

impl Provisioner<'_> {
    /// Resolves `download` to the exact packages that installing it today would give.
    pub fn resolve_pins(&self, download: &Download) -> Result<PinnedPackages> {
        let goal = format!("find the packages of {}", download.title);
        if !download.conda.is_empty() {
            let packages = self.resolve_conda_packages(&goal, &download.conda)?;
            return Ok(PinnedPackages { requested: download.conda.clone(), index: None, packages });
        }

        self.check_torch_index(download)?;
        let request = ResolveRequest {
            requirements: &download.pypi,
            excludes_torch: false,
            platform_options: &platform_options(download),
            extra_env: &self.index_env(download),
        };
        let mut pins = self.resolve_python_packages(&goal, &request)?;
        if let DownloadKind::Torch { index: TorchIndex::Backend(backend) } = &download.kind {
            pins.index = Some(backend.clone());
        }
        Ok(pins)
    }

    /// Resolves a project's build requirements. If the build has its own torch, torch is left out.
    pub fn resolve_build_pins(
        &self,
        requirements: &[Requirement],
        has_torch: bool,
    ) -> Result<PinnedPackages> {
        let request =
            ResolveRequest { requirements, excludes_torch: has_torch, platform_options: &[], extra_env: &[] };
        self.resolve_python_packages("find the build requirements", &request)
    }

    fn resolve_python_packages(&self, goal: &str, request: &ResolveRequest) -> Result<PinnedPackages> {
        for requirement in request.requirements {
            check_lockable(requirement)?;
        }

        let packages = parse_pins(&self.run_pip_compile(goal, request)?);
        if let Some(package) = packages.iter().find(|package| package.sha256.is_empty()) {
            let message = format!("the index gives no SHA-256 for {} {}", package.name, package.version);
            let remedy = "Lock against an index that states hashes.";
            return Err(Failure::new(Cause::DownloadFailed, message, remedy));
        }

        let requested = request.requirements.iter().map(Requirement::to_string).collect();
        Ok(PinnedPackages { requested, index: None, packages })
    }

    /// Runs `uv pip compile`, and returns the requirements file that it wrote.
    fn run_pip_compile(&self, goal: &str, request: &ResolveRequest) -> Result<String> {
        let temp_dir = TempDir::new()?;
        let input = temp_dir.join("wanted.in");
        let excludes = temp_dir.join("excludes.txt");
        let overrides = temp_dir.join("overrides.txt");
        let output = temp_dir.join("pins.txt");
        fs_err::write(&overrides, self.sibling_overrides(request.requirements))?;
        fs_err::write(&input, text::join(request.requirements, "\n"))?;
        fs_err::write(&excludes, if request.excludes_torch { "torch" } else { "" })?;

        let overrides_url = file_url(&overrides);
        let mut args = vec!["pip", "compile", "--quiet", "--generate-hashes", "--no-header", "--no-annotate"];
        args.extend(["--python", self.python()?.executable.as_str()]);
        args.extend(request.platform_options);
        args.extend(["--excludes", excludes.as_str(), "--overrides", &overrides_url]);
        args.extend(["-o", output.as_str(), input.as_str()]);
        self.run_uv(goal, &args, request.extra_env)?;

        Ok(fs_err::read_to_string(output)?)
    }

    /// Installs the packages in `pins` and no others, and checks each against its hashes.
    pub(crate) fn install_pinned(
        &self,
        goal: &str,
        python: &Utf8Path,
        options: &[&str],
        pins: &PinnedPackages,
        extra_env: &ExtraEnv,
    ) -> Result<()> {
        let temp_dir = TempDir::new()?;
        let pins_file = temp_dir.join("pins.txt");
        fs_err::write(&pins_file, pins.packages.iter().map(format_pin).collect::<String>())?;

        let mut args = vec!["pip", "install", "--python", python.as_str()];
        args.extend(["--require-hashes", "--no-deps", "-r", pins_file.as_str()]);
        args.extend(options);
        self.run_uv(goal, &args, extra_env)
    }
}

/// Fails for a requirement that bypasses the index.
fn check_lockable(requirement: &Requirement) -> Result<()> {
    // The whole text is searched, because uv also accepts a URL with no name, and reads a second
    // line as another requirement or an option.
    let text = requirement.as_str();
    if text.contains("://") || text.contains('\n') {
        let message = format!("{requirement} names an address, so it cannot be locked");
        let remedy = "Require it by name and version, from an index.";
        return Err(Failure::new(Cause::BadConfig, message, remedy));
    }
    Ok(())
}

/// Formats `package` as a line of a requirements file.
fn format_pin(package: &LockedPackage) -> String {
    let hashes = package.sha256.join(" --hash=sha256:");
    format!("{}=={} --hash=sha256:{hashes}\n", package.name, package.version)
}

/// Parses the output of `uv pip compile`, where each package is `NAME==VERSION --hash=sha256:HASH...`.
fn parse_pins(requirements_file: &str) -> Vec<LockedPackage> {
    let lines = requirements_file.lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut packages: Vec<LockedPackage> = Vec::new();
    // A sibling is listed as `NAME @ URL`. It is not pinned, so its hashes are skipped.
    let mut is_in_sibling = false;

    for word in lines.flat_map(str::split_whitespace) {
        if word == "@" {
            is_in_sibling = true;
        } else if let Some(hash) = word.strip_prefix("--hash=sha256:") {
            if !is_in_sibling && let Some(package) = packages.last_mut() {
                package.sha256.push(hash.to_owned());
            }
        } else if let Some(package) = parse_exact_version(word) {
            is_in_sibling = false;
            packages.push(package);
        }
    }
    packages
}

/// Parses `NAME==VERSION` into a package that has no hashes yet.
fn parse_exact_version(word: &str) -> Option<LockedPackage> {
    let requirement = Requirement::new(word);
    let version = requirement.range_text().strip_prefix("==")?;
    if requirement.name().is_empty() {
        return None;
    }
    Some(LockedPackage {
        name: requirement.name().to_owned(),
        version: version.to_owned(),
        build: None,
        sha256: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_pins_and_skips_siblings() {
        let output = "# A comment on x==1\nFoo_Bar==1.0+cu130 \\\n    --hash=sha256:aa \\\n    --hash=sha256:bb\n\
            local @ file:///wheels/local.whl \\\n    --hash=sha256:cc\nlast==2 --hash=sha256:dd\n";
        let lines: Vec<_> = parse_pins(output).iter().map(format_pin).collect();
        assert_eq!(
            lines,
            ["foo-bar==1.0+cu130 --hash=sha256:aa --hash=sha256:bb\n", "last==2 --hash=sha256:dd\n"]
        );
    }
}
