//! Tests for checking a wheel's device code against the required GPUs.

use gpuwheel_model::{ArchList, xpu::Image};

use super::{
    DeviceCodeError::{MissingTargets, NoDeviceCode, OtherVendor, PacksMissing},
    GpuSupport::{CallsLibraries, DeviceCode, ExternalPacks, NothingExpected},
    KernelExpectation::{Kernels, KernelsOrGpuLibrary, Nothing},
    *,
};
use crate::binary::{BinaryFormat, LinkInfo};

const ANY_GPU: GpuRequirements = GpuRequirements { vendor: None, targets: &[], ptx_limit: None };
const METAL_FRAMEWORK: &str = "/System/Library/Frameworks/Metal.framework/Versions/A/Metal";

fn parse_arch(name: &str) -> Arch {
    if name == "metal" {
        Arch::Metal
    } else if name == "spir64_gen" {
        Arch::Xpu(Image::Unnamed)
    } else if let Ok(code) = name.parse() {
        Arch::Cuda(code)
    } else if let Ok(gfx) = name.parse() {
        Arch::Rocm(gfx)
    } else {
        Arch::Xpu(name.parse().unwrap())
    }
}

/// A binary with kernels for `archs` that needs `libraries`. Both lists are separated by spaces.
fn binary(path: &str, archs: &str, libraries: &str) -> Binary {
    let needed_libraries = libraries.split_whitespace().map(str::to_owned).collect();
    Binary {
        path: path.to_owned(),
        runnable_archs: archs.split_whitespace().map(parse_arch).collect(),
        linking: LinkInfo { needed_libraries, ..LinkInfo::default() },
        ..Binary::default()
    }
}

fn wheel_with(binaries: impl Into<Vec<Binary>>) -> Inspection {
    Inspection { name: Some("demo".into()), binaries: binaries.into(), ..Inspection::default() }
}

/// Checks `wheel` against a list of targets such as `8.6;9.0`.
fn check(
    wheel: &Inspection,
    targets: &str,
    expectation: KernelExpectation,
) -> Result<GpuSupport, DeviceCodeError> {
    let list: ArchList = targets.parse().unwrap();
    let requirements = GpuRequirements { vendor: list.vendor(), targets: &list.targets, ptx_limit: None };
    check_device_code(wheel, requirements, expectation)
}

#[test]
fn code_for_another_vendor_does_not_count() {
    let metal_wheel = wheel_with([binary("a.so", "metal", "")]);
    let cuda_wheel = wheel_with([binary("a.so", "sm_90", "")]);

    assert_eq!(check(&metal_wheel, "metal", Kernels), Ok(DeviceCode([Arch::Metal].into())));
    assert_eq!(check(&metal_wheel, "9.0", Kernels), Err(OtherVendor([Arch::Metal].into())));
    assert!(matches!(check(&cuda_wheel, "metal", Kernels), Err(OtherVendor(_))));
    for wheel in [metal_wheel, cuda_wheel] {
        assert!(check_device_code(&wheel, ANY_GPU, Kernels).is_ok());
    }
}

#[test]
fn linking_metal_is_enough_only_for_a_project_without_kernels() {
    let wheel = wheel_with([binary("a.so", "", METAL_FRAMEWORK)]);

    assert_eq!(
        check(&wheel, "metal", KernelsOrGpuLibrary),
        Ok(CallsLibraries(vec!["Metal.framework".into()]))
    );
    assert_eq!(check(&wheel, "metal", Kernels), Err(NoDeviceCode));
    assert_eq!(check(&wheel, "9.0", KernelsOrGpuLibrary), Err(NoDeviceCode));
}

#[test]
fn metal_code_in_torch_libraries_counts_only_in_the_torch_wheel() {
    let mut wheel = wheel_with([
        binary("a.so", "", ""),
        binary("demo/.dylibs/libtorch_cpu.dylib", "metal", METAL_FRAMEWORK),
        binary("libc10.dylib", "", METAL_FRAMEWORK),
    ]);
    let requirements = GpuRequirements { vendor: Some(Vendor::Metal), ..ANY_GPU };
    assert_eq!(check_device_code(&wheel, requirements, KernelsOrGpuLibrary), Err(NoDeviceCode));

    wheel.name = Some("torch".into());
    assert_eq!(
        check_device_code(&wheel, requirements, KernelsOrGpuLibrary),
        Ok(DeviceCode([Arch::Metal].into()))
    );
}

#[test]
fn shaders_count_only_in_a_wheel_that_a_mac_can_install() {
    for (platform, passes) in
        [("macosx_14_0_arm64", true), ("any", true), ("linux_x86_64", false), ("win_amd64", false)]
    {
        let mut wheel = wheel_with([binary("a.metal", "metal", "")]);
        wheel.tags = vec![format!("py3-none-{platform}")];
        assert_eq!(check_device_code(&wheel, ANY_GPU, Kernels).is_ok(), passes, "{platform}");
    }
}

#[test]
fn every_required_cuda_target_needs_code_that_it_can_run() {
    let wheel = wheel_with([binary("a.so", "sm_80 sm_90a", "")]);
    assert!(check(&wheel, "8.6;9.0", Kernels).is_ok());

    for unsupported in ["7.5", "10.0", "8.0+PTX"] {
        let Err(MissingTargets { requests, .. }) = check(&wheel, &format!("9.0;{unsupported}"), Kernels)
        else {
            panic!("{unsupported} passed");
        };
        assert_eq!(requests, [Target::Cuda(unsupported.parse().unwrap())]);
    }

    let ptx_wheel = wheel_with([binary("a.so", "compute_80", "")]);
    assert!(check(&ptx_wheel, "12.0", Kernels).is_ok());
}

#[test]
fn every_required_amd_or_intel_target_needs_code_that_it_can_run() {
    for (archs, targets, passes) in [
        ("gfx90a:xnack- gfx11-generic", "gfx90a;gfx1101", true),
        ("gfx90a", "gfx942", false),
        ("spir64", "pvc;bmg", true),
        ("dg2", "acm-g11", true),
        ("dg2", "pvc", false),
        ("spir64_gen", "pvc", true),
        ("spir64_gen", "spir64", false),
    ] {
        let wheel = wheel_with([binary("a.so", archs, "")]);
        assert_eq!(check(&wheel, targets, Kernels).is_ok(), passes, "{archs} for {targets}");
    }
}

#[test]
fn amd_and_intel_libraries_count_as_called_but_not_as_own_kernels() {
    for (target, library, bundled_path) in [
        ("gfx90a", "librocblas.so.5", "demo.libs/librocblas-0a1b2c3d.so.5"),
        ("gfx90a", "libamdhip64.so.7", "demo/hipblaslt/library/extop_gfx90a.co"),
        ("gfx90a", "libtorch_hip.so", "demo/libtorch_hip.so"),
        ("pvc", "libmkl_sycl_blas.so.5", "demo/libmkl_sycl_blas.so.5"),
        ("pvc", "sycl8.dll", "demo/dnnl.dll"),
    ] {
        let wheel = wheel_with([binary("a.so", "", library), binary(bundled_path, target, "")]);
        assert_eq!(check(&wheel, target, Kernels), Err(NoDeviceCode));
        assert_eq!(check(&wheel, target, KernelsOrGpuLibrary), Ok(CallsLibraries(vec![library.into()])));
        assert_eq!(check(&wheel, "9.0", KernelsOrGpuLibrary), Err(NoDeviceCode));
    }

    let cpu_wheel = wheel_with([binary("a.so", "", "libimf.so libmkl_rt.so.2")]);
    assert_eq!(check(&cpu_wheel, "pvc", KernelsOrGpuLibrary), Err(NoDeviceCode));
}

#[test]
fn a_split_build_must_contain_its_own_kernel_packs_or_require_their_packages() {
    let mut wheel = wheel_with([
        Binary { kernel_packs: vec![".kpack/demo_@GFXARCH@.kpack".into()], ..binary("a.so", "", "") },
        Binary {
            kernel_packs: vec![".kpack/blas_@GFXARCH@.kpack".into()],
            ..binary("librocblas.so.5", "", "")
        },
        Binary { format: BinaryFormat::Kpack, ..binary(".kpack/blas_gfx942.kpack", "gfx942", "") },
    ]);

    wheel.requires.push("demo-device-gfx950".into());
    assert!(matches!(check(&wheel, "gfx942", Kernels), Err(PacksMissing(_))));

    wheel.requires.push("demo-device-gfx942; extra == 'mi300'".into());
    assert!(matches!(check(&wheel, "gfx942", Kernels), Ok(ExternalPacks(_))));

    wheel.binaries[2].path = ".kpack/demo_gfx942.kpack".into();
    assert!(matches!(check(&wheel, "gfx942", Kernels), Ok(DeviceCode(_))));
}

#[test]
fn kernels_in_a_bundled_nvidia_library_do_not_count() {
    let linux_wheel = wheel_with([
        binary("a.so", "", "libcublas-0a1b2c3d.so.13"),
        binary("demo.libs/libcublas-0a1b2c3d.so.13", "sm_90", ""),
    ]);
    assert_eq!(check(&linux_wheel, "9.0", Kernels), Err(NoDeviceCode));

    let windows_wheel =
        wheel_with([binary("a.pyd", "", "cublas64_13.dll"), binary("demo/CUBLAS64_13.DLL", "sm_90", "")]);
    assert_eq!(check(&windows_wheel, "9.0", Kernels), Err(NoDeviceCode));
}

#[test]
fn a_project_without_kernels_passes_by_linking_a_gpu_library() {
    let gpu_wheel = wheel_with([binary("a.so", "", "libc.so.6 libcuda.so.1")]);
    assert_eq!(
        check(&gpu_wheel, "9.0", KernelsOrGpuLibrary),
        Ok(CallsLibraries(vec!["libcuda.so.1".into()]))
    );

    let cpu_wheel = wheel_with([binary("a.so", "", "libc.so.6")]);
    assert_eq!(check(&cpu_wheel, "9.0", KernelsOrGpuLibrary), Err(NoDeviceCode));
    assert_eq!(check(&cpu_wheel, "9.0", Nothing), Ok(NothingExpected));
}
