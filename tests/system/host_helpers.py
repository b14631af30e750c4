"""Gives a box a machine of its own to change: private mounts, or a network with only loopback."""
import os
import subprocess

import pytest


def in_own_namespaces(box, kinds, script):
    """From here on, the box runs everything in new namespaces where `script` has run. Returns a way to run more there, as root."""
    if os.getuid() != 0:
        pytest.skip("not running as root")
    holder = subprocess.Popen(["unshare", *kinds, "sh", "-ec", f"{script}; echo; exec cat"], stdin=-1, stdout=-1, cwd=box.top)
    box.started.append(holder)
    assert holder.stdout.readline()
    # Entering a mount namespace changes the working directory.
    box.prefix = ["sh", "-c", f'exec nsenter {" ".join(kinds)} -t {holder.pid} env -C "$PWD" "$@"', "sh"]
    return lambda command: subprocess.check_output([*box.prefix, "sh", "-ec", command], text=True, cwd=box.top)


def in_own_mounts(box, script):
    return in_own_namespaces(box, ["-m"], script)


def in_own_network(box):
    return in_own_namespaces(box, ["-n"], "ip link set lo up")
