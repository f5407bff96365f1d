//! Adjusts conda-forge's g++ for building wheels, by giving it a new specs file.

use anyhow::{Context, anyhow};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::run_probe;
use gpuwheel_model::{Manylinux, Result};

use crate::{Provisioner, libstdcxx::write_split_libstdcxx};

impl Provisioner<'_> {
    /// Replaces the specs file of the compiler `cxx`.
    ///
    /// As conda-forge ships it, g++ writes its own prefix into every library as a search path. It also
    /// sees none of the system's headers, such as Debian's `pyconfig.h`. The new specs fix both. With a
    /// `tag`, they also make it link a libstdc++ that the tag allows.
    pub(crate) fn write_gcc_specs(&self, cxx: &Utf8Path, tag: Option<Manylinux>) -> Result<()> {
        let libgcc = self.find_gcc_file(cxx, "libgcc.a")?;
        let gcc_lib_dir = libgcc.parent().context("it has no folder of its own")?;

        let mut specs = self.query_gcc(cxx, "-dumpspecs")?;
        specs += "*self_spec:\n+ -idirafter /usr/include\n\n";
        if let Some(tag) = tag {
            let libstdcxx_dir = gcc_lib_dir.join("manylinux");
            self.install_manylinux_libstdcxx(cxx, tag, &libstdcxx_dir)?;
            // This folder is searched first, because a folder that a project names may hold a libstdc++ too.
            specs += &format!("*link:\n+ -L{}\n\n", escape_for_specs(&libstdcxx_dir));
        }

        let specs_file = gcc_lib_dir.join("specs");
        // The old file is a hard link into the download cache, so it must not be written to.
        let _ = std::fs::remove_file(&specs_file);
        Ok(fs_err::write(specs_file, specs)?)
    }

    /// Fills `dir` with a libstdc++ whose shared part has only the symbols that `tag` allows.
    fn install_manylinux_libstdcxx(&self, cxx: &Utf8Path, tag: Manylinux, dir: &Utf8Path) -> Result<()> {
        let static_library = self.find_gcc_file(cxx, "libstdc++.a")?;
        let shared_library = self.find_gcc_file(cxx, "libstdc++.so.6")?;
        let new_archive = write_split_libstdcxx(&static_library, &shared_library, tag, dir)?;

        let ranlib = format!("{}ranlib", cxx.as_str().trim_end_matches("g++"));
        self.run_tool("index the C++ library", &[&ranlib, new_archive.as_str()], self.env)
    }

    /// Asks the compiler where its library `file_name` is.
    fn find_gcc_file(&self, cxx: &Utf8Path, file_name: &str) -> Result<Utf8PathBuf> {
        let output = self.query_gcc(cxx, &format!("-print-file-name={file_name}"))?;
        Ok(output.trim().into())
    }

    fn query_gcc(&self, cxx: &Utf8Path, flag: &str) -> Result<String> {
        Ok(run_probe(cxx, &[flag], self.env).map_err(|reason| anyhow!("{reason}"))?)
    }
}

/// Puts a backslash before each character that has a meaning in a specs file.
fn escape_for_specs(path: &Utf8Path) -> String {
    let mut escaped = String::new();
    for c in path.as_str().chars() {
        if " %|#".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
