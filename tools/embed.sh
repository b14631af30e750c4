#!/bin/sh
# Build step: prints each FILE as a C array data_NAME, with a NUL after it, and its size.
# Usage: embed.sh [--strip STRIP] FILE...
set -eu

strip=
if [ "$1" = --strip ]; then
    strip=$2
    shift 2
fi

echo '#include <stddef.h>'
for file; do
    name=$(basename "$file" | sed 's/^sbx-//; s/\..*//')
    if [ -n "$strip" ]; then
        "$strip" -o "$file.stripped" "$file"
        file=$file.stripped
    fi
    echo "const char data_${name}[] = {"
    od -An -v -tx1 "$file" | sed "s| \(..\)|'\\\\x\1',|g"
    echo "0}; const size_t data_${name}_size = sizeof data_${name} - 1;"
done
