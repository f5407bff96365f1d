//! The steps around a build: hooks, conda-forge packages, prerequisites and the default test.

use insta::assert_snapshot;

use crate::support::{BUILD_FOR_CPU, Sandbox, assert_contains, assert_lacks};

/// The `prerequisite` example, changed so that the shared cache has no build of its prerequisite yet.
fn prerequisite_example() -> Sandbox {
    let sandbox = Sandbox::from_example("prerequisite");
    sandbox.write("tinyblas/unique.txt", sandbox.dir.as_str());
    sandbox
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn hooks_run_around_a_build_that_links_a_conda_forge_package() {
    let sandbox = Sandbox::from_build_script(
        "gcc -shared -fPIC generated.c $(pkg-config --libs yaml-0.1 2>/dev/null || echo -lyaml) -o ext.so",
    );
    // If a hook got this folder's name without quoting, the shell would create the file `x`.
    let project_dir = "a $(touch x) b";
    sandbox.shell(&format!("mkdir '{project_dir}' && mv *.* '{project_dir}'"));
    sandbox.write(
        &format!("{project_dir}/gpuwheel.toml"),
        r#"conda-packages = ["yaml=0.2"]
           before-build = [
               "echo '#include <yaml.h>' > {project}/generated.c",
               "echo 'const char* version(void) { return yaml_get_version_string(); }' >> generated.c",
           ]
           after-build = ["python -m zipfile -l {wheel} > listing.txt"]"#,
    );
    let build = format!("{BUILD_FOR_CPU} '{project_dir}' --repair");

    // The rest of the library's name depends on conda-forge's current build.
    assert_contains(&sandbox.succeeds(&build).stderr, "bundled demo.libs/libyaml");
    assert_contains(&sandbox.read(&format!("{project_dir}/listing.txt")), "ext.so");
    assert_eq!(sandbox.shell("find . -name x"), "");

    let failed = sandbox.fails(&format!("{build} --out other --after-build false"), 1, "build-failed");
    assert_snapshot!(failed.messages_with("after-build command"), @"error the after-build command failed:");
    assert!(!sandbox.exists("other"));
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn prerequisite_is_rebuilt_only_for_other_architectures() {
    let sandbox = prerequisite_example();

    let built = sandbox.succeeds("build-wheel --arch 9.0");
    assert_snapshot!(built.messages_with("Build tinyblas"), @r"
    start Build tinyblas
    done Build tinyblas ([TIME])
    ");
    assert_snapshot!(
        built.messages_with("as TINYBLAS_HOME"),
        @"uses [CACHE]/prerequisites/tinyblas-cu130-[HASH].tar.gz as TINYBLAS_HOME"
    );
    assert_eq!(built.cuda_targets(), "sm_90");
    assert_eq!(built.compiles().total, 2);
    assert_contains(&sandbox.succeeds(&format!("test {}", built.wheel())).stderr, "Ran 2 tests");

    assert_lacks(&sandbox.succeeds("build-wheel --arch 9.0").stderr, "Build tinyblas");
    assert_eq!(sandbox.succeeds("build-wheel --arch 8.0").cuda_targets(), "sm_80");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn prerequisite_may_be_an_archive_of_a_cmake_project() {
    let sandbox = prerequisite_example();
    sandbox.replace_in("pyproject.toml", r#"source = "tinyblas""#, r#"source = "blas.tar.gz""#);

    sandbox.shell("tar czf blas.tar.gz --exclude CMakeLists.txt tinyblas");
    assert_snapshot!(sandbox.fails("build-wheel --arch 9.0", 2, "bad-input").error(), @r"
    error [TMP]/blas.tar.gz does not hold one CMake project
    remedy Give an archive with a CMakeLists.txt at its top, or in one folder there.
    ");

    sandbox.shell("tar czf blas.tar.gz tinyblas && rm -r tinyblas");
    let built = sandbox.succeeds("build-wheel --arch 9.0");
    assert_snapshot!(built.messages_with("Build tinyblas"), @r"
    start Build tinyblas
    done Build tinyblas ([TIME])
    ");
    assert_eq!(built.cuda_targets(), "sm_90");
}

#[test]
fn default_test_loads_every_module_of_the_installed_wheel() {
    let sandbox = Sandbox::from_build_script(
        "mkdir -p demo
         echo 'int x;' | gcc -shared -fPIC -x c - -o demo/plain.so
         gcc -shared -fPIC broken.c -o demo/libunused.so",
    );
    sandbox.write("broken.c", "extern int absent; int get(void) { return absent; }");
    let built = sandbox.succeeds(BUILD_FOR_CPU);
    let wheel = built.wheel();
    assert_snapshot!(
        sandbox.succeeds(&format!("test {wheel}")).messages_with("loaded"),
        @"loaded demo.plain"
    );

    // Give the broken library a module's name by hand, since `build-wheel` would refuse such a wheel.
    sandbox.unzip(wheel, "site");
    sandbox.shell(&format!(
        "cd site; mv demo/libunused.so demo/broken.abi3.so; python3 -m zipfile -c {wheel} *"
    ));

    let failed = sandbox.fails(&format!("test {wheel}"), 1, "test-failed");
    // This is the dynamic loader's message.
    assert_contains(&failed.stderr, "undefined symbol: absent");
}
