import os
import socket
import sys

import pytest

from mlagents_mcp.host import machine
from support.runs import write_run
from support.workspace import codes, snapshot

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


def test_a_launch_is_refused_when_the_disk_is_nearly_full(project):
    server = project.serve(MLAGENTS_MIN_DISK_MB=2 * machine.disk_free(project.root) / 2**20)
    reply = server("force_training", **project.job("run"))
    assert reply["code"] == "resources_low" and "prune_runs" in reply["fix"] and not project.results.exists()


@pytest.mark.parametrize(
    ("module", "text", "code", "advice"),
    [
        (
            "pkg_resources",
            "raise ModuleNotFoundError(\"No module named 'pkg_resources'\")",
            "trainer_broken",
            "setuptools",
        ),
        ("onnx", "raise ImportError('gone')", "export_broken", "onnx=="),
    ],
)
def test_a_broken_environment_refuses_the_launch(real, module, text, code, advice):
    shadow = real.root / "shadow"
    shadow.mkdir()
    (shadow / f"{module}.py").write_text(f"import sys\nif 'probe.py' in sys.argv[0]:\n    {text}\n")
    reply = real.serve(PYTHONPATH=shadow)("force_training", **real.job("run"))
    assert reply["code"] == code and advice in reply["fix"] and not real.results.exists()
