"""The arguments of the tools. Those of launches, evaluations, deployments and campaigns live beside their work."""

from typing import Annotated, Any, Literal

from pydantic import Field

from mlagents_mcp.runs.launch.request import MAX_ENVS, Arguments, ForceRequest, ResumeRequest, Text

RunId = Annotated[str, Field(description="The run.")]
BehaviorName = Annotated[str | None, Field(description="Default: the one trained most recently.")]
LastN = Annotated[int, Field(description="Keep the newest N; -1 keeps all.")]
MostN = Annotated[int | None, Field(description="List at most N; -1 lists all.")]
ConfigPath = Annotated[str, Field(description="Trainer YAML: absolute, or under the config folder or project root.")]
Groups = Annotated[dict[str, list[str]] | None, Field(description="Name to run ids, for seeds of one setting.")]
Wait = Annotated[bool, Field(description="Wait until it is ready, or has failed.")]
Seconds = Annotated[int, Field(description="Seconds to wait. A timeout leaves the run going.")]
PollInterval = Annotated[int, Field(description="No effect: the reply comes within a second.")]
MAX_COMPARED = 200


class ForceTraining(ForceRequest):
    wait: Wait = True
    wait_timeout: Seconds = 120


class ResumeTraining(ResumeRequest):
    wait: Wait = True
    wait_timeout: Seconds = 120


class StopTraining(Arguments):
    run_id: RunId
    timeout: int = Field(default=30, description="Seconds before a kill; longer while a checkpoint is being written.")


class CleanupProcesses(Arguments):
    dry_run: bool = Field(default=False, description="List them, and end nothing.")


class OfRun(Arguments):
    run_id: RunId


class OfBehavior(OfRun):
    behavior_name: BehaviorName = None


class GetRunStatus(OfBehavior):
    last_n_rewards: LastN = 10
    last_n_checkpoints: LastN = 5


class GetMetrics(OfBehavior):
    metric_keys: list[str] | None = Field(
        default=None, description="Exact keys. Default: reward, length, losses, learning rate."
    )
    last_n: LastN = 20
    max_points: int | None = Field(default=None, ge=2, description="The whole curve, thinned to this many points.")


class GetTrainingLogs(OfRun):
    last_n_lines: LastN = 50
    source: Literal["trainer", "player"] = Field(
        default="trainer", description="player: Unity's logs, with repeats folded."
    )
    contains: str | None = Field(default=None, description="Only lines with this text, in any case.")


class ListRuns(Arguments):
    status_filter: str | None = Field(default=None, description="running, completed, stopped or failed.")
    last_n: LastN = 20


class CompareRuns(Arguments):
    run_ids: list[str] = Field(max_length=MAX_COMPARED, description="The runs.")
    metric_key: str = Field(description="Such as Environment/Cumulative Reward.")
    last_n: LastN = 20
    groups: Groups = None
    behavior_name: BehaviorName = None


class PlotMetrics(Arguments):
    run_ids: list[str] = Field(max_length=MAX_COMPARED, description="The runs.")
    metric_keys: list[str] | None = Field(
        default=None, description="One panel each. Default: score, length, entropy, loss."
    )
    behavior_name: BehaviorName = None
    groups: Groups = None
    smoothing: float = Field(default=0.6, ge=0, le=1, description="As in TensorBoard; 0 for none.")


class ExportModel(OfRun):
    behavior_name: str | None = Field(default=None, description="List only this behavior's files.")
    last_n: LastN = 5


class GetConfig(Arguments):
    config_path: ConfigPath


class UpdateConfig(GetConfig):
    updates: dict[str, Any] = Field(description="Merged at every depth; lists and scalars replace.")
    save_as: Text | None = Field(default=None, description="Write a new file, under the config folder, instead.")
    remove: list[str] | None = Field(default=None, description="Dotted keys to delete.")
    note: str | None = Field(default=None, max_length=2000, description="Added to the header comment.")
    dry_run: bool = Field(default=False, description="Show the diff, and write nothing.")


class WaitForFirstMetrics(OfBehavior):
    timeout: Seconds = 600
    poll_interval: PollInterval = 10


class WaitForCompletion(OfBehavior):
    timeout: Seconds = 14400
    poll_interval: PollInterval = 60
    return_if_broken: bool = Field(default=True, description="Return early if the live run stays broken.")


class CheckStep(OfBehavior):
    target_step: int = Field(description="The step.")


class CheckReward(OfBehavior):
    target_reward: float = Field(description="Compared with the newest mean reward.")


class CheckCheckpoint(OfRun):
    known_checkpoints: list[str] | None = Field(default=None, description="all_checkpoints of the last reply.")


class CheckSetup(Arguments):
    config_path: str | None = Field(default=None, description="A trainer config to check.")
    env_path: Text | None = Field(default=None, description="A build to check.")
    num_envs: int | None = Field(default=None, ge=1, le=MAX_ENVS, description="Players planned.")
    probe: bool = Field(default=False, description="Start the build briefly, and report its real behaviors.")
    no_graphics: bool | None = Field(default=None, description="As planned for the launch.")
    torch_device: Text | None = Field(default=None, description="As planned for the launch.")


class Tensorboard(Arguments):
    action: Literal["start", "stop", "status"] = Field(description="What to do.")
    port: int | None = Field(default=None, ge=1, le=65535, description="Default: the first free from 6006.")


class InspectAgents(Arguments):
    behavior_name: str | None = Field(default=None, description="Only agents of this behavior.")
    limit: MostN = None


class PruneRuns(Arguments):
    run_ids: list[str] = Field(max_length=1000, description="Run ids or archive ids.")
    keep: Literal["final", "weights", "nothing"] = Field(
        default="final",
        description="final: drop spare checkpoints. weights: park the .pt, remove the run. nothing: remove it.",
    )
    dry_run: bool = Field(default=True, description="Set false to really delete.")
    limit: MostN = None


class RestoreArchived(Arguments):
    archive_id: str | None = Field(default=None, description="Omit to list the archive.")
    limit: MostN = None


class GetCampaign(Arguments):
    name: str | None = Field(default=None, description="Omit to list the campaigns.")
    wait_timeout: float = Field(default=0, ge=0, description="Wait up to this many seconds for its end.")
    limit: MostN = None


class StopCampaign(Arguments):
    name: str = Field(description="The campaign.")
