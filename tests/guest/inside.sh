#!/bin/sh
# Runs in the guest, as root: the jobs that the kernel's command line names.
set -u

touch /in-a-guest
cd /payload/tests || exit
export SBX_BUILD=/payload/build HOME=/root
SBX_RUNS=$(sed 's/.*sbx.runs=\([0-9]*\).*/\1/' /proc/cmdline)
export SBX_RUNS
pytest='python3 -m pytest -q --color=no --tb=short'
status=0

# row NAME ENFORCEMENT [WRAPPER]...
row() {
    name=$1 expected=$2
    shift 2
    # shellcheck disable=SC2086
    "$@" env SBX_BUILD=$SBX_BUILD SBX_RUNS="$SBX_RUNS" SBX_ROW="$name" \
        SBX_EXPECTED_ENFORCEMENT="$expected" $pytest -s /payload/tests/guest || status=1
}

# A login's own group belongs to root, so sbx must ask the user's manager.
login() {
    systemd-run --quiet --pipe --wait --uid=tester --property=PAMName=login "$@"
}

# As in a container: the root of a cgroup namespace, which holds processes.
container() {
    systemd-run --quiet --scope --property=Delegate=yes unshare --cgroup --mount sh -c \
        'umount -l /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec "$@"' sh "$@"
}

# With only memory and pids delegated, the rest is enforced and the lack is said.
without_cpu() {
    mkdir -p /etc/systemd/system/user@.service.d
    printf '[Service]\nDelegate=\nDelegate=memory pids\n' >/etc/systemd/system/user@.service.d/no-cpu.conf
    systemctl daemon-reload
    systemctl stop user@1000.service
    login $SBX_BUILD/cli/sbx-run --report /dev/stdout true 2>&1 | tee /tmp/out
    grep -q '"enforcement":"cgroup2"' /tmp/out && grep -q 'sbx-run: cpu: ' /tmp/out &&
        ! login $SBX_BUILD/cli/sbx-run --require cgroup true
}

# From a login, each sbx-run asks systemd for a scope. In a delegated group, none does.
scope_cost() {
    timer='import os, statistics, sys, time
def once():
    began = time.monotonic(); os.spawnl(os.P_WAIT, sys.argv[1], "sbx-run", "true"); return time.monotonic() - began
print(round(1000 * statistics.median(once() for _ in range(9))))'
    echo "SCOPE: a start takes $(login python3 -c "$timer" $SBX_BUILD/cli/sbx-run) ms with a scope from systemd," \
        "and $(container python3 -c "$timer" $SBX_BUILD/cli/sbx-run) ms in a delegated group"
}

for job in $(sed 's/.*sbx.jobs=\([^ ]*\).*/\1/' /proc/cmdline | tr , ' '); do
    # shellcheck disable=SC2086
    case $job in
    root) row 'v2, root under systemd' cgroup2 ;;
    login) row 'v2, systemd user login' cgroup2 login ;;
    container) row 'v2, container-like group' cgroup2 container ;;
    v1) row 'v1, root' cgroup1 ;;
    fallback) row 'fallback' fallback setpriv --reuid=54321 --regid=54321 --clear-groups ;;
    apparmor) /payload/tests/guest/apparmor.sh || status=1 ;;
    scope) scope_cost ;;
    no-cpu) without_cpu || status=1 ;;
    system) $pytest system/test_run.py system/test_walls.py system/test_limits.py \
        system/test_policy.py system/test_workspace.py system/test_cow.py system/test_wrap.py || status=1 ;;
    quick) $pytest system/test_walls.py system/test_cow.py system/test_mcp.py system/test_policy.py \
        system/test_workspace.py \
        -k 'planted or listeners or mounted_folder or removing or session_survives or tier_says or nested or archives or listener_the' ||
        status=1 ;;
    esac
done
echo "GUEST $(uname -r) STATUS $status"
