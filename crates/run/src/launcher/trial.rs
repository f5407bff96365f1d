//! One try of a compile, in a group of its own, with its messages held back.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    process::{Command, ExitCode, ExitStatus},
    time::Duration,
};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_explain::{Death, death_in, is_a_reason};
use gpuwheel_model::paths::TEMPORARY_VARIABLES;
use gpuwheel_schedule::{Outcome, Spent};

use super::{
    child::{self, Group},
    connection::Connection,
};
use crate::tree::remove_partial;

pub(super) struct Tried {
    pub(super) status: ExitStatus,
    pub(super) outcome: Outcome,
    pub(super) spent: Spent,
    /// Made just before the compiler started, and so a time on the file system's own clock.
    pub(super) start_mark: fs::Metadata,
    pub(super) stdout: Utf8PathBuf,
    pub(super) stderr: Utf8PathBuf,
}

pub(super) fn run(
    mut command: Command,
    output: Option<&Utf8Path>,
    scratch: &Utf8Path,
    governor: &Connection,
) -> io::Result<Tried> {
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| scratch.join(name));
    let messages = File::create(&stdout)?;
    let start_mark = messages.metadata()?;
    command
        .stdout(messages)
        .stderr(File::create(&stderr)?)
        .envs(TEMPORARY_VARIABLES.iter().map(|name| (name, scratch)));
    let group = Group::start(&mut command, output)?;
    governor.compiler_started(group.id())?;
    let (status, spent) = group.wait()?;
    governor.compiler_ended();
    // MSVC reports on standard output.
    let outcome = if status.success() { Outcome::Succeeded } else { judge(status, &[&stderr, &stdout]) };
    // A compiler that reports an error has cleaned up, and may have refused to touch that file.
    if child::fatality(status).is_some() || [Outcome::Killed, Outcome::Exhausted].contains(&outcome) {
        output.into_iter().for_each(remove_partial);
        // nvcc's intermediate files can take gigabytes.
        let files = scratch.read_dir_utf8()?.flatten().map(camino::Utf8DirEntry::into_path);
        files.filter(|path| ![&stdout, &stderr].contains(&path)).for_each(|path| remove_partial(&path));
    }
    Ok(Tried { status, outcome, spent, start_mark, stdout, stderr })
}

impl Tried {
    pub(super) fn wrote(&self, output: &Utf8Path) -> bool {
        /// FAT keeps times this coarsely.
        const GRAIN: Duration = Duration::from_secs(2);
        let written = output.metadata().and_then(|it| it.modified()).ok();
        written.map(|time| time + GRAIN) >= self.start_mark.modified().ok()
    }

    pub(super) fn pass_on(self, compiler: &str) -> io::Result<ExitCode> {
        pass_on_file(&self.stdout, &mut io::stdout())?;
        pass_on_file(&self.stderr, &mut io::stderr())?;
        if let Some(fatality) = child::fatality(self.status) {
            eprintln!("{compiler}: error: the compiler {fatality}");
        }
        Ok(child::exit_code(self.status)
            .and_then(|code| u8::try_from(code).ok())
            .map_or(ExitCode::FAILURE, ExitCode::from))
    }
}

fn pass_on_file(path: &Utf8Path, stream: &mut impl io::Write) -> io::Result<()> {
    io::copy(&mut File::open(path)?, stream)?;
    stream.flush()
}

fn judge(status: ExitStatus, messages: &[&Utf8Path]) -> Outcome {
    let lines = || {
        let files = messages.iter().filter_map(|path| File::open(path).ok());
        let lines = files.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
        lines.map(|line| String::from_utf8_lossy(&line).into_owned()).chain(child::fatality(status))
    };
    match death_in(lines()) {
        Some(Death::Exhausted) => Outcome::Exhausted,
        Some(Death::Killed) => Outcome::Killed,
        None if child::was_killed(status, lines().any(|line| is_a_reason(&line))) => Outcome::Killed,
        None => Outcome::Failed,
    }
}
