"""Putting a model into the Unity project, in place, so that every reference to it survives."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mlagents_mcp.base.errors import Failure, refuse_on_error
from mlagents_mcp.base.findings import Finding, worst_first
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.game import check_saved_images
from mlagents_mcp.checks.models import check_decision_period, check_fit, check_replacement, check_sharing
from mlagents_mcp.host.files import copy_atomically, same_folder, sha256, write_atomically
from mlagents_mcp.models.deployments import Deployment, Levels, level_sets, strongest_of, unity_root_of
from mlagents_mcp.models.lookup import ModelLookup, choose, is_archived_model, names_a_file, source_run
from mlagents_mcp.models.reexport import ModelData, model_of
from mlagents_mcp.models.request import Deploy
from mlagents_mcp.project.records import load_if_sound
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.results import ResultFolder
from mlagents_mcp.unity.agent import Agent
from mlagents_mcp.unity.fit import judge
from mlagents_mcp.unity.meta import new_model_meta
from mlagents_mcp.unity.onnx_file import read_whole_model
from mlagents_mcp.unity.package import find_package
from mlagents_mcp.unity.project import Scan, scan
from mlagents_mcp.unity.signature import read_signature


@dataclass(frozen=True)
class Prepared:
    """A deployment that has passed its checks, and has not been made yet."""

    label: str
    run: Run | None
    target: Path
    deployment: Deployment
    data: bytes
    findings: list[Finding]
    agents: list[Agent]  # the saved ones that will run it
    replaces_misfit: bool  # the saved agents are known to fit the new model, and not the one that they have


def inside_assets(project: Project, path: Path) -> Path:
    """Returns the path with its links resolved, and refuses one that leads out of the Unity project."""
    root = unity_root_of(project)
    real = path.resolve()
    if not any(real.is_relative_to(root / folder) for folder in ("Assets", "Packages")):
        message = f"{real} is outside the Assets folder of {root}."
        raise Failure(
            "outside_project", message, "Give a path such as Assets/Models/Walker.onnx, with no link that leads out."
        )
    return real


def _destination(project: Project, root: Path, found: Scan, behavior: str, given: str | None) -> Path:
    if given:
        given = given.replace("\\", "/")
        path = root / given if given.partition("/")[0] in ("Assets", "Packages") else project.path(given)
        path = path / f"{behavior}.onnx" if path.is_dir() or given.endswith("/") else path
    else:
        own = (agent.model for agent in found.agents if agent.behavior_name == behavior)
        # A game with levels often chooses its model in a script.
        sets = (levels.strongest for levels in level_sets(project) if levels.behavior_name == behavior)
        assigned = strongest_of(project, filter(None, own)) or [asset for asset in sets if (root / asset).is_file()]
        replaceable = [model for model in assigned if model.lower().endswith(".onnx")]
        if len(assigned) != 1 or not replaceable:
            message = f"The saved agents of {behavior} use {', '.join(assigned[:8]) or 'no model'}"
            message += ", which an .onnx cannot replace." if assigned and not replaceable else "."
            new = f"a new asset such as Assets/Models/{behavior}.onnx, which you then assign to the agent in Unity"
            raise Failure(
                "destination_needed", message, f"Pass destination: {'one of those, or ' * bool(replaceable)}{new}."
            )
        path = root / assigned[0]
    if path.suffix.lower() != ".onnx":
        raise Failure("invalid_argument", f"{path} is not an .onnx file.", "Give a destination that ends in .onnx.")
    real = inside_assets(project, path)
    in_a_run = any(ResultFolder(folder).logs.is_dir() for folder in real.parents[:2])
    if in_a_run or real.is_relative_to(project.results.resolve()):
        message = (
            f"{project.shorten(real)} lies in a run's folder, and writing there would overwrite that run's own model."
        )
        fix = f"Pass a destination such as Assets/Models/{behavior}.onnx, and give the agent that model."
        raise Failure("destination_needed", message, fix)
    return real


def _scan(root: Path) -> Scan:
    return scan(root) if (root / "Assets").is_dir() else Scan([], [], [])


def destination_for(project: Project, behavior: str, given: str | None) -> Path:
    root = unity_root_of(project)
    return _destination(project, root, _scan(root), behavior, given)


def agents_for(project: Project, behavior: str, target: Path) -> tuple[list[Agent], list[Agent]]:
    """Returns the saved agents that use the asset, and those that will run the model: these, or else the behavior's."""
    root = unity_root_of(project)
    return _agents_in(_scan(root), behavior, target.relative_to(root).as_posix())


def _agents_in(found: Scan, behavior: str, asset: str) -> tuple[list[Agent], list[Agent]]:
    users = [agent for agent in found.agents if agent.model == asset]
    return users, users or [agent for agent in found.agents if agent.behavior_name == behavior]


def _live_runs(project: Project) -> Iterator[Finding]:
    process_table = ProcessTable()
    live = {Path(mark.folder) for _, mark in process_table.marked if mark.role == "trainer"}
    live |= {folder for _, folder in process_table.by_hand}
    if names := sorted(folder.name for folder in live if same_folder(folder.parent, project.results)):
        yield Finding(
            "resources_low",
            "warning",
            "Unity will import the model, and work in the Editor can starve runs that are training.",
            f"Training now: {', '.join(names[:8])}.",
            "Keep Editor work short, and look at their steps_per_second afterwards.",
        )


class _Chosen(NamedTuple):
    """The model that is to be deployed."""

    label: str
    behavior: str
    step: int | None
    run: Run | None  # None for a file that no run here has
    model: ModelData


def _chosen(project: Project, request: Deploy, progress: Progress) -> _Chosen:
    if not (names_a_file(project, request.run_id) or is_archived_model(project, request.run_id)):
        run = source_run(project, request.run_id) or Run.named(project, request.run_id)
        behavior = run.trained_behavior(request.behavior_name)
        checkpoint = choose(run, behavior, request.checkpoint)
        label = f"{run.id} at step {checkpoint.step:,}"
        return _Chosen(label, behavior, checkpoint.step, run, model_of(run, checkpoint, progress))
    if request.checkpoint is not None:
        raise Failure("invalid_argument", "checkpoint goes with a run id.", "Leave it out.")
    lookup = ModelLookup(project, request.behavior_name)
    file = lookup.named(request.run_id)[0].main
    path = Path(file.path)
    if file.weights_sha256:
        if not lookup.runs:
            message = f"{path.name} lies in no run's folder, so nothing tells how to export it."
            raise Failure("model_unreadable", message, "Give its .onnx file, or copy its run into the results folder.")
        changes = {"run_id": next(iter(lookup.runs)), "behavior_name": path.parent.name, "checkpoint": file.step}
        return _chosen(project, request.model_copy(update=changes), progress)
    model = ModelData(read_whole_model(path), read_signature(path))
    origin = lookup.origins.of(path)
    fitting = {agent.behavior_name for agent in lookup.agents if judge(agent, model.signature).verdict != "mismatch"}
    names = {file.behavior} if file.behavior else {origin.behavior_name} if origin else fitting
    if len(names) != 1:
        message = f"{file.label} fits the saved agents of {', '.join(sorted(names)) or 'no behavior'}."
        raise Failure("behavior_not_found", message, "Say which behavior it is for in behavior_name.")
    return _Chosen(file.label, names.pop(), file.step, origin.run if origin else None, model)


def prepare(project: Project, request: Deploy, progress: Progress) -> Prepared:
    label, behavior, step, run, exported = _chosen(project, request, progress)
    root = unity_root_of(project)
    found = _scan(root)
    target = _destination(project, root, found, behavior, request.destination)
    package_version = package.version if (package := find_package(root)) else None
    signature = exported.signature.as_loaded_by(package_version)
    asset = target.relative_to(root).as_posix()
    users, agents = _agents_in(found, behavior, asset)
    attempt = run.effective_attempt if run else None
    period = attempt.settings.decision_periods.get(behavior) if attempt else None
    old = next((model.signature for model in found.models if model.path == asset), None)
    replacement = list(check_replacement(signature, old, asset, users))
    findings = [*check_fit(signature, agents), *replacement]
    findings += [*check_sharing(behavior, asset, users), *exported.findings]
    findings += check_saved_images(package_version, agents)
    findings = worst_first([*findings, *check_decision_period(period, agents), *_live_runs(project)])
    refuse_on_error(findings, ["shape_mismatch"] if request.allow_mismatch else [])
    made = Deployment(
        run_id=run.id if run else label,
        run_uid=run.uid if run else None,
        behavior_name=behavior,
        step=step,
        sha256=hashlib.sha256(exported.data).hexdigest(),
        destination=asset,
        deployed_at=time.time(),
        decision_period=period,
        game=run.game if run else None,
        launched_at=run.launched_at if run else 0.0,
    )
    replaces_misfit = any(finding.severity == "info" for finding in replacement)
    return Prepared(label, run, target, made, exported.data, findings, agents, replaces_misfit)


def install(project: Project, made: Deployment, data: bytes, *, replacing: str | None = None) -> str | None:
    """Returns the archive id of the model that was there. `replacing` is the hash that this one must still have."""
    with ExitStack() as locks, ExitStack() as undo:
        archived = _put(project, made, data, replacing, locks, undo)
        undo.pop_all()
    _note(project, made, archived)
    return archived


def install_levels(
    project: Project, levels: Mapping[str, Prepared], strengths: Mapping[str, float]
) -> dict[str, str | None]:
    """Writes all of them or none. They join the set in their folder, and it returns their archive ids."""
    deployments = {name: prepared.deployment for name, prepared in levels.items()}
    record = Levels(
        behavior_name=next(iter(deployments.values())).behavior_name,
        strengths={made.destination: strengths[name] for name, made in deployments.items()},
    )
    with project.lock("levels"), ExitStack() as locks, ExitStack() as undo:
        project.stored("levels")
        if earlier := load_if_sound(Levels, record.path(project)):
            kept = {
                asset: own for asset, own in earlier.strengths.items() if (unity_root_of(project) / asset).is_file()
            }
            record.strengths = kept | record.strengths
        _write_with_undo(record.path(project), lambda: record.save(record.path(project)), undo)
        archived = {
            name: _put(project, made, levels[name].data, None, locks, undo) for name, made in deployments.items()
        }
        undo.pop_all()
    for name, made in deployments.items():
        _note(project, made, archived[name])
    return archived


def _put(
    project: Project, made: Deployment, data: bytes, replacing: str | None, locks: ExitStack, undo: ExitStack
) -> str | None:
    root = unity_root_of(project)
    target = inside_assets(project, root / made.destination)
    made = made.model_copy(update={"deployed_at": time.time()})
    locks.enter_context(project.lock(f"model {target.name}"))
    current = sha256(target) if target.exists() else None
    if replacing not in (None, current):
        message = f"{made.destination} was changed while the models were being compared, so it was left as it is."
        raise Failure("busy", message, "Ask again, to compare with the model that is there now.")
    # The record comes first. One for a model that never arrived is harmless, but a model of unknown origin is not.
    if made.game:  # it is from a run
        _write_with_undo(made.path(project), lambda: made.store(project), undo)
    target.parent.mkdir(parents=True, exist_ok=True)
    if not (meta := Path(f"{target}.meta")).exists():
        _write_with_undo(meta, lambda: write_atomically(meta, new_model_meta(root)[1]), undo)
    if current == made.sha256:
        return None
    archived = replace_model(project, target, data, f"Replaced by the model of {made.run_id}.")
    undo.callback(_take_back, project, target, archived)
    return archived


def _take_back(project: Project, target: Path, archived: str | None) -> None:
    if archived:
        copy_atomically(archive.content_of(project, archived), target)
        archive.remove_entry(project, archived)
    else:
        target.unlink()


def _note(project: Project, made: Deployment, archived: str | None) -> None:
    with suppress(Failure):  # the run may have gone since it was chosen
        if made.is_from(run := Run.named(project, made.run_id)):
            details = {"behavior": made.behavior_name, "step": made.step, "destination": made.destination}
            run.store.note("deployed", "", **details, archive_id=archived)


def archived_by(run: Run, made: Deployment) -> str | None:
    """Returns the archive id of the model that this one replaced, if it has been deployed there before."""
    same = {"behavior": made.behavior_name, "step": made.step, "destination": made.destination}
    entries = (entry for entry in reversed(run.store.journal.entries("deployed")) if same.items() <= entry.items())
    return next(filter(None, (entry.get("archive_id") for entry in entries)), None)


def _write_with_undo(path: Path, write: Callable[[], None], undo: ExitStack) -> None:
    before = path.read_bytes() if path.exists() else None
    write()
    undo.callback(lambda: path.unlink() if before is None else write_atomically(path, before))


def replace_model(project: Project, target: Path, data: bytes, reason: str) -> str | None:
    """Writes a model over another, which goes to the archive. If that fails, nothing has changed."""
    archived = archive.put_model(project, target, reason) if target.exists() else None
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, data)
    except OSError:
        if archived:
            archive.remove_entry(project, archived)
        raise
    return archived
