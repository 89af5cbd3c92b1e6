"""The plugin inside the real trainer, behind wrappers that hide its console."""

import hashlib
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from mlagents_mcp.host.executables import in_environment
from mlagents_mcp.inside.plugin import loopback
from mlagents_mcp.project.journal import Journal
from mlagents_mcp.trainer.weights import read_weights
from support.workspace import FOR_EVER, codes, snapshot, until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the wrappers are shell scripts")

SILENT = '{learn} "$@" > /dev/null 2>&1'
WITHOUT_PLUGIN = f"unset PYTHONPATH; {SILENT}"
CONDA_TORCH_THAT_CANNOT_EXPORT = """
import sys

if "mlagents-learn" in " ".join(getattr(sys, "orig_argv", ())):
    import torch

    def export(*args, **kwargs):
        raise ValueError("Unsupported ONNX opset version")

    torch.__version__, torch.version.cuda, torch.onnx.export = "2.5.1", "12.1", export
"""
# It adds 1 to each reward, and passes by position what the trainer passes by name.
USERS_PLUGIN = """
from mlagents.trainers.agent_processor import AgentProcessor
from mlagents.trainers.model_saver.torch_model_saver import TorchModelSaver


def writers(options):
    process = AgentProcessor._process_step
    AgentProcessor._process_step = lambda self, step, *more: process(self, step._replace(reward=step.reward + 1), *more)
    TorchModelSaver.initialize_or_load = lambda self, policy=None: self._load_model(self.initialize_path, policy, True)
    return []
"""


def behind(project, prefix, script):
    learn = shlex.quote(str(in_environment(prefix, "mlagents-learn")))
    return project.serve(MLAGENTS_LEARN=shlex.join(["sh", "-c", script.format(learn=learn), "sh"]))


def journal(project, event):
    return Journal(project.results / "first/.mlagents-mcp/events.jsonl").entries(event)


@pytest.mark.parametrize("script", [SILENT, WITHOUT_PLUGIN], ids=["with the plugin", "from files alone"])
def test_a_resume_behind_a_silent_wrapper_keeps_what_it_trained(trained, trainer_prefix, script):
    weights = Path(trained.ask("export_model", run_id="first")["init_path"])
    step, digest = read_weights(weights).step, hashlib.sha256(weights.read_bytes()).hexdigest()
    behind(trained, trainer_prefix, script).ok("resume_training", run_id="first", extra_steps=3000, wait_timeout=600)
    assert trained.finish("first")["completed"] and trained.log("first").count("Resuming") == 0
    exported = trained.ask("export_model", run_id="first")
    assert exported["final_step"] >= step + 3000
    assert (
        journal(trained, "checkpoint")[-1]["sha256"]["onnx"]
        == hashlib.sha256(Path(exported["final_model"]).read_bytes()).hexdigest()
    )
    seen = trained.status("first")["by_behavior"]["Seeker"]
    if script == SILENT:
        assert seen["loaded_weights"] == {"path": str(weights), "sha256": digest, "step": step}
        assert ([one["shape"] for one in seen["observations"]], seen["actions"]) == (
            [[4]],
            {"continuous": 2, "discrete": []},
        )
    else:
        assert "observations" not in seen


@pytest.mark.parametrize("script", [SILENT, WITHOUT_PLUGIN], ids=["with the plugin", "from files alone"])
def test_a_silent_resume_into_a_changed_game_is_undone(trained, trainer_prefix, script):
    run = trained.results / "first"
    before = {name: digest for name, digest in snapshot(run).items() if name.startswith("Seeker")}
    changed = trained.build("--observations=6", name="Changed")
    behind(trained, trainer_prefix, script)("resume_training", run_id="first", extra_steps=3000, env_path=changed)
    ended = trained.finish("first")
    assert ended["status"] == "failed" and "shape_mismatch" in codes(ended, "error")
    assert {name: digest for name, digest in snapshot(run).items() if name.startswith("Seeker")} == before


def test_after_a_power_cut_behind_a_pipe_a_prune_keeps_the_newest_weights(trained, trainer_prefix):
    step = trained.ask("export_model", run_id="first")["final_step"]
    server = behind(trained, trainer_prefix, '{learn} "$@" 2>&1 | tail -n 1000')
    server.ok(
        "resume_training",
        run_id="first",
        overrides=FOR_EVER | {"behaviors.Seeker.checkpoint_interval": 500},
        wait_timeout=600,
    )
    until(lambda: journal(trained, "checkpoint")[-1]["step"] > step + 1000)
    trained.power_cut()
    newest = read_weights(Path(trained.ask("export_model", run_id="first")["init_path"])).step
    shown, before = trained.ask("prune_runs", run_ids=["first"])["files"], snapshot(trained.root)
    trained.ask("prune_runs", run_ids=["first"], dry_run=False)
    assert {str(trained.root / name) for name in before.keys() - snapshot(trained.root).keys()} == set(shown) != set()
    assert read_weights(Path(trained.ask("export_model", run_id="first")["init_path"])).step == newest > step


def test_a_plugin_that_cannot_write_costs_the_run_nothing(real, trainer_prefix):
    server = behind(real, trainer_prefix, 'MLAGENTS_MCP_ATTEMPT=99 exec {learn} "$@"')
    ended = real.train("first", server=server)
    assert not codes(ended) and "mlagents-mcp could not report" in real.log("first")
    assert journal(real, "checkpoint")[-1]["attempt"] == 1


def test_a_repair_keeps_a_cuda_torch_whose_version_does_not_name_cuda(real):
    (real.root / "sitecustomize.py").write_text(CONDA_TORCH_THAT_CANNOT_EXPORT)
    real.launch("run", real.serve(PYTHONPATH=str(real.root)), config_path=real.config(max_steps=300))
    (finding,) = (one for one in real.finish("run")["findings"] if one["severity"] == "error")
    assert finding["code"] == "export_broken" and "torch==2.5.1+cu118" in finding["fix"]


def listening(project):
    connections = (found for process in project.processes() for found in process.net_connections())
    return {found.laddr.ip.removeprefix("::ffff:") for found in connections if found.status == psutil.CONN_LISTEN}


def test_the_trainer_listens_on_loopback_and_a_callback_gets_its_parameter(real):
    config = real.config(top={"environment_parameters": {"gravity": 3.0}})
    real.launch_endless("run", config_path=config, env_path=real.build("--stats"))
    assert {"127.0.0.1"} <= listening(real) <= {"127.0.0.1", "::1"}
    assert real.ask("get_metrics", run_id="run", metric_keys=["Gravity"])["metrics"]["Gravity"][-1]["value"] == 3


@pytest.mark.parametrize(("setting", "addresses"), [("", ["[::1]:7", "127.0.0.1:7"]), ("all", ["[::]:7"])])
def test_a_setting_opens_the_port_to_other_machines(monkeypatch, setting, addresses):
    asked = []
    grpc = SimpleNamespace(server=lambda: SimpleNamespace(add_insecure_port=asked.append))
    monkeypatch.setitem(sys.modules, "grpc", grpc)
    monkeypatch.setenv("MLAGENTS_LISTEN", setting)
    loopback.apply()
    grpc.server().add_insecure_port("[::]:7")
    assert asked == addresses


def test_what_a_users_own_plugin_changes_stays_in_effect(trained):
    site = trained.root / "site"
    (site / "own-1.0.dist-info").mkdir(parents=True)
    (site / "own-1.0.dist-info/METADATA").write_text("Name: own\nVersion: 1.0\n")
    (site / "own-1.0.dist-info/entry_points.txt").write_text("[mlagents.stats_writer]\nown = own:writers\n")
    (site / "own.py").write_text(USERS_PLUGIN)
    server = trained.serve(PYTHONPATH=str(site))
    ended = trained.train("run", server=server, config_path=trained.config(max_steps=1000), init_from="first")
    assert ended["final_reward"] > 4 and "experiences" in trained.status("run")["speedups"]["skipped"]
