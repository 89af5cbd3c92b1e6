"""What a match's episodes add up to, as it is stored."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import astuple
from statistics import pstdev

from mlagents_mcp.evaluation import measures
from mlagents_mcp.evaluation.episodes import Episode
from mlagents_mcp.evaluation.fitting import Playable
from mlagents_mcp.evaluation.lineups import Lineup
from mlagents_mcp.evaluation.measures import Measure
from mlagents_mcp.evaluation.records import Conditions, Mean
from mlagents_mcp.game.steps import behavior_of, team_of
from mlagents_mcp.runs.store.records import Evaluation


def means_of_stats(
    episodes: Sequence[Episode], everything: Sequence[Episode], judged_on: str | None
) -> dict[str, Mean]:
    """`everything` has the episodes of all the models that are compared, so that each is measured in the same way."""
    means = {}
    for key in measures.stat_keys(everything):
        measure = measures.statistic(key, everything, is_goal=key == judged_on)
        if found := measure.estimate(episodes):
            means[key] = Mean(mean=found.mean, interval=measure.interval(found))
    return means


def _company(lineup: Lineup) -> str | None:
    """Describes who else was in the scene."""
    others = {
        model.behavior: f"{model.behavior} of {model.source.label}"
        for model in lineup.models.values()
        if model is not lineup.model
    }
    others |= {behavior_of(brain): f"{behavior_of(brain)}, which had no model and stood still" for brain in lineup.idle}
    counted = [f"itself; only team {team_of(lineup.counted[0])} is counted"] if _meets_itself(lineup) else []
    return "; ".join([*counted, *others.values()]) or None


def _meets_itself(lineup: Lineup) -> bool:
    return sum(model is lineup.model for model in lineup.models.values()) > 1


def evaluation_of(
    episodes: Sequence[Episode],
    lineup: Lineup,
    opponent: Playable | None,
    measure: Measure | None,
    conditions: Conditions,
    seed: int,
) -> Evaluation:
    """`measure` is None for matches in which nothing tells who won."""
    main = lineup.model
    reward = measures.own_reward(main.behavior).estimate(episodes)
    length = measures.episode_length(main.behavior).estimate(episodes)
    assert reward and length
    has_group_reward = any(episode.group_reward for episode in episodes)
    group = measures.group_reward(main.behavior, episodes).estimate(episodes) if has_group_reward else None
    score = measure and measure.estimate(episodes)
    judged_on = measure.name if measure else None
    alike = conditions.model_dump(mode="json", include={"build_hash", "parameters"}) | {
        "deterministic": conditions.is_deterministic(main.behavior),
        "game": [conditions.game.env_args, conditions.game.time_scale],
        "company": sorted(model.sha256 for model in lineup.models.values() if model is not main),
        "measure": measure and measure.counted,
    }
    results = [measure.value(episode)[0] for episode in episodes] if measure and opponent else None
    return Evaluation(
        behavior_name=main.behavior,
        step=main.source.step,
        weights_sha256=main.source.weights_sha256,
        model_sha256=main.sha256,
        build_hash=conditions.build_hash,
        conditions=hashlib.sha256(json.dumps(alike, sort_keys=True).encode()).hexdigest(),
        evaluated_at=time.time(),
        env_path=conditions.game.env_path or "",
        seed=seed % 2**31,
        deterministic=conditions.is_deterministic(main.behavior),
        episodes=len(episodes),
        mean_reward=reward.mean,
        std_reward=pstdev(member.reward for episode in episodes for member in episode.members_of(main.behavior)),
        interval=reward.interval,
        mean_episode_length=length.mean,
        mean_group_reward=group.mean if group else None,
        group_interval=group.interval if group else None,
        lessons=conditions.lessons,
        environment_parameters=conditions.parameters,
        custom_stats={key: stat.mean for key, stat in means_of_stats(episodes, episodes, judged_on).items()},
        judged_on=judged_on,
        lower_is_better=bool(measure and measure.sign < 0),
        is_rate=bool(measure and measure.is_rate),
        score=astuple(score) if score else None,
        opponent=opponent.source.label if opponent else _company(lineup),
        opponent_sha256=opponent.sha256 if opponent else None,
        against_itself=not opponent and _meets_itself(lineup),
        games=(results.count(1), results.count(0), results.count(0.5)) if results else None,
    )
