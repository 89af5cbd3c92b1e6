"""The records that we keep inside a run's folder. Only `RunStore` writes them."""

import hashlib
import time
from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator

from mlagents_mcp.base.codes import EndReason, Learner, Speedups, StoppedBy
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding, Health
from mlagents_mcp.host.files import folder_id, same_folder
from mlagents_mcp.host.processes import Marker, ProcessId
from mlagents_mcp.metrics.estimates import Estimate
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.project.records import Record, Stored, load
from mlagents_mcp.project.settings import OWN_FOLDER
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
    cause: Finding | None = None  # the first error that the checks found at the end
    undone: bool = False  # it was a resume that never loaded its weights, so the files were put back
    peak_memory: int = 0
    peak_cores: float = 0.0
    event_files: list[str] | None = None  # all that the run had at the end, so that a later launch by hand shows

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
    build_hash: str | None = None
    speedups: Speedups | None = None  # None leaves it to MLAGENTS_SPEEDUPS, also in a later resume
    learner: Learner = "stock"
    by_clock: bool = False
    league: bool = False
    keep_early: bool = False
    relayed: bool = False  # it reaches the Editor through the relay

    def model_post_init(self, _: Any) -> None:
        self.executor = self.executor or ("slurm" if self.slurm else "local")


class Attempt(Stored):
    """One start of the trainer. A run has one for its launch and one for each resume."""

    number: int
    token: str  # marks the launch's processes, and is shared by its automatic resumes
    folder: str  # where the run was, so that a copy of the folder does not claim the original's processes
    folder_id: str | None = None  # which folder that was, so that it is still known after a rename
    created_at: float
    settings: Settings
    git_commit: str | None = None
    git_dirty: bool | None = None
    resumed: bool = False
    loads_weights: bool = False
    adapts_weights: bool = False
    from_steps: dict[str, int] = {}  # the step that each behavior resumed from
    earlier_event_files: list[str] | None = None  # all that the run had before this attempt
    earlier_config: str | None = None  # the hash of configuration.yaml before this attempt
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

    @property
    def seconds_by_clock(self) -> float | None:
        """How long it will train, if its schedules go by that."""
        limit = self.settings.max_minutes
        return 60 * max(0.01, limit - self.minutes_used) if limit and self.settings.by_clock else None

    def marker(self, role: Literal["supervisor", "trainer"]) -> Marker:
        return Marker(role, self.token, self.folder)

    def runs_in(self, folder: Path | str) -> bool:
        """Whether this is the folder that the attempt was started in, under any name, and not a copy of it."""
        return same_folder(folder, self.folder) or (self.folder_id is not None and self.folder_id == folder_id(folder))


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
    goal: Goal | None = None
    campaign: str | None = None
    waiting: Waiting | None = None
    parents: dict[str, Parent] = {}
    attempts: list[Attempt] = []
    uid: str = ""
    only_ours: bool = False  # it began in an empty folder, and no launch by hand came between its attempts

    def model_post_init(self, _: Any) -> None:
        # Release 1.0.0 gave runs no uid. Every reader derives the same one, so reading needs no write.
        self.uid = self.uid or uid_from(repr(self.created_at))


class StopRequest(Record, _NamesWhoStopped):
    """A request to the supervisor to save and end the run."""

    reason: EndReason
    timeout: float = 120.0
    detail: str = ""

    @property
    def why(self) -> str:
        return self.detail or "A user asked for it."


class Heartbeat(Record):
    """Measurements from the trainer's machine, which the supervisor writes every few seconds."""

    at: float = 0.0
    sleeps: list[tuple[float, float]] = []
    family: list[ProcessId] = []  # the trainer's process tree
    workers_lost: int = 0
    players_busy_at: float | None = None
    peak_memory: int = 0
    peak_cores: float = 0.0  # of the trainer and its players together, over half a minute
    memory_free_share: float = 1.0
    disk_free: int | None = None


class BehaviorReport(Stored):
    """What the trainer plugin saw of one behavior."""

    observations: list[dict[str, Any]] = []
    actions: dict[str, Any] = {}
    loading: bool = False
    loaded: dict[str, Any] | None = None  # the path, hash and step of the weights
    load_errors: list[str] = []
    adapted: dict[str, Any] | None = None
    not_adapted: str | None = None  # the reason
    learner: Learner = "stock"
    final_step: int | None = None


class TrainerReport(Record):
    """What the plugin inside the trainer has reported of an attempt."""

    pid: int
    behaviors: dict[str, BehaviorReport] = {}
    speedups: dict[str, Any] = {}
    versions: dict[str, str] = {}


class Adaptation(Record):
    """What the plugin is to make of each file of starting weights: the user's lists, and the old game's sensors."""

    weights: dict[str, dict[str, Any]]


class SchedulerJob(Record):
    """The job that a scheduler made for an attempt."""

    job_id: str
    submitted_at: float


class Evaluation(Record):
    """The result of playing one model for a number of episodes."""

    behavior_name: str
    step: int | None
    weights_sha256: str | None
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
    model_sha256: str | None = None
    build_hash: str | None = None
    conditions: str | None = None  # a hash of all that must be the same for two scores to be compared
    environment_parameters: dict[str, Any] = {}
    custom_stats: dict[str, float] = {}
    judged_on: str | None = None
    lower_is_better: bool = False
    is_rate: bool = False
    score: tuple[float, float, float] | None = None  # the mean, its standard error and its degrees of freedom
    opponent_sha256: str | None = None
    games: tuple[int, int, int] | None = None  # wins, losses and draws

    @property
    def score_interval(self) -> tuple[float, float] | None:
        bounds = Estimate(*self.score).interval if self.score else None
        return (max(0.0, bounds[0]), min(1.0, bounds[1])) if bounds and (self.games or self.is_rate) else bounds


def uid_from(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def read_record(folder: Path | str) -> RunRecord | None:
    # The path is text, because listing a thousand runs would spend most of its time making Path objects.
    return load(RunRecord, f"{folder}/{OWN_FOLDER}/run.json")
