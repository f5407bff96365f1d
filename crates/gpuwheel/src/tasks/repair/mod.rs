//! `repair`, and the same work after a build.

pub(super) mod toolkit_libraries;
mod tools;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Shelf, Stocked, cuda::Layer};
use gpuwheel_model::{Cause, Exit, Failure, LibraryNames, Manylinux, Os, Vendor, Version, text};
use gpuwheel_plan::Plan;
use gpuwheel_wheel::{
    Changes, Component, Copying, Inspection, Role, Sbom, Source, Standard, Wheel,
    repair::{self, Mending, Scope, Wishes},
};
use serde_json::json;

use super::{deliver, rename, verify};
use crate::{
    cli::{RepairTaskOptions, flags},
    output::Console,
    session::{Session, check_writable, config_for_wheel, excluded},
};

/// What is known of how a wheel was built.
pub(super) struct Origin {
    toolkit: Option<(Vendor, Version)>,
    torch: Option<String>,
    manylinux: Option<Manylinux>,
    /// Where the libraries that it was linked with may be.
    library_dirs: Vec<Utf8PathBuf>,
    /// Set when the wheel is only to work on this machine. It gets these libraries of the toolkit, and no others.
    pub(super) only: Option<BTreeSet<String>>,
}

impl Origin {
    pub(super) fn of_build(session: &Session, plan: &Plan) -> Self {
        let own_compiler = plan.compiler.as_ref().map(|it| &it.cxx.path).filter(|it| session.cache.holds(it));
        let compilers = own_compiler.and_then(|it| Some(it.parent()?.with_file_name("lib")));
        Self {
            toolkit: plan.accelerator.version.map(|version| (plan.accelerator.kind, version)),
            torch: plan.torch.as_ref().map(|it| it.version.clone()),
            manylinux: gpuwheel_plan::manylinux_for(&session.config, &plan.python),
            library_dirs: plan
                .view
                .run_time_dirs()
                .into_iter()
                .chain(compilers)
                .chain(plan.conda_root.as_ref().map(|it| it.join(if cfg!(windows) { "bin" } else { "lib" })))
                .collect(),
            only: None,
        }
    }

    fn of_wheel(session: &Session, sbom: Option<&Sbom>, torch_at_hand: Option<&str>) -> Self {
        let (config, recorded) = (&session.config, |name| sbom?.version_of(name));
        let stocked = session.host.provisioned.values().flat_map(|stocked| match stocked {
            Stocked::CudaToolkit(toolkit) => &toolkit.layers[..],
            Stocked::CudaLibrary(layers) => layers,
            _ => &[],
        });
        let layers = session.host.cuda.toolkits.iter().flat_map(|it| &it.layers).chain(stocked);
        let sdks = session.host.rocm.toolkits.iter().chain(&session.host.xpu.toolkits);
        let fetched = session.host.provisioned.values().filter_map(|stocked| match stocked {
            Stocked::Sdk(sdk) => Some(&**sdk),
            _ => None,
        });
        let named_toolkit = config.accelerator.as_ref().and_then(|it| it.value.vendor.zip(it.value.version));
        let named_torch = torch_at_hand.filter(|_| config.torch.is_some() || config.python.is_some());
        // Another system's torch is never at hand, so its version is taken as it was given.
        let stated_torch = config.torch.as_ref().and_then(|it| Some(it.value.first()?.version().to_string()));
        Self {
            toolkit: named_toolkit.or_else(|| sbom?.toolkit()),
            torch: named_torch.or(recorded("torch")).or(torch_at_hand).map(str::to_owned).or(stated_torch),
            manylinux: config.publishing.manylinux.as_ref().map(|it| it.value),
            library_dirs: layers
                .map(|Layer { dlls, lib, .. }| dlls.clone().unwrap_or_else(|| lib.clone()))
                .chain(sdks.chain(fetched).flat_map(|it| it.run_time_dirs.clone()))
                .collect(),
            only: None,
        }
    }
}

pub(super) fn run(wheel: &Utf8Path, options: &RepairTaskOptions, console: &Console) -> Result<()> {
    let flags = flags(options);
    check_writable(&config_for_wheel(&flags, None)?.out, "--out")?;
    let sbom = Sbom::of(&Wheel::open(wheel)?)?;
    let inspection = gpuwheel_wheel::inspect_with_hashes(wheel)?;
    // A new RECORD would vouch for whatever was changed.
    inspection.check_record()?;
    let mut session = Session::with(config_for_wheel(&flags, inspection.name.as_deref())?, None, console)?;
    session.config.warnings.iter().for_each(|warning| console.warn(warning));
    let (date, work) = (rename::date_for(&session)?, session.work_dir()?);
    let is_extension = inspection.is_torch_extension();
    let torch = if is_extension { verify::target_torch(&mut session, wheel, &inspection)? } else { None };

    // A wheel with no device code may still link a toolkit's libraries.
    session.host.examine_all();
    let origin = Origin::of_wheel(&session, sbom.as_ref(), torch.as_ref().map(|it| it.version.as_str()));
    if inspection.needs_one_torch() && origin.torch.is_none() && !inspection.bounds_torch() {
        bail!(unknown_torch());
    }
    let (input, changes) = prepare(&mut session, wheel, &inspection, &origin, work.path())?;
    let written = console.step("Write the wheel", || {
        rename::rewrite(&input, changes, &work.path().join("finished"), date, console)
    })?;
    let (config, exclude) =
        (&session.config, &excluded(&session.config, inspection.name.as_deref().unwrap_or_default()));
    console.step("Check the wheel", || {
        let standard = Standard {
            exclude,
            max_size: config.publishing.max_size,
            torch: torch.as_ref(),
            has_loaded: false,
        };
        Ok(verify::conclude(
            gpuwheel_wheel::audit(&gpuwheel_wheel::inspect(&written.path)?, &standard),
            console,
        )?)
    })?;
    deliver::check_spares_input(wheel, &written, &config.out)?;
    console.tally.borrow_mut()["excluded"] = json!(inspection.excluded(exclude));
    rename::report(&deliver::deliver(written, &config.out, console)?, console);
    Ok(())
}

/// Bundles and patches. Returns the wheel to rewrite, and how.
pub(super) fn prepare(
    session: &mut Session,
    wheel: &Utf8Path,
    inspection: &Inspection,
    origin: &Origin,
    scratch: &Utf8Path,
) -> Result<(Utf8PathBuf, Changes)> {
    let mut changes = Changes { copying: Copying::Hashing, ..Changes::default() };
    let Some(os) = inspection.os() else { return Ok((wheel.to_owned(), changes)) };
    let (options, console) = (session.config.publishing.clone(), session.console);
    let mut exclude = excluded(&session.config, inspection.name.as_deref().unwrap_or_default());
    let toolkit_dirs: Vec<_> = [Shelf::Views, Shelf::Toolkits].map(|shelf| session.cache.shelf(shelf)).into();
    let scope = match &origin.only {
        Some(only) => {
            let others = inspection.unprovided(&exclude).into_iter().filter(|name| !only.contains(*name));
            exclude.0.extend(others.map(str::to_owned).collect::<Vec<_>>());
            Scope::ThisMachine { toolkit_dirs: &toolkit_dirs }
        }
        None => {
            warn_of_limits(inspection, &exclude, origin, console);
            Scope::Anywhere
        }
    };
    let wishes = Wishes {
        scope,
        bundle: &options.bundle,
        exclude: &exclude,
        toolkit: origin.toolkit,
        torch: torch_requirement(inspection, options.pin_torch, origin)?,
        manylinux: origin.manylinux,
    };

    let (bundling, mut input, with_libraries) =
        (repair::bundling(inspection, &wishes)?, wheel.to_owned(), &mut None);
    let unused =
        options.bundle.0.iter().filter(|name| {
            !bundling.libraries.iter().any(|it| LibraryNames(vec![(*name).clone()]).matches(it))
        });
    unused
        .for_each(|name| console.warn(&format!("no binary in the wheel links {name}, which --bundle names")));
    if !bundling.libraries.is_empty() {
        let dirs = [&options.library_path[..], &origin.library_dirs].concat();
        // The bundlers go by RECORD, and some backends write a poor one.
        let hashed = Changes { copying: Copying::Hashing, ..Changes::default() };
        let sound =
            rename::rewrite(wheel, hashed, &scratch.join("sound"), rename::date_for(session)?, console)?;
        let foreign_machine = inspection.machine().filter(|_| verify::is_for_another_processor(inspection));
        input =
            tools::bundle(session, os, foreign_machine.as_deref(), &sound.path, &bundling, &dirs, scratch)?;
        let bundled = with_libraries.insert(gpuwheel_wheel::inspect(&input)?);
        bundled.for_one_cpu = inspection.for_one_cpu.clone().or(bundled.for_one_cpu.take());
        check_bundled(bundled, &bundling.libraries)?;
        let added =
            bundled.binaries.iter().filter(|new| inspection.binaries.iter().all(|old| old.path != new.path));
        if let Some(stray) = added.clone().find(|it| os == Os::Linux && it.machine() != inspection.machine())
        {
            let message =
                format!("the {} that was found is for another processor than the wheel", stray.file_name());
            let remedy = "Name the folder of a build for the wheel's processor with --library-path.";
            bail!(Failure::new(Cause::MissingLibrary, message, remedy).with_exit(Exit::ChecksFailed));
        }
        changes.components.extend(added.map(|it| Component {
            name: it.path.clone(),
            version: None,
            role: Role::Bundled,
        }));
        changes.copying = Copying::Repacking;
        console.note("bundled", &text::join(changes.components.iter().map(|it| &it.name), "\n"));
    }
    let inspection = with_libraries.as_ref().unwrap_or(inspection);
    let Mending { requirements, patches, dll_dirs, platform_tag } = repair::mending(inspection, &wishes)?;
    if !requirements.is_empty() {
        console.note("requires", &text::join(&requirements, "\n"));
    }
    let opened = Wheel::open(&input)?;
    for (number, patch) in patches.into_iter().enumerate() {
        let (path, is_executable) = (
            scratch.join(format!("patched-{number}")),
            opened.entry(&patch.path).is_some_and(|it| it.is_executable),
        );
        opened.extract(&patch.path, &path)?;
        tools::patch(session, os, &path, &patch)?;
        changes.files.insert(patch.path, Source::File { path, is_executable });
    }
    if !dll_dirs.is_empty() {
        let name = inspection.name.as_deref().unwrap_or_default().replace('-', "_");
        changes.files.insert(
            format!("{name}-dlls.pth"),
            Source::Bytes(dll_search_line(&Vec::from_iter(dll_dirs)).into()),
        );
    }
    (changes.requirements, changes.renaming.tags[2]) = (requirements, platform_tag);
    Ok((input, changes))
}

/// Says what keeps a repaired wheel from working everywhere.
fn warn_of_limits(wheel: &Inspection, exclude: &LibraryNames, origin: &Origin, console: &Console) {
    let left_out = wheel.excluded(exclude);
    if !left_out.is_empty() {
        console.note(
            "excluded",
            &format!("{}, which the wheel's users must install", text::join(left_out, " ")),
        );
    }
    if let Some(code) =
        wheel.for_one_cpu.as_ref().filter(|_| wheel.os() == Some(Os::Linux) && origin.manylinux.is_none())
    {
        console.warn(&format!(
            "{code} is compiled with -march=native, for one machine's CPU, so the wheel gets no manylinux tag"
        ));
    }
}

/// An exact pin has no local part, which the default index's torch lacks.
fn torch_requirement(wheel: &Inspection, is_exact: bool, origin: &Origin) -> Result<Option<String>, Failure> {
    match origin.torch.as_deref().and_then(|it| it.split('+').next()) {
        _ if !wheel.links_torch() => Ok(None),
        Some(version) if is_exact => Ok(Some(format!("torch=={version}"))),
        Some(version) => Ok(wheel.torch_requirement(version)),
        None if is_exact => Err(unknown_torch()),
        None => Ok(None),
    }
}

fn unknown_torch() -> Failure {
    Failure::new(
        Cause::BadUsage,
        "the wheel does not say which torch it was built against",
        "Name it with --torch or --python.",
    )
}

/// A bundler passes over the libraries that it takes for the system's.
fn check_bundled(wheel: &Inspection, wanted: &BTreeSet<String>) -> Result<(), Failure> {
    let left: Vec<_> = wanted
        .iter()
        .filter(|name| {
            wheel.os() == Some(Os::Linux) && wheel.binaries.iter().any(|it| it.linking.needs.contains(name))
        })
        .collect();
    if left.is_empty() {
        return Ok(());
    }
    let remedy =
        "A library that manylinux promises cannot be bundled: narrow --bundle, or build with --manylinux.";
    Err(Failure::new(
        Cause::MissingLibrary,
        format!("auditwheel did not bundle {}", text::join(left, ", ")),
        remedy,
    )
    .with_exit(Exit::ChecksFailed))
}

/// Windows has no search paths in binaries, but Python runs this line from a `.pth` file as it starts.
fn dll_search_line(dirs: &[String]) -> String {
    let each = format!("(os.path.join(top, *it.split('/')) for top in sys.path for it in {dirs:?})");
    format!(
        "import os, sys; (lambda os, sys: [os.add_dll_directory(os.path.abspath(it)) for it in {each} if os.path.isdir(it)])(os, sys)\n"
    )
}
