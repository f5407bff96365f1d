//! Compiles done, time left and memory in use, while a backend runs.

use std::time::{Duration, Instant};

use gpuwheel_model::{duration, size, text};
use gpuwheel_run::governor::Status;
use indicatif::ProgressStyle;

use super::Console;

/// Off a terminal: the least time between two lines, and the most.
const QUIET_FOR: Duration = Duration::from_secs(5);
const HEARTBEAT: Duration = Duration::from_secs(60);
/// Links and copies that a build system counts, but offers only at the end.
const LAST_STEPS: usize = 4;
const MANY: usize = 8;

pub(crate) struct Progress<'a> {
    console: &'a Console,
    /// The number of source files, until the build system gives a better one.
    estimate: usize,
    /// How many compiles the build system may offer at once.
    may_offer: usize,
    ninja_remaining: Option<usize>,
    first_compile: Option<Instant>,
    done: usize,
    /// When the last compile finished, and how long the rest were then expected to take.
    forecast: Option<(Instant, Duration)>,
    last_line: (Instant, usize),
}

impl<'a> Progress<'a> {
    pub(crate) fn new(console: &'a Console, estimate: usize, may_offer: usize) -> Self {
        Self {
            console,
            estimate,
            may_offer,
            ninja_remaining: None,
            first_compile: None,
            done: 0,
            forecast: None,
            last_line: (Instant::now(), 0),
        }
    }

    pub(crate) fn read_line(&mut self, line: &str) {
        if self.console.verbose {
            self.console.line(line);
        }
        self.ninja_remaining = ninja_remaining(line).or(self.ninja_remaining);
    }

    pub(crate) fn show(&mut self, status: &Status) {
        let &Status { finished: done, cached, ref running, memory_bytes, .. } = status;
        if !running.is_empty() {
            self.first_compile.get_or_insert_with(Instant::now);
        }
        // A parallel build system that offers fewer than it may has offered all.
        if (MANY..self.may_offer).contains(&status.offered) {
            self.estimate = done + status.offered;
        }
        let total = self
            .ninja_remaining
            .map_or(self.estimate, |remaining| done + remaining)
            .max(done + running.len());
        if let Some(start) = self.first_compile.filter(|_| done > self.done.max(cached)) {
            self.forecast = Some((
                Instant::now(),
                start.elapsed().mul_f64((total - done) as f64 / (done - cached) as f64),
            ));
        }
        self.done = done;
        let from_history = status.seconds_left.filter(|_| done + status.offered + LAST_STEPS >= total);
        let from_pace = || self.forecast.and_then(|(made, left)| left.checked_sub(made.elapsed()));
        let left = from_history.map(Duration::from_secs_f64).or_else(from_pace);
        let files = Some(text::join(running.iter().filter_map(|name| name.rsplit('/').next()).take(3), " "))
            .filter(|files| !files.is_empty());
        let parts = [
            Some(format!("{done}/{total} compiled")),
            (cached > 0).then(|| format!("{cached} from the cache")),
            left.map(|left| format!("about {} left", duration::human(left))),
            Some(format!("{} in use", size::human(memory_bytes))),
            files,
        ];
        let status = text::join(parts.into_iter().flatten(), ", ");

        if let Some(bar) = &*self.console.bar.borrow() {
            if self.first_compile.is_none() && done == 0 {
                return;
            }
            if let Ok(style) = ProgressStyle::with_template("{elapsed:>8} {prefix} [{bar:16}] {wide_msg}") {
                bar.set_style(style.progress_chars("=> "));
            }
            bar.set_length(total.max(1) as u64);
            bar.set_position(done as u64);
            return bar.set_message(status);
        }
        let (printed, printed_done) = self.last_line;
        if printed.elapsed() >= HEARTBEAT
            || (done > printed_done && (printed_done == 0 || printed.elapsed() >= QUIET_FOR))
        {
            self.console.note("", &status);
            self.last_line = (Instant::now(), done);
        }
    }
}

/// The 7 of `[3/10] Building ...`.
fn ninja_remaining(line: &str) -> Option<usize> {
    let (finished, total) = line.strip_prefix('[')?.split_once("] ")?.0.split_once('/')?;
    usize::try_from(total.parse::<u32>().ok()?.checked_sub(finished.parse().ok()?)?).ok()
}
