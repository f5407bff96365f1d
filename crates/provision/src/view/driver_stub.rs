//! Compiles stubs of the GPU driver's libraries, to link against and to load on a machine with no driver.

use std::collections::BTreeSet;

use camino::Utf8PathBuf;
use gpuwheel_host::{CacheBucket, list_dir};
use gpuwheel_model::{Cause, Failure, Result, fingerprint, launcher::Program};
use gpuwheel_plan::View;

use crate::{Provisioner, map_tool_failure};

/// The error code that every stub function returns. NVIDIA's own stub returns it too.
const CUDA_ERROR_STUB_LIBRARY: u8 = 34;
/// The headers that declare the functions of `libcuda`.
const DRIVER_HEADERS: [&str; 5] = ["cuda.h", "cudaEGL.h", "cudaGL.h", "cudaProfiler.h", "cudaVDPAU.h"];
/// The endings of a function's name. The last two are for code built with per-thread default streams.
const STREAM_SUFFIXES: [&str; 3] = ["", "_ptds", "_ptsz"];

impl Provisioner<'_> {
    /// Compiles a stub with every driver function that the view's headers declare.
    pub(super) fn compile_driver_stub_named(&self, soname: &str, view: &View) -> Result<Utf8PathBuf> {
        let mut functions = BTreeSet::new();
        for header in list_dir(view.path("include")) {
            if !header.file_name().is_some_and(|name| DRIVER_HEADERS.contains(&name)) {
                continue;
            }
            for function in declared_functions(&String::from_utf8_lossy(&fs_err::read(header)?)) {
                functions.extend(STREAM_SUFFIXES.map(|suffix| format!("{function}{suffix}")));
            }
        }
        self.compile_stub_library(soname, &functions, &view.launcher.cc)
    }

    /// Compiles a shared library with this `soname`, in which each of `functions` only returns an error.
    pub fn compile_stub_library(
        &self,
        soname: &str,
        functions: &BTreeSet<String>,
        cc: &Program,
    ) -> Result<Utf8PathBuf> {
        let key = fingerprint(&(soname, functions, cc.path.file_name()));
        let dir = self.cache.entry_dir(CacheBucket::Programs, &format!("stub-{key}"));
        let source = dir.join("stub.c");
        let library = dir.join("stub.so");

        self.get_or_create_entry(&dir, || {
            fs_err::write(&source, stub_source(functions))?;

            let soname_flag = format!("-soname={soname}");
            let mut command_line = vec![cc.path.as_str(), "-shared", "-fPIC", "-nostdlib"];
            command_line.extend(["-Xlinker", &soname_flag, source.as_str(), "-o", library.as_str()]);
            self.run_tool("compile a stub of the driver library", &command_line, self.env)
                .map_err(|failure| map_tool_failure(failure, blame_host_compiler))
        })?;
        Ok(library)
    }
}

fn blame_host_compiler(failure: Failure) -> Failure {
    Failure::new(Cause::HostCompiler, failure.message, "Point CC and CXX at a working compiler.")
}

/// Returns C code that defines each of `functions` as an alias of one failing function.
fn stub_source(functions: &BTreeSet<String>) -> String {
    let mut source = format!("static int stub(void) {{ return {CUDA_ERROR_STUB_LIBRARY}; }}\n");
    for function in functions {
        if function.chars().all(is_identifier_char) {
            source += &format!("int {function}(void) __attribute__((alias(\"stub\")));\n");
        }
    }
    source
}

/// Returns the driver functions that `header` declares, and the versioned names, such as `cuInit_v2`,
/// that its macros replace them with.
fn declared_functions(header: &str) -> Vec<String> {
    // Some declarations have a line break before the function's name.
    let header = header.replace("CUDAAPI\n", "CUDAAPI ");
    let declarations =
        header.lines().filter(|line| line.contains("CUDAAPI") || line.trim_start().starts_with("#define cu"));
    let identifiers = declarations.flat_map(|line| line.split(|c| !is_identifier_char(c)));
    identifiers.filter(|identifier| is_driver_function(identifier)).map(str::to_owned).collect()
}

/// Whether `identifier` is `cu` followed by a capital letter, as in `cuInit`.
fn is_driver_function(identifier: &str) -> bool {
    identifier.strip_prefix("cu").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
}

fn is_identifier_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_declarations_and_macros_but_not_names_in_comments() {
        let header = "#define cuInit cuInit_v2\n * See cuOther.\nCUresult CUDAAPI cuFree(void* cursor);\nCUresult CUDAAPI\ncuLinkDestroy(CUlinkState state);";
        assert_eq!(declared_functions(header), ["cuInit", "cuInit_v2", "cuFree", "cuLinkDestroy"]);
    }
}
