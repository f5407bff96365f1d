//! A test's private "Program Files" folders, into which the fakes are installed.

use camino::{Utf8Path, Utf8PathBuf};

/// The two folders into which Windows installers write.
#[derive(Clone, Debug)]
pub struct ProgramFiles {
    /// The `Program Files` folder.
    pub native: Utf8PathBuf,
    /// The `Program Files (x86)` folder.
    pub x86: Utf8PathBuf,
}

impl ProgramFiles {
    /// Names the two folders as if `drive` were the root of the system drive. It does not create them.
    pub fn under(drive: &Utf8Path) -> Self {
        Self { native: drive.join("Program Files"), x86: drive.join("Program Files (x86)") }
    }

    /// Returns the environment variables that make a process use these folders.
    ///
    /// `ProgramW6432` is among them because Windows resets `ProgramFiles` from it.
    pub fn variables(&self) -> [(&'static str, &Utf8Path); 3] {
        [("ProgramFiles", &self.native), ("ProgramW6432", &self.native), ("ProgramFiles(x86)", &self.x86)]
    }
}
