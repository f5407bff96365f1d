//! The default axes and runners of a matrix, from `data/matrix.toml`.

use std::{collections::BTreeMap, sync::LazyLock};

use gpuwheel_model::{AcceleratorRequest, parse_embedded_toml};
use serde::Deserialize;

use crate::{
    Channel,
    sections::{List, Rule},
};

/// The text of the data file. `test_infra` reads the keys that only its rows need.
pub(super) const MATRIX_TOML: &str = include_str!("../../data/matrix.toml");

pub(super) static DEFAULTS: LazyLock<MatrixDefaults> = LazyLock::new(|| parse_embedded_toml(MATRIX_TOML));

/// The data file describes the fields.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct MatrixDefaults {
    windows_arm64_python: Vec<String>,
    not_on_windows: Vec<String>,
    channel: BTreeMap<Channel, ChannelAxes>,
    runners: BTreeMap<String, [String; 3]>,
}

#[derive(Deserialize)]
struct ChannelAxes {
    python: List,
    accelerator: List,
}

impl MatrixDefaults {
    /// The values of each axis that neither the flags nor the configuration give.
    pub(super) fn axes(&self, channel: Channel) -> Rule {
        let ChannelAxes { python, accelerator } = &self.channel[&channel];
        Rule {
            os: List(vec!["linux".to_owned()]),
            package_type: List(vec!["wheel".to_owned()]),
            python: python.clone(),
            accelerator: accelerator.clone(),
            ..Rule::default()
        }
    }

    /// Whether one of the default accelerators is built on `os`.
    pub(super) fn has_accelerator_on(&self, os: &str, accelerator: AcceleratorRequest) -> bool {
        os != "windows" || !self.not_on_windows.contains(&accelerator.to_string())
    }

    /// Whether one of the default Pythons is built on `os`.
    pub(super) fn has_python_on(&self, os: &str, python: &str) -> bool {
        os != "windows-arm64" || self.windows_arm64_python.iter().any(|listed| listed == python)
    }

    /// The label of the runner that GitHub hosts for `os`.
    pub(super) fn github_runner(&self, os: &str) -> &str {
        let [github_runner, _, _] = &self.runners[os];
        github_runner
    }
}
