"""From a launch's `init_from`, which may name any model, to the files of weights that it starts from."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.network import check_weights
from mlagents_mcp.models.from_onnx import recover
from mlagents_mcp.models.lookup import DEPLOYED, ModelFile, ModelLookup, names_a_file, source_run
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch.request import ForceRequest, InitFrom, adapt_of
from mlagents_mcp.runs.launch.start import config_of
from mlagents_mcp.runs.launch.warm_start import EVERY_BEHAVIOR, Source, StartingWeights, from_file, invalid
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.store.records import Parent
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings, covers
from mlagents_mcp.trainer.results import MODEL_SUFFIXES


class StartingFile(NamedTuple):
    """The .pt that a behavior starts from, or its .onnx if that is all there is."""

    path: Path
    run_id: str | None = None
    behavior: str | None = None
    step: int | None = None


def starting_weights(project: Project, request: ForceRequest, progress: Progress) -> StartingWeights | None:
    if not (init_from := request.init_from):
        return None
    config = config_of(project, request)[2].data
    try:
        files = starting_files(project, as_init_from(init_from), config)
        sources = {name: _source(project, found, progress) for name, found in files.items()}
    except Failure as failure:
        return StartingWeights({}, problem=invalid(failure.message, failure.fix).as_finding())
    return StartingWeights(_by_behavior(sources, config), adapts=adapt_of(init_from) is not None)


def as_init_from(given: str | InitFrom) -> InitFrom:
    return InitFrom(run_id=given) if isinstance(given, str) else given


def starting_files(project: Project, wanted: InitFrom, config: dict[Any, Any]) -> dict[str, StartingFile]:
    """Returns the files by the name that each behavior had."""
    if not names_a_file(project, wanted.run_id):
        return _from_run(project, wanted, config)
    if wanted.run_id != DEPLOYED and Path(wanted.run_id).suffix.lower() not in MODEL_SUFFIXES:
        path = project.path(wanted.run_id)
        return {path.parent.name: StartingFile(path)}
    lookup = ModelLookup(project, wanted.behavior_name)
    models = []
    if wanted.run_id == DEPLOYED and not wanted.behavior_name:
        models = [model for model in lookup.in_game() if model.behavior in behavior_names(config)]
    return dict(_with_weights(lookup, model) for model in models or [lookup.named(wanted.run_id)[0].main])


def _with_weights(lookup: ModelLookup, model: ModelFile) -> tuple[str, StartingFile]:
    """The checkpoint that a model was exported from is the better start, since it has the critic too."""
    path = Path(model.path)
    if not (origin := lookup.origins.of(path)):
        return model.behavior or path.stem, StartingFile(path)
    found = StartingFile(path, origin.run_id if origin.run else None, origin.behavior_name, origin.step)
    with suppress(Failure):
        if origin.run and origin.step is not None:
            chosen = origin.run.checkpoints(origin.behavior_name).choose(origin.step, weights=True)
            found = found._replace(path=chosen.weights or path)
    return model.behavior or origin.behavior_name, found


def _source(project: Project, found: StartingFile, progress: Progress) -> Source:
    if found.path.suffix.lower() not in MODEL_SUFFIXES:
        return from_file(project, found.path, found.run_id, found.behavior)
    source = from_file(project, recover(project, found.path, progress))
    parent = Parent(
        path=project.shorten(found.path), run_id=found.run_id, behavior_name=found.behavior, step=found.step
    )
    return Source(source.path, replace(source.weights, step=found.step), parent)


def _by_behavior(found: dict[str, Source], config: dict[Any, Any]) -> dict[str, Source]:
    targets = behavior_names(config)
    if len(found) > 1 or found.keys() <= set(targets):
        return found
    # One set of weights under another name goes to each behavior that it fits. If it fits none, the checks say why.
    (source,) = found.values()
    fitting = [
        name for name in targets if not any(check_weights(name, source.weights, behavior_settings(config, name), ""))
    ]
    return dict.fromkeys(fitting or targets[:1] or [EVERY_BEHAVIOR], source)


def _from_run(project: Project, wanted: InitFrom, config: dict[Any, Any]) -> dict[str, StartingFile]:
    run = source_run(project, wanted.run_id)
    if run is None:
        fix = f"{did_you_mean(wanted.run_id, project.run_ids())}list_runs shows the runs; or give the path of a model."
        raise invalid(f"There is no run {wanted.run_id!r} to start from.", fix)
    names = [run.trained_behavior(wanted.behavior_name)] if wanted.behavior_name else _donors(run, config)
    return {name: _file_in(run, name, wanted) for name in names}


def _donors(run: Run, config: dict[Any, Any]) -> list[str]:
    """The behaviors of a run that the new run takes weights from."""
    trained = [name for name in run.behaviors if run.checkpoints(name).resume_point or run.checkpoints(name).latest]
    if len(trained) < 2:
        return trained or [run.trained_behavior(None)]
    if namesakes := [name for name in trained if covers(config, name)]:
        return namesakes
    fix = f"Give init_from as an object whose behavior_name is one of: {', '.join(trained)}."
    raise invalid(f"Run {run.id!r} has several behaviors, and none has the name of the new one.", fix)


def _file_in(run: Run, behavior: str, wanted: InitFrom) -> StartingFile:
    checkpoints = run.checkpoints(behavior)
    which = wanted.checkpoint
    entry = (
        None if run.files.path.parent == run.project.results else archive.find(run.project, run.files.path.parent.name)
    )
    if entry and entry.kind == "weights":  # only its record still knows which is which
        which = entry.best_steps.get(behavior, "best") if which == "best" else None if which == "final" else which
    if which in (None, "latest") and not run.state.live and (point := checkpoints.resume_point):
        return StartingFile(point[0], wanted.run_id, behavior)  # also when checkpoint.pt is all that is left
    try:
        chosen = checkpoints.choose(which, weights=True)
    except Failure:
        chosen = checkpoints.choose(which)
    path = chosen.weights or chosen.model
    assert path
    return StartingFile(path, wanted.run_id, behavior, chosen.step)
