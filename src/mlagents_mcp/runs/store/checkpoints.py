"""A behavior's checkpoints: which are its own, which are whole, and which is best."""

import filecmp
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from mlagents_mcp.errors import Failure
from mlagents_mcp.host.files import copy_atomically, modified
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.metrics.series import Curves
from mlagents_mcp.runs.options import CheckpointChoice
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.trainer.results import SavedBehavior, numbered_files, read_status
from mlagents_mcp.trainer.weights import is_intact, read_weights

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
        """Trained and whole. The trainer also saves at step 0, and after a failure."""
        return self.step > 0 and all(path.suffix == ".nn" or is_intact(path) for path in self.files)


def _began(curves: Curves, found: dict[int, dict[str, Path]]) -> float:
    """When training last started from nothing.

    A resume from before the first summary also replaces every point, but it never goes back past a checkpoint.
    """
    written = {step: modified(paths[suffix]) for step, paths in found.items() for suffix in paths.keys() - {".pt"}}
    for launch in reversed(curves.launches):
        earlier = (step for step, time in written.items() if time < launch.started - 1)
        if launch.restarted and max(earlier, default=0) > (launch.first_step or 0):
            return launch.started
    return curves.launches[0].started if curves.launches else 0


class Checkpoints:
    """One behavior's checkpoints in a run's folder."""

    def __init__(self, files: RunFiles, behavior: str, curves: Curves) -> None:
        self.behavior = behavior
        self._files = files
        self._curves = curves
        self.score = Score(curves)
        found = numbered_files(files.best(behavior)) | files.numbered(behavior)
        self._began = _began(curves, found)
        saved = read_status(files).get(behavior, SavedBehavior())
        self._saved = saved if saved.saved_at >= self._began else SavedBehavior()
        self.listed: list[Checkpoint] = []  # oldest first
        self.stale: list[Path] = []
        for step, paths in sorted(found.items()):
            if self._is_stale(step, max(map(modified, paths.values()))):
                self.stale += paths.values()
            else:
                model = paths.get(".onnx") or paths.get(".nn")
                self.listed.append(Checkpoint(behavior, step, model, paths.get(".pt"), self._saved.rewards.get(step)))
        self._list_pruned_final()

    def _list_pruned_final(self) -> None:
        """With its numbered pair gone, the top model and checkpoint.pt stand for the last checkpoint."""
        step, model = self._saved.final_step, self._files.final_model(self.behavior)
        if step and step > (self.listed[-1].step if self.listed else 0) and model.exists():
            own = self._files.resume_weights(self.behavior)
            weights = own if (found := read_weights(own)) and found.step == step else None
            self.listed.append(Checkpoint(self.behavior, step, model, weights, self._saved.rewards.get(step)))

    def _is_stale(self, step: int, written: float) -> bool:
        """`--force` by hand leaves the earlier run's models in place, often with higher steps."""
        if step in self._saved.rewards:
            return False
        launches = self._curves.launches
        exited = self._saved.saved_at >= (launches[-1].started if launches else 0)
        return written < self._began - 1 or (exited and step > (self._saved.final_step or step))

    @cached_property
    def final_file(self) -> Path | None:
        """The model at the top of the run's folder, whatever it holds, unless an earlier run left it."""
        path = self._files.final_model(self.behavior)
        path = path if path.exists() else path.with_suffix(".nn")
        if not path.exists():
            return None
        if self._saved.final_step is None and modified(path) < self._began - 1:
            self.stale.append(path)
            return None
        return path

    @cached_property
    def final_as_listed(self) -> Checkpoint | None:
        """The checkpoint that the top model is a copy of."""
        path = self.final_file
        if path is None:
            return None
        with suppress(OSError):
            for checkpoint in reversed(self.listed):
                if checkpoint.model and filecmp.cmp(path, checkpoint.model, shallow=False):
                    return replace(checkpoint, model=path)
        step = self._curves.last_step if self._saved.final_step is None else self._saved.final_step
        weights = next((checkpoint.weights for checkpoint in self.listed if checkpoint.step == step), None)
        return Checkpoint(self.behavior, step, path, weights, self._saved.rewards.get(step))

    @cached_property
    def final(self) -> Checkpoint | None:
        """None once training has gone past it: a resume leaves the earlier final model in place until it ends."""
        final = self.final_as_listed
        if final is None or not final.usable or (self.latest and self.latest.step > final.step):
            return None
        return final

    @cached_property
    def latest(self) -> Checkpoint | None:
        return next((one for one in reversed(self.listed) if one.model and one.usable), None)

    @cached_property
    def resume_point(self) -> tuple[Path, int] | None:
        """The weights that a resume goes on from, and their step. A kill can spoil checkpoint.pt."""
        own = self._files.resume_weights(self.behavior)
        trained = ((one.weights, one.step) for one in reversed(self.listed) if one.weights and one.step)
        numbered = next((point for point in trained if read_weights(point[0])), None)
        weights = read_weights(own)
        stale = any(path.stem.endswith(f"-{weights and weights.step}") for path in self.stale)
        if weights and weights.step and not stale and weights.step >= (numbered[1] if numbered else 0):
            return own, weights.step
        return numbered

    @cached_property
    def _ranked(self) -> list[Checkpoint]:
        candidates = [one for one in self.listed if one.model and one.step]
        # An easier lesson pays better, without its model being better.
        since = self.score.comparable_since
        candidates = [one for one in candidates if one.step >= since] or candidates[-1:]
        scored = [(score, one.step, one) for one in candidates if (score := self.score.around(one.step)) is not None]
        return [one for *_, one in sorted(scored, key=lambda entry: entry[:2], reverse=True)]

    @cached_property
    def best(self) -> Checkpoint | None:
        return next((one for one in self._ranked if one.usable), None)

    def choose(self, which: CheckpointChoice | None, *, weights: bool = False) -> Checkpoint:
        """With `weights` the .pt is what must be there; otherwise the model."""
        candidates = [
            replace(one, model=None) if weights else replace(one, weights=None)
            for one in self.listed
            if (one.weights if weights else one.model)
        ]
        if which == "best":
            found = [self.best]
        elif which in (None, "final"):
            found = [self.final, *(reversed(candidates) if which is None else [])]
        else:
            found = [one for one in reversed(candidates) if which in ("latest", one.step)]
        for one in found:
            if one and (one.weights if weights else one.model) and one.usable:
                return one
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
        """Copies the best pair out of reach of `keep_checkpoints`, with those whose score is not yet settled."""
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
        stale = {path.name for path in self.stale}
        for name in kept - wanted - stale if wanted else ():
            (folder / name).unlink()
