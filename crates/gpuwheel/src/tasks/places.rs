//! Where a backend keeps its objects and temporary files.
//!
//! On Windows an object's path repeats its source's, and MSVC stops at 260 characters. So
//! there the build folder is a short one in the cache, and not one inside the project.

use std::collections::BTreeMap;

use anyhow::Result;
use camino::Utf8Path;
use gpuwheel_host::{Shelf, Variables, compiler::Family};
use gpuwheel_model::{
    Os, fingerprint,
    paths::{self, TEMPORARY_VARIABLES},
    reproducing::{self, Reproducing},
    text,
};
use gpuwheel_plan::{Plan, View};
use gpuwheel_run::ledger::Journal;
use tempfile::TempDir;

use crate::session::Session;

/// Absolute, or relative to the project.
pub(super) fn build_dir(session: &Session, plan: &Plan) -> String {
    match &session.fetched_into {
        _ if !cfg!(windows) => plan.view.build_dir(),
        Some(work) => work.path().join(&plan.view.id[..4]).into_string(),
        None => session
            .cache
            .entry(Shelf::Builds, &fingerprint(&(&session.project.root, &plan.view.id)))
            .into_string(),
    }
}

/// Runs `build` with nothing that an earlier build made left in the project, and lists what it makes there.
pub(super) fn from_scratch<T>(
    session: &Session,
    build_dir: &str,
    is_editable: bool,
    build: impl FnOnce(Journal) -> Result<T>,
) -> Result<T> {
    let mut ledger = session.ledger()?;
    if let changed @ [first, ..] = &ledger.clear()?[..] {
        session.console.warn(&format!(
            "{} that an earlier build made, such as {first}, changed afterwards; they are kept, and this build may use them",
            text::count(changed.len(), "file")
        ));
    }
    let outcome = build(ledger.begin(build_dir, is_editable)?);
    let mut listed = ledger.end();
    if session.config.no_cache && !is_editable {
        listed = listed.and_then(|()| ledger.clear().map(drop));
    }
    outcome.and_then(|value| listed.map(|()| value))
}

/// Tells each backend to build in `build_dir`, and setuptools to trust nothing that it finds elsewhere.
pub(super) fn redirect(
    session: &Session,
    plan: &Plan,
    scratch: &Utf8Path,
    variables: &mut Variables,
    settings: &mut BTreeMap<String, Vec<String>>,
) -> Result<()> {
    let build_dir = &build_dir(session, plan);
    let is_in_the_cache = *build_dir != plan.view.build_dir();
    if plan.env.contains_key("DIST_EXTRA_CONFIG") {
        let escaped = |path: &str| path.replace('%', "%%");
        // `force` reaches the folders that a project chooses for itself.
        let mut config = format!("[build]\nforce = 1\nbuild_base = {}\n", escaped(build_dir));
        if is_in_the_cache {
            config += &format!("build_temp = {}\\t\n", escaped(build_dir));
        }
        // setuptools packs every file that an old `.egg-info` lists. Only in an sdist is that list one of the sources.
        if !session.project.is_sdist {
            let dir = tempfile::Builder::new().prefix("egg-").tempdir_in(scratch)?.keep();
            config += &format!("[egg_info]\negg_base = {}\n", escaped(&dir.to_string_lossy()));
        }
        let file = scratch.join(View::SETUPTOOLS_CONFIG);
        fs_err::write(&file, config)?;
        variables.set("DIST_EXTRA_CONFIG", file);
    }
    if !is_in_the_cache {
        return Ok(());
    }
    let dir = Utf8Path::new(build_dir);
    fs_err::create_dir_all(dir)?;
    if plan.env.contains_key("SKBUILD_BUILD_DIR") {
        variables.set("SKBUILD_BUILD_DIR", dir.join("c"));
    }
    if session.project.backend == "mesonpy" {
        settings.entry("build-dir".to_owned()).or_insert_with(|| vec![dir.join("m").into_string()]);
    }
    Ok(())
}

/// A temporary folder of the build's own, since nvcc leaves its intermediate files behind when it is interrupted.
pub(super) fn temporary(plan: &Plan, variables: &mut Variables) -> Result<TempDir> {
    // The wheel's checks unpack its binaries, and need the room too.
    plan.temporary_dir.iter().for_each(|dir| drop(tempfile::env::override_temp_dir(dir.as_std_path())));
    let parent = plan.temporary_dir.clone().map_or_else(paths::plain_temporary_dir, Into::into);
    let dir = tempfile::Builder::new().prefix("gpuwheel-").tempdir_in(parent)?;
    TEMPORARY_VARIABLES.iter().for_each(|name| variables.set(name, dir.path().display()));
    if cfg!(windows) {
        // MSVC's PDB server ends with the build, so it must not be the one that Visual Studio uses.
        variables.set("_MSPDBSRV_ENDPOINT_", format!("gpuwheel-{}", std::process::id()));
    }
    Ok(dir)
}

/// In a reproducible build, tells the launcher what to call each folder whose path could reach an object.
pub(super) fn give_lasting_names(
    session: &Session,
    plan: &Plan,
    environment: &Utf8Path,
    [temporary, scratch]: [&Utf8Path; 2],
    variables: &mut Variables,
) -> Result<()> {
    if !plan.view.is_reproducible {
        return Ok(());
    }
    let (project, build_dir) = (&session.project, build_dir(session, plan));
    // The standard library is in `lib/python3.N`, or on Windows in `Lib`.
    let python = plan
        .python
        .stdlib
        .ancestors()
        .nth(if cfg!(windows) { 1 } else { 2 })
        .filter(|it| *it != "/usr" && it.parent().is_some());
    let places = [
        (python, "/python"),
        (Some(&*session.cache.root), "/cache"),
        (plan.accelerator.root.as_deref(), "/toolkit"),
        (plan.torch.as_ref().map(|it| &*it.site_dir), "/torch"),
        (Some(&*plan.view.dir), "/view"),
        (Some(environment), "/environment"),
        (Some(temporary), "/temporary"),
        (Some(scratch), "/work"),
        (Some(&*project.root), "/project"),
        (Some(&*project.build_root), "/project"),
        (Some(Utf8Path::new(&build_dir)).filter(|it| it.is_absolute()), "/build"),
    ];
    let mut folders = Vec::new();
    for (folder, name) in places.into_iter().filter_map(|(folder, name)| Some((folder?, name))) {
        folders.extend(
            [folder.to_owned()].into_iter().chain(paths::real_path(folder)).map(|it| (it, name.to_owned())),
        );
    }
    folders.sort_by_key(|(folder, _)| folder.as_str().len());
    folders.dedup();
    let names = Reproducing { folders, options_file: temporary.join("lasting-names.rsp") };
    let is_gcc = plan.compiler.as_ref().is_some_and(|it| it.family == Family::Gcc);
    fs_err::write(&names.options_file, names.host_options(Os::THIS, is_gcc))?;
    variables.set(reproducing::VARIABLE, serde_json::to_string(&names)?);
    Ok(())
}
