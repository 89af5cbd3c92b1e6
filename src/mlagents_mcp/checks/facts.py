"""What is known about a run, for the rules to judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mlagents_mcp.metrics.series import Curves
from mlagents_mcp.trainer.console import Console


@dataclass(frozen=True)
class BehaviorFacts:
    name: str
    curves: Curves
    settings: dict[str, Any]
    curricula: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    warm_started: bool = False


@dataclass(frozen=True)
class LiveFacts:
    """A live run's clocks, all on the trainer's machine. Durations leave out the time that it slept."""

    now: float
    started_at: float
    connected_at: float | None = None
    sleeps: Sequence[tuple[float, float]] = ()
    editor: bool = False
    supervised: bool = True
    workers_lost: int = 0
    players_busy_at: float | None = None
    patience: float = 600.0
    editor_open: bool = False
    memory_free_share: float = 1.0
    disk_free: int | None = None

    def awake(self, start: float, end: float | None = None) -> float:
        end = self.now if end is None else end
        return end - start - sum(max(0.0, min(end, woke) - max(start, slept)) for slept, woke in self.sleeps)


@dataclass(frozen=True)
class RunFacts:
    console: Console = field(default_factory=Console)
    behaviors: Sequence[BehaviorFacts] = ()
    liveness: LiveFacts | None = None  # None once the run has ended
    failed: bool = False
    editor: bool = False
    has_checkpoint: bool = False
    return_code: int | None = None
    player_tail: Sequence[str] = ()
