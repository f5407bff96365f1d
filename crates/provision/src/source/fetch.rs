//! Downloads and clones. Each run gets a fresh copy, so nothing of an earlier build remains in it.

use std::collections::BTreeMap;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Cache, Shelf};
use gpuwheel_model::{Cause, Exit, Failure, fingerprint, paths::real_path, size};
use serde::{Deserialize, Serialize};

use super::{Contents, Source, fragment::Hash, inside, unpack::unpack};
use crate::{Provisioner, reword};

const MAX_DOWNLOAD_BYTES: u64 = 4 * size::GIB;

/// An sdist as a `pylock.toml` describes it.
#[derive(Deserialize, Serialize)]
struct Sdist {
    url: Option<String>,
    path: Option<Utf8PathBuf>,
    #[serde(default)]
    hashes: BTreeMap<String, Option<String>>,
}

impl Provisioner<'_> {
    /// The project's folder, which is under `work` unless the user named a folder.
    pub fn fetch(&self, source: &Source, contents: Contents, work: &Utf8Path) -> Result<Utf8PathBuf> {
        match self.fetch_into(source, contents, work) {
            Ok(dir) => Ok(real_path(&dir).unwrap_or(dir)),
            Err(error) => Err(reword(error, |failure| failure.with_exit(Exit::BadInput))),
        }
    }

    fn fetch_into(&self, source: &Source, contents: Contents, work: &Utf8Path) -> Result<Utf8PathBuf> {
        let destination = work.join("source");
        let (archive, subdirectory) = match source {
            Source::Directory(dir) => return Ok(dir.clone()),
            Source::Git { url, revision, subdirectory } => {
                self.clone_into(url, revision.as_deref(), &destination)?;
                return Ok(inside(destination, subdirectory.as_deref())?);
            }
            Source::Archive(path, fragment) => {
                check_all(&fragment.hashes, path, path.as_str())?;
                (path.clone(), fragment.subdirectory.as_deref())
            }
            Source::ArchiveUrl(url, fragment) => {
                (self.download(url, &fragment.hashes, work)?, fragment.subdirectory.as_deref())
            }
            Source::Requirement(requirement) => (self.sdist_for(requirement, work)?, None),
        };
        unpack(&archive, &destination, contents, subdirectory)
    }

    fn sdist_for(&self, requirement: &str, work: &Utf8Path) -> Result<Utf8PathBuf> {
        let name = format!("answer-{}", fingerprint(&(requirement, &self.python()?.abi)));
        let memory = self.entry_for_index(Shelf::Sources, &name);
        let recall =
            |dir: &Utf8Path| Cache::receipt::<Sdist>(dir).filter(|it| self.offline && it.url.is_some());
        // Unless that is forbidden, the index is asked every time. A file can be replaced there under the same version.
        let sdist = match recall(&memory).map_or_else(|| self.resolve(requirement, work), Ok) {
            Ok(sdist) => sdist,
            Err(error) => {
                self.entry_for_any_index(Shelf::Sources, &name).and_then(|dir| recall(&dir)).ok_or(error)?
            }
        };
        self.remember(&memory, &sdist)?;
        let hashes = sdist.hashes.iter().filter_map(|(algorithm, hex)| Hash::new(algorithm, hex.as_ref()?));
        let hashes: Vec<_> = hashes.collect();
        if let Some(url) = sdist.url {
            return self.download(&url, &hashes, work);
        }
        let path = work.join(sdist.path.unwrap_or_default());
        check_all(&hashes, &path, path.as_str())?;
        Ok(path)
    }

    /// Without dependencies, uv finds the sdist from the index alone and runs none of its code.
    fn resolve(&self, requirement: &str, work: &Utf8Path) -> Result<Sdist> {
        #[derive(Deserialize)]
        struct Lock {
            #[serde(default)]
            packages: Vec<Package>,
        }
        #[derive(Deserialize)]
        struct Package {
            sdist: Option<Sdist>,
        }
        let (input, output) = (work.join("requirement.txt"), work.join("pylock.toml"));
        fs_err::write(&input, requirement)?;
        let python = self.python()?.executable.as_str();
        let args = [
            "pip",
            "compile",
            "--quiet",
            "--no-deps",
            "--no-binary=:all:",
            "--python",
            python,
            "--output-file",
            output.as_str(),
            input.as_str(),
        ];
        self.run_uv(
            &format!("find a source package for `{requirement}` (there is no such folder either)"),
            &[&args[..], if self.offline { &[] } else { &["--refresh"] }].concat(),
            &[],
        )?;
        let lock: Lock = toml::from_str(&fs_err::read_to_string(output)?)?;
        let missing = || {
            Failure::new(
                Cause::BadInput,
                format!("`{requirement}` has no source package"),
                "Build it from its git URL.",
            )
            .into()
        };
        lock.packages.into_iter().find_map(|package| package.sdist).ok_or_else(missing)
    }

    /// A file with a known SHA-256 is kept; any other may have changed by next time.
    pub(super) fn download(&self, url: &str, hashes: &[Hash], work: &Utf8Path) -> Result<Utf8PathBuf> {
        let get = |dir: &Utf8Path| {
            self.refuse_offline(url)?;
            let path = dir.join("archive");
            self.run_script(
                &format!("download {url}"),
                include_str!("../../python/download.py"),
                &["requests"],
                &[path.as_str(), &MAX_DOWNLOAD_BYTES.to_string()],
                &[("GPUWHEEL_URL", url)],
            )?;
            check_all(hashes, &path, url)?;
            Ok(path)
        };
        let Some(sha256) = hashes.iter().find(|it| it.algorithm == "sha256") else { return get(work) };
        let dir = self.cache.entry(Shelf::Sources, &fingerprint(&sha256.hex));
        let path = self.once(&dir, || get(&dir))?;
        check_all(hashes, &path, url)?;
        Ok(path)
    }

    pub(super) fn refuse_offline(&self, url: &str) -> Result<(), Failure> {
        if self.offline && !url.starts_with("file://") {
            let message = format!("{url} is not in the cache");
            return Err(Failure::new(Cause::DownloadFailed, message, "Run without --offline."));
        }
        Ok(())
    }
}

fn check_all(hashes: &[Hash], file: &Utf8Path, origin: &str) -> Result<()> {
    hashes.iter().try_for_each(|hash| hash.check(file, origin))
}
