//! `build-wheel --container`, with scripts in the place of Docker, Podman and Buildah.
//!
//! A fake engine records its arguments in `engine-args`, and runs the container's entry script on this
//! machine. The script `inner-gpuwheel` takes the place of the executable that would be mounted.

use insta::assert_snapshot;

use crate::support::{GPUWHEEL, Outcome, Sandbox, assert_contains, assert_lacks, send_signal, wait_until};

const BUILD: &str = "build-wheel project --container builder:1";

/// An inner gpuwheel that records its arguments and variables, and succeeds.
const RECORD_AND_SUCCEED: &str =
    r#"echo "$@" > inner-args; env > inner-env; echo '{"schema": 1, "wheels": []}'"#;

/// A sandbox whose PATH has only a fake Docker. `inner_gpuwheel` is the script that runs in the container.
fn sandbox_with_docker(inner_gpuwheel: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("project/pyproject.toml", "");
    sandbox.write_script("inner-gpuwheel", &format!("[ \"$1\" != --version ] || exit 0\n{inner_gpuwheel}"));
    add_fake_engine(&sandbox, "docker", "Docker version 28.2.2", "echo '[name=seccomp]'");

    let dir = sandbox.dir.clone();
    sandbox
        .with_env("TMPDIR", &dir)
        .with_env("PATH", dir.join("bin"))
        .with_env("GPUWHEEL_CACHE_DIR", dir.join("cache"))
}

/// Adds an engine that prints `version` for `--version`, and runs the shell command `on_info` for `info`.
fn add_fake_engine(sandbox: &Sandbox, name: &str, version: &str, on_info: &str) {
    let dir = &sandbox.dir;
    let script = format!(
        r#"case $1 in --version) echo '{version}'; exit;; info) {on_info}; exit;; esac
           echo "{name} $*" >> {dir}/engine-args
           [ "$1" = run ] || exit 0
           while [ "$1" != -c ]; do shift; done
           entry_script=$2 shared_dir=$4
           shift 5
           exec /usr/bin/env -i PATH={dir}/image:/usr/bin:/bin \
               /bin/sh -c "$entry_script" sh "$shared_dir" {dir}/inner-gpuwheel "$@""#
    );
    sandbox.write_script(&format!("bin/{name}"), &script);
}

#[test]
fn docker_gets_the_folders_the_memory_limit_and_the_user_but_no_secret() {
    let secret_url = "redis://it's $ecret@store";
    let sandbox = sandbox_with_docker(RECORD_AND_SUCCEED)
        .with_env("GPUWHEEL_REMOTE_CACHE", secret_url)
        .with_env("UNRELATED_TOKEN", "x");
    sandbox.write("project/gpuwheel.toml", "out = '../wheels'\nmemory = '2GiB'");
    let dir = &sandbox.dir;

    let built = sandbox.succeeds(&format!("{BUILD} --arch '8.0;9.0' --cache-dir=own -C a=b"));

    assert!(built.json["wheels"].is_array());
    assert_eq!(sandbox.read("inner-args"), "build-wheel project --arch 8.0;9.0 -C a=b --json\n");

    let inner_env = sandbox.read("inner-env");
    assert_contains(&inner_env, &format!("GPUWHEEL_REMOTE_CACHE={secret_url}\n"));
    assert_lacks(&inner_env, "UNRELATED");
    let cache_dir = inner_env.lines().find_map(|line| line.strip_prefix("GPUWHEEL_CACHE_DIR=")).unwrap();
    assert!(cache_dir.starts_with(&format!("{dir}/own/containers/")), "{cache_dir}");

    let engine_args = sandbox.read("engine-args");
    let user = duct::cmd!("sh", "-c", "echo $(id -u):$(id -g)").read().unwrap();
    for expected in [
        &format!("docker run --rm --interactive --entrypoint=/bin/sh --user={user} "),
        " --memory=2147483648 --memory-swap=2147483648 ",
        &format!(" --volume {dir}/project:{dir}/project "),
        &format!(" --volume {dir}/wheels:{dir}/wheels "),
        &format!(" --volume {cache_dir}:{cache_dir} "),
        &format!(" --volume {GPUWHEEL}:/.gpuwheel/gpuwheel:ro builder:1 -c "),
    ] {
        assert_contains(&engine_args, expected);
    }
    // The current folder is not mounted as a whole.
    assert_lacks(&engine_args, &format!("{dir}:"));
    assert_lacks(&engine_args, "ecret");
}

#[test]
fn rootless_podman_replaces_a_docker_without_a_daemon_and_runs_as_its_root() {
    let sandbox = sandbox_with_docker(RECORD_AND_SUCCEED);
    add_fake_engine(&sandbox, "docker", "Docker version 28.2.2", "echo no daemon; false");
    assert_snapshot!(sandbox.fails(BUILD, 3, "missing-tool").error(), @r"
    error found no container engine that works
      docker: it failed (exit status: 1): no daemon
      podman: it is not installed
      buildah: it is not installed
    remedy Install or start Docker, Podman or Buildah, or name one with --container-engine.
    ");

    add_fake_engine(&sandbox, "podman", "podman version 5.4.0", "false");
    sandbox.succeeds(BUILD);

    let engine_args = sandbox.read("engine-args");
    assert!(
        engine_args.starts_with("podman run --rm --interactive --entrypoint=/bin/sh --user=0:0 "),
        "{engine_args}"
    );
}

#[test]
fn buildah_creates_runs_and_removes_a_container() {
    let sandbox = sandbox_with_docker(RECORD_AND_SUCCEED);
    add_fake_engine(&sandbox, "buildah", "buildah version 1.28.2", "false");

    sandbox.succeeds(&format!("{BUILD} --container-engine bin/buildah"));

    let engine_args = sandbox.read("engine-args");
    let subcommands: Vec<_> =
        engine_args.lines().filter_map(|line| line.strip_prefix("buildah ")?.split(' ').next()).collect();
    assert_eq!(subcommands, ["from", "run", "rm"]);
}

#[test]
fn failure_inside_the_container_keeps_its_cause_and_exit_code() {
    let with_real_gpuwheel = sandbox_with_docker(&format!("exec {GPUWHEEL} \"$@\""));
    let failed =
        with_real_gpuwheel.fails(&format!("{BUILD} --python /absent/python --offline"), 3, "missing-tool");
    assert_snapshot!(failed.error(), @r"
    error found no working Python `/absent/python` (from --python)
    remedy Install one, or give an interpreter's path to --python.
    ");

    let out_of_time = sandbox_with_docker(r#"echo '{"schema": 1, "error": {"cause": "deadline"}}'; exit 75"#);
    out_of_time.fails(BUILD, 75, "deadline");

    let killed = sandbox_with_docker("kill -KILL $$");
    killed.fails(BUILD, 4, "out-of-memory");
}

#[test]
fn gpuwheel_that_cannot_run_in_the_image_is_explained_or_replaced_by_the_images_own() {
    let sandbox = sandbox_with_docker("");
    sandbox.write_script("inner-gpuwheel", "echo \"libc.so.6: version GLIBC_2.34 not found\" >&2; exit 1");
    let failed = sandbox.fails(BUILD, 3, "missing-tool");
    assert_snapshot!(failed.error(), @r"
    error this gpuwheel cannot run in builder:1, which has none of its own: the image's glibc is too old (libc.so.6: version GLIBC_2.34 not found)
    remedy Use a release of gpuwheel, or compile it for the image's system and add it with `gpuwheel image --gpuwheel FILE`. For a manylinux wheel alone, --manylinux 2_28 needs no container.
    ");
    assert_contains(&failed.stderr, "GLIBC_2.34");

    sandbox.write_script("image/gpuwheel", RECORD_AND_SUCCEED);
    assert!(sandbox.succeeds(BUILD).json["wheels"].is_array());
}

#[test]
fn image_that_cannot_start_is_named() {
    let sandbox = sandbox_with_docker("");
    sandbox.write_script("bin/podman", "[ \"$1\" = --version ] && echo podman version 5 || exit 125");

    assert_snapshot!(sandbox.fails(&format!("{BUILD} --container-engine podman"), 3, "missing-tool").error(), @r"
    error [TMP]/bin/podman could not start builder:1 (exit status: 125)
    remedy See the engine's message above. The image must exist and have /bin/sh, and the engine must see this machine's folders.
    ");
}

#[test]
fn build_in_the_container_stops_when_gpuwheel_is_terminated_or_killed() {
    let run_until_terminated = r#"trap 'echo "{\"schema\": 1}"; : > stopped; exit 130' TERM
                                  : > running
                                  while sleep 0.05; do :; done"#;
    for signal in ["TERM", "KILL"] {
        let sandbox = sandbox_with_docker(run_until_terminated);
        let build = sandbox.start(BUILD);
        wait_until(|| sandbox.exists("running"));

        send_signal(&build, signal);

        let output = build.wait().unwrap();
        assert!(sandbox.exists("stopped"), "{signal}");
        if signal == "TERM" {
            assert_eq!(Outcome::from_output(output).exit_code, 130);
        }
    }
}

#[test]
fn bad_input_starts_no_engine() {
    let sandbox = sandbox_with_docker(RECORD_AND_SUCCEED);

    for (args, cause) in [
        ("build-wheel project --container=--privileged", "bad-usage"),
        ("build-wheel ./absent --container builder", "bad-input"),
        ("build-wheel bin --container builder", "bad-input"),
        (&format!("{BUILD} --memory lots"), "bad-usage"),
        (&format!("{BUILD} --out a:b"), "bad-usage"),
        (&format!("{BUILD} --out /usr"), "bad-usage"),
    ] {
        sandbox.fails(args, 2, cause);
        assert!(!sandbox.exists("engine-args"), "{args}");
        assert!(!sandbox.exists("cache"), "{args}");
    }
}
