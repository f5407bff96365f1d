//! Real wheels, from awkward folders.

use serde_json::json;

use crate::machine::Machine;

#[test]
fn builds_a_cuda_wheel_that_imports_for_a_user_with_a_space_and_other_letters_in_their_name() {
    let mut machine = Machine::ready("José 张三");
    machine.add_kernel();
    // The stand-in reads MinGW's headers, where the real cl reads only from folders that variables name.
    machine.set(
        "EXTERNAL_INCLUDE",
        machine.kit.gcc.ancestors().nth(2).unwrap().join(r"x86_64-w64-mingw32\include"),
    );
    let build = "build-wheel --accelerator cuda13.2 --arch 8.6;9.0+PTX";
    let built = machine.ok(build);
    assert!(built.text("/wheels/0/path").ends_with(r"my project\dist\demo-1.0-cp311-cp311-win_amd64.whl"));
    assert!(
        built.stderr.contains("(provisioned)") && built.stderr.contains("dropped sm_75"),
        "{}",
        built.stderr
    );
    assert_eq!(built.json["wheels"][0]["archs"], json!(["sm_80", "sm_90", "compute_90"]));
    assert_eq!((built.counts(), machine.evaluate(&built, "demo.answer").as_str()), ([2, 0, 0], "42"));
    let inspected = machine.ok(r"inspect 'dist\demo-1.0-cp311-cp311-win_amd64.whl'").json;
    assert!(
        inspected["binaries"][0]["needs"].as_array().unwrap().contains(&"python311.dll".into()),
        "{inspected}"
    );
    assert!(!machine.project.join("build").exists());

    machine.project.set_file_name("another checkout");
    machine.write_project();
    machine.add_kernel();
    assert_eq!(machine.ok(build).counts(), [2, 2, 0]);
    // Ninja notices this only if the hits told it of this checkout's header.
    machine.write(r"src\answer.h", "#define ANSWER 43\n");
    machine.write(r"src\extra.c", "int extra;\n");
    let edited = machine.ok(build);
    assert_eq!((edited.counts(), machine.evaluate(&edited, "demo.answer").as_str()), ([3, 0, 0], "43"));
}

#[test]
fn links_to_a_library_whose_package_has_no_import_library() {
    let mut machine = Machine::ready("user");
    machine.set("CUDA_PATH", machine.kit.real_cuda());
    machine.set("DEMO_LIBRARIES", "curand");
    machine.write(r"src\random.c", "#if 0\n#include <curand.h>\n#endif\nint curandGetVersion(int*);\nint version(int* it) { return curandGetVersion(it); }\n");
    let built = machine.ok("build-wheel --arch 9.0");
    assert!(
        built.stderr.contains("has no kernels of its own, and calls curand64_10.dll"),
        "{}",
        built.stderr
    );
    assert!(built.stderr.contains("requires nvidia-curand>=10,<11"), "{}", built.stderr);

    let repaired = machine.ok("build-wheel --arch 9.0 --repair --reproducible");
    assert!(repaired.stderr.contains("requires nvidia-curand>=10,<11"), "{}", repaired.stderr);
    let layers = machine.ok("plan --arch 9.0").json["view"]["cuda"]["layers"].take();
    let mut folders =
        layers.as_array().unwrap().iter().filter_map(|it| it["dlls"].as_str()?.split_once(r"\nvidia\"));
    // As if pip had installed that requirement too.
    let (with_curand, _) = folders.rfind(|(site, _)| site.ends_with("curand")).unwrap();
    assert_eq!(machine.evaluate_beside(with_curand, &repaired, "demo.answer"), "42");
}

#[test]
fn a_command_of_several_lines_stops_at_the_first_that_fails() {
    let machine = Machine::ready("user");
    let wheel = machine.ok("build-wheel --accelerator cpu").text("/wheels/0/path").to_owned();
    machine.write("fine.bat", "@exit /b 0\r\n");
    let fine = format!("\"{}\"", machine.project.join("fine.bat"));
    let test = |first_lines: &str| {
        let command = format!("{first_lines}\necho reached> \"{}\"", machine.project.join("last"));
        machine.write("gpuwheel.toml", &format!("[test]\ncommand = '''\n{command}\n'''\n"));
        format!("test '{wheel}'")
    };
    for first_lines in ["python -c \"raise SystemExit(3)\"".to_owned(), format!("{fine}\npython -c 1/0")] {
        machine.fails(&test(&first_lines), 1, "test-failed");
        assert!(!machine.project.join("last").exists(), "{first_lines}");
    }
    machine.ok(&test(&fine));
    assert!(machine.project.join("last").exists());
}

#[test]
fn a_deep_project_is_built_with_no_path_over_260_characters() {
    let mut machine = Machine::ready("user");
    machine.project.extend(["a folder with a very long name indeed, as people give"; 3]);
    machine.write_project();
    assert!(machine.project.as_str().len() > 200);
    let built = machine.ok("build-wheel --accelerator cpu");
    assert_eq!(machine.evaluate(&built, "demo.answer"), "42");
    let calls = [machine.calls_of("cl"), machine.calls_of("link")].concat();
    assert!(calls.len() >= 2 && calls.concat().iter().all(|word| word.len() < 260), "{calls:?}");
}

#[test]
fn an_sdist_with_a_symbolic_link_builds_and_leaves_nothing_behind() {
    let machine = Machine::ready("user");
    let pack = "import os, tarfile\n\
                os.replace('src/answer.h', 'real.h')\n\
                link = tarfile.TarInfo('demo-1.0/src/answer.h')\n\
                link.type, link.linkname = tarfile.SYMTYPE, '../real.h'\n\
                with tarfile.open('../demo-1.0.tar.gz', 'w:gz') as sdist: sdist.addfile(link); sdist.add('.', 'demo-1.0')";
    machine.output(&machine.kit.python, &["-c", pack]);
    assert_eq!(machine.ok(r"build-wheel '..\demo-1.0.tar.gz'").counts(), [1, 0, 0]);
    let sizes = machine.ok("cache").json;
    let work = gpuwheel_host::children(machine.project.with_file_name(r"Local\gpuwheel\work"));
    assert!(
        sizes["bytes"]["objects"].as_u64().unwrap() > 0 && work.iter().all(|it| it.is_file()),
        "{sizes} {work:?}"
    );
    machine.ok("cache clean --all");
    assert_eq!(machine.ok("cache").json["total_bytes"], 0);
}

#[test]
fn cmake_takes_the_launchers_for_msvc_and_nvcc_and_its_targets_are_narrowed() {
    let mut machine = Machine::ready("user");
    machine.add_kernel();
    machine.set("CUDA_PATH", machine.kit.real_cuda());
    let backend =
        "[build-system]\nrequires = ['scikit-build-core']\nbuild-backend = 'scikit_build_core.build'\n";
    machine.write("pyproject.toml", &format!("{backend}[project]\nname = 'demo'\nversion = '1.0'\n"));
    // A debug build of CMake's probes would need the Windows SDK's rc and mt, which have no stand-ins.
    let lists = "cmake_minimum_required(VERSION 3.24)
                 set(CMAKE_TRY_COMPILE_CONFIGURATION Release)
                 project(demo LANGUAGES C CUDA)
                 find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
                 python_add_library(demo MODULE src/module.c src/kernel.cu WITH_SOABI)
                 set_target_properties(demo PROPERTIES CUDA_ARCHITECTURES \"75;80;90\")
                 install(TARGETS demo DESTINATION .)\n";
    machine.write("CMakeLists.txt", lists);
    let built = machine.ok("build-wheel --arch 8.6");
    let log = built.log();
    assert!(
        log.contains("C compiler identification is MSVC 19.44")
            && log.contains("identification is NVIDIA 13.2"),
        "{log}"
    );
    assert_eq!((built.counts(), &built.json["wheels"][0]["archs"]), ([2, 0, 0], &json!(["sm_80"])));
    assert_eq!(machine.evaluate(&built, "demo.answer"), "42");
}
