//! Building projects that are given as an sdist, a git URL or a requirement.

use std::io::{BufRead, BufReader};

use insta::assert_snapshot;

use crate::support::{BUILD_FOR_CPU, COMPILE_KERNEL, GIT, Sandbox, assert_lacks};

/// A build script that needs no GPU toolkit.
const COMPILE_C_LIBRARY: &str = "echo 'int x;' | gcc -shared -fPIC -x c - -o plain.so";

/// Moves the sandbox's project into the folder `demo-1.0`, and packs that as `demo-1.0.tar.gz`.
fn pack_as_sdist(sandbox: &Sandbox) {
    sandbox.shell("mkdir demo-1.0; mv *.toml *.py *.sh *.cu demo-1.0; tar czf demo-1.0.tar.gz demo-1.0");
}

#[test]
fn builds_a_tar_and_a_zip_sdist_in_one_command() {
    let sandbox = Sandbox::from_build_script(COMPILE_KERNEL);
    // An sdist's configuration may choose the GPUs, but not where the wheel goes.
    sandbox.write("gpuwheel.toml", "arch = '8.6'\nout = 'ignored'\n");
    pack_as_sdist(&sandbox);
    sandbox.shell("python3 -m zipfile -c demo-1.0.ZIP demo-1.0; rm -r demo-1.0");

    let built = sandbox.succeeds("build-wheel demo-1.0.tar.gz demo-1.0.ZIP");

    assert_eq!(built.cuda_targets(), "sm_86");
    assert_eq!(built.json["wheels"].as_array().unwrap().len(), 2);
    assert!(built.wheel().starts_with(sandbox.dir.join("dist")));
}

#[test]
fn sdist_that_is_truncated_or_writes_outside_its_folder_is_refused() {
    let sandbox = Sandbox::from_build_script(COMPILE_KERNEL);
    pack_as_sdist(&sandbox);

    sandbox.shell("head -c 200 demo-1.0.tar.gz > truncated.tar.gz");
    sandbox.fails("plan truncated.tar.gz", 2, "bad-input");

    sandbox.shell("tar czPf escapes.tar.gz --transform 's,^,../,' demo-1.0");
    assert_snapshot!(sandbox.fails("plan escapes.tar.gz", 2, "bad-input").error(), @r"
    error cannot unpack [TMP]/escapes.tar.gz: ../demo-1.0/ would be written outside its folder
    remedy Get a whole copy of the sdist.
    ");
}

#[test]
fn builds_a_subdirectory_of_a_git_revision() {
    let sandbox = Sandbox::from_build_script(COMPILE_C_LIBRARY);
    sandbox.shell(&format!(
        "mkdir python
         mv *.* python
         git init --quiet
         git add .
         {GIT} commit -qm good
         git tag v1
         echo 'exit 1' > python/build.sh
         {GIT} commit -qam broken"
    ));
    let url = format!("git+file://{}", sandbox.dir);

    let built = sandbox.succeeds(&format!("{BUILD_FOR_CPU} '{url}@v1#subdirectory=python'"));

    assert_eq!(sandbox.files_in(built.wheel())[0], "plain.so");
    sandbox.fails(&format!("plan {url}@no-such-tag"), 2, "download-failed");
}

#[test]
fn builds_a_requirement_from_the_index_in_the_users_pip_settings() {
    let sandbox = Sandbox::from_build_script(COMPILE_C_LIBRARY);
    // A random version keeps the shared cache from answering with an earlier run's download.
    let version = fastrand::u32(..);
    let sdist = format!("demo-{version}.tar.gz");
    pack_as_sdist(&sandbox);
    let sha256 = sandbox.shell("sha256sum demo-1.0.tar.gz | cut -d ' ' -f 1");
    sandbox.write("simple/demo/index.html", &format!("<a href='{sdist}#sha256={sha256}'>{sdist}</a>"));
    sandbox.shell(&format!("mv demo-1.0.tar.gz simple/demo/{sdist}"));

    let server_command = sandbox.configure(duct::cmd!("python3", "-c", include_str!("index_server.py")));
    let server = server_command.stderr_null().reader().unwrap();
    let port = BufReader::new(&server).lines().next().unwrap().unwrap();

    // These two commands fetch gpuwheel's own tools from the usual index, since this one lacks them.
    sandbox.fails(&format!("plan http://127.0.0.1:{port}/refused.tar.gz"), 2, "download-failed");
    sandbox.succeeds("setup demo-1.0 --accelerator cpu");

    sandbox.write("pip.conf", &format!("[global]\nindex-url = http://me:s3cret@127.0.0.1:{port}/simple\n"));
    let pip_config = sandbox.dir.join("pip.conf");
    let sandbox = sandbox
        .with_env("PIP_CONFIG_FILE", pip_config)
        .with_env("PIP_INDEX_URL", "")
        .with_env("UV_INDEX_URL", "")
        .with_env("UV_DEFAULT_INDEX", "");
    let build = format!("{BUILD_FOR_CPU} demo=={version}");
    let online = sandbox.run(&build);
    server.kill().unwrap();
    online.assert_success();
    assert_lacks(&online.log(), "s3cret");

    let offline = sandbox.succeeds(&format!("{build} --offline"));
    assert_eq!(sandbox.files_in(offline.wheel())[0], "plain.so");
}

#[test]
fn several_projects_below_a_folder_are_listed() {
    let sandbox = Sandbox::new();
    for dir in ["bindings/jax", "bindings/torch", "third_party/other", "examples/demo"] {
        sandbox.write(&format!("{dir}/setup.py"), "");
    }

    assert_snapshot!(sandbox.fails("plan", 2, "bad-input").error(), @r"
    error [TMP] holds several Python projects: bindings/jax, bindings/torch
    remedy Name the folder of one. In a URL, add `#subdirectory=bindings/jax`.
    ");
}

#[test]
fn sdist_without_its_sources_leads_to_the_tag_in_its_repository() {
    let sandbox = Sandbox::from_build_script("gcc -shared -fPIC native/bind.c -o bind.so");
    sandbox.shell(&format!("git init --quiet upstream && cd upstream && {GIT} commit -q --allow-empty -m one && git tag demo-1.0 && git tag v11.0"));
    sandbox.write(
        "demo-1.0/PKG-INFO",
        &format!("Name: demo\nVersion: 1.0\nProject-URL: Source, file://{}/upstream\n", sandbox.dir),
    );
    sandbox.shell("mv *.toml *.py *.sh demo-1.0; tar czf demo-1.0.tar.gz demo-1.0");

    let failed = sandbox.fails(&format!("{BUILD_FOR_CPU} demo-1.0.tar.gz"), 1, "incomplete-source");

    assert!(failed.error().contains("it was published without native/bind.c"), "{}", failed.error());
    assert_snapshot!(failed.messages_with("remedy"), @"remedy Build its repository: `gpuwheel build-wheel 'git+file://[TMP]/upstream@demo-1.0'`.");
}

#[test]
fn sources_without_git_take_their_version_from_their_folders_name() {
    let sandbox = Sandbox::new();
    sandbox.write("demo-v1.2.3/demo.py", "");
    sandbox.write(
        "demo-v1.2.3/pyproject.toml",
        "[build-system]\nrequires = ['setuptools', 'setuptools-scm']\n[project]\nname = 'demo'\ndynamic = ['version']\n[tool.setuptools_scm]\n",
    );

    assert_eq!(sandbox.succeeds("build-wheel demo-v1.2.3").wheel_name(), "demo-1.2.3-py3-none-any.whl");

    // The version from the lock file must not be remembered for the builds that follow.
    sandbox.succeeds("lock demo-v1.2.3");
    sandbox.succeeds("build-wheel demo-v1.2.3 --locked");
    sandbox.replace_in("demo-v1.2.3/pyproject.toml", "_scm]", "_scm]\nfallback_version = '4.5'");
    assert_eq!(sandbox.succeeds("build-wheel demo-v1.2.3").wheel_name(), "demo-4.5-py3-none-any.whl");
}

#[test]
fn release_with_only_wheels_is_called_that() {
    let sandbox = Sandbox::new();
    sandbox.write_pure_project("demo", "demo", "1.0", "");
    sandbox.succeeds("build-wheel demo --out wheels");
    let wheels = sandbox.dir.join("wheels");
    let sandbox = sandbox.with_env("PIP_NO_INDEX", 1).with_env("PIP_FIND_LINKS", wheels);

    assert_snapshot!(sandbox.fails("plan demo==1.0", 2, "bad-input").error(), @r"
    error `demo==1.0` is published only as wheels, with no sdist to build from
    remedy Install one of those wheels, or build the project's repository: `gpuwheel build-wheel git+URL@TAG`.
    ");
}
