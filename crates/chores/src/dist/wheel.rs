//! Packs the executable into a wheel as a script, which installers put on PATH.

use std::env::{self, consts::EXE_SUFFIX};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_wheel::{BuildDate, FileSource, WheelWriter};

use super::{Document, VERSION, executable::Executable};

/// Writes the wheel into `dir`, and returns its path.
pub(super) fn write(
    executable: &Executable,
    readme: &str,
    licences: &[Document],
    dir: &Utf8Path,
) -> Result<Utf8PathBuf> {
    let name_and_version = format!("gpuwheel-{VERSION}");
    let dist_info = format!("{name_and_version}.dist-info");
    let tag = format!("py3-none-{}", executable.platform_tag);

    let source_date_epoch = env::var(BuildDate::ENV_VAR).ok();
    let mut writer = WheelWriter::new(
        BuildDate::from_env_value(source_date_epoch.as_deref()).map_err(anyhow::Error::msg)?,
    );
    writer.add(
        format!("{name_and_version}.data/scripts/gpuwheel{EXE_SUFFIX}"),
        FileSource::File { path: executable.path.clone(), is_executable: true },
    );
    writer.add(format!("{dist_info}/METADATA"), FileSource::Bytes(metadata_file(readme, licences).into()));
    writer.add(format!("{dist_info}/WHEEL"), FileSource::Bytes(wheel_file(&tag).into()));
    for licence in licences {
        let path = format!("{dist_info}/licenses/{}", licence.file_name);
        writer.add(path, FileSource::Bytes(licence.text.clone().into()));
    }

    let never_cancel = || Ok(());
    let written = writer
        .write(dir, &format!("{name_and_version}-{tag}.whl"), &never_cancel)
        .map_err(anyhow::Error::msg)?;
    Ok(written.path)
}

/// Returns the text of `.dist-info/METADATA`.
fn metadata_file(readme: &str, licences: &[Document]) -> String {
    let licence_expression = env!("CARGO_PKG_LICENSE");
    let licence_file_lines: String =
        licences.iter().map(|licence| format!("License-File: {}\n", licence.file_name)).collect();
    format!(
        "Metadata-Version: 2.4\n\
         Name: gpuwheel\n\
         Version: {VERSION}\n\
         Summary: Turns a Python project with GPU code into a checked wheel\n\
         License-Expression: {licence_expression}\n\
         {licence_file_lines}\
         Requires-Python: >=3.9\n\
         Description-Content-Type: text/markdown\n\
         \n\
         {readme}"
    )
}

/// Returns the text of `.dist-info/WHEEL`.
fn wheel_file(tag: &str) -> String {
    format!("Wheel-Version: 1.0\nGenerator: gpuwheel {VERSION}\nRoot-Is-Purelib: false\nTag: {tag}\n")
}
