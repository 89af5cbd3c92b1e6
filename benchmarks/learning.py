"""Usage: uv run python benchmarks/learning.py [--quick]

Prints the tables of docs/learning.md, and draws docs/learning.png. With --quick it trains one seed of three tasks.
"""

import sys
from pathlib import Path
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from learning_runs import (
    DEFAULTS,
    EARLIER,
    OURS,
    SB3,
    SEEDS,
    SPEED,
    STEPS,
    TASKS,
    episodes_of,
    job_of,
    record,
    train_missing,
)

_QUICK = ("Pendulum", "LunarLander", "Maze (rare reward)")
_LONG_STEPS = 1_000_000
_FINAL_STEPS = 20_000  # long enough for every agent to end an episode in it
_RECENT_STEPS = 10_000
_LEVEL = 0.95  # of the peer's gain over its first episodes
_LABELS = {OURS: "mlagents-mcp", SB3: "stable-baselines3", DEFAULTS: "ML-Agents defaults"}


def score(bins, step=STEPS, window=_FINAL_STEPS):
    """The mean return of the episodes that ended in the window before the step, or NaN."""
    inside = [(count, total) for end, count, total, _ in bins if step - window < end <= step]
    episodes = sum(count for count, _ in inside)
    return sum(total for _, total in inside) / episodes if episodes else np.nan


def curve(runs):
    """The mean over the seeds, at each bin's end. Where no episode has ended lately, the last value stands."""
    steps = [end for end, *_ in runs[0] if end <= STEPS]
    values = np.array([[score(bins, step, _RECENT_STEPS) for step in steps] for bins in runs])
    for index in range(1, len(steps)):
        values[:, index] = np.where(np.isnan(values[:, index]), values[:, index - 1], values[:, index])
    return np.array(steps), values.mean(axis=0)


def final(runs):
    return fmean(map(score, runs))


def cost(runs, goal):
    """The steps until the curve first reaches the goal, and the seconds for them in a game of the usual speed."""
    steps, values = curve(runs)
    index = next((index for index, value in enumerate(values) if value >= goal), len(steps) - 1)
    return steps[index], steps[index] / SPEED + fmean(bins[index][3] for bins in runs)


def in_own_units(runs, tasks):
    """Undoes each task's reward scale, and gives a rescaled task the peer's runs of the plain one."""
    found = {}
    for task in tasks:
        for learner in (OURS, SB3, DEFAULTS, EARLIER):
            scaled = runs.get((task.name, learner), [])
            found[task.name, learner] = [
                [[end, count, total / task.reward_scale, seconds] for end, count, total, seconds in bins]
                for bins in scaled
            ]
        if task.same_as:
            found[task.name, SB3] = runs[task.same_as, SB3]
    return found


def number(value):
    return f"{value:,.0f}" if abs(value) >= 20 else f"{value:.2f}"


def row(task, runs):
    """Returns the table's line, and our gain as a share of stable-baselines3's."""
    ours, peer, defaults, earlier = (runs[task.name, learner] for learner in (OURS, SB3, DEFAULTS, EARLIER))
    first = next(value for value in curve(defaults)[1] if not np.isnan(value))
    share = (final(ours) - first) / (final(peer) - first) if peer else None
    seeds = sorted(map(score, ours))
    cells = [f"{task.name} (held out)" if task.is_held_out else task.name, number(final(defaults))]
    cells.append(number(final(peer)) if peer else "no teams")
    cells.append(
        f"{number(final(ours))} ({number(seeds[0])} to {number(seeds[-1])})" if seeds[1:] else number(seeds[0])
    )
    cells.append("" if share is None else "yes" if share >= _LEVEL else "**no**")
    # The best that the peer's curve has reached, so that a peer which has got worse again is not the easier to beat.
    goal = np.nanmax(curve(defaults)[1])
    cells.append(f"{cost(ours, goal)[0] / cost(defaults, goal)[0]:.2f}")
    goal = min(final(ours), final(earlier))
    cells.append(f"{cost(ours, goal)[1] / cost(earlier, goal)[1]:.2f}")
    cells.append(f"{cost(ours, np.inf)[1] / cost(peer, np.inf)[1]:.2f}" if peer else "")
    cells.append(", ".join(str(len(own)) for own in (defaults, peer, ours)))
    return f"| {' | '.join(cells)} |", share


def draw(tasks, runs):
    figure = Figure(figsize=(12, 7), layout="constrained")
    plain = [task for task in tasks if not task.same_as]
    for place, task in enumerate(plain, 1):
        axes = figure.add_subplot(3, 4, place)
        for (learner, label), color in zip(_LABELS.items(), ("C0", "C1", "C7"), strict=True):
            if runs[task.name, learner]:
                steps, values = curve(runs[task.name, learner])
                axes.plot(steps / 1000, values, label=label, color=color)
        axes.set_title(f"{task.name} (held out)" if task.is_held_out else task.name, fontsize=10)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel("Thousands of game steps", fontsize=10)
    figure.supylabel("Mean return", fontsize=10)
    figure.savefig(Path(__file__).parents[1] / "docs/learning.png", dpi=90)


def report(tasks, runs):
    print(
        "| Task | Defaults | stable-baselines3 | Ours (worst to best seed) | Level | Steps to the defaults' best | "
        "Time to the earlier config's return | Time for all steps, against stable-baselines3 | Seeds |\n"
        + "|---" * 9
        + "|"
    )
    lines, shares = zip(*(row(task, runs) for task in tasks), strict=True)
    print(*lines, sep="\n")
    for is_held_out, which in ((False, "other"), (True, "held-out")):
        kept = [
            share
            for task, share in zip(tasks, shares, strict=True)
            if share and task.is_held_out == is_held_out and not task.same_as
        ]
        if kept:
            print(f"Our gain on the {which} tasks is {fmean(kept):.2f} times that of stable-baselines3.")


def main(is_quick):
    tasks = [task for task in TASKS if not is_quick or task.name in _QUICK]
    runs = in_own_units(record(tasks, SEEDS[:1] if is_quick else SEEDS), tasks)
    report(tasks, runs)
    if not is_quick:
        draw(tasks, runs)
        long = job_of(next(task for task in TASKS if task.name == "Hopper"), OURS, SEEDS[0], _LONG_STEPS)
        train_missing([long])
        for step in (_LONG_STEPS // 3, _LONG_STEPS):
            print(f"Hopper, in a run of {_LONG_STEPS:,} steps, at {step:,}: {number(score(episodes_of(long), step))}")


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["--quick"]):
        sys.exit(__doc__)
    main(bool(sys.argv[1:]))
