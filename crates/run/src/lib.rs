//! Runs things: the project's backend, the process tree under it, and the
//! launcher that every compile passes through.

pub mod backend;
pub mod interrupt;
pub mod journal;
pub mod launcher;
pub mod ledger;
mod lock;
mod log;
mod supervise;
mod tree;

pub use lock::lock;
pub use log::{Log, Tail};
pub use supervise::{Command, Watcher};
pub use tree::{Tree, Usage};
