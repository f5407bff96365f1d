//! GPU architectures of every vendor: a [`Target`] is what the user asks for, and an [`Arch`] is what a
//! binary turns out to contain.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::{
    Vendor,
    cuda::{self, ArchRequest, Code, Sm},
    rocm::{self, GfxTarget},
    xpu::{self, Image},
};

/// One architecture to build for. It is one entry of `--arch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Cuda(ArchRequest),
    Rocm(GfxTarget),
    Xpu(Image),
    Metal,
}

/// One kind of device code that a binary contains, such as `sm_86` or `gfx90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arch {
    Cuda(Code),
    Rocm(GfxTarget),
    Xpu(Image),
    /// A Metal library or shader source, which macOS compiles for whichever GPU it has.
    Metal,
}

impl Target {
    /// Returns the product name and the target of each known GPU, of all vendors.
    pub fn products() -> impl Iterator<Item = (&'static str, Self)> {
        let nvidia = cuda::products()
            .map(|(name, capability)| (name, Self::Cuda(ArchRequest::cubin(Sm::plain(capability)))));
        let amd = rocm::products().map(|(name, gfx)| (name, Self::Rocm(gfx)));
        let intel = xpu::products().map(|(name, image)| (name, Self::Xpu(image)));
        nvidia.chain(amd).chain(intel)
    }

    pub fn vendor(self) -> Vendor {
        match self {
            Self::Cuda(_) => Vendor::Cuda,
            Self::Rocm(_) => Vendor::Rocm,
            Self::Xpu(_) => Vendor::Xpu,
            Self::Metal => Vendor::Metal,
        }
    }

    /// Whether device code of the kind `arch` satisfies this target. A request for PTX needs PTX.
    pub fn is_satisfied_by(self, arch: Arch) -> bool {
        match (self, arch) {
            (Self::Cuda(request), Arch::Cuda(code)) => {
                request.is_served_by(code) && (code.is_ptx() || !request.ptx)
            }
            (Self::Rocm(request), Arch::Rocm(code)) => code.may_serve(request),
            (Self::Xpu(request), Arch::Xpu(code)) => code.serves(request),
            (Self::Metal, Arch::Metal) => true,
            _ => false,
        }
    }

    /// Returns exactly the device code that `targets` ask for, sorted.
    pub fn requested_code(targets: &[Self]) -> Vec<Arch> {
        let mut code = Vec::new();
        for target in targets {
            match *target {
                Self::Cuda(request) => {
                    code.extend(ArchRequest::requested_code(&[request]).into_iter().map(Arch::Cuda));
                }
                Self::Rocm(gfx) => code.push(Arch::Rocm(gfx)),
                Self::Xpu(image) => code.push(Arch::Xpu(image)),
                Self::Metal => code.push(Arch::Metal),
            }
        }
        code.sort();
        code
    }

    /// Returns the CUDA request, if this is a CUDA target.
    pub fn cuda(self) -> Option<ArchRequest> {
        if let Self::Cuda(request) = self { Some(request) } else { None }
    }

    /// Returns the target ID, if this is a ROCm target.
    pub fn rocm(self) -> Option<GfxTarget> {
        if let Self::Rocm(gfx) = self { Some(gfx) } else { None }
    }

    /// Returns the kind of SYCL image, if this is an XPU target.
    pub fn xpu(self) -> Option<Image> {
        if let Self::Xpu(image) = self { Some(image) } else { None }
    }
}

impl Arch {
    pub fn vendor(self) -> Vendor {
        match self {
            Self::Cuda(_) => Vendor::Cuda,
            Self::Rocm(_) => Vendor::Rocm,
            Self::Xpu(_) => Vendor::Xpu,
            Self::Metal => Vendor::Metal,
        }
    }

    /// Returns the cubin or PTX, if this is CUDA code.
    pub fn cuda(self) -> Option<Code> {
        if let Self::Cuda(code) = self { Some(code) } else { None }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cuda(request) => request.fmt(f),
            Self::Rocm(gfx) => gfx.fmt(f),
            Self::Xpu(image) => image.fmt(f),
            Self::Metal => f.write_str("metal"),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cuda(code) => code.fmt(f),
            Self::Rocm(gfx) => gfx.fmt(f),
            Self::Xpu(image) => image.fmt(f),
            Self::Metal => f.write_str("metal"),
        }
    }
}

impl Serialize for Arch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
