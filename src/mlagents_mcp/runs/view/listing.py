"""Finding a project's runs, quickly enough for thousands of them."""

import os
from pathlib import Path

from mlagents_mcp.errors import Failure
from mlagents_mcp.project import Project
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.store.records import RunRecord, read_record
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.runs.view.state import current_state
from mlagents_mcp.trainer.results import newest_launch


def find_runs(project: Project, status: str | None, process_table: ProcessTable) -> list[str]:
    """Returns the ids of all runs, or of those with a status, with the one launched last at the end."""
    found = []
    for run_id in project.run_ids():
        folder = f"{project.results}{os.sep}{run_id}"
        try:
            record = read_record(folder)
            if not status or current_state(RunStore(project, Path(folder)), record, process_table)[0].status == status:
                found.append((_begun(folder, record), run_id))
        except (Failure, OSError):  # such a run is listed with its problem, and must not hide the others
            found += [(0.0, run_id)] if status in (None, "", "failed") else []
    return [run_id for _, run_id in sorted(found)]


def _begun(folder: str, record: RunRecord | None) -> float:
    if record:
        return record.attempts[-1].created_at if record.attempts else record.created_at
    return newest_launch(folder) or os.stat(folder).st_mtime
