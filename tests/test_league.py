"""Self-play's opponents, with the real trainer."""

import json
from pathlib import Path

import pytest

from mlagents_mcp.metrics.series import WIN_RATE
from support.policies import walker
from support.unity import write_agent_prefab, write_asset
from support.workspace import ENDLESS, refused

SELF_PLAY = {"save_steps": 1000, "swap_steps": 100, "team_change": 3000, "window": 4}


def job(project, run_id, game="duel", behavior="Duelist", steps=6000, units=32, **more):
    settings = {"max_steps": steps, "self_play": SELF_PLAY, "network_settings": {"hidden_units": units}}
    config = project.config(f"{run_id}.yaml", behavior, checkpoint_interval=100_000, **settings)
    return {"config_path": config, "env_path": project.build("--game", game), "seed": 1, **more}


def test_the_trainers_own_pool_survives_a_resume_and_a_warm_start(real):
    real.train("first", **job(real, "first"))
    before = real.status("first")["league"]
    assert len(before) == 4 and sum(row["games"] for row in before) > 0
    real.server.ok("resume_training", run_id="first", extra_steps=500)
    real.finish("first")
    assert max(row["step"] for row in before) in [row["step"] for row in real.status("first")["league"]]
    real.train("second", **job(real, "second", steps=1500, init_from="first"))
    assert any(str(row["model"]).startswith("first at step") for row in real.status("second")["league"])


def test_a_league_keeps_its_whole_past_and_an_outside_model_of_another_network(real):
    real.train("small", **job(real, "small", steps=1500, units=8))
    (real.root / "Rival.onnx").write_bytes((real.results / "small/Duelist.onnx").read_bytes())
    real.train("run", **job(real, "run", steps=12_000, opponents=["Rival.onnx"], keep_early=True))
    status = real.status("run")
    outside, *past = status["league"]
    assert (outside["step"], outside["model"]) == (None, "Rival.onnx") and outside["games"] > 0
    assert past[0]["step"] == 0 and len(past) > 2 * SELF_PLAY["window"]
    assert 0 <= status["by_behavior"]["Duelist"]["win_rate"] <= 1
    assert real.ask("diagnose_run", run_id="run")["judged_on"] == WIN_RATE
    assert real.ask("plot_metrics", run_ids=["run"])["metric_keys"][0] == WIN_RATE
    assert [round(row["steps"], -3) for row in status["checkpoints"]] == [4000, 8000, 12_000]


@pytest.mark.parametrize("scoring", [(), ("--rounds", 40)], ids=["by a win", "on points"])
def test_teams_with_different_behaviors_each_have_a_league(real, scoring):
    # Games against the latest policy count for no member, and a short run could draw only those.
    own = {"max_steps": 4000, "self_play": SELF_PLAY | {"team_change": 1000, "play_against_latest_model_ratio": 0}}
    config = real.config("two.yaml", top={"default_settings": own, "behaviors": {"Rival": own}}, **own)
    build = real.build("--teams", 2, "--asymmetric", *scoring)
    real.train("run", config_path=config, env_path=build, league=True, seed=1)
    for behavior, other in (("Seeker", "Rival"), ("Rival", "Seeker")):
        league = real.ask("get_run_status", run_id="run", behavior_name=behavior)["league"]
        assert len(league) > 2 and sum(row["games"] for row in league) > 0
        assert {row["behavior_name"] for row in league} == {other}


def test_games_are_counted_although_agents_get_a_new_id_for_each(real):
    config = real.config(max_steps=4000, self_play=SELF_PLAY | {"play_against_latest_model_ratio": 0})
    real.train("run", config_path=config, env_path=real.build("--teams", 2, "--rounds", 10, "--respawn"), league=True)
    assert sum(row["games"] for row in real.status("run")["league"]) > 0


def test_two_resumes_from_one_checkpoint_add_one_snapshot(real):
    config = real.config(max_steps=1000, checkpoint_interval=ENDLESS, self_play=SELF_PLAY | {"save_steps": ENDLESS})
    real.train("run", config_path=config, env_path=real.build("--teams", 2), league=True)
    for _ in range(2):
        reached = real.status("run")["current_step"]
        real.server.ok("resume_training", run_id="run", extra_steps=ENDLESS, wait_timeout=600)
        real.reach("run", reached + 1000)
        real.power_cut()
    assert len(real.status("run")["league"]) == 2


def test_an_opponent_that_does_not_fit_is_refused_before_the_launch(real):
    (real.root / "Walker.onnx").write_bytes(walker(5))
    reply = real.server("force_training", run_id="run", **job(real, "run", opponents=["Walker.onnx"]))
    assert reply["code"] == "shape_mismatch" and "Walker.onnx" in reply["error"] and not real.results.exists()


def test_opponents_need_self_play(project):
    assert refused(project, "force_training", **project.job("run", opponents=["deployed"])) == "invalid_argument"


def test_auto_adds_the_games_model_and_the_one_before_it(real):
    real.train("old", **job(real, "old", steps=5000, keep_early=True))
    guid = write_asset(
        real.root / "Assets/Brain.onnx", next((real.results / "old").glob("*/*-[34]???.onnx")).read_bytes()
    )
    write_agent_prefab(real.root / "Assets/Agent.prefab", "Duelist", 4, 0, (3, 4), guid, decision_period=1)
    archived = real.server.ok("deploy_model", run_id="old")["archived"]
    plan = real.server.ok("improve_model", env_path=real.build("--game", "duel"), max_minutes=60, dry_run=True)["plan"]
    assert f"league of its own past, and Assets/Brain.onnx, {archived}." in " ".join(plan)


def test_an_older_trainer_has_a_league_too(older):
    older.train("run", **job(older, "run", steps=4000, league=True))
    league = json.loads(Path(older.results, "run/.mlagents-mcp/league/Duelist/league.json").read_text())
    assert len(league["members"]) >= 3 and sum(member["games"] for member in league["members"]) > 0
