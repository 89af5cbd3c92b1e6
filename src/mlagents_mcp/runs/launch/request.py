"""What a caller may ask of a launch. Tools, commands and campaign jobs all use these."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Executor = Literal["local", "slurm"]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
OneLine = Annotated[str, Field(pattern=r"^[^\x00\r\n]*$")]
CheckpointChoice = Literal["final", "latest", "best"] | int

MAX_ENVS = 1024


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)


class StopWhen(Arguments):
    metric: str | None = Field(default=None, description="Default: the score (ELO, else group reward, else reward).")
    at_least: float | None = Field(default=None, description="Stop when the mean of the last 5 summaries reaches this.")
    plateau_steps: int | None = Field(default=None, gt=0, description="Stop after this many steps with no improvement.")
    broken: bool = Field(default=False, description="Stop when health stays broken or reward stays pinned.")


class InitFrom(Arguments):
    run_id: str = Field(description="The run, or archive id, that holds the weights.")
    behavior_name: str | None = Field(default=None, description="Its behavior; the name may differ from the new one.")
    checkpoint: CheckpointChoice | None = Field(default=None, description="final, latest, best or a step.")


class SlurmOptions(Arguments):
    partition: OneLine | None = Field(default=None, description="Partition.")
    account: OneLine | None = Field(default=None, description="Account.")
    cpus: int | None = Field(default=None, gt=0, description="Default: num_envs + 1.")
    memory: OneLine | None = Field(default=None, description="Such as 16G.")
    gpus: OneLine | None = Field(default=None, description="Such as 1 or a100:1.")
    time: OneLine | None = Field(default=None, description="Minutes, or [D-]HH:MM:SS.")
    setup: list[Text] = Field(default=[], description="Shell lines run first, such as module load.")


class Launch(Arguments):
    """An argument that is left out is as the config says, or on resume as last time; the defaults apply last."""

    env_path: Text | None = Field(
        default=None, description="The built game, relative to the project root. Omit for the Editor."
    )
    num_envs: int = Field(default=1, ge=1, le=MAX_ENVS, description="Copies of the build to run at once.")
    no_graphics: bool = Field(default=False, description="Run the build headless. Blinds camera observations.")
    torch_device: Text | None = Field(default=None, description="cpu, cuda, cuda:0 or mps.")
    time_scale: float = Field(default=20.0, gt=0, description="Game speed.")
    base_port: int | None = Field(default=None, ge=1, le=65535, description="First port. Omit to get free ones.")
    overrides: dict[str, Any] | None = Field(
        default=None, description="Merged into this run's config; the file is untouched."
    )
    max_minutes: float | None = Field(
        default=None, ge=0, description="Save and end after this much training; 0 for no limit."
    )
    stop_when: StopWhen | None = Field(default=None, description="Save and end early; any one condition is enough.")
    max_resumes: int | None = Field(
        default=None, ge=0, description="Resume by itself after a crash, stall or Slurm's limit."
    )
    env_args: list[Text] | None = Field(default=None, description="Arguments for the build.")
    num_areas: int | None = Field(default=None, ge=1, description="Training areas, for a TrainingAreaReplicator.")
    note: str | None = Field(default=None, max_length=2000, description="Why this run exists; kept with it.")
    ignore: list[str] | None = Field(default=None, description="Finding codes to launch despite.")
    executor: Executor | None = Field(default=None, description="Where to run; local by default.")
    slurm: SlurmOptions | None = Field(default=None, description="Resources of the Slurm job.")

    def given(self, name: str, otherwise: Any) -> Any:
        value = getattr(self, name)
        return value if name in self.model_fields_set and value is not None else otherwise


class ForceRequest(Launch):
    config_path: str = Field(description="Trainer YAML: absolute, or under the config folder or project root.")
    run_id: str = Field(description="Name of the run's folder.")
    seed: int = Field(default=-1, ge=-1, lt=2**31 - MAX_ENVS, description="-1 picks one at random and records it.")
    init_from: str | InitFrom | None = Field(default=None, description="Warm start: a run id, a .pt path or an object.")


class ResumeRequest(Launch):
    run_id: str = Field(description="The run to continue.")
    config_path: str | None = Field(default=None, description="Default: the config that the run last trained with.")
    env_path: Text | None = Field(default=None, description="Default: the build of last time. Empty for the Editor.")
    extra_steps: int | None = Field(
        default=None, gt=0, description="Train this many steps more, whatever max_steps says."
    )
