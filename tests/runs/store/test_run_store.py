"""A run's uid and its journal."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import pytest

import mlagents_mcp
from mlagents_mcp.project.journal import Journal
from mlagents_mcp.runs.store.files import RunFiles
from support.interface import SNAPSHOT
from support.runs import write_run
from support.workspace import FOR_EVER, snapshot, until


def journal(project, run_id, event=None):
    return Journal(RunFiles(project.results / run_id).journal).entries(event)


@pytest.mark.slow
def test_a_uid_survives_renaming_copying_and_the_archive_but_not_a_new_run(project):
    project.train("run")
    uid = project.status("run")["uid"]
    shutil.copytree(project.results / "run", project.results / "copy")
    (project.results / "copy").rename(project.results / "renamed")
    archived = project.launch("run")["archived"]
    project.finish("run")
    assert project.status("renamed")["uid"] == uid != project.status("run")["uid"]
    project.ask("restore_archived", archive_id=archived)
    assert project.status("run")["uid"] == uid


@pytest.mark.slow
def test_runs_with_no_stored_uid_get_one_without_a_write_and_keep_it_in_a_resume(project):
    shutil.copytree(SNAPSHOT.with_name("format-1"), project.root, dirs_exist_ok=True)
    write_run(project.results / "hand")
    before = snapshot(project.root)
    uids = {name: project.status(name)["uid"] for name in ("walk", "lr-t000", "hand")}
    assert len(set(uids.values()) - {None}) == 3 and snapshot(project.root) == before
    for name in ("walk", "hand"):
        project.server.ok(
            "resume_training", run_id=name, extra_steps=500, env_path=project.build(), config_path=project.config()
        )
        project.finish(name)
        assert json.loads(RunFiles(project.results / name).record.read_text())["uid"] == uids[name]


@pytest.mark.slow
def test_the_journal_says_what_happened_and_why(project):
    project.hold("run", 1000)
    project.launch("run", overrides=FOR_EVER, note="First try")
    project.reach("run", 1000)
    project.server.ok("stop_training", run_id="run")
    project.server.ok("resume_training", run_id="run", max_minutes=0.01)
    project.finish("run")
    told = [entry["event"] for entry in journal(project, "run") if entry["event"] != "checkpoint"]
    first = ["launched", "noted", "connected", "stop_requested", "stopping", "ended"]
    assert told == [*first, "resumed", "connected", "loaded_weights", "stopping", "ended"]
    assert "max_minutes" in journal(project, "run", "stopping")[-1]["reason"]
    (checkpoint,) = journal(project, "run", "checkpoint")
    model = project.results / "run/Seeker/Seeker-1000.onnx"
    assert (checkpoint["step"], checkpoint["sha256"]["onnx"]) == (1000, hashlib.sha256(model.read_bytes()).hexdigest())


@pytest.mark.slow
def test_a_campaign_notes_its_decisions_and_a_job_keeps_its_uid_from_the_queue(project):
    project.hold("a", 500)
    jobs = [project.job("a", env_args=["fail"]), project.job("b"), project.job("c", after="a")]
    project.server.ok("start_campaign", name="night", jobs=jobs, max_parallel=1)
    assert "max_parallel" in until(lambda: journal(project, "b", "waiting"))[0]["reason"]
    uid = project.status("b")["uid"]
    project.release("a")
    project.server.ok("get_campaign", name="night", wait_timeout=600)
    assert [entry["event"] for entry in journal(project, "b")][:3] == ["queued", "waiting", "launched"]
    assert project.status("b")["uid"] == uid and "'a'" in journal(project, "c", "ended")[0]["reason"]
    own = Journal(project.settings.store / "campaigns/night/events.jsonl").entries()
    assert [entry["run_id"] for entry in own if entry["event"] == "launched"] == ["a", "b"]
    assert (own[0]["event"], own[-1]["event"], own[-1]["status"]) == ("driver_started", "ended", "failed")
    assert journal(project, "a", "ended")[0]["code"] == "trainer_crashed"


def test_a_line_that_was_cut_short_costs_only_itself(tmp_path):
    book = Journal(tmp_path / "events.jsonl")
    book.add("noted", "one")
    book.add("noted", "two")
    book.path.write_bytes(book.path.read_bytes()[:-5])
    book.add("noted", "three")
    assert [entry["reason"] for entry in book.entries()] == ["one", "three"]


def test_only_the_store_saves_a_runs_records():
    runs = Path(mlagents_mcp.__file__).with_name("runs")
    saving = {path.parent.name for path in runs.rglob("*.py") if re.search(r"(?<!store)\.save\(\w", path.read_text())}
    assert saving == {"store"}
