"""What we store about a campaign. Whoever starts it writes plan.json, and its driver writes ledger.json."""

from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import Field

from mlagents_mcp.base.codes import EndReason, StageName, Status, status_of
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.campaigns.request import Job, Ship, StartCampaign, Sweep
from mlagents_mcp.configs.calibration import Behavior
from mlagents_mcp.evaluation.records import Comparison, Explanation
from mlagents_mcp.game.relay import RelaySettings
from mlagents_mcp.host.processes import ProcessId
from mlagents_mcp.models.request import Explain
from mlagents_mcp.project.records import Record, Stored
from mlagents_mcp.runs.launch.request import InitFrom


class Start(Stored):
    """A model that an auto campaign may go on from."""

    init_from: InitFrom
    label: str
    inherited: dict[str, dict[str, Any]] = {}  # each behavior's trainer_type and network_settings


class AutoPlan(Stored):
    """What an auto campaign has found out before its start."""

    job: dict[str, Any]  # what all of its runs have in common
    asked: dict[str, Any] = {}  # the request as it was given, by which the same call finds the campaign again
    behaviors: list[Behavior] = []  # empty if the user gave a config
    starts: list[Start] = []  # the likeliest first; with none it trains from scratch
    devices: list[str | None] = [None]
    agents: int = 100  # in one copy of the game; a high guess if the game could not be asked
    decisions: list[str] = []


class CampaignPlan(Record):
    """What a campaign was asked to do."""

    created_at: float
    seed: int
    arguments: dict[str, Any]  # only those that were given, because an omitted argument is not the same as a default
    auto: AutoPlan | None = None
    editor: RelaySettings | None = None  # if it trains in the Editor
    is_scratch: bool = False  # it serves one call, and so sends no notice and writes no report

    @property
    def request(self) -> StartCampaign:
        return StartCampaign.model_validate(self.arguments, extra="allow")


class Speed(Stored):
    """How fast a run trained."""

    steps_per_second: float  # of all behaviors together
    overhead_seconds: float  # for starting and saving
    episode_steps: float
    peak_memory: int = 0


class JobResult(Stored):
    """How a job ended. The campaign keeps it, so that a job whose run was pruned is not repeated."""

    end_reason: EndReason
    score: float | None = None
    sign: int = 1  # -1 if a lower score is better
    lesson: int = 0  # how many lessons it passed
    broken: bool = False
    is_flat: bool = False  # a plateau stopped it, and it had learned nothing
    steps: int = 0
    rungs: dict[int, float] = {}  # a sweep trial's score at each tenth of max_steps
    speed: Speed | None = None
    refusal: Finding | None = None  # why it could not be launched, or launched again

    @property
    def succeeded(self) -> bool:
        return status_of(self.end_reason) == "completed" and not self.broken


Results = dict[str, JobResult]  # by run id


class Trial(Stored):
    """One setting that a sweep tries, with a run for each seed."""

    number: int
    params: dict[str, Any]
    seeds: dict[str, int]  # by run id
    confirms: int | None = None  # the trial that this one repeats on fresh seeds
    dropped: bool = False
    baseline: bool = False  # it trains the config as the user gave it


class SpeedTrial(Stored):
    """One short run that measures a number of players and a device."""

    run_id: str
    num_envs: int
    torch_device: str | None
    speed: Speed | None = None


class CampaignEnd(Stored):
    """How a campaign or one of its stages ended."""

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


class Stage(Stored):
    """One part of a campaign. Times are minutes of the campaign's own work."""

    name: ClassVar[StageName]

    decisions: list[str] = []
    config: str | None = None  # the text that base.yaml gets when the stage begins
    until: float | None = None
    ending: CampaignEnd | None = None

    @property
    def run_ids(self) -> list[str]:
        return []

    def is_overdue(self, now: float) -> bool:
        return self.until is not None and now >= self.until


class MeasureStage(Stage):
    """Short runs that find the fastest device and number of players."""

    name = "measuring"

    kind: Literal["measure"] = "measure"
    job: Job
    devices: list[str | None]
    minutes: float
    steps_for_an_episode: int = 0  # the first run goes on until an episode has ended, or for this many steps
    trials: list[SpeedTrial] = []

    @property
    def run_ids(self) -> list[str]:
        return [trial.run_id for trial in self.trials]


class ChooseStage(Stage):
    """Playing the models that the night could go on from, to find the best."""

    name = "choosing"

    kind: Literal["choose"] = "choose"
    starts: list[Start]
    env_path: str
    chosen: Start | None = None


class SweepStage(Stage):
    """A search for the best settings."""

    name = "tuning"

    kind: Literal["sweep"] = "sweep"
    sweep: Sweep
    trials: list[Trial] = []

    @property
    def run_ids(self) -> list[str]:
        return [run_id for trial in self.trials for run_id in trial.seeds]


class QueueStage(Stage):
    """Jobs that are all known when it begins. One whose run an earlier stage has trained goes on from there."""

    name = "training"

    kind: Literal["queue"] = "queue"
    jobs: list[Job]

    @property
    def run_ids(self) -> list[str]:
        return [job.run_id for job in self.jobs]


class ShipStage(Stage):
    """Ranking what was trained, and deploying the winner if it beats the game's model."""

    name = "shipping"

    kind: Literal["ship"] = "ship"
    ship: Ship
    episodes_to_rank: int | None = None  # if the time that is left does not allow all
    ranking_began: float | None = None
    env_path: str | None = None  # the build that its models are played in
    winner: Winner | None = None
    outcome: ShipOutcome | None = None

    def forget(self) -> None:
        self.winner = self.outcome = self.ending = self.ranking_began = None


class ExplainStage(Stage):
    """Playing the night's best model, to say what it does."""

    name = "explaining"

    kind: Literal["explain"] = "explain"
    asked: Explain
    explanation: Explanation | None = None
    findings: list[Finding] = []


AnyStage = Annotated[
    MeasureStage | ChooseStage | SweepStage | QueueStage | ShipStage | ExplainStage, Field(discriminator="kind")
]
S = TypeVar("S", bound=Stage)


class Retries(Stored):
    """The failures of a run, or of shipping, since it last made progress."""

    failures: int = 0
    progress: int = 0
    next_at: float = 0.0  # in minutes of the campaign


class EditorSeen(Stored):
    """What a driver has last seen of the Editor."""

    pressed_at: float | None = None
    specs: dict[str, str] = {}
    lost_at: float | None = None
    told: list[str] = []  # the relay's phases that the user has been told of since then


class CampaignRecord(Record):
    """How far a campaign has got, which is the content of ledger.json."""

    format: int = 2
    driver: ProcessId | None = None
    beat_at: float = 0.0
    minutes_used: float = 0.0
    steps_before: int = 0  # what its runs had trained when minutes_used was last 0
    waiting_for: str = ""
    doing: str = ""  # what it is busy with once its runs have ended
    stages: list[AnyStage] = []
    results: Results = {}
    retries: dict[str, Retries] = {}
    editor: EditorSeen = EditorSeen()
    ending: CampaignEnd | None = None

    def last(self, kind: type[S]) -> S | None:
        return next((stage for stage in reversed(self.stages) if isinstance(stage, kind)), None)

    @property
    def current(self) -> AnyStage | None:
        return next((stage for stage in self.stages if not stage.ending), None)

    @property
    def run_ids(self) -> list[str]:
        return list(dict.fromkeys(run_id for stage in self.stages for run_id in stage.run_ids))

    @property
    def outcome(self) -> ShipOutcome | None:
        shipping = self.last(ShipStage)
        return shipping.outcome if shipping else None


def stages_of(request: StartCampaign) -> list[AnyStage]:
    """Returns the stages of a campaign that a user has written."""
    stages: list[AnyStage] = []
    if request.sweep:
        stages.append(SweepStage(sweep=request.sweep))
    if request.jobs:
        stages.append(QueueStage(jobs=request.jobs))
    if request.ship:
        stages.append(ShipStage(ship=request.ship))
    return stages
