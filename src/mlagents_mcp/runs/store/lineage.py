"""Which of the checkpoints in a behavior's folder belong to the training that was done last.

`mlagents-learn --force` leaves the earlier run's checkpoints in place, and so does a rewind to an earlier checkpoint.
Only the content of files tells them apart here: steps, hashes, and the times inside the trainer's event files and
status file. A copy of the folder therefore gets the same answer, whatever its file times are.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from mlagents_mcp.metrics.series import Curves, Launch
from mlagents_mcp.trainer.results import SavedBehavior

OurLaunches = Literal["all", "last", "unknown"]  # which of a run's launches we are sure to have made


class Lineage(NamedTuple):
    """The steps of the checkpoints that are not simply the run's own."""

    stale: set[int]  # from an earlier run with the same id, or from a branch that a rewind left behind
    doubtful: set[int]  # they may be either, so they are never deleted as spare
    likely: Collection[int] = ()  # the only doubtful ones that can be the best: the run's own, unless files are missing


def launch_at(launches: Sequence[Launch], written_at: float) -> int:
    """Returns the index of the launch that was running at a time, or -1 if the time is before all of them."""
    began = [(one.started, index) for index, one in enumerate(launches) if one.started <= written_at]
    return max(began)[1] if began else -1


def saved_at_exit(curves: Curves, saved: SavedBehavior) -> bool:
    """Whether the status file is from the last launch. The trainer writes it only when it exits in order."""
    if not (saved.times and curves.launches):
        return bool(saved.times)
    step, last = saved.final_step if saved.final_step is not None else max(saved.times), curves.launches[-1]
    in_step = last.last_step is None or step + (last.summary_freq or 1) > last.last_step
    return in_step and launch_at(curves.launches, saved.times[step]) == len(curves.launches) - 1


def _is_trained_over(launches: Sequence[Launch], step: int, written_at: float) -> bool:
    """Whether a later launch than the one that wrote a checkpoint started from before its step."""
    writer = launch_at(launches, written_at)
    if writer < 0 and launches and (launches[0].first_step or 0) <= (launches[0].summary_freq or 0):
        return True  # the first event file begins from nothing, as it does after --force
    return any(one.first_step is not None and one.first_step <= step for one in launches[writer + 1 :])


def _reach(curves: Curves) -> float:
    """Returns the highest step that training can have reached without writing one more summary."""
    usual = max((one.summary_freq or 0 for one in curves.launches), default=0)
    reach = curves.last_step
    for launch in reversed(curves.launches):
        reach += (launch.summary_freq or usual) + (launch.setting("time_horizon") or 0)
        if launch.first_step is not None:
            break
    return reach if usual and not curves.problems else math.inf


def _has_checkpointed(launch: Launch) -> bool:
    """Whether a launch went on for long enough that it must have rewritten checkpoint.pt."""
    interval = launch.setting("checkpoint_interval")
    return interval is not None and (launch.last_step or 0) - (launch.first_step or 0) >= interval


def _is_before_first_checkpoint(launch: Launch) -> bool:
    interval, freq = launch.setting("checkpoint_interval"), launch.summary_freq
    return bool(interval and freq and (launch.last_step or 0) + freq <= interval)


def _is_before_first_interval(curves: Curves, step: int) -> bool:
    """Whether only an exit can have saved this step. The status file does not list it if the export then failed."""
    interval, horizon = (
        (curves.launches[0].setting(name) or 0 for name in ("checkpoint_interval", "time_horizon"))
        if curves.launches
        else (0, 0)
    )
    return curves.last_step <= step < interval - horizon


def _killed_spans(curves: Curves, saved: SavedBehavior) -> Iterator[range]:
    """Yields the steps of each launch that is known to have been killed, and whose checkpoints nothing lists."""
    writers = {launch_at(curves.launches, time) for time in saved.times.values()}
    for index, (one, following) in enumerate(pairwise(curves.launches)):
        # From a full list, keep_checkpoints may have dropped the entries of a launch that exited in order.
        list_is_full = len(saved.times) >= (one.setting("keep_checkpoints") or 1) - 1
        if index not in writers and one.last_step and (following.replaced or not list_is_full):
            yield range((one.first_step or 0) - (one.summary_freq or 0), one.last_step + 1)


def _newest_possible(curves: Curves, head: int) -> float:
    """Returns the highest step that a killed launch can have saved. That is `head`, unless a user has rewound it."""
    interval, freq = curves.launches[-1].setting("checkpoint_interval"), curves.launches[-1].summary_freq
    if not (interval and freq):
        return math.inf
    last_due = (curves.last_step + freq - 1) // interval * interval
    return head if head > last_due - interval / 2 else last_due


def lineage_of(
    steps: Collection[int],
    head: int,
    curves: Curves,
    saved: SavedBehavior,
    times: Mapping[int, float],
    head_is_final: bool,
    pruned: Collection[int],
    ours: OurLaunches,
) -> Lineage:
    """Sorts the checkpoints of a run in which someone may have launched the trainer by hand.

    `head` is the step in checkpoint.pt, or 0. `times` has the checkpoints whose time of writing is known.
    `head_is_final` says that the final model is a copy of that checkpoint's. `pruned` has the steps that we deleted.
    """
    launches, reach, final = curves.launches, _reach(curves), saved.final_step
    exited = saved_at_exit(curves, saved)
    is_unlisted_exit = head not in saved.times and (head_is_final or _is_before_first_interval(curves, head))
    if len(launches) == 1 and _is_before_first_checkpoint(launches[0]) and not exited and not is_unlisted_exit:
        return Lineage(set(steps), set())  # it was forced, and killed before it had saved anything
    stale = {step for step in steps if step in times and _is_trained_over(launches, step, times[step])}
    stale |= {step for step in steps if final and step > final and (exited or step in saved.times)}
    # A launch that was killed may have written a new checkpoint under the name of an old one.
    if head <= reach and not exited and not (head == final and head_is_final):
        stale.discard(head)
    unknown = {step for step in steps if step not in times and step not in stale}
    if exited and len(launches) == 1:
        return Lineage(stale | unknown, set())  # that launch listed every checkpoint that it wrote and kept
    if launches and _has_checkpointed(launches[-1]):
        reach = max(reach, head)  # a power cut, or a copy of a live run, may lack the last summaries
    stale |= {step for step in unknown if step > reach}
    if head and launches and head not in stale and not exited:
        stale |= {step for step in unknown if step > _newest_possible(curves, 0 if head in times else head)} - {head}
        first = launches[-1].first_step if ours == "unknown" else None  # we never resume from a rewound checkpoint
        if first and head < first <= head + (launches[-1].summary_freq or 0):
            stale |= {step for step in steps if step > head and step in times}  # the last launch went on from head
    # Only a launch that was killed can explain a checkpoint that the status file does not list.
    accounted_for = max((step for step in saved.times if step not in stale), default=0)
    rewound_to = min((one.first_step or 0 for one in launches if one.replaced), default=math.inf)
    written = {*steps, *saved.times, *pruned}  # deleting a checkpoint must not lift the doubt about its neighbours
    crowded = _crowded(written, launches[-1].setting("checkpoint_interval") or 0) if launches else set()
    unknown -= stale | {head}
    likely = _sole_saves(written, launches[-1]) if launches and not exited else set()
    if stale:  # another run has been here, and there may be more of it than anything lists
        return Lineage(stale, unknown, likely)
    killed = list(_killed_spans(curves, saved))
    explained = {
        step for step in unknown if step < rewound_to and (step > accounted_for or any(step in one for one in killed))
    }
    return Lineage(stale, unknown - (explained - crowded - _beyond_keeping(written, launches)), likely)


def _sole_saves(steps: Collection[int], launch: Launch) -> set[int]:
    """Returns the steps that are alone in an interval in which a killed launch must have left a checkpoint."""
    interval, keep = launch.setting("checkpoint_interval"), launch.setting("keep_checkpoints")
    if not (interval and keep and launch.first_step and launch.last_step and launch.summary_freq):
        return set()
    due = {step: (step // interval + 1) * interval for step in steps}
    sharing = Counter(due.values())
    # If it was killed as it exited, the save at the exit has taken one of the places.
    kept_since = max(launch.first_step, launch.last_step + launch.summary_freq - (keep - 1) * interval)
    return {step for step in steps if sharing[due[step]] == 1 and kept_since <= due[step] < launch.last_step}


def _beyond_keeping(steps: Collection[int], launches: Sequence[Launch]) -> set[int]:
    """Returns the steps that a launch would have deleted, had it written them, because of keep_checkpoints."""
    found: set[int] = set()
    for one in launches:
        if (keep := one.setting("keep_checkpoints")) and one.first_step and one.last_step and one.summary_freq:
            span = range(one.first_step - one.summary_freq + 1, one.last_step + one.summary_freq)
            found.update(sorted(step for step in steps if step in span)[:-keep])
    return found


def _crowded(steps: Collection[int], interval: int) -> set[int]:
    """Returns the steps that lie too close to another for one launch to have saved both at its interval."""
    return {step for pair in pairwise(sorted(steps)) if pair[1] - pair[0] < interval / 2 for step in pair}


def lineage_of_our_run(steps: Collection[int], head: int, curves: Curves) -> Lineage:
    """Our own launches leave nothing stale behind, so only a checkpoint that was copied in can be a stranger."""
    return Lineage({step for step in steps if step > max(head, _reach(curves))}, set())
