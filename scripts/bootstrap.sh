#!/bin/sh
# Installs Rust if it is missing, then runs `cargo xtask setup` with this script's arguments.
set -eu

if [ "$(uname)" = Darwin ] && ! xcode-select --print-path >/dev/null 2>&1; then
    echo "error: Rust needs Apple's linker. Get it with: xcode-select --install" >&2
    exit 3
fi

PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"
if ! command -v cargo >/dev/null; then
    installer=$(curl --proto '=https' --tlsv1.2 --silent --show-error --fail https://sh.rustup.rs)
    # No toolchain is installed yet. The first `cargo` fetches the one that rust-toolchain.toml names.
    printf '%s\n' "$installer" | sh -s -- -y --default-toolchain none
fi

# Cargo must run in the checkout, so arguments that are relative paths are made absolute first.
# A word without a slash counts as a path only if it is the first argument. A later one may be an
# option's value, such as `cuda`, even if a folder has that name.
first_argument=${1-}
for argument; do
    case $argument in
    /*) ;;
    "$first_argument" | . | .. | */*)
        if [ -e "$argument" ]; then
            argument=$PWD/$argument
        fi
        ;;
    esac
    # sh has no arrays, so each argument is taken off the front of the list and put back at its end.
    shift
    set -- "$@" "$argument"
done

CDPATH='' cd "$(dirname "$0")/.."
exec cargo xtask setup "$@"
