//! Adds the programs and libraries that tell a build of the requested GPUs when it asks about this machine's.

use camino::Utf8Path;
use gpuwheel_model::{
    GpuQuery, Os, Result,
    launcher::{CONFIG_FILE, PROBE_HEADER, STAND_IN_PROGRAMS, STAND_INS_DIR},
};
use gpuwheel_plan::{CudaView, View};

use crate::Provisioner;

impl Provisioner<'_> {
    /// The toolkit must already be in the view. `launcher` is the path of the running gpuwheel.
    pub(super) fn add_stand_ins(&self, view: &View, cuda: &CudaView, launcher: &Utf8Path) -> Result<()> {
        let dir = view.path(STAND_INS_DIR);
        for query in &cuda.stand_ins {
            fs_err::create_dir_all(&dir)?;
            match query {
                GpuQuery::NvidiaSmi => {
                    fs_err::copy(view.bin().join(CONFIG_FILE), dir.join(CONFIG_FILE))?;
                    for name in STAND_IN_PROGRAMS {
                        self.copy_program(launcher, &Os::CURRENT.program(&dir, name))?;
                    }
                }
                GpuQuery::ProbeProgram => {
                    fs_err::write(dir.join(PROBE_HEADER), include_str!("../../stand-ins/gpuwheel_probe.h"))?;
                }
                GpuQuery::Nvml => self.compile_stand_in(view, "libnvidia-ml.so", &[])?,
                GpuQuery::Driver => {
                    // The stub defines all the other functions, so that whatever links the driver still loads.
                    let stub = self.compile_driver_stub_named("libgpuwheel-stub.so", view)?;
                    fs_err::copy(stub, dir.join("libgpuwheel-stub.so"))?;
                    let link_stub =
                        ["-Wl,--no-as-needed,-rpath,$ORIGIN", "-L", dir.as_str(), "-lgpuwheel-stub"];
                    self.compile_stand_in(view, "libcuda.so", &link_stub)?;
                }
                GpuQuery::Torch => {}
            }
        }
        Ok(())
    }

    /// Scripts load such a library both with and without its version, so it gets both names.
    fn compile_stand_in(&self, view: &View, name: &str, link_args: &[&str]) -> Result<()> {
        let dir = view.path(STAND_INS_DIR);
        let source = dir.join("driver.c");
        let library = dir.join(format!("{name}.1"));
        fs_err::write(&source, include_str!("../../stand-ins/driver.c"))?;

        let soname = format!("-Wl,-soname={name}.1");
        let mut command_line = vec![view.launcher.cc.path.as_str(), "-shared", "-fPIC", &soname];
        command_line.extend([source.as_str(), "-o", library.as_str()]);
        command_line.extend(link_args);
        self.run_tool("compile a stand-in for the GPU's driver", &command_line, self.env)?;
        self.link_if_absent(&library, &dir.join(name))
    }
}
