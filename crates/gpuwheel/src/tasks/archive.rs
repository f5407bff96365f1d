//! `archive`: makes a libtorch-style zip from a wheel.

use gpuwheel_build::Context;
use gpuwheel_model::{Cause, Failure, Result, text};
use gpuwheel_process::copy_atomically;
use gpuwheel_wheel::archive::{ArchiveOptions, BuiltArchive, is_git_revision};
use serde_json::json;

use crate::{
    cli::packaging::{ArchiveArgs, BuildVariant},
    output::Console,
};

pub(super) fn run(options: &ArchiveArgs, context: &Context, console: &Console) -> Result<()> {
    let build_hash = options.build_hash.as_deref();
    if let Some(text) = build_hash
        && !is_git_revision(text)
    {
        let message = format!("--build-hash: {text:?} is not a git revision");
        return Err(Failure::new(Cause::BadUsage, message, "Give what `git rev-parse HEAD` prints."));
    }
    let request = ArchiveOptions {
        with_wheels: &options.with_wheel,
        is_debug: options.variant == BuildVariant::Debug,
        build_hash,
        temp_dir: None,
    };
    let BuiltArchive { archive, latest_name, missing_libraries: needs, .. } =
        gpuwheel_build::archive::write(context, &options.wheel, &request, &options.out)?;

    let mut paths = vec![archive.path.clone()];
    if options.latest {
        let latest = archive.path.with_file_name(latest_name);
        copy_atomically(&archive.path, &latest)?;
        paths.push(latest);
    }
    let archives: Vec<_> =
        paths.iter().map(|path| json!({ "path": path, "sha256": archive.sha256, "needs": needs })).collect();
    console.result(json!({ "archives": archives }), &format!("{}\n", text::join(&paths, "\n")));
    Ok(())
}
