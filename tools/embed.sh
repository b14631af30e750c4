#!/bin/sh
# Build step: prints C source that holds each FILE as an array data_NAME, with a NUL after it, and its size.
# Usage: embed.sh [--strip STRIP] FILE...
set -eu

strip=
if [ "$1" = --strip ]; then
    strip=$2
    shift 2
fi

echo '#include <stddef.h>'
for file; do
    name=data_$(basename "$file" | sed 's/^sbx-//; s/\..*//')
    if [ -n "$strip" ]; then
        "$strip" -o "$file.stripped" "$file"
        file=$file.stripped
    fi
    # The digest changes the source with the file, for compiler caches.
    echo "/* $(cksum <"$file") */"
    printf '__asm__(".pushsection .rodata.%s, \\"a\\"\\n.globl %s\\n.hidden %s\\n%s: .incbin \\"%s\\"\\n.byte 0\\n.popsection");\n' \
        "$name" "$name" "$name" "$name" "$file"
    echo "const size_t ${name}_size = $(wc -c <"$file");"
done
