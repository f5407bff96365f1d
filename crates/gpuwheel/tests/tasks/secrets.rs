//! No password or token is shown or stored.

use crate::{modules::CPU, support::Sandbox};

/// Every secret holds this, and nothing else does.
const MARK: &str = "Hush42";
const OPTIONS: &str = "--env HF_TOKEN=aHush42 --env 'CFLAGS=-DAPI_KEY=bHush42 -O2' -C api-key=cHush42 \
    --env 'DATA=https://example.com/a?X-Amz-Signature=dHush42&part=1'";

fn with_secrets(script: &str) -> Sandbox {
    let sandbox = Sandbox::scripted(script)
        .with("CMAKE_ARGS", "-DDEP_URL=https://me:eHush42@example.com/x.zip -DDB_PASSWORD:STRING=fHush42")
        .with("DEPLOY_SECRET", "gHush42")
        .with("GITHUB_ACTIONS", "true")
        .with("GITHUB_STEP_SUMMARY", "summary.md")
        .with("GITHUB_OUTPUT", "outputs.txt");
    sandbox.write(
        "gpuwheel.toml",
        "env = { LICENSE_KEY = 'hHush42' }\n[matrix]\nos = ['linux']\npython = ['3.11']\naccelerator = ['cpu']\n\
         index-url = 'https://me:iHush42@example.com/simple'\n",
    );
    sandbox
}

#[test]
fn no_task_prints_one() {
    let sandbox = with_secrets("");
    let with_options = [
        "plan",
        "doctor",
        "setup --accelerator cpu",
        "plan --jobs https://me:jHush42@example.com",
        "plan --repair=a://u:kHush42@h",
    ];
    for task in with_options.map(|it| format!("{it} {OPTIONS}")).into_iter().chain(["matrix".to_owned()]) {
        let shown = sandbox.sh(&format!("\"$GPUWHEEL\" {task} 2>&1 || true; \"$GPUWHEEL\" {task} --json 2>&1 || true; cat summary.md outputs.txt || true"));
        assert!(shown.contains("***") && !shown.contains(MARK), "{task}\n{shown}");
    }
    // A shell needs the real values.
    assert_eq!(
        sandbox.sh(&format!("eval \"$(\"$GPUWHEEL\" env --accelerator cpu {OPTIONS})\"; echo $HF_TOKEN")),
        "aHush42"
    );
}

#[test]
fn what_the_backend_echoes_is_hidden_in_logs_errors_and_records() {
    let script = "env\necho \"bare $HF_TOKEN $LICENSE_KEY ${CFLAGS#*=}\"\nprintf 'in two pieces: gHu'; sleep 0.2; printf 'sh42 \\377\\n'\n\
                  echo \"$HF_TOKEN\" > received\ngcc -c $CFLAGS main.c\n[ -z \"$FAIL\" ] || { echo \"error: refused $DEPLOY_SECRET\"; exit 1; }";
    let sandbox = with_secrets(script);
    sandbox.write("main.c", "int main(void) { return 0; }");
    for (further, code) in [("", 0), ("--env FAIL=1", 1)] {
        let built =
            sandbox.run(&format!("{CPU} {OPTIONS} -v --records records --timings=page.html {further}"));
        assert_eq!((built.code, sandbox.read("received").as_str()), (code, "aHush42\n"), "{}", built.stderr);
        let stored =
            sandbox.sh(&format!("cat {} records/* page.html summary.md outputs.txt", built.json["log"]));
        assert!(stored.contains("bare *** *** *** -O2") && stored.contains("in two pieces: ***"), "{stored}");
        for text in [stored, built.stderr, built.json.to_string()] {
            assert!(!text.contains(MARK), "{text}");
        }
    }
}

#[test]
fn a_wheel_that_holds_one_is_refused() {
    let sandbox = Sandbox::scripted("mkdir -p demo\necho \"flags = '$CFLAGS'\" > demo/build_info.py");
    let told = sandbox.fails(&format!("{CPU} --env CFLAGS=-DAPI_KEY=longHush42"), 5, "leaked-secret");
    assert!(
        told.contains("demo/build_info.py in the wheel holds the secret from API_KEY")
            && !told.contains(MARK),
        "{told}"
    );
    // An ordinary word that happens to be a password is no leak.
    sandbox.with("DB_PASSWORD", "Metadata".to_lowercase()).ok(&format!("{CPU} --env CFLAGS=-DWITH=metadata"));
}
