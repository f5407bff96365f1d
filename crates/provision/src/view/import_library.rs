//! Creates the import library (`.lib`) that MSVC needs in order to link against a DLL.
//!
//! NVIDIA's Python packages ship most of their DLLs without one.

use anyhow::Context;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{CacheBucket, file_stamp};
use gpuwheel_model::{Cause, Failure, Result, fingerprint};
use object::{ReadCache, read::pe::PeFile64};

use crate::{Provisioner, map_tool_failure};

impl Provisioner<'_> {
    /// Returns an import library for `dll`. It is made by the `lib.exe` beside the compiler `cl`.
    pub(super) fn create_import_library(&self, dll: &Utf8PathBuf, cl: &Utf8Path) -> Result<Utf8PathBuf> {
        let key = fingerprint(&(dll, file_stamp([dll])));
        let dir = self.cache.entry_dir(CacheBucket::Programs, &format!("imports-{key}"));
        let def_file = dir.join("exports.def");
        let library = dir.join("imports.lib");

        self.get_or_create_entry(&dir, || {
            let exports = exported_names(dll).with_context(|| format!("cannot read {dll}"))?;
            let dll_name = dll.file_name().unwrap_or_default();
            fs_err::write(&def_file, format!("LIBRARY \"{dll_name}\"\nEXPORTS\n{}\n", exports.join("\n")))?;

            let lib_exe = cl.with_file_name("lib.exe");
            let def_flag = format!("/DEF:{def_file}");
            let out_flag = format!("/OUT:{library}");
            let command_line = [lib_exe.as_str(), "/NOLOGO", "/MACHINE:X64", &def_flag, &out_flag];
            self.run_tool(&format!("make an import library for {dll_name}"), &command_line, self.env)
                .map_err(|failure| map_tool_failure(failure, blame_visual_studio))
        })?;
        Ok(library)
    }
}

fn blame_visual_studio(failure: Failure) -> Failure {
    Failure::new(Cause::MsvcSetup, failure.message, "Repair Visual Studio in its installer.")
}

fn exported_names(dll: &Utf8Path) -> anyhow::Result<Vec<String>> {
    let data = ReadCache::new(fs_err::File::open(dll)?.into_file());
    let table = PeFile64::parse(&data)?.export_table()?.context("it exports nothing")?;

    let mut names = Vec::new();
    for (name_pointer, _) in table.name_iter() {
        let name = table.name_from_pointer(name_pointer)?;
        names.push(String::from_utf8_lossy(name).into_owned());
    }
    Ok(names)
}
