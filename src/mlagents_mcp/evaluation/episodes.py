"""Following a game's steps, to know what each agent or group has earned in each episode."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mlagents_mcp.game.steps import Decision, Ending, Frame, Stat, behavior_of
from mlagents_mcp.metrics.recording import Trace

# An agent counts as gone after this many silent steps, or ten times the longest gap seen if that is more.
SILENT_STEPS = 1000
# A group whose members have started again this often, and never all at once, has no episodes of its own.
_RESTARTS_BEFORE_CUT = 10


@dataclass(eq=False)
class Member:
    """One agent's part in an episode."""

    brain: str
    reward: float = 0.0
    group_reward: float = 0.0
    missed_group_reward: float = 0.0  # what its group had earned before it joined
    length: int = 1
    trace: Trace | None = None  # if it was recorded


class StatTotal(NamedTuple):
    """An episode's share of the values of one statistic."""

    aggregation: str
    total: float
    values: float
    is_binary: bool = True  # every value was 0 or 1
    is_own: bool = True  # or else it has an even share of what several agents sent


NEVER_SENT = StatTotal("", 0.0, 0.0)


@dataclass(eq=False)
class Episode:
    """The episode of one agent, or of one group."""

    members: list[Member] = field(default_factory=list)
    is_group: bool = False
    most_at_once: int = 1
    group_reward: float = 0.0  # counted once, however many members were there to get it
    last_reward: float = 0.0  # own and group reward of its last step
    lowest_step_reward: float = math.inf  # of the steps before the last
    highest_step_reward: float = -math.inf
    interrupted: bool = False
    was_cut: bool = False
    stats: dict[str, StatTotal] = field(default_factory=dict)
    previous_ended_at: int = 0  # the step at which the episode before it ended, in the same place
    launch: int = 0  # the seed of the launch in which it was counted
    turn: int = 0  # how many episodes of the same agent were counted before it there
    is_first_in_launch: bool = False  # no other model had played there yet
    # Its rivals in a match. Unity does not say who met whom, so each way to tell the winner has its own.
    rival: "Episode | None" = None
    last_step_rival: "Episode | None" = None
    same_role_rival: "Episode | None" = None

    @property
    def reward(self) -> float:
        return sum(member.reward for member in self.members)

    @property
    def team_reward(self) -> float:
        return self.reward + self.group_reward

    @property
    def brains(self) -> set[str]:
        return {member.brain for member in self.members}

    def members_of(self, behavior: str) -> list[Member]:
        return [member for member in self.members if behavior_of(member.brain) == behavior]


@dataclass(eq=False)
class Slot:
    """The place of one agent or group in the scene. An agent that is spawned takes the slot of one that has ended."""

    holder: Hashable
    seen_at: int
    brains: set[str] = field(default_factory=set)
    episode: Episode | None = None
    playing: dict[int, Member] = field(default_factory=dict)
    ended_at: int = 0


class _Report(NamedTuple):
    """What one member has reported in this step."""

    member: Member
    row: Decision | Ending


class Tally:
    """Turns the steps of one launch into episodes."""

    def __init__(self) -> None:
        self.now = 0
        self.slots: list[Slot] = []
        self._slot_of_holder: dict[Hashable, Slot] = {}
        self._slot_of_agent: dict[int, Slot] = {}
        self._vacant: dict[Slot, None] = {}  # in the order in which their episodes ended
        self._longest_gap = 0

    def is_silent(self, slot: Slot) -> bool:
        return self.now - slot.seen_at > max(SILENT_STEPS, 10 * self._longest_gap)

    @property
    def agents(self) -> Collection[int]:
        return self._slot_of_agent.keys()

    def member(self, agent: int) -> Member:
        return self._slot_of_agent[agent].playing[agent]

    @property
    def longest_open(self) -> int:
        return max((member.length for slot in self.slots for member in slot.playing.values()), default=0)

    def add(self, frame: Frame) -> list[tuple[Slot, Episode]]:
        """Takes one step of the game, and returns the episodes that it ended."""
        self.now += 1
        reports: dict[Slot, list[_Report]] = defaultdict(list)
        ending_in: list[Slot] = []
        starting: list[tuple[str, Decision]] = []
        for steps in frame.steps.values():
            for ending in steps.ending:
                if slot := self._slot_of_agent.pop(ending.agent, None):
                    reports[slot].append(_Report(slot.playing.pop(ending.agent), ending))
                    ending_in.append(slot)
        for brain, steps in frame.steps.items():
            for decision in steps.deciding:
                if slot := self._slot_of_agent.get(decision.agent):
                    slot.playing[decision.agent].length += 1
                    reports[slot].append(_Report(slot.playing[decision.agent], decision))
                else:  # as in training, a reward that comes before the first action is not counted
                    starting.append((brain, decision))
        self._share_out(frame.stats, ending_in)
        ended = [(slot, episode) for slot, own in reports.items() if (episode := self._credit(slot, own))]
        # Agents that we know go first, so that a new one does not take the slot of one that is just starting again.
        for brain, decision in sorted(starting, key=lambda start: _holder(start[1]) not in self._slot_of_holder):
            self._begin(brain, decision)
        return ended

    def _credit(self, slot: Slot, reports: Sequence[_Report]) -> Episode | None:
        """Returns the slot's episode if it is over."""
        episode = slot.episode
        assert episode
        self._longest_gap = max(self._longest_gap, self.now - slot.seen_at)
        slot.seen_at = self.now
        for member, row in reports:
            member.reward += row.reward
            member.group_reward += row.group_reward
        # A member that has died misses what follows. So the last to report knows best what the group has earned.
        latest = {member.brain: member.missed_group_reward + member.group_reward for member, _ in reports}
        gained = max((known - episode.group_reward for known in latest.values()), key=abs)
        episode.group_reward += gained
        step_reward = sum(row.reward for _, row in reports) + gained
        if not slot.playing:
            episode.last_reward = step_reward
            episode.interrupted = any(isinstance(row, Ending) and row.interrupted for _, row in reports)
            slot.episode = None
            slot.ended_at = self.now
            self._vacant[slot] = None
            return episode
        episode.lowest_step_reward = min(episode.lowest_step_reward, step_reward)
        episode.highest_step_reward = max(episode.highest_step_reward, step_reward)
        if len(episode.members) - len(slot.playing) >= _RESTARTS_BEFORE_CUT * episode.most_at_once:
            return self._cut(slot, episode)
        return None

    def _cut(self, slot: Slot, episode: Episode) -> Episode:
        """Ends a group's episode with the members that have ended, and goes on with the others."""
        playing = list(slot.playing.values())
        slot.episode = Episode(playing, is_group=True, most_at_once=episode.most_at_once, previous_ended_at=self.now)
        for member in playing:
            member.missed_group_reward -= episode.group_reward
        episode.members = [member for member in episode.members if member not in playing]
        episode.was_cut = True
        return episode

    def _begin(self, brain: str, decision: Decision) -> None:
        holder = _holder(decision)
        slot = self._slot_of_holder.get(holder) or next((slot for slot in self._vacant if brain in slot.brains), None)
        if slot is None:
            slot = Slot(holder, self.now)
            self.slots.append(slot)
        self._vacant.pop(slot, None)
        self._slot_of_holder.pop(slot.holder, None)
        self._slot_of_holder[holder] = slot
        self._slot_of_agent[decision.agent] = slot
        slot.holder = holder
        slot.seen_at = self.now
        slot.brains.add(brain)
        episode = slot.episode or Episode(is_group=bool(decision.group), previous_ended_at=slot.ended_at)
        slot.episode = episode
        slot.playing[decision.agent] = Member(brain, missed_group_reward=episode.group_reward)
        episode.members.append(slot.playing[decision.agent])
        episode.most_at_once = max(episode.most_at_once, len(slot.playing))

    def _share_out(self, stats: Mapping[str, Stat], ending_in: Sequence[Slot]) -> None:
        """A statistic does not say who sent it. Values that come with as many endings are taken to be about those."""
        for key, stat in stats.items():
            values = [value for value in stat.values if math.isfinite(value)]
            is_binary = set(values) <= {0, 1}
            slots = dict.fromkeys(ending_in) if len(values) <= len(ending_in) else self.slots
            episodes = [slot.episode for slot in slots if slot.episode] if values else []
            for number, episode in enumerate(episodes):
                own = values[number : number + 1] if len(values) == len(episodes) else values
                share = len(values) / len(episodes)
                earlier = episode.stats.get(key, NEVER_SENT)
                total = earlier.total + share * sum(own) / len(own)
                count = earlier.values + share
                if stat.aggregation == "MOST_RECENT":
                    total, count = own[-1], 1
                is_own = earlier.is_own and len(episodes) in (1, len(values))
                episode.stats[key] = StatTotal(stat.aggregation, total, count, is_binary and earlier.is_binary, is_own)


def _holder(decision: Decision) -> Hashable:
    return ("group", decision.group) if decision.group else decision.agent
