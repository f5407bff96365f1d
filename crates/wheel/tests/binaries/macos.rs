//! Tests for reading Mach-O files and Metal code.

use gpuwheel_model::{Arch, LibraryNames, Version};

use crate::{
    code_sizes, inspect_binary, inspect_wheel, inspection_error,
    samples::{
        FAT_MAGIC, FAT_MAGIC_64, FAT_MAGIC_METAL, MAC_APPLE_GPU, MAC_ARM64, MAC_X64, SHADER, macho, metallib,
        universal,
    },
};

/// The device code that is found in a library with these sections.
fn embedded_code(sections: &[&[u8]]) -> String {
    code_sizes(&inspect_binary("a.so", &macho(MAC_ARM64, (14, 0), &[], sections)))
}

#[test]
fn reads_the_headers_of_a_thin_file() {
    let libraries = ["@rpath/liba.dylib", "/System/Library/Frameworks/Metal.framework/Versions/A/Metal"];
    let binary = inspect_binary("a.so", &macho(MAC_ARM64, (13, 3), &libraries, &[b"data"]));

    assert_eq!(binary.machines, ["arm64"]);
    assert_eq!(binary.min_os, Some(Version::new(13, 3)));
    assert_eq!(binary.linking.needed_libraries, libraries);
    assert!(binary.archs.is_empty());
}

#[test]
fn combines_the_slices_of_a_universal_file() {
    let intel_slice = macho(MAC_X64, (10, 13), &["liba.dylib"], &[]);
    let arm_slice = macho(MAC_ARM64, (11, 0), &["liba.dylib", "libb.dylib"], &[&metallib(1)]);
    for magic in [FAT_MAGIC, FAT_MAGIC_64] {
        let binary = inspect_binary("a.so", &universal(magic, &[&intel_slice, &arm_slice]));
        assert_eq!(binary.machines, ["x86_64", "arm64"]);
        assert_eq!(binary.min_os, Some(Version::new(10, 13)));
        assert_eq!(binary.linking.needed_libraries, ["liba.dylib", "libb.dylib"]);
        assert_eq!(code_sizes(&binary), "metal=128");
    }
}

#[test]
fn only_a_relative_install_name_matches_a_library_in_the_wheel() {
    let libraries =
        ["@loader_path/.dylibs/libz.dylib", "@rpath/libz.dylib", "/opt/libz.dylib", "@rpath/libc10.dylib"];
    let module = macho(MAC_ARM64, (14, 0), &libraries, &[]);
    let bundled_library = macho(MAC_ARM64, (14, 0), &[], &[]);

    let wheel = inspect_wheel(&[("demo/a.so", &module), ("demo/.dylibs/libz.dylib", &bundled_library)]);
    assert_eq!(wheel.missing_libraries(&LibraryNames::default()), ["/opt/libz.dylib"].into());
}

#[test]
fn a_metal_library_with_functions_counts_as_a_file_as_a_slice_or_in_a_section() {
    let gpu_slice = macho(MAC_APPLE_GPU, (14, 0), &[], &[]);
    for (library, expected) in [(metallib(2), "metal=128"), (metallib(0), "")] {
        assert_eq!(code_sizes(&inspect_binary("a.metallib", &library)), expected);

        for magic in [FAT_MAGIC, FAT_MAGIC_METAL] {
            let binary = inspect_binary("a.metallib", &universal(magic, &[&library, &gpu_slice]));
            assert_eq!(code_sizes(&binary), expected);
            assert!(binary.machines.is_empty());
        }

        let section = [b"MTLBuffer\0", &library[..], b"more"].concat();
        assert_eq!(embedded_code(&[&section]), expected);
    }
}

#[test]
fn embedded_source_counts_only_with_an_entry_point_and_metal_syntax() {
    assert_eq!(embedded_code(&[format!("a\0{SHADER}\0b\0").as_bytes()]), format!("metal={}", SHADER.len()));
    assert_eq!(embedded_code(&[b"using namespace metal;\0", b"[[kernel]] void f() {}"]), "metal=44");
    assert_eq!(embedded_code(&[b"__kernel void add(__global float* x) {}\0"]), "");
    assert_eq!(embedded_code(&[b"#include <metal_stdlib>\0"]), "");
    assert_eq!(embedded_code(&["MTLBuffer\0MTLBlitCommandEncoder\0".repeat(20).as_bytes()]), "");
}

#[test]
fn metal_code_is_found_on_the_border_between_two_chunks_of_a_section() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..25 {
        // A section is read one mebibyte at a time, so start the code shortly before the end of the first.
        let offset = (1 << 20) - random.usize(..100);
        let code_amid = |filler: u8, code: &[u8]| {
            let section = [&vec![filler; offset], code, &[filler; 200]].concat();
            embedded_code(&[&section])
        };

        assert_eq!(code_amid(0, SHADER.as_bytes()), format!("metal={}", SHADER.len()), "{offset}");
        assert!(code_amid(b' ', SHADER.as_bytes()).starts_with("metal="), "{offset}");
        assert_eq!(code_amid(b' ', &metallib(1)), "metal=128", "{offset}");
    }
}

#[test]
fn a_metal_source_file_counts_only_if_it_has_a_gpu_function() {
    let wheel = inspect_wheel(&[
        ("a.metal", SHADER.as_bytes()),
        ("b.metal", b"#define N 4\n"),
        ("c.h", SHADER.as_bytes()),
    ]);

    let sizes: Vec<String> = wheel.binaries.iter().map(code_sizes).collect();
    assert_eq!(sizes, [format!("metal={}", SHADER.len()), String::new()]);
    assert_eq!(wheel.archs, [Arch::Metal].into());
}

#[test]
fn a_truncated_file_is_an_error() {
    let thin_file = macho(MAC_ARM64, (14, 0), &[], &[b"data"]);
    for file in [universal(FAT_MAGIC, &[&thin_file]), thin_file, metallib(1)] {
        assert!(inspection_error("a", &file[..file.len() - 1]).contains("cut short"));
    }
}
