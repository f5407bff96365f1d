//! Files that the first release wrote still open whole. That release made each file in this folder
//! for `examples/saxpy`, at commit 570dfc0cad19e0a0f9fa5c89171c121a6361e535, and none may be edited.

use gpuwheel_plan::lock::LockFile;
use serde_json::{Value, json};

use crate::support::{NVCC, Sandbox};

fn json_of(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn the_configuration() {
    let sandbox = Sandbox::example("saxpy");
    sandbox.write("gpuwheel.toml", include_str!("gpuwheel.toml"));
    let rows = json_of(&sandbox.sh("\"$GPUWHEEL\" matrix --for=test"));
    assert_eq!(rows["include"][0]["build_name"], "manywheel-py3_11-cuda13_0");
    assert_eq!(sandbox.ok("plan").json["accelerator"]["kind"], "cuda");
}

#[test]
fn the_lock_file() {
    let stored = include_str!("gpuwheel.lock");
    let lock: LockFile = toml::from_str(stored).unwrap();
    lock.check().unwrap();
    assert_eq!(toml::Table::try_from(&lock).unwrap(), stored.parse().unwrap());
    assert!(lock.targets[0].parts["cuda-13.0"].packages.iter().any(|it| it.name == "nvidia-cuda-nvcc"));
}

#[test]
fn the_compile_history() {
    let sandbox = Sandbox::new().with_empty_cache("history");
    sandbox.write("old.json", include_str!("history.json"));
    sandbox.ok("cache import-history old.json");
    sandbox.ok("cache export-history new.json");
    assert_eq!(json_of(&sandbox.read("new.json")), json_of(include_str!("history.json")));
}

#[test]
fn the_build_record() {
    let sandbox = Sandbox::scripted(NVCC);
    let old = sandbox.ok("build-wheel --arch 9.0 --out old");
    let new = sandbox.ok("build-wheel --arch 8.0 --out new");
    // A record counts only for the wheel whose hash it has.
    let mut record = json_of(include_str!("record.json"));
    record["outputs"]["sha256"] = old.json["wheels"][0]["sha256"].clone();
    sandbox.write(&format!("old/{}.record.json", old.wheel().file_stem().unwrap()), &record.to_string());
    let inputs = sandbox.run(&format!("diff {} {}", old.wheel(), new.wheel())).json["inputs"].to_string();
    assert!(inputs.contains(r#"project.backend: \"scikit_build_core.build\" against"#), "{inputs}");
    assert!(inputs.contains(r#"archs: [\"sm_90\"] against [\"sm_80\"]"#), "{inputs}");
}

#[test]
fn the_host_file() {
    let sandbox = Sandbox::example("saxpy");
    sandbox.write("host.json", include_str!("host.json"));
    let plan = sandbox.ok("plan --host host.json --arch 9.0").json;
    assert_eq!(
        (&plan["python"]["executable"], &plan["archs"]),
        (&json!("/usr/bin/python3"), &json!(["sm_90"]))
    );
}

#[test]
fn a_cache_without_a_mark_or_lists_of_files() {
    let sandbox = Sandbox::scripted("test -e main.o || gcc -c main.c").with_empty_cache("old");
    sandbox.write("main.c", "int main(void) { return 0; }");
    sandbox.ok("build-wheel --accelerator cpu --no-cache");
    // It also kept its list of a project's objects in another form.
    sandbox.sh("cd .caches/old && find . -name gpuwheel-files.txt -delete && rm gpuwheel-cache.txt
                echo stale > ../../main.o
                for ledger in projects/*/; do
                    echo '{\"schema\":1,\"build_dir\":\"build/gpuwheel-0\",\"outputs\":[]}' > $ledger/ledger.json
                    echo \"\\\"$(cd ../.. && pwd)/main.o\\\"\" > $ledger/outputs.jsonl
                done");
    assert_eq!(sandbox.ok("build-wheel --accelerator cpu --no-cache --offline").counts(), (1, 0));
    sandbox.sh("rm .caches/old/gpuwheel-cache.txt");
    sandbox.ok("cache clean --all");
    assert_eq!(sandbox.sh("ls .caches/old | xargs"), "in-use.lock projects");
}
