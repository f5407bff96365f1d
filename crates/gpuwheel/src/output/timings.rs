//! Renders the page for `--timings`. It is one HTML file with inline SVG charts, no script and no external resources.
//!
//! A file may be compiled more than once, for example after it was stopped to free memory. Each time is an *attempt*.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use gpuwheel_build::CompileRun;
use gpuwheel_compile::governor::{AttemptResult, CompileAttempt, Timeline, TimelineSample};
use gpuwheel_model::{duration, size::human, text};
use gpuwheel_schedule::JobKind;

use super::html::escape_html;

// All lengths are in SVG units, which are pixels when the page has its full width.
const CHART_WIDTH: f64 = 1100.0;
/// The space for the labels to the left of a chart.
const LEFT_MARGIN: f64 = 64.0;
/// The space for the labels below a chart.
const BOTTOM_MARGIN: f64 = 20.0;

/// The rows of the compile chart share this height, within the two limits below.
const COMPILE_CHART_HEIGHT: f64 = 600.0;
const MIN_ROW_HEIGHT: f64 = 6.0;
const MAX_ROW_HEIGHT: f64 = 26.0;
/// A bar shows its file's name only if it is at least this wide and this tall.
const MIN_LABEL_WIDTH: f64 = 36.0;
const MIN_LABEL_HEIGHT: f64 = 13.0;

const MEMORY_CHART_HEIGHT: f64 = 170.0;
/// The space above the memory chart's highest value.
const MEMORY_TOP_MARGIN: f64 = 10.0;

/// The possible numbers of seconds between two ticks of the time axis.
const TICK_INTERVALS: [f64; 13] =
    [0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 7200.0];
const MAX_TICKS: f64 = 12.0;

const MAX_FILES_LISTED: usize = 25;

/// The CSS class of each kind of bar, and its description.
const LEGEND: [(&str, &str); 5] = [
    ("device", "GPU code"),
    ("host", "C and C++"),
    ("link", "link"),
    ("probe", "cached, or a trial"),
    ("lost", "stopped or failed"),
];

/// Returns the whole page, which has one section for each run.
pub(crate) fn page(runs: &[CompileRun]) -> String {
    let title = escape_html(runs.last().map_or("", |run| &run.project));
    let style = include_str!("timings.css");
    let sections: String = runs.iter().map(run_section).collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>{title}: build timings</title>\n\
         <style>\n{style}</style>\n{sections}</html>\n"
    )
}

fn run_section(run: &CompileRun) -> String {
    let totals = [
        ("Time", format_seconds(run.timeline.seconds)),
        ("Compiles", run.status.finished.to_string()),
        ("From the cache", run.status.cached.to_string()),
        ("Retried", run.status.retried.to_string()),
        ("Peak memory", human(run.status.peak_memory_bytes)),
    ];
    let totals = totals.map(|(name, value)| format!("<div><dt>{name}</dt><dd>{value}</dd></div>")).concat();
    let legend = LEGEND.map(|(class, name)| format!("<span class=\"{class}\">{name}</span>")).concat();

    let project = escape_html(&run.project);
    let scheduling = escape_html(&run.scheduling);
    let compiles = compile_chart(&run.timeline);
    let memory = memory_chart(&run.timeline);
    let heaviest_files = heaviest_files_table(&run.timeline.attempts);
    format!(
        "<section>\n<h1>{project}</h1>\n<dl>{totals}</dl>\n<p>Scheduler: {scheduling}</p>\n\
         <h2>Compiles</h2>\n<p>{legend}</p>\n{compiles}\n\
         <h2>Memory</h2>\n<p>The whole build, under its budget (dashed)</p>\n{memory}\n\
         <h2>Heaviest files</h2>\n{heaviest_files}\n</section>\n"
    )
}

/// The position of one attempt in the compile chart. It covers one row for each of its threads.
struct Bar<'a> {
    attempt: &'a CompileAttempt,
    first_row: usize,
    row_count: usize,
}

/// Draws each attempt as a bar from its start to its end.
fn compile_chart(timeline: &Timeline) -> String {
    let bars = lay_out_bars(&timeline.attempts);
    let total_rows = bars.iter().map(|bar| bar.first_row + bar.row_count).max().unwrap_or(1) as f64;
    let row_height = (COMPILE_CHART_HEIGHT / total_rows).clamp(MIN_ROW_HEIGHT, MAX_ROW_HEIGHT);

    let shapes: String = bars.iter().map(|bar| draw_bar(bar, row_height, timeline)).collect();
    chart_with_time_axis("Compiles over time", total_rows * row_height, timeline, &shapes)
}

/// Puts each attempt into the topmost rows that are free when it starts.
fn lay_out_bars(attempts: &[CompileAttempt]) -> Vec<Bar<'_>> {
    let mut attempts: Vec<_> = attempts.iter().collect();
    attempts.sort_by(|left, right| left.start.total_cmp(&right.start));

    // For each row, the time at which its latest bar ends.
    let mut busy_until: Vec<f64> = Vec::new();
    let mut bars = Vec::new();
    for attempt in attempts {
        let row_count = attempt.threads.max(1);
        let fits_at = |row: usize| busy_until[row..].iter().take(row_count).all(|end| *end <= attempt.start);
        let first_row = (0..busy_until.len()).find(|row| fits_at(*row)).unwrap_or(busy_until.len());

        let end_row = first_row + row_count;
        if busy_until.len() < end_row {
            busy_until.resize(end_row, 0.0);
        }
        busy_until[first_row..end_row].fill(attempt.end);
        bars.push(Bar { attempt, first_row, row_count });
    }
    bars
}

fn draw_bar(bar: &Bar, row_height: f64, timeline: &Timeline) -> String {
    let attempt = bar.attempt;
    let x = time_to_x(attempt.start, timeline);
    let y = bar.first_row as f64 * row_height;
    let width = (time_to_x(attempt.end, timeline) - x).max(1.0);
    let height = bar.row_count as f64 * row_height;
    let bounds = format!("x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\"");

    let class = css_class(attempt);
    let tooltip = escape_html(&tooltip_text(attempt));
    let mut shape = format!("<rect class=\"{class}\" {bounds}><title>{tooltip}</title></rect>");
    if width >= MIN_LABEL_WIDTH && height >= MIN_LABEL_HEIGHT {
        let file_name = escape_html(attempt.name.rsplit('/').next().unwrap_or_default());
        let baseline = height / 2.0 + 4.0;
        // A nested `<svg>` element clips the label to the bar.
        shape += &format!("<svg {bounds}><text x=\"4\" y=\"{baseline:.1}\">{file_name}</text></svg>");
    }
    shape + "\n"
}

/// The class that gives a bar its colour. [`LEGEND`] lists them.
fn css_class(attempt: &CompileAttempt) -> &'static str {
    match (attempt.result, attempt.kind) {
        (AttemptResult::Cached, _) | (_, JobKind::Probe) => "probe",
        (AttemptResult::Compiled, JobKind::Device) => "device",
        (AttemptResult::Compiled, JobKind::Host) => "host",
        (AttemptResult::Compiled, JobKind::Link) => "link",
        _ => "lost",
    }
}

fn tooltip_text(attempt: &CompileAttempt) -> String {
    let outcome = format!("{:?}", attempt.result).to_lowercase();
    if attempt.result == AttemptResult::Cached {
        return format!("{}: {outcome}", attempt.name);
    }
    format!(
        "{}: {outcome} after {}, {}, peak {}",
        attempt.name,
        format_seconds(attempt.end - attempt.start),
        text::count(attempt.threads, "thread"),
        human(attempt.peak_bytes)
    )
}

/// Draws the build's memory use as a filled area, and its memory budget as a dashed line.
fn memory_chart(timeline: &Timeline) -> String {
    let highest_values = timeline.samples.iter().map(|sample| sample.used_bytes.max(sample.budget_bytes));
    let max_bytes = highest_values.max().unwrap_or(0).max(1);

    let mut grid = String::new();
    for quarter in 1..=4 {
        let bytes = max_bytes / 4 * quarter;
        let y = bytes_to_y(bytes, max_bytes);
        grid += &format!("<line x1=\"{LEFT_MARGIN}\" x2=\"{CHART_WIDTH}\" y1=\"{y:.1}\" y2=\"{y:.1}\"/>");
        grid += &format!(
            "<text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{}</text>\n",
            LEFT_MARGIN - 6.0,
            y + 4.0,
            human(bytes)
        );
    }

    let used_points = curve_points(timeline, max_bytes, |sample| sample.used_bytes);
    let budget_points = curve_points(timeline, max_bytes, |sample| sample.budget_bytes);
    let bottom_left = format!("{LEFT_MARGIN},{MEMORY_CHART_HEIGHT}");
    let bottom_right = format!("{CHART_WIDTH},{MEMORY_CHART_HEIGHT}");
    let shapes = format!(
        "{grid}<polygon class=\"used\" points=\"{bottom_left} {used_points} {bottom_right}\"/>\n\
         <polyline class=\"budget\" points=\"{budget_points}\"/>\n"
    );
    chart_with_time_axis("Memory over time", MEMORY_CHART_HEIGHT, timeline, &shapes)
}

/// The value of an SVG `points` attribute, with one point for each memory sample.
fn curve_points(timeline: &Timeline, max_bytes: u64, bytes_of: fn(&TimelineSample) -> u64) -> String {
    let mut points = Vec::new();
    for sample in &timeline.samples {
        let x = time_to_x(sample.at, timeline);
        let y = bytes_to_y(bytes_of(sample), max_bytes);
        points.push(format!("{x:.1},{y:.1}"));
    }
    points.join(" ")
}

/// What one source file cost to compile.
struct FileCost<'a> {
    /// The attempt that used the most memory.
    heaviest_attempt: &'a CompileAttempt,
    times_requeued: usize,
}

/// Lists the files that needed the most memory.
fn heaviest_files_table(attempts: &[CompileAttempt]) -> String {
    let mut costs = file_costs(attempts);
    if costs.is_empty() {
        return "<p>Nothing had to be compiled.</p>".to_owned();
    }
    costs.sort_by_key(|cost| Reverse(cost.heaviest_attempt.peak_bytes));

    let mut rows = String::new();
    for cost in costs.iter().take(MAX_FILES_LISTED) {
        let attempt = cost.heaviest_attempt;
        let cells = [
            escape_html(&attempt.name),
            human(attempt.peak_bytes),
            human(attempt.predicted_bytes),
            format_seconds(attempt.end - attempt.start),
            attempt.threads.to_string(),
            cost.times_requeued.to_string(),
        ];
        rows += &format!("<tr><td>{}</td></tr>\n", cells.join("</td><td>"));
    }
    let headings = ["File", "Peak", "Predicted", "Time", "Threads", "Requeued"].join("</th><th>");
    format!("<table>\n<tr><th>{headings}</th></tr>\n{rows}</table>")
}

/// Groups the attempts by file, in the order of the files' names. Cache hits and probes are left out.
fn file_costs(attempts: &[CompileAttempt]) -> Vec<FileCost<'_>> {
    let mut costs = BTreeMap::new();
    for attempt in attempts {
        if attempt.result == AttemptResult::Cached || attempt.kind == JobKind::Probe {
            continue;
        }
        let cost =
            costs.entry(&attempt.name).or_insert(FileCost { heaviest_attempt: attempt, times_requeued: 0 });
        if attempt.peak_bytes >= cost.heaviest_attempt.peak_bytes {
            cost.heaviest_attempt = attempt;
        }
        if attempt.result == AttemptResult::Requeued {
            cost.times_requeued += 1;
        }
    }
    costs.into_values().collect()
}

/// Returns an `<svg>` element that shows `shapes` over a time axis. Screen readers announce it as `name`.
fn chart_with_time_axis(name: &str, height: f64, timeline: &Timeline, shapes: &str) -> String {
    let interval = TICK_INTERVALS
        .into_iter()
        .find(|interval| timeline.seconds / interval <= MAX_TICKS)
        .unwrap_or(timeline.seconds / 10.0);
    // The label of a tick at the very end would be cut off.
    let ticks_end = timeline.seconds * 0.98;
    let tick_times = (0..).map(|index| f64::from(index) * interval).take_while(|time| *time < ticks_end);

    let label_y = height + 14.0;
    let mut ticks = String::new();
    for time in tick_times {
        let x = time_to_x(time, timeline);
        let label = format_seconds(time);
        ticks += &format!("<line x1=\"{x:.1}\" x2=\"{x:.1}\" y1=\"0\" y2=\"{height:.1}\"/>");
        ticks += &format!("<text x=\"{x:.1}\" y=\"{label_y:.1}\" text-anchor=\"middle\">{label}</text>\n");
    }

    let total_height = height + BOTTOM_MARGIN;
    format!(
        "<svg viewBox=\"0 0 {CHART_WIDTH} {total_height:.1}\" role=\"img\" aria-label=\"{name}\">\n{ticks}{shapes}</svg>"
    )
}

fn time_to_x(seconds: f64, timeline: &Timeline) -> f64 {
    LEFT_MARGIN + (CHART_WIDTH - LEFT_MARGIN) * seconds / timeline.seconds.max(0.001)
}

fn bytes_to_y(bytes: u64, max_bytes: u64) -> f64 {
    MEMORY_CHART_HEIGHT - (MEMORY_CHART_HEIGHT - MEMORY_TOP_MARGIN) * bytes as f64 / max_bytes as f64
}

fn format_seconds(seconds: f64) -> String {
    duration::human(Duration::from_secs_f64(seconds.max(0.0)))
}
