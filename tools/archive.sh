#!/bin/sh
# Build step: makes the static library, with every symbol but the public ones made local, so that
# none can clash with a caller's.
# Usage: archive.sh LD OBJCOPY AR OUTPUT OBJECT INPUT...
set -eu

ld=$1 objcopy=$2 ar=$3 output=$4 object=$5
shift 5
"$ld" -r --force-group-allocation -o "$object" --whole-archive "$@"
# The second name exists only in a build for coverage, whose run-time library must share it.
"$objcopy" --wildcard --keep-global-symbol='sbx_*' --keep-global-symbol=__llvm_profile_counter_bias "$object"
rm -f "$output"
"$ar" rcsD "$output" "$object"
