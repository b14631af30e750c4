#!/bin/sh
# Builds the files that tiers/vm/vm_files.h lists. It needs no privilege, and installs nothing on the host.
# Usage: prepare_vm.sh FOLDER ROOT-DISK IMAGE-ROOT|'' [PACKAGE]...
set -eu
folder=$1 disk=$2 image=$3
shift 3
PATH=$PATH:/usr/sbin:/sbin
umask 022

fail() {
    echo "fatal: $1"
    exit 1
}

[ "$(uname -m)" = x86_64 ] || fail 'the VM tiers exist for x86-64 only'
for need in apt-get:apt dpkg-deb:dpkg mke2fs:e2fsprogs lz4:lz4 xz:xz-utils cpio:cpio flock:util-linux; do
    command -v "${need%:*}" >/dev/null || fail "${need%:*} is missing (install the ${need#*:} package)"
done
exec 9<"$folder"
flock 9
work=$folder/work
rm -rf "$work"
mkdir -p "$work" "$folder/jail"
trap 'rm -rf "$work"' EXIT
cd "$work"

# quietly STEP COMMAND...
quietly() {
    step=$1
    shift
    "$@" >log 2>&1 </dev/null || fail "cannot $step: $(grep . log | tail -n 1)"
}

# With an empty status file, apt fetches everything that the packages depend on.
apt_as_if_empty() {
    mkdir -p debs/partial
    apt-get -y -o Dir::State::status=/dev/null -o Dir::Cache="$work" -o Dir::Cache::archives="$work/debs" \
        -o Debug::NoLocking=1 -o APT::Sandbox::User=root --no-install-recommends "$@"
}

number_at() {
    od -An -tu"$2" -j"$1" -N"$2" "$3" | tr -d ' '
}

# The boot protocol's header says where the compressed kernel lies. Its last four bytes are a size.
unpack_kernel() {
    start=$((($(number_at 497 1 "$1") + 1) * 512 + $(number_at 584 4 "$1")))
    tail -c +$((start + 1)) "$1" | head -c $(($(number_at 588 4 "$1") - 4)) >packed
    lz4 -dc packed >vmlinux 2>/dev/null || xz -dc packed >vmlinux 2>/dev/null || zstd -dc packed >vmlinux ||
        fail 'cannot unpack the kernel (install the zstd package)'
}

# The guest server loads each folder's modules in the order of their names. One that is built in is absent.
add_modules() {
    mkdir -p "initramfs/$1"
    place=initramfs/$1 order=10
    shift
    for name; do
        order=$((order + 1))
        file=$(find kernel -name "$name.ko" -o -name "$name.ko.xz")
        [ -z "$file" ] || xz -dcf "$file" >"$place/$order-$name.ko"
    done
}

build_kernel() {
    package=$(apt-cache depends linux-image-cloud-amd64 2>/dev/null | sed -n 's/^ *Depends: //p' | head -n 1)
    [ -n "$package" ] || fail "apt knows no linux-image-cloud-amd64 (it is Debian's; run apt-get update)"
    echo "fetching $package"
    quietly 'fetch the kernel' apt_as_if_empty download "$package"
    quietly 'unpack the kernel' dpkg-deb -x linux-image-*.deb kernel
    unpack_kernel kernel/boot/vmlinuz-*
    add_modules common virtio_ring virtio virtio_mmio virtio_blk
    add_modules port virtio_console
    add_modules vsock vsock vmw_vsock_virtio_transport_common vmw_vsock_virtio_transport
    (cd initramfs && find . | cpio --quiet -o -H newc -R 0:0) >modules.cpio
    quietly 'make the scratch drive' mke2fs -t ext4 -m 0 -E root_owner=0:0,lazy_itable_init=1,num_backup_sb=0 \
        -O ^has_journal,^resize_inode,sparse_super2 scratch.img 16G
    mv vmlinux scratch.img modules.cpio "$folder"
}

# No maintainer script runs, so the few links that those would make are made here.
build_root() {
    echo 'fetching the packages of the root'
    quietly 'fetch the packages' apt_as_if_empty install --download-only base-files bash coreutils dash \
        diffutils findutils git grep gzip hostname libc-bin make mawk procps python3 sed tar util-linux "$@"
    echo "unpacking $(find debs -name '*.deb' | wc -l) packages"
    for name in bin sbin lib lib64; do
        mkdir -p "root/usr/$name"
        ln -s "usr/$name" "root/$name"
    done
    for package in debs/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -C root -x --keep-directory-symlink --no-same-owner \
            --no-same-permissions --exclude='./usr/share/doc/*' --exclude='./usr/share/locale/*' \
            --exclude='./usr/share/man/*' || fail "cannot unpack $package"
    done
    for pair in awk:mawk cc:gcc which:which.debianutils; do
        [ ! -e "root/usr/bin/${pair#*:}" ] || ln -sf "${pair#*:}" "root/usr/bin/${pair%:*}"
    done
    for python in root/usr/lib/python3.*; do
        "${python##*/}" -m compileall -q -s root -p / "$python" >/dev/null 2>&1 || true
    done
    rm -rf root/var root/run root/root root/boot root/home root/tmp
    image=root
}

if [ -z "$image" ] || [ ! -e "$folder/modules.cpio" ]; then
    build_kernel
fi
[ -n "$image" ] || build_root "$@"
echo 'writing the root disk'
# In a user namespace, the caller's files come out as root's.
quietly 'write the root disk' unshare -r mke2fs -t ext4 -m 0 -O ^has_journal -d "$image" \
    -N $(($(find "$image" | wc -l) + 1000)) root.img $(($(du -sk "$image" | cut -f1) * 5 / 4 + 32768))k
mv root.img "$disk"
echo "ready in $folder"
