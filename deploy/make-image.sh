#!/bin/sh
# Builds the server's container image from Debian's packages, without Docker, as an OCI archive.
# Usage: make-image.sh BUILD OUTPUT.tar [PACKAGE]...
# The packages are what commands can use. It needs mmdebstrap, and root or subordinate ids.
set -eu

[ $# -ge 2 ] || {
    sed -n 's/^# Usage/Usage/p' "$0" >&2
    exit 2
}
build=$1 output=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir -p "$work/image/blobs/sha256"
install -s -m 755 "$build/mcp/sbx-mcp" "$build/cli/sbx-run" "$build/cli/sbx-ctl" "$work"

# The same release and mirrors as this machine, so that the programs match the libraries.
# shellcheck source=/dev/null
suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
# shellcheck disable=SC2016
apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u >"$work/sources.list"
# For root, mmdebstrap would mount in this machine's own namespace.
private='env'
[ "$(id -u)" != 0 ] || private='unshare --mount'
# shellcheck disable=SC2016
$private mmdebstrap --quiet --variant=essential --include="libjson-c5 libnettle8 libgit2-1.5 libmicrohttpd12 libhttp-parser2.9 ca-certificates git procps python3 $*" \
    --aptopt='Acquire::Languages "none"' --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    --customize-hook="copy-in $work/sbx-mcp $work/sbx-run $work/sbx-ctl /usr/local/bin" \
    --customize-hook='echo sandbox:x:10001:10001::/tmp:/bin/sh >>"$1/etc/passwd"; echo sandbox:x:10001: >>"$1/etc/group"' \
    --customize-hook='rm -f "$1/etc/apt/sources.list" "$1"/etc/apt/apt.conf.d/99* "$1/etc/hostname" "$1/etc/resolv.conf"; find "$1" -xdev -type f -perm /6000 -exec chmod a-s {} +' \
    --skip=cleanup/apt "$suite" "$work/layer.tar" "$work/sources.list"

digest() {
    sha256sum <"$1" | cut -d' ' -f1
}

# Stores a file as a blob, and prints the fields of its descriptor.
blob() {
    printf '"mediaType": "application/vnd.oci.image.%s", "size": %s, "digest": "sha256:%s"' \
        "$1" "$(wc -c <"$2")" "$(digest "$2")"
    mv "$2" "$work/image/blobs/sha256/$(digest "$2")"
}

cat >"$work/config" <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"User": "10001:10001", "ExposedPorts": {"8080/tcp": {}},
  "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"], "Entrypoint": ["/usr/local/bin/sbx-mcp"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(digest "$work/layer.tar")"]}}
END
gzip -n "$work/layer.tar"
cat >"$work/manifest" <<END
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
 "config": {$(blob config.v1+json "$work/config")}, "layers": [{$(blob layer.v1.tar+gzip "$work/layer.tar.gz")}]}
END
cat >"$work/image/index.json" <<END
{"schemaVersion": 2, "manifests": [{$(blob manifest.v1+json "$work/manifest"),
 "annotations": {"org.opencontainers.image.ref.name": "sbx-mcp"}}]}
END
echo '{"imageLayoutVersion": "1.0.0"}' >"$work/image/oci-layout"
tar -C "$work/image" -cf "$output" oci-layout index.json blobs
