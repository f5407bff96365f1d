//! The real command, with real toolkits, on real projects.

mod checks;
mod developing;
mod discovery;
mod examples;
mod failures;
mod launcher;
mod provisioning;
mod rebuilds;
mod sources;
mod support;
