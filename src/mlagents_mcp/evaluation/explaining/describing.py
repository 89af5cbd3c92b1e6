"""The figures of an explanation."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from mlagents_mcp.checks.play.observations import SeenSensor
from mlagents_mcp.checks.play.plays import last_reward
from mlagents_mcp.evaluation import measures
from mlagents_mcp.evaluation.episodes import NEVER_SENT, Episode
from mlagents_mcp.evaluation.explaining.playing import Played, Recorded
from mlagents_mcp.evaluation.measures import Measure
from mlagents_mcp.metrics.recording import ActionUse, Trace

PART_PREFIX = "Reward/"

_MOST_SIZES = 6
_LEAST_SHARE = 0.03
_MOST_LISTED = 12
_MOST_EVENTS = 5


def short(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")


def _share(value: float) -> float:
    return round(float(value), 3)


def endings(traces: Sequence[Trace]) -> dict[str, float]:
    timed_out = _share(fmean(trace.timed_out for trace in traces))
    return {"ended": _share(1 - timed_out), "timed_out": timed_out}


def by_ending(traces: Sequence[Trace]) -> dict[str, list[Trace]]:
    """Groups episodes as `timed_out`, or by their last reward. The largest group comes first."""
    groups = defaultdict(list)
    for trace in traces:
        groups["timed_out" if trace.timed_out else last_reward(trace)].append(trace)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _sizes(traces: Sequence[Trace]) -> list[dict[str, Any]]:
    """A share is of all that was gained and lost, so that gains and costs do not cancel out."""
    rewards = np.concatenate([trace.values for trace in traces])
    rewards = rewards[rewards != 0]
    if not len(rewards):
        return []
    units = 10.0 ** (np.floor(np.log10(abs(rewards) * 1.00001)) - 3)
    sizes, which, counts = np.unique((np.rint(rewards / units) * units).astype(np.float32), False, True, True)
    shares = abs(sizes) * counts / abs(rewards).sum()
    recurs = (counts >= 2) & (shares >= _LEAST_SHARE)
    listed = [index for index in np.argsort(-shares)[:_MOST_SIZES] if recurs[index]]
    rest = rewards[~np.isin(which, listed)]
    groups: list[tuple[float | str, Any]] = [(short(sizes[index]), rewards[which == index]) for index in listed]
    groups += [
        (name, own) for name, own in (("varying gains", rest[rest > 0]), ("varying costs", rest[rest < 0])) if len(own)
    ]
    rows: list[dict[str, Any]] = [
        {
            "size": size,
            "times": short(len(own) / len(traces), 3),
            "sum": short(own.sum() / len(traces)),
            "share": _share(abs(own.sum()) / abs(rewards).sum()),
        }
        for size, own in groups
    ]
    return sorted(rows, key=lambda row: -row["share"])


def _fifths(trace: Trace) -> Any:
    """The sum of each fifth of an episode, without its last step."""
    before = trace.values[:-1]
    return np.bincount(5 * np.arange(len(before)) // max(1, len(before)), before, 5)


def reward(played: Played) -> dict[str, Any]:
    traces = played.traces
    totals = [trace.total for trace in traces]
    found = {
        "mean": short(fmean(totals)),
        "range": [short(min(totals)), short(max(totals))],
        "by_fifth": [short(value, 3) for value in np.mean([_fifths(trace) for trace in traces], axis=0)],
        "last_step": short(fmean(trace.values[-1] for trace in traces)),
        "sizes": _sizes(traces),
        "by_ending": [
            {
                "ending": name,
                "share": _share(len(own) / len(traces)),
                "length": round(fmean(map(len, own)), 1),
                "last_step": short(fmean(trace.values[-1] for trace in own), 3),
                "reward": short(fmean(trace.total for trace in own)),
            }
            for name, own in by_ending(traces).items()
        ],
    }
    parts = {
        key.removeprefix(PART_PREFIX): short(fmean(e.stats.get(key, NEVER_SENT).total for e in played.episodes))
        for key in measures.stat_keys(played.episodes)
        if key.startswith(PART_PREFIX)
    }
    return found | ({"parts": dict(sorted(parts.items(), key=lambda part: -abs(part[1])))} if parts else {})


def action(use: ActionUse) -> dict[str, Any]:
    if use.is_continuous:
        values = {"mean": round(use.mean, 2), "size": round(use.size, 2), "at_limit": round(use.at_limit, 2)}
        return {"action": use.name, **values, "flips": round(use.flips, 2)}
    return {
        "action": use.name,
        "choices": [round(float(share), 2) for share in use.shares],
        "flips": round(use.flips, 2),
    }


def _indices(which: Any) -> str:
    """As in `0-3, 7`."""
    indices = np.flatnonzero(which)
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    listed = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:_MOST_LISTED]]
    return ", ".join(listed) + (f", ... ({len(indices)} in all)" if len(runs) > _MOST_LISTED else "")


def observation(sensor: SeenSensor, is_ignored: Any) -> dict[str, Any]:
    values = sensor.values
    found: dict[str, Any] = {"sensor": values.name, "shape": list(values.shape)}
    found["range"] = [short(values.low.min(), 3), short(values.high.max(), 3)]
    kinds = {
        "constant": sensor.is_constant,
        "badly_scaled": sensor.is_large | sensor.is_tiny,
        "ignored": is_ignored & ~sensor.is_constant,
    }
    for kind, which in kinds.items():
        if which.any() and (which | sensor.is_constant).all() and (kind != "constant" or which.all()):
            found[kind] = "all"
        elif which.any() and not values.is_image:
            found[kind] = _indices(which)
    return found


def mean_of(measure: Measure, episodes: Sequence[Episode]) -> float | None:
    found = measure.estimate(episodes)
    return short(found.mean) if found else None


def correlation(measure: Measure, earned: Measure, episodes: Sequence[Episode]) -> tuple[float, int] | None:
    """Of a statistic with the reward, and over how many episodes. Unity does not say which agent sent a value."""
    known = [episode for episode in episodes if episode.stats.get(measure.name, NEVER_SENT).is_own]
    if 2 * len(known) < len(episodes):
        return None
    pairs = [(*measure.value(episode), *earned.value(episode)) for episode in known]
    points = np.array([(total / count, gain / members) for total, count, gain, members in pairs if count and members])
    if len(points) < measures.FEWEST_EPISODES or (np.ptp(points, axis=0) <= 1e-6 * abs(points).max(0)).any():
        return None
    return float(np.corrcoef(points.T)[0, 1]), len(points)


def custom_stats(recorded: Recorded, earned: Measure, judged_on: str | None) -> dict[str, dict[str, Any]]:
    found = {}
    for key in measures.stat_keys(recorded.episodes):
        if not key.startswith(PART_PREFIX):
            measure = measures.statistic(key, recorded.episodes, is_goal=key == judged_on)
            linked = correlation(measure, earned, recorded.subject.episodes)
            found[key] = {
                "mean": mean_of(measure, recorded.subject.episodes),
                "correlation": linked and round(linked[0], 2),
                **{name: mean_of(measure, played.episodes) for name, played in recorded.baselines.items()},
            }
    return found


def baseline(played: Played, measure: Measure | None) -> dict[str, Any]:
    traces = played.traces
    if not traces:
        return {"episodes": 0, "longest_open": played.recording.longest_open}
    return {
        "episodes": len(played.episodes),
        "score": measure and mean_of(measure, played.episodes),
        "reward": short(fmean(trace.total for trace in traces)),
        "length": round(fmean(map(len, traces)), 1),
        "timed_out": endings(traces)["timed_out"],
    }


def in_brief(episode: Episode, trace: Trace) -> dict[str, Any]:
    steps = np.argsort(-abs(trace.values - np.median(trace.values)), kind="stable")[:_MOST_EVENTS]
    found = {
        "reward": short(trace.total),
        "length": len(trace),
        "timed_out": trace.timed_out,
        "usual_step": short(np.median(trace.values), 3),
        "largest_steps": {
            str(step + 1): short(trace.values[step], 3)
            for step in sorted(steps)
            if not np.isclose(trace.values[step], np.median(trace.values), atol=0)
        },
    }
    own = [(key, stat) for key, stat in episode.stats.items() if stat.is_own][:_MOST_LISTED]
    stats = {key: short(stat.total / (1 if stat.aggregation == "SUM" else stat.values)) for key, stat in own}
    return found | ({"custom_stats": stats} if stats else {})
