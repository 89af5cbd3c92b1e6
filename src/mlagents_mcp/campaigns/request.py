"""What a caller may ask of a campaign."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from mlagents_mcp.base.arguments import Arguments, Text
from mlagents_mcp.base.codes import Learner
from mlagents_mcp.configs.curriculum import CurriculumArgument
from mlagents_mcp.configs.teaching import DemonstrationsArgument, Teaching
from mlagents_mcp.metrics.goal import Goal, GoalArgument, as_goal, goal_for_metric
from mlagents_mcp.runs.executors import ExecutorName
from mlagents_mcp.runs.launch.request import ForceRequest, InitFrom
from mlagents_mcp.runs.options import SlurmOptions

MAX_RUNS = 1000

# Any value of a config. The kinds are spelled out, since strict clients refuse an empty schema.
_KINDS = [{"type": kind} for kind in ("number", "string", "boolean", "object", "null")]
_Choice = Annotated[Any, WithJsonSchema({"anyOf": [*_KINDS, {"type": "array", "items": {"type": "string"}}]})]


class Require(Arguments):
    """What a job must have reached at its end, or it fails."""

    at_least: float | None = Field(
        default=None, description="The final score that it needs; at most, if lower is better."
    )
    metric: str | None = Field(default=None, description="Default: the goal.")
    last_lesson: bool = Field(default=False, description="Every curriculum must be in its last lesson.")

    @model_validator(mode="after")
    def _asks_for_something(self) -> "Require":
        if self.at_least is None and (self.metric or not self.last_lesson):
            raise ValueError("give at_least, or last_lesson without a metric")
        return self


class Ship(Arguments):
    """How a campaign puts its best model into the game."""

    destination: Text | None = Field(default=None, description="As for deploy_model.")
    at_least: float | None = Field(default=None, description="The score that the winner needs in play.")
    episodes: int = Field(default=200, ge=10, le=100_000, description="As for rank_models.")
    behavior_name: str | None = Field(default=None, description="Needed if there are several.")
    goal: GoalArgument = None
    env_path: Text | None = Field(default=None, min_length=1, description="The build to play in. Default: the newest.")
    rank_only: bool = Field(default=False, description="Leave the game as it is.")


class Auto(Arguments):
    """The game for which a campaign writes its own plan."""

    env_path: Text | None = Field(default=None, description="As in improve_model.")
    config_path: str | None = Field(default=None, description="Default: it writes one.")
    behavior_name: str | None = Field(default=None, description="The one to ship.")
    goal: GoalArgument = None
    start_from: str | InitFrom | None = Field(default=None, description="A model, or scratch.")
    learner: Learner | None = Field(default=None, description="Default: stock with config_path.")
    curriculum: CurriculumArgument = None
    demonstrations: DemonstrationsArgument = None

    @property
    def teaching(self) -> Teaching:
        return Teaching(self.curriculum, self.demonstrations, self.behavior_name)


class Job(ForceRequest):
    """One run that a campaign launches."""

    run_id: str = Field(default="", description="Name of the run's folder. A sweep names its own.")
    after: Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)] = Field(
        default=[], description="Jobs that must succeed first; init_from naming a job implies it."
    )
    tuned: bool = Field(default=False, description="Train with the sweep's winning values.")
    require: Require | None = Field(default=None, description="If it is missed, the job fails.")
    # A job may be written exactly as a call of force_training.
    wait: bool = Field(default=True, description="No effect in a job.")
    wait_timeout: int = Field(default=120, description="No effect in a job.")


class Dimension(Arguments):
    """The range or the choices that a sweep tries for one config key."""

    low: int | float | None = Field(default=None, description="Lowest value.")
    high: int | float | None = Field(default=None, description="Highest value.")
    log: bool = Field(default=False, description="Search on a log scale.")
    choices: list[_Choice] | None = Field(
        default=None, min_length=1, description="Values to choose from, in place of a range."
    )

    @model_validator(mode="after")
    def _is_a_range_or_choices(self) -> "Dimension":
        if self.choices is not None and self.low is None and self.high is None:
            return self
        if self.choices is not None or self.low is None or self.high is None:
            raise ValueError("give either low and high, or choices")
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 on a log scale")
        return self


class Sweep(Arguments):
    """A search for the best settings of one job."""

    job: Job = Field(description="What every trial launches.")
    space: dict[str, Dimension] | None = Field(
        default=None,
        description="By dotted key, such as hyperparameters.learning_rate. Default: one for the trainer type.",
    )
    trials: int | None = Field(
        default=None, ge=1, le=MAX_RUNS, description="Settings to try. Default: 20, or the whole grid."
    )
    seeds: Annotated[int, Field(ge=1, le=100)] | Annotated[list[int], Field(min_length=1, max_length=100)] = Field(
        default=1, description="Runs for each setting, or their seeds."
    )
    goal: GoalArgument = None
    metric: str | None = Field(default=None, description="As goal, but only the sweep uses it. Losses/* is minimized.")
    sampler: Literal["tpe", "random", "grid"] = Field(default="tpe", description="A grid needs choices.")
    stop_early: bool = Field(default=True, description="Drop hopeless and broken trials.")
    confirm_top: int = Field(
        default=0, ge=0, le=100, description="Run this many leaders again on fresh seeds; 3 is advised."
    )

    @property
    def trial_goal(self) -> Goal | None:
        return goal_for_metric(self.metric, as_goal(self.goal or self.job.goal))


class StartCampaign(Arguments):
    """A request to start a campaign, or to continue one."""

    name: str = Field(description="Its name. Given alone, continues the campaign of that name.")
    auto: Auto | None = Field(default=None, description="As improve_model, which is simpler.")
    jobs: list[Job] | None = Field(
        default=None, max_length=MAX_RUNS, description="force_training arguments, plus after."
    )
    sweep: Sweep | None = Field(default=None, description="A hyperparameter search. It runs before the jobs.")
    ship: Ship | None = Field(default=None, description="At the end, deploy the best model if it beats the game's.")
    max_parallel: int | None = Field(
        default=None, ge=1, description="Most runs at once. Default: as cores and memory allow."
    )
    max_minutes: float | None = Field(default=None, gt=0, description="Then every run is saved and stopped.")
    min_free_gb: float | None = Field(default=None, ge=0, description="Memory to leave free.")
    executor: ExecutorName | None = Field(default=None, description="Where the runs go; local by default.")
    slurm: SlurmOptions | None = Field(default=None, description="Resources of each Slurm job.")
    dry_run: bool = Field(default=False, description="Check and show the plan, and start nothing.")
