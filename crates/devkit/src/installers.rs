//! Installs a wheel with pip or uv, to check that real installers accept it.

use anyhow::Result;
use camino::Utf8Path;

use crate::packages::from_pypi;

/// The installers that [`install_with`] knows.
pub const INSTALLERS: [&str; 2] = ["pip", "uv"];

/// Python code that prints the name and version of each distribution in the folders that it is given.
const LIST_DISTRIBUTIONS: &str = "
import sys
from importlib.metadata import distributions

for distribution in distributions(path=sys.argv[1:]):
    print(distribution.metadata['Name'], distribution.version)
";

/// Installs a wheel into `site_dir`, and returns the name and version that Python then finds there.
///
/// The installer acts as if for Python 3.12 on x86-64 Linux, whatever the machine has.
pub fn install_with(installer: &str, wheel: &Utf8Path, site_dir: &Utf8Path) -> Result<String> {
    let program;
    let mut args;
    if installer == "uv" {
        program = from_pypi(&["uv"])?.join("bin/uv").into_string();
        args = vec!["pip", "install", "--no-cache", "--python", "python3"];
        args.extend(["--python-platform", "x86_64-manylinux_2_28"]);
    } else {
        program = "python3".to_owned();
        args = vec!["-m", "pip", "install", "--no-compile"];
        for platform in ["manylinux_2_28_x86_64", "manylinux2014_x86_64", "linux_x86_64"] {
            args.extend(["--platform", platform]);
        }
    }
    args.extend(["--python-version", "3.12", "--quiet", "--no-index", "--no-deps"]);
    args.extend(["--target", site_dir.as_str(), wheel.as_str()]);
    duct::cmd(program, args).stdin_null().run()?;

    Ok(duct::cmd!("python3", "-c", LIST_DISTRIBUTIONS, site_dir).read()?)
}
