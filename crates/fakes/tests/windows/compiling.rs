//! Tests of the fake `cl`, `link` and `lib`.

use std::{thread, time::Duration};

use serde_json::Value;

use crate::machine::{FOLDER_WITH_SPACE, TestMachine, UNICODE_FOLDER};

const PYTHON_MODULE_SOURCE: &str = r#"#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "answer", "forty-two"};
PyMODINIT_FUNC PyInit_answer(void) { return PyModule_Create(&module); }
"#;

#[test]
fn setuptools_builds_a_module_that_python_can_import() {
    let mut machine = TestMachine::at_developer_prompt(UNICODE_FOLDER);
    machine.variables.insert("DISTUTILS_USE_SDK".to_owned(), "1".to_owned());
    machine.write("answer.c", PYTHON_MODULE_SOURCE);
    machine.write(
        "setup.py",
        "from setuptools import *\nsetup(ext_modules=[Extension('answer', ['answer.c'])])",
    );

    let python = &machine.kit.python;
    machine.run_ok(python, &["-X", "utf8", "setup.py", "build_ext", "--inplace"]);
    assert_eq!(machine.run_ok(python, &["-c", "import answer; print(answer.__doc__)"]), "forty-two\n");
}

#[test]
fn cl_reports_its_version_in_its_banner_and_its_macros() {
    let machine = TestMachine::at_developer_prompt(UNICODE_FOLDER);
    assert!(machine.run("cl", &[]).stderr.contains("Version 19.44.35207 for x64"));
    machine.write("version.c", "_MSC_VER _MSC_FULL_VER\n");
    assert_eq!(machine.run_ok("cl", &["/EP", "version.c"]).trim(), "1944 194435207");
}

#[test]
fn cl_reads_a_utf16_response_file_and_lists_the_included_headers() {
    let machine = TestMachine::at_developer_prompt(UNICODE_FOLDER);
    machine.write("Local Header.h", "int x = VALUE;\n");
    machine.write("a.cpp", "#include <Local Header.h>\n");
    let response_file = format!("\u{feff}/I \"{0}\" -DVALUE=1 /c a.cpp \"/Fo{0}\\é 张.obj\"", machine.dir);
    machine.write("a.rsp", response_file.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());

    let stdout = machine.run_ok("cl", &["@a.rsp", "/showIncludes", "/sourceDependencies", "a.json"]);
    let header = machine.dir.join("Local Header.h");
    assert_eq!(stdout, format!("a.cpp\nNote: including file: {header}\n"));

    let report: Value = serde_json::from_str(&machine.read("a.json")).unwrap();
    assert_eq!(report["Data"]["Includes"][0], header.as_str().to_lowercase());
    assert!(machine.dir.join("é 张.obj").metadata().unwrap().len() > 0);
}

#[test]
fn errors_have_the_text_and_exit_codes_of_the_real_tools() {
    let mut machine = TestMachine::at_developer_prompt(FOLDER_WITH_SPACE);
    machine.write("bad.c", "int f(void) { return y; }\n");
    machine.assert_fails("cl", &["/c", "bad.c"], 2, "bad.c(1): error C2065: 'y': undeclared identifier");
    assert!(!machine.dir.join("bad.obj").exists());

    machine.write(
        "a.c",
        "// fake: out-of-heap-once tried\n#include <stdio.h>\nint g(); int f() { return g(); }\n",
    );
    machine.assert_fails("cl", &["/c", "a.c"], 2, "fatal error C1060");
    machine.run_ok("cl", &["/c", "a.c"]);
    machine.assert_fails("link", &["/DLL", "a.obj"], 1120, "unresolved external symbol g");
    machine.assert_fails("link", &["a.obj", "x.lib"], 1181, "LNK1181: cannot open input file 'x.lib'");

    machine.variables.retain(|name, _| name != "INCLUDE" && name != "LIB");
    machine.assert_fails("cl", &["/c", "a.c"], 2, "C1034: stdio.h: no include path set");
    machine.assert_fails("link", &["/DLL", "a.obj"], 1104, "MSVCRT.lib");
}

#[test]
fn a_program_links_to_an_import_library_and_a_static_library_made_by_lib() {
    let machine = TestMachine::at_developer_prompt(UNICODE_FOLDER);
    machine.write("seven.c", "int seven(void) { return 7; }\n");
    machine.write("one.c", "// fake: hold-mib 8\n// fake: append-pid pids\nint one(void) { return 1; }\n");
    machine.write("main.c", "int seven(void), one(void);\nint main(void) { return seven() + one(); }\n");
    machine.write("seven.def", "LIBRARY seven.dll\nEXPORTS\nseven\n");

    machine.run_ok("cl", &["/c", "seven.c", "one.c"]);
    machine.run_ok("link", &["/DLL", "/EXPORT:seven", "seven.obj", "kernel32.lib"]);
    machine.run_ok("lib", &["/DEF:seven.def", "/OUT:seven.lib", "/MACHINE:X64"]);
    machine.run_ok("lib", &["one.obj"]);
    machine.run_ok("cl", &["main.c", "seven.lib", "one.lib"]);

    assert_eq!(machine.run(machine.dir.join("main.exe"), &[]).exit_code, 8);
    assert!(machine.read("pids").trim().parse::<u32>().is_ok());
}

#[test]
fn the_wait_while_directive_holds_a_compile_until_the_file_is_removed() {
    let machine = TestMachine::at_developer_prompt(FOLDER_WITH_SPACE);
    machine.write("gate", "");
    machine.write("a.c", "// fake: append-pid pids\n// fake: wait-while gate\n");

    thread::scope(|scope| {
        let compile = scope.spawn(|| machine.run_ok("cl", &["/c", "a.c"]));
        while !machine.dir.join("pids").exists() && !compile.is_finished() {
            thread::sleep(Duration::from_millis(20));
        }

        // Remove the file before asserting, because the scope cannot end while the compile waits.
        thread::sleep(Duration::from_secs(1));
        let has_waited = !compile.is_finished();
        fs_err::remove_file(machine.dir.join("gate")).unwrap();
        assert!(has_waited);
    });
    assert!(machine.dir.join("a.obj").exists());
}
