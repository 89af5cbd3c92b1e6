"""What can be measured in episodes: rewards, lengths and the game's own statistics."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from mlagents_mcp.evaluation.episodes import NEVER_SENT, Episode, Member
from mlagents_mcp.metrics.estimates import Estimate, Sample, estimate, paired_difference
from mlagents_mcp.metrics.goal import means_success

FEWEST_EPISODES = 10  # fewer never show that a model is better
_MOSTLY = 0.8
_ABOUT_ONCE = 1.5  # values in an episode


@dataclass(frozen=True)
class Measure:
    """A quantity that episodes have, and whether more or less of it is better."""

    name: str
    counted: str  # a sentence for the reply
    value: Callable[[Episode], tuple[float, float]]  # a sum, and of how many values
    sign: int = 1
    is_rate: bool = False

    def sample(self, episodes: Iterable[Episode], *, independent: bool = False) -> Sample:
        """Episodes of one launch may share their luck, in that launch or in one of its rounds."""
        sums: dict[Hashable, tuple[float, float]] = {}
        for episode in episodes:
            total, count = self.value(episode)
            if count:
                cluster = episode if independent else episode.launch
                earlier_total, earlier_count = sums.get(cluster, (0.0, 0.0))
                sums[cluster] = earlier_total + total, earlier_count + count
        return sums

    def _widened(self, found: Estimate, episodes: int) -> Estimate:
        """A few wins in a row have no spread, and yet are no proof."""
        if not self.is_rate:
            return found
        return replace(found, error=math.hypot(found.error, math.sqrt(2) / (episodes + 4)))

    def estimate(self, episodes: Sequence[Episode]) -> Estimate | None:
        sample = self.sample(episodes)
        return self._widened(estimate(sample), len(episodes)) if sample else None

    def interval(self, found: Estimate) -> tuple[float, float] | None:
        bounds = found.interval
        return (max(0.0, bounds[0]), min(1.0, bounds[1])) if bounds and self.is_rate else bounds

    def gain(self, ours: Sequence[Episode], theirs: Sequence[Episode]) -> Estimate | None:
        """By how much ours are better, in the launches in which both were played."""
        shared = {episode.launch for episode in ours} & {episode.launch for episode in theirs}
        sides = [[episode for episode in side if episode.launch in shared] for side in (ours, theirs)]
        samples = [self.sample(side) for side in sides]
        if not all(samples):
            return None
        episodes = min(sum(self.value(episode)[1] > 0 for episode in side) for side in sides)
        return unless_too_few(self._widened(paired_difference(*samples), episodes).times(self.sign), episodes)


def unless_too_few(found: Estimate, episodes: int) -> Estimate:
    return found if episodes >= FEWEST_EPISODES else replace(found, freedom=0)


def _per_agent(name: str, counted: str, behavior: str, value: Callable[[Member], float]) -> Measure:
    def of_episode(episode: Episode) -> tuple[float, float]:
        members = episode.members_of(behavior)
        return sum(map(value, members)), len(members)

    return Measure(name, counted, of_episode)


def own_reward(behavior: str) -> Measure:
    return _per_agent("reward", "The score is an agent's reward in an episode.", behavior, lambda agent: agent.reward)


def episode_length(behavior: str) -> Measure:
    return _per_agent("length", "The score is an episode's length in decisions.", behavior, lambda agent: agent.length)


def reward_per_member(behavior: str) -> Measure:
    counted = "A group's members end their episodes apart, so the score is one member's own and group reward."
    return _per_agent("team reward", counted, behavior, lambda agent: agent.reward + agent.group_reward)


def group_reward(behavior: str, episodes: Sequence[Episode]) -> Measure:
    if any(episode.was_cut for episode in episodes):
        counted = "A group's members end their episodes apart, so the score is the group reward that one member got."
        return _per_agent("group reward", counted, behavior, lambda agent: agent.group_reward)
    counted = "The score is a group's reward in an episode, whichever members were there to get it."
    return Measure("group reward", counted, lambda episode: (episode.group_reward, 1))


def all_reward(behavior: str, episodes: Sequence[Episode]) -> Measure:
    """All that an agent earns, or its team if it has one."""
    if not any(episode.is_group for episode in episodes):
        return own_reward(behavior)
    if not any(member.reward for episode in episodes for member in episode.members):
        return group_reward(behavior, episodes)
    if any(episode.was_cut for episode in episodes):
        return reward_per_member(behavior)
    counted = "The score is all that a team earned in an episode: its members' own rewards, and the group reward once."
    return Measure("team reward", counted, lambda episode: (episode.team_reward, 1))


TIMED_OUT = Measure("the share of episodes that run out of time", "", lambda episode: (episode.interrupted, 1), 1, True)


def stat_keys(episodes: Iterable[Episode]) -> list[str]:
    return sorted({key for episode in episodes for key in episode.stats})


def statistic(key: str, episodes: Sequence[Episode], *, is_goal: bool = False) -> Measure:
    """`episodes` are those of all the models that are to be compared on it."""
    totals = [episode.stats[key] for episode in episodes if key in episode.stats]
    is_success = means_success(key)
    is_binary = all(stat.is_binary for stat in totals)
    usual_values = fmean(stat.values for stat in totals) if totals else 1.0
    # Many games send a 1 when something happens, and nothing otherwise. The average of that is always 1.
    is_always_one = is_binary and all(math.isclose(stat.total, stat.values) for stat in totals)
    counts_events = is_always_one and (is_goal or is_success or len(totals) < _MOSTLY * len(episodes))
    # A script is not told of Max Step, so an episode that says nothing of its success had none.
    is_outcome = is_success and is_binary
    is_summed = counts_events or any(stat.aggregation == "SUM" for stat in totals)
    is_summed = is_summed or (is_outcome and usual_values <= _ABOUT_ONCE)
    limit = 1.0 if counts_events and is_success else math.inf

    def value(episode: Episode) -> tuple[float, float]:
        stat = episode.stats.get(key, NEVER_SENT)
        if is_summed:
            return min(stat.total, limit), 1
        return stat.total, stat.values or is_outcome * usual_values

    is_rate = is_success and all(0 <= total <= count + 1e-9 for total, count in map(value, episodes))
    how = "its sum in an episode" if is_summed else "its mean"
    return Measure(key, f"The score is the game's statistic {key}, as {how}.", value, is_rate=is_rate)


def coverage(measure: Measure) -> Measure:
    """The share of episodes that have a value of a measure."""
    return Measure(measure.name, "", lambda episode: (measure.value(episode)[1] > 0, 1), is_rate=True)
