#!/bin/sh
# Puts Rust in place if it is missing, then runs `cargo xtask setup` with these arguments.
set -eu

PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"
if ! command -v cargo >/dev/null; then
    installer=$(curl --proto '=https' --tlsv1.2 --silent --show-error --fail https://sh.rustup.rs)
    # rust-toolchain.toml names the toolchain, which the first `cargo` then fetches.
    printf '%s\n' "$installer" | sh -s -- -y --default-toolchain none
fi
cd "$(dirname "$0")/.."
exec cargo xtask setup "$@"
