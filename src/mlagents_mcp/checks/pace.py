"""Findings about a live run that waits, stalls or slows down."""

from bisect import bisect_left
from collections.abc import Iterator
from statistics import median

from mlagents_mcp.base.findings import Finding, Severity
from mlagents_mcp.checks.causes.fixes import NEVER_CONNECTED_FIX, NO_DECISIONS_FIX
from mlagents_mcp.checks.facts import BehaviorFacts, LiveFacts, RunFacts

_WARNING_SECONDS = 30.0
_CONNECT_SECONDS = (60.0, 120.0)  # the trainer itself waits a minute for a player
_USUAL_GAPS = 4
_LONGEST_GAPS = 10
_GAPS_KEPT = 1000
_SLOWDOWN = 5.0
_NOTICEABLE_GAP_SECONDS = 5.0
_POLICY_LOSS = "Losses/Policy Loss"


def check_pace(facts: RunFacts) -> Iterator[Finding]:
    live, console = facts.liveness, facts.console
    if live is None or console.listening or console.ending or console.thread_died:
        return
    current = [one for one in facts.behaviors if one.curves.last_time >= live.started_at]
    if current:
        yield from list(_stalled(current, live)) or _slowed(current, live)
    elif live.connected_at is None:
        yield from _never_connected(live)
    elif not console.brains:
        yield from _no_decisions(live, live.awake(live.connected_at))
    else:
        yield from _stuck_before_first_summary(live, live.awake(live.connected_at))


def _severity(live: LiveFacts, quiet: float, longest_gap: float = 0.0) -> Severity:
    # Without a supervisor nothing tells a stall from a night that the machine slept through.
    may_be_paused = live.editor and not live.relayed
    certain = quiet > max(live.patience, _LONGEST_GAPS * longest_gap) and live.supervised and not may_be_paused
    return "error" if certain else "warning"


def _never_connected(live: LiveFacts) -> Iterator[Finding]:
    waited = live.awake(live.started_at)
    usual = min(max(_LONGEST_GAPS * live.patience / 2, _CONNECT_SECONDS[0]), _CONNECT_SECONDS[1])
    if live.supervised and not live.editor and waited > usual:
        evidence = f"The trainer started {waited:.0f} s ago."
        severity = _severity(live, waited, live.patience / 2)
        yield Finding("never_connected", severity, "No player has connected yet.", evidence, NEVER_CONNECTED_FIX)


def _no_decisions(live: LiveFacts, quiet: float) -> Iterator[Finding]:
    if quiet > _WARNING_SECONDS:
        message = "The player connected, but no agent asks for a decision."
        yield Finding(
            "no_decisions", _severity(live, quiet), message, f"Connected {quiet:.0f} s ago.", NO_DECISIONS_FIX
        )


def _stuck_before_first_summary(live: LiveFacts, quiet: float) -> Iterator[Finding]:
    """A first summary may take any time, so the clock alone proves nothing."""
    idle = live.awake(live.players_busy_at) if live.players_busy_at else 0.0
    if live.workers_lost and quiet > min(_WARNING_SECONDS, live.patience):
        yield _stall(live, _severity(live, quiet), f"No summary in the {quiet:.0f} s since connecting.")
    elif idle > live.patience:
        severity = _severity(live, idle, live.patience / 2)  # it may be a long first update
        yield _stall(live, severity, f"No summary yet, and the players have done no work for {idle:.0f} s.")


def _gaps(behavior: BehaviorFacts, live: LiveFacts, since_step: int = 0) -> list[float]:
    """The seconds that each recent summary took. The first of a launch is counted from the launch's start."""
    summaries = behavior.curves.summaries
    first = max(len(summaries) - _GAPS_KEPT, bisect_left(summaries.steps, since_step))
    starts = [launch.started for launch in behavior.curves.launches]
    previous = summaries.times[first - 1] if first else min(starts, default=live.started_at)
    gaps = []
    for time in summaries.times[first:]:
        while starts and starts[0] <= time:
            previous = max(previous, starts.pop(0))
        gaps.append(live.awake(previous, time) if live.sleeps else time - previous)
        previous = time
    return gaps


def _stalled(behaviors: list[BehaviorFacts], live: LiveFacts) -> Iterator[Finding]:
    quiet = live.awake(max(live.connected_at or 0.0, *(one.curves.last_time for one in behaviors)))
    if quiet <= min(_WARNING_SECONDS, live.patience):
        return
    gaps = min((_gaps(behavior, live) for behavior in behaviors), key=median)
    usual, longest = median(gaps), max(gaps)
    # With several summaries to a policy update, the longest recent gap is the one that holds an update.
    threshold = max(_USUAL_GAPS * usual, 1.5 * max(gaps[-50:]))
    if any(map(_first_update_is_due, behaviors)) and not live.workers_lost:
        threshold, longest = max(threshold, live.patience), max(longest, live.patience / 2)
    if quiet > threshold:
        evidence = f"No summary for {quiet:.0f} s; they usually come every {usual:.1f} s."
        yield _stall(live, _severity(live, quiet, longest), evidence)


def _first_update_is_due(behavior: BehaviorFacts) -> bool:
    """How long an update takes is unknown until one has been seen."""
    curves, settings = behavior.curves, behavior.settings
    if _POLICY_LOSS in curves.scalars:
        return False
    parameters = settings["hyperparameters"]
    needed = parameters.get("buffer_init_steps" if settings["trainer_type"] == "sac" else "buffer_size", 0)
    return bool(curves.last_step + settings["summary_freq"] >= needed)


def _suspects(live: LiveFacts) -> str:
    """Sentences about what else on the machine may be slowing the run."""
    suspects = [f" {live.workers_lost} of the trainer's worker processes died."] if live.workers_lost else []
    if not live.editor and live.editor_open():
        suspects.append(" A Unity Editor is running, and can starve the players while it imports or builds.")
    if live.memory_free_share < 0.1:
        suspects.append(f" Only {live.memory_free_share:.0%} of memory is free.")
    return "".join(suspects)


def _stall(live: LiveFacts, severity: Severity, evidence: str) -> Finding:
    fix = (
        "Check that the Editor is not paused, and turn on Player Settings > Run In Background."
        if live.editor
        else "stop_training still saves the model. Close what competes for the machine, read "
        "get_training_logs(source='player'), then resume_training; max_resumes does that by itself. A build with a "
        "window also needs Player Settings > Run In Background, or it stops whenever it loses focus."
    )
    return Finding("stalled", severity, "The trainer is alive but no steps advance.", evidence + _suspects(live), fix)


def _slowed(behaviors: list[BehaviorFacts], live: LiveFacts) -> Iterator[Finding]:
    behavior = max(behaviors, key=lambda one: one.curves.last_time)
    losses = behavior.curves.scalars.get(_POLICY_LOSS)
    steps = behavior.curves.summaries.steps
    # Before its first update a run is much faster than it will ever be again.
    gaps = _gaps(behavior, live, losses.steps[0]) if losses else []
    if len(gaps) < 8:
        return
    count = len(gaps)
    sizes = [max(1, b - a) for a, b in zip([0, *steps[-count - 1 : -1]][-count:], steps[-count:], strict=True)]
    costs = [gap / size for gap, size in zip(gaps, sizes, strict=True)]
    usual, recent = median(costs[:-3]), min(costs[-3:])
    if recent > _SLOWDOWN * usual > 0 and min(gaps[-3:]) > _NOTICEABLE_GAP_SECONDS:
        yield Finding(
            "slowed",
            "warning",
            "Training has become much slower than it was.",
            f"{1 / recent:,.1f} steps a second, down from {1 / usual:,.0f}.{_suspects(live)}",
            "Close what competes for the machine. If get_telemetry shows a player's memory growing, the game leaks "
            "objects between episodes; stop_training and resume_training give it a fresh start.",
        )
