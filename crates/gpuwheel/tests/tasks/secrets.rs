//! gpuwheel never prints or stores a password or a token.

use insta::assert_snapshot;

use crate::support::{BUILD_FOR_CPU, Sandbox, assert_contains, assert_lacks};

/// Every secret in these tests contains this text, and nothing else does.
const SECRET_MARKER: &str = "Hush42";

const OPTIONS_WITH_SECRETS: &str = "--env HF_TOKEN=aHush42 --env 'CFLAGS=-DAPI_KEY=bHush42 -O2' \
    -C api-key=cHush42 --env 'DATA=https://example.com/a?X-Amz-Signature=dHush42&part=1'";

const CONFIG_WITH_SECRETS: &str = "env = { LICENSE_KEY = 'hHush42' }
[matrix]
os = ['linux']
python = ['3.11']
accelerator = ['cpu']
index-url = 'https://me:iHush42@example.com/simple'
";

/// A project in a GitHub job, with secrets in its variables and its configuration.
fn project_with_secrets(build_script: &str) -> Sandbox {
    let sandbox = Sandbox::from_build_script(build_script)
        .with_env("CMAKE_ARGS", "-DDEP_URL=https://me:eHush42@example.com/x.zip -DDB_PASSWORD:STRING=fHush42")
        .with_env("DEPLOY_SECRET", "gHush42")
        .with_env("GITHUB_ACTIONS", "true")
        .with_env("GITHUB_STEP_SUMMARY", "summary.md")
        .with_env("GITHUB_OUTPUT", "outputs.txt");
    sandbox.write("gpuwheel.toml", CONFIG_WITH_SECRETS);
    sandbox
}

#[test]
fn no_command_but_env_prints_a_secret() {
    let sandbox = project_with_secrets("");

    for args in [
        format!("plan {OPTIONS_WITH_SECRETS}"),
        format!("doctor {OPTIONS_WITH_SECRETS}"),
        format!("setup --accelerator cpu {OPTIONS_WITH_SECRETS}"),
        // The errors for these two quote the bad value.
        format!("plan --jobs https://me:jHush42@example.com {OPTIONS_WITH_SECRETS}"),
        format!("plan --repair=a://u:kHush42@h {OPTIONS_WITH_SECRETS}"),
        "matrix".to_owned(),
    ] {
        // Each command starts with empty files, so that it cannot pass on an earlier command's `***`.
        let output = sandbox.shell(&format!(
            r#": > summary.md
               : > outputs.txt
               "$GPUWHEEL" {args} 2>&1 || true
               "$GPUWHEEL" {args} --json 2>&1 || true
               cat summary.md outputs.txt"#
        ));
        assert_contains(&output, "***");
        assert_lacks(&output, SECRET_MARKER);
    }

    // A shell needs the real values.
    let token = sandbox.shell(&format!("load_env --accelerator cpu {OPTIONS_WITH_SECRETS}; echo $HF_TOKEN"));
    assert_eq!(token, "aHush42");
}

#[test]
fn secret_that_the_build_prints_is_hidden_in_logs_errors_and_records() {
    let sandbox = project_with_secrets(
        r#"env
           echo "bare $HF_TOKEN $LICENSE_KEY ${CFLAGS#*=}"
           printf 'in two pieces: gHu'; sleep 0.2; printf 'sh42 \377\n'
           echo "$HF_TOKEN" > received
           gcc -c $CFLAGS main.c
           [ -z "$FAIL" ] || { echo "error: refused $DEPLOY_SECRET"; exit 1; }"#,
    );
    sandbox.write("main.c", "int main(void) { return 0; }");
    let build = format!("{BUILD_FOR_CPU} {OPTIONS_WITH_SECRETS} -v --records records --timings=page.html");

    for (options, exit_code) in [("", 0), ("--env FAIL=1", 1)] {
        let outcome = sandbox.run(&format!("{build} {options}"));
        assert_eq!(outcome.exit_code, exit_code, "{}", outcome.stderr);
        assert_eq!(sandbox.read("received"), "aHush42\n", "the build needs the real value");

        let stored =
            sandbox.shell(&format!("cat {} records/* page.html summary.md outputs.txt", outcome.json["log"]));
        assert_contains(&stored, "bare *** *** *** -O2");
        assert_contains(&stored, "in two pieces: ***");
        for text in [stored, outcome.stderr, outcome.json.to_string()] {
            assert_lacks(&text, SECRET_MARKER);
        }
    }
}

#[test]
fn wheel_that_contains_a_secret_is_refused() {
    let sandbox =
        Sandbox::from_build_script("mkdir -p demo\necho \"flags = '$CFLAGS'\" > demo/build_info.py");

    let refused =
        sandbox.fails(&format!("{BUILD_FOR_CPU} --env CFLAGS=-DAPI_KEY=longHush42"), 5, "leaked-secret");
    assert_snapshot!(refused.error(), @r"
    error demo/build_info.py in the wheel holds the secret from API_KEY
    remedy Keep it out of the project's files and macros, or unset it for the build. If the value is meant to be public, give it under a name that does not suggest a secret.
    ");
    assert_lacks(&refused.stderr, SECRET_MARKER);

    // An ordinary word that happens to be a password is not a leak.
    let sandbox = sandbox.with_env("DB_PASSWORD", "metadata");
    sandbox.succeeds(&format!("{BUILD_FOR_CPU} --env CFLAGS=-DWITH=metadata"));
}
