//! Tests of which cells a `[matrix]` table gives, and of their names.

use super::*;

/// Lists the cells of a `[matrix]` table as `OS:BUILD_NAME` words.
fn build_names(table: &str, naming: NamingConvention) -> Result<String> {
    let cells = cells(&toml::from_str(table).unwrap(), &Request::default())?;
    Ok(text::join(cells.iter().map(|cell| format!("{}:{}", cell.os, cell.build_name(naming))), " "))
}

#[test]
fn impossible_cells_are_dropped_and_the_rest_are_named_and_ordered_as_in_test_infra() {
    let table = "os = 'linux, linux-aarch64, windows-arm64, macos-arm64'\npython = ['3.10', '3.13t']\naccelerator = ['xpu', 'cu126', 'cpu']";
    assert_eq!(
        build_names(table, NamingConvention::TestInfra).unwrap(),
        "linux:manywheel-py3_10-cpu linux:manywheel-py3_10-cuda12_6 linux:manywheel-py3_10-xpu \
         linux:manywheel-py3_13t-cpu linux:manywheel-py3_13t-cuda12_6 linux:manywheel-py3_13t-xpu \
         linux-aarch64:wheel-py3_10-cpu-aarch64 linux-aarch64:wheel-py3_10-cuda-aarch6412_6-aarch64 \
         linux-aarch64:wheel-py3_13t-cpu-aarch64 linux-aarch64:wheel-py3_13t-cuda-aarch6412_6-aarch64 \
         windows-arm64:wheel-py3_13t-cpu macos-arm64:wheel-py3_10-cpu macos-arm64:wheel-py3_13t-cpu"
    );
}

#[test]
fn archive_names_have_no_python_and_depend_on_the_naming() {
    let table = "os = ['linux', 'linux-aarch64', 'windows']\npython = ['3.12', '3.13']\naccelerator = ['cuda13.0', 'xpu']
        package-type = ['wheel', 'libtorch']\nlibtorch-config = ['release', 'debug']\nexclude = [{ os = 'linux, windows', package-type = 'wheel' }, { python = '3.13' }]";
    assert_eq!(
        build_names(table, NamingConvention::Pytorch).unwrap(),
        "linux:libtorch-cuda13_0-shared-with-deps-release linux-aarch64:manywheel-py3_12-cuda-aarch64-13_0 \
         windows:libtorch-cuda13_0-shared-with-deps-release windows:libtorch-cuda13_0-shared-with-deps-debug"
    );
    assert!(
        build_names(table, NamingConvention::TestInfra)
            .unwrap()
            .starts_with("linux:libtorch-cuda13_0-shared-with-deps-cxx11-abi ")
    );
}

#[test]
fn an_include_rule_adds_a_cuda_version_after_cuda_is_excluded() {
    let table = "os = ['windows']\npython = ['3.11', '3.12']\naccelerator = ['cpu', 'cuda12.6']\nexclude = [{ os = 'windows', accelerator = 'cuda' }]";
    assert_eq!(
        build_names(
            &format!("{table}\ninclude = [{{ os = 'windows', accelerator = 'cuda12.9' }}]"),
            NamingConvention::TestInfra
        )
        .unwrap(),
        "windows:wheel-py3_11-cpu windows:wheel-py3_11-cuda12_9 windows:wheel-py3_12-cpu windows:wheel-py3_12-cuda12_9"
    );
}

#[test]
fn errors_say_what_is_wrong_with_the_matrix() {
    for (table, expected) in [
        (
            "os = 'macos-arm64'\naccelerator = 'cuda12.9'",
            "the matrix is empty: nothing is left of wheel on macos-arm64 for cuda12.9",
        ),
        ("exclude = [{ os = 'windos' }]", "did you mean `windows`?"),
        ("python = '3.12t'", "`3.12t` is not a Python"),
        ("accelerator = 'cuda'", "needs a vendor and its version"),
        ("include = [{ os = 'windows', accelerator = 'rocm7.2' }]", "windows rocm7.2 names no cell"),
    ] {
        let message = build_names(table, NamingConvention::TestInfra).unwrap_err().message;
        assert!(message.contains(expected), "{message}");
    }
}
