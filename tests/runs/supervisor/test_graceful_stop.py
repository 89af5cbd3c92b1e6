import shlex
import sys
from pathlib import Path

import psutil
import pytest

from mlagents_mcp.host import processes
from mlagents_mcp.host.executables import in_environment
from support.workspace import FAKE_TRAINER, codes


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_supervisor_that_is_told_to_end_saves_first(project):
    project.launch_endless("run")
    project.attempt("run").supervisor.find().terminate()
    ended = project.finish("run")
    assert (ended["status"], ended["end_reason"]) == ("stopped", "interrupted") and not codes(ended, "error")
    assert project.ask("export_model", run_id="run")["final_model"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_trainer_that_ignores_the_interrupt_is_killed_however_often_it_saves(project):
    deaf = shlex.join(["sh", "-c", 'trap "" INT; exec "$@"', "sh", sys.executable, str(FAKE_TRAINER)])
    project.launch_endless("run", project.serve(MLAGENTS_LEARN=deaf))
    stopped = project.server.ok("stop_training", run_id="run", timeout=1)
    assert (stopped["status"], stopped["model_saved"]) == ("stopped", False) and stopped["final_step"] > 0


def test_a_frozen_player_is_removed_after_the_model_is_saved(real):
    real.launch_endless("run", env_path=real.build("--freeze-after", 1500))
    (player,) = real.players()
    stopped = real.server.ok("stop_training", run_id="run", timeout=1)
    assert stopped["model_saved"] and Path(stopped["models"][0]).exists() and not processes.is_running(player)
    assert (real.results / "run/run_logs/training_status.json").exists()


def test_behind_a_wrapper_the_trainer_itself_gets_the_one_interrupt(real, trainer_prefix):
    learn = in_environment(trainer_prefix, "mlagents-learn")
    server = real.serve(MLAGENTS_LEARN=shlex.join(["sh", "-c", '"$@"; exit $?', "wrapper", str(learn)]))
    launched = real.launch_endless("run", server)
    assert str(learn) in launched["trainer"] and "python" in psutil.Process(launched["pid"]).cmdline()[0]
    assert any("wrapper" in line for line in server.ok("check_setup", env_path=real.build())["skipped"])
    stopped = server.ok("stop_training", run_id="run")
    assert (stopped["model_saved"], stopped["return_code"]) == (True, 0)
