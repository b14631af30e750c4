"""What users get: the installed tree, the tarball, the packages, the ABI and the manual."""
import json
import os
import re
import shutil

import pytest
from conftest import BUILD, SOURCE, sh, turn_with_groups

CALL = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                   "params": {"name": "run_sandboxed_command", "arguments": {"command": "echo $((6 * 7))"}}})


def test_the_main_job_runs_with_the_checkout_gone(top, installed):
    assert '"text":"42"' in sh(f"echo '{CALL}' | sbx-mcp", env=installed)
    assert sh("sbx-sh -c hostname", cwd=top / "prefix", env=installed) == "sandbox\n"
    assert "works" in sh("sbx-ctl doctor", env=installed)
    for name in ("libsandbox/toolchains.json", "libsandbox/seccomp/default.json", "man/man5/sbx-policy.5"):
        assert (top / "prefix/share" / name).exists()
    assert f"{top}/prefix/bin/sbx-" in (top / "prefix/share/libsandbox/apparmor/sbx-tools").read_text()


@pytest.mark.parametrize("place", ["built", "installed"])
def test_the_programs_can_use_the_shared_library(top, installed, place):
    folders = {"built": f"{top}/shared/build/cli:{top}/shared/build/mcp", "installed": f"{top}/shared{top}/prefix/bin"}[place]
    library = top / {"built": "shared/build/lib", "installed": "prefix/lib"}[place] / "libsandbox.so.0"
    env = {"PATH": f"{folders}:/usr/bin:/bin", "HOME": installed["HOME"]}
    for program in ("sbx-run", "sbx-ctl", "sbx-mcp"):
        loaded = re.search(r"libsandbox.so.0 => (\S+)", sh(f"ldd $(command -v {program})", env=env))
        assert loaded and library.samefile(loaded[1])
        assert "libsandbox" not in sh(f"readelf -d {top}/prefix/bin/{program}")
    assert sh("sbx-run expr 6 '*' 7", env=env) == "42\n"
    assert '"text":"42"' in sh(f"echo '{CALL}' | sbx-mcp", env=env)
    assert "sbx-mcp" in sh("sbx-ctl setup cursor --print", env=env)


def test_the_examples_build_against_the_installed_library(top, installed):
    for name in ("run", "event-loop", "files", "judge", "live", "steps", "image", "secret", "ask"):
        sh(f"cc -Wall -Wextra -Werror -o {name} {SOURCE}/examples/{name}.c $(pkg-config --cflags --libs libsandbox)", cwd=top, env=installed)
    with turn_with_groups():
        assert sh("./run 'echo $((6 * 7))'", cwd=top, env=installed) == "exited, status 0: 42\n"
        assert sh("name=$(sbx-run -d --timeout 60); ./live $name 'echo $((6 * 7))'; sbx-ctl stop $name", cwd=top, env=installed) == "42\n"
        assert set(sh("./event-loop", cwd=top, env=installed).splitlines()) == {f"{n} squared is {n * n}" for n in range(20)}
        for verdict, code in {"accepted": "print(int(input()) * 2)", "wrong answer": "print(1)", "run-time error": "1 / 0",
                              "time limit exceeded": "sum(range(10 ** 10))", "forbidden system call": "import socket; socket.socket()",
                              "memory limit exceeded": "import time; a = [1] * 30_000_000; time.sleep(3)"}.items():
            assert sh(f"./judge 21 42 /usr/bin/python3 -c '{code}'", cwd=top, env=installed) == verdict + "\n"


def test_it_links_statically_and_from_cpp(top, installed):
    (top / "a.cc").write_text("#include <sandbox/sandbox.h>\nint main() { return !sbx_version(); }\n")
    sh("c++ -Wall -Wextra -pedantic -Werror a.cc $(pkg-config --cflags --libs libsandbox); ./a.out", cwd=top, env=installed)
    assert "hello" in sh(f"cc {SOURCE}/examples/run.c $(pkg-config --cflags libsandbox) -Wl,-Bstatic "
                         "$(pkg-config --static --libs libsandbox) -Wl,-Bdynamic; env -u LD_LIBRARY_PATH ./a.out", cwd=top, env=installed)


def test_the_tarball_works_as_a_subproject(top, installed):
    (top / "parent/subprojects/libsandbox").mkdir(parents=True)
    (top / "parent/meson.build").write_text("project('parent', 'c')\nexecutable('run', 'run.c', dependencies: dependency("
                                            "'libsandbox', fallback: 'libsandbox', default_options: 'guests=disabled'))\n")
    assert "hello" in sh(f"tar -xf ../*.tar.xz -C subprojects/libsandbox --strip-components 1; cp {SOURCE}/examples/run.c .;"
                         "meson setup build --force-fallback-for libsandbox >&2; ninja -C build run >&2; build/run", cwd=top / "parent")


def test_the_packages_pass_lintian_and_run(top):
    sh(f"{SOURCE}/packaging/make-debs.sh {top}/debs")
    assert "libsandbox0 (= " in sh("dpkg-deb --field debs/sbx-tools_*.deb Depends", cwd=top)
    assert "libsandbox.so.0" in sh("dpkg-deb --extract debs/sbx-tools_*.deb unpacked; readelf -d unpacked/usr/bin/sbx-run", cwd=top)
    if os.getuid() != 0:
        pytest.skip("installing them needs root")
    # Over a throw-away copy of this machine's /usr and package database.
    layers = "; ".join(f"mkdir -p layers/{n}/u layers/{n}/w; mount -t overlay -o lowerdir={path},upperdir=layers/{n}/u,workdir=layers/{n}/w none {path}"
                       for n, path in enumerate(["/usr", "/etc", "/var/lib/dpkg", "/var/cache", "/var/log"]))
    assert "42" in sh(f"""mkdir layers; unshare -m sh -ec 'mount -t tmpfs none layers; {layers}; dpkg -i debs/*.deb >&2
        setpriv --reuid=54321 --regid=54321 --clear-groups /usr/bin/sbx-run expr 6 "*" 7'""", cwd=top)


def test_the_abi_keeps_all_that_the_baseline_has():
    if os.uname().machine != "x86_64":
        pytest.skip("the baseline is for x86-64")
    sh(f"abidiff --no-added-syms --drop-private-types --headers-dir2 lib/include tests/release/libsandbox.abi {BUILD}/lib/libsandbox.so", cwd=SOURCE)
    exported = set(re.findall(r" T (\w+)@@", sh(f"nm -D {BUILD}/lib/libsandbox.so")))
    header = (SOURCE / "lib/include/sandbox/sandbox.h").read_text()
    assert exported == set(re.findall(r"^(?!typedef)\w.*?\b(sbx_\w+)\(", header, re.M))
    assert all(name in (SOURCE / "man/libsandbox.3").read_text() for name in exported)


def test_a_c_test_calls_each_exported_function():
    """It asks the linker, so a name in a comment or in a file that is not built does not count."""
    exported = set(re.findall(r" T (\w+)@@", sh(f"nm -D {BUILD}/lib/libsandbox.so")))
    called = set(re.findall(r" U (\w+)", sh(f"nm -D {BUILD}/tests/library-tests-shared")))
    assert len(exported) >= 70 and sorted(exported - called) == []


def test_the_constants_keep_their_values(top):
    values = (SOURCE / "tests/release/constants.txt").read_text().splitlines()
    (top / "constants.c").write_text("#include <sandbox/sandbox.h>\n" + "".join(f'_Static_assert({line}, "");\n' for line in values))
    sh(f"cc -fsyntax-only -I{SOURCE}/lib/include {top}/constants.c")
    assert set(re.findall(r"\bSBX_\w+", (SOURCE / "lib/include/sandbox/sandbox.h").read_text())) == {line.split()[0] for line in values}


@pytest.mark.parametrize("program, pages", [("cli/sbx-run", ["sbx-run.1"]), ("mcp/sbx-mcp", ["sbx-mcp.1", "sbx-run.1"]), ("cli/sbx-ctl", ["sbx-ctl.1"])])
def test_each_option_is_in_its_man_page(program, pages):
    text = "".join((SOURCE / "man" / page).read_text() for page in pages)
    options = set(re.findall(r"--([a-z][a-z-]+)", sh(f"{BUILD / program} --help")))
    assert len(options) > 5 and [name for name in options if not re.search(rf"(Fl|\||,) -{name}\b", text)] == []


def test_the_readmes_examples_run(top, installed):
    readme = (SOURCE / "README.md").read_text()
    project = top / "home/project"
    project.mkdir()
    (project / "Makefile").write_text("test:\n\ttouch tested\n")
    lines = [line for block in re.findall(r"```sh\n(.*?)```", readme, re.S) for line in block.splitlines() if line.startswith("sbx-")]
    sh("\n".join(lines), cwd=project, env=installed)
    shown = re.search(r"```json\n(.*?)```", readme, re.S)[1].replace("/usr/local", f"{top}/prefix").replace("/home/you", f"{top}/home")
    assert len(lines) >= 3 and (project / "tested").exists() and json.loads((project / ".mcp.json").read_text()) == json.loads(shown)


def test_the_manual_names_only_tests_and_pages_that_exist():
    tests = "".join(path.read_text() for folder in ("system", "guest", "deploy", "release") for path in SOURCE.glob(f"tests/{folder}/*.py"))
    for page in [SOURCE / "README.md", *SOURCE.glob("docs/*.md")]:
        assert [name for name in re.findall(r"`(test_\w+)`", page.read_text()) if f"def {name}(" not in tests] == []
        assert [link for link in re.findall(r"\]\(([^#)]+)", page.read_text()) if not (page.parent / link).exists()] == []


def test_the_completions(top, installed):
    share = top / "prefix/share"
    assert sh(f". {share}/bash-completion/completions/sbx-run; _sbx_tools sbx-run --work x; _sbx_tools() {{ :; }}; echo ${{COMPREPLY[*]}}",
              env=installed) == "--workdir --workspace\n"
    assert "prepare" in sh(f"fish -c 'source {share}/fish/vendor_completions.d/sbx-ctl.fish; complete -C \"sbx-ctl vm \"'", env=installed)
    assert "--http" in sh(f"""zsh -c 'compadd() {{ echo $@ }}; service=sbx-mcp words=(sbx-mcp -) CURRENT=2 PREFIX=-
        . {share}/zsh/site-functions/_sbx-tools'""", env=installed)


@pytest.mark.parametrize("manager, expected", [("dnf", "install -y gcc glibc-devel glibc-static meson"),
                                               ("pacman", "-S --needed --noconfirm gcc glibc meson ninja"), (None, "Install: cc meson")])
def test_dev_knows_other_package_managers(tmp_path, manager, expected):
    for name in ("dirname", "cat", "grep", "cut", "tr", "id", "env"):
        (tmp_path / name).symlink_to(shutil.which(name))
    for name, script in {manager: "exit 1", "rpm": "exit 1", "sudo": 'exec "$@"'}.items():
        if name:
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
    assert expected in sh(f"! PATH={tmp_path} {SOURCE}/dev build 2>&1")
