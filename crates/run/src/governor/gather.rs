//! Holds the first compiles back for a moment, until the build system has offered the rest.
//! Otherwise the first to arrive would start, and not the longest.

/// The offers have ended when none comes for this many seconds.
const QUIET: f64 = 0.04;
const LONGEST_WAIT: f64 = 1.5;
/// A build that offers one file at a time is not waited for more often than this in a row.
const MOST_IN_VAIN: usize = 3;

#[derive(Default)]
pub(super) struct Gathering {
    /// When it began, and when the last offer came.
    open: Option<(f64, f64)>,
    in_vain: usize,
}

impl Gathering {
    /// `begins` says that the offer finds the governor idle, and is worth waiting on.
    pub(super) fn offer(&mut self, now: f64, begins: bool) {
        match &mut self.open {
            Some((_, last)) => (*last, self.in_vain) = (now, 0),
            None if begins && self.in_vain < MOST_IN_VAIN => {
                self.open = Some((now, now));
                self.in_vain += 1;
            }
            None => {}
        }
    }

    /// How much longer to hold back. `expects_more` says that some offers are still with the cache.
    pub(super) fn seconds_left(&mut self, now: f64, expects_more: bool) -> Option<f64> {
        let (began, last) = self.open?;
        let end = (if expects_more { now } else { last } + QUIET).min(began + LONGEST_WAIT);
        self.open.take_if(|_| end <= now);
        self.open.map(|_| end - now)
    }
}
