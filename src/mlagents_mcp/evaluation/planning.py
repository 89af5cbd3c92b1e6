"""From a request to the plan that a worker carries out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure, refuse_on_error
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.build import check_build
from mlagents_mcp.checks.game import needs_graphics
from mlagents_mcp.checks.parameters import check_parameters_in_project
from mlagents_mcp.evaluation.builds import Training, game_to_play, other_trainings, training_of, training_of_model
from mlagents_mcp.evaluation.judging import can_be_played_for
from mlagents_mcp.evaluation.parameters import common_parameters
from mlagents_mcp.evaluation.records import Conditions, Kind, Plan
from mlagents_mcp.game.builds import check_stale
from mlagents_mcp.game.player import ENGINE
from mlagents_mcp.game.relay import PLAY_SECONDS, Relay
from mlagents_mcp.host import machine
from mlagents_mcp.metrics.goal import Goal, as_goal
from mlagents_mcp.models.lookup import DEPLOYED, Entrant, ModelFile, ModelLookup
from mlagents_mcp.models.policy import trainer_with_python
from mlagents_mcp.models.request import Playing
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.options import Model
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.builds import build_hash
from mlagents_mcp.trainer.config.settings import section
from mlagents_mcp.trainer.weights import read_weights
from mlagents_mcp.unity.agent import Agent, as_played
from mlagents_mcp.unity.signature import read_signature

MAX_MODELS = 50
_WATCH_SECONDS = 3600
_WATCHING = {"width": 1280, "height": 720, "target_frame_rate": 60, "capture_frame_rate": 0}


def _needs_graphics(model: ModelFile, agents: Sequence[Agent]) -> bool:
    path = Path(model.path)
    if not model.path:  # a camera that is not drawn would look broken, and only the saved agents can rule one out
        return any(agent.uses_camera for agent in agents) if agents else machine.has_display()
    if path.suffix.lower() == ".pt":
        weights = read_weights(path, verify=False)
        shapes = [shape[1:] for shape in weights.shapes.values()] if weights else []  # those of a convolution are 3D
    else:
        shapes = list(read_signature(path).observations)
    return needs_graphics(agents, model.behavior, {str(number): shape for number, shape in enumerate(shapes)})


def _game(
    project: Project, found: ModelLookup, entrants: Sequence[Entrant], trainings: Sequence[Training], asked: Playing
) -> GameSettings:
    draws = [_needs_graphics(entrant.main, found.agents) for entrant in entrants]  # it also refuses an unreadable model
    game = game_to_play(project, trainings, asked.env_path)
    if game is None:
        unbuilt = trainings[0].game if trainings else GameSettings()
        game = replace(unbuilt, env_path=asked.env_path or None, no_graphics=not any(draws))
    if game.env_path:
        refuse_on_error(check_build(project.root, game.env_path))
    return GameSettings(game.env_path, 1, game.num_areas, game.no_graphics, game.time_scale, game.env_args)


def check_can_be_played_for(goal: Goal | None) -> None:
    if goal and not can_be_played_for(goal):
        message = f"{goal.metric} is a figure of the trainer, and does not exist when a model is played."
        raise Failure("invalid_argument", message, "Give a statistic of the game as goal, or leave it out for reward.")


def _goal(runs: Sequence[Run], asked: Playing) -> Goal | None:
    if given := as_goal(asked.goal):
        check_can_be_played_for(given)
        return given
    goals = {run.goal: run.id for run in runs if run.goal and can_be_played_for(run.goal)}
    if len(goals) > 1:
        listed = ", ".join(f"{goal.metric} ({goal.direction}) for {run_id}" for goal, run_id in goals.items())
        raise Failure("invalid_argument", f"The runs have different goals: {listed}.", "Say which counts in goal.")
    return next(iter(goals), None)


def deterministic_behaviors(agents: Sequence[Agent]) -> list[str]:
    names = sorted({agent.behavior_name for agent in agents})
    played = {name: as_played([agent for agent in agents if agent.behavior_name == name]) for name in names}
    return [name for name in names if any(agent.deterministic_inference for agent in played[name])]


def _other_builds(trainings: Sequence[Training], played: str | None) -> list[Finding]:
    other = sorted({training.run_id for training in trainings if training.build_hash not in (None, played)})
    if not (played and other):
        return []
    message = f"It was played in another build than the one that trained {', '.join(other[:8])}."
    return [
        Finding("build_changed", "info", message, f"The build's hash is {played[:12]}.", "Nothing, if you meant it.")
    ]


def _slow_motion(time_scale: float) -> list[Finding]:
    message = "It was played at normal speed, since Unity raises a time_scale below 1 to 1."
    fix = "For slow motion, set Time.timeScale in a script."
    return [Finding("config_suspect", "info", message, f"time_scale is {time_scale:g}.", fix)] if time_scale < 1 else []


def make_plan(
    project: Project,
    kind: Kind,
    found: ModelLookup,
    entrants: list[Entrant],
    asked: Playing,
    *,
    watch: bool = False,
    last_lesson: bool = False,
) -> Plan:
    """`last_lesson` is for choosing what goes into the game, where being good at an easy lesson is no use."""
    trainer_with_python(project, "Evaluation")
    runs = list(found.runs.values())
    config = runs[0].config if runs else {}
    in_game = next((entrant.main for entrant in entrants if entrant.name == DEPLOYED), None)
    trainings = [*map(training_of, runs), *(training_of_model(project, Path(in_game.path)) if in_game else ())]
    # The game's model is played in the game as it is now, which any later run may know of.
    later = other_trainings(project, in_game.behavior) if in_game else ()
    if not any(entrant.main.path for entrant in entrants):
        later = other_trainings(project, entrants[0].main.behavior)
    game = _game(project, found, entrants, [*trainings, *later], asked)
    engine: dict[str, Any] = {key: section(config, "engine_settings").get(key, usual) for key, usual in ENGINE.items()}
    game = replace(
        game,
        time_scale=asked.time_scale or (1.0 if watch else game.time_scale),
        no_graphics=game.no_graphics and not watch,
    )
    parameters, lessons = common_parameters(runs, asked.environment_parameters or {}, last=last_lesson)
    if project.relayed and not game.env_path:  # the Editor would keep any other for the rest of the campaign
        known = Relay(project).settings.parameters
        parameters = {name: value for name, value in parameters.items() if name in known}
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
            deterministic_behaviors=deterministic_behaviors(found.agents),
            goal=_goal(runs, asked),
            episodes=asked.episodes,
            seed=asked.seed,
        ),
        self_play=any(trained) if trained else None,
        timeout=timeout,
        connect_seconds=max(10, int(min(patience if game.env_path else PLAY_SECONDS, timeout))),
        findings=[
            *_other_builds(trainings, digest),
            *_slow_motion(game.time_scale),
            *check_stale(project, game),
            *check_parameters_in_project(
                project.root, parameters if kind == "explain" else asked.environment_parameters or ()
            ),
        ],
        of_live_run=any(run.state.live for run in runs),
        watched=watch,
    )


def look_up(found: ModelLookup, models: Sequence[Model]) -> list[Entrant]:
    """The deployed model is looked up last, because the others tell which behavior is meant."""
    order = sorted(range(len(models)), key=lambda number: models[number] == DEPLOYED)
    named = {number: found.to_play(models[number]) for number in order}
    entrants = [entrant for number in range(len(models)) for entrant in named[number]]
    behavior = next((entrant.main.behavior for entrant in entrants if entrant.main.path), None)
    for entrant in entrants:
        if not entrant.main.path:
            entrant.main.behavior = entrant.main.behavior or behavior
    if len(entrants) > MAX_MODELS:
        message = f"That is {len(entrants)} models, and the limit is {MAX_MODELS}."
        raise Failure("limit_exceeded", message, "Name fewer, such as each run's best and final checkpoint.")
    return entrants
