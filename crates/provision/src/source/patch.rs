//! Reads the files that `--patch` names, and applies them to a private tree.

use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::run_probe;
use gpuwheel_model::{Cause, Failure, Result, digest, size, text};
use serde::Serialize;

use super::PrivateTree;
use crate::{Provisioner, temp_dir::TempDir};

const MAX_PATCH_BYTES: u64 = 64 * size::MIB;

/// A patch in the unified format, as `git diff` and `diff -u` write it.
#[derive(Serialize)]
pub struct Patch {
    pub name: String,
    /// The hash of `content`, so it is the same wherever the file was saved.
    pub sha256: String,
    /// The file's bytes, with no byte order mark and with Unix line ends.
    #[serde(skip)]
    content: Vec<u8>,
    #[serde(skip)]
    path: Utf8PathBuf,
}

impl Patch {
    pub fn read(path: &Utf8Path) -> Result<Self> {
        let problem = match path.metadata() {
            Ok(metadata) if !metadata.is_file() => Some("is not a file".to_owned()),
            Ok(metadata) if metadata.len() > MAX_PATCH_BYTES => {
                Some(format!("is larger than {}", size::human(MAX_PATCH_BYTES)))
            }
            Ok(_) => None,
            Err(_) => Some("does not exist".to_owned()),
        };
        if let Some(problem) = problem {
            let remedy = "Give --patch a file that `git diff` or `diff -u` wrote.";
            return Err(Failure::new(Cause::BadInput, format!("the patch {path} {problem}"), remedy));
        }

        let content = with_unix_line_ends(&fs_err::read(path)?);
        let name = path.file_name().unwrap_or_default().to_owned();
        Ok(Self { name, sha256: digest::of_bytes(&content), content, path: path.to_owned() })
    }
}

/// The lines of a source need not be UTF-8, so only a file with a byte order mark is decoded.
fn with_unix_line_ends(bytes: &[u8]) -> Vec<u8> {
    let has_byte_order_mark =
        [&b"\xef\xbb\xbf"[..], b"\xff\xfe", b"\xfe\xff"].iter().any(|mark| bytes.starts_with(mark));
    let bytes = if has_byte_order_mark { text::decode(bytes).into_bytes() } else { bytes.to_vec() };

    let mut content = Vec::new();
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        content.extend_from_slice(line.strip_suffix(b"\r").unwrap_or(line));
        content.push(b'\n');
    }
    content
}

impl Provisioner<'_> {
    /// Applies all of `patch`, or nothing of it.
    ///
    /// Its paths may start at the project's folder or at the top of the repository, with or without the `a/` of git.
    pub fn apply_patch(&self, patch: &Patch, tree: &PrivateTree) -> Result<()> {
        let Some(git) = self.env.which("git") else {
            return Err(Failure::new(
                Cause::MissingTool,
                "--patch needs git, which is not on PATH",
                "Install git.",
            ));
        };
        let temp_dir = TempDir::new()?;
        let file = temp_dir.join("changes.patch");
        fs_err::write(&file, &patch.content)?;

        // Inside a repository, git would read the paths from its top, and silently skip files outside the current folder.
        let mut env = self.env.clone();
        env.set("GIT_DIR", temp_dir.join("none"));

        let mut first_error = None;
        for dir in tree.root_and_parents() {
            for strip in ["-p1", "-p0"] {
                let mut args = vec!["-C", dir.as_str(), "-c", "core.autocrlf=false", "apply", strip];
                // Ignoring whitespace lets the patch fit sources with Windows line ends.
                args.extend(["--ignore-whitespace", "--whitespace=nowarn", file.as_str()]);
                match run_probe(&git, &args, &env) {
                    Ok(_) => return Ok(()),
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
        }
        Err(Failure::new(
            Cause::BadInput,
            format!("the patch {} does not apply: {}", patch.path, text::join(first_error, "")),
            "Make it with `git diff` or `diff -u`, from this version of the sources.",
        ))
    }
}
