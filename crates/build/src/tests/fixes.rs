//! The retry loop: which failures get a fix, and what the next attempt is given.

use std::{
    fs::File,
    time::{Duration, UNIX_EPOCH},
};

use gpuwheel_model::Cause;

use super::fakes::{COMPILES_PER_RUN, Fixture, Step, assert_succeeded, failure_of};
use crate::BuildReport;

const CUDA: &str = "accelerator=cuda13.2 arch=8.0 no-kernels=true";
/// Leaves the toolkit's version to gpuwheel.
const ANY_CUDA: &str = "accelerator=cuda arch=8.0 no-kernels=true";

const REMOVED_FIELD: &str = "a.cu(6): error: class \"cudaDeviceProp\" has no member \"clockRate\"";
const TYPE_DISPATCH: &str =
    "a.cpp:5:3: error: cannot convert 'const at::DeprecatedTypeProperties' to 'c10::ScalarType'";
const SYNTAX_ERROR: &str = "a.cpp:1:1: error: expected ';'";

fn changes(report: &BuildReport) -> Vec<&str> {
    report.fixes.iter().map(|fix| fix.change.as_str()).collect()
}

/// A fixture with the project `a`, whose attempts print these errors and then succeed.
fn failing_with(errors: &[&'static str]) -> Fixture {
    let fixture = Fixture::new();
    fixture.add_project("a", "");
    fixture.script("a", errors.iter().copied().map(Step::Print));
    fixture
}

/// Makes the project `a` an sdist from June 2020.
fn make_old_sdist(fixture: &Fixture) {
    fixture.write("a/PKG-INFO", "Name: a\nVersion: 1.0\n");
    for name in ["a/PKG-INFO", "a/pyproject.toml"] {
        let file = File::options().write(true).open(fixture.dir.join(name)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(1_592_870_400)).unwrap();
    }
}

#[test]
fn a_missing_module_is_added_to_the_build_requirements() {
    let fixture = Fixture::new();
    fixture.add_project("a", "");
    fixture.script("a", [Step::Lack(Cause::BuildIsolation, "numpy")]);
    let report = fixture.build(&["a"], "");

    assert_succeeded(&report);
    assert_eq!(fixture.planned("/build_requires"), [r#"["setuptools"]"#, r#"["setuptools","numpy"]"#]);
    assert_eq!(fixture.notes("fix"), ["build with numpy, because the build failed with `a failed`"]);
    assert_eq!(changes(&report), ["build with numpy"]);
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

        assert!(failure_of(&report).message.starts_with("a failed"));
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

#[test]
fn a_removed_cuda_api_leads_to_cuda_12_and_the_next_build_of_that_version_starts_there() {
    let fixture = failing_with(&[REMOVED_FIELD]);
    assert_succeeded(&fixture.build(&["a"], ANY_CUDA));
    assert_eq!(changes(&fixture.build(&["a"], ANY_CUDA)), ["use a CUDA older than 13.0"]);
    fixture.write("a/pyproject.toml", "[project]\nname = 'a'\nversion = '2.0'\n");
    assert!(fixture.build(&["a"], ANY_CUDA).fixes.is_empty());

    assert_eq!(fixture.planned("/accelerator/version"), [r#""13.0""#, r#""12.9""#, r#""12.9""#, r#""13.0""#]);
}

#[test]
fn a_fix_never_overrides_the_users_choice_or_leaves_the_gpu_without_a_toolkit() {
    for flags in [CUDA, "accelerator=cuda arch=11.0 no-kernels=true"] {
        let fixture = failing_with(&[REMOVED_FIELD]);
        let report = fixture.build(&["a"], flags);

        assert_eq!(fixture.attempts(), ["a"]);
        assert!(
            failure_of(&report).remedy.starts_with("The project works only with a CUDA older than 13.0.")
        );
    }

    let fixture = failing_with(&["ModuleNotFoundError: No module named 'distutils.msvccompiler'"]);
    assert!(fixture.build(&["a"], "build-requires=setuptools==80.0").fixes.is_empty());
}

#[test]
fn no_fixes_ignores_what_was_remembered_and_its_success_forgets_it() {
    let fixture = failing_with(&[REMOVED_FIELD]);
    let no_fixes = format!("{ANY_CUDA} no-fixes=true");
    assert_succeeded(&fixture.build(&["a"], ANY_CUDA));

    fixture.script("a", [Step::Print(REMOVED_FIELD)]);
    let failed = fixture.build(&["a"], &no_fixes);
    assert_eq!(failure_of(&failed).cause, Cause::ToolkitMismatch);
    assert!(failed.fixes.is_empty());

    assert_succeeded(&fixture.build(&["a"], &no_fixes));
    assert!(fixture.build(&["a"], ANY_CUDA).fixes.is_empty());
}

#[test]
fn a_removed_torch_api_leads_to_an_older_private_torch_only_if_one_fits_the_gpu() {
    for (arch, expected) in [("8.0", &["use a torch older than 2.6"][..]), ("12.0", &[])] {
        let fixture = failing_with(&[TYPE_DISPATCH]);
        fixture.write("a/setup.py", "import torch");
        let report = fixture.build(&["a"], &format!("accelerator=cuda arch={arch} no-kernels=true"));

        assert_eq!(changes(&report), expected);
    }
}

#[test]
fn a_fix_that_leaves_the_error_is_taken_back_and_reported() {
    const NO_MEMBER: &str = "a.cu(9): error: namespace \"thrust\" has no member \"sort\"";
    let fixture = failing_with(&[NO_MEMBER; 3]);
    let report = fixture.build(&["a"], ANY_CUDA);

    assert_eq!(
        failure_of(&report).message,
        format!(
            "the build failed:\n{NO_MEMBER}\ngpuwheel tried these fixes:\n  \
             include <thrust/sort.h> where it is needed: the error stayed\n  \
             use a CUDA older than 13.0: the error stayed"
        )
    );
    assert_eq!(report.fixes.len(), 2);
    assert!(!fixture.planned("/view/launcher")[2].contains("thrust"));
    assert!(fixture.build(&["a"], ANY_CUDA).fixes.is_empty());
}

#[test]
fn the_error_after_a_cure_is_the_real_one_but_the_error_after_a_guess_is_not() {
    let cured = failing_with(&[REMOVED_FIELD, SYNTAX_ERROR]).build(&["a"], ANY_CUDA);
    assert!(failure_of(&cured).message.starts_with(&format!("the build failed:\n{SYNTAX_ERROR}")));
    assert!(failure_of(&cured).remedy.starts_with("gpuwheel chose CUDA 12.9."));

    const UNKNOWN_NAME: &str = "a.cu(2): error: identifier \"cudaMadeUp\" is undefined";
    let guessed = failing_with(&[UNKNOWN_NAME, SYNTAX_ERROR]).build(&["a"], ANY_CUDA);
    assert!(failure_of(&guessed).message.starts_with(&format!("the build failed:\n{UNKNOWN_NAME}")));
}

#[test]
fn a_guess_that_gets_the_build_past_its_script_is_kept() {
    let fixture = failing_with(&["error: unknown file type '.pxd'", SYNTAX_ERROR, SYNTAX_ERROR]);
    make_old_sdist(&fixture);
    let report = fixture.build(&["a"], "accelerator=cpu");

    assert_eq!(changes(&report)[0], "build with setuptools<69");
    assert!(failure_of(&report).message.starts_with(&format!("the build failed:\n{SYNTAX_ERROR}")));
}

#[test]
fn the_number_of_tries_is_bounded() {
    let names = "array atomic function map set mutex vector tuple thread string sort iota setw exchange";
    let error = |name| &*format!("a.cpp:1:1: error: '{name}' is not a member of 'std'").leak();
    let fixture = failing_with(&names.split(' ').map(error).collect::<Vec<_>>());

    assert_eq!(fixture.build(&["a"], "").fixes.len(), 10);
    assert_eq!(fixture.attempts().len(), 11);
}

#[test]
fn an_old_sdist_starts_with_the_cuda_of_its_day_that_has_the_gpu() {
    for (arch, expected) in [("8.0", r#""12.1""#), ("12.0", r#""12.9""#), ("11.0", r#""13.0""#)] {
        let fixture = failing_with(&[]);
        make_old_sdist(&fixture);
        assert_succeeded(&fixture.build(&["a"], &format!("accelerator=cuda arch={arch} no-kernels=true")));

        assert_eq!(fixture.planned("/accelerator/version"), [expected]);
    }
}

#[test]
fn a_warning_is_excused_only_if_the_projects_author_cannot_have_seen_it() {
    const UNUSED: &str = "a.cpp:1:5: error: unused variable 'x' [-Werror=unused-variable]";
    const NEWER: &str = "a.cpp:1:5: error: pointer used after 'free' [-Werror=use-after-free]";
    const SERIOUS: &str = "a.cpp:1:5: error: no return statement [-Werror=return-type]";
    for (error, is_published, is_excused) in
        [(UNUSED, false, false), (NEWER, false, true), (UNUSED, true, true), (SERIOUS, true, false)]
    {
        let fixture = failing_with(&[error]);
        if is_published {
            fixture.write("a/PKG-INFO", "Name: a\n");
        }
        assert_eq!(fixture.build(&["a"], "").failure.is_none(), is_excused, "{error}");
    }
}

#[test]
fn only_a_package_that_the_project_or_a_table_names_is_installed() {
    let fixture = failing_with(&["ModuleNotFoundError: No module named 'evil'"]);
    fixture.write(
        "a/setup.py",
        "import toolz, scipy, evil\nsetup(packages=['evil'], setup_requires=['toolz>=0.9'])",
    );
    let report = fixture.build(&["a"], "");

    assert_eq!(fixture.planned("/build_requires"), [r#"["setuptools","scipy","toolz>=0.9"]"#]);
    assert_eq!(failure_of(&report).cause, Cause::BuildIsolation);
}

#[test]
fn the_first_missing_library_brings_the_others_that_the_sources_show() {
    let fixture = failing_with(&["a.cu:1:10: fatal error: nccl.h: No such file or directory"]);
    fixture.write("a/a.cu", "#include <nccl.h>\n#include <cudnn.h>\n");

    assert_eq!(changes(&fixture.build(&["a"], CUDA)), ["fetch nccl", "fetch cudnn"]);
    assert_eq!(fixture.attempts().len(), 2);
}

#[test]
fn a_variable_that_the_script_demands_gets_the_toolkits_version() {
    let fixture = failing_with(&["RuntimeError: DEMO_CUDA_MAJOR and OTHER_CUDA_MAJOR must be set"]);
    fixture.write("a/setup.py", "import os\nos.environ.get('DEMO_CUDA_MAJOR')");
    let report = fixture.build(&["a"], CUDA);

    assert_eq!(changes(&report), ["set DEMO_CUDA_MAJOR from the chosen toolkit"]);
    assert!(fixture.planned("/env")[1].contains(r#""DEMO_CUDA_MAJOR":"13""#));
}

#[test]
fn advice_is_followed_only_if_it_turns_on_an_option_that_the_gpu_build_needs() {
    for (error, expected) in [
        (
            "meson.build:2:2: ERROR: GPU builds need -Dint32=true",
            &["give the backend the setting setup-args=-Dint32=true"][..],
        ),
        ("meson.build:2:2: ERROR: The GPU build is broken, try -Dint32=false", &[]),
        ("meson.build:2:2: ERROR: The GPU build is broken, try -Dcpu_only=true", &[]),
        ("meson.build:2:2: ERROR: GPU builds need -Dundeclared=true", &[]),
        ("meson.build:2:2: ERROR: It would be faster with -Dint32=true", &[]),
    ] {
        let fixture = failing_with(&[error]);
        fixture.write("a/meson.options", "option('int32', value: false)\noption('cpu_only', value: false)");

        assert_eq!(changes(&fixture.build(&["a"], CUDA)), expected, "{error}");
    }
}

#[test]
fn a_variable_that_cmake_takes_as_its_cuda_switch_is_set_beforehand() {
    let fixture = failing_with(&[]);
    fixture.write("a/CMakeLists.txt", "if(\"$ENV{DEMO_CORE_CUDA}\" STREQUAL \"yes\")\nif($ENV{NO_CUDA})");

    assert_eq!(changes(&fixture.build(&["a"], CUDA)), ["set DEMO_CORE_CUDA=yes"]);
}

#[test]
fn a_guess_that_was_interrupted_is_resumed_and_still_taken_back_if_it_fails() {
    const UNKNOWN_NAME: &str = "a.cu(2): error: identifier \"cudaMadeUp\" is undefined";
    let fixture = failing_with(&[]);
    fixture.script("a", [Step::Print(UNKNOWN_NAME), Step::Fail(Cause::Deadline), Step::Print(UNKNOWN_NAME)]);
    for _ in 0..3 {
        fixture.build(&["a"], ANY_CUDA);
    }

    let versions = fixture.planned("/accelerator/version").join(" ").replace('"', "");
    assert_eq!(versions, "13.0 12.9 12.9 13.0 13.0");
}

#[test]
fn fixes_are_forgotten_when_the_build_requirements_change() {
    let fixture = failing_with(&[REMOVED_FIELD]);
    let project = "[project]\nname = 'a'\nversion = '1.0'\n";
    fixture.write("a/pyproject.toml", project);
    assert_eq!(fixture.build(&["a"], ANY_CUDA).fixes.len(), 1);

    fixture.write("a/pyproject.toml", &format!("{project}[build-system]\nrequires = ['cython>=3']\n"));
    assert!(fixture.build(&["a"], ANY_CUDA).fixes.is_empty());
}

#[test]
fn a_cuda_function_with_other_parameters_leads_to_cuda_12() {
    for (function, fix_count) in [("cudaStreamGetCaptureInfo", 1), ("currentStream", 0)] {
        let error = format!("a.cpp:3:9: error: too few arguments to function '{function}'");
        assert_eq!(
            failing_with(&[error.leak()]).build(&["a"], ANY_CUDA).fixes.len(),
            fix_count,
            "{function}"
        );
    }
}
