"""Installs the last commit as users do, from a clone that is then deleted."""
import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SBX_BUILD", SOURCE / "build"))


def sh(script, **how):
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], text=True, stdin=subprocess.DEVNULL, capture_output=True, **how)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
    return done.stdout


@contextlib.contextmanager
def turn_with_groups():
    """For seconds of sandboxes in a row. In CI, system tests that count the machine's cgroups run meanwhile, and take this lock too."""
    lock = os.open(BUILD, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


@pytest.fixture(scope="session")
def top():
    folder = Path(tempfile.mkdtemp(prefix="test-release-", dir="/var/tmp"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def installed(top):
    """The environment of somebody who has sbx in a prefix of their own."""
    assert sh(f"""git clone -q file://{SOURCE} clone; cd clone
        meson setup build --prefix {top}/prefix --libdir lib -Dtests=disabled >&2; meson dist -C build --no-tests >&2
        cp build/meson-dist/*.tar.xz ..; ./dev run -- python3 -c 'print(6*7)'
        meson install -C build >&2
        meson configure build -Dshared_programs=true >&2; meson install -C build --destdir {top}/shared >&2
        cp -a --parents build/cli/sbx-{{run,ctl}} build/mcp/sbx-mcp build/lib/libsandbox.so.0{{,.[0-9].[0-9]}} {top}/shared
        cd ..; rm -rf clone""", cwd=top) == "42\n"
    (top / "home").mkdir()
    return {"PATH": f"{top}/prefix/bin:/usr/local/bin:/usr/bin:/bin", "HOME": f"{top}/home", "TERM": "xterm",
            "PKG_CONFIG_PATH": f"{top}/prefix/lib/pkgconfig", "LD_LIBRARY_PATH": f"{top}/prefix/lib"}
