//! Checks that repaired wheels load in a new virtual environment.
//!
//! A SYCL wheel must use the runtime from Intel's Python packages, and a HIP wheel the system's ROCm.

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use xshell::{Cmd, Shell, cmd};

use crate::{
    acceptance::offload_compilers::OffloadCompilers,
    gpuwheel_command::{Gpuwheel, reported_wheel},
    temp_dir::TempDir,
};

/// The library's search path names a toolkit that does not exist, as it would on another machine.
const LINK_OPTIONS: [&str; 3] = ["-shared", "-fPIC", "-Wl,-rpath,/nowhere/toolkit/lib"];
/// The `__init__.py` of each package.
const LOAD_LIBRARY: &str =
    "import ctypes, pathlib; library = ctypes.CDLL(pathlib.Path(__file__).with_name('kernels.so'))";

/// Returns a line of summary for each wheel.
pub(super) fn check_they_load(gpuwheel: &Gpuwheel, compilers: &OffloadCompilers) -> Result<Vec<String>> {
    let shell = gpuwheel.shell;
    let temp_dir = TempDir::new()?;
    let dir = temp_dir.path();

    let sycl_wheel =
        make_wheel(shell, dir, "with_sycl", |library| compilers.compile_sycl(&LINK_OPTIONS, library))?;
    let sycl_wheel = repair_and_verify(gpuwheel, dir, &sycl_wheel, "pvc")?;
    let hip_wheel =
        make_wheel(shell, dir, "with_hip", |library| compilers.compile_hip(&LINK_OPTIONS, library))?;
    let hip_wheel = repair_and_verify(gpuwheel, dir, &hip_wheel, "gfx90a")?;

    let venv = VirtualEnv::create(shell, dir)?;
    venv.install(&[sycl_wheel.as_str(), hip_wheel.as_str()])?;
    let hip_summary = check_hip_runtime_loads(&venv)?;
    let sycl_summary = check_sycl_kernel_runs(&venv)?;
    Ok(vec![sycl_summary, hip_summary])
}

fn check_hip_runtime_loads(venv: &VirtualEnv) -> Result<String> {
    let version: u32 = venv.python("import with_hip; print(with_hip.library.version())").read()?.parse()?;
    ensure!(version > 0, "HIP's runtime gave no version");
    Ok(format!("a repaired HIP wheel loaded the machine's runtime, {version}"))
}

fn check_sycl_kernel_runs(venv: &VirtualEnv) -> Result<String> {
    let memory_map = venv.python("import with_sycl; print(open('/proc/self/maps').read())").read()?;
    let libsycl =
        memory_map.lines().find(|line| line.contains("/libsycl.so")).context("libsycl is not loaded")?;
    ensure!(libsycl.contains(venv.root.as_str()), "libsycl is not the environment's: {libsycl}");

    // Intel's OpenCL runtime lets the CPU run the kernel, so that no GPU or driver is needed.
    let version =
        venv.python("from importlib.metadata import version; print(version('intel-sycl-rt'))").read()?;
    venv.install(&[&format!("intel-opencl-rt=={version}")])?;
    let answer = venv
        .python("import with_sycl; print(with_sycl.library.answer(21))")
        .env("OCL_ICD_FILENAMES", venv.root.join("lib/libintelocl.so"))
        .read()?;
    ensure!(answer == "42", "the SYCL kernel doubled 21 to {answer}");
    Ok(format!("a repaired SYCL wheel ran its kernel with intel-sycl-rt {version}"))
}

/// Makes a wheel of the package `name`, whose one library `compile` writes. Its RECORD is empty.
fn make_wheel(
    shell: &Shell,
    dir: &Utf8Path,
    name: &str,
    compile: impl FnOnce(&Utf8Path) -> Result<()>,
) -> Result<Utf8PathBuf> {
    let package = dir.join(name);
    shell.write_file(package.join("__init__.py"), LOAD_LIBRARY)?;
    compile(&package.join("kernels.so"))?;

    let tag = "py3-none-linux_x86_64";
    let dist_info = dir.join(format!("{name}-1.0.dist-info"));
    let metadata_file = format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n");
    let wheel_file = format!("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n");
    shell.write_file(dist_info.join("METADATA"), metadata_file)?;
    shell.write_file(dist_info.join("WHEEL"), wheel_file)?;
    shell.write_file(dist_info.join("RECORD"), "")?;

    let wheel = dir.join(format!("{name}-1.0-{tag}.whl"));
    cmd!(shell, "python3 -m zipfile -c {wheel} {package} {dist_info}").quiet().run()?;
    Ok(wheel)
}

/// Returns the path of the repaired wheel, which has passed `gpuwheel verify` for `arch`.
fn repair_and_verify(
    gpuwheel: &Gpuwheel,
    dir: &Utf8Path,
    wheel: &Utf8Path,
    arch: &str,
) -> Result<Utf8PathBuf> {
    // `repair` refuses a wheel with an empty RECORD, and `rename` fills that in.
    let renamed_dir = dir.join("renamed");
    let rename_report =
        gpuwheel.run(&["rename", wheel.as_str(), "--version", "1.0", "--out", renamed_dir.as_str()])?;
    let renamed = reported_wheel(&rename_report)?;

    let repaired_dir = dir.join("repaired");
    let repair_report = gpuwheel.run(&["repair", renamed.as_str(), "--out", repaired_dir.as_str()])?;
    let repaired = reported_wheel(&repair_report)?;

    gpuwheel.run(&["verify", repaired.as_str(), "--arch", arch])?;
    Ok(repaired.to_owned())
}

/// A Python virtual environment that uv manages.
struct VirtualEnv<'a> {
    shell: &'a Shell,
    root: Utf8PathBuf,
    uv: Utf8PathBuf,
    uv_cache_dir: Utf8PathBuf,
}

impl<'a> VirtualEnv<'a> {
    /// Creates the environment, and an empty cache for uv, in `dir`.
    fn create(shell: &'a Shell, dir: &Utf8Path) -> Result<Self> {
        let uv = gpuwheel_devkit::from_pypi(&["uv"])?.join("bin/uv");
        let venv = Self { shell, root: dir.join("environment"), uv, uv_cache_dir: dir.join("uv") };
        venv.uv().args(["venv", "-q", "--python", "python3", venv.root.as_str()]).run()?;
        Ok(venv)
    }

    fn install(&self, requirements: &[&str]) -> Result<()> {
        let python = self.root.join("bin/python");
        self.uv()
            .args(["pip", "install", "-q", "--system-certs", "--python", python.as_str()])
            .args(requirements)
            .run()?;
        Ok(())
    }

    /// Returns a command that runs Python code with no environment variables that could help it find libraries.
    fn python(&self, code: &str) -> Cmd<'a> {
        self.shell.cmd(self.root.join("bin/python")).args(["-I", "-c", code]).env_clear().quiet()
    }

    fn uv(&self) -> Cmd<'a> {
        self.shell.cmd(&self.uv).env("UV_CACHE_DIR", &self.uv_cache_dir).quiet()
    }
}
