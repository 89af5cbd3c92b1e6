import json

import pytest

from mlagents_mcp.runs.store.files import RunFiles
from support.runs import PEAKED, write_run
from support.workspace import codes, snapshot, until


def test_a_damaged_record_hides_no_other_run(project):
    write_run(project.results / "whole")
    files = RunFiles(write_run(project.results / "damaged"))
    files.own.mkdir()
    files.record.write_text('{"format": 1, "attem')
    assert project.ask("list_runs")["total"] == 2 and project.status("damaged")["code"] == "record_damaged"


def cut_short(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text('{"format": 1, "attem')


def test_a_damaged_record_keeps_no_other_run_from_being_pruned_and_its_own_can_be_removed(project):
    for name in ("damaged", "sound"):
        write_run(project.results / name, PEAKED, checkpoints=[2000, 6000, 14000])
    for name in (
        "results/damaged/.mlagents-mcp/run.json",
        ".mlagents-mcp/campaigns/old/plan.json",
        ".mlagents-mcp/deployments/0.json",
    ):
        cut_short(project.root / name)
    cut_short(project.root / ".mlagents-mcp/campaigns/old/ledger.json")
    before = snapshot(project.results / "damaged")
    reply = project.ask("prune_runs", run_ids=["damaged", "sound"], dry_run=False)
    assert reply["files"] and codes(reply) == {"record_damaged"} and snapshot(project.results / "damaged") == before
    assert project.ask("get_campaign")["campaigns"] == [{"name": "old", "status": "failed"}]
    project.ask("prune_runs", run_ids=["damaged"], keep="nothing", dry_run=False)
    assert not (project.results / "damaged").exists()


@pytest.mark.slow
def test_a_run_with_a_damaged_record_can_be_forced_unless_it_is_live(project):
    project.launch_endless("run")
    until(lambda: project.attempt("run").ready)
    cut_short(RunFiles(project.results / "run").record)
    assert project.server("force_training", **project.job("run"))["code"] == "run_is_live"
    project.power_cut()
    assert project.launch("run")["archived"]


@pytest.mark.slow
def test_a_queued_job_with_a_damaged_record_fails_alone(project):
    project.hold("a", 500)
    project.server.ok("start_campaign", name="night", jobs=list(map(project.job, "abc")), max_parallel=1)
    cut_short(RunFiles(project.results / "b").record)
    project.release("a")
    runs = project.server.ok("get_campaign", name="night", wait_timeout=600)["runs"]
    assert [run["status"] for run in runs] == ["completed", "failed", "completed"] and "damaged" in runs[1]["detail"]


@pytest.mark.slow
def test_unknown_keys_are_carried_along_at_every_depth(project):
    project.train("run", stop_when={"at_least": 9})
    path = RunFiles(project.results / "run").record
    record = json.loads(path.read_text())

    def parts(record):
        attempt = record["attempts"][0]
        return [record, attempt, attempt["process"], *map(attempt["settings"].get, ("stop_when", "game", "trainer"))]

    for part in parts(record):
        part["from_a_later_release"] = {"x": 1}
    path.write_text(json.dumps(record))
    project.server.ok("resume_training", run_id="run", extra_steps=500)
    assert project.finish("run")["completed"]
    assert [part["from_a_later_release"] for part in parts(json.loads(path.read_text()))] == [{"x": 1}] * 6
