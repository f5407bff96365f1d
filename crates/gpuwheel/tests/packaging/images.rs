//! `gpuwheel image` writes the Containerfile of a builder image.

use crate::support::Sandbox;

#[test]
fn each_variant_matches_its_snapshot_and_its_shell_commands_parse() {
    let sandbox = Sandbox::new();
    for (name, args) in [
        ("default", ""),
        (
            "cuda-aarch64",
            "--accelerator cu129 --os linux-aarch64 --python 3.14t --gpuwheel 'my bin/gpuwheel'",
        ),
        ("libtorch-almalinux", "--accelerator cuda13.0 --package-type libtorch --distribution almalinux"),
        ("rocm", "--accelerator rocm7.2"),
        ("xpu-own-base", "--accelerator xpu --base debian:12 --python 3.11"),
    ] {
        let written = sandbox.succeeds(&format!("image {args} --out new/Containerfile"));

        let content = sandbox.read("new/Containerfile");
        assert_eq!(written.json["containerfile"], content);
        assert_eq!(sandbox.shell(&format!("$GPUWHEEL image {args}")), content.trim());

        let with_joined_lines = content.replace("\\\n", "");
        let run_commands: Vec<_> =
            with_joined_lines.lines().filter_map(|line| line.strip_prefix("RUN ")).collect();
        sandbox.write("run-commands.sh", &run_commands.join("\n"));
        sandbox.shell("sh -n run-commands.sh");

        insta::assert_snapshot!(name, content);
    }
}

#[test]
fn bad_option_value_is_refused_and_no_file_is_written() {
    let sandbox = Sandbox::new();
    for args in [
        "--base 'debian\nRUN true'",
        "--base 'debian AS other'",
        "--base '$BASE'",
        "--python '3.12; true'",
        "--python 3.8",
        "--python 3.12t",
        "--accelerator metal",
        "--accelerator rocm",
        "--accelerator xpu --os linux-aarch64",
        "--os windows",
        "--package-type conda",
        "--distribution ''",
        "--gpuwheel ../gpuwheel",
        "--gpuwheel 'a\", \"b'",
        "--out .",
    ] {
        sandbox.fails(&format!("image --out Containerfile {args}"), 2, "bad-usage");
        assert_eq!(sandbox.shell("ls -A"), "", "{args}");
    }
}
