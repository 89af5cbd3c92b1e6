import os
import shutil
import socket
import sys
from pathlib import Path

import pytest
import yaml

from mlagents_mcp.errors import Failure
from mlagents_mcp.host.executables import in_environment
from mlagents_mcp.host.launcher import write_launcher
from mlagents_mcp.project import Project
from mlagents_mcp.runs.launch import warm_start
from mlagents_mcp.trainer import install
from mlagents_mcp.trainer.config.settings import behavior_settings
from mlagents_mcp.trainer.config.values import merge
from mlagents_mcp.trainer.locate import find_trainer
from support.runs import write_run
from support.workspace import FAKE_TRAINER, codes, snapshot

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX system")


def spoil(project, fault):
    """The arguments of a launch with that fault."""
    run = project.results / "run"
    if fault == "tabs":
        (project.root / "config/tabs.yaml").write_text("behaviors:\n\tSeeker: {}\n")
    return {
        "config": {"config_path": "absent.yaml"},
        "tabs": {"config_path": "tabs.yaml"},
        "option": {"overrides": {"behaviors.Seeker.max_stepz": 5}},
        "nameless": {"overrides": {"learning_rate": 0.1}},
        "build": {"env_path": "builds/Absent"},
        "onnx": {"overrides": {"behaviors.Seeker.init_path": str(run / "Seeker.onnx")}},
        "weights": {"init_from": "results/run/Seeker/absent.pt"},
        "network": {"init_from": "run", "overrides": {"behaviors.Seeker.network_settings.num_layers": 3}},
        "step": {"init_from": {"run_id": "run", "checkpoint": 7}},
        "editors": {"env_path": None, "num_envs": 2},
    }[fault]


@pytest.mark.parametrize(
    ("fault", "code", "advice"),
    [
        ("config", "config_not_found", "available_configs"),
        ("tabs", "config_invalid", "spaces"),
        ("option", "config_invalid", "max_steps"),
        ("nameless", "config_invalid", "behaviors.Seeker.hyperparameters.learning_rate"),
        ("build", "build_missing", "env_path"),
        ("onnx", "init_invalid", "results/run/Seeker/checkpoint.pt"),
        ("weights", "init_invalid", "results/run/Seeker/checkpoint.pt"),
        ("network", "shape_mismatch", "num_layers: 2"),
        ("step", "init_invalid", "3000"),
        ("editors", "config_invalid", "env_path"),
    ],
)
def test_a_refused_launch_changes_nothing(project, fault, code, advice):
    write_run(project.results / "run")
    job = project.job("run") | spoil(project, fault)
    before = snapshot(project.root)
    reply = project.ask("force_training", **job)
    assert reply["code"] == code and advice in reply["fix"]
    assert snapshot(project.root) == before and not project.processes()


def test_a_taken_port_is_refused_with_its_holder(project):
    write_run(project.results / "run")
    job = project.job("run")
    before = snapshot(project.root)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reply = project.ask("force_training", **job, base_port=listener.getsockname()[1])
    assert reply["code"] == "port_in_use" and snapshot(project.root) == before
    assert sys.platform == "win32" or f"pid {os.getpid()}" in reply["error"]


def test_a_finding_can_be_ignored(project):
    job = project.job("run", overrides={"behaviors.Seeker.a_forks_option": 1}, ignore=["config_invalid"])
    assert "config_invalid" in codes(project.server.ok("force_training", **job), "error")
    assert project.finish("run")["completed"]


def test_an_argument_left_out_is_as_the_config_says_and_stale_switches_are_dropped(project):
    top = {
        "env_settings": {"env_path": project.build(), "num_envs": 2, "seed": 7},
        "engine_settings": {"time_scale": 3, "no_graphics": True},
        "checkpoint_settings": {"run_id": "other", "resume": True, "force": True},
    }
    config = project.config(top=top)
    before = (project.root / "config" / config).read_bytes()
    launched = project.server.ok("force_training", config_path=f"config/{config}", run_id="run", no_graphics=False)
    game = project.attempt("run").settings.game
    assert (launched["seed"], game.num_envs, game.time_scale, game.no_graphics) == (7, 2, 3, False)
    assert project.finish("run")["completed"] and os.listdir(project.results) == ["run"]
    assert "checkpoint_settings" not in yaml.safe_load((project.results / "run/configuration.yaml").read_text())
    assert (project.root / "config" / config).read_bytes() == before


def test_restoring_refuses_a_live_run_and_archives_what_it_displaces(project):
    before = snapshot(write_run(project.results / "run"))
    archived = project.launch_endless("run")["archived"]
    assert project.server("restore_archived", archive_id=archived)["code"] == "run_is_live"
    final = Path(project.server.ok("stop_training", run_id="run")["models"][0]).read_bytes()
    displaced = project.server.ok("restore_archived", archive_id=archived)["archived"]
    assert snapshot(project.results / "run") == before
    project.server.ok("restore_archived", archive_id=displaced)
    assert (project.results / "run/Seeker.onnx").read_bytes() == final


def test_a_resume_with_the_edited_config_uses_it_and_says_what_differs(project):
    project.train("run", overrides={"behaviors.Seeker.time_horizon": 7})
    project.config(max_steps=3000)
    resumed = project.server.ok("resume_training", run_id="run", config_path="seeker.yaml")
    assert resumed["config_differences"] == {"behaviors.Seeker.max_steps": {"before": 2000, "now": 3000}}
    assert project.finish("run")["final_step"] == 3000
    saved = yaml.safe_load((project.results / "run/configuration.yaml").read_text())
    assert saved["behaviors"]["Seeker"]["time_horizon"] == 7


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
        "install-trainer": environment_at(install.installed_prefix()),
    }
    (tmp_path / "conda/envs/unity/conda-meta").mkdir()
    monkeypatch.setattr(install, "is_installed", places["install-trainer"].exists)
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


def test_the_root_falls_back_to_the_clients_project_and_then_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Project.from_environment({}).results == tmp_path / "results"
    claude = {"CLAUDE_PROJECT_DIR": str(tmp_path / "game")}
    assert Project.from_environment(claude).root == tmp_path / "game"
    assert Project.from_environment(claude | {"MLAGENTS_PROJECT_ROOT": "~"}).root == Path.home().resolve()


@posix
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("Game.x86_64", b"MZ\0\0", "a Windows program"),
        ("Game.x86_64", b"#!/bin/sh\n", "execute permission"),
        ("Game.exe", b"MZ\0\0", "not a build for"),
        ("v[1]/Game.x86_64", b"#!/bin/sh\n", "mangles"),
        ("my.apps/Game.x86_64", b"#!/bin/sh\n", "mangles"),
    ],
)
@pytest.mark.skipif(sys.platform == "darwin", reason="these are Linux builds")
def test_a_build_that_cannot_start_is_refused_with_the_cause(project, name, content, cause):
    (project.root / name).parent.mkdir(exist_ok=True)
    (project.root / name).write_bytes(content)
    reply = project.ask("force_training", **project.job("run", env_path=name))
    assert reply["code"] == "build_unrunnable" and cause in reply["error"]


def test_game_settings_that_were_edited_or_overridden_apply_to_a_resume(project):
    project.train("run", num_areas=3)
    project.config(max_steps=2500, top={"env_settings": {"num_envs": 2}})
    project.server.ok(
        "resume_training", run_id="run", config_path="seeker.yaml", overrides={"engine_settings.time_scale": 3}
    )
    game = project.attempt("run").settings.game
    assert (game.num_envs, game.time_scale, game.num_areas) == (2, 3, 3)


def test_a_stop_condition_on_a_metric_that_never_comes_is_pointed_out(project):
    (finding,) = project.train("run", stop_when={"metric": "Cumulative Reward", "at_least": 0})["findings"]
    assert finding["code"] == "config_suspect" and "Did you mean 'Environment/Cumulative Reward'" in finding["fix"]


@pytest.mark.parametrize(
    ("config", "init_from", "expected"),
    [
        ({"checkpoint_settings": {"initialize_from": "old"}}, None, {"A": "A", "B": "B", "other": None}),
        ({}, "old", {"A": "A", "B": "B", "other": None}),
        (
            {"behaviors": {"A": {"init_path": None}}, "default_settings": {"init_path": "results/old/B/checkpoint.pt"}},
            None,
            {"A": None, "B": "B"},
        ),
    ],
)
def test_behaviors_that_only_default_settings_cover_get_their_weights(project, config, init_from, expected):
    for behavior in "AB":
        write_run(project.results / "old", behavior=behavior)
    config = merge({"default_settings": {"network_settings": {"hidden_units": 32}}}, config)
    sources, findings = warm_start.choose(project.settings, init_from, config)
    written = warm_start.with_init_paths(config, {name: source.path for name, source in sources.items()})
    paths = {name: behavior_settings(written, name)["init_path"] for name in expected}
    assert {name: path and Path(path).parent.name for name, path in paths.items()} == expected and not findings
