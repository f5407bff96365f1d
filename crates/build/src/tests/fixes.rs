//! The retry loop: which failures get a fix, and what the next attempt is given.

use gpuwheel_model::Cause;

use super::fakes::{COMPILES_PER_RUN, Fixture, Step, assert_succeeded, failure_of};

const CUDA: &str = "accelerator=cuda13.2 arch=8.0 no-kernels=true";

#[test]
fn a_missing_module_is_added_to_the_build_requirements() {
    let fixture = Fixture::new();
    fixture.add_project("a", "");
    fixture.script("a", [Step::Lack(Cause::BuildIsolation, "numpy")]);
    let report = fixture.build(&["a"], "");

    assert_succeeded(&report);
    assert_eq!(fixture.planned("/build_requires"), [r#"["setuptools"]"#, r#"["setuptools","numpy"]"#]);
    assert_eq!(fixture.notes("again"), ["the project needs numpy, which its files did not show"]);
    // Both runs are reported, and only the last one counts in the totals.
    assert_eq!(report.compile_runs.len(), 2);
    assert_eq!(report.totals.unwrap().compiles.total, COMPILES_PER_RUN);
}

#[test]
fn several_different_fixes_add_up() {
    let fixture = Fixture::new();
    fixture.add_project("a", "");
    fixture.script("a", [Step::Lack(Cause::BuildIsolation, "numpy"), Step::BypassLauncher]);

    assert_succeeded(&fixture.build(&["a"], ""));
    assert_eq!(fixture.planned("/scheduling/scheduler"), [r#""governor""#, r#""governor""#, r#""static""#]);
    assert_eq!(fixture.planned("/build_requires")[2], r#"["setuptools","numpy"]"#);
}

#[test]
fn a_fix_is_never_tried_twice() {
    let repeated_failures: [fn() -> Step; 3] = [
        || Step::Lack(Cause::BuildIsolation, "numpy"),
        || Step::Lack(Cause::MissingHeader, "cusparse.h"),
        || Step::BypassLauncher,
    ];
    for step in repeated_failures {
        let fixture = Fixture::new();
        fixture.add_project("a", "");
        fixture.script("a", [step(), step(), step()]);
        let report = fixture.build(&["a"], CUDA);

        assert_eq!(failure_of(&report).message, "a failed");
        assert_eq!(fixture.attempts(), ["a", "a"]);
    }
}

#[test]
fn a_failure_with_no_known_fix_is_not_retried() {
    for step in [
        Step::Fail(Cause::BuildFailed),
        Step::Lack(Cause::BuildIsolation, "a_module_that_no_package_is_known_for"),
        Step::Lack(Cause::MissingHeader, "the_projects_own.h"),
    ] {
        let fixture = Fixture::new();
        fixture.add_project("a", "");
        fixture.script("a", [step]);

        assert_eq!(failure_of(&fixture.build(&["a"], "")).message, "a failed");
        assert_eq!(fixture.attempts(), ["a"]);
    }
}

#[test]
fn a_bypassed_launcher_is_remembered_for_the_next_build() {
    let fixture = Fixture::new();
    fixture.add_project("a", "");
    fixture.script("a", [Step::BypassLauncher]);
    assert_succeeded(&fixture.build(&["a"], ""));
    assert_succeeded(&fixture.build(&["a"], ""));

    assert_eq!(fixture.planned("/scheduling/scheduler"), [r#""governor""#, r#""static""#, r#""static""#]);
}

#[test]
fn a_learned_library_belongs_to_the_project_and_not_to_its_folders_name() {
    let fixture = Fixture::new();
    // No file states a name, so each project is named after its folder.
    fixture.write("first/source/setup.py", "# One project.");
    fixture.write("second/source/setup.py", "# Another project.");
    fixture.write("checkout/setup.py", "# One project.");
    fixture.script("source", [Step::Lack(Cause::MissingHeader, "cusparse.h")]);
    for folder in ["first/source", "second/source", "checkout"] {
        assert_succeeded(&fixture.build(&[folder], CUDA));
    }

    let downloads = fixture.planned("/provision");
    let has_cusparse: Vec<_> = downloads.iter().map(|titles| titles.contains("cusparse")).collect();
    assert_eq!(has_cusparse, [false, true, false, true]);
}
