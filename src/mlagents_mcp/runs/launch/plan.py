"""Deciding every setting of a launch, before anything is changed."""

import secrets
import time
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.host import processes
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch.request import LaunchRequest
from mlagents_mcp.runs.options import SlurmOptions
from mlagents_mcp.runs.store.records import Attempt, Settings
from mlagents_mcp.trainer.arguments import EDITOR_PORT, GameSettings
from mlagents_mcp.trainer.builds import build_hash
from mlagents_mcp.trainer.config import document, values
from mlagents_mcp.trainer.config.document import Document
from mlagents_mcp.trainer.config.edit import edit
from mlagents_mcp.trainer.config.settings import section
from mlagents_mcp.trainer.locate import find_trainer

_SEEDS = 1_000_000


@dataclass
class LaunchPlan:
    """A launch with every choice made and nothing changed yet."""

    folder: Path
    settings: Settings
    source: Document  # the user's file
    config: Document  # that file with the overrides, on the same lines where that is possible
    findings: list[Finding] = field(default_factory=list)


def with_overrides(source: Document, overrides: dict[str, Any]) -> Document:
    if not overrides:
        return source
    try:
        return edit(source, overrides)
    except Failure:  # the layout cannot be kept, which only costs exact line numbers in findings
        return document.parse(values.dump(values.merge(source.data, overrides)), source.path)


def resolve(
    project: Project, request: LaunchRequest, config: Document, game: GameSettings, last: Settings | None
) -> Settings:
    """Fills in the settings. Where the request is silent, `game` and the `last` launch's settings apply."""
    names = ("env_path", "num_envs", "num_areas", "no_graphics", "time_scale", "env_args", "torch_device")
    game = replace(game, **{name: request.given(name, getattr(game, name)) for name in names})
    game = replace(game, env_path=game.env_path or None, env_args=tuple(game.env_args))
    if game.seed < 0:
        game = replace(game, seed=secrets.randbelow(_SEEDS))
    if game.env_path is None and "num_envs" not in request.model_fields_set:
        game = replace(game, num_envs=1)
    preferred = last.base_port if last else section(config.data, "env_settings").get("base_port")
    port = request.given("base_port", None if preferred == EDITOR_PORT else preferred)
    slurm = request.given("slurm", last and last.slurm)
    executor = request.given("executor", "slurm" if slurm else last.executor if last else "local")
    return Settings(
        trainer=find_trainer(project),
        game=game,
        build_hash=build_hash(project.root, game.env_path),
        config_path=project.shorten(config.path),
        base_port=port if game.env_path else EDITOR_PORT,
        port_is_fixed=request.base_port is not None or game.env_path is None,
        max_minutes=request.given("max_minutes", last and last.max_minutes) or None,
        stop_when=request.given("stop_when", last and last.stop_when),
        max_resumes=request.given("max_resumes", last.max_resumes if last else 0),
        ignore=request.given("ignore", last.ignore if last else []),
        speedups=request.given("speedups", last and last.speedups),
        learner=request.given("learner", last.learner if last else "stock"),
        by_clock=request.given("by_clock", last.by_clock if last else False),
        league=request.given("league", bool(request.opponents or (last and last.league))),
        keep_early=request.given("keep_early", last.keep_early if last else False),
        relayed=project.relayed and game.env_path is None,
        executor=executor,
        slurm=(slurm or SlurmOptions()) if executor == "slurm" else None,
    )


def new_attempt(folder: Path, number: int, settings: Settings, *, resumed: bool) -> Attempt:
    return Attempt(
        number=number,
        token=uuid.uuid4().hex,
        folder=str(folder),
        created_at=time.time(),
        settings=settings,
        resumed=resumed,
        loads_weights=resumed,
        launcher=processes.own_id(),
    )
