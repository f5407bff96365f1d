//! Stand-ins for the driver's libraries, to link against and to load where there is no driver.

use std::collections::BTreeSet;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Shelf, children};
use gpuwheel_model::{Cause, Failure, fingerprint, launcher::Program};

use crate::{Provisioner, reword};

/// `CUDA_ERROR_STUB_LIBRARY`, which NVIDIA's own stub returns too.
const STUB_ERROR: u8 = 34;

impl Provisioner<'_> {
    /// Compiles a library with every driver function that the headers in `include` declare.
    #[cfg_attr(windows, expect(dead_code))]
    pub(super) fn driver_stub(&self, include: &Utf8Path, cc: &Program) -> Result<Utf8PathBuf> {
        let mut names = BTreeSet::new();
        for header in children(include).iter().filter(|path| path.file_name().is_some_and(is_driver_header)) {
            names.extend(functions(&String::from_utf8_lossy(&fs_err::read(header)?)));
        }
        let variants =
            names.iter().flat_map(|name| ["", "_ptds", "_ptsz"].map(|stream| format!("{name}{stream}")));
        self.stub_library("libcuda.so.1", &variants.collect(), cc)
    }

    /// Compiles a library that the loader takes for `name`, and in which each of `functions` only fails.
    pub fn stub_library(
        &self,
        name: &str,
        functions: &BTreeSet<String>,
        cc: &Program,
    ) -> Result<Utf8PathBuf> {
        let dir = self.cache.entry(
            Shelf::Programs,
            &format!("stub-{}", fingerprint(&(name, functions, cc.path.file_name()))),
        );
        let (source, library) = (dir.join("stub.c"), dir.join("stub.so"));
        self.once(&dir, || {
            let is_identifier =
                |name: &&String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let aliases = functions
                .iter()
                .filter(is_identifier)
                .map(|it| format!("int {it}(void) __attribute__((alias(\"stub\")));\n"));
            fs_err::write(
                &source,
                format!("static int stub(void) {{ return {STUB_ERROR}; }}\n{}", aliases.collect::<String>()),
            )?;
            let own_name = format!("-soname={name}");
            let words = [
                cc.path.as_str(),
                "-shared",
                "-fPIC",
                "-nostdlib",
                "-Xlinker",
                &own_name,
                source.as_str(),
                "-o",
                library.as_str(),
            ];
            self.run("compile a stub of the driver library", &words, self.variables).map_err(|error| {
                reword(error, |failure| {
                    Failure::new(
                        Cause::HostCompiler,
                        failure.message,
                        "Point CC and CXX at a working compiler.",
                    )
                })
            })
        })?;
        Ok(library)
    }
}

fn is_driver_header(name: &str) -> bool {
    ["cuda.h", "cudaEGL.h", "cudaGL.h", "cudaProfiler.h", "cudaVDPAU.h"].contains(&name)
}

/// The declared names, and the versioned ones that macros put in their place.
fn functions(header: &str) -> Vec<String> {
    // Some declarations break their line before the name.
    let header = header.replace("CUDAAPI\n", "CUDAAPI ");
    let lines =
        header.lines().filter(|line| line.contains("CUDAAPI") || line.trim_start().starts_with("#define cu"));
    let words = lines.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    words
        .filter(|word| {
            word.strip_prefix("cu").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
        })
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_every_form_of_declaration_and_no_mention() {
        let header = "#define cuInit cuInit_v2\n * See cuOther.\nCUresult CUDAAPI cuFree(void* cursor);\nCUresult CUDAAPI\ncuLinkDestroy(CUlinkState state);";
        assert_eq!(super::functions(header), ["cuInit", "cuInit_v2", "cuFree", "cuLinkDestroy"]);
    }
}
