"""Which build models are played in. They are compared in the game as it is now, which is the newest one."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.models.deployments import deployment_of
from mlagents_mcp.models.origins import Origins
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.builds import build_hash, built_at, launched_program


class Training(NamedTuple):
    """Where and when a run was last trained."""

    run_id: str
    game: GameSettings
    launched_at: float
    build_hash: str | None = None


def training_of(run: Run) -> Training:
    attempt = run.effective_attempt
    return Training(run.id, run.game, run.launched_at, attempt.settings.build_hash if attempt else None)


def training_of_model(project: Project, model: Path) -> list[Training]:
    """Returns none for a model of unknown origin."""
    if not model.is_file():
        return []
    origin = Origins(project).of(model)
    if origin and origin.run:
        return [training_of(origin.run)]
    made = deployment_of(project, model)
    return [Training(made.run_id, made.game, made.launched_at)] if made and made.game else []


def other_trainings(project: Project, behavior: str | None) -> Iterator[Training]:
    """Yields those of the behavior's runs, or of all runs, whose builds are still there."""
    table = ProcessTable()
    for run_id in project.run_ids():
        with suppress(Failure, OSError):  # a damaged run says nothing about the game
            run = Run(project, project.results / run_id, table)
            if behavior in (None, *run.files.behaviors()) and _program(project, run.game):
                yield training_of(run)


def _program(project: Project, game: GameSettings) -> Path | None:
    return launched_program(project.root, game.env_path) if game.env_path else None


def newest_build(project: Project, trainings: Sequence[Training]) -> Training | None:
    """Returns the first of the trainings in the newest build that is still there."""
    by_build: dict[Path, list[Training]] = {}
    for training in trainings:
        if program := _program(project, training.game):
            by_build.setdefault(program, []).append(training)

    def age(own: list[Training]) -> tuple[float, float]:
        # Copying a folder renews its files' dates, but not the date at which a run first saw that content.
        env_path = own[0].game.env_path
        digest = build_hash(project.root, env_path)
        first_seen = min((seen.launched_at for seen in trainings if seen.build_hash == digest), default=math.inf)
        return min(built_at(project.root, env_path), first_seen), max(training.launched_at for training in own)

    return (max(by_build.values(), key=age) if len(by_build) > 1 else next(iter(by_build.values()), [None]))[0]


def game_to_play(project: Project, trainings: Sequence[Training], env_path: str | None) -> GameSettings | None:
    """Returns None if no run says how the game is started. `env_path` is the caller's choice, if any."""
    if env_path is not None:
        wanted = launched_program(project.root, env_path) if env_path else None
        same = (training for training in trainings if wanted and _program(project, training.game) == wanted)
        known = next(same, None) or next((training for training in trainings if training.game.env_path), None)
        return known and replace(known.game, env_path=env_path or None)
    newest = newest_build(project, trainings)
    latest = max(trainings, key=lambda training: training.launched_at, default=None)
    if newest and latest:
        is_outdated = latest.launched_at > built_at(project.root, newest.game.env_path)
        if _program(project, latest.game) or not is_outdated:
            return newest.game
    elif latest and latest.game.env_path:
        return latest.game  # whoever checks it says what is wrong with it
    if latest is None:
        why = "No run says which build the model is for"
    else:
        place = f"{latest.game.env_path}, which is gone" if latest.game.env_path else "the Editor"
        older = f", after {newest.game.env_path} was built" if newest else ""
        why = f"Run {latest.run_id!r} was trained in {place}{older}"
    fix = 'Pass a build of the training scene as it is now as env_path, or env_path="" to play in the Editor.'
    raise Failure("build_missing", f"{why}, and there is no env_path.", fix)
