import pytest

from support.campaigns import finish, reasons
from support.runs import write_run
from support.workspace import FOR_EVER, until


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_configs_init_path_may_name_a_parents_weights_and_protects_them(project):
    write_run(project.results / "base")
    jobs = [project.job("a", overrides=FOR_EVER)]
    for name, source in (("b", "a"), ("c", "base")):
        weights = {"behaviors.Seeker.init_path": f"results/{source}/Seeker/checkpoint.pt"}
        jobs.append(project.job(name, after="a", overrides=weights))
    project.server.ok("start_campaign", name="chain", jobs=jobs)
    assert project.ask("prune_runs", run_ids=["base"], keep="nothing")["code"] == "run_is_needed"


@pytest.mark.exhaustive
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


def test_a_chain_finishes_with_its_server_killed(real):
    server = real.serve()
    jobs = [
        real.job("walk", overrides={"behaviors.Seeker.max_steps": 1000}),
        real.job("run", init_from="walk", overrides={"behaviors.Seeker.max_steps": 500}),
    ]
    assert server.ok("start_campaign", name="chain", jobs=jobs)["status"] == "running"
    server.kill()
    ended = real.server.ok("get_campaign", name="chain", wait_timeout=600)
    assert [ended["status"], *(run["end_reason"] for run in ended["runs"])] == ["completed", "max_steps", "max_steps"]
    assert real.status("run")["parents"]["Seeker"]["run_id"] == "walk" and "Initializing from" in real.log("run")
