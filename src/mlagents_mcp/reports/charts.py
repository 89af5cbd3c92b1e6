"""Which curves go on the same axes."""

from collections.abc import Mapping, Sequence

from mlagents_mcp.metrics.goal import means_success
from mlagents_mcp.metrics.score import Score, lessons
from mlagents_mcp.metrics.series import ELO, ENTROPY, EPISODE_LENGTH, LESSON_PREFIX
from mlagents_mcp.reports.content import Chart, Omissions, RunEntry, Trained

MOST_LINES = 8

_MOST_CHARTS, _MOST_PANELS = 6, 4
_ELSEWHERE = "plot_metrics draws any run."


def plays_itself(one: Trained) -> bool:
    return ELO in one.curves.scalars or any(key.startswith("self_play.") for key in one.settings)


def comparable_groups(entries: Sequence[RunEntry]) -> list[list[Trained]]:
    """Groups by behavior, score and curriculum. A self-play run stands alone, because it has its own opponents."""
    groups: dict[object, list[Trained]] = {}
    for one in (one for entry in entries for one in entry.behaviors if one.metric in one.curves.scalars):
        kind = (one.name, one.goal, frozenset(lessons(one.curves)), plays_itself(one) and one.run.id)
        groups.setdefault(kind, []).append(one)
    return list(groups.values())


def charts_of(entries: Sequence[RunEntry], omit: Omissions) -> list[Chart]:
    charts = []
    for group in omit.first(comparable_groups(entries), _MOST_CHARTS, "sets of curves", _ELSEWHERE):
        shown = omit.first(group, MOST_LINES, f"curves of {group[0].name}", _ELSEWHERE)
        charts.append(chart(group[0].name, {one.run.id: [one] for one in shown}))
    return charts


def chart(title: str, lines: Mapping[str, Sequence[Trained]]) -> Chart:
    every = [one for seeds in lines.values() for one in seeds]
    # The trainer writes a lesson number for a constant parameter too.
    curricula = [LESSON_PREFIX + name for one in every for name, number in lessons(one.curves).items() if number]
    first = every[0]
    successes = [key for key in first.curves.scalars if means_success(key)]
    usual = dict.fromkeys(
        [
            Score(first.curves, first.goal).progress_key,
            first.metric,
            Score(first.curves).reward_key,
            *successes[:1],
            *curricula[:1],
            EPISODE_LENGTH,
            ENTROPY,
            "Losses/Value Loss",
        ]
    )
    caveats = []
    if any(map(plays_itself, every)):
        caveats.append(
            "Under self-play, a run is scored against its own past selves. "
            "That shows its progress, and cannot be compared with another run's."
        )
    if curricula:
        caveats.append("Scores can be compared only within one lesson, because the lessons are different tasks.")
    return Chart(
        title,
        {label: [one.curves for one in seeds] for label, seeds in lines.items()},
        [key for key in usual if any(key in one.curves.scalars for one in every)][:_MOST_PANELS],
        " ".join(caveats),
    )
