"""From a launch's `opponents` to weights that are known to fit the game."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import errors
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.build import check_build
from mlagents_mcp.checks.game import Spaces, spaces_of
from mlagents_mcp.game.probe import probe_build
from mlagents_mcp.game.steps import behavior_of
from mlagents_mcp.models.from_onnx import recover
from mlagents_mcp.models.lookup import ModelFile, ModelLookup
from mlagents_mcp.models.policy import trainer_with_python
from mlagents_mcp.models.reexport import export_weights
from mlagents_mcp.models.spaces import Source
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch import resume, start
from mlagents_mcp.runs.launch.request import ForceRequest, ResumeRequest
from mlagents_mcp.runs.launch.warm_start import from_file
from mlagents_mcp.runs.options import Model
from mlagents_mcp.runs.store.league import Joining, Member
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings
from mlagents_mcp.unity.signature import Signature, differences, read_signature

MOST_OPPONENTS = 16

_NETWORK = ("hidden_units", "num_layers", "normalize", "memory_size")


def self_playing(config: dict[Any, Any]) -> list[str]:
    return [name for name in behavior_names(config) if behavior_settings(config, name)["self_play"]]


def opponents_for(project: Project, request: ForceRequest | ResumeRequest, progress: Progress) -> list[Joining]:
    if not request.opponents:
        return []
    if isinstance(request, ForceRequest):
        plan = start.plan_force(project, request)
    else:
        plan = resume.plan_resume(Run.named(project, request.run_id), request)
    if request.league is False:
        raise Failure("invalid_argument", "opponents can only join a league.", "Leave league out.")
    if not (names := self_playing(plan.config.data)):
        fix = "Add a self_play section to the behavior, or leave opponents out."
        raise Failure("invalid_argument", "opponents join self-play, which the config does not have.", fix)
    lookup = ModelLookup(project, names[0] if len(names) == 1 else None)
    files = list(_files(lookup, request.opponents, names))
    if len(files) > MOST_OPPONENTS:
        message = f"That is {len(files)} opponents, and the limit is {MOST_OPPONENTS}."
        raise Failure("limit_exceeded", message, "Name fewer, such as each run's best checkpoint.")
    known = _spaces(project, plan.settings.game, lookup, progress)
    return [joining(project, lookup, model, {name: known.get(name) for name in names}, progress) for model in files]


def _files(lookup: ModelLookup, models: Sequence[Model], names: Sequence[str]) -> Iterator[ModelFile]:
    """A run of a game with two roles brings a model for each."""
    for entrant in (entrant for model in models for entrant in lookup.named(model)):
        yield entrant.main
        yield from (other for other in entrant.others if entrant.whole_run and other.behavior in names)


def _spaces(project: Project, game: GameSettings, lookup: ModelLookup, progress: Progress) -> dict[str, Spaces]:
    """The build has the last word. The Editor cannot be asked before Play, so there the saved agents do."""
    if game.env_path and not errors(check_build(project.root, game.env_path)):
        brains = probe_build(project, trainer_with_python(project, "Checking opponents"), game, progress).brains
        if brains:
            return {behavior_of(brain): seen.spec.spaces for brain, seen in brains.items()}
    return {name: min(spaces) for name, spaces in spaces_of(lookup.agents).items() if len(spaces) == 1}


def _misfit(project: Project, model: ModelFile, spaces: Spaces | None, progress: Progress) -> str:
    path = Path(model.path)
    if spaces is None:
        return ""
    if path.suffix != ".pt":
        return " ".join(differences(read_signature(path), Signature(*spaces)))
    try:
        export_weights(project, path, model.settings, lambda _: [Source("the game", spaces)], progress)
    except Failure as failure:
        if failure.code != "shape_mismatch":
            raise
        return str(failure.details["evidence"])
    return ""


def joining(
    project: Project, lookup: ModelLookup, model: ModelFile, game: Mapping[str, Spaces | None], progress: Progress
) -> Joining:
    """Refuses a model that fits no behavior of the game. It joins its namesake, or else the first that it fits."""
    names = [model.behavior] if model.behavior in game else list(game)
    misfits = {name: _misfit(project, model, game[name], progress) for name in names if name}
    if not (fitting := [name for name, why in misfits.items() if not why]):
        message = f"The opponent {model.label} does not fit the game, whose sizes come second. {misfits[min(misfits)]}"
        raise Failure("shape_mismatch", message, "Leave it out of opponents. It was trained for another agent.")
    path = Path(model.path)
    if path.suffix != ".pt" and (origin := lookup.origins.of(path)) and origin.run and origin.step:
        with suppress(Failure):
            path = origin.run.checkpoints(origin.behavior_name).choose(origin.step, weights=True).weights or path
    source = from_file(project, path if path.suffix == ".pt" else recover(project, path, progress))
    network = {key: value for key in _NETWORK if (value := getattr(source.weights, key)) is not None}
    member = Member(file=f"{model.sha256[:16]}.pt", model=model.label, is_fixed=True, network=network)
    return Joining(fitting[0], source.path, member)
