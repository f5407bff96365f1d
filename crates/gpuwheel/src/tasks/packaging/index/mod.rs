//! `index`: a static package index for each accelerator. Its files are its only state.

mod accelerator;
mod links;
mod pages;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::{Cause, Failure, digest, text};
use gpuwheel_provision::OnWait;
use gpuwheel_run::{copy_whole, interrupt};
use gpuwheel_wheel::Listing;
use serde_json::json;
use walkdir::WalkDir;

use crate::{
    cli::packaging::IndexOptions, output::Console, session::out_dir, tasks::deliver::REPLACED_FOLDER,
};

const LOCK_FILE: &str = ".gpuwheel.lock";

/// By each wheel's place in the site: where it is now, and its SHA-256.
type Arrivals = BTreeMap<Utf8PathBuf, (Utf8PathBuf, String)>;

pub(super) fn run(options: &IndexOptions, console: &Console) -> Result<()> {
    let fallbacks = accelerator::fallbacks(&options.accelerator)?;
    let out = out_dir(&options.out)?;
    let mut arrivals = Arrivals::new();
    for wheel in find_wheels(&options.wheels, &out)? {
        interrupt::check()?;
        let (listing, sha256) = (Listing::read(&wheel)?, digest::of_file(&wheel)?);
        for index in accelerator::in_local(&listing.local).map_or_else(|| fallbacks.clone(), |it| vec![it]) {
            let place = out.join(index).join(&listing.name).join(&listing.file_name);
            let (first, its_sha256) = arrivals.entry(place).or_insert((wheel.clone(), sha256.clone()));
            if *its_sha256 != sha256 {
                bail!(clash(&wheel, first));
            }
        }
    }

    fs_err::create_dir_all(&out)?;
    let _lock = gpuwheel_run::lock(&out.join(LOCK_FILE), || console.waiting_for(out.as_str()))?;
    // Nothing is written until every wheel is known to have its place.
    for (place, (wheel, sha256)) in &arrivals {
        if place.exists() && digest::of_file(place)? != *sha256 {
            bail!(clash(wheel, place));
        }
    }
    for (place, (wheel, _)) in arrivals.iter().filter(|(place, _)| !place.exists()) {
        interrupt::check()?;
        copy_whole(wheel, place)?;
    }
    let projects: BTreeSet<_> = arrivals.keys().filter_map(|place| place.parent()).collect();
    projects.iter().try_for_each(|project| pages::write_project(project, &arrivals))?;
    let indexes: BTreeSet<_> = projects.iter().filter_map(|project| project.parent()).collect();
    for index in &indexes {
        pages::write_root(index)?;
        let count = arrivals.keys().filter(|place| place.starts_with(index)).count();
        console.note("index", &format!("{index} ({} given)", text::count(count, "wheel")));
    }
    console.result(json!({ "indexes": indexes }), &(text::join(&indexes, "\n") + "\n"));
    Ok(())
}

fn find_wheels(given: &[Utf8PathBuf], out: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
    let mut wheels = Vec::new();
    for path in given {
        if !path.is_dir() {
            wheels.push(path.clone());
            continue;
        }
        let is_left_out = |entry: &walkdir::DirEntry| {
            entry.depth() > 0
                && entry.file_type().is_dir()
                && (entry.file_name() == REPLACED_FOLDER
                    || same_file::is_same_file(entry.path(), out).unwrap_or(false))
        };
        let before = wheels.len();
        for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(|it| !is_left_out(it)) {
            let found = entry?.into_path();
            if found.extension().is_some_and(|it| it == "whl") && !found.is_dir() {
                wheels.push(found.try_into()?);
            }
        }
        if wheels.len() == before {
            bail!(Failure::new(
                Cause::BadInput,
                format!("{path} holds no wheel"),
                "Name wheels, or folders that hold some."
            ));
        }
    }
    Ok(wheels)
}

fn clash(wheel: &Utf8Path, other: &Utf8Path) -> Failure {
    Failure::new(
        Cause::BadInput,
        format!("{wheel} differs from {other}, which has the same name"),
        "Lock files and caches hold a published wheel's hash, so give the new one another version with `gpuwheel rename`.",
    )
}
