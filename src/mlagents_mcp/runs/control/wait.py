"""Waiting for a run to get somewhere."""

import time
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from mlagents_mcp.base.findings import Finding, Health
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.diagnosis.health import check_health
from mlagents_mcp.runs.supervisor.stop_conditions import BROKEN_SECONDS
from mlagents_mcp.runs.view.run import Run

_HEALTH_SECONDS = 1.0


class WaitResult(NamedTuple):
    """The run as a wait last saw it, and why the wait was given up, if it was."""

    run: Run
    timed_out: bool = False
    broken_by: Finding | None = None


def _patience(run: Run) -> float:
    """How long a run must stay broken to end a wait. It is longer when the supervisor is about to act."""
    if attempt := run.attempt:
        settings = attempt.settings
        if attempt.resumes_used < settings.max_resumes or (settings.stop_when and settings.stop_when.broken):
            return 6 * BROKEN_SECONDS
    return BROKEN_SECONDS


def wait_for(
    project: Project,
    run_id: str,
    timeout: float,
    progress: Progress,
    is_over: Callable[[Run], bool],
    behavior_name: str | None,
    *,
    heed_health: bool,
) -> WaitResult:
    """Waits until the run has ended or `is_over` holds. With `heed_health`, it gives up on a run that stays broken."""
    judged_at, broken_since = 0.0, None
    for _ in progress.polling(timeout):
        run = Run.named(project, run_id)
        if not run.state.live or is_over(run):
            return WaitResult(run)
        if time.monotonic() - judged_at >= _HEALTH_SECONDS:
            judged_at, (health, findings) = time.monotonic(), check_health(run)
            progress.report(_progress_line(run, run.behavior(behavior_name), health, findings))
            broken_since = (broken_since or judged_at) if health == "broken" and run.state.phase != "saving" else None
            if heed_health and broken_since and judged_at - broken_since >= _patience(run):
                return WaitResult(run, broken_by=findings[0])
    return WaitResult(run, timed_out=True)


def _progress_line(run: Run, behavior: str | None, health: Health, findings: list[Finding]) -> str:
    parts = [f"{run.id}: {run.state.phase}"]
    if run.state.phase == "training":
        goal, eta = run.max_steps(behavior), run.seconds_left(behavior)
        parts.append(f"step {run.step(behavior):,}" + (f" of {goal:,}" if goal else ""))
        parts += [f"reward {round(series.values[-1], 4):g}"] if (series := run.rewards(behavior)) else []
        if eta and all(one.code != "stalled" for one in findings):
            parts.append(f"{eta // 60} min left" if eta >= 120 else f"{eta} s left")
    codes = ", ".join(dict.fromkeys(one.code for one in findings if one.severity != "info"))
    parts.append(f"health {health}" + (f" ({codes})" if codes else ""))
    return ", ".join(filter(None, [*parts, run.state.detail]))


def first_reward(run: Run, name: str | None) -> tuple[str, int, float] | None:
    """The behavior, step and value of the latest launch's first reward. Earlier launches do not count."""
    found = []
    for behavior in [run.behavior(name) or ""] if name else run.behaviors:
        series, since = run.rewards(behavior), run.first_new_step(behavior) if run.attempt or run.state.live else 0
        if not series or since is None or (run.state.inferred and run.state.phase == "starting"):
            continue
        if (index := bisect_left(series.steps, since)) < len(series):
            found.append((behavior, series.steps[index], series.values[index]))
    return found[0] if found else None
