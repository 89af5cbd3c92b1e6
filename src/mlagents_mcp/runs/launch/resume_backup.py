"""Making a resume harmless. One that fails to load overwrites checkpoint.pt and the final model with random weights."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from mlagents_mcp.host.files import (
    copy_atomically,
    files_under,
    modified,
    retry_while_locked,
    temporary_sibling,
    write_atomically,
)
from mlagents_mcp.metrics.score import lessons
from mlagents_mcp.metrics.series import ELO, LESSON_PREFIX, Curves
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.runs.store.records import Attempt
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import curricula
from mlagents_mcp.trainer.console import Console
from mlagents_mcp.trainer.results import read_json, read_status

_LISTING = "listing.json"


def _renumber_pruned_final(run: Run, behavior: str, step: int) -> None:
    """A prune leaves the last checkpoint only under names that the resume will overwrite."""
    final = run.checkpoints(behavior).final
    if final and final.step == step:
        for name, path in final.named_files.items():
            if not (run.files.path / behavior / name).exists():
                copy_atomically(path, run.files.path / behavior / name)


def prepare(run: Run, number: int, points: dict[str, tuple[Path, int]], config: dict[Any, Any]) -> None:
    """Puts the weights and the status file right for the trainer, and keeps all that it could overwrite."""
    files, own = run.files, run.files.attempt(number)
    at_risk = [files.saved_config, files.status_file, files.timers_file]
    for behavior, (weights, step) in points.items():
        _renumber_pruned_final(run, behavior, step)
        target = files.resume_weights(behavior)
        if weights != target:
            if target.exists():
                copy_atomically(target, own.set_aside / behavior / target.name)
            copy_atomically(weights, target)
        at_risk += [target, files.final_model(behavior), *files.numbered(behavior).get(step, {}).values()]
    staging = temporary_sibling(own.backup)
    staging.mkdir(parents=True)
    for path in filter(Path.exists, at_risk):
        copy_atomically(path, staging / path.relative_to(files.path))
    listing = [path.relative_to(files.path).as_posix() for path in files.trainer_files()]
    write_atomically(staging / _LISTING, json.dumps(listing).encode())
    retry_while_locked(lambda: staging.rename(own.backup))
    files.logs.mkdir(exist_ok=True)
    write_atomically(files.status_file, json.dumps(_status(run, points, config), indent=4).encode())


def _status(run: Run, points: dict[str, tuple[Path, int]], config: dict[Any, Any]) -> dict[str, Any]:
    status, saved = read_json(run.files.status_file), read_status(run.files)
    status.setdefault("metadata", {"stats_format_version": "0.3.0"})
    for behavior, (_, step) in points.items():
        entry = status.setdefault(behavior, {})
        # The trainer deletes what this list names. After a copy of the project it would name the original's files.
        # The pair that we resume from is left out, so that it outlasts a launch that goes wrong later.
        by_step = {one["steps"]: one for one in entry.get("checkpoints", []) if one["steps"] != step}
        entry["checkpoints"] = [_listed(run.files, behavior, one) for one in by_step.values()]
        if behavior not in saved or saved[behavior].final_step != step:
            _recover(status, behavior, run.curves(behavior), step)
    for parameter, lesson_list in curricula(config).items():
        if "lesson_num" in status.get(parameter, {}):
            status[parameter]["lesson_num"] = min(status[parameter]["lesson_num"], len(lesson_list) - 1)
    return status


def _listed(files: RunFiles, behavior: str, entry: dict[str, Any]) -> dict[str, Any]:
    stem = files.path / behavior / f"{behavior}-{entry['steps']}"
    return entry | {"file_path": f"{stem}.onnx", "auxillary_file_paths": [f"{stem}.pt"]}


def _recover(status: dict[str, Any], behavior: str, curves: Curves, step: int) -> None:
    """A kill loses the lesson and ELO, which only an exit writes down. The curves still have them."""

    def at_checkpoint(key: str) -> float:
        series = curves.scalars[key]
        # The summary that a checkpoint belongs to is numbered a few steps after it.
        nearest = min(range(len(series)), key=lambda index: abs(series.steps[index] - step))
        return series.values[nearest]

    for parameter in lessons(curves):
        status.setdefault(parameter, {})["lesson_num"] = round(at_checkpoint(LESSON_PREFIX + parameter))
    if ELO in curves.scalars:
        status[behavior]["elo"] = at_checkpoint(ELO)


def has_loaded(console: Console) -> bool:
    trained_on = console.summaries or (console.behaviors and console.loaded >= set(console.behaviors))
    return bool(trained_on) and not console.loading and not console.policy_load_errors


def release(files: RunFiles, attempt: Attempt) -> None:
    kept = files.attempt(attempt.number).backup
    if kept.exists():
        # Renamed first: half of what was kept must never be taken for the whole.
        doomed = temporary_sibling(kept)
        retry_while_locked(lambda: kept.rename(doomed))
        shutil.rmtree(doomed, ignore_errors=True)


def settle(files: RunFiles, attempt: Attempt, console: Console) -> bool:
    """After a resume has ended: puts everything back unless it loaded its weights, and says whether it did so."""
    own = files.attempt(attempt.number)
    if not own.backup.exists():
        return False
    undo = "shape_mismatch" not in attempt.settings.ignore or not console.summaries
    undo &= not has_loaded(console)
    if undo:
        listing = set(json.loads((own.backup / _LISTING).read_bytes()))
        for path in files.trainer_files():
            name = path.relative_to(files.path)
            overwritten = (own.backup / name).exists() and modified(path) != modified(own.backup / name)
            if overwritten or name.as_posix() not in listing:
                copy_atomically(path, own.set_aside / _out_of_tensorboards_sight(name))
                if not overwritten:
                    os.unlink(path)
        for path in files_under(own.backup):
            if path.name != _LISTING:
                copy_atomically(path, files.path / path.relative_to(own.backup))
    release(files, attempt)
    return undo


def _out_of_tensorboards_sight(name: Path) -> Path:
    return name.with_name(name.name.replace("tfevents", "set-aside"))
