//! The commands that torch, CMake and setuptools generate for Windows.

use super::*;
use crate::launcher::response_file::{Dialect, split};

const CL: &str = r"C:\VS\bin\Hostx64\x64\cl.exe";

fn rewritten(line: &str) -> (String, Compile) {
    let mut config = LauncherConfig { os: Os::Windows, ..config("9.0", Rewrite::Narrow) };
    config.cxx.path = CL.into();
    let (program, args) = line.split_once(' ').unwrap();
    let args = split(args, Dialect::Msvc);
    let Rewritten { args, compile } = match program {
        "cl" => msvc::rewrite(args, &config),
        _ => nvcc::rewrite(args, &config, config.cuda.as_ref().unwrap(), r"C:\view\bin".into(), &[]),
    };
    (args.join("|"), compile.unwrap_or_default())
}

fn files(compile: &Compile) -> [&str; 2] {
    [&compile.source, &compile.output].map(|path| path.as_ref().map_or("", |it| it.as_str()))
}

#[test]
fn torchs_hard_coded_cl_gets_the_standard_that_torch_needs() {
    let (args, compile) = rewritten(
        r#"cl /showIncludes /O2 /MD "-IC:\my env\torch\include" /EHsc -c "C:\my proj\ops.cpp" /Fo"C:\my proj\b\ops.obj" /std:c++17 -DNAME=_ops"#,
    );
    let expected = r"/showIncludes|/O2|/MD|-IC:\my env\torch\include|/EHsc|-c|C:\my proj\ops.cpp|/FoC:\my proj\b\ops.obj|/std:c++20|-DNAME=_ops";
    assert_eq!(
        (args.as_str(), files(&compile)),
        (expected, [r"C:\my proj\ops.cpp", r"C:\my proj\b\ops.obj"])
    );
}

#[test]
fn torchs_nvcc_is_narrowed_and_given_the_real_cl() {
    let (args, compile) = rewritten(&format!(
        r#"nvcc -MD -MF "C:\my proj\k.obj".d -std=c++17 -Xcompiler /MD -Xcompiler /Zc:preprocessor --use-local-env "-IC:\my env\torch\include" -c "C:\my proj\k.cu" -o "C:\my proj\k.obj" {} --threads 4"#,
        gencodes("sm_80 sm_90 sm_100")
    ));
    let expected = r"-MD|-MF|C:\my proj\k.obj.d|-std=c++20|-Xcompiler|/MD|-Xcompiler|/Zc:preprocessor|--use-local-env|-IC:\my env\torch\include|-c|C:\my proj\k.cu|-o|C:\my proj\k.obj|-gencode=arch=compute_90,code=sm_90";
    assert_eq!(
        (args, files(&compile)),
        (format!("-ccbin|{CL}|{expected}"), [r"C:\my proj\k.cu", r"C:\my proj\k.obj"])
    );
}

#[test]
fn cmakes_nvcc_keeps_its_quoted_host_flags() {
    let (args, compile) = rewritten(
        r#"nvcc -forward-unknown-to-host-compiler -ccbin=C:\view\bin\cl.exe -isystem "C:\my env" -Xcompiler="-O2 -Zi" "--generate-code=arch=compute_80,code=[sm_80]" "--generate-code=arch=compute_90,code=[compute_90,sm_90]" -x cu -c "C:\my proj\k.cu" -o CMakeFiles\k.dir\k.cu.obj -Xcompiler=-FdCMakeFiles\k.dir\,-FS"#,
    );
    let expected = r"--use-local-env|-forward-unknown-to-host-compiler|-isystem|C:\my env|-Xcompiler=-O2 -Z7|-x|cu|-c|C:\my proj\k.cu|-o|CMakeFiles\k.dir\k.cu.obj|-Xcompiler=-FdCMakeFiles\k.dir\,-FS|-Xcompiler=/Zc:preprocessor|-gencode=arch=compute_90,code=sm_90";
    assert_eq!((args, compile.changes.len()), (format!("-ccbin|{CL}|{expected}"), 3));
}

#[test]
fn cls_source_and_object_are_found_in_each_spelling() {
    for (line, expected) in [
        (r"cl /c /nologo /Tcsrc/m.c /Fobuild\src\m.obj", ["src/m.c", r"build\src\m.obj"]),
        (
            r"cl /TP -external:I x.c /I y.c /FoCMakeFiles\m.dir\ /FdCMakeFiles\m.dir\ /FS -c src\M.CPP",
            [r"src\M.CPP", r"CMakeFiles\m.dir\M.obj"],
        ),
        (r"cl /c /Tp m.inc /Fo: out", ["m.inc", "out.obj"]),
        ("cl a.obj /Fea.exe /link b.c", ["", "a.exe"]),
        ("cl /E a.c", ["", ""]),
        ("cl /?", ["", ""]),
    ] {
        let (args, compile) = rewritten(line);
        assert_eq!((files(&compile), args), (expected, line[3..].replace(' ', "|")));
    }
}

#[test]
fn a_link_is_work_and_a_question_to_the_linker_is_not() {
    let link = |line| msvc::link(&split(line, Dialect::Msvc));
    assert_eq!(files(&link(r#"/nologo a.obj "/OUT:my dir\a.pyd" /DLL"#).unwrap()), ["", r"my dir\a.pyd"]);
    assert!(link("@objects.rsp").is_some() && link("/logo --version").is_none());
}

#[test]
fn response_files_are_opened_in_either_encoding() {
    let dir = tempfile::tempdir().unwrap();
    let write = |content: &[u8]| {
        fs_err::write(dir.path().join("a.rsp"), content).unwrap();
        format!("\"{}\"", dir.path().join("a.rsp").display())
    };
    let wide: Vec<_> = "\u{feff}/c \"C:\\José\\a b.cpp\"\r\n/Zi /DX=\\\"y\\\""
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(rewritten(&format!("cl @{}", write(&wide))).0, r#"/c|C:\José\a b.cpp|/Z7|/DX="y""#);
    let options = write(format!("-I\"C:\\my env\\\\x\" {}\r\n", gencodes("sm_80 sm_90")).as_bytes());
    let args = rewritten(&format!("nvcc -c k.cu --options-file {options}")).0;
    assert!(args.contains(r"|-IC:\my env\\x|") && !args.contains("sm_80"), "{args}");
}

#[test]
fn scrambled_commands_for_cl_keep_every_word() {
    let pieces = ["/c", "/Fo", "/Fo:", "/Tc", "-I", "a.c", ".", "\\", "/link", "/", "é", "@", "/std:", "/D"];
    let mut random = fastrand::Rng::with_seed(12);
    for _ in 0..5000 {
        let words: Vec<_> = (0..random.usize(1..8))
            .map(|_| [0, 1].map(|_| random.choice(pieces).unwrap())[..random.usize(1..3)].concat())
            .collect();
        assert_eq!(rewritten(&format!("cl {}", words.join(" "))).0, words.join("|"));
    }
}
