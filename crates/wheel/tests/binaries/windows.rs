//! Tests for reading PE files.

use gpuwheel_model::LibraryNames;

use crate::{
    code_sizes, inspect_binary, inspect_wheel, inspection_error, runnable_archs,
    samples::{PE_ARM64, PE_X64, PE_X86, fatbin, pe},
};

#[test]
fn reads_the_machine_and_both_ordinary_and_delayed_imports() {
    for (machine, machine_name) in [(PE_X64, "x86_64"), (PE_ARM64, "arm64"), (PE_X86, "x86")] {
        let file = pe(machine, &[], &["KERNEL32.dll", "python312.dll"], &["nvcuda.dll", "kernel32.DLL"]);
        let binary = inspect_binary("a.exe", &file);
        assert_eq!(binary.machines, [machine_name]);
        assert_eq!(binary.linking.needed_libraries, ["KERNEL32.dll", "python312.dll", "nvcuda.dll"]);
        assert!(binary.archs.is_empty());
        assert!(binary.min_os.is_none());
    }
}

#[test]
fn reads_padded_fatbins_in_sections_with_truncated_or_full_names() {
    let linked_fatbins = [fatbin(80), vec![0; 264], fatbin(90)].concat();
    for [linked_name, relocatable_name] in [[".nv_fatb", "__nv_rel"], [".nv_fatbin", "__nv_relfatbin"]] {
        let sections =
            [(linked_name, &linked_fatbins[..]), (".nvFatBi", b"wrappers"), (relocatable_name, &fatbin(120))];
        let binary = inspect_binary("a.pyd", &pe(PE_X64, &sections, &[], &[]));
        assert_eq!(code_sizes(&binary), "sm_80=8 sm_90=8 sm_120=8");
        assert_eq!(runnable_archs(&binary), "sm_80 sm_90");
    }
}

#[test]
fn a_section_ends_with_its_stored_bytes_even_if_its_virtual_size_is_larger() {
    let mut section = fatbin(90);
    section.resize(0x200, 0);
    let mut file = pe(PE_X64, &[(".nv_fatb", &section), (".data", &fatbin(75))], &[], &[]);

    // The virtual size follows the section's name. Make it large enough to cover the next section too.
    let virtual_size_offset = file.windows(8).position(|name| name == b".nv_fatb").unwrap() + 8;
    file[virtual_size_offset..][..4].copy_from_slice(&0x400_u32.to_le_bytes());
    assert_eq!(code_sizes(&inspect_binary("a.dll", &file)), "sm_90=8");
}

#[test]
fn a_truncated_file_or_one_with_too_many_imports_is_an_error() {
    let file = pe(PE_X64, &[(".nv_fatb", &fatbin(90))], &["a.dll"], &[]);
    assert!(
        inspection_error("a.dll", &file[..0x610]).contains("a.dll is damaged: its device code is cut short")
    );
    assert!(inspection_error("a.dll", &file[..100]).contains("a.dll is damaged"));

    let with_many_imports = pe(PE_X64, &[], &["a.dll"; 2000], &[]);
    assert!(inspection_error("a.dll", &with_many_imports).contains("imports more than"));
}

#[test]
fn dll_names_match_regardless_of_letter_case() {
    let module = pe(PE_X64, &[], &["HELPER.dll", "KERNEL32.dll"], &["cublas64_13.dll"]);
    let helper = pe(PE_X64, &[], &["kernel32.dll"], &[]);
    let wheel = inspect_wheel(&[("demo/a.pyd", &module), ("demo/lib/Helper.DLL", &helper)]);
    assert_eq!(wheel.missing_libraries(&LibraryNames::default()), ["cublas64_13.dll"].into());
}
