"""The records that we keep inside a run's folder. Only `RunStore` writes them."""

import hashlib
import time
from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator

from mlagents_mcp.codes import EndReason, StoppedBy
from mlagents_mcp.errors import Failure
from mlagents_mcp.findings import Finding, Health
from mlagents_mcp.host.processes import Marker, ProcessId
from mlagents_mcp.project import OWN_FOLDER
from mlagents_mcp.records import Record, Stored, load
from mlagents_mcp.runs.options import SlurmOptions, StopWhen
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.locate import Trainer


class _NamesWhoStopped(Stored):
    stopped_by: StoppedBy | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_first_release(cls, data: Any) -> Any:
        """Release 1.0.0 had no such key, and marked a campaign's stop with this exact text."""
        if isinstance(data, dict) and str(data.get("detail")).startswith("Its campaign was stopped."):
            return {"stopped_by": "campaign"} | data
        return data


class Outcome(_NamesWhoStopped):
    """How an attempt ended."""

    end_reason: EndReason
    ended_at: float
    detail: str = ""
    return_code: int | None = None
    saved: dict[str, int] = {}  # the step of each final model that this attempt wrote
    findings: list[Finding] = []  # only those that cannot be found again from the files
    health: Health = "unknown"
    undone: bool = False  # it was a resume that never loaded its weights, so the files were put back
    peak_memory: int = 0

    @classmethod
    def of_failure(cls, failure: Failure) -> "Outcome":
        return cls(
            end_reason="error", ended_at=time.time(), detail=failure.message, findings=failure.findings, health="broken"
        )


class Settings(Stored):
    """Everything that a launch was asked for, with the defaults filled in."""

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
    executor: str = ""
    slurm: SlurmOptions | None = None
    decision_periods: dict[str, int] = {}

    def model_post_init(self, _: Any) -> None:
        self.executor = self.executor or ("slurm" if self.slurm else "local")


class Attempt(Stored):
    """One start of the trainer. A run has one for its launch and one for each resume."""

    number: int
    token: str  # marks the launch's processes, and is shared by its automatic resumes
    folder: str  # where the run was, so that a copy of the folder does not claim the original's processes
    created_at: float
    settings: Settings
    resumed: bool = False
    loads_weights: bool = False
    from_steps: dict[str, int] = {}  # the step that each behavior resumed from
    resumes_used: int = 0
    minutes_used: float = 0.0
    launcher: ProcessId | None = None
    supervisor: ProcessId | None = None
    process: ProcessId | None = None
    port: int | None = None
    started_at: float | None = None
    connected_at: float | None = None
    ready: str | None = None  # the console line that showed the trainer to be ready
    outcome: Outcome | None = None

    def marker(self, role: Literal["supervisor", "trainer"]) -> Marker:
        return Marker(role, self.token, self.folder)


class Parent(Stored):
    """The weights that a behavior started from."""

    path: str
    run_id: str | None = None
    behavior_name: str | None = None
    step: int | None = None


class Waiting(Stored):
    """A campaign's job that has not been launched yet."""

    driver: ProcessId
    config_path: str
    env_path: str | None = None
    outcome: Outcome | None = None


class RunRecord(Record):
    """The content of run.json."""

    created_at: float
    note: str | None = None
    campaign: str | None = None
    waiting: Waiting | None = None
    parents: dict[str, Parent] = {}
    attempts: list[Attempt] = []
    uid: str = ""

    def model_post_init(self, _: Any) -> None:
        # Release 1.0.0 gave runs no uid. Every reader derives the same one, so reading needs no write.
        self.uid = self.uid or uid_from(repr(self.created_at))


class StopRequest(Record, _NamesWhoStopped):
    """A request to the supervisor to save and end the run."""

    reason: EndReason
    timeout: float = 120.0
    detail: str = ""


class Heartbeat(Record):
    """Measurements from the trainer's machine, which the supervisor writes every few seconds."""

    at: float = 0.0
    sleeps: list[tuple[float, float]] = []
    family: list[ProcessId] = []  # the trainer's process tree
    workers_lost: int = 0
    players_busy_at: float | None = None
    peak_memory: int = 0
    memory_free_share: float = 1.0
    disk_free: int | None = None


class SchedulerJob(Record):
    """The job that a scheduler made for an attempt."""

    job_id: str
    submitted_at: float


class Evaluation(Record):
    """The result of playing one checkpoint for a number of episodes."""

    behavior_name: str
    step: int
    weights_sha256: str
    evaluated_at: float
    env_path: str
    seed: int
    deterministic: bool
    episodes: int
    mean_reward: float
    std_reward: float
    interval: tuple[float, float] | None
    mean_episode_length: float
    mean_group_reward: float | None = None
    group_interval: tuple[float, float] | None = None
    lessons: dict[str, int] = {}
    opponent: str | None = None
    against_itself: bool = False


def uid_from(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def read_record(folder: Path | str) -> RunRecord | None:
    # The path is text, because listing a thousand runs would spend most of its time making Path objects.
    return load(RunRecord, f"{folder}/{OWN_FOLDER}/run.json")
