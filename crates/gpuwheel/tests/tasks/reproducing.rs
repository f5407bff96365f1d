//! The same inputs give the same bytes, and `gpuwheel diff` explains any difference.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{COMPILE_KERNEL, Compiles, Sandbox, assert_contains, assert_lacks};

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn examples_with_debug_information_are_the_same_from_another_cache() {
    let other_machine = Sandbox::new();
    let other_cache_dir = other_machine.dir.join("another cache");
    let downloads_dir = gpuwheel_devkit::cache_dir().unwrap().join("downloads/uv");
    let build = "build-wheel --reproducible --arch '8.0;9.0+PTX' \
                 -C cmake.build-type=RelWithDebInfo -C install.strip=false";

    for example in ["saxpy", "prerequisite"] {
        let here = Sandbox::from_example(example);
        let elsewhere = Sandbox::from_example(example)
            .with_env("GPUWHEEL_CACHE_DIR", &other_cache_dir)
            .with_env("UV_CACHE_DIR", &downloads_dir);

        let first = here.succeeds(build);
        let second = elsewhere.succeeds(build);

        here.succeeds(&format!("diff {} {}", first.wheel(), second.wheel()));
    }
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn line_information_assertions_and_device_links_hold_no_path_with_cuda_12_or_13() {
    let script = r#"for name in a b; do
            nvcc -dc -lineinfo -g -Xcompiler -fPIC "$PWD/$name/kernel.cu" -o $name.o
        done
        nvcc -shared -lineinfo a.o b.o -o linked.so
        nvcc -shared -lineinfo -Xcompiler -fPIC "$PWD/a/kernel.cu" -o single.so"#;
    let source = "#include <cassert>
        namespace { __global__ void kernel(int* x) { assert(x); *x = __LINE__; } }
        static const char* launch() { kernel<<<1, 1>>>(0); return __FILE__ __DATE__ __TIME__; }
        static auto* kept = &launch;";

    for cuda_version in ["12.6", "13.2"] {
        let checkouts = [Sandbox::from_build_script(script), Sandbox::from_build_script(script)];
        let [first, second] = checkouts.each_ref().map(|sandbox| {
            sandbox.write("a/kernel.cu", source);
            sandbox.write("b/kernel.cu", source);
            sandbox.succeeds(&format!(
                "build-wheel --reproducible --accelerator cuda{cuda_version} --arch 9.0+PTX"
            ))
        });

        checkouts[0].succeeds(&format!("diff {} {}", first.wheel(), second.wheel()));
    }
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn cached_objects_give_the_same_wheel_and_never_come_from_an_ordinary_build() {
    let script = r#"nvcc -c -g -Xcompiler -fPIC "$PWD/kernel.cu" -o kernel.o
                    nvcc -shared kernel.o -o kernel.so"#;
    let first = Sandbox::from_build_script(script);
    // These variables let the two checkouts share objects. The date is the one that `--reproducible` would set.
    let second = Sandbox::from_build_script(script)
        .with_env("NVCC_SANDBOX", &first.dir)
        .with_env("SOURCE_DATE_EPOCH", "315532800");
    second.succeeds("build-wheel --arch 9.0");

    let cold = first.succeeds("build-wheel --reproducible --arch 9.0");
    let warm = second.succeeds("build-wheel --reproducible --arch 9.0");

    assert_eq!(cold.compiles(), Compiles { total: 1, cached: 0 });
    assert_eq!(warm.compiles(), Compiles { total: 1, cached: 1 });
    assert_eq!(cold.wheel_sha256(), warm.wheel_sha256());
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn diff_names_the_file_section_and_input_that_differ() {
    let sandbox = Sandbox::from_build_script(&format!(
        r#"{COMPILE_KERNEL} $CUDAFLAGS
           mkdir -p demo
           echo "built with $CUDAFLAGS" > demo/about.txt"#
    ));
    sandbox.write("kernel.cu", "__global__ void kernel(int* x) { *x = NUMBER; }");
    let [first, second] = [1, 2].map(|number| {
        sandbox.succeeds(&format!(
            "build-wheel --reproducible --arch 9.0 --out {number} --env CUDAFLAGS=-DNUMBER={number}"
        ))
    });

    let diff = sandbox.fails(&format!("diff {} {}", first.wheel(), second.wheel()), 1, "wheels-differ");

    assert_snapshot!(
        diff.messages_with("demo/about.txt"),
        @"demo/about.txt: from byte 20: `built with -DNUMBER=1` against `built with -DNUMBER=2`"
    );
    assert_snapshot!(
        diff.messages_with("variables.CUDAFLAGS"),
        @r#"variables.CUDAFLAGS: "-DNUMBER=1" against "-DNUMBER=2""#
    );
    // The rest of this line has offsets and bytes that depend on the compiler.
    assert_contains(&diff.stderr, "kernel.so: section .nv_fatbin: ");
    assert_lacks(&diff.stderr, "RECORD");
}

#[test]
fn build_record_has_no_secrets_and_the_bill_of_materials_is_valid() {
    let sandbox = Sandbox::from_build_script(COMPILE_KERNEL)
        .with_env("DEPLOY_TOKEN", "swordfish1")
        .with_env("UNRELATED", "swordfish2");
    let built = sandbox.succeeds(
        "build-wheel --arch 9.0 --records kept --local x --env INNOCENT=swordfish3 -C api-key=swordfish4 \
         --env 'CFLAGS=-O1 -DID=swordfish1 -DPASSWORD=swordfish5 -DURL=https://me:swordfish6@example.com'",
    );

    let record_text = sandbox.read("kept/demo-1.0+x-py3-none-linux_x86_64.record.json");
    let record: Value = serde_json::from_str(&record_text).unwrap();
    assert_eq!(record["schema"], 1);
    assert_eq!(record["outputs"]["sha256"], built.wheel_sha256());
    assert_contains(&record_text, "INNOCENT");
    assert_contains(&record_text, "-O1");
    assert_lacks(&record_text, "swordfish");

    // The bill of materials follows a rename.
    let renamed = sandbox.succeeds(&format!("rename {} --out renamed --name other", built.wheel()));
    sandbox.unzip(renamed.wheel(), ".");
    let sbom_path = "other-1.0+x.dist-info/sboms/gpuwheel.cdx.json";
    let sbom: Value = serde_json::from_str(&sandbox.read(sbom_path)).unwrap();
    assert_eq!(sbom["metadata"]["component"]["purl"], "pkg:pypi/other@1.0%2Bx");
    assert_eq!(
        sbom["components"][0],
        json!({ "name": "cuda-toolkit", "version": "13.0", "type": "library", "scope": "required" })
    );

    let print_validation_error = format!(
        "from cyclonedx.schema import SchemaVersion; \
         from cyclonedx.validation.json import JsonStrictValidator; \
         print(JsonStrictValidator(SchemaVersion.V1_6).validate_str(open('{sbom_path}').read()))"
    );
    assert_eq!(sandbox.python_with_packaging_tools(&format!("-c \"{print_validation_error}\"")), "None");
}

#[test]
#[ignore = "slow: `cargo xtask acceptance slow-tests` runs it"]
fn pipeline_example_is_reproducible() {
    let sandbox = Sandbox::from_example("pipeline");

    assert_eq!(sandbox.build_twice_and_compare("--accelerator cuda12.9 --arch 9.0").cuda_targets(), "sm_90");
}
