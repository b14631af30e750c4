#!/bin/sh
# Runs the tests in instrumented builds. Further arguments choose among the system tests, as pytest's do.
# Usage: instrumented.sh sanitize|coverage [ARG]..., or "build" to make the sanitized builds and stop
set -eu
cd "$(dirname "$0")/.."
top=$PWD verb=$1
shift
[ $# -gt 0 ] || set -- system

# build NAME [MESON-OPTION]...
build() {
    folder=$top/build/$1
    shift
    [ -d "$folder" ] || meson setup "$folder" -Dtests=enabled -Db_lundef=false "$@" >/dev/null
    ninja -C "$folder" >"$folder.log" || {
        cat "$folder.log"
        exit 1
    }
}

system_tests() {
    (cd tests && SBX_BUILD=$folder /usr/bin/python3 -B -m pytest -q "$@")
}

# lane UID MARKS [ARG]...: pytest's status 5 says that the arguments leave this lane no test.
lane() {
    export SBX_TEST_UID="$1"
    marks=$2 status=0
    shift 2
    system_tests -m "$marks" "$@" || status=$?
    [ $status = 0 ] || [ $status = 5 ]
}

# As ./dev test runs them.
system_tests_in_two_lanes() {
    failed=0
    lane 54322 second_lane "$@" >"$folder/second-lane.log" 2>&1 &
    (lane 54321 'not second_lane' "$@") || failed=1
    wait $! || failed=1
    cat "$folder/second-lane.log"
    return $failed
}

# The keeper has no environment and no standard error, so a finding must end it to be noticed.
build_asan() {
    build asan -Db_sanitize=address,undefined -Dc_args=-fno-sanitize-recover=all -Doptimization=1
}

build_tsan() {
    CC=clang build tsan -Db_sanitize=thread -Dguests=disabled -Doptimization=1
}

mkdir -p build
if [ "$verb" = build ]; then
    build_asan
    build_tsan
    exit
fi
if [ "$verb" = sanitize ]; then
    build_asan
    meson test -C "$folder" --suite unit --print-errorlogs
    system_tests_in_two_lanes "$@"
    # The library's callers have threads, and so has the keeper, to look up names.
    build_tsan
    TSAN_OPTIONS=halt_on_error=1 meson test -C "$folder" --suite threads --print-errorlogs
    system_tests system/test_network.py -k 'name_is_checked or real_tools'
    exit
fi

# The counters are a file that every process maps. So they also count in init, which leaves the
# host's files behind and is killed. Only what runs under a guest kernel is not seen.
counts=/var/tmp/libsandbox-coverage-$(id -u)
rm -rf "$counts"
mkdir -m 777 "$counts"
flag=-fprofile-instr-generate=$counts/%m%c.profraw
CC=clang build coverage -Doptimization=1 -Dc_link_args="$flag" \
    -Dc_args="$flag -fcoverage-mapping -fprofile-update=atomic -mllvm -runtime-counter-relocation"
meson test -C "$folder" --suite unit --print-errorlogs
for program in cli/sbx-run cli/sbx-ctl cli/sbx-sh mcp/sbx-mcp tests/probe; do
    "$folder/$program" --version >/dev/null || true
done
chmod 666 "$counts"/*
system_tests "$@" || echo 'Some tests failed under the counters. Their lines still count.'
llvm-profdata merge -o "$folder/counts" "$counts"/*.profraw
cd "$folder"
llvm-cov report -instr-profile=counts -show-region-summary=false -show-branch-summary=false cli/sbx-run \
    -object cli/sbx-ctl -object lib/libsandbox.so -object lib/sbx-keeper -object lib/sbx-guest "$top/lib" 2>/dev/null
