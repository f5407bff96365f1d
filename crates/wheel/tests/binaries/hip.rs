//! Tests for reading AMD's device code.

use gpuwheel_model::text;

use crate::{
    inspect_binary, inspect_wheel, inspection_error,
    offload_samples::{
        ZLIB, ZSTD, bundle, code_object, compressed_bundle, elf_library, kpack, kpack_reference, spirv,
    },
    runnable_archs,
    samples::{PE_X64, pe},
};

#[test]
fn reads_bundles_of_every_format_in_one_section() {
    let with_kernel = code_object(0, "add.kd");
    let without_kernel = code_object(0, "variable");
    let bitcode = b"BC\xc0\xde.kd\0";
    let mut bundles =
        vec![bundle(&[("gfx90a:xnack-", &with_kernel), ("gfx906", &without_kernel), ("gfx908", bitcode)])];
    for (version, method, target) in [
        (1, ZLIB, "gfx942:sramecc+:xnack-"),
        (1, ZSTD, "gfx950"),
        (2, ZLIB, "gfx1030"),
        (2, ZSTD, "gfx1100"),
        (3, ZLIB, "gfx1201"),
        (3, ZSTD, "gfx11-generic"),
    ] {
        bundles.push(compressed_bundle(version, method, &bundle(&[(target, &with_kernel)])));
    }
    bundles.push(bundle(&[("amdgcnspirv", &spirv(&["add"]))]));

    let padding = [0; 9000];
    for section in [bundles.concat(), bundles.join(&padding[..])] {
        for file in
            [elf_library(&[(".hip_fatbin", &section)]), pe(PE_X64, &[(".hip_fat", &section)], &[], &[])]
        {
            let binary = inspect_binary("a", &file);
            assert_eq!(
                runnable_archs(&binary),
                "gfx90a:xnack- gfx942:sramecc+:xnack- gfx950 gfx1030 gfx1100 gfx1201 gfx11-generic amdgcnspirv"
            );
            assert_eq!(text::join(binary.archs.difference(&binary.runnable_archs), " "), "gfx906 gfx908");
        }
    }
}

#[test]
fn a_kernel_is_found_on_the_border_between_two_chunks_of_a_code_object() {
    // A code object is searched 64 KiB at a time. These lengths move `.kd` across the end of the first chunk.
    for name_length in 65_460..65_475 {
        let object = code_object(0x36, &format!("{}.kd", "k".repeat(name_length)));
        assert_eq!(runnable_archs(&inspect_binary("a.hsaco", &object)), "gfx1030", "{name_length}");
    }
}

#[test]
fn reads_code_objects_and_bundles_that_are_files_of_their_own() {
    let bundle_file = compressed_bundle(3, ZSTD, &bundle(&[("gfx942", &code_object(0, "k.kd"))]));
    let wheel = inspect_wheel(&[
        ("a.hsaco", &code_object(0xe3f, "k.kd")),
        ("b.co", &code_object(0x153, "k.kd")),
        ("c.co", &bundle_file),
        ("from_the_future.co", &code_object(0xfe, "k.kd")),
        ("notes.txt", b"CCOB is a magic number"),
    ]);

    let archs: Vec<String> = wheel.binaries.iter().map(runnable_archs).collect();
    assert_eq!(archs, ["gfx90a:sramecc+:xnack-", "gfx10-3-generic", "gfx942", ""]);
}

#[test]
fn reads_the_pack_paths_of_a_split_library_and_the_targets_of_a_pack() {
    let reference = kpack_reference("../.kpack/demo_@GFXARCH@.kpack");
    let library =
        elf_library(&[(".hip_fatbin", b"\0\0the end of a bundle"), (".rocm_kpack_ref", &reference)]);
    assert_eq!(inspect_binary("a.so", &library).kernel_packs, ["../.kpack/demo_@GFXARCH@.kpack"]);

    let pack = kpack(&["gfx1100", "gfx90a:xnack+"]);
    assert_eq!(runnable_archs(&inspect_binary("a.kpack", &pack)), "gfx90a:xnack+ gfx1100");
}

#[test]
fn a_damaged_bundle_or_an_unknown_format_is_an_error() {
    // Offsets in a compressed bundle of version 2.
    const VERSION: usize = 4;
    const METHOD: usize = 6;
    const UNCOMPRESSED_SIZE: usize = 12;
    const ZSTD_WINDOW_DESCRIPTOR: usize = 29;

    let uncompressed = bundle(&[("gfx90a", &code_object(0, "k.kd"))]);
    let compressed_with_byte = |offset: usize, value: u8| {
        let mut compressed = compressed_bundle(2, ZSTD, &uncompressed);
        compressed[offset] = value;
        compressed
    };
    for (section, expected) in [
        (uncompressed[..uncompressed.len() - 1].to_vec(), "cut short"),
        ([&uncompressed[..], b"and something else"].concat(), "not an offload bundle"),
        (compressed_with_byte(VERSION, 9), "unknown version 9"),
        (compressed_with_byte(METHOD, 2), "unknown method 2"),
        (compressed_with_byte(UNCOMPRESSED_SIZE + 2, 1), "unpacks to"),
        (compressed_with_byte(ZSTD_WINDOW_DESCRIPTOR, 0xa0), "takes 1"),
    ] {
        let message = inspection_error("a.so", &elf_library(&[(".hip_fatbin", &section)]));
        assert!(message.contains(expected), "{message}");
    }
}
