"""Finding what this project's ended runs left running. A process that cannot be tied to one is never touched."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host import processes
from mlagents_mcp.host.files import same_folder
from mlagents_mcp.host.processes import Marker
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.processes import ProcessTable, players_among, recorded_processes
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.arguments import PLAYER_FLAG, trainer_arguments
from mlagents_mcp.trainer.run_script import is_abandoned

Kind = Literal["mlagents-learn", "unity-build"]


@dataclass(frozen=True)
class FoundProcess:
    """A trainer or a player that is running on this machine."""

    process: psutil.Process
    kind: Kind
    command: str
    reason: str = ""


def _describe(process: psutil.Process, reason: str = "") -> FoundProcess:
    kind: Kind = "unity-build" if players_among([process]) else "mlagents-learn"
    return FoundProcess(process, kind, " ".join(processes.command_line(process))[:200], reason)


def _is_leftover(project: Project, mark: Marker, process_table: ProcessTable) -> bool | None:
    """Returns None when the process does not belong to this project."""
    if mark.role == "errand":
        return is_abandoned(mark) if same_folder(mark.folder, project.results) else None
    folder = Path(mark.folder)
    if mark.role not in ("supervisor", "trainer") or not same_folder(folder.parent, project.results):
        return None
    if mark.role == "supervisor" or process_table.with_marker(mark._replace(role="supervisor")):
        return False
    try:
        run = Run(project, folder, process_table)
        return not (folder.is_dir() and run.attempt and run.attempt.token == mark.token and run.state.live)
    except Failure:  # a record that we cannot read proves no end
        return False


def find_leftovers(project: Project) -> tuple[list[FoundProcess], list[FoundProcess]]:
    """Returns what ended runs left running, and the trainers and players that belong to no run of ours."""
    process_table = ProcessTable()
    verdicts = {mark: _is_leftover(project, mark, process_table) for mark in {mark for _, mark in process_table.marked}}
    leftovers = {process for process, mark in process_table.marked if verdicts[mark]}
    ours = {process for process, mark in process_table.marked if verdicts[mark] is not None}
    strangers = {
        process: line
        for process in processes.all_processes()
        if process not in ours
        and (PLAYER_FLAG in (line := processes.command_line(process)) or trainer_arguments(line) is not None)
    }
    for run_id in project.run_ids() if strangers else []:
        with suppress(Failure):
            run = Run(project, project.results / run_id, process_table)
            if run.attempt and run.attempt.runs_in(run.files.path):
                family = recorded_processes(run.store.heartbeat(run.attempt))
                (ours if run.state.live else leftovers).update(family)
    reason = "It was not started by a run of this project. If it is yours, stop it where you started it."
    left_alone = [_describe(process, reason) for process in strangers if process not in ours | leftovers]
    return [_describe(process) for process in sorted(leftovers, key=lambda process: process.pid)], left_alone
