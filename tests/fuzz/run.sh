#!/bin/sh
# Fuzzes each target with libFuzzer, ASan and UBSan, inside a sandbox. What it finds stays in BUILD/fuzz/work.
# Usage: run.sh BUILD [SECONDS [TARGET]...]; SBX_JOBS targets run at once.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
build=$(cd "$1" && pwd)
seconds=${2:-600}
shift $(($# < 2 ? $# : 2))
targets=${*:-$(ls "$here/corpus")}
[ -d "$build/fuzz" ] || CC=clang meson setup "$build/fuzz" "$here/../.." -Dtests=enabled -Dguests=disabled \
    -Db_sanitize=address,undefined -Db_lundef=false -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all' >/dev/null
ninja -C "$build/fuzz" tests/fuzz/fuzz-library tests/fuzz/fuzz-mcp >/dev/null

work=$build/fuzz/work

fuzz() {
    program=$build/fuzz/tests/fuzz/fuzz-library
    [ "$1" != mcp ] || program=$build/fuzz/tests/fuzz/fuzz-mcp
    mkdir -p "$work/$1"
    cp "$here/corpus/$1"/* "$work/$1"
    if "$build/cli/sbx-run" --memory 4g --cpus 0 --workspace "$work" -v "$program:/fuzzer:ro" -e "SBX_FUZZ=$1" -u 1000 \
        /fuzzer -max_total_time="$seconds" -max_len=4096 -timeout=60 -artifact_prefix="$work/$1-" "$work/$1" \
        </dev/null >"$work/$1.log" 2>&1; then
        echo "$1: $(tail -n 1 "$work/$1.log")"
    else
        echo "$1: FAILED, see $work/$1.log"
    fi
}

running=0
for target in $targets; do
    fuzz "$target" &
    running=$((running + 1))
    [ $((running % ${SBX_JOBS:-$(nproc)})) != 0 ] || wait
done | tee "$build/fuzz/results"
! grep -q FAILED "$build/fuzz/results"
