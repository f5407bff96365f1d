//! Reads AMD's device code: offload bundles, the code objects in them, and the kernel packs of split builds.

pub(crate) mod bundle;
pub(crate) mod code_object;
pub(crate) mod kpack;

/// Whether the section called `name` holds HIP's offload bundles.
pub(crate) fn is_bundle_section(name: &str) -> bool {
    // Microsoft's linker truncates section names to eight bytes.
    [".hip_fatbin", ".hip_fat"].contains(&name)
}
