//! gpuwheel deletes or replaces only what it made and nobody has changed.

use crate::{
    modules::{COMPILE, CPU},
    support::{Sandbox, eventually},
};

#[test]
fn the_users_files_in_the_project_survive_every_build() {
    let script = "mkdir -p out\ntest -e out/main.o || gcc -c main.c -o out/main.o\ngcc -c main.c -o build/main.o\n\
                  test -e later.c || echo 'typed during the build' | tee later.c > model.obj";
    let sandbox = Sandbox::scripted(script);
    sandbox.write("main.c", "int main(void) { return 0; }");
    sandbox.sh("mkdir build; echo mine | tee CMakeCache.txt build/CMakeCache.txt > build/own.o");
    sandbox.ok(CPU);
    sandbox.sh("echo mine | tee out/notes.txt > out/main.o");
    let built = sandbox.ok(&format!("{CPU} --env CFLAGS=-O1 --no-cache"));
    assert!(built.stderr.contains("out/main.o, changed afterwards"), "{}", built.stderr);
    let kept = sandbox.sh("cat CMakeCache.txt build/CMakeCache.txt build/own.o out/notes.txt out/main.o | uniq -c | xargs; ls later.c model.obj");
    assert_eq!(kept, "5 mine\nlater.c\nmodel.obj");
    assert!(!sandbox.dir.join("build/main.o").exists());
}

#[test]
fn a_checkout_that_the_build_fetches_keeps_its_sources() {
    let sandbox =
        Sandbox::scripted("test -e dep || git clone --quiet origin dep\ngcc -c dep/src/a.c -o dep/src/a.o");
    sandbox.write("origin/src/a.c", "int a;");
    sandbox.sh("cd origin && git init --quiet && git add . && git -c user.name=t -c user.email=t@example.com commit -qm a");
    sandbox.ok(CPU);
    assert_eq!(sandbox.ok(CPU).counts(), (1, 1));
    assert_eq!(sandbox.sh("git -C dep status --short"), "?? src/a.o");
}

#[test]
fn a_different_wheel_of_the_same_name_is_moved_aside() {
    let sandbox = Sandbox::scripted_module(COMPILE, "#define VALUE 1");
    let first = sandbox.ok(CPU);
    sandbox.sh("cp dist/*.whl first");
    assert!(!sandbox.ok(CPU).stderr.contains("replaced"));
    sandbox.write("value.h", "#define VALUE 2");
    let second = sandbox.ok(CPU);
    assert!(second.wheel() == first.wheel() && second.stderr.contains("dist/replaced/"), "{}", second.stderr);
    sandbox.sh("cmp first dist/replaced/*/*.whl");
    sandbox.ok("index dist --out site");

    sandbox.sh("mkdir renamed; cp first renamed/$(basename dist/*.whl | sed s/1.0/2.0/)");
    sandbox.ok(&format!("rename {} --version 2.0 --out renamed", second.wheel()));
    sandbox.sh("cmp first renamed/replaced/*/*.whl");
}

#[test]
fn an_index_keeps_the_links_that_it_did_not_write() {
    let sandbox = Sandbox::scripted("");
    let links = [
        "<a href=\"demo-0.9.tar.gz\" data-yanked=\"bad\">demo-0.9.tar.gz</a>",
        "<A\r\nHREF='https://example.com/demo-0.8-py3-none-any.whl'>0.8</A>",
    ];
    sandbox.write("site/generic/demo/index.html", &format!("\u{feff}<ul><li>{}</ul>", links.join("<li>")));
    sandbox.write("site/generic/index.html", "<a href=\"https://example.com/other/\">other</a>");
    sandbox.ok(CPU);
    sandbox.ok("index dist --out site");
    sandbox.sh(
        "sed -i 's/\\(core-metadata=\"[^\"]*\"\\)/\\1 data-yanked=\"why\"/' site/generic/demo/index.html",
    );
    sandbox.ok("index dist --out site");
    let page = sandbox.read("site/generic/demo/index.html");
    assert!(
        links.iter().all(|link| page.matches(link).count() == 1) && page.contains("data-yanked=\"why\""),
        "{page}"
    );
    assert!(sandbox.read("site/generic/index.html").contains("https://example.com/other/"));
}

#[test]
fn other_files_in_the_caches_folder_are_neither_rotated_nor_cleaned() {
    let sandbox = Sandbox::scripted("").with_empty_cache("shared");
    sandbox.sh("mkdir -p .caches/shared && cd .caches/shared && mkdir logs downloads work objects
                for n in $(seq 150); do touch logs/train-$n.log; done; touch downloads/a.zip work/a.txt objects/a.o");
    let own_files = || sandbox.sh("find .caches/shared -name 'train-*' -o -name 'a.*' | wc -l");
    assert!(sandbox.fails("cache clean --all", 2, "bad-usage").contains("is not gpuwheel's cache"));
    sandbox.ok(&format!("{CPU} --no-cache"));
    assert!(sandbox.ok("cache clean --all").stderr.contains("153 items that gpuwheel did not make"));
    assert_eq!((own_files().as_str(), sandbox.dir.join(".caches/shared/views").exists()), ("153", false));

    sandbox.sh("mkdir -p .caches/shared/toolkits/cuda-13.0 && touch .caches/shared/toolkits/cuda-13.0/a.txt");
    assert!(sandbox.fails("setup --arch 9.0", 2, "bad-usage").contains("gpuwheel did not make it"));
    assert_eq!(own_files(), "154");
}

#[test]
fn a_running_builds_log_is_never_rotated_away() {
    let sandbox =
        Sandbox::scripted("touch started\nuntil [ -e go ]; do sleep 0.1; done").with_empty_cache("logs");
    let long_build = sandbox.command(&format!("{CPU} --no-cache")).start().unwrap();
    eventually(|| sandbox.dir.join("started").exists());
    sandbox.sh("for n in $(seq 100 220); do touch .caches/logs/logs/9999999999$n-1.log; done
                mkdir other && cp *.py *.toml other && touch other/build.sh");
    sandbox.ok(&format!("{CPU} --no-cache other"));
    assert!(!sandbox.dir.join(".caches/logs/logs/9999999999100-1.log").exists());
    sandbox.write("go", "");
    let built = crate::support::Outcome::of(long_build.wait().unwrap());
    assert!(
        built.code == 0 && std::path::Path::new(built.json["log"].as_str().unwrap()).exists(),
        "{}",
        built.stderr
    );
}

#[test]
fn an_output_that_github_cannot_be_given_is_an_error() {
    let sandbox =
        Sandbox::scripted("").with("GITHUB_ACTIONS", "true").with("GITHUB_OUTPUT", "no/such/folder/output");
    assert!(sandbox.fails(CPU, 1, "io-error").contains("GITHUB_OUTPUT"));
    sandbox.fails("matrix", 1, "io-error");
}
