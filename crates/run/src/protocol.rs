//! What a launcher and the governor say to each other: lines of JSON over loopback TCP.

use std::{
    io::{self, BufRead, Read, Write},
    net::TcpStream,
};

use camino::Utf8PathBuf;
use gpuwheel_model::cuda::Sm;
use gpuwheel_schedule::{Kind, Outcome, Spent};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Holds `PORT TOKEN`. The token keeps the machine's other users out.
pub(crate) const GOVERNOR_VARIABLE: &str = "GPUWHEEL_LAUNCHER_GOVERNOR";
/// Set for a compiler's children: when it calls a compiler, that is no new compile.
pub(crate) const NESTED_VARIABLE: &str = "GPUWHEEL_LAUNCHER_NESTED";
/// Its value for a compile that no governor was asked about.
pub(crate) const UNGOVERNED: &str = "ungoverned";
const LONGEST_MESSAGE: u64 = 64 * 1024;

/// One run of a compiler that writes a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Compile {
    /// None for a link.
    pub(crate) source: Option<Utf8PathBuf>,
    pub(crate) output: Option<Utf8PathBuf>,
    /// Set when it compiles device code.
    pub(crate) device: Option<Passes>,
    /// What the launcher changed, in words for the summary.
    pub(crate) changes: Vec<String>,
    /// The requested GPUs whose targets the launcher added to the file's own.
    pub(crate) added: Vec<Sm>,
    /// Those that it did not add, because the file does not compile for them.
    pub(crate) left_out: Vec<Sm>,
    /// Whether an option such as `-march=native` ties the code to this machine's CPU.
    pub(crate) is_for_this_cpu: bool,
    pub(crate) purpose: Purpose,
}

/// Which outcomes of a compile the build system gets to see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    #[default]
    Final,
    /// Only a success. After a failure the launcher tries fewer targets.
    Hopeful,
    /// Neither: the launcher only wants to know whether it compiles.
    Trial,
}

impl Purpose {
    pub(crate) fn is_shown(self, succeeded: bool) -> bool {
        self == Self::Final || self == Self::Hopeful && succeeded
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Passes {
    pub(crate) count: usize,
    /// The threads that the command will use, unless the governor may choose.
    pub(crate) fixed_threads: Option<usize>,
}

impl Compile {
    pub(crate) fn kind(&self) -> Kind {
        const PROBE_PLACES: [&str; 8] = [
            "CompilerId",
            "CMakeScratch",
            "CMakeTmp",
            "CompilerABI",
            "ShowIncludes",
            "meson-private",
            "cmTC_",
            "/conftest.",
        ];
        let mut paths = self.source.iter().chain(&self.output);
        match (&self.source, self.device) {
            _ if paths.any(|path| PROBE_PLACES.iter().any(|place| path.as_str().contains(place))) => {
                Kind::Probe
            }
            (None, _) => Kind::Link,
            (_, Some(_)) => Kind::Device,
            (_, None) => Kind::Host,
        }
    }
}

/// From a launcher.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    Offer {
        token: String,
        compile: Compile,
    },
    LookedUp {
        is_hit: bool,
    },
    /// The compiler runs, in this process group or job object.
    Started {
        group: u32,
    },
    Ended {
        outcome: Outcome,
        spent: Spent,
    },
    /// Why the compile is not taken from the cache, or not stored there, as a sentence without its subject.
    NotCached(String),
    /// The object cache, or only its remote part, should not be tried again.
    CacheFailed {
        is_remote: bool,
        problem: String,
    },
}

/// From the governor.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    LookUp {
        name: String,
        objects: ObjectStore,
    },
    Start {
        threads: usize,
        sccache: Option<Sccache>,
    },
    /// Give the build system the result.
    Finish,
    Cancel {
        why: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ObjectStore {
    /// The program that keeps it, unless it is the built-in one.
    pub ccache: Option<Utf8PathBuf>,
    pub dir: Utf8PathBuf,
    /// For ccache's memory of which files it has hashed, which does not count towards the size.
    pub temporary_dir: Utf8PathBuf,
    pub max_bytes: u64,
    pub remote: Option<String>,
    /// Digests of the programs behind the host compilers, and behind the toolkit's.
    pub host_digest: String,
    pub device_digest: String,
    pub host_is_gcc: bool,
    pub project_root: Utf8PathBuf,
    /// The same in every checkout of the project.
    pub project_id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sccache {
    pub program: Utf8PathBuf,
    /// What leads a client to this build's own server.
    pub variables: Vec<(String, String)>,
}

pub(crate) fn send(mut stream: &TcpStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

/// None when the other side has gone, or is not one of ours.
pub(crate) fn receive<T: DeserializeOwned>(reader: &mut impl BufRead) -> Option<T> {
    let mut line = Vec::new();
    reader.take(LONGEST_MESSAGE).read_until(b'\n', &mut line).ok()?;
    serde_json::from_slice(&line).ok()
}
