"""The tool that lists the runs."""

import math
from contextlib import suppress
from typing import Literal, get_args

from pydantic import Field

from mlagents_mcp.base.arguments import Arguments
from mlagents_mcp.base.codes import Learning, Status
from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.summary import needing_attention
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.models.origins import deployed_among
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.diagnosis.health import check_health
from mlagents_mcp.runs.diagnosis.verdict import verdict_of
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.view.listing import begun, find_runs, where_runs_lie
from mlagents_mcp.runs.view.notes import local_time, notes_of
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.replies import Reply, RunState
from mlagents_mcp.tools.tool import LastN, tool

_NOTE_CHARS = 120


class ListRuns(Arguments):
    """The arguments of list_runs."""

    status_filter: str | None = Field(default=None, description="running, completed, stopped or failed.")
    last_n: LastN = 20
    pattern: str | None = Field(default=None, description="Only run ids like this, such as walk-*.")
    sort: Literal["recent", "score"] = Field(default="recent", description="The newest or the best comes last.")


class ListedRun(RunState, total=False):
    """One run in the list."""

    learning: Learning
    pid: int | None
    config_path: str
    env_path: str | None
    score: float | None
    started: str
    parents: list[str]
    deployed: bool


class Runs(Reply, total=False):
    """The reply of list_runs."""

    runs: list[ListedRun]
    total: int


@tool("reads", legacy=True)
def list_runs(project: Project, args: ListRuns, _: Progress) -> Runs:
    """Find a run id: all runs, those started by hand too, newest last, with status and score. For one run use
    get_run_status; get_campaign lists campaigns.
    """
    if args.status_filter and args.status_filter not in get_args(Status):
        fix = f"{did_you_mean(args.status_filter, get_args(Status))}Use one of: {', '.join(get_args(Status))}."
        raise Failure("invalid_argument", f"{args.status_filter!r} is not a status.", fix)
    found = find_runs(project, args.status_filter, process_table := ProcessTable(), args.pattern)
    if args.sort == "score":
        found.sort(key=lambda run_id: _merit(Run(project, project.results / run_id, process_table)))
    shown = [Run(project, project.results / run_id, process_table) for run_id in replies.newest(found, args.last_n)]
    deployed = deployed_among(project, shown)
    reply: Runs = {"runs": [_listed(run, run.id in deployed) for run in shown], "total": len(found)}
    if note := where_runs_lie(project, shown):
        reply["note"] = note
    if unfinished := needing_attention(project):
        reply["findings"] = unfinished
    return reply


def _merit(run: Run) -> float:
    with suppress(Failure, OSError):
        score = Score(run.curves(run.behavior(None)))
        final = score.final
        return score.goal.sign * final if final is not None and math.isfinite(final) else -math.inf
    return -math.inf


def _listed(run: Run, is_deployed: bool) -> ListedRun:
    try:
        outcome = run.attempt.outcome if run.attempt else None
        listed: ListedRun = {
            "run_id": run.id,
            **replies.state_without_health(run, run.behavior(None)),
            "learning": verdict_of(run, run.behavior(None)).learning,
            "pid": run.state.pid,
            "config_path": run.config_path,
            "env_path": run.env_path,
            "score": replies.rounded(Score(run.curves(run.behavior(None))).final),
            "started": local_time(run.record.created_at if run.record else begun(str(run.files.path), None)),
            "deployed": is_deployed,
        }
        if len(run.behaviors) > 1:
            listed["behavior_name"] = run.behavior(None)
        if notes := notes_of(run):
            listed["note"] = last if len(last := notes[-1]["note"]) <= _NOTE_CHARS else f"{last[:_NOTE_CHARS]} [cut]"
        if run.record and run.record.parents:
            listed["parents"] = sorted({one.run_id or one.path for one in run.record.parents.values()})
        # The supervisor judged an ended run once, and its files have not changed since.
        listed["health"] = outcome.health if outcome else check_health(run)[0]
    except (Failure, OSError) as problem:
        unread: ListedRun = {"status": "failed", "phase": "ended", "end_reason": "error", "health": "unknown"}
        return {"run_id": run.id, **unread, "pid": None, "config_path": "", "env_path": None, "detail": str(problem)}
    if not run.state.live:
        listed.pop("detail", None)
        del listed["steps_per_second"], listed["eta_seconds"]
    return listed
