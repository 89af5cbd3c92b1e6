"""Reads the observations and actions that a `.demo` file was recorded with."""

import io
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.lfs import LFS_POINTER
from mlagents_mcp.trainer.protobuf import Messages, message_classes
from mlagents_mcp.unity.signature import Shape

# The first recorded step must end within this many bytes.
MAX_HEAD_BYTES = 16 << 20

_BRAIN_OFFSET = 33
_RECORD_AGAIN = "Record it again with a Demonstration Recorder, and stop Play so that Unity finishes the file."

# Only the fields of the trainer's protocol that are read here.
_MESSAGES: Messages = {
    "Meta": [("api_version", 1, "int32")],
    "Actions": [("continuous", 1, "int32"), ("branches", 3, ["int32"])],
    "Brain": [
        ("old_sizes", 3, ["int32"]),
        ("old_is_continuous", 6, "int32"),
        ("name", 7, "string"),
        ("actions", 9, "Actions"),
    ],
    "Observation": [("shape", 1, ["int32"])],
    "AgentInfo": [("observations", 13, ["Observation"])],
    "Step": [("agent", 1, "AgentInfo")],
}


@dataclass(frozen=True)
class Demonstration:
    """The behavior name, observation shapes and actions of a recording."""

    behavior_name: str
    observations: tuple[Shape, ...]
    """The shapes as they were recorded. Packages before 3.0 put an image's channels last."""
    continuous_actions: int
    discrete_branches: tuple[int, ...]


def demo_files(path: Path) -> list[Path]:
    """Returns the files that the trainer would load. It skips subfolders, and `.demo` must be in lower case."""
    fix = "Point demo_path at a .demo file, or at a folder that holds some."
    try:
        found = sorted(path.iterdir()) if path.is_dir() else [path] if path.exists() else None
    except OSError as error:
        raise Failure("demo_invalid", f"{path} cannot be opened: {error.strerror}.", fix) from error
    if found is None:
        raise Failure("demo_invalid", f"The demonstration {path} does not exist.", fix)
    if demos := [file for file in found if file.name.endswith(".demo")]:
        return demos
    raise Failure("demo_invalid", f"{path} {'holds no' if path.is_dir() else 'is not a'} .demo file.", fix)


def read_demonstration(path: Path) -> Demonstration:
    from google.protobuf.message import DecodeError
    from google.protobuf.proto import parse_length_prefixed

    try:
        with path.open("rb") as file:
            head = io.BytesIO(file.read(MAX_HEAD_BYTES))
    except OSError as error:
        raise Failure("demo_invalid", f"{path} cannot be opened: {error.strerror}.", "Correct demo_path.") from error
    if head.getvalue().startswith(LFS_POINTER):
        raise Failure("demo_invalid", f"{path.name} is a Git LFS pointer, not the recording.", "Run `git lfs pull`.")
    broken = Failure("demo_invalid", f"{path.name} is cut short, or is not a demonstration.", _RECORD_AGAIN)
    try:
        meta = parse_length_prefixed(_message("Meta"), head)
        head.seek(_BRAIN_OFFSET)
        brain = parse_length_prefixed(_message("Brain"), head)
        step = parse_length_prefixed(_message("Step"), head)
    except (DecodeError, ValueError, OverflowError) as error:
        raise broken from error
    if meta is None or brain is None or meta.api_version not in (0, 1):
        raise broken
    if step is None or not step.agent.observations:
        raise Failure("demo_invalid", f"{path.name} holds no recorded observations.", _RECORD_AGAIN)

    continuous, branches = brain.actions.continuous, tuple(brain.actions.branches)
    if not continuous and not branches:
        sizes = tuple(brain.old_sizes)
        continuous, branches = (sum(sizes[:1]), ()) if brain.old_is_continuous else (0, sizes)
    shapes = tuple(tuple(observation.shape) for observation in step.agent.observations)
    return Demonstration(brain.name.partition("?team=")[0], shapes, continuous, branches)


@cache
def _message(name: str) -> Any:
    return message_classes(_MESSAGES, "proto3")[name]
