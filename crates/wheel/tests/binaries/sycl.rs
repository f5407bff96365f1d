//! Tests for reading Intel's device code.

use crate::{
    code_sizes, inspect_binary, inspect_wheel, inspection_error,
    offload_samples::{
        AOT_SECTION, JIT_SECTION, bundle, code_object, device_archive, elf_library, join_images, spirv,
        spirv_shader, zebin, zstd,
    },
    runnable_archs,
    samples::{PE_X64, fatbin, pe},
};

#[test]
fn images_that_the_toolchain_adds_do_not_count() {
    let service_kernel = spirv(&["_ZTSN4sycl3_V16detail23__sycl_service_kernel__16AssertInfoCopierE"]);
    let toolchain_images = join_images(&[&spirv(&[]), &service_kernel, &zstd(&spirv(&[]))]);
    let plain_functions = zebin(Some((12, 60)), "Intel_Symbol_Table_Void_Program");
    let library = elf_library(&[(JIT_SECTION, &toolchain_images), (AOT_SECTION, &plain_functions)]);
    assert_eq!(code_sizes(&inspect_binary("a.so", &library)), "");

    let project_module = spirv(&["add"]);
    for (section_name, image) in
        [(JIT_SECTION, &project_module), (JIT_SECTION, &zstd(&project_module)), ("spir64", &project_module)]
    {
        let section = join_images(&[&toolchain_images, image, &toolchain_images]);
        let binary = inspect_binary("a.so", &elf_library(&[(section_name, &section)]));
        assert_eq!(code_sizes(&binary), format!("spir64={}", image.len()));
    }
}

#[test]
fn the_device_of_ahead_of_time_code_comes_from_its_notes_or_its_name_in_an_archive() {
    let unnamed = zebin(None, "add");
    for (image, expected) in [
        (zebin(Some((12, 60)), "add"), "pvc"),
        (zebin(Some((99, 1)), "add"), "xe-99.1"),
        (
            device_archive(&[("64.12.55.8", &unnamed), ("64.tgllp.0", &unnamed), ("generic_ir", &unnamed)]),
            "dg2 tgllp",
        ),
        (device_archive(&[("64.xe2-hpg", &zebin(Some((20, 1)), "add"))]), "bmg"),
        (unnamed.clone(), "spir64_gen"),
        (b"a form that is yet to come".to_vec(), "spir64_gen"),
        (b"BC\xc0\xde, as in an object file".to_vec(), ""),
    ] {
        let is_known_device = ["pvc", "dg2 tgllp", "bmg"].contains(&expected);
        for stored_image in [zstd(&image), image] {
            let section = join_images(&[&stored_image, &stored_image]);
            let binary = inspect_binary("a.so", &elf_library(&[(AOT_SECTION, &section)]));
            assert_eq!(runnable_archs(&binary), expected);
            assert_eq!(binary.gpus.is_empty(), !is_known_device, "{expected}");
        }
    }
}

#[test]
fn reads_the_single_section_in_which_a_dll_has_the_images_of_all_targets() {
    let cpu_image = elf_library(&[(".text.add", b"code")]);
    let amd_image = bundle(&[("gfx90a", &code_object(0, "k.kd"))]);
    let intel_image = device_archive(&[("64.20.4.4", &zebin(None, "add"))]);
    let section = join_images(&[
        &spirv(&["add"]),
        &fatbin(90),
        &cpu_image,
        &intel_image,
        &amd_image,
        &zstd(&intel_image),
    ]);

    let binary = inspect_binary("a.dll", &pe(PE_X64, &[("__CLANG_", &section)], &[], &[]));
    assert_eq!(runnable_archs(&binary), "gfx90a spir64 lnl-m");
}

#[test]
fn an_image_in_a_file_of_its_own_counts_unless_it_is_a_shader() {
    let wheel = inspect_wheel(&[
        ("a.spv", &spirv(&["add"])),
        ("b.bin", &zebin(Some((30, 0)), "add")),
        ("shader.spv", &spirv_shader()),
        ("static.a", b"!<arch>\n/               0           0     0     0       4         `\n\0\0\0\0"),
    ]);

    let archs: Vec<String> = wheel.binaries.iter().map(runnable_archs).collect();
    assert_eq!(archs, ["spir64", "ptl-h"]);
}

#[test]
fn a_truncated_image_is_an_error() {
    let program = zebin(None, "add");
    for image in [spirv(&["add"]), zstd(&program), device_archive(&[("64.12.60.7", &program)]), program] {
        let library = elf_library(&[(AOT_SECTION, &image[..image.len() - 6])]);
        assert!(inspection_error("a.so", &library).contains("a.so is damaged"));
    }
}
