"""Which run a model in the game came from, whether we deployed it or a person copied it there."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from pathlib import Path

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.files import same_content
from mlagents_mcp.models.deployments import Deployment, deployment_of, in_the_game
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.runs.store.records import Attempt
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.results import MODEL_SUFFIXES, numbered_files
from mlagents_mcp.unity.project import find_unity_root, scan


@dataclass(frozen=True)
class Origin:
    """The run and the checkpoint that a model came from."""

    run_id: str
    behavior_name: str
    step: int | None
    decision_period: int | None
    run: Run | None  # None if it has been deleted

    @property
    def attempt(self) -> Attempt | None:
        """The launch that trained up to the step. Later resumes may have had another config or build."""
        attempts = self.run.record.attempts if self.run and self.run.record else []
        if self.run and not self.run.attempt:  # someone has trained on by hand, and may have made this model
            attempts = [
                one for one in attempts if one.outcome and one.outcome.saved.get(self.behavior_name) == self.step
            ]
        kept = (one for one in reversed(attempts) if not (one.outcome and one.outcome.undone))
        return next((one for one in kept if one.from_steps.get(self.behavior_name, 0) < (self.step or math.inf)), None)


class Origins:
    """Looks up any number of models, with at most one listing of the runs' files."""

    def __init__(self, project: Project, run_ids: Iterable[str] | None = None) -> None:
        self.project = project
        self._run_ids = run_ids
        self._known: dict[Path, Origin | None] = {}

    def of(self, model: Path) -> Origin | None:
        if model not in self._known:
            if made := deployment_of(self.project, model):
                run = self._source_of(made)
                name = run.id if run else made.run_id
                self._known[model] = Origin(name, made.behavior_name, made.step, made.decision_period, run)
            else:
                self._known[model] = next(self.runs_with(model), None)
        return self._known[model]

    def _source_of(self, made: Deployment) -> Run | None:
        """Finds the run although it has been renamed, or replaced by another with its id."""
        project = self.project
        folders = chain(
            ((name, project.results / name) for name in (made.run_id, *project.run_ids())),
            ((name, archive.content_of(project, name)) for name in archive.entries(project)),
        )
        for name, folder in folders:
            with suppress(Failure, OSError):
                if folder.is_dir() and made.is_from(run := Run(project, folder, run_id=name)):
                    return run
        return None

    @cached_property
    def _by_size(self) -> dict[int, list[tuple[Path, str, str, int | None]]]:
        found: dict[int, list[tuple[Path, str, str, int | None]]] = {}
        for run_id in sorted(self.project.run_ids() if self._run_ids is None else self._run_ids):
            for path, behavior, step in _models_in(RunFiles(self.project.results / run_id)):
                if size := _size(path):
                    found.setdefault(size, []).append((path, run_id, behavior, step))
        return found

    def runs_with(self, model: Path) -> Iterator[Origin]:
        for path, run_id, behavior, step in self._by_size.get(_size(model), ()):
            if not same_content(path, model):
                continue
            with suppress(Failure, OSError):  # a damaged run must not hide the agents
                run = Run(self.project, self.project.results / run_id)
                found, attempt = run.checkpoints(behavior), run.effective_attempt
                if path not in found.stale:  # an earlier run with this id trained those
                    final = found.final_as_listed
                    top_step = final.step if final and final.model == path else None
                    period = attempt.settings.decision_periods.get(behavior) if attempt else None
                    yield Origin(run_id, behavior, top_step if step is None else step, period, run)


def deployed_among(project: Project, runs: Sequence[Run]) -> set[str]:
    """Returns the ids of the runs whose model we have put in the game, or that a saved agent uses."""
    found = set()
    for made, run in product(in_the_game(project), runs):
        with suppress(Failure, OSError):
            found |= {run.id} if made.is_from(run) else set()
    if runs and (root := find_unity_root(project.root)):
        origins = Origins(project, [run.id for run in runs])
        for model in {agent.model for agent in scan(root).agents if agent.model}:
            found |= {origin.run_id for origin in origins.runs_with(root / model)}
    return found


def _models_in(files: RunFiles) -> Iterator[tuple[Path, str, int | None]]:
    for behavior in files.behaviors():
        for numbered in (files.numbered(behavior), numbered_files(files.best(behavior))):
            for step, paths in reversed(numbered.items()):
                yield from ((path, behavior, step) for suffix, path in paths.items() if suffix in MODEL_SUFFIXES)
        yield from ((files.final_model(behavior).with_suffix(suffix), behavior, None) for suffix in MODEL_SUFFIXES)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
