#!/usr/bin/env bash
# The shell steps of the GitHub action in action.yml.
#
#   step.sh prepare   tells the action's cache steps which folders and keys to use
#   step.sh run       installs gpuwheel if it is missing, then runs $TASK with $ARGUMENTS
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
install_dir=$RUNNER_TEMP/gpuwheel-bin
export GPUWHEEL_CACHE_DIR=${GPUWHEEL_CACHE_DIR:-$RUNNER_TEMP/gpuwheel}

write_outputs() {
  local source_checksum
  source_checksum=$(cd "$checkout" && find Cargo.lock crates -type f -exec cksum {} + | sort | cksum | tr ' ' -)

  # An earlier use of the action in the same job may have installed gpuwheel.
  local is_installed=false
  if [ -d "$install_dir" ]; then
    is_installed=true
  fi

  {
    echo "bin=$install_dir"
    echo "cache=$GPUWHEEL_CACHE_DIR"
    echo "version=$source_checksum"
    echo "installed=$is_installed"
  } >>"$GITHUB_OUTPUT"
}

install_gpuwheel() {
  echo "::group::Install gpuwheel"
  # rustup and Cargo run in the checkout so that they use the Rust version in rust-toolchain.toml.
  (
    cd "$checkout"
    rustup toolchain install --no-self-update
    cargo install --locked --path crates/gpuwheel --root "$install_dir" --target-dir "$RUNNER_TEMP/gpuwheel-target"
  )
  echo "::endgroup::"
}

# Each line of $ARGUMENTS is one argument, so a line needs no quoting.
run_task() {
  local args=("$TASK")
  local line
  while IFS= read -r line; do
    line=${line%$'\r'}
    case $line in
      '') ;;
      # An option is passed as it is, even if it ends in *.whl.
      -*) args+=("$line") ;;
      # Only the final *.whl is a pattern. What comes before it is taken literally.
      *'*.whl') args+=("${line%'*.whl'}"*.whl) ;;
      *) args+=("$line") ;;
    esac
  done <<<"$ARGUMENTS"

  exec "$install_dir/bin/gpuwheel" "${args[@]}"
}

if [ "$1" = prepare ]; then
  write_outputs
  exit
fi

if [ ! -d "$install_dir" ]; then
  install_gpuwheel
fi
run_task
