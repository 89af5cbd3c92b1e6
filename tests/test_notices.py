from pathlib import Path

import pytest

from mlagents_mcp.host.files import files_under
from support.campaigns import finish
from support.workspace import FOR_EVER, until

pytestmark = pytest.mark.slow


def test_a_run_ends_as_usual_while_its_notice_hangs_and_no_secret_is_stored(project, inbox):
    server = project.serve(**inbox.env)
    project.launch("walk", server)
    (notice,) = until(lambda: inbox.got)
    assert notice["title"] == "Run walk completed" and "rank_models" in notice["message"]
    assert project.status("walk")["status"] == "completed"
    inbox.answering.set()
    until(lambda: project.status("walk")["history"][-1]["event"] == "notified")
    assert not [path for path in files_under(project.root) if b"s3cret" in path.read_bytes()]


def test_a_campaigns_report_hides_the_address_in_a_note(project, inbox):
    inbox.answering.set()
    job = project.job("a", note=f"Tell {inbox.env['MLAGENTS_NOTIFY']} at the end")
    project.serve(**inbox.env).ok("start_campaign", name="night", jobs=[job])
    until(lambda: inbox.got)
    page = Path(finish(project, "night")["report"]).read_text("utf-8")
    assert "Tell [hidden] at the end" in page and "s3cret" not in page


def test_a_run_that_breaks_is_told_of_once(project, inbox):
    inbox.answering.set()
    server = project.serve(**inbox.env, MLAGENTS_STALL_MINUTES=0.02)
    project.hold("stuck", 3000)
    project.launch("stuck", server, overrides=FOR_EVER)
    until(lambda: inbox.got, 300)
    server.ok("stop_training", run_id="stuck")
    until(lambda: not project.processes())
    assert [one["title"] for one in inbox.got] == ["Run stuck is broken"]


def test_a_sweep_sends_one_notice(project, inbox):
    inbox.answering.set()
    project.serve(**inbox.env).ok("start_campaign", name="tune", sweep={"job": project.job(""), "trials": 2})
    finish(project, "tune")
    until(lambda: not project.processes())
    assert [one["title"] for one in inbox.got] == ["Campaign tune completed"]
