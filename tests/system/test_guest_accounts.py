"""A guest's keeper reports its findings too."""
from conftest import need
from test_accounts import HOME, Session


def test_a_gvisor_session_names_the_folder_that_fills_its_memory_and_recovers(me):
    need("runsc")
    session = Session(me, "--runtime", "runsc", "-m", "64m")
    report = session.run("dd bs=1M count=120 if=/dev/zero of=~/a && sleep 5")
    assert report["outcome"] == "oom" and f"files in {HOME} (" in report["text"], report
    assert "files in" not in session.ok("rm ~/a")
