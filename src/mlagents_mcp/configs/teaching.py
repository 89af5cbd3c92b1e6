"""Adding help with a rare reward to the behaviors of a new config: a curriculum, and demonstrations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from mlagents_mcp.base.arguments import Text
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.checks.game import Spaces, check_demonstrations
from mlagents_mcp.configs.calibration import Behavior
from mlagents_mcp.configs.curriculum import Curriculum, Rewards, Span
from mlagents_mcp.project.settings import Project
from mlagents_mcp.unity.demonstration import demo_files, read_demonstration
from mlagents_mcp.unity.project import find_unity_root

DemonstrationsArgument = Annotated[
    Text | None, Field(min_length=1, description="A .demo file, or a folder of them, to imitate at first.")
]


class Teaching(NamedTuple):
    """What was asked for. It is `behavior` that passes the lessons, or else the first one."""

    curriculum: Mapping[str, Span] | None = None
    demonstrations: str | None = None
    behavior: str | None = None

    @property
    def easiest(self) -> dict[str, float]:
        return {name: span["from"] for name, span in (self.curriculum or {}).items()}

    @property
    def real(self) -> dict[str, float]:
        return {name: span["to"] for name, span in (self.curriculum or {}).items()}


def with_curriculum(
    behaviors: Sequence[Behavior], teaching: Teaching, rewards: Mapping[str, Rewards | None]
) -> list[Behavior]:
    """The trainer ends a lesson by an agent's own reward, which says little of a team or against an equal opponent."""
    if not teaching.curriculum:
        return list(behaviors)
    pupil = next((behavior for behavior in behaviors if behavior.name == teaching.behavior), behaviors[0])
    spans = {name: (span["from"], span["to"]) for name, span in teaching.curriculum.items()}
    curriculum = Curriculum(spans, None if pupil.groups or pupil.self_play else rewards.get(pupil.name))
    return [replace(behavior, curriculum=curriculum) if behavior is pupil else behavior for behavior in behaviors]


def with_demonstrations(
    project: Project, behaviors: Sequence[Behavior], given: str | None, spaces: Mapping[str, set[Spaces]]
) -> list[Behavior]:
    """Gives them to each behavior that they fit, and refuses those that fit none. `spaces` are as Unity records."""
    if not given:
        return list(behaviors)
    path = project.path(given if project.path(given).exists() else given.replace("\\", "/"))
    if not path.exists() and (unity_root := find_unity_root(project.root)):
        path = next(filter(Path.exists, [unity_root / given.replace("\\", "/")]), path)
    written = project.shorten(path)
    misfits = {}
    for behavior in behaviors:
        config = {"behaviors": {behavior.name: {"behavioral_cloning": {"demo_path": written}}}}
        misfits[behavior.name] = next(check_demonstrations(project.root, config, spaces, certain=True), None)
    if all(misfits.values()):
        found = next(filter(None, misfits.values()))
        raise Failure(found.code, found.message, found.fix, findings=[found])
    fitting = [name for name, misfit in misfits.items() if not misfit]
    recorded_for = read_demonstration(demo_files(path)[0]).behavior_name
    fitting = [recorded_for] if recorded_for in fitting else fitting
    return [replace(behavior, demonstrations=written if behavior.name in fitting else None) for behavior in behaviors]
