//! Chooses one toolkit, and says why each of the others lost.

use std::cmp::Reverse;

use gpuwheel_host::{
    FoundBy, Rejected, Stocked,
    compiler::{Compiler, Family},
    cuda::{FIRST_CHOICE, Toolkit},
};
use gpuwheel_model::{
    Cause, Failure, Os, Version,
    cuda::{ArchRequest, Suffix},
    text,
};

use super::catalog::{CATALOG, Release, ptx_limit};
use crate::{compiler::Limits, config::Setting, draft::Draft};

/// What a toolkit has to fit.
pub(super) struct Demand<'a> {
    version: Option<Setting<Version>>,
    archs: &'a [ArchRequest],
    archs_origin: String,
    /// The newest CUDA that the installed driver runs.
    driver: Option<Version>,
    /// The CUDA that the project's torch was built with.
    pub(super) torch: Option<Version>,
    /// None can be fetched, so a toolkit that accepts one of these is worth more.
    msvc: Vec<Compiler>,
}

impl<'a> Demand<'a> {
    pub(super) fn new(draft: &Draft, archs: &'a [ArchRequest]) -> Self {
        let version = draft.stated_version();
        // A Jetson's driver is numbered in its own way, and another machine's is not known.
        let driver =
            draft.host.cuda.driver.as_ref().filter(|_| draft.host.cuda.jetson.is_none() && !draft.is_cross());
        let driver = driver.map(|driver| CATALOG.cuda_of_driver(driver.version));
        let msvc = draft.host.compilers.iter().filter(|it| it.family == Family::Msvc).cloned().collect();
        Self { version, archs, archs_origin: draft.origins["archs"].clone(), driver, torch: None, msvc }
    }

    /// The CUDA version that a private torch must be built for, if not the `default` index's.
    pub(super) fn version_for_torch(&self, given: Option<&Toolkit>, default: Version) -> Option<Version> {
        if let Some(stated) = &self.version {
            return Some(stated.value);
        }
        if let Some(toolkit) = given {
            return Some(toolkit.version).filter(|version| version.major != default.major);
        }
        let usable = self
            .fitting_releases()
            .map(|release| release.version)
            .filter(|version| self.driver_runs(*version));
        let usable: Vec<_> = usable.collect();
        // PyTorch keeps building for the oldest CUDA that it supports the longest.
        usable.iter().min().copied().filter(|_| usable.iter().all(|version| version.major != default.major))
    }

    /// Within a major version, a newer toolkit's cubins load on an older driver.
    fn driver_runs(&self, version: Version) -> bool {
        self.driver.is_none_or(|driver| version.major <= driver.major)
    }

    /// Its PTX, and its newest calls, would then fail on this machine.
    fn is_beyond_driver(&self, version: Version) -> bool {
        self.driver.is_some_and(|driver| version > driver)
    }

    fn lacks_msvc(&self, version: Version, max_msvc: Option<Version>) -> bool {
        let limits = Limits { cuda: Some(version), max_msvc, ..Limits::default() };
        !self.msvc.is_empty() && self.msvc.iter().all(|compiler| limits.misfit(compiler, 17).is_some())
    }

    /// A variable that names one version and points at another is a mistake, so its toolkit is
    /// taken only where exactly that one is wanted.
    fn misfit_of(&self, toolkit: &Toolkit) -> Option<(Cause, String)> {
        let is_wanted = self.version.as_ref().map(|it| it.value).or(self.torch) == Some(toolkit.version);
        match toolkit.found_by.misnames(toolkit.version).filter(|_| !is_wanted) {
            Some((_, named)) => Some((
                Cause::ToolkitMismatch,
                format!("it is CUDA {}, and the variable's name says {named}", toolkit.version),
            )),
            None => self.misfit(toolkit.version, &toolkit.archs),
        }
    }

    fn misfit(&self, version: Version, archs: &[u16]) -> Option<(Cause, String)> {
        if let Some(stated) = self.version.as_ref().filter(|stated| stated.value != version) {
            return Some((
                Cause::ToolkitMismatch,
                format!("it is CUDA {version}, and {} asks for {}", stated.origin, stated.value),
            ));
        }
        if let Some(torch) = self.torch.filter(|torch| torch.major != version.major) {
            return Some((
                Cause::ToolkitMismatch,
                format!("it is CUDA {version}, and torch was built with CUDA {torch}"),
            ));
        }
        let knows = |suffix| match suffix {
            Suffix::Plain => true,
            Suffix::Specific => version >= Version::new(12, 0),
            Suffix::Family => version >= Version::new(12, 9),
        };
        let lacking = self.archs.iter().find(|it| !archs.contains(&it.sm.number) || !knows(it.sm.suffix))?;
        Some((
            Cause::UnsupportedArch,
            format!("CUDA {version} cannot compile for {} (from {})", lacking.sm.dotted(), self.archs_origin),
        ))
    }

    fn fitting_releases(&self) -> impl Iterator<Item = &'static Release> {
        CATALOG.releases.iter().filter(|release| self.misfit(release.version, &release.archs).is_none())
    }

    /// The release to provision: nearest to torch's, else the first that the driver runs in full.
    fn best_release(&self) -> Option<&'static Release> {
        self.fitting_releases().min_by_key(|Release { version, max_msvc, .. }| {
            let from_torch = self.torch.map(|torch| (version.minor.abs_diff(torch.minor), *version < torch));
            let beyond_driver = self.is_beyond_driver(*version).then_some(*version);
            (self.lacks_msvc(*version, Some(*max_msvc)), from_torch, beyond_driver)
        })
    }
}

/// The toolkit that `--toolkit` names.
pub(super) fn given<'a>(draft: &Draft<'a>) -> Result<Option<&'a Toolkit>, Failure> {
    let Some(Setting { value: path, origin }) = &draft.config.toolkit else { return Ok(None) };
    let facts = &draft.host.cuda;
    let found = facts.toolkits.iter().find(|it| it.found_by.is_given(&it.root, path));
    found.map(Some).ok_or_else(|| {
        let reason = facts
            .unusable
            .iter()
            .find(|it| it.path == *path)
            .map_or("the described host has none there", |it| &it.reason);
        let remedy =
            "Name the folder that holds bin/nvcc, or drop the option to have a toolkit found or fetched.";
        Failure::new(
            Cause::ToolkitNotFound,
            format!("{path} (from {origin}) is not a CUDA toolkit: {reason}"),
            remedy,
        )
    })
}

pub(super) fn choose(draft: &mut Draft, demand: &Demand) -> Result<Toolkit, Failure> {
    let toolkit = match given(draft)? {
        Some(toolkit) => match demand.misfit(toolkit.version, &toolkit.archs) {
            Some((cause, reason)) => {
                return Err(Failure::new(
                    cause,
                    format!("the toolkit {} does not fit: {reason}", toolkit.root),
                    remedy(cause, demand),
                ));
            }
            None => toolkit.clone(),
        },
        None => search(draft, demand)?,
    };
    let version = toolkit.version;
    for found in &draft.host.cuda.toolkits {
        if let Some((name, _)) = found.found_by.misnames(found.version) {
            draft.warnings.push(format!(
                "{name} points at CUDA {}, so the build does not see that value",
                found.version
            ));
            draft.unset.push(name.to_owned());
        }
    }
    if let Some(torch) = demand.torch.filter(|torch| *torch != version) {
        draft.warnings.push(format!(
            "torch was built with CUDA {torch} and the toolkit is {version}; that usually works"
        ));
    }
    if let Some(driver) = demand.driver.filter(|_| !demand.driver_runs(version)) {
        draft.warnings.push(format!(
            "this machine's driver runs CUDA up to {driver}, so it cannot run a CUDA {version} wheel"
        ));
    } else if let Some(limit) =
        ptx_limit(&draft.host.cuda).filter(|it| it.cuda < version && !draft.is_cross())
    {
        draft.warnings.push(format!(
            "this machine's driver compiles PTX only up to CUDA {}, so from CUDA {version} it runs machine code alone",
            limit.cuda
        ));
    }
    draft.came_from("toolkit", toolkit.found_by.to_string());
    Ok(toolkit)
}

fn search(draft: &mut Draft, demand: &Demand) -> Result<Toolkit, Failure> {
    let facts = &draft.host.cuda;
    let best_release = demand.best_release();
    let is_stocked = |release: &&Release| draft.stocked(&release.provisioned(draft).1).is_some();
    // What the cache happens to hold decides only when nothing may be fetched.
    let release = match draft.provisioning_ban() {
        Some(_) => best_release.filter(is_stocked).or_else(|| demand.fitting_releases().find(is_stocked)),
        None => best_release,
    };
    let release = release.filter(|_| !needs_jetpack(draft));
    let fitting = facts.toolkits.iter().enumerate().filter(|(_, it)| demand.misfit_of(it).is_none());
    let installed = fitting.min_by_key(|(position, it)| {
        // Variables and PATH come in the user's own order; folders come newest first.
        let place = if it.found_by == FoundBy::StandardFolder { usize::MAX } else { *position };
        (
            !it.found_by.is_variable(FIRST_CHOICE),
            demand.lacks_msvc(it.version, it.max_msvc),
            demand.torch.is_some_and(|torch| torch != it.version),
            !demand.driver_runs(it.version),
            demand.is_beyond_driver(it.version),
            place,
            Reverse(it.version),
        )
    });
    let is_outrun = |it: &Toolkit| {
        !demand.driver_runs(it.version) && release.is_some_and(|release| demand.driver_runs(release.version))
            || demand.lacks_msvc(it.version, it.max_msvc)
                && release.is_some_and(|release| !demand.lacks_msvc(release.version, Some(release.max_msvc)))
    };
    let installed =
        installed.map(|(_, it)| it).filter(|it| it.found_by.is_variable(FIRST_CHOICE) || !is_outrun(it));

    let mut losers = facts.unusable.clone();
    for loser in facts.toolkits.iter().filter(|it| installed.is_none_or(|winner| !std::ptr::eq(winner, *it)))
    {
        let reason = demand
            .misfit_of(loser)
            .map_or_else(|| why_second(loser, installed, demand), |(_, reason)| reason);
        losers.push(Rejected { path: loser.root.clone(), found_by: loser.found_by.clone(), reason });
    }
    let toolkit = match (installed, release) {
        (Some(toolkit), _) => toolkit.clone(),
        (None, Some(release)) => {
            let (expected, need) = release.provisioned(draft);
            match draft.require(need) {
                Some(Stocked::CudaToolkit(toolkit)) => toolkit.clone(),
                _ => expected,
            }
        }
        (None, None) => return Err(none_fits(draft, demand, &losers)),
    };
    if let Some(named) = losers.iter().find(|it| it.found_by.is_variable(FIRST_CHOICE)) {
        draft.warnings.push(format!("{FIRST_CHOICE}={} is not used: {}", named.path, named.reason));
    }
    draft.passed_over.extend(losers);
    Ok(toolkit)
}

/// From Thor on, a Jetson takes the toolkit of Arm servers, which is the one that can be fetched.
fn needs_jetpack(draft: &Draft) -> bool {
    draft.host.cuda.jetson.is_some_and(|sm| sm.number < 110)
}

fn why_second(loser: &Toolkit, winner: Option<&Toolkit>, demand: &Demand) -> String {
    let version = loser.version;
    match winner {
        _ if demand.lacks_msvc(version, loser.max_msvc) => {
            format!("CUDA {version} works with no installed MSVC")
        }
        Some(winner) if winner.found_by.is_variable(FIRST_CHOICE) => {
            format!("CUDA {version} fits too, but {FIRST_CHOICE} comes first")
        }
        Some(winner) if demand.torch == Some(winner.version) && version != winner.version => {
            format!("it is CUDA {version}, and {} matches torch exactly", winner.version)
        }
        Some(winner)
            if !demand.is_beyond_driver(version)
                || demand.is_beyond_driver(winner.version) && demand.driver_runs(version) =>
        {
            format!("CUDA {version} fits too, but {} ({}) comes first", winner.version, winner.found_by)
        }
        _ => format!("CUDA {version} is newer than the installed driver"),
    }
}

fn none_fits(draft: &Draft, demand: &Demand, losers: &[Rejected]) -> Failure {
    let passed_over: String = losers.iter().map(|loser| format!("\n  {loser}")).collect();
    let not_found = |message: String, remedy: String| {
        Failure::new(Cause::ToolkitNotFound, message + &passed_over, remedy)
    };
    if needs_jetpack(draft) {
        let remedy = "Run `sudo apt install nvidia-jetpack`, or name its toolkit with --toolkit.".to_owned();
        return not_found(
            "found no CUDA toolkit that fits, and this Jetson runs only JetPack's".to_owned(),
            remedy,
        );
    }
    if let Some((release, ban)) = demand.best_release().zip(draft.provisioning_ban()) {
        let folders =
            if draft.os() == Os::Windows { " and Program Files" } else { ", /usr/local, /opt and /usr" };
        let places = format!("CUDA_HOME and its like, PATH, conda, pip{folders}");
        let failure = not_found(
            format!("found no CUDA toolkit that fits in {places}"),
            format!("Drop {ban} to have CUDA {} fetched, or name one with --toolkit.", release.version),
        );
        let misfit = draft.host.cuda.toolkits.iter().find_map(|it| demand.misfit_of(it));
        return Failure { cause: misfit.map_or(failure.cause, |(cause, _)| cause), ..failure };
    }
    // The release that the user would expect is the one whose fault to report.
    let stated = demand.version.as_ref().map(|it| it.value);
    let is_expected = |it: &&Release| {
        stated.map_or(demand.torch.is_none_or(|torch| torch.major == it.version.major), |stated| {
            stated == it.version
        })
    };
    let installed = draft
        .host
        .cuda
        .toolkits
        .iter()
        .filter(|it| Some(it.version) == stated)
        .map(|it| (it.version, &it.archs));
    let mut expected =
        installed.chain(CATALOG.releases.iter().filter(is_expected).map(|it| (it.version, &it.archs)));
    match expected.find_map(|(version, archs)| demand.misfit(version, archs)) {
        Some((cause, reason)) => {
            Failure::new(cause, format!("no CUDA toolkit fits: {reason}{passed_over}"), remedy(cause, demand))
        }
        None => {
            let mut versions: Vec<_> = CATALOG.releases.iter().map(|release| release.version).collect();
            versions.sort();
            let wanted = text::join(stated.or(demand.torch), "");
            not_found(
                format!("CUDA {wanted} is not installed and cannot be fetched"),
                format!(
                    "Install it and name it with --toolkit, or use one of {}.",
                    text::join(versions, ", ")
                ),
            )
        }
    }
}

fn remedy(cause: Cause, demand: &Demand) -> String {
    let unbound = Demand {
        version: None,
        archs_origin: String::new(),
        torch: None,
        msvc: demand.msvc.clone(),
        ..*demand
    };
    match (cause, demand.torch, unbound.best_release()) {
        (Cause::UnsupportedArch, None, Some(release)) => {
            format!("Use `--accelerator cuda{}`, or change --arch.", release.version)
        }
        (Cause::UnsupportedArch, Some(_), Some(release)) => {
            format!("Use a torch built for CUDA {}, or change --arch.", release.version.major)
        }
        (Cause::UnsupportedArch, _, None) => {
            "No one CUDA release builds that list: correct --arch, or build separate wheels.".to_owned()
        }
        (_, Some(torch), _) => format!(
            "Use a CUDA {} toolkit, such as `--accelerator cuda{torch}`, or a matching torch through --torch.",
            torch.major
        ),
        _ => "Drop --toolkit or the version in --accelerator.".to_owned(),
    }
}
