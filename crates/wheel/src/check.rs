//! Whether a wheel's own device code serves the requested GPUs.

use std::collections::BTreeSet;

use gpuwheel_model::cuda::{self, ArchRequest, Code};

use crate::Inspection;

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
    DeviceCode(BTreeSet<Code>),
    /// It has no kernels, and calls these GPU libraries.
    CallsLibraries(Vec<String>),
    NothingExpected,
}

#[derive(Debug, PartialEq)]
pub enum Shortfall {
    NoDeviceCode,
    Unserved { requests: Vec<ArchRequest>, present: BTreeSet<Code> },
}

pub fn check(
    wheel: &Inspection,
    requests: &[ArchRequest],
    expectation: Expectation,
) -> Result<Verdict, Shortfall> {
    let is_the_vendors =
        wheel.name.as_deref().is_none_or(|name| name == "torch" || name.starts_with("nvidia-"));
    let own: Vec<_> = wheel
        .binaries
        .iter()
        .filter(|it| is_the_vendors || !cuda::is_vendor_library(it.file_name()))
        .collect();
    let present: BTreeSet<Code> = own.iter().flat_map(|binary| &binary.runnable).copied().collect();
    let unserved: Vec<_> = requests.iter().copied().filter(|request| !is_met(*request, &present)).collect();
    if !present.is_empty() && unserved.is_empty() {
        return Ok(Verdict::DeviceCode(present));
    }
    let needs = own.iter().flat_map(|binary| &binary.needs);
    let libraries: BTreeSet<_> = needs.filter(|need| cuda::is_gpu_library(need)).cloned().collect();
    match expectation {
        Expectation::Nothing => Ok(Verdict::NothingExpected),
        _ if !present.is_empty() => Err(Shortfall::Unserved { requests: unserved, present }),
        Expectation::KernelsOrGpuLibrary if !libraries.is_empty() => {
            Ok(Verdict::CallsLibraries(libraries.into_iter().collect()))
        }
        _ => Err(Shortfall::NoDeviceCode),
    }
}

fn is_met(request: ArchRequest, present: &BTreeSet<Code>) -> bool {
    present.iter().any(|code| request.is_served_by(*code) && (code.is_ptx() || !request.ptx))
}

#[cfg(test)]
mod tests {
    use gpuwheel_model::cuda::ArchList;

    use super::*;
    use crate::Binary;

    fn verdict(
        binaries: &[(&str, &str, &str)],
        archs: &str,
        expectation: Expectation,
    ) -> Result<Verdict, Shortfall> {
        let binaries = binaries.iter().map(|(path, codes, needs)| Binary {
            path: (*path).to_owned(),
            runnable: codes.split_whitespace().map(|code| code.parse().unwrap()).collect(),
            needs: needs.split_whitespace().map(str::to_owned).collect(),
            ..Binary::default()
        });
        let wheel =
            Inspection { name: Some("demo".into()), binaries: binaries.collect(), ..Inspection::default() };
        check(&wheel, &archs.parse::<ArchList>().unwrap().cuda, expectation)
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
            assert_eq!(requests, [beyond.parse().unwrap()]);
        }
        assert!(verdict(&[("a.so", "compute_80", "")], "12.0", Expectation::Kernels).is_ok());
    }

    #[test]
    fn a_bundled_vendor_library_proves_nothing() {
        let wheel =
            [("a.so", "", "libcublas-0a1b2c3d.so.13"), ("demo.libs/libcublas-0a1b2c3d.so.13", "sm_90", "")];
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
