#!/bin/sh
# Builds the guest's disk and kernels from Debian's packages, into the folder given. Run it as root.
set -eu

cache=$1
work=$(mktemp -d "$cache.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT

# shellcheck source=/dev/null
suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
packages=systemd-sysv,dbus,libpam-systemd,kmod,procps,iproute2,python3-pytest,libjson-c5,libnettle8,libgit2-1.5,git
packages=$packages,tiny-initramfs,linux-image-cloud-amd64
if apt-cache show linux-image-6.12-cloud-amd64 >/dev/null 2>&1; then
    packages=$packages,linux-image-6.12-cloud-amd64
fi

# The same mirrors as this machine uses.
# shellcheck disable=SC2016
apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
    sort -u >"$work/sources.list"
unshare --mount mmdebstrap --quiet --variant=apt --include="$packages" --aptopt='Acquire::Languages "none"' \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt=force-unsafe-io "$suite" "$work/root" "$work/sources.list"

# Only AppArmor 4, as in Ubuntu 24.04, reads sbx's profile. Debian 13 has it, and it runs with that release's libc.
sed -n "s/ $suite main$/ trixie main/p" "$work/sources.list" >"$work/newer.list"
newer=/opt/apparmor-4
unshare --mount mmdebstrap --quiet --variant=extract --include=apparmor --aptopt='Acquire::Languages "none"' \
    trixie "$work/root$newer" "$work/newer.list"
mkdir -p "$work/root/etc/apparmor" "$work/root/etc/apparmor.d"
: >"$work/root/etc/apparmor/parser.conf"
cp -R "$work/root$newer/etc/apparmor.d/abi" "$work/root$newer/etc/apparmor.d/tunables" "$work/root/etc/apparmor.d"
cat >"$work/root/usr/sbin/apparmor_parser" <<END
#!/bin/sh
libraries=$newer/usr/lib/x86_64-linux-gnu
exec \$libraries/ld-linux-x86-64.so.2 --library-path \$libraries $newer/usr/sbin/apparmor_parser "\$@"
END
chmod +x "$work/root/usr/sbin/apparmor_parser"

cat >"$work/root/etc/systemd/system/tests.service" <<'END'
[Unit]
After=systemd-logind.service systemd-user-sessions.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
OOMPolicy=continue
StandardOutput=tty
TTYPath=/dev/ttyS1
ExecStart=/bin/sh -c 'modprobe -a virtio_pci virtio_blk; until [ -b /dev/vda ]; do sleep 1; done; mkdir /payload'
ExecStart=/bin/sh -c 'tar -C /payload -xf /dev/vda && exec /payload/tests/guest/inside.sh'
[Install]
WantedBy=multi-user.target
END
chroot "$work/root" systemctl --quiet enable tests.service
chroot "$work/root" systemctl --quiet mask serial-getty@ttyS0.service getty@tty1.service getty-static.service
chroot "$work/root" useradd --create-home --uid 1000 tester

mkdir "$work/ready"
cp "$work"/root/boot/vmlinuz-* "$work/ready"
mke2fs -q -t ext4 -d "$work/root" "$work/ready/root.img" 3G
chmod -R a+rX "$work/ready"
rm -rf "$cache"
mv "$work/ready" "$cache"
