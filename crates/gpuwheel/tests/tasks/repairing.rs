//! Repaired wheels load away from where they were built.

use serde_json::json;

use crate::support::{NVCC, Sandbox};

/// `demo/ext.so` needs `libcodec`, which needs `libdeep`; both are outside the wheel.
const WITH_OUTSIDE_LIBRARIES: &str = "mkdir -p outside demo
    echo 'int deep(void) { return 41; }' | gcc -shared -fPIC -x c - -Wl,-soname,libdeep.so.2 -o outside/libdeep.so.2
    echo 'int deep(void); int codec(void) { return deep() + 1; }' > codec.c
    gcc -shared -fPIC codec.c outside/libdeep.so.2 -Wl,-soname,libcodec.so.1 -o outside/libcodec.so.1
    printf '#include <cuda.h>\nint codec(void); int answer(void) { return codec(); }' > ext.c
    gcc -shared -fPIC ext.c outside/libcodec.so.1 -Wl,-rpath,/nowhere/build -o demo/ext.so
    echo 'int cuInit(int); int start(void) { return cuInit(0); }' | gcc -shared -fPIC -x c - -lcuda -o demo/driver.so";
const PLAIN: &str = "dist/demo-1.0-py3-none-linux_x86_64.whl";

fn listing(sandbox: &Sandbox, wheel: &camino::Utf8Path) -> String {
    let binaries = sandbox.ok(&format!("inspect {wheel}")).json["binaries"].as_array().unwrap().clone();
    let name = |path: &str| path.split('-').next().unwrap().to_owned();
    binaries.iter().map(|it| name(it["path"].as_str().unwrap())).collect::<Vec<_>>().join(" ")
}

#[test]
fn other_libraries_are_bundled_or_excluded_and_the_driver_never_is() {
    let sandbox = Sandbox::scripted(WITH_OUTSIDE_LIBRARIES);
    let told = sandbox.fails("build-wheel --arch 9.0 --no-kernels", 5, "missing-library");
    assert!(told.contains("it needs libcodec.so.1") && told.contains("--repair"), "{told}");
    let built = sandbox.ok("build-wheel --arch 9.0 --no-kernels --exclude codec");
    assert!(built.stderr.contains("`/nowhere/build`"), "{}", built.stderr);
    let before = sandbox.sh("sha256sum dist/*");

    let told = sandbox.fails(&format!("repair {PLAIN} --out out"), 5, "missing-library");
    assert!(told.contains("--library-path") && !sandbox.dir.join("out").exists(), "{told}");
    sandbox.fails(&format!("repair {PLAIN} --out out --bundle libcuda"), 2, "bad-usage");

    let excluded = sandbox.ok(&format!("repair {PLAIN} --out excluded --exclude 'libcod*'"));
    assert_eq!(listing(&sandbox, excluded.wheel()), "demo/driver.so demo/ext.so");
    sandbox.fails(&format!("verify {}", excluded.wheel()), 5, "missing-library");
    sandbox.ok(&format!("verify {} --exclude codec", excluded.wheel()));
    sandbox.fails(&format!("repair {} --out excluded --exclude codec", excluded.wheel()), 2, "bad-usage");

    let [bundled, again] =
        ["out", "again"].map(|out| sandbox.ok(&format!("repair {PLAIN} --out {out} --library-path outside")));
    assert_eq!(bundled.json["wheels"][0]["sha256"], again.json["wheels"][0]["sha256"]);
    assert_eq!(
        listing(&sandbox, bundled.wheel()),
        "demo.libs/libcodec demo.libs/libdeep demo/driver.so demo/ext.so"
    );
    sandbox.ok(&format!("verify {}", bundled.wheel()));
    let load = "import ctypes; print(ctypes.CDLL('site/demo/ext.so').answer())";
    assert_eq!(
        sandbox.sh(&format!(
            "rm -r outside && python3 -m zipfile -e {} site && python3 -c \"{load}\"",
            bundled.wheel()
        )),
        "42"
    );
    assert_eq!(sandbox.sh("sha256sum dist/*"), before);
}

#[test]
fn a_build_can_bundle_one_of_nvidias_libraries_and_require_another() {
    let sandbox = Sandbox::scripted(&format!("{NVCC} -cudart shared -lcurand"));
    sandbox.write("kernel.cu", "#include <curand.h>\n__global__ void kernel() {}\nint version(int* it) { return curandGetVersion(it); }");
    let built = sandbox.ok("build-wheel --arch 9.0 --accelerator cuda12.6 --bundle cudart --name other");
    assert_eq!(listing(&sandbox, built.wheel()), "demo.libs/libcudart kernel.so");
    let inspected = sandbox.ok(&format!("inspect {}", built.wheel())).json;
    assert_eq!(inspected["requires"], json!(["nvidia-curand-cu12>=10,<11; sys_platform == \"linux\""]));
    assert_eq!(
        inspected["binaries"][1]["search_paths"],
        json!(["$ORIGIN/demo.libs", "$ORIGIN/nvidia/curand/lib"])
    );
}

#[test]
fn manylinux_takes_only_newer_functions_of_the_cxx_library_into_the_wheel() {
    let sandbox =
        Sandbox::scripted("nvcc -shared -std=c++20 -Xcompiler -fPIC kernel.cu modern.cpp -o kernel.so");
    sandbox.write("modern.cpp", include_str!("modern.cpp"));
    let built = sandbox.ok("build-wheel --arch 9.0 --manylinux 2_28");
    assert!(built.wheel().as_str().ends_with("-manylinux_2_28_x86_64.whl"));
    let shown = sandbox.judge("-m auditwheel show dist/*.whl");
    let tag = shown.split_once("platform tag: \"manylinux_2_").unwrap().1;
    assert!(tag[..2] <= *"28", "{shown}");
    sandbox.sh("python3 -m zipfile -e dist/*.whl site");
    let call = "import ctypes; it = ctypes.CDLL('site/kernel.so').modern; it.restype = ctypes.c_char_p; print(it().decode())";
    assert_eq!(sandbox.sh(&format!("python3 -c \"{call}\"")), "1.5 0.25 b.txt woken caught");
    // These would be the process's second.
    let symbols = sandbox.sh("nm -C --defined-only site/kernel.so");
    assert!(
        ["__cxa_throw", "std::locale::classic", "std::ios_base::Init::Init"]
            .iter()
            .all(|it| !symbols.contains(it))
    );
    sandbox.fails("plan --manylinux 2_17", 2, "bad-usage");
}

#[test]
fn the_limits_of_each_tag_are_auditwheels() {
    let sandbox = Sandbox::new();
    let policies = sandbox.judge("-c \"import importlib.resources as r; print((r.files('auditwheel') / 'policy/manylinux-policy.json').read_text())\"");
    let policies: Vec<serde_json::Value> = serde_json::from_str(&policies).unwrap();
    for machine in ["x86_64", "aarch64"] {
        let versions = |policy: &serde_json::Value| -> Vec<String> {
            let families = ["GLIBC", "GLIBCXX", "CXXABI", "GCC", "ZLIB"].into_iter();
            let numbers =
                |family| policy["symbol_versions"][machine][family].as_array().cloned().unwrap_or_default();
            families
                .flat_map(|family| {
                    numbers(family).into_iter().map(move |it| format!("{family}_{}", it.as_str().unwrap()))
                })
                .collect()
        };
        let known: Vec<_> = policies
            .iter()
            .flat_map(versions)
            .filter(|it| it.split_once('_').unwrap().1.starts_with(|c: char| c.is_ascii_digit()))
            .collect();
        for policy in policies.iter().filter(|it| !versions(it).is_empty()) {
            let (tag, allowed): (gpuwheel_model::Manylinux, _) =
                (policy["name"].as_str().unwrap().parse().unwrap(), versions(policy));
            let disputed: std::collections::BTreeSet<_> =
                known.iter().filter(|it| tag.allows(it, machine) != allowed.contains(it)).collect();
            assert!(disputed.is_empty(), "{tag} on {machine}: {disputed:?}");
        }
    }
}

#[test]
fn a_windows_wheel_is_repaired_here_with_delvewheel() {
    let (sandbox, vision) =
        (Sandbox::new(), gpuwheel_devkit::published("torchvision==0.29.2", "win_amd64").unwrap());
    sandbox.sh(&format!(
        "python3 -m zipfile -e '{vision}' site && mkdir outside && mv site/torchvision/libpng16.dll outside
         cd site && sed -i /libpng16.dll/d *.dist-info/RECORD && python3 -m zipfile -c ../{} *",
        vision.file_name().unwrap()
    ));
    let repaired =
        sandbox.ok(&format!("repair {} --out out --library-path outside", vision.file_name().unwrap()));
    assert!(repaired.stderr.contains("torchvision.libs/libpng16"), "{}", repaired.stderr);
    sandbox.ok(&format!("verify {} --no-kernels", repaired.wheel()));
}

#[test]
fn a_glibc_that_is_newer_than_auditwheel_is_named_as_the_obstacle() {
    let sandbox = Sandbox::scripted(&format!(
        "{WITH_OUTSIDE_LIBRARIES}
        echo 'GLIBC_2.99 {{ global: later; }};' > versions
        echo 'void later(void) {{}}' | gcc -shared -x c - -Wl,-soname,libm.so.6,--version-script=versions -o future
        echo 'void later(void); void call(void) {{ later(); }}' > new.c && gcc -shared -fPIC new.c future -o demo/new.so"
    ));
    // It does not load here, so the backend has to make it.
    sandbox.sh(
        r#"eval "$("$GPUWHEEL" env --arch 9.0)" && mkdir raw && python3 -c 'import backend; backend.build_wheel("raw")'"#,
    );
    sandbox.ok(&format!("rename {} --out dist --version 1.0", PLAIN.replace("dist", "raw")));
    let repair = format!("repair {PLAIN} --out out --library-path outside");
    let told = sandbox.fails(&repair, 5, "wrong-tag");
    assert!(told.contains("newer glibc") && told.contains("--manylinux 2_28"), "{told}");
    sandbox.ok(&format!("{repair} --exclude codec"));
}
