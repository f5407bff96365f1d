//! Projects that are not a folder.

use std::io::{BufRead, BufReader};

use crate::support::{NVCC, Sandbox};

const PACK: &str = "mkdir demo-1.0; mv *.toml *.py *.sh *.cu demo-1.0; tar czf demo-1.0.tar.gz demo-1.0";

#[test]
fn builds_an_sdist_in_either_format_and_several_projects_at_once() {
    let sandbox = Sandbox::scripted(NVCC);
    sandbox.write("gpuwheel.toml", "arch = '8.6'\nout = 'not-yours'\n");
    sandbox.sh(&format!("{PACK}; python3 -m zipfile -c demo-1.0.ZIP demo-1.0; rm -r demo-1.0"));
    let built = sandbox.ok("build-wheel demo-1.0.tar.gz demo-1.0.ZIP");
    assert_eq!((built.targets().as_str(), built.json["wheels"].as_array().unwrap().len()), ("sm_86", 2));
    assert!(built.wheel().starts_with(sandbox.dir.join("dist")));
}

#[test]
fn a_cut_or_escaping_sdist_is_refused() {
    let sandbox = Sandbox::scripted(NVCC);
    sandbox.sh(&format!("{PACK}; head -c 200 demo-1.0.tar.gz > cut.tar.gz; tar czPf escapes.tar.gz --transform 's,^,../,' demo-1.0"));
    sandbox.fails("plan cut.tar.gz", 2, "bad-input");
    assert!(sandbox.fails("plan escapes.tar.gz", 2, "bad-input").contains("outside its folder"));
}

#[test]
fn builds_a_git_revisions_subdirectory() {
    let sandbox = Sandbox::scripted(NVCC);
    sandbox.sh("mkdir python; mv *.* python; git init --quiet; git add .; commit='git -c user.name=t -c user.email=t@example.com commit -qam'
                $commit good; git tag v1; echo 'exit 1' > python/build.sh; $commit bad");
    let url = format!("git+file://{}", sandbox.dir);
    assert_eq!(
        sandbox.ok(&format!("build-wheel '{url}@v1#subdirectory=python' --arch 9.0")).targets(),
        "sm_90"
    );
    sandbox.fails(&format!("plan {url}@no-such-tag"), 2, "download-failed");
}

#[test]
fn builds_a_requirement_from_the_index_in_the_users_pip_settings() {
    let sandbox = Sandbox::scripted(NVCC);
    // The version is new each time, so that no answer is remembered from an earlier run.
    let version = fastrand::u32(..);
    sandbox.sh(&format!(
        "{PACK}; mkdir -p simple/demo; mv demo-1.0.tar.gz simple/demo/demo-{version}.tar.gz; cd simple/demo
         echo \"<a href='demo-{version}.tar.gz#sha256=$(sha256sum *.gz | cut -d ' ' -f 1)'>demo-{version}.tar.gz</a>\" > index.html"
    ));
    let server = sandbox
        .inside(duct::cmd!("python3", "-c", include_str!("index_server.py")))
        .stderr_null()
        .reader()
        .unwrap();
    let port = BufReader::new(&server).lines().next().unwrap().unwrap();
    // The download script's own package comes from the ordinary index.
    sandbox.fails(&format!("plan http://127.0.0.1:{port}/refused.tar.gz"), 2, "download-failed");
    sandbox.ok("setup demo-1.0 --arch 9.0");

    sandbox.write("pip.conf", &format!("[global]\nindex-url = http://me:s3cret@127.0.0.1:{port}/simple\n"));
    let settings = sandbox.dir.join("pip.conf");
    let sandbox = ["PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX"]
        .iter()
        .fold(sandbox, |it, name| it.with(name, ""))
        .with("PIP_CONFIG_FILE", settings);
    let build = format!("build-wheel demo=={version} --arch 9.0");
    let online = sandbox.run(&build);
    server.kill().unwrap();
    assert_eq!(online.code, 0, "{}", online.stderr);
    assert!(!fs_err::read_to_string(online.json["log"].as_str().unwrap()).unwrap().contains("s3cret"));
    assert_eq!(sandbox.ok(&format!("{build} --offline")).targets(), "sm_90");
}
