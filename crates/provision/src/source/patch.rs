//! Reads the files that `--patch` names, and applies them to a private tree.

use std::cmp::Reverse;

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

    /// How many of the folders in the patch's paths exist under `base`, once `strip` names are taken from each path.
    fn count_existing_folders(&self, base: &Utf8Path, strip: usize) -> usize {
        let content = String::from_utf8_lossy(&self.content);
        let mut count = 0;
        for header in content.lines().filter_map(|line| line.strip_prefix("+++ ")) {
            // A tab separates the path from the file's date.
            let path = header.split('\t').next().unwrap_or_default().trim_matches('"');
            let path: Utf8PathBuf = path.split('/').skip(strip).collect();
            let folders = path.ancestors().skip(1).filter(|folder| !folder.as_str().is_empty());
            count += folders.filter(|folder| base.join(folder).is_dir()).count();
        }
        count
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

        // A patch that only adds files applies anywhere, so the place that has most of its folders comes first.
        let mut places: Vec<_> = tree.root_and_parents().flat_map(|dir| [(dir, 1), (dir, 0)]).collect();
        places.sort_by_cached_key(|(dir, strip)| Reverse(patch.count_existing_folders(dir, *strip)));

        let mut first_error = None;
        for (dir, strip) in places {
            let strip = format!("-p{strip}");
            let mut args = vec!["-C", dir.as_str(), "-c", "core.autocrlf=false", "apply", &strip];
            // Ignoring whitespace lets the patch fit sources with Windows line ends.
            args.extend(["--ignore-whitespace", "--whitespace=nowarn", file.as_str()]);
            match run_probe(&git, &args, &env) {
                Ok(_) => return Ok(()),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(Failure::new(
            Cause::BadInput,
            format!("the patch {} does not apply: {}", patch.path, text::join(first_error, "")),
            "Make it with `git diff` or `diff -u`, from this version of the sources.",
        ))
    }
}
