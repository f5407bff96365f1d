//! gpuwheel still reads every file format that its first release wrote.
//!
//! That release, commit 570dfc0cad19e0a0f9fa5c89171c121a6361e535, wrote each data file in this folder
//! for `examples/saxpy`. Never edit them.

use gpuwheel_plan::lock::LockFile;
use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{BUILD_FOR_CPU, COMPILE_KERNEL, Compiles, Sandbox, lines_with};

fn parse_json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn reads_the_configuration() {
    let sandbox = Sandbox::from_example("saxpy");
    sandbox.write("gpuwheel.toml", include_str!("gpuwheel.toml"));

    let matrix = parse_json(&sandbox.shell("\"$GPUWHEEL\" matrix --for=test"));

    assert_eq!(matrix["include"][0]["build_name"], "manywheel-py3_11-cuda13_0");
    assert_eq!(sandbox.succeeds("plan").json["accelerator"]["kind"], "cuda");
}

#[test]
fn reads_the_lock_file_without_losing_a_field() {
    let released = include_str!("gpuwheel.lock");

    let lock_file: LockFile = toml::from_str(released).unwrap();

    lock_file.check().unwrap();
    assert_eq!(toml::Table::try_from(&lock_file).unwrap(), released.parse().unwrap());
    let cuda_packages = &lock_file.builds[0].pins["cuda-13.0"].packages;
    assert!(cuda_packages.iter().any(|package| package.name == "nvidia-cuda-nvcc"));
}

#[test]
fn reads_the_compile_history_without_losing_a_field() {
    let sandbox = Sandbox::new().with_empty_cache("history");
    sandbox.write("old.json", include_str!("history.json"));

    sandbox.succeeds("cache import-history old.json");
    sandbox.succeeds("cache export-history new.json");

    assert_eq!(parse_json(&sandbox.read("new.json")), parse_json(include_str!("history.json")));
}

#[test]
fn reads_the_build_record() {
    let sandbox = Sandbox::from_build_script(COMPILE_KERNEL);
    let old = sandbox.succeeds("build-wheel --arch 9.0 --out old");
    let new = sandbox.succeeds("build-wheel --arch 8.0 --out new");
    // `diff` uses a record only if it has the wheel's hash.
    let mut record = parse_json(include_str!("record.json"));
    record["outputs"]["sha256"] = json!(old.wheel_sha256());
    sandbox.write(&format!("old/{}.record.json", old.wheel().file_stem().unwrap()), &record.to_string());

    let mut diff = sandbox.fails(&format!("diff {} {}", old.wheel(), new.wheel()), 1, "wheels-differ");

    let changed_inputs: Vec<String> = serde_json::from_value(diff.json["inputs"].take()).unwrap();
    let changed_inputs = changed_inputs.join("\n");
    assert_snapshot!(
        lines_with(&changed_inputs, "project.backend:"),
        @r#"project.backend: "scikit_build_core.build" against "backend""#
    );
    assert_snapshot!(lines_with(&changed_inputs, "archs:"), @r#"archs: ["sm_90"] against ["sm_80"]"#);
}

#[test]
fn reads_the_host_file() {
    let sandbox = Sandbox::from_example("saxpy");
    sandbox.write("host.json", include_str!("host.json"));

    let plan = sandbox.succeeds("plan --host host.json --arch 9.0").json;

    assert_eq!(plan["python"]["executable"], "/usr/bin/python3");
    assert_eq!(plan["archs"], json!(["sm_90"]));
}

#[test]
fn uses_and_cleans_a_cache_without_a_marker_file_or_manifests() {
    let sandbox = Sandbox::from_build_script("test -e main.o || gcc -c main.c").with_empty_cache("old");
    sandbox.write("main.c", "int main(void) { return 0; }");
    let build = format!("{BUILD_FOR_CPU} --no-cache");
    sandbox.succeeds(&build);

    // Turn the cache into the first release's, which also listed a project's objects in another format.
    sandbox.shell("find .caches/old -name gpuwheel-files.txt -delete; rm .caches/old/gpuwheel-cache.txt");
    sandbox.write("main.o", "stale\n");
    for project_dir in sandbox.shell("ls -d .caches/old/projects/*/").lines() {
        let manifest = r#"{"schema":1,"build_dir":"build/gpuwheel-0","outputs":[]}"#;
        sandbox.write(&format!("{project_dir}ledger.json"), manifest);
        sandbox.write(&format!("{project_dir}outputs.jsonl"), &format!("\"{}/main.o\"\n", sandbox.dir));
    }

    let rebuilt = sandbox.succeeds(&format!("{build} --offline"));
    assert_eq!(rebuilt.compiles(), Compiles { total: 1, cached: 0 });

    sandbox.shell("rm .caches/old/gpuwheel-cache.txt");
    sandbox.succeeds("cache clean --all");
    assert_eq!(sandbox.shell("ls .caches/old"), "in-use.lock\nprojects");
}
