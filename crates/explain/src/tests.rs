use super::*;

fn explain(log: &str) -> Explanation {
    let mut scanner = Scanner::default();
    log.lines().for_each(|line| scanner.read_line(line));
    scanner.finish()
}

const TORCH_ENDING: &str = "ninja: build stopped: subcommand failed.
Traceback (most recent call last):
  File \"cpp_extension.py\", line 1, in run
subprocess.CalledProcessError: Command '['ninja', '-v']' returned non-zero exit status 1.
RuntimeError: Error compiling objects for extension
";

#[test]
fn shows_the_first_compiler_error_and_not_the_traceback() {
    let log = format!(
        "probe.c:1:10: fatal error: aio.h: No such file or directory\nrunning build_ext\nFAILED: a.o\nnvcc -c a.cu\n\
         a.cu(3): \u{1b}[31merror\u{1b}[0m: identifier \"x\" is undefined\n    x = 1;\n    ^\n\n\
         FAILED: b.o\nb.cu(9): error: another\n{TORCH_ENDING}"
    );
    let explanation = explain(&log);
    assert_eq!(
        explanation.evidence,
        ["a.cu(3): error: identifier \"x\" is undefined", "    x = 1;", "    ^"]
    );
    assert_eq!(explanation.cause, None);
}

#[test]
fn names_the_cause_and_what_is_missing() {
    let cmake = "CMake Error at CMakeLists.txt:9 (target_link_libraries):\n  Target \"a\" links to:\n\n    CUDA::cufft\n\n  but the target was not found.";
    for (error, cause, missing) in [
        ("g++: fatal error: Killed signal terminated program cc1plus", Cause::OutOfMemory, None),
        ("nvcc error   : 'cicc' died due to signal 9 (Kill signal)", Cause::OutOfMemory, None),
        ("Killed", Cause::OutOfMemory, None),
        (
            "nvcc error   : 'ptxas' died due to signal 11 (Invalid memory reference)",
            Cause::CompilerCrash,
            None,
        ),
        (
            "a.cu:1:10: fatal error: curand_kernel.h: No such file or directory",
            Cause::MissingHeader,
            Some("curand_kernel.h"),
        ),
        (
            "/usr/bin/ld: cannot find -lcublas: No such file or directory",
            Cause::MissingLibrary,
            Some("cublas"),
        ),
        ("/usr/bin/ld: cannot find -lcublas", Cause::MissingLibrary, Some("cublas")),
        (cmake, Cause::MissingLibrary, Some("cufft")),
        ("nvcc fatal   : Unsupported gpu architecture 'compute_70'", Cause::UnsupportedArch, None),
        ("ModuleNotFoundError: No module named 'torch'", Cause::BuildIsolation, Some("torch")),
    ] {
        let explanation = explain(&format!("{error}\n{TORCH_ENDING}"));
        assert_eq!((explanation.cause, explanation.missing.as_deref()), (Some(cause), missing), "{error}");
    }
}

#[test]
fn without_a_compiler_error_it_shows_the_exception_or_the_end() {
    assert_eq!(explain("Traceback:\n  File x\nValueError: no luck\n").evidence, ["ValueError: no luck"]);
    assert_eq!(explain(&"noise\n".repeat(50)).evidence.len(), EVIDENCE_LINES);
}

#[test]
fn any_log_gives_short_evidence() {
    let pieces = [
        ": error:",
        "\n",
        " ",
        "\u{1b}",
        "[1m",
        "é",
        "\r",
        "FAILED: ",
        "cannot find -l",
        "Error",
        &"x".repeat(799),
    ];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..2000 {
        let log: String = (0..random.usize(..40)).map(|_| random.choice(pieces).unwrap()).collect();
        let evidence = explain(&log).evidence;
        assert!(evidence.len() <= EVIDENCE_LINES + 1);
        assert!(evidence.iter().all(|line| line.len() <= LONGEST_SHOWN + 4 && !line.contains('\u{1b}')));
    }
}
