use super::*;
use crate::sketch::sketch;

const LINUX: &str = "cp312-cp312-linux_x86_64";
static NONE: LibraryNames = LibraryNames(Vec::new());

fn plain() -> Wishes<'static> {
    Wishes {
        bundle: &NONE,
        exclude: &NONE,
        toolkit: None,
        scope: Scope::Anywhere,
        torch: None,
        manylinux: None,
    }
}

fn names(text: &str) -> LibraryNames {
    LibraryNames(LibraryNames::parse(text).unwrap())
}

#[test]
fn only_what_nothing_else_can_provide_is_bundled() {
    let wheel = sketch(
        LINUX,
        &[],
        &[
            "a.so libc.so.6 libcuda.so.1 libc10.so libgomp.so.1 libcublas.so.13 libnvjpeg.so.10 libavcodec.so.61",
        ],
    );
    let bundled = |bundle, exclude| {
        let found =
            bundling(&wheel, &Wishes { bundle: &names(bundle), exclude: &names(exclude), ..plain() })?;
        assert!(found.leave.matches("libnvcuvid.so.1") && found.leave.matches("libnppig.so.13"));
        assert!(found.libraries.iter().all(|name| !found.leave.matches(name)));
        Ok::<_, Failure>(text::join(found.libraries, " "))
    };
    assert_eq!(bundled("", "").unwrap(), "libavcodec.so.61 libnvjpeg.so.10");
    assert_eq!(bundled("cublas", "libav* nvjpeg").unwrap(), "libcublas.so.13");
    for refused in ["libcuda.so.1", "c10", "*"] {
        assert_eq!(bundled(refused, "").unwrap_err().cause, Cause::BadUsage);
    }
}

#[test]
fn nvidias_libraries_become_requirements_and_relative_paths() {
    let line = "demo-1.data/platlib/p/q/a.so libcudart.so.12 libcusparse.so.12 libb.so libpython3.12.so.1.0 >/build >$ORIGIN";
    let mended =
        mending(&sketch(LINUX, &[], &[line, "p/lib/libb.so libc.so.6@GLIBC_2.29"]), &plain()).unwrap();
    assert_eq!(
        Vec::from_iter(&mended.requirements),
        [
            "nvidia-cuda-runtime-cu12>=12,<13; sys_platform == \"linux\"",
            "nvidia-cusparse-cu12>=12,<13; sys_platform == \"linux\""
        ]
    );
    let [patch] = &mended.patches[..] else { panic!("{mended:?}") };
    assert_eq!(
        patch.search_paths.join(":"),
        "$ORIGIN:$ORIGIN/../../nvidia/cuda_runtime/lib:$ORIGIN/../../nvidia/cusparse/lib:$ORIGIN/../lib"
    );
    assert_eq!(patch.dropped_needs, ["libpython3.12.so.1.0"]);
    assert_eq!(mended.platform_tag.unwrap(), "manylinux_2_31_x86_64");
}

#[test]
fn a_torch_extension_requires_only_what_torch_may_not_bring() {
    let wheel = sketch(LINUX, &["torch"], &["p/a.so libc10.so libcudart.so.13 libcurand.so.10"]);
    let mended = mending(&wheel, &Wishes { torch: Some("torch==2.16.0".to_owned()), ..plain() }).unwrap();
    assert_eq!(
        Vec::from_iter(&mended.requirements),
        ["nvidia-curand>=10,<11; sys_platform == \"linux\"", "torch==2.16.0"]
    );
    assert_eq!(mended.patches[0].search_paths, ["$ORIGIN/../torch/lib", "$ORIGIN/../nvidia/cu13/lib"]);

    let windows = sketch("py3-none-win_amd64", &[], &["a.pyd c10.dll curand64_10.dll"]);
    assert_eq!(
        mending(&windows, &plain()).unwrap(),
        Mending { requirements: ["torch".into()].into(), ..Mending::default() }
    );
}

#[test]
fn a_library_that_several_cudas_share_needs_to_be_told_which() {
    let wheel = sketch("py3-none-any", &[], &["a.dll curand64_10.dll"]);
    assert!(
        mending(&wheel, &plain())
            .unwrap_err()
            .message
            .contains("versions 11, 12, 13 of the CUDA toolkit each have a curand64_10.dll")
    );
    let mended =
        mending(&wheel, &Wishes { toolkit: Some((Vendor::Cuda, Version::new(12, 9))), ..plain() }).unwrap();
    assert_eq!(
        (mended.dll_dirs, mended.platform_tag),
        (["nvidia/curand/bin".into()].into(), Some("win_amd64".into()))
    );
}

#[test]
fn a_portable_wheel_is_left_as_it_is() {
    let line = "p/a.so libc.so.6@GLIBC_2.17 libcublas.so.13 >${ORIGIN}/./../nvidia/cu13/lib/";
    let wheel = sketch("py3-none-manylinux_2_28_x86_64", &["nvidia-cublas"], &[line]);
    assert_eq!(mending(&wheel, &plain()).unwrap(), Mending::default());
}

#[test]
fn rocm_is_left_to_the_machine_after_the_environments_copies() {
    let paths = |line| {
        let wheel = sketch(LINUX, &["torch"], &[line]);
        let found = bundling(&wheel, &plain()).unwrap();
        assert!(found.libraries.is_empty() && found.leave.matches("libhsa-runtime64.so.1"));
        assert!(bundling(&wheel, &Wishes { bundle: &names("amdhip64"), ..plain() }).is_err());
        let mended = mending(&wheel, &plain()).unwrap();
        assert!(mended.requirements.is_empty());
        mended.patches[0].search_paths.join(":").replace("$ORIGIN/../", "")
    };
    assert_eq!(paths("p/a.so libamdhip64.so.5 librocblas.so.0 >/opt/rocm-5.2.0/lib"), "");
    assert_eq!(paths("p/a.so libc10_hip.so libamdhip64.so.6"), "torch/lib");
    assert_eq!(
        paths("p/a.so libc10_hip.so libamdhip64.so.7"),
        "torch/lib:_rocm_sdk_core/lib:_rocm_sdk_core/lib/rocm_sysdeps/lib:_rocm_sdk_libraries/lib"
    );
}

#[test]
fn intels_libraries_become_requirements_of_one_year() {
    let line = "p/q/a.so libsycl.so.8 libimf.so libmkl_core.so.2 libze_loader.so.1 >/opt/intel/lib";
    let wheel = sketch(LINUX, &["intel-sycl-rt (>=2025.3.2)"], &[line]);
    assert!(bundling(&wheel, &plain()).unwrap().libraries.is_empty());
    let toolkit = Some((Vendor::Xpu, Version::new(2025, 3)));
    let mended = mending(&wheel, &Wishes { toolkit, ..plain() }).unwrap();
    assert_eq!(
        text::join(mended.requirements.iter().filter_map(|it| it.split(';').next()), " "),
        "intel-cmplr-lib-rt>=2025.3,<2026 intel-sycl-rt>=2025.3,<2026,>=2025.3.2 mkl>=2025.0,<2026"
    );
    assert_eq!(mended.patches[0].search_paths, ["$ORIGIN/../../../.."]);

    let windows = mending(&sketch("py3-none-win_amd64", &[], &["a.pyd sycl9.dll"]), &plain()).unwrap();
    assert_eq!(
        Vec::from_iter(windows.requirements),
        ["intel-sycl-rt>=2026.0,<2027; sys_platform == \"win32\""]
    );
    assert_eq!(Vec::from_iter(windows.dll_dirs), ["../../Library/bin"]);

    let both = sketch(LINUX, &[], &["a.so libsycl.so.8", "b.so libsycl.so.9"]);
    assert!(mending(&both, &plain()).unwrap_err().message.contains("cannot be installed together"));
}

#[test]
fn a_torch_extension_leaves_intels_runtime_to_torch() {
    let wheel = sketch(LINUX, &["torch"], &["p/a.so libc10_xpu.so libsycl.so.8 libsvml.so"]);
    let mended = mending(&wheel, &plain()).unwrap();
    assert!(mended.requirements.is_empty());
    assert_eq!(mended.patches[0].search_paths, ["$ORIGIN/../torch/lib", "$ORIGIN/../../.."]);
}

#[test]
fn a_wheel_without_sycl_bundles_intels_libraries_for_cpus() {
    let found = bundling(&sketch(LINUX, &[], &["a.so libimf.so libcudart.so.13"]), &plain()).unwrap();
    assert!(found.libraries.contains("libimf.so") && !found.leave.matches("libintlc.so.5"));
}

#[test]
fn an_arm_wheel_gets_its_own_tag_and_nvidias_packages() {
    let line = "p/a.so !arm64 libcudart.so.13 libstdc++.so.6@GLIBCXX_3.4.24";
    let mended = mending(&sketch("py3-none-linux_aarch64", &[], &[line]), &plain()).unwrap();
    assert_eq!(mended.platform_tag.unwrap(), "manylinux_2_26_aarch64");
    assert!(mended.requirements.first().unwrap().starts_with("nvidia-cuda-runtime>=13"));
}

#[test]
fn a_windows_wheel_gets_a_tag_that_installers_know() {
    for (machine, expected) in [("x86_64", "win_amd64"), ("arm64", "win_arm64"), ("x86", "win32")] {
        let wheel = sketch("py3-none-any", &[], &[&format!("a.dll !{machine}")]);
        assert_eq!(mending(&wheel, &plain()).unwrap().platform_tag.unwrap(), expected);
    }
}

#[test]
fn a_macos_wheel_is_tagged_for_the_processors_that_all_its_binaries_hold() {
    for (second, expected) in [("x86_64+arm64", "macosx_14_0_universal2"), ("arm64", "macosx_14_0_arm64")] {
        let wheel =
            sketch("py3-none-any", &[], &["a.dylib !x86_64+arm64 ~14.0", &format!("b.dylib !{second}")]);
        assert_eq!(mending(&wheel, &plain()).unwrap().platform_tag.unwrap(), expected);
    }
}
