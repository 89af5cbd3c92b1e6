"""What a caller may ask of an evaluation or a deployment."""

from pydantic import Field

from mlagents_mcp.arguments import Arguments, Text
from mlagents_mcp.runs.options import CheckpointChoice


class Evaluate(Arguments):
    """A request to measure a checkpoint by playing it."""

    run_id: str = Field(description="The run.")
    checkpoint: CheckpointChoice | None = Field(
        default=None, description="final, latest, best or a step. Default: final, else latest."
    )
    behavior_name: str | None = Field(default=None, description="Default: the one trained most recently.")
    episodes: int = Field(default=100, ge=1, le=100_000, description="How many to play.")
    env_path: Text | None = Field(default=None, description="The build. Default: the run's own.")
    seed: int = Field(default=0, ge=0, lt=2**31, description="Use the same one to compare models.")
    deterministic: bool = Field(default=False, description="Always take the likeliest action.")
    time_scale: float | None = Field(default=None, gt=0, description="Default: the run's own.")
    timeout: float = Field(default=600, gt=0, description="Seconds before giving up.")


class Deploy(Arguments):
    """A request to put a checkpoint into the Unity project."""

    run_id: str = Field(description="The run.")
    destination: Text | None = Field(
        default=None, description="An .onnx path under Assets. Default: the behavior's current model."
    )
    checkpoint: CheckpointChoice | None = Field(
        default=None, description="final, latest, best or a step. Default: final, else latest."
    )
    behavior_name: str | None = Field(default=None, description="Default: the one trained most recently.")
    allow_mismatch: bool = Field(default=False, description="Deploy although the model does not fit.")
    dry_run: bool = Field(default=False, description="Check and report, and change nothing.")
