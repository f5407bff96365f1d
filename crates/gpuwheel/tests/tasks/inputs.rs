//! A build's inputs come from the place that the user named, and are never stale.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{BUILD_FOR_CPU, GIT, Sandbox, assert_lacks};

/// Adds version 2.9.0 of `package` to the index in `index_dir`, in the place of any earlier wheel.
/// `source` becomes the package's `__init__.py` and `version.py`.
fn publish(sandbox: &Sandbox, index_dir: &str, package: &str, source: &str) {
    let wheel = format!("{package}-2.9.0-py3-none-any.whl");
    let init_py = format!("{package}/__init__.py");
    let version_py = format!("{package}/version.py");
    sandbox.write_wheel(
        &format!("{index_dir}/{package}/{wheel}"),
        "",
        &[(&init_py, source), (&version_py, source)],
    );
    sandbox.write(&format!("{index_dir}/{package}/index.html"), &format!("<a href=\"{wheel}\">{wheel}</a>"));
}

/// A project whose build writes `helper.value` to the file `recorded`.
fn project_that_imports_helper() -> Sandbox {
    let sandbox = Sandbox::from_build_script("");
    // Fetch the build tools now, because the indexes that these tests create do not have them.
    sandbox.succeeds(BUILD_FOR_CPU);
    sandbox.write("build.sh", "python -c 'import helper; print(helper.value)' > recorded");
    sandbox.append("pyproject.toml", "version = '1.0'\n");
    sandbox
}

/// Builds with extra `NAME=value` variables and options, and returns what the build wrote to `recorded`.
fn build_and_read_value(sandbox: &Sandbox, variables: &str, options: &str) -> String {
    sandbox
        .shell(&format!("{variables} \"$GPUWHEEL\" {BUILD_FOR_CPU} {options} -q > /dev/null; cat recorded"))
}

fn commit_all(sandbox: &Sandbox, dir: &str) {
    sandbox.shell(&format!("cd {dir} && git add . && {GIT} commit --quiet --allow-empty -m change"));
}

#[test]
fn build_environment_follows_a_change_of_index() {
    let sandbox = project_that_imports_helper();
    sandbox.set_build_requires(".", &["helper"]);
    let value_from = |index: &str| {
        build_and_read_value(&sandbox, &format!("UV_DEFAULT_INDEX=file://{}/{index}", sandbox.dir), "")
    };

    publish(&sandbox, "first", "helper", "value = 1");
    publish(&sandbox, "second", "helper", "value = 2");
    assert_eq!(value_from("first"), "1");
    assert_eq!(value_from("second"), "2");

    publish(&sandbox, "second", "helper", "value = 30");
    assert_eq!(value_from("second"), "30");

    sandbox.write("uv.toml", &format!("index-url = 'file://{}/first'", sandbox.dir));
    assert_eq!(build_and_read_value(&sandbox, "UV_CONFIG_FILE=$PWD/uv.toml", ""), "1");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn build_requirement_follows_changes_to_its_folder_or_git_branch() {
    for scheme in ["file", "git+file"] {
        let sandbox = project_that_imports_helper();
        sandbox.set_build_requires(".", &[&format!("helper @ {scheme}://{}/helper", sandbox.dir)]);
        sandbox.write("helper/pyproject.toml", "[project]\nname = 'helper'\nversion = '1'\n");
        sandbox.write("helper/helper.py", "value = 1");
        sandbox.shell("git init --quiet helper");
        commit_all(&sandbox, "helper");
        assert_eq!(build_and_read_value(&sandbox, "", ""), "1", "{scheme}");

        // The pause gives the edited file a later date, even in whole seconds.
        sandbox.shell("sleep 1; echo 'value = 2' > helper/helper.py");
        commit_all(&sandbox, "helper");
        assert_eq!(build_and_read_value(&sandbox, "", ""), "2", "{scheme}");
    }
}

#[test]
fn prerequisite_follows_its_git_branch() {
    let sandbox = Sandbox::from_build_script("cp \"$DEP_HOME/value\" recorded");
    let source = format!("git+file://{}/dep@main", sandbox.dir);
    sandbox.write("gpuwheel.toml", &format!("[[prerequisite]]\nname = 'dep'\nsource = '{source}'\n"));
    sandbox.write(
        "dep/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(dep NONE)\ninstall(FILES value DESTINATION .)\n",
    );
    sandbox.write("dep/value", "1");
    sandbox.shell("git init --quiet -b main dep");
    commit_all(&sandbox, "dep");

    assert_eq!(build_and_read_value(&sandbox, "", ""), "1");
    assert_lacks(&sandbox.succeeds(BUILD_FOR_CPU).stderr, "Build dep");

    sandbox.write("dep/value", "2");
    commit_all(&sandbox, "dep");
    assert_eq!(build_and_read_value(&sandbox, "", ""), "2");
}

#[test]
fn torch_comes_only_from_the_named_index() {
    let sandbox = project_that_imports_helper();
    sandbox.set_build_requires(".", &["torch"]);
    sandbox.write("build.sh", "python -c 'import torch; print(torch.origin)' > recorded");
    for index in ["default", "named"] {
        publish(&sandbox, index, "torch", &format!("__version__ = '2.9.0+cpu'\norigin = '{index}'\n"));
    }
    sandbox.shell("mkdir empty");
    let default_index = format!("file://{}/default", sandbox.dir);
    let sandbox = sandbox
        .with_env("UV_DEFAULT_INDEX", &default_index)
        .with_env("UV_FIND_LINKS", format!("{default_index}/torch"));
    let torch_from = |index: &str| format!("--torch 2.9 --torch-index file://{}/{index}", sandbox.dir);

    let failed = sandbox.fails(&format!("{BUILD_FOR_CPU} {}", torch_from("empty")), 3, "download-failed");
    assert_snapshot!(
        failed.messages_with("--torch-index"),
        @"remedy Check that this index has such a torch and can be reached; --torch-index names a mirror, and --torch another version."
    );
    sandbox.fails(&format!("lock --accelerator cpu {}", torch_from("empty")), 3, "download-failed");

    assert_eq!(build_and_read_value(&sandbox, "", &torch_from("named")), "named");
}

#[test]
fn hashes_and_subdirectory_in_a_url_fragment_are_honoured() {
    let sandbox = Sandbox::new();
    sandbox.write_pure_project("top", "outer", "1", "");
    sandbox.write_pure_project("top/in ner", "inner", "1", "");
    sandbox.shell("tar czf top.tar.gz top");
    let url = format!("file://{}/top.tar.gz", sandbox.dir);
    let md5 = sandbox.shell("md5sum top.tar.gz | cut -d' ' -f1");
    let sha512 = sandbox.shell("sha512sum top.tar.gz | cut -d' ' -f1").to_uppercase();
    let hashes = format!("egg=x&md5={md5}&sha512={sha512}");

    let plan = sandbox.succeeds(&format!("plan '{url}#{hashes}&subdirectory=in%20ner'")).json;
    assert_eq!(plan["project"]["name"], "inner");

    let wrong_sha1 = "0".repeat(40);
    let refused = sandbox.fails(&format!("plan '{url}#{hashes}&sha1={wrong_sha1}'"), 2, "download-failed");
    assert_snapshot!(refused.error(), @r"
    error [TMP]/top.tar.gz is not the expected file: its SHA-1 is [HASH], not [HASH]
    remedy Check the address and the hash. If you trust the file, give its own hash.
    ");

    sandbox.fails(&format!("plan '{url}#subdirectory=nowhere'"), 2, "bad-input");
    // A folder has no hash to check.
    sandbox.fails(&format!("plan 'file://{}/top#{hashes}'", sandbox.dir), 2, "bad-input");
}

#[test]
fn requirement_for_another_system_is_not_fetched() {
    let sandbox = project_that_imports_helper();
    sandbox.set_build_requires(".", &["torch; sys_platform == 'darwin'"]);
    let plan_with = |requirement: &str| {
        sandbox.succeeds(&format!("plan --accelerator cpu --build-requires '{requirement}'")).json
    };

    let for_windows = plan_with(r#"torch; os_name == "nt""#);
    assert_eq!(for_windows["origins"]["torch"], json!(null));
    assert_eq!(for_windows["build_requires"], json!([]));

    let for_posix = plan_with(r#"torch==2.9.*; os_name == "posix""#);
    assert!(for_posix["origins"]["torch"].is_string(), "{for_posix}");
}

#[test]
fn release_takes_its_version_from_the_tag_on_its_own_commit() {
    let sandbox = Sandbox::from_build_script("");
    let build_release = format!("{BUILD_FOR_CPU} --channel release");
    sandbox.shell("git init --quiet");
    commit_all(&sandbox, ".");

    sandbox.shell("git tag v1.2.0-rc1");
    assert_snapshot!(
        sandbox.succeeds(&build_release).wheel_name(),
        @"demo-1.2.0rc1+cpu-py3-none-linux_x86_64.whl"
    );

    sandbox.shell("git tag v1.2.0");
    assert_snapshot!(
        sandbox.succeeds(&build_release).wheel_name(),
        @"demo-1.2.0+cpu-py3-none-linux_x86_64.whl"
    );

    sandbox.shell(&format!("{GIT} commit --quiet --allow-empty -m untagged"));
    assert_snapshot!(sandbox.fails(&build_release, 2, "bad-input").error(), @r"
    error this commit has no release tag; the last release before it is 1.2.0
    remedy Tag it, as in `git tag v1.2.3`, or check out a tag. For unreleased code, use `--channel nightly`.
    ");
}
