//! Shows how far a running build has come.

use gpuwheel_build::CompileProgress;
use gpuwheel_model::{duration, size, text};
use indicatif::{ProgressBar, ProgressStyle};

const FILES_SHOWN: usize = 3;

/// Turns the running step's spinner into a bar.
pub(super) fn draw(bar: &ProgressBar, progress: &CompileProgress) {
    if let Ok(style) = ProgressStyle::with_template("{elapsed:>8} {prefix} [{bar:16}] {wide_msg}") {
        bar.set_style(style.progress_chars("=> "));
    }
    bar.set_length(progress.total.max(1) as u64);
    bar.set_position(progress.done as u64);
    bar.set_message(describe(progress));
}

/// As in "3/10 compiled, about 2m left, 1.5 GiB in use, a.cu b.cu".
pub(super) fn describe(progress: &CompileProgress) -> String {
    let mut parts = vec![format!("{}/{} compiled", progress.done, progress.total)];
    if progress.cached > 0 {
        parts.push(format!("{} from the cache", progress.cached));
    }
    if let Some(time_left) = progress.time_left {
        parts.push(format!("about {} left", duration::human(time_left)));
    }
    parts.push(format!("{} in use", size::human(progress.memory_bytes)));
    if !progress.running.is_empty() {
        let file_names = progress.running.iter().filter_map(|path| path.rsplit('/').next());
        parts.push(text::join(file_names.take(FILES_SHOWN), " "));
    }
    parts.join(", ")
}
