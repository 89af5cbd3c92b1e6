"""What we store about a run, inside the run's folder.

`run.json` belongs to the supervisor while one lives, and otherwise to whoever holds the run's lock.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mlagents_mcp.findings import Finding, Health
from mlagents_mcp.host.processes import Marker, ProcessId
from mlagents_mcp.project import OWN_FOLDER
from mlagents_mcp.records import Record, Stored, load
from mlagents_mcp.runs.launch.request import SlurmOptions, StopWhen
from mlagents_mcp.runs.status import EndReason
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.locate import Trainer
from mlagents_mcp.trainer.results import ResultFolder


class Outcome(Stored):
    end_reason: EndReason
    ended_at: float
    detail: str = ""
    return_code: int | None = None
    saved: dict[str, int] = {}  # the step of each final model that this attempt wrote
    findings: list[Finding] = []  # those that the files alone would not show again
    health: Health = "unknown"
    undone: bool = False  # a resume that never loaded its weights
    peak_memory: int = 0


class Settings(Stored):
    """All that a launch was asked for, with every default filled in."""

    trainer: Trainer
    game: GameSettings
    config_path: str
    overrides: dict[str, Any] = {}
    base_port: int | None = None
    port_is_fixed: bool = False
    max_minutes: float | None = None
    stop_when: StopWhen | None = None
    max_resumes: int = 0
    ignore: list[str] = []
    slurm: SlurmOptions | None = None
    decision_periods: dict[str, int] = {}


class Attempt(Stored):
    number: int
    token: str  # of the launch; its automatic resumes share it
    folder: str  # where the run was then: a copy of the folder does not own the original's processes
    created_at: float
    settings: Settings
    resumed: bool = False
    loads_weights: bool = False
    resumes_used: int = 0
    minutes_used: float = 0.0
    launcher: ProcessId | None = None
    supervisor: ProcessId | None = None
    process: ProcessId | None = None
    port: int | None = None
    started_at: float | None = None
    connected_at: float | None = None
    ready: str | None = None  # the trainer's own line
    outcome: Outcome | None = None

    def marker(self, role: Literal["supervisor", "trainer"]) -> Marker:
        return Marker(role, self.token, self.folder)


class Parent(Stored):
    path: str
    run_id: str | None = None
    behavior_name: str | None = None
    step: int | None = None


class Waiting(Stored):
    """A campaign's job that has not been launched."""

    driver: ProcessId
    config_path: str
    env_path: str | None = None
    outcome: Outcome | None = None


class RunRecord(Record):
    created_at: float
    note: str | None = None
    campaign: str | None = None
    waiting: Waiting | None = None
    parents: dict[str, Parent] = {}
    attempts: list[Attempt] = []


class StopRequest(Record):
    reason: EndReason
    timeout: float = 120.0
    detail: str = ""


class Heartbeat(Record):
    """What only the trainer's machine can know, written by the supervisor every few seconds."""

    at: float = 0.0
    sleeps: list[tuple[float, float]] = []
    family: list[ProcessId] = []
    workers_lost: int = 0
    players_busy_at: float | None = None
    peak_memory: int = 0
    memory_free_share: float = 1.0
    disk_free: int | None = None


class SlurmJob(Record):
    job_id: str
    submitted_at: float


@dataclass(frozen=True)
class AttemptFiles:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def source_config(self) -> Path:
        """The user's file as it was."""
        return self.path / "source.yaml"

    @property
    def console(self) -> Path:
        return self.path / "console.log"

    @property
    def supervisor_log(self) -> Path:
        return self.path / "supervisor.log"

    @property
    def stop_request(self) -> Path:
        return self.path / "stop.json"

    @property
    def interrupt_sent(self) -> Path:
        return self.path / "interrupted"

    @property
    def pulse(self) -> Path:
        return self.path / "pulse.json"

    @property
    def job(self) -> Path:
        return self.path / "job.json"

    @property
    def job_script(self) -> Path:
        return self.path / "job.sh"

    @property
    def cancelled(self) -> Path:
        return self.path / "cancelled"

    @property
    def ballast(self) -> Path:
        """Deleted to make room for the outcome on a full disk."""
        return self.path / "ballast"

    @property
    def kept(self) -> Path:
        return self.path / "kept"

    @property
    def set_aside(self) -> Path:
        return self.path / "set-aside"

    def starting_weights(self, number: int) -> Path:
        return self.path / "init" / f"{number}.pt"


class RunFiles(ResultFolder):
    @property
    def own(self) -> Path:
        return self.path / OWN_FOLDER

    @property
    def record(self) -> Path:
        return self.own / "run.json"

    @property
    def evaluations(self) -> Path:
        return self.own / "evaluations"

    def best(self, behavior: str) -> Path:
        return self.own / "best" / behavior

    def attempt(self, number: int) -> AttemptFiles:
        return AttemptFiles(self.own / f"attempt-{number}")


def read_record(folder: Path | str) -> RunRecord | None:
    # Text, not Path objects: listing a thousand runs would spend most of its time making those.
    return load(RunRecord, f"{folder}/{OWN_FOLDER}/run.json")
