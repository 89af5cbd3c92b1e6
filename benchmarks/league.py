"""Usage: uv run python benchmarks/league.py [GAME ...]

A league against stock self-play, with the same config, steps and seeds. Each final model meets the checkpoints of its
own run, and then the other's final model. It prints the table of docs/self-play.md.
"""

import hashlib
import json
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from learning_runs import located, train_missing
from measuring import scratch_project

import mlagents_mcp
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation.arena import Arena
from mlagents_mcp.evaluation.judging import Judge
from mlagents_mcp.evaluation.matches import Match, Schedule
from mlagents_mcp.evaluation.planning import look_up, make_plan
from mlagents_mcp.host.files import cache_dir
from mlagents_mcp.metrics.estimates import estimate_of
from mlagents_mcp.models.lookup import ModelLookup
from mlagents_mcp.models.request import Playing

STEPS = 80_000
SEEDS = range(1, 6)
GAMES = ("duel", "nim", "race")
MATCHES = 600

_PLUGIN = Path(mlagents_mcp.__file__).parent / "inside/plugin/league"


def job_of(game, config, seed, is_league):
    job = {"switches": ["--game", game], "seed": seed, "steps": 0, "learner": "improved", "config": config}
    code = [path.read_text() for path in sorted(_PLUGIN.glob("*.py"))] if is_league else []
    name = hashlib.sha256(json.dumps([job, code], sort_keys=True).encode()).hexdigest()[:16]
    return located(job | {"league": is_league, "results": str(cache_dir() / "benchmark-leagues" / name)})


def checkpoints(job):
    paths = Path(job["results"]).glob("*/*/*-*.onnx")
    return sorted(map(str, paths), key=lambda path: int(Path(path).stem.rpartition("-")[2]))


def win_rates(project, build, pairs):
    """Plays all the pairs of models in one launch."""
    models = list(dict.fromkeys(model for pair in pairs for model in pair))
    lookup = ModelLookup(project.settings, None)
    plan = make_plan(project.settings, "evaluate", lookup, look_up(lookup, models), Playing(env_path=build))
    with ExitStack() as held:
        arena = Arena(project.settings, plan, Progress(), held)
        scene = arena.scene()
        played = arena.play(scene, [Match(*map(models.index, pair), MATCHES) for pair in pairs], Schedule(1, 1))
    measure = Judge(scene.mains[0].behavior, None, True).measure([game for games in played for game in games])
    return [measure.estimate(games).mean for games in played]


def shown(values):
    low, high = estimate_of(values).interval
    return f"{fmean(values):.2f} ({low:.2f} to {high:.2f})"


def row(game):
    with scratch_project(real_trainer=True) as project:
        build = project.build("--game", game)
        config = project.server.ok("create_config", save_as="made", env_path=build, max_steps=STEPS)["config"]
        for behavior in config["behaviors"].values():  # it goes by the speed, which differs from one try to the next
            behavior["hyperparameters"]["num_epoch"] = 4
        jobs = [[job_of(game, config, seed, is_league) for is_league in (False, True)] for seed in SEEDS]
        train_missing([job for both in jobs for job in both])
        results = []
        for stock, league in (map(checkpoints, both) for both in jobs):
            # The last checkpoint before the final one has nearly the same weights.
            pasts = [[(run[-1], earlier) for earlier in run[:-2]] for run in (stock, league)]
            *rates, head_to_head = win_rates(project, build, [*pasts[0], *pasts[1], (league[-1], stock[-1])])
            results.append((min(rates[: len(pasts[0])]), min(rates[len(pasts[0]) :]), head_to_head))
            print(game, results[-1], file=sys.stderr)
    stock, league, head_to_head = zip(*results, strict=True)
    lead = [ours - theirs for ours, theirs in zip(league, stock, strict=True)]
    return f"| {game} | {fmean(stock):.2f} | {fmean(league):.2f} | {shown(lead)} | {shown(head_to_head)} |"


if __name__ == "__main__":
    print("| Game | Worst win rate, stock | League | The league's lead | League against stock |\n" + "|---" * 5 + "|")
    for name in sys.argv[1:] or GAMES:
        print(row(name), flush=True)
