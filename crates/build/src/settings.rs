//! Decides which configuration files count for a task, and resolves the settings with them.

use camino::Utf8Path;
use gpuwheel_config::{ConfigFile, Layer, Settings};
use gpuwheel_host::project::Project;
use gpuwheel_model::{Result, text};

use crate::{context::Context, folders::current_dir};

pub fn with_files(context: &Context, layers: &[Layer], files: &[ConfigFile]) -> Result<Settings> {
    Settings::resolve(layers, &context.env, files, &current_dir()?)
}

pub fn without_files(context: &Context, layers: &[Layer]) -> Result<Settings> {
    with_files(context, layers, &[])
}

pub fn in_dir(context: &Context, layers: &[Layer], dir: &Utf8Path) -> Result<Settings> {
    with_files(context, layers, &ConfigFile::read_all(dir)?)
}

pub fn in_current_dir(context: &Context, layers: &[Layer]) -> Result<Settings> {
    in_dir(context, layers, &current_dir()?)
}

/// The settings for work on a finished wheel. The current folder's files count only if its project made that wheel.
pub(crate) fn for_wheel(context: &Context, layers: &[Layer], wheel_name: Option<&str>) -> Result<Settings> {
    match wheel_name {
        Some(name) if is_built_in_current_dir(context, name)? => in_current_dir(context, layers),
        _ => without_files(context, layers),
    }
}

/// Whether the current folder's project makes wheels with this normalised name.
pub(crate) fn is_built_in_current_dir(context: &Context, wheel_name: &str) -> Result<bool> {
    let Ok(project) = Project::read(&current_dir()?) else { return Ok(false) };
    if project.name == wheel_name {
        return Ok(true);
    }
    let new_name = in_current_dir(context, &[]).ok().and_then(|settings| settings.renaming.name);
    Ok(new_name.is_some_and(|name| text::normalize_name(&name) == wheel_name))
}
