# shellcheck shell=sh disable=SC1091
# Starts the build inside the container. It is run as:
#   sh -c THIS_SCRIPT sh EXCHANGE_FOLDER MOUNTED_PROGRAM WORKING_FOLDER ARGUMENT...
# An engine's exit codes overlap with the build's, so the script reports through files in the exchange folder:
#   refusal   why the mounted gpuwheel cannot run here; it stays only if the image has no gpuwheel either
#   started   exists once the build is about to start
#   exit      the build's exit code
exchange_dir=$1
program=$2
cd "$3" && . "$exchange_dir/variables" && rm "$exchange_dir/variables" || exit
shift 3

if ! "$program" --version > "$exchange_dir/refusal" 2>&1; then
    program=$(command -v gpuwheel) || exit
    echo "note: this gpuwheel cannot run in the image, so the image's $("$program" --version) is used" >&2
fi
rm "$exchange_dir/refusal"
: > "$exchange_dir/started"

# A watcher stops the build when standard input closes. Signals would not do: not every engine
# forwards them, and the gpuwheel outside may be killed before it can send one.
exec 3<&0
"$program" "$@" < /dev/null 3<&- &
build_pid=$!
{ read -r _ <&3; kill "$build_pid"; } > /dev/null 2>&1 &
watcher_pid=$!

wait "$build_pid"
exit_code=$?
kill "$watcher_pid" 2> /dev/null
echo "$exit_code" > "$exchange_dir/exit"
