"""What a match's episodes add up to."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple
from statistics import fmean, pstdev

from mlagents_mcp.evaluation.arena import Played
from mlagents_mcp.evaluation.episodes import Episode, clusters
from mlagents_mcp.evaluation.lineups import Lineup, behavior_of, team_of
from mlagents_mcp.evaluation.records import Conditions
from mlagents_mcp.game.player import Stats
from mlagents_mcp.metrics.estimates import Estimate, estimate, estimate_rate
from mlagents_mcp.runs.store.records import Evaluation


def _mean(episodes: Sequence[Episode], value: Callable[[Episode], float]) -> Estimate:
    return estimate(zip(clusters(episodes), (value(one) / one.members for one in episodes), strict=True))


def has_group_reward(episodes: Sequence[Episode]) -> bool:
    return any(one.group_reward for one in episodes)


def mean_score(episodes: Sequence[Episode], by_group: bool) -> Estimate:
    return _mean(episodes, lambda one: one.group_reward if by_group else one.reward)


def win_rate(games: Sequence[Episode]) -> Estimate:
    return estimate_rate(list(zip(clusters(games), (one.result for one in games), strict=True)))


def _custom_stats(parts: Sequence[Stats]) -> dict[str, float]:
    """Aggregates each statistic in the way that the game asked for."""
    found = {}
    for key in sorted({key for part in parts for key in part}):
        entries = [part[key] for part in parts if key in part]
        kind, total = entries[-1][0], sum(value for _, value, _ in entries)
        found[key] = {"MOST_RECENT": entries[-1][1], "SUM": total}.get(kind, total / sum(n for *_, n in entries))
    return {key: value for key, value in found.items() if abs(value) < float("inf")}


def _company(lineup: Lineup) -> str | None:
    """Describes who else was in the scene."""
    main = lineup.model
    others = {
        one.behavior: f"{one.behavior} of {one.source.label}" for one in lineup.models.values() if one is not main
    }
    others |= {behavior_of(brain): f"{behavior_of(brain)}, which had no model and stood still" for brain in lineup.idle}
    itself = sum(one is main for one in lineup.models.values()) > 1
    counted = [f"itself; only team {team_of(lineup.counted[0])} is counted"] if itself else []
    return "; ".join([*counted, *others.values()]) or None


def evaluation_of(
    played: Played, conditions: Conditions, seed: int, opponent: tuple[str, str] | None = None
) -> Evaluation:
    """`opponent` is the label and the hash of the model that it played against."""
    episodes, lineup = played.episodes, played.lineups[0]
    main, by_group = lineup.model, has_group_reward(episodes)
    reward, group = mean_score(episodes, False), mean_score(episodes, True) if by_group else None
    company = sorted(one.sha256 for one in lineup.models.values() if one is not main)
    alike = conditions.model_dump(mode="json", include={"build_hash", "parameters", "deterministic"})
    alike |= {"game": [conditions.game.env_args, conditions.game.time_scale], "company": company, "by_group": by_group}
    results = [one.result for one in episodes]
    return Evaluation(
        behavior_name=main.behavior,
        step=main.source.step,
        weights_sha256=main.source.weights_sha256,
        model_sha256=main.sha256,
        build_hash=conditions.build_hash,
        conditions=hashlib.sha256(json.dumps(alike, sort_keys=True).encode()).hexdigest(),
        evaluated_at=time.time(),
        env_path=conditions.game.env_path or "",
        seed=seed,
        deterministic=conditions.deterministic,
        episodes=len(episodes),
        mean_reward=reward.mean,
        std_reward=pstdev(one.reward / one.members for one in episodes),
        interval=reward.interval,
        mean_episode_length=fmean(one.length / one.members for one in episodes),
        mean_group_reward=group.mean if group else None,
        group_interval=group.interval if group else None,
        lessons=conditions.lessons,
        environment_parameters=conditions.parameters,
        custom_stats=_custom_stats(played.stats),
        score=astuple(win_rate(episodes) if opponent else group or reward),
        opponent=opponent[0] if opponent else _company(lineup),
        opponent_sha256=opponent[1] if opponent else None,
        against_itself=not opponent and sum(one is main for one in lineup.models.values()) > 1,
        games=(results.count(1), results.count(0), results.count(0.5)) if opponent else None,
    )
