//! Runs a Windows batch file, such as `vcvarsall.bat`, to learn which variables it sets.

use camino::Utf8Path;
use gpuwheel_model::{Os, text};

use crate::{Env, ProbeError};

pub(crate) struct BatchFileOutput {
    /// The complete environment after the batch file has run. It is empty if the batch file failed.
    pub(crate) env: Env,
    /// Everything that the batch file printed.
    pub(crate) messages: String,
}

/// Runs `batch_file` in cmd. This fails only if cmd itself cannot be run.
pub(crate) fn run_batch_file(
    batch_file: &Utf8Path,
    args: &[&str],
    env: &Env,
) -> Result<BatchFileOutput, ProbeError> {
    // The batch file runs in its own folder, so cmd never sees a path whose characters it might interpret.
    let (dir, file_name) = Os::Windows.split_file_name(batch_file);
    let relative_path = format!(r".\{file_name}");

    // `/u` makes cmd write UTF-16. The batch file's output goes to standard error, so that standard
    // output holds only the variables that `set` lists.
    let cmd_args = [&["/d", "/u", "/v:off", "/c", &relative_path], args, &["1>&2", "&&", "set"]].concat();
    let cmd = Os::Windows.program(env.get("SystemRoot").unwrap_or(r"C:\Windows"), "System32/cmd");
    let output = duct::cmd(cmd.as_std_path(), cmd_args)
        .dir(dir)
        .full_env(env.for_child_process())
        .stdin_null()
        .stdout_capture()
        .stderr_capture()
        .unchecked()
        .run()
        .map_err(|error| ProbeError::new(format!("{cmd} cannot be run: {error}")))?;

    let variable_list = text::from_utf16(&output.stdout);
    Ok(BatchFileOutput {
        env: variable_list.lines().filter_map(|line| line.split_once('=')).collect(),
        messages: text::from_utf16(&output.stderr),
    })
}
