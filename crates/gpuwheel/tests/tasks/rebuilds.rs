//! Building again in the same folder never ships another configuration's objects.

use crate::support::Sandbox;

fn assert_follows_the_arch(sandbox: &Sandbox) {
    assert_eq!(sandbox.ok("build-wheel --arch 8.0").targets(), "sm_80");
    assert_eq!(sandbox.ok("build-wheel --arch 9.0").targets(), "sm_90");
}

#[test]
fn setuptools_keeps_one_build_folder_for_the_current_configuration() {
    let sandbox = Sandbox::example("setuptools");
    assert_follows_the_arch(&sandbox);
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
    assert_eq!(sandbox.ok("build-wheel --arch 9.0").json["compiles"]["total"], 0);
}

#[test]
fn a_script_that_runs_cmake_in_a_folder_of_its_own() {
    let sandbox = Sandbox::scripted("cmake -S . -B out -G Ninja\ncmake --build out\ncp out/libkernel.so .");
    sandbox.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.24)\nproject(demo CUDA)\nadd_library(kernel SHARED kernel.cu)\n",
    );
    assert_follows_the_arch(&sandbox);
}

#[test]
fn objects_beside_the_sources_are_reused_only_while_they_are_right() {
    let script = "test -e kernel.o || nvcc -c -Xcompiler -fPIC -arch=native kernel.cu\ng++ -shared kernel.o -o kernel.so -lcudart";
    let sandbox = Sandbox::scripted(script);
    sandbox.write("mine.o", "not a compiler's");
    assert_follows_the_arch(&sandbox);
    let compiles = |options: &str| {
        sandbox.ok(&format!("build-wheel --arch 9.0 {options}")).json["compiles"]["total"].clone()
    };
    assert_eq!([compiles("--jobs 1"), compiles("--no-cache")], [0, 1]);
    assert_eq!(sandbox.sh("echo *.o"), "mine.o");
}
