"""Which weights a new run starts from: `init_from`, else the config's `init_path` or `initialize_from`."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.causes.inputs import NO_INIT_PATH_FIX
from mlagents_mcp.checks.network import check_weights
from mlagents_mcp.project.settings import Project, is_folder_name
from mlagents_mcp.runs.launch.request import InitFrom, adapt_of
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.store.records import Parent
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings, covers, section
from mlagents_mcp.trainer.results import ResultFolder
from mlagents_mcp.trainer.weights import Weights, read_weights

EVERY_BEHAVIOR = "default_settings"  # stands for behaviors that the config does not name


@dataclass(frozen=True)
class Source:
    """A file of weights that a behavior starts from."""

    path: Path
    weights: Weights
    parent: Parent


def _invalid(message: str, fix: str) -> Failure:
    return Failure("init_invalid", message, fix)


def _from_file(project: Project, path: Path, run_id: str | None = None, behavior: str | None = None) -> Source:
    if path.suffix != ".pt" or not path.is_file():
        what = "is not a .pt file, and only those hold weights to train on" if path.exists() else "does not exist"
        raise _invalid(f"Training cannot start from {path}: it {what}.", _advice(project, path))
    weights = read_weights(path)
    if weights is None:
        raise _invalid(f"{path} is cut short, or is not an ML-Agents checkpoint.", _advice(project, path))
    if run_id is None and path.parent.parent.parent == project.results:
        run_id, behavior = path.parent.parent.name, path.parent.name
    return Source(
        path, weights, Parent(path=project.shorten(path), run_id=run_id, behavior_name=behavior, step=weights.step)
    )


def _advice(project: Project, path: Path) -> str:
    if path.name.lower() == "none":
        return f"In YAML, {path.name} is an ordinary word. {NO_INIT_PATH_FIX}"
    beside = [path.with_suffix(".pt"), path.with_suffix("") / "checkpoint.pt", path / "checkpoint.pt"]
    beside += [path.parent / "checkpoint.pt", *sorted(path.glob("*/checkpoint.pt")), *sorted(path.parent.glob("*.pt"))]
    right = next((candidate for candidate in beside if candidate != path and read_weights(candidate)), None)
    if right:
        return f"Use {project.shorten(right)}."
    return "Give a .pt file, relative to the project root. export_model gives a run's init_path."


def _archive_id(project: Project, name: str) -> str:
    """Returns the archive id of a run whose weights were parked, or else the name itself."""
    parked = [key for key, entry in archive.entries(project).items() if (entry.kind, entry.origin) == ("weights", name)]
    return parked[-1] if parked else name


def source_run(project: Project, name: str) -> Run | None:
    """Finds a run by name, among the runs, the parked weights and the archive."""
    if not is_folder_name(name):
        return None
    folder = project.results / name
    folder = folder if folder.is_dir() else archive.content_of(project, _archive_id(project, name))
    return Run(project, folder, run_id=name) if folder.is_dir() else None


def _from_run(project: Project, wanted: InitFrom, config: dict[Any, Any]) -> dict[str, Source]:
    """Returns the weights in a run, by the name that each behavior has there."""
    run = source_run(project, wanted.run_id)
    if run is None:
        fix = f"{did_you_mean(wanted.run_id, project.run_ids())}list_runs shows the runs; or give a .pt path."
        raise _invalid(f"There is no run {wanted.run_id!r} to start from.", fix)
    try:
        names = [run.trained_behavior(wanted.behavior_name)] if wanted.behavior_name else _donors(run, config)
        return {name: _from_file(project, _weights_in(run, name, wanted), wanted.run_id, name) for name in names}
    except Failure as failure:
        raise _invalid(failure.message, failure.fix) from None


def _donors(run: Run, config: dict[Any, Any]) -> list[str]:
    """The behaviors of a run that the new run takes weights from."""
    trained = [name for name in run.behaviors if run.checkpoints(name).resume_point]
    if len(trained) < 2:
        return trained or [run.trained_behavior(None)]
    if namesakes := [name for name in trained if covers(config, name)]:
        return namesakes
    fix = f"Give init_from as an object whose behavior_name is one of: {', '.join(trained)}."
    raise _invalid(f"Run {run.id!r} has several behaviors, and none has the name of the new one.", fix)


def _weights_in(run: Run, behavior: str, wanted: InitFrom) -> Path:
    checkpoints, which = run.checkpoints(behavior), wanted.checkpoint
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


def _asked_for(project: Project, init_from: str | InitFrom, config: dict[Any, Any]) -> dict[str, Source]:
    targets, wanted = behavior_names(config), InitFrom(run_id=init_from) if isinstance(init_from, str) else init_from
    is_path = Path(wanted.run_id).suffix if isinstance(init_from, str) else Path(wanted.run_id).suffix == ".pt"
    if is_path and not source_run(project, wanted.run_id):
        found = {(path := project.path(wanted.run_id)).parent.name: _from_file(project, path)}
    else:
        found = _from_run(project, wanted, config)
    if len(found) > 1 or found.keys() <= set(targets):
        return found
    # One set of weights under another name goes to each behavior that it fits. If it fits none, the checks say why.
    (source,) = found.values()
    fitting = [
        name for name in targets if not any(check_weights(name, source.weights, behavior_settings(config, name), ""))
    ]
    return dict.fromkeys(fitting or targets[:1] or [EVERY_BEHAVIOR], source)


def named_in(project: Project, config: dict[Any, Any]) -> dict[str, Path]:
    """The weights that the config itself names for each behavior, whether or not they exist."""
    names, paths = behavior_names(config), {}
    earlier_run = section(config, "checkpoint_settings").get("initialize_from")
    earlier = ResultFolder(project.results / str(earlier_run)) if earlier_run else None
    if config.get(EVERY_BEHAVIOR) is not None or not names:
        unnamed = [name for name in earlier.behaviors() if earlier.resume_weights(name).exists()] if earlier else []
        names = list(dict.fromkeys([*names, *unnamed, EVERY_BEHAVIOR]))
    for name in names:
        given = behavior_settings(config, name)["init_path"]
        if earlier and name != EVERY_BEHAVIOR and Path(given or "x").parent == Path():
            paths[name] = earlier.path / name / (given or "checkpoint.pt")
        elif given and not (earlier and Path(given).parent == Path()):
            paths[name] = project.path(given)
    return paths or ({EVERY_BEHAVIOR: earlier.path} if earlier else {})


def _in_config(project: Project, config: dict[Any, Any]) -> dict[str, Source]:
    return {name: _from_file(project, path) for name, path in named_in(project, config).items()}


def choose(
    project: Project, init_from: str | InitFrom | None, config: dict[Any, Any]
) -> tuple[dict[str, Source], list[Finding]]:
    """Returns the weights for each behavior of the new run, and findings about how they fit."""
    try:
        sources = _asked_for(project, init_from, config) if init_from else _in_config(project, config)
    except Failure as failure:
        return {}, [failure.as_finding()]
    findings: list[Finding] = []
    for name, source in sources.items():
        settings, adapts = behavior_settings(config, name), adapt_of(init_from) is not None
        findings += check_weights(name, source.weights, settings, source.parent.path, adapts=adapts)
        if not source.weights.step:
            message, fix = "The starting weights are untrained.", "Choose a checkpoint past step 0."
            findings.append(Finding("init_invalid", "warning", message, f"{source.parent.path} is at step 0.", fix))
    if init_from and (cold := [name for name in behavior_names(config) if name not in sources]):
        message = f"These behaviors start from random weights: {', '.join(cold)}."
        fix = "To warm-start them too, set each one's init_path through overrides, in place of init_from."
        findings.append(Finding("init_invalid", "warning", message, f"Weights go to {', '.join(sources)}.", fix))
    return sources, findings


def with_init_paths(config: dict[Any, Any], paths: dict[str, Path]) -> dict[Any, Any]:
    """Returns the config with exactly these `init_path`s. In a resume, one would win over the run's checkpoint."""
    config = copy.deepcopy(config)
    behaviors = config.get("behaviors")
    sections = {str(name): one for name, one in behaviors.items()} if isinstance(behaviors, dict) else {}
    for name in sorted(paths.keys() - sections.keys() - {EVERY_BEHAVIOR}):  # those that default_settings covers
        config["behaviors"] = config.get("behaviors") or {}
        config["behaviors"][name] = sections[name] = {}
    for name, settings in (sections | {EVERY_BEHAVIOR: config.get(EVERY_BEHAVIOR)}).items():
        if isinstance(settings, dict):
            settings.pop("init_path", None)
            if name in paths or EVERY_BEHAVIOR in paths:
                settings["init_path"] = str(paths[name]) if name in paths else None
    return config
