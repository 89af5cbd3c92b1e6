"""The recordings that are checked together, and what each episode's end says."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mlagents_mcp.metrics.recording import Recording, Trace

LastReward = Literal["bonus", "penalty", "usual"]

_FEWEST_AT_LIMIT = 3
_MOST_COMPARED = 2000


def last_reward(trace: Trace) -> LastReward:
    """Whether the last step's reward stands out from those before it."""
    last = trace.values[-1]
    before = trace.values[-_MOST_COMPARED:-1]
    usual = np.median(before) if len(before) else 0.0
    noise = max(abs(before[-1] - usual), np.quantile(abs(before - usual), 0.75)) if len(before) else 0.0
    if abs(last - usual) <= 2 * noise + 0.01 * abs(usual):
        return "usual"
    return "bonus" if last > max(0, 2 * usual) else "penalty" if last < min(0, usual) else "usual"


def steps_before_last(traces: Sequence[Trace]) -> Any:
    return np.concatenate([np.zeros(0), *(trace.values[:-1] for trace in traces)])


def is_more_than_chance(hits: int, tries: int, rate: float) -> bool:
    """Whether something happens at an episode's end far more often than at other steps, where it has that rate."""
    return hits >= 2 and hits > 3 * rate * tries + 1


@dataclass(frozen=True)
class Plays:
    """One behavior's recordings. Before training there is no model."""

    random: Recording
    idle: Recording = field(default_factory=Recording)
    model: Recording | None = None

    @property
    def subject(self) -> Recording:
        return self.model or self.random

    @property
    def recordings(self) -> list[Recording]:
        return [self.random, self.idle, *([self.model] if self.model else [])]

    @cached_property
    def ended(self) -> list[Trace]:
        return [trace for recording in self.recordings for trace in recording.ended]

    @cached_property
    def _limit(self) -> float:
        """Many scripts keep their own clock and call EndEpisode(), which the protocol does not call a time-out."""
        lengths = Counter(map(len, self.ended))
        longest = max(lengths, default=0)
        return longest - 1 if lengths[longest] + lengths[longest - 1] >= _FEWEST_AT_LIMIT else np.inf

    def has_lasted(self, trace: Trace) -> bool:
        return trace.timed_out or len(trace) >= self._limit

    def lasting(self, recording: Recording) -> list[Trace]:
        return list(filter(self.has_lasted, recording.ended))

    @cached_property
    def early(self) -> dict[LastReward, list[Trace]]:
        """The episodes that ended before the time was up. A pick-up in the last step by chance is no bonus."""
        found: dict[LastReward, list[Trace]] = {"bonus": [], "penalty": [], "usual": []}
        for recording in self.recordings:
            early = [(last_reward(trace), trace) for trace in recording.ended if not self.has_lasted(trace)]
            bonuses = [trace.values[-1] for kind, trace in early if kind == "bonus"]
            others = steps_before_last(recording.ended)
            rate = float(np.mean(others >= np.median(bonuses))) if bonuses and len(others) else 0.0
            is_chance = rate > 0 and not is_more_than_chance(len(bonuses), len(early), rate)
            for kind, trace in early:
                found["usual" if is_chance and kind == "bonus" else kind].append(trace)
        return found

    def telling(self, traces: Sequence[Trace]) -> list[Trace]:
        """Those whose reward is not what most get. When a reward comes tells something too, since it is discounted."""
        if not traces:
            return []
        usual = np.median([trace.total for trace in traces])
        steps = steps_before_last(traces)
        # Episodes that last equally long may still differ by a decision.
        slack = 1e-5 * abs(usual) + (2 * abs(np.median(steps)) if len(steps) else 0.0)
        return [
            trace
            for trace in traces
            if abs(trace.total - usual) > slack or (trace.values[-1] and not self.has_lasted(trace))
        ]
