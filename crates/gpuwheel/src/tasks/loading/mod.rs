//! Proves that a wheel which was built for this machine loads in the target Python.

mod child;
pub(super) mod imports;

use std::collections::BTreeMap;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::children;
use gpuwheel_model::{Cause, Exit, Failure, Os, vendors};
use gpuwheel_plan::{Plan, View};
use gpuwheel_wheel::{Binary, Inspection, Supplier, Wheel};

use self::child::{Child, Outcome};
use crate::session::{Session, excluded};

enum Verdict {
    Loads,
    /// It needs what only its users will have, for this reason.
    Unknown(String),
    Fails(Failure),
}

struct Loader<'a> {
    child: Child<'a>,
    wheel: &'a Inspection,
    site: Utf8PathBuf,
    suppliers: BTreeMap<&'a str, Supplier>,
    has_gpu: bool,
    has_torch: bool,
}

/// Returns whether every module was seen to load. `environment` is the build's.
pub(super) fn check(
    session: &Session,
    plan: &Plan,
    environment: &Utf8Path,
    path: &Utf8Path,
    wheel: &Inspection,
) -> Result<bool> {
    let (modules, libraries) = (wheel.modules(), wheel.plain_libraries());
    let is_for_this_python = plan.target.is_none()
        && wheel.os() == Some(Os::THIS)
        && modules.iter().all(|(_, it)| {
            it.machines.iter().any(|it| it.replace("arm64", "aarch64") == plan.python.machine)
        });
    if !is_for_this_python || modules.is_empty() && libraries.is_empty() {
        return Ok(false);
    }
    let work = session.work_dir()?;
    let site = work.path().join("site");
    unpack(path, &site)?;
    let suppliers = wheel.suppliers(&excluded(&session.config, &session.project.name));
    let imports_torch = plan.torch.is_some() && wheel.is_torch_extension();
    // A module may import NumPy, say, as it starts.
    let mut further_paths: Vec<_> = gpuwheel_provision::site_dirs(environment).collect();
    if let Some(torch) = &plan.torch {
        further_paths.push(torch.site_dir.clone());
        further_paths
            .extend(plan.python.site_dirs.iter().filter(|_| !session.cache.holds(&torch.site_dir)).cloned());
    }
    let child = Child {
        session,
        python: plan.python.executable.clone(),
        variables: session.host.variables.clone(),
        site: Some(site.clone()),
        further_paths,
        imports_torch,
        stand_ins: stand_ins(session, plan, wheel, &suppliers)?,
        scratch: work.path(),
    };
    let has_gpu = session.host.gpus().iter().any(|gpu| gpu.target.vendor() == plan.accelerator.kind);
    let loader = Loader { child, wheel, site, suppliers, has_gpu, has_torch: plan.torch.is_some() };

    let mut all_loaded = true;
    let named = modules.iter().map(|(name, binary)| (Some(name.as_str()), *binary));
    for (name, binary) in named.chain(libraries.into_iter().map(|it| (None, it))) {
        match loader.judge(name, binary)? {
            Verdict::Loads => {}
            Verdict::Unknown(reason) => {
                session.console.note(
                    "unloaded",
                    &format!("{} is only checked by reading, because {reason}", binary.path),
                );
                all_loaded &= name.is_none();
            }
            Verdict::Fails(failure) => return Err(failure.with_exit(Exit::ChecksFailed).into()),
        }
    }
    Ok(all_loaded)
}

/// As an installer would lay it out.
fn unpack(path: &Utf8Path, site: &Utf8Path) -> Result<()> {
    let wheel = Wheel::open(path)?;
    for entry in wheel.entries() {
        let parts: Vec<_> = entry.path.splitn(3, '/').collect();
        let place = match parts[..] {
            [top, "platlib" | "purelib", rest] if top.ends_with(".data") => site.join(rest),
            _ => site.join(&entry.path),
        };
        fs_err::create_dir_all(place.with_file_name(""))?;
        wheel.extract(&entry.path, &place)?;
        gpuwheel_run::interrupt::check()?;
    }
    Ok(())
}

/// The toolkit's copies of what the vendor's packages will bring, and stubs of the driver.
fn stand_ins(
    session: &Session,
    plan: &Plan,
    wheel: &Inspection,
    suppliers: &BTreeMap<&str, Supplier>,
) -> Result<BTreeMap<String, Utf8PathBuf>> {
    let mut files = child::driver_stubs(session, wheel, Some(&plan.view.launcher.cc))?;
    // This one has exactly the functions that the toolkit declares.
    let own_stub = plan.view.path(View::LINK_ONLY).join("libcuda.so.1");
    if let Some(stub) = files.get_mut("libcuda.so.1").filter(|_| own_stub.exists()) {
        *stub = own_stub;
    }
    for (name, _) in
        suppliers.iter().filter(|(_, supplier)| [Supplier::Package, Supplier::Others].contains(supplier))
    {
        let copy = plan.view.run_time_dirs().into_iter().map(|dir| dir.join(name)).find(|it| it.is_file());
        files.extend(
            copy.filter(|_| vendors::driver_maker(name).is_none()).map(|path| ((*name).to_owned(), path)),
        );
    }
    Ok(files)
}

impl Loader<'_> {
    /// A binary without a `name` is a library that the wheel's Python code loads.
    fn judge(&self, name: Option<&str>, binary: &Binary) -> Result<Verdict> {
        let file = self.site.join(binary.installed_path().unwrap_or_default());
        let alone = self.child.load(name.unwrap_or("gpuwheel_library"), Some(&file))?;
        if alone.is_success() {
            return Ok(Verdict::Loads);
        }
        // The package's own code may prepare what the module needs.
        let imported =
            name.filter(|it| it.contains('.')).map(|name| self.child.load(name, None)).transpose()?;
        if imported.as_ref().is_some_and(Outcome::is_success) {
            return Ok(Verdict::Loads);
        }
        let lacks_dependency =
            |outcome: &Outcome| matches!(outcome, Outcome::NoModule { name } if !self.holds_package(name));
        let is_unprepared = name.is_none() || imported.as_ref().is_some_and(lacks_dependency);
        let (error, path) = (alone.error().replace(&format!("{}/", self.site), ""), &binary.path);

        if let Some(library) = alone.missing_library().or_else(|| self.first_absent(binary, &error)) {
            let may_be_preloaded = is_unprepared && self.wheel.loads_libraries_itself;
            return Ok(match self.suppliers.get(library) {
                Some(Supplier::Others | Supplier::Package) => {
                    Verdict::Unknown(format!("{library} is not on this machine"))
                }
                Some(Supplier::Torch) if !self.has_torch => {
                    Verdict::Unknown(format!("{library} comes with torch, which the build did not use"))
                }
                Some(Supplier::AtHand | Supplier::Torch) if may_be_preloaded => {
                    Verdict::Unknown(format!("its Python code has to load {library}"))
                }
                None if vendors::driver_maker(library).is_some() => {
                    Verdict::Unknown(format!("{library} is not on this machine"))
                }
                _ => Verdict::Fails(not_found(path, library)),
            });
        }
        if error.contains("not found (required by") {
            return Ok(Verdict::Fails(too_new(path, &error)));
        }
        if let Some((_, rest)) = error.split_once("undefined symbol: ") {
            let symbol = rest.split([',', ' ']).next().unwrap_or(rest);
            // A package may import its bridge to torch's C interface only once it is given a tensor.
            let may_be_shared = is_unprepared || symbol.starts_with("aoti_torch_");
            return Ok(match name.is_none() || may_be_shared && self.wheel.shares_symbols {
                true => Verdict::Unknown(format!("another library has to define {symbol}")),
                false => Verdict::Fails(gpuwheel_wheel::undefined_symbols(path, &[symbol])),
            });
        }
        let last = imported.as_ref().filter(|it| !lacks_dependency(it)).unwrap_or(&alone);
        Ok(match last {
            Outcome::NoTorch { error } => Verdict::Unknown(format!("torch cannot be imported here: {error}")),
            _ if lacks_dependency(last) => Verdict::Unknown(format!("{}, which it imports", last.error())),
            _ if !self.has_gpu && last.asks_for_a_gpu(name.unwrap_or_default()) => {
                Verdict::Unknown("it needs a GPU to start".to_owned())
            }
            Outcome::Raised { .. } if is_unprepared && error.starts_with("ImportError") => {
                Verdict::Unknown(error)
            }
            _ => Verdict::Fails(Failure::new(
                Cause::ImportFailed,
                format!("{path} cannot be imported: {}", last.error()),
                "Correct that error in the project; the log has all that Python printed.",
            )),
        })
    }

    /// Windows says only that some library is missing.
    fn first_absent<'b>(&self, binary: &'b Binary, error: &str) -> Option<&'b str> {
        let is_absent = |need: &&String| {
            self.suppliers
                .get(need.as_str())
                .is_some_and(|it| ![Supplier::AtHand, Supplier::Torch].contains(it))
                && !self.child.stand_ins.contains_key(*need)
        };
        binary
            .linking
            .needs
            .iter()
            .filter(|_| error.contains("DLL load failed"))
            .find(is_absent)
            .map(String::as_str)
    }

    fn holds_package(&self, module: &str) -> bool {
        let top = module.split('.').next();
        children(&self.site).iter().any(|path| path.file_name().and_then(|it| it.split('.').next()) == top)
    }
}

fn not_found(path: &str, library: &str) -> Failure {
    Failure::new(
        Cause::MissingLibrary,
        format!("{path} cannot be loaded: it needs {library}, which the loader does not find"),
        format!(
            "Add --repair, which brings it with the wheel. If the wheel's users install it themselves, say `--exclude {library}`."
        ),
    )
}

/// The loader's `error` reads "LIBRARY: version `NAME' not found (required by ...)".
fn too_new(path: &str, error: &str) -> Failure {
    let (library, rest) = error.split_once(": version `").unwrap_or_default();
    let (library, version) =
        (library.trim_start_matches("ImportError: "), rest.split('\'').next().unwrap_or_default());
    let remedy = match library.contains("libstdc++") {
        true => {
            "Update the libstdc++ of that Python's environment, as with `conda install -c conda-forge libstdcxx-ng`, or build with `--manylinux 2_28`, which needs only an old one."
        }
        false => "Update that library, or build against the one that this Python loads.",
    };
    Failure::new(
        Cause::ImportFailed,
        format!("{path} needs {version}, but this Python loads {library}, which is older"),
        remedy,
    )
}
