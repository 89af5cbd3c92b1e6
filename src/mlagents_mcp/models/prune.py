"""Freeing disk space, after showing what would go. It works on a full disk, because it deletes before it writes."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mlagents_mcp.base.errors import Failure, as_failure
from mlagents_mcp.host.files import move_file
from mlagents_mcp.models.prune_plan import Keep, PrunePlan, PrunePlanner
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.trainer.results import MODEL_SUFFIXES

_PROCESS_TABLE_SECONDS = 1.0


def prune(
    project: Project, names: Sequence[str], keep: Keep, needed: Mapping[Path, str], *, dry_run: bool
) -> tuple[list[PrunePlan], list[Failure]]:
    """Returns the plans, and why runs were left out. Only a damaged record does that; other refusals raise."""
    planner, plans, left_out = PrunePlanner(project, keep, needed), [], []
    for name in sorted(set(names)):
        try:
            plans.append(planner.plan(name))
        except Failure as failure:
            if failure.code not in ("record_damaged", "format_too_new"):
                raise
            left_out.append(failure)
    done, looked_at = [], -math.inf
    for shown in [] if dry_run else plans:
        try:
            with _locked(project, shown.name):
                if time.monotonic() - looked_at > _PROCESS_TABLE_SECONDS:
                    planner.process_table, looked_at = ProcessTable(), time.monotonic()
                if planner.plan(shown.name) != shown:
                    raise Failure("busy", f"{shown.name!r} changed just now, and was left as it is.", "Prune it again.")
                _carry_out(project, shown)
            done.append(shown)
        except (Failure, OSError) as problem:
            left_out.append(as_failure(problem))
    if left_out and not (plans if dry_run else done):
        raise left_out[0]
    return plans if dry_run else done, left_out


@contextmanager
def _locked(project: Project, name: str) -> Iterator[None]:
    with ExitStack() as held:
        try:
            held.enter_context(project.lock(f"run {name}"))
        except OSError as problem:  # with no room for a lock file, nobody can launch the run either
            if as_failure(problem).code != "disk_full":
                raise
        yield


def _carry_out(project: Project, plan: PrunePlan) -> None:
    if plan.removes_folder and not (plan.parked or plan.others):
        archive.discard(project, plan.folder.parent if plan.entry else plan.folder)
        return
    # The records and curves go last, so that a prune that is cut short leaves a run that can still be read.
    for path in sorted(plan.sizes, key=lambda path: path.suffix not in (".pt", ".hdf5", *MODEL_SUFFIXES)):
        try:
            archive.retry_without_tensorboard(project, path.unlink)
        except OSError as problem:
            failure = as_failure(problem)
            failure.message = f"The prune of {plan.name!r} stopped part way. {failure.message}"
            raise failure from None
    origin = plan.entry.origin if plan.entry else plan.name
    if plan.parked:
        with archive.new_entry(project, "weights", origin, "Parked by prune_runs.", plan.best_steps) as plan.weights_id:
            for name, path in plan.parked.items():
                move_file(path, archive.content_of(project, plan.weights_id) / name)
    if not plan.removes_folder:
        if plan.sizes:
            # Also in a run that was made by hand, since what was there tells which checkpoints are its own.
            RunStore(project, plan.folder).journal.add("pruned", files=[path.name for path in plan.sizes])
        return
    if plan.others:
        plan.others_id = archive.put_run(
            project, plan.folder, "Kept by prune_runs, as not the run's own.", "files", origin
        )
    if plan.entry or not plan.others:
        archive.discard(project, plan.folder.parent if plan.entry else plan.folder)
