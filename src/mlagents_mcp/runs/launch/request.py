"""What a caller may ask of a launch. Tools, commands and campaign jobs all use these."""

from collections import Counter
from typing import Annotated, Any

from pydantic import Field, field_validator

from mlagents_mcp.base.arguments import Arguments, Text
from mlagents_mcp.base.codes import Learner, Speedups
from mlagents_mcp.metrics.goal import GoalArgument
from mlagents_mcp.runs.executors import ExecutorName
from mlagents_mcp.runs.options import CheckpointChoice, Model, SlurmOptions, StopWhen

MAX_ENVS = 1024
MAX_SEED = 2**31 - MAX_ENVS - 1  # each player gets the seed plus its own number


_Positions = list[Annotated[int, Field(ge=0)] | None] | None


class Adapt(Arguments):
    """For each new position, the old position from 0, or null."""

    observations: _Positions = Field(default=None, description="Counted through all vector sensors.")
    continuous_actions: _Positions = Field(default=None, description="Likewise.")

    @field_validator("observations", "continuous_actions")
    @classmethod
    def _each_once(cls, positions: list[int | None] | None) -> list[int | None] | None:
        if twice := [one for one, count in Counter(positions or ()).items() if count > 1 and one is not None]:
            raise ValueError(f"the old position {twice[0]} is there twice; write null for what is new")
        return positions


class InitFrom(Arguments):
    """The checkpoint of another run that a new run starts from."""

    run_id: str = Field(description="The run, archive id or path.")
    behavior_name: str | None = Field(default=None, description="Its behavior; the name may differ from the new one.")
    checkpoint: CheckpointChoice | None = Field(default=None, description="final, latest, best or a step.")
    adapt: bool | Adapt = Field(
        default=False,
        description="Fit the weights to a changed game or wider network. true if new observations and actions come "
        "last; else lists that give, for each new position, the old one or null.",
    )


class LaunchRequest(Arguments):
    """What a new run and a resume both take. An omitted argument is as the config says, or as it was last time."""

    env_path: Text | None = Field(
        default=None, description="The built game, relative to the project root. Omit for the Editor."
    )
    num_envs: int = Field(default=1, ge=1, le=MAX_ENVS, description="Copies of the build to run at once.")
    no_graphics: bool = Field(default=False, description="Run the build headless. Blinds camera observations.")
    torch_device: Text | None = Field(default=None, description="cpu, cuda, or cuda:N for one card.")
    time_scale: float = Field(default=20.0, gt=0, description="Game speed.")
    base_port: int | None = Field(default=None, ge=1, le=65535, description="First port. Omit to get free ones.")
    overrides: dict[str, Any] | None = Field(
        default=None, description="Merged into this run's config; the file is untouched."
    )
    max_minutes: float | None = Field(
        default=None, ge=0, description="Save and end after this much training; 0 for no limit."
    )
    stop_when: StopWhen | None = Field(default=None, description="Save and end early; any one condition is enough.")
    goal: GoalArgument = None
    max_resumes: int | None = Field(
        default=None, ge=0, description="Resume by itself after a crash, stall or Slurm's limit."
    )
    env_args: list[Text] | None = Field(default=None, description="Arguments for the build.")
    num_areas: int | None = Field(default=None, ge=1, description="Training areas, for a TrainingAreaReplicator.")
    note: str | None = Field(default=None, max_length=2000, description="Why this run exists; kept with it.")
    ignore: list[str] | None = Field(default=None, description="Finding codes to launch despite.")
    speedups: Speedups | None = Field(default=None, description="Default: exact, which changes no calculation.")
    learner: Learner | None = Field(default=None, description="improved learns more from each step. Default: stock.")
    by_clock: bool | None = Field(default=None, description="Schedules end at max_minutes, if that comes first.")
    opponents: list[Model] | None = Field(default=None, description="Models that join self-play. It implies league.")
    league: bool | None = Field(default=None, description="Self-play meets its whole past, the hardest most.")
    keep_early: bool | None = Field(default=None, description="Keep early checkpoints, for deploy_levels.")
    executor: ExecutorName | None = Field(default=None, description="Where to run; local by default.")
    slurm: SlurmOptions | None = Field(
        default=None, description="Its job, as in memory 16G, time 4:00:00; setup has shell lines."
    )

    def given(self, name: str, otherwise: Any) -> Any:
        """Returns an argument if the caller passed it. A default does not count as passed."""
        value = getattr(self, name)
        return value if name in self.model_fields_set and value is not None else otherwise


class ForceRequest(LaunchRequest):
    """A request to start a new run."""

    config_path: str = Field(description="Trainer YAML: absolute, or under the config folder or project root.")
    run_id: str = Field(description="Name of the run's folder.")
    seed: int = Field(default=-1, ge=-1, lt=MAX_SEED + 1, description="-1 picks one at random and records it.")
    init_from: str | InitFrom | None = Field(
        default=None, description="Warm start: a run id, a path, deployed or an object."
    )


class ResumeRequest(LaunchRequest):
    """A request to continue a run from its last checkpoint."""

    run_id: str = Field(description="The run to continue.")
    config_path: str | None = Field(default=None, description="Default: the config that the run last trained with.")
    env_path: Text | None = Field(default=None, description="Default: the build of last time. Empty for the Editor.")
    extra_steps: int | None = Field(
        default=None, gt=0, description="Train this many steps more, whatever max_steps says."
    )


def adapt_of(init_from: str | InitFrom | None) -> Adapt | None:
    asked = isinstance(init_from, InitFrom) and init_from.adapt
    return Adapt() if asked is True else asked or None
