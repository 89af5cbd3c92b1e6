"""Runs one of our scripts in the trainer's own Python, and cleans up its processes and files."""

import json
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host import processes, spawn
from mlagents_mcp.project.settings import Project
from mlagents_mcp.trainer.locate import Trainer

REINSTALL = "Recreate that environment, or run check_setup(install_trainer=true)."

SCRIPTS = Path(__file__).parent.parent / "inside"


class ScriptProcess:
    """One run of a script from `inside/`, with a temporary folder for its request and log."""

    def __init__(self, project: Project, trainer: Trainer, folder: Path, device: str | None) -> None:
        self.folder = folder
        self.log = folder / "console.log"
        self._project = project
        self._trainer = trainer
        self._device = device
        # The token names our process, so that cleanup can tell a script in progress from one whose caller died.
        owner = processes.own_id()
        self._marker = processes.Marker(
            "errand", f"{owner.pid} {owner.started} {uuid.uuid4().hex}", str(project.results)
        )
        self._child: subprocess.Popen[bytes] | None = None

    def start(self, script: str, request: dict[str, Any], *more: Path, pipes: bool = False) -> subprocess.Popen[bytes]:
        assert self._trainer.python
        request_file = self.folder / "request.json"
        request_file.write_text(json.dumps(request))
        argv = [self._trainer.python, str(SCRIPTS / script), str(request_file), *map(str, more)]
        try:
            env = self._trainer.environment(self._device) | self._marker.variables()
            self._child = spawn.start(argv, self._project.root, env, self.log, pipes=pipes)
        except OSError as problem:
            raise Failure("trainer_broken", f"The trainer's Python cannot be started: {problem}.", REINSTALL) from None
        return self._child

    def end(self) -> None:
        """Kills the script and every process that it started."""
        if self._child:
            tree = []
            with suppress(psutil.Error):
                tree = processes.process_tree(psutil.Process(self._child.pid)) if self._child.poll() is None else []
            processes.kill_with_marker(self._marker, tree)
            self._child.wait()
            if self._child.stdout:
                self._child.stdout.close()


def is_abandoned(marker: processes.Marker) -> bool:
    """Says whether the process that started this script process has ended."""
    pid, started, _ = marker.token.split()
    return processes.ProcessId(int(pid), started, processes.HOST).find() is None


@contextmanager
def script_process(project: Project, trainer: Trainer, device: str | None = "cpu") -> Iterator[ScriptProcess]:
    with tempfile.TemporaryDirectory(prefix="mlagents-mcp-", ignore_cleanup_errors=True) as folder:
        running = ScriptProcess(project, trainer, Path(folder), device)
        try:
            yield running
        finally:
            running.end()
