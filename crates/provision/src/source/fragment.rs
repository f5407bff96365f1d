//! What follows the `#` of a source's URL, as pip reads it.

use std::io::Read;

use anyhow::{Result, bail};
use camino::Utf8Path;
use gpuwheel_model::{Cause, Failure, text};
use percent_encoding::percent_decode_str;
use sha2::digest::{Digest, DynDigest};

const ALGORITHMS: [&str; 6] = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fragment {
    /// The archive must match every one.
    pub(super) hashes: Vec<Hash>,
    /// The project's folder inside the archive or repository.
    pub(super) subdirectory: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Hash {
    pub(super) algorithm: String,
    pub(super) hex: String,
}

impl Fragment {
    pub(super) fn parse(fragment: &str) -> Result<Self, Failure> {
        let refuse = |problem: String| {
            let remedy =
                format!("After the `#`, give `subdirectory=FOLDER` or a hash by {}.", ALGORITHMS.join(", "));
            Failure::new(Cause::BadInput, problem, remedy)
        };
        let mut parsed = Self::default();
        for part in fragment.split(['&', '#']).filter(|part| !part.is_empty()) {
            let (name, value) = part.split_once('=').unwrap_or((part, ""));
            let value = percent_decode_str(value).decode_utf8_lossy();
            match name.to_lowercase().as_str() {
                "egg" => {}
                "subdirectory" => {
                    if value.starts_with('/')
                        || value.contains(['\\', ':'])
                        || value.split('/').any(|it| it == "..")
                    {
                        return Err(refuse(format!("the subdirectory `{value}` is outside the source")));
                    }
                    parsed.subdirectory = Some(value.into_owned());
                }
                algorithm => match Hash::new(algorithm, &value) {
                    Some(hash) => parsed.hashes.push(hash),
                    None => {
                        return Err(refuse(format!("`{part}` in the URL is no hash that can be checked")));
                    }
                },
            }
        }
        Ok(parsed)
    }

    /// Whether the URL can only ever give one content.
    pub fn has_hash(&self) -> bool {
        !self.hashes.is_empty()
    }
}

impl Hash {
    /// None for an unknown algorithm, or a value that it cannot give.
    pub(super) fn new(algorithm: &str, hex: &str) -> Option<Self> {
        let is_whole =
            hex.len() == 2 * hasher(algorithm)?.output_size() && hex.bytes().all(|it| it.is_ascii_hexdigit());
        is_whole.then(|| Self { algorithm: algorithm.to_owned(), hex: hex.to_lowercase() })
    }

    /// `origin` is what the user knows the file as.
    pub(super) fn check(&self, file: &Utf8Path, origin: &str) -> Result<()> {
        let Self { algorithm, hex } = self;
        let Some(mut hasher) = hasher(algorithm) else { bail!("{algorithm} is not a known hash") };
        let (mut file, mut buffer) = (fs_err::File::open(file)?, vec![0; 1 << 18]);
        while let length @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
        }
        let actual = text::hex(&hasher.finalize());
        if actual != *hex {
            let name = algorithm.to_uppercase().replace("SHA", "SHA-");
            bail!(Failure::new(
                Cause::DownloadFailed,
                format!("{origin} is not the expected file: its {name} is {actual}, not {hex}"),
                "Check the address and the hash. If you trust the file, give its own hash.",
            ));
        }
        Ok(())
    }
}

fn hasher(algorithm: &str) -> Option<Box<dyn DynDigest>> {
    Some(match algorithm {
        "md5" => Box::new(md5::Md5::new()),
        "sha1" => Box::new(sha1::Sha1::new()),
        "sha224" => Box::new(sha2::Sha224::new()),
        "sha256" => Box::new(sha2::Sha256::new()),
        "sha384" => Box::new(sha2::Sha384::new()),
        "sha512" => Box::new(sha2::Sha512::new()),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_counts_in_any_order_and_letter_case() {
        let md5 = "900150983CD24FB0D6963F7D28E17F72";
        let fragment = Fragment::parse(&format!("egg=demo&MD5={md5}&subdirectory=a%20b/c")).unwrap();
        assert_eq!(fragment.subdirectory.as_deref(), Some("a b/c"));
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = Utf8Path::from_path(file.path()).unwrap();
        assert!(fragment.hashes[0].check(path, "it").is_err());
        fs_err::write(path, "abc").unwrap();
        fragment.hashes[0].check(path, "it").unwrap();
    }

    #[test]
    fn what_cannot_be_honoured_is_refused() {
        for bad in ["sha256=abc", "sha256", "blake2b=00", "subdirectory=../x", "subdirectory=%2Fetc", "md5=é"]
        {
            assert!(Fragment::parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn no_fragment_leads_outside_the_source() {
        const PIECES: [&str; 9] = ["subdirectory=", "..", "/", "%2F", "%2e", "&", "#", "a", "\\"];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let text: String = (0..random.usize(..7)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
            if let Ok(Fragment { subdirectory: Some(dir), .. }) = Fragment::parse(&text) {
                let is_plain =
                    |part| matches!(part, camino::Utf8Component::Normal(_) | camino::Utf8Component::CurDir);
                assert!(Utf8Path::new(&dir).components().all(is_plain), "{text}");
            }
        }
    }
}
