//! The changes that gpuwheel can make by itself so that a failed build succeeds.

use std::fmt;

/// One change, after which the build is tried again. No fix edits the project's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fix {
    /// Put this CUDA library, such as `cusparse`, into the view.
    AddCudaLibrary(String),
    /// Install the package that provides this Python module into the build environment.
    AddBuildModule(String),
    /// Use the static job count, because the project runs this compiler outside the launcher,
    /// where the governor cannot hold it back.
    UseStaticScheduler { compiler: String },
}

/// Says why the build starts again.
impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AddCudaLibrary(name) | Self::AddBuildModule(name) => {
                write!(f, "the project needs {name}, which its files did not show")
            }
            Self::UseStaticScheduler { compiler } => write!(
                f,
                "the project runs {compiler} outside the launcher, so it gets the safe static job count, now and in later builds"
            ),
        }
    }
}
