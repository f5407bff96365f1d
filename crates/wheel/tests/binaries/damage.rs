//! Tests that no file, however damaged or large, makes a reader panic or allocate much memory.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    fs::File,
    io::{Seek, Write},
};

use camino::Utf8Path;
use gpuwheel_model::{Cause, Result};
use gpuwheel_wheel::Inspection;

use crate::{
    offload_samples::{
        AOT_SECTION, ZLIB, ZSTD, bundle, code_object, compressed_bundle, device_archive, elf_library,
        join_images, kpack, kpack_reference, spirv, zebin, zstd,
    },
    samples::{
        FAT_MAGIC, FAT_MAGIC_64, MAC_ARM64, PE_PADDING_BYTE, PE_X64, PE_X86, SHADER, fatbin, macho, metallib,
        pe, universal,
    },
};

/// No single allocation during an inspection may be larger than this.
const MAX_ALLOCATION_BYTES: usize = 3 << 20;
/// A reader that loaded this much data at once would exceed the limit.
const OVERSIZED_BYTES: usize = 2 * MAX_ALLOCATION_BYTES;

thread_local! {
    static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
}

/// Records each thread's largest allocation in [`LARGEST_ALLOCATION`].
struct MeasuringAllocator;

// SAFETY: Every call is passed on unchanged to the system's allocator.
unsafe impl GlobalAlloc for MeasuringAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        // SAFETY: `System.alloc` has the same requirements as this method, and the caller meets them.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `System.dealloc` has the same requirements as this method, and the caller meets them.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: MeasuringAllocator = MeasuringAllocator;

/// Inspects the file at `path`, and panics if that makes too large an allocation.
fn inspect_with_memory_limit(path: &Utf8Path) -> Result<Inspection> {
    LARGEST_ALLOCATION.set(0);
    let result = gpuwheel_wheel::inspect(path);
    let largest_allocation = LARGEST_ALLOCATION.get();
    assert!(largest_allocation <= MAX_ALLOCATION_BYTES, "took {largest_allocation} bytes");
    result
}

#[test]
fn damaged_pe_macho_and_metal_files_are_read_or_rejected_as_bad_input() {
    let thin_file = macho(MAC_ARM64, (14, 0), &["liba.dylib"], &[&metallib(1), SHADER.as_bytes()]);
    check_randomly_damaged_copies(&[
        pe(PE_X64, &[(".nv_fatb", &fatbin(90)), ("__nv_relfatbin", &fatbin(80))], &["a.dll"], &["b.dll"]),
        pe(PE_X86, &[], &["a.dll"], &["b.dll"]),
        universal(FAT_MAGIC, &[&thin_file, &metallib(1)]),
        universal(FAT_MAGIC_64, &[&thin_file, &thin_file]),
        thin_file,
        metallib(1),
    ]);
}

#[test]
fn damaged_hip_and_sycl_code_is_read_or_rejected_as_bad_input() {
    let hip_bundle = bundle(&[("gfx90a", &code_object(0, "k.kd")), ("amdgcnspirv", &spirv(&["k"]))]);
    let hip_section = join_images(&[
        &hip_bundle,
        &compressed_bundle(1, ZLIB, &hip_bundle),
        &compressed_bundle(3, ZSTD, &hip_bundle),
    ]);
    let sycl_archive = device_archive(&[("64.12.60.7", &zebin(Some((12, 60)), "k"))]);
    let sycl_section = join_images(&[&spirv(&["k"]), &zstd(&sycl_archive), &zebin(None, "k"), &sycl_archive]);

    check_randomly_damaged_copies(&[
        pe(PE_X64, &[(".hip_fat", &hip_section)], &[], &[]),
        pe(PE_X64, &[("__CLANG_", &sycl_section), (".kpackrf", &kpack_reference("a.kpack"))], &[], &[]),
        hip_bundle,
        sycl_archive,
        kpack(&["gfx942"]),
        spirv(&["k"]),
    ]);
}

/// Inspects many damaged copies of each sample. Each copy must be read, or be rejected as bad input.
fn check_randomly_damaged_copies(samples: &[Vec<u8>]) {
    let dir = tempfile::tempdir().unwrap();
    let path = Utf8Path::from_path(dir.path()).unwrap().join("sample");
    let mut random = fastrand::Rng::with_seed(5);

    for sample in samples {
        // Most of a sample is padding, where damage would test nothing.
        let field_offsets: Vec<usize> =
            (0..sample.len()).filter(|offset| ![0, PE_PADDING_BYTE].contains(&sample[*offset])).collect();
        let mut file = File::create(&path).unwrap();
        let mut accepted_count = 0;
        let mut rejected_count = 0;

        for _ in 0..500 {
            let mut bytes = sample.clone();
            for _ in 0..random.usize(1..4) {
                let offset =
                    (random.choice(&field_offsets).unwrap() + random.usize(..4)).min(bytes.len() - 1);
                bytes[offset] = random.choice([0, 0x40, 0x80, 0xff, random.clone().u8(..)]).unwrap();
            }
            file.rewind().unwrap();
            file.write_all(&bytes).unwrap();

            // Sometimes truncate the file, and sometimes extend it so that a huge damaged
            // size looks plausible.
            let length = match random.u8(..10) {
                0 => random.usize(..bytes.len()),
                1 => OVERSIZED_BYTES,
                _ => bytes.len(),
            };
            file.set_len(length as u64).unwrap();

            match inspect_with_memory_limit(&path) {
                Ok(_) => accepted_count += 1,
                Err(error) => {
                    assert_eq!(error.cause, Cause::BadInput);
                    rejected_count += 1;
                }
            }
        }

        // The test is meaningful only if both outcomes are common.
        assert!(
            accepted_count > 20 && rejected_count > 20,
            "{accepted_count} accepted, {rejected_count} rejected"
        );
    }
}

/// A DLL whose import table is small, but lies in a section of eight megabytes.
fn dll_with_large_import_section() -> Vec<u8> {
    let long_name = "a".repeat(8000);
    let mut dll = pe(PE_X64, &[], &[long_name.as_str(); 1000], &[]);

    // Put zeros all through the names. This makes each name short, while the section stays large.
    let offset_in_names = 0x5400;
    for byte in dll[offset_in_names..].iter_mut().step_by(100) {
        *byte = 0;
    }
    dll
}

#[test]
fn a_large_section_is_never_loaded_at_once() {
    let large_content = [vec![0; OVERSIZED_BYTES], SHADER.into()].concat();
    let large_code_object = [code_object(0, "variable"), large_content.clone()].concat();
    let unknown_sycl_image = vec![1; OVERSIZED_BYTES];

    let dir = tempfile::tempdir().unwrap();
    for (name, content) in [
        ("a.co", compressed_bundle(2, ZLIB, &bundle(&[("gfx90a", &large_code_object)]))),
        ("b.so", elf_library(&[(AOT_SECTION, &unknown_sycl_image)])),
        ("a.so", macho(MAC_ARM64, (14, 0), &[], &[&large_content])),
        ("a.dll", dll_with_large_import_section()),
        ("a.metal", large_content),
    ] {
        let path = Utf8Path::from_path(dir.path()).unwrap().join(name);
        fs_err::write(&path, content).unwrap();
        assert!(inspect_with_memory_limit(&path).is_ok(), "{name}");
    }
}
