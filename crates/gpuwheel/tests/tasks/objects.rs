//! The object cache hits wherever it may, and never serves a stale object.

use std::net::TcpListener;

use gpuwheel_devkit::from_conda;

use crate::support::{Sandbox, eventually};

const LINK: &str = "nvcc -shared kernel.o -o kernel.so";
const TWO_TARGETS: &str = "build-wheel --arch '8.0;9.0'";
const CPU: &str = "build-wheel --accelerator cpu";

fn with_kernel(flags: &str) -> Sandbox {
    Sandbox::scripted(&format!("nvcc -c -Xcompiler -fPIC {flags} kernel.cu\n{LINK}"))
}

/// A project that compiles `main.cpp` with `flags`, and writes the number that it returns to `value`.
fn with_program(flags: &str, source: &str) -> Sandbox {
    let script = format!("g++ -c {flags} main.cpp\ng++ main.o -o main\n./main || echo $? > value");
    let sandbox = Sandbox::scripted(&script);
    sandbox.write("main.cpp", &format!("{source}\nint main() {{ return VALUE; }}\n"));
    sandbox
}

/// The value that the built program gives, and whether its object came from the cache.
fn value_of(sandbox: &Sandbox, args: &str) -> (u32, bool) {
    let (_, cached) = sandbox.ok(args).counts();
    (sandbox.read("value").trim().parse().unwrap(), cached == 1)
}

#[test]
fn nvcc_misses_after_every_change_that_ccache_alone_would_not_see() {
    let sandbox = with_kernel("");
    let source = |old_target: u32, host: u32| {
        format!(
            "#if __CUDA_ARCH__ == 800\n#include \"old_target.h\"\n#define VALUE (HEADER + {old_target})\n#else\n#define VALUE 0\n#endif\n\
             #ifndef __CUDA_ARCH__\n#include \"host.h\"\nint host = HOST + {host};\n#endif\n\
             __global__ void kernel(int* x) {{ *x = VALUE; }}\n"
        )
    };
    let is_cached = |options: &str| sandbox.ok(&format!("{TWO_TARGETS} {options}")).counts() == (1, 1);
    for (name, content) in [
        ("kernel.cu", source(1, 1).as_str()),
        ("old_target.h", "#define HEADER 1"),
        ("host.h", "#define HOST 1"),
    ] {
        sandbox.write(name, content);
    }
    assert!(!is_cached("") && is_cached("--env NVCC_THREADS=1 --env 'UNRELATED=1'"));
    for (name, content) in [
        ("kernel.cu", source(2, 1).as_str()),
        ("kernel.cu", source(2, 2).as_str()),
        ("old_target.h", "#define HEADER 2"),
        ("host.h", "#define HOST 2"),
    ] {
        sandbox.write(name, content);
        assert!(!is_cached(""), "{content}");
    }
    for options in [
        "--env NVCC_APPEND_FLAGS=-G",
        "--env NVCC_PREPEND_FLAGS=-G",
        "--env NVCC_CCBIN=g++",
        "--env PTXAS_FLAGS=-O0",
        "--accelerator cuda12.9",
        "--no-cache",
    ] {
        assert!(!is_cached(options), "{options}");
    }
    assert!(is_cached(""));
    assert_eq!(sandbox.ok("build-wheel --arch 9.0").targets(), "sm_90");
}

#[test]
fn cmake_and_meson_projects_hit_from_another_folder() {
    for (example, files) in [("saxpy", 2), ("meson", 1)] {
        let sandbox = Sandbox::example(example);
        sandbox.sh("mkdir .one && cp -R * .one && cp -R .one '.other one'");
        assert_eq!(sandbox.ok("build-wheel .one --arch 9.0").counts(), (files, 0));
        sandbox.sh("rm -r .one");
        let again = sandbox.ok("build-wheel './.other one' --arch 9.0");
        assert_eq!((again.counts(), again.targets().as_str()), ((files, files), "sm_90"));
    }
}

#[test]
fn another_python_misses_only_where_its_headers_are_included() {
    let include = "$(python -c 'import sysconfig; print(sysconfig.get_path(\"include\"))')";
    let sandbox =
        Sandbox::scripted(&format!("for file in plain module; do g++ -c -I{include} $file.cpp; done"));
    sandbox.write("plain.cpp", "#include <vector>\nint plain;");
    sandbox.write("module.cpp", "#include <Python.h>\nint version = PY_MINOR_VERSION;");
    assert_eq!(sandbox.ok(CPU).counts(), (2, 0));
    let before = fs_err::read(sandbox.dir.join("module.o")).unwrap();
    let other = if sandbox.sh("python3 -V").contains(" 3.12.") { "python=3.13" } else { "python=3.12" };
    assert_eq!(
        sandbox.ok(&format!("{CPU} --python {}/python", from_conda(&[other]).unwrap())).counts(),
        (2, 1)
    );
    assert_ne!(fs_err::read(sandbox.dir.join("module.o")).unwrap(), before);
}

#[test]
fn a_library_in_another_place_is_judged_by_its_headers_there() {
    // As with two copies of torch; the compiler lists system headers by their resolved paths.
    let sandbox = with_program("-isystem $LIBRARY/include", "#include <library.h>");
    for (copy, value) in [("old", 1), ("same", 1), ("new", 2)] {
        sandbox.write(&format!(".{copy}/include/library.h"), "#include \"detail/value.h\"");
        sandbox.write(&format!(".{copy}/include/detail/value.h"), &format!("#define VALUE {value}"));
    }
    let with = |copy: &str| value_of(&sandbox, &format!("{CPU} --env LIBRARY={}/.{copy}", sandbox.dir));
    assert_eq!([with("old"), with("same"), with("new")], [(1, false), (1, true), (2, false)]);
    for (copy, value) in [("old", 3), ("same", 4)] {
        sandbox.write(&format!(".{copy}/include/library.h"), "#include \"../outside.h\"");
        sandbox.write(&format!(".{copy}/outside.h"), &format!("#define VALUE {value}"));
    }
    assert_eq!([with("old"), with("same")], [(3, false), (4, false)]);
}

#[test]
fn a_library_in_another_place_is_judged_likewise_by_nvcc() {
    let sandbox = with_kernel("-isystem $LIBRARY/include");
    sandbox.write("kernel.cu", "#include <library.h>\n__global__ void kernel(int* x) { *x = VALUE; }\n");
    let cached = [("old", 1), ("same", 1), ("new", 2)].map(|(copy, value)| {
        sandbox.write(&format!(".{copy}/include/library.h"), "#include \"../outside.h\"");
        sandbox.write(&format!(".{copy}/outside.h"), &format!("#define VALUE {value}"));
        sandbox.ok(&format!("build-wheel --arch 9.0 --env LIBRARY={}/.{copy}", sandbox.dir)).counts().1
    });
    assert_eq!(cached, [0, 1, 0]);
}

#[test]
fn a_header_that_appears_is_noticed() {
    let source = "#include \"sub/outer.h\"\n#define HAS(name) __has_include(name)\n#if HAS(<optional.h>)\n#undef VALUE\n#define VALUE 9\n#endif";
    let sandbox = with_program("-Ifirst -Isecond", source);
    sandbox.write("sub/outer.h", "#include \"value.h\"");
    for (path, value) in
        [("second/value.h", 1), ("first/value.h", 2), ("sub/value.h", 3), ("second/optional.h", 9)]
    {
        sandbox.write(path, &format!("#define VALUE {value}"));
        assert_eq!(
            [value_of(&sandbox, CPU), value_of(&sandbox, CPU)],
            [(value, false), (value, true)],
            "{path}"
        );
    }
}

#[test]
fn an_edit_to_a_copy_that_hides_its_original_is_noticed() {
    let sandbox = with_program("-Ifirst -Isecond", "#include <value.h>");
    for (path, value) in [("second/value.h", 1), ("first/value.h", 1), ("first/value.h", 2)] {
        sandbox.write(path, &format!("#define VALUE {value}"));
        assert_eq!(value_of(&sandbox, CPU), (value, false), "{path}");
    }
}

#[test]
fn response_files_search_variables_wrappers_and_the_clock_count() {
    let sandbox = with_program("@flags.rsp", "#include <base.h>\n#define VALUE (BASE + FLAG + WRAPPED)")
        .with_own_bin()
        .with("CXX", "wrapper++");
    let build = |flag: u32, base: &str, wrapped: u32| {
        sandbox.write("flags.rsp", &format!("-DFLAG={flag}"));
        sandbox.write_script("bin/wrapper++", "exec g++ -DWRAPPED=$WRAPPED \"$@\"");
        value_of(&sandbox, &format!("{CPU} --env CPLUS_INCLUDE_PATH={base} --env WRAPPED={wrapped}"))
    };
    sandbox.write("ten/base.h", "#define BASE 10");
    sandbox.write("twenty/base.h", "#define BASE 20");
    assert_eq!(
        [
            build(1, "ten", 0),
            build(1, "ten", 0),
            build(2, "ten", 0),
            build(2, "twenty", 0),
            build(2, "twenty", 100)
        ],
        [(11, false), (11, true), (12, false), (22, false), (122, false)]
    );
    let dated = with_program("", "#include \"stamp.h\"\n#define VALUE 1");
    dated.write("stamp.h", "const char* stamp = __TIME__;");
    assert_eq!([value_of(&dated, CPU), value_of(&dated, CPU)], [(1, false), (1, false)]);
}

#[test]
fn a_hit_repeats_the_warnings_and_names_this_checkouts_headers() {
    let sandbox = Sandbox::scripted("g++ -c -Wall -MMD -I$PWD/include -Inear one.cpp 2> warnings");
    sandbox.write("one.cpp", "#include <one.h>\n#include <two.h>\nvoid one() { int unused; }");
    sandbox.write("include/one.h", "");
    sandbox.write("near/two.h", "");
    sandbox.ok(CPU);
    sandbox.sh("mkdir .copy && cp -R *.* include near .copy && rm .copy/one.[do]");
    assert_eq!(sandbox.ok(&format!("{CPU} .copy")).counts(), (1, 1));
    assert!(sandbox.read(".copy/one.d").contains(" near/two.h"));
    assert!(sandbox.read(".copy/warnings").contains("unused variable"));
    assert!(sandbox.read(".copy/one.d").contains("/.copy/include/one.h"), "{}", sandbox.read(".copy/one.d"));
}

#[test]
fn a_cache_that_cannot_be_had_or_used_costs_a_warning() {
    let broken = with_program("", "#define VALUE 1").with_own_bin();
    broken.write_script(
        "bin/ccache",
        "test \"$1\" = --version && echo 'ccache version 4.99' && exit\necho 'ccache: error: no' >&2; exit 1",
    );
    let missing = with_program("", "#define VALUE 1").with_empty_cache("empty").with_own_bin();
    missing.write_script("bin/ccache", "exit 1");
    for (sandbox, options) in
        [(&broken, ""), (&missing, "--no-provision"), (&missing, "--conda-channel ./no-such-mirror")]
    {
        let built = sandbox.ok(&format!("{CPU} {options}"));
        assert!(
            built.stderr.contains("objects are not cached") && built.counts() == (1, 0),
            "{}",
            built.stderr
        );
    }
}

#[test]
fn the_cache_task_shows_sizes_keeps_the_cap_and_cleans() {
    let script = "for n in $(seq 40); do g++ -c -DN=$n noise.cpp; done";
    let sandbox = Sandbox::scripted(script).with_empty_cache("own");
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..150_000).map(|_| random.alphanumeric()).collect();
    sandbox.write("noise.cpp", &format!("const char* noise = \"{noise}\"; int n = N;"));
    let stored = || sandbox.ok("cache").json["bytes"]["objects"].as_u64().unwrap() >> 20;
    sandbox.ok(CPU);
    assert_eq!(stored(), 4);
    sandbox.ok("cache clean");
    assert_eq!(stored(), 0);
    assert_eq!(sandbox.ok(&format!("{CPU} --cache-size 1MiB")).counts(), (40, 0));
    assert!(stored() <= 1);
    sandbox.ok("cache clean --all");
    assert_eq!(sandbox.ok("cache").json["total_bytes"], 0);

    sandbox.write("downloads/holiday.jpg", "");
    assert!(sandbox.fails("cache clean --all --cache-dir .", 2, "bad-usage").contains("not gpuwheel's"));
    assert!(sandbox.dir.join("downloads/holiday.jpg").exists());
}

#[test]
fn two_machines_share_objects_through_redis() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let sandbox = with_kernel("");
    let server = from_conda(&["redis-server"]).unwrap().join("redis-server");
    let options = ["--bind", "127.0.0.1", "--port", &port, "--save", "", "--requirepass", "secret"];
    let redis =
        duct::cmd(server.as_std_path(), options).dir(&sandbox.dir).stdout_null().unchecked().start().unwrap();
    eventually(|| std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());
    let toolkit = Sandbox::toolkit("13.0");
    let build = |machine: &str| {
        let remote = format!("--remote-cache redis://secret@127.0.0.1:{port}");
        sandbox.run(&format!("build-wheel --arch 9.0 --toolkit {toolkit} --cache-dir .{machine} {remote}"))
    };
    let (first, second) = (build("first"), build("second"));
    redis.kill().unwrap();
    assert_eq!([first.counts(), second.counts()], [(1, 0), (1, 1)], "{}", second.stderr);
    assert_eq!(second.targets(), "sm_90");
    sandbox.ok("cache clean --cache-dir .second");
    let alone = build("second");
    assert!(alone.code == 0 && alone.stderr.contains("remote cache redis://***@"), "{}", alone.stderr);
    assert!(!alone.stderr.contains("secret"));
}

#[test]
fn sccache_serves_objects_under_the_static_count_or_gives_way_to_ccache() {
    let sandbox = with_kernel("--generate-dependencies-with-compile --dependency-output kernel.d");
    let args = format!("{TWO_TARGETS} --launcher sccache --env SCCACHE_DIR={}/.sccache", sandbox.dir);
    let (first, second) = (sandbox.ok(&args), sandbox.ok(&args));
    assert_eq!([first.counts(), second.counts()], [(1, 0), (1, 1)], "{}", second.stderr);
    assert!(
        second.targets() == "sm_80 sm_90" && second.stderr.contains("schedule static"),
        "{}",
        second.stderr
    );

    let sandbox = sandbox.with_own_bin();
    let real = from_conda(&["sccache"]).unwrap();
    sandbox.write_script("bin/sccache", &format!("case \"$*\" in *.cu*) echo 'sccache: cannot parse nvcc'; exit 2; esac\nexec {real}/sccache \"$@\""));
    let told = sandbox.ok(&args).stderr;
    assert!(
        told.contains("instead of sccache")
            && told.contains("cannot parse nvcc")
            && told.contains("schedule governor"),
        "{told}"
    );
}

#[test]
fn a_header_that_appears_is_noticed_however_it_is_looked_for() {
    // The library is outside the project's folder.
    let library = Sandbox::new();
    let choose = |test: &str| format!("#if {test}\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n");
    library.write("asks.h", &format!("#define HAS(name) __has_include(name)\n{}", choose("HAS(<asked.h>)")));
    library.write("deep/includes.h", "#include \"value.h\"");
    library.write("value.h", "#define VALUE 1");
    for (source, new_header) in [
        (choose("__has_include(NAME)"), "by_option.h"),
        (format!("#define CONFIG \"by_macro.h\"\n{}", choose("__has_include(CONFIG)")), "by_macro.h"),
        (choose(&format!("__has_include(\"{}/by_path.h\")", library.dir)), "by_path.h"),
        ("#include <asks.h>".to_owned(), "asked.h"),
        ("#include <deep/includes.h>".to_owned(), "deep/value.h"),
    ] {
        let sandbox = with_program(&format!("-I{} '-DNAME=<by_option.h>'", library.dir), &source);
        assert_eq!([value_of(&sandbox, CPU), value_of(&sandbox, CPU)], [(1, false), (1, true)], "{source}");
        library.write(new_header, "#define VALUE 2");
        let told = sandbox.ok(&format!("{CPU} -v")).stderr;
        assert!(told.contains(&format!("{new_header} is new")) && sandbox.read("value") == "2\n", "{told}");
    }
}

#[test]
fn every_compile_that_the_cache_does_not_spare_has_a_reason() {
    let sandbox = with_program("$FLAGS", "#include \"value.h\"");
    let reason = |header: &str, flags: &str| {
        sandbox.write("value.h", &format!("#define VALUE 1\n{header}\n"));
        let told = sandbox.ok(&format!("{CPU} -v --env FLAGS={flags}")).stderr;
        told.lines()
            .filter_map(|line| line.trim().strip_prefix("cache main.cpp "))
            .next_back()
            .unwrap_or_default()
            .to_owned()
    };
    assert_eq!(reason("", "-O0"), "is compiled, because the cache has no object of it yet");
    assert_eq!(reason("", "-O0"), "");
    assert_eq!(reason("", "-O1"), "is compiled, because these options or variables are new: -O1");
    assert!(reason("int more;", "-O1").ends_with("value.h has changed"));
    assert!(reason("", "-ftest-coverage").starts_with("cannot be cached, because `-ftest-coverage`"));
    assert!(reason("const char* time = __TIME__;", "-O1").ends_with("uses `__TIME__`"));
    sandbox.write("more.inc", "");
    assert!(reason(r#"asm(".include \"more.inc\"");"#, "-O1").ends_with("read a file with `.include`"));
    assert!(!sandbox.ok(CPU).stderr.contains("because"));
}
