#!/bin/sh
# Boots Debian's kernels under QEMU and runs the tests that are too dangerous for a host, or that
# need cgroup v2 and systemd. Prints the table of docs/limits.md.
# Usage: run.sh BUILD [--quick | --disk-only]
set -eu

here=$(cd "$(dirname "$0")" && pwd)
build=$(cd "$1" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/libsandbox-guest/$(sha256sum <"$here/make-root.sh" | cut -c1-12)
runs=1000 on_oldest=system on_newest=apparmor,scope,no-cpu,system
if [ "${2:-}" = --quick ]; then
    runs=30 on_oldest=quick on_newest=apparmor,no-cpu
fi

if [ ! -d "$cache" ]; then
    echo "Building the guest's disk from Debian's packages, once."
    mkdir -p "$(dirname "$cache")"
    if [ "$(id -u)" = 0 ]; then
        "$here/make-root.sh" "$cache"
    else
        sudo "$here/make-root.sh" "$cache"
    fi
fi

[ "${2:-}" != --disk-only ] || exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar -cf "$work/payload" --owner=0 --group=0 --mode=a+rX --exclude=node_modules -C "$here/../.." tests \
    -C "$build" --transform='s,^\./,build/,' ./cli/sbx-run ./cli/sbx-ctl ./cli/sbx-sh ./mcp/sbx-mcp ./tests/probe ./packaging/sbx-tools

# boot NAME KERNEL JOBS [KERNEL-OPTION]
# These kernels have NVMe built in, so they need no initramfs. Two NVMe disks would race for a name.
boot() {
    timeout 3000 qemu-system-x86_64 -accel tcg -cpu qemu64 -m 2048 -nodefaults -display none -no-reboot \
        -serial "file:$work/$1.console" -serial "file:$work/$1.log" -kernel "$2" \
        -append "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 mitigations=off sbx.jobs=$3 sbx.runs=$runs ${4:-}" \
        -drive "file=$cache/root.img,format=raw,if=none,id=root,snapshot=on" \
        -drive "file=$work/payload,format=raw,if=none,id=payload,snapshot=on" \
        -device nvme,serial=1,drive=root -device virtio-blk-pci,drive=payload </dev/null || true
}

oldest=$(find "$cache" -name 'vmlinuz-*' | sort -V | head -n 1)
newest=$(find "$cache" -name 'vmlinuz-*' | sort -V | tail -n 1)
boot old "$oldest" "root,fallback,$on_oldest" &
boot new "$newest" "login,container,$on_newest"
boot v1 "$oldest" v1 systemd.unified_cgroup_hierarchy=0
wait

status=0
for guest in old v1 new; do
    tr -d '\r' <"$work/$guest.log" | tee -a "$work/all" | grep -v '^CELL' || true
    if ! grep -q '^GUEST .* STATUS 0' "$work/$guest.log"; then
        tail -n 20 "$work/$guest.console"
        status=1
    fi
done
echo
echo "| Host | Fork bomb | 1 GiB under 128m | CPU used under 0.5 | Runs, a tenth killed |"
echo '|---|---|---|---|---|'
sed -n 's/^CELL //p' "$work/all" | sort | awk -F'|' '{ row[$1] = row[$1] " | " $3 }
    END { for (name in row) print "| " name row[name] " |" }' | sort -r
exit $status
