"""A behavior's checkpoints: which are whole, and which are the final, the latest and the best."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.files import cached_sha256, copy_atomically, same_content
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.metrics.series import Curves
from mlagents_mcp.project.journal import Journal
from mlagents_mcp.runs.options import CheckpointChoice
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.runs.store.lineage import OurLaunches, lineage_of, lineage_of_our_run
from mlagents_mcp.runs.store.pointers import refuse_if_pointers
from mlagents_mcp.trainer.results import SavedBehavior, checkpoint_name, numbered_files
from mlagents_mcp.trainer.weights import Weights, is_intact, read_weights

_HALF_WINDOW = 2  # summaries after a checkpoint that still count towards its score


@dataclass(frozen=True)
class Checkpoint:
    """The model and the weights that the trainer saved at one step."""

    behavior: str
    step: int
    model: Path | None
    weights: Path | None
    reward: float | None = None

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.model, self.weights) if path]

    @property
    def named_files(self) -> dict[str, Path]:
        return {f"{self.behavior}-{self.step}{path.suffix}": path for path in self.files}

    @property
    def usable(self) -> bool:
        """Whether it is trained and whole. The trainer also saves at step 0, and after a failure."""
        return self.step > 0 and all(path.suffix == ".nn" or is_intact(path) for path in self.files)


class Checkpoints:
    """One behavior's checkpoints in a run's folder."""

    def __init__(self, files: RunFiles, behavior: str, curves: Curves, saved: SavedBehavior, ours: OurLaunches) -> None:
        self.behavior, self.score = behavior, Score(curves)
        self._files, self._curves, self._saved = files, curves, saved
        self._found = numbered_files(files.best(behavior)) | files.numbered(behavior)
        top = files.final_model(behavior)
        self._top = next(filter(Path.exists, (top, top.with_suffix(".nn"))), None)
        head = (self._head.step or 0) if self._head else 0
        steps = {*self._found, head, saved.final_step or 0} - {0}
        if ours == "all":
            lineage = lineage_of_our_run(steps, head, curves)
        else:
            is_final = head not in self._found or self._is_top(head)
            lineage = lineage_of(steps, head, curves, saved, self._times(), is_final, self._pruned(), ours)
        self._stale_steps, self.doubtful = lineage.stale, lineage.doubtful
        self.unranked = lineage.doubtful.difference(lineage.likely)
        self.listed = [self._at(step) for step in sorted(self._found.keys() - self._stale_steps)]  # oldest first
        # After a prune, the final model and checkpoint.pt are all that is left of the last checkpoint.
        if (final := self.final_as_listed) and saved.final_step and final.step > max(self.steps, default=0):
            self.listed.append(final)

    def _at(self, step: int) -> Checkpoint:
        paths = self._found.get(step, {})
        model = paths.get(".onnx") or paths.get(".nn")
        return Checkpoint(self.behavior, step, model, paths.get(".pt"), self._saved.rewards.get(step))

    @property
    def steps(self) -> list[int]:
        return [one.step for one in self.listed]

    @cached_property
    def _head(self) -> Weights | None:
        return read_weights(self._files.resume_weights(self.behavior), verify=False)

    def _times(self) -> dict[int, float]:
        """When checkpoints were written, from the status file, and from our journal for files that are unchanged."""
        times = dict(self._saved.times)
        for entry in Journal(self._files.journal).entries("checkpoint"):
            step = entry.get("step")
            if entry.get("behavior") == self.behavior and step in self._found and step not in self._saved.times:
                with suppress(OSError, KeyError):
                    if cached_sha256(self._found[step][".pt"]) == entry["sha256"]["pt"]:
                        times[step] = entry["at"]
        return times

    def _pruned(self) -> set[int]:
        names = (name for entry in Journal(self._files.journal).entries("pruned") for name in entry.get("files", ()))
        return {int(found[1]) for name in names if (found := checkpoint_name(self.behavior, name))}

    def written_at(self, step: int) -> float:
        """When the trainer says that it wrote a checkpoint, or else the time of the summary nearest to it."""
        summaries = self._curves.summaries
        nearest = summaries.times[min(bisect_left(summaries.steps, step), len(summaries) - 1)] if summaries else 0.0
        return self._saved.times.get(step, nearest)

    def _is_top(self, step: int) -> bool:
        """Whether the model at the top of the run's folder is a copy of this step's."""
        model = self._at(step).model
        return bool(self._top and model and same_content(self._top, model))

    @cached_property
    def _top_step(self) -> int | None:
        """The step of the model at the top of the run's folder, or None if it is not known to be any."""
        in_order = sorted(self._found, key=lambda step: (step not in self._stale_steps, step), reverse=True)
        step = next(filter(self._is_top, in_order), None) if self._top else None
        if step is not None or self._top is None:
            return step
        if (final := self._saved.final_step) is not None:
            return None if self._at(final).model else final
        return None if any(self._at(step).model for step in self._found) else self._curves.last_step

    @property
    def final_file(self) -> Path | None:
        """The model at the top of the run's folder, whatever it holds, unless an earlier run left it."""
        return None if self._top_step in self._stale_steps else self._top

    @cached_property
    def stale(self) -> list[Path]:
        """The files that belong to an earlier run with this id, or to a branch that a rewind left behind."""
        paths = [path for step in sorted(self._stale_steps) for path in self._found.get(step, {}).values()]
        paths += (
            [self._files.resume_weights(self.behavior)] if self._head and self._head.step in self._stale_steps else []
        )
        for step, copies in numbered_files(self._files.best(self.behavior)).items():
            # Our copy of an earlier run's best checkpoint is hidden by a newer checkpoint of the same step.
            twins = self._found.get(step, {})
            paths += [
                copy
                for kind, copy in copies.items()
                if step in self._stale_steps or not same_content(copy, twins.get(kind, copy))
            ]
        return list(dict.fromkeys([*paths, self._top] if self._top and not self.final_file else paths))

    @cached_property
    def final_as_listed(self) -> Checkpoint | None:
        """The checkpoint that the last save at an exit wrote, even if it is untrained or training has gone past it."""
        step = self._saved.final_step if self._top_step is None else self._top_step
        if step is None or step in self._stale_steps or self._top is None:
            return None
        if self._top_step is None:  # something else has been written over the final model
            return self._at(step)
        own = self._files.resume_weights(self.behavior) if self._head and self._head.step == step else None
        return replace(self._at(step), model=self._top, weights=self._at(step).weights or own)

    @cached_property
    def resume_point(self) -> tuple[Path, int] | None:
        """The weights that a resume goes on from, and their step. A kill can spoil checkpoint.pt."""
        trained = ((one.weights, one.step) for one in reversed(self.listed) if one.weights and one.step)
        numbered = next((point for point in trained if read_weights(point[0])), None)
        own, step = self._files.resume_weights(self.behavior), self._head.step if self._head else 0
        if step and step not in self._stale_steps and step >= (numbered[1] if numbered else 0) and read_weights(own):
            return own, step
        return numbered

    @property
    def rewound_to(self) -> int | None:
        """The step in checkpoint.pt, if someone has put an earlier checkpoint there since training ended."""
        step = self._head.step if self._head else None
        return step if step and self.latest and self.latest.weights and step < self.latest.step else None

    @cached_property
    def final(self) -> Checkpoint | None:
        """The final model, or None once a resume has trained past it."""
        final = self.final_as_listed
        if final is None or not final.usable or (self.latest and self.latest.step > final.step):
            return None
        return final

    @cached_property
    def latest(self) -> Checkpoint | None:
        return next((one for one in reversed(self.listed) if one.model and one.usable), None)

    @cached_property
    def _ranked(self) -> list[Checkpoint]:
        return self._rank([one for one in self.listed if one.model])

    def _rank(self, checkpoints: list[Checkpoint]) -> list[Checkpoint]:
        candidates = [one for one in checkpoints if one.step and one.step not in self.unranked]
        # An easier lesson pays better, without its model being better.
        since = self.score.comparable_since
        candidates = [one for one in candidates if one.step >= since] or candidates[-1:]
        merits = ((self.score.checkpoint_merit(checkpoint.step), checkpoint) for checkpoint in candidates)
        scored = [(merit, checkpoint.step, checkpoint) for merit, checkpoint in merits if merit is not None]
        return [checkpoint for *_, checkpoint in sorted(scored, key=lambda entry: entry[:2], reverse=True)]

    @cached_property
    def best(self) -> Checkpoint | None:
        return next((one for one in self._ranked if one.usable), None)

    @cached_property
    def best_weights(self) -> Checkpoint | None:
        """The best checkpoint that has a .pt, whether or not it was exported as a model."""
        return next((one for one in self._rank([one for one in self.listed if one.weights]) if one.usable), None)

    def choose(self, which: CheckpointChoice | None, *, weights: bool = False) -> Checkpoint:
        """Returns the checkpoint that was asked for. With `weights` it must have a .pt, and otherwise a model."""
        candidates = [
            replace(one, model=None) if weights else replace(one, weights=None)
            for one in self.listed
            if (one.weights if weights else one.model)
        ]
        if which == "best":
            found = [self.best_weights if weights else self.best]
        elif which in (None, "final"):
            found = [self.final, *(reversed(candidates) if which is None else [])]
        else:
            found = [one for one in reversed(candidates) if which in ("latest", one.step)]
        for one in found:
            if one and (one.weights if weights else one.model) and one.usable:
                return one
        refuse_if_pointers(self._files)
        steps = ", ".join(str(one.step) for one in candidates[-12:] if one.usable)
        what = f"{'trained' if which is None else which} checkpoint{' with a .pt file' if weights else ''}"
        raise Failure(
            "checkpoint_not_found",
            f"The run has no {what} of {self.behavior}.",
            f"Choose latest or one of these steps: {steps}."
            if steps
            else "One is written at each checkpoint_interval, and by stop_training.",
        )

    def protect_best(self, *, ended: bool) -> None:
        """Copies the best checkpoint out of reach of keep_checkpoints, along with those that may yet prove best."""
        steps = self._curves.summaries.steps
        settled_to = steps[-_HALF_WINDOW] if len(steps) >= _HALF_WINDOW else 0
        settled = [one for one in self._ranked if ended or one.step < settled_to]
        open_to_change = [] if ended else [one for one in self._ranked if one.step >= settled_to]
        folder = self._files.best(self.behavior)
        kept = {path.name for paths in numbered_files(folder).values() for path in paths.values()}
        wanted = set()
        for group, room in ((settled, 1), (open_to_change, 2)):
            whole = (one for one in group if one.weights and (one.named_files.keys() <= kept or one.usable))
            for one in islice(whole, room):
                for name, path in one.named_files.items():
                    wanted.add(name)
                    if name not in kept:
                        copy_atomically(path, folder / name)
        stale = {path.name for path in self.stale} | {
            name for step in self.doubtful for name in self._at(step).named_files
        }
        for name in kept - wanted - stale if wanted else ():
            (folder / name).unlink()
