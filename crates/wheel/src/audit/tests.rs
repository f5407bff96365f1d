//! Tests for the audit. [`fake_wheel`] explains how the binaries are described.

use super::*;
use crate::fake_wheel::fake_wheel;

const LINUX: &str = "cp312-cp312-manylinux_2_28_x86_64";
const WINDOWS: &str = "cp312-cp312-win_amd64";
const MAC: &str = "cp312-cp312-macosx_13_0_x86_64";

/// Audits a fake wheel with `libav*` excluded.
///
/// Returns a line with the cause and message of each problem, followed by a line for each warning.
fn audit_report(tag: &str, requires: &[&str], binaries: &[&str]) -> String {
    let policy = AuditPolicy {
        exclude: &LibraryNames(vec!["libav*".into()]),
        max_size: None,
        torch: None,
        modules_were_loaded: false,
    };
    let AuditFindings { problems, warnings } = audit(&fake_wheel(tag, requires, binaries), &policy);
    assert!(problems.iter().all(|problem| problem.exit == Exit::ChecksFailed));

    let problem_lines = problems.iter().map(|problem| format!("{:?}: {problem}", problem.cause));
    text::join(problem_lines.chain(warnings), "\n")
}

#[test]
fn each_kind_of_provider_is_accepted() {
    for (tag, requires, binaries) in [
        (
            LINUX,
            &[][..],
            &["a.so libc.so.6 ld-linux-x86-64.so.2 libcuda.so.1 libavcodec.so.61 libb.so", "x/libb.so"][..],
        ),
        (LINUX, &["torch==2.9.*"], &["a.so libc10.so libgomp.so.1 libcudart.so.13 libcurand.so.10"]),
        (LINUX, &["nvidia-cufft-cu12"], &["p/a.so libcufft.so.11 >$ORIGIN/../nvidia/cufft/lib"]),
        (LINUX, &["cuda-pathfinder"], &["a.so libcutensor.so.2"]),
        (LINUX, &[], &["a.so libamdhip64.so.7 libMIOpen.so.1 libze_loader.so.1 libOpenCL.so.1"]),
        (LINUX, &["intel-sycl-rt==2025.3.1"], &["p/a.so libsycl.so.8 libimf.so >$ORIGIN/../../.."]),
        (LINUX, &["torch==2.9.*"], &["a.so libc10_xpu.so libsycl.so.8 libsvml.so"]),
        (WINDOWS, &["dpcpp-cpp-rt"], &["a.pyd sycl9.dll libmmd.dll amdhip64_7.dll"]),
        (
            LINUX,
            &["pyarrow", "libcudf-cu13"],
            &["p/a.so libarrow.so.21 libcudf.so libparquet.so.21 >$ORIGIN/../pyarrow"],
        ),
        (
            WINDOWS,
            &["cuda-toolkit[cublas]"],
            &["a.pyd KERNEL32.dll python312.dll MSVCP140.dll cublas64_13.dll B.DLL nvcuda.dll", "b.dll"],
        ),
        (
            MAC,
            &["mlx-metal"],
            &["a.so /usr/lib/libc++.1.dylib @rpath/libmlx.dylib @loader_path/libb.dylib", "libb.dylib"],
        ),
        (LINUX, &[], &["a.so", "vendored/t64.exe SOME.dll"]),
    ] {
        assert_eq!(audit_report(tag, requires, binaries), "", "{binaries:?}");
    }
}

#[test]
fn a_library_that_nothing_provides_is_a_problem() {
    for (tag, requires, binaries, missing) in [
        (LINUX, &["numpy"][..], &["a.so libfoo.so.1 >$ORIGIN"][..], "libfoo.so.1"),
        (LINUX, &[], &["a.so libgomp.so.1"], "libgomp.so.1"),
        (LINUX, &[], &["a.so libpython3.12.so.1.0"], "libpython3.12.so.1.0"),
        (LINUX, &["nvidia-cublas-cu12"], &["a.so libcublas.so.13"], "libcublas.so.13"),
        (LINUX, &["torch"], &["a.so libc10.so libnvjpeg.so.13"], "libnvjpeg.so.13"),
        (LINUX, &["torch"], &["p/a.so libc10.so libfoo.so >$ORIGIN/../torch/lib"], "libfoo.so"),
        (LINUX, &["intel-sycl-rt>=2026"], &["a.so libsycl.so.8"], "libsycl.so.8"),
        (LINUX, &["cuda-pathfinder"], &["a.so libsycl.so.8"], "libsycl.so.8"),
        (WINDOWS, &[], &["a.pyd VCRUNTIME140D.dll"], "VCRUNTIME140D.dll"),
        (MAC, &[], &["a.so /opt/homebrew/lib/libb.dylib", "libb.dylib"], "/opt/homebrew/lib/libb.dylib"),
    ] {
        let report = audit_report(tag, requires, binaries);
        assert!(
            report.starts_with(&format!("MissingLibrary: nothing provides {missing}, which")),
            "{report}"
        );
    }
}

#[test]
fn a_flaw_that_does_not_prevent_importing_is_only_a_warning() {
    for (tag, requires, binaries, expected) in [
        (
            WINDOWS,
            &[][..],
            &["a.pyd ?extra.dll"][..],
            "nothing provides extra.dll for a.pyd, but it loads without",
        ),
        (
            LINUX,
            &[],
            &["a.abi3.so libc.so.6", "libf.so.5 libq.so.0"],
            "nothing provides libq.so.0 for libf.so.5, but nothing links it",
        ),
        (LINUX, &["nvidia-cublas"], &["a.so libcublas.so.13"], "no search path leads to libcublas.so.13"),
        (
            "py3-none-manylinux2014_x86_64",
            &["cuda-pathfinder"],
            &["a.so libcublas.so.13 libstdc++.so.6@GLIBCXX_3.4.21"],
            "the wheel is tagged",
        ),
        (
            LINUX,
            &["intel-sycl-rt"],
            &["p/a.so libsycl.so.8 >$ORIGIN/../.."],
            "no search path leads to libsycl",
        ),
        (
            LINUX,
            &[],
            &["a.so libamdhip64.so.7 >/opt/rocm/lib"],
            "a.so looks for libraries in `/opt/rocm/lib`",
        ),
        (LINUX, &[], &["libamdhip64.so.7"], "libamdhip64.so.7 is a copy of ROCm's runtime"),
        (LINUX, &["torch>=2"], &["a.so libc10.so"], "the wheel works only with the torch that built it"),
        (LINUX, &[], &["a.so libc10.so"], "the wheel links torch but does not require it"),
        (
            LINUX,
            &["torch==2.9.*"],
            &["a.so libc10.so libc.so.6 >/build/lib"],
            "a.so looks for libraries in `/build/lib`",
        ),
    ] {
        let report = audit_report(tag, requires, binaries);
        assert!(report.starts_with(expected), "{report}");
    }
}

#[test]
fn a_bundled_driver_or_stub_is_detected_under_any_file_name() {
    for (tag, binary) in [
        (LINUX, "demo.libs/libcuda-0123abcd.so.580.1"),
        (LINUX, "demo/libgpu.so =libnvidia-ml.so.1"),
        (LINUX, "demo/stubs/libcublas.so"),
        (WINDOWS, "demo/NVCUDA.dll"),
        (LINUX, "demo.libs/libze_intel_gpu-0123abcd.so.1"),
    ] {
        assert!(audit_report(tag, &[], &[binary]).starts_with("BundledDriver"), "{binary}");
    }
}

#[test]
fn a_search_path_must_be_relative_to_the_binary() {
    for (tag, path) in [(LINUX, "/home/me/build"), (LINUX, "lib"), (LINUX, ""), (MAC, "/opt/lib")] {
        assert!(audit_report(tag, &[], &[&format!("a.so >{path}")]).starts_with("BadSearchPath"), "{path}");
    }
}

#[test]
fn binaries_must_match_the_python_abi_and_platform_tags() {
    for (tag, binary, expected) in [
        (LINUX, "a.so libc.so.6@GLIBC_2.28 libstdc++.so.6@GLIBCXX_3.4.24 libavutil.so@GCC_99", ""),
        (
            LINUX,
            "a.so libc.so.6@GLIBC_2.34 libstdc++.so.6@GLIBCXX_3.4.29",
            "a.so needs GLIBCXX_3.4.29, GLIBC_2.34",
        ),
        ("py3-none-linux_x86_64", "a.so libc.so.6@GLIBC_2.38", ""),
        ("py3-none-musllinux_1_2_x86_64", "a.so libc.so.6", "a.so needs glibc"),
        (LINUX, "a.so !arm64", "a.so has no x86_64 code"),
        (WINDOWS, "a.so", "a.so is for Linux"),
        (MAC, "a.so ~13.3", ""),
        (MAC, "a.so ~14.0", "a.so needs macOS 14.0"),
        ("py3-none-macosx_10_9_x86_64", "a.so ~10.15", "a.so needs macOS 10.15"),
        ("py3-none-macosx_11_0_universal2", "a.so", "a.so has no arm64 code"),
        ("py3-none-any", "a.so", "a.so runs on one"),
        (LINUX, "a.cpython-311-x86_64-linux-gnu.so", "only cp311 imports a.cpython-311-x86_64-linux-gnu.so"),
        ("cp313-cp313t-win_amd64", "a.cp313t-win_amd64.pyd", ""),
        ("cp39-abi3-win_amd64", "a.cp39-win_amd64.pyd", "only cp39 imports a.cp39-win_amd64.pyd"),
    ] {
        let report = audit_report(tag, &[], &[binary]);
        let problem = report.split_once(", but ").map_or(report.as_str(), |(_tag, problem)| problem);
        assert_eq!(problem, expected, "{tag} {binary}");
    }
}
