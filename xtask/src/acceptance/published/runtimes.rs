//! Repaired wheels load in a new environment: SYCL with Intel's packages, and HIP with the machine's ROCm.

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use xshell::cmd;

use super::compilers::Compilers;
use crate::gpuwheel_command::{Gpuwheel, reported_wheel};

const LINKED: [&str; 3] = ["-shared", "-fPIC", "-Wl,-rpath,/nowhere/toolkit/lib"];
const LOAD: &str = "import ctypes, pathlib; it = ctypes.CDLL(pathlib.Path(__file__).with_name('kernels.so'))";

pub(super) fn repaired_wheels_load(gpuwheel: &Gpuwheel, compilers: &Compilers) -> Result<String> {
    let (shell, scratch) = (gpuwheel.shell, tempfile::tempdir()?);
    let dir = <&Utf8Path>::try_from(scratch.path())?;
    let sycl = repaired(gpuwheel, dir, "with_sycl", "pvc", |path| compilers.sycl(&LINKED, path))?;
    let hip = repaired(gpuwheel, dir, "with_hip", "gfx90a", |path| compilers.hip(&LINKED, path))?;

    let (uv, environment) = (gpuwheel_devkit::from_pypi(&["uv"])?.join("bin/uv"), dir.join("environment"));
    let python = environment.join("bin/python");
    let _cache = shell.push_env("UV_CACHE_DIR", dir.join("uv"));
    let install = |what: &[&str]| {
        cmd!(shell, "{uv} pip install -q --system-certs --python {python} {what...}").quiet().run()
    };
    let run = |code: &str| cmd!(shell, "{python} -I -c {code}").env_clear().quiet();
    cmd!(shell, "{uv} venv -q --python python3 {environment}").quiet().run()?;
    install(&[sycl.as_str(), hip.as_str()])?;

    let version: u32 = run("import with_hip; print(with_hip.it.version())").read()?.parse()?;
    ensure!(version > 0, "HIP's runtime gave no version");
    let maps = run("import with_sycl; print(open('/proc/self/maps').read())").read()?;
    let loaded = maps.lines().find(|line| line.contains("/libsycl.so")).context("libsycl is not loaded")?;
    ensure!(loaded.contains(environment.as_str()), "libsycl is not the environment's: {loaded}");

    // The CPU stands in for a GPU, and this package for its driver.
    let runtime = run("import importlib.metadata as it; print(it.version('intel-sycl-rt'))").read()?;
    install(&[&format!("intel-opencl-rt=={runtime}")])?;
    let answer = run("import with_sycl; print(with_sycl.it.answer(21))")
        .env("OCL_ICD_FILENAMES", environment.join("lib/libintelocl.so"))
        .read()?;
    ensure!(answer == "42", "the SYCL kernel doubled 21 to {answer}");
    Ok(format!(
        "a repaired SYCL wheel ran its kernel with intel-sycl-rt {runtime}\n\
         a repaired HIP wheel loaded the machine's runtime, {version}"
    ))
}

/// A wheel of one library, which `compile` makes, once it has passed `repair` and `verify`.
fn repaired(
    gpuwheel: &Gpuwheel,
    dir: &Utf8Path,
    name: &str,
    arch: &str,
    compile: impl FnOnce(&Utf8Path) -> Result<()>,
) -> Result<Utf8PathBuf> {
    let (shell, tag) = (gpuwheel.shell, "py3-none-linux_x86_64");
    let (package, info) = (dir.join(name), dir.join(format!("{name}-1.0.dist-info")));
    shell.write_file(package.join("__init__.py"), LOAD)?;
    shell
        .write_file(info.join("METADATA"), format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"))?;
    shell.write_file(
        info.join("WHEEL"),
        format!("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n"),
    )?;
    shell.write_file(info.join("RECORD"), "")?;
    compile(&package.join("kernels.so"))?;
    let (plain, out) = (dir.join(format!("{name}-1.0-{tag}.whl")), dir.join("repaired"));
    cmd!(shell, "python3 -m zipfile -c {plain} {package} {info}").quiet().run()?;
    // `rename` fills in RECORD, without which `repair` refuses a wheel.
    let packed = dir.join("packed");
    let plain = gpuwheel.json(&["rename", plain.as_str(), "--version", "1.0", "--out", packed.as_str()])?;
    let answer = gpuwheel.json(&["repair", reported_wheel(&plain)?.as_str(), "--out", out.as_str()])?;
    let wheel = reported_wheel(&answer)?;
    gpuwheel.json(&["verify", wheel.as_str(), "--arch", arch])?;
    Ok(wheel.into())
}
