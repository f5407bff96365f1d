//! A wheel that is handed over loads, and says what it needs.

use gpuwheel_devkit::from_conda;

use crate::{
    modules::{COMPILE, CPU},
    support::{NVCC, Sandbox},
};

const ONE: &str = "#define VALUE 1\n";
const HELPER: &str = "int helper(void);\n#define VALUE helper()\n";

/// The wheel that a build's checks refused.
fn rejected(told: &str) -> &str {
    told.split_once("the rejected wheel is at ").unwrap().1.lines().next().unwrap()
}

/// Packs the project's files with no check, as another tool would.
fn packed_elsewhere(sandbox: &Sandbox) -> String {
    sandbox.sh("mkdir -p tools plain && ln -sf \"$(command -v python3)\" tools/python
                PATH=$PWD/tools:$PATH python3 -c 'import backend; backend.build_wheel(\"plain\")'");
    // This gives it a RECORD.
    sandbox.ok(&format!("rename {} --out packed --local x", sandbox.sh("ls plain/*.whl"))).wheel().to_string()
}

#[test]
fn a_symbol_that_nothing_defines_is_found_by_loading_and_by_reading() {
    let sandbox = Sandbox::scripted_module(COMPILE, HELPER);
    assert!(sandbox.fails(CPU, 5, "undefined-symbol").contains("uses helper, which nothing defines"));
    assert!(!sandbox.dir.join("dist").exists());
    let wheel = packed_elsewhere(&sandbox);
    for task in [format!("verify {wheel} --no-kernels"), format!("repair {wheel} --out repaired")] {
        assert!(sandbox.fails(&task, 5, "undefined-symbol").contains("helper"));
    }
}

#[test]
fn reading_knows_what_python_the_system_and_the_wheel_define() {
    let script =
        format!("gcc -shared -fPIC helper.c -o demo/libhelper.so\n{COMPILE} -Ldemo -lhelper $SEARCH");
    let sandbox = Sandbox::scripted_module(
        &script,
        "#include <math.h>\nint helper(void);\n#define VALUE (long)cbrt(helper())\n",
    );
    sandbox.write("helper.c", "int helper(void) { return 8; }");
    let wheel = packed_elsewhere(&sandbox);
    assert!(
        sandbox
            .fails(&format!("verify {wheel} --no-kernels"), 5, "missing-library")
            .contains("none of its search paths")
    );
    sandbox.fails(CPU, 5, "missing-library");
    let sandbox = sandbox.with("SEARCH", "-Wl,-rpath,$ORIGIN");
    let built = sandbox.ok(CPU);
    assert_eq!(sandbox.value_in(&built), "2");
    sandbox.ok(&format!("verify {} --no-kernels", built.wheel()));
}

#[test]
fn a_package_may_load_a_library_before_its_module() {
    let script = format!("gcc -shared -fPIC helper.c -o demo/libhelper.so\n{COMPILE}");
    let sandbox = Sandbox::scripted_module(&script, HELPER);
    sandbox.write("helper.c", "int helper(void) { return 8; }");
    sandbox.write(
        "demo/__init__.py",
        "import ctypes\nctypes.CDLL(__path__[0] + '/libhelper.so', ctypes.RTLD_GLOBAL)\n",
    );
    assert_eq!(sandbox.value_in(&sandbox.ok(CPU)), "8");
}

#[test]
fn a_bridge_to_torch_may_get_its_symbols_later_if_its_code_shares_them() {
    let header = "int aoti_torch_device_type_cpu(void);\n#define VALUE aoti_torch_device_type_cpu()\n";
    let sandbox = Sandbox::scripted_module(COMPILE, header);
    sandbox.fails(CPU, 5, "undefined-symbol");
    sandbox.write("value.h", &format!("{header}const char* name_from_cython = \"RTLD_GLOBAL\";"));
    let built = sandbox.ok(CPU);
    let told = sandbox.ok(&format!("verify {} --no-kernels", built.wheel())).stderr;
    assert!(told.contains("uses aoti_torch_device_type_cpu"), "{told}");
}

#[test]
fn device_code_that_was_never_linked_is_named_as_the_cause() {
    let sandbox = Sandbox::scripted(
        "nvcc -dc -Xcompiler -fPIC kernel.cu\ng++ -shared kernel.o -o libkernel.so -lcudart_static",
    );
    let told = sandbox.fails("build-wheel --arch 9.0", 5, "undefined-symbol");
    assert!(told.contains("never linked") && told.contains("CUDA_RESOLVE_DEVICE_SYMBOLS"), "{told}");
}

#[test]
fn an_empty_or_misnamed_module_fails() {
    let sandbox = Sandbox::scripted_module("", ONE);
    for (script, fault) in [
        (": > demo/m.abi3.so", "is empty"),
        ("echo text > demo/m.abi3.so", "is no binary"),
        ("gcc -shared -x c /dev/null -o demo/m.abi3.so", "exports nothing"),
        (
            "echo 'void PyInit_other(void) {}' | gcc -shared -x c - -o demo/m.abi3.so",
            "defines the module other",
        ),
    ] {
        sandbox.write("build.sh", script);
        assert!(sandbox.fails(CPU, 5, "import-failed").contains(fault), "{script}");
        sandbox.fails(&format!("verify {} --no-kernels", packed_elsewhere(&sandbox)), 5, "import-failed");
    }
}

#[test]
fn a_module_that_fails_as_it_starts_is_refused_unless_it_only_lacks_a_gpu_or_a_dependency() {
    let sandbox = Sandbox::scripted_module(COMPILE, ONE);
    let at_start = |code: &str| sandbox.write("value.h", &format!("{ONE}#define AT_START {code}\n"));
    at_start("*(volatile int*)0 = 1");
    assert!(sandbox.fails(CPU, 5, "import-failed").contains("SIGSEGV"));
    at_start("return PyErr_Format(PyExc_RuntimeError, \"bad table\")");
    assert!(sandbox.fails(CPU, 5, "import-failed").contains("bad table"));
    at_start("if (!PyImport_ImportModule(\"demo.left_out\")) return NULL");
    assert!(sandbox.fails(CPU, 5, "import-failed").contains("demo.left_out"));
    at_start("if (!PyImport_ImportModule(\"some_dependency\")) return NULL");
    assert!(sandbox.ok(CPU).stderr.contains("some_dependency"));
    at_start("return PyErr_Format(PyExc_RuntimeError, \"no CUDA-capable device is detected\")");
    let built = sandbox.ok(CPU);
    // `test` then has nothing to show for itself.
    assert!(
        sandbox.fails(&format!("test {}", built.wheel()), 1, "test-failed").contains("nothing was imported")
    );
}

#[test]
fn a_library_that_only_the_linker_finds_fails_unless_it_is_left_to_the_users() {
    let script =
        format!("mkdir -p far\ngcc -shared -fPIC helper.c -o far/libhelper.so\n{COMPILE} -Lfar -lhelper");
    let sandbox = Sandbox::scripted_module(&script, HELPER);
    sandbox.write("helper.c", "int helper(void) { return 8; }");
    let told = sandbox.fails(CPU, 5, "missing-library");
    assert!(
        told.contains("libhelper.so, which the loader does not find") && rejected(&told).ends_with(".whl"),
        "{told}"
    );
    let built = sandbox.ok(&format!("{CPU} --exclude 'libh*'"));
    let repaired = sandbox.ok(&format!("repair {} --exclude 'libh*' --out repaired", built.wheel()));
    assert_eq!(repaired.json["excluded"], serde_json::json!(["libhelper.so"]));
    assert!(repaired.stderr.contains("excluded libhelper.so"), "{}", repaired.stderr);
}

#[test]
fn the_drivers_stub_stands_in_for_the_driver_and_hides_no_fault() {
    let header = "int cuInit(unsigned); int helper(void);\n#define VALUE (cuInit(0) + MORE)\n";
    let sandbox = Sandbox::scripted_module(&format!("{COMPILE} -DMORE=$MORE -lcuda"), header);
    let built = sandbox.ok("build-wheel --arch 9.0 --no-kernels --env MORE=0");
    assert!(!built.stderr.contains("only checked by reading"), "{}", built.stderr);
    assert!(sandbox.ok(&format!("test {}", built.wheel())).stderr.contains("imported demo.m"));
    sandbox.fails("build-wheel --arch 9.0 --no-kernels --env 'MORE=helper()'", 5, "undefined-symbol");
}

#[test]
fn a_wheel_without_a_module_is_tested_by_importing_its_package() {
    let sandbox = Sandbox::scripted("");
    let wheel = sandbox.ok(CPU).wheel().to_owned();
    assert!(sandbox.fails(&format!("test {wheel}"), 1, "test-failed").contains("nothing was imported"));
    sandbox.write("demo/__init__.py", "");
    assert!(sandbox.ok(&format!("test {}", sandbox.ok(CPU).wheel())).stderr.contains("imported demo"));
}

#[test]
fn a_libstdcxx_newer_than_the_pythons_is_refused_and_its_remedy_works() {
    let python = from_conda(&["python=3.10", "libstdcxx-ng=11"]).unwrap().join("python");
    let sandbox = Sandbox::scripted_module(&format!("g++ -c -fPIC wait.cpp\n{COMPILE} wait.o -lstdc++"), ONE);
    sandbox.write(
        "wait.cpp",
        "#include <condition_variable>\nvoid wait(std::condition_variable& on, std::unique_lock<std::mutex>& lock) { on.wait(lock); }",
    );
    let told = sandbox.fails(&format!("{CPU} --python {python}"), 5, "import-failed");
    assert!(told.contains("needs GLIBCXX_3.4.30") && told.contains("--manylinux 2_28"), "{told}");
    sandbox.ok(&format!("{CPU} --python {python} --manylinux 2_28"));
}

#[test]
fn a_wheel_that_links_a_fetched_toolkit_works_once_it_is_installed() {
    let header = "int cudaRuntimeGetVersion(int*);\n#define VALUE ({ int version = 0; cudaRuntimeGetVersion(&version); version / 1000; })\n";
    let sandbox = Sandbox::scripted_module(
        &format!("{COMPILE} -lcudart -Wl,-rpath,\"$CUDA_HOME/lib64\"\n{NVCC}"),
        header,
    );
    let built = sandbox.ok("build-wheel --arch 9.0");
    assert!(built.wheel().as_str().ends_with("-linux_x86_64.whl"));
    assert!(sandbox.requirements_of(built.wheel())[0].starts_with("nvidia-cuda-runtime"));
    let inspected = sandbox.ok(&format!("inspect {}", built.wheel())).json;
    assert_eq!(inspected["binaries"][0]["search_paths"], serde_json::json!(["$ORIGIN/../nvidia/cu13/lib"]));
    sandbox.ok(&format!(
        "test {} --command \"python -c 'import demo.m; assert demo.m.value() == 13'\"",
        built.wheel()
    ));
}

#[test]
fn repair_refuses_a_wheel_that_was_changed_after_it_was_packed() {
    let sandbox = Sandbox::scripted_module(COMPILE, ONE);
    let wheel = sandbox.ok(CPU).wheel().to_owned();
    sandbox.sh(&format!(
        "python3 -c \"import zipfile; zipfile.ZipFile('{wheel}', 'a').writestr('demo/added.py', '')\""
    ));
    assert!(sandbox.fails(&format!("repair {wheel} --out repaired"), 5, "wrong-record").contains("added.py"));
    assert!(!sandbox.dir.join("repaired").exists());
}

#[test]
fn code_for_this_cpu_gets_no_manylinux_tag() {
    let sandbox = Sandbox::scripted_module(&format!("{COMPILE} -march=native $DEBUG"), ONE);
    let repaired = |wheel: &str| sandbox.ok(&format!("repair {wheel} --out repaired")).wheel().to_owned();
    let built = sandbox.ok(&format!("{CPU} --repair"));
    assert!(
        built.wheel().as_str().ends_with("-linux_x86_64.whl")
            && built.stderr.contains("m.c is compiled with -march=native")
    );
    assert!(sandbox.fails(&format!("{CPU} --manylinux 2_28"), 5, "wrong-tag").contains("-march=native"));
    // Later, the bill of materials tells, and for another tool's wheel the debug information.
    assert!(repaired(sandbox.ok(CPU).wheel().as_str()).as_str().ends_with("-linux_x86_64.whl"));
    sandbox.write("build.sh", &format!("{COMPILE} -march=native -g"));
    assert!(repaired(&packed_elsewhere(&sandbox)).as_str().ends_with("-linux_x86_64.whl"));
    sandbox.write("build.sh", &format!("{COMPILE} -mtune=native -g"));
    assert!(repaired(&packed_elsewhere(&sandbox)).as_str().contains("manylinux"));
}
