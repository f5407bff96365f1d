//! Links debug builds of xtask on Linux at a fixed address, so that they start faster.
//!
//! xtask is also the launcher, the program that stands in front of each compiler, so it starts once
//! for every compile. As a position-independent executable, an unoptimised build would spend
//! a millisecond of each start on relocations.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");

    let is_gnu_linux = env_is("CARGO_CFG_TARGET_OS", "linux") && env_is("CARGO_CFG_TARGET_ENV", "gnu");
    if is_gnu_linux && env_is("PROFILE", "debug") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}

fn env_is(name: &str, expected: &str) -> bool {
    env::var(name).is_ok_and(|value| value == expected)
}
