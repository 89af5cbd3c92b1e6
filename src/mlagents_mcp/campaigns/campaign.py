"""A campaign's folder, and the processes that work on it."""

from dataclasses import dataclass
from pathlib import Path

from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.campaigns.records import CampaignPlan, CampaignRecord
from mlagents_mcp.campaigns.upgrade import from_format_1
from mlagents_mcp.host import spawn
from mlagents_mcp.host.processes import Marker, Role
from mlagents_mcp.project.journal import Journal
from mlagents_mcp.project.records import load
from mlagents_mcp.project.settings import Project, check_name
from mlagents_mcp.tasks import notices
from mlagents_mcp.tasks.task import Task
from mlagents_mcp.trainer.results import names_in

LOCK = "the campaigns"

_MODULES: dict[Role, str] = {"driver": "campaigns.driver", "watchdog": "campaigns.watchdog", "report": "reports"}


@dataclass(frozen=True)
class Campaign:
    """A campaign's folder and the records in it."""

    project: Project
    name: str

    @classmethod
    def existing(cls, project: Project, name: str) -> "Campaign":
        campaign = cls(project, check_name(name, "a campaign's name"))
        if not campaign.plan_file.exists():
            nearest = did_you_mean(name, (other.name for other in all_campaigns(project)))
            fix = f"{nearest}get_campaign lists them. A new one needs its jobs, sweep or file."
            raise Failure("campaign_not_found", f"There is no campaign {name!r}.", fix)
        return campaign

    @classmethod
    def in_place_of_run(cls, project: Project, name: str) -> "Campaign | None":
        campaign = cls(project, name)
        return campaign if not project.run_folder(name).is_dir() and campaign.plan_file.exists() else None

    @property
    def picture(self) -> Path:
        return self.folder / "winner.png"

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
    def how_to_continue(self) -> str:
        return f"start_campaign(name='{self.name}') continues it."

    def task(self, role: Role) -> Task:
        return Task(self.folder, Marker(role, "", str(self.folder)))

    def start_task(self, role: Role) -> bool:
        """Returns whether it will outlive the caller's client."""
        command = spawn.own_module(f"mlagents_mcp.{_MODULES[role]}", self.project.to_json(), self.name)
        env = spawn.inherited_environment() | {notices.SETTING: " ".join(notices.addresses())}
        return self.task(role).start(command, self.project.root, env)

    def plan(self) -> CampaignPlan:
        plan = load(CampaignPlan, self.plan_file)
        assert plan
        return plan

    def read(self) -> CampaignRecord:
        record = load(CampaignRecord, self.record_file) or CampaignRecord(format=1)
        if record.format == 1:
            return from_format_1(record, self.plan(), self.project.shorten(self.base_config))
        return record

    def is_driven(self, record: CampaignRecord) -> bool:
        """Whether a driver is at work, or is being replaced. Its work ends with the report and the notice."""
        driver = self.task("driver")
        if record.ending and not driver.is_unfinished:
            return False
        return driver.is_running() or self.task("watchdog").is_running()


def all_campaigns(project: Project) -> list[Campaign]:
    every = (Campaign(project, name) for name in sorted(names_in(project.store / "campaigns")))
    return [campaign for campaign in every if campaign.plan_file.exists()]
