"""Deciding what a prune deletes. The dry run and the prune itself both ask here, and nothing is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.files import files_under, is_link, sha256
from mlagents_mcp.models.deployments import all_deployments
from mlagents_mcp.models.lookup import best_without_model
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.store.checkpoints import Checkpoints
from mlagents_mcp.runs.store.pointers import refuse_if_pointers
from mlagents_mcp.runs.view.guards import despite_damage, models_in_use, refuse_if_it_holds_runs, refuse_if_live
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.results import MODEL_SUFFIXES, checkpoint_name

Keep = Literal["final", "weights", "nothing"]


@dataclass
class PrunePlan:
    """What a prune does to one run or archive entry."""

    name: str
    folder: Path  # the run's folder, or the content of the archive entry
    entry: archive.Entry | None = None
    sizes: dict[Path, int] = field(default_factory=dict)  # the files to delete
    removes_folder: bool = False
    parked: dict[str, Path] = field(default_factory=dict)  # weights for the archive, by the name that each gets there
    best_steps: dict[str, int] = field(default_factory=dict)
    others: list[Path] = field(default_factory=list)  # files that are not the run's own, or may not be
    weights_id: str | None = None  # the archive ids, once it has been carried out
    others_id: str | None = None


class PrunePlanner:
    """Plans the pruning of any number of runs, with one look at the game, the deployments and the processes."""

    def __init__(self, project: Project, keep: Keep, needed: Mapping[Path, str]) -> None:
        """`needed` holds what campaigns will start jobs from or ship, each with its campaign."""
        self._project, self._keep, self._needed = project, keep, needed
        self._in_game, self._deployments = models_in_use(project), all_deployments(project)
        self._sizes_in_game = {path.stat().st_size for path in self._in_game}
        self.process_table = ProcessTable()

    @cached_property
    def _hashes_in_game(self) -> dict[str, Path]:
        return {sha256(path): path for path in self._in_game}

    def plan(self, name: str) -> PrunePlan:
        project = self._project
        if not project.run_folder(name).is_dir() and (entry := archive.find(project, name)):
            plan = PrunePlan(name, archive.content_of(project, name), entry)
            if entry.kind in ("model", "files") or is_link(plan.folder):
                return self._whole_or_nothing(plan)
            if entry.kind == "weights" and self._keep != "nothing":
                return plan  # parked weights cannot be pruned any further
            run = despite_damage(project, plan.folder, self.process_table)
        else:
            plan = PrunePlan(name, project.existing_run(name))
            run = refuse_if_live(project, plan.folder, process_table=self.process_table)
            if is_link(plan.folder):
                message = f"Run {name!r} is a link to {plan.folder.resolve()}, and links are not followed."
                raise Failure("outside_project", message, "Prune it in its own project, or delete the link by hand.")
        if self._keep != "nothing":
            run.store.read()  # without its record, we could not tell what the run still needs
            refuse_if_pointers(run.files)
        for path, campaign in self._needed.items():
            if path.is_relative_to(plan.folder):
                fix = "Prune it when that campaign has ended, or after stop_campaign."
                raise Failure("run_is_needed", f"Campaign {campaign!r} still needs {name!r}.", fix)
        refuse_if_it_holds_runs(plan.folder)
        files = list(files_under(plan.folder))
        doomed = self._thin_out(plan, run, files) if self._keep == "final" else self._remove(plan, run, files)
        plan.sizes = {path: path.lstat().st_size for path in files if path in doomed}
        return plan

    def _whole_or_nothing(self, plan: PrunePlan) -> PrunePlan:
        """Plans for an archive entry that is not a run."""
        if self._keep == "weights":
            raise Failure(
                "no_checkpoint", f"{plan.name!r} is not a run, and has no weights to park.", "Use keep='nothing'."
            )
        if self._keep == "nothing":
            files = files_under(plan.folder) if plan.folder.is_dir() and not is_link(plan.folder) else [plan.folder]
            plan.sizes, plan.removes_folder = {path: path.lstat().st_size for path in files}, True
        return plan

    def _copies_in_game(self, files: Sequence[Path]) -> dict[Path, Path]:
        """Returns those of the files that the game has a copy of, each with its place in the game."""
        models = (path for path in files if path.suffix in MODEL_SUFFIXES and self._in_game and not is_link(path))
        digests = {path: sha256(path) for path in models if path.stat().st_size in self._sizes_in_game}
        return {
            path: self._hashes_in_game[digest] for path, digest in digests.items() if digest in self._hashes_in_game
        }

    def _thin_out(self, plan: PrunePlan, run: Run, files: Sequence[Path]) -> set[Path]:
        """Returns only files that are known to be spare. Whatever else is in the folder stays."""
        spare, in_game = set(), self._copies_in_game(files)
        for behavior in run.behaviors:
            checkpoints = run.checkpoints(behavior)
            needed = {one.step for one in self._deployments if one.behavior_name == behavior and one.is_from(run)}
            needed |= {one.step for one in checkpoints.listed if one.model in in_game}
            needed |= checkpoints.doubtful | _steps_to_keep(run, checkpoints)
            # Only the run's own checkpoint shows that our copy of the same name is from an earlier run.
            needed |= {int(found[1]) for path in checkpoints.stale if (found := checkpoint_name(behavior, path.name))}
            numbered = run.files.numbered(behavior)
            spare |= {path for step in set(checkpoints.steps) - needed for path in numbered.get(step, {}).values()}
            spare.add(run.files.replay_buffer(behavior))
            plan.others += _in_doubt(checkpoints)
        has_own = all(run.checkpoints(name).resume_point for name in run.behaviors) and run.behaviors
        for attempt in run.record.attempts if run.record and has_own else []:
            spare.update(run.files.attempt(attempt.number).starting_weights(0).parent.glob("*.pt"))
        plan.others += _set_aside(run)
        return spare

    def _remove(self, plan: PrunePlan, run: Run, files: Sequence[Path]) -> set[Path]:
        deployed = {one.sha256 for one in self._deployments if one.is_from(run)}
        sources = (path for digest, path in (self._hashes_in_game.items() if deployed else ()) if digest in deployed)
        if model := next(iter(self._copies_in_game(files).values()), None) or next(sources, None):
            message = f"{plan.name!r} is the source of {self._project.shorten(model)}, a model in the game."
            raise Failure("run_is_deployed", message, "Use keep='final', or deploy another model first.")
        plan.removes_folder = True
        others = [*run.files.foreign_files(), *_set_aside(run)]
        for checkpoints in map(run.checkpoints, run.behaviors):
            others += _in_doubt(checkpoints)
        if self._keep == "weights":
            _park(plan, run)
        staying = {*others, *plan.parked.values()}
        plan.others = [path for path in files if path in staying and path not in plan.parked.values()]
        return set(files) - staying


def _steps_to_keep(run: Run, checkpoints: Checkpoints) -> set[int]:
    """The newest checkpoint stays beside checkpoint.pt and the final model, since the next launch overwrites those."""
    chosen = (checkpoints.latest, checkpoints.final, checkpoints.best, best_without_model(run, checkpoints.behavior))
    return {one.step for one in chosen if one} | ({checkpoints.resume_point[1]} if checkpoints.resume_point else set())


def _in_doubt(checkpoints: Checkpoints) -> list[Path]:
    """The files that are, or may be, from another line of training than the run's own."""
    doubtful = (path for one in checkpoints.listed if one.step in checkpoints.doubtful for path in one.files)
    return [*checkpoints.stale, *doubtful]


def _set_aside(run: Run) -> list[Path]:
    """The weights and models that resumes have set aside or backed up."""
    folders = (*run.files.own.glob("attempt-*/set-aside"), *run.files.own.glob("attempt-*/kept"))
    return [path for folder in folders for path in files_under(folder) if path.suffix in (".pt", *MODEL_SUFFIXES)]


def _park(plan: PrunePlan, run: Run) -> None:
    for behavior in run.behaviors:
        checkpoints = run.checkpoints(behavior)
        if point := checkpoints.resume_point:
            plan.parked[f"{behavior}/{behavior}-{point[1]}.pt"] = point[0]
        if (best := best_without_model(run, behavior) or checkpoints.best) and best.weights:
            plan.parked.setdefault(f"{behavior}/{behavior}-{best.step}.pt", best.weights)
            plan.best_steps[behavior] = best.step
        if step := checkpoints.rewound_to:
            plan.parked.setdefault(f"{behavior}/{behavior}-{step}.pt", run.files.resume_weights(behavior))
    if not plan.parked:
        raise Failure(
            "no_checkpoint", f"Run {plan.name!r} has no trained weights to park.", "Use keep='nothing' to remove it."
        )
    attempt = run.effective_attempt
    if (config := run.files.attempt(attempt.number).config if attempt else run.files.saved_config).exists():
        plan.parked[run.files.saved_config.name] = config
