"""From a model's name to its files: a run's checkpoint, a file anywhere, or what the game uses now."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.files import cached_sha256
from mlagents_mcp.models.deployments import all_deployments, strongest_of
from mlagents_mcp.models.origins import Origins
from mlagents_mcp.models.policy import policy_settings
from mlagents_mcp.project.records import Stored
from mlagents_mcp.project.settings import Project, is_folder_name
from mlagents_mcp.runs.diagnosis.missing_files import weights_without_model
from mlagents_mcp.runs.options import CheckpointChoice, Model, RunModel
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.store.checkpoints import Checkpoint
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.weights import read_weights
from mlagents_mcp.unity.agent import Agent
from mlagents_mcp.unity.onnx_file import whole_model_sha256
from mlagents_mcp.unity.project import find_unity_root, scan
from mlagents_mcp.unity.signature import read_signature

DEPLOYED = "deployed"
RANDOM = "random"
IDLE = "idle"


class ModelFile(Stored):
    """One `.onnx` or `.pt` file, and where it comes from. Random and idle play have no path, and their name as hash."""

    path: str
    sha256: str
    label: str  # what a message calls it
    behavior: str | None = None  # None for a file, which plays whichever behavior it fits
    step: int | None = None
    run_id: str | None = None
    run_uid: str | None = None
    weights_sha256: str | None = None
    settings: dict[str, Any] | None = None  # what a .pt was trained with, if that is known


class Entrant(Stored):
    """A model as its caller named it. A run of an asymmetric game brings a file for each of its behaviors."""

    name: str | dict[str, Any]
    main: ModelFile
    others: list[ModelFile] = []
    whole_run: bool = False  # whether `others` play for it against an opponent, or only fill the scene

    @property
    def files(self) -> list[ModelFile]:
        return [self.main, *self.others]


def baseline(name: str, behavior: str | None) -> Entrant:
    return Entrant(name=name, main=ModelFile(path="", sha256=name, label=f"{name} play", behavior=behavior))


def source_run(project: Project, name: str) -> Run | None:
    """Finds a run by name, among the runs, the parked weights and the archive."""
    if not is_folder_name(name):
        return None
    folder = project.results / name
    if not folder.is_dir():
        entries = archive.entries(project).items()
        parked = [key for key, entry in entries if (entry.kind, entry.origin) == ("weights", name)]
        folder = archive.content_of(project, parked[-1] if parked else name)
    return Run(project, folder, run_id=name) if folder.is_dir() else None


def is_archived_model(project: Project, name: str) -> bool:
    entry = None if source_run(project, name) else archive.find(project, name)
    return entry is not None and entry.kind == "model"


def names_a_file(project: Project, name: str) -> bool:
    """Whether the name is a path or `deployed`, and not the id of a run or of an entry in the archive."""
    is_path = Path(name).suffix.lower() in (".onnx", ".pt", ".nn", ".sentis") or not is_folder_name(name)
    return (is_path or name == DEPLOYED) and not source_run(project, name)


def best_without_model(run: Run, behavior: str) -> Checkpoint | None:
    """Returns the best checkpoint if that is one whose weights were never exported."""
    found = run.checkpoints(behavior)
    bare = found.best_weights
    score = found.score
    if bare is None or bare.model or (run.state.live and bare == found.listed[-1]):  # it may be exporting them now
        return None
    steps = [checkpoint.step for checkpoint in (found.best, bare) if checkpoint]
    best = max(steps, key=lambda step: (step >= score.comparable_since, score.checkpoint_merit(step), step))
    return bare if best == bare.step else None


def choose(run: Run, behavior: str, which: CheckpointChoice | None, *, weights: bool = False) -> Checkpoint:
    """Like `Checkpoints.choose`, but weights that were never exported count too. Such a checkpoint has no model."""
    found = run.checkpoints(behavior)
    if which == "best" and (best := best_without_model(run, behavior)):
        return best
    saved = run.output.status.get(behavior)
    step = saved.final_step if which == "final" and saved else which
    for bare in reversed(weights_without_model(run, behavior)):
        if step in (None, "latest", bare.step):
            return bare
    try:
        return found.choose(which, weights=weights)
    except Failure as failure:
        if failure.code == "checkpoint_not_found":  # a pointer is better pulled than exported again
            with suppress(Failure):
                return found.choose(which, weights=True)
        raise


def model_sha256(path: Path) -> str:
    return cached_sha256(path) if path.suffix.lower() == ".pt" else whole_model_sha256(path)


def file_of(run: Run, chosen: Checkpoint) -> ModelFile:
    has_model = chosen.model is not None and (chosen.model.suffix == ".onnx" or not chosen.weights)
    path = chosen.model if has_model else chosen.weights
    assert path
    return ModelFile(
        path=str(path),
        sha256=model_sha256(path),
        label=f"{run.id} at step {chosen.step:,}",
        behavior=chosen.behavior,
        step=chosen.step,
        run_id=run.id,
        run_uid=run.uid,
        weights_sha256=cached_sha256(chosen.weights) if chosen.weights else None,
        settings=None if has_model or not run.settings(chosen.behavior) else policy_settings(run, chosen.behavior),
    )


def partners_of(run: Run, behavior: str, step: int | None) -> list[ModelFile]:
    """Returns the run's other behaviors as they were at about the same time. Each counts its own steps."""
    found = []
    for name in (name for name in run.behaviors if name != behavior):
        with suppress(Failure):
            chosen, own, theirs = choose(run, name, None), run.checkpoints(behavior), run.checkpoints(name)
            if step is not None and step < max(own.steps, default=0):
                usable = [checkpoint for checkpoint in theirs.listed if checkpoint.usable]
                then = own.written_at(step)
                chosen = min(usable, key=lambda other: abs(theirs.written_at(other.step) - then), default=chosen)
            found.append(file_of(run, chosen))
    return found


class ModelLookup:
    """Looks up models, and remembers the runs that they came from, whose settings say how to play."""

    def __init__(self, project: Project, behavior: str | None) -> None:
        self._project = project
        self._behavior = behavior
        self.runs: dict[str, Run] = {}

    def named(self, model: Model) -> list[Entrant]:
        """Returns one entrant, or one for each kept checkpoint."""
        if isinstance(model, RunModel):
            return list(self._of_run(model, model.model_dump(exclude_none=True)))
        if model == DEPLOYED:
            return [self._deployed()]
        if is_archived_model(self._project, model):
            return [Entrant(name=model, main=self.at_path(archive.content_of(self._project, model), model))]
        if names_a_file(self._project, model):
            return [Entrant(name=model, main=self.at_path(self._find(model), model))]
        return list(self._of_run(RunModel(run_id=model), model))

    def to_play(self, model: Model) -> list[Entrant]:
        """Where a model only has to play, it may also be random or idle."""
        if isinstance(model, str) and model in (RANDOM, IDLE) and not source_run(self._project, model):
            return [baseline(model, self._behavior)]
        return self.named(model)

    def _of_run(self, model: RunModel, name: str | dict[str, object]) -> Iterator[Entrant]:
        run = source_run(self._project, model.run_id) or Run.named(self._project, model.run_id)
        self.runs.setdefault(run.id, run)
        wanted = model.behavior_name or self._behavior
        # A warm start may have renamed the behavior, and a run that has only one leaves no doubt.
        renamed = not model.behavior_name and len(run.behaviors) == 1 and len(self.runs) > 1
        behavior = run.trained_behavior(None if renamed else wanted)
        if model.checkpoint == "all":
            every = [checkpoint for checkpoint in run.checkpoints(behavior).listed if checkpoint.usable]
            every = every or [choose(run, behavior, None)]
        else:
            every = [choose(run, behavior, model.checkpoint)]
        for chosen in every:
            own = (
                model.model_dump(exclude_none=True) | {"checkpoint": chosen.step} if model.checkpoint == "all" else name
            )
            others = partners_of(run, behavior, chosen.step)
            yield Entrant(name=own, main=file_of(run, chosen), others=others, whole_run=not wanted)

    def _find(self, given: str) -> Path:
        given = given if self._project.path(given).exists() else given.replace("\\", "/")
        places = [self._project.path(given), *([self._unity_root / given] if self._unity_root else [])]
        if path := next(filter(os.path.isfile, places), None):
            return path
        fix = f"Give an .onnx or .pt file, relative to the project root, or a run id, or {DEPLOYED}."
        raise Failure("model_missing", f"There is no file {places[0]}.", fix)

    def at_path(self, path: Path, label: str, behavior: str | None = None) -> ModelFile:
        if path.suffix.lower() != ".pt":
            read_signature(path)
            found = ModelFile(path=str(path), sha256=model_sha256(path), label=label, behavior=behavior)
            origin = self.origins.of(path)
            run_id, found.step = (origin.run and origin.run_id, origin.step) if origin else (None, None)
        elif weights := read_weights(path):
            digest = cached_sha256(path)
            found = ModelFile(path=str(path), sha256=digest, label=label, step=weights.step, weights_sha256=digest)
            run_id = path.parents[1].name if path.parent.parent.parent == self._project.results else None
        else:
            message = f"{path.name} is cut short, or is not an ML-Agents checkpoint."
            raise Failure("model_unreadable", message, "Give a .pt file that mlagents-learn finished writing.")
        with suppress(Failure):
            if run_id and (run := source_run(self._project, run_id)):
                self.runs.setdefault(run_id, run)
                found.settings = policy_settings(run, path.parent.name) if found.weights_sha256 else None
        found.behavior = found.behavior or self._behavior
        return found

    @cached_property
    def origins(self) -> Origins:
        return Origins(self._project)

    @cached_property
    def _unity_root(self) -> Path | None:
        return find_unity_root(self._project.root)

    @cached_property
    def agents(self) -> list[Agent]:
        return scan(self._unity_root).agents if self._unity_root else []

    @cached_property
    def _assigned(self) -> dict[str, list[str]]:
        """The models that the saved agents of each behavior use."""
        found: dict[str, set[str]] = {}
        for agent in self.agents:
            if agent.model:
                found.setdefault(agent.behavior_name, set()).add(agent.model)
        return {name: strongest_of(self._project, models) for name, models in found.items()}

    def in_game(self) -> list[ModelFile]:
        """Returns the model of each behavior that has exactly one, and that can be read."""
        found = []
        for name, models in self._assigned.items():
            if self._unity_root and len(models) == 1 and os.path.isfile(path := self._unity_root / models[0]):
                with suppress(Failure):
                    found.append(ModelFile(path=str(path), sha256=model_sha256(path), label=models[0], behavior=name))
        return found

    def _deployed(self) -> Entrant:
        assigned = self._assigned or self._deployed_by_us()
        known = (name for run in self.runs.values() for name in run.behaviors if name in assigned)
        behavior = self._behavior or next(known, None) or (next(iter(assigned)) if len(assigned) == 1 else None)
        if behavior is None and assigned:
            message = f"The game has models for {len(assigned)} behaviors: {', '.join(sorted(assigned)[:8])}."
            raise Failure("behavior_not_found", message, "Say which one in behavior_name.")
        models = assigned.get(behavior or "") or self._deployed_by_us().get(behavior or "", [])
        if len(models) != 1:
            message = (
                f"The saved agents{f' of {behavior}' if behavior else ''} use {', '.join(models[:8]) or 'no model'}."
            )
            raise Failure("model_missing", message, "Give the path of a model. inspect_agents lists them.")
        main = self.at_path(self._find(models[0]), models[0], behavior)
        others = [model for model in self.in_game() if model.behavior != behavior]
        return Entrant(name=DEPLOYED, main=main, others=others, whole_run=not self._behavior)

    def _deployed_by_us(self) -> dict[str, list[str]]:
        """Where we last put each behavior's model, for agents that get theirs from a script."""
        in_order = sorted(all_deployments(self._project), key=lambda made: made.deployed_at)
        return {made.behavior_name: strongest_of(self._project, [made.destination]) for made in in_order}
