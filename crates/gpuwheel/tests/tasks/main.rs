//! The real command, with real toolkits, on real projects.
#![cfg(target_os = "linux")]

mod aarch64;
mod checks;
mod coverage;
mod developing;
mod discovery;
mod examples;
mod failures;
mod governor;
mod inputs;
mod launcher;
mod loading;
mod locking;
mod manual;
mod modules;
mod objects;
mod own_faults;
mod ownership;
mod pipeline;
mod prevention;
mod provisioning;
mod rebuilds;
mod released;
mod renaming;
mod repairing;
mod reproducing;
mod rocm;
mod secrets;
mod sources;
mod support;
mod verifying;
mod xpu;
