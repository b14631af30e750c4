#!/bin/sh
# Runs in the guest, as root: follows sbx's advice for Ubuntu 24.04, and loads the packaged profile.
#
# Debian's kernel lacks Ubuntu's restriction. Two things stand in for it: a profile that lets the programs
# make a user namespace but denies them its capabilities, as Ubuntu's does, and a plain file for the sysctl.
set -eu

[ -e /in-a-guest ]
[ "${1:-}" = private ] || exec unshare --mount "$0" private

# The path has characters that mean something to a shell and to AppArmor.
checkout="/opt/trial/it's \"a\" [b]*{c,d}@é\\"
installed=$(sed -n 's,^profile sbx-tools \(.*\)/sbx-{.*,\1,p' "$SBX_BUILD/packaging/sbx-tools")
mkdir -p "$checkout" "$installed" /opt/trial/other
for folder in "$checkout" "$installed" /opt/trial/other; do
    cp "$SBX_BUILD/cli/sbx-run" "$folder"
done

apparmor_parser --replace <<END
abi <abi/4.0>,
profile restricted /{opt/trial/**,**/sbx-run} flags=(attach_disconnected) {
  file, network, unix, signal, ptrace, mount, umount, pivot_root, userns,
  deny capability,
}
END
trap 'echo "profile restricted {}" | apparmor_parser --remove' EXIT
mount -t tmpfs none /proc/sys/kernel
echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
# The kernel lets a sandbox mount /proc only if one without such a cover is there too.
mkdir /opt/trial/proc
mount -t proc none /opt/trial/proc

# Prints the profile that a command of the sandbox has, or why there is no sandbox.
attempt() {
    setpriv --reuid=54321 --regid=54321 --clear-groups "$1/sbx-run" cat /proc/self/attr/apparmor/current 2>&1 || true
}

# expect TEXT PATTERN
expect() {
    # shellcheck disable=SC2254
    case $1 in
    $2) printf 'APPARMOR: %s\n' "$1" | cut -c 1-100 ;;
    *) printf 'APPARMOR: expected %s, but got: %s\n' "$2" "$1" && exit 1 ;;
    esac
}

refusal=$(attempt "$checkout")
expect "$refusal" '*AppArmor restricts user namespaces*'
sh -ec 'sudo() { "$@"; }; eval "$1"' sh "$(printf '%s\n' "$refusal" | cut -d '`' -f 2)"
expect "$(attempt "$checkout")" 'sbx-???????????????? (unconfined)'

expect "$(attempt "$installed")" '*AppArmor restricts user namespaces*'
apparmor_parser --replace "$SBX_BUILD/packaging/sbx-tools"
expect "$(attempt "$installed")" 'sbx-tools (unconfined)'

expect "$(attempt /opt/trial/other)" '*AppArmor restricts user namespaces*'
