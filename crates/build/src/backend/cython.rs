//! Makes an sdist's C files again from their Cython sources, when the Cython that made them is too old for this Python.

use gpuwheel_host::Env;
use gpuwheel_model::{Change, Result};
use gpuwheel_process::Command;

use crate::{monitor::Monitor, prepared::PreparedBuild};

/// Does nothing unless a fix asks for it, and then the sources are a private copy. `python` must have Cython.
pub(super) fn regenerate(
    prepared: &PreparedBuild,
    python: &str,
    env: &Env,
    monitor: &mut Monitor,
) -> Result<()> {
    let PreparedBuild { workspace, project, .. } = prepared;
    if !workspace.fixes().iter().any(|fix| fix.change == Change::RunCythonAgain) {
        return Ok(());
    }

    for output in &project.sources.hints.cython_outputs {
        // If the file is a link, Cython would write through it.
        fs_err::remove_file(project.root.join(&output.path))?;

        let source = project.root.join(&output.path).with_extension("pyx");
        let mut argv = vec![python, "-m", "cython", if output.is_python_3 { "-3" } else { "-2" }];
        if output.path.extension() != Some("c") {
            argv.push("--cplus");
        }
        argv.extend(["-o", output.path.as_str(), source.as_str()]);
        let argv = argv.into_iter().map(str::to_owned).collect();
        let command = Command { argv, dir: project.root.clone(), env: env.for_child_process() };
        monitor.run(&command, "Cython failed")?;
    }
    Ok(())
}
