"""When the supervisor ends a run without being asked to."""

import math
import time
from bisect import bisect_left
from statistics import fmean

from mlagents_mcp.base.findings import Finding, errors
from mlagents_mcp.checks.episodes import reward_pinned
from mlagents_mcp.checks.resources import disk_full
from mlagents_mcp.metrics.goal import goal_for_metric
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.metrics.series import Curves
from mlagents_mcp.runs.diagnosis.health import check_health
from mlagents_mcp.runs.options import StopWhen
from mlagents_mcp.runs.store.records import RunRecord, StopRequest
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.runs.supervisor.heartbeat import HeartbeatWriter
from mlagents_mcp.runs.supervisor.moved_folder import FolderTracker
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import curricula

WINDOW = 5
BROKEN_SECONDS = 5.0  # how long an error must hold before anything acts on it

_PINNED_SUMMARIES = 6
_STUCK = ("stalled", "trainer_crashed", "never_connected", "no_decisions")
_SAVE_ROOM = 4  # checkpoints' worth of disk: the numbered pair, checkpoint.pt, the final model and the best pair
_WORTHWHILE_GAIN = 0.01  # of the range that the curve has covered


def condition_met(stop_when: StopWhen, curves: Curves, since: int, lesson_counts: dict[str, int]) -> str | None:
    """Says how a condition was met, if one was. It takes several summaries in one lesson, as one is often luck."""
    score = Score(curves, goal_for_metric(stop_when.metric, curves.goal))
    goal, series = score.goal, score.series
    if series is None:
        return None
    first = bisect_left(series.steps, max(since, score.comparable_since))
    points = [
        point for point in zip(series.steps[first:], series.values[first:], strict=True) if math.isfinite(point[1])
    ]
    if len(points) < WINDOW:
        return None
    now = fmean(value for _, value in points[-WINDOW:])
    target = stop_when.at_least
    # The target is meant for the real task, and an early lesson is an easier one.
    if target is not None and score.is_in_last_lesson(lesson_counts) and goal.is_reached(now, target):
        return f"{goal.metric} averaged {now:.4g} over {WINDOW} summaries, reaching {target:g}."
    if stop_when.plateau_steps and len(points) > WINDOW:
        ends = range(WINDOW, len(points) + 1)
        means = [goal.sign * fmean(value for _, value in points[end - WINDOW : end]) for end in ends]
        margin = _WORTHWHILE_GAIN * (max(means) - min(means))
        best, best_step = means[0], points[WINDOW - 1][0]
        for mean, (step, _) in zip(means, points[WINDOW - 1 :], strict=True):
            if mean > best + margin:
                best, best_step = mean, step
        if points[-1][0] - best_step >= stop_when.plateau_steps:
            return f"{goal.metric} has not improved since step {best_step:,}."
    return None


class StopConditions:
    """The reasons for which a supervisor ends a run by itself. Each is a method that returns a request to stop."""

    def __init__(self, store: RunStore, record: RunRecord, heartbeat: HeartbeatWriter, folder: FolderTracker) -> None:
        self._folder = folder
        self._store = store
        self._attempt = attempt = record.attempts[-1]
        self._heartbeat = heartbeat
        # A run that hangs would hold up its whole campaign.
        self._ends_if_stuck = bool(record.campaign) or attempt.resumes_used < attempt.settings.max_resumes
        self._stop_when = attempt.settings.stop_when or StopWhen()
        self._broken_since: float | None = None
        self._judged_steps: list[int] = []
        self.checkpoint_bytes = 0
        self.findings: list[Finding] = []
        self.all = (self.folder_gone, self.disk_full, self.goal_reached, self.unhealthy)

    @property
    def minutes(self) -> float:
        """The minutes of training in this attempt and in those that it resumed automatically."""
        since, slept = self._attempt.connected_at, self._heartbeat.slept
        return self._attempt.minutes_used + (max(0.0, time.time() - since - slept) / 60 if since else 0.0)

    def out_of_time(self) -> StopRequest | None:
        if (limit := self._attempt.settings.max_minutes) and self.minutes >= limit:
            return StopRequest(reason="time_limit", detail=f"It has trained for max_minutes, {limit:g}.")
        return None

    def folder_gone(self, _: Run) -> StopRequest | None:
        if not self._folder.is_cut_off():
            return None
        self._folder.written_to.logs.mkdir(parents=True, exist_ok=True)  # the trainer needs it to save
        return StopRequest(reason="interrupted", detail="Its folder was deleted or moved while it ran.")

    def disk_full(self, _: Run) -> StopRequest | None:
        free = self._heartbeat.latest.disk_free
        needed = self._store.project.min_disk_mb * 2**20 + _SAVE_ROOM * self.checkpoint_bytes
        if free is None or free >= needed:
            return None
        self.findings.append(disk_full(free, needed))
        return StopRequest(reason="disk_full", detail="It was stopped because the disk was running out of space.")

    def goal_reached(self, run: Run) -> StopRequest | None:
        if self._stop_when.at_least is None and not self._stop_when.plateau_steps:
            return None
        curves = {behavior: run.curves(behavior) for behavior in run.console.behaviors or run.behaviors}
        if (steps := [own.last_step for own in curves.values()]) == self._judged_steps:
            return None
        self._judged_steps = steps
        counts = {name: len(found) for name, found in curricula(run.config).items()}
        goal = goal_for_metric(self._stop_when.metric, run.goal)
        measured = {name: own for name, own in curves.items() if not goal or goal.metric in own.scalars}
        met = [
            condition_met(self._stop_when, own, run.first_new_step(name) or own.last_step + 1, counts)
            for name, own in measured.items()
        ]
        return StopRequest(reason="stop_when", detail=met[0] or "") if met and all(met) else None

    def unhealthy(self, run: Run) -> StopRequest | None:
        if not (self._stop_when.broken or self._ends_if_stuck):
            return None
        found = errors(check_health(run)[1])
        if self._stop_when.broken:
            facts = map(run.facts, run.behaviors)
            found += [finding for behavior in facts for finding in reward_pinned(behavior, _PINNED_SUMMARIES)]
        else:
            found = [finding for finding in found if finding.code in _STUCK]
        self._broken_since = (self._broken_since or time.monotonic()) if found else None
        if self._broken_since is None or time.monotonic() - self._broken_since < BROKEN_SECONDS:
            return None
        self.findings = found
        return StopRequest(reason="unhealthy", detail=found[0].message, timeout=30)
