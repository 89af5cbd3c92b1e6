"""Usage: uv run python benchmarks/explaining.py [--untrained] [GAME ...]

Whether explain_model names the mistake of each faulty game, and leaves the healthy ones alone. Each game is played at
random, and then by a model that the product has trained on it. It prints the table of docs/explaining.md.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from learning_runs import python
from measuring import scratch_project

from mlagents_mcp.host.launcher import write_launcher
from support.builds import make_small_game
from support.workspace import codes

STEPS = 40_000
MISTAKES = {
    "NeverEnds": "no_episodes",
    "WrongTag": "reward_sparse",
    "corridor": "reward_sparse",
    "CostlyMoves": "no_better_than_random",
    "AlreadyBalanced": "no_better_than_random",
    "CostlyTime": "quitting_pays",
    "PaidTooLate": "reward_after_end",
    "PaidForLiving": "reward_farmed",
    "PaidForBeingNear": "reward_farmed",
    "track": "reward_farmed",
    "WrongSign": "goal_diverges",
    "StartsInTheGoal": "reward_pinned",
    "NothingObserved": "observation_constant",
    "TargetLeftOut": "observation_constant",
    "ObservedOnce": "observation_constant",
    "BlankCamera": "observation_constant",
    "WorldCoordinates": "observation_scale",
    "Flapper": "observation_constant",
    "Gunner": "reward_sparse",
    "Driver": "quitting_pays",
}
SMALL = ["Roller", "Shaped", "Tutorial", "OnlyTimeCosts", "SlowDecisions", "Balancer", "OnlyFallingCosts", "OneGuess"]
BUNDLED = ["seeker", "race", "harvest", "rescue", "nim", "maze", "forage", "spot"]
GYMNASIUM = ["CartPole-v1", "Pendulum-v1", "LunarLander-v3", "Acrobot-v1", "Hopper-v4", "HalfCheetah-v4"]
# These were written without sight of the rules.
UNSEEN = ["Flapper", "Gunner", "Driver", "Catcher", "Burglar"]


def build_of(project, game):
    if game in UNSEEN:
        return make_small_game(project, game, "unseen.py")
    if game in GYMNASIUM:
        player = Path(__file__).with_name("inside") / "gym_player.py"
        return write_launcher(project.root / "Game", python(), player, ["--gym", game]).name
    return project.build("--game", game) if game.islower() else make_small_game(project, game)


def warnings_of(game, trains):
    with scratch_project(real_trainer=True) as project:
        build = build_of(project, game)
        began = time.monotonic()
        before = codes(project.server.ok("explain_model", model="random", env_path=build))
        seconds = time.monotonic() - began
        if not trains or (game in MISTAKES and MISTAKES[game] in before):
            return before, None, seconds
        made = project.server.ok("create_config", save_as="made.yaml", env_path=build, max_steps=STEPS)
        project.server.ok("force_training", run_id="run", seed=1, **made["launch"])
        project.server.ok("wait_for_completion", run_id="run", timeout=1200)
        explained = project.server.ok("explain_model", model="run")
        print(game, explained["summary"], file=sys.stderr)
        return before | codes(made), codes(explained), seconds


def main(arguments):
    games = [name for name in arguments if name != "--untrained"] or list(
        dict.fromkeys([*MISTAKES, *SMALL, *BUNDLED, *GYMNASIUM, *UNSEEN])
    )
    if set(games) & set(GYMNASIUM):
        python()
    print("| Game | Mistake | Warnings at random | With a model | Right | Seconds at random |\n" + "|---" * 6 + "|")
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda game: warnings_of(game, "--untrained" not in arguments), games)
        for game, (before, after, seconds) in zip(games, results, strict=True):
            warned = before | (after or set())
            is_right = MISTAKES[game] in warned if game in MISTAKES else not warned
            cells = [game, MISTAKES.get(game, ""), ", ".join(sorted(before))]
            cells += ["not trained" if after is None else ", ".join(sorted(after)), "yes" if is_right else "**no**"]
            print(f"| {' | '.join(cells)} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
