"""Freeing disk space, after showing what would go."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mlagents_mcp.errors import Failure
from mlagents_mcp.host.files import copy_atomically, files_under, is_link, retry_while_locked, sha256, temporary_sibling
from mlagents_mcp.models.deployments import deployment_of
from mlagents_mcp.project import Project
from mlagents_mcp.runs.launch.finish import finish_if_vanished
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.view.run import Run, refuse_if_live
from mlagents_mcp.trainer.results import MODEL_SUFFIXES
from mlagents_mcp.unity.project import find_unity_root, scan

Keep = Literal["final", "weights", "nothing"]


@dataclass
class Pruning:
    """What a prune does to one run or archive entry."""

    name: str
    folder: Path  # what goes, unless `keep` is final
    run: Run | None  # None for an archived model
    entry: archive.Entry | None = None
    sizes: dict[Path, int] = field(default_factory=dict)
    parked: dict[str, Path] = field(default_factory=dict)  # by the name that each file gets
    archive_id: str | None = None


def _locate(project: Project, name: str) -> Pruning:
    if not project.run_folder(name).is_dir() and (entry := archive.find(project, name)):
        run = None if entry.kind == "model" else Run(project, archive.content_of(project, name))
        return Pruning(name, archive.folder_of(project, name), run, entry)
    folder = project.existing_run(name)
    refuse_if_live(project, folder)
    if is_link(folder):
        fix = "Prune it from the project that it belongs to, or delete the link by hand."
        raise Failure(
            "outside_project", f"Run {name!r} is a link to {folder.resolve()}, and links are not followed.", fix
        )
    return Pruning(name, folder, Run(project, folder))


def _brains(project: Project) -> list[Path]:
    """A results folder may lie under Assets, and then only those of its models count that the game refers to."""
    root = find_unity_root(project.root)
    if root is None:
        return []
    found = scan(root)
    used = {agent.model for agent in found.agents} | {model.path for model in found.models if model.referenced_by}
    paths = (model.path for model in found.models)
    return [root / path for path in paths if path in used or not (root / path).is_relative_to(project.results)]


def _backing(files: Sequence[Path], brains: Sequence[Path]) -> dict[Path, Path]:
    """Those of the run's models that are in the game, each with its place there."""
    models = [path for path in files if path.suffix in MODEL_SUFFIXES and not is_link(path)]
    shared = {path.stat().st_size for path in models} & {path.stat().st_size for path in brains}
    in_game = {sha256(path): path for path in brains if path.stat().st_size in shared}
    return {
        path: in_game[digest]
        for path in models
        if path.stat().st_size in shared and (digest := sha256(path)) in in_game
    }


def _deployed_from(project: Project, run: Run | None, name: str, brains: Sequence[Path]) -> Path | None:
    """By the record, for a checkpoint that the trainer has deleted since."""
    for brain in brains:
        made = deployment_of(project, brain)
        if made and made.run_id == name and run and run.record and made.deployed_at > run.record.created_at:
            return brain
    return None


def _surplus(run: Run, deployed: Sequence[Path]) -> set[Path]:
    """Only kinds of file that are known to be spare: whatever else a user put in the folder stays."""
    spare: set[Path] = set()
    needed = {path.with_suffix(suffix) for path in deployed for suffix in (path.suffix, ".pt")}
    for behavior in run.behaviors:
        checkpoints = run.checkpoints(behavior)
        spare |= {path for pair in run.files.numbered(behavior).values() for path in pair.values()}
        spare.add(run.files.replay_buffer(behavior))
        point = checkpoints.resume_point
        covered = checkpoints.final and point == (run.files.resume_weights(behavior), checkpoints.final.step)
        steps = {one.step for one in (checkpoints.best, None if covered else checkpoints.latest) if one}
        steps |= {point[1]} if point and not covered else set()
        needed |= {path for one in checkpoints.listed if one.step in steps for path in one.files}
    for attempt in run.record.attempts if run.record else []:
        own = run.files.attempt(attempt.number)
        spare |= {path for folder in (own.set_aside, own.starting_weights(0).parent) for path in folder.rglob("*")}
    return spare - needed


def _best_steps(run: Run) -> dict[str, int]:
    return {name: best.step for name in run.behaviors if (best := run.checkpoints(name).best) and best.weights}


def _weights(run: Run) -> dict[str, Path]:
    parked = {}
    for behavior in run.behaviors:
        checkpoints = run.checkpoints(behavior)
        if point := checkpoints.resume_point:
            parked[f"{behavior}/{behavior}-{point[1]}.pt"] = point[0]
        if (best := checkpoints.best) and best.weights:
            parked.setdefault(f"{behavior}/{behavior}-{best.step}.pt", best.weights)
    if not parked:
        raise Failure(
            "no_checkpoint", f"Run {run.id!r} has no trained weights to park.", "Use keep='nothing' to remove it."
        )
    attempt = run.effective_attempt
    config = run.files.attempt(attempt.number).config if attempt else run.files.saved_config
    return parked | ({run.files.saved_config.name: config} if config.exists() else {})


def _plan(project: Project, name: str, keep: Keep, needed: Mapping[Path, str], brains: Sequence[Path]) -> Pruning:
    pruning = _locate(project, name)
    if keep != "nothing" and pruning.entry and pruning.entry.kind == "weights":
        return pruning  # they are as pruned as can be
    for path, campaign in needed.items():
        if path.is_relative_to(pruning.folder):
            fix = "Prune it when that campaign has ended, or after stop_campaign."
            raise Failure("run_is_needed", f"A job of campaign {campaign!r} still needs {name!r}.", fix)
    run, files = pruning.run, list(files_under(pruning.folder))
    deployed = _backing(files, brains) if run else {}
    if keep == "final":
        surplus = _surplus(run, list(deployed)) if run else set()
        files = [path for path in files if path in surplus]
    else:
        if brain := next(iter(deployed.values()), None) or _deployed_from(project, run, name, brains):
            fix = "Use keep='final', or deploy another model first."
            raise Failure(
                "run_is_deployed", f"{name!r} is the source of {project.shorten(brain)}, a brain in the game.", fix
            )
        if keep == "weights" and run is None:
            raise Failure("no_checkpoint", f"{name!r} is a model, and has no weights to park.", "Use keep='nothing'.")
        pruning.parked = _weights(run) if keep == "weights" and run else {}
    staying = set(pruning.parked.values())
    pruning.sizes = {path: path.lstat().st_size for path in files if path not in staying}
    return pruning


def prune(
    project: Project, names: Sequence[str], keep: Keep, needed: Mapping[Path, str], *, dry_run: bool
) -> list[Pruning]:
    """One refusal refuses all. `needed` holds what queued jobs will start from, with the campaign of each."""
    names, brains = sorted(set(names)), _brains(project)
    plans = [_plan(project, name, keep, needed, brains) for name in names]
    if dry_run:
        return plans
    for name in names:
        if project.run_folder(name).is_dir():
            finish_if_vanished(project, project.run_folder(name))
    with ExitStack() as held:
        for name in sorted({name.casefold() for name in names}):
            held.enter_context(project.lock(f"run {name}"))
        plans = [_plan(project, name, keep, needed, brains) for name in names]
        for pruning in plans:
            _carry_out(project, pruning, keep)
    return plans


def _carry_out(project: Project, pruning: Pruning, keep: Keep) -> None:
    if keep == "final" or (keep == "weights" and not pruning.parked):
        for path in pruning.sizes:
            retry_while_locked(path.unlink)
        if pruning.run and pruning.sizes:
            pruning.run.store.journal.add("pruned", "A user asked for it.", files=[path.name for path in pruning.sizes])
        return
    if pruning.parked:
        origin = pruning.entry.origin if pruning.entry else pruning.name
        best_steps = _best_steps(pruning.run) if pruning.run else {}
        pruning.archive_id = archive.open_entry(project, "weights", origin, "Parked by prune_runs.", best_steps)
        content = archive.content_of(project, pruning.archive_id)
        staging = temporary_sibling(content)
        for name, path in pruning.parked.items():
            copy_atomically(path, staging / name)
        retry_while_locked(lambda: os.rename(staging, content))
    archive.discard(project, pruning.folder)
