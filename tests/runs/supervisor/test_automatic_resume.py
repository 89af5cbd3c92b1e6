import pytest

from mlagents_mcp.host import processes
from support.workspace import FOR_EVER, until


@pytest.mark.slow
@pytest.mark.core
def test_a_run_that_keeps_crashing_uses_up_its_resumes(project):
    config = project.config(checkpoint_interval=300)
    project.launch("run", config_path=config, overrides=FOR_EVER, max_resumes=1, wait=False)
    for attempt in (1, 2):
        until(lambda n=attempt: project.attempt("run").number == n and project.attempt("run").ready)
        until(lambda: project.ask("export_model", run_id="run").get("latest_model"))
        processes.kill([project.attempt("run").process.find()])
    ended = project.finish("run")
    assert (ended["status"], ended["end_reason"], project.status("run")["attempts"]) == ("failed", "error", 2)
    assert not project.processes("trainer")


def test_a_run_resumes_by_itself_after_a_crash_and_after_a_stall(real):
    server, counter = real.serve(MLAGENTS_STALL_MINUTES=0.05), real.root / "players"
    build = real.build("--crash-after", 1200, "--only-first", 1, counter)
    # A restart of the player would leave a long gap in the curve, and a stall has to last ten times the longest.
    overrides = {"behaviors.Seeker.max_steps": 9000, "env_settings.max_lifetime_restarts": 0}
    real.launch("run", server, env_path=build, max_resumes=2, overrides=overrides)
    until(lambda: (status := real.status("run"))["attempts"] == 2 and status["current_step"] >= 3000)
    processes.kill([real.players()[0].parent()])
    ended = real.finish("run", server)
    assert (ended["status"], ended["end_reason"], real.status("run")["attempts"]) == ("completed", "max_steps", 3)
