"""The real trainer with and without the speed-ups."""

import subprocess
import zipfile

import pytest
import yaml

from mlagents_mcp.inside.plugin.speedups import EXACT
from mlagents_mcp.metrics.series import REWARD
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.values import merge
from mlagents_mcp.trainer.plugin import most_threads, plugin_variables
from support.workspace import free_port

ON_POLICY = {"batch_size": 64, "buffer_size": 256}
TRAINERS = {
    "ppo": ON_POLICY,
    "poca": ON_POLICY,
    "sac": {"batch_size": 32, "buffer_size": 400, "steps_per_update": 40},  # so small that it is cut back
}
MEMORY = {"network_settings": {"memory": {"memory_size": 16, "sequence_length": 8}}}
CURIOSITY = {"reward_signals": {"extrinsic": {}, "curiosity": {"strength": 0.1}}}
SELF_PLAY = {"self_play": {"save_steps": 200, "team_change": 300, "swap_steps": 100}}
GAMES = {
    "continuous, in groups": ("--groups --vanish-after 900", {"network_settings": {"normalize": True}}),
    "discrete, with memory": ("--discrete --groups", MEMORY),
    "hybrid, with a camera and curiosity": ("--hybrid --camera --stats", CURIOSITY),
    "self-play": ("--discrete --groups --teams 2", SELF_PLAY),
}
PATCH = """
import sys

if "mlagents-learn" in " ".join(getattr(sys, "orig_argv", ())):
    from mlagents.trainers.agent_processor import AgentManager, AgentProcessor

    def shaped(*args):
        return AgentProcessor._process_step(*args)

    AgentManager._process_step = shaped
"""
# The one thing that we change in a user's own run: SAC saves and loads its entropy coefficient.
KEEPING_ENTROPY = (
    "from mlagents.trainers import learn; from mlagents.trainers.sac.optimizer_torch import TorchSACOptimizer as sac; "
    "stock = sac.get_modules; sac.get_modules = lambda self: {**stock(self), 'entropy': self._log_ent_coef}"
)
# The trainer goes through sets of names, whose order differs between two stock runs unless this is fixed.
REPEATABLE = {"PYTHONHASHSEED": "0"}


def write_config(project, steps, changes):
    """One behavior for each trainer, so that one launch tests them all."""
    usual = {"max_steps": steps, "summary_freq": 200, "time_horizon": 12, "network_settings": {"hidden_units": 16}}
    behaviors = {
        name: merge(usual | {"trainer_type": name, "hyperparameters": given}, changes)
        for name, given in TRAINERS.items()
    }
    (project.root / "all.yaml").write_text(yaml.safe_dump({"behaviors": behaviors}))


def train_by_hand(project, build, *flags):
    # The stock trainer would choose its own number of threads, whatever the environment asks for.
    threads = project.env["OMP_NUM_THREADS"]
    start = f"{KEEPING_ENTROPY}; import torch; torch.set_num_threads({threads}); learn.main()"
    given = ["all.yaml", "--run-id=stock", "--seed=1", f"--env={build}", f"--base-port={free_port()}", *flags]
    stock = project.spawn(project.python, "-c", start, *given, env=project.env | REPEATABLE, stderr=subprocess.PIPE)
    complaints = stock.communicate(timeout=600)[1]
    assert stock.returncode == 0, complaints


def outcome(project, run_id):
    """Every tensor of the last checkpoint, with the optimizers', and every point of every curve."""
    run, found = Run.named(project.settings, run_id), {}
    for name in TRAINERS:
        with zipfile.ZipFile(run.files.resume_weights(name)) as file:
            # An old torch names each by its address in memory.
            found[name] = sorted(hash(file.read(one)) for one in file.namelist() if "/data/" in one)
        curves = run.curves(name).scalars
        assert {REWARD, "Losses/Policy Loss"} <= curves.keys()
        found |= {(name, key): list(map(repr, series.values)) for key, series in curves.items()}
    return found


def compare(project, switches, changes, *, resume=False, threads=1):
    project.env |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    build = project.build(*switches.split(), "--agents=6", *(f"--behavior={name}" for name in TRAINERS))
    server = project.serve(**REPEATABLE)
    write_config(project, 700, changes)
    project.launch("ours", server, config_path="all.yaml", env_path=build)
    train_by_hand(project, build)
    assert project.finish("ours", server)["completed"]
    if resume:
        write_config(project, 1300, changes)
        server.ok("resume_training", run_id="ours", config_path="all.yaml", wait_timeout=600)
        train_by_hand(project, build, "--resume")
        assert project.finish("ours", server)["completed"]
    used = project.status("ours")["speedups"]
    assert {*used["applied"], "allocator"} == set(EXACT) and used["threads"] == threads
    assert outcome(project, "ours") == outcome(project, "stock")


@pytest.mark.parametrize("game", GAMES)
def test_the_weights_and_curves_are_those_of_the_stock_trainer(real, game):
    compare(real, *GAMES[game], resume="memory" in game, threads=2 if "camera" in game else 1)


def test_so_they_are_before_1_0(older):
    compare(older, "--hybrid --groups", merge(MEMORY, CURIOSITY))


def test_off_changes_nothing_and_a_resume_can_turn_batching_on(real):
    server = real.serve(MLAGENTS_SPEEDUPS="off", OMP_NUM_THREADS=None, MKL_NUM_THREADS=None)
    config = real.config(max_steps=500, **MEMORY)
    launched = real.launch("run", server, config_path=config, env_path=real.build("--hybrid", "--stats"), num_envs=3)
    assert (launched["speedups"]["applied"], launched["speedups"]["skipped"]) == ([], {})
    real.finish("run")
    server.ok("resume_training", run_id="run", extra_steps=2000, speedups="batched", wait_timeout=600)
    assert real.finish("run")["completed"] and "batching" in real.status("run")["speedups"]["applied"]
    assert set(Run.named(real.settings, "run").curves("Seeker").scalars["Forbidden"].values) == {0}


@pytest.mark.parametrize(
    ("cores", "players", "other_runs", "threads"),
    [(2, 1, 0, 2), (2, 4, 0, 1), (16, 8, 0, 4), (8, 1, 3, 2), (2, 1, 9, 1)],
)
def test_threads_suit_the_players_and_the_other_runs(cores, players, other_runs, threads):
    assert most_threads(cores, players, other_runs) == threads


def test_idle_threads_sleep_early_unless_the_user_has_said_otherwise():
    ours = plugin_variables({"GOMP_SPINCOUNT": "7"}, speedups="exact")
    assert ours["GOMP_SPINCOUNT"] == "7" and ours["OPENBLAS_THREAD_TIMEOUT"]
    assert "OPENBLAS_THREAD_TIMEOUT" not in plugin_variables({}, speedups="off")


@pytest.mark.core
def test_a_speed_up_is_skipped_where_the_user_has_patched_what_it_replaces(real):
    (real.root / "patch").mkdir()
    (real.root / "patch/sitecustomize.py").write_text(PATCH)
    server = real.serve(PYTHONPATH=str(real.root / "patch"))
    real.launch("run", server, config_path=real.config(max_steps=300))
    assert real.finish("run")["completed"]
    skipped = real.status("run")["speedups"]["skipped"]
    assert skipped.keys() - {"allocator"} == {"experiences"} and "AgentManager" in skipped["experiences"]
    assert "`experiences` was skipped" in real.command("status", "run").stdout
