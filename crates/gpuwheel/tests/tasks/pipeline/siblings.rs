//! A project is built and tested against the sibling at hand, never a published one.
//!
//! The sibling is called `six`, of which the index has a 1.17.0 that an installer likes better.

use super::plain_project;
use crate::support::Sandbox;

const FRESH: &str = "1.17.0.dev5";

fn family(requires: &str, more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    plain_project(&sandbox, "six", "six", FRESH, "", "");
    plain_project(&sandbox, "app", "app", "1.0", requires, more);
    sandbox
}

fn six_that_built(sandbox: &Sandbox, wheel: &str) -> String {
    sandbox.sh(&format!("PYTHONPATH=$(echo {wheel}) python3 -c 'import app; print(app.saw[\"six\"])'"))
}

#[test]
fn plain_pip_takes_the_published_wheel_and_we_take_the_fresh_one() {
    let sandbox = family("'six>=1.17'", "dependencies = ['six==1.17.*']");
    let built = sandbox.ok("build-wheel app six --out 'my dist'");
    assert_eq!(built.json["wheels"][1]["built_with"][0]["version"], FRESH);
    sandbox.sh("mv 'my dist' dist && python3 -m pip wheel --quiet --no-deps --find-links dist --wheel-dir by-pip ./app");
    assert_eq!(six_that_built(&sandbox, "by-pip/app-*"), "1.17.0");
    assert_eq!(six_that_built(&sandbox, "dist/app-*"), FRESH);

    let command = format!("--command \"python -c 'import six; assert six.version == \\\"{FRESH}\\\"'\"");
    sandbox.ok(&format!("test dist/app-1.0-py3-none-any.whl --with-wheel 'dist/six-*.whl' {command}"));
    sandbox.fails(&format!("test dist/app-1.0-py3-none-any.whl {command}"), 1, "test-failed");
}

#[test]
fn a_sibling_that_only_the_backend_or_another_package_asks_for_is_used_too() {
    let late = family("", "[tool]\nlate = ['six']");
    assert!(late.ok("build-wheel app six").stderr.contains("app asks for six"));
    assert_eq!(six_that_built(&late, "dist/app-*"), FRESH);

    // This release requires six.
    let indirect = family("'python-dateutil==2.8.2'", "");
    let with = format!("--with-wheel {}/dist/six-*", late.dir);
    for command in ["build-wheel", "lock", "build-wheel --locked"] {
        indirect.ok(&format!("{command} app {}", if command == "lock" { "" } else { &with }));
        assert_eq!(six_that_built(&indirect, "dist/app-*"), FRESH);
    }
}

#[test]
fn no_match_two_matches_another_range_and_a_cycle_are_errors() {
    let sandbox = family("'six>=2; python_version > \"3\"'", "");
    let refused = |command: &str| sandbox.fails(&format!("build-wheel {command}"), 2, "sibling-mismatch");
    assert!(refused("six app").contains("requires six>=2"));
    plain_project(&sandbox, "app", "app", "1.0", "'six>=2; python_version < \"3\"'", "");
    sandbox.ok("build-wheel app --with-wheel 'dist/six*'");
    assert!(refused("app --with-wheel 'dist/seven*'").contains("no wheel matches"));
    sandbox.ok("build-wheel six --version 1.18");
    assert!(refused("app --with-wheel 'dist/six*'").contains("two wheels match six"));

    plain_project(&sandbox, "app", "app", "1.0", "'six'", "");
    plain_project(&sandbox, "six", "six", FRESH, "", "dependencies = ['app']");
    assert!(refused("app six").contains("app -> six -> app"));
    plain_project(&sandbox, "six", "six", FRESH, "", "[tool]\nlate = ['app']");
    assert!(refused("app six").contains("six -> app -> six"));
}
