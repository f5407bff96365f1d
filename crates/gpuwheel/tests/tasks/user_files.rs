//! gpuwheel deletes or replaces only files that it made and that nobody has changed since.

use camino::Utf8Path;
use insta::assert_snapshot;

use crate::support::{
    BUILD_FOR_CPU, COMPILE_MODULE, Compiles, GIT, Outcome, Sandbox, assert_contains, assert_lacks, wait_until,
};

#[test]
fn users_files_in_the_project_survive_rebuilds() {
    let sandbox = Sandbox::from_build_script(
        "mkdir -p out
         test -e out/main.o || gcc -c main.c -o out/main.o
         gcc -c main.c -o build/main.o
         test -e later.c || echo 'saved by the user during the build' | tee later.c > model.obj",
    );
    sandbox.write("main.c", "int main(void) { return 0; }");
    let written_before = ["CMakeCache.txt", "build/CMakeCache.txt", "build/own.o"];
    let written_between_builds = ["out/notes.txt", "out/main.o"];

    for path in written_before {
        sandbox.write(path, "the user's\n");
    }
    sandbox.succeeds(BUILD_FOR_CPU);
    for path in written_between_builds {
        sandbox.write(path, "the user's\n");
    }
    let rebuilt = sandbox.succeeds(&format!("{BUILD_FOR_CPU} --env CFLAGS=-O1 --no-cache"));

    assert_snapshot!(
        rebuilt.messages_with("changed afterwards"),
        @"warning 1 file that an earlier build made, such as [TMP]/out/main.o, changed afterwards; they are kept, and this build may use them"
    );
    for path in written_before.into_iter().chain(written_between_builds) {
        assert_eq!(sandbox.read(path), "the user's\n", "{path}");
    }
    assert!(sandbox.exists("later.c"));
    assert!(sandbox.exists("model.obj"));
    assert!(!sandbox.exists("build/main.o"), "the build's own object should be removed");
}

#[test]
fn git_checkout_that_the_build_cloned_keeps_its_sources() {
    let sandbox = Sandbox::from_build_script(
        "test -e dep || git clone --quiet origin dep
         gcc -c dep/src/a.c -o dep/src/a.o",
    );
    sandbox.write("origin/src/a.c", "int a;");
    sandbox.shell(&format!("cd origin && git init --quiet && git add . && {GIT} commit -qm first"));

    sandbox.succeeds(BUILD_FOR_CPU);

    assert_eq!(sandbox.succeeds(BUILD_FOR_CPU).compiles(), Compiles { total: 1, cached: 1 });
    assert_eq!(sandbox.shell("git -C dep status --short"), "?? src/a.o");
}

#[test]
fn different_wheel_of_the_same_name_is_moved_aside() {
    let sandbox = Sandbox::from_module_script(COMPILE_MODULE, "#define VALUE 1");
    let first = sandbox.succeeds(BUILD_FOR_CPU);
    sandbox.shell("cp dist/*.whl first-wheel");
    // An identical wheel is simply overwritten.
    assert_lacks(&sandbox.succeeds(BUILD_FOR_CPU).stderr, "replaced");

    sandbox.write("value.h", "#define VALUE 2");
    let second = sandbox.succeeds(BUILD_FOR_CPU);
    assert_eq!(second.wheel(), first.wheel());
    assert_snapshot!(
        second.messages_with("dist/replaced/"),
        @"warning [TMP]/dist/demo-1.0-[PYTHON_TAG]-[PYTHON_TAG]-linux_x86_64.whl held a different file of the same name, which is now [TMP]/dist/replaced/[HASH]/demo-1.0-[PYTHON_TAG]-[PYTHON_TAG]-linux_x86_64.whl"
    );
    sandbox.shell("cmp first-wheel dist/replaced/*/*.whl");
    // `index` would refuse two wheels of one name, so it must skip the one that was moved aside.
    sandbox.succeeds("index dist --out site");

    let name_after_rename = second.wheel_name().replace("-1.0-", "-2.0-");
    sandbox.shell(&format!("mkdir renamed; cp first-wheel renamed/{name_after_rename}"));
    sandbox.succeeds(&format!("rename {} --version 2.0 --out renamed", second.wheel()));
    sandbox.shell("cmp first-wheel renamed/replaced/*/*.whl");
}

#[test]
fn index_keeps_the_links_and_attributes_that_it_did_not_write() {
    let sandbox = Sandbox::from_build_script("");
    let page_path = "site/generic/demo/index.html";
    let users_links = [
        "<a href=\"demo-0.9.tar.gz\" data-yanked=\"bad\">demo-0.9.tar.gz</a>",
        "<A\r\nHREF='https://example.com/demo-0.8-py3-none-any.whl'>0.8</A>",
    ];
    sandbox.write(page_path, &format!("\u{feff}<ul><li>{}</ul>", users_links.join("<li>")));
    sandbox.write("site/generic/index.html", "<a href=\"https://example.com/other/\">other</a>");
    sandbox.succeeds(BUILD_FOR_CPU);

    sandbox.succeeds("index dist --out site");
    // The user yanks the new wheel by editing its link.
    sandbox.replace_in(page_path, "\">demo-1.0-", "\" data-yanked=\"why\">demo-1.0-");
    sandbox.succeeds("index dist --out site");

    let page = sandbox.read(page_path);
    for link in users_links {
        assert_eq!(page.matches(link).count(), 1, "{page}");
    }
    assert_contains(&page, "data-yanked=\"why\"");
    assert_contains(&sandbox.read("site/generic/index.html"), "https://example.com/other/");
}

#[test]
fn users_files_in_the_cache_folder_are_neither_rotated_nor_cleaned() {
    let sandbox = Sandbox::from_build_script("").with_empty_cache("shared");
    for number in 0..150 {
        sandbox.write(&format!(".caches/shared/logs/train-{number}.log"), "");
    }
    for path in ["downloads/a.zip", "work/a.txt", "objects/a.o"] {
        sandbox.write(&format!(".caches/shared/{path}"), "");
    }
    let count_users_files =
        || sandbox.shell("find .caches/shared -name 'train-*' -o -name 'a.*'").lines().count();

    assert_snapshot!(sandbox.fails("cache clean --all", 2, "bad-usage").error(), @r"
    error [TMP]/.caches/shared is not gpuwheel's cache: it has no mark, and holds [TMP]/.caches/shared/objects/a.o
    remedy Check --cache-dir.
    ");

    sandbox.succeeds(&format!("{BUILD_FOR_CPU} --no-cache"));
    assert_snapshot!(
        sandbox.succeeds("cache clean --all").messages_with("did not make"),
        @"kept 153 items that gpuwheel did not make, such as [TMP]/.caches/shared/objects/a.o"
    );
    assert_eq!(count_users_files(), 153);
    assert!(!sandbox.exists(".caches/shared/views"));

    // The user has a folder exactly where gpuwheel would install a toolkit.
    sandbox.write(".caches/shared/toolkits/cuda-13.0/a.txt", "");
    assert_snapshot!(sandbox.fails("setup --arch 9.0", 2, "bad-usage").error(), @r"
    error [TMP]/.caches/shared/toolkits/cuda-13.0 is in the way, and gpuwheel did not make it
    remedy Name a folder of gpuwheel's own with --cache-dir.
    ");
    assert_eq!(count_users_files(), 154);
}

#[test]
fn log_of_a_running_build_is_never_rotated_away() {
    let sandbox = Sandbox::from_build_script("touch started\nuntil [ -e may-finish ]; do sleep 0.1; done")
        .with_empty_cache("own");
    let long_build = sandbox.start(&format!("{BUILD_FOR_CPU} --no-cache"));
    wait_until(|| sandbox.exists("started"));

    // Add more logs than gpuwheel keeps, all newer than the running build's. Another build then rotates them.
    for number in 100..=220 {
        sandbox.write(&format!(".caches/own/logs/9999999999{number}-1.log"), "");
    }
    sandbox.shell("mkdir other; cp *.py *.toml other; touch other/build.sh");
    sandbox.succeeds(&format!("{BUILD_FOR_CPU} --no-cache other"));
    assert!(!sandbox.exists(".caches/own/logs/9999999999100-1.log"));

    sandbox.write("may-finish", "");
    let built = Outcome::from_output(long_build.wait().unwrap());
    built.assert_success();
    assert!(Utf8Path::new(built.json["log"].as_str().unwrap()).exists());
}

#[test]
fn github_output_that_cannot_be_written_is_an_error() {
    let sandbox = Sandbox::from_build_script("")
        .with_env("GITHUB_ACTIONS", "true")
        .with_env("GITHUB_OUTPUT", "no/such/folder/output");

    let failed = sandbox.fails(BUILD_FOR_CPU, 1, "io-error");
    assert_snapshot!(
        failed.messages_with("error cannot"),
        @"error cannot write the output `wheels` to GITHUB_OUTPUT: failed to open file `no/such/folder/output`: No such file or directory (os error 2)"
    );
    sandbox.fails("matrix", 1, "io-error");
}
