"""Where the observations and actions of saved weights can be learned, since a .pt file does not state them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import errors
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.build import check_build
from mlagents_mcp.checks.game import Spaces, spaces_of
from mlagents_mcp.game.probe import probe_build
from mlagents_mcp.game.steps import behavior_of
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.locate import Trainer
from mlagents_mcp.trainer.results import read_json
from mlagents_mcp.trainer.weights import Weights
from mlagents_mcp.unity.project import find_unity_root, scan
from mlagents_mcp.unity.signature import JOINED_VERSION, read_signature


class Source(NamedTuple):
    """A behavior's observations and actions, as one witness gives them."""

    name: str
    spaces: Spaces
    channels_first: bool = True  # otherwise images are laid out as the trainer has them
    assumed: bool = False


def sources(run: Run, behavior: str, weights: Weights, trainer: Trainer, progress: Progress) -> Iterator[Source]:
    """Yields the surest first: those from the time of training, and then the game as it is now."""
    yield from _reported(run, behavior)
    yield from _other_model(run, behavior)
    layers = _from_layers(weights)
    if layers and not layers.assumed:
        yield layers
    yield from _build(run, behavior, trainer, progress)
    if root := find_unity_root(run.project.root):
        saved = spaces_of(scan(root).agents).get(behavior, ())
        yield from (Source("the saved agent", spaces) for spaces in sorted(saved))
    if layers and layers.assumed:
        yield layers


def _reported(run: Run, behavior: str) -> Iterator[Source]:
    if attempt := run.effective_attempt:
        seen = read_json(run.files.attempt(attempt.number).report).get("behaviors", {}).get(behavior, {})
        if "observations" in seen:
            shapes, actions = tuple(tuple(one["shape"]) for one in seen["observations"]), seen["actions"]
            spaces = Spaces(shapes, actions["continuous"], tuple(actions["discrete"]))
            yield Source("the trainer's report", spaces, channels_first=False)


def _other_model(run: Run, behavior: str) -> Iterator[Source]:
    if (latest := run.checkpoints(behavior).latest) and latest.model:
        with suppress(Failure):
            one = read_signature(latest.model)
            if one.version != JOINED_VERSION:
                yield Source(latest.model.name, Spaces(one.observations, one.continuous_actions, one.discrete_branches))


def _build(run: Run, behavior: str, trainer: Trainer, progress: Progress) -> Iterator[Source]:
    game = run.game
    if not game.env_path or errors(check_build(run.project.root, game.env_path)):
        return
    for brain, seen in probe_build(run.project, trainer, game, progress).brains.items():
        if behavior_of(brain) == behavior:
            yield Source("the build", seen.spec.spaces)


def _from_layers(weights: Weights) -> Source | None:
    """The layers show each vector sensor if it is normalized, and otherwise only their total size."""

    def shapes(pattern: str) -> list[tuple[int, ...]]:
        return [shape for name, shape in weights.shapes.items() if re.search(pattern, name)]

    first = shapes(r"^network_body\.\w+\.seq_layers\.0\.weight$")
    # The same layers are stored a second time, under observation_encoder.
    normalized = shapes(r"^network_body\.processors\.\d+\.normalizer\.running_mean$")
    if shapes(r"\.processors\.\d+\.(?!normalizer\.)") or not (first or normalized):
        return None  # the size of an image or of a buffer leaves no certain trace
    continuous = sum(shape[0] for shape in shapes(r"_continuous_distribution\.mu\.weight$"))
    branches = tuple(shape[0] for shape in shapes(r"_discrete_distribution\.branches\.\d+\.weight$"))
    spaces = Spaces(tuple(normalized) or ((first[0][1],),), continuous, branches)
    return Source("the sizes of the layers", spaces, assumed=not normalized)
