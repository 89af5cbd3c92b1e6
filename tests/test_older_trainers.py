"""The real mlagents 0.30 and 0.29."""

import re
import shlex
import subprocess

import pytest

from mlagents_mcp.host.executables import in_environment
from mlagents_mcp.unity.signature import read_signature
from support.builds import player_command
from support.unity import write_agent_prefab, write_manifest
from support.workspace import codes

only_0_30 = pytest.mark.parametrize("older_prefix", ["0.30.0"], indirect=True)


def test_a_game_with_a_camera_is_trained_stopped_resumed_evaluated_and_deployed(older, older_prefix):
    write_agent_prefab(older.root / "Assets/Seeker.prefab", "Seeker", camera=(20, 20))
    write_manifest(older.root, "2.0.1")
    build = older.build("--camera", "--channels-last", "--package-version", "2.0.1")
    config = older.config(checkpoint_interval=500, top={"env_settings": {"timeout_wait": 300}})
    setup = older.server.ok("check_setup", config_path=config, env_path=build, no_graphics=False, probe=True)
    assert setup["ok"] and "version_mismatch" not in codes(setup, "info", "warning"), setup
    assert older_prefix.name.endswith(setup["versions"]["mlagents"])

    older.launch_endless("run", config_path=config)
    assert older.server.ok("stop_training", run_id="run")["model_saved"]
    stopped_at = older.ask("export_model", run_id="run")["final_step"]
    assert older.server.ok("evaluate_model", run_id="run", episodes=5)["episodes"] == 5

    overrides = {"behaviors.Seeker.max_steps": stopped_at + 500}
    older.server.ok("resume_training", run_id="run", overrides=overrides, wait_timeout=600)
    assert older.finish("run")["completed"]
    assert "timeout_wait: 300" in (older.results / "run/.mlagents-mcp/attempt-2/config.yaml").read_text()
    reported = older.status("run")["by_behavior"]["Seeker"]  # only the plugin knows these
    assert reported["loaded_weights"]["step"] == stopped_at
    assert [one["shape"] for one in reported["observations"]] == [[20, 20, 3], [4]]

    for model in (older.results / "run").rglob("*.onnx"):
        model.unlink()
    older.server.ok("deploy_model", run_id="run", destination="Assets/Seeker.onnx")
    assert read_signature(older.root / "Assets/Seeker.onnx").observations == ((3, 20, 20), (4,))


@pytest.mark.xdist_group("editor")
def test_one_process_waits_for_play_for_as_long_as_it_is_told(older):
    older.launch("editor", env_path=None, overrides={"behaviors.Seeker.max_steps": 500})
    env = older.attempt("editor").process.find().environ()
    assert (env["MLAGENTS_MCP_TIMEOUT"], env["GRPC_ENABLE_FORK_SUPPORT"]) == ("600", "0")
    older.spawn(*player_command(older.python))
    assert older.finish("editor")["completed"]


@only_0_30
def test_the_plugin_sets_the_time_out_in_workers_that_start_afresh_as_on_windows(older):
    # It shows what the connection was given, which would otherwise take a minute to see.
    (older.root / "sitecustomize.py").write_text(
        "import multiprocessing\n"
        "from mlagents_envs.rpc_communicator import RpcCommunicator\n"
        "multiprocessing.set_start_method('spawn', force=True)\n"
        "create = RpcCommunicator.create_server\n"
        "RpcCommunicator.create_server = lambda self: print('Waits', self.timeout_wait) or create(self)\n"
    )
    overrides = {"env_settings.timeout_wait": 432, "behaviors.Seeker.max_steps": 500}
    older.train("run", server=older.serve(PYTHONPATH=older.root), overrides=overrides)
    assert "Waits 432" in older.log("run")
    # That patch is a user's change to the trainer, so the one speed-up that relies on the same code is left out.
    skipped = older.status("run")["speedups"]["skipped"]
    assert skipped.keys() == {"handover"} and "RpcCommunicator" in skipped["handover"]


@only_0_30
def test_the_advised_command_mends_a_protobuf_that_is_too_new(older):
    # Packages in this environment hide those of the trainer, which is left as it is.
    overlay = older.root / "overlay"
    subprocess.run([older.python, "-m", "venv", "--system-site-packages", "--without-pip", overlay], check=True)
    python = in_environment(overlay, "python")
    server = older.serve(MLAGENTS_LEARN=f'"{python}" -m mlagents.trainers.learn')
    build = older.build()
    subprocess.run([python, "-m", "pip", "install", "protobuf==4.25.3"], check=True)
    refusal = server("force_training", **older.job("run"))
    assert refusal["code"] == "trainer_broken"
    subprocess.run([python, "-m", *shlex.split(re.search(r"run: (pip .*?)\. ", refusal["fix"])[1])], check=True)
    assert server.ok("check_setup", env_path=build)["ok"]
