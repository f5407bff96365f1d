//! `matrix`, and building its cells.

use serde_json::{Value, json};

use super::plain_project;
use crate::support::{NVCC, Sandbox};

fn rows(sandbox: &Sandbox, command: &str) -> Vec<Value> {
    let mut printed: serde_json::Map<_, _> = serde_json::from_str(&sandbox.sh(command)).unwrap();
    let rows = serde_json::from_value(printed.remove("include").unwrap()).unwrap();
    assert!(printed.is_empty());
    rows
}

#[test]
fn rows_have_test_infras_fields_and_obey_its_flags_and_variables() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.sh("OS=Windows_NT $GPUWHEEL matrix --python 3.10 --accelerator cuda12.6"),
        r#"{"include":[{"python_version":"3.10","gpu_arch_type":"cuda","gpu_arch_version":"12.6","desired_cuda":"cu126","container_image":"pytorch/manylinux2_28-builder:cuda12.6","package_type":"manywheel","build_name":"manywheel-py3_10-cuda12_6","validation_runner":"linux.g5.4xlarge.nvidia.gpu","installation":"pip3 install --pre torch","channel":"nightly","upload_to_base_bucket":"no","stable_version":"2.13.0","os":"linux"}]}"#
    );
    let command = "OS=windows WITH_XPU=disable CHANNEL=release $GPUWHEEL matrix --with-cpu disable --python-versions '[\"3.12\",\"3.14t\"]' --limit-pr-builds true";
    let names: Vec<_> = rows(&sandbox, command).iter().map(|row| row["build_name"].clone()).collect();
    assert_eq!(names, ["wheel-py3_12-cuda12_6", "wheel-py3_12-cuda13_0", "wheel-py3_12-cuda13_2"]);
    assert!(
        sandbox
            .fails("matrix --os macos-arm64 --with-cpu disable", 2, "bad-config")
            .contains("the matrix is empty")
    );
}

#[test]
fn all_builds_what_this_machine_can_into_distinct_files() {
    let sandbox = Sandbox::scripted(&format!("[ -z \"$CUDACXX\" ] || {NVCC}"));
    let python = sandbox.sh("python3 -c 'import sys; print(\"%d.%d\" % sys.version_info[:2])'");
    let table = format!(
        "[Matrix]\r\nOS = 'linux, windows'\r\npython = ['{python}', '3.99']\r\naccelerator = ['cpu', 'cu126']\r\nset = [{{ accelerator = 'cuda', options = {{ arch = '7.0' }} }}]"
    );
    sandbox.write("gpuwheel.toml", &format!("\u{feff}{table}"));
    let built = sandbox.ok("build-wheel --all");
    assert_eq!(
        sandbox.sh("cd dist && echo *"),
        "demo-1.0+cpu-py3-none-linux_x86_64.whl demo-1.0+cu126-py3-none-linux_x86_64.whl"
    );
    assert_eq!(built.json["wheels"][1]["archs"], json!(["sm_70"]));
    let results: Vec<_> =
        built.json["cells"].as_array().unwrap().iter().map(|it| it["result"].as_str().unwrap()).collect();
    assert_eq!(results, [&["built"; 2][..], &["skipped"; 6]].concat());

    let name = format!("manywheel-py{}-cuda12_6", python.replace('.', "_"));
    assert!(
        sandbox
            .fails(&format!("build-wheel --only {name}x"), 2, "bad-usage")
            .contains(&format!("did you mean `{name}`"))
    );
    assert!(
        sandbox
            .fails(&format!("build-wheel --only {}", &name[4..]), 3, "toolkit-not-found")
            .contains("is built on windows")
    );
    assert_eq!(sandbox.ok(&format!("plan --only {name}")).json["archs"], json!(["sm_70"]));
    sandbox.sh("rm gpuwheel.toml");
    assert_eq!(sandbox.ok(&format!("build-wheel --only {name} --arch 8.0")).targets(), "sm_80");
    let images = [format!("--only {name}"), format!("--accelerator cuda12.6 --python {python}")];
    assert_eq!(
        sandbox.ok(&format!("image {}", images[0])).json,
        sandbox.ok(&format!("image {}", images[1])).json
    );

    sandbox.write("build.sh", &format!("mkdir -p demo/lib && {NVCC} && mv kernel.so demo/lib/libdemo.so"));
    let archived = sandbox.ok("build-wheel --only libtorch-cuda12_6-shared-with-deps-cxx11-abi --python python3 --arch 8.0 --out zips");
    assert_eq!(
        (archived.json["wheels"].clone(), sandbox.sh("ls zips")),
        (json!([]), "libdemo-shared-with-deps-1.0+cu126.zip".to_owned())
    );
}

#[test]
fn a_channel_gives_the_version() {
    let sandbox = Sandbox::new().with("SOURCE_DATE_EPOCH", "1798200000");
    plain_project(&sandbox, "repo", "demo", "2.9.0a0", "", "");
    let name = |options: &str| {
        sandbox
            .ok(&format!("build-wheel {options}"))
            .wheel()
            .file_name()
            .unwrap()
            .replace("-py3-none-any.whl", "")
    };
    assert_eq!(
        name("repo --channel nightly --accelerator cuda12.9 --no-kernels"),
        "demo-2.9.0.dev20261225+cu129"
    );
    assert!(name("repo --channel nightly --env SOURCE_DATE_EPOCH=").starts_with("demo-2.9.0.dev20"));
    sandbox.sh(
        "cd repo && git init -q && git add . && commit() { git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m x; }
         commit && git tag core-v1.9.0 && git tag core-v1.10.0 && git tag v7 && commit
         git clone -q --depth 1 \"file://$PWD\" ../shallow",
    );
    let release = "repo --channel release --tag-prefix core-v";
    let told = sandbox.fails(&format!("build-wheel {release}"), 2, "bad-input");
    assert!(told.contains("no release tag") && told.contains("1.10.0"), "{told}");
    sandbox.sh("git -C repo tag core-v1.11.0-rc1");
    assert_eq!(name(release), "demo-1.11.0rc1+cpu");
    sandbox.sh("git -C repo checkout -q HEAD^");
    assert_eq!(name(release), "demo-1.10.0+cpu");
    assert!(
        sandbox.fails("build-wheel shallow --channel release", 2, "bad-input").contains("is a shallow clone")
    );
}
