//! A compile under the governor: looked up, admitted, and tried until there is a result to pass on.

use std::{
    io::{self, BufReader},
    process::ExitCode,
};

use camino::Utf8PathBuf;
use gpuwheel_schedule::Outcome;

use super::{
    Compiler,
    cache::{Entry, Trouble},
    connection::Connection,
    trial::{self, Tried},
};
use crate::{
    priority,
    protocol::{Compile, Order, Report, receive},
    tree::STOPPED_CODE,
};

pub(super) fn run(address: &str, compiler: &Compiler, compile: &Compile) -> io::Result<ExitCode> {
    let label = compile.source.as_ref().or(compile.output.as_ref()).map_or("", |path| path.as_str());
    // Going on alone would mean hundreds of compiles at once.
    let gone = || {
        eprintln!("{label}: not compiled, because gpuwheel has ended");
        Ok(ExitCode::FAILURE)
    };
    let Some((connection, token)) = Connection::open(address) else { return gone() };
    let stream = &connection.stream;
    let tell = |report: Report| connection.tell(report);
    let complain = |Trouble { is_remote, problem }| tell(Report::CacheFailed { is_remote, problem });
    tell(Report::Offer { token, compile: compile.clone() });
    let guard = tempfile::Builder::new().prefix("compile-").tempdir()?;
    let scratch = Utf8PathBuf::try_from(guard.path().to_owned()).map_err(io::Error::other)?;
    let mut orders = BufReader::new(stream);
    let (mut entry, mut last) = (None::<Entry>, None::<Tried>);
    let mut guessed_kills = 0;
    loop {
        #[cfg(target_os = "linux")]
        if orders.buffer().is_empty() && last.is_none() && !is_answered_soon(stream)? {
            super::shed::shed_code();
        }
        match receive(&mut orders) {
            Some(Order::LookUp { name, objects }) => {
                let looked_up = match Entry::of(compiler, compile, &name, objects, &scratch) {
                    Ok(found) => entry
                        .insert(found)
                        .restore(&complain)
                        .map_err(|reason| format!("is compiled, because {reason}")),
                    Err(reason) => Err(format!("cannot be cached, because {reason}")),
                };
                let is_hit = looked_up.is_ok();
                looked_up.err().into_iter().for_each(|why| tell(Report::NotCached(why)));
                tell(Report::LookedUp { is_hit });
            }
            Some(Order::Start { threads, sccache }) => {
                priority::lower_own();
                let args = entry.as_ref().map_or_else(|| compiler.args.clone(), Entry::arguments);
                let run = |sccache| {
                    let (command, _response_file) =
                        compiler.command_for(&args, Some(compile), threads, sccache)?;
                    trial::run(command, compile.output.as_deref(), &scratch, &connection)
                };
                let mut tried = run(sccache.as_ref())?;
                // sccache fails on some commands that are sound, and garbles the errors of others.
                if sccache.is_some() && !tried.status.success() {
                    tried = run(None)?;
                }
                if cfg!(windows) {
                    tried.outcome = with_guesses_bounded(&tried, compile, &mut guessed_kills);
                }
                tell(Report::Ended { outcome: tried.outcome, spent: tried.spent });
                last = Some(tried);
            }
            Some(Order::Finish) => {
                let Some(tried) = last else { return Ok(ExitCode::SUCCESS) };
                let succeeded = tried.status.success();
                if let Some(entry) = entry.as_mut().filter(|_| succeeded)
                    && let Err(reason) = entry.keep(&tried, &complain)?
                {
                    tell(Report::NotCached(format!("cannot be cached, because {reason}")));
                }
                if !compile.purpose.is_shown(succeeded) {
                    return Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE });
                }
                return tried.pass_on(compiler.name);
            }
            Some(Order::Cancel { why }) => {
                eprintln!("{label}: not compiled, because {why}");
                return Ok(ExitCode::FAILURE);
            }
            None => return gone(),
        }
    }
}

/// Windows does not say that a process was killed. A wrong guess may cost another try, but
/// must end in the compiler's own result and messages.
fn with_guesses_bounded(tried: &Tried, compile: &Compile, guesses: &mut usize) -> Outcome {
    let lacks_object =
        || compile.source.is_some() && compile.output.as_ref().is_some_and(|it| !tried.wrote(it));
    let (otherwise, most) = match tried.outcome {
        // A killer may choose exit code 0.
        Outcome::Succeeded if lacks_object() => (Outcome::Succeeded, 1),
        Outcome::Killed if tried.status.code() != Some(STOPPED_CODE as i32) => (Outcome::Failed, 2),
        certain => return certain,
    };
    *guesses += 1;
    if *guesses <= most { Outcome::Killed } else { otherwise }
}

#[cfg(target_os = "linux")]
fn is_answered_soon(stream: &std::net::TcpStream) -> io::Result<bool> {
    stream.set_read_timeout(Some(std::time::Duration::from_millis(10)))?;
    let is_answered = stream.peek(&mut [0]).is_ok();
    stream.set_read_timeout(None).map(|()| is_answered)
}
