"""The plugin inside the real trainer, behind wrappers that hide its console."""

import hashlib
import shlex
import sys
from pathlib import Path

import pytest

from mlagents_mcp.host.executables import in_environment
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
