//! Hooks, conda-forge's packages, prerequisites and tests.

use crate::support::Sandbox;

#[test]
fn hooks_run_around_a_build_that_links_a_package_of_conda_forge() {
    let sandbox = Sandbox::scripted(
        "gcc -shared -fPIC made.c $(pkg-config --libs yaml-0.1 2>/dev/null || echo -lyaml) -o ext.so",
    );
    sandbox.sh("mkdir 'a $(touch x) b' && mv *.* 'a $(touch x) b'");
    sandbox.write(
        "a $(touch x) b/gpuwheel.toml",
        r#"conda-packages = ["yaml=0.2"]
           before-build = ["echo '#include <yaml.h>' > {project}/made.c", "echo 'const char* version(void) { return yaml_get_version_string(); }' >> made.c"]
           after-build = ["python -m zipfile -l {wheel} > listed.txt"]"#,
    );
    let command = "build-wheel 'a $(touch x) b' --accelerator cpu --repair";
    assert!(sandbox.ok(command).stderr.contains("bundled demo.libs/libyaml"));
    assert!(
        sandbox.read("a $(touch x) b/listed.txt").contains("ext.so")
            && sandbox.sh("find . -name x").is_empty()
    );
    assert!(
        sandbox
            .fails(&format!("{command} --out other --after-build false"), 1, "build-failed")
            .contains("the after-build command failed")
    );
    assert!(!sandbox.dir.join("other").exists());
}

#[test]
fn a_prerequisite_is_built_once_for_its_sources_and_architectures() {
    let sandbox = Sandbox::example("prerequisite");
    sandbox.write("tinyblas/this-run.txt", sandbox.dir.as_str());
    let first = sandbox.ok("build-wheel --arch 9.0");
    assert!(
        first.stderr.contains("Build tinyblas") && first.stderr.contains(".tar.gz as TINYBLAS_HOME"),
        "{}",
        first.stderr
    );
    assert_eq!((first.targets().as_str(), first.counts().0), ("sm_90", 2));
    assert!(sandbox.ok(&format!("test {}", first.wheel())).stderr.contains("Ran 2 tests"));
    assert!(!sandbox.ok("build-wheel --arch 9.0").stderr.contains("Build tinyblas"));
    assert_eq!(sandbox.ok("build-wheel --arch 8.0").targets(), "sm_80");
}

#[test]
fn a_prerequisite_may_be_an_archive_of_a_cmake_project() {
    let sandbox = Sandbox::example("prerequisite");
    sandbox.write("tinyblas/this-run.txt", sandbox.dir.as_str());
    let config = sandbox.read("pyproject.toml");
    sandbox.write("pyproject.toml", &config.replace(r#"source = "tinyblas""#, r#"source = "blas.tar.gz""#));

    sandbox.sh("tar czf blas.tar.gz --exclude CMakeLists.txt tinyblas");
    assert!(sandbox.fails("build-wheel --arch 9.0", 2, "bad-input").contains("one CMake project"));

    sandbox.sh("tar czf blas.tar.gz tinyblas && rm -r tinyblas");
    let built = sandbox.ok("build-wheel --arch 9.0");
    assert!(built.stderr.contains("Build tinyblas"), "{}", built.stderr);
    assert_eq!(built.targets(), "sm_90");
}

#[test]
fn the_default_test_imports_every_module_away_from_the_sources() {
    let sandbox = Sandbox::scripted(
        "mkdir -p demo && echo 'int x;' | gcc -shared -fPIC -x c - -o demo/plain.so\ngcc -shared -fPIC broken.c -o demo/libunused.so",
    );
    sandbox.write("broken.c", "extern int absent; int get(void) { return absent; }");
    let built = sandbox.ok("build-wheel --accelerator cpu");
    let passed = sandbox.ok(&format!("test {}", built.wheel()));
    assert!(passed.stderr.contains("loaded demo.plain"), "{}", passed.stderr);
    // No build would hand this wheel over.
    sandbox.sh(&format!(
        "python3 -m zipfile -e {0} site && cd site && mv demo/libunused.so demo/broken.abi3.so && python3 -m zipfile -c {0} *",
        built.wheel()
    ));
    let failed = sandbox.run(&format!("test {}", built.wheel()));
    assert!(failed.code == 1 && failed.stderr.contains("undefined symbol: absent"), "{}", failed.stderr);
}
