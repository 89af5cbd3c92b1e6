"""Finding a project's runs, quickly enough for thousands of them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.project import search
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.store.records import RunRecord, read_record
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.runs.view.state import current_state
from mlagents_mcp.runs.view.untrained import nested_runs
from mlagents_mcp.trainer.results import ResultFolder, newest_launch
from mlagents_mcp.trainer.timers import started_at


def find_runs(
    project: Project, status: str | None, process_table: ProcessTable, pattern: str | None = None
) -> list[str]:
    """Returns the ids of all runs, or of those with a status, with the one launched last at the end."""
    found = []
    for run_id in project.runs_like(pattern):
        folder = f"{project.results}{os.sep}{run_id}"
        try:
            record = read_record(folder)
            if not record and nested_runs(folder):
                continue
            if not status or current_state(RunStore(project, Path(folder)), record, process_table)[0].status == status:
                found.append((begun(folder, record), run_id))
        except (Failure, OSError):  # such a run is listed with its problem, and must not hide the others
            found += [(0.0, run_id)] if status in (None, "", "failed") else []
    return [run_id for _, run_id in sorted(found)]


def where_runs_lie(project: Project, shown: Sequence[Run]) -> str:
    """Returns sentences about the runs that a listing leaves out because they lie elsewhere, or nothing."""
    root, results = project.root, project.results
    # The far search is too slow for every listing.
    has_runs = any(run.files.logs.is_dir() for run in shown) or search.holds_runs(results)
    others = set((search.results_nearby if has_runs else search.results_anywhere)(root, results))
    for run_id in project.run_ids():
        with suppress(OSError):
            others |= {inside.parent for inside in nested_runs(f"{results}{os.sep}{run_id}")}
    found = f"The results folder is {project.shorten(results)}. " if project.results_found else ""
    return (found + project.how_to_use(sorted(others), "Runs that are not listed here lie")).strip()


def begun(folder: str, record: RunRecord | None) -> float:
    if record:
        return record.attempts[-1].created_at if record.attempts else record.created_at
    return newest_launch(folder) or started_at(ResultFolder(Path(folder))) or os.stat(folder).st_mtime
