"""The project's one TensorBoard, whichever server or command started it."""

import http.client
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.build import port_taken
from mlagents_mcp.host import ports, processes
from mlagents_mcp.host.processes import Marker
from mlagents_mcp.project.records import Record, load
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tasks.task import Task
from mlagents_mcp.trainer.locate import find_trainer

_USUAL_PORT = 6006
_START_SECONDS = 90.0
_LOCK = "TensorBoard"


class TensorBoardRecord(Record):
    """The port of a TensorBoard that we started."""

    token: str
    results: str
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/"

    def task(self, project: Project) -> Task:
        return Task(project.store / "tensorboard", Marker("tensorboard", self.token, self.results))


def _record(project: Project) -> Path:
    return project.store / "tensorboard" / f"{processes.HOST}.json"


def current(project: Project) -> TensorBoardRecord | None:
    board = load(TensorBoardRecord, _record(project))
    if board is None or board.results != str(project.results):  # the record came along with a copy of the project
        return None
    return board if board.task(project).is_running() else None


def start(project: Project, port: int | None, progress: Progress) -> TensorBoardRecord:
    with project.lock(_LOCK):
        return current(project) or _start(project, port, progress)


def stop(project: Project) -> None:
    if current(project):
        with project.lock(_LOCK):
            _stop(project)


@contextmanager
def paused(project: Project) -> Iterator[None]:
    """Stops TensorBoard for a while, because on Windows its open files keep a folder from being moved."""
    if current(project) is None:
        yield
        return
    with project.lock(_LOCK):
        board = _stop(project)
        try:
            yield
        finally:
            if board:
                with suppress(Failure):  # the move matters more, and `tensorboard` will tell of the fault
                    _start(project, board.port, Progress())


def _stop(project: Project) -> TensorBoardRecord | None:
    if board := current(project):
        board.task(project).kill()
    return board


def _start(project: Project, wanted: int | None, progress: Progress) -> TensorBoardRecord:
    trainer = find_trainer(project)
    if trainer.python is None:
        fix = f"Run it where the trainer lives: tensorboard --logdir {project.results}. plot_metrics needs none."
        raise Failure("trainer_opaque", "The trainer is behind a wrapper, so its TensorBoard cannot be found.", fix)
    with ports.claim(wanted or _USUAL_PORT, 1, exact=wanted is not None) as port:
        if port is None:
            raise Failure("port_in_use", port_taken(wanted or _USUAL_PORT).message, "Leave port out, or give another.")
        board = TensorBoardRecord(token=uuid.uuid4().hex, results=str(project.results), port=port)
        task = board.task(project)
        project.stored("tensorboard")
        task.log.write_bytes(b"")
        board.save(_record(project))
        project.results.mkdir(parents=True, exist_ok=True)
        command = [trainer.python, "-m", "tensorboard.main", f"--logdir={project.results}", "--host=127.0.0.1"]
        task.start([*command, f"--port={port}"], project.root, trainer.environment())
        for _ in progress.polling(_START_SECONDS):
            progress.report("Starting TensorBoard")
            if not task.is_running():
                break
            if _answers(port):
                return board
    task.kill()
    fix = "Run check_setup. plot_metrics needs none."
    raise Failure("tensorboard_failed", f"TensorBoard did not start: {task.last_words}", fix)


def _answers(port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=2)
    try:
        connection.request("GET", "/data/environment")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()
