//! The user's own shell commands: before and after a build, and as tests.

use anyhow::Result;
use camino::Utf8Path;
use gpuwheel_host::Variables;
use gpuwheel_run::Command;

use super::monitor::Monitor;
use crate::session::Session;

/// Runs the commands of the option `name`, each as a step.
pub(super) fn run(
    session: &Session,
    name: &str,
    lines: &[String],
    wheel: Option<&Utf8Path>,
    variables: &Variables,
    scratch: &Utf8Path,
    monitor: &mut Monitor,
) -> Result<()> {
    let root = &*session.project.build_root;
    let paths: Vec<_> = [("project", root)].into_iter().chain(wheel.map(|it| ("wheel", it))).collect();
    lines.iter().try_for_each(|line| {
        let command = command(line, &paths, root, variables, scratch)?;
        session
            .console
            .step(&format!("Run {name}"), || monitor.run(&command, &format!("the {name} command failed")))
    })
}

/// A script in `scratch` that runs `line` in `dir`. Each of `paths` is a variable, such as
/// `GPUWHEEL_WHEEL`, and `{wheel}` stands for that variable, so a path is never read as code.
pub(super) fn command(
    line: &str,
    paths: &[(&str, &Utf8Path)],
    dir: &Utf8Path,
    variables: &Variables,
    scratch: &Utf8Path,
) -> Result<Command> {
    let (mut script, mut variables) = (line.to_owned(), variables.clone());
    for (name, path) in paths {
        let variable = format!("GPUWHEEL_{}", name.to_uppercase());
        script = script.replace(
            &format!("{{{name}}}"),
            &if cfg!(windows) { format!("\"%{variable}%\"") } else { format!("\"${variable}\"") },
        );
        variables.set(&variable, path);
    }
    let words = if cfg!(windows) {
        // cmd does not read its arguments as other programs do, so the line goes into a file.
        let file = scratch.join("command.cmd");
        fs_err::write(&file, batch_file(&script, &variables, dir))?;
        vec![file.into_string()]
    } else {
        ["sh", "-ec", &script].map(String::from).into()
    };
    Ok(Command { words, dir: dir.to_owned(), env: variables.for_child() })
}

/// Stops at the first line that fails, as `sh -e` does. By itself cmd goes on, and only the last line decides.
fn batch_file(script: &str, variables: &Variables, dir: &Utf8Path) -> String {
    let mut file = "@echo off\r\nchcp 65001 >nul\r\n".to_owned();
    let (mut is_continued, mut open_blocks) = (false, 0_usize);
    for line in script.lines() {
        // A batch file that is run without `call` never returns to the one that ran it.
        if !is_continued && runs_a_batch_file(line, variables, dir) {
            file += "call ";
        }
        file += &format!("{line}\r\n");
        let line = line.trim();
        is_continued = line.ends_with('^');
        open_blocks =
            open_blocks.saturating_sub(usize::from(line.starts_with(')'))) + usize::from(line.ends_with('('));
        if !is_continued && !line.ends_with('(') {
            // Inside a block, cmd fills in `%errorlevel%` before any of the block has run.
            file += match open_blocks {
                0 => "if %errorlevel% neq 0 exit /b %errorlevel%\r\n",
                _ => "if errorlevel 1 exit /b 1\r\n",
            };
        }
    }
    file
}

fn runs_a_batch_file(line: &str, variables: &Variables, dir: &Utf8Path) -> bool {
    let line = line.trim_start();
    let program = match line.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => line.split_whitespace().next(),
    };
    let Some(program) = program else { return false };
    let is_batch = |path: &str| {
        [".bat", ".cmd"].iter().any(|end| path.to_lowercase().trim_end_matches('"').ends_with(end))
    };
    is_batch(program)
        || line.split_whitespace().next().is_some_and(is_batch)
        || ["bat", "cmd"].iter().any(|extension| dir.join(format!("{program}.{extension}")).is_file())
        || variables.which(program).is_some_and(|path| is_batch(path.as_str()))
}
