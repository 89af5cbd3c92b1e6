"""What is to be played, and over how many launches of the game."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mlagents_mcp.evaluation.episodes import Episode
from mlagents_mcp.game.recorder import Recorder
from mlagents_mcp.metrics.recording import Recording

LAUNCHES = 10
_SEED_STRIDE = 1_000_003  # so that evaluations with nearby seeds share no launch


@dataclass
class Listener:
    """Asks for a match to be recorded, and decides when it is over. Such a match has one launch and one side."""

    # Is given the recorder, the seconds so far, and whether all the episodes that were asked for have ended.
    is_over: Callable[[Recorder, float, bool], bool]
    recording: Recording = field(default_factory=Recording)
    favours_short_episodes: bool = False  # it was over before every agent had ended one


@dataclass(frozen=True)
class Match:
    """Some episodes that one entrant is to play, alone or against another."""

    entrant: int
    opponent: int | None
    episodes: int
    listener: Listener | None = None


@dataclass(frozen=True)
class Schedule:
    """How matches are spread out, so that the luck of one launch or round cannot decide."""

    seed: int
    launches: int = LAUNCHES
    rounds: int = 1  # in each launch, at least

    def seeds(self, at_most: int) -> list[int]:
        return [(self.seed + _SEED_STRIDE * number) % 2**31 for number in range(max(1, min(self.launches, at_most)))]


# Plays all the matches in the same launches, and returns the episodes of each.
Play = Callable[[Sequence[Match], Schedule], list[list[Episode]]]


def share_of(total: int, parts: int, number: int) -> int:
    return (total + parts - 1 - number) // parts
