//! The values that gpuwheel's crates share. Nothing here starts a process or
//! writes a file.

mod accelerator;
mod arch_list;
pub mod cuda;
pub mod digest;
pub mod duration;
mod failure;
mod gpu_names;
pub mod launcher;
mod library_names;
mod manylinux;
mod markers;
mod metal;
mod os;
pub mod paths;
pub mod renaming;
pub mod reproducing;
pub mod rocm;
pub mod secrets;
pub mod sibling;
pub mod size;
mod target;
pub mod text;
pub mod vendors;
mod version;
pub mod xpu;

pub use accelerator::{AcceleratorRequest, Vendor};
pub use arch_list::ArchList;
pub use failure::{Cause, Exit, Failure, is_disk_full};
pub use library_names::LibraryNames;
pub use manylinux::Manylinux;
pub use markers::Markers;
pub use os::Os;
pub use renaming::Renaming;
pub use secrets::Secrets;
pub use sibling::Sibling;
pub use target::{Arch, Target};
pub use version::Version;

use serde::{Serialize, de::DeserializeOwned};

/// Parses a data file that is compiled into the program.
///
/// # Panics
/// When the file does not match `T`, which any test that uses it reveals.
pub fn built_in<T: DeserializeOwned>(toml_text: &str) -> T {
    toml::from_str(toml_text).expect("a built-in data file is invalid")
}

/// A short name that changes whenever `value` does, for folders in the cache.
pub fn fingerprint(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("fingerprinted values have string keys");
    digest::of_bytes(&json)[..12].to_owned()
}

/// Serialises a type as the text that its `Display` and `FromStr` agree on.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;
