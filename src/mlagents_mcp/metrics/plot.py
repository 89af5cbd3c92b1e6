"""Draws curves as a PNG: one panel for each metric, one colour for each run or group of seeds."""

import io
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.metrics.fonts import families, fit_label, width
from mlagents_mcp.metrics.series import LESSON_PREFIX, Curves
from mlagents_mcp.metrics.smoothing import band, smoothed

MAX_PANELS = 12

_WIDTH_INCHES, _DPI = 11, 100
_COLOURS = (
    "#0072b2",
    "#e66100",
    "#009e73",
    "#cc3377",
    "#7b52ab",
    "#c9a400",
    "#56b4e9",
    "#8c564b",
    "#444444",
    "#88bb33",
)
_DASHES = ("-", "--", ":")
_LEGEND_RUNS = len(_COLOURS) * len(_DASHES)
_LEGEND_LETTERS = 130
# With more runs than this, raw curves and marks hide more than they show.
_DETAILED_RUNS = 8
_RESUME, _LESSON, _BAND = "resumed", "lesson changed", "range of seeds"
_MARKERS = {_RESUME: "D", _LESSON: "^"}
_SIGNS = {_RESUME: "◇", _LESSON: "▲", _BAND: "▒"}
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "grid.color": "#ebebeb",
    "axes.axisbelow": True,
    "legend.frameon": False,
    "text.parse_math": False,
}
# These greys can be read on a light page and on a dark one.
_ON_ANY_PAGE = {
    **dict.fromkeys(("xtick.color", "ytick.color", "axes.labelcolor"), "#7b828c"),
    "axes.spines.left": False,
    "grid.color": "#888888",
    "grid.alpha": 0.2,
    "ytick.major.size": 0,
    "font.size": 11,
}
_PANEL_INCHES, _PANEL_DPI = (5, 2.9), 180

# Matplotlib's settings and fonts are shared by the whole process.
_drawing = threading.Lock()


class _Entry(NamedTuple):
    """A run, or a group of seeds."""

    label: str
    runs: list[Curves]
    style: dict[str, Any]


class Panels(NamedTuple):
    """A picture for each metric, and what a page needs to write their legend."""

    images: dict[str, bytes]
    colours: dict[str, str]  # by label
    symbols: list[str]


@contextmanager
def drawing() -> Iterator[None]:
    with _drawing, matplotlib.style.context(["default", _STYLE | {"font.family": families()}]):
        yield


def render(
    curves: Mapping[str, Curves],
    metric_keys: Sequence[str],
    groups: Mapping[str, Sequence[str]] | None,
    smoothing: float,
    title: str,
) -> bytes:
    """Returns the PNG. `curves` is keyed by label, `groups` lists labels, and runs in no group are drawn alone."""
    if not 1 <= len(metric_keys) <= MAX_PANELS:
        message = f"A plot holds 1 to {MAX_PANELS} metrics, and {len(metric_keys)} were asked for."
        raise Failure("invalid_argument", message, "Change metric_keys, or make several plots.")
    with drawing():
        image = io.BytesIO()
        _figure(_entries(curves, groups or {}), metric_keys, smoothing, title).savefig(image, format="png")
    return image.getvalue()


def render_panels(lines: Mapping[str, Sequence[Curves]], metric_keys: Sequence[str], smoothing: float) -> Panels:
    """Draws up to ten runs or groups of seeds as small, transparent PNGs, which hold none of the user's text."""
    entries = [
        _Entry(label, list(runs), {"color": _COLOURS[place]}) for place, (label, runs) in enumerate(lines.items())
    ]
    images, shown = {}, set[str]()
    with _drawing, matplotlib.style.context(["default", _STYLE | _ON_ANY_PAGE]):
        for key in metric_keys:
            figure = Figure(_PANEL_INCHES, _PANEL_DPI, layout="constrained")
            axes = figure.add_subplot(xlabel="step")
            for entry in entries:
                shown.update(_draw(axes, entry, key, smoothing, detailed=len(entries) <= _DETAILED_RUNS))
            if axes.has_data():
                _mark_steps(axes)
                figure.savefig(image := io.BytesIO(), format="png", transparent=True, metadata={"Software": None})
                images[key] = image.getvalue()
    symbols = [f"{sign} {kind}" for kind, sign in _SIGNS.items() if kind in shown]
    return Panels(images, {entry.label: entry.style["color"] for entry in entries}, symbols)


def _mark_steps(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 2.5, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _entries(curves: Mapping[str, Curves], groups: Mapping[str, Sequence[str]]) -> list[_Entry]:
    named = []
    for name, labels in groups.items():
        if runs := [run for label, run in curves.items() if label in labels]:
            named.append((f"{name} (n={len(runs)})", runs))
    named += [(label, [run]) for label, run in curves.items() if not any(label in ids for ids in groups.values())]
    entries = []
    for place, (label, runs) in enumerate(named):
        dash, colour = divmod(place, len(_COLOURS))
        style = {"color": _COLOURS[colour], "linestyle": _DASHES[dash]} if place < _LEGEND_RUNS else {}
        entries.append(_Entry(label, runs, style or {"color": "#cccccc", "zorder": 1}))
    return entries


def _figure(entries: Sequence[_Entry], metric_keys: Sequence[str], smoothing: float, title: str) -> Figure:
    columns = 1 if len(metric_keys) <= 3 else 2
    rows = math.ceil(len(metric_keys) / columns)
    figure = Figure(dpi=_DPI, layout="constrained")
    panels: list[Axes] = []
    shown: set[str] = set()
    for place, key in enumerate(metric_keys):
        axes = figure.add_subplot(rows, columns, place + 1, sharex=panels[0] if panels else None)
        panels.append(axes)
        axes.set_title(fit_label(key, 100 // columns))
        for entry in entries:
            shown.update(_draw(axes, entry, key, smoothing, detailed=len(entries) <= _DETAILED_RUNS))
        if not axes.has_data():
            axes.text(0.5, 0.5, "no values to draw", transform=axes.transAxes, ha="center", color="#666666")
            axes.set_yticks([])
        if place >= len(metric_keys) - columns:
            axes.set_xlabel(f"step (smoothing {smoothing:g})" if smoothing else "step", color="#666666")
    _mark_steps(panels[0])
    figure.suptitle(fit_label(title, 80), fontsize=13)
    legend_rows = _add_legend(figure, entries, shown)
    figure.set_size_inches(_WIDTH_INCHES, max(4.6, 2.6 * rows + 0.6) + 0.24 * legend_rows)
    return figure


def _draw(axes: Axes, entry: _Entry, key: str, smoothing: float, detailed: bool) -> Iterator[str]:
    """Draws one entry on a panel, and yields the name of each symbol that the legend must explain."""
    style, colour = entry.style, entry.style["color"]
    if key.startswith(LESSON_PREFIX):
        style, smoothing = style | {"drawstyle": "steps-post"}, 0
        axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    found = ((run, smoothed(run.scalars[key], smoothing)) for run in entry.runs if key in run.scalars)
    lines = [(run, line) for run, line in found if line]
    seeds = band([line for _, line in lines]) if len(lines) > 1 else None
    if seeds:
        axes.fill_between(seeds.steps, seeds.low, seeds.high, color=colour, alpha=0.16, linewidth=0)
        axes.plot(seeds.steps, seeds.mean, linewidth=2, **entry.style)
        yield _BAND
    for run, line in lines:
        heights = line.smooth
        if seeds:
            # After the shortest seed ends, each seed is drawn alone. Before that, its markers sit on the mean.
            alone = line.steps >= seeds.steps[-1]
            axes.plot(line.steps[alone], line.smooth[alone], linewidth=0.8, alpha=0.6, **style)
            heights = np.where(line.steps > seeds.steps[-1], heights, np.interp(line.steps, seeds.steps, seeds.mean))
        else:
            if detailed and smoothing:
                axes.plot(line.steps, line.raw, color=colour, linewidth=0.8, alpha=0.28, zorder=1.5)
            marker = "o" if len(line.steps) == 1 else ""
            axes.plot(line.steps, line.smooth, marker=marker, linewidth=1.7 if detailed else 1.2, **style)
        for kind, steps in ((_RESUME, _resumes(run)), (_LESSON, _lesson_changes(run))) if detailed else ():
            if inside := [step for step in steps if line.steps[0] <= step <= line.steps[-1]]:
                axes.plot(inside, np.interp(inside, line.steps, heights), zorder=3, **_marker(kind, colour))
                yield kind


def _marker(kind: str, colour: str) -> dict[str, Any]:
    face, edge = ("white", colour) if kind == _RESUME else (colour, "black")
    return {"linestyle": "", "marker": _MARKERS[kind], "markersize": 7, "mfc": face, "mec": edge}


def _resumes(run: Curves) -> list[int]:
    """Returns the steps at which a launch that still has points took over from an earlier one."""
    starts: list[int] = []
    for launch in run.launches:
        if launch.first_step is not None:
            starts = [*(step for step in starts if step < launch.first_step), launch.first_step]
    return starts[1:]


def _lesson_changes(run: Curves) -> list[int]:
    return [
        step
        for tag, series in run.scalars.items()
        if tag.startswith(LESSON_PREFIX)
        for step, (before, after) in zip(series.steps[1:], pairwise(series.values), strict=True)
        if abs(after - before) > 0
    ]


def _add_legend(figure: Figure, entries: Sequence[_Entry], shown: set[str]) -> int:
    """Adds the legend, and returns how many rows it takes."""
    keys: list[tuple[Artist, str]] = [
        (Line2D([], [], linewidth=2, **entry.style), fit_label(entry.label, 56)) for entry in entries[:_LEGEND_RUNS]
    ]
    if rest := entries[_LEGEND_RUNS:]:
        keys.append((Line2D([], [], **rest[0].style), f"{len(rest)} more"))
    if _BAND in shown:
        keys.append((Patch(color="#666666", alpha=0.2, linewidth=0), _BAND))
    keys += [(Line2D([], [], **_marker(kind, "#666666")), kind) for kind in _MARKERS if kind in shown]
    if not keys:
        return 0
    columns = max(1, _LEGEND_LETTERS // (max(width(label) for _, label in keys) + 9))
    legend = figure.legend([key for key, _ in keys], ["-"] * len(keys), loc="outside lower center", ncols=columns)
    # Set afterwards, because older releases drop labels that begin with an underscore.
    for text, (_, label) in zip(legend.get_texts(), keys, strict=True):
        text.set_text(label)
    return math.ceil(len(keys) / columns)
