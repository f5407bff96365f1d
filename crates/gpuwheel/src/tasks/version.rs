//! A wheel's version by channel: nightly from the date, and a release from its git tag.

use anyhow::{Result, bail};
use gpuwheel_model::{Cause, Failure, Os, Renaming, renaming};
use gpuwheel_plan::{Plan, config::Channel};
use gpuwheel_wheel::Date;
use pep440_rs::Version;

use crate::session::{Session, given_wheels};

/// Finds the version before the build, where it can, so that the project's own code may have it too.
pub(super) fn settle(session: &mut Session) -> Result<()> {
    let version = match session.config.pipeline.channel.filter(|_| session.config.renaming.version.is_none())
    {
        Some(Channel::Nightly) => session
            .project
            .version
            .as_ref()
            .and_then(|it| it.parse().ok())
            .map(|base| nightly(session, &base))
            .transpose()?,
        Some(channel) => Some(tagged(session, channel)?),
        None => None,
    };
    let Some(version) = version else { return Ok(()) };
    let for_scm = format!(
        "SETUPTOOLS_SCM_PRETEND_VERSION_FOR_{}",
        session.project.name.to_uppercase().replace('-', "_")
    );
    for name in ["BUILD_VERSION".to_owned(), for_scm] {
        session.config.env.entry(name).or_insert_with(|| version.to_string());
    }
    session.config.renaming.version = Some(version);
    Ok(())
}

/// The options' renaming, with what only the build could tell.
pub(super) fn renaming_for(session: &Session, plan: &Plan, built: &camino::Utf8Path) -> Result<Renaming> {
    let mut changes = session.config.renaming.clone();
    let Some(channel) = session.config.pipeline.channel else { return Ok(changes) };
    if channel == Channel::Nightly && changes.version.is_none() {
        changes.version = Some(nightly(session, &given_wheels::name_and_version(built)?.1)?);
    }
    if changes.local.is_none()
        && Os::THIS != Os::Macos
        && !changes.version.as_ref().is_some_and(Version::is_local)
    {
        changes.local = renaming::parse_local(&plan.accelerator.local_part()).ok();
    }
    Ok(changes)
}

fn nightly(session: &Session, base: &Version) -> Result<Version> {
    let now = std::time::UNIX_EPOCH.elapsed()?.as_secs().to_string();
    Ok(base
        .only_release()
        .with_epoch(base.epoch())
        .with_dev(Some(Date::from_variable(session.stated_date().or(Some(&now)))?.day_number())))
}

fn tagged(session: &Session, channel: Channel) -> Result<Version> {
    let (prefix, root) = (&session.config.pipeline.tag_prefix, &session.project.root);
    let tags = |which: &str| {
        let listing = session.ask_git(&["-c", "column.tag=never", "tag", which, "HEAD"]);
        let remedy = "Build in the project's git checkout, or give --version.";
        listing.map(|it| newest(&it, prefix, channel)).map_err(|reason| {
            Failure::new(Cause::BadInput, format!("cannot read the git tags of {root}: {reason}"), remedy)
        })
    };
    if let Some(version) = tags("--points-at")? {
        return Ok(version);
    }
    let is_shallow =
        session.ask_git(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|it| it.trim() == "true");
    match tags("--merged")? {
        Some(version) if channel == Channel::Release => bail!(Failure::new(
            Cause::BadInput,
            format!("this commit has no release tag; the last release before it is {version}"),
            format!(
                "Tag it, as in `git tag {prefix}1.2.3`, or check out a tag. For unreleased code, use `--channel nightly`."
            ),
        )),
        Some(version) => {
            session.console.warn(&format!(
                "this commit has no release tag, so it gets the last one's version, {version}"
            ));
            Ok(version)
        }
        None if is_shallow => {
            let message = format!("{root} is a shallow clone, and has no tag like {prefix}1.2.3");
            bail!(Failure::new(
                Cause::BadInput,
                message,
                "Run `git fetch --unshallow --tags`; on GitHub, check out with `fetch-depth: 0`."
            ))
        }
        None => bail!(Failure::new(
            Cause::BadInput,
            format!("no tag like {prefix}1.2.3 leads to this commit"),
            "Tag the release, or correct --tag-prefix."
        )),
    }
}

/// On the test channel, `v2.9.0-rc3` is a candidate to be 2.9.0 itself, as it is for PyTorch.
fn newest(tags: &str, prefix: &str, channel: Channel) -> Option<Version> {
    let versions = tags
        .lines()
        .filter_map(|tag| tag.trim().strip_prefix(prefix))
        .filter(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    let (version, text) = versions.filter_map(|text| Some((text.parse::<Version>().ok()?, text))).max()?;
    Some(if channel == Channel::Test && text.contains("-rc") { version.with_pre(None) } else { version })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn newest(tags: &str, prefix: &str) -> Option<Version> {
        super::newest(tags, prefix, Channel::Test)
    }

    #[test]
    fn a_candidate_is_never_released_as_the_final_version() {
        let released = |tags| super::newest(tags, "v", Channel::Release).unwrap().to_string();
        assert_eq!(released("v1.2.0-rc1"), "1.2.0rc1");
        assert_eq!(released("v1.2.0-rc1\nv1.2.0"), "1.2.0");
    }

    #[test]
    fn the_newest_tag_goes_by_version_and_by_its_whole_prefix() {
        let many: String = (0..5000).map(|number| format!("v1.{number}.0\ncore-v9.{number}\n")).collect();
        assert_eq!(newest(&many, "v").unwrap().to_string(), "1.4999.0");
        assert_eq!(newest(&many, "core-v").unwrap().to_string(), "9.4999");
        assert_eq!(newest("v2.9.0-rc3\r\nv2.8.1\nviable/strict", "v").unwrap().to_string(), "2.9.0");
        assert_eq!(newest("v3.0rc1", "v").unwrap().to_string(), "3.0rc1");
        assert_eq!(newest("v1", "core-"), None);
    }
}
