//! The order of several projects, and the wheels that they get from each other.

use gpuwheel_model::Cause;

use super::fakes::{Fixture, Step, assert_succeeded, failure_of};

fn with_projects(projects: &[(&str, &str)]) -> Fixture {
    let fixture = Fixture::new();
    for (name, more_toml) in projects {
        fixture.add_project(name, more_toml);
    }
    fixture
}

#[test]
fn projects_come_after_those_that_they_require_and_get_their_wheels() {
    let fixture = with_projects(&[
        ("a", "dependencies = ['C>=1']"),
        ("b", ""),
        ("c", "[build-system]\nrequires = ['d']"),
        ("d", ""),
    ]);
    let report = fixture.build(&["a", "b", "c", "d"], "");

    assert_succeeded(&report);
    assert_eq!(fixture.attempts(), ["d", "c", "a", "b"]);
    assert_eq!(fixture.backend.calls.borrow()[2].siblings, ["d", "c"]);
    assert_eq!(fixture.wheels(&report).len(), 4);
}

#[test]
fn a_project_waits_for_one_that_only_its_backend_asks_for() {
    let fixture = with_projects(&[("a", ""), ("b", ""), ("c", "")]);
    fixture.script("a", [Step::Require("c"), Step::Require("c")]);

    assert_succeeded(&fixture.build(&["a", "b", "c"], ""));
    assert_eq!(fixture.attempts(), ["a", "c", "a", "b"]);
    assert_eq!(fixture.notes("order"), ["a asks for c, which is therefore built first"]);
}

#[test]
fn a_project_can_wait_for_one_and_then_for_another() {
    let fixture = with_projects(&[("a", ""), ("b", ""), ("c", "")]);
    fixture.script("a", [Step::Require("b"), Step::Require("c")]);

    assert_succeeded(&fixture.build(&["a", "b", "c"], ""));
    assert_eq!(fixture.attempts(), ["a", "b", "a", "c", "a"]);
}

#[test]
fn a_cycle_in_the_files_is_refused_before_any_build() {
    let fixture = with_projects(&[("a", "dependencies = ['b']"), ("b", "dependencies = ['a']")]);
    let report = fixture.build(&["a", "b"], "");

    assert_eq!(failure_of(&report).message, "the projects need each other in a cycle: a -> b -> a");
    assert!(fixture.attempts().is_empty());
}

#[test]
fn a_cycle_among_the_backends_is_refused() {
    let fixture = with_projects(&[("a", ""), ("b", "")]);
    fixture.script("a", [Step::Require("b")]);
    fixture.script("b", [Step::Require("a")]);
    let report = fixture.build(&["a", "b"], "");

    assert_eq!(failure_of(&report).message, "the projects need each other in a cycle: a -> b -> a");
}

#[test]
fn a_sibling_outside_the_required_range_is_refused() {
    let fixture = with_projects(&[("a", "dependencies = ['b>=2']"), ("b", "")]);
    let report = fixture.build(&["a", "b"], "");

    assert_eq!(failure_of(&report).cause, Cause::SiblingMismatch);
    assert_eq!(fixture.attempts(), ["b"]);
}

#[test]
fn a_mistake_in_the_last_project_is_found_before_the_first_is_built() {
    let fixture = with_projects(&[("a", ""), ("b", "requires-python = '<3'")]);
    let report = fixture.build(&["a", "b"], "");

    assert_eq!(failure_of(&report).cause, Cause::MissingTool);
    assert!(fixture.attempts().is_empty());
}
