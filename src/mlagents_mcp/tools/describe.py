"""The parts that several replies share."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from mlagents_mcp.checks.console import how_to_go_on
from mlagents_mcp.findings import errors
from mlagents_mcp.host.files import modified
from mlagents_mcp.metrics.score import steps_per_second
from mlagents_mcp.metrics.series import REWARD, Series
from mlagents_mcp.records import load
from mlagents_mcp.runs.diagnosis.health import examine
from mlagents_mcp.runs.store.records import SlurmJob
from mlagents_mcp.runs.view.logs import last_logs
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools.replies import CheckpointFile, ModelFile, OfRun, Point, RunState, Waited
from mlagents_mcp.trainer.weights import is_intact

T = TypeVar("T")

_FAILURE_LINES = 20


def newest(items: Sequence[T], count: int) -> list[T]:
    return list(items if count < 0 else items[max(0, len(items) - count) :])


def first(items: Sequence[T], count: int | None) -> list[T]:
    return list(items if count is None or count < 0 else items[:count])


def points(series: Series | None, count: int, digits: int = 4) -> list[Point]:
    if series is None:
        return []
    part = slice(0 if count < 0 else max(0, len(series) - count), None)
    return [
        {"step": step, "value": round(value, digits)}
        for step, value in zip(series.steps[part], series.values[part], strict=True)
    ]


def rewards(run: Run, behavior: str | None) -> Series | None:
    return run.curves(behavior).scalars.get(REWARD)


def current_reward(run: Run, behavior: str | None) -> float:
    series = rewards(run, behavior)
    return round(series.values[-1], 4) if series else 0.0


def of_run(run: Run, behavior: str | None) -> OfRun:
    reply: OfRun = {"run_id": run.id, "behavior_name": behavior}
    if run.behaviors:
        reply["behaviors"] = run.behaviors
    return reply


def bare_state(run: Run, behavior: str | None) -> RunState:
    """All but health, which costs the most."""
    state, step, goal = run.state, run.step(behavior), run.max_steps(behavior)
    curves = run.curves(behavior)
    this_launch = run.attempt is None or curves.last_time >= run.attempt.created_at
    rate = steps_per_second(curves) if state.phase == "training" and this_launch else None
    reply: RunState = {
        "status": state.status,
        "phase": state.phase,
        "end_reason": state.end_reason,
        "current_step": step,
        "max_steps": goal,
        "steps_per_second": None if rate is None else round(rate, 1),
        "eta_seconds": round(max(0, goal - step) / rate) if rate and goal else None,
    }
    if state.detail:
        reply["detail"] = state.detail
    if state.inferred:
        reply["inferred"] = True
    return reply


def run_state(run: Run, behavior: str | None, *, thorough: bool = False, only: str | None = None) -> RunState:
    health, findings = examine(run, thorough=thorough, only=only)
    reply: RunState = {**of_run(run, behavior), **bare_state(run, behavior), "health": health}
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


def progress_line(run: Run, state: RunState) -> str:
    goal, eta = state["max_steps"], state["eta_seconds"]
    parts = [f"{run.id}: {state['phase']}"]
    if state["phase"] == "training":
        parts.append(f"step {state['current_step']:,}" + (f" of {goal:,}" if goal else ""))
        if rewards(run, state["behavior_name"]):
            parts.append(f"reward {current_reward(run, state['behavior_name']):g}")
        parts += [f"{eta // 60} min left" if eta >= 120 else f"{eta} s left"] if eta else []
    codes = ", ".join(dict.fromkeys(one.code for one in state.get("findings", []) if one.severity != "info"))
    parts += [f"health {state['health']}" + (f" ({codes})" if codes else "")]
    return ", ".join([*parts, run.state.detail] if run.state.detail else parts)


def checkpoint_files(run: Run, behaviors: Sequence[str]) -> list[CheckpointFile]:
    listed = sorted((one for name in behaviors for one in run.checkpoints(name).listed), key=lambda one: one.step)
    return [
        {"file_path": str(one.model), "steps": one.step, "reward": None if one.reward is None else round(one.reward, 4)}
        for one in listed
        if one.model and _is_written(run, one.model, one is run.checkpoints(one.behavior).listed[-1])
    ]


def _is_written(run: Run, path: Path, may_be_unfinished: bool) -> bool:
    return not may_be_unfinished or path.suffix != ".onnx" or run.state.inferred or is_intact(path)


def model_files(run: Run, behaviors: Sequence[str]) -> list[ModelFile]:
    """By step, with the final models last."""
    paths = [(Path(one["file_path"]), name) for name in behaviors for one in checkpoint_files(run, [name])]
    paths.sort(key=lambda entry: (entry[0].parent == run.files.path, _step_in(entry[0]), modified(entry[0])))
    paths += [
        (final, name)
        for name in behaviors
        if (final := run.checkpoints(name).final_file) and _is_written(run, final, True)
    ]
    found: list[ModelFile] = []
    for path, name in dict.fromkeys(paths):
        with suppress(OSError):  # `keep_checkpoints` has just removed it
            found.append({"path": str(path), "behavior": name, "size_mb": f"{path.stat().st_size / 2**20:.2f}"})
    return found


def _step_in(path: Path) -> int:
    number = path.stem.rpartition("-")[2]
    return int(number) if number.isdecimal() else 0


def slurm_job(run: Run) -> str | None:
    job = load(SlurmJob, run.attempt_files.job) if run.attempt_files else None
    return job.job_id if job else None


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
