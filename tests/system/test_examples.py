"""The C examples for steps, writable roots, secrets and questions."""
import pytest
from api_server import TOKEN
from conftest import BUILD
from test_cow import tree
from test_images import busybox, tar  # noqa: F401
from token_helpers import CURL, HOST, URL

pytestmark = pytest.mark.parametrize("box", ["user"], indirect=True)


def example(box, name):
    """A copy, with its library, that the box's user can run wherever the checkout is."""
    box.env["LD_LIBRARY_PATH"] = str(box.write("lib/libsandbox.so.0", (BUILD / "lib/libsandbox.so.0").read_bytes()).parent)
    return box.write(f"example-{name}", (BUILD / f"tests/example-{name}").read_bytes(), 0o755)


def test_steps_undoes_the_script_that_fails_and_applies_the_rest(box):
    box.write("ws/kept", "old\n")
    done = box.call(example(box, "steps"), "ws", "changes", "echo one > a", "false", "rm a kept; touch lost; false", "cat a kept > b")
    assert done.returncode == 0 and "cat a kept > b" in done.stdout, done.stderr
    assert {name: content for name, (_, content) in tree(box.ws).items()} == {"kept": b"old\n", "a": b"one\n", "b": b"one\nold\n"}


def test_image_stores_what_its_script_wrote_unless_that_fails(box, busybox):  # noqa: F811
    assert box.call("sbx-ctl", "image", "import", box.write("root.tar", tar(*busybox)), "base").returncode == 0
    program = example(box, "image")
    done = box.call(program, "base", "layer", "echo built > /mark", "built")
    assert done.returncode == 0, done.stderr
    assert box.ok("cat /mark", "--image", "built") == "built\n"
    assert box.call(program, "base", "other", "touch /half; exit 3", "broken").returncode == 3
    assert "broken" not in box.call("sbx-ctl", "image", "list").stdout


def test_secret_reaches_the_server_and_not_the_script(service):
    done = service.call(example(service, "secret"), HOST, f"echo $TOKEN; {CURL} {URL}/private")
    assert done.returncode == 0, done.stderr
    placeholder, answer = done.stdout.split()
    assert placeholder != TOKEN and answer == "fine"


@pytest.mark.parametrize("answer, output", [("y\n", "hello\n"), ("n\n", ""), ("", "")], ids=["yes", "no", "silence"])
def test_ask_connects_only_after_a_yes(net, answer, output):
    done = net.call(example(net, "ask"), "curl -sS example.org/hello", input=answer)
    assert "example.org:80" in done.stderr and "[y/n]" in done.stderr
    assert done.stdout == output and (done.returncode == 0) == bool(output)
