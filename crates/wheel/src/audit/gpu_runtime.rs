//! Checks that a torch extension needs the same SYCL or HIP runtime as torch. A process can have only one.

use std::collections::BTreeSet;

use gpuwheel_model::{Cause, Vendor, vendors::abi_number};

use super::AuditFindings;
use crate::{binary::Binary, known_libraries::gpu_runtime_vendor, providers::NeededLibrary};

/// `torch_libraries` are torch's own libraries, and its copy of the runtime if it has one.
pub(super) fn check_runtime_matches_torch(
    torch_version: &str,
    torch_libraries: &[Binary],
    needed: &[NeededLibrary],
    findings: &mut AuditFindings,
) {
    let needed_by_extensions: BTreeSet<&str> =
        needed.iter().filter(|library| library.needed_by.links_torch()).map(|library| library.name).collect();

    for runtime in needed_by_extensions {
        let Some(vendor) = gpu_runtime_vendor(runtime) else { continue };
        let torch_runtimes = runtime_names(torch_libraries, vendor);
        if torch_runtimes.is_empty() {
            findings.warn(format!(
                "torch {torch_version} is not built for {vendor}, so it does not bring {runtime}"
            ));
            continue;
        }

        if let Some(needed_abi) = abi_number(runtime)
            && let Some(torch_runtime) = torch_runtimes.iter().find(|name| abi_number(name).is_some())
            && abi_number(torch_runtime) != Some(needed_abi)
        {
            findings.fail(
                Cause::TorchAbi,
                format!("the wheel needs {runtime}, but torch {torch_version} loads {torch_runtime}"),
                format!(
                    "Build it with the {vendor} toolkit that built this torch, or against another torch."
                ),
            );
        }
    }
}

/// The names under which `torch_libraries` need or provide `vendor`'s runtime.
fn runtime_names(torch_libraries: &[Binary], vendor: Vendor) -> Vec<&str> {
    let mut names = Vec::new();
    for library in torch_libraries {
        names.extend(library.linking.needed_libraries.iter().map(String::as_str));
        // torch's copy of the runtime has no ABI number in its file name, but has one in its soname.
        if let Some(soname) = &library.linking.soname {
            names.push(soname);
        }
    }
    names.retain(|name| gpu_runtime_vendor(name) == Some(vendor));
    names
}

#[cfg(test)]
mod tests {
    use gpuwheel_model::{LibraryNames, text};

    use super::*;
    use crate::fake_wheel::fake_wheel;

    #[test]
    fn an_extension_must_need_the_runtime_that_torch_loads() {
        let torch_with_own_runtime = ["libtorch_hip.so libamdhip64.so", "libamdhip64.so =libamdhip64.so.6"];
        for (extension, torch_libraries, expected) in [
            ("a.so libc10.so libsycl.so.8", &["libc10_xpu.so libsycl.so.8"][..], ""),
            ("a.so libc10.so libsycl.so.9", &["libc10_xpu.so libsycl.so.8"], "torch 2 loads libsycl.so.8"),
            ("a.so c10.dll sycl8.dll", &["c10_xpu.dll sycl9.dll"], "torch 2 loads sycl9.dll"),
            ("a.so libc10.so libamdhip64.so.6", &torch_with_own_runtime, ""),
            ("a.so libc10.so libamdhip64.so.7", &torch_with_own_runtime, "torch 2 loads libamdhip64.so.6"),
            ("a.so libc10.so libsycl.so.8", &["libc10.so"], "so it does not bring libsycl.so.8"),
        ] {
            let wheel = fake_wheel("py3-none-linux_x86_64", &[], &[extension]);
            let torch = fake_wheel("py3-none-linux_x86_64", &[], torch_libraries);
            let needed = wheel.needed_libraries(&LibraryNames::default());
            let mut findings = AuditFindings::default();
            check_runtime_matches_torch("2", &torch.binaries, &needed, &mut findings);

            let problems = findings.problems.into_iter().map(|problem| problem.message);
            let messages = text::join(problems.chain(findings.warnings), "");
            assert!(messages.ends_with(expected), "{extension}: {messages}");
            assert_eq!(messages.is_empty(), expected.is_empty(), "{extension}: {messages}");
        }
    }
}
