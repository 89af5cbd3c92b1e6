"""Refusing to touch a run's folder while a trainer writes to it, other runs lie in it, or the game uses it."""

from pathlib import Path

import psutil

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.host import processes
from mlagents_mcp.host.files import same_folder
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.results import ResultFolder
from mlagents_mcp.unity.project import find_unity_root, scan

_EXIT_SECONDS = 5.0


def despite_damage(project: Project, folder: Path, process_table: ProcessTable | None = None) -> Run:
    """Looks at a run. If its record is damaged, it is judged by the trainer's files alone."""
    run = Run(project, folder, process_table)
    try:
        run.state  # noqa: B018
    except Failure as failure:
        if failure.code != "record_damaged":
            raise
        return Run.without_record(project, folder, run.process_table)
    return run


def _stays(supervisor: psutil.Process) -> bool:
    """One whose run has just ended, and has been replaced by another, needs a moment to exit."""
    return all(processes.is_running(supervisor) for _ in Progress().polling(_EXIT_SECONDS, 0.05))


def refuse_if_live(
    project: Project, folder: Path, queued_in: str | None = None, process_table: ProcessTable | None = None
) -> Run:
    """Returns the run, unless it is live. A job that only waits in the campaign `queued_in` does not count as live."""
    run = despite_damage(project, folder, process_table)
    own_place = queued_in and run.record and run.record.campaign == queued_in and run.state.phase == "queued"
    live = run.state.live and not (own_place and run.attempt is None)
    if run.record is None:  # it may have been deleted or damaged under a supervisor that is still at work
        marked = run.process_table.marked
        live |= any(
            _stays(one) for one, mark in marked if mark.role == "supervisor" and same_folder(mark.folder, folder)
        )
    if live:
        fix = "Let it end, or stop and save it with stop_training."
        raise Failure("run_is_live", f"Run {folder.name!r} is running.", fix)
    return run


def refuse_if_it_holds_runs(folder: Path) -> None:
    """A run id such as exp/run1, given by hand, makes `exp` look like one run when it is a folder of several."""
    if inside := [path.relative_to(folder.parent).as_posix() for path in ResultFolder(folder).runs_inside()]:
        raise Failure(
            "holds_other_runs",
            f"{folder.name!r} is a folder that holds other runs: {', '.join(inside[:10])}.",
            f"Choose another run id, or move those runs out. To work on them, set MLAGENTS_RESULTS_DIR to {folder}.",
        )


def models_in_use(project: Project) -> list[Path]:
    """Returns the game's models. If the results folder lies under Assets, only those that the game refers to count."""
    root = find_unity_root(project.root)
    if root is None:
        return []
    found, results = scan(root), project.results.resolve()
    used = {agent.model for agent in found.agents} | {model.path for model in found.models if model.referenced_by}
    paths = {model.path: (root / model.path).resolve() for model in found.models}
    return [path for name, path in paths.items() if name in used or not path.is_relative_to(results)]


def models_used_from(project: Project, folder: Path) -> list[Path]:
    """Returns the models that the game uses right where they lie in a run's folder."""
    real = folder.resolve()
    return [model for model in models_in_use(project) if model.is_relative_to(real)] if "Assets" in real.parts else []


def refuse_if_game_uses(project: Project, folder: Path) -> None:
    """Unity does not look into the archive, so an agent whose model went there would be left with none."""
    for model in models_used_from(project, folder):
        fix = "Choose another run id, or deploy_model to a place outside the run and give the agent that model."
        raise Failure("run_is_deployed", f"The game uses {project.shorten(model)}, which lies in this run.", fix)
