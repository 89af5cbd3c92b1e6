"""A live run is known as live, however its path is spelled and however its trainer was started."""

import json
import os
import subprocess
import sys
import time

import pytest
import yaml

from mlagents_mcp.host import processes
from mlagents_mcp.host.executables import in_environment
from mlagents_mcp.trainer.arguments import trainer_arguments
from support.runs import write_run
from support.workspace import ENDLESS, Workspace, free_port

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs mounts, and renames a folder that is in use")


def is_left_alone(project, run_id="run"):
    calls = {
        "prune_runs": {"run_ids": [run_id], "keep": "nothing", "dry_run": False},
        "resume_training": {"run_id": run_id},
    }
    refusals = {project.ask(tool, **arguments)["code"] for tool, arguments in calls.items()}
    return project.status(run_id)["status"] == "running" and refusals == {"run_is_live"}


@pytest.mark.parametrize(
    ("command", "is_trainer"),
    [
        ("python3.10 -u -W ignore -X utf8 -m mlagents.trainers.learn", True),
        ("python -ummlagents.trainers.run_experiment", True),
        ("python /env/site-packages/mlagents/trainers/learn.py", True),
        (r"C:\env\python.exe C:\env\Scripts\mlagents-run-experiment.exe", True),
        ("/env/bin/mlagents-learn", True),
        ("python tool.py mlagents-learn", False),
        ("grep mlagents-learn", False),
    ],
)
def test_a_trainer_is_known_by_its_command(command, is_trainer):
    assert trainer_arguments([*command.split(), "a.yaml"]) == (["a.yaml"] if is_trainer else None)


@pytest.mark.parametrize("entry", ["mlagents-run-experiment", "a script of the user's"])
def test_a_trainer_started_by_hand_is_live_under_any_entry_point(real, trainer_prefix, trainer_python, entry):
    config = yaml.safe_load((real.root / "config" / real.config(max_steps=ENDLESS)).read_text())
    config |= {
        "env_settings": {"env_path": real.build(), "base_port": free_port()},
        "checkpoint_settings": {"run_id": "run"},
    }
    (real.root / "all.json").write_text(json.dumps(config))
    script = (trainer_python, "-c", "from mlagents.trainers.learn import main; main()")
    real.spawn(*([in_environment(trainer_prefix, entry)] if entry.startswith("ml") else script), "all.json")
    real.reach("run", 500)
    assert is_left_alone(real)
    assert real.ask("stop_training", run_id="run")["model_saved"]


@linux
@pytest.mark.slow
def test_a_live_run_is_live_through_a_bind_mount(project, tmp_path):
    project.launch_endless("run")
    (tmp_path / "mounted").mkdir()
    if subprocess.run(["mount", "--bind", project.root, tmp_path / "mounted"], capture_output=True).returncode:
        pytest.skip("needs the right to mount a file system")
    try:
        assert is_left_alone(Workspace(tmp_path / "mounted"))
    finally:
        subprocess.run(["umount", "--lazy", tmp_path / "mounted"], check=True)


@linux
def test_a_run_trains_on_when_its_project_is_renamed(real, trainer_prefix, tmp_path):
    real.launch_endless("run")
    with Workspace(real.root.rename(tmp_path / "renamed"), trainer_prefix) as renamed:
        step = renamed.status("run")["current_step"]
        renamed.reach("run", step + 8000)
        assert is_left_alone(renamed)
        stopped = renamed.ask("stop_training", run_id="run")
        assert stopped["model_saved"] and stopped["final_step"] >= step + 8000 and stopped["end_reason"] == "requested"
    assert not real.root.exists()


@linux
def test_a_run_whose_own_folder_is_renamed_saves_into_it_and_ends(real):
    real.launch_endless("run")
    step = real.status("run")["current_step"]
    (real.results / "run").rename(real.results / "renamed")
    ended = real.finish("renamed")
    assert (ended["status"], ended["end_reason"]) == ("stopped", "interrupted")
    assert real.ask("export_model", run_id="renamed")["final_step"] >= step
    assert [path.name for path in real.results.iterdir()] == ["renamed"]


def test_a_run_has_ended_although_the_script_that_trained_it_lives_on(project):
    run = write_run(project.results / "run", start=time.time())
    (events,) = run.glob("Seeker/events.*")
    events.rename(events.with_name(events.name.replace("elsewhere.1.", f"{processes.HOST}.{os.getpid()}.")))
    assert project.status("run")["status"] == "completed"
    (run / "run_logs/training_status.json").unlink()
    assert project.status("run")["pid"] == os.getpid()
