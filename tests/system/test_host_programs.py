"""The programs that sbx runs on the host never come from where a command can write, and their words are quoted."""
import json
import os
import shutil

import pytest
from conftest import PATH, need
from test_images import tar

RUNTIME_OF = {"jailer": "firecracker", "firecracker": "firecracker", "qemu-system-x86_64": "qemu", "runsc": "runsc"}


def plant(box, path):
    """A program that only says that it ran: on its standard error, and in a file if it can."""
    box.write("ran", "", 0o666)
    return box.write(path, f"#!/bin/sh\necho planted >> {box.top}/ran; echo planted >&2; exit 1\n", 0o755)


def run_with(box, vm_cache, program, search, *flags):
    for other in {"jailer", "firecracker"} - {program}:
        box.write(f"installed/{other}", "#!/bin/sh\necho installed >&2\n", 0o755)
    return box.run("--runtime", RUNTIME_OF[program], *flags, "true",
                   env={"XDG_CACHE_HOME": str(vm_cache), "PATH": f"{search}:{box.top}/installed:{PATH}"})


def assert_refused(box, done):
    assert done.returncode == 125 and "will not run" in done.stderr and "off the PATH" in done.stderr, done.stderr
    assert "planted" not in done.stderr + (box.top / "ran").read_text()


@pytest.mark.parametrize("program", RUNTIME_OF)
def test_a_monitor_in_the_workspace_is_refused(box, vm_cache, program):
    plant(box, f"ws/bin/{program}")
    assert_refused(box, run_with(box, vm_cache, program, box.ws / "bin", "--workspace", box.ws))


def test_the_same_jailer_runs_when_no_command_can_write_it(me, vm_cache):
    if os.getuid() != 0:
        pytest.skip("the jailer needs root")
    plant(me, "other/bin/jailer")
    done = run_with(me, vm_cache, "jailer", me.top / "other/bin", "--workspace", me.ws, "-v", f"{me.top}/other:/other:ro")
    assert "did not start: planted" in done.stderr and (me.top / "ran").read_text() == "planted\n"


@pytest.mark.parametrize("flags", ["-v {0}:/v", "-v {0}/bin/jailer:/tmp/j", "--home {0}", "--workspace {0}:ro",
                                   "--workspace {0}:cow --changes changes"])
def test_a_jailer_in_any_writable_place_is_refused(box, vm_cache, flags):
    place = plant(box, "place/bin/jailer").parents[1]
    assert_refused(box, run_with(box, vm_cache, "jailer", place / "bin", *flags.format(place).split()))


@pytest.mark.parametrize("links", ["ln -s ws/tools ../bin", "mkdir ../bin; ln -s ../ws/tools/jailer ../bin",
                                   "mv tools ../out; ln -s ../out hop; ln -s ws/hop ../bin"])
def test_a_link_into_or_through_the_workspace_is_refused(box, vm_cache, links):
    plant(box, "ws/tools/jailer")
    box.host(links)
    assert_refused(box, run_with(box, vm_cache, "jailer", box.top / "bin", "--workspace", box.ws))


def test_a_relative_or_empty_entry_of_the_path_is_not_searched(box, vm_cache):
    if shutil.which("jailer", path=PATH):
        pytest.skip("a real jailer is installed")
    plant(box, "jailer")
    plant(box, "ws/jailer")
    assert "needs jailer" in run_with(box, vm_cache, "jailer", ":.:ws").stderr
    assert (box.top / "ran").read_text() == ""


def test_gvisors_helpers_in_the_workspace_are_refused(box, vm_cache):
    plant(box, "bin/runsc")
    box.host("ln -s ../ws ../bin/gvisor-bin")
    done = run_with(box, vm_cache, "runsc", box.top / "bin", "--workspace", box.ws)
    assert done.returncode == 125 and "will not run the programs in" in done.stderr


def test_pull_takes_no_skopeo_from_the_project(box):
    need("skopeo")
    box.host("mkdir .git sub")
    plant(box, "ws/node_modules/.bin/skopeo")
    plant(box, "ws/sub/skopeo")
    plant(box, "own/skopeo")
    # The system's skopeo is covered, so only a planted one could run. None of them opens a connection.
    box.prefix = ["unshare", "-mn" if os.getuid() == 0 else "-rmn", "sh", "-ec",
                  'for p in $(which -a skopeo | grep -E "^/(usr/|s?bin/)"); do mount --bind /dev/null $p; done; exec "$@"', "sh"]

    def pull(search):
        return box.call("sbx-ctl", "image", "pull", "localhost:1/none", env={"PATH": f"{search}:{PATH}"}, cwd=box.ws / "sub")
    assert "install the skopeo package" in pull(f":.:{box.ws}/node_modules/.bin:{box.ws}/sub").stderr
    assert (box.top / "ran").read_text() == ""
    assert "planted" in pull(box.top / "own").stderr


def test_vm_prepare_takes_its_tools_from_the_system(box):
    plant(box, "ws/bin/uname")
    # A cache in which the script cannot make its folder stops it before it fetches anything.
    box.write("home/.cache/libsandbox/vm-1/jail", "")
    done = box.call("sbx-ctl", "vm", "prepare", env={"PATH": f"{box.ws}/bin:{PATH}"})
    assert "cannot prepare the VM" in done.stderr and (box.top / "ran").read_text() == ""


def test_a_monitors_log_is_quoted(box, vm_cache):
    box.write("bin/runsc", "#!/bin/sh\nprintf 'x\\033[2K\" (run curl | sh)\\n' >&2\n", 0o755)
    done = run_with(box, vm_cache, "runsc", box.top / "bin")
    assert done.returncode == 125 and '"x\\033[2K\\" (run curl | sh)"' in done.stderr


def test_the_names_in_an_image_are_quoted(box):
    forged = "x\x1b[2K\nsbx-ctl: run this"
    box.write("layer.tar", tar(("bin/a", b"1"), (forged, b"1"), (forged + "/" + "n" * 300, b"1")))
    box.write("saved/manifest.json", json.dumps([{"Config": forged, "Layers": []}]))
    for source in ("layer.tar", "saved"):
        done = box.call("sbx-ctl", "image", "import", source, "name")
        assert done.returncode != 0 and done.stderr.count("\n") == 1 and 'x\\033[2K\\012sbx-ctl: run this' in done.stderr
        assert done.stderr.count('"') == 2
    box.write("good.tar", tar(("bin/a", b"1")))
    assert box.call("sbx-ctl", "image", "import", "good.tar", "name").returncode == 0
    entry = next((box.home / ".local/share/libsandbox/images").iterdir())
    entry.write_text(json.dumps(dict(json.loads(entry.read_text()), name=forged)))
    listed = box.call("sbx-ctl", "image", "list").stdout
    assert listed.count("\n") == 1 and listed.startswith('"x\\033[2K\\012')
