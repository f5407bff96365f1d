//! Finds the secrets in this process's environment and command line. The engine adds those in a project's settings.

use std::env;

use gpuwheel_host::Env;
use gpuwheel_model::Secrets;

pub(crate) fn secrets_of_process(variables: &Env) -> Secrets {
    // Hiding a value that is part of these would garble every path in the output.
    let current_dir = env::current_dir().unwrap_or_default();
    let home = variables.home().map_or("", |home| home.as_str());
    let secrets = Secrets::new(format!("gpuwheel {} {home}", current_dir.display()));

    for (name, value) in variables.iter() {
        secrets.learn(name, value);
    }
    for word in env::args_os().skip(1) {
        secrets.learn("the command line", &word.to_string_lossy());
    }
    secrets
}
