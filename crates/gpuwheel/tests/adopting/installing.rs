//! The index is a folder of wheels, and torch a package with nothing but its version.

use std::sync::Once;

use crate::support::{NVCC, Sandbox};

const INSTALL: &str = "build-wheel --install --python .venv";

fn with_environment(sandbox: Sandbox) -> Sandbox {
    // Borrowing pip is seconds faster than installing it, or than running it from its wheel.
    sandbox.sh("python3 -m venv --without-pip .venv
         ln -s \"$(python3 -c 'import pip; print(*pip.__path__)')\" .venv/lib/*/site-packages");
    sandbox
}

fn with_own_index() -> Sandbox {
    // That index has neither uv nor Ninja.
    static TOOLS: Once = Once::new();
    TOOLS.call_once(|| drop(Sandbox::quick().ok("setup --accelerator cpu")));
    let sandbox = with_environment(Sandbox::quick());
    let index = sandbox.dir.join("index");
    sandbox.sh("mkdir index");
    sandbox
        .with("PIP_NO_INDEX", "1")
        .with("PIP_FIND_LINKS", index)
        .with("UV_DEFAULT_INDEX", "")
        .with("UV_INDEX_URL", "")
}

impl Sandbox {
    fn publish(&self, name: &str, version: &str, requires: &str) {
        let stem = format!("{name}-{version}");
        self.write(&format!("{stem}/{name}/__init__.py"), "");
        self.write(&format!("{stem}/{name}/version.py"), &format!("__version__ = '{version}'\n"));
        let info =
            |file: &str, content: &str| self.write(&format!("{stem}/{stem}.dist-info/{file}"), content);
        let requires: String =
            requires.split_whitespace().map(|it| format!("Requires-Dist: {it}\n")).collect();
        info("METADATA", &format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"));
        info("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
        info("RECORD", "");
        self.sh(&format!("cd {stem}; python3 -m zipfile -c ../index/{stem}-py3-none-any.whl *"));
    }

    fn install_torch(&self, version: &str) {
        self.sh(&format!("cp -R torch-{version}/* .venv/lib/*/site-packages"));
    }

    fn torch_project(&self, dependencies: &str) {
        self.plain_project("app", "app", "1", &format!("dependencies = [{dependencies}]"));
        self.sh("sed -i \"s/^requires = .*/requires = ['torch']/\" app/pyproject.toml");
    }

    fn installed(&self) -> String {
        self.sh("cd .venv/lib/*/site-packages; echo *.dist-info").replace(".dist-info", "")
    }
}

#[test]
fn it_replaces_a_build_of_the_same_version_and_adds_what_is_missing() {
    let sandbox = with_own_index();
    sandbox.publish("helper", "1", "");
    sandbox.plain_project("app", "app", "1", "dependencies = ['helper']");
    let built = sandbox.ok(&format!("{INSTALL} app --out 'two words'"));
    assert_eq!(built.json["installed_into"], sandbox.dir.join(".venv/bin/python").as_str());
    assert!(built.wheel().is_file());

    sandbox.publish("helper", "2", "");
    sandbox.sh("sed -i 's/nsaw/nsecond/' app/backend.py");
    sandbox.ok(&format!("{INSTALL} app --out 'two words'"));
    sandbox.sh(".venv/bin/python -I -c 'from app import second'");
    assert_eq!(sandbox.installed(), "app-1 helper-1");
}

#[test]
fn projects_that_require_each_other_go_in_together_or_not_at_all() {
    let sandbox = with_own_index();
    sandbox.publish("core", "9", "");
    sandbox.plain_project("core", "core", "1", "");
    sandbox.plain_project("app", "app", "1", "dependencies = ['core', 'helper']");
    let told = sandbox.fails(&format!("{INSTALL} app core"), 3, "download-failed");
    assert!(told.contains("helper") && told.contains("dist/app-1-py3-none-any.whl"), "{told}");
    assert_eq!(sandbox.installed(), "*");
    sandbox.publish("helper", "1", "");
    sandbox.ok(&format!("{INSTALL} app core"));
    assert_eq!(sandbox.installed(), "app-1 core-1 helper-1");
}

#[test]
fn the_installed_torch_stays_and_decides_what_joins_it() {
    let sandbox = with_own_index();
    for (torch, vision) in [("2.8.0+cpu", "1"), ("2.9.0", "2")] {
        sandbox.publish("torch", torch, "");
        sandbox.publish("vision", vision, &format!("torch=={}", &torch[..5]));
    }
    sandbox.install_torch("2.8.0+cpu");
    sandbox.sh("rm index/torch-2.8*");
    sandbox.torch_project("'torch', 'vision'");
    sandbox.ok(&format!("{INSTALL} app"));
    assert_eq!(sandbox.installed(), "app-1 torch-2.8.0+cpu vision-1");

    sandbox.torch_project("'vision==2'");
    assert!(
        sandbox.fails(&format!("{INSTALL} app"), 3, "requirement-conflict").contains("held at 2.8.0+cpu")
    );
    sandbox.sh("rm -r dist");
    for (dependencies, options) in [("'torch>=2.9'", ""), ("", "--torch 2.9"), ("", "--torch '>=2'")] {
        sandbox.torch_project(dependencies);
        let told = sandbox.fails(&format!("{INSTALL} app {options} --torch-index index"), 2, "bad-usage");
        assert!(told.contains("the environment has 2.8.0+cpu") && !told.contains("Build app"), "{told}");
    }
    assert_eq!(sandbox.installed(), "app-1 torch-2.8.0+cpu vision-1");
}

#[test]
fn a_torch_from_another_folder_gets_no_second_one_in_front_of_it() {
    let sandbox = with_own_index();
    ["2.8.0", "2.9.0"].iter().for_each(|version| sandbox.publish("torch", version, ""));
    sandbox.sh("cd .venv/lib/*/site-packages; echo $OLDPWD/torch-2.8.0 > other.pth");
    sandbox.torch_project("'torch'");
    sandbox.ok(&format!("{INSTALL} app"));
    assert_eq!(sandbox.installed(), "app-1");
}

#[test]
fn an_environment_without_torch_gets_the_one_that_the_build_used() {
    let sandbox = with_own_index();
    ["2.8.0", "2.9.0"].iter().for_each(|version| sandbox.publish("torch", version, ""));
    sandbox.torch_project("'torch'");
    sandbox.ok(&format!("{INSTALL} app --torch 2.8 --torch-index index"));
    assert_eq!(sandbox.installed(), "app-1 torch-2.8.0");
}

#[test]
fn a_wheel_that_needs_the_fetched_toolkit_loads_once_installed() {
    let sandbox = with_environment(Sandbox::scripted(&format!("{NVCC} -cudart shared")));
    let built = sandbox.ok(&format!("{INSTALL} --arch 9.0 --accelerator cuda13.0"));
    assert_eq!(built.targets(), "sm_90");
    sandbox.sh("cd .venv/lib/*/site-packages; env -u LD_LIBRARY_PATH python3 -c 'import ctypes; ctypes.CDLL(\"./kernel.so\")'");
}

#[test]
fn what_cannot_be_installed_is_refused_before_the_build() {
    let sandbox = with_environment(Sandbox::quick());
    sandbox.plain_project("app", "app", "1", "[tool.gpuwheel]\npython = '../.venv'");
    sandbox.plain_project("other", "other", "1", "");
    sandbox.sh("mkdir uv; touch uv/CACHEDIR.TAG; python3 -m venv --without-pip uv/archive-v0/tool");
    let foreign = if cfg!(target_arch = "aarch64") { "linux-x86_64" } else { "linux-aarch64" };
    for (arguments, reason) in [
        ("build-wheel app --container builder", "with --container"),
        ("build-wheel app --all", "several Pythons"),
        ("build-wheel app other", "several Pythons"),
        ("plan app other", "several Pythons"),
        ("plan app --host host.json", "with --host"),
        ("build-wheel app --only libtorch-cpu-shared-with-deps-cxx11-abi", "an archive"),
        (&format!("build-wheel app --target {foreign}"), "not this machine"),
        ("build-wheel app --python uv/archive-v0/tool", "throwaway"),
    ] {
        let told = sandbox.fails(&format!("{arguments} --install"), 2, "bad-usage");
        assert!(told.contains(reason) && !sandbox.dir.join("dist").exists(), "{arguments}\n{told}");
    }
}

#[test]
fn an_externally_managed_python_is_refused_unless_a_variable_allows_it() {
    let sandbox = Sandbox::quick().with("PIP_BREAK_SYSTEM_PACKAGES", "").with("UV_BREAK_SYSTEM_PACKAGES", "");
    sandbox.plain_project(".", "app", "1", "");
    // A whole installation, whose standard library is links to the real one's files.
    sandbox.sh(
        "stdlib=$(python3 -c 'import os; print(os.path.dirname(os.__file__))'); own=managed/lib/${stdlib##*/}
         mkdir -p managed/bin $own; cp \"$(python3 -c 'import sys; print(sys.executable)')\" managed/bin/python3
         ln -s \"$stdlib\"/* $own; rm -f $own/site-packages $own/EXTERNALLY-MANAGED; mkdir $own/site-packages
         echo '[externally-managed]' > $own/EXTERNALLY-MANAGED",
    );
    let build = "build-wheel --install --python managed/bin/python3";
    assert!(sandbox.fails(build, 2, "bad-usage").contains("externally managed"));
    assert!(!sandbox.dir.join("dist").exists());
    sandbox.sh(&format!(
        "PIP_BREAK_SYSTEM_PACKAGES=1 $GPUWHEEL {build}; managed/bin/python3 -I -c 'import app'"
    ));
}

#[test]
fn neither_a_downloaded_projects_file_nor_a_variable_turns_it_on() {
    let sandbox = with_environment(Sandbox::quick()).with("GPUWHEEL_INSTALL", "1");
    sandbox.plain_project("app-1", "app", "1", "");
    sandbox.ok("build-wheel app-1 --python .venv");
    sandbox.sh("echo 'install = true' > app-1/gpuwheel.toml; tar -czf app-1.tar.gz app-1");
    assert!(sandbox.fails("build-wheel app-1.tar.gz --python .venv", 2, "bad-config").contains("`install`"));
    assert_eq!(sandbox.installed(), "*");
}

#[test]
fn a_requirement_that_uv_had_to_build_is_named() {
    let sandbox = with_own_index();
    sandbox.plain_project("helper-1", "helper", "1", "");
    sandbox.sh("tar czf index/helper-1.tar.gz helper-1");
    sandbox.plain_project("app", "app", "1", "dependencies = ['helper']");
    let told = sandbox.ok(&format!("{INSTALL} app")).stderr;
    assert!(told.contains("uv built helper==1 from source"), "{told}");
}
