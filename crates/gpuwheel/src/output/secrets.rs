//! Where a run's secrets come from: its environment, its command line and its configuration.

use std::env;

use gpuwheel_host::Variables;
use gpuwheel_model::Secrets;
use gpuwheel_plan::config::Config;

pub(super) fn of_process(variables: &Variables) -> Secrets {
    let current_dir = env::current_dir().unwrap_or_default();
    let secrets = Secrets::new(format!(
        "gpuwheel {} {}",
        current_dir.display(),
        variables.home().map_or("", |it| it.as_str())
    ));
    for (name, value) in variables.iter() {
        secrets.learn(name, value);
    }
    for word in env::args_os().skip(1) {
        secrets.learn("the command line", &word.to_string_lossy());
    }
    secrets
}

pub(super) fn learn_from(config: &Config, secrets: &Secrets) {
    for (name, value) in &config.env {
        secrets.learn(name, value);
    }
    for (name, values) in &config.config_settings {
        values.iter().for_each(|value| secrets.learn(name, value));
    }
    let pipeline = &config.pipeline;
    for prerequisite in &pipeline.prerequisites {
        secrets.learn("source", &prerequisite.source);
        for (name, values) in &prerequisite.cmake {
            values.0.iter().for_each(|value| secrets.learn(name, value));
        }
    }
    let addresses = config
        .torch_index
        .iter()
        .map(|it| &it.value)
        .chain(&config.remote_cache)
        .chain(&config.conda_channel);
    for text in addresses.chain(&pipeline.build_requires) {
        secrets.learn("the configuration", text);
    }
}
