//! What ran when, and the memory over time.

use gpuwheel_schedule::Kind;

/// Longer builds are sampled more coarsely.
const MOST_SAMPLES: usize = 2000;

/// Times are seconds since the governor started.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    pub tries: Vec<Try>,
    pub samples: Vec<Sample>,
    pub seconds: f64,
    seconds_a_sample: f64,
}

#[derive(Clone, Debug)]
pub struct Try {
    pub name: String,
    pub kind: Kind,
    pub start: f64,
    pub end: f64,
    pub threads: usize,
    pub predicted_bytes: u64,
    pub peak_bytes: u64,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Compiled,
    Cached,
    /// Stopped or killed, and put back in the queue.
    Requeued,
    Failed,
    Unfinished,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub at: f64,
    /// The most in use between this sample and the next.
    pub used_bytes: u64,
    pub budget_bytes: u64,
}

impl Timeline {
    pub(super) fn add(&mut self, sample: Sample) {
        match self.samples.last_mut() {
            Some(last) if sample.at - last.at < self.seconds_a_sample => {
                last.used_bytes = last.used_bytes.max(sample.used_bytes)
            }
            _ => self.samples.push(sample),
        }
        if self.samples.len() > MOST_SAMPLES {
            self.seconds_a_sample = 2.0 * sample.at / MOST_SAMPLES as f64;
            std::mem::take(&mut self.samples).into_iter().for_each(|sample| self.add(sample));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_build_keeps_few_samples_and_its_peak() {
        let mut timeline = Timeline::default();
        for step in 0..100_000 {
            let used_bytes = if step == 777 { 9 } else { 1 };
            timeline.add(Sample { at: f64::from(step) / 4.0, used_bytes, budget_bytes: 10 });
        }
        assert!((MOST_SAMPLES / 4..=MOST_SAMPLES).contains(&timeline.samples.len()));
        assert_eq!(timeline.samples.iter().map(|it| it.used_bytes).max(), Some(9));
    }
}
