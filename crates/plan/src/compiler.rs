//! A host compiler that the toolkit and torch both accept.

use gpuwheel_host::{
    FoundBy, Shelf, Stocked,
    compiler::{Compiler, Family},
    cuda::Rejected,
    torch::Torch,
};
use gpuwheel_model::{Cause, Failure, Version, launcher::Program};

use crate::{Need, Product, draft::Draft, need::conda_platform};

/// Every CUDA 12 and 13 accepts it, it has C++20, and what it builds loads on Ubuntu 22.04.
const PROVISIONED_GCC: u32 = 12;
const PROVISIONED_GLIBC: Version = Version::new(2, 28);

/// What a toolkit accepts.
#[derive(Default)]
pub(crate) struct Limits {
    pub(crate) toolkit: String,
    pub(crate) max_gcc: Option<u32>,
    pub(crate) max_clang: Option<u32>,
    /// The first glibc whose headers clash with the toolkit's.
    pub(crate) clashing_glibc: Option<Version>,
}

pub(crate) fn choose(
    draft: &mut Draft,
    limits: Option<Limits>,
    torch: Option<&Torch>,
) -> Result<Compiler, Failure> {
    let mut limits = limits.unwrap_or_default();
    let standard = torch.and_then(|torch| torch.cxx_standard).unwrap_or(17);
    let (own, need) =
        provisioned(draft, limits.max_gcc.map_or(PROVISIONED_GCC, |max| max.min(PROVISIONED_GCC)));
    let ban = draft.provisioning_ban().filter(|_| draft.stocked(&need).is_none());
    if ban.is_some() {
        // Some distributions patch the clash away, so it is worth a try when nothing else is left.
        limits.clashing_glibc = None;
    }
    let mut reasons = Vec::new();
    for compiler in &draft.host.compilers {
        let Some(reason) = misfit(compiler, &limits, standard) else {
            draft.came_from("compiler", compiler.found_by.to_string());
            return Ok(compiler.clone());
        };
        if compiler.found_by != FoundBy::Path {
            draft
                .warnings
                .push(format!("{} names {compiler}, which is not used: {reason}", compiler.found_by));
        }
        reasons.push(format!("\n  {compiler}: {reason}"));
        draft.passed_over.push(Rejected {
            path: compiler.cxx.path.clone(),
            found_by: compiler.found_by.clone(),
            reason,
        });
    }
    if let Some(ban) = ban {
        let remedy = format!("Install g++ {}, or drop {ban} so that one is fetched.", own.version.major);
        return Err(Failure::new(
            Cause::HostCompiler,
            format!("found no C++ compiler that fits{}", reasons.concat()),
            remedy,
        ));
    }
    draft.came_from("compiler", "provisioned, as no installed one fits");
    Ok(match draft.require(need) {
        Some(Stocked::Compiler(compiler)) => compiler.clone(),
        _ => own,
    })
}

fn misfit(compiler: &Compiler, limits: &Limits, standard: u8) -> Option<String> {
    let (newest, oldest) = match (compiler.family, standard >= 20) {
        (Family::Gcc, modern) => (limits.max_gcc, if modern { 11 } else { 7 }),
        (Family::Clang, modern) => (limits.max_clang, if modern { 13 } else { 7 }),
    };
    let (toolkit, major) = (&limits.toolkit, compiler.version.major);
    if let Some(newest) = newest.filter(|newest| major > *newest) {
        return Some(format!("{toolkit} accepts versions up to {newest}, and this is {major}"));
    }
    if major < oldest {
        return Some(format!("C++{standard} needs version {oldest} or later, and this is {major}"));
    }
    let glibc = compiler.glibc.filter(|glibc| limits.clashing_glibc.is_some_and(|first| *glibc >= first))?;
    Some(format!("the maths headers of its glibc {glibc} clash with those of {toolkit}"))
}

/// conda-forge's g++ as it is expected to be, and how to fetch it.
fn provisioned(draft: &Draft, major: u32) -> (Compiler, Need) {
    let dir = draft.cache.entry(Shelf::Toolkits, &format!("gcc-{major}"));
    let machine = &draft.host.machine;
    let program =
        |name| Program { path: dir.join(format!("bin/{machine}-conda-linux-gnu-{name}")), args: Vec::new() };
    let compiler = Compiler {
        family: Family::Gcc,
        version: Version::new(major, 0),
        cxx: program("g++"),
        cc: program("gcc"),
        glibc: Some(PROVISIONED_GLIBC),
        found_by: FoundBy::Provisioned,
    };
    let platform = conda_platform(machine);
    let packages =
        vec![format!("gxx_impl_{platform}={major}"), format!("sysroot_{platform}={PROVISIONED_GLIBC}")];
    let product = Product::Compiler { cxx: compiler.cxx.path.clone() };
    (compiler, Need::from_conda(format!("g++ {major}"), dir, packages).yielding(product))
}
