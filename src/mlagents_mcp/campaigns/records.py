"""What we store about a campaign. Whoever starts it writes plan.json, and its driver writes ledger.json."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mlagents_mcp.base.codes import EndReason, Status, status_of
from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.campaigns.request import Job, StartCampaign
from mlagents_mcp.configs.template import Behavior
from mlagents_mcp.evaluation.records import Comparison
from mlagents_mcp.host import processes
from mlagents_mcp.host.processes import Marker, ProcessId
from mlagents_mcp.project.journal import Journal
from mlagents_mcp.project.records import Record, Stored, load
from mlagents_mcp.project.settings import Project, check_name
from mlagents_mcp.trainer.results import names_in

_REMOTE_HEARTBEAT_SECONDS = 420.0  # a driver on another login node may spend minutes in one launch's checks


class AutoPlan(Stored):
    """What an auto campaign has found out and decided. Its driver adds the sweep and the job to the arguments."""

    job: dict[str, Any]  # what all of its runs have in common
    behaviors: list[Behavior] = []  # empty if the user gave a config
    devices: list[str | None] = [None]
    decisions: list[str] = []
    tuning: str = ""  # the decision that ended its sweep
    measuring_minutes: float | None = None  # set if it does nothing but measure the speed

    def job_of(self, campaign: "Campaign") -> Job:
        return Job.model_validate({**self.job, "config_path": str(campaign.base_config)}, extra="allow")


class CampaignPlan(Record):
    """What a campaign was asked to do."""

    created_at: float
    seed: int
    arguments: dict[str, Any]  # only those that were given, because an omitted argument is not the same as a default
    auto: AutoPlan | None = None

    @property
    def request(self) -> StartCampaign:
        return StartCampaign.model_validate(self.arguments, extra="allow")


class JobResult(Stored):
    """How a job ended. The campaign keeps it, so that a job whose run was pruned is not repeated."""

    end_reason: EndReason
    score: float | None = None
    lesson: int = 0  # how many lessons it passed
    broken: bool = False
    steps: int = 0
    rungs: dict[int, float] = {}  # a sweep trial's score at each tenth of max_steps

    @property
    def succeeded(self) -> bool:
        return status_of(self.end_reason) == "completed" and not self.broken


class Trial(Stored):
    """One setting that a sweep tries, with a run for each seed."""

    number: int
    params: dict[str, Any]
    seeds: dict[str, int]  # by run id
    confirms: int | None = None  # the trial that this one repeats on fresh seeds
    dropped: bool = False
    baseline: bool = False  # it trains the config as the user gave it


class Speed(Stored):
    """How fast a run trained."""

    steps_per_second: float  # of all behaviors together
    overhead_seconds: float  # for starting and saving
    episode_steps: float
    peak_memory: int = 0


class SpeedTrial(Stored):
    """One short run that measures a number of players and a device."""

    run_id: str
    num_envs: int
    torch_device: str | None
    speed: Speed | None = None


class CampaignEnd(Stored):
    """How a campaign ended."""

    status: Status
    reason: Literal["finished", "requested", "time_limit", "error"]
    detail: str = ""


class ShipOutcome(Stored):
    """What is in the game now, and why."""

    deployed: bool
    reason: str
    failed: bool = False  # the models could not be played or deployed, as opposed to not being good enough
    run_id: str | None = None
    step: int | None = None
    comparison: Comparison | None = None
    archived: str | None = None
    destination: str = ""
    sha256: str = ""
    warnings: list[str] = []  # they are part of the reason too


class Winner(Stored):
    """The checkpoint that came first in a campaign's ranking."""

    run_id: str
    behavior_name: str
    step: int
    score: float | None  # None if the game never sent the goal's statistic
    interval: tuple[float, float] | None = None
    lower_is_better: bool = False
    against_itself: bool = False  # so its score says nothing
    episodes_to_compare: int | None = None  # if the time that is left does not allow all

    def reaches(self, needed: float | None) -> bool:
        if self.score is None or needed is None:
            return self.score is not None
        return self.score <= needed if self.lower_is_better else self.score >= needed


class CampaignRecord(Record):
    """How far a campaign has got, which is the content of ledger.json."""

    folder: str = ""
    driver: ProcessId | None = None
    beat_at: float = 0.0
    minutes_used: float = 0.0
    steps_before: int = 0  # what its runs had trained when minutes_used was last 0
    waiting_for: str = ""
    doing: str = ""  # what it is busy with once its runs have ended
    results: dict[str, JobResult] = {}
    speed_trials: list[SpeedTrial] = []
    trials: list[Trial] = []
    ending: CampaignEnd | None = None
    episodes_to_rank: int | None = None  # if the time that is left does not allow all
    ranking_began: float | None = None  # as minutes_used
    ship_env_path: str | None = None  # the build that its models are played in
    winner: Winner | None = None
    outcome: ShipOutcome | None = None

    def run_ids(self, request: StartCampaign) -> list[str]:
        measuring = (trial.run_id for trial in self.speed_trials)
        return [*measuring, *self.trial_ids, *(job.run_id for job in request.jobs or [])]

    @property
    def trial_ids(self) -> list[str]:
        return [run_id for trial in self.trials for run_id in trial.seeds]


@dataclass(frozen=True)
class Campaign:
    """A campaign's folder and the records in it."""

    project: Project
    name: str

    @classmethod
    def existing(cls, project: Project, name: str) -> "Campaign":
        campaign = cls(project, check_name(name, "a campaign's name"))
        if not campaign.plan_file.exists():
            nearest = did_you_mean(name, campaign_names(project))
            fix = f"{nearest}get_campaign lists them. A new one needs its jobs, sweep or file."
            raise Failure("campaign_not_found", f"There is no campaign {name!r}.", fix)
        return campaign

    @property
    def folder(self) -> Path:
        return self.project.store / "campaigns" / self.name

    @property
    def plan_file(self) -> Path:
        return self.folder / "plan.json"

    @property
    def record_file(self) -> Path:
        return self.folder / "ledger.json"

    @property
    def stop_file(self) -> Path:
        return self.folder / "stop"

    @property
    def log(self) -> Path:
        return self.folder / "driver.log"

    @property
    def journal(self) -> Journal:
        return Journal(self.folder / "events.jsonl")

    @property
    def base_config(self) -> Path:
        """The config of a sweep or an auto campaign. It is a copy, so that an edit cannot make their runs differ."""
        return self.folder / "base.yaml"

    @property
    def best_config(self) -> Path:
        return self.folder / "best.yaml"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def marker(self) -> Marker:
        return Marker("driver", "", str(self.folder))

    def plan(self) -> CampaignPlan:
        plan = load(CampaignPlan, self.plan_file)
        assert plan
        return plan

    def read(self) -> CampaignRecord:
        return load(CampaignRecord, self.record_file) or CampaignRecord()

    def is_starting(self, record: CampaignRecord) -> bool:
        """Whether a driver is alive that has not yet entered itself in the record."""
        return not (record.driver and record.driver.find()) and bool(processes.with_marker(self.marker))

    def is_driven(self, record: CampaignRecord) -> bool:
        """Whether a driver is at work on the campaign."""
        if record.ending:
            return False
        if record.driver is None or record.folder != str(self.folder):
            return self.is_starting(record)
        if record.driver.is_local:
            return record.driver.find() is not None or self.is_starting(record)
        return time.time() - record.beat_at < _REMOTE_HEARTBEAT_SECONDS


def campaign_names(project: Project) -> list[str]:
    folder = project.store / "campaigns"
    return sorted(name for name in names_in(folder) if (folder / name / "plan.json").exists())
