"""Which of this machine's processes belong to a run."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil

from mlagents_mcp.host import processes
from mlagents_mcp.host.files import same_folder
from mlagents_mcp.host.processes import Marker
from mlagents_mcp.metrics.event_file import host_and_pid, launch_order
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.runs.store.output import TrainerOutput
from mlagents_mcp.runs.store.records import Attempt, Heartbeat
from mlagents_mcp.trainer.arguments import PLAYER_FLAG, run_folder_of, trainer_arguments

_HANDOVER_SECONDS = 60.0  # from writing the record until the supervisor has entered itself in it


class ProcessTable:
    """One look at the machine's processes, taken when first needed and shared by all the runs of one call."""

    @cached_property
    def marked(self) -> list[tuple[psutil.Process, Marker]]:
        return processes.marked()

    @cached_property
    def by_hand(self) -> list[tuple[psutil.Process, Path]]:
        """Trainers that we did not start, with the folder that each writes to. Forked workers are left out."""
        found = {}
        for process in processes.all_processes(only_readable=True):
            arguments = trainer_arguments(processes.command_line(process))
            if arguments is not None and not processes.marker_of(process):
                with suppress(psutil.Error):
                    found[process.pid] = (process, run_folder_of(arguments, Path(process.cwd())), process.ppid())
        return [(process, folder) for process, folder, parent in found.values() if parent not in found]

    def trainer_by_hand(self, output: TrainerOutput) -> psutil.Process | None:
        """Finds a trainer that writes to the folder, whatever command or script started it."""
        folder = output.files.path
        for name, behavior in output.event_files.items():
            host, pid = host_and_pid(name)  # the trainer puts its own pid into the name
            if host == processes.HOST and pid in self._pids:
                with suppress(psutil.Error):
                    # A script may live on after its training has ended, or go on to train something else.
                    if _writes(process := psutil.Process(pid), folder, Path(behavior, name)) and not output.exited:
                        return process
        # Until the game has connected there is no event file, and only the command line tells.
        return next((process for process, target in self.by_hand if same_folder(target, folder)), None)

    @cached_property
    def _pids(self) -> set[int]:
        return set(psutil.pids())

    def with_marker(self, mark: Marker) -> list[psutil.Process]:
        return [process for process, found in self.marked if found == mark]

    def supervised(self, attempt: Attempt) -> bool:
        """Whether the attempt has a living supervisor, or is about to get one."""
        if attempt.supervisor:
            return attempt.supervisor.find() is not None
        handing_over = attempt.launcher and time.time() - attempt.created_at < _HANDOVER_SECONDS
        return bool(
            (handing_over and attempt.launcher and attempt.launcher.find())
            or self.with_marker(attempt.marker("supervisor"))
        )

    def trainer(self, attempt: Attempt) -> psutil.Process | None:
        if attempt.process:
            return attempt.process.find()
        return innermost_trainer(self.with_marker(attempt.marker("trainer")), attempt)


def _writes(process: psutil.Process, folder: Path, event_file: Path) -> bool:
    """Whether the process whose pid is in an event file's name still writes that file, in this folder."""
    began = launch_order(event_file.name)[0]
    # A process that is younger than the file has only been given the same pid.
    if not processes.is_running(process) or processes.start_time(process) > began + 2:
        return False
    # A copy of a live run has the same file. The trainer's arguments then lead to the original.
    original = run_folder_of(processes.command_line(process)[1:], Path(process.cwd()))
    return same_folder(original, folder) or not (original / event_file).exists()


def innermost_trainer(candidates: Sequence[psutil.Process], attempt: Attempt) -> psutil.Process | None:
    """Finds the trainer among its wrappers, which repeat its arguments, and its workers, which are its children."""
    config = RunFiles(Path(attempt.folder)).attempt(attempt.number).config
    with suppress(psutil.Error):
        commands = {process: line for process in candidates if str(config) in (line := processes.command_line(process))}
        by_depth = sorted(commands, key=lambda process: len(process.parents()))
        return next((process for process in by_depth if commands[process] == commands[by_depth[-1]]), None)
    return None


def players_among(family: Sequence[psutil.Process]) -> list[psutil.Process]:
    return [process for process in family if PLAYER_FLAG in processes.command_line(process)]


def recorded_processes(heartbeat: Heartbeat | None) -> list[psutil.Process]:
    """The processes that a heartbeat lists. This finds those whose marker a wrapper removed or the system hides."""
    return [process for known in (heartbeat.family if heartbeat else []) if (process := known.find())]
