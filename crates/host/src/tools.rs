//! Finds cmake, ninja and the compiler caches on PATH.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use gpuwheel_model::Version;
use serde::{Deserialize, Serialize};

use crate::{Env, run_probe, threads::parallel_map};

/// The compiler caches that projects put in front of a compiler, as in `CXX="ccache g++"`.
pub const COMPILER_CACHES: [&str; 2] = ["ccache", "sccache"];

/// A build tool that is installed on the machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tool {
    pub path: Utf8PathBuf,
    pub version: Version,
}

/// Returns the tools that are on PATH and report a version, by name.
pub(crate) fn find_tools(env: &Env) -> BTreeMap<String, Tool> {
    let names = [["cmake", "ninja"], COMPILER_CACHES].concat();
    let tools = parallel_map(&names, |&name| Some((name.to_owned(), find_tool(name, env)?)));
    tools.into_iter().flatten().collect()
}

fn find_tool(name: &str, env: &Env) -> Option<Tool> {
    let path = env.which(name)?;
    let output = run_probe(&path, &["--version"], env).ok()?;
    Some(Tool { path, version: Version::find_in(&output)? })
}
