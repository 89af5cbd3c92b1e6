"""Looking at the game, and checking an auto campaign before it starts."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding, worst_first
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.auto import inheriting, main_run_id, training_run_ids
from mlagents_mcp.campaigns.auto_game import Game
from mlagents_mcp.campaigns.budget import rounded
from mlagents_mcp.campaigns.planning import (
    check_job,
    invalid,
    is_trial_id,
    refuse_used,
    with_campaign_settings,
)
from mlagents_mcp.campaigns.records import AutoPlan, Start
from mlagents_mcp.campaigns.request import Auto, Job, Ship, StartCampaign
from mlagents_mcp.campaigns.ship_planning import check_ship
from mlagents_mcp.campaigns.speed import speed_of
from mlagents_mcp.campaigns.starts import SCRATCH, champions, fitting_starts, named_start, refuse_misfit
from mlagents_mcp.configs.calibration import Behavior
from mlagents_mcp.configs.template import USUAL_STEPS, config_text
from mlagents_mcp.models import deploy
from mlagents_mcp.models.opponents import self_playing
from mlagents_mcp.models.starting_weights import as_init_from
from mlagents_mcp.project.settings import Project, check_name
from mlagents_mcp.runs.executors import executor_for
from mlagents_mcp.runs.launch import warm_start
from mlagents_mcp.runs.launch.behaviors import behaviors_in_game
from mlagents_mcp.runs.launch.plan import LaunchPlan
from mlagents_mcp.runs.store.records import read_record
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer import probe
from mlagents_mcp.trainer.config import document
from mlagents_mcp.trainer.config.settings import behavior_names
from mlagents_mcp.trainer.locate import find_trainer
from mlagents_mcp.unity.project import find_unity_root

_FEWEST_MINUTES = 2
_NEW_MODELS = "Assets/Models/"


def refuse_what_it_plans_itself(project: Project, request: StartCampaign) -> None:
    if request.jobs or request.sweep:
        raise invalid("auto writes its own sweep and jobs.", "Leave them out, or leave auto out.")
    if not request.max_minutes:
        raise invalid("auto needs to know how much time it has.", "Give max_minutes, such as 480 for a night.")
    if request.max_minutes < _FEWEST_MINUTES:
        message = f"{request.max_minutes:g} minutes are too few to start the game, train and ship."
        raise invalid(message, f"Give at least {_FEWEST_MINUTES} minutes. A real game needs hours.")
    if request.auto and request.auto.config_path and (request.auto.curriculum or request.auto.demonstrations):
        message = "curriculum and demonstrations go into the config that it writes, and config_path gives another."
        raise invalid(message, "Leave config_path out, or put them into that config with update_config.")
    check_name(f"{request.name}-baseline-c00", "a run id")
    for run_id in project.run_ids():
        if run_id in training_run_ids(request.name) or is_trial_id(request.name, run_id):
            refuse_used(project, run_id)


def as_asked(request: StartCampaign) -> dict[str, Any]:
    return request.model_dump(mode="json", exclude_defaults=True, exclude={"name"})


def check_auto(
    project: Project, request: StartCampaign, auto: Auto, game: Game, progress: Progress
) -> tuple[list[Finding], str, AutoPlan]:
    """Fills in the request's `ship`. Returns the findings, the text of the config, and the plan."""
    asked = as_asked(request)
    minutes = request.max_minutes or 0.0
    auto = auto.model_copy(update={"env_path": game.env_path})
    # A trainer behind a wrapper can train with a config, but cannot be used to ask the build or to play models.
    can_play = find_trainer(project).python is not None
    if not (can_play or auto.config_path):
        message = "The build cannot be asked for its behaviors, as the trainer is behind a wrapper."
        raise Failure("trainer_opaque", message, "Give a config_path. create_config writes one from saved scenes.")
    found: list[Behavior] = []
    about_play: list[Finding] = []
    if can_play:
        found, about_play = behaviors_in_game(project, game.env_path, progress, auto.config_path, auto.teaching)
    given = document.read(project.config_file(auto.config_path), saved=True).data if auto.config_path else None
    names = [behavior.name for behavior in found] or behavior_names(given or {})
    if can_play or request.ship:
        request.ship = _ship_for(project, request.ship or Ship(), auto, names)
    starts, passed_over = _starts(project, request, auto, found, given, names, progress)
    with tempfile.TemporaryDirectory(prefix="mlagents-mcp-", ignore_cleanup_errors=True) as folder:
        if not (config_path := auto.config_path):
            text = config_text(inheriting(found, starts[0] if starts else None), None, USUAL_STEPS)
            Path(config_path := f"{folder}/auto.yaml").write_text(text, "utf-8")
        job = Job(run_id=main_run_id(request.name), config_path=config_path, env_path=auto.env_path)
        job.goal = auto.goal or (request.ship.goal if request.ship else None)
        job.learner = auto.learner or ("stock" if auto.config_path else "improved")
        if game.env_path and found and not any(behavior.needs_graphics for behavior in found):
            job.no_graphics = True
        if auto.start_from == SCRATCH and given and warm_start.named_in(project, given):
            raise invalid("The config names weights to start from.", "Take its init_path out, or leave start_from out.")
        # Measuring begins as the night will, so that weights which do not load show while the user is waiting.
        job.init_from = starts[0].init_from if starts else None
        if rivals := self_playing(given) if given else [behavior.name for behavior in found if behavior.self_play]:
            job.league = True
            job.opponents = [*champions(project, [own for own in found if own.name in rivals], progress)] or None
        job = with_campaign_settings(job, request)
        launch = check_job(project, job, progress)
        agents = None
        if request.ship:
            agents = check_ship(project, request.model_copy(update={"jobs": [job]}), request.ship, progress)
    outline = list(_outline(project, request, auto, names, minutes, launch.config.data, starts))
    if job.league:
        joining = f", and {', '.join(map(str, job.opponents))}" if job.opponents else ""
        outline.insert(-1, f"Its opponents are a league of its own past{joining}.")
    plan = AutoPlan(
        asked=asked,
        job=job.model_dump(mode="json", exclude_unset=True, exclude={"run_id", "config_path"}),
        behaviors=[] if auto.config_path else found,
        starts=starts,
        devices=devices_to_try(project, launch, progress),
        decisions=list(filter(None, [game.why, passed_over, *outline, *_about_reward(auto, found, about_play)])),
    )
    plan.agents = agents or plan.agents
    return worst_first([*game.findings, *about_play, *launch.findings]), launch.source.text, plan


def _about_reward(auto: Auto, found: list[Behavior], about_play: list[Finding]) -> Iterator[str]:
    for name, span in (auto.curriculum or {}).items():
        yield f"Lessons take {name} from {span['from']:g} to {span['to']:g}, and its models are judged at the last."
    if imitating := [behavior.name for behavior in found if behavior.demonstrations]:
        yield f"At first, {', '.join(imitating)} imitates {auto.demonstrations}."
    for finding in about_play:
        if finding.severity == "warning":
            yield f"A moment of random play gave a warning. {finding.message}"


def _starts(
    project: Project,
    request: StartCampaign,
    auto: Auto,
    found: list[Behavior],
    config: dict[Any, Any] | None,
    names: list[str],
    progress: Progress,
) -> tuple[list[Start], str]:
    """Returns the models that it may go on from, and a sentence about one that it cannot."""
    shipped = request.ship.behavior_name if request.ship else None
    if auto.start_from and auto.start_from != SCRATCH:
        wanted = as_init_from(auto.start_from)
        start = named_start(project, wanted, wanted.run_id, names, shipped)
        try:
            if found and not wanted.adapt:
                refuse_misfit(project, start, found, config, {})
        except Failure as failure:
            raise Failure(failure.code, f"It cannot go on from {start.label}. {failure.message}", failure.fix) from None
        return [start], ""
    if auto.start_from or not (found and shipped) or (config and warm_start.named_in(project, config)):
        return [], ""
    return fitting_starts(project, found, shipped, config, progress)


def _ship_for(project: Project, ship: Ship, auto: Auto, names: list[str]) -> Ship:
    """Without a destination, it goes where the game has its model, or else into a new asset."""
    ship.behavior_name = ship.behavior_name or auto.behavior_name or (names[0] if len(names) == 1 else None)
    if not ship.behavior_name or ship.behavior_name not in names:
        message = f"The game has {', '.join(names)}. All of them are trained, and one is shipped."
        raise Failure("behavior_not_found", message, "Name that one in behavior_name.")
    if not (ship.destination or ship.rank_only):
        ship.rank_only = find_unity_root(project.root) is None
    if not ship.rank_only:
        try:
            deploy.destination_for(project, ship.behavior_name, ship.destination)
        except Failure as failure:
            if ship.destination or failure.code != "destination_needed":
                raise
            ship.destination = _NEW_MODELS
    return ship


def devices_to_try(project: Project, launch: LaunchPlan, progress: Progress) -> list[str | None]:
    """A small network often trains faster without the card."""
    trainer = launch.settings.trainer
    is_open = not launch.settings.game.torch_device and executor_for(launch.settings).on_this_machine
    if is_open and trainer.python and "cuda" in probe.examine_environment(project, trainer, None, progress)["devices"]:
        return ["cpu", "cuda"]
    return [None]


def _outline(
    project: Project,
    request: StartCampaign,
    auto: Auto,
    names: list[str],
    minutes: float,
    data: dict[Any, Any],
    starts: list[Start],
) -> Iterator[str]:
    config = f"the settings in {auto.config_path}" if auto.config_path else "a config that it writes for the game"
    start = "the weights that the config names" if warm_start.named_in(project, data) else "scratch"
    if starts:
        start = starts[0].label if len(starts) == 1 else "the best model that fits"
    yield f"It trains {', '.join(names) or 'the game'} from {start}, with {config}, for at most {minutes:g} minutes."
    if len(starts) > 1:
        yield f"To find that one, it plays these: {'; '.join(start.label for start in starts)}."
    if auto.config_path and not auto.learner:
        yield "Your config trains as in the stock trainer. With learner set to improved, it learns from fewer steps."
    if auto.config_path and not starts:
        yield "It tunes the config first, if training can spare the time."
    yield "It measures the speed briefly, and trains until only the time to play its models is left."
    if request.dry_run:
        yield _earlier_speed(project, auto.env_path or "", minutes)
    if not (ship := request.ship):
        yield "It cannot play or ship a model, as the trainer is behind a wrapper. Use deploy_model at the end."
    elif ship.rank_only:
        why = "" if find_unity_root(project.root) else f" There is no Assets folder in or near {project.root}."
        yield f"It names the best checkpoint, and deploys nothing.{why}"
    else:
        target = deploy.destination_for(project, ship.behavior_name or "", ship.destination)
        condition = ", if it beats the model that is there" if target.exists() else ", as a new asset"
        yield f"The best checkpoint goes to {project.shorten(target)}{condition}."


def _earlier_speed(project: Project, env_path: str, minutes: float) -> str:
    launches = {}
    for run_id in project.run_ids():
        with suppress(Failure):
            record = read_record(project.results / run_id)
            last = record.attempts[-1] if record and record.attempts else None
            if last and project.path(last.settings.game.env_path or "") == project.path(env_path):
                launches[run_id] = last.created_at
    for run_id in sorted(launches, key=launches.__getitem__, reverse=True)[:10]:
        if speed := speed_of(Run.named(project, run_id)):
            steps = rounded(60 * minutes * speed.steps_per_second)
            return f"At the speed of {run_id}, that time buys about {steps:,} steps in all."
    return "No run of this game has been measured, so the number of steps is not known yet."
