//! `index`: adds wheels to a static site that has one package index for each accelerator.
//!
//! A wheel is stored as `SITE/INDEX/PROJECT/FILE.whl`. There is no database: the pages are rebuilt from the
//! files in the site.

mod accelerator;
mod links;
mod pages;

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_build::{
    Context,
    folders::{REPLACED_FOLDER, out_dir},
};
use gpuwheel_model::{Cause, Failure, Result, digest, text};
use gpuwheel_process::{Cancel, copy_atomically};
use gpuwheel_provision::WaitReporter;
use gpuwheel_wheel::IndexListing;
use serde_json::json;
use walkdir::{DirEntry, WalkDir};

use crate::{cli::packaging::IndexArgs, output::Console};

/// Keeps two runs from changing the same site at once.
const LOCK_FILE: &str = ".gpuwheel.lock";

/// A wheel that the user asked to add.
struct NewWheel {
    /// Where the wheel is copied from.
    source: Utf8PathBuf,
    sha256: String,
}

/// The wheels to add, by the path that each will have in the site.
type NewWheels = BTreeMap<Utf8PathBuf, NewWheel>;

pub(super) fn run(options: &IndexArgs, context: &Context, console: &Console) -> Result<()> {
    let cancel = &context.cancel;
    let fallback_indexes = accelerator::fallback_indexes(&options.accelerator)?;
    let site = out_dir(&options.out)?;
    let wheels = find_wheels(&options.wheels, &site)?;
    let new_wheels = choose_destinations(&wheels, &site, &fallback_indexes, cancel)?;

    fs_err::create_dir_all(&site)?;
    let _lock = gpuwheel_process::lock(&site.join(LOCK_FILE), cancel, || context.waiting_for(site.as_str()))?;
    copy_into_site(&new_wheels, cancel)?;

    let project_dirs: BTreeSet<_> =
        new_wheels.keys().filter_map(|destination| destination.parent()).collect();
    for project_dir in &project_dirs {
        pages::write_project_page(project_dir, &new_wheels, cancel)?;
    }
    let index_dirs: BTreeSet<_> =
        project_dirs.iter().filter_map(|project_dir| project_dir.parent()).collect();
    for index_dir in &index_dirs {
        pages::write_root_page(index_dir)?;
        let wheel_count = new_wheels.keys().filter(|destination| destination.starts_with(index_dir)).count();
        console.note("index", &format!("{index_dir} ({} given)", text::count(wheel_count, "wheel")));
    }

    console.result(json!({ "indexes": index_dirs }), &(text::join(&index_dirs, "\n") + "\n"));
    Ok(())
}

/// Expands the paths on the command line, which are wheels or folders to search for wheels.
fn find_wheels(paths: &[Utf8PathBuf], site: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
    let mut wheels = Vec::new();
    for path in paths {
        if path.is_dir() {
            wheels.extend(find_wheels_in_dir(path, site)?);
        } else {
            wheels.push(path.clone());
        }
    }
    Ok(wheels)
}

/// Searches `dir` and its subfolders. It is an error if they hold no wheel.
fn find_wheels_in_dir(dir: &Utf8Path, site: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
    let mut wheels = Vec::new();
    let entries = WalkDir::new(dir).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| !is_skipped_subfolder(entry, site)) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "whl") && !path.is_dir() {
            wheels.push(path.try_into()?);
        }
    }

    if wheels.is_empty() {
        let message = format!("{dir} holds no wheel");
        return Err(Failure::new(Cause::BadInput, message, "Name wheels, or folders that hold some."));
    }
    Ok(wheels)
}

/// The search skips the site itself, and the folder to which builds move the wheels that they replace.
fn is_skipped_subfolder(entry: &DirEntry, site: &Utf8Path) -> bool {
    let is_subfolder = entry.depth() > 0 && entry.file_type().is_dir();
    is_subfolder
        && (entry.file_name() == REPLACED_FOLDER
            || same_file::is_same_file(entry.path(), site).unwrap_or(false))
}

/// Decides where in the site each wheel goes. It fails if two different wheels would get the same path.
fn choose_destinations(
    wheels: &[Utf8PathBuf],
    site: &Utf8Path,
    fallback_indexes: &[String],
    cancel: &Cancel,
) -> Result<NewWheels> {
    let mut new_wheels = NewWheels::new();
    for wheel in wheels {
        cancel.check()?;
        let listing = IndexListing::read(wheel)?;
        let sha256 = digest::of_file(wheel)?;
        let indexes = match accelerator::index_for_local_version(&listing.local_version) {
            Some(index) => vec![index],
            None => fallback_indexes.to_vec(),
        };

        for index in indexes {
            let destination = site.join(index).join(&listing.name).join(&listing.file_name);
            if let Some(earlier) = new_wheels.get(&destination) {
                if earlier.sha256 != sha256 {
                    return Err(name_conflict(wheel, &earlier.source));
                }
            } else {
                new_wheels.insert(destination, NewWheel { source: wheel.clone(), sha256: sha256.clone() });
            }
        }
    }
    Ok(new_wheels)
}

/// Copies the wheels that the site lacks. If any wheel conflicts with a published one, none is copied.
fn copy_into_site(new_wheels: &NewWheels, cancel: &Cancel) -> Result<()> {
    for (destination, wheel) in new_wheels {
        if destination.exists() && digest::of_file(destination)? != wheel.sha256 {
            return Err(name_conflict(&wheel.source, destination));
        }
    }
    for (destination, wheel) in new_wheels {
        if !destination.exists() {
            cancel.check()?;
            copy_atomically(&wheel.source, destination)?;
        }
    }
    Ok(())
}

fn name_conflict(wheel: &Utf8Path, other: &Utf8Path) -> Failure {
    Failure::new(
        Cause::BadInput,
        format!("{wheel} differs from {other}, which has the same name"),
        "Lock files and caches hold a published wheel's hash, so give the new one another version with `gpuwheel rename`.",
    )
}
