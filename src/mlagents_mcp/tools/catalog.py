"""Every tool: what it takes, gives and does. Its work is imported at the first call, so that starting stays quick."""

from dataclasses import dataclass
from typing import Any, Literal

from mlagents_mcp.campaigns.request import StartCampaign
from mlagents_mcp.models.request import Deploy, Evaluate
from mlagents_mcp.runs.launch.request import Arguments
from mlagents_mcp.tools import arguments as a
from mlagents_mcp.tools import replies as r


@dataclass(frozen=True)
class Tool:
    name: str
    module: str  # in this package; it has a function of the tool's name
    arguments: type[Arguments]
    reply: Any
    effect: Literal["reads", "adds", "destroys"]
    description: str
    idempotent: bool = True
    legacy: bool = False  # one of the earlier server's, whose clients expect a failure as an ordinary reply
    whole: tuple[str, ...] = ()  # reply keys that are never shortened


# fmt: off
_TOOLS = [
    Tool("force_training", "control", a.ForceTraining, r.Launched, "destroys",
         "Start a new ML-Agents training run, in a build (env_path) or in the Unity Editor (then press Play). Checks "
         "config, build and trainer first, and refuses with findings if it cannot train. An earlier run with this id "
         "is archived, not deleted. The run outlives this chat. To continue a run, use resume_training.",
         idempotent=False, legacy=True),
    Tool("resume_training", "control", a.ResumeTraining, r.Launched, "destroys",
         "Continue a stopped, failed or finished run from its last checkpoint, with last time's build and settings. "
         "Pass extra_steps to go past max_steps. For another network or behavior name, "
         "use force_training with init_from.",
         idempotent=False, legacy=True),
    Tool("stop_training", "control", a.StopTraining, r.Stopped, "destroys",
         "Stop a running run so that it saves its model, and return when it and its players are gone. "
         "It can be resumed.",
         legacy=True),
    Tool("cleanup_processes", "control", a.CleanupProcesses, r.Cleaned, "destroys",
         "End trainers and Unity players that this project's ended runs left behind. Never touches a live run or a "
         "stranger's process.",
         legacy=True, whole=("killed", "failed")),
    Tool("get_run_status", "monitor", a.GetRunStatus, r.RunStatus, "reads",
         "How one run is doing: status, health, step, time left, reward trend, ELO, lessons and checkpoints.",
         legacy=True),
    Tool("get_metrics", "monitor", a.GetMetrics, r.Metrics, "reads",
         "A run's TensorBoard curves as numbers: the newest points, or with max_points the whole curve. Also lists "
         "available_keys, custom statistics included. For a picture, use plot_metrics.",
         legacy=True),
    Tool("get_training_logs", "monitor", a.GetTrainingLogs, r.Logs, "reads",
         "The trainer's console, or the Unity Player logs, where C# exceptions go. Try diagnose_run first.",
         legacy=True),
    Tool("list_runs", "monitor", a.ListRuns, r.Runs, "reads",
         "All runs in the results folder, those started by hand too, newest last, with status and health.",
         legacy=True),
    Tool("compare_runs", "comparing", a.CompareRuns, r.Comparison, "reads",
         "Which run or group of seeds is better on a metric. Ranks at a common step, lists the settings that differ, "
         "and says when the data cannot tell.",
         legacy=True, whole=("comparison",)),
    Tool("export_model", "shipping", a.ExportModel, r.Exported, "reads",
         "Find a run's model files: the final and the best .onnx, the .pt to warm-start from, and past evaluations. "
         "Copies nothing; deploy_model puts one in the game.",
         legacy=True),
    Tool("get_config", "configs", a.GetConfig, r.Config, "reads",
         "Read a trainer YAML config. For a name that does not exist, lists those that do.",
         legacy=True, whole=("config", "available_configs")),
    Tool("update_config", "configs", a.UpdateConfig, r.UpdatedConfig, "destroys",
         "Edit a trainer YAML config, keeping comments and layout. Refuses an edit that the trainer would reject. To "
         "change one run only, use overrides in force_training.",
         idempotent=False, legacy=True, whole=("updated_config", "available_configs")),
    Tool("wait_for_first_metrics", "waiting", a.WaitForFirstMetrics, r.FirstMetrics, "reads",
         "Block until a run reports its first reward, which shows that it really trains. Use it after a launch.",
         legacy=True),
    Tool("wait_for_completion", "waiting", a.WaitForCompletion, r.Completion, "reads",
         "Block until a run ends or stays broken, with progress. `completed` is true only if it reached its goal.",
         legacy=True),
    Tool("check_step", "waiting", a.CheckStep, r.Reached, "reads",
         "Whether a run has reached a step. Answers at once.",
         legacy=True),
    Tool("check_reward", "waiting", a.CheckReward, r.Reached, "reads",
         "Whether a run's newest mean reward has reached a target. Answers at once. To end a run there, use stop_when.",
         legacy=True),
    Tool("check_completion", "waiting", a.OfBehavior, r.Completion, "reads",
         "Whether a run has ended in any way (`completed`) and reached its goal (`succeeded`). Answers at once.",
         legacy=True),
    Tool("check_checkpoint", "waiting", a.CheckCheckpoint, r.NewCheckpoints, "reads",
         "Whether a run has written new .onnx files. Answers at once.",
         legacy=True, whole=("all_checkpoints", "new_files")),
    Tool("plot_metrics", "comparing", a.PlotMetrics, r.Plot, "reads",
         "Draw the learning curves of one or more runs as a PNG, with resumes and lesson changes marked."),
    Tool("check_setup", "diagnosing", a.CheckSetup, r.Setup, "adds",
         "Before training: check the trainer's Python environment, Unity package, config, build, ports and machine, "
         "with a fix for each problem. Starts no run."),
    Tool("diagnose_run", "diagnosing", a.OfBehavior, r.Diagnosis, "reads",
         "Why a run failed, stalled, is slow or is not learning. Reads console, Player logs, curves and processes, and "
         "gives findings with evidence and fixes."),
    Tool("get_telemetry", "diagnosing", a.OfRun, r.Telemetry, "reads",
         "CPU and memory of a live run's Unity players, and any JSON that they serve on loopback at /metrics."),
    Tool("tensorboard", "diagnosing", a.Tensorboard, r.Board, "adds",
         "Start, stop or find this project's TensorBoard, for a person to browse."),
    Tool("inspect_agents", "agents", a.InspectAgents, r.Agents, "reads",
         "Read the Unity project's saved scenes and prefabs: each agent's behavior name, sensors and actions, whether "
         "its model fits, and which run that came from."),
    Tool("evaluate_model", "shipping", Evaluate, r.Evaluated, "adds",
         "Measure a checkpoint by playing episodes in the build, without training: mean reward with a 95% interval.",
         idempotent=False),
    Tool("deploy_model", "shipping", Deploy, r.Deployed, "destroys",
         "Put a run's model into the Unity project, in place so that references survive. Refuses one that does not "
         "fit the agent, and archives the one it replaces."),
    Tool("prune_runs", "shipping", a.PruneRuns, r.Pruned, "destroys",
         "Free disk space from ended runs or archive entries, for good. "
         "Only shows what would go until dry_run is false."),
    Tool("restore_archived", "shipping", a.RestoreArchived, r.Archive, "destroys",
         "Undo a force_training or a deploy_model by putting the archived run or model back, or list the archive."),
    Tool("start_campaign", "campaigns", StartCampaign, r.CampaignState, "adds",
         "Run many trainings unattended, here or on Slurm: a queue or chain of jobs, or a hyperparameter sweep. Needs "
         "builds. The whole plan is checked first, and goes on without this chat.",
         idempotent=False),
    Tool("get_campaign", "campaigns", a.GetCampaign, r.CampaignState, "reads",
         "A campaign's runs and, for a sweep, its leaderboard and best config. Can wait for its end."),
    Tool("stop_campaign", "campaigns", a.StopCampaign, r.CampaignState, "destroys",
         "Stop a campaign, saving every live run. start_campaign with its name continues it."),
]
# fmt: on

TOOLS = {tool.name: tool for tool in _TOOLS}
