from pathlib import Path

import pytest
import yaml

from mlagents_mcp.campaigns.capacity import ResourceNeeds, why_wait
from mlagents_mcp.campaigns.space import default_space
from mlagents_mcp.host.machine import GIB, Machine
from support.runs import write_run
from support.workspace import ENDLESS, snapshot, until

RATE = "hyperparameters.learning_rate"
FOR_EVER = {"behaviors.Seeker.max_steps": ENDLESS}


def finish(project, name):
    return project.server.ok("get_campaign", name=name, wait_timeout=600, limit=-1)


def reasons(campaign):
    return {run["run_id"]: run["end_reason"] for run in campaign["runs"]}


@pytest.mark.parametrize(
    ("second", "code", "said"),
    [
        ({"after": ["b"]}, "campaign_invalid", "cycle"),
        ({"after": "aa"}, "campaign_invalid", "not a job"),
        ({"run_id": "A"}, "campaign_invalid", "Two jobs"),
        ({"run_id": "used"}, "campaign_invalid", "already in use"),
        ({"env_path": None}, "campaign_invalid", "press Play"),
        ({"overrides": {"behaviors.Seeker.max_stepz": 1}}, "config_invalid", "Job 'b'"),
        ({"init_from": "absent"}, "init_invalid", "Job 'b'"),
        ({"init_from": "a", "overrides": {"behaviors.Seeker.network_settings.num_layers": 1}}, "shape_mismatch", "'a'"),
    ],
)
def test_the_whole_plan_is_checked_before_anything_starts(project, second, code, said):
    write_run(project.results / "used")
    jobs = [project.job("a"), project.job("b") | second]
    before = snapshot(project.root)
    reply = project.ask("start_campaign", name="plan", jobs=jobs)
    assert reply["code"] == code and said in reply["error"] and snapshot(project.root) == before


def test_a_dry_run_shows_the_order_and_starts_nothing(project):
    jobs = [project.job("run", init_from="walk"), project.job("walk")]
    planned = project.ask("start_campaign", name="plan", jobs=jobs, dry_run=True)
    assert planned["runs"] == [{"run_id": "walk", "after": []}, {"run_id": "run", "after": ["walk"]}]
    assert not project.results.exists() and project.ask("get_campaign")["campaigns"] == []


def test_children_of_a_failed_job_are_skipped_until_it_is_mended(project):
    jobs = [project.job("a", env_args=["fail"]), project.job("b", after="a"), project.job("c", init_from="b")]
    project.server.ok("start_campaign", name="chain", jobs=[*jobs, project.job("free")])
    ended = finish(project, "chain")
    assert (ended["status"], reasons(ended)) == (
        "failed",
        {"a": "error", "b": "skipped", "c": "skipped", "free": "max_steps"},
    )
    assert "'a'" in project.status("b")["detail"]
    project.server.ok("resume_training", run_id="a", env_args=[])
    project.finish("a")
    project.server.ok("start_campaign", name="chain")
    assert set(reasons(finish(project, "chain")).values()) == {"max_steps"} and project.status("free")["attempts"] == 1


def test_a_stopped_campaign_saves_and_what_its_queue_needs_cannot_be_pruned(project):
    write_run(project.results / "base")
    jobs = [project.job("a", overrides=FOR_EVER), project.job("b", init_from="base")]
    project.server.ok("start_campaign", name="queue", jobs=jobs, max_parallel=1)
    until(lambda: project.status("a").get("latest_step"))
    assert project.status("b")["phase"] == "queued" and "max_parallel" in until(
        lambda: project.ask("get_campaign", name="queue").get("detail")
    )
    assert project.ask("prune_runs", run_ids=["base"], keep="nothing")["code"] == "run_is_needed"
    stopped = project.server.ok("stop_campaign", name="queue")
    assert (stopped["status"], reasons(stopped)) == ("stopped", {"a": "requested", "b": "requested"})
    assert project.ask("export_model", run_id="a")["final_model"]
    until(lambda: not project.processes())


def test_max_minutes_ends_a_campaign_with_every_model_saved(project):
    jobs = [project.job(name, overrides=FOR_EVER) for name in "ab"]
    project.server.ok("start_campaign", name="night", jobs=jobs, max_parallel=1, max_minutes=0.25)
    ended = finish(project, "night")
    assert (ended["status"], reasons(ended)) == ("stopped", {"a": "interrupted", "b": "interrupted"})
    assert project.ask("export_model", run_id="a")["final_model"]


def test_after_a_power_cut_a_campaign_goes_on_from_its_checkpoints(project):
    jobs = [project.job("a"), project.job("b", after="a", overrides={"behaviors.Seeker.max_steps": 20000})]
    project.server.ok("start_campaign", name="chain", jobs=[*jobs, project.job("c", init_from="b")])
    until(lambda: project.status("b")["current_step"] >= 2000)
    project.power_cut()
    assert "start_campaign" in project.ask("get_campaign", name="chain")["detail"]
    project.server.ok("start_campaign", name="chain")
    assert finish(project, "chain")["status"] == "completed"
    assert [project.status(name)["attempts"] for name in "abc"] == [1, 2, 1]


def test_a_sweep_drops_the_hopeless_and_confirms_its_leader(project):
    job = project.job("", overrides={"behaviors.Seeker": {"max_steps": 30000, "checkpoint_interval": 10000}})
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
    saved = yaml.safe_load(Path(best["config_path"]).read_text())
    assert saved["behaviors"]["Seeker"]["hyperparameters"]["learning_rate"] == 0.001


def test_a_failed_trial_does_not_end_a_sweep_over_several_seeds(project):
    space = {"env_settings.env_args": {"choices": [["fail"], []]}}
    sweep = {"job": project.job(""), "space": space, "sampler": "grid", "seeds": [5, 6]}
    project.server.ok("start_campaign", name="s", sweep=sweep, max_parallel=2)
    ended = finish(project, "s")
    assert list(reasons(ended).values()) == ["error", "error", "max_steps", "max_steps"]
    assert ended["status"] == "completed" and ended["best"]["interval"] and project.status("s-t001-s1")["seed"] == 6


def test_the_default_sweep_tries_different_settings(project):
    project.server.ok("start_campaign", name="s", sweep={"job": project.job(""), "trials": 7}, max_parallel=2)
    ended = finish(project, "s")
    rates = {
        project.attempt(run_id).settings.overrides["behaviors"]["Seeker"]["hyperparameters"]["learning_rate"]
        for run_id in reasons(ended)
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


@pytest.mark.parametrize(
    ("cores", "free_gb", "max_parallel", "waits_for"),
    [(8, 16, None, None), (8, 16, 1, "max_parallel"), (4, 16, None, "cores"), (8, 6, None, "memory")],
)
def test_a_job_waits_for_room(cores, free_gb, max_parallel, waits_for):
    running = [ResourceNeeds(players=2, memory=4 * GIB, memory_held=2 * GIB)]
    why = why_wait(ResourceNeeds(2, 4 * GIB), running, Machine(cores, 32 * GIB, free_gb * GIB, 0), max_parallel, None)
    assert waits_for in why if waits_for else why is None


def test_a_configs_init_path_may_name_a_parents_weights_and_protects_them(project):
    write_run(project.results / "base")
    jobs = [project.job("a", overrides=FOR_EVER)]
    for name, source in (("b", "a"), ("c", "base")):
        weights = {"behaviors.Seeker.init_path": f"results/{source}/Seeker/checkpoint.pt"}
        jobs.append(project.job(name, after="a", overrides=weights))
    project.server.ok("start_campaign", name="chain", jobs=jobs)
    assert project.ask("prune_runs", run_ids=["base"], keep="nothing")["code"] == "run_is_needed"


def test_a_job_that_was_pruned_before_it_succeeded_starts_anew(project):
    jobs = [project.job("a", overrides=FOR_EVER), project.job("b", after="a")]
    project.server.ok("start_campaign", name="chain", jobs=jobs)
    until(lambda: project.status("a").get("latest_step"))
    project.server.ok("stop_campaign", name="chain")
    assert [run["status"] for run in project.server.ok("start_campaign", name="chain")["runs"]] == ["running"] * 2
    project.server.ok("stop_campaign", name="chain")
    project.server.ok("prune_runs", run_ids=["a", "b"], keep="nothing", dry_run=False)
    project.server.ok("start_campaign", name="chain")
    assert until(lambda: project.status("a").get("attempts")) == 1


def test_a_sweep_on_a_metric_that_never_comes_ends_early(project):
    project.server.ok("start_campaign", name="s", sweep={"job": project.job(""), "metric": "rewrd"}, max_parallel=1)
    ended = finish(project, "s")
    assert (ended["status"], ended["total_runs"], ended["planned_runs"]) == ("failed", 2, 20) and "rewrd" in ended[
        "detail"
    ]
