"""What a command leaves running gets to finish its work, as it would outside, or a note says that it was killed."""
import gzip

import pytest
from conftest import need, processes
from mcp_client import Client, texts


@pytest.mark.parametrize("tier", [[], ["--runtime", "landlock", "--host-root"], ["--runtime", "runsc"]])
def test_a_process_substitution_finishes_its_file(box, tier):
    if "runsc" in tier:
        need("runsc")
    done = box.run(*tier, "--workspace", box.ws, "--cpus", 0, "bash", "-c", "seq 100000 | tee >(sort -r | gzip > z.gz) | wc -l")
    assert (done.returncode, done.stdout, done.stderr) == (0, "100000\n", "")
    assert len(gzip.decompress((box.ws / "z.gz").read_bytes()).split()) == 100000


def test_output_through_a_process_substitution_is_in_the_result(box):
    client = Client(box)
    for _ in range(20):
        assert texts(client.run("exec > >(tee log) 2>&1; echo teed")) == ["teed"]


def test_work_that_does_not_finish_is_killed_and_a_note_says_so(box):
    done = box.sh(f"timeout 20 sh -c 'while :; do : {box.marker}; done' & echo started", "--cpus", 0)
    assert (done.returncode, done.stdout) == (0, "started\n") and not processes(box.marker)
    assert ["were killed" in note for note in done.report["hints"]] == [True]


def test_a_model_is_told_that_its_background_server_has_ended(box):
    output, notes = texts(Client(box).run(f"sleep 50{box.marker} & echo started"))
    assert output == "started" and "open_session" in notes and not processes(box.marker)


def test_the_wait_does_not_turn_a_finished_command_into_a_timeout(box):
    done = box.sh("timeout 20 sh -c 'while :; do :; done' & exit 3", "--timeout", "0.9")
    assert (done.returncode, done.report["outcome"]) == (3, "exited")
