//! Inputs come from the place that is named, and are current.

use crate::{modules::CPU, support::Sandbox};

const COMMIT: &str = "git -c user.name=t -c user.email=t@example.com commit -qam change";

/// Writes a wheel of `name` into `dir`, with `content` as its `__init__.py` and `version.py`.
fn publish(sandbox: &Sandbox, dir: &str, name: &str, content: &str) {
    let info = format!("{name}-2.9.0.dist-info");
    sandbox.write(
        &format!("unpacked/{info}/METADATA"),
        &format!("Metadata-Version: 2.1\nName: {name}\nVersion: 2.9.0\n"),
    );
    sandbox.write(
        &format!("unpacked/{info}/WHEEL"),
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    sandbox.write(&format!("unpacked/{info}/RECORD"), "");
    for file in ["__init__.py", "version.py"] {
        sandbox.write(&format!("unpacked/{name}/{file}"), content);
    }
    let wheel = format!("{name}-2.9.0-py3-none-any.whl");
    sandbox.write(&format!("{dir}/{name}/index.html"), &format!("<a href=\"{wheel}\">{wheel}</a>"));
    sandbox.sh(&format!("cd unpacked && rm -f ../{dir}/{name}/*.whl && python3 -m zipfile -c ../{dir}/{name}/{wheel} * && cd .. && rm -r unpacked"));
}

/// Its build writes `helper.value` to `seen`. It has fetched the tools, since the indexes here lack them.
fn needing(requirement: impl Fn(&Sandbox) -> String) -> Sandbox {
    let sandbox = Sandbox::scripted("");
    sandbox.ok(CPU);
    sandbox.write("build.sh", "python -c 'import helper; print(helper.value)' > seen");
    sandbox.write(
        "pyproject.toml",
        &(sandbox.read("pyproject.toml").replace("[]", &format!("['{}']", requirement(&sandbox)))
            + "version = '1.0'\n"),
    );
    sandbox
}

fn seen(sandbox: &Sandbox, variables: &str, options: &str) -> String {
    sandbox.sh(&format!("{variables} \"$GPUWHEEL\" {CPU} {options} -q > /dev/null; cat seen"))
}

#[test]
fn a_build_environment_does_not_outlive_its_index() {
    let sandbox = needing(|_| "helper".to_owned());
    let index = |name: &str| format!("UV_DEFAULT_INDEX=file://{}/{name}", sandbox.dir);
    publish(&sandbox, "first", "helper", "value = 1");
    publish(&sandbox, "second", "helper", "value = 2");
    assert_eq!([seen(&sandbox, &index("first"), ""), seen(&sandbox, &index("second"), "")], ["1", "2"]);
    publish(&sandbox, "second", "helper", "value = 30");
    assert_eq!(seen(&sandbox, &index("second"), ""), "30");
    sandbox.write("uv.toml", &format!("index-url = 'file://{}/first'", sandbox.dir));
    assert_eq!(seen(&sandbox, "UV_CONFIG_FILE=$PWD/uv.toml", ""), "1");
}

#[test]
fn a_build_requirement_follows_its_folder_and_its_branch() {
    for scheme in ["file", "git+file"] {
        let sandbox = needing(|it| format!("helper @ {scheme}://{}/helper", it.dir));
        sandbox.write("helper/pyproject.toml", "[project]\nname = 'helper'\nversion = '1'\n");
        sandbox.write("helper/helper.py", "value = 1");
        sandbox.sh(&format!("cd helper && git init --quiet && git add . && {COMMIT}"));
        assert_eq!(seen(&sandbox, "", ""), "1");
        sandbox.sh(&format!("cd helper && sleep 1 && echo 'value = 2' > helper.py && {COMMIT}"));
        assert_eq!(seen(&sandbox, "", ""), "2", "{scheme}");
    }
}

#[test]
fn a_prerequisite_follows_its_branch() {
    let sandbox = Sandbox::scripted("cp \"$DEP_HOME/value\" seen");
    sandbox.write(
        "dep/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(dep NONE)\ninstall(FILES value DESTINATION .)\n",
    );
    sandbox.write(
        "gpuwheel.toml",
        &format!("[[prerequisite]]\nname = 'dep'\nsource = 'git+file://{}/dep@main'\n", sandbox.dir),
    );
    sandbox.sh(&format!("cd dep && echo 1 > value && git init --quiet -b main && git add . && {COMMIT}"));
    assert_eq!(seen(&sandbox, "", ""), "1");
    assert!(!sandbox.ok(CPU).stderr.contains("Build dep"));
    sandbox.sh(&format!("cd dep && echo 2 > value && {COMMIT}"));
    assert_eq!(seen(&sandbox, "", ""), "2");
}

#[test]
fn torch_comes_from_the_named_index_or_not_at_all() {
    let sandbox = needing(|_| "torch".to_owned());
    sandbox.write("build.sh", "python -c 'import torch; print(torch.origin)' > seen");
    for index in ["usual", "named"] {
        publish(&sandbox, index, "torch", &format!("__version__ = '2.9.0+cpu'\norigin = '{index}'\n"));
    }
    sandbox.sh("mkdir empty");
    let usual = format!("file://{}/usual", sandbox.dir);
    let sandbox = sandbox.with("UV_DEFAULT_INDEX", &usual).with("UV_FIND_LINKS", format!("{usual}/torch"));
    let from = |index: &str| format!("--torch 2.9 --torch-index file://{}/{index}", sandbox.dir);
    assert!(
        sandbox.fails(&format!("{CPU} {}", from("empty")), 3, "download-failed").contains("--torch-index")
    );
    sandbox.fails(&format!("lock --accelerator cpu {}", from("empty")), 3, "download-failed");
    assert_eq!(seen(&sandbox, "", &from("named")), "named");
}

#[test]
fn every_part_of_a_urls_fragment_is_honoured() {
    let sandbox = Sandbox::scripted("");
    sandbox.sh("mkdir -p 'top/in ner' && cp *.toml *.py *.sh top && sed 's/^name.*/name = \"inner\"/' pyproject.toml > 'top/in ner/pyproject.toml'
                tar czf top.tar.gz top");
    let (url, hash) = (format!("file://{}/top.tar.gz", sandbox.dir), |tool: &str| {
        sandbox.sh(&format!("{tool}sum top.tar.gz | cut -d' ' -f1"))
    });
    let hashes = format!("egg=x&md5={}&sha512={}", hash("md5"), hash("sha512").to_uppercase());
    assert_eq!(
        sandbox.ok(&format!("plan '{url}#{hashes}&subdirectory=in%20ner'")).json["project"]["name"],
        "inner"
    );
    assert!(
        sandbox
            .fails(&format!("plan '{url}#{hashes}&sha1={}'", "0".repeat(40)), 2, "download-failed")
            .contains("SHA-1")
    );
    sandbox.fails(&format!("plan '{url}#subdirectory=nowhere'"), 2, "bad-input");
    sandbox.fails(&format!("plan 'file://{}/top#{hashes}'", sandbox.dir), 2, "bad-input");
}

#[test]
fn a_requirement_for_another_system_is_not_fetched() {
    let sandbox = needing(|_| "torch; sys_platform == \"darwin\"".to_owned());
    let plan = sandbox.ok("plan --accelerator cpu --build-requires 'torch; os_name == \"nt\"'").json;
    assert!(plan["origins"]["torch"].is_null() && plan["build_requires"] == serde_json::json!([]), "{plan}");
    let plan =
        sandbox.ok("plan --accelerator cpu --build-requires 'torch==2.9.*; os_name == \"posix\"'").json;
    assert!(plan["origins"]["torch"].is_string(), "{plan}");
}

#[test]
fn a_release_has_the_version_of_its_own_tag() {
    let sandbox = Sandbox::scripted("");
    let name = || sandbox.ok(&format!("{CPU} --channel release")).wheel().file_name().unwrap().to_owned();
    sandbox.sh(&format!("git init --quiet && git add . && {COMMIT} && git tag v1.2.0-rc1"));
    assert!(name().starts_with("demo-1.2.0rc1+cpu-"));
    sandbox.sh("git tag v1.2.0");
    assert!(name().starts_with("demo-1.2.0+cpu-"));
    sandbox.sh(&format!("{COMMIT} --allow-empty"));
    assert!(sandbox.fails(&format!("{CPU} --channel release"), 2, "bad-input").contains("no release tag"));
}
