//! Whether a wheel's own device code serves the requested GPUs.

use std::collections::BTreeSet;

use gpuwheel_model::{Target, Vendor, Version, cuda::PtxLimit, vendors};

use crate::{Arch, Inspection, coverage::gpu_of};

/// The device code that a wheel must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wanted<'a> {
    /// None takes any vendor's.
    pub vendor: Option<Vendor>,
    /// The GPUs that it must serve.
    pub targets: &'a [Target],
    /// Set when the wheel is also judged for the driver of this machine's GPUs.
    pub ptx_limit: Option<&'a PtxLimit>,
}

/// What is known about the project's own kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expectation {
    /// It has kernel sources, so their code must be there.
    Kernels,
    /// It has no kernel sources that we know of, so linking a GPU library is enough.
    KernelsOrGpuLibrary,
    /// Its profile or configuration says that it has no kernels.
    Nothing,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// The wheel's own device code, which serves every request.
    DeviceCode(BTreeSet<Arch>),
    /// It has no kernels, and calls these GPU libraries.
    CallsLibraries(Vec<String>),
    /// Its kernels are in these packs, which its requirements bring.
    KernelsApart(BTreeSet<String>),
    NothingExpected,
}

#[derive(Debug, PartialEq)]
pub enum Shortfall {
    NoDeviceCode,
    /// Its kernels are in these packs, which it neither holds nor requires.
    PacksMissing(BTreeSet<String>),
    /// It holds only this code, of another vendor than the wanted one.
    OtherVendor(BTreeSet<Arch>),
    Unserved {
        requests: Vec<Target>,
        present: BTreeSet<Arch>,
    },
    /// Only PTX would serve this GPU, and its driver takes none from a CUDA after `driver`.
    PtxTooNew {
        gpu: Target,
        driver: Version,
    },
}

pub fn check(wheel: &Inspection, wanted: Wanted, expectation: Expectation) -> Result<Verdict, Shortfall> {
    let own: Vec<_> = wheel.own_binaries().collect();
    // Shader sources get packed into Linux and Windows wheels too, where nothing can run them.
    let suits_apple = wheel.tags.is_empty() || wheel.tags.iter().any(|tag| is_for_apple(tag));
    let runnable =
        own.iter().flat_map(|binary| &binary.runnable).filter(|it| suits_apple || **it != Arch::Metal);
    let (present, others): (BTreeSet<Arch>, _) = runnable.partition(|arch| wanted.takes(**arch));
    let is_met = |target: &Target| present.iter().any(|arch| target.is_met_by(*arch));
    let unserved: Vec<_> = wanted.targets.iter().copied().filter(|target| !is_met(target)).collect();
    if !present.is_empty() && unserved.is_empty() {
        let runs_on = |gpu: Target| {
            own.iter()
                .flat_map(|it| &it.units)
                .any(|unit| unit.code_for(gpu, wanted.ptx_limit).next().is_some())
        };
        if let Some(limit) = wanted.ptx_limit
            && let Some(gpu) =
                wanted.targets.iter().map(|it| gpu_of(*it)).find(|gpu| gpu.cuda().is_some() && !runs_on(*gpu))
        {
            return Err(Shortfall::PtxTooNew { gpu, driver: limit.cuda });
        }
        return Ok(Verdict::DeviceCode(present));
    }
    let needs = own.iter().flat_map(|binary| &binary.linking.needs);
    let libraries: BTreeSet<_> = needs.filter_map(|need| wanted.gpu_library(need)).collect();
    let takes_packs = wanted.vendor.is_none_or(|vendor| vendor == Vendor::Rocm);
    let packs: BTreeSet<_> =
        own.iter().flat_map(|it| &it.kernel_packs).filter(|_| takes_packs).cloned().collect();
    match expectation {
        Expectation::Nothing => Ok(Verdict::NothingExpected),
        _ if !present.is_empty() => Err(Shortfall::Unserved { requests: unserved, present }),
        _ if !packs.is_empty() && wanted.may_be_packed_for(wheel) => Ok(Verdict::KernelsApart(packs)),
        _ if !packs.is_empty() => Err(Shortfall::PacksMissing(packs)),
        Expectation::KernelsOrGpuLibrary if !libraries.is_empty() => {
            Ok(Verdict::CallsLibraries(libraries.into_iter().collect()))
        }
        _ if !others.is_empty() => Err(Shortfall::OtherVendor(others)),
        _ => Err(Shortfall::NoDeviceCode),
    }
}

impl Wanted<'_> {
    fn takes(self, arch: Arch) -> bool {
        self.vendor.is_none_or(|vendor| vendor == arch.vendor())
    }

    /// The short name of `need`, if it is one of the wanted vendor's GPU libraries.
    fn gpu_library(self, need: &str) -> Option<String> {
        vendors::gpu_library(need).filter(|vendor| self.vendor.is_none_or(|wanted| wanted == *vendor))?;
        Some(need.split('/').find(|part| part.ends_with(".framework")).unwrap_or(need).to_owned())
    }

    /// Split builds put each target's kernels in a package that is named after it.
    fn may_be_packed_for(self, wheel: &Inspection) -> bool {
        let is_required = |target: &Target| {
            let chip = target.rocm().map(|gfx| gfx.processor.to_string());
            let mut words = wheel.requires.iter().flat_map(|it| it.split(|c: char| !c.is_alphanumeric()));
            chip.is_some_and(|chip| words.any(|word| word == chip))
        };
        !wheel.requires.is_empty() && self.targets.iter().all(is_required)
    }
}

fn is_for_apple(tag: &str) -> bool {
    ["-any", "-macosx_", "-ios_"].iter().any(|platform| tag.contains(platform))
}

#[cfg(test)]
mod tests {
    use gpuwheel_model::ArchList;

    use super::*;
    use crate::{Binary, Linking};

    const ANY: Wanted = Wanted { vendor: None, targets: &[], ptx_limit: None };
    const METAL: &str = "/System/Library/Frameworks/Metal.framework/Versions/A/Metal";

    fn wheel(binaries: &[(&str, &str, &str)]) -> Inspection {
        let arch = |name: &str| match name {
            "metal" => Arch::Metal,
            "spir64_gen" => Arch::Xpu(gpuwheel_model::xpu::Image::Unnamed),
            _ => (name.parse().map(Arch::Cuda).ok())
                .or(name.parse().map(Arch::Rocm).ok())
                .unwrap_or_else(|| Arch::Xpu(name.parse().unwrap())),
        };
        let binaries = binaries.iter().map(|(path, archs, needs)| Binary {
            path: (*path).to_owned(),
            runnable: archs.split_whitespace().map(arch).collect(),
            linking: Linking {
                needs: needs.split_whitespace().map(str::to_owned).collect(),
                ..Linking::default()
            },
            ..Binary::default()
        });
        Inspection { name: Some("demo".into()), binaries: binaries.collect(), ..Inspection::default() }
    }

    fn verdict(
        binaries: &[(&str, &str, &str)],
        archs: &str,
        expectation: Expectation,
    ) -> Result<Verdict, Shortfall> {
        let list: ArchList = archs.parse().unwrap();
        let wanted = Wanted { vendor: list.vendor(), targets: &list.targets, ptx_limit: None };
        check(&wheel(binaries), wanted, expectation)
    }

    #[test]
    fn one_vendors_code_does_not_stand_in_for_anothers() {
        let (metal, cuda) = ([("a.so", "metal", "")], [("a.so", "sm_90", "")]);
        assert_eq!(
            verdict(&metal, "metal", Expectation::Kernels),
            Ok(Verdict::DeviceCode([Arch::Metal].into()))
        );
        assert_eq!(
            verdict(&metal, "9.0", Expectation::Kernels),
            Err(Shortfall::OtherVendor([Arch::Metal].into()))
        );
        assert!(matches!(verdict(&cuda, "metal", Expectation::Kernels), Err(Shortfall::OtherVendor(_))));
        for either in [metal, cuda] {
            assert!(check(&wheel(&either), ANY, Expectation::Kernels).is_ok());
        }
    }

    #[test]
    fn linking_metal_suffices_only_for_a_project_without_kernels() {
        let links = [("a.so", "", METAL)];
        let calls = Verdict::CallsLibraries(vec!["Metal.framework".into()]);
        assert_eq!(verdict(&links, "metal", Expectation::KernelsOrGpuLibrary), Ok(calls));
        assert_eq!(verdict(&links, "metal", Expectation::Kernels), Err(Shortfall::NoDeviceCode));
        assert_eq!(verdict(&links, "9.0", Expectation::KernelsOrGpuLibrary), Err(Shortfall::NoDeviceCode));
    }

    #[test]
    fn torchs_metal_code_counts_only_in_torchs_own_wheel() {
        let mut wheel = wheel(&[
            ("a.so", "", ""),
            ("demo/.dylibs/libtorch_cpu.dylib", "metal", METAL),
            ("libc10.dylib", "", METAL),
        ]);
        let verdict = |wheel: &Inspection| {
            check(
                wheel,
                Wanted { vendor: Some(Vendor::Metal), targets: &[], ptx_limit: None },
                Expectation::KernelsOrGpuLibrary,
            )
        };
        assert_eq!(verdict(&wheel), Err(Shortfall::NoDeviceCode));
        wheel.name = Some("torch".into());
        assert_eq!(verdict(&wheel), Ok(Verdict::DeviceCode([Arch::Metal].into())));
    }

    #[test]
    fn shaders_count_only_in_a_wheel_that_a_mac_can_install() {
        let passes = |platform: &str| {
            let tags = vec![format!("py3-none-{platform}")];
            let wheel = Inspection { tags, ..wheel(&[("a.metal", "metal", "")]) };
            check(&wheel, ANY, Expectation::Kernels).is_ok()
        };
        assert_eq!(
            ["macosx_14_0_arm64", "any", "linux_x86_64", "win_amd64"].map(passes),
            [true, true, false, false]
        );
    }

    #[test]
    fn every_requested_gpu_needs_code_it_can_run() {
        let wheel = [("a.so", "sm_80 sm_90a", "")];
        assert!(verdict(&wheel, "8.6;9.0", Expectation::Kernels).is_ok());
        for beyond in ["7.5", "10.0", "8.0+PTX"] {
            let Err(Shortfall::Unserved { requests, .. }) =
                verdict(&wheel, &format!("9.0;{beyond}"), Expectation::Kernels)
            else {
                panic!("{beyond} passed");
            };
            assert_eq!(requests, [Target::Cuda(beyond.parse().unwrap())]);
        }
        assert!(verdict(&[("a.so", "compute_80", "")], "12.0", Expectation::Kernels).is_ok());
    }

    #[test]
    fn amds_and_intels_gpus_need_code_too() {
        for (code, request, passes) in [
            ("gfx90a:xnack- gfx11-generic", "gfx90a;gfx1101", true),
            ("gfx90a", "gfx942", false),
            ("spir64", "pvc;bmg", true),
            ("dg2", "acm-g11", true),
            ("dg2", "pvc", false),
            ("spir64_gen", "pvc", true),
            ("spir64_gen", "spir64", false),
        ] {
            let found = verdict(&[("a.so", code, "")], request, Expectation::Kernels);
            assert_eq!(found.is_ok(), passes, "{code} for {request}");
        }
    }

    #[test]
    fn amds_and_intels_libraries_prove_nothing_but_may_be_called() {
        for (request, library, bundled) in [
            ("gfx90a", "librocblas.so.5", "demo.libs/librocblas-0a1b2c3d.so.5"),
            ("gfx90a", "libamdhip64.so.7", "demo/hipblaslt/library/extop_gfx90a.co"),
            ("gfx90a", "libtorch_hip.so", "demo/libtorch_hip.so"),
            ("pvc", "libmkl_sycl_blas.so.5", "demo/libmkl_sycl_blas.so.5"),
            ("pvc", "sycl8.dll", "demo/dnnl.dll"),
        ] {
            let wheel = [("a.so", "", library), (bundled, request, "")];
            assert_eq!(verdict(&wheel, request, Expectation::Kernels), Err(Shortfall::NoDeviceCode));
            let calls = |request| verdict(&wheel, request, Expectation::KernelsOrGpuLibrary);
            assert_eq!(calls(request), Ok(Verdict::CallsLibraries(vec![library.into()])));
            assert_eq!(calls("9.0"), Err(Shortfall::NoDeviceCode));
        }
        let for_cpus = [("a.so", "", "libimf.so libmkl_rt.so.2")];
        assert_eq!(verdict(&for_cpus, "pvc", Expectation::KernelsOrGpuLibrary), Err(Shortfall::NoDeviceCode));
    }

    #[test]
    fn a_split_library_needs_its_own_packs_or_their_packages() {
        let mut wheel = wheel(&[
            ("a.so", "", ""),
            ("librocblas.so.5", "", ""),
            (".kpack/blas_gfx942.kpack", "gfx942", ""),
        ]);
        wheel.binaries[0].kernel_packs = vec![".kpack/demo_@GFXARCH@.kpack".into()];
        wheel.binaries[1].kernel_packs = vec![".kpack/blas_@GFXARCH@.kpack".into()];
        wheel.binaries[2].format = crate::Format::Kpack;
        let targets = [Target::Rocm("gfx942".parse().unwrap())];
        let wanted = Wanted { vendor: Some(Vendor::Rocm), targets: &targets, ptx_limit: None };
        let verdict = |wheel: &Inspection| check(wheel, wanted, Expectation::Kernels);
        wheel.requires.push("demo-device-gfx950".into());
        assert!(matches!(verdict(&wheel), Err(Shortfall::PacksMissing(_))));
        wheel.requires.push("demo-device-gfx942; extra == 'mi300'".into());
        assert!(matches!(verdict(&wheel), Ok(Verdict::KernelsApart(_))));
        wheel.binaries[2].path = ".kpack/demo_gfx942.kpack".into();
        assert!(matches!(verdict(&wheel), Ok(Verdict::DeviceCode(_))));
    }

    #[test]
    fn a_bundled_vendor_library_proves_nothing() {
        let wheel =
            [("a.so", "", "libcublas-0a1b2c3d.so.13"), ("demo.libs/libcublas-0a1b2c3d.so.13", "sm_90", "")];
        assert_eq!(verdict(&wheel, "9.0", Expectation::Kernels), Err(Shortfall::NoDeviceCode));
        let wheel = [("a.pyd", "", "cublas64_13.dll"), ("demo/CUBLAS64_13.DLL", "sm_90", "")];
        assert_eq!(verdict(&wheel, "9.0", Expectation::Kernels), Err(Shortfall::NoDeviceCode));
    }

    #[test]
    fn a_project_without_kernels_passes_by_linking_a_gpu_library() {
        let calls =
            verdict(&[("a.so", "", "libc.so.6 libcuda.so.1")], "9.0", Expectation::KernelsOrGpuLibrary);
        assert_eq!(calls, Ok(Verdict::CallsLibraries(vec!["libcuda.so.1".into()])));
        let cpu_only = [("a.so", "", "libc.so.6")];
        assert_eq!(verdict(&cpu_only, "9.0", Expectation::KernelsOrGpuLibrary), Err(Shortfall::NoDeviceCode));
        assert_eq!(verdict(&cpu_only, "9.0", Expectation::Nothing), Ok(Verdict::NothingExpected));
    }
}
