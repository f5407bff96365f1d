//! Records when each compile ran, and how much memory the build used over time.

use gpuwheel_schedule::JobKind;

/// Once a timeline has more samples than this, neighbouring samples are merged.
const MAX_SAMPLES: usize = 2000;

/// The course of one build. All times are seconds since the governor started.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// Every attempt at a job, in the order in which they ended.
    pub attempts: Vec<CompileAttempt>,
    /// The build's memory use over time.
    pub samples: Vec<TimelineSample>,
    /// How long the governor ran.
    pub seconds: f64,
    /// Samples that are closer together than this are merged into one.
    min_sample_interval: f64,
}

/// One attempt at a compile or link, or one cache hit.
#[derive(Clone, Debug)]
pub struct CompileAttempt {
    /// The job's name, such as `csrc/a.cu`.
    pub name: String,
    /// Whether the job is a device compile, a host compile, a link or a probe.
    pub kind: JobKind,
    /// When the attempt started, in seconds since the governor did.
    pub start: f64,
    /// When the attempt ended, in seconds since the governor started.
    pub end: f64,
    /// The number of threads that the compiler was given, or 0 for a cache hit.
    pub threads: usize,
    /// The memory that the scheduler reserved for the attempt.
    pub predicted_bytes: u64,
    /// The most memory that the attempt was seen to use.
    pub peak_bytes: u64,
    /// How the attempt ended.
    pub result: AttemptResult,
}

/// How a [`CompileAttempt`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptResult {
    /// The compiler succeeded.
    Compiled,
    /// The object was taken from the cache.
    Cached,
    /// The compiler was stopped or killed, and the job went back into the queue.
    Requeued,
    /// The compiler failed, and the job was not queued again.
    Failed,
    /// The build or the launcher ended while the compiler was still running.
    Unfinished,
}

/// The build's memory use at one point of a [`Timeline`].
#[derive(Clone, Copy, Debug)]
pub struct TimelineSample {
    /// When the sample was taken, in seconds since the governor started.
    pub at: f64,
    /// The most memory in use between this sample and the next.
    pub used_bytes: u64,
    /// The memory that the build was allowed to use.
    pub budget_bytes: u64,
}

impl Timeline {
    pub(super) fn add_sample(&mut self, sample: TimelineSample) {
        if let Some(last) = self.samples.last_mut()
            && sample.at - last.at < self.min_sample_interval
        {
            last.used_bytes = last.used_bytes.max(sample.used_bytes);
        } else {
            self.samples.push(sample);
        }

        if self.samples.len() > MAX_SAMPLES {
            // Adding the samples again with this interval leaves at most about half of them.
            self.min_sample_interval = 2.0 * sample.at / MAX_SAMPLES as f64;
            for earlier_sample in std::mem::take(&mut self.samples) {
                self.add_sample(earlier_sample);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_limits_the_number_of_samples_and_keeps_the_peak() {
        let mut timeline = Timeline::default();
        for step in 0..100_000 {
            let used_bytes = if step == 777 { 9 } else { 1 };
            timeline.add_sample(TimelineSample { at: f64::from(step) / 4.0, used_bytes, budget_bytes: 10 });
        }

        assert!((MAX_SAMPLES / 4..=MAX_SAMPLES).contains(&timeline.samples.len()));
        assert_eq!(timeline.samples.iter().map(|sample| sample.used_bytes).max(), Some(9));
    }
}
