"""From a request to the plan that a worker carries out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from mlagents_mcp.base.errors import Failure, refuse_on_error
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.build import check_build
from mlagents_mcp.evaluation.entrants import DEPLOYED, Entrants
from mlagents_mcp.evaluation.parameters import common_parameters
from mlagents_mcp.evaluation.records import Conditions, Entrant, ModelFile, Plan
from mlagents_mcp.models.policy import trainer_with_python
from mlagents_mcp.models.request import Model, Playing
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.builds import build_hash
from mlagents_mcp.trainer.config.settings import section
from mlagents_mcp.trainer.weights import read_weights
from mlagents_mcp.unity.signature import read_signature

MAX_MODELS = 50
PLAY_SECONDS = 600
_WATCH_SECONDS = 3600
# The trainer's own defaults, so that a model is played as it was trained.
_ENGINE = {"width": 84, "height": 84, "quality_level": 5, "target_frame_rate": -1, "capture_frame_rate": 60}
_WATCHING = {"width": 1280, "height": 720, "target_frame_rate": 60, "capture_frame_rate": 0}


def _has_camera(model: ModelFile) -> bool:
    path = Path(model.path)
    if path.suffix.lower() == ".pt":
        weights = read_weights(path, verify=False)
        return any(len(shape) == 4 for shape in weights.shapes.values()) if weights else False
    return any(len(shape) == 3 for shape in read_signature(path).observations)


def _game(project: Project, runs: Sequence[Run], entrants: Sequence[Entrant], asked: Playing) -> GameSettings:
    built = next((run.game for run in runs if run.game.env_path), None)
    cameras = [_has_camera(one.main) for one in entrants]  # which also refuses a model that cannot be read
    game = built or replace(runs[0].game if runs else GameSettings(), no_graphics=not any(cameras))
    env_path = game.env_path if asked.env_path is None else asked.env_path
    if env_path is None:
        why = f"Run {runs[0].id!r} was trained in the Editor" if runs else "No run says which build the model is for"
        fix = 'Pass a build of the training scene as env_path, or env_path="" to play in the Editor.'
        raise Failure("build_missing", f"{why}, and there is no env_path.", fix)
    if env_path:
        refuse_on_error(check_build(project.root, env_path))
    return GameSettings(env_path or None, 1, game.num_areas, game.no_graphics, game.time_scale, game.env_args)


def _other_builds(runs: Sequence[Run], played: str | None) -> list[Finding]:
    hashes = {run.id: one.settings.build_hash for run in runs if (one := run.effective_attempt)}
    if not played or not (other := [run_id for run_id, digest in hashes.items() if digest not in (None, played)]):
        return []
    message = f"It was played in another build than the one that trained {', '.join(other[:8])}."
    return [
        Finding("build_changed", "info", message, f"The build's hash is {played[:12]}.", "Nothing, if you meant it.")
    ]


def make_plan(
    project: Project,
    kind: Literal["evaluate", "rank", "deploy"],
    found: Entrants,
    entrants: list[Entrant],
    asked: Playing,
    *,
    watch: bool = False,
    last_lesson: bool = False,
) -> Plan:
    """`last_lesson` is for choosing what goes into the game, where being good at an easy lesson is no use."""
    trainer_with_python(project, "Evaluation")
    runs = list(found.runs.values())
    game, config = _game(project, runs, entrants, asked), runs[0].config if runs else {}
    engine: dict[str, Any] = {key: section(config, "engine_settings").get(key, usual) for key, usual in _ENGINE.items()}
    game = replace(
        game,
        time_scale=asked.time_scale or (1.0 if watch else game.time_scale),
        no_graphics=game.no_graphics and not watch,
    )
    parameters, lessons = common_parameters(runs, asked.environment_parameters or {}, last=last_lesson)
    digest = build_hash(project.root, game.env_path)
    timeout = _WATCH_SECONDS if watch and "timeout" not in asked.model_fields_set else asked.timeout
    patience = section(config, "env_settings").get("timeout_wait") or 60
    trained = [(run.settings(name) or {}).get("self_play") for run in runs for name in run.behaviors]
    return Plan(
        kind=kind,
        entrants=entrants,
        extras=found.in_game(),
        conditions=Conditions(
            game=game,
            build_hash=digest,
            engine=engine | (_WATCHING if watch else {}),
            parameters=parameters,
            lessons=lessons,
            deterministic=asked.deterministic,
            episodes=asked.episodes,
            seed=asked.seed,
        ),
        self_play=any(trained) if trained else None,
        timeout=timeout,
        connect_seconds=max(10, int(min(patience if game.env_path else PLAY_SECONDS, timeout))),
        findings=_other_builds(runs, digest),
        of_live_run=any(run.state.live for run in runs),
        watched=watch,
    )


def look_up(found: Entrants, models: Sequence[Model]) -> list[Entrant]:
    """The deployed model is looked up last, because the others tell which behavior is meant."""
    order = sorted(range(len(models)), key=lambda number: models[number] == DEPLOYED)
    named = {number: found.named(models[number]) for number in order}
    entrants = [one for number in range(len(models)) for one in named[number]]
    if len(entrants) > MAX_MODELS:
        message = f"That is {len(entrants)} models, and the limit is {MAX_MODELS}."
        raise Failure("limit_exceeded", message, "Name fewer, such as each run's best and final checkpoint.")
    return entrants
