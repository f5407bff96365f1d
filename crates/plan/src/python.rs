//! Checks that the chosen Python can build the project.

use gpuwheel_host::python::Python;
use gpuwheel_model::{Cause, Failure, Os, Result, Version};
use pep440_rs::VersionSpecifiers;

use crate::{builder::PlanBuilder, windows};

const OLDEST_PYTHON: Version = Version::new(3, 9);

/// Returns the host's Python, if there is one and it can build the project.
pub(crate) fn check<'a>(builder: &mut PlanBuilder<'a>) -> Result<&'a Python> {
    let request = builder.settings.python.as_ref();
    let Some(python) = &builder.host.python else {
        let message = match request {
            Some(request) => format!("found no working Python `{}` (from {})", request.value, request.origin),
            None => "found no working Python on PATH".to_owned(),
        };
        let remedy = "Install one, or give an interpreter's path to --python.";
        return Err(Failure::new(Cause::MissingTool, message, remedy));
    };
    builder
        .record_origin("python", request.map_or("the active environment or PATH", |request| &request.origin));

    check_version(builder, python)?;
    check_headers(builder, python)?;
    if builder.os() == Os::Windows {
        windows::check_python_is_64_bit(python)?;
    }
    Ok(python)
}

fn check_version(builder: &PlanBuilder, python: &Python) -> Result<()> {
    let refuse = |requirement: String| {
        let message = format!("{} is Python {}, and {requirement}", python.executable, python.version);
        Err(Failure::new(Cause::MissingTool, message, "Name another interpreter with --python."))
    };

    if python.minor_version() < Some(OLDEST_PYTHON) {
        return refuse(format!("gpuwheel needs {OLDEST_PYTHON} or later"));
    }
    if let Some(requires_python) = &builder.project.requires_python
        && let Ok(range) = requires_python.parse::<VersionSpecifiers>()
        && let Ok(version) = python.version.parse::<pep440_rs::Version>()
        && !range.contains(&version)
    {
        return refuse(format!("{} needs {requires_python}", builder.project.name));
    }
    Ok(())
}

fn check_headers(builder: &PlanBuilder, python: &Python) -> Result<()> {
    if python.has_headers || !builder.project.sources.includes_python {
        return Ok(());
    }
    let remedy = if builder.os() == Os::Linux {
        "Install its development package (python3-dev or python3-devel), or name another interpreter with --python."
    } else {
        "An embedded Python cannot build extensions: name a full installation with --python."
    };
    Err(Failure::new(Cause::MissingHeader, format!("{} has no Python.h", python.executable), remedy))
}
