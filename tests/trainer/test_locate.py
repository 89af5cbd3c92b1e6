import os
import shutil
import sys
from pathlib import Path

import pytest

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.executables import in_environment
from mlagents_mcp.host.launcher import write_launcher
from mlagents_mcp.project.settings import Project
from mlagents_mcp.trainer import install
from mlagents_mcp.trainer.locate import find_trainer
from support.workspace import FAKE_TRAINER


def environment_at(prefix):
    folder = prefix / ("Scripts" if sys.platform == "win32" else "bin")
    folder.mkdir(parents=True)
    written = write_launcher(folder / "mlagents-learn", Path(sys.executable), FAKE_TRAINER)
    if written.suffix != ".exe":
        written.rename(folder / "mlagents-learn")
    return in_environment(prefix, "mlagents-learn")


@pytest.mark.skipif(sys.platform == "darwin", reason="the stand-in program would be a bundle")
def test_trainers_are_found_in_the_documented_order(tmp_path, monkeypatch):
    root = tmp_path / "project"
    places = {
        "MLAGENTS_LEARN": environment_at(tmp_path / "command"),
        "MLAGENTS_VENV": environment_at(tmp_path / "my venv"),
        "MLAGENTS_CONDA_ENV": environment_at(tmp_path / "conda/envs/unity"),
        "PATH": environment_at(tmp_path / "path"),
        "project": environment_at(root / "tools/python/.venv"),
        "install-trainer": environment_at(install.Installation().prefix),
    }
    (tmp_path / "conda/envs/unity/conda-meta").mkdir()
    monkeypatch.setattr(install.Installation, "is_complete", lambda one: one.prefix.exists())
    monkeypatch.setenv("PATH", str(places["PATH"].parent))
    env = {
        "MLAGENTS_PROJECT_ROOT": str(root),
        "MLAGENTS_LEARN": str(places["MLAGENTS_LEARN"]),
        "MLAGENTS_VENV": str(tmp_path / "my venv"),
        "MLAGENTS_CONDA_ENV": "unity",
        "MLAGENTS_CONDA_PATH": str(tmp_path / "conda"),
    }
    for found_by, program in places.items():
        trainer = find_trainer(Project.from_environment(env))
        assert (trainer.found_by, Path(trainer.command[0])) == (found_by, program)
        shutil.rmtree(program.parent)
        if found_by in env:  # a setting that is wrong is no reason to go on to the next
            with pytest.raises(Failure, match=f"{found_by} is set"):
                find_trainer(Project.from_environment(env))
            del env[found_by]
    with pytest.raises(Failure, match="No mlagents-learn was found"):
        find_trainer(Project.from_environment(env))


@pytest.mark.skipif("MLAGENTS_TEST_CONDA" not in os.environ, reason="MLAGENTS_TEST_CONDA is not set")
def test_a_conda_environment_trains_with_its_activation_scripts_in_effect(real, trainer_prefix):
    prefix = real.root / "envs" / "unity"
    for folder in ("conda-meta", "bin", "etc/conda/activate.d"):
        (prefix / folder).mkdir(parents=True)
    (prefix / "conda-meta/history").touch()
    (prefix / "bin/mlagents-learn").symlink_to(trainer_prefix / "bin/mlagents-learn")
    (prefix / "etc/conda/activate.d/game.sh").write_text("export GAME_SETTING=activated\n")
    conda = {
        "MLAGENTS_CONDA_ENV": "unity",
        "MLAGENTS_CONDA_PATH": os.environ["MLAGENTS_TEST_CONDA"],
        "CONDA_ENVS_PATH": prefix.parent,
    }
    server = real.serve(MLAGENTS_VENV=None, **conda)
    assert real.launch_endless("run", server)["trainer"] == str(prefix / "bin/mlagents-learn")
    seen = real.players()[0].environ()
    assert (seen["GAME_SETTING"], seen["CONDA_PREFIX"]) == ("activated", str(prefix))
    assert server.ok("stop_training", run_id="run")["model_saved"]
