//! Tells from an installer's last lines why it failed.

use gpuwheel_model::Cause;

const NO_ROOM: [&str; 4] = ["No space left", "not enough space", "quota exceeded", "File too large"];
/// How uv and conda's solver begin to explain that no set of versions fits.
const NO_SOLUTION: [&str; 2] = ["No solution found", "Cannot solve the request"];
/// With these they say that a package could not be found at all.
const NOT_FOUND: [&str; 4] =
    ["was not found in the", "No candidates were found", "network was disabled", "could not be queried"];

/// The cause and the remedy.
pub(crate) fn diagnose(complaint: &str, is_offline: bool) -> (Cause, &'static str) {
    // uv breaks its lines anywhere.
    let complaint = complaint.split_whitespace().collect::<Vec<_>>().join(" ");
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| complaint.contains(phrase));
    if says(&NO_ROOM) {
        (Cause::DiskFull, "Free some space, or use --cache-dir on a larger volume.")
    } else if says(&["Hash mismatch"]) {
        (Cause::LockMismatch, "The file is not the locked one. If you trust it, run `gpuwheel lock` again.")
    } else if says(&NO_SOLUTION) && !says(&NOT_FOUND) {
        (
            Cause::RequirementConflict,
            "Change the requirements that are named above, so that one set of versions meets them all.",
        )
    } else if is_offline {
        (Cause::DownloadFailed, "Run once without --offline to fill the cache.")
    } else {
        (Cause::DownloadFailed, "Check the name and version, and your index, proxy and certificate settings.")
    }
}
