"""--learn writes what a command really lacked, and nothing that it should never get."""
import json
import os

import pytest
from conftest import PYTHON, need
from host_helpers import in_own_network


def learn(box, script, *flags):
    """The policy, without its version, and the lines that explain it."""
    file = box.top / "learned.json"
    done = box.sh(script, *(["--policy", file] if file.exists() else []), "--learn", file, *flags)
    policy = json.loads(file.read_text())
    assert policy.pop("version") == 1
    return policy, done


def test_it_learns_from_lookups_and_not_from_words(box):
    needed, named = box.write("data/needed", "42"), box.write("other/named", "")
    script = f"echo 'cat: {named}: No such file or directory' >&2; cat {box.top}/absent 2>/dev/null || cat {needed} 2>/dev/null"
    policy, done = learn(box, script)
    assert (policy, done.stdout) == ({"volume": [f"{needed}:{needed}:ro"]}, "")
    assert f"learned --volume {needed}:{needed}:ro, because it looked for {needed}" in done.stderr
    assert box.ok(script, "--policy", box.top / "learned.json") == "42"
    again, done = learn(box, script)
    assert again == policy and "nothing new" in done.stderr


@pytest.mark.parametrize("files, folded", [(["app/node_modules/a/index.js", "app/node_modules/b/index.js"], "app/node_modules"),
                                           (["app/lib/a.py", "app/lib/deep/b.py"], "app")])
def test_paths_are_folded_into_their_package(box, files, folded):
    box.write("app/pyproject.toml", "")
    policy, _ = learn(box, "cat " + " ".join(str(box.write(name, "")) for name in files))
    assert policy == {"volume": [f"{box.top}/{folded}:{box.top}/{folded}:ro"]}


def test_the_secrets_of_a_package_are_hidden(box):
    for name, text in {"package.json": '{"js-tokens": "4"}', "token.js": "", "id_rsa": "SECRET", ".npmrc": "SECRET", ".git/config": "SECRET",
                       ".env": "SECRET", "deep/settings.yml": "password: SECRET"}.items():
        box.write(f"app/{name}", text)
    box.write("app/account.json", "SECRET", 0o600)
    learn(box, f"cat {box.top}/app/token.js")
    assert box.ok(f"cd {box.top}/app; cat token.js package.json; ! grep -rs SECRET", "--policy", box.top / "learned.json") == '{"js-tokens": "4"}'


def test_a_wrapped_server_that_ends_in_order_explains_its_lessons(box):
    needed = box.write("data/needed", "")
    done = box.call("sbx-mcp", "--learn", "policy", "--", "sh", "-c", f"test -e {needed}; cat")
    assert f"learned --volume {needed}" in done.stderr


def test_it_learns_the_current_folder_and_names_a_device(box):
    box.write("ws/script", "#!/bin/sh\n", 0o755)
    assert box.run("--learn", box.top / "policy", "./script", cwd=box.ws).returncode == 127
    assert box.run("--policy", box.top / "policy", "./script").returncode == 0
    if os.path.exists("/dev/console"):
        assert "/dev/console, a device" in learn(box, "test -e /dev/console")[1].stderr


def test_no_store_socket_or_whole_home_is_ever_proposed(box):
    for name in (".ssh/id", ".aws/credentials", ".npmrc", ".config/gh/hosts.yml", "package.json", ".unlisted/token", ".bash_history"):
        box.write(f"home/{name}", "SECRET", 0o644)
    box.write("home/.config/unlisted/settings.json", '{"apiKey": "SECRET"}', 0o644)
    box.host(f"mkdir ../run ../links; ln -s ~/.ssh/id ../links/key; {PYTHON} -c 'import socket; socket.socket(1).bind(\"../run/agent\")'")
    control = box.write("home/.config/plain/settings.json", '{"colour": "red"}')
    home = box.home
    paths = [home, home / ".ssh", home / ".ssh/id", "~/.ssh/id", "~/.aws/credentials", "~/.npmrc", home / ".config", home / ".config/gh/hosts.yml",
             "~/.unlisted/token", "~/.bash_history", box.top, box.top / "run", box.top / "run/agent", box.top / "links/key", "/etc/shadow",
             "~/.config/unlisted", "~/.config/unlisted/settings.json", "/run", "/var/lib", "/root", "/sys/kernel", "/dev/kmsg", f"{home}/../home/.ssh/id"]
    for path in paths:
        policy, done = learn(box, f"cat {path} {control}")
        assert policy == {"volume": [f"{control}:{control}:ro"]}, path
        (box.top / "learned.json").unlink()


def test_it_learns_limits_nesting_and_programs(box):
    box.write("home/bin/tool", "#!/bin/sh\n", 0o755)
    box.env["PATH"] += f":{box.home}/bin"
    threads = "import threading, time; [threading.Thread(target=time.sleep, args=(0.3,)).start() for _ in range(25)]"
    for script, flags in (("unshare -U true", []), ("cp /bin/true /tmp; /tmp/true", []), (f"{PYTHON} -c '{threads}'", ["--pids-limit", 20]),
                          ("head -c 1500k /dev/zero > /tmp/a", ["--tmpfs", "/tmp:size=1m"]), ("tool", []),
                          (f"exec {PYTHON} -c 'import time; a = b\"x\" * (70 << 20); time.sleep(0.5)'", ["--memory", "64m"])):
        _, done = learn(box, script, *flags)
        assert done.returncode != 0 and "learned --" in done.stderr, script
        box.ok(script, "--policy", box.top / "learned.json")
        (box.top / "learned.json").unlink()


def test_it_learns_a_refused_host_but_none_that_hands_out_control(box):
    need("curl")
    in_own_network(box)
    policy, done = learn(box, "curl -s https://example.test || curl -s http://198.51.100.7:2375", "--allow-host", "other.test")
    assert policy["allow-host"] in (["other.test", "example.test"], ["other.test", "example.test:443"]) and "not learned" in done.stderr


def test_a_write_is_reported_and_never_granted(box):
    policy, done = learn(box, "touch /usr/share/new-file")
    assert policy == {} and "tried to write /usr/share/new-file" in done.stderr


def test_the_file_holds_no_value_of_a_variable_and_is_out_of_the_commands_reach(box):
    file = box.ws / "learned.json"
    done = box.sh("""echo '{"version": 1, "network": "host"}' > learned.json || true""", "--workspace", box.ws, "--learn", file, "-e", "TOKEN",
                  env={"TOKEN": "SECRET"})
    assert done.returncode == 0 and "SECRET" not in file.read_text() and "network" not in json.loads(file.read_text())


def test_where_it_cannot_work_it_is_refused_at_once(me):
    me.write("notes", "precious")
    for argv in (["sbx-run", "--learn", "notes", "echo", "ran"], ["sbx-run", "--learn", "absent/file", "echo", "ran"],
                 ["sbx-run", "--learn", "file", "--runtime", "landlock", "echo", "ran"],
                 ["sbx-mcp", "--learn", "file"]):
        done = me.call(*argv)
        assert done.returncode != 0 and done.stdout == "" and "learn" in done.stderr


def test_a_file_that_the_command_makes_is_not_taken_for_the_hosts(box):
    """The host has a file of the same name, in a folder that is the sandbox's own inside."""
    same_name = box.write("out/log", "the host's")
    own_folder = ["--tmpfs", same_name.parent]
    policy, done = learn(box, f"echo made > {same_name}; cat {same_name}", *own_folder)
    assert done.stdout == "made\n" and "volume" not in policy
    policy, _ = learn(box, f"cat {same_name}")
    assert policy["volume"] == [f"{same_name}:{same_name}:ro"]
