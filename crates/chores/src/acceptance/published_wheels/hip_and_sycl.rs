//! Compares the HIP and SYCL targets that gpuwheel finds in published wheels with those that LLVM's tools list.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use camino::Utf8Path;
use gpuwheel_devkit::published;
use gpuwheel_model::{Vendor, Version, text, xpu::Image};
use gpuwheel_wheel::BinaryFormat;
use xshell::{Shell, cmd};

use super::BITSANDBYTES;
use crate::{
    acceptance::{
        binary_sections::{
            AR_MAGIC, SPIRV_MAGIC, SYCL_IMAGE_ALIGNMENT, amd_targets_in_listing, decompress_zstd_frames,
            read_section, split_at_magics,
        },
        offload_compilers::OffloadCompilers,
    },
    temp_dir::TempDir,
};

/// Each wheel's requirement and platform tag.
const WHEELS: [(&str, &str); 7] = [
    (BITSANDBYTES, "manylinux_2_24_x86_64"),
    (BITSANDBYTES, "win_amd64"),
    ("cupy-rocm-7-0==14.2.0", "manylinux2014_x86_64"),
    ("jax-rocm7-plugin==0.12.1", "manylinux_2_27_x86_64"),
    ("dpctl==0.22.1", "manylinux_2_28_x86_64"),
    ("dpctl==0.22.1", "win_amd64"),
    ("dpnp==0.20.0", "manylinux_2_28_x86_64"),
];

/// These patterns end in `*` because a Windows DLL keeps only eight characters of a section's name.
const HIP_SECTIONS: &str = ".hip_fat*";
const SYCL_SECTIONS: &str = "__CLANG_*";

const PLAIN_BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_BUNDLE_MAGIC: &[u8] = b"CCOB";
const BUNDLE_ALIGNMENT: usize = 4096;
/// The target of portable SYCL code.
const SPIRV_TARGET: &str = "spir64";

/// Returns a line of summary for each wheel.
pub(super) fn compare_with_llvm_tools(shell: &Shell, compilers: &OffloadCompilers) -> Result<Vec<String>> {
    WHEELS
        .iter()
        .map(|(requirement, platform)| compare_wheel(shell, compilers, requirement, platform))
        .collect()
}

/// Compares one wheel binary by binary, and returns its line of summary.
fn compare_wheel(
    shell: &Shell,
    compilers: &OffloadCompilers,
    requirement: &str,
    platform: &str,
) -> Result<String> {
    let wheel = published(requirement, platform)?;
    let temp_dir = TempDir::new()?;
    let unpacked = temp_dir.path();
    cmd!(shell, "python3 -m zipfile -e {wheel} {unpacked}").quiet().run()?;
    let llvm = LlvmTools { shell, compilers, scratch_dir: unpacked };

    let mut all_targets = BTreeSet::new();
    let mut files_with_device_code = 0;
    for binary in gpuwheel_wheel::inspect(&wheel).map_err(anyhow::Error::msg)?.binaries {
        let file = unpacked.join(&binary.path);
        let expected = match binary.format {
            BinaryFormat::Elf | BinaryFormat::Pe => llvm.targets_in_library(&file)?,
            BinaryFormat::Spirv => llvm.targets_in_sycl_image(&fs_err::read(&file)?)?,
            _ => continue,
        };
        let non_cuda_archs = binary.runnable_archs.iter().filter(|arch| arch.vendor() != Vendor::Cuda);
        let found: BTreeSet<String> = non_cuda_archs.map(ToString::to_string).collect();
        ensure!(found == expected, "in {} we see {found:?}, and LLVM's tools {expected:?}", binary.path);

        if !found.is_empty() {
            files_with_device_code += 1;
        }
        all_targets.extend(found);
    }
    ensure!(files_with_device_code > 0, "{requirement} for {platform} has no HIP or SYCL code to compare");

    let targets = text::count(all_targets.len(), "target");
    let files = text::count(files_with_device_code, "file");
    Ok(format!("{requirement} for {platform} has the {targets} that LLVM's tools list, in {files}"))
}

/// Lists the targets of device code with LLVM's tools.
struct LlvmTools<'a> {
    shell: &'a Shell,
    compilers: &'a OffloadCompilers<'a>,
    /// Where the tools' input files are written.
    scratch_dir: &'a Utf8Path,
}

impl LlvmTools<'_> {
    fn targets_in_library(&self, library: &Utf8Path) -> Result<BTreeSet<String>> {
        let mut targets = self.hip_targets_in_library(library)?;
        targets.extend(self.sycl_targets_in_library(library)?);
        Ok(targets)
    }

    fn hip_targets_in_library(&self, library: &Utf8Path) -> Result<BTreeSet<String>> {
        let bundler = self.compilers.llvm_tool("clang-offload-bundler");
        let bundle_file = self.scratch_dir.join("bundle");
        let section = read_section(self.shell, library, HIP_SECTIONS)?;

        let mut targets = BTreeSet::new();
        for bundle in
            split_at_magics(&section, &[PLAIN_BUNDLE_MAGIC, COMPRESSED_BUNDLE_MAGIC], BUNDLE_ALIGNMENT)
        {
            // The bundler would mistake the padding after a compressed bundle for damage.
            fs_err::write(&bundle_file, trim_compressed_bundle(bundle).unwrap_or(bundle))?;
            let listing =
                cmd!(self.shell, "{bundler} --list --type=o --input={bundle_file}").quiet().read()?;
            targets.extend(amd_targets_in_listing(&listing));
        }
        Ok(targets)
    }

    fn sycl_targets_in_library(&self, library: &Utf8Path) -> Result<BTreeSet<String>> {
        // The images are cut out here because clang-offload-extract misses those that are compressed,
        // or that lld has linked.
        let section = read_section(self.shell, library, SYCL_SECTIONS)?;
        let mut images = decompress_zstd_frames(self.shell, &section)?;
        if images.is_empty() {
            let modules = split_at_magics(&section, &[SPIRV_MAGIC], SYCL_IMAGE_ALIGNMENT);
            images = modules.into_iter().map(|module| trim_spirv_padding(module).to_vec()).collect();
        }

        let mut targets = BTreeSet::new();
        for image in images {
            // A library can have thousands of SPIR-V modules, and one with kernels shows the target.
            if image.starts_with(AR_MAGIC) || !targets.contains(SPIRV_TARGET) {
                targets.extend(self.targets_in_sycl_image(&image)?);
            }
        }
        Ok(targets)
    }

    /// `image` is either an archive of ahead-of-time code or a SPIR-V module.
    fn targets_in_sycl_image(&self, image: &[u8]) -> Result<BTreeSet<String>> {
        let image_file = self.scratch_dir.join("image.spv");
        fs_err::write(&image_file, image)?;

        if image.starts_with(AR_MAGIC) {
            self.devices_in_archive(&image_file)
        } else if self.spirv_has_kernels(&image_file)? {
            Ok(BTreeSet::from([SPIRV_TARGET.to_owned()]))
        } else {
            Ok(BTreeSet::new())
        }
    }

    /// The archive has a member for each GPU, named `64.` and then the GPU's hardware version.
    fn devices_in_archive(&self, archive: &Utf8Path) -> Result<BTreeSet<String>> {
        let members = cmd!(self.shell, "ar t {archive}").quiet().read()?;

        let mut devices = BTreeSet::new();
        for version in members.lines().filter_map(|member| member.strip_prefix("64.")) {
            let version = Version::find_in(version).context("no version")?;
            devices.insert(Image::for_hardware(version).to_string());
        }
        Ok(devices)
    }

    fn spirv_has_kernels(&self, module: &Utf8Path) -> Result<bool> {
        let llvm_spirv = self.compilers.llvm_tool("llvm-spirv");
        let disassembly = cmd!(self.shell, "{llvm_spirv} -to-text {module} -o -").quiet().output()?.stdout;
        // 6 is SPIR-V's number for the execution model `Kernel`.
        Ok(String::from_utf8_lossy(&disassembly).contains(" EntryPoint 6 "))
    }
}

/// Cuts a compressed bundle to the size that its header states. Returns `None` for a plain bundle.
fn trim_compressed_bundle(bundle: &[u8]) -> Option<&[u8]> {
    let after_magic = bundle.strip_prefix(COMPRESSED_BUNDLE_MAGIC)?;
    // The size follows four bytes that give the format's version and the compression method.
    let total_size = u32::from_le_bytes(*after_magic.get(4..)?.first_chunk()?);
    bundle.get(..total_size as usize)
}

/// Removes the zero words, of four bytes each, that follow a SPIR-V module.
fn trim_spirv_padding(module: &[u8]) -> &[u8] {
    let padding_words = module.rchunks(4).take_while(|word| *word == [0; 4]).count();
    &module[..module.len() - 4 * padding_words]
}
