#!/bin/sh
# Installs the Debian or Ubuntu packages that the tests need and that gpuwheel cannot fetch itself.
# If they are all there already, it does nothing and needs no root.
set -eu

missing_packages=

# Usage: require PROGRAM PACKAGE...
# Adds the packages to the list to install, unless the program is on PATH.
require() {
    program=$1
    shift
    if ! command -v "$program" >/dev/null; then
        missing_packages="$missing_packages $*"
    fi
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    else
        sudo "$@"
    fi
}

require wine wine wine64
require x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64
require hipcc hipcc libamdhip64-dev rocm-device-libs
require ocloc intel-opencl-icd
require zstd zstd
require aarch64-linux-gnu-g++ g++-aarch64-linux-gnu
require qemu-aarch64 qemu-user

if [ -z "$missing_packages" ]; then
    exit 0
fi
if ! command -v apt-get >/dev/null; then
    echo "error: there is no apt-get; install your system's equivalents of$missing_packages" >&2
    exit 1
fi

as_root apt-get update
# shellcheck disable=SC2086 # The list is meant to be split into words.
as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $missing_packages
