//! From the backend's wheel to the one in `--out`: repaired, renamed, described and checked.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::Shelf;
use gpuwheel_model::{Cause, Exit, Failure, size::human, text};
use gpuwheel_plan::Plan;
use gpuwheel_run::{interrupt, move_into};
use gpuwheel_wheel::{Changes, Copying, Coverage, Inspection, Written};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    attempt::Built,
    checks::{self, Checked},
    deliver, kernels, record, rename,
    repair::{self, Origin, toolkit_libraries},
    version,
};
use crate::session::{Session, excluded};

/// A wheel in `--out`.
#[derive(Serialize)]
pub(super) struct Published {
    pub(super) path: Utf8PathBuf,
    pub(super) sha256: String,
    pub(super) size_bytes: u64,
    #[serde(skip)]
    pub(super) verdict: String,
    #[serde(flatten)]
    details: Value,
}

/// `other_cells` holds the wheels of this run's earlier cells, which must not be replaced.
pub(super) fn publish(
    session: &mut Session,
    plan: &Plan,
    built: &Built,
    scratch: &Utf8Path,
    other_cells: &[Published],
) -> Result<Published> {
    let console = session.console;
    let written = rewrite(session, plan, built, scratch)
        .map_err(|error| keep_rejected(session, &built.wheel, error))?;
    let checked = console.step("Check the wheel", || checks::run(session, plan, built, &written.path));
    let Checked { inspection, verdict, coverage } =
        checked.map_err(|error| keep_rejected(session, &written.path, error))?;
    // They are confirmed again, since the backend and `after-build` could install packages.
    let built_with = session.provisioner().confirm_siblings(&built.environment).map(|it| json!(it));
    let built_with = built_with.map_err(|error| keep_rejected(session, &written.path, error))?;
    interrupt::check()?;
    let record = record::write(session, plan, built, &written, &inspection)?;
    // A wheel for every Python 3 has one name, whichever built it.
    let is_taken = other_cells.iter().any(|it| it.path.file_name() == written.path.file_name());
    let out = &session.config.out;
    let out = if is_taken { out.join(&*console.cell.borrow()) } else { out.clone() };
    let Written { path, sha256, size_bytes } = deliver::deliver(written, &out, console)?;
    console.note("wheel", &format!("{path} ({})\n{verdict}\nsha256 {sha256}", human(size_bytes)));
    note_needs(session, &inspection);
    let changes =
        built.status.changes.iter().map(|(change, files)| json!({ "change": change, "files": files }));
    let details = json!({
        "archs": inspection.archs,
        "built_with": built_with,
        "record": record,
        "changes": changes.collect::<Vec<_>>(),
        "sources_serving_no_gpu": serving_none(&coverage, &session.project.root),
        "coverage": coverage,
        "excluded": inspection.excluded(&excluded(&session.config, &session.project.name)),
    });
    Ok(Published { path, sha256, size_bytes, verdict, details })
}

fn rewrite(session: &mut Session, plan: &Plan, built: &Built, scratch: &Utf8Path) -> Result<Written> {
    let mut inspection = gpuwheel_wheel::inspect(&built.wheel)?;
    let native_source =
        built.status.for_this_cpu.as_ref().map(|it| kernels::name_in(&session.project.root, it));
    inspection.for_one_cpu = native_source.or(inspection.for_one_cpu);
    let mut origin = Origin::of_build(session, plan);
    let is_repaired = session.config.publishing.repair;
    if !is_repaired
        && let lacking = toolkit_libraries::lacking(session, plan, &inspection)
        && !lacking.is_empty()
    {
        session
            .console
            .note("repair", &format!("so that the installed wheel finds {}", text::join(&lacking, " ")));
        origin.only = Some(lacking.into_iter().map(str::to_owned).collect());
    }
    let (input, mut changes) = if is_repaired || origin.only.is_some() {
        repair::prepare(session, &built.wheel, &inspection, &origin, scratch)?
    } else {
        let torch = plan.torch.as_ref().and_then(|it| inspection.torch_requirement(&it.version));
        torch.iter().for_each(|requirement| session.console.note("requires", requirement));
        (
            built.wheel.clone(),
            Changes {
                requirements: torch.into_iter().collect(),
                copying: Copying::Hashing,
                ..Changes::default()
            },
        )
    };
    changes.is_for_one_cpu = inspection.for_one_cpu.is_some();
    let repaired_tag = changes.renaming.tags[2].take();
    changes.renaming = version::renaming_for(session, plan, &built.wheel)?;
    changes.renaming.tags[2] = changes.renaming.tags[2].take().or(repaired_tag);
    changes.components.extend(record::components(plan, built));
    if plan.view.is_reproducible {
        changes.copying = Copying::Repacking;
    }
    let (date, out) = (rename::date_for(session)?, scratch.join("finished"));
    session.console.step("Write the wheel", || rename::rewrite(&input, changes, &out, date, session.console))
}

/// The sources that lack code for every one of the GPUs.
fn serving_none(coverage: &[Coverage], root: &Utf8Path) -> Vec<Utf8PathBuf> {
    let missing = coverage.first().into_iter().flat_map(|row| &row.missing);
    let missing = missing.filter(|name| coverage.iter().all(|row| row.missing.contains(*name)));
    missing.map(|name| root.join(name)).collect()
}

fn note_needs(session: &Session, inspection: &Inspection) {
    let needs = inspection.unprovided(&excluded(&session.config, &session.project.name));
    if !needs.is_empty() && !session.config.publishing.repair {
        let needs = text::join(needs, " ");
        session
            .console
            .note("needs", &format!("{needs} at run time\n--repair makes a wheel that brings them"));
    }
}

/// A wheel that fails its checks stays out of `--out`, but hours of compiling are not thrown away.
fn keep_rejected(session: &Session, wheel: &Utf8Path, error: anyhow::Error) -> anyhow::Error {
    match error.downcast::<Failure>() {
        Ok(failure) if [Cause::Interrupted, Cause::Deadline].contains(&failure.cause) => failure.into(),
        Ok(mut failure) => {
            if failure.cause != Cause::LeakedSecret
                && let Ok(kept) = move_into(wheel, &session.cache.shelf(Shelf::Rejected))
            {
                failure.message += &format!("\nthe rejected wheel is at {kept}");
            }
            // A tool that cannot be fetched, or a full disk, says nothing of the wheel.
            let is_about_the_machine =
                failure.exit == Exit::Toolchain || [Cause::DiskFull, Cause::IoError].contains(&failure.cause);
            let exit = if is_about_the_machine { failure.exit } else { Exit::ChecksFailed };
            failure.with_exit(exit).into()
        }
        Err(other) => other,
    }
}
