//! Everything in a plan that is particular to CUDA.

mod archs;
mod catalog;
mod libraries;
mod toolkit;

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use gpuwheel_host::{
    compiler::Compiler,
    cuda::{Layer, Toolkit},
    python::Python,
};
use gpuwheel_model::{
    Cause, Failure, Os, Target, Vendor, Version,
    cuda::{ArchRequest, Sm, Suffix, versioned_variables},
    launcher::CudaLaunch,
    text,
};

use crate::{
    CudaView, Profile, View, compiler,
    draft::Draft,
    environment::Environment,
    toolchain::{Chosen, Sample, Toolchain},
    torch,
    view::Furnishing,
};
use catalog::CATALOG;
pub(crate) use catalog::can_provision;
pub use catalog::ptx_limit;
use toolkit::Demand;

struct Cuda {
    toolkit: Toolkit,
    requests: Vec<ArchRequest>,
    /// Whether no GPU was named or is visible.
    requests_are_defaults: bool,
    /// The toolkit's own first, so that its files win.
    layers: Vec<Layer>,
}

pub(crate) fn plan(draft: &mut Draft, python: &Python) -> Result<Chosen, Failure> {
    check_system(draft, python)?;
    let wanted = archs::wanted(draft)?;
    let mut demand = Demand::new(draft, wanted.as_deref().unwrap_or_default());
    let given = toolkit::given(draft)?;
    let torch = torch::choose(draft, python, |default| {
        format!("cu{}", demand.version_for_torch(given, default).unwrap_or(default).compact())
    });
    torch::check_vendor(draft, torch.as_ref(), Vendor::Cuda)?;
    demand.torch = torch.as_ref().and_then(|torch| torch.cuda);
    let toolkit = toolkit::choose(draft, &demand)?;
    let requests = archs::settle(draft, wanted.clone(), &toolkit, torch.as_ref())?;
    let layers = libraries::layers(draft, &toolkit, torch.as_ref())?;
    Ok((torch, Box::new(Cuda { toolkit, requests, requests_are_defaults: wanted.is_none(), layers })))
}

fn check_system(draft: &Draft, python: &Python) -> Result<(), Failure> {
    let (system, instead) = match draft.os() {
        Os::Macos => ("macOS", "`--accelerator metal` or `--accelerator cpu`"),
        Os::Windows if python.machine == "aarch64" => ("Windows on arm64", "`--accelerator cpu`"),
        _ => return Ok(()),
    };
    let message = format!("there is no CUDA for {system} (chosen by {})", draft.origins["accelerator"]);
    Err(Failure::new(
        Cause::ToolkitNotFound,
        message,
        format!("Build on Linux or x64 Windows, or use {instead}."),
    ))
}

/// The CUDA version of the torch to fetch for a wheel of this `major`, given the default index's.
pub(crate) fn torch_build_for(major: u32, default: Version) -> Version {
    let versions = CATALOG.releases.iter().map(|release| release.version).filter(|it| it.major == major);
    versions.min().filter(|_| default.major != major).unwrap_or(default)
}

impl Cuda {
    /// The list in torch's grammar, which has no `f` and no lone PTX; the launcher restores both.
    fn torch_list(&self) -> String {
        let entries = self.requests.iter().map(|it| ArchRequest {
            sm: archs::for_torch(it.sm),
            cubin: true,
            ptx: it.ptx,
        });
        text::join(ArchRequest::merge(entries.collect()), ";")
    }

    fn cmake_list(&self) -> String {
        let entries = self.requests.iter().map(|it| match (it.cubin, it.ptx) {
            (true, true) => it.sm.to_string(),
            (true, false) => format!("{}-real", it.sm),
            _ => format!("{}-virtual", it.sm),
        });
        text::join(entries, ";")
    }
}

impl Toolchain for Cuda {
    fn toolkit(&self) -> (Option<Version>, Option<Utf8PathBuf>) {
        (Some(self.toolkit.version), Some(self.toolkit.root.clone()))
    }

    fn targets(&self) -> Vec<Target> {
        self.requests.iter().copied().map(Target::Cuda).collect()
    }

    fn threads(&self) -> usize {
        self.requests.len()
    }

    fn compiler_limits(&self) -> compiler::Limits {
        let Toolkit { version, max_gcc, max_clang, max_msvc, .. } = self.toolkit;
        compiler::Limits {
            cuda: Some(version),
            max_msvc,
            max_gcc,
            max_clang,
            clashing_glibc: CATALOG.clashing_glibc(version),
        }
    }

    /// As `80;90`, each entry being the nearest that the project offers.
    fn project_list(&self, profile: &Profile) -> String {
        let offered = archs::offered(profile);
        let nearest = |request: &ArchRequest| {
            archs::nearest(&offered, *request).unwrap_or(Sm { suffix: Suffix::Plain, ..request.sm })
        };
        text::join(self.requests.iter().map(nearest).collect::<std::collections::BTreeSet<_>>(), ";")
    }

    fn cmake_definitions(&self) -> BTreeMap<String, String> {
        [("CMAKE_CUDA_ARCHITECTURES".to_owned(), self.cmake_list())].into()
    }

    fn furnish(&self, draft: &Draft, _: &Compiler) -> Result<Furnishing, Failure> {
        let (toolkit, is_windows) = (&self.toolkit, draft.os() == Os::Windows);
        let launch = CudaLaunch {
            nvcc: toolkit.nvcc.clone(),
            requests: archs::for_launcher(draft, &self.requests),
            requests_are_defaults: self.requests_are_defaults,
            supported: toolkit.archs.clone(),
            needs_standard_preprocessor: is_windows && toolkit.version >= CATALOG.standard_preprocessor_from,
        };
        let parts = CudaView { bin_dirs: toolkit.bin_dirs.clone(), layers: self.layers.clone() };
        let mut furnishing =
            Furnishing { cuda: Some((launch, parts)), stamp: toolkit.stamp.clone(), ..Furnishing::default() };
        // MSVC is told through INCLUDE and LIB.
        if !is_windows {
            furnishing.compile_args =
                ["-isystem{view}/include", "-isystem{view}/include/cccl"].map(String::from).into();
            furnishing.link_args = ["-L{view}/lib64", "-L{view}/lib64/stubs"].map(String::from).into();
            furnishing.link_args.push(format!("-Wl,-rpath-link,{{view}}/lib64:{{view}}/{}", View::LINK_ONLY));
        }
        Ok(furnishing)
    }

    fn sample(&self) -> Sample {
        Sample {
            compiler: Some("bin/nvcc"),
            options: &[],
            file_name: "sample.cu",
            source: "#include <cmath>\n__global__ void sample(float* x) { *x = sinf(*x); }\n",
        }
    }

    fn point_at(&self, view: &View, environment: &mut Environment, draft: &Draft) {
        let homes = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT_DIR"];
        homes.iter().for_each(|name| environment.put(name, &view.dir));
        ["CUDACXX", "PYTORCH_NVCC"].iter().for_each(|name| environment.put(name, view.command("bin/nvcc")));
        environment.put("CUDAHOSTCXX", view.compilers().1);
        environment.put("TORCH_CUDA_ARCH_LIST", self.torch_list());
        environment.put("CUDAARCHS", self.cmake_list());
        if draft.os() == Os::Windows {
            versioned_variables(self.toolkit.version)
                .iter()
                .for_each(|name| environment.put(name, &view.dir));
            environment.prepend(draft, "INCLUDE", vec![view.path("include"), view.path("include/cccl")]);
            return environment.prepend(draft, "LIB", vec![view.lib()]);
        }
        environment.prepend(draft, "LIBRARY_PATH", vec![view.lib(), view.path("lib64/stubs")]);
        // torch loads its own copies of these libraries, and breaks when others come first.
        if !draft.uses_torch() && !draft.is_cross() {
            environment.prepend(draft, "LD_LIBRARY_PATH", vec![view.lib()]);
        }
    }
}
