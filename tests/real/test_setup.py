import os
import urllib.request
from pathlib import Path

import pytest

from support.client import reply_of
from support.unity import write_demonstration, write_manifest
from support.workspace import codes, until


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


def test_telemetry_comes_from_the_runs_own_players(real):
    real.launch_endless("run", env_path=real.build("--metrics-port", 0))
    (player,) = real.server.ok("get_telemetry", run_id="run")["players"]
    assert player["metrics"]["pid"] == player["pid"] and player["metrics"]["steps"] > 0 and player["memory_mb"] > 1


def test_two_servers_start_one_tensorboard(trained):
    calls = [trained.serve().begin("tensorboard", action="start") for _ in range(2)]
    (url,) = {reply_of("tensorboard", call.result(300))["url"] for call in calls}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def runs():
        with opener.open(f"{url}data/runs", timeout=10) as response:
            return response.read()

    assert url.startswith("http://127.0.0.1:") and str(Path("first/Seeker")).encode() in until(
        lambda: runs().strip(b"[] \n")
    )
    assert sum("tensorboard.main" in one.cmdline() for one in trained.processes("tensorboard")) == 1
    assert trained.server.ok("cleanup_processes")["total_found"] == 0
    assert trained.server.ok("tensorboard", action="stop") == {"running": False, "url": None}
    assert not trained.processes()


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
