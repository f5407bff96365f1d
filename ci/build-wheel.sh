#!/bin/sh
# A CI step: builds gpuwheel from the checkout that holds this script, then runs
# `build-wheel` in the current folder. Keep GPUWHEEL_CACHE_DIR between runs.
set -eu

checkout=$(cd "$(dirname "$0")/.." && pwd)
# From the checkout, so that its rust-toolchain.toml applies.
(cd "$checkout" && cargo build --locked --package gpuwheel --target-dir target)
exec "$checkout/target/debug/gpuwheel" build-wheel "$@"
