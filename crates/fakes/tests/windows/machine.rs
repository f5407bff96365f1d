//! A test's private Windows machine: a temporary folder with its own "Program Files" and environment.

use std::{collections::BTreeMap, os::windows::process::CommandExt, process::Command};

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_fakes::{ProgramFiles, TestKit, VisualStudio, VisualStudioEdition};

/// A folder name that has a space.
pub(crate) const FOLDER_WITH_SPACE: &str = "a b";
/// A folder name that has a space, and characters that no single ANSI code page covers.
pub(crate) const UNICODE_FOLDER: &str = "José 张";

pub(crate) struct TestMachine {
    pub(crate) kit: TestKit,
    /// The folder in which programs run. It also holds `program_files`.
    pub(crate) dir: Utf8PathBuf,
    pub(crate) program_files: ProgramFiles,
    /// The environment variables that programs get in addition to the test's own. Names are in uppercase.
    pub(crate) variables: BTreeMap<String, String>,
    /// Dropping this deletes the folder.
    _temp_dir: tempfile::TempDir,
}

/// What a program printed, with `\n` as the line ending, and how it exited.
#[derive(Debug)]
pub(crate) struct ProgramOutput {
    pub(crate) exit_code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl TestMachine {
    /// Creates a machine with nothing installed, in a new folder of the given name.
    pub(crate) fn empty(folder_name: &str) -> Self {
        let temp_dir = tempfile::tempdir().unwrap();
        let dir = Utf8PathBuf::try_from(temp_dir.path().join(folder_name)).unwrap();
        fs_err::create_dir(&dir).unwrap();

        let program_files = ProgramFiles::under(&dir);
        let variables = program_files.variables().map(|(name, path)| (name.to_uppercase(), path.to_string()));
        let kit = TestKit::from_environment().unwrap();
        Self { kit, dir, program_files, variables: variables.into(), _temp_dir: temp_dir }
    }

    /// Creates a machine with the Build Tools installed, and with the variables of their x64 developer prompt.
    pub(crate) fn at_developer_prompt(folder_name: &str) -> Self {
        let mut machine = Self::empty(folder_name);
        let root =
            machine.install(&VisualStudio::new(VisualStudioEdition::BuildTools, 2022, &["14.44.35207"]));
        machine.variables = machine.run_vcvarsall(&root, "x64").unwrap();
        machine
    }

    /// Installs a fake Visual Studio and returns its root folder.
    pub(crate) fn install(&self, visual_studio: &VisualStudio) -> Utf8PathBuf {
        visual_studio.install(&self.kit, &self.program_files).unwrap()
    }

    /// Runs the `vcvarsall.bat` of the Visual Studio at `root`, and returns the resulting environment.
    /// If the script reports an error, this fails with the script's messages.
    pub(crate) fn run_vcvarsall(&self, root: &Utf8Path, args: &str) -> Result<BTreeMap<String, String>> {
        let mut cmd = Command::new("cmd");
        // `/u` makes cmd write UTF-16, so that no character is lost.
        cmd.raw_arg(format!(r#"/d /u /s /c ".\vcvarsall.bat {args} 1>&2 && set""#));
        let output =
            cmd.current_dir(root.join(r"VC\Auxiliary\Build")).envs(&self.variables).output().unwrap();

        let messages = decode_utf16(&output.stderr);
        if messages.contains("[ERROR:") {
            bail!(messages);
        }

        let mut variables = BTreeMap::new();
        for line in decode_utf16(&output.stdout).lines() {
            if let Some((name, value)) = line.split_once('=')
                && !name.is_empty()
            {
                variables.insert(name.to_uppercase(), value.to_owned());
            }
        }
        Ok(variables)
    }

    pub(crate) fn write(&self, file_name: &str, content: impl AsRef<[u8]>) {
        fs_err::write(self.dir.join(file_name), content).unwrap();
    }

    pub(crate) fn read(&self, file_name: &str) -> String {
        fs_err::read_to_string(self.dir.join(file_name)).unwrap()
    }

    /// Runs a program that may fail.
    pub(crate) fn run(&self, program: impl AsRef<str>, args: &[&str]) -> ProgramOutput {
        let mut command = Command::new(program.as_ref());
        let output = command.args(args).envs(&self.variables).current_dir(&self.dir).output().unwrap();
        ProgramOutput {
            exit_code: output.status.code().unwrap(),
            stdout: String::from_utf8_lossy(&output.stdout).replace("\r\n", "\n"),
            stderr: String::from_utf8_lossy(&output.stderr).replace("\r\n", "\n"),
        }
    }

    /// Runs a program that must succeed, and returns its standard output.
    pub(crate) fn run_ok(&self, program: impl AsRef<str>, args: &[&str]) -> String {
        let output = self.run(program, args);
        assert_eq!(output.exit_code, 0, "{}{}", output.stdout, output.stderr);
        output.stdout
    }

    /// Runs a program that must fail with `exit_code` and print `message` on standard output.
    pub(crate) fn assert_fails(&self, program: &str, args: &[&str], exit_code: i32, message: &str) {
        let output = self.run(program, args);
        assert_eq!(output.exit_code, exit_code, "{output:?}");
        assert!(output.stdout.contains(message), "{output:?}");
    }
}

fn decode_utf16(bytes: &[u8]) -> String {
    let (byte_pairs, _odd_byte) = bytes.as_chunks();
    let units: Vec<_> = byte_pairs.iter().copied().map(u16::from_le_bytes).collect();
    String::from_utf16_lossy(&units)
}
