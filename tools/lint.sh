#!/bin/sh
# Runs the linters on all code, and both compilers with warnings as errors on the source.
# Usage: lint.sh lint|format, after a build.
set -eu
cd "$(dirname "$0")/.."

files() {
    find lib cli mcp tools tests deploy packaging examples -name node_modules -prune -o -name "$1" -print
}

if [ "$1" = format ]; then
    files '*.[ch]' | xargs clang-format -i
    exit
fi

files '*.[ch]' | xargs clang-format --dry-run --Werror
files '*.sh' | xargs shellcheck -x dev .ci/run packaging/completions/sbx.bash packaging/debian/*.post*
files '*.py' | xargs /usr/bin/python3 -m flake8 --max-line-length 160
mypy --strict --cache-dir build/mypy --no-error-summary tools/*.py
mandoc -T lint -W warning man/*.[1-9]
for compiler in gcc clang; do
    [ -d "build/$compiler" ] ||
        CC=$compiler meson setup "build/$compiler" --werror -Dtests=disabled >/dev/null
    ninja -C "build/$compiler" >"build/$compiler.log" || {
        cat "build/$compiler.log"
        exit 1
    }
done
tools/layout.py build/gcc
files '*.c' | xargs -P "$(nproc)" -n 4 clang-tidy --quiet -p build 2>build/tidy.log
echo 'lint: clean'
