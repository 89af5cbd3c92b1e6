"""The tools that free disk space and bring back what was archived."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from mlagents_mcp.base.arguments import Arguments
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.control import builds_in_use, needed_weights
from mlagents_mcp.game.build import free_mirror
from mlagents_mcp.host.files import size_of
from mlagents_mcp.models import prune
from mlagents_mcp.models.prune_plan import PrunePlan
from mlagents_mcp.models.restore import restore
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.view.notes import local_time
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.replies import Reply
from mlagents_mcp.tools.tool import MostN, tool

_DRY_RUN = "Nothing was deleted. Repeat with dry_run=false to do it."


class PruneRuns(Arguments):
    """The arguments of prune_runs."""

    run_ids: list[str] = Field(default=[], max_length=1000, description="Run ids or archive ids.")
    pattern: str | None = Field(default=None, description="In place of run_ids, such as tune-t*.")
    keep: Literal["final", "weights", "nothing"] = Field(
        default="final",
        description="final: drop spare checkpoints. weights: park the .pt, remove the run. nothing: remove it.",
    )
    mirror: bool = Field(
        default=False, description="In place of runs: build_game's copy of the project and old builds."
    )
    dry_run: bool = Field(default=True, description="Set false to really delete.")
    limit: MostN = None


class Pruned(Reply, total=False):
    """The reply of prune_runs."""

    files: list[str]
    total_files: int
    bytes: int
    dry_run: bool
    parked: dict[str, dict[str, Any]]


@tool("destroys")
def prune_runs(project: Project, args: PruneRuns, _: Progress) -> Pruned:
    """Free disk space from ended runs, archive entries or builds, for good; restore_archived cannot undo it. Only
    shows what would go until dry_run is false.
    """
    if ("run_ids" in args.model_fields_set) + bool(args.pattern) + args.mirror != 1:
        raise Failure(
            "invalid_argument", "Give one of run_ids, pattern and mirror.", "list_runs takes the same pattern."
        )
    if args.mirror:
        freed = free_mirror(project, builds_in_use(project), dry_run=args.dry_run)
        note = "The next build imports the project anew. A run whose build has gone needs an env_path to resume."
        return {**_listed(freed, args), "note": f"{_DRY_RUN if args.dry_run else ''} These are folders. {note}".strip()}
    names = project.runs_like(args.pattern) if args.pattern else args.run_ids
    if args.pattern and not names:
        raise Failure("run_not_found", f"No run id is like {args.pattern!r}.", "list_runs shows the runs.")
    plans, left_out = prune.prune(project, names, args.keep, needed_weights(project), dry_run=args.dry_run)
    reply = _listed({path: size for plan in plans for path, size in plan.sizes.items()}, args)
    if parked := [plan for plan in plans if plan.weights_id]:
        reply["parked"] = {plan.name: _parked(project, plan.weights_id or "") for plan in parked}
        reply["note"] = "init_from takes a parked run's id, its archive_id, or one of these paths."
    findings = [replace(failure.as_finding(), severity="warning") for failure in left_out]
    if findings := [*findings, *(_kept_others(plan) for plan in plans if plan.others)]:
        reply["findings"] = findings
    if args.dry_run:
        reply["note"] = _DRY_RUN
    return reply


def _listed(sizes: dict[Path, int], args: PruneRuns) -> Pruned:
    return {
        "files": replies.first(list(map(str, sizes)), args.limit),
        "total_files": len(sizes),
        "bytes": sum(sizes.values()),
        "dry_run": args.dry_run,
    }


def _kept_others(plan: PrunePlan) -> Finding:
    names = ", ".join(path.relative_to(plan.folder).as_posix() for path in plan.others[:8])
    message = f"{plan.name!r} holds {len(plan.others)} files that are not its own, or may not be. They are not deleted."
    place = f"the archive, as {plan.others_id}" if plan.others_id else "the archive"
    fix = f"They go to {place}. To delete them too, prune that entry with keep='nothing'."
    return Finding(
        "stale_files", "info", message, names, fix if plan.removes_folder else "Delete them by hand if you are sure."
    )


def _parked(project: Project, archive_id: str) -> dict[str, Any]:
    return {
        "archive_id": archive_id,
        "weights": [str(path) for path in sorted(archive.content_of(project, archive_id).glob("*/*.pt"))],
    }


class RestoreArchived(Arguments):
    """The arguments of restore_archived."""

    archive_id: str | None = Field(default=None, description="Omit to list the archive.")
    limit: MostN = None


class Archive(Reply, total=False):
    """The reply of restore_archived."""

    entries: list[dict[str, Any]]
    total: int
    restored: str
    run_id: str
    path: str
    archived: str


@tool("destroys")
def restore_archived(project: Project, args: RestoreArchived, _: Progress) -> Archive:
    """Undo a force_training or a deploy_model by putting the archived run or model back, or list the archive."""
    if not args.archive_id:
        entries = list(archive.entries(project).items())
        listed = [
            {
                "archive_id": archive_id,
                "kind": entry.kind,
                "origin": entry.origin,
                "archived_at": local_time(entry.archived_at),
                "reason": entry.reason,
                "bytes": size_of(archive.content_of(project, archive_id)),
            }
            for archive_id, entry in replies.newest(entries, -1 if args.limit is None else args.limit)
        ]
        return {"entries": listed, "total": len(entries)}
    entry, target, displaced = restore(project, args.archive_id)
    reply: Archive = {"restored": args.archive_id, "path": str(target)}
    if entry.kind != "model":
        reply["run_id"] = entry.origin
    if displaced:
        reply["archived"], reply["note"] = displaced, "What stood in its place is now in the archive."
    return reply
