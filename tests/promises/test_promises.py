"""What a release has offered or stored stays valid. CONTRIBUTING.md says how the files in tests/promises are kept."""

import json
import shutil
from pathlib import Path

import pytest

from support.interface import SNAPSHOT, breaks, promised, promises
from support.workspace import snapshot

STORED = SNAPSHOT.with_name("format-1")


def test_nothing_that_was_offered_has_gone_and_all_that_is_offered_is_listed():
    assert breaks(promised(), promises()) == []
    assert promises() == promised(), "Add what is new: uv run python tests/support/interface.py"


@pytest.mark.parametrize(
    ("gone", "added"),
    [
        ("gives stop_training .model_saved boolean", ""),
        ("takes list_runs .last_n default 20", "takes list_runs .last_n default 10"),
        ("command train --env-path", ""),
        ("", "requires list_runs . last_n"),
        ("", "requires list_runs .last_n minimum 0"),
    ],
)
def test_the_snapshot_notices_a_break(gone, added):
    assert breaks(promised(), (promised() - {gone}) | {added}) == [gone or added]


@pytest.fixture
def stored(project):
    shutil.copytree(STORED, project.root, dirs_exist_ok=True)
    return project


def test_a_run_of_format_1_opens(stored):
    status = stored.status("walk")
    assert (status["status"], status["end_reason"], status["attempts"]) == ("completed", "max_steps", 2)
    assert (status["seed"], status["note"], status["env_path"]) == (11, "The first walk", "builds/Game.x86_64")
    assert status["parents"]["Seeker"]["run_id"] == "lr-t000" and "Resuming training" in stored.log("walk")
    assert stored.ask("export_model", run_id="walk")["evaluations"][0]["episodes"] == 16


def test_a_run_of_format_1_resumes(stored):
    resumed = stored.server.ok("resume_training", run_id="walk", extra_steps=500, env_path=stored.build())
    assert resumed["resumed_from"] == {"Seeker": 1500} and stored.finish("walk")["final_step"] == 2000


def test_an_archive_of_format_1_opens_and_restores(stored):
    entries = stored.ask("restore_archived")["entries"]
    assert sorted(entry["kind"] for entry in entries) == ["model", "run", "weights"]
    for entry in entries:
        assert Path(stored.ask("restore_archived", archive_id=entry["archive_id"])["path"]).exists()
    assert stored.status("walk")["note"] == "To be replaced"


def test_a_deployment_of_format_1_opens(stored):
    (model,) = stored.ask("inspect_agents")["other_models"]
    assert (model["trained_by"]["run_id"], model["trained_by"]["step"]) == ("walk", 1500)


def test_a_campaign_of_format_1_opens_and_repeats_nothing(stored):
    best = stored.ask("get_campaign", name="lr")["best"]
    assert best["params"] == {"hyperparameters.learning_rate": 0.003}
    stored.server.ok("start_campaign", name="lr")
    assert stored.ask("get_campaign", name="lr", wait_timeout=120)["status"] == "completed"
    assert stored.ask("list_runs")["total"] == 2


def test_a_ledger_of_format_2_opens(project):
    shutil.copytree(STORED.with_name("format-2"), project.root, dirs_exist_ok=True)
    night = project.ask("get_campaign", name="night")
    assert (night["status"], night["outcome"]["step"], len(night["plan"])) == ("completed", 900_000, 6)
    assert [run["run_id"] for run in night["runs"]] == ["s", "night-main"]


@pytest.mark.parametrize(
    ("pattern", "tool", "arguments"),
    [
        ("results/walk/.mlagents-mcp/run.json", "resume_training", {"run_id": "walk"}),
        (".mlagents-mcp/archive/walk-*/entry.json", "restore_archived", None),
        (".mlagents-mcp/deployments/*.json", "inspect_agents", {}),
        (".mlagents-mcp/campaigns/lr/plan.json", "get_campaign", {"name": "lr"}),
        (".mlagents-mcp/campaigns/lr/ledger.json", "start_campaign", {"name": "lr"}),
    ],
)
def test_a_record_of_a_newer_format_gets_a_clear_message_and_is_left_alone(stored, pattern, tool, arguments):
    (path,) = stored.root.glob(pattern)
    path.write_text(json.dumps({"format": 3, "shape": "unheard of"}))
    before = snapshot(stored.root)
    reply = stored.ask(tool, **{"archive_id": path.parent.name} if arguments is None else arguments)
    assert reply["code"] == "format_too_new" and "Upgrade" in reply["fix"] and snapshot(stored.root) == before
