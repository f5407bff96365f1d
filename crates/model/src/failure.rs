//! Failures as users and scripts see them: an exit code, a cause and a remedy.

use std::{error::Error, fmt, io};

use serde::{Deserialize, Serialize};

/// The process's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    BuildFailed = 1,
    BadInput = 2,
    Toolchain = 3,
    OutOfMemory = 4,
    ChecksFailed = 5,
    Deadline = 75,
    Interrupted = 130,
}

/// The `error.cause` of JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    BadUsage,
    BadConfig,
    BadInput,
    BadSearchPath,
    BuildFailed,
    BuildIsolation,
    BundledDriver,
    CompilerCrash,
    Deadline,
    DiskFull,
    DownloadFailed,
    HostCompiler,
    ImportFailed,
    InternalError,
    Interrupted,
    IoError,
    LeakedSecret,
    LockMismatch,
    MissingHeader,
    MissingLibrary,
    MissingTool,
    MsvcSetup,
    NoArch,
    NoDeviceCode,
    OutOfMemory,
    PathTooLong,
    RequirementConflict,
    SiblingMismatch,
    StaleBuild,
    StaleWorkflow,
    TestFailed,
    TooLarge,
    ToolkitMismatch,
    ToolkitNotFound,
    TorchAbi,
    UndefinedSymbol,
    UnsupportedArch,
    WheelsDiffer,
    WrongRecord,
    WrongTag,
}

impl Cause {
    /// The exit code when gpuwheel itself, not the project's build, meets this cause.
    fn exit(self) -> Exit {
        match self {
            Self::BadUsage | Self::BadConfig | Self::BadInput | Self::NoArch | Self::SiblingMismatch => {
                Exit::BadInput
            }
            Self::DownloadFailed
            | Self::HostCompiler
            | Self::LockMismatch
            | Self::MissingHeader
            | Self::MissingLibrary
            | Self::MissingTool
            | Self::MsvcSetup
            | Self::RequirementConflict
            | Self::ToolkitMismatch
            | Self::ToolkitNotFound
            | Self::TorchAbi
            | Self::UnsupportedArch => Exit::Toolchain,
            Self::OutOfMemory => Exit::OutOfMemory,
            Self::BadSearchPath
            | Self::BundledDriver
            | Self::ImportFailed
            | Self::LeakedSecret
            | Self::NoDeviceCode
            | Self::TooLarge
            | Self::UndefinedSymbol
            | Self::WrongRecord
            | Self::WrongTag => Exit::ChecksFailed,
            Self::Deadline => Exit::Deadline,
            Self::Interrupted => Exit::Interrupted,
            Self::BuildFailed
            | Self::BuildIsolation
            | Self::CompilerCrash
            | Self::DiskFull
            | Self::InternalError
            | Self::IoError
            | Self::PathTooLong
            | Self::StaleBuild
            | Self::StaleWorkflow
            | Self::TestFailed
            | Self::WheelsDiffer => Exit::BuildFailed,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    #[serde(skip)]
    pub exit: Exit,
    pub cause: Cause,
    pub message: String,
    pub remedy: String,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { exit: cause.exit(), cause, message: message.into(), remedy: remedy.into() }
    }

    pub fn with_exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Failure {}

/// Whether one of an error's `causes` is a full volume, a quota or a limit on the size of files.
pub fn is_disk_full<'a>(causes: impl IntoIterator<Item = &'a (dyn Error + 'static)>) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let mut errors = causes.into_iter().filter_map(|it| it.downcast_ref::<io::Error>());
    errors.any(|error| matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge))
}
