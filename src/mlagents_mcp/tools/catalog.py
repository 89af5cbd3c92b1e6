"""The list of tools. To add one, write its function in a module of this package and name that module here."""

import importlib
from collections.abc import Iterator, Mapping
from typing import cast

from mlagents_mcp.tools.tool import Tool

_MODULES = {
    "force_training": "launch",
    "resume_training": "launch",
    "stop_training": "stop",
    "cleanup_processes": "stop",
    "get_run_status": "status",
    "get_metrics": "metrics",
    "get_training_logs": "metrics",
    "list_runs": "list_runs",
    "add_note": "notes",
    "compare_runs": "compare",
    "export_model": "export",
    "create_config": "create_config",
    "get_config": "configs",
    "update_config": "configs",
    "wait_for_first_metrics": "waiting",
    "wait_for_completion": "waiting",
    "check_step": "polling",
    "check_reward": "polling",
    "check_completion": "waiting",
    "check_checkpoint": "polling",
    "plot_metrics": "compare",
    "check_setup": "check_setup",
    "build_game": "build",
    "diagnose_run": "diagnose",
    "get_telemetry": "diagnose",
    "tensorboard": "diagnose",
    "inspect_agents": "agents",
    "evaluate_model": "evaluate",
    "explain_model": "explain",
    "rank_models": "evaluate",
    "deploy_model": "deploy",
    "deploy_levels": "levels",
    "prune_runs": "prune",
    "restore_archived": "prune",
    "improve_model": "campaigns",
    "start_campaign": "campaigns",
    "get_campaign": "campaigns",
    "stop_campaign": "campaigns",
    "measure_speed": "speed",
    "write_report": "report",
}


class _Tools(Mapping[str, Tool]):
    """Imports a tool's module when it is first asked for, so that a command loads only what it needs."""

    def __getitem__(self, name: str) -> Tool:
        return cast(Tool, getattr(importlib.import_module(f"mlagents_mcp.tools.{_MODULES[name]}"), name))

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULES)

    def __len__(self) -> int:
        return len(_MODULES)


TOOLS = _Tools()
