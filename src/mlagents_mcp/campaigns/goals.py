"""Whether a job that has completed has also reached what it was required to."""

from collections.abc import Iterator

from mlagents_mcp.base.errors import did_you_mean
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.campaigns.request import Require
from mlagents_mcp.metrics.goal import goal_for_metric
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.runs.diagnosis.verdict import check_curriculum_finished
from mlagents_mcp.runs.view.run import Run


def _misses(run: Run, goal: Require) -> Iterator[str]:
    if goal.at_least is not None:
        curves = run.curves(run.behavior(None))
        score = Score(curves, goal_for_metric(goal.metric, run.goal))
        if score.is_always_one:
            yield f"{score.key} was only ever sent as 1, so its curve does not show how often it was missed."
        elif score.final is None:
            yield f"It reported no {score.key}. {did_you_mean(score.key, curves.scalars)}".strip()
        elif not score.goal.is_reached(score.final, goal.at_least):
            yield f"{score.key} ended at {score.final:.4g}, and {goal.at_least:g} was required."
    if goal.last_lesson:
        yield from (f"It did not reach its last lesson: {one.evidence}." for one in check_curriculum_finished(run))


def check_goal(run: Run, goal: Require) -> Finding | None:
    fix = "Resume it with extra_steps, and then start_campaign with the campaign's name runs the rest."
    misses = " ".join(_misses(run, goal))
    return (
        Finding("goal_missed", "warning", "It trained to its end, and missed its goal.", misses, fix)
        if misses
        else None
    )
