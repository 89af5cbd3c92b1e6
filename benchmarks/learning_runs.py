"""The tasks of the learning benchmark, and their recorded runs. A run that is missing is trained."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from measuring import scratch_project

from mlagents_mcp.host.executables import in_environment
from mlagents_mcp.host.files import cache_dir
from mlagents_mcp.host.launcher import write_launcher
from mlagents_mcp.trainer import install

STEPS = 150_000
SPEED = 500
SEEDS = (1, 2, 3)
OURS = "ours"
DEFAULTS = "defaults"
EARLIER = "earlier"
SB3 = "stable-baselines3"

_INSIDE = Path(__file__).with_name("inside")
_LEARNER = Path(__file__).parents[1] / "src/mlagents_mcp/inside/plugin/learning"
# The peers do not change with our code, so their curves are kept with it. Delete the file to train them again.
_PEERS = Path(__file__).with_name("learning_peers.json")


class Task(NamedTuple):
    name: str
    switches: str
    is_continuous: bool = False
    reward_scale: float = 1.0
    same_as: str | None = None  # VecNormalize undoes a change of scale, so stable-baselines3 is not run on it again
    is_held_out: bool = False
    has_groups: bool = False


TASKS = (
    Task("CartPole", "--gym CartPole-v1"),
    Task("Pendulum", "--gym Pendulum-v1", True),
    Task("LunarLander", "--gym LunarLander-v3"),
    Task("Hopper", "--gym Hopper-v4", True),
    Task("Acrobot", "--gym Acrobot-v1"),
    Task("Maze (rare reward)", "--game maze"),
    Task("Forage (rays)", "--game forage"),
    Task("Spot (camera)", "--game spot"),
    Task("Rescue (team)", "--game rescue", True, has_groups=True),
    Task("LunarLander, reward × 100", "--gym LunarLander-v3 --reward-scale 100", False, 100, "LunarLander"),
    Task("Pendulum, reward × 0.01", "--gym Pendulum-v1 --reward-scale 0.01", True, 0.01, "Pendulum"),
    Task("CartPole, unscaled", "--gym CartPole-v1 --unscaled", same_as="CartPole"),
    Task("InvertedDoublePendulum", "--gym InvertedDoublePendulum-v4", True, is_held_out=True),
    Task("HalfCheetah", "--gym HalfCheetah-v4", True, is_held_out=True),
)


def _packages_of(program: Path) -> Path:
    asked = [program, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
    return Path(subprocess.check_output(asked, text=True).strip())


@cache
def python() -> Path:
    """An environment that sees the trainer's packages, and has Gymnasium and stable-baselines3 beside them."""
    requirements = _INSIDE / "requirements.txt"
    folder = cache_dir() / "benchmark-environment"
    installed = folder / requirements.name
    if not installed.exists() or installed.read_bytes() != requirements.read_bytes():
        trainers = in_environment(install.install(print), "python")
        subprocess.run([trainers, "-m", "venv", "--clear", folder], check=True)
        program = in_environment(folder, "python")
        (_packages_of(program) / "trainer.pth").write_text(str(_packages_of(trainers)))
        subprocess.run([program, "-m", "pip", "install", "--quiet", "--requirement", requirements], check=True)
        installed.write_bytes(requirements.read_bytes())
    return in_environment(folder, "python")


def located(job: dict[str, Any]) -> dict[str, Any]:
    """Adds where the job's curves are cached. That changes with the job, and with the learner that it uses."""
    code = [path.read_text() for path in sorted(_LEARNER.glob("*.py"))] if job["learner"] == "improved" else []
    name = hashlib.sha256(json.dumps([job, code], sort_keys=True).encode()).hexdigest()[:16]
    return job | {"path": str(cache_dir() / "benchmark-curves" / f"{name}.json")}


def train_missing(jobs: list[dict[str, Any]]) -> None:
    """Trains one on each core, and goes on from where an earlier call was stopped."""
    missing = [job for job in jobs if not Path(job["path"]).exists()]
    if not missing:
        return
    Path(missing[0]["path"]).parent.mkdir(parents=True, exist_ok=True)
    cores = min(len(missing), os.cpu_count() or 1)
    command = [python(), _INSIDE / "worker.py"]

    def work(core: int) -> None:
        lines = "\n".join(map(json.dumps, missing[core::cores]))
        variables = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run([*command, str(core)], input=lines, text=True, env=variables, stdout=sys.stderr, check=True)

    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(work, range(cores)))


@cache
def our_config(task: Task, steps: int) -> dict[str, Any]:
    """What create_config writes when it is given the task as a build of the usual speed."""
    with scratch_project(real_trainer=True) as project:
        switches = [*task.switches.split(), "--speed", str(SPEED)]
        build = write_launcher(project.root / "Game", python(), _INSIDE / "gym_player.py", switches)
        return project.server.ok("create_config", save_as="made.yaml", env_path=build.name, max_steps=steps)["config"]


def peer_config(task: Task, learner: str) -> dict[str, Any]:
    settings = {"trainer_type": "poca" if task.has_groups else "ppo", "max_steps": STEPS}
    if learner == EARLIER:  # what create_config of release 1.1 wrote for this length
        settings["time_horizon"] = 128
        settings["hyperparameters"] = {"learning_rate": 0.001, "batch_size": 128, "buffer_size": 1024}
        units = 256 if "spot" in task.switches else 128
        settings["network_settings"] = {"normalize": task.is_continuous, "hidden_units": units}
    return {"default_settings": settings}


def job_of(task: Task, learner: str, seed: int, steps: int = STEPS) -> dict[str, Any]:
    job = {"switches": task.switches.split(), "seed": seed, "steps": steps}
    if learner == SB3:
        return located(job | {"learner": SB3})
    if learner == OURS:
        return located(job | {"learner": "improved", "config": our_config(task, steps)})
    return located(job | {"learner": "stock", "config": peer_config(task, learner)})


def episodes_of(job: dict[str, Any]) -> list[list[float]]:
    return json.loads(Path(job["path"]).read_text())["episodes"]


def record(tasks: list[Task], seeds: tuple[int, ...]) -> dict[tuple[str, str], list[list[list[float]]]]:
    """Returns the runs by task and learner. Each lists its bins as `Line.curve` does."""
    peers = json.loads(_PEERS.read_text()) if _PEERS.exists() else {}
    missing = {
        f"{task.name}/{learner}/{seed}": job_of(task, learner, seed)
        for task in tasks
        for learner in (DEFAULTS, EARLIER, SB3)
        for seed in (SEEDS[:1] if learner == EARLIER else SEEDS)
        if f"{task.name}/{learner}/{seed}" not in peers and not (learner == SB3 and (task.same_as or task.has_groups))
    }
    ours = {f"{task.name}/{OURS}/{seed}": job_of(task, OURS, seed) for seed in seeds for task in tasks}
    train_missing([*ours.values(), *missing.values()])
    if missing:
        peers |= {key: episodes_of(job) for key, job in missing.items()}
        lines = (f"{json.dumps(key)}: {json.dumps(peers[key], separators=(',', ':'))}" for key in sorted(peers))
        _PEERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    runs: dict[tuple[str, str], list[list[list[float]]]] = {}
    for key, bins in (peers | {key: episodes_of(job) for key, job in ours.items()}).items():
        name, learner, _ = key.split("/")
        runs.setdefault((name, learner), []).append(bins)
    return runs
