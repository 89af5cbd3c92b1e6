"""When the supervisor ends a run of its own accord."""

import math
import time
from bisect import bisect_left
from statistics import fmean

from mlagents_mcp.checks.episodes import reward_pinned
from mlagents_mcp.checks.learning import last_lesson_change
from mlagents_mcp.findings import Finding, errors
from mlagents_mcp.metrics.comparison import lower_is_better
from mlagents_mcp.metrics.score import lessons, score_key
from mlagents_mcp.metrics.series import Curves
from mlagents_mcp.runs.diagnosis.health import behavior_facts, examine
from mlagents_mcp.runs.launch.request import StopWhen
from mlagents_mcp.runs.store.records import Attempt, StopRequest
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import curricula

WINDOW = 5
BROKEN_SECONDS = 5.0  # how long an error must hold before anything acts on it

_PINNED_SUMMARIES = 6
_WORTHWHILE_GAIN = 0.01  # of the range that the curve has covered


def goal_met(goal: StopWhen, curves: Curves, since: float, lesson_counts: dict[str, int]) -> str | None:
    """Judged on this launch's summaries in the current lesson, and on a window of them: one point is often luck."""
    key = goal.metric or score_key(curves)
    series = curves.scalars.get(key)
    if series is None:
        return None
    first = max(bisect_left(series.times, since), bisect_left(series.steps, last_lesson_change(curves)))
    points = [
        point for point in zip(series.steps[first:], series.values[first:], strict=True) if math.isfinite(point[1])
    ]
    if len(points) < WINDOW:
        return None
    # The target is meant for the real task, and an early lesson is an easier one.
    if any(lesson < lesson_counts.get(name, 0) - 1 for name, lesson in lessons(curves).items()):
        goal = goal.model_copy(update={"at_least": None})
    now = fmean(value for _, value in points[-WINDOW:])
    if goal.at_least is not None and now >= goal.at_least:
        return f"{key} averaged {now:.4g} over {WINDOW} summaries, reaching {goal.at_least:g}."
    if goal.plateau_steps and len(points) > WINDOW:
        sign = -1 if lower_is_better(key) else 1
        means = [
            sign * fmean(value for _, value in points[end - WINDOW : end]) for end in range(WINDOW, len(points) + 1)
        ]
        margin, best, at = _WORTHWHILE_GAIN * (max(means) - min(means)), means[0], points[WINDOW - 1][0]
        for mean, (step, _) in zip(means, points[WINDOW - 1 :], strict=True):
            if mean > best + margin:
                best, at = mean, step
        if points[-1][0] - at >= goal.plateau_steps:
            return f"{key} has not improved since step {at:,}."
    return None


class StopConditions:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._goal = attempt.settings.stop_when or StopWhen()
        self._broken_since: float | None = None
        self._judged_steps: list[int] = []
        self.findings: list[Finding] = []

    def reached(self, run: Run) -> StopRequest | None:
        return self._goal_reached(run) or self._unhealthy(run)

    def _goal_reached(self, run: Run) -> StopRequest | None:
        if self._goal.at_least is None and not self._goal.plateau_steps:
            return None
        curves = [run.curves(behavior) for behavior in run.console.behaviors or run.behaviors]
        if (steps := [one.last_step for one in curves]) == self._judged_steps:
            return None
        self._judged_steps = steps
        counts = {name: len(found) for name, found in curricula(run.config).items()}
        measured = [one for one in curves if not self._goal.metric or self._goal.metric in one.scalars]
        met = [goal_met(self._goal, one, self._attempt.started_at or 0, counts) for one in measured]
        return StopRequest(reason="stop_when", detail=met[0] or "") if met and all(met) else None

    def _unhealthy(self, run: Run) -> StopRequest | None:
        may_resume = self._attempt.resumes_used < self._attempt.settings.max_resumes
        if not (self._goal.broken or self._attempt.settings.max_resumes):
            return None
        found = errors(examine(run)[1])
        if self._goal.broken:
            facts = (behavior_facts(run, behavior) for behavior in run.behaviors)
            found += [finding for behavior in facts for finding in reward_pinned(behavior, _PINNED_SUMMARIES)]
        else:
            found = [finding for finding in found if may_resume and finding.code in ("stalled", "trainer_crashed")]
        self._broken_since = (self._broken_since or time.monotonic()) if found else None
        if self._broken_since is None or time.monotonic() - self._broken_since < BROKEN_SECONDS:
            return None
        self.findings = found
        return StopRequest(reason="unhealthy", detail=found[0].message, timeout=30)
