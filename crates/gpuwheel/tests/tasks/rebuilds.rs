//! A wheel depends only on today's inputs, never on what an earlier build left in the project.

use crate::{
    modules::{COMPILE, CPU},
    support::{Sandbox, eventually, signal},
};

fn assert_follows_the_arch(sandbox: &Sandbox) {
    assert_eq!(sandbox.ok("build-wheel --arch 8.0").targets(), "sm_80");
    assert_eq!(sandbox.ok("build-wheel --arch 9.0").targets(), "sm_90");
}

#[test]
fn setuptools_follows_a_header_and_a_variable_and_reuses_only_cached_objects() {
    // The second project chooses a folder that gpuwheel's setting does not move.
    for setup in [
        "",
        "options={'build_ext': {'build_temp': 'objects', 'build_lib': 'libs'}, 'build': {'build_lib': 'libs'}}",
    ] {
        let sandbox =
            Sandbox::setuptools_module("define_macros=[('MORE', os.environ.get('MORE', '0'))]", setup);
        sandbox.write("value.h", "#define VALUE (1 + MORE)");
        assert_eq!(sandbox.value_in(&sandbox.ok(CPU)), "1");
        assert_eq!(sandbox.ok(CPU).counts(), (1, 1));
        sandbox.write("value.h", "#define VALUE (2 + MORE)");
        assert_eq!(sandbox.value_in(&sandbox.ok(CPU)), "2");
        let sandbox = sandbox.with("MORE", 10);
        assert_eq!(sandbox.value_in(&sandbox.ok(CPU)), "12");
    }
}

#[test]
fn a_file_that_was_deleted_or_taken_off_the_manifest_leaves_the_wheel() {
    let sandbox = Sandbox::setuptools_module("", "include_package_data=True");
    sandbox.sh("touch demo/gone.py demo/private.txt; echo 'include demo/private.txt' > MANIFEST.in
                mkdir demo.egg-info; echo demo/private.txt > demo.egg-info/SOURCES.txt");
    let files = sandbox.files_in(&sandbox.ok(CPU));
    assert!(files.contains("gone.py") && files.contains("private.txt"), "{files}");
    sandbox.sh("rm demo/gone.py MANIFEST.in");
    let files = sandbox.files_in(&sandbox.ok(CPU));
    assert!(!files.contains("gone.py") && !files.contains("private.txt"), "{files}");
    assert_eq!(sandbox.sh("ls build | wc -l"), "1");
}

#[test]
fn scikit_build_core_with_a_lasting_build_folder() {
    let sandbox = Sandbox::example("saxpy");
    sandbox.write(
        "pyproject.toml",
        &(sandbox.read("pyproject.toml") + "[tool.scikit-build]\nbuild-dir = 'build/kept'\n"),
    );
    assert_follows_the_arch(&sandbox);
    assert_eq!(sandbox.ok("build-wheel --arch 9.0").counts(), (2, 2));
}

#[test]
fn a_script_that_runs_cmake_in_a_folder_of_its_own() {
    for folder in ["out", "."] {
        let sandbox = Sandbox::scripted(&format!(
            "cmake -S . -B {folder} -G Ninja $OPTION\ncmake --build {folder}\nmkdir -p demo\ncp {folder}/bin/*.so demo"
        ));
        sandbox.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.24)\nproject(demo CUDA)\nset(NAME usual CACHE STRING \"\")\n\
             set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)\nadd_library(${NAME} SHARED kernel.cu)\n",
        );
        assert_eq!(sandbox.ok("build-wheel --arch 8.0 --env OPTION=-DNAME=other").targets(), "sm_80");
        let built = sandbox.ok("build-wheel --arch 9.0");
        let files = sandbox.files_in(&built);
        assert!(files.contains("libusual.so") && !files.contains("libother.so"), "{folder}: {files}");
        assert_eq!(built.targets(), "sm_90");
    }
}

#[test]
fn objects_beside_the_sources_come_from_the_cache_and_not_from_there() {
    let script = "test -e kernel.o || nvcc -c -Xcompiler -fPIC -arch=native kernel.cu\nnvcc -shared kernel.o -o kernel.so";
    let sandbox = Sandbox::scripted(script);
    sandbox.write("mine.o", "not a compiler's");
    assert_follows_the_arch(&sandbox);
    let counts = |options: &str| sandbox.ok(&format!("build-wheel --arch 9.0 {options}")).counts();
    assert_eq!([counts("--jobs 1"), counts("--no-cache")], [(1, 1), (1, 0)]);
    assert_eq!(sandbox.sh("echo *.o"), "mine.o");
}

#[test]
fn a_library_that_a_killed_build_left_half_written_is_linked_again() {
    let sandbox = Sandbox::scripted_module(&format!("ls demo/*.so || {COMPILE} -B tools"), "#define VALUE 7");
    sandbox.write_script(
        "tools/ld",
        "test -e slow || exec ld \"$@\"\nfor word; do [ \"$last\" = -o ] && : > \"$word\"; last=$word; done\ntouch linking; exec sleep 600",
    );
    sandbox.write("slow", "");
    let build = sandbox.command(CPU).start().unwrap();
    eventually(|| sandbox.dir.join("linking").exists());
    // As a power cut does, this ends every process before any can clean up.
    signal(&build, "STOP");
    sandbox.sh(&format!(
        "below() {{ for child in $(cat /proc/$1/task/*/children); do echo $child; below $child; done; }}
         all=$(below {}); kill -STOP $all; kill -KILL $all; rm slow",
        build.pids()[0]
    ));
    signal(&build, "KILL");
    build.wait().unwrap();
    assert_eq!(sandbox.sh("cat demo/*.so | wc -c"), "0");
    assert_eq!(sandbox.value_in(&sandbox.ok(CPU)), "7");
}

#[test]
fn an_editable_install_follows_a_header_and_outlives_a_wheels_build() {
    let sandbox = Sandbox::setuptools_module("", "");
    sandbox.sh("python3 -m venv .venv");
    let value =
        || sandbox.sh("cd / && \"$OLDPWD/.venv/bin/python\" -c 'import demo.m; print(demo.m.value())'");
    sandbox.ok("setup --editable --accelerator cpu --python .venv");
    sandbox.write("value.h", "#define VALUE 2");
    sandbox.ok("setup --editable --accelerator cpu --python .venv");
    assert_eq!(value(), "2");
    sandbox.ok(CPU);
    assert_eq!(value(), "2");
}

#[test]
fn what_a_hook_installs_does_not_reach_a_later_build() {
    let sandbox =
        Sandbox::scripted("python -c 'import added' 2>/dev/null && echo yes > seen || echo no > seen");
    let add = "python -c \"import site; open(site.getsitepackages()[0] + '/added.py', 'w')\"";
    sandbox.write("gpuwheel.toml", &format!("before-build = '''{add}'''"));
    sandbox.ok(CPU);
    assert_eq!(sandbox.sh("cat seen; rm gpuwheel.toml"), "yes");
    sandbox.ok(CPU);
    assert_eq!(sandbox.read("seen"), "no\n");
}
