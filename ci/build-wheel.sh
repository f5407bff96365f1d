#!/bin/sh
# Builds a wheel in any CI system: compiles gpuwheel from the checkout that holds this script,
# then runs `gpuwheel build-wheel` with this script's arguments in the current folder.
#
# To make later runs faster, have the CI system keep the folder GPUWHEEL_CACHE_DIR between runs.
set -eu

checkout=$(cd "$(dirname "$0")/.." && pwd)
# Cargo runs in the checkout so that it uses the Rust version in rust-toolchain.toml.
(cd "$checkout" && cargo build --locked --release --package gpuwheel --target-dir target)
exec "$checkout/target/release/gpuwheel" build-wheel "$@"
