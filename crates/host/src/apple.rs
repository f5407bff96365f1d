//! Probes Apple's developer tools, which are Xcode and the Command Line Tools.

use std::fmt;

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_model::Version;
use serde::{Deserialize, Serialize};

use crate::{
    Env, FoundBy, ProbeError,
    probe::{last_line, run_probe_with_input},
    run_probe,
};

/// A small shader that shows whether the Metal compiler works.
const TEST_SHADER: &str =
    "#include <metal_stdlib>\nkernel void trial(device float* x [[buffer(0)]]) { *x = 1; }\n";

/// The version of macOS and the developer tools of a Mac.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AppleFacts {
    /// The version of macOS.
    pub version: Version,
    /// The working developer tools. Those that the user has selected come first.
    #[serde(default)]
    pub developer_tools: Vec<DeveloperTools>,
    /// Why other developer tools do not work, such as a licence that has not been accepted.
    #[serde(default)]
    pub problems: Vec<String>,
}

/// A working installation of Xcode or of the Command Line Tools.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeveloperTools {
    /// The value of `DEVELOPER_DIR` that selects these tools.
    pub dir: Utf8PathBuf,
    pub found_by: FoundBy,
    /// The C++ compiler.
    pub cxx: Utf8PathBuf,
    /// The folder of the macOS SDK.
    pub sdk: Utf8PathBuf,
    pub sdk_version: Version,
    /// Why these tools cannot compile Metal shaders, or `None` if they can.
    #[serde(default)]
    pub metal_problem: Option<String>,
}

impl DeveloperTools {
    /// Whether these tools are Xcode rather than the Command Line Tools.
    pub fn is_xcode(&self) -> bool {
        self.dir.as_str().contains(".app")
    }

    fn probe(dir: &Utf8Path, found_by: FoundBy, env: &Env) -> Result<Self, ProbeError> {
        let mut env = env.clone();
        env.set("DEVELOPER_DIR", dir);
        let xcrun = env.which("xcrun").ok_or_else(|| ProbeError::new("xcrun is not on PATH"))?;

        let sdk_version = run_xcrun(&xcrun, &["--show-sdk-version"], "", &env)?;
        let cxx = run_xcrun(&xcrun, &["--find", "clang++"], "", &env)?.into();
        let sdk = run_xcrun(&xcrun, &["--show-sdk-path"], "", &env)?.into();
        let sdk_version =
            Version::find_in(&sdk_version).ok_or_else(|| ProbeError::new("its SDK has no version"))?;

        // Finding `metal` is not enough: the one in Xcode 26 only says how to download the real compiler.
        let compile_args = ["metal", "-x", "metal", "-c", "-", "-o", "/dev/null"];
        let metal_error = run_xcrun(&xcrun, &compile_args, TEST_SHADER, &env).err();
        let metal_problem = metal_error.map(|error| error.to_string());

        Ok(Self { dir: dir.to_owned(), found_by, cxx, sdk, sdk_version, metal_problem })
    }
}

/// Runs xcrun for the macOS SDK. Returns only the last line of its output, because warnings come first.
fn run_xcrun(xcrun: &Utf8Path, args: &[&str], input: &str, env: &Env) -> Result<String, ProbeError> {
    let args = [&["--sdk", "macosx"], args].concat();
    let output = run_probe_with_input(xcrun, &args, input, env)?;
    Ok(last_line(&output).unwrap_or_default().to_owned())
}

impl fmt::Display for DeveloperTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.is_xcode() { "Xcode" } else { "the Command Line Tools" };
        let metal = if self.metal_problem.is_none() { "a Metal compiler" } else { "no Metal compiler" };
        write!(f, "{name} at {}, with SDK {} and {metal}", self.dir, self.sdk_version)
    }
}

impl AppleFacts {
    /// Probes this Mac. `applications_dir` is `/Applications`, except in tests.
    pub(crate) fn probe(applications_dir: &Utf8Path, env: &Env) -> Option<Self> {
        let version = Version::find_in(&run_from_path("sw_vers", &["-productVersion"], env)?)?;
        let mut facts = Self { version, developer_tools: Vec::new(), problems: Vec::new() };

        // If no tools are installed, xcode-select simply fails, whereas xcrun would open a dialogue.
        let selected_dir = run_from_path("xcode-select", &["--print-path"], env)
            .map(|output| Utf8PathBuf::from(output.trim()));
        if let Some(dir) = &selected_dir {
            let found_by = match env.get("DEVELOPER_DIR") {
                Some(_) => FoundBy::Variable("DEVELOPER_DIR".to_owned()),
                None => FoundBy::XcodeSelect,
            };
            facts.add_developer_tools(dir, found_by, env);
        }

        // Installing Xcode leaves the Command Line Tools selected, and they have no Metal compiler.
        let xcode_dir = applications_dir.join("Xcode.app/Contents/Developer");
        let has_metal_compiler = facts.developer_tools.iter().any(|tools| tools.metal_problem.is_none());
        if !has_metal_compiler && xcode_dir.is_dir() && selected_dir.as_ref() != Some(&xcode_dir) {
            facts.add_developer_tools(&xcode_dir, FoundBy::StandardFolder, env);
        }
        Some(facts)
    }

    /// Probes the tools in `dir`, and records either them or the reason why they do not work.
    fn add_developer_tools(&mut self, dir: &Utf8Path, found_by: FoundBy, env: &Env) {
        match DeveloperTools::probe(dir, found_by, env) {
            Ok(tools) => self.developer_tools.push(tools),
            Err(error) => self.problems.push(format!("{dir}: {error}")),
        }
    }
}

fn run_from_path(program_name: &str, args: &[&str], env: &Env) -> Option<String> {
    run_probe(&env.which(program_name)?, args, env).ok()
}

/// Whether the hardware is Apple silicon. The answer is right even when this program runs under Rosetta.
pub(crate) fn is_apple_silicon(env: &Env) -> bool {
    if cfg!(target_arch = "aarch64") {
        return true;
    }
    run_probe("/usr/sbin/sysctl".into(), &["-n", "hw.optional.arm64"], env)
        .is_ok_and(|output| output.trim() == "1")
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const FAKE_XCRUN: &str = r#"case "$DEVELOPER_DIR $3" in
      *unlicensed*) echo "You have not agreed to the Xcode license agreements." >&2; exit 69 ;;
      *--show-sdk-version) echo "xcrun: warning: 1.2 is stale" >&2; echo 15.2 ;;
      *--show-sdk-path) echo "$DEVELOPER_DIR/SDKs/MacOSX.sdk" ;;
      *--find) echo "$DEVELOPER_DIR/usr/bin/$4" ;;
      *.app/*metal) read -r first && [ "$first" = '#include <metal_stdlib>' ] ;;
      *) echo 'xcrun: error: unable to find utility "metal", not a developer tool or in PATH' >&2; exit 72 ;;
    esac"#;

    /// A Mac made of shell scripts that answer as Apple's tools do.
    struct FakeMac {
        /// What `xcode-select --print-path` prints, or `None` if it fails.
        selected_dir: Option<&'static str>,
        has_xcode: bool,
    }

    impl FakeMac {
        fn probe(&self) -> AppleFacts {
            let temp_dir = tempfile::tempdir().unwrap();
            let dir = Utf8Path::from_path(temp_dir.path()).unwrap();

            let xcode_select = match self.selected_dir {
                Some(selected_dir) => format!("echo {selected_dir}"),
                None => "exit 2".to_owned(),
            };
            write_script(&dir.join("xcode-select"), &xcode_select);
            write_script(&dir.join("sw_vers"), "echo 15.6.1");
            write_script(&dir.join("xcrun"), FAKE_XCRUN);
            if self.has_xcode {
                fs_err::create_dir_all(dir.join("Xcode.app/Contents/Developer")).unwrap();
            }

            AppleFacts::probe(dir, &Env::from_iter([("PATH", dir)])).unwrap()
        }
    }

    /// Another process writes the file. If this one did, another test's thread could fork while the file
    /// is open for writing, and running the script would then fail.
    fn write_script(path: &Utf8Path, body: &str) {
        let script = format!("#!/bin/sh\n{body}\n");
        duct::cmd!("tee", path).stdin_bytes(script).stdout_null().run().unwrap();
        fs_err::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }

    #[test]
    fn an_unselected_xcode_is_found_when_the_selected_tools_lack_metal() {
        let facts =
            FakeMac { selected_dir: Some("/Library/Developer/CommandLineTools"), has_xcode: true }.probe();

        let [command_line_tools, xcode] = &facts.developer_tools[..] else { panic!("{facts:?}") };
        assert_eq!(facts.version, Version::new(15, 6));
        assert_eq!(command_line_tools.sdk_version, Version::new(15, 2));
        assert_eq!(command_line_tools.cxx, "/Library/Developer/CommandLineTools/usr/bin/clang++");
        assert!(command_line_tools.metal_problem.as_ref().unwrap().contains("unable to find utility"));
        assert!(xcode.is_xcode());
        assert_eq!(xcode.metal_problem, None);
    }

    #[test]
    fn missing_or_unlicensed_tools_are_not_listed() {
        let without_tools = FakeMac { selected_dir: None, has_xcode: false }.probe();
        assert!(without_tools.developer_tools.is_empty());

        let unlicensed = FakeMac { selected_dir: Some("/unlicensed.app"), has_xcode: false }.probe();
        assert!(unlicensed.developer_tools.is_empty(), "{unlicensed:?}");
        assert!(unlicensed.problems[0].contains("not agreed"), "{unlicensed:?}");
    }
}
