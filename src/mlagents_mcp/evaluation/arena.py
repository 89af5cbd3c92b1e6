"""Playing matches, spread over several launches of the game."""

import os
import queue
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from mlagents_mcp.base.codes import PASSING_FAULTS
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.game import Spaces
from mlagents_mcp.evaluation.episodes import Episode
from mlagents_mcp.evaluation.fitting import Fitter, Playable
from mlagents_mcp.evaluation.inference import Baseline, Policy
from mlagents_mcp.evaluation.launch import Launch, Turn
from mlagents_mcp.evaluation.lineups import Lineup, Scene, lineups_for
from mlagents_mcp.evaluation.matches import Match, Schedule, share_of
from mlagents_mcp.evaluation.records import Plan
from mlagents_mcp.evaluation.shares import pair_roles
from mlagents_mcp.game.player import Player, PlayerSettings, open_player
from mlagents_mcp.game.steps import Actions, Steps, behavior_of, random_actions
from mlagents_mcp.models.lookup import IDLE, RANDOM
from mlagents_mcp.models.policy import trainer_with_python
from mlagents_mcp.project.settings import Project

_ENDLESS_DECISIONS = 50_000
# Unity announces a behavior when it first asks for a decision, which may be late.
_SHORTEST_SURVEY = 10
_LONGEST_SURVEY = 5000
_SURVEY_SECONDS = 30
_MOST_PLAYERS = 4
_MOST_CRASHES = 3


class SceneGrew(Exception):
    """A behavior or a team has appeared that the lineups did not know of."""


class _Abandoned(Exception):
    """Ends a launch because another one has failed."""


@dataclass
class _Work:
    """What the launches of one schedule share."""

    matches: Sequence[Match]
    lineups: list[list[Lineup]]
    seeds: list[int]
    rounds: int
    players: int
    # Each launch writes only its own entry.
    seconds: list[list[float]] = field(default_factory=list)
    done: list[Counter[int]] = field(default_factory=list)
    has_failed: bool = False


class Arena:
    """Plays a plan's matches, in several players at once where there is a build."""

    def __init__(self, project: Project, plan: Plan, progress: Progress, held: ExitStack) -> None:
        self.findings: dict[str, Finding] = {}
        self._project = project
        self._plan = plan
        self._progress = progress
        self._held = held
        self._trainer = trainer_with_python(project, "Evaluation")
        self._fitter = Fitter(project, progress)
        self._free: queue.LifoQueue[Player] = queue.LifoQueue()
        # The Editor cannot be started again, and a window that someone watches should stay.
        self._can_relaunch = bool(plan.conditions.game.env_path) and not plan.watched
        self._kept: Launch | None = None
        self._brains: dict[str, Spaces] = {}
        self._warm_up_steps = 0

    @contextmanager
    def _launch(self, seed: int) -> Iterator[Launch]:
        if self._kept:
            yield self._kept
            return
        conditions = self._plan.conditions
        try:
            player = self._free.get_nowait()
        except queue.Empty:
            settings = PlayerSettings(
                conditions.game, conditions.engine, conditions.parameters, self._plan.connect_seconds
            )
            player = self._held.enter_context(open_player(self._project, self._trainer, settings, self._progress))
        # A parameter that a script takes by callback arrives only after the first episodes have begun.
        counts_from_start = player.starts_afresh and not conditions.parameters
        launch = Launch(player, player.start(seed, self._progress), counts_from_start=counts_from_start)
        self._kept = None if self._can_relaunch else launch
        try:
            yield launch
        except (SceneGrew, _Abandoned):
            self._free.put(player)
            raise
        self._free.put(player)

    def _despite_crashes(self, seed: int, play: Callable[[Launch], None], progress: Callable[[], int]) -> None:
        """Starts the build again after a crash, for as long as the tries get further. Only whole turns count."""
        failures = 0
        while True:
            before = progress()
            try:
                with self._launch(seed) as launch:
                    return play(launch)
            except Failure as failure:
                failures = 1 if progress() > before else failures + 1
                if not self._can_relaunch or failure.code not in PASSING_FAULTS or failures == _MOST_CRASHES:
                    raise
                message = (
                    "The game crashed or froze. It was started again, and the episodes that were cut off replayed."
                )
                fix = "Nothing for this result. Read the Player log, since your players may meet the same crash."
                evidence = failure.findings[0].evidence or failure.message
                self.findings["player_crashed"] = Finding("player_crashed", "warning", message, evidence, fix)

    def _policy(self, model: Playable, seed: int) -> Policy | Baseline:
        if model.source.sha256 in (RANDOM, IDLE):
            return Baseline(model.sha256, seed)
        return Policy(model.path, model.signature, seed, self._plan.conditions.is_deterministic(model.behavior))

    def _note_brains(self, launch: Launch) -> None:
        if not launch.player.specs.keys() <= self._brains.keys():
            self._brains = self._brains | {brain: spec.spaces for brain, spec in launch.player.specs.items()}
            self._warm_up_steps = min(_LONGEST_SURVEY, max(self._warm_up_steps, 3 * launch.tally.now))

    def scene(self) -> Scene:
        """Looks at the game, and refuses any entrant that does not fit, before a single episode is counted."""
        if not self._brains:
            self._progress.report("Starting the game")
            self._despite_crashes(self._plan.conditions.seed, self._survey, lambda: 0)
        if not self._brains:
            fix = "Add a Decision Requester to the agent, and set its Behavior Type to Default."
            raise Failure("no_decisions", "The game connected, but no agent asked for a decision.", fix)
        return Scene.of(self._plan, self._brains, self._fitter)

    def _survey(self, launch: Launch) -> None:
        """Plays with the models that fit, since a behavior may appear only once another has got somewhere."""
        rng = np.random.default_rng(self._plan.conditions.seed)
        models = [*(model for entrant in self._plan.entrants for model in entrant.files), *self._plan.extras]

        @cache
        def policy_for(brain: str) -> Policy | Baseline | None:
            behavior = behavior_of(brain)
            for model in (model for model in models if model.behavior == behavior and model.path):
                with suppress(Failure):
                    return self._policy(self._fitter.fit(model, {behavior: self._brains[brain]}), 0)
            return None

        def act(brain: str, steps: Steps) -> Actions:
            policy = policy_for(brain)
            return policy.act(steps) if policy else random_actions(steps, rng)

        self._progress.report("Looking at the game's agents")
        self._note_brains(launch)
        deadline = time.monotonic() + _SURVEY_SECONDS
        while launch.tally.now < _LONGEST_SURVEY and time.monotonic() < deadline:
            if launch.tally.now >= _SHORTEST_SURVEY and Scene.is_complete(self._plan, self._brains):
                return
            launch.step(act)
            self._note_brains(launch)

    def play(self, scene: Scene, matches: Sequence[Match], schedule: Schedule) -> list[list[Episode]]:
        lineups = [lineups_for(scene, match.entrant, match.opponent)[: 1 if match.listener else 2] for match in matches]
        seeds = schedule.seeds(min(match.episodes // len(own) for match, own in zip(matches, lineups, strict=True)))
        players = min(os.cpu_count() or 1, _MOST_PLAYERS, len(seeds)) if self._can_relaunch else 1
        work = _Work(matches, lineups, seeds, schedule.rounds, players)
        work.seconds = [[0.0] * len(matches) for _ in seeds]
        work.done = [Counter() for _ in seeds]
        with ThreadPoolExecutor(players) as pool:
            launches = [pool.submit(self._play_launch, scene, work, number) for number in range(len(seeds))]
        for launch in launches:
            if (error := launch.exception()) and not isinstance(error, _Abandoned):
                raise error
        return [
            [episode for launch in launches for episode in launch.result()[number]] for number in range(len(matches))
        ]

    def _play_launch(self, scene: Scene, work: _Work, launch_number: int) -> Mapping[int, list[Episode]]:
        """Every match is played in every launch, so that the luck of a launch is the same for all."""
        if work.has_failed:
            raise _Abandoned
        order = list(range(len(work.matches)))
        first = launch_number * max(1, len(order) // len(work.seeds)) % len(order)
        played: dict[int, list[Episode]] = {}

        def play(launch: Launch) -> None:
            for number in order[first:] + order[:first]:
                if number not in played:
                    played[number] = self._play_match(scene, work, launch, launch_number, number)
            self.findings |= {finding.evidence: finding for finding in launch.player.findings()}

        try:
            self._despite_crashes(work.seeds[launch_number], play, lambda: len(played))
        except BaseException:
            work.has_failed = True
            raise
        return played

    def _play_match(self, scene: Scene, work: _Work, launch: Launch, launch_number: int, number: int) -> list[Episode]:
        match = work.matches[number]
        seed = work.seeds[launch_number]
        began = time.monotonic()
        lineups = work.lineups[number]
        sides: list[tuple[list[Episode], list[Episode]]] = []

        def watch(ended: int) -> None:
            self._note_brains(launch)
            if len(self._brains) > len(scene.brains):
                raise SceneGrew
            if work.has_failed:
                raise _Abandoned
            work.seconds[launch_number][number] = time.monotonic() - began
            work.done[launch_number][number] = ended + sum(len(ours) for ours, _ in sides)
            done = sum(own[number] for own in work.done)
            self._progress.report(f"Playing {lineups[0].model.source.label}: {done} of {match.episodes} episodes")
            is_late = sum(own[number] for own in work.seconds) / work.players > self._plan.timeout
            is_endless = launch.tally.now % 1000 == 0 and launch.tally.longest_open > _ENDLESS_DECISIONS
            is_listening = match.listener and lineups[0].brain in launch.player.specs
            if (is_late or is_endless) and not is_listening:
                raise _too_slow(done, match.episodes, launch.tally.longest_open, self._plan.timeout)

        for lineup in lineups[:: -1 if launch_number % 2 else 1]:
            part = launch_number * len(lineups) + len(sides)
            if share := share_of(match.episodes, len(work.seeds) * len(lineups), part):
                turn = Turn(lineup, share, 2 * seed + len(sides), work.rounds, match.listener)
                policies = {
                    brain: self._policy(model, 1000 * turn.seed + place)
                    for place, (brain, model) in enumerate(lineup.models.items())
                }
                sides.append(launch.play(turn, policies, self._warm_up_steps, watch))
        if len(sides) == 2:
            pair_roles(sides[0][0], sides[1][1])
            pair_roles(sides[1][0], sides[0][1])
        episodes = [episode for ours, _ in sides for episode in ours]
        for episode in episodes:
            episode.launch = seed
        work.done[launch_number][number] = len(episodes)
        return episodes


def _too_slow(done: int, wanted: int, longest: int, timeout: float) -> Failure:
    if longest and (not done or longest > _ENDLESS_DECISIONS):
        message = f"Episodes do not end: {done} of {wanted} did, and one has run for {longest:,} decisions."
        return Failure("no_episodes", message, "Set Max Step on the agent, or call EndEpisode(). Or raise timeout.")
    message = f"Only {done} of {wanted} episodes ended within {timeout:g} s."
    return Failure("timeout", message, "Raise timeout or time_scale, or ask for fewer episodes.")
