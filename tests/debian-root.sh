#!/bin/sh
# Writes a tarball of the smallest Debian that has apt, from the mirrors that this machine uses. Run it as root.
# Usage: debian-root.sh FILE.tar [SUITE]
set -eu

work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
# shellcheck source=/dev/null
own=$(. /etc/os-release && echo "$VERSION_CODENAME")
suite=${2:-$own}

# shellcheck disable=SC2016
apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
    sed -n "s/ $own main$/ $suite main/p" | sort -u >"$work/sources.list"
unshare --mount mmdebstrap --quiet --variant=apt --aptopt='Acquire::Languages "none"' \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt=force-unsafe-io "$suite" "$work/root.tar" "$work/sources.list"
mv "$work/root.tar" "$1"
