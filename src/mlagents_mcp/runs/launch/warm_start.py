"""Which weights a new run starts from: `init_from`, else the config's `init_path` or `initialize_from`."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.causes.inputs import NO_INIT_PATH_FIX
from mlagents_mcp.checks.network import check_weights
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store.records import Parent
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings, section
from mlagents_mcp.trainer.results import ResultFolder
from mlagents_mcp.trainer.weights import Weights, read_weights

EVERY_BEHAVIOR = "default_settings"  # stands for behaviors that the config does not name


@dataclass(frozen=True)
class Source:
    """A file of weights that a behavior starts from."""

    path: Path
    weights: Weights
    parent: Parent


@dataclass(frozen=True)
class StartingWeights:
    """The files that a launch's `init_from` stands for, by behavior, or why there are none."""

    sources: dict[str, Source]
    adapts: bool = False
    problem: Finding | None = None


def invalid(message: str, fix: str) -> Failure:
    return Failure("init_invalid", message, fix)


def from_file(project: Project, path: Path, run_id: str | None = None, behavior: str | None = None) -> Source:
    if path.suffix != ".pt" or not path.is_file():
        what = "is not a .pt file, and only those hold weights to train on" if path.exists() else "does not exist"
        raise invalid(f"Training cannot start from {path}: it {what}.", _advice(project, path))
    weights = read_weights(path)
    if weights is None:
        raise invalid(f"{path} is cut short, or is not an ML-Agents checkpoint.", _advice(project, path))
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


def choose(
    project: Project, given: StartingWeights | None, config: dict[Any, Any]
) -> tuple[dict[str, Source], list[Finding]]:
    """Returns the weights for each behavior of the new run, and findings about how they fit."""
    if given and given.problem:
        return {}, [given.problem]
    try:
        named = {} if given else named_in(project, config)
        sources = given.sources if given else {name: from_file(project, path) for name, path in named.items()}
    except Failure as failure:
        return {}, [failure.as_finding()]
    findings: list[Finding] = []
    for name, source in sources.items():
        settings = behavior_settings(config, name)
        adapts = given is not None and given.adapts
        findings += check_weights(name, source.weights, settings, source.parent.path, adapts=adapts)
        if source.weights.step == 0:
            message, fix = "The starting weights are untrained.", "Choose a checkpoint past step 0."
            findings.append(Finding("init_invalid", "warning", message, f"{source.parent.path} is at step 0.", fix))
    if given and (cold := [name for name in behavior_names(config) if name not in sources]):
        message = f"These behaviors start from random weights: {', '.join(cold)}."
        fix = "To warm-start them too, set each one's init_path through overrides, in place of init_from."
        findings.append(Finding("init_invalid", "warning", message, f"Weights go to {', '.join(sources)}.", fix))
    return sources, findings


def with_init_paths(config: dict[Any, Any], paths: dict[str, Path]) -> dict[Any, Any]:
    """Returns the config with exactly these `init_path`s. In a resume, one would win over the run's checkpoint."""
    config = copy.deepcopy(config)
    behaviors = config.get("behaviors")
    sections = {str(name): own for name, own in behaviors.items()} if isinstance(behaviors, dict) else {}
    for name in sorted(paths.keys() - sections.keys() - {EVERY_BEHAVIOR}):  # those that default_settings covers
        config["behaviors"] = config.get("behaviors") or {}
        config["behaviors"][name] = sections[name] = {}
    for name, settings in (sections | {EVERY_BEHAVIOR: config.get(EVERY_BEHAVIOR)}).items():
        if isinstance(settings, dict):
            settings.pop("init_path", None)
            if name in paths or EVERY_BEHAVIOR in paths:
                settings["init_path"] = str(paths[name]) if name in paths else None
    return config
