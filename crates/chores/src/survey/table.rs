//! Writes the survey's results as Markdown.

use gpuwheel_model::text;

use super::outcome::{BuildResult, Outcome, Row};

pub(super) fn render(rows: &[Row]) -> String {
    let (unbuildable, buildable): (Vec<_>, Vec<_>) =
        rows.iter().partition(|row| row.package.unbuildable.is_some());
    [rates(&buildable), builds(&buildable), left_out(&unbuildable)].join("\n")
}

fn rates(rows: &[&Row]) -> String {
    let held_out = || rows.iter().filter(|row| row.package.held_out);
    let groups: [(&str, Vec<Option<&Outcome>>); 3] = [
        ("gpuwheel", rows.iter().map(|row| row.gpuwheel.as_ref()).collect()),
        (
            "gpuwheel, first try of the held-out packages",
            held_out().map(|row| row.first_try.as_ref()).collect(),
        ),
        ("pip", rows.iter().map(|row| row.pip.as_ref()).collect()),
    ];

    let mut lines = Vec::new();
    for (title, outcomes) in groups {
        let count = |result| outcomes.iter().flatten().filter(|outcome| outcome.result == result).count();
        let successes = count(BuildResult::Wheel) + count(BuildResult::Compiles);
        lines.push(vec![
            title.to_owned(),
            outcomes.len().to_string(),
            count(BuildResult::Wheel).to_string(),
            count(BuildResult::Compiles).to_string(),
            count(BuildResult::Failed).to_string(),
            (outcomes.len() - successes - count(BuildResult::Failed)).to_string(),
            format!("{}%", 100 * successes / outcomes.len().max(1)),
        ]);
    }
    table(&["Tool", "Buildable", "Wheels", "Compiles", "Failed", "Unfinished or not run", "Succeeded"], lines)
}

fn builds(rows: &[&Row]) -> String {
    let lines = rows.iter().map(|row| {
        let fixes = row.gpuwheel.iter().flat_map(|outcome| &outcome.fixes);
        vec![
            title(row),
            row.package.build_system.clone(),
            describe(row.gpuwheel.as_ref()),
            text::join(fixes, "; "),
            describe(row.pip.as_ref()),
        ]
    });
    table(&["Package", "Built with", "gpuwheel", "Its fixes", "pip"], lines)
}

fn left_out(rows: &[&Row]) -> String {
    let lines = rows.iter().map(|row| {
        vec![title(row), row.package.unbuildable.clone().unwrap_or_default(), describe(row.gpuwheel.as_ref())]
    });
    table(&["Left out", "Why no tool can build it", "gpuwheel"], lines)
}

fn title(row: &Row) -> String {
    let package = &row.package;
    format!("{} {}{}", package.name, package.version, if package.held_out { " (held out)" } else { "" })
}

fn describe(outcome: Option<&Outcome>) -> String {
    let Some(outcome) = outcome else { return "not run".to_owned() };
    let detail = match &outcome.cause {
        Some(cause) => format!(" (`{cause}`)"),
        None if outcome.has_unloaded_module => " (not loaded)".to_owned(),
        None => String::new(),
    };
    format!("{}{detail}, {} s", outcome.result, outcome.seconds)
}

fn table(headings: &[&str], lines: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut markdown = format!("| {} |\n|{}\n", headings.join(" | "), "---|".repeat(headings.len()));
    for cells in lines {
        markdown +=
            &format!("| {} |\n", text::join(cells.iter().map(|cell| cell.replace('|', "\\|")), " | "));
    }
    markdown
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::survey::list::Package;

    #[test]
    fn rates_leave_out_the_unbuildable_and_use_the_first_try_of_the_held_out() {
        let outcome = |result| Some(Outcome { result, ..Outcome::default() });
        let rows = [
            Row {
                gpuwheel: outcome(BuildResult::Compiles),
                pip: outcome(BuildResult::Failed),
                ..Row::default()
            },
            Row {
                package: Package { held_out: true, ..Package::default() },
                gpuwheel: outcome(BuildResult::Wheel),
                first_try: outcome(BuildResult::Failed),
                pip: None,
            },
            Row {
                package: Package { unbuildable: Some("No sources.".into()), ..Package::default() },
                ..Row::default()
            },
        ];

        let markdown = render(&rows);
        let rates: Vec<_> = markdown.lines().skip(2).take(3).collect();
        assert_eq!(
            rates,
            [
                "| gpuwheel | 2 | 1 | 1 | 0 | 0 | 100% |",
                "| gpuwheel, first try of the held-out packages | 1 | 0 | 0 | 1 | 0 | 0% |",
                "| pip | 2 | 0 | 0 | 1 | 1 | 0% |",
            ]
        );
    }
}
