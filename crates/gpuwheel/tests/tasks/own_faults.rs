//! A fault of gpuwheel's, or of the machine's, is not blamed on the project.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use crate::{
    modules::{COMPILE, CPU},
    support::{NVCC, Sandbox},
};

#[test]
fn a_damaged_toolkit_or_environment_is_made_again() {
    // Copies, so that the damage stays out of the downloads that other tests share.
    let sandbox = Sandbox::scripted(&format!("python -c 'import wheel'\n{NVCC}"))
        .with_empty_cache("own")
        .with("UV_LINK_MODE", "copy");
    let build = "build-wheel --arch 9.0 --no-cache --build-requires wheel --offline";
    sandbox.ok(build.trim_end_matches(" --offline"));
    // The size stays, as it does after a bad block.
    sandbox.sh(
        "cd .caches/own && dd if=/dev/zero of=$(find toolkits -name libcudart_static.a) count=8 conv=notrunc
                rm environments/build-*/lib/*/site-packages/wheel/__init__.py",
    );
    let built = sandbox.ok(build);
    assert!(
        built.stderr.contains("libcudart_static.a is missing or has changed")
            && built.stderr.contains("wheel/__init__.py"),
        "{}",
        built.stderr
    );
    // A cache that was only copied has other dates.
    sandbox.sh("find .caches/own/toolkits -type f -exec touch {} +");
    assert!(!sandbox.ok(build).stderr.contains("damaged"));
}

#[test]
fn damage_that_reached_the_downloads_is_not_installed_again() {
    let sandbox = Sandbox::scripted("python -c 'import wheel; wheel.__version__'").with_empty_cache("own");
    let downloads = sandbox.dir.join(".caches/uv");
    let sandbox = sandbox.with("UV_CACHE_DIR", downloads);
    sandbox.ok(&format!("{CPU} --no-cache --build-requires wheel"));
    sandbox.sh("truncate --size 0 .caches/own/environments/build-*/lib/*/site-packages/wheel/__init__.py");
    sandbox.ok(&format!("{CPU} --no-cache --build-requires wheel"));
    sandbox.ok(&format!("{CPU} --no-cache --build-requires 'wheel>0.1'"));
}

#[test]
fn a_temporary_folder_without_room_is_called_that() {
    let sandbox = Sandbox::scripted_module(COMPILE, "const char filler[400000] = {1};\n#define VALUE 1");
    let wheel = sandbox.ok(CPU).wheel().to_owned();
    for (limit, cause) in
        [("trap '' XFSZ; ulimit -f 100", "disk-full"), ("export TMPDIR=$PWD/nowhere", "io-error")]
    {
        let told = sandbox.sh(&format!("{limit}; ! \"$GPUWHEEL\" verify {wheel} --no-kernels --json 2>&1"));
        assert!(
            told.contains(cause) && told.contains("temporary folder") && !told.contains("damaged"),
            "{told}"
        );
    }
}

#[test]
fn a_cut_download_is_told_in_a_line() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/demo-1.0.tar.gz", server.local_addr().unwrap());
    thread::spawn(move || {
        let (mut stream, _) = server.accept().unwrap();
        BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\nhalf").unwrap();
    });
    let told =
        Sandbox::new().with("no_proxy", "127.0.0.1").fails(&format!("plan {url}"), 2, "download-failed");
    assert!(told.contains("closed before the file was complete") && !told.contains("Traceback"), "{told}");
}

#[test]
fn requirements_that_contradict_each_other_are_no_failed_download() {
    let told = Sandbox::scripted("").fails(
        &format!("{CPU} --build-requires 'wheel>=0.40' --build-requires 'wheel<0.30'"),
        3,
        "requirement-conflict",
    );
    assert!(told.contains("wheel<0.30") && !told.contains("proxy"), "{told}");
}

#[test]
fn a_log_that_was_copied_from_a_web_page_is_explained() {
    let sandbox = Sandbox::new();
    for space in ["\u{a0}", "\u{202f}", " \u{200b}"] {
        sandbox
            .write("log", &"nvcc fatal   : Unsupported gpu architecture 'compute_120'\n".replace(' ', space));
        assert_eq!(sandbox.ok("explain log").json["cause"], "unsupported-arch", "{space:?}");
    }
}
