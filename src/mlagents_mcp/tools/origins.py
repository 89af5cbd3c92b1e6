"""What a reply says about where a model in the game came from."""

from pathlib import Path
from typing import Any

from mlagents_mcp.evaluation.history import evaluations_of
from mlagents_mcp.host.files import cached_sha256
from mlagents_mcp.models.origins import Origin
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.view.notes import local_time, notes_of
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools.evaluate import evaluated

_EVALUATIONS = 3


def trained_by(project: Project, origin: Origin, model: Path) -> dict[str, Any]:
    told = {name: getattr(origin, name) for name in ("run_id", "behavior_name", "step", "decision_period")}
    more: dict[str, Any] = _launch(origin, origin.run) if origin.run else {"run_deleted": True}
    newest = evaluations_of(project, cached_sha256(model))[:_EVALUATIONS]
    more["evaluations"] = [{"time": local_time(one.evaluated_at), **evaluated(one)} for one in newest]
    return told | {key: value for key, value in more.items() if value not in (None, [])}


def _launch(origin: Origin, run: Run) -> dict[str, Any]:
    attempt, notes = origin.attempt, notes_of(run)
    config = run.files.attempt(attempt.number).config if attempt else run.files.saved_config
    told: dict[str, Any] = {
        "config_path": run.project.shorten(config) if config.exists() else None,
        "env_path": attempt.settings.game.env_path if attempt else run.env_path,
        "campaign": run.record and run.record.campaign,
        "note": notes[-1]["note"] if notes else None,
    }
    if attempt:
        told |= {"build_hash": attempt.settings.build_hash, **attempt.model_dump(include={"git_commit", "git_dirty"})}
    return told
