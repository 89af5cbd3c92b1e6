"""The options of a launch that are both asked for in a call and stored with the run."""

from typing import Literal

from pydantic import Field

from mlagents_mcp.base.arguments import Arguments, OneLine, Text

CheckpointChoice = Literal["final", "latest", "best"] | int


class RunModel(Arguments):
    """One or all of a run's checkpoints."""

    run_id: str = Field(description="The run.")
    behavior_name: str | None = Field(default=None, description="Its behavior.")
    checkpoint: Literal["final", "latest", "best", "all"] | int | None = Field(default=None, description="Or a step.")


Model = Text | RunModel


class StopWhen(Arguments):
    """Conditions on which the supervisor saves and ends a run before max_steps."""

    metric: str | None = Field(default=None, description="Default: the goal, or else ELO or reward.")
    at_least: float | None = Field(default=None, description="Stop when the mean of the last 5 summaries reaches this.")
    plateau_steps: int | None = Field(default=None, gt=0, description="Stop after this many steps with no improvement.")
    broken: bool = Field(default=False, description="Stop when health stays broken or reward stays pinned.")


class SlurmOptions(Arguments):
    """The resources of a Slurm job."""

    partition: OneLine | None = Field(default=None, description="Partition.")
    account: OneLine | None = Field(default=None, description="Account.")
    cpus: int | None = Field(default=None, gt=0, description="Default: num_envs + 1.")
    memory: OneLine | None = Field(default=None, description="Such as 16G.")
    gpus: OneLine | None = Field(default=None, description="Such as 1 or a100:1.")
    time: OneLine | None = Field(default=None, description="Minutes, or [D-]HH:MM:SS.")
    setup: list[Text] = Field(default=[], description="Shell lines run first, such as module load.")
