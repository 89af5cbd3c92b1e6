"""Which models an auto campaign could go on from."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.planning import is_trial_id
from mlagents_mcp.campaigns.records import Start
from mlagents_mcp.checks.game import Spaces
from mlagents_mcp.checks.network import check_weights, network_of
from mlagents_mcp.configs.calibration import Behavior
from mlagents_mcp.host.files import modified
from mlagents_mcp.models.from_onnx import network_in, recover
from mlagents_mcp.models.lookup import DEPLOYED, ModelLookup, choose, model_sha256
from mlagents_mcp.models.opponents import joining
from mlagents_mcp.models.policy import settings_from_layers
from mlagents_mcp.models.starting_weights import starting_files
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch.request import InitFrom
from mlagents_mcp.runs.launch.warm_start import from_file, invalid
from mlagents_mcp.runs.options import CheckpointChoice
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import behavior_settings, curricula
from mlagents_mcp.trainer.weights import Weights
from mlagents_mcp.unity.signature import Signature, differences, read_signature

SCRATCH = "scratch"

_MOST_RUNS = 3
_MOST_CHAMPIONS = 5
_MOST_LOOKED_AT = 100
_FEWEST_STEPS = 5000  # a shorter run was aborted
_ANOTHER = "Name another model in start_from."
_WITHOUT_CONFIG = "To go on from it, leave config_path out."


def _config_of(names: list[str]) -> dict[str, Any]:
    return {"behaviors": {name: {} for name in names}} if names else {"default_settings": {}}


def _weights(project: Project, path: Path) -> Weights:
    return from_file(project, path).weights if path.suffix == ".pt" else network_in(path)


def named_start(project: Project, wanted: InitFrom, label: str, names: list[str], shipped: str | None) -> Start:
    """Reads the networks of a model. One that was trained under another name goes to the behavior that is shipped."""
    files = starting_files(project, wanted, _config_of(names))
    if len(files) == 1 and shipped and files.keys().isdisjoint(names):
        files = {shipped: next(iter(files.values()))}
    inherited = {name: settings_from_layers(_weights(project, found.path)) for name, found in files.items()}
    return Start(init_from=wanted, label=label, inherited=inherited)


def refuse_misfit(
    project: Project, start: Start, behaviors: list[Behavior], config: dict[Any, Any] | None, models: dict[str, Path]
) -> None:
    """A checkpoint does not state its observations, so this goes by `models`, or by the one beside it."""
    by_name = {behavior.name: behavior for behavior in behaviors}
    for name, found in starting_files(project, start.init_from, _config_of(list(by_name))).items():
        behavior = by_name.get(name) or by_name.get(next(iter(start.inherited)))
        if not (behavior and behavior.actions):
            raise invalid(f"It was trained for {name}.", _ANOTHER)
        if (model := models.get(name, found.path.with_suffix(".onnx"))).is_file():
            game = Signature(tuple(behavior.observations), *behavior.actions)
            if differing := differences(read_signature(model), game):
                fix = f"To carry it over, give start_from: {{run_id: {start.init_from.run_id}, adapt: true}}."
                raise invalid(f"It does not fit the game, whose sizes come second. {differing[0]}", fix)
        is_sac = start.inherited[behavior.name]["trainer_type"] == "sac"
        if config is None:
            if is_sac and behavior.groups:
                raise invalid("It was trained with SAC, which cannot train groups.", _ANOTHER)
            continue
        settings = behavior_settings(config, behavior.name)
        if misfit := next(check_weights(name, _weights(project, found.path), settings, ""), None):
            raise invalid(f"It has another network than the config: {misfit.evidence}.", _WITHOUT_CONFIG)
        encoder = start.inherited[behavior.name]["network_settings"].get("vis_encode_type")
        if encoder not in (None, network_of(settings)["vis_encode_type"]):
            raise invalid(f"It has another vis_encode_type than the config: {encoder}.", _WITHOUT_CONFIG)
        if behavior.continuous and is_sac != (settings["trainer_type"] == "sac"):
            raise invalid("SAC's continuous actions do not fit those of PPO and POCA.", _WITHOUT_CONFIG)


def _models(project: Project, shipped: str, behaviors: list[Behavior]) -> Iterator[tuple[InitFrom, str, Path]]:
    """The game's model, and then the best checkpoint of each run, from the newest.

    Lessons are asked for because training without them has failed, so then only runs that had them count.
    """
    lessons = {name for behavior in behaviors if behavior.curriculum for name in behavior.curriculum.spans}
    with suppress(Failure):
        model = ModelLookup(project, shipped).named(DEPLOYED)[0].main
        wanted = InitFrom(run_id=DEPLOYED, behavior_name=shipped if len(behaviors) == 1 else None)
        if not lessons:
            yield wanted, f"the game's model, {model.label}", Path(model.path)
    run_ids = (run_id for run_id in project.run_ids() if (project.results / run_id / shipped).is_dir())
    newest = sorted(run_ids, key=lambda run_id: -modified(project.results / run_id / shipped))
    for run_id in newest[:_MOST_LOOKED_AT]:
        with suppress(Failure):
            run = Run.named(project, run_id)
            campaign = run.record.campaign if run.record else None
            if run.state.live or run.step(shipped) < _FEWEST_STEPS or (campaign and is_trial_id(campaign, run_id)):
                continue
            if not lessons <= curricula(run.config).keys():
                continue
            # Each behavior counts its own steps, so the checkpoint goes by its name.
            which: CheckpointChoice = "best" if all(run.checkpoints(name).best for name in run.behaviors) else "latest"
            if (best := choose(run, shipped, which)).model:
                yield InitFrom(run_id=run_id, checkpoint=which), f"{run_id} at step {best.step:,}", best.model


def fitting_starts(
    project: Project, behaviors: list[Behavior], shipped: str, config: dict[Any, Any] | None, progress: Progress
) -> tuple[list[Start], str]:
    """Returns the models that fit the build and the user's `config`, and why the likeliest does not, if so."""
    names = [behavior.name for behavior in behaviors]
    starts: dict[str, Start] = {}
    passed_over = ""
    for wanted, label, model in _models(project, shipped, behaviors):
        try:
            digest = model_sha256(model)
            start = named_start(project, wanted, label, names, shipped)
            refuse_misfit(project, start, behaviors, config, {shipped: model})
            for found in starting_files(project, wanted, _config_of(names)).values():
                if found.path.suffix != ".pt":
                    recover(project, found.path, progress)
            starts.setdefault(digest, start)
        except Failure as failure:
            if not (starts or passed_over):
                passed_over = f"It cannot go on from {label}. {failure.message} {failure.fix}"
        if len(starts) > _MOST_RUNS:
            break
    return list(starts.values()), passed_over


def champions(project: Project, behaviors: list[Behavior], progress: Progress) -> list[str]:
    """Names the game's models, and then those that were there before them, if they still fit the game."""
    game = {own.name: Spaces(tuple(own.observations), *own.actions) for own in behaviors if own.actions}
    paths = []
    for name in game:
        with suppress(Failure):
            paths.append(project.shorten(Path(ModelLookup(project, name).named(DEPLOYED)[0].main.path)))
    earlier = [
        key for key, entry in archive.entries(project).items() if entry.kind == "model" and entry.origin in paths
    ]
    lookup = ModelLookup(project, None)
    found: dict[str, str] = {}
    for name in [*paths, *reversed(earlier)][:_MOST_CHAMPIONS]:
        with suppress(Failure):
            model = lookup.named(name)[0].main
            joining(project, lookup, model, game, progress)
            found.setdefault(model.sha256, name)
    return list(found.values())
