# shellcheck shell=sh
# For ./dev: installs packages, which are given by Debian's names, with apt, dnf or pacman.

# Debian's name, Fedora's and Arch's. Commas join several, and "-" is none. Any other is the same on all.
package_names() {
    cat <<'END'
libc6-dev glibc-devel,glibc-static glibc
ninja-build ninja-build ninja
pkg-config pkgconf-pkg-config pkgconf
libjson-c-dev json-c-devel json-c
libseccomp-dev libseccomp-devel libseccomp
nettle-dev nettle-devel nettle
libarchive-dev libarchive-devel libarchive
libgit2-dev libgit2-devel libgit2
zlib1g-dev zlib-devel zlib
libmicrohttpd-dev libmicrohttpd-devel libmicrohttpd
libgnutls28-dev gnutls-devel gnutls
libhttp-parser-dev http-parser-devel http-parser
libcap-dev libcap-devel,libcap-static libcap
check check-devel check
python3 python3 python
python3-pytest python3-pytest python-pytest
python3-jsonschema python3-jsonschema python-jsonschema
python3-yaml python3-pyyaml python-yaml
python3-venv - -
python3-matplotlib python3-matplotlib python-matplotlib
php-cli php-cli php
procps procps-ng procps-ng
vim-tiny vim-minimal vim
busybox-static busybox busybox
xz-utils xz xz
mount util-linux util-linux
iproute2 iproute iproute2
openssh-client openssh-clients openssh
qemu-system-x86 qemu-system-x86-core qemu-system-x86
clang-format clang-tools-extra -
clang-tidy - -
libclang-rt-dev compiler-rt compiler-rt
shellcheck ShellCheck shellcheck
flake8 python3-flake8 python-flake8
mypy python3-mypy mypy
docker-registry - -
runsc - -
mmdebstrap - -
END
}

# translate COLUMN PACKAGE...
translate() {
    column=$1
    shift
    for package; do
        names=$(package_names | grep "^$package " | cut -d' ' -f"$column")
        echo "${names:-$package}" | tr , '\n'
    done | grep -vx -- - || true
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Output appears only on failure, so that `./dev run` prints the command's alone.
quietly() {
    output=$("$@" </dev/null 2>&1) || {
        printf '%s\n' "$output" >&2
        return 1
    }
}

has_deb() {
    dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

# With no package manager that it knows, it can only look for what the build needs.
list_missing() {
    missing=
    for program in cc meson ninja pkg-config; do
        command -v "$program" >/dev/null || missing="$missing $program"
    done
    for library in json-c libseccomp libcap nettle zlib; do
        pkg-config --exists "$library" 2>/dev/null || missing="$missing $library(headers)"
    done
    [ -z "$missing" ] || {
        echo "dev: there is no apt, dnf or pacman here. Install:$missing" >&2
        exit 1
    }
}

# shellcheck disable=SC2086
install() {
    if command -v apt-get >/dev/null; then
        column=1 present=has_deb installer='apt-get install -y --no-install-recommends'
    elif command -v dnf >/dev/null; then
        column=2 present='rpm -q --whatprovides' installer='dnf install -y'
    elif command -v pacman >/dev/null; then
        column=3 present='pacman -T' installer='pacman -S --needed --noconfirm'
    else
        list_missing
        return
    fi
    missing=
    for package in $(translate $column $1); do
        case "$missing " in
        *" $package "*) ;;
        *) $present "$package" >/dev/null 2>&1 || missing="$missing $package" ;;
        esac
    done
    [ -n "$missing" ] || return 0
    echo "dev: installing$missing" >&2
    [ $column != 1 ] || quietly as_root apt-get update || true
    quietly as_root env DEBIAN_FRONTEND=noninteractive $installer $missing || {
        echo "dev: as root, run: $installer$missing" >&2
        exit 1
    }
}
