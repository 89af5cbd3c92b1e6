"""The parts that several replies share. A key may be left out when there is nothing to report."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

from typing_extensions import TypedDict

from mlagents_mcp.base.codes import EndReason, Phase, StageName, Status
from mlagents_mcp.base.findings import Finding, Health, errors
from mlagents_mcp.checks.trainer_failures import how_to_go_on
from mlagents_mcp.game.editor import NotYet
from mlagents_mcp.metrics.series import Series
from mlagents_mcp.models import export
from mlagents_mcp.runs.diagnosis.health import check_health
from mlagents_mcp.runs.executors import EXECUTORS, executor_for
from mlagents_mcp.runs.view.logs import last_logs
from mlagents_mcp.runs.view.run import Run

T = TypeVar("T")

_FAILURE_LINES = 20


class Point(TypedDict):
    """One point of a curve."""

    step: int
    value: float | None


class CheckpointFile(TypedDict):
    """A checkpoint's model file, with its step and reward."""

    file_path: str
    steps: int
    reward: float | None


class ModelFile(TypedDict):
    """A model file, with its behavior and size."""

    path: str
    behavior: str
    size_mb: str


class Reply(TypedDict, total=False):
    """The keys that any reply may have."""

    error: str
    code: str
    fix: str
    note: str
    findings: list[Finding]
    shortened: str


class OfRun(Reply, total=False):
    """A reply about one run."""

    run_id: str
    behavior_name: str | None
    behaviors: list[str]


class RunState(OfRun, total=False):
    """A reply that says where a run stands."""

    status: Status
    phase: Phase
    end_reason: EndReason | None
    health: Health
    detail: str
    inferred: bool
    current_step: int
    max_steps: int | None
    steps_per_second: float | None
    eta_seconds: int | None


class CampaignBrief(RunState, total=False):
    """What a tool for runs says of a campaign."""

    campaign: str
    stage: StageName
    report: str


class Waited(RunState, total=False):
    """The reply of a call that waited for a run."""

    timed_out: bool
    last_logs: list[str]


def newest(items: Sequence[T], count: int) -> list[T]:
    """The last `count` items, or all of them for -1."""
    return list(items if count < 0 else items[max(0, len(items) - count) :])


def first(items: Sequence[T], count: int | None) -> list[T]:
    """The first `count` items, or all of them for -1 or None."""
    return list(items if count is None or count < 0 else items[:count])


def points(series: Series | None, count: int, digits: int = 4) -> list[Point]:
    if series is None:
        return []
    part = slice(0 if count < 0 else max(0, len(series) - count), None)
    return [
        {"step": step, "value": round(value, digits)}
        for step, value in zip(series.steps[part], series.values[part], strict=True)
    ]


def current_reward(run: Run, behavior: str | None) -> float:
    series = run.rewards(behavior)
    return round(series.values[-1], 4) if series else 0.0


def of_run(run: Run, behavior: str | None) -> OfRun:
    reply: OfRun = {"run_id": run.id, "behavior_name": behavior}
    if run.behaviors:
        reply["behaviors"] = run.behaviors
    return reply


def state_without_health(run: Run, behavior: str | None) -> RunState:
    state = run.state
    reply: RunState = {
        "status": state.status,
        "phase": state.phase,
        "end_reason": state.end_reason,
        "current_step": run.step(behavior),
        "max_steps": run.max_steps(behavior),
        "steps_per_second": rounded(run.steps_per_second(behavior), 1),
        "eta_seconds": run.seconds_left(behavior),
    }
    if state.detail:
        reply["detail"] = state.detail
    if state.inferred:
        reply["inferred"] = True
    return reply


def run_state(run: Run, behavior: str | None, *, thorough: bool = False, only: str | None = None) -> RunState:
    health, findings = check_health(run, thorough=thorough, only=only)
    reply: RunState = {**of_run(run, behavior), **state_without_health(run, behavior), "health": health}
    if findings:
        reply["findings"] = findings
    if any(finding.code == "stalled" for finding in findings):
        reply["steps_per_second"], reply["eta_seconds"] = 0.0, None
    return reply


def ended_badly(run: Run, behavior: str | None) -> Waited:
    """The reply for a run that failed or was stopped, with the cause in front."""
    state = run_state(run, behavior)
    reply: Waited = {**state}
    del reply["run_id"]
    if run.state.status == "stopped":
        fix = how_to_go_on(run.has_checkpoint)
        return {
            "error": f"Run {run.id!r} was stopped. {run.state.detail}".strip(),
            "code": "run_stopped",
            "fix": fix,
            **reply,
        }
    reply["last_logs"] = last_logs(run, _FAILURE_LINES)
    for cause in errors(state.get("findings", [])) or state.get("findings", []):
        return {"error": f"Run {run.id!r} failed. {cause.message}", "code": cause.code, "fix": cause.fix, **reply}
    return {
        "error": f"Run {run.id!r} failed. {run.state.detail}",
        "code": "trainer_crashed",
        "fix": "Run diagnose_run.",
        **reply,
    }


def curve_caveats(run: Run, behavior: str | None) -> list[str]:
    curves = run.curves(behavior)
    replaced = [
        f"A later launch began again at step {launch.first_step or 0:,}; "
        f"its points replace {launch.replaced} earlier summaries."
        for launch in curves.launches
        if launch.replaced
    ]
    return [*curves.problems[:3], *replaced[-3:]]


def interval(bounds: tuple[float, float] | None) -> list[float] | None:
    return [round(bound, 4) for bound in bounds] if bounds else None


def rounded(value: float | None, digits: int = 4) -> float | None:
    return None if value is None else round(value, digits)


def checkpoint_files(run: Run, behaviors: Sequence[str]) -> list[CheckpointFile]:
    found = export.written_checkpoints(run, behaviors)
    return [{"file_path": str(one.model), "steps": one.step, "reward": rounded(one.reward)} for one in found]


def model_files(run: Run, behaviors: Sequence[str]) -> list[ModelFile]:
    found: list[ModelFile] = []
    for path, name in export.model_files(run, behaviors).items():
        with suppress(OSError):  # keep_checkpoints has just deleted it
            found.append({"path": str(path), "behavior": name, "size_mb": f"{path.stat().st_size / 2**20:.2f}"})
    return found


def plugin_keys(run: Run) -> dict[str, Any]:
    """What the plugin has changed in the trainer. It has started by the time that the trainer is ready."""
    if not (run.attempt and run.ready):
        return {}
    report = run.store.report(run.attempt)
    missing = {"applied": [], "skipped": {"all": "The plugin did not start in this trainer."}}
    keys = {"speedups": report.speedups if report and report.speedups else missing, **_adapted(run)}
    if run.attempt.settings.learner != "stock" and (not report or report.behaviors):
        keys["learner"] = (
            {name: seen.learner for name, seen in report.behaviors.items()} if report else {"all": "stock"}
        )
    return keys


def _adapted(run: Run) -> dict[str, Any]:
    first = run.record.attempts[0] if run.record else None
    report = run.store.report(first) if first and first.adapts_weights else None
    each = {name: one.adapted for name, one in report.behaviors.items() if one.adapted} if report else {}
    if not each:
        return {}
    told = {
        key: [f"{name}: {text}" if len(each) > 1 else text for name, one in each.items() for text in one[key]]
        for key in ("kept", "added", "dropped", "why_not_exact")
    }
    return {"adapted": {"exact": all(one["exact"] for one in each.values()), **told}}


def executor_keys(run: Run) -> Any:
    known = run.attempt and run.attempt.settings.executor in EXECUTORS
    return executor_for(run.attempt.settings).describe(run.store, run.attempt) if run.attempt and known else {}


class WaitsForUnity(TypedDict):
    """The keys of a call that has done nothing yet."""

    timed_out: bool
    waiting_for_unity: bool
    findings: list[Finding]
    note: str
    next_step: str


def not_yet(waiting: NotYet) -> WaitsForUnity:
    return {
        "timed_out": True,
        "waiting_for_unity": waiting.wants_play,
        "findings": waiting.findings,
        "note": waiting.note,
        "next_step": "Nothing has been started yet. Repeat the call, which goes on from here.",
    }
