"""The commands that are one call of a tool. Their flags are the tool's arguments."""

import re
import shlex
from typing import NamedTuple


class Command(NamedTuple):
    """A command that calls one tool, with its help text and positional arguments."""

    tool: str
    summary: str
    positional: tuple[str, ...] = ("run_id",)
    group: str = "Runs"


COMMANDS = {
    "doctor": Command(
        "check_setup", "Check the trainer, a config, a build and the machine.", ("config_path",), "Set up"
    ),
    "build": Command("build_game", "Build the training scene with Unity.", ("scene",), "Set up"),
    "config create": Command("create_config", "Write a first config for the game.", ("save_as",), "Set up"),
    "config show": Command("get_config", "Print a config as the trainer reads it.", ("config_path",), "Set up"),
    "config set": Command("update_config", "Edit a config, keeping its comments.", ("config_path",), "Set up"),
    "speed": Command("measure_speed", "Find the fastest num_envs and device.", ("config_path", "env_path"), "Set up"),
    "train": Command("force_training", "Start a run. One with the same id is archived.", ("config_path", "run_id")),
    "resume": Command("resume_training", "Continue a run from its last checkpoint."),
    "stop": Command("stop_training", "Stop a run or a campaign, and save its models."),
    "wait": Command("wait_for_completion", "Wait for a run or a campaign to end; exits 0 only if it completed."),
    "note": Command("add_note", "Keep a dated note with a run.", ("run_id", "note")),
    "cleanup": Command("cleanup_processes", "End processes that ended runs left behind.", ()),
    "runs": Command("list_runs", "List the runs.", (), "Look"),
    "status": Command("get_run_status", "Show how a run or a campaign is doing.", group="Look"),
    "diagnose": Command("diagnose_run", "Say why a run failed, stalled or does not learn.", group="Look"),
    "logs": Command("get_training_logs", "Print the trainer's console or the Player logs.", group="Look"),
    "metrics": Command("get_metrics", "Show a run's curves, or with --csv write them whole.", group="Look"),
    "plot": Command("plot_metrics", "Draw curves to a PNG.", ("run_ids",), "Look"),
    "compare": Command("compare_runs", "Rank runs and list the settings that differ.", ("run_ids",), "Look"),
    "report": Command("write_report", "Write an HTML report of runs, or of a campaign.", ("run_ids",), "Look"),
    "telemetry": Command("get_telemetry", "Show a live run's players.", group="Look"),
    "tensorboard": Command("tensorboard", "Start, stop or find TensorBoard.", ("action",), "Look"),
    "export": Command("export_model", "Show a run's final and best model.", group="Models"),
    "evaluate": Command("evaluate_model", "Measure a model by playing episodes.", group="Models"),
    "explain": Command("explain_model", "Show what a model does, or check a game with `random`.", ("model",), "Models"),
    "rank": Command("rank_models", "Find the best of several models by playing them.", ("models",), "Models"),
    "agents": Command("inspect_agents", "Check the Unity project's agents against their models.", (), "Models"),
    "deploy": Command("deploy_model", "Put a model into the Unity project.", ("run_id", "destination"), "Models"),
    "levels": Command("deploy_levels", "Put models of several strengths into the project.", ("models",), "Models"),
    "prune": Command("prune_runs", "Show what can be freed; --yes deletes it.", ("run_ids",), "Models"),
    "restore": Command("restore_archived", "List the archive, or put an entry back.", ("archive_id",), "Models"),
    "campaign status": Command("get_campaign", "Show a campaign, or list them.", ("name",)),
    "campaign stop": Command("stop_campaign", "Stop a campaign, saving its runs.", ("name",)),
}


_COMMAND_FOR = {command.tool: name for name, command in COMMANDS.items() if "_" in command.tool}
_COMMAND_FOR |= {"start_campaign": "campaign start", "improve_model": "auto", "wait_for_first_metrics": "watch"}
_TOOL_CALL = re.compile(rf"(?<![\w/'\\-])({'|'.join(_COMMAND_FOR)})\b(?:\((\w+)=(['\"])(.*?)\3\))?")


def for_terminal(advice: str) -> str:
    """Rewrites the tool names in a piece of advice as the commands that a person would type."""

    def command(call: re.Match[str]) -> str:
        flag = [] if call[2] in (None, "name") else [f"--{call[2].replace('_', '-')}"]
        value = [] if call[4] is None else [shlex.quote(call[4])]
        return f"`{' '.join([_COMMAND_FOR[call[1]], *flag, *value])}`"

    advice = advice.replace("check_setup(install_trainer=true)", "`mlagents-mcp install-trainer`")
    return _TOOL_CALL.sub(command, advice).replace("dry_run=false", "--yes")
