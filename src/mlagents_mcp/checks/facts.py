"""What is known about a run, for the checks to judge."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlagents_mcp.metrics.series import Curves
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.console import Console


@dataclass(frozen=True, eq=False)
class BehaviorFacts:
    """One behavior's curves and settings."""

    name: str
    curves: Curves
    settings: dict[str, Any]
    curricula: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    warm_started: bool = False
    best_step: Callable[[], int | None] | None = None  # of its checkpoints; a call, because it reads their files

    def passes_by_reward(self, lesson: dict[str, Any]) -> bool:
        """Whether this behavior's reward ends a lesson. One may also end with time, or on another's reward."""
        criteria = lesson.get("completion_criteria") or {}
        return bool(criteria.get("behavior") == self.name and criteria.get("measure", "reward") == "reward")


@dataclass(frozen=True)
class LiveFacts:
    """The times and measurements of a live run, all taken on the trainer's machine."""

    now: float
    started_at: float
    connected_at: float | None = None
    sleeps: Sequence[tuple[float, float]] = ()
    editor: bool = False
    relayed: bool = False  # the relay notices an Editor that is paused, so a stall is the trainer's
    supervised: bool = True
    workers_lost: int = 0
    players_busy_at: float | None = None
    patience: float = 600.0  # seconds of silence before a stall is an error
    editor_open: Callable[[], bool] = lambda: False  # a call, because it looks at every process
    memory_free_share: float = 1.0
    disk_free: int | None = None

    def awake(self, start: float, end: float | None = None) -> float:
        """The seconds from `start` to `end`, less the time that the machine slept."""
        end = self.now if end is None else end
        return end - start - sum(max(0.0, min(end, woke) - max(start, slept)) for slept, woke in self.sleeps)


@dataclass(frozen=True)
class GameFacts:
    """The game's log and surroundings, which are gathered only when it is missing or has failed."""

    log: Sequence[str] = ()  # the start and the end of the newest Player log, or the end of the Editor's
    program: Path | None = None
    players: int = 1
    no_graphics: bool = False
    has_display: bool = True
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class RunFacts:
    """Everything that a check of a run may look at."""

    console: Console = field(default_factory=Console)
    behaviors: Sequence[BehaviorFacts] = ()
    liveness: LiveFacts | None = None  # None once the run has ended
    failed: bool = False
    editor: bool = False
    has_checkpoint: bool = False
    return_code: int | None = None
    game: GameFacts = field(default_factory=GameFacts)
    player_logs: Sequence[Path] = ()
    thorough: bool = False  # whether the logs are read at length, and not just their ends
    resume_undone: bool = False
    awaited_metrics: Sequence[str] = ()  # those that stop_when and the goal name
    config: dict[Any, Any] = field(default_factory=dict)
    settings: GameSettings | None = None  # of a launch of ours
    failure_by_hand: str | None = None  # how a run that was started by hand failed
