"""A run's self-play opponents. The plugin keeps them while it trains, and a launch adds to them before that."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mlagents_mcp.host.files import copy_atomically
from mlagents_mcp.project.records import Record, Stored, load_if_sound
from mlagents_mcp.runs.store.files import RunFiles


class Member(Stored):
    """An opponent, with the learner's results against it."""

    file: str
    step: int | None = None  # None for a model from outside the run
    model: str | None = None
    is_fixed: bool = False  # it is never dropped, and measures progress
    network: dict[str, Any] | None = None
    games: int = 0
    recent_games: float = 0.0
    recent_wins: float = 0.0


class League(Record):
    """One behavior's opponents, oldest first."""

    members: list[Member] = []
    met_by: str | None = None  # the behavior that the results are of, once it has played any


class Joining(NamedTuple):
    """An opponent that a launch adds, and the file that has its weights."""

    behavior: str
    weights: Path
    member: Member


def league_of(files: RunFiles, behavior: str) -> League:
    return load_if_sound(League, files.league(behavior) / "league.json") or League()


def opponents_of(files: RunFiles, behavior: str) -> Iterator[tuple[str, Member]]:
    """Yields each with its own behavior, which is another one if the teams have different behaviors."""
    for name in files.behaviors():
        league = league_of(files, name)
        if (league.met_by or name) == behavior:
            for member in sorted(league.members, key=lambda member: (member.step is not None, member.step or 0)):
                yield name, member


def inherited(parent: RunFiles, its_behavior: str, behavior: str) -> Iterable[Joining]:
    """The pool of the run that a warm start goes on from. The new run's own start takes the place of its first."""
    for member in league_of(parent, its_behavior).members:
        is_own = member.model is None
        label = f"{parent.path.name} at step {member.step or 0:,}" if is_own else member.model
        fresh = {"games": 0, "recent_games": 0.0, "recent_wins": 0.0, "is_fixed": member.is_fixed and not is_own}
        weights = parent.league(its_behavior) / Path(member.file).name
        yield Joining(behavior, weights, member.model_copy(update={"step": None, "model": label, **fresh}))


def add_members(files: RunFiles, joining: Iterable[Joining]) -> None:
    for behavior, weights, member in joining:
        league = league_of(files, behavior)
        if all(member.file != other.file for other in league.members):
            with suppress(FileNotFoundError):  # a run that is training has dropped it
                copy_atomically(weights, files.league(behavior) / weights.with_name(member.file).name)
                league.members.append(member)
                league.save(files.league(behavior) / "league.json")
