//! Passes the user's package index and certificates to pip, uv and git under Wine.
//!
//! The Windows programs do not read the Linux configuration files, so they get environment variables.

use std::{collections::BTreeMap, env};

use xshell::{Shell, cmd};

use super::wine_path::to_wine_path;

/// The beginnings of the variables that can name an index or a certificate.
const VARIABLE_PREFIXES: [&str; 6] = ["PIP_", "UV_", "SSL_", "REQUESTS_CA_", "CURL_CA_", "GIT_SSL_"];
/// The sections of pip's configuration that apply to `pip install`. The later one overrides the earlier.
const PIP_SECTIONS: [&str; 2] = ["global.", "install."];

/// Returns the variables to set under Wine.
pub(super) fn env_for_wine(shell: &Shell) -> BTreeMap<String, String> {
    let pip_config = cmd!(shell, "python3 -m pip config list").ignore_stderr().read().unwrap_or_default();

    let mut process_env = BTreeMap::new();
    for (name, value) in env::vars_os() {
        if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
            process_env.insert(name, value);
        }
    }
    translate_for_wine(&pip_config, process_env)
}

/// Merges the output of `pip config list` with the relevant variables, and respells paths for Wine.
fn translate_for_wine(pip_config: &str, process_env: BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut wine_env = pip_config_as_env(pip_config);
    for (name, value) in process_env {
        if VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            wine_env.insert(name, value);
        }
    }

    for value in wine_env.values_mut() {
        if value.starts_with('/') {
            *value = to_wine_path(value);
        }
    }
    wine_env
}

/// Turns lines such as `global.index-url='URL'` into variables such as `PIP_INDEX_URL=URL`.
fn pip_config_as_env(pip_config: &str) -> BTreeMap<String, String> {
    let mut pip_env = BTreeMap::new();
    for section in PIP_SECTIONS {
        let settings = pip_config.lines().filter_map(|line| line.strip_prefix(section)?.split_once('='));
        for (key, quoted_value) in settings {
            let name = format!("PIP_{}", key.to_uppercase().replace('-', "_"));
            // pip prints `\n` between the items of a list, and a variable has spaces there.
            let value = quoted_value.trim_matches(['\'', '"']).replace(r"\n", " ");
            pip_env.insert(name, value.trim().to_owned());
        }
    }
    pip_env
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_override_pip_config_and_paths_get_a_drive_letter() {
        let pip_config =
            "global.cert='/old.pem'\nglobal.index-url='https://example.org/simple'\nlist.format='json'";
        let process_env = BTreeMap::from([
            ("PIP_CERT".to_owned(), "/etc/new.pem".to_owned()),
            ("HOME".to_owned(), "/home/a".to_owned()),
        ]);

        let wine_env = translate_for_wine(pip_config, process_env);

        let lines: Vec<_> = wine_env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(lines, [r"PIP_CERT=Z:\etc\new.pem", "PIP_INDEX_URL=https://example.org/simple"]);
    }
}
