//! Building the cells of a matrix.

use gpuwheel_config::matrix::Selection;
use gpuwheel_host::{Env, run_probe};
use gpuwheel_model::{Cause, Exit};

use super::fakes::{COMPILES_PER_RUN, Fixture, Step, assert_succeeded, failure_of};
use crate::{BuildReport, CellResult};

/// This machine's Python, as in `3.12`.
fn python_version() -> String {
    let env = Env::from_process();
    let script = "import sys; print('%d.%d' % sys.version_info[:2])";
    run_probe(&env.which("python3").unwrap(), &["-c", script], &env).unwrap().trim().to_owned()
}

/// A project `a` with a CPU cell and a CUDA cell for each of `systems`.
fn with_matrix(systems: &str, more_toml: &str) -> Fixture {
    let fixture = Fixture::new();
    let python = python_version();
    let matrix = format!("os = '{systems}'\npython = '{python}'\naccelerator = ['cpu', 'cuda13.2']");
    fixture.add_project(
        "a",
        &format!(
            "[tool.gpuwheel]\narch = '8.0'\nno-kernels = true\n[tool.gpuwheel.matrix]\n{matrix}\n{more_toml}"
        ),
    );
    fixture
}

fn this_system() -> &'static str {
    if cfg!(target_arch = "aarch64") { "linux-aarch64" } else { "linux" }
}

fn results(report: &BuildReport) -> Vec<CellResult> {
    report.cells.iter().map(|cell| cell.result).collect()
}

#[test]
fn every_cell_for_this_machine_is_built_with_its_own_options() {
    let fixture = with_matrix(&format!("{},windows", this_system()), "");
    let report = fixture.build_cells(&["a"], "", Selection::All);

    assert_succeeded(&report);
    assert_eq!(
        results(&report),
        [CellResult::Built, CellResult::Built, CellResult::Skipped, CellResult::Skipped]
    );
    assert_eq!(fixture.wheels(&report), ["a-1.0+cpu-py3-none-any.whl", "a-1.0+cu132-py3-none-any.whl"]);
    assert_eq!(fixture.planned("/accelerator/kind"), [r#""cpu""#, r#""cuda""#]);
    assert_eq!(report.totals.unwrap().compiles.total, 2 * COMPILES_PER_RUN);
}

#[test]
fn a_cell_that_fails_does_not_stop_the_others() {
    let fixture = with_matrix(this_system(), "");
    fixture.script("a", [Step::Fail(Cause::BuildFailed)]);
    let report = fixture.build_cells(&["a"], "", Selection::All);

    assert_eq!(failure_of(&report).message, "a failed");
    assert_eq!(results(&report), [CellResult::Failed, CellResult::Built]);
    assert_eq!(fixture.notes("problem"), ["a failed"]);
    assert_eq!(report.to_json()["cells"][0]["result"], "failed");
}

#[test]
fn the_deadline_stops_every_cell() {
    let fixture = with_matrix(this_system(), "");
    fixture.script("a", [Step::Fail(Cause::Deadline)]);
    let report = fixture.build_cells(&["a"], "", Selection::All);

    assert_eq!(failure_of(&report).exit, Exit::Deadline);
    assert_eq!(fixture.attempts(), ["a"]);
}

#[test]
fn a_cell_whose_toolkit_cannot_be_had_is_skipped() {
    let rule =
        "[[tool.gpuwheel.matrix.set]]\naccelerator = 'cuda'\noptions = { toolkit = '/no/such/folder' }";
    let report = with_matrix(this_system(), rule).build_cells(&["a"], "", Selection::All);

    assert_succeeded(&report);
    assert_eq!(results(&report), [CellResult::Built, CellResult::Skipped]);
}

#[test]
fn a_matrix_with_nothing_for_this_machine_is_a_failure() {
    let report = with_matrix("windows", "").build_cells(&["a"], "", Selection::All);

    assert_eq!(failure_of(&report).message, "no cell of the matrix is for this machine");
}

#[test]
fn a_later_cell_never_replaces_an_earlier_cells_wheel_of_the_same_name() {
    let fixture = with_matrix(this_system(), "");
    let report = fixture.build_cells(&["a"], "local=", Selection::All);

    let second = format!("{}/a-1.0-py3-none-any.whl", report.cells[1].build_name);
    assert_eq!(fixture.wheels(&report), ["a-1.0-py3-none-any.whl", &second]);
}

#[test]
fn a_flag_outranks_a_cells_option_which_outranks_the_file() {
    let rule = "[[tool.gpuwheel.matrix.set]]\naccelerator = 'cuda'\noptions = { arch = '9.0', env = { A = 'cell', B = 'cell' } }";
    let fixture = with_matrix(this_system(), rule);
    let name = fixture.build_cells(&["a"], "", Selection::All).cells.remove(1).build_name;
    fixture.backend.calls.take();
    let report = fixture.build_cells(&["a"], "env=A=flag", Selection::Only(name));

    assert_succeeded(&report);
    assert_eq!(fixture.planned("/archs"), [r#"["sm_90"]"#]);
    assert_eq!([fixture.planned("/env/A"), fixture.planned("/env/B")], [[r#""flag""#], [r#""cell""#]]);
}
