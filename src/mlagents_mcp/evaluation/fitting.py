"""Which model plays which behavior of the game, and whether it fits."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.game import Spaces
from mlagents_mcp.host.files import sha256, write_atomically
from mlagents_mcp.models.lookup import ModelFile
from mlagents_mcp.models.reexport import export_weights
from mlagents_mcp.models.spaces import Source
from mlagents_mcp.project.settings import Project
from mlagents_mcp.unity.onnx_file import weights_in
from mlagents_mcp.unity.signature import Signature, differences, read_signature

_FIX = "Play it in the game that it was trained for, or put the agent's sensors and actions back as they were."


class Playable(NamedTuple):
    """A model that fits a behavior, as an `.onnx` file."""

    source: ModelFile
    behavior: str
    path: Path
    sha256: str
    signature: Signature


class Fitter:
    """Checks each model against the running game once, and exports it first if it is a `.pt`."""

    def __init__(self, project: Project, progress: Progress) -> None:
        self._project, self._progress, self._lock = project, progress, threading.Lock()
        self._known: dict[tuple[str, Spaces], tuple[Path, str, Signature] | str] = {}

    def _try(self, model: ModelFile, spaces: Spaces) -> tuple[Path, str, Signature] | str:
        path = Path(model.path)
        if not model.path:
            return path, model.sha256, Signature(*spaces)
        if path.suffix == ".pt":
            try:
                made, _ = export_weights(
                    self._project, path, model.settings, lambda _: [Source("the game", spaces)], self._progress
                )
            except Failure as failure:
                if failure.code != "shape_mismatch":
                    raise
                return str(failure.details["evidence"])
            write_atomically(path := path.with_suffix(f".{len(self._known)}.onnx"), made.data, durable=False)
        signature = read_signature(path)
        wrong = [*signature.problems, *differences(signature, Signature(*spaces))]
        return " ".join(wrong) if wrong else (path, sha256(path), signature)

    def _fit(self, model: ModelFile, behavior: str, spaces: Spaces) -> Playable | str:
        with self._lock:
            if (key := (model.sha256, spaces)) not in self._known:
                self._known[key] = self._try(model, spaces)
        found = self._known[key]
        return found if isinstance(found, str) else Playable(model, behavior, *found)

    def fit(self, model: ModelFile, game: Mapping[str, Spaces]) -> Playable:
        """Refuses a model that does not fit. One that names no behavior of the game plays the only one that it fits."""
        names = [model.behavior] if model.behavior in game else sorted(game)
        tried = {name: self._fit(model, name, game[name]) for name in names if name}
        fitting = [one for one in tried.values() if isinstance(one, Playable)]
        named = [one for one in fitting if one.behavior.casefold() in model.label.casefold()]
        if len(fitting) == 1 or len(named) == 1:
            return fitting[0] if len(fitting) == 1 else named[0]
        if model.behavior and model.behavior not in game:
            message = f"The game has no agent with the behavior {model.behavior}; it has {', '.join(sorted(game))}."
            raise Failure("behavior_mismatch", message, "Pass the build that it was trained in as env_path.")
        if fitting:
            message = f"{model.label} fits several behaviors: {', '.join(one.behavior for one in fitting)}."
            raise Failure("behavior_not_found", message, "Say which one in behavior_name.")
        reasons = " ".join(f"{name}: {why}" for name, why in tried.items())
        raise Failure("shape_mismatch", f"{model.label} does not fit the game. The model against {reasons}", _FIX)


def _weights(model: Playable) -> list[Any]:
    return weights_in(model.path) if model.source.path else [np.array(list(model.sha256.encode()))]


def first_twins(sides: Sequence[Mapping[str, Playable]]) -> list[int]:
    """Returns for each the first one with the same weights. A run's last two checkpoints differ only by a trace."""
    weights = [[array for _, model in sorted(side.items()) for array in _weights(model)] for side in sides]

    def are_twins(first: int, second: int) -> bool:
        return len(weights[first]) == len(weights[second]) and all(
            ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-3, atol=1e-4)
            for ours, theirs in zip(weights[first], weights[second], strict=True)
        )

    twins: list[int] = []
    for number in range(len(sides)):
        twins.append(next((first for first in sorted(set(twins)) if are_twins(first, number)), number))
    return twins
