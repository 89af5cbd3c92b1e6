"""Usage: uv run python benchmarks/teaching.py

What helps where reward is rare: the configs of create_config with a curriculum, with demonstrations, and with
curiosity added. It prints the table of docs/explaining.md.
"""

import copy
import sys
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from learning_runs import SEEDS, SPEED, episodes_of, located, python, train_missing
from measuring import scratch_project

from mlagents_mcp.host.files import cache_dir
from mlagents_mcp.host.launcher import write_launcher
from support.unity import write_corridor_demonstration

CORRIDOR = "--game corridor"
GAMES = {
    "Corridor": (CORRIDOR, 300_000),
    "Maze": ("--game maze", 150_000),
    "MountainCar": ("--gym MountainCar-v0", 150_000),
}
SIGNALS = {"curiosity": {"strength": 0.02}, "rnd": {"strength": 0.01}}  # as in Unity's Pyramids example


def created(switches, steps, **asked):
    with scratch_project(real_trainer=True) as project:
        player = Path(__file__).with_name("inside") / "gym_player.py"
        build = write_launcher(project.root / "Game", python(), player, [*switches.split(), "--speed", str(SPEED)])
        return project.server.ok("create_config", save_as="made", env_path=build.name, max_steps=steps, **asked)[
            "config"
        ]


def configs(switches, steps):
    """Yields each kind of help, with its config and its seeds."""
    if switches == CORRIDOR:
        yield "curriculum", created(switches, steps, curriculum={"path_len": {"from": 3, "to": 30}}), SEEDS
        write_corridor_demonstration(demonstration := cache_dir() / "benchmark-curves" / "corridor.demo")
        yield "demonstrations", created(switches, steps, demonstrations=str(demonstration)), SEEDS
    plain = created(switches, steps)
    yield "nothing", plain, SEEDS[:1]
    for name, settings in SIGNALS.items():
        config = copy.deepcopy(plain)
        for behavior in config["behaviors"].values():
            behavior["reward_signals"][name] = settings
        yield name, config, SEEDS[:1]


def mean_return(bins):
    return sum(total for _, _, total, _ in bins) / max(1, sum(episodes for _, episodes, _, _ in bins))


def main(names):
    jobs = {
        (name, kind): [
            located(
                {"switches": GAMES[name][0].split(), "seed": seed, "steps": 0, "learner": "improved", "config": config}
            )
            for seed in seeds
        ]
        for name in names
        for kind, config, seeds in configs(*GAMES[name])
    }
    train_missing([job for own in jobs.values() for job in own])
    print("| Game | Help | Mean return over the run | In its last tenth, for each seed |\n|---|---|---|---|")
    for (name, kind), own in jobs.items():
        curves = list(map(episodes_of, own))
        last = ", ".join(f"{mean_return(bins[-len(bins) // 10 :]):.2f}" for bins in curves)
        whole = fmean(mean_return([part]) for bins in curves for part in bins if part[1])
        print(f"| {name} | {kind} | {whole:.2f} | {last} |")


if __name__ == "__main__":
    main(sys.argv[1:] or list(GAMES))
