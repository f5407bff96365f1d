//! `gpuwheel archive` turns a wheel's C++ library into a ZIP file like PyTorch's libtorch.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Outcome, Sandbox, assert_lacks};

const DEMO_WHEEL: &str = "demo-1.0+cu129-py3-none-linux_x86_64.whl";
const DEPENDENCY_WHEEL: &str = "dep-2.0-py3-none-linux_x86_64.whl";

/// A sandbox with `libdep.so.2`, and with `libdemo.so`, which needs it and has the search path `rpath`.
fn sandbox_with_libraries(rpath: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("dep.c", "int dep() { return 40; }");
    sandbox.write("demo.c", "int dep(); int demo() { return dep() + 2; }");
    sandbox.shell(&format!(
        "cc dep.c -shared -fPIC -Wl,-soname,libdep.so.2 -o libdep.so.2
         cc demo.c -shared -fPIC -L. -l:libdep.so.2 '-Wl,-rpath,{rpath}' -o libdemo.so"
    ));
    sandbox
}

fn files_in_archive(sandbox: &Sandbox, archived: &Outcome) -> Vec<String> {
    sandbox.files_in(archived.json["archives"][0]["path"].as_str().unwrap().into())
}

#[test]
fn program_runs_against_an_archive_that_includes_its_dependencies() {
    let sandbox = sandbox_with_libraries("$ORIGIN/../../dep/lib:$ORIGIN");
    // Nothing links this plugin, so the archive does not need the plugin's `libmpi`.
    sandbox.shell(
        "cc -xc /dev/null -shared -o libmpi.so
         cc -xc /dev/null -shared -L. -Wl,--no-as-needed -lmpi -o plugin.so",
    );
    let mut demo_files = vec![
        ("demo/lib/libdemo.so", "@libdemo.so"),
        ("demo/include/demo.h", "extern \"C\" int demo();"),
        ("demo/share/cmake/Demo/DemoConfig.cmake", ""),
        ("demo/bin/tool", "@libdep.so.2"),
        ("demo/version.py", "git_version: str = \"0123abcd\"  # set by the build\n"),
        ("demo/lib/libtorch_python.so", "@libdep.so.2"),
        ("demo/lib/fast.cpython-312-x86_64-linux-gnu.so", "@libdep.so.2"),
        ("demo/lib/__init__.py", ""),
        ("demo/share/notes.txt", ""),
    ];
    let dependency_files = [
        ("dep/lib/libdep.so.2", "@libdep.so.2"),
        ("dep/lib/plugin.so", "@plugin.so"),
        ("dep/include/dep.h", ""),
    ];
    sandbox.write_wheel(DEMO_WHEEL, "", &demo_files);
    sandbox.write_wheel(DEPENDENCY_WHEEL, "", &dependency_files);

    let incomplete = sandbox.succeeds(&format!("archive {DEMO_WHEEL} --out incomplete"));
    assert_eq!(incomplete.json["archives"][0]["needs"], json!(["libdep.so.2"]));
    assert_snapshot!(incomplete.messages_with("still needs"), @"warning the archive still needs libdep.so.2");

    let archive = format!("archive {DEMO_WHEEL} --out out --latest --with-wheel {DEPENDENCY_WHEEL}");
    let complete = sandbox.succeeds(&archive);
    let sha256 = &complete.json["archives"][0]["sha256"];
    assert_lacks(&complete.stderr, "warning");
    assert_snapshot!(files_in_archive(&sandbox, &complete).join("\n"), @r"
    libdemo/bin/tool
    libdemo/build-hash
    libdemo/build-version
    libdemo/include/demo.h
    libdemo/lib/libdemo.so
    libdemo/lib/libdep.so.2
    libdemo/lib/plugin.so
    libdemo/share/cmake/Demo/DemoConfig.cmake
    ");
    let latest = "out/libdemo-shared-with-deps-latest.zip";
    sandbox.shell(&format!("cmp out/libdemo-shared-with-deps-1.0+cu129.zip {latest}"));
    assert_eq!(*sha256, sandbox.shell(&format!("sha256sum {latest} | cut -d ' ' -f 1")));

    sandbox.unzip(latest.into(), "out");
    assert_eq!(sandbox.shell("cat out/libdemo/build-hash out/libdemo/build-version"), "0123abcd\n1.0+cu129");
    sandbox.write("out/main.cpp", "#include <demo.h>\nint main() { return demo() != 42; }");
    sandbox.shell(
        "cd out; c++ main.cpp -Ilibdemo/include -Llibdemo/lib -ldemo -Wl,-rpath,$PWD/libdemo/lib; ./a.out",
    );

    // The order of the files in the wheel does not change the archive.
    demo_files.reverse();
    sandbox.write_wheel(DEMO_WHEEL, "", &demo_files);
    assert_eq!(sandbox.succeeds(&archive).json["archives"][0]["sha256"], *sha256);
}

#[test]
fn library_beside_the_modules_and_the_bundled_ones_it_needs_go_into_lib() {
    let sandbox = sandbox_with_libraries("$ORIGIN/../demo.libs");
    let files = [
        ("demo/libdemo.so", "@libdemo.so"),
        ("demo.libs/libdep.so.2", "@libdep.so.2"),
        ("demo.libs/libunused.so", "@libdep.so.2"),
    ];
    sandbox.write_wheel(DEMO_WHEEL, "", &files);

    let archived = sandbox.succeeds(&format!("archive {DEMO_WHEEL} --out out --build-hash abcdef12"));

    assert_snapshot!(files_in_archive(&sandbox, &archived).join("\n"), @r"
    libdemo/build-hash
    libdemo/build-version
    libdemo/lib/libdemo.so
    libdemo/lib/libdep.so.2
    ");
    assert_snapshot!(
        archived.messages_with("lacks $ORIGIN"),
        @"warning the search path of libdemo.so lacks $ORIGIN, so programs may need the archive's lib/ on LD_LIBRARY_PATH"
    );
    assert_eq!(sandbox.shell("python3 -m zipfile -e out/*.zip . && cat libdemo/build-hash"), "abcdef12");
}

#[test]
fn archive_names_match_pytorchs_on_every_system() {
    let sandbox = Sandbox::new();
    let files = [
        ("torch/lib/c10.lib", ""),
        ("torch/lib/torch_python.lib", ""),
        ("torch/lib/_C.lib", ""),
        ("torch/version.py", "debug = False"),
    ];

    for (platform, variant, expected) in [
        ("manylinux_2_28_x86_64", "release", "shared-with-deps"),
        ("manylinux_2_28_aarch64", "release", "aarch64-shared-with-deps"),
        ("win_amd64", "release", "win-shared-with-deps"),
        ("win_amd64", "debug", "win-shared-with-deps-debug"),
        ("win_arm64", "release", "win-arm64-shared-with-deps"),
        ("macosx_14_0_arm64", "release", "macos-arm64"),
    ] {
        let wheel = format!("torch-2.9.0+cpu-cp310-cp310-{platform}.whl");
        sandbox.write_wheel(&wheel, "", &files);

        let archived = sandbox.succeeds(&format!("archive {wheel} --out out --variant {variant}"));

        let expected_path = format!("{}/out/libtorch-{expected}-2.9.0+cpu.zip", sandbox.dir);
        assert_eq!(archived.json["archives"][0]["path"], expected_path);
        assert_eq!(
            files_in_archive(&sandbox, &archived),
            ["libtorch/build-hash", "libtorch/build-version", "libtorch/lib/c10.lib"]
        );
        if variant == "debug" {
            assert_snapshot!(
                archived.messages_with("debug = False"),
                @"warning the archive is named as a debug build, but its version.py says `debug = False`"
            );
        } else {
            assert_lacks(&archived.stderr, "debug = False");
        }
    }
}

#[test]
fn bad_input_is_refused_and_leaves_no_output() {
    let sandbox = sandbox_with_libraries("$ORIGIN");
    sandbox.write_wheel(
        DEMO_WHEEL,
        "",
        &[("demo/lib/libdemo.so", "@libdemo.so"), ("demo/include/a.h", "intact")],
    );
    sandbox.write_wheel("pure-1-py3-none-any.whl", "", &[("pure/__init__.py", "")]);
    sandbox.write_wheel("module-1-py3-none-linux_x86_64.whl", "", &[("module/_C.abi3.so", "@libdemo.so")]);
    sandbox.write_wheel("clash-1-py3-none-linux_x86_64.whl", "", &[("clash/libdemo.so", "@libdep.so.2")]);
    sandbox.shell(&format!(
        "head -c 900 {DEMO_WHEEL} > truncated.whl
         LC_ALL=C sed s/intact/broken/ {DEMO_WHEEL} > corrupted.whl"
    ));

    let mut errors = String::new();
    for (args, cause) in [
        ("absent.whl", "bad-input"),
        ("truncated.whl", "bad-input"),
        ("corrupted.whl", "bad-input"),
        ("pure-1-py3-none-any.whl", "bad-input"),
        ("module-1-py3-none-linux_x86_64.whl", "bad-input"),
        (&format!("{DEMO_WHEEL} --with-wheel pure-1-py3-none-any.whl"), "bad-input"),
        (&format!("{DEMO_WHEEL} --with-wheel clash-1-py3-none-linux_x86_64.whl"), "bad-input"),
        (&format!("{DEMO_WHEEL} --build-hash main"), "bad-usage"),
    ] {
        errors += &sandbox.fails(&format!("archive {args} --out out"), 2, cause).error_under(args);
        assert!(!sandbox.exists("out"), "{args}");
    }
    assert_snapshot!("bad_input", errors);
}
