from pathlib import Path

import pytest
import yaml

from mlagents_mcp.campaigns.leaderboard import leaderboard
from mlagents_mcp.campaigns.records import JobResult, SweepStage, Trial
from mlagents_mcp.campaigns.request import Sweep
from mlagents_mcp.campaigns.space import default_space
from mlagents_mcp.trainer.demo_project import CONFIG
from support.campaigns import finish, reasons

RATE = "hyperparameters.learning_rate"


@pytest.mark.exhaustive
def test_a_sweep_drops_the_hopeless_and_confirms_its_leader(project):
    job = project.job("", overrides={"behaviors.Seeker": {"max_steps": 5000}, f"behaviors.Seeker.{RATE}": 1e-4}, seed=1)
    project.hold("lr-t002", 3000)  # or it could finish before it is judged
    space = {RATE: {"choices": [0.0003, 0.001, 1e-7]}}
    project.server.ok(
        "start_campaign",
        name="lr",
        sweep={"job": job, "space": space, "sampler": "grid", "confirm_top": 1},
        max_parallel=1,
    )
    ended = finish(project, "lr")
    assert ended["status"] == "completed" and reasons(ended)["lr-t002"] == "stopped_early"
    best = ended["best"]
    assert (best["params"], best["confirmed"], best["seeds"]) == ({RATE: 0.001}, True, 3)
    assert len({project.status(run_id)["seed"] for run_id in reasons(ended) if "t001" in run_id}) == 4
    own = ended["baseline"]
    assert (own["beaten"], own["seeds"], ended["total_runs"], ended["planned_runs"]) == (True, 3, 10, 10)
    assert next(iter(reasons(ended))) == "lr-baseline" and own["score"] < best["score"]
    for ours, theirs in (("baseline", "t000"), ("baseline-c2", "t001-c2")):
        assert project.status(f"lr-{ours}")["seed"] == project.status(f"lr-{theirs}")["seed"]
    saved = yaml.safe_load(Path(best["config_path"]).read_text())
    assert saved["behaviors"]["Seeker"]["hyperparameters"]["learning_rate"] == 0.001


@pytest.mark.slow
def test_the_first_trial_is_dropped_when_it_is_far_behind_the_baseline(project):
    job = project.job("", overrides={"behaviors.Seeker": {"max_steps": 5000}, f"behaviors.Seeker.{RATE}": 1e-3}, seed=1)
    project.hold("lr-t000", 3000)  # or it could finish before it is judged
    sweep = {"job": job, "space": {RATE: {"choices": [1e-7]}}, "sampler": "grid", "confirm_top": 1}
    project.server.ok("start_campaign", name="lr", sweep=sweep, max_parallel=1)
    ended = finish(project, "lr")
    assert (ended["status"], reasons(ended)) == ("completed", {"lr-baseline": "max_steps", "lr-t000": "stopped_early"})
    assert (ended["best"]["run_id"], ended["baseline"]["beaten"]) == ("lr-baseline", False)


@pytest.mark.exhaustive
def test_a_failed_trial_does_not_end_a_sweep_over_several_seeds(project):
    space = {"env_settings.env_args": {"choices": [["fail"], []]}}
    sweep = {"job": project.job(""), "space": space, "sampler": "grid", "seeds": [5, 6]}
    project.server.ok("start_campaign", name="s", sweep=sweep, max_parallel=2)
    ended = finish(project, "s")
    assert list(reasons(ended).values()) == ["max_steps"] * 2 + ["error"] * 2 + ["max_steps"] * 2
    assert ended["status"] == "completed" and ended["best"]["interval"] and project.status("s-t001-s1")["seed"] == 6
    assert project.server.ok("start_campaign", name="s")["status"] == "completed"


@pytest.mark.exhaustive
def test_the_default_sweep_tries_different_settings(project):
    # What the sampler draws depends on its seed and on which trials have finished or were dropped by then.
    job = project.job("", config_path=project.config(hyperparameters={"learning_rate": 1e-5}), seed=1)
    sweep = {"job": job, "trials": 7, "stop_early": False}
    project.server.ok("start_campaign", name="s", sweep=sweep, max_parallel=1)
    ended = finish(project, "s")
    rates = {
        project.attempt(run_id).settings.overrides["behaviors"]["Seeker"]["hyperparameters"]["learning_rate"]
        for run_id in list(reasons(ended))[1:]
    }
    assert len(rates) == 7 and ended["best"]["params"][RATE] == max(rates) and "luck" in ended["caveats"][0]


@pytest.mark.parametrize(
    ("sweep", "code"),
    [
        ({"space": {"hyperparameters.learning_rat": {"choices": [1]}}}, "config_invalid"),
        ({"space": {"network_settings.hiden_units": {"choices": [1]}}}, "config_invalid"),
        ({"space": {RATE: {"low": 0.1, "high": 1}}, "sampler": "grid"}, "campaign_invalid"),
        ({"space": {"behaviors.seeker.time_horizon": {"choices": [1]}}}, "config_invalid"),
        ({"trials": 500, "seeds": 3}, "limit_exceeded"),
    ],
)
def test_a_sweep_that_would_waste_its_runs_is_refused(project, sweep, code):
    assert project.ask("start_campaign", name="s", sweep={"job": project.job("")} | sweep)["code"] == code


@pytest.mark.parametrize("kind", ["ppo", "poca", "sac"])
@pytest.mark.parametrize(("batch", "buffer"), [(1024, 10240), (120, 12000), (33, 100), (1, 1)])
def test_in_the_default_space_every_buffer_is_a_multiple_of_every_batch(kind, batch, buffer):
    settings = {"trainer_type": kind, "hyperparameters": {"batch_size": batch, "buffer_size": buffer}}
    space = default_space({"behaviors": {"B": settings}})
    batches, buffers = (space[f"hyperparameters.{name}_size"].choices for name in ("batch", "buffer"))
    assert {size % one for size in buffers for one in batches} == {0}


@pytest.mark.slow
def test_a_sweep_on_a_metric_that_never_comes_ends_early(project):
    project.server.ok("start_campaign", name="s", sweep={"job": project.job(""), "metric": "rewrd"}, max_parallel=1)
    ended = finish(project, "s")
    assert (ended["status"], ended["total_runs"], ended["planned_runs"]) == ("failed", 2, 21)
    assert "rewrd" in ended["detail"]


def test_a_sweep_survives_a_killed_driver(real):
    job = real.job("", overrides={"behaviors.Seeker": {"max_steps": 7000, "summary_freq": 500}})
    (real.root / "config/seeker.yaml").write_text(CONFIG)
    space = {"hyperparameters.learning_rate": {"choices": [0.01, 1e-6]}}
    real.server.ok(
        "start_campaign",
        name="lr",
        sweep={"job": job, "space": space, "sampler": "grid", "stop_early": False},
        max_parallel=1,
    )
    real.reach("lr-t000", 500)
    real.kill_driver()
    assert real.server.ok("get_campaign", name="lr")["status"] == "failed"

    real.server.ok("start_campaign", name="lr")
    ended = real.server.ok("get_campaign", name="lr", wait_timeout=600)
    assert ended["status"] == "completed"
    assert [real.status(run["run_id"])["attempts"] for run in ended["runs"]] == [1, 1, 1]
    assert not real.server.ok("restore_archived")["entries"]
    assert (ended["best"]["run_id"], ended["best"]["params"]) == ("lr-t000", {"hyperparameters.learning_rate": 0.01})
    best = Path(ended["best"]["config_path"]).read_text()
    assert (
        "# Too low learns slowly" in best
        and yaml.safe_load(best)["behaviors"]["Seeker"]["hyperparameters"]["learning_rate"] == 0.01
    )


def test_a_sweep_over_a_curriculum_prefers_the_setting_that_reaches_the_last_lesson(real):
    def lessons(measure, threshold):
        criteria = {"behavior": "Seeker", "measure": measure, "threshold": threshold}
        return [{"name": "Easy", "value": 0, "completion_criteria": criteria}, {"name": "Hard", "value": 1}]

    # Both train alike, and a tie would go to the baseline.
    space = {"environment_parameters.size.curriculum": {"choices": [lessons("progress", 0.3)]}}
    config = real.config(
        max_steps=9000, top={"environment_parameters": {"size": {"curriculum": lessons("reward", 99)}}}
    )
    job = real.job("", config_path=config, overrides={"behaviors.Seeker.max_steps": 2000})
    real.server.ok("start_campaign", name="s", sweep={"job": job, "space": space, "sampler": "grid"}, max_parallel=1)
    best = real.server.ok("get_campaign", name="s", wait_timeout=600)["best"]
    assert (best["run_id"], best["lesson"]) == ("s-t000", 1)
    assert yaml.safe_load(Path(best["config_path"]).read_text())["behaviors"]["Seeker"]["max_steps"] == 9000


def test_a_later_lesson_outranks_a_higher_score_and_a_minimized_metric_names_its_lowest_seed():
    scores = {"a0": (1, 0), "a1": (2, 0), "b0": (9, 1), "b1": (8, 1)}
    results = {run: JobResult(end_reason="max_steps", score=score, lesson=at) for run, (score, at) in scores.items()}
    stage = SweepStage(
        sweep=Sweep(job={"config_path": ""}, metric="Losses/Value Loss"),
        trials=[Trial(number=n, params={}, seeds={f"{name}0": 0, f"{name}1": 1}) for n, name in enumerate("ab")],
    )
    assert [entry.best_run for entry in leaderboard(stage, results)] == ["b1", "a0"]
