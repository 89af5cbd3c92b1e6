from pathlib import Path

import pytest

from support.unity import write_agent_prefab, write_model
from support.workspace import codes, snapshot


@pytest.mark.core
def test_from_training_to_the_game_and_back(trained):
    server, run = trained.server, trained.results / "first"
    trained.train("novice", overrides={"behaviors.Seeker.max_steps": 300})
    before, progress = snapshot(run), []
    skilled = server("evaluate_model", progress, run_id="first", episodes=60)
    novice = server.ok("evaluate_model", run_id="novice", episodes=60)
    assert novice["interval"][1] < 0 < 0.5 < skilled["interval"][0] and any(
        "of 60 episodes" in line for line in progress
    )
    changed = {name for name, digest in snapshot(run).items() if before.get(name) != digest}
    assert {Path(name).parts[1] for name in changed} == {"evaluations", "events.jsonl"}
    assert server.ok("export_model", run_id="first")["evaluations"][0]["mean_reward"] == skilled["mean_reward"]

    chaser = {
        "config_path": trained.config("chaser.yaml", "Chaser", max_steps=1000),
        "env_path": trained.build("--behavior", "Chaser", name="Chase"),
    }
    trained.train("chaser", init_from={"run_id": "first", "checkpoint": "best"}, **chaser)
    status = server.ok("get_run_status", run_id="chaser")
    assert status["reward_trend"][0]["value"] > 0.5 and status["parents"]["Chaser"]["run_id"] == "first"

    brain = trained.root / "Assets/Models/Brain.onnx"
    guid = write_model(brain)
    write_agent_prefab(trained.root / "Assets/Seeker.prefab", "Seeker", model_guid=guid)
    old = brain.read_bytes()
    deployed = server.ok("deploy_model", run_id="first")
    assert (deployed["destination"], deployed["guid"]) == (str(brain), guid) and brain.read_bytes() == (
        run / "Seeker.onnx"
    ).read_bytes()
    (agent,) = server.ok("inspect_agents")["agents"]
    assert (agent["verdict"], agent["trained_by"]["run_id"]) == ("match", "first")
    assert server("prune_runs", run_ids=["first"], keep="nothing", dry_run=False)["code"] == "run_is_deployed"
    server.ok("restore_archived", archive_id=deployed["archived"])
    assert brain.read_bytes() == old

    pruned = server.ok("prune_runs", run_ids=["first"], dry_run=False)
    assert pruned["bytes"] > 0 and not any(Path(path).exists() for path in pruned["files"])
    server.ok("resume_training", run_id="first", extra_steps=1000, wait_timeout=600)
    assert trained.finish("first")["final_reward"] > 0.5

    server.ok("prune_runs", run_ids=["first"], keep="weights", dry_run=False)
    assert not run.exists()
    assert (
        trained.train("again", init_from="first", overrides={"behaviors.Seeker.max_steps": 1000})["final_reward"] > 0.5
    )


@pytest.mark.core
def test_a_policy_learns_and_the_run_reads_true(trained):
    status = trained.server.ok("get_run_status", run_id="first", last_n_rewards=-1)
    assert (status["status"], status["end_reason"], status["health"], status["return_code"]) == (
        "completed",
        "max_steps",
        "ok",
        0,
    )
    assert status["reward_trend"][0]["value"] < -0.5 < 0.5 < status["latest_reward"]
    assert status["by_behavior"]["Seeker"]["episodes"] > 10
    assert [one["steps"] for one in status["checkpoints"]] == sorted(one["steps"] for one in status["checkpoints"])
    first = trained.server.ok("wait_for_first_metrics", run_id="first")
    assert (first["first_step"], first["behaviors"]) == (1000, ["Seeker"])
    diagnosis = trained.server.ok("diagnose_run", run_id="first")
    assert diagnosis["verdict"].startswith("It has learned") and not codes(diagnosis)
    assert sum(diagnosis["time_split"]["shares"].values()) == pytest.approx(1, abs=0.01)
