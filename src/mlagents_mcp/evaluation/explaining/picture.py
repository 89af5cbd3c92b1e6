"""Draws an explanation: reward over an episode, where it comes from, endings, actions, and what a camera saw."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from mlagents_mcp.evaluation.explaining.describing import by_ending
from mlagents_mcp.evaluation.explaining.playing import Recorded
from mlagents_mcp.evaluation.records import Explanation
from mlagents_mcp.metrics.fonts import fit_label
from mlagents_mcp.metrics.plot import drawing
from mlagents_mcp.metrics.recording import ActionUse, Recording, Trace

_BLUE, _ORANGE, _GREEN, _RED, _GREY = "#0072b2", "#e66100", "#009e73", "#cc3377", "#777777"
_ENDINGS = {
    "bonus": ("ends with a reward", _GREEN),
    "penalty": ("ends with a penalty", _RED),
    "usual": ("ends with neither", _BLUE),
    "timed_out": ("runs out of time", _GREY),
}
_MOST_LINES = 30
_MOST_ACTIONS = 12
_MOST_FOLLOWED = 4
_MOST_IMAGES = 8
_MOST_BARS = 8
_POINTS = 400


def _so_far(trace: Trace) -> Any:
    return np.concatenate([[0], trace.values.cumsum()])


def _line(axes: Axes, values: Any, **style: Any) -> None:
    steps = np.unique(np.linspace(0, len(values) - 1, _POINTS).astype(int))
    axes.plot(steps, values[steps], **style)


def _mean_so_far(traces: Sequence[Trace]) -> Any:
    """An episode that has ended keeps its total."""
    rewards = np.zeros(1 + max(map(len, traces)))
    for trace in traces:
        rewards[1 : 1 + len(trace)] += trace.values
    return rewards.cumsum() / len(traces)


def _reward(axes: Axes, recorded: Recorded) -> None:
    subject = recorded.subject
    traces = subject.traces or [trace for trace in subject.recording.traces if len(trace)]
    for trace in traces[:_MOST_LINES]:
        _line(axes, _so_far(trace), color=_BLUE, alpha=0.15, linewidth=0.8)
    if traces:
        ranked = sorted(traces, key=lambda trace: trace.total)
        _line(axes, _so_far(ranked[-1]), color=_GREEN, label="best", marker="o", markevery=[-1], markersize=4)
        _line(axes, _so_far(ranked[0]), color=_RED, label="worst", marker="o", markevery=[-1], markersize=4)
        _line(axes, _mean_so_far(traces), color=_BLUE, linewidth=2.5, label="mean")
    for (name, played), dashes in zip(recorded.baselines.items(), ("--", ":"), strict=True):
        if played is not subject and played.traces:
            _line(axes, _mean_so_far(played.traces), color="black", linestyle=dashes, label=name)
    axes.set(title="Reward so far in an episode", xlabel="decision")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    if traces:
        axes.legend(ncols=5, fontsize=9, loc="upper center", bbox_to_anchor=(0.5, -0.2), columnspacing=1)


def _sources(axes: Axes, reward: dict[str, Any]) -> None:
    sizes = {
        row["size"] if isinstance(row["size"], str) else f"{row['size']:+g}, {row['times']:.3g} times": row["sum"]
        for row in reward.get("sizes", ())
    }
    bars = list((reward.get("parts") or sizes).items())[:_MOST_BARS]
    values = [value for _, value in bars]
    drawn = axes.barh(range(len(bars)), values, 0.6, color=[_GREEN if value > 0 else _RED for value in values])
    axes.bar_label(drawn, [f"{value:+.3g}" for value in values], padding=3, fontsize=9)
    axes.set_yticks(range(len(bars)), [fit_label(name, 24) for name, _ in bars])
    axes.axvline(0, color=_GREY, linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(x=0.2)
    axes.set(title="Where the reward comes from", xlabel="sum in an episode", ylim=(max(3, len(bars)) - 0.5, -0.5))
    if not bars:
        _say(axes, "No reward was given" if reward else "No episode ended")


def _say(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", color=_GREY, backgroundcolor="white")


def _endings(axes: Axes, traces: Sequence[Trace]) -> None:
    axes.set(title="How episodes end", xlabel="length in decisions", ylabel="episodes")
    if not traces:
        _say(axes, "No episode ended")
        return
    groups = by_ending(traces)
    longest = max(map(len, traces))
    width = -(-longest // 30)
    axes.hist(
        [list(map(len, own)) for own in groups.values()],
        list(np.arange(0.5, longest + width, width)),
        stacked=True,
        color=[_ENDINGS[name][1] for name in groups],
        label=[f"{_ENDINGS[name][0]} ({len(own) / len(traces):.0%})" for name, own in groups.items()],
    )
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.set_ylim(top=axes.get_ylim()[1] * (1.05 + 0.15 * len(groups)))  # Leaves room for the legend.
    axes.legend(fontsize=9, loc="upper right")


def _actions(axes: Axes, actions: Sequence[ActionUse]) -> None:
    """Each action has a row, in which its values lie from left to right."""
    shown = actions[:_MOST_ACTIONS]
    for row, use in enumerate(shown):
        count = len(use.shares)
        places = (np.arange(count) + 0.5) / count * 2.1 - 1.05
        heights = 0.6 * use.shares / max(use.shares.max(), 1e-9)
        colour = _BLUE if use.is_continuous else _ORANGE
        bars = axes.bar(places, -heights, 1.8 / count, bottom=row + 0.45, color=colour)
        if not use.is_continuous and count <= _MOST_BARS and len(shown) <= 6:
            for choice, bar in enumerate(bars):
                label = f"{choice}: {use.shares[choice]:.0%}"
                axes.text(bar.get_center()[0], row + 0.43 - heights[choice], label, ha="center", va="bottom", size=9)
    axes.set_yticks(np.arange(len(shown)) + 0.2, [use.name for use in shown])
    axes.set_xticks([-1, -0.5, 0, 0.5, 1] if any(use.is_continuous for use in shown) else [])
    axes.grid(False)
    some = f" (the first {len(shown)} of {len(actions)})" if len(shown) < len(actions) else ""
    axes.set(title=f"How often each action takes each value{some}", ylim=(max(1, len(shown)) - 0.45, -0.5))


def _followed(axes: Axes, recording: Recording) -> None:
    rows = np.array(recording.followed_actions)
    for number, use in enumerate(recording.actions[:_MOST_FOLLOWED]):
        values = rows[:, number] if use.is_continuous else 2 * rows[:, number] / max(1, len(use.shares) - 1) - 1
        steps = np.append(values, values[-1]) * 0.35 - number
        axes.step(range(len(steps)), steps, where="post", color=_BLUE if use.is_continuous else _ORANGE, linewidth=1.2)
    names = [use.name for use in recording.actions[:_MOST_FOLLOWED]]
    axes.set_yticks(-np.arange(len(names)), names)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.set(title="Actions in one episode, from lowest to highest", xlabel="decision", ylim=(0.5 - len(names), 0.5))


def _camera(figure: SubFigure, recording: Recording) -> None:
    name = next(sensor.name for sensor in recording.sensors if sensor.is_image)
    figure.suptitle(f"What {fit_label(name, 60)} saw in that episode", x=0.01, ha="left", fontsize=11)
    images = recording.followed_images
    chosen = np.unique(np.linspace(0, len(images) - 1, _MOST_IMAGES).round().astype(int))
    for place, index in enumerate(chosen):
        step, image = images[index]
        axes = figure.add_subplot(1, _MOST_IMAGES, place + 1)
        # A stacked camera has its newest picture last, and a grid has a channel for each tag.
        channels = image[-3:] if len(image) % 3 == 0 else image[-1:] if len(image) < 3 else image.max(0, keepdims=True)
        axes.imshow(np.repeat(channels, 3 // len(channels), 0).transpose(1, 2, 0).clip(0, 1), interpolation="nearest")
        axes.set_title(f"decision {step + 1}", fontsize=9)
        axes.axis("off")


def draw(recorded: Recorded, found: Explanation) -> bytes:
    model = recorded.subject.lineup.model
    recording = recorded.subject.recording
    heights = [
        6.2,
        *[1.7] * bool(recording.followed_actions and recording.actions),
        *[1.8] * bool(recording.followed_images),
    ]
    with drawing():
        figure = Figure((11, sum(heights)), 100, layout="constrained")
        figure.suptitle(fit_label(f"{model.behavior}: {model.source.label}, {found.episodes} episodes", 100))
        parts = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]
        panels = parts[0].subplots(2, 2)
        _reward(panels[0, 0], recorded)
        _sources(panels[0, 1], found.reward)
        _endings(panels[1, 0], recorded.subject.traces)
        _actions(panels[1, 1], recording.actions)
        if recording.followed_actions and recording.actions:
            _followed(parts[1].subplots(), recording)
        if recording.followed_images:
            _camera(parts[-1], recording)
        image = io.BytesIO()
        figure.savefig(image, format="png", metadata={"Software": None})
    return image.getvalue()
