"""From a launch's `init_from`, which may name any model, to the files of weights that it starts from."""

from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.checks.network import check_weights
from mlagents_mcp.models.lookup import DEPLOYED, ModelLookup, names_a_file, source_run
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch.request import ForceRequest, InitFrom, adapt_of
from mlagents_mcp.runs.launch.start import config_of
from mlagents_mcp.runs.launch.warm_start import EVERY_BEHAVIOR, Source, StartingWeights, from_file, invalid
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings, covers


def starting_weights(project: Project, request: ForceRequest) -> StartingWeights | None:
    if not (init_from := request.init_from):
        return None
    config = config_of(project, request)[2].data
    wanted = InitFrom(run_id=init_from) if isinstance(init_from, str) else init_from
    try:
        return StartingWeights(_by_behavior(project, wanted, config), adapts=adapt_of(init_from) is not None)
    except Failure as failure:
        return StartingWeights({}, problem=invalid(failure.message, failure.fix).as_finding())


def _by_behavior(project: Project, wanted: InitFrom, config: dict[Any, Any]) -> dict[str, Source]:
    if not names_a_file(project, wanted.run_id):
        found = _from_run(project, wanted, config)
    elif wanted.run_id == DEPLOYED or Path(wanted.run_id).suffix.lower() == ".onnx":
        found = _from_run(project, _origin_of(project, wanted), config)
    else:
        path = project.path(wanted.run_id)
        found = {path.parent.name: from_file(project, path)}
    targets = behavior_names(config)
    if len(found) > 1 or found.keys() <= set(targets):
        return found
    # One set of weights under another name goes to each behavior that it fits. If it fits none, the checks say why.
    (source,) = found.values()
    fitting = [
        name for name in targets if not any(check_weights(name, source.weights, behavior_settings(config, name), ""))
    ]
    return dict.fromkeys(fitting or targets[:1] or [EVERY_BEHAVIOR], source)


def _origin_of(project: Project, wanted: InitFrom) -> InitFrom:
    """A model cannot be trained on, but the checkpoint that it was exported from can."""
    lookup = ModelLookup(project, wanted.behavior_name)
    model = lookup.named(wanted.run_id)[0].main
    origin = lookup.origins.of(Path(model.path))
    if not (origin and origin.run):
        message = f"Training cannot start from {model.label}: no run here has the weights that it was exported from."
        raise invalid(message, "Give the .pt file that was saved with it, or copy its run into the results folder.")
    return InitFrom(run_id=origin.run_id, behavior_name=origin.behavior_name, checkpoint=origin.step)


def _from_run(project: Project, wanted: InitFrom, config: dict[Any, Any]) -> dict[str, Source]:
    """Returns the weights in a run, by the name that each behavior has there."""
    run = source_run(project, wanted.run_id)
    if run is None:
        fix = f"{did_you_mean(wanted.run_id, project.run_ids())}list_runs shows the runs; or give a .pt path."
        raise invalid(f"There is no run {wanted.run_id!r} to start from.", fix)
    names = [run.trained_behavior(wanted.behavior_name)] if wanted.behavior_name else _donors(run, config)
    return {name: from_file(project, _weights_in(run, name, wanted), wanted.run_id, name) for name in names}


def _donors(run: Run, config: dict[Any, Any]) -> list[str]:
    """The behaviors of a run that the new run takes weights from."""
    trained = [name for name in run.behaviors if run.checkpoints(name).resume_point]
    if len(trained) < 2:
        return trained or [run.trained_behavior(None)]
    if namesakes := [name for name in trained if covers(config, name)]:
        return namesakes
    fix = f"Give init_from as an object whose behavior_name is one of: {', '.join(trained)}."
    raise invalid(f"Run {run.id!r} has several behaviors, and none has the name of the new one.", fix)


def _weights_in(run: Run, behavior: str, wanted: InitFrom) -> Path:
    checkpoints = run.checkpoints(behavior)
    which = wanted.checkpoint
    entry = (
        None if run.files.path.parent == run.project.results else archive.find(run.project, run.files.path.parent.name)
    )
    if entry and entry.kind == "weights":  # only its record still knows which is which
        which = entry.best_steps.get(behavior, "best") if which == "best" else None if which == "final" else which
    if which in (None, "latest") and not run.state.live and (point := checkpoints.resume_point):
        return point[0]  # also when checkpoint.pt is all that is left
    weights = checkpoints.choose(which, weights=True).weights
    assert weights
    return weights
