"""Playing episodes: one model alone, or one against another."""

import os
import queue
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation.episodes import Episode, Tally, from_both_sides, settle
from mlagents_mcp.evaluation.fitting import Fitter, Playable
from mlagents_mcp.evaluation.inference import Policy, Steps, idle
from mlagents_mcp.evaluation.lineups import Lineup, Scene, lineups_for
from mlagents_mcp.evaluation.records import Plan
from mlagents_mcp.game.player import Game, Stats, open_game
from mlagents_mcp.models.policy import trainer_with_python
from mlagents_mcp.project.settings import Project

_ENDLESS_DECISIONS = 50_000
# Unity announces a behavior when it first asks for a decision, and some wait for their turn.
_SURVEY_STEPS, _LONGEST_SURVEY = 10, 500
_MOST_PLAYERS = 4


@dataclass(frozen=True)
class Match:
    """Some episodes that one entrant is to play, alone or against another."""

    entrant: int
    opponent: int | None
    episodes: int
    seed: int


@dataclass
class Played:
    """The episodes of a match, and who played them."""

    lineups: list[Lineup]
    episodes: list[Episode] = field(default_factory=list)
    stats: list[Stats] = field(default_factory=list)


class Arena:
    """Plays a plan's matches, in several players at once where there is a build."""

    def __init__(self, project: Project, plan: Plan, progress: Progress, held: ExitStack) -> None:
        self._project, self._plan, self._progress, self._held = project, plan, progress, held
        self._trainer = trainer_with_python(project, "Evaluation")
        self._fitter = Fitter(project, progress)
        self._free: queue.SimpleQueue[Game] = queue.SimpleQueue()
        self._players = min(os.cpu_count() or 1, _MOST_PLAYERS) if plan.conditions.game.env_path else 1
        self._ready: dict[Game, int] = {}  # players that have been started with a seed, and have not played yet
        self._scene: Scene | None = None
        self._failed = self.sides_end_apart = False
        self.findings: dict[str, Finding] = {}

    @contextmanager
    def _game(self) -> Iterator[Game]:
        try:
            game = self._free.get_nowait()
        except queue.Empty:
            game = self._held.enter_context(open_game(self._project, self._trainer, self._plan))
        yield game
        self._free.put(game)

    def scene(self) -> Scene:
        """Looks at the game, and refuses any entrant that does not fit, before a single episode is played."""
        if self._scene is None:
            in_editor = self._plan.conditions.game.env_path is None
            self._progress.report("Press Play in the Unity Editor" if in_editor else "Starting the game")
            with self._game() as game:
                steps = self._start(game, self._plan.conditions.seed)
                self._ready[game] = self._plan.conditions.seed
            self._scene = Scene.of(self._plan, {brain: one.spaces for brain, one in steps.items()}, self._fitter)
        return self._scene

    def _start(self, game: Game, seed: int) -> dict[str, Steps]:
        """Every start takes the same idle steps, so that one seed gives every model the same first episodes."""
        game.start(seed)
        steps = game.reset()
        for number in range(_LONGEST_SURVEY):
            if number >= _SURVEY_STEPS and Scene.is_complete(self._plan, steps.keys()):
                break
            steps = game.step({brain: idle(one) for brain, one in steps.items() if one.deciding})
        if not steps:
            fix = "Add a Decision Requester to the agent, and set its Behavior Type to Default."
            raise Failure("no_decisions", "The game connected, but no agent asked for a decision.", fix)
        return steps

    def play(self, matches: Sequence[Match]) -> list[Played]:
        scene = self.scene()
        lineups = [lineups_for(scene, one.entrant, one.opponent) for one in matches]
        with ThreadPoolExecutor(self._players) as pool:
            playing = [pool.submit(self._play, *pair) for pair in zip(matches, lineups, strict=True)]
        if errors := [error for one in playing if (error := one.exception()) and not isinstance(error, _Abandoned)]:
            raise errors[0]
        return [one.result() for one in playing]

    def _play(self, match: Match, lineups: list[Lineup]) -> Played:
        played = Played(lineups)
        try:
            self._check_wanted()
            with self._game() as game:
                if self._ready.pop(game, None) != match.seed:
                    self._start(game, match.seed)
                deadline = time.monotonic() + self._plan.timeout
                for number, lineup in enumerate(lineups):
                    if share := (match.episodes + len(lineups) - 1 - number) // len(lineups):
                        tally = Tally(share, match.seed, by_group=match.opponent is not None)
                        watch = self._watcher(match, len(played.episodes), lineup.model, deadline)
                        played.episodes += self._play_out(game, lineup, tally, 2 * match.seed + number, watch)
                        played.stats.append(game.take_stats())
                self.findings |= {one.evidence: one for one in game.script_exceptions()}
        except BaseException:
            self._failed = True
            raise
        return played

    def _check_wanted(self) -> None:
        if self._failed:
            raise _Abandoned

    def _watcher(self, match: Match, before: int, model: Playable, deadline: float) -> Callable[[Tally], None]:
        def watch(tally: Tally) -> None:
            self._check_wanted()
            done = before + min(tally.ended, tally.wanted - 1)
            self._progress.report(f"Playing {model.source.label}: {done} of {match.episodes} episodes")
            if time.monotonic() > deadline or tally.longest_open > _ENDLESS_DECISIONS:
                raise _too_slow(done, match.episodes, tally.longest_open, self._plan.timeout)

        return watch

    def _play_out(
        self, game: Game, lineup: Lineup, tally: Tally, seed: int, watch: Callable[[Tally], None]
    ) -> list[Episode]:
        deterministic = self._plan.conditions.deterministic
        policies = {
            brain: Policy(one.path, one.signature, 1000 * seed + number, deterministic)
            for number, (brain, one) in enumerate(lineup.models.items())
        }
        rivals, steps, apart = Tally(tally.wanted, tally.seed, by_group=True), game.reset(), False
        while True:
            ended = _add(tally, steps, lineup.counted)
            if lineup.rivals:
                apart |= settle(ended, _add(rivals, steps, lineup.rivals))
            counted = tally.counted()
            if counted and not apart:
                return counted
            if counted and (theirs := rivals.counted()):
                self.sides_end_apart = True
                return from_both_sides(counted, theirs)
            watch(tally)
            for brain, policy in policies.items():
                policy.forget(steps[brain].ending if brain in steps else ())
            asking = {brain: one for brain, one in steps.items() if one.deciding}
            steps = game.step(
                {brain: policies[brain].act(one) if brain in policies else idle(one) for brain, one in asking.items()}
            )


class _Abandoned(Exception):
    """Ends a match because another one has failed."""


def _add(tally: Tally, steps: Mapping[str, Steps], brains: Iterable[str]) -> list[Episode]:
    own = [steps[brain] for brain in brains if brain in steps]
    return tally.add([row for one in own for row in one.deciding], [row for one in own for row in one.ending])


def _too_slow(done: int, wanted: int, longest: int, timeout: float) -> Failure:
    if longest and (not done or longest > _ENDLESS_DECISIONS):
        message = f"Episodes do not end: {done} of {wanted} did, and one has run for {longest:,} decisions."
        return Failure("no_episodes", message, "Set Max Step on the agent, or call EndEpisode(). Or raise timeout.")
    message = f"Only {done} of {wanted} episodes ended within {timeout:g} s."
    return Failure("timeout", message, "Raise timeout or time_scale, or ask for fewer episodes.")
