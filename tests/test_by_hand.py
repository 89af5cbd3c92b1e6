"""True answers about projects that were trained, copied and rearranged by hand."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from mlagents_mcp.cli import render
from mlagents_mcp.metrics.series import ENTROPY, REWARD
from support.events import write_events
from support.runs import START, write_run
from support.unity import (
    behavior_parameters,
    component,
    game_object,
    onnx_bytes,
    write_agent_prefab,
    write_asset,
    write_documents,
    write_manifest,
)
from support.workspace import codes

CLIMB = [40 * n / 200 for n in range(200)]
GRID_SENSOR = "2a501962d056745d1a30e99146ee39fe"


def report(project):
    return Path(project.ask("write_report")["path"]).read_text(encoding="utf-8")


def write_unconnected(run, env_path=None):
    (run / "run_logs").mkdir(parents=True)
    (run / "configuration.yaml").write_text(yaml.safe_dump({"env_settings": {"env_path": env_path}}))
    waited = {"children": {"TrainerController._reset_env": {"total": 61}}}
    times = {"start_time_seconds": "1590000000", "end_time_seconds": "1590000061"}
    timers = {"metadata": times, "children": {"TrainerController.start_learning": waited}}
    (run / "run_logs/timers.json").write_text(json.dumps(timers))


def test_an_aborted_run_is_named_and_does_not_decide_the_ranking(project):
    for run_id, rewards in (("flat", [3] * 200), ("climber", CLIMB), ("aborted", [1] * 7)):
        write_run(project.results / run_id, rewards)
    compared = project.ask("compare_runs", run_ids=["flat", "climber", "aborted"])
    assert [row["run_id"] for row in compared["ranking"]] == ["climber", "flat"]
    assert "aborted" in compared["caveats"][0] and "climber comes first" in report(project)


def test_runs_whose_untrained_rewards_differ_get_a_warning_and_no_winner(project):
    write_run(project.results / "before", [1 + reward / 2 for reward in CLIMB])
    write_run(project.results / "after", [500 + reward / 4 for reward in CLIMB])
    write_run(project.results / "again", CLIMB)
    assert codes(project.ask("compare_runs", run_ids=["before", "after"])) == {"build_changed"}
    assert not codes(project.ask("compare_runs", run_ids=["before", "again"])) and "comes first" not in report(project)


def test_short_runs_are_not_written_off(project):
    write_run(project.results / "short", [1] * 50, max_steps=10**6)
    write_run(project.results / "longer", [1] * 200, max_steps=10**6)
    assert "It is too early to tell</h" in report(project)


def test_a_model_that_was_copied_into_the_game_counts_as_deployed(project):
    for run_id in ("walk", "other"):
        write_run(project.results / run_id)
    guid = write_asset(project.root / "Assets/Brain.onnx", (project.results / "walk/Seeker.onnx").read_bytes())
    write_agent_prefab(project.root / "Assets/Agent.prefab", "Seeker", model_guid=guid)
    assert {row["run_id"]: row["deployed"] for row in project.ask("list_runs")["runs"]} == {
        "walk": True,
        "other": False,
    }
    assert "In the game: walk." in report(project)
    assert "already there" in project.ask("deploy_model", run_id="walk", dry_run=True)["note"]


def test_a_checkpoint_that_is_cut_off_is_passed_over(project):
    run = write_run(project.results / "walk", [1, 2], checkpoints=[1000, 1200], exited=False)
    (run / "Seeker/Seeker-1200.onnx").unlink()
    for weights in (run / "Seeker/Seeker-1200.pt", run / "Seeker/checkpoint.pt"):
        weights.write_bytes(weights.read_bytes()[:200])
    asked = {"run_id": "walk", "destination": "Assets/Brain.onnx", "dry_run": True}
    (project.root / "Assets").mkdir()
    assert "export_broken" not in codes(project.ask("diagnose_run", run_id="walk"))
    assert project.ask("deploy_model", **asked)["step"] == 1000
    assert "1000" in project.ask("deploy_model", **asked, checkpoint=1200)["fix"]


def test_a_launch_that_never_connected_is_dated_by_the_trainer_and_a_config_is_no_build(project):
    write_unconnected(project.results / "typo", "config\\walker.yaml")
    write_run(project.results / "later")
    runs = project.ask("list_runs")["runs"]
    assert [row["run_id"] for row in runs] == ["typo", "later"] and runs[0]["started"].startswith("2020")
    assert codes(project.ask("diagnose_run", run_id="typo")) == {"build_missing"}


def test_episodes_that_stopped_ending_are_dated(project):
    summaries = [(1000 * n, {ENTROPY: 1} | ({REWARD: n} if n <= 10 else {})) for n in range(1, 51)]
    write_events(project.results / "run/Seeker", summaries)
    told = json.dumps(project.ask("diagnose_run", run_id="run"))
    assert "stopped ending after step 10,000" in told and "no reward to judge" not in told


def test_two_behaviors_are_not_mixed(project):
    run = write_run(project.results / "run", [1] * 450, behavior="Large", max_steps=500_000)
    files = [run / "configuration.yaml", run / "run_logs/training_status.json"]
    config, status = (yaml.safe_load(path.read_text()) for path in files)
    write_run(run, [min(n, 99) for n in range(650)], behavior="Small", max_steps=500_000, start=START)
    config["behaviors"] |= yaml.safe_load(files[0].read_text())["behaviors"]
    files[0].write_text(yaml.safe_dump(config))
    files[1].write_text(json.dumps(status | json.loads(files[1].read_text())))
    told = project.status("run")
    assert (told["behavior_name"], told["learning"]) == ("Small", "learned")
    assert told["detail"].startswith("Large ended early") and "Large is not_learning" in told["caveats"][0]
    assert "run (Large) did not improve" in report(project)


def test_a_folder_of_runs_is_no_run(project):
    for run_id in ("old/a", "old/b", "new"):
        write_run(project.results / run_id)
    listed = project.ask("list_runs")
    assert [row["run_id"] for row in listed["runs"]] == ["new"] and "results/old" in listed["note"]
    assert "MLAGENTS_RESULTS_DIR" in project.ask("diagnose_run", run_id="old/a")["fix"]


def test_a_new_config_has_only_sections_that_can_be_meant(project):
    renaming = "class CLASS : Agent { void Awake() { GetComponent<BehaviorParameters>().BehaviorName = name; } }"
    write_agent_prefab(project.root / "Assets/Own.prefab", "Walker", script_source=renaming)
    write_agent_prefab(project.root / "Assets/Blank.prefab", "")
    write_agent_prefab(project.root / "Assets/ML-Agents/Examples/Ball.prefab", "3DBall")
    made = project.ask("create_config", save_as="made")
    assert list(made["config"]["behaviors"]) == ["Walker"]
    assert [finding["code"] for finding in made["findings"]] == ["behavior_mismatch"] * 2
    assert "3DBall" in project.ask("create_config", save_as="ball", behavior_name="3DBall")["config"]["behaviors"]


def two_shapes(path):
    agents = [(game_object(n, "Agent"), behavior_parameters(10 * n, n, "Seeker", 4, 0, (n,))) for n in (5, 6)]
    write_documents(path, *agents[0], *agents[1])


def empty_grid(path):
    grid = component(3, 1, GRID_SENSOR, m_SensorName="Grid")
    write_documents(path, game_object(1, "Agent"), behavior_parameters(2, 1, "Seeker"), grid)


@pytest.mark.parametrize("write", [two_shapes, empty_grid])
def test_agents_that_cannot_train_are_named_before_the_launch(project, write):
    write(project.root / "Assets/Arena.unity")
    asked = [("inspect_agents", {}), ("create_config", {"save_as": "made"})]
    replies = [project.ask(tool, **arguments) for tool, arguments in asked]
    replies.append(project.server("check_setup", config_path=project.config()))
    assert all("agent_misconfigured" in codes(reply) for reply in replies)


@pytest.mark.parametrize("model", ["Walker.nn", None])
def test_a_deploy_that_has_no_onnx_to_replace_asks_for_a_destination(project, model):
    write_run(project.results / "walk")
    guid = model and write_asset(project.root / "Assets" / model, b"barracuda")
    write_agent_prefab(project.root / "Assets/Agent.prefab", "Seeker", model_guid=guid)
    reply = project.ask("deploy_model", run_id="walk", dry_run=True)
    assert reply["code"] == "destination_needed" and (model or "no model") in reply["error"]
    assert "Assets/Models/Seeker.onnx" in reply["fix"] and "assign" in reply["fix"]


def test_a_missing_model_is_named_by_its_meta_file(project):
    guid = write_asset(model := project.root / "Assets/Gone.onnx", b"")
    write_agent_prefab(project.root / "Assets/Agent.prefab", "Seeker", model_guid=guid)
    model.unlink()
    assert "Assets/Gone.onnx" in project.ask("inspect_agents")["agents"][0]["reason"]


@pytest.mark.parametrize(("package", "verdict"), [("1.8.0-preview", "match"), ("2.0.1", "mismatch")])
def test_an_old_model_with_memory_is_refused_only_by_newer_packages(project, package, verdict):
    constants = {"version_number": [2], "memory_size": [64], "continuous_action_output_shape": [2]}
    model = onnx_bytes({"vector_observation": (4,), "memories": (64,)}, constants)
    guid = write_asset(project.root / "Assets/Old.onnx", model)
    write_agent_prefab(project.root / "Assets/Agent.prefab", "Seeker", model_guid=guid)
    write_manifest(project.root, package)
    assert project.ask("inspect_agents")["agents"][0]["verdict"] == verdict


@pytest.mark.parametrize("run_id", ["short", "a-run-whose-name-says-all-that-was-changed-in-it-v2"])
def test_no_table_breaks_a_word_or_a_number_at_80_columns(project, run_id, monkeypatch, capsys):
    write_run(project.results / run_id, [123456.789] * 300, max_steps=50_000_000)
    shutil.copytree(project.results / run_id, project.results / "twin")
    monkeypatch.setattr(render.out, "_width", 80)
    render.show("list_runs", project.ask("list_runs"))
    printed = capsys.readouterr().out
    assert {run_id, "interrupted", "not_learning", "50,000,000", "300,000"} <= {
        word.rstrip(",") for word in printed.split()
    }
    assert max(map(len, printed.splitlines())) <= 80
