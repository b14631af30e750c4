"""Under --preset build, a command finds the program that the caller would, with what it needs and no more."""
import os

import pytest
from conftest import PYTHON, need
from host_helpers import in_own_mounts

# Installers as they lay their files out. Each makes a `tool` that prints 42, and plants a SECRET that it does not need.
SCRIPT = """printf '#!/bin/sh\\ncat "$(dirname "$(readlink -f "$0")")/%s"\\n'"""
LAYOUTS = {
    "pipx": ("~/.local/bin", f"""v=~/.local/pipx/venvs/tool; {PYTHON} -m venv --without-pip $v; mkdir -p ~/.local/bin ~/.local/share/app
        echo 'print(42)' > $(echo $v/lib/python*/site-packages)/tool.py; printf '#!%s\\nimport tool\\n' $v/bin/python > $v/bin/tool
        chmod +x $v/bin/tool; ln -s $v/bin/tool ~/.local/bin; echo SECRET | tee $v/pip.conf > ~/.local/share/app/login"""),
    "Homebrew": ("$TOP/.linuxbrew/bin", f"""cd $TOP; mkdir -p .linuxbrew/bin .linuxbrew/etc .linuxbrew/var .linuxbrew/Cellar/tool/1/bin; cd .linuxbrew
        echo 42 > etc/answer; {SCRIPT} ../../../../etc/answer > Cellar/tool/1/bin/tool; chmod +x Cellar/tool/1/bin/tool
        ln -s ../Cellar/tool/1/bin/tool bin; echo SECRET | tee etc/npmrc etc/gitconfig > var/database"""),
    "npm": ("~/prefix/bin", f"""mkdir -p ~/prefix/bin ~/prefix/etc ~/prefix/lib/node_modules/tool ~/prefix/lib/node_modules/dep; cd ~/prefix
        echo 42 > lib/node_modules/dep/answer; {SCRIPT} ../dep/answer > lib/node_modules/tool/cli; chmod +x lib/node_modules/tool/cli
        ln -s ../lib/node_modules/tool/cli bin/tool; echo SECRET | tee etc/npmrc > notes"""),
    "link in ~/bin": ("~/bin", f"""mkdir -p ~/bin ~/src/tool/bin ~/src/tool/share; cd ~/src/tool; echo 42 > share/answer
        {SCRIPT} ../share/answer > bin/tool; chmod +x bin/tool; ln -s $PWD/bin/tool ~/bin
        echo SECRET | tee .env ~/notes > ~/bin/token; chmod 600 ~/bin/token"""),
    "mise": ("~/.local/share/mise/shims", """mkdir -p ~/.local/share/mise/shims ~/.config/mise ~/.local/state/mise/trusted-configs; cd ~/.local
        printf '[tools]\\ntool = "4"\\n' > ~/.config/mise/config.toml; echo 2 > state/mise/trusted-configs/project
        printf '#!/bin/sh\\necho $(grep -o 4 ~/.config/mise/config.toml)$(cat ~/.local/state/mise/trusted-configs/*)\\n' > share/mise/shims/tool
        chmod +x share/mise/shims/tool; echo SECRET > ~/.config/mise/age.txt""")}


def build(box):
    return ["--preset", "build", "--workspace", box.ws]


def first_on_path(box, folder):
    box.env["PATH"] = f"{folder.replace('~', str(box.home)).replace('$TOP', str(box.top))}:{box.env['PATH']}"


@pytest.mark.parametrize("name", LAYOUTS)
def test_an_installed_program_runs_and_its_tokens_are_out_of_reach(box, name):
    folder, install = LAYOUTS[name]
    box.host(f"TOP={box.top}; {install}")
    first_on_path(box, folder)
    script = f"tool; command -v tool; grep -rls SECRET {box.top} || true"
    outside = box.host(script).splitlines()
    assert outside[0] == "42" and outside[2:]
    assert box.ok(script, *build(box)).splitlines() == outside[:2]


def test_a_program_in_opt_comes_before_the_systems(box):
    in_own_mounts(box, """mount -t tmpfs -o mode=755 none /opt; mkdir -p /opt/new/bin /opt/new/lib /opt/other; echo SECRET > /opt/other/file
        echo newer > /opt/new/lib/name; printf '#!/bin/sh\\ncat /opt/new/lib/name\\n' > /opt/new/bin/uname; chmod +x /opt/new/bin/uname""")
    assert box.ok("uname", *build(box)) == "Linux\n"
    first_on_path(box, "/opt/new/bin")
    assert box.ok("uname; ls /opt", *build(box)) == "newer\nnew\n"
    assert box.run(*build(box), "uname").stdout == "newer\n"


def test_a_profile_of_nix_and_its_certificates_work(box):
    """The root is a copy that has a /nix, since this machine may have none."""
    in_own_mounts(box, """mkdir new; mount -t tmpfs -o mode=755 none new
        for name in $(ls /); do
            if [ -L /$name ]; then cp -P /$name new; elif [ -d /$name -a $name != nix ]; then mkdir new/$name; mount --rbind /$name new/$name; fi
        done
        cd new; mkdir -p nix/store/a-tool/bin nix/store/b-profile nix/var/profiles old; echo certificates > nix/store/c-bundle
        printf '#!/bin/sh\\necho 42\\n' > nix/store/a-tool/bin/tool; chmod +x nix/store/a-tool/bin/tool
        ln -s /nix/store/a-tool/bin nix/store/b-profile; ln -s /nix/store/b-profile nix/var/profiles/me; pivot_root . old""")
    box.host("ln -s /nix/var/profiles/me ~/.nix-profile; ln -s /nix/store/c-bundle ~/bundle")
    first_on_path(box, "~/.nix-profile/bin")
    assert box.ok("tool") == "42\n"
    assert box.ok("tool; cat $NIX_SSL_CERT_FILE", *build(box), env={"NIX_SSL_CERT_FILE": f"{box.home}/bundle"}) == "42\ncertificates\n"


def test_a_command_cannot_choose_what_the_path_shows(box):
    box.write("private/bin/tool", "#!/bin/sh\necho SECRET\n", 0o755)
    first_on_path(box, f"{box.ws}/bin:{box.ws}/tools")
    box.ok(f"mkdir bin; ln -s {box.top}/private/bin/tool bin; ln -s {box.top}/private/bin tools", *build(box))
    assert box.host("tool") == "SECRET\n"
    assert box.attempt(f"tool; cat {box.top}/private/bin/tool", *build(box)) == ""


@pytest.mark.parametrize("folder", ["~", "~/.ssh", "~/.docker/bin", "$TOP"])
def test_a_path_does_not_show_the_home_or_a_store(box, folder):
    for name in (".ssh/id", ".docker/bin/id", "id"):
        box.write(f"home/{name}", "SECRET", 0o755)
    first_on_path(box, folder)
    done = box.sh(f"grep -rls SECRET {box.top} || echo none", *build(box))
    assert done.stdout == "none\n" and any(text.startswith("path: ") for text in done.report["degraded"])


def test_time_zone_locale_and_certificates_are_the_callers(box):
    need("openssl")
    box.host("openssl req -x509 -newkey ed25519 -nodes -keyout ~/key -subj /CN=mine -out ~/ca.pem 2>/dev/null")
    given = {"TZ": "JST-9", "LC_ALL": "POSIX", "SSL_CERT_FILE": f"{box.home}/ca.pem", "NODE_EXTRA_CA_CERTS": f"{box.home}/ca.pem", "TOKEN": "SECRET"}
    script = "date -d @0; locale charmap; openssl verify $NODE_EXTRA_CA_CERTS; echo $TOKEN; ls ~"
    outside = box.call("sh", "-ec", script, env=given).stdout
    assert "09:00" in outside and "OK" in outside
    assert box.ok(script, *build(box), env=given) == outside.replace("SECRET", "").replace("key\n", "")


def test_a_time_zone_in_a_file_and_the_cpus_are_as_outside(box):
    need("lscpu")
    box.host("cp /usr/share/zoneinfo/Asia/Tokyo ~/zone")
    script, given = "date -d @0; lscpu -p=core,socket", {"TZ": f":{box.home}/zone"}
    outside = box.call("sh", "-ec", script, env=given).stdout
    assert "JST" in outside and box.ok(script, *build(box), "--cpus", os.cpu_count(), env=given) == outside


def test_a_bundle_with_a_private_key_is_not_shown(box):
    bundle = box.write("home/both.pem", "-----BEGIN PRIVATE KEY-----\nSECRET\n")
    done = box.sh(f"cat {bundle} || echo none", *build(box), env={"SSL_CERT_FILE": str(bundle)})
    assert done.stdout == "none\n" and "both.pem" in done.stderr.splitlines()[-1]


def test_a_download_cache_is_shown_and_stays_as_it_was(box):
    box.write("home/.cache/pip/wheel", "old")
    assert box.ok("cat ~/.cache/pip/wheel; echo new > ~/.cache/pip/wheel", *build(box)) == "old"
    assert (box.home / ".cache/pip/wheel").read_text() == "old" and os.listdir(box.home / ".cache/pip") == ["wheel"]
