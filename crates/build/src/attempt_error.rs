//! The reasons why a run of a backend can end without a result.

use gpuwheel_model::Failure;

/// Why an attempt ended without a result. The [engine](crate::engine) decides what to do about it.
#[derive(Debug)]
pub(crate) enum AttemptError {
    Failed(Failure),
    /// The project runs this compiler outside the launcher, where the governor cannot hold it back.
    LauncherBypassed {
        compiler: String,
        failure: Box<Failure>,
    },
    /// The backend asks for this package, which is another project of this run and is not built yet.
    WaitFor(String),
}

impl<E: Into<Failure>> From<E> for AttemptError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
