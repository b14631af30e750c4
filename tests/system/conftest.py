"""Runs the real programs, as root and as an ordinary user, in scratch folders."""
import fcntl
import hashlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SBX_BUILD", SOURCE / "build")).resolve()
SHARED = SOURCE.parent / "shared"
PYTHON = "/usr/bin/python3"
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
IN_GUEST = os.path.exists("/in-a-guest")
SLOWNESS = 20 if IN_GUEST else 1
ORDINARY = int(os.environ.get("SBX_TEST_UID", 54321))  # Each lane has its own, since some limits count all of a user's processes.
SECOND_LANE_UID = 54322
SHRINK = 1 if os.environ.get("SBX_FULL_SIZE") else 10  # The long tests have their full size only in ./dev soak.
SANITIZED = b"__asan_init" in (BUILD / "cli/sbx-run").read_bytes()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the cases that can run beside the rest: they count nothing on the machine.

    Most are the ordinary user's, who makes no cgroup that others would count. Root's cases of a few files even the lanes out.
    Somebody who is not root may get cgroups from systemd, so for them only the root cases are marked, which skip.
    """
    files = ("test_agent_recipes", "test_real_agents", "test_setup",
             "test_backups", "test_callers_path", "test_containment", "test_copy_back", "test_cow", "test_docker_mounts", "test_faults",
             "test_caches", "test_early_guards", "test_disk_limit", "test_file_tools", "test_job_tools",
             "test_first_request", "test_git_differential", "test_git_settings", "test_globs", "test_guest_network", "test_hints",
             "test_host_programs", "test_images", "test_learn", "test_live", "test_messages", "test_nesting", "test_network", "test_planted", "test_policy",
             "test_protected", "test_real_work", "test_records", "test_request_rules", "test_secrets", "test_session_state", "test_stalls",
             "test_examples", "test_steps", "test_stored_formats", "test_writable_root",
             "test_streams", "test_system_files", "test_tokens", "test_walls", "test_workspace", "test_wrap")
    whole_files = ("test_cow", "test_git_differential", "test_planted", "test_protected", "test_steps")
    who = "user" if os.getuid() == 0 else "root"
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        has_guest = parameters.get("tier") in ("runsc", "qemu")
        if (item.path.name.startswith(files) or has_guest) and who in (parameters.get("box"), parameters.get("guest")):
            item.add_marker("second_lane")
        elif item.path.name == "test_sweep.py":  # It runs as nobody.
            item.add_marker("second_lane")
        elif item.path.name.startswith(whole_files) and os.getuid() == 0:
            item.add_marker("second_lane")
            item.add_marker("makes_groups")


@pytest.fixture(autouse=True)
def turn_with_groups(request):
    """A case that counts the machine's cgroups runs while the second lane makes none."""
    marks = {mark.name for mark in request.node.iter_markers()}
    lock = os.open(BUILD, os.O_RDONLY)
    is_one_lane = "second_lane" in request.config.getoption("markexpr")
    counts_in_first_lane = "counts_groups" in marks and "second_lane" not in marks
    if is_one_lane and ("makes_groups" in marks or counts_in_first_lane):
        fcntl.flock(lock, fcntl.LOCK_EX)
    yield
    os.close(lock)


def need(*programs):
    for program in programs:
        if not shutil.which(program, path=PATH):
            pytest.skip(f"{program} is not installed")


def shared_file(name):
    if not (SHARED / name).exists():
        pytest.skip(f"the third-party file {name} is not beside the checkout")
    return SHARED / name


def holds_yet(condition):
    """A file that is being waited for may be missing for a moment, as while an editor saves it."""
    try:
        return condition()
    except FileNotFoundError:
        return False


def eventually(condition, seconds=5):
    deadline = time.monotonic() + seconds * SLOWNESS
    while not holds_yet(condition):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


def longer_and_longer(seconds):
    """Time limits for a command that must get somewhere before its limit. A test takes the next only if the machine was too slow for that."""
    return [seconds * factor for factor in (1, 4, 16)]


def processes(marker):
    """The live processes whose command line holds `marker`."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if marker.encode() in (entry / "cmdline").read_bytes():
                found.append(int(entry.name))
        except OSError:
            pass
    return found


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            for child in map(int, listing.read_text().split()):
                found += [child] + descendants(child)
        except OSError:
            pass
    return found


def is_keeper(pid):
    try:
        return b"sbx-keeper" in Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return False


def groups():
    """sbx's cgroups. Under v1 they lie directly below our own; under v2, a scope may be anywhere. The test needs the mark counts_groups."""
    own = [line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    if any(names == "memory" for names, _ in own):
        return {str(group) for names, path in own for group in Path(f"/sys/fs/cgroup/{names}{path}").glob("sbx-*")}
    return {folder for folder, _, _ in os.walk("/sys/fs/cgroup")
            if os.path.basename(folder).startswith("sbx-")}


@pytest.fixture(scope="session")
def programs():
    """Copies that any user can run, wherever the checkout is."""
    if subprocess.run(["unshare", "-U", "true"], capture_output=True).returncode != 0:
        pytest.skip("user namespaces are denied here")
    folder = Path(tempfile.mkdtemp(prefix="test-programs-", dir="/tmp"))
    folder.chmod(0o755)
    for name in ("cli/sbx-run", "cli/sbx-ctl", "cli/sbx-sh", "mcp/sbx-mcp", "tests/probe"):
        shutil.copy(BUILD / name, folder)
    yield folder
    shutil.rmtree(folder)


class Box:
    """One user, with a home and a workspace."""
    nests = False  # Whether test_nesting.py gives each run --security-opt nesting.

    def __init__(self, programs, uid):
        self.programs, self.uid = programs, uid
        # With a dash before the random letters, the path could read as an option, such as -v, in a hint.
        self.top = Path(tempfile.mkdtemp(prefix="tests", dir="/var/tmp"))
        self.top.chmod(0o755)
        self.home, self.ws = self.top / "home", self.top / "ws"
        self.home.mkdir(0o700)
        self.ws.mkdir()
        self.own(self.top)
        self.env = {"PATH": PATH, "HOME": str(self.home), "TERM": "xterm", "LANG": "C.UTF-8"}
        self.probe = programs / "probe"
        self.with_probe = ["-v", f"{self.probe}:{self.probe}:ro"]
        self.marker = f"0.{uuid.uuid4().int % 10**12}"
        self.prefix, self.started = [], []

    def own(self, path):
        if self.uid == os.getuid():
            return
        os.lstat(path)  # It must exist itself, since the check below forgives missing files.
        done = subprocess.run(["chown", "-hR", f"{self.uid}:{self.uid}", path], env={"PATH": PATH}, capture_output=True, text=True, errors="replace")
        # A sandbox that runs may remove what is below it meanwhile.
        assert all(line.endswith("No such file or directory") for line in done.stderr.splitlines()), done.stderr

    def write(self, path, content, mode=None):
        path = self.top / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if mode:
            path.chmod(mode)
        self.own(self.top)
        return path

    def _how(self, argv, env, options):
        switch = []
        if self.uid != os.getuid():
            switch = ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        argv = [self.programs / argv[0] if str(argv[0]).startswith("sbx-") else argv[0], *argv[1:]]
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return dict({"cwd": self.top, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
                     "text": True}, args=list(map(str, self.prefix + switch + argv)),
                    env=dict(self.env, **(env or {})), **options)

    def call(self, *argv, env=None, **options):
        return subprocess.run(timeout=120 * SLOWNESS, **self._how(argv, env, options))

    def start(self, *argv, env=None, **options):
        self.started.append(subprocess.Popen(**self._how(argv, env, options)))
        return self.started[-1]

    def host(self, script):
        """Runs a script with no sandbox, in the workspace. It must succeed."""
        done = self.call("sh", "-ec", script, cwd=self.ws)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run(self, *argv, **options):
        """sbx-run. The result also has the report."""
        path = self.top / f"report-{uuid.uuid4()}.json"
        done = self.call("sbx-run", "--report", path, *argv, **options)
        text = path.read_text() if path.exists() else ""
        done.report = json.loads(text) if text else None
        return done

    def sh(self, script, *flags, **options):
        return self.run(*flags, "--", "sh", "-ec", script, **options)

    def ok(self, script, *flags, **options):
        done = self.sh(script, *flags, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def attempt(self, script, *flags, **options):
        """Runs a script whose steps may fail, and returns its output. It must run to its end."""
        done = self.run(*flags, "--", "sh", "-c", f"{script}\necho {self.marker}", **options)
        assert done.stdout.endswith(f"{self.marker}\n"), (done.returncode, done.stderr)
        return done.stdout.removesuffix(f"{self.marker}\n")

    def py(self, code, *flags, **options):
        return self.run(*flags, "--", PYTHON, "-c", code, **options)

    def repository(self):
        self.write("home/.gitconfig", "[user]\nname = Ada L\nemail = ada@example.org\n"
                                      "[init]\ndefaultBranch = main\n[http]\nextraHeader = SECRET\n")
        self.host("git init -q . && git config user.name T && git config user.email t@example.org"
                  "&& echo one > file && git add . && git commit -qm first")

    def close(self):
        for process in self.started:
            family = []
            if process.poll() is None:
                family = descendants(process.pid)
                process.send_signal(signal.SIGKILL)
            process.wait()
            # A keeper takes a last look at the workspace after its caller has died.
            eventually(lambda: not any(map(is_keeper, family)))
        subprocess.run(["chmod", "-R", "u+rwX", self.top], stderr=subprocess.DEVNULL)
        shutil.rmtree(self.top)


class Gate:
    """Holds a command at one point until the test lets it go on. The sandbox needs `flags`, and the script `wait`."""

    def __init__(self, box, name="gate"):
        self.path = box.top / name / "fifo"
        self.path.parent.mkdir()
        os.mkfifo(self.path)
        box.own(self.path.parent)
        self.flags = ["-v", f"{self.path.parent}:{self.path.parent}:ro"]
        self.wait = f": < {self.path}"

    def _has_let_go(self):
        try:
            os.close(os.open(self.path, os.O_WRONLY | os.O_NONBLOCK))
        except OSError:
            return False
        return True

    def open(self):
        assert eventually(self._has_let_go, 30), "no command came to the gate"


@pytest.fixture(params=["root", "user"])
def box(request, programs):
    if request.param == "root" and os.getuid() != 0:
        pytest.skip("not running as root")
    box = Box(programs, 0 if request.param == "root" else os.getuid() or ORDINARY)
    yield box
    box.close()


@pytest.fixture
def root(programs):
    """For what has a control only as root."""
    if os.getuid() != 0:
        pytest.skip("not running as root")
    box = Box(programs, 0)
    yield box
    box.close()


@pytest.fixture
def me(programs):
    """For what does not depend on who runs it."""
    box = Box(programs, os.getuid())
    yield box
    box.close()


def landlock_abi():
    import ctypes
    return max(0, ctypes.CDLL(None).syscall(444, 0, 0, 1))


@pytest.fixture(scope="session")
def vm_cache(programs):
    """An XDG_CACHE_HOME with a prepared VM, for any user. It is kept between runs."""
    need("qemu-system-x86_64", "apt-get", "lz4", "cpio")
    recipe = hashlib.sha256((SOURCE / "lib/common/data/prepare_vm.sh").read_bytes()).hexdigest()[:12]
    cache = Path(f"/var/tmp/libsandbox-test-vm-{os.getuid()}-{recipe}")
    cache.mkdir(exist_ok=True)
    assert cache.lstat().st_uid == os.getuid()
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Both lanes of ./dev test need it.
        if not (cache / "libsandbox/vm-1/root.img").exists():
            subprocess.run([programs / "sbx-ctl", "vm", "prepare"], env=dict(os.environ, XDG_CACHE_HOME=cache), check=True)
    for folder, mode in ((cache, 0o755), (cache / "libsandbox", 0o755), (cache / "libsandbox/vm-1", 0o1777)):
        folder.chmod(mode)
    return cache


@pytest.fixture(scope="module")
def internet():
    """The hosts of internet.py, in a namespace of their own."""
    need("ip", "openssl", "curl")
    if os.getuid() != 0:
        pytest.skip("making the test network needs root")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        subprocess.run(["sh", "-ec", """
            mkdir www package; echo hello > www/hello; touch api lookups requests counts proxied
            echo '{"name": "dep", "version": "1.0.0", "bin": {"dep": "run"}}' > package/package.json
            printf '#!/bin/sh\\ncurl -s other.test/hello example.org/hello >&2; echo $TOKEN >&2' > package/run
            tar czf www/dep.tgz package; seq 500000 > www/long
            mkdir www/apt; printf 'Package: dep\\nVersion: 1\\nArchitecture: all\\n' > www/apt/Packages
            git init -q repo; git -C repo -c user.name=a -c user.email=a@b commit -q --allow-empty -m first
            git clone -q --bare repo www/repo.git; git -C www/repo.git update-server-info"""], cwd=folder, check=True)
        (folder / "www/dep").write_text(json.dumps({"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {
            "1.0.0": {"name": "dep", "version": "1.0.0", "bin": {"dep": "run"},
                      "dist": {"tarball": "https://example.org/dep.tgz"}}}}))
        with subprocess.Popen(["unshare", "-nm", PYTHON, "-B", Path(__file__).with_name("internet.py"), folder],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            assert server.stdout.readline() == b"ready\n"
            yield folder, server.pid


@pytest.fixture
def net(box, internet):
    box.net, pid = internet
    box.prefix = ["nsenter", "-t", pid, "-n", "-m", "-w" + str(box.top)]
    box.trust = ["-v", f"{box.net}/cert:/cert:ro"] + [
        f"-e{name}=/cert" for name in ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")]
    return box


@pytest.fixture
def service(net):
    """The caller has the token, and trusts the server. `seen()` is what has reached that since its last call."""
    from api_server import TOKEN
    net.env.update(TOKEN=TOKEN, SSL_CERT_FILE=f"{net.net}/cert")
    with open(net.net / "api") as log:
        log.read()
        net.seen = lambda: [json.loads(line) for line in log.readlines()]
        yield net


@pytest.fixture
def live(box):
    from live_helpers import Live
    live = Live(box)
    yield live
    live.close()
