//! `gpuwheel index` maintains static package indexes that pip can install from.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Sandbox, assert_contains, assert_lacks, lines_with};

const OLD_WHEEL: &str = "My_Demo-1.0+cu129-py3-none-any.whl";
const NEW_WHEEL: &str = "My_Demo-1.1+cu129-py3-none-any.whl";

/// A sandbox that holds both versions of the wheel.
fn sandbox_with_wheels() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_wheel(OLD_WHEEL, "", &[]);
    sandbox.write_wheel(NEW_WHEEL, "", &[]);
    sandbox
}

#[test]
fn pip_installs_the_wheels_of_this_run_and_of_an_earlier_one() {
    let sandbox = Sandbox::new();
    sandbox.write_wheel(OLD_WHEEL, "Requires-Python: >=3.8, <4\n", &[("demo.py", "print('old')")]);
    sandbox.write_wheel("helper-3-py3-none-any.whl", "", &[]);
    sandbox
        .succeeds(&format!("index {OLD_WHEEL} helper-3-py3-none-any.whl --accelerator cuda12.9 --out site"));

    sandbox.write_wheel(&format!("dist/a/{NEW_WHEEL}"), "", &[("demo.py", "print('new')")]);
    sandbox.write_wheel("dist/My_Demo-1.2+rocm7.2.1-py3-none-any.whl", "", &[]);
    sandbox.write_wheel("dist/plain-1-py3-none-any.whl", "", &[]);
    let indexed = sandbox.succeeds("index dist --out site");
    let index_dirs = ["site/cu129", "site/generic", "site/rocm7.2"].map(|dir| sandbox.dir.join(dir));
    assert_eq!(indexed.json["indexes"], json!(index_dirs));

    let pip_install = "python3 -m pip --isolated install --quiet --disable-pip-version-check --no-cache-dir \
                       --index-url file://$PWD/site/cu129";
    assert_eq!(
        sandbox.shell(&format!("{pip_install} --target new my.demo helper; python3 new/demo.py")),
        "new"
    );
    assert_eq!(
        sandbox.shell(&format!("{pip_install} --target old my-demo==1.0; python3 old/demo.py")),
        "old"
    );
    assert_snapshot!(lines_with(&sandbox.read("site/cu129/index.html"), "<a "), @r#"
    <a href="helper/">helper</a><br>
    <a href="my-demo/">my-demo</a><br>
    "#);

    let metadata_path = format!("site/cu129/my-demo/{OLD_WHEEL}.metadata");
    assert_contains(&sandbox.read(&metadata_path), "\nVersion: 1.0+cu129\n");

    let sha256_of = |path: &str| sandbox.shell(&format!("sha256sum {path} | cut -d ' ' -f 1"));
    let page = sandbox
        .read("site/cu129/my-demo/index.html")
        .replace(&sha256_of(OLD_WHEEL), "[WHEEL_SHA256]")
        .replace(&sha256_of(&metadata_path), "[METADATA_SHA256]");
    assert_snapshot!(
        lines_with(&page, OLD_WHEEL),
        @r#"<a href="My_Demo-1.0%2Bcu129-py3-none-any.whl#sha256=[WHEEL_SHA256]" data-requires-python="&gt;=3.8, &lt;4" data-dist-info-metadata="sha256=[METADATA_SHA256]" data-core-metadata="sha256=[METADATA_SHA256]">My_Demo-1.0+cu129-py3-none-any.whl</a><br>"#
    );
}

#[test]
fn page_drops_a_wheel_that_was_removed_by_hand() {
    let sandbox = sandbox_with_wheels();
    sandbox.succeeds("index . --out site");

    sandbox.shell(&format!("rm {OLD_WHEEL} site/cu129/my-demo/{OLD_WHEEL}"));
    sandbox.succeeds("index . --out site");

    let page = sandbox.read("site/cu129/my-demo/index.html");
    assert_contains(&page, NEW_WHEEL);
    assert_lacks(&page, OLD_WHEEL);
}

#[test]
fn one_refused_wheel_leaves_the_whole_index_unchanged() {
    let sandbox = sandbox_with_wheels();
    sandbox.succeeds(&format!("index {OLD_WHEEL} --out site"));
    for wheel in [OLD_WHEEL, NEW_WHEEL] {
        sandbox.write_wheel(&format!("other/{wheel}"), "", &[("different.py", "")]);
    }
    sandbox.shell(&format!(
        "mkdir empty; cp {OLD_WHEEL} renamed-1.0-py3-none-any.whl; cp {OLD_WHEEL} plain.whl"
    ));
    let hash_index = || sandbox.shell("find site -type f | sort | xargs sha256sum");
    let hashes_before = hash_index();

    let mut errors = String::new();
    for (args, cause) in [
        (format!("other/{OLD_WHEEL}").as_str(), "bad-input"),
        (format!("other/{NEW_WHEEL}").as_str(), "bad-input"),
        ("renamed-1.0-py3-none-any.whl", "bad-input"),
        ("plain.whl", "bad-input"),
        ("absent.whl", "bad-input"),
        ("empty", "bad-input"),
        ("--accelerator ../up", "bad-usage"),
    ] {
        errors += &sandbox.fails(&format!("index {NEW_WHEEL} {args} --out site"), 2, cause).error_under(args);
        assert_eq!(hash_index(), hashes_before, "{args}");
    }
    assert_snapshot!("refused_wheels", errors);
}
