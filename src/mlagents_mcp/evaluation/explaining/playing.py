"""Recording a model, random play and idle play in one launch of the game."""

from dataclasses import dataclass, replace
from functools import cached_property

from mlagents_mcp.checks.play.plays import Plays
from mlagents_mcp.checks.play.rewards import has_told_enough
from mlagents_mcp.evaluation.arena import Arena
from mlagents_mcp.evaluation.episodes import Episode
from mlagents_mcp.evaluation.fitting import Playable
from mlagents_mcp.evaluation.lineups import Lineup, Scene, lineups_for
from mlagents_mcp.evaluation.matches import Listener, Match, Schedule
from mlagents_mcp.evaluation.records import Plan
from mlagents_mcp.game.recorder import Recorder
from mlagents_mcp.game.steps import behavior_of
from mlagents_mcp.metrics.recording import Recording, Trace
from mlagents_mcp.models.lookup import IDLE, RANDOM, baseline

_RANDOM_SECONDS = 25.0
_USUAL_TIMEOUT = 600
_IDLE_SECONDS = 12.0
_IDLE_EPISODES = 30
_RANDOM_EPISODES = 100
_ENDLESS_DECISIONS = 20_000
_LOOK_SECONDS = 1.0


@dataclass(frozen=True)
class Played:
    """One model's recording, and the episodes in it that count."""

    lineup: Lineup
    episodes: list[Episode]
    recording: Recording
    favours_short_episodes: bool

    @cached_property
    def traced(self) -> list[tuple[Episode, Trace]]:
        members = ((episode, member) for episode in self.episodes for member in episode.members)
        return [(episode, member.trace) for episode, member in members if member.trace and member.trace.has_ended]

    @property
    def traces(self) -> list[Trace]:
        return [trace for _, trace in self.traced]


@dataclass(frozen=True)
class Recorded:
    """The play that is to be explained, which may itself be one of the two baselines."""

    subject: Played
    baselines: dict[str, Played]
    opponent: Playable | None

    @property
    def is_baseline(self) -> bool:
        return not self.subject.lineup.model.source.path

    @property
    def episodes(self) -> list[Episode]:
        own = [] if self.is_baseline else self.subject.episodes
        return [*own, *(episode for played in self.baselines.values() for episode in played.episodes)]

    @cached_property
    def plays(self) -> Plays:
        model = None if self.is_baseline else self.subject.recording
        return Plays(self.baselines[RANDOM].recording, self.baselines[IDLE].recording, model)


def _until(seconds: float, most_decisions: float = _ENDLESS_DECISIONS) -> Listener:
    return Listener(
        lambda recorder, spent, is_complete: is_complete or spent > seconds or recorder.longest_open > most_decisions
    )


def _until_reward_differs(seconds: float) -> Listener:
    """A rare success decides whether a game can be learned, so random play uses its time to look for one."""
    looked_at = -_LOOK_SECONDS

    def is_over(recorder: Recorder, spent: float, is_complete: bool) -> bool:
        nonlocal looked_at
        if is_complete and abs(spent - looked_at) >= _LOOK_SECONDS:
            looked_at = spent
            if has_told_enough(recorder.traces):
                return True
        return spent > seconds or recorder.longest_open > _ENDLESS_DECISIONS

    return Listener(is_over)


def _until_idle_is_stuck(seconds: float, random: Listener) -> Listener:
    """With no Max Step, an agent that does nothing often never ends its episode."""

    def is_over(recorder: Recorder, spent: float, is_complete: bool) -> bool:
        is_stuck = recorder.longest_open > 1000 and recorder.longest_open > 5 * longest(random.recording)
        return is_complete or spent > seconds or is_stuck

    def longest(recording: Recording) -> int:
        return max(map(len, recording.ended), default=0)

    return Listener(is_over)


def record(plan: Plan, arena: Arena, scene: Scene) -> Recorded:
    main = scene.mains[0]
    added = [main._replace(source=baseline(name, main.behavior).main, sha256=name) for name in (RANDOM, IDLE)]
    first = len(scene.mains)
    is_mirrored = sum(behavior_of(brain) == main.behavior for brain in scene.brains) > 1
    # A model scores a draw against itself, so the baselines have to meet the same opponent as it does.
    opponent = 1 if first > 1 else (0 if main.source.path else first) if is_mirrored else None
    own = [scene.own[0] | {main.behavior: model} for model in added]
    scene = replace(scene, mains=[*scene.mains, *added], own=[*scene.own, *own])

    def seconds(name: str, usual: float) -> float:
        """A baseline gets a moment, unless a timeout above the usual one says that the game is slow."""
        is_slow = plan.timeout > (_USUAL_TIMEOUT if main.source.path else _RANDOM_SECONDS)
        return plan.timeout if main.sha256 == name else plan.timeout / 2 if is_slow else min(usual, plan.timeout / 2)

    def episodes(name: str, usual: int) -> int:
        return plan.conditions.episodes if main.sha256 == name else min(usual, max(10, plan.conditions.episodes))

    random = _until_reward_differs(seconds(RANDOM, _RANDOM_SECONDS))
    idle = _until_idle_is_stuck(seconds(IDLE, _IDLE_SECONDS), random)
    matches = [
        *([Match(0, opponent, plan.conditions.episodes, _until(plan.timeout))] if main.source.path else []),
        Match(first, opponent, episodes(RANDOM, _RANDOM_EPISODES), random),
        Match(first + 1, opponent, episodes(IDLE, _IDLE_EPISODES), idle),
    ]
    played = {}
    for match, counted in zip(matches, arena.play(scene, matches, Schedule(plan.conditions.seed, 1)), strict=True):
        assert match.listener
        lineup = lineups_for(scene, match.entrant, opponent)[0]
        listener = match.listener
        played[lineup.model.sha256] = Played(lineup, counted, listener.recording, listener.favours_short_episodes)
    baselines = {name: played[name] for name in (RANDOM, IDLE)}
    return Recorded(played[main.sha256], baselines, None if opponent is None else scene.mains[opponent])
