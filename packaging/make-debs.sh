#!/bin/sh
# Builds the Debian packages of the last commit into a folder, and has lintian check them.
# Usage: make-debs.sh OUTPUT
set -eu

top=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "$1"
output=$(cd "$1" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work/source"
git -C "$top" archive HEAD | tar -C "$work/source" -x
cp -r "$work/source/packaging/debian" "$work/source"
(cd "$work/source" && PATH=/usr/bin:/bin:/usr/sbin dpkg-buildpackage --build=binary --no-sign) >"$work/log" 2>&1 || {
    tail -n 40 "$work/log"
    exit 1
}
lintian --allow-root --fail-on error,warning "$work"/*.deb
cp "$work"/*.deb "$output"
ls "$output"/*.deb
