use camino::Utf8PathBuf;
use gpuwheel_model::{Os, launcher::Rewrite};

use super::{
    depfile::{self, Wish},
    recipe::Recipe,
};
use crate::{
    launcher::{
        Compiler,
        command_line::CommandLine,
        tests::{host_config, words},
    },
    protocol::ObjectStore,
};

fn key(name: &str, root: &str, flags: &str) -> Option<String> {
    let config = host_config(if name == "cl" { Os::Windows } else { Os::Linux }, Rewrite::Narrow);
    let store = ObjectStore {
        ccache: None,
        dir: "/objects".into(),
        temporary_dir: "/tmp".into(),
        host_is_gcc: true,
        max_bytes: 1,
        remote: None,
        host_digest: "host".into(),
        device_digest: "device".into(),
        project_root: root.into(),
        project_id: "demo".into(),
    };
    let source =
        Utf8PathBuf::from(if name == "cl" { r"C:\p\a.cpp".to_owned() } else { format!("{root}/a.cu") });
    let args = words(&format!("{} {source}", flags.replace("ROOT", root)));
    let executable = Utf8PathBuf::from(format!("{root}/view/bin/{name}"));
    Some(
        Recipe::of(&Compiler { name, executable: &executable, config: &config, args }, "a.cu", &store)
            .ok()?
            .key,
    )
}

#[test]
fn places_threads_and_dependency_options_are_not_in_the_key() {
    let plain = key(
        "nvcc",
        "/one",
        "-c -O3 -IROOT/x -isystem /py311 -Xcompiler -fPIC,-IROOT/y -ffile-prefix-map=ROOT=. -o a.o",
    );
    let elsewhere = "-c -O3 -I ROOT/x -isystem=/py312 --threads 4 -Xcompiler=-fPIC,-IROOT/y -ffile-prefix-map=ROOT=. \
                     --generate-dependencies-with-compile --dependency-output ROOT/a.d -o ROOT/b.o";
    assert!(plain.is_some());
    assert_eq!(plain, key("nvcc", "/two", elsewhere));
}

#[test]
fn every_other_word_is() {
    let flags = [
        "-c",
        "-dc",
        "-c -O3",
        "-c -DA=1",
        "-c -D A=2",
        "-c -DDATA=ROOT",
        "-c -Ix",
        "-c -isystem x",
        "-c -Ix,y",
        "-c -include x.h",
        "-c -include y.h",
        "-c -Xcompiler -O3",
        "-c -Xptxas -O3",
        "-c -gencode=arch=compute_90,code=sm_90",
        "-c -Xcompiler -march=native",
        "-c -Wno-missing-profile",
        "-c -Winvalid-pch",
        "-c --fmad false",
        "-c --fmad true",
    ];
    let keys: std::collections::BTreeSet<_> =
        flags.iter().map(|flags| key("nvcc", "/one", flags).expect(flags)).collect();
    assert_eq!(keys.len(), flags.len());
    assert_ne!(key("nvcc", "/one", "-c -DDATA=ROOT"), key("nvcc", "/two", "-c -DDATA=ROOT"));
    assert_ne!(key("gcc", "/one", "-c"), key("g++", "/one", "-c"));
}

#[test]
fn commands_with_hidden_inputs_or_outputs_are_not_cached() {
    for flags in [
        "-shared -o a.so",
        "-c Cargo.toml",
        "-c --keep",
        "-c -ccbin /opt/other/g++",
        "-c -arch=native",
        "-c -Xcompiler -fPIC,--coverage",
        "-c -Xcompiler -MD",
        "-c -fprofile-use",
        "-c -gsplit-dwarf",
        "-c -Wp,-MD,a.d",
        "-c -fpch-preprocess",
        "-c -B/opt/tools",
        "-c -fsanitize-ignorelist=Cargo.toml",
        "-c @missing.rsp",
    ] {
        assert_eq!(key("nvcc", "/one", flags), None, "{flags}");
    }
    assert!(key("clang", "/one", "-c -arch arm64").is_some());
    assert_eq!(key("clang", "/one", "-c -arch arm64 -arch x86_64"), None);
}

#[test]
fn msvcs_options_are_told_apart_in_the_same_three_ways() {
    let key = |flags| key("cl", "/one", flags);
    assert_eq!(
        key(r"/c /O2 /IC:\a -external:ID:\b /Foa.obj /Fdx\ /FS"),
        key(r"-c -O2 -I C:\x /external:I E:\y /Fo: b.obj")
    );
    let flags = [
        "/c",
        "/c /MD",
        "/c /MT",
        "/c /D A=1",
        "/c /DA=2",
        "/c /Ix",
        "/c /FIx.h",
        "/c /TC",
        "/c /showIncludes",
        "/c /Z7",
    ];
    let keys: std::collections::BTreeSet<_> = flags.iter().map(|flags| key(flags).expect(flags)).collect();
    assert_eq!(keys.len(), flags.len());
    for flags in [
        "/LD",
        "/c b.cpp",
        "/c /Tpb.x",
        "/c /Zi",
        "/c /Yupch.h",
        "/c /FAs",
        "/c /analyze",
        "/c @missing.rsp",
        "/c /E",
    ] {
        assert_eq!(key(flags), None, "{flags}");
    }
}

#[test]
fn the_projects_dependency_file_is_written_as_it_asked() {
    let written = |flags: &str| {
        let mut line = CommandLine::parse(words(&format!("-c {flags}")));
        let wish = Wish::take(&mut line, "out dir/a.o".into());
        assert_eq!(line.into_words(), ["-c"]);
        wish.map(|wish| {
            (wish.path.to_string(), wish.text(&["a.c".into(), "b.h".into()]).replace(" \\\n", ""))
        })
    };
    let expected = |path: &str, text: &str| Some((path.to_owned(), text.to_owned()));
    assert_eq!(written("-MMD"), expected("out dir/a.d", "out\\ dir/a.o: a.c b.h\n"));
    assert_eq!(written("-MD -MP -MFx.d -MT t -MQ $u"), expected("x.d", "t $$u: a.c b.h\nb.h:\n"));
    assert_eq!(written("-MF x.d"), None);
}

#[test]
fn any_file_names_survive_a_dependency_file() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..1000 {
        let mut name = || {
            (0..random.usize(1..9))
                .filter_map(|_| random.choice(Vec::from_iter("ab/. #$é:".chars())))
                .collect::<String>()
                + ".h"
        };
        let files = [name(), name(), name()];
        let text = depfile::rule("a.o", files.iter().map(String::as_str)) + "b.h:\n";
        assert_eq!(depfile::read(&text).iter().map(|it| it.as_str()).collect::<Vec<_>>(), files, "{text}");
    }
    assert_eq!(depfile::read("a.o : a.cu \\\n    /x/b.h\n"), ["a.cu", "/x/b.h"]);
}
