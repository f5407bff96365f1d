//! A project is built and tested against the local wheel of a sibling project, never a published one.
//!
//! The sibling here is called `six`, because PyPI has a `six` 1.17.0 that installers prefer to a dev version.

use insta::assert_snapshot;

use crate::support::Sandbox;

const LOCAL_SIX_VERSION: &str = "1.17.0.dev5";

/// The projects `six` and `app`. The parameters describe `app`.
fn app_and_six(build_requires: &[&str], extra_toml: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_pure_project("six", "six", LOCAL_SIX_VERSION, "");
    sandbox.write_pure_project("app", "app", "1.0", extra_toml);
    sandbox.set_build_requires("app", build_requires);
    sandbox
}

/// The version of `six` that was installed while the wheel of `app` in `dir` was built.
fn six_used_to_build_app(sandbox: &Sandbox, dir: &str) -> String {
    sandbox.shell(&format!(
        r#"PYTHONPATH=$(echo {dir}/app-*) python3 -c 'import app; print(app.built_with["six"])'"#
    ))
}

#[test]
fn gpuwheel_uses_the_local_wheel_where_pip_takes_the_published_one() {
    let sandbox = app_and_six(&["six>=1.17"], "dependencies = ['six==1.17.*']");

    let built = sandbox.succeeds("build-wheel app six --out 'my dist'");
    assert_eq!(built.json["wheels"][1]["built_with"][0]["version"], LOCAL_SIX_VERSION);
    sandbox.shell("mv 'my dist' dist");
    assert_eq!(six_used_to_build_app(&sandbox, "dist"), LOCAL_SIX_VERSION);

    sandbox.shell("python3 -m pip wheel --quiet --no-deps --find-links dist --wheel-dir by-pip ./app");
    assert_eq!(six_used_to_build_app(&sandbox, "by-pip"), "1.17.0");

    let check_version = format!(r#"python -c 'import six; assert six.version == \"{LOCAL_SIX_VERSION}\"'"#);
    let test = format!(r#"test dist/app-1.0-py3-none-any.whl --command "{check_version}""#);
    sandbox.succeeds(&format!("{test} --with-wheel 'dist/six-*.whl'"));
    sandbox.fails(&test, 1, "test-failed");
}

#[test]
fn local_wheel_is_used_when_only_the_backend_asks_for_it() {
    let sandbox = app_and_six(&[], "[tool]\ndynamic-requires = ['six']");

    let built = sandbox.succeeds("build-wheel app six");

    assert_snapshot!(
        built.messages_with("asks for six"),
        @"order app asks for six, which is therefore built first"
    );
    assert_eq!(six_used_to_build_app(&sandbox, "dist"), LOCAL_SIX_VERSION);
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn local_wheel_is_used_for_an_indirect_requirement_with_or_without_a_lock_file() {
    // This release of python-dateutil requires six.
    let sandbox = app_and_six(&["python-dateutil==2.8.2"], "");
    sandbox.succeeds("build-wheel six");

    sandbox.succeeds("build-wheel app --with-wheel 'dist/six-*' --out unlocked");
    assert_eq!(six_used_to_build_app(&sandbox, "unlocked"), LOCAL_SIX_VERSION);

    sandbox.succeeds("lock app");
    sandbox.succeeds("build-wheel --locked app --with-wheel 'dist/six-*' --out locked");
    assert_eq!(six_used_to_build_app(&sandbox, "locked"), LOCAL_SIX_VERSION);
}

#[test]
fn version_mismatch_missing_or_ambiguous_wheel_and_cycle_are_errors() {
    let sandbox = app_and_six(&["six>=2; python_version > '3'"], "");
    let error_for = |args: &str| sandbox.fails(&format!("build-wheel {args}"), 2, "sibling-mismatch").error();
    assert_snapshot!(error_for("six app"), @r"
    error the project requires six>=2; python_version > '3', but [TMP]/dist/six-1.17.0.dev5-py3-none-any.whl is version 1.17.0.dev5
    remedy Change that range or that version; no published wheel is taken instead.
    ");

    // A requirement whose marker is false does not count.
    sandbox.set_build_requires("app", &["six>=2; python_version < '3'"]);
    sandbox.succeeds("build-wheel app --with-wheel 'dist/six*'");

    assert_snapshot!(error_for("app --with-wheel 'dist/seven*'"), @r"
    error no wheel matches [TMP]/dist/seven*
    remedy Give --with-wheel the path of a wheel; no published one is taken instead.
    ");
    sandbox.succeeds("build-wheel six --version 1.18");
    assert_snapshot!(error_for("app --with-wheel 'dist/six*'"), @r"
    error two wheels match six: [TMP]/dist/six-1.17.0.dev5-py3-none-any.whl and [TMP]/dist/six-1.18-py3-none-any.whl
    remedy Name only one of them.
    ");

    sandbox.set_build_requires("app", &["six"]);
    sandbox.write_pure_project("six", "six", LOCAL_SIX_VERSION, "dependencies = ['app']");
    assert_snapshot!(error_for("app six"), @r"
    error the projects need each other in a cycle: app -> six -> app
    remedy Build one of them alone first, and give it to the others with --with-wheel.
    ");
    sandbox.write_pure_project("six", "six", LOCAL_SIX_VERSION, "[tool]\ndynamic-requires = ['app']");
    assert_snapshot!(error_for("app six"), @r"
    error the projects need each other in a cycle: six -> app -> six
    remedy Build one of them alone first, and give it to the others with --with-wheel.
    ");
}
