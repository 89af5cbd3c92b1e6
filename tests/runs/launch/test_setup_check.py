import json
import os
import subprocess
import sys

import pytest

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.environment import check_package
from mlagents_mcp.runs.launch import setup_check
from mlagents_mcp.runs.launch.preflight import Preflight
from mlagents_mcp.trainer import install
from mlagents_mcp.trainer.locate import Trainer
from mlagents_mcp.unity.package import Package
from support.unity import (
    AGENT_CAMERA,
    AGENT_OBJECT,
    CAMERA_SENSOR,
    component,
    write_agent_prefab,
    write_demonstration,
    write_manifest,
)
from support.workspace import codes


def test_a_sound_setup_passes_and_the_probe_reports_the_real_game(real):
    build = real.build("--discrete", "--observations", 6)
    reply = real.server.ok("check_setup", config_path=real.config(), env_path=build, probe=True)
    assert reply["ok"] and not codes(reply) - {"resources_low"}
    assert (reply["versions"]["mlagents"], reply["versions"]["build_communication_api"]) == ("1.1.0", "1.5.0")
    (behavior,) = reply["behaviors"]
    assert (behavior["name"], behavior["observations"], behavior["discrete_branches"]) == ("Seeker", [[6]], [3, 3])
    assert not real.processes() and not real.results.exists()


def test_the_probe_finds_what_only_the_build_knows(real):
    write_demonstration(real.root / "old.demo", ((9,),), 2, ())
    config = real.config(behavioral_cloning={"demo_path": "old.demo"})
    build = real.build("--behavior", "Seeker", "--behavior", "Hider", "--camera")
    reply = real.server.ok(
        "check_setup", config_path=config, env_path=build, probe=True, no_graphics=True, torch_device="cuda:7"
    )
    assert codes(reply, "error") == {"behavior_mismatch", "demo_invalid", "device_unavailable"}
    assert "blind_cameras" in codes(reply, "warning") and not reply["ok"]


def test_an_old_unity_package_is_held_against_the_trainer(real):
    (real.root / "Assets").mkdir()
    write_manifest(real.root, "0.15.1")
    reply = real.server.ok("check_setup", env_path=real.build())
    assert "version_mismatch" in codes(reply) and reply["versions"]["unity_package"] == "0.15.1"


def test_the_examination_is_kept_until_the_environment_changes(real):
    extra = real.root / "extra"
    extra.mkdir()
    server, build = real.serve(PYTHONPATH=extra), real.build()

    def examined():
        progress = []
        server("check_setup", progress, env_path=build)
        return bool(progress)

    assert [examined(), examined()] == [True, False]
    (extra / "new_package.py").touch()
    os.utime(extra, (1, 1))
    assert examined()


def test_a_card_that_torch_cannot_use_refuses_a_launch_and_cpu_hides_it(real):
    # This torch has no CUDA, so once it claims a card it fails to compute on it, as one that is too old does.
    (real.root / "sitecustomize.py").write_text(
        "import os, sys\n"
        "if 'probe.py' in ' '.join(sys.orig_argv):\n"
        "    import torch\n"
        "    torch.cuda.is_available = lambda: os.environ.get('CUDA_VISIBLE_DEVICES') != '-1'\n"
        "    torch.set_default_device = lambda device: None\n"
        "    torch.cuda.get_device_name = lambda number: 'RTX 5070'\n"
        "    torch.cuda.get_device_capability = lambda number: (12, 0)\n"
    )
    server = real.serve(PYTHONPATH=real.root, CUDA_VISIBLE_DEVICES=None)
    refusal = server("force_training", **real.job("run"))
    assert refusal["code"] == "device_unavailable" and "RTX 5070" in refusal["error"] and "+cu128" in refusal["fix"]
    real.launch_endless("run", server, torch_device="cpu")
    assert real.attempt("run").process.find().environ()["CUDA_VISIBLE_DEVICES"] == "-1"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_a_build_that_would_draw_without_a_display_is_warned_of(real):
    build = real.build()
    (real.root / "builds/UnityPlayer.so").touch()
    server = real.serve(DISPLAY=None, WAYLAND_DISPLAY=None)
    assert "build_unrunnable" in codes(server.ok("check_setup", env_path=build), "warning")
    assert "build_unrunnable" not in codes(server.ok("check_setup", env_path=build, no_graphics=True))


@pytest.mark.skipif(sys.platform != "linux", reason="the build is a shell script")
@pytest.mark.parametrize(("display", "headless"), [(":99", False), (None, True)])
def test_the_probe_lets_the_build_draw_if_it_can(real, display, headless):
    build = real.root / "Game.x86_64"
    build.write_text('#!/bin/sh\necho "$@" > arguments.txt\nexit 1\n')
    build.chmod(0o755)
    config = real.config(top={"env_settings": {"timeout_wait": 10}})
    server = real.serve(DISPLAY=display, WAYLAND_DISPLAY=None)
    assert not server.ok("check_setup", config_path=config, env_path=build.name, probe=True)["ok"]
    assert ("-nographics" in (real.root / "arguments.txt").read_text()) == headless


@pytest.mark.parametrize(
    ("package", "image", "fits"),
    [("2.0.1", (20, 30, 3), True), ("3.0.0", (20, 30, 3), False), ("3.0.0", (3, 20, 30), True)],
)
def test_a_recorded_image_is_expected_as_the_package_lays_it_out(project, package, image, fits):
    write_agent_prefab(project.root / "Assets/Seeker.prefab", "Seeker", camera=(30, 20))
    write_manifest(project.root, package)
    write_demonstration(project.root / "play.demo", (image, (4,)), 2, ())
    config = project.config(behavioral_cloning={"demo_path": "play.demo"})
    assert (
        "demo_invalid" not in codes(project.ask("check_setup", config_path=config, env_path=project.build()))
    ) == fits


@pytest.mark.parametrize(
    ("package", "compression", "is_scrambled"),
    [("3.0.0", 0, True), ("4.0.0", 0, True), ("4.0.1", 0, False), ("2.0.1", 0, False), ("3.0.0", 1, False)],
)
def test_a_package_that_scrambles_uncompressed_images_is_warned_of(project, package, compression, is_scrambled):
    write_manifest(project.root, package)
    fields = {"m_SensorName": "Eye", "m_Width": 20, "m_Height": 20, "m_Grayscale": 0, "m_Compression": compression}
    camera = component(AGENT_CAMERA, AGENT_OBJECT, CAMERA_SENSOR, **fields)
    write_agent_prefab(project.root / "Assets/Seeker.prefab", "Seeker", extra=camera)
    findings = project.ask("check_setup", config_path=project.config())["findings"]
    assert any("Eye" in finding["evidence"] and "PNG" in finding["fix"] for finding in findings) == is_scrambled


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_a_display_that_the_client_did_not_pass_on_is_found():
    ask = "from mlagents_mcp.host import machine; machine.inherit_display(); print(machine.os.environ['DISPLAY'])"
    client = ["sh", "-c", 'env -u DISPLAY -u WAYLAND_DISPLAY "$@"; exit', "sh", sys.executable, "-c", ask]
    assert subprocess.check_output(client, env=os.environ | {"DISPLAY": ":77"}, text=True) == ":77\n"


def test_a_package_that_cannot_run_the_trainers_models_is_warned_of():
    package = Package("1.0.8", "1.0.8", "1.0.0", channels_first=False)
    (finding,) = check_package(package, {"mlagents": "0.30.0"}, editor=True, visual=False)
    assert "cannot run the models" in finding.message
    assert not list(check_package(package, {"mlagents": "0.16.1"}, editor=True, visual=False))


def test_the_memory_that_a_build_has_taken_is_what_is_expected_of_it(project):
    project.train("run")
    planned, path = {"env_path": project.job("run")["env_path"]}, project.results / "run/.mlagents-mcp/run.json"
    record = json.loads(path.read_text(encoding="utf-8"))
    record["attempts"][0]["outcome"]["peak_memory"] = 5000 * 2**30
    path.write_text(json.dumps(record), encoding="utf-8")
    assert any("has taken 5000.0 GB" in one["evidence"] for one in project.ask("check_setup", **planned)["findings"])


def test_a_client_can_install_the_trainer_that_suits_the_project(project, monkeypatch):
    asked = []
    monkeypatch.setattr(install, "install", lambda _, release, cuda, root: asked.append((release.version, cuda, root)))
    (project.root / "Assets").mkdir()
    (project.root / "Packages").mkdir()
    (project.root / "Packages/manifest.json").write_text('{"dependencies": {"com.unity.ml-agents": "2.0.1"}}')
    project.ask("check_setup")
    project.ask("check_setup", install_trainer=True)
    assert asked == [("0.30.0", False, project.root)]


def test_a_client_is_told_when_installing_has_changed_nothing(project, monkeypatch):
    prefix = project.root / "installed"
    monkeypatch.setattr(install, "install", lambda *_: prefix)
    note = project.ask("check_setup", install_trainer=True)["note"]
    assert f"installed in {prefix}, but another" in note and "MLAGENTS_VENV" in note

    broken = Finding("trainer_broken", "error", "It cannot run.", "", "Install it.")
    monkeypatch.setattr(setup_check, "find_trainer", lambda _: Trainer((str(prefix / "learn"),), "install-trainer"))
    assert "note" not in project.ask("check_setup", install_trainer=True)
    monkeypatch.setattr(Preflight, "trainer", lambda checks, *_: checks.findings.append(broken))
    assert f"delete {prefix}" in project.ask("check_setup", install_trainer=True)["note"]
