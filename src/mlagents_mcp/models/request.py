"""What a caller may ask of an evaluation, a ranking or a deployment."""

from typing import Annotated, Any

from pydantic import Field

from mlagents_mcp.base.arguments import Arguments, Text
from mlagents_mcp.metrics.goal import GoalArgument
from mlagents_mcp.runs.options import CheckpointChoice, Model

_MODEL = "A run id, an .onnx or .pt path, deployed, random, idle, or an object."
_CHECKPOINT = "final, latest, best or a step. Default: final, else latest."

Checkpoint = Annotated[CheckpointChoice | None, Field(description=_CHECKPOINT)]
BehaviorName = Annotated[str | None, Field(description="Default: the one trained most recently.")]
EnvPath = Annotated[Text | None, Field(description='The build, or "" for the Editor. Default: the runs\' newest.')]
Parameters = Annotated[dict[str, Any] | None, Field(description="Numbers or samplers. Default: the config's.")]
Seed = Annotated[int, Field(ge=0, lt=2**31, description="Seeds the game and the models.")]
Timeout = Annotated[float, Field(gt=0, description="Seconds of play for one model before giving up.")]
WaitTimeout = Annotated[float | None, Field(ge=0, description="Seconds to wait. It goes on; the same call joins it.")]
Deterministic = Annotated[
    bool | None, Field(description="Play without sampling. Default: as the agent is set in Unity.")
]
Cancel = Annotated[bool, Field(description="Stop the work that this same call started.")]


class Playing(Arguments):
    """How models are played."""

    episodes: int = Field(default=100, ge=1, le=100_000, description="How many to play.")
    env_path: EnvPath = None
    environment_parameters: Parameters = None
    seed: Seed = 0
    goal: GoalArgument = None
    deterministic: Deterministic = None
    time_scale: float | None = Field(default=None, gt=0, description="Default: the run's own.")
    timeout: Timeout = 600


class Evaluate(Playing):
    """A request to measure a model by playing it."""

    run_id: str | None = Field(default=None, description="The run. Or give model.")
    checkpoint: Checkpoint = None
    model: Model | None = Field(default=None, description=_MODEL)
    opponent: Model | None = Field(default=None, description="A model for the other team. Sides swap halfway.")
    behavior_name: BehaviorName = None
    watch: bool = Field(default=False, description="Show the game, at normal speed.")
    wait_timeout: WaitTimeout = None
    cancel: Cancel = False


class Explain(Arguments):
    """A request to say what a model does."""

    model: Model = Field(description=_MODEL)
    env_path: EnvPath = None
    behavior_name: BehaviorName = None
    episodes: int = Field(default=100, ge=1, le=2000, description="How many to play.")
    opponent: Model | None = Field(default=None, description="A model for the other team. Default: itself.")
    goal: GoalArgument = None
    environment_parameters: Parameters = None
    seed: Seed = 0
    deterministic: Deterministic = None
    timeout: float | None = Field(default=None, gt=0, description="Seconds of play. Default: 600, or 25 for random.")
    wait_timeout: WaitTimeout = None
    cancel: Cancel = False


class Rank(Playing):
    """A request to find the best of several models."""

    models: list[Model] = Field(min_length=1, description=f"Each: {_MODEL[0].lower()}{_MODEL[1:]}")
    behavior_name: BehaviorName = None
    episodes: int = Field(default=200, ge=1, le=100_000, description="For the winner's score; the others play fewer.")
    wait_timeout: WaitTimeout = None
    cancel: Cancel = False


class DeployLevels(Arguments):
    """A request to put models of several strengths into the Unity project."""

    models: list[Model] = Field(min_length=1, description="As in rank_models.")
    levels: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(
        min_length=1,
        max_length=10,
        description="A name to its win rate against the best model, or else its share of the way from random to best.",
    )
    destination: Text | None = Field(default=None, description="A folder. Default: Assets/Models/<behavior>.")
    env_path: EnvPath = None
    behavior_name: BehaviorName = None
    episodes: int = Field(default=200, ge=20, le=100_000, description="For each level.")
    goal: GoalArgument = None
    dry_run: bool = Field(default=False, description="Change nothing.")
    wait_timeout: WaitTimeout = None
    cancel: Cancel = False


class Deploy(Arguments):
    """A request to put a checkpoint into the Unity project."""

    run_id: str = Field(description="The run, or an .onnx path.")
    destination: Text | None = Field(
        default=None, description="An .onnx path under Assets. Default: the behavior's current model."
    )
    checkpoint: Checkpoint = None
    behavior_name: BehaviorName = None
    allow_mismatch: bool = Field(default=False, description="Deploy although the model does not fit.")
    dry_run: bool = Field(default=False, description="Check and report, and change nothing.")
    only_if_better: bool = Field(default=False, description="First play it against the current model.")
    episodes: int = Field(default=200, ge=1, le=100_000, description="For each, with only_if_better.")
    env_path: EnvPath = None
    environment_parameters: Parameters = None
    seed: Seed = 0
    goal: GoalArgument = None
    deterministic: Deterministic = None
    timeout: Timeout = 600
    wait_timeout: WaitTimeout = None
    cancel: Cancel = False
