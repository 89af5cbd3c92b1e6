"""Making a resume harmless. One that fails to load overwrites checkpoint.pt and the final model with random weights."""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.console import weights_do_not_fit
from mlagents_mcp.host.files import (
    copy_atomically,
    files_under,
    move_file,
    retry_while_locked,
    same_content,
    sha256,
    temporary_sibling,
    write_atomically,
)
from mlagents_mcp.metrics.score import lessons
from mlagents_mcp.metrics.series import ELO, LESSON_PREFIX, Curves
from mlagents_mcp.project.settings import OWN_FOLDER
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.runs.store.records import Attempt
from mlagents_mcp.runs.view.guards import models_used_from
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import curricula
from mlagents_mcp.trainer.console import Console
from mlagents_mcp.trainer.results import SavedBehavior, read_json
from mlagents_mcp.trainer.weights import Weights, read_weights

_LISTING = "listing.json"  # the trainer's files before the resume
_UNDOING = "undoing.json"  # the same file, renamed once an undo has begun


def _keep_numbered_copy(run: Run, behavior: str) -> None:
    """The resume will overwrite checkpoint.pt and the final model, and after a prune those are the only copies."""
    checkpoints, folder = run.checkpoints(behavior), run.files.path / behavior
    final, point = checkpoints.final_as_listed, checkpoints.resume_point
    assert point
    wanted = final.named_files if final and final.usable and final.step <= point[1] else {}
    for name, path in (wanted | {f"{behavior}-{point[1]}.pt": point[0]}).items():
        if not (folder / name).exists():
            copy_atomically(path, folder / name)


def _vouch_for_unlisted(run: Run, behavior: str, listed: set[int]) -> None:
    """Notes the run's own checkpoints that the status file will not list. After the resume, nothing else would tell."""
    checkpoints = run.checkpoints(behavior)
    unlisted = set() if run.record and run.record.only_ours else set(checkpoints.steps) - listed - checkpoints.doubtful
    for step, paths in run.files.numbered(behavior).items():
        if step in unlisted and ".pt" in paths:
            found = {"behavior": behavior, "step": step, "sha256": {"pt": sha256(paths[".pt"])}}
            run.store.journal.add("checkpoint", "It was there at the resume.", at=checkpoints.written_at(step), **found)


def in_the_way(run: Run, behavior: str, step: int) -> list[Path]:
    """Returns the files of other lines of training, which a resume from `step` could overwrite or be confused with."""
    checkpoints, own = run.checkpoints(behavior), run.files.resume_weights(behavior)
    later = (path for one in checkpoints.listed if one.step > step for path in one.files)
    passed_over = [own] if own.exists() and checkpoints.resume_point != (own, step) else []
    final = checkpoints.final_as_listed
    unknown = (
        [checkpoints.final_file]
        if checkpoints.final_file and (not final or final.model != checkpoints.final_file or final.step > step)
        else []
    )
    return list(dict.fromkeys([*checkpoints.stale, *later, *passed_over, *unknown]))


def prepare(run: Run, number: int, points: dict[str, tuple[Path, int]], config: dict[Any, Any]) -> None:
    """Puts the weights and the status file right for the trainer, and backs up all that it could overwrite."""
    files, own = run.files, run.files.attempt(number)
    status = _status(run, points, config)
    moving = [path for behavior, (_, step) in points.items() for path in in_the_way(run, behavior, step)]
    at_risk = [files.saved_config, files.status_file, files.timers_file]
    for behavior in points:
        _keep_numbered_copy(run, behavior)
        _vouch_for_unlisted(run, behavior, {one["steps"] for one in status[behavior]["checkpoints"]})
    for path in moving:
        # A file with a .meta is an asset of the Unity project, where the game may use it, so it is only copied.
        keep_place = Path(f"{path}.meta").exists()
        (copy_atomically if keep_place else move_file)(path, own.set_aside / _aside_name(path.relative_to(files.path)))
    for behavior, (weights, step) in points.items():
        if weights != (target := files.resume_weights(behavior)):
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
    write_atomically(files.status_file, json.dumps(status, indent=4).encode())


def _status(run: Run, points: dict[str, tuple[Path, int]], config: dict[Any, Any]) -> dict[str, Any]:
    """Returns the status file as the trainer needs it to go on from these checkpoints."""
    status, saved = read_json(run.files.status_file), run.output.status
    used = models_used_from(run.project, run.files.path)
    status.setdefault("metadata", {"stats_format_version": "0.3.0"})
    for behavior, (_, step) in points.items():
        entry = status.setdefault(behavior, {})
        # The trainer deletes what this list names. After a copy of the project it would name the original's files.
        # A model that the game uses is left out, and so is the one that we resume from, in case this launch goes wrong.
        checkpoints = run.checkpoints(behavior)
        ours = {
            one.step
            for one in checkpoints.listed
            if one.step < step and not (one.model and one.model.resolve() in used)
        } - checkpoints.doubtful
        by_step = {one["steps"]: one for one in entry.get("checkpoints", []) if one["steps"] in ours}
        entry["checkpoints"] = [_listed(run.files, behavior, one) for one in by_step.values()]
        if not checkpoints.final_as_listed or (saved.get(behavior, SavedBehavior()).final_step or 0) > step:
            entry.pop("final_checkpoint", None)
        if "final_checkpoint" not in entry or saved[behavior].final_step != step:
            _recover(status, behavior, run.curves(behavior), step)
    for parameter, lesson_list in curricula(config).items():
        if "lesson_num" in status.get(parameter, {}):
            status[parameter]["lesson_num"] = min(status[parameter]["lesson_num"], len(lesson_list) - 1)
    return status


def _listed(files: RunFiles, behavior: str, entry: dict[str, Any]) -> dict[str, Any]:
    stem = files.path / behavior / f"{behavior}-{entry['steps']}"
    return entry | {"file_path": f"{stem}.onnx", "auxillary_file_paths": [f"{stem}.pt"]}


def _recover(status: dict[str, Any], behavior: str, curves: Curves, step: int) -> None:
    """Puts back the lesson and the ELO from the curves. The trainer writes them to this file only at an exit."""

    def at_checkpoint(key: str) -> float:
        series = curves.scalars[key]
        # The summary that a checkpoint belongs to is numbered a few steps after it.
        nearest = min(range(len(series)), key=lambda index: abs(series.steps[index] - step))
        return series.values[nearest]

    for parameter in lessons(curves):
        status.setdefault(parameter, {})["lesson_num"] = round(at_checkpoint(LESSON_PREFIX + parameter))
    if ELO in curves.scalars:
        status[behavior]["elo"] = at_checkpoint(ELO)


def _new_weights(files: RunFiles, attempt: Attempt) -> list[tuple[Weights, Weights | None]]:
    """For each behavior, returns the weights that the resume began with, and the newest whole ones beyond them."""
    found = []
    for path in files.attempt(attempt.number).backup.glob("*/checkpoint.pt"):
        if before := read_weights(path, verify=False):
            later = (
                one[".pt"]
                for step, one in reversed(files.numbered(path.parent.name).items())
                if step > (before.step or 0) and ".pt" in one
            )
            whole = (read_weights(one) for one in (files.resume_weights(path.parent.name), *later))
            found.append((before, next((one for one in whole if one and (one.step or 0) > (before.step or 0)), None)))
    return found


def check_layers_kept(files: RunFiles, attempt: Attempt) -> Iterator[Finding]:
    """Shows from the files alone that the weights did not fit, as a wrapper may hide the trainer's warning."""
    for before, after in _new_weights(files, attempt):
        old, new = before.shapes, (after or before).shapes
        if name := next((name for name in old | new if old.get(name) != new.get(name)), None):
            yield weights_do_not_fit(f"{name} was {old.get(name)}, and became {new.get(name)}.")


def has_trained_on(files: RunFiles, attempt: Attempt, console: Console) -> bool:
    """Whether the resume went on from its weights. What it wrote decides, because a silent console proves nothing."""
    written = any(after for _, after in _new_weights(files, attempt))
    if console.policy_load_errors or any(check_layers_kept(files, attempt)):
        return "shape_mismatch" in attempt.settings.ignore and bool(written or console.summaries)
    loaded = console.summaries or (console.behaviors and console.loaded >= set(console.behaviors))
    return bool(written or (loaded and not console.loading))


def release(files: RunFiles, attempt: Attempt) -> None:
    """Deletes the backup."""
    kept = files.attempt(attempt.number).backup
    if kept.exists():
        # It is renamed first, so that half of a backup is never taken for the whole.
        doomed = temporary_sibling(kept)
        retry_while_locked(lambda: kept.rename(doomed))
        shutil.rmtree(doomed, ignore_errors=True)


def undo_if_failed(files: RunFiles, attempt: Attempt, console: Console) -> bool:
    """Once a resume has ended, undoes it unless it trained on from its weights. Returns whether it was undone."""
    own = files.attempt(attempt.number)
    undo = (own.backup / _UNDOING).exists() or (own.backup.exists() and not has_trained_on(files, attempt, console))
    if undo:
        # Everything here is a rename, which works on a full disk, and an undo that is cut short can be finished.
        with suppress(FileNotFoundError):
            move_file(own.backup / _LISTING, own.backup / _UNDOING)
        listing = set(json.loads((own.backup / _UNDOING).read_bytes()))
        for path in files.trainer_files():
            name = path.relative_to(files.path)
            overwritten = (own.backup / name).exists() and not same_content(path, own.backup / name)
            if overwritten or name.as_posix() not in listing:
                move_file(path, own.undone / _aside_name(name))
        for path in files_under(own.backup):
            if path.name != _UNDOING:
                move_file(path, files.path / path.relative_to(own.backup))
    release(files, attempt)
    return undo


def _aside_name(name: Path) -> Path:
    """Renames an event file, which TensorBoard would otherwise show as a run, and unhides our own folder."""
    return Path(name.as_posix().replace("tfevents", "set-aside").replace(f"{OWN_FOLDER}/", ""))
