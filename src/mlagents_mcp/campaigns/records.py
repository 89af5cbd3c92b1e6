"""What we store about a campaign. `plan.json` belongs to whoever starts it, `ledger.json` to its driver."""

import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from mlagents_mcp.campaigns.request import StartCampaign
from mlagents_mcp.errors import Failure, did_you_mean
from mlagents_mcp.host import processes
from mlagents_mcp.host.processes import Marker, ProcessId
from mlagents_mcp.project import Project, check_name
from mlagents_mcp.records import Record, Stored, load
from mlagents_mcp.runs.status import EndReason, Status, status_of
from mlagents_mcp.trainer.results import names_in

_FAR_BEAT_SECONDS = 420.0  # a driver on another login node may spend minutes in one launch's checks


class Plan(Record):
    created_at: float
    seed: int
    arguments: dict[str, Any]  # only those that were given, since a job tells "left out" from a default

    @cached_property
    def request(self) -> StartCampaign:
        return StartCampaign.model_validate(self.arguments)


class Result(Stored):
    """Kept here too, so that a run that was pruned is neither lost nor repeated."""

    end_reason: EndReason
    score: float | None = None
    broken: bool = False
    steps: int = 0
    rungs: dict[int, float] = {}

    @property
    def succeeded(self) -> bool:
        return status_of(self.end_reason) == "completed" and not self.broken


class Trial(Stored):
    number: int
    params: dict[str, Any]
    seeds: dict[str, int]  # by run id
    confirms: int | None = None  # the trial that this one repeats on fresh seeds
    dropped: bool = False


class CampaignEnd(Stored):
    status: Status
    reason: Literal["finished", "requested", "time_limit", "error"]
    detail: str = ""


class CampaignRecord(Record):
    folder: str = ""
    driver: ProcessId | None = None
    beat_at: float = 0.0
    minutes_used: float = 0.0
    waiting_for: str = ""
    results: dict[str, Result] = {}
    trials: list[Trial] = []
    ending: CampaignEnd | None = None


@dataclass(frozen=True)
class Campaign:
    project: Project
    name: str

    @classmethod
    def existing(cls, project: Project, name: str) -> "Campaign":
        campaign = cls(project, check_name(name, "a campaign's name"))
        if not campaign.plan_file.exists():
            fix = (
                f"{did_you_mean(name, names(project))}get_campaign lists them. A new one needs its jobs, sweep or file."
            )
            raise Failure("campaign_not_found", f"There is no campaign {name!r}.", fix)
        return campaign

    @property
    def folder(self) -> Path:
        return self.project.store / "campaigns" / self.name

    @property
    def plan_file(self) -> Path:
        return self.folder / "plan.json"

    @property
    def ledger_file(self) -> Path:
        return self.folder / "ledger.json"

    @property
    def stop_file(self) -> Path:
        return self.folder / "stop"

    @property
    def log(self) -> Path:
        return self.folder / "driver.log"

    @property
    def base_config(self) -> Path:
        """A sweep's config as it was at the start, so that an edit cannot make its trials incomparable."""
        return self.folder / "base.yaml"

    @property
    def best_config(self) -> Path:
        return self.folder / "best.yaml"

    @property
    def marker(self) -> Marker:
        return Marker("driver", "", str(self.folder))

    def plan(self) -> Plan:
        plan = load(Plan, self.plan_file)
        assert plan
        return plan

    def ledger(self) -> CampaignRecord:
        return load(CampaignRecord, self.ledger_file) or CampaignRecord()

    def is_starting(self, ledger: CampaignRecord) -> bool:
        """A driver lives, and has yet to enter itself in the ledger."""
        return not (ledger.driver and ledger.driver.find()) and bool(processes.with_marker(self.marker))

    def is_driven(self, ledger: CampaignRecord) -> bool:
        if ledger.ending:
            return False
        if ledger.driver is None or ledger.folder != str(self.folder):
            return self.is_starting(ledger)
        if ledger.driver.is_local:
            return ledger.driver.find() is not None or self.is_starting(ledger)
        return time.time() - ledger.beat_at < _FAR_BEAT_SECONDS


def names(project: Project) -> list[str]:
    folder = project.store / "campaigns"
    return sorted(name for name in names_in(folder) if (folder / name / "plan.json").exists())
