//! Carries the user's pip settings over to uv, which reads none of them.

use std::collections::BTreeMap;

use camino::Utf8Path;
use gpuwheel_host::{Variables, ask, children, python::Python, uv_config_files};
use gpuwheel_model::{paths::real_path, text};

use crate::Provisioner;

pub(crate) struct Network {
    /// The words that run pip for the chosen Python, if any do.
    pub(crate) pip: Option<Vec<String>>,
    /// The environment for uv and our download scripts. Credentials travel here, never in a command.
    pub(crate) variables: Variables,
}

impl Provisioner<'_> {
    pub(crate) fn network(&self) -> &Network {
        self.found.network.get_or_init(|| {
            let mut variables = self.variables.clone();
            ["PYTHONPATH", "PYTHONSAFEPATH", "UV_TORCH_BACKEND", "PIP_REQUIRE_VIRTUALENV", "PIP_USER"]
                .iter()
                .for_each(|name| variables.remove(name));
            // Merely starting the user's Python would leave bytecode in their environment.
            variables.set("PYTHONDONTWRITEBYTECODE", "1");
            let pip = self.python.and_then(find_pip);
            let any_pip = pip.clone().or_else(|| Some(vec![variables.which("pip3")?.into_string()]));
            let listing = any_pip.and_then(|words| {
                let args: Vec<_> = words[1..].iter().map(String::as_str).chain(["config", "list"]).collect();
                ask(Utf8Path::new(&words[0]), &args, &variables).ok()
            });
            let settings = pip_settings(&listing.unwrap_or_default(), &variables);
            let keep_uvs_index = uv_has_own_index(&variables);
            translate(&settings, &mut variables, keep_uvs_index);
            variables.iter().for_each(|(name, value)| self.log.secrets().learn(name, value));
            Network { pip, variables }
        })
    }
}

/// The installed pip, or the wheel that Python keeps for making environments.
fn find_pip(python: &Python) -> Option<Vec<String>> {
    let executable = python.executable.to_string();
    if python.has_pip {
        return Some(vec![executable, "-m".to_owned(), "pip".to_owned()]);
    }
    let folders = [python.stdlib.join("ensurepip/_bundled"), "/usr/share/python-wheels".into()];
    let wheel = folders
        .into_iter()
        .flat_map(children)
        .find(|path| path.file_name().is_some_and(|name| name.starts_with("pip-")))?;
    Some(vec![executable, wheel.join("pip").into_string()])
}

/// What `pip install` would use, from the output of `pip config list` and `PIP_*`.
fn pip_settings(listing: &str, variables: &Variables) -> BTreeMap<String, String> {
    let in_section = |section: &'static str| {
        let lines = listing.lines().filter_map(move |line| line.strip_prefix(section)?.split_once('='));
        lines.map(|(key, value)| {
            // The value is as Python would write it, so a Windows path has its backslashes doubled.
            let pieces = value.trim_matches(['\'', '"']).split(r"\\").map(|piece| piece.replace(r"\n", " "));
            (key.to_owned(), text::join(pieces, "\\").trim().to_owned())
        })
    };
    let from_variables = variables.iter().filter_map(|(name, value)| {
        Some((name.strip_prefix("PIP_")?.to_lowercase().replace('_', "-"), value.to_owned()))
    });
    in_section("global.")
        .chain(in_section("install."))
        .chain(from_variables)
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

fn uv_has_own_index(variables: &Variables) -> bool {
    let files = uv_config_files(variables).into_iter();
    let mut tables = files.filter_map(|file| std::fs::read_to_string(file).ok()?.parse::<toml::Table>().ok());
    let names_index = |table: &toml::Table| ["index", "index-url"].iter().any(|key| table.contains_key(*key));
    ["UV_DEFAULT_INDEX", "UV_INDEX_URL"].iter().any(|name| variables.get(name).is_some())
        || tables.any(|table| {
            names_index(&table) || table.get("pip").and_then(toml::Value::as_table).is_some_and(names_index)
        })
}

fn translate(pip: &BTreeMap<String, String>, variables: &mut Variables, keep_uvs_index: bool) {
    let setting = |key: &str| pip.get(key).cloned();
    let bundles = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"];
    let certificates =
        setting("cert").or_else(|| bundles.iter().find_map(|name| variables.get(name).map(str::to_owned)));
    if let Some(certificates) = &certificates {
        variables.set("SSL_CERT_FILE", certificates);
    }
    if let Some(proxy) = setting("proxy") {
        ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]
            .iter()
            .for_each(|name| variables.set(name, &proxy));
    }
    // pip skips a folder that is not there, where uv would stop.
    let links = setting("find-links").map(|links| {
        let present = links
            .split_whitespace()
            .filter_map(|link| if link.contains("://") { Some(link.into()) } else { real_path(link).ok() });
        text::join(present, ",")
    });
    let index = |key: &str| setting(key).filter(|_| !keep_uvs_index);
    let defaults = [
        ("UV_DEFAULT_INDEX", index("index-url")),
        ("UV_EXTRA_INDEX_URL", index("extra-index-url")),
        // This is how pip chooses among several indexes.
        ("UV_INDEX_STRATEGY", index("extra-index-url").map(|_| "unsafe-best-match".to_owned())),
        (NO_INDEX, index("no-index").filter(|value| is_on(value))),
        ("UV_FIND_LINKS", links.filter(|links| !links.is_empty())),
        ("UV_INSECURE_HOST", setting("trusted-host")),
        (
            "UV_HTTP_TIMEOUT",
            setting("timeout")
                .or_else(|| setting("default-timeout"))
                .filter(|seconds| seconds.parse::<u32>().is_ok()),
        ),
        ("SSL_CLIENT_CERT", setting("client-cert")),
        // pip trusts the system's certificates, and uv does only when told.
        ("UV_SYSTEM_CERTS", certificates.is_none().then(|| "1".to_owned())),
    ];
    for (name, value) in defaults {
        if let (Some(value), None) = (value, variables.get(name)) {
            variables.set(name, value);
        }
    }
}

/// Whether pip and uv would take this value of a switch for a yes.
pub(crate) fn is_on(value: &str) -> bool {
    ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str())
}

/// uv has no variable for `--no-index`, so this one tells us to pass the flag.
pub(crate) const NO_INDEX: &str = "GPUWHEEL_PIP_NO_INDEX";

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "global.index-url='https://a.example/simple'\ninstall.index-url='https://b.example/simple'\n\
        global.extra-index-url='\\nhttps://c.example/simple\\nhttps://d.example/simple'\nglobal.cert='C:\\\\net.pem'\n\
        global.proxy='http://proxy.example:3128'\nglobal.find-links='/no/such/folder'\n";

    fn translated(own: &[(&str, &str)]) -> Variables {
        let mut variables: Variables = own.iter().copied().collect();
        let keep = variables.get("UV_INDEX_URL").is_some();
        translate(&pip_settings(LISTING, &variables), &mut variables, keep);
        variables
    }

    #[test]
    fn pips_index_proxy_and_certificates_reach_uv() {
        let variables = translated(&[("SSL_CERT_FILE", "/system.pem")]);
        assert_eq!(variables.get("UV_DEFAULT_INDEX"), Some("https://b.example/simple"));
        assert_eq!(
            variables.get("UV_EXTRA_INDEX_URL"),
            Some("https://c.example/simple https://d.example/simple")
        );
        assert_eq!(variables.get("SSL_CERT_FILE"), Some(r"C:\net.pem"));
        assert_eq!(variables.get("HTTPS_PROXY"), Some("http://proxy.example:3128"));
        assert_eq!(variables.get("UV_FIND_LINKS"), None);
    }

    #[test]
    fn pips_variables_beat_its_files_and_uvs_own_index_beats_both() {
        let variables = translated(&[("PIP_INDEX_URL", "https://e.example")]);
        assert_eq!(variables.get("UV_DEFAULT_INDEX"), Some("https://e.example"));
        assert_eq!(translated(&[("UV_INDEX_URL", "https://f.example")]).get("UV_DEFAULT_INDEX"), None);
    }
}
