import json
import math
import shutil
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.campaigns import auto, ship_planning
from mlagents_mcp.campaigns.budget import Budget
from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.healing import allows_retry
from mlagents_mcp.campaigns.records import (
    AutoPlan,
    CampaignEnd,
    CampaignRecord,
    ChooseStage,
    JobResult,
    QueueStage,
    ShipStage,
    Speed,
    SpeedTrial,
    Start,
)
from mlagents_mcp.campaigns.request import StartCampaign
from mlagents_mcp.campaigns.speed import fastest
from mlagents_mcp.campaigns.stages.ship import last_runs
from mlagents_mcp.configs.calibration import Behavior
from mlagents_mcp.host import processes
from mlagents_mcp.runs.store.records import read_record
from mlagents_mcp.trainer.config.values import merge
from support.campaigns import editing, finish, reasons
from support.policies import walker
from support.unity import write_agent_prefab, write_asset, write_model
from support.workspace import codes, refused, snapshot, until


def speed(rate, overhead=10, episode=100):
    return Speed(steps_per_second=rate, overhead_seconds=overhead, episode_steps=episode)


@given(st.floats(600, 10**6), st.floats(20, 10**5), st.floats(1, 60), st.floats(1, 10**4))
def test_every_stage_fits_into_the_time(seconds, rate, overhead, episode):
    measured = speed(rate, overhead, episode)
    budget = Budget(seconds, measured, measured, 1, 200)
    if steps := budget.trial_steps(15, 0, 0):
        assert 15 * (steps / rate + overhead) <= budget.tuning_ends <= 0.15 * seconds
    assert 0.65 * seconds - 1e-6 <= budget.training_ends <= 0.98 * seconds + 1e-6
    steps = budget.training_steps(0, budget.training_ends)
    assert steps == 1000 or overhead + steps / rate <= 1.05 * budget.training_ends


def test_a_night_is_enough_to_tune_and_ten_minutes_are_not_and_long_episodes_are_played_fewer_times():
    night, short = (Budget(seconds, speed(500), speed(500), 1, 200) for seconds in (8 * 3600, 600))
    assert night.trial_steps(15, 0, 0) and not night.trial_steps(15, 10**6, 0) and not short.trial_steps(15, 0, 0)
    slow = Budget(3600, speed(500), speed(500, episode=200), 1, 200)
    assert night.episodes_that_fit(night.training_ends) == 200 > slow.episodes_that_fit(slow.training_ends) > 30


def test_more_players_must_be_clearly_faster():
    rates = {1: speed(100), 2: speed(180), 4: speed(190), 8: None}
    trials = [SpeedTrial(run_id="", num_envs=count, torch_device=None, speed=one) for count, one in rates.items()]
    assert fastest(trials).num_envs == 2


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ({"max_minutes": None}, "campaign_invalid"),
        ({"max_minutes": 0.5}, "campaign_invalid"),
        ({"jobs": [{"run_id": "a", "config_path": "seeker.yaml"}]}, "campaign_invalid"),
        ({"auto": {"env_path": "builds/None.x86_64", "config_path": "seeker.yaml"}}, "build_missing"),
        ({"auto": {"env_path": "builds/None.x86_64"}}, "trainer_opaque"),
    ],
)
def test_what_cannot_work_is_refused(project, more, code):
    asked = {"name": "night", "auto": {"env_path": project.build(), "config_path": project.config()}, "max_minutes": 5}
    assert refused(project, "start_campaign", **asked | more) == code


def night_of(minutes=480, starts=(), **settings):
    request = StartCampaign(name="night", max_minutes=minutes, auto={"env_path": "Game"}, ship={})
    settings = {"hyperparameters": {"buffer_size": 4096}, **settings}
    return auto.Night(request, {"behaviors": {"Seeker": settings}}, [], starts)


def own_night(minutes=480, starts=()):
    behaviors = [Behavior("Seeker", [(4,)], continuous=True, groups=False, self_play=False)]
    return replace(night_of(minutes, starts), behaviors=behaviors)


def start(run_id, units=32):
    network = {"trainer_type": "ppo", "network_settings": {"hidden_units": units}}
    return Start(init_from={"run_id": run_id}, label=run_id, inherited={"Seeker": network})


def measured(night, trial_speed):
    stage = auto.first_stage(AutoPlan(job={"env_path": "Game"}), "base.yaml", night.request.max_minutes)
    stage.trials = [SpeedTrial(run_id="s", num_envs=1, torch_device=None, speed=trial_speed)]
    return CampaignRecord(stages=[stage], minutes_used=stage.minutes)


def max_steps(stage):
    return stage.jobs[0].overrides["behaviors"]["Seeker"]["max_steps"]


def play_out(night, rate, true_rate, stuck=None, scores=None):
    """Carries a night out on paper. Its runs train at `true_rate`, and those in `stuck` stop after so many minutes."""
    record = measured(night, speed(rate))
    record.trained = 0.0
    steps = Counter()
    while stage := auto.next_stage(night, record):
        record.stages.append(stage)
        night = replace(night, config=yaml.safe_load(stage.config)) if stage.config else night
        if isinstance(stage, ChooseStage):
            stage.chosen = stage.starts[-1]
        if isinstance(stage, QueueStage):
            (job,) = stage.jobs
            ends = {
                "max_steps": (10 + (max_steps(stage) - steps[job.run_id]) / true_rate) / 60,
                "time_limit": stage.until - record.minutes_used,
                "stop_when": (stuck or {}).get(job.run_id, math.inf) if job.stop_when else math.inf,
            }
            reason = min(ends, key=ends.get)
            steps[job.run_id] += round((60 * ends[reason] - 10) * true_rate)
            result = {"steps": steps[job.run_id], "speed": speed(true_rate), "score": (scores or {}).get(job.run_id)}
            record.results[job.run_id] = JobResult(end_reason=reason, **result)
            record.minutes_used += ends[reason]
            record.trained += ends[reason] - 10 / 60
        elif stage.until:
            record.minutes_used = stage.until
    return record


@given(st.floats(60, 1000), st.floats(200, 5000), st.floats(1, 50), st.booleans(), st.integers(0, 2))
def test_a_night_trains_for_most_of_its_time_however_wrong_the_measured_speed_was(minutes, rate, error, is_own, starts):
    night = (own_night if is_own else night_of)(minutes, [start("a"), start("b")][:starts])
    for true_rate in (rate * error, max(200, rate / error)):
        record = play_out(night, rate, true_rate)
        assert isinstance(record.stages[-1], ShipStage) and len(record.stages) <= 6
        assert 0.85 * minutes <= record.trained < record.minutes_used <= 0.98 * minutes + 1e-6


@pytest.mark.parametrize(
    ("night", "true_rate", "stages"),
    [
        (night_of(), 500, "measure sweep queue ship"),
        (night_of(), 25_000, "measure sweep queue queue ship"),
        (night_of(10), 500, "measure queue ship"),
        (night_of(self_play={"window": 5}), 100, "measure queue ship"),
        (night_of(hyperparameters={"buffer_size": 10**6}), 500, "measure queue ship"),
        (night_of(starts=[start("a")]), 500, "measure queue ship"),
        (own_night(), 500, "measure queue ship"),
        (own_night(starts=[start("a"), start("b")]), 500, "measure choose queue ship"),
    ],
)
def test_the_stages_of_a_night(night, true_rate, stages):
    assert [stage.kind for stage in play_out(night, 500, true_rate).stages] == stages.split()


def units_in(stage):
    return yaml.safe_load(stage.config)["behaviors"]["Seeker"]["network_settings"]["hidden_units"]


@pytest.mark.parametrize(("fresh_score", "winner", "units"), [(2.0, "night-fresh", 128), (0.5, "night-main", 48)])
def test_a_stuck_model_meets_a_fresh_start_and_the_better_one_is_refined(fresh_score, winner, units):
    night = own_night(starts=[start("a"), start("b", units=48)])
    record = play_out(night, 500, 500, {"night-main": 120}, {"night-main": 1.0, "night-fresh": fresh_score})
    main, fresh, final = record.stages[2:-1]
    assert (main.jobs[0].init_from.run_id, units_in(main), fresh.jobs[0].init_from) == ("b", 48, None)
    assert (final.jobs[0].init_from.run_id, units_in(final), final.jobs[0].stop_when) == (winner, units, None)
    assert last_runs(record) == list(auto.training_run_ids("night")) and record.trained > 0.85 * 480


def test_a_fresh_start_drops_the_configs_weights_and_a_flat_run_keeps_its_settings():
    night = night_of(init_path="old.pt", hyperparameters={"buffer_size": 10**6})
    night.config["checkpoint_settings"] = {"initialize_from": "old"}
    record = play_out(night, 500, 500, {"night-main": 100, "night-fresh": 100}, {"night-main": -1, "night-fresh": -1})
    fresh = merge(night.config, record.stages[2].jobs[0].overrides)
    assert fresh["behaviors"]["Seeker"]["init_path"] is fresh["checkpoint_settings"]["initialize_from"] is None
    del record.stages[3:]
    record.minutes_used = 220
    record.results["night-main"].is_flat = True
    (final,) = auto.next_stage(night, record).jobs
    assert final.init_from.checkpoint == "latest" and "hyperparameters" not in final.overrides["behaviors"]["Seeker"]


def test_a_late_plateau_leaves_no_time_for_a_fresh_start_and_lessons_are_never_begun_again():
    late = play_out(own_night(), 500, 500, {"night-main": 400})
    assert last_runs(late) == ["night-main", "night-final"]
    night = night_of(starts=[start("a")])
    night.config["environment_parameters"] = {
        "size": {"curriculum": [{"name": "a", "value": 1}, {"name": "b", "value": 2}]}
    }
    assert last_runs(play_out(night, 500, 500, {"night-main": 100})) == ["night-main"]


def test_deciding_changes_nothing_and_a_build_that_does_not_train_ends_the_night():
    record = measured(night_of(), speed(500))
    before = record.model_dump()
    assert auto.next_stage(night_of(), record) == auto.next_stage(night_of(), record) and record.model_dump() == before
    assert auto.next_stage(night_of(), measured(night_of(), None)) is None


def test_a_sweep_that_confirmed_nothing_is_not_said_to_have_used_fresh_seeds():
    assert "fresh" not in play_out(night_of(), 500, 500).stages[2].decisions[0]


def game_with_model(project, *switches, observations=4):
    brain = project.root / "Assets/Brain.onnx"
    guid = write_model(brain)
    brain.write_bytes(walker(0))
    write_agent_prefab(project.root / "Assets/Seeker.prefab", "Seeker", model_guid=guid, vector_size=observations)
    return brain, project.build(*switches)


@pytest.mark.slow
def test_the_command_stays_until_training_has_begun_and_the_nights_name_is_no_dead_end(project):
    project.hold("night-speed1", 0)
    words = ("auto", project.build(), "--config", project.config(), "--hours", 0.05, "--name", "night")
    assert project.command(*words, "--wait-timeout", 3).returncode == 3
    project.release("night-speed1")
    joined = project.command(*words)
    assert joined.returncode == 0 and "you can leave" in joined.stdout
    other = {"env_path": project.build(), "config_path": "seeker.yaml", "max_minutes": 3, "rank_only": True}
    assert project.ask("improve_model", **other)["code"] == "trainer_opaque"  # so it did not join this night
    project.reach("night-main", 1000)
    seen = project.ask("get_campaign", name="night")
    assert (seen["stage"], seen["trend_of"]) == ("training", "Environment/Cumulative Reward of night-main")
    assert seen["trend"][0]["step"] < seen["trend"][-1]["step"]
    assert project.status("night")["stage"] == "training"
    assert project.ask("wait_for_completion", run_id="night", timeout=0)["timed_out"]
    assert "is a campaign" in project.ask("diagnose_run", run_id="night")["error"]
    assert "findings" not in project.ask("list_runs")

    project.kill_driver()
    assert codes(project.ask("list_runs")) == {"campaign_unfinished"} <= codes(project.ask("check_setup"))
    project.server.ok("start_campaign", name="night")
    assert project.ask("stop_training", run_id="night")["status"] == "stopped"
    assert project.ask("export_model", run_id="night-main")["final_model"]
    watched = project.command("watch", "night")
    assert watched.returncode == 1 and "Campaign night: stopped" in watched.stdout
    asked = {"env_path": project.build(), "config_path": "seeker.yaml", "max_minutes": 3, "dry_run": True}
    assert "At the speed of night-" in " ".join(project.ask("improve_model", **asked)["plan"])


@pytest.mark.exhaustive
def test_it_tunes_when_there_is_time_and_stops_training_when_that_is_up(project):
    config = project.config(hyperparameters={"learning_rate": 1e-6, "buffer_size": 1024})
    project.hold("night-main", 1000)
    # Given speeds make the plan the same on every machine.
    campaign = start_measured(project, speed(75, episode=10), 600, config_path=config)
    until(lambda: project.ask("get_run_status", run_id="night-main").get("current_step") == 1000, 600)
    assert 0 < project.ask("get_campaign", name="night")["eta_seconds"] < 600 * 60
    project.kill_driver()
    with editing(campaign) as record:
        record.minutes_used = 590
    project.server.ok("start_campaign", name="night")
    ended = finish(project, "night")
    assert (ended["status"], reasons(ended)["night-main"]) == ("completed", "time_limit")
    settings = project.attempt("night-main").settings.overrides["behaviors"]["Seeker"]
    won = ended["best"]["params"]["hyperparameters.learning_rate"]
    assert settings["hyperparameters"]["learning_rate"] == won > 1e-6 and settings["max_steps"] > 300_000
    assert ended["baseline"]["verdict"] in ended["plan"]
    (parent,) = read_record(project.results / "night-main").parents.values()
    assert parent.run_id.startswith("night-t") and f"It goes on from the weights of {parent.run_id}." in ended["plan"]


@pytest.mark.exhaustive
def test_the_main_run_is_resumed_for_as_long_as_it_gets_on_and_trains_on_when_time_is_left(project):
    for attempt in range(1, 6):
        project.hold("night-main", 1000 * attempt)
    start_measured(
        project, speed(0.5, overhead=1000), 600, config_path=project.config(summary_freq=100, checkpoint_interval=500)
    )
    for attempt in range(1, 6):
        until(lambda attempt=attempt: project.attempt_number("night-main") == attempt)
        project.reach("night-main", 1000 * attempt - 200)
        processes.kill(project.processes("trainer"))
        (project.root / f"builds/night-main.hold-{1000 * attempt}").unlink()
    until(lambda: "trains on" in " ".join(project.ask("get_campaign", name="night")["plan"]))
    project.reach("night-main", 200_000)
    assert len(project.ask("get_campaign", name="night")["recoveries"]) == 5


@pytest.mark.exhaustive
def test_a_night_that_is_stuck_starts_afresh_and_then_refines(project):
    config = project.config(summary_freq=1000, hyperparameters={"buffer_size": 10**6})
    campaign = start_measured(project, speed(8, episode=1), 600, config_path=config)
    project.reach("night-fresh", 3000)
    project.kill_driver()
    with editing(campaign) as record:
        record.minutes_used = 500
    project.server.ok("start_campaign", name="night")
    project.reach("night-final", 1000)
    ended = reasons(project.ask("get_campaign", name="night"))
    assert (ended["night-main"], ended["night-fresh"]) == ("stop_when", "time_limit")
    parents = [read_record(project.results / run_id).parents for run_id in ("night-fresh", "night-final")]
    assert not parents[0] and parents[1]["Seeker"].run_id in ("night-main", "night-fresh")
    assert 0 < until(lambda: project.status("night-final").get("eta_seconds")) <= 100 * 60


@pytest.mark.slow
def test_a_night_waits_for_a_build_that_has_gone_and_does_not_say_that_it_has_recovered(project):
    project.hold("night-main", 1000)
    campaign = start_measured(
        project, speed(0.5, overhead=1000), 600, config_path=project.config(summary_freq=100, checkpoint_interval=500)
    )
    project.reach("night-main", 1000)
    build = project.root / project.job("")["env_path"]
    away = build.rename(build.with_name("Away"))
    processes.kill(project.processes("trainer"))
    until(lambda: campaign.journal.entries("refused"))
    assert until(lambda: "Game" in project.ask("get_campaign", name="night").get("detail", ""))
    assert "recoveries" not in project.ask("get_campaign", name="night")
    assert "nothing that you need to do" in project.status("night-main")["detail"]
    away.rename(build)
    assert len(until(lambda: project.ask("get_campaign", name="night").get("recoveries"))) == 1


@pytest.mark.exhaustive
@pytest.mark.skipif(sys.platform == "win32", reason="needs a signal that freezes a process")
def test_a_measuring_run_that_freezes_before_it_has_saved_is_made_again(project):
    project.hold("night-speed1", 5000)
    game = {"env_path": project.build(), "config_path": project.config()}
    project.server.ok("start_campaign", name="night", auto=game, max_minutes=15)
    project.reach("night-speed1", 5000)
    project.attempt("night-speed1").process.find().suspend()
    project.release("night-speed1")
    (recovery,) = until(lambda: project.ask("get_campaign", name="night").get("recoveries"), 300)
    assert "had frozen" in recovery


def test_a_run_that_could_not_be_given_more_steps_is_shipped_and_a_long_night_waits_longer():
    record = play_out(night_of(), 500, 50_000)
    del record.stages[3:]
    record.minutes_used = 250
    record.results["night-main"] = JobResult(end_reason="max_steps", steps=1000)
    assert isinstance(auto.next_stage(night_of(), record), QueueStage)
    record.results["night-main"].refusal = Finding("build_missing", "error", "It has gone.", "", "")
    assert isinstance(auto.next_stage(night_of(), record), ShipStage)
    tries = {minutes: [allows_retry(record, str(minutes), 0, minutes) for _ in range(9)] for minutes in (None, 480)}
    assert (tries[None].index(False), tries[480].index(False)) == (3, 5)


def start_measured(project, trial_speed, minutes, **game):
    project.hold("night-speed1", 0)
    asked = {"env_path": project.build(), **game}
    project.server.ok("start_campaign", name="night", auto=asked, max_minutes=minutes)
    project.server.ok("stop_campaign", name="night")
    campaign = Campaign(project.settings, "night")
    with editing(campaign) as record:
        rates = {1: trial_speed, 2: speed(0.01)}
        record.stages[0].job.seed = 1
        record.stages[0].trials = [
            SpeedTrial(run_id=f"s{count}", num_envs=count, torch_device=None, speed=rate)
            for count, rate in rates.items()
        ]
        record.results = {run_id: JobResult(end_reason="time_limit") for run_id in record.run_ids}
    project.server.ok("start_campaign", name="night")
    return campaign


@pytest.mark.core
def test_a_short_night_beats_the_model_in_the_game(real):
    _, build = game_with_model(real)
    before = snapshot(real.root)
    assert "Assets/Brain.onnx" in real.ask("improve_model", env_path=build, max_minutes=9, dry_run=True)["plan"][-1]
    assert snapshot(real.root) == before
    campaign = start_measured(real, speed(1, overhead=1000, episode=0.1), 600)
    real.reach("night-main", 12_000)
    real.kill_driver()
    with editing(campaign) as record:
        record.minutes_used = 599
    real.server.ok("start_campaign", name="night")
    ended = finish(real, "night")
    outcome = ended["outcome"]
    assert (ended["status"], outcome["deployed"], outcome["comparison"]["better"]) == ("completed", True, True)
    origin = real.ask("inspect_agents")["agents"][0]["trained_by"]
    assert (origin["run_id"], origin["campaign"], len(origin["build_hash"])) == ("night-main", "night", 64)
    assert origin["evaluations"] and "Seeker" in (real.root / origin["config_path"]).read_text()
    assert "random play earns" in ended["explanation"] and "random play earns" in Path(ended["report"]).read_text()


def test_the_evening_warns_of_a_reward_that_is_never_found_unless_lessons_lead_to_it(real):
    asked = {"env_path": real.build("--game", "corridor"), "max_minutes": 60, "dry_run": True}
    assert "reward_sparse" in codes(real.server.ok("improve_model", **asked), "info", "warning")
    taught = real.server.ok("improve_model", **asked, curriculum={"path_len": {"from": 3, "to": 30}})
    assert "reward_sparse" not in codes(taught, "info", "warning") and "from 3 to 30" in " ".join(taught["plan"])


@pytest.mark.parametrize("fault", ["model_unreadable", "build_stale", "no_episodes"])
def test_what_is_certain_to_fail_in_the_morning_is_refused_in_the_evening(real, fault, monkeypatch):
    monkeypatch.setattr(ship_planning, "LONGEST_EPISODE", 200)
    switches = ["--endless"] if fault == "no_episodes" else []
    brain, build = game_with_model(real, *switches, observations=6 if fault == "build_stale" else 4)
    if fault == "model_unreadable":
        brain.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    job = real.job("a")
    assert real.server("start_campaign", name="night", jobs=[job], ship={})["code"] == fault
    assert real.server("improve_model", env_path=build, max_minutes=480)["code"] == fault
    assert not real.results.exists()


def test_the_command_says_why_a_broken_one_does_not_train_and_the_night_goes_on_once_it_is_mended(real):
    (broken := real.root / "broken").touch()
    build = real.build("--crash-after", "30", "--only-while", broken)
    done = real.command("auto", build, "--hours", "1", "--name", "night", "--rank-only", "--json")
    ended = json.loads(done.stdout)
    assert (done.returncode, ended["status"], ended["outcome"]["deployed"]) == (1, "failed", False)
    assert real.ask("diagnose_run", run_id="night-speed1")["findings"][0]["message"] in ended["outcome"]["reason"]
    broken.unlink()
    real.server.ok("start_campaign", name="night")
    real.reach("night-speed1", 1000)


def test_the_best_checkpoint_of_a_run_that_failed_replaces_a_model_that_no_longer_fits(trained):
    brain = trained.root / "Assets/Brain.onnx"
    guid = write_model(brain, observations=((3,),))
    write_agent_prefab(trained.root / "Assets/Seeker.prefab", "Seeker", model_guid=guid)
    write_agent_prefab(trained.root / "Assets/Twin.prefab", "Twin", model_guid=guid)
    old = brain.read_bytes()
    trained.server.ok("start_campaign", name="night", auto={"env_path": trained.build()}, max_minutes=60)
    trained.server.ok("stop_campaign", name="night")
    campaign = Campaign(trained.settings, "night")
    shutil.copytree(trained.results / "first", trained.results / "night-main")
    overrides = trained.attempt("first").settings.overrides
    job = {"run_id": "night-main", "config_path": "seeker.yaml", "require": {"at_least": 9}, "overrides": overrides}
    with editing(campaign) as record:
        record.stages[0].trials = [SpeedTrial(run_id="s", num_envs=1, torch_device=None, speed=speed(100))]
        record.stages[0].ending = CampaignEnd(status="completed", reason="finished")
        record.stages.append(QueueStage(jobs=[job]))
        record.results = {"s": JobResult(end_reason="time_limit")}
        record.minutes_used = 40
    trained.server.ok("start_campaign", name="night")
    outcome = finish(trained, "night")["outcome"]
    assert (outcome["deployed"], outcome["step"]) == (True, trained.ask("export_model", run_id="first")["best_step"])
    assert all(part in outcome["reason"] for part in ("no longer fits", "Agents of Twin", "night-main ended"))
    assert campaign.read().minutes_used > 40
    trained.server.ok("restore_archived", archive_id=outcome["archived"])
    assert brain.read_bytes() == old


def test_a_night_with_a_config_starts_from_a_model_of_another_behavior_name(trained):
    asked = {"env_path": trained.build("--behavior", "Hunter"), "config_path": trained.config("new.yaml", "Hunter")}
    reply = trained.server.ok("improve_model", **asked, start_from="first", max_minutes=60, dry_run=True)
    assert "It trains Hunter from first" in reply["plan"][0]


def test_a_night_goes_on_from_the_model_that_plays_best_and_says_which_does_not_fit(trained):
    trained.train(
        "weak", config_path=trained.config("weak.yaml", max_steps=5500, hyperparameters={"learning_rate": 1e-9})
    )
    guid = write_asset(trained.root / "Assets/Brain.onnx", (trained.results / "weak/Seeker.onnx").read_bytes())
    write_agent_prefab(trained.root / "Assets/Seeker.prefab", "Seeker", model_guid=guid)
    shutil.rmtree(trained.results / "weak")
    wide = trained.config("wide.yaml", network_settings={"hidden_units": 64})
    plan = trained.server.ok("improve_model", env_path=trained.build(), max_minutes=60, config_path=wide, dry_run=True)[
        "plan"
    ]
    assert "hidden_units is 32" in plan[0] and "from scratch" in plan[1]
    words = ("auto", trained.build("--signal", name="Grown"), "--hours", 1, "--dry-run", "--json", "--start-from")
    refusal = json.loads(trained.command(*words, "{run_id: first, checkpoint: best}").stdout)
    assert refusal["code"] == "init_invalid" and "adapt: true" in refusal["fix"]
    start_measured(trained, speed(500), 600)
    trained.reach("night-main", 1)
    assert read_record(trained.results / "night-main").parents["Seeker"].run_id == "first"
    assert trained.status("night-main")["learner"] == {"Seeker": "improved"}
    plan = " ".join(trained.ask("get_campaign", name="night")["plan"])
    assert "the game's model, Assets/Brain.onnx; first at step" in plan and "came first in play" in plan
