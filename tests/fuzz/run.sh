#!/bin/sh
# Fuzzes each target with libFuzzer, ASan and UBSan, inside a sandbox. What it finds stays in BUILD/fuzz/work.
# Usage: run.sh BUILD [SECONDS [TARGET]...]
set -eu

here=$(cd "$(dirname "$0")" && pwd)
build=$(cd "$1" && pwd)
seconds=${2:-600}
shift $(($# < 2 ? $# : 2))
targets=${*:-$(ls "$here/corpus")}
[ -d "$build/fuzz" ] || CC=clang meson setup "$build/fuzz" "$here/../.." -Dtests=enabled -Dguests=disabled \
    -Db_sanitize=address,undefined -Db_lundef=false -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all' >/dev/null
ninja -C "$build/fuzz" tests/fuzz/fuzz-library tests/fuzz/fuzz-mcp >/dev/null

work=$build/fuzz/work status=0
for target in $targets; do
    program=$build/fuzz/tests/fuzz/fuzz-library
    [ "$target" != mcp ] || program=$build/fuzz/tests/fuzz/fuzz-mcp
    mkdir -p "$work/$target"
    cp "$here/corpus/$target"/* "$work/$target"
    if "$build/cli/sbx-run" --memory 4g --cpus 0 --workspace "$work" -v "$program:/fuzzer:ro" -e "SBX_FUZZ=$target" -u 1000 \
        /fuzzer -max_total_time="$seconds" -max_len=4096 -timeout=20 -artifact_prefix="$work/$target-" "$work/$target" \
        </dev/null >"$work/$target.log" 2>&1; then
        echo "$target: $(tail -n 1 "$work/$target.log")"
    else
        echo "$target: FAILED, see $work/$target.log"
        status=1
    fi
done
exit $status
