//! Says which files a GPU cannot run, although the wheel holds code for it.

use gpuwheel_model::text;
use gpuwheel_wheel::Coverage;

const FILES_SHOWN: usize = 10;

/// A sentence for each GPU that is not served by every file.
pub(in crate::tasks) fn gaps(rows: &[Coverage]) -> Vec<String> {
    let describe = |Coverage { gpu, served, total, missing }: &Coverage| {
        let mut files = text::join(missing.iter().take(FILES_SHOWN), ", ");
        if missing.len() > FILES_SHOWN {
            files += &format!(" and {} more", missing.len() - FILES_SHOWN);
        }
        format!(
            "{gpu} is served by {served} of {} with kernels; there is no code for it in {files}",
            text::count(*total, "file")
        )
    };
    rows.iter().filter(|row| row.served < row.total).map(describe).collect()
}
