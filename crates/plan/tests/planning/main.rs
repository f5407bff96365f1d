//! Tests of whole plans, for machines and projects that are described and need not exist.

mod environment;
mod jobs;
mod lock;
mod obstacles;
mod scenario;
mod toolchain;
mod torch;
mod vendors;
