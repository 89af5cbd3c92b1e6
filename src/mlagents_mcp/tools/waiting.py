"""The waits, and the checks that answer at once."""

import time
from bisect import bisect_left
from collections.abc import Callable

from mlagents_mcp.findings import errors
from mlagents_mcp.progress import Progress
from mlagents_mcp.project import Project
from mlagents_mcp.runs.supervisor.stop_conditions import BROKEN_SECONDS
from mlagents_mcp.runs.view.logs import last_logs
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import describe, replies
from mlagents_mcp.tools.arguments import (
    CheckCheckpoint,
    CheckReward,
    CheckStep,
    OfBehavior,
    WaitForCompletion,
    WaitForFirstMetrics,
)

_TREND = 5
_END_LINES = 15
_HEALTH_SECONDS = 1.0


def _patience(run: Run) -> float:
    """How long it must stay broken. Longer when its supervisor is about to stop or resume it."""
    if attempt := run.attempt:
        settings = attempt.settings
        if attempt.resumes_used < settings.max_resumes or (settings.stop_when and settings.stop_when.broken):
            return 6 * BROKEN_SECONDS
    return BROKEN_SECONDS


def _wait(
    project: Project,
    args: OfBehavior,
    timeout: int,
    progress: Progress,
    is_over: Callable[[Run], bool],
    *,
    heed_health: bool,
) -> tuple[Run, replies.Waited]:
    """Gives the run as last seen, and a reply if the wait was given up."""
    judged_at, broken_since = 0.0, None
    for _ in progress.polling(timeout):
        run = Run.named(project, args.run_id)
        if not run.state.live or is_over(run):
            return run, {}
        if time.monotonic() - judged_at < _HEALTH_SECONDS:
            continue
        judged_at, state = time.monotonic(), describe.run_state(run, run.behavior(args.behavior_name))
        progress.report(describe.progress_line(run, state))
        broken = state["health"] == "broken" and state["phase"] != "saving"
        broken_since = (broken_since or judged_at) if broken else None
        if heed_health and broken_since and judged_at - broken_since >= _patience(run):
            cause = errors(state["findings"])[0]
            return run, {
                "error": f"Run {run.id!r} is still running, but broken. {cause.message}",
                "code": cause.code,
                "fix": cause.fix,
                **state,
            }
    return run, {
        "error": f"Run {run.id!r} did not get there within {timeout} s.",
        "code": "timeout",
        "fix": "The run goes on. Wait again, or ask diagnose_run if it is slower than it should be.",
        "timed_out": True,
        **describe.run_state(run, run.behavior(args.behavior_name)),
    }


def _first_reward(run: Run, name: str | None) -> tuple[str, int, float] | None:
    """Of the latest launch: a point from before a resume says nothing of the training now."""
    found = []
    for behavior in [run.behavior(name) or ""] if name else run.behaviors:
        series, launches = describe.rewards(run, behavior), run.curves(behavior).launches
        if series and not (run.state.inferred and run.state.phase == "starting"):
            since = run.attempt.created_at if run.attempt else launches[-1].started if run.state.live else 0.0
            if (index := bisect_left(series.times, since)) < len(series):
                found.append((behavior, series.steps[index], series.values[index]))
    return found[0] if found else None


def wait_for_first_metrics(project: Project, args: WaitForFirstMetrics, progress: Progress) -> replies.FirstMetrics:
    name = args.behavior_name
    run, given_up = _wait(
        project, args, args.timeout, progress, lambda run: bool(_first_reward(run, name)), heed_health=True
    )
    if given_up:
        if given_up.get("timed_out"):
            del given_up["status"]  # clients of this tool tell a timeout from a failure by its absence
        return {**given_up}
    if run.state.status in ("failed", "stopped"):
        return {**describe.ended_badly(run, run.behavior(name))}
    if first := _first_reward(run, name):
        return {
            **describe.run_state(run, first[0]),
            "ready": True,
            "first_step": first[1],
            "first_reward": round(first[2], 4),
        }
    return {
        "error": f"Run {run.id!r} completed without reporting a reward.",
        "code": "no_metrics",
        "fix": "Either no episode ended, or it was shorter than summary_freq. diagnose_run says which.",
        **describe.run_state(run, run.behavior(name)),
    }


def _ended(run: Run, behavior: str | None) -> replies.Completion:
    reply: replies.Completion = {
        **describe.run_state(run, behavior),
        "succeeded": run.state.status == "completed",
        "return_code": run.state.return_code,
        "last_logs": last_logs(run, _END_LINES),
    }
    if series := describe.rewards(run, behavior):
        reply["final_reward"], reply["final_step"] = describe.current_reward(run, behavior), series.steps[-1]
    return reply


def wait_for_completion(project: Project, args: WaitForCompletion, progress: Progress) -> replies.Completion:
    run, given_up = _wait(project, args, args.timeout, progress, lambda _: False, heed_health=args.return_if_broken)
    behavior = run.behavior(args.behavior_name)
    if given_up:
        return {**given_up, "current_reward": describe.current_reward(run, behavior)}
    reply: replies.Completion = {**_ended(run, behavior), "completed": run.state.status == "completed"}
    if series := describe.rewards(run, behavior):
        reply["reward_trend"] = describe.points(series, _TREND)
    return reply


def check_completion(project: Project, args: OfBehavior, _: Progress) -> replies.Completion:
    run = Run.named(project, args.run_id)
    behavior = run.behavior(args.behavior_name)
    if not run.state.live:
        return {**_ended(run, behavior), "completed": True}
    return {
        **describe.run_state(run, behavior),
        "completed": False,
        "succeeded": False,
        "current_reward": describe.current_reward(run, behavior),
        "reward_trend": describe.points(describe.rewards(run, behavior), _TREND),
    }


def _reached(run: Run, behavior: str | None, reached: bool) -> replies.Reached:
    if run.state.status in ("failed", "stopped"):
        return {**describe.ended_badly(run, behavior)}
    return {
        **describe.run_state(run, behavior),
        "reached": reached,
        "current_reward": describe.current_reward(run, behavior),
        "reward_trend": describe.points(describe.rewards(run, behavior), _TREND),
    }


def check_step(project: Project, args: CheckStep, _: Progress) -> replies.Reached:
    run = Run.named(project, args.run_id)
    behavior = run.behavior(args.behavior_name)
    step = run.step(behavior)
    if behavior and not run.state.live and step < args.target_step <= run.saved_step(behavior):
        step = run.saved_step(behavior)  # no summary is written at the end
    return {
        **_reached(run, behavior, step > 0 and step >= args.target_step),
        "current_step": step,
        "target_step": args.target_step,
    }


def check_reward(project: Project, args: CheckReward, _: Progress) -> replies.Reached:
    run = Run.named(project, args.run_id)
    behavior = run.behavior(args.behavior_name)
    series = describe.rewards(run, behavior)
    reached = series is not None and series.values[-1] >= args.target_reward
    return {**_reached(run, behavior, reached), "target_reward": args.target_reward}


def check_checkpoint(project: Project, args: CheckCheckpoint, _: Progress) -> replies.NewCheckpoints:
    run = Run.named(project, args.run_id)
    models, known = describe.model_files(run, run.behaviors), set(args.known_checkpoints or ())
    # A checkpoint that the trainer has deleted lives on among the best under another path, and is no news.
    names = {path.replace("\\", "/").rpartition("/")[2] for path in known}
    kept = str(run.files.own)
    new = [
        one
        for one in models
        if one["path"] not in known and not (one["path"].startswith(kept) and one["path"].endswith(tuple(names)))
    ]
    return {
        **describe.run_state(run, run.behavior(None)),
        "new_checkpoint": bool(new),
        "new_files": new,
        "total_checkpoints": len(models),
        "all_checkpoints": [one["path"] for one in models],
    }
