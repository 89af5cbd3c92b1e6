"""Every word that a program may act on: codes, a run's states, and why it ended. Logic never reads a message.

docs/troubleshooting.md explains each code and end reason, and a test holds that page against these lists.
"""

from typing import Literal

# fmt: off
# What a check has found. A launch that a finding refuses fails with the same code.
FindingCode = Literal[
    "trainer_missing", "trainer_broken", "export_broken", "version_mismatch", "device_unavailable", "config_invalid",
    "config_suspect", "behavior_mismatch", "build_missing", "build_unrunnable", "port_in_use", "init_invalid",
    "shape_mismatch", "demo_invalid", "nothing_to_train", "settings_changed", "blind_cameras", "resources_low",
    "never_connected", "no_decisions", "stalled", "slowed", "player_crashed", "script_exception", "no_episodes",
    "reward_pinned", "nan_values", "entropy_collapse", "reward_collapse", "plateau", "elo_regression", "lesson_stuck",
    "not_learning", "curriculum_unfinished", "build_changed", "goal_missed",
    "stale_files", "trainer_crashed", "will_not_train",
    "agent_misconfigured", "trainer_warning", "out_of_memory", "path_too_long", "not_better",
    "goal_diverges", "play_changed", "no_winner", "build_stale", "campaign_unfinished",
    "unity_missing", "unity_licence", "compile_error", "build_failed",
    "reward_farmed", "reward_sparse", "reward_after_end", "quitting_pays", "no_better_than_random",
    "observation_constant", "observation_scale", "action_unused", "action_saturated", "action_jitters",
    "parameter_unread", "level_missed",
]
# Why a call could not do what it was asked.
FailureCode = Literal[
    "invalid_argument", "unknown_argument", "unknown_tool", "invalid_name", "invalid_setting", "campaign_invalid",
    "limit_exceeded", "run_not_found", "behavior_not_found", "checkpoint_not_found", "config_not_found",
    "archive_not_found", "campaign_not_found", "resource_not_found", "unity_project_missing", "run_is_live",
    "not_running", "run_stopped", "campaign_exists", "busy", "no_checkpoint", "no_metrics", "not_ours",
    "run_is_deployed", "run_is_needed", "holds_other_runs", "file_exists", "outside_project", "destination_needed",
    "model_unreadable", "trainer_opaque", "slurm_missing", "slurm_rejected", "slurm_unreachable", "disk_full",
    "permission_denied", "file_error", "record_damaged", "format_too_new", "install_failed", "launch_failed",
    "tensorboard_failed", "evaluation_stopped", "timeout", "internal_error", "model_missing", "scene_needed",
]
Code = Literal[FindingCode, FailureCode]

Status = Literal["running", "completed", "stopped", "failed"]
Learning = Literal["learned", "not_learning", "collapsed", "too_early"]
Phase = Literal["queued", "starting", "waiting_for_play", "training", "saving", "ended"]
EndReason = Literal[
    "max_steps", "stop_when", "time_limit", "requested", "interrupted", "stopped_early", "skipped", "disk_full",
    "error", "lost", "unhealthy", "goal_missed",
]
Speedups = Literal["exact", "batched", "off"]
Learner = Literal["stock", "improved"]
# Who caused a stop. A campaign that is continued takes up the runs that it stopped itself, and not those a user did.
StoppedBy = Literal["user", "campaign", "supervisor", "editor"]
# What an entry in a journal is about. docs/formats.md explains each one.
Event = Literal[
    "queued", "waiting", "refused", "launched", "resumed", "noted", "connected", "loaded_weights", "checkpoint",
    "stop_requested", "stopping", "killed", "moved", "check_failed", "ended", "evaluated",
    "deployed", "pruned", "driver_started", "goal_missed", "notified", "recovered", "editor_lost",
]
StageName = Literal["measuring", "choosing", "tuning", "training", "shipping", "explaining", "ended"]

# Another try may get past these faults. Any other would only happen again.
PASSING_FAULTS: set[Code] = {
    "player_crashed", "trainer_crashed", "stalled", "never_connected", "port_in_use", "resources_low", "out_of_memory",
    "evaluation_stopped", "launch_failed", "busy", "disk_full", "file_error", "permission_denied",
}
# fmt: on


def status_of(reason: EndReason | None) -> Status:
    if reason is None:
        return "running"
    if reason in ("max_steps", "stop_when", "time_limit"):
        return "completed"
    return "failed" if reason in ("error", "lost", "unhealthy", "goal_missed") else "stopped"
