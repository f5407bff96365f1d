//! One row of the benchmark's table.

use super::measure::minimum;

/// A measured value, and the limit that it must not exceed.
pub(super) struct BenchmarkRow {
    /// What was measured.
    pub(super) label: &'static str,
    pub(super) value: f64,
    pub(super) limit: f64,
    /// Printed straight after the value and the limit, so it includes any space, as in ` ms`.
    pub(super) unit: &'static str,
    /// The raw measurements behind the value, for the reader.
    pub(super) readings: String,
}

impl BenchmarkRow {
    /// Returns gpuwheel's time as a multiple of a baseline's. Both lists hold seconds.
    ///
    /// The shortest time of each side counts, because other work on the machine can only lengthen a time.
    pub(super) fn time_ratio(label: &'static str, limit: f64, times: &[f64], baseline_times: &[f64]) -> Self {
        Self {
            label,
            value: minimum(times) / minimum(baseline_times),
            limit,
            unit: "×",
            readings: format!("{times:.1?} s against {baseline_times:.1?} s"),
        }
    }
}
