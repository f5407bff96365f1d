//! The version that `--channel` gives a wheel: a nightly one from the date, or a release's from its git tag.

use std::time::UNIX_EPOCH;

use camino::Utf8Path;
use gpuwheel_config::{
    Channel, Layer, Options,
    values::{EnvPair, WheelVersion},
};
use gpuwheel_model::{Cause, Failure, Os, Renaming, Result, renaming};
use gpuwheel_wheel::BuildDate;
use pep440_rs::Version;

use crate::{prepared::PreparedBuild, siblings, workspace::Workspace};

/// Finds the version before the build where that is possible, so that the project's own code can have it too.
pub(crate) fn set_version_from_channel(workspace: &mut Workspace) -> Result<()> {
    let settings = workspace.settings();
    let project = workspace.project();
    let (Some(channel), None) = (settings.channel, &settings.renaming.version) else { return Ok(()) };

    let version = if channel == Channel::Nightly {
        // If only the backend knows the base version, the nightly one is made after the build.
        let Some(base) = project.version.as_ref().and_then(|version| version.parse().ok()) else {
            return Ok(());
        };
        nightly_version(workspace, &base)?
    } else {
        tagged_version(workspace, channel)?
    };

    let scm_variable =
        format!("SETUPTOOLS_SCM_PRETEND_VERSION_FOR_{}", project.name.to_uppercase().replace('-', "_"));
    let env = ["BUILD_VERSION", &scm_variable].map(|name| EnvPair::new(name, version.to_string()));
    let options =
        Options { version: Some(WheelVersion(version)), env: Some(env.into()), ..Options::default() };
    workspace.add_default_settings(Layer::derived("--channel", options))
}

/// The options' renaming, completed with the parts of the version that only the finished build can tell.
pub(crate) fn final_renaming(prepared: &PreparedBuild, raw_wheel: &Utf8Path) -> Result<Renaming> {
    let mut renaming = prepared.settings.renaming.clone();
    let Some(channel) = prepared.settings.channel else { return Ok(renaming) };

    if channel == Channel::Nightly && renaming.version.is_none() {
        let (_, base) = siblings::name_and_version(raw_wheel)?;
        renaming.version = Some(nightly_version(prepared.workspace, &base)?);
    }
    let has_local_part = renaming.local.is_some() || renaming.version.as_ref().is_some_and(Version::is_local);
    if !has_local_part && Os::CURRENT != Os::Macos {
        renaming.local = renaming::parse_local(&prepared.plan.accelerator.local_part()).ok();
    }
    Ok(renaming)
}

/// Turns 2.9.0a0 into 2.9.0.dev20260101.
fn nightly_version(workspace: &Workspace, base: &Version) -> Result<Version> {
    let now = UNIX_EPOCH.elapsed()?.as_secs().to_string();
    let date = BuildDate::from_env_value(Some(workspace.source_date_epoch().unwrap_or(&now)))?;
    Ok(base.only_release().with_epoch(base.epoch()).with_dev(Some(date.to_yyyymmdd())))
}

fn tagged_version(workspace: &Workspace, channel: Channel) -> Result<Version> {
    let prefix = &workspace.settings().tag_prefix;
    let root = &workspace.project().root;
    let refuse = |message: String, remedy: &str| Err(Failure::new(Cause::BadInput, message, remedy));
    let newest_tag = |filter: &str| match workspace.git(&["-c", "column.tag=never", "tag", filter, "HEAD"]) {
        Ok(tags) => Ok(newest_version(&tags, prefix, channel)),
        Err(reason) => Err(Failure::new(
            Cause::BadInput,
            format!("cannot read the git tags of {root}: {reason}"),
            "Build in the project's git checkout, or give --version.",
        )),
    };

    if let Some(version) = newest_tag("--points-at")? {
        return Ok(version);
    }
    match newest_tag("--merged")? {
        Some(version) if channel == Channel::Release => refuse(
            format!("this commit has no release tag; the last release before it is {version}"),
            &format!(
                "Tag it, as in `git tag {prefix}1.2.3`, or check out a tag. For unreleased code, use `--channel nightly`."
            ),
        ),
        Some(version) => {
            let warning =
                format!("this commit has no release tag, so it gets the last one's version, {version}");
            workspace.context().warn(&warning);
            Ok(version)
        }
        None if is_shallow_clone(workspace) => refuse(
            format!("{root} is a shallow clone, and has no tag like {prefix}1.2.3"),
            "Run `git fetch --unshallow --tags`; on GitHub, check out with `fetch-depth: 0`.",
        ),
        None => refuse(
            format!("no tag like {prefix}1.2.3 leads to this commit"),
            "Tag the release, or correct --tag-prefix.",
        ),
    }
}

fn is_shallow_clone(workspace: &Workspace) -> bool {
    workspace.git(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer.trim() == "true")
}

/// The highest version among `tags`, which has one tag on each line.
fn newest_version(tags: &str, prefix: &str, channel: Channel) -> Option<Version> {
    let (version, text) = tags
        .lines()
        .filter_map(|tag| tag.trim().strip_prefix(prefix))
        .filter(|text| text.starts_with(|c: char| c.is_ascii_digit()))
        .filter_map(|text| Some((text.parse::<Version>().ok()?, text)))
        .max()?;
    // As in PyTorch, the test channel builds the tag `v2.9.0-rc3` as 2.9.0, so that the same wheel can be released.
    if channel == Channel::Test && text.contains("-rc") {
        return Some(version.with_pre(None));
    }
    Some(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn newest(tags: &str, prefix: &str, channel: Channel) -> Option<String> {
        newest_version(tags, prefix, channel).map(|version| version.to_string())
    }

    #[test]
    fn a_candidate_is_never_released_as_the_final_version() {
        assert_eq!(newest("v1.2.0-rc1", "v", Channel::Release).unwrap(), "1.2.0rc1");
        assert_eq!(newest("v1.2.0-rc1\nv1.2.0", "v", Channel::Release).unwrap(), "1.2.0");
    }

    #[test]
    fn the_newest_tag_goes_by_version_and_by_its_whole_prefix() {
        let many: String = (0..5000).map(|number| format!("v1.{number}.0\ncore-v9.{number}\n")).collect();
        assert_eq!(newest(&many, "v", Channel::Test).unwrap(), "1.4999.0");
        assert_eq!(newest(&many, "core-v", Channel::Test).unwrap(), "9.4999");
        assert_eq!(newest("v2.9.0-rc3\r\nv2.8.1\nviable/strict", "v", Channel::Test).unwrap(), "2.9.0");
        assert_eq!(newest("v3.0rc1", "v", Channel::Test).unwrap(), "3.0rc1");
        assert_eq!(newest("v1", "core-", Channel::Test), None);
    }
}
