"""The order in which a behavior's event files were written, even if the clock was set back between two launches."""

import math
from collections.abc import Sequence

from mlagents_mcp.metrics.series import Launch


def in_training_order(names: Sequence[str], launches: Sequence[Launch]) -> list[str]:
    """Keeps the order of `names`, except that a resume comes after the launch whose steps it continues."""
    first = {launch.file: launch for launch in reversed(launches)}
    begins = {name: (one.first_step or 0) - (one.summary_freq or math.inf) for name, one in first.items()}
    ends = {one.file: (one.last_step or 0) + (one.summary_freq or 0) for one in launches}
    waiting, ordered, reached = list(names), [], 0

    def must_wait(name: str) -> bool:
        begin = begins.get(name, 0)
        return begin > reached and any(begins.get(other, begin) < begin <= ends[other] for other in waiting)

    while waiting:
        name = next(name for name in waiting if not must_wait(name))
        waiting.remove(name)
        ordered.append(name)
        reached = max(reached, ends.get(name, 0))
    return ordered
