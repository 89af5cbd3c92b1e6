"""One behavior's side of self-play: whom it fields while another team learns, and how its own games end."""

from __future__ import annotations

import copy
import time
from pathlib import Path
from typing import Any, Callable

import numpy as np

from .forecast import Forecast
from .pool import Member, Pool
from .results import Ending, Results

WIN_RATE = "Self-play/Win Rate"

_FIXED_SHARE = 0.1  # of the turns, which measure progress
_LEAST_GAMES = 8  # whole ones, in an opponent's turn
_MOST_DELAY = 20  # times swap_steps
_TURNS_IN_A_BUFFER = 32
_SAVE_SECONDS = 2.0


def _fits(weights: Any, wanted: Any) -> bool:
    """Releases differ in which constants they store beside the layers."""
    shapes = [
        {name: value.shape for name, value in own.items() if name.startswith(("network_body.", "action_model."))}
        for own in (weights, wanted)
    ]
    return shapes[0] == shapes[1]


class Matches:
    """Stands beside a GhostTrainer, whose lists of snapshots and ratings it keeps in step with the pool."""

    def __init__(self, ghost: Any, folder: Path, is_league: bool, parsed_id: Any, spec: Any) -> None:
        self.ghost = ghost
        self.is_league = is_league
        self.pool = Pool(folder)
        self.opponent: Member | None = None  # None for the latest policy, or in a league for its forecast
        self.is_measuring = False
        self.games = 0
        self._results = Results()
        self._seen: dict[int, Any] = {}  # the trajectories that are counted, but still in a queue
        self._began_earlier: set[Any] = set()  # the agents whose game began against another opponent
        self._turn_began = 0
        self._team = ghost._learning_team
        self._saved_at = 0.0
        self._longest_turn = _MOST_DELAY * ghost.steps_between_swap
        if is_league:  # short turns keep the results against all opponents fresh
            buffer_size = ghost.trainer.hyperparameters.buffer_size
            ghost.steps_between_swap = min(ghost.steps_between_swap, buffer_size // _TURNS_IN_A_BUFFER)
        latest = self._latest
        self._forecast = Forecast(latest)
        for member in list(self.pool.members):
            if not _fits(member.weights, latest):
                member.policy = self._own_policy(member, parsed_id, spec) if is_league else None
                if member.policy is None and (is_league or not member.entry.get("is_fixed")):
                    print(f"  mlagents-mcp leaves out the opponent {member.entry['file']}, which does not fit.")
                    self.pool.remove(member)
            else:
                member.weights = {name: member.weights.get(name, value) for name, value in latest.items()}
        if not self.pool.members or self.pool.members[-1].entry.get("step") != ghost.get_step:
            self._add_latest()
        if is_league and not any(m.entry.get("is_fixed") and "number" in m.entry for m in self.pool.members):
            self.pool.members[-1].entry["is_fixed"] = True
        past = [member for member in self.pool.members if not member.entry.get("is_fixed")]
        self._slots = past[-ghost.window :]
        for member in () if is_league else past[: -ghost.window]:
            self.pool.remove(member)
        ghost.snapshot_counter = len(self._slots) % ghost.window
        self._publish_slots()
        self.pool.save()

    def _own_policy(self, member: Member, parsed_id: Any, spec: Any) -> Any:
        """The weights tell every setting of their network but the encoder of images."""
        from mlagents.trainers.settings import EncoderType, NetworkSettings

        trainer = self.ghost.trainer
        usual = trainer.trainer_settings
        network = dict(member.entry.get("network") or {})
        memory = network.pop("memory_size", 0)
        try:
            for encoder in EncoderType if network else ():
                trainer.trainer_settings = copy.copy(usual)
                trainer.trainer_settings.network_settings = NetworkSettings(
                    memory=NetworkSettings.MemorySettings(memory_size=memory) if memory else None,
                    vis_encode_type=encoder,
                    **network,
                )
                try:
                    policy = trainer.create_policy(parsed_id, spec)
                except Exception:  # the image is too small for this encoder
                    continue
                if _fits(member.weights, policy.get_weights()):
                    policy.actor.load_state_dict(member.weights, strict=False)
                    return policy
        finally:
            trainer.trainer_settings = usual
        return None

    @property
    def _latest(self) -> Any:
        return self.ghost.current_policy_snapshot[self.ghost.brain_name]

    def _add_latest(self) -> Member:
        return self.pool.add(self._latest, self.ghost.get_step, self.ghost.current_elo)

    def _publish_slots(self) -> None:
        ghost = self.ghost
        ghost.policy_snapshots = [{ghost.brain_name: member.weights} for member in self._slots]
        for slot, member in enumerate(self._slots):
            ghost.policy_elos[slot] = member.entry.get("elo", ghost.current_elo)

    def save_snapshot(self, stock: Callable[[], None]) -> None:
        slot = self.ghost.snapshot_counter
        if not self.is_league:
            stock()
        # After a resume, the trainer saves at once what it has just loaded.
        elif self.ghost.get_step - (self.pool.members[-1].entry["step"] or 0) < self.ghost.steps_between_save / 2:
            return
        added = self._add_latest()
        if self.is_league:
            self.pool.thin()
        else:
            for replaced in self._slots[slot : slot + 1]:
                self.pool.remove(replaced)
            self._slots[slot : slot + 1] = [added]
        self.pool.save()

    def save_model(self, stock: Callable[[], None]) -> None:
        stock()
        self.pool.save()

    def swap(self, stock: Callable[[], None]) -> None:
        ghost = self.ghost
        queues = ghost._team_to_name_to_policy_queue
        teams = [team for team in queues if team != ghost._learning_team]
        is_new_team = self._team != ghost._learning_team
        self._team = ghost._learning_team
        if is_new_team:  # the trainer resets the game
            self._results.forget()
        if not self.is_league:
            stock()
            self._begin_turn(self._slots[ghost.current_opponent] if teams and ghost.current_opponent >= 0 else None)
            return
        is_overdue = ghost.ghost_step - self._turn_began > self._longest_turn
        if not (is_new_team or is_overdue or self.games >= _LEAST_GAMES or not self._turn_began):
            return
        member, is_measuring = self._choose() if teams else (None, False)
        self._begin_turn(member)
        self.is_measuring = is_measuring
        ghost.current_opponent = 0 if member else -1
        ghost.policy_elos[0] = member.entry.get("elo", ghost.current_elo) if member else ghost.current_elo
        for team in teams:
            for brain, queue in queues[team].items():
                if member and member.policy:
                    policy = member.policy
                else:
                    policy = ghost.get_policy(f"{brain}?team={team}")
                    policy.load_weights(member.weights if member else self._forecast.weights(policy.actor))
                queue.put(policy)

    def _choose(self) -> tuple[Member | None, bool]:
        """Returns an opponent, and whether its games count towards the win rate."""
        if np.random.uniform() < _FIXED_SHARE:
            fixed = [member for member in self.pool.members if member.entry.get("is_fixed")]
            return fixed[np.random.randint(len(fixed))], True
        member = self.pool.hardest()
        ratio = self.ghost.play_against_latest_model_ratio
        # A member that it does not lose to is behind it in any circle, and would undo what the forecast does.
        is_forecast = np.random.uniform(0, ratio + (1 - ratio) * member.threat) < ratio
        return None if is_forecast else member, False

    def _begin_turn(self, member: Member | None) -> None:
        if self.opponent and self.is_league:
            self.opponent.entry["elo"] = float(self.ghost.policy_elos[0])
        if member is not self.opponent:
            self._began_earlier = self._agents_in_play()
        self.opponent = member
        self.games = 0
        self._turn_began = max(1, self.ghost.ghost_step)
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self._saved_at = time.monotonic()
            self.pool.save()

    def _agents_in_play(self) -> set[Any]:
        queues = (
            queue for ghost in self.ghost.controller._ghost_trainers.values() for queue in ghost.trajectory_queues
        )
        managers = (getattr(queue, "manager", None) for queue in queues)  # a patched trainer may link none
        return {agent for manager in managers for agent in getattr(manager, "_last_step_result", ())}

    def advance(self, stock: Callable[[], None]) -> None:
        """Another behavior's trainer empties its own queues, so whichever comes first looks at those of all."""
        ghosts = dict.fromkeys([self.ghost, *self.ghost.controller._ghost_trainers.values()])
        sides = filter(None, (getattr(ghost, "matches", None) for ghost in ghosts))
        ended = {side: side._new_endings() for side in sides}
        theirs = [ending for _, endings in ended.values() for ending in endings]
        for side, (ours, _) in ended.items():
            if ours:
                side._count(list(side._results.of(ours, theirs)))
        stock()
        self._seen.clear()
        if self.is_league:
            self._forecast.follow(self._latest)

    def _new_endings(self) -> tuple[list[Ending], list[Ending]]:
        """Returns those of the team that learns, and those of the others."""
        ghost = self.ghost
        ours: list[Any] = []
        theirs: list[Any] = []
        for queue in ghost.trajectory_queues:
            is_learning = ghost._name_to_parsed_behavior_id[queue.behavior_id].team_id == ghost._learning_team
            new = {id(waiting): waiting for waiting in list(queue._queue.queue) if id(waiting) not in self._seen}
            self._seen.update(new)
            (ours if is_learning else theirs).extend(new.values())
        return self._results.endings(ours), self._results.endings(theirs)

    def _count(self, results: list[tuple[Any, float]]) -> None:
        ghosts = self.ghost.controller._ghost_trainers
        others = [ghost for team, ghost in ghosts.items() if team != self.ghost._learning_team]
        for rival in dict.fromkeys(filter(None, (getattr(ghost, "matches", None) for ghost in others))):
            rival.pool.met_by = self.ghost.brain_name
            for agent, result in results:
                if agent not in rival._began_earlier:
                    rival.games += 1
                    if rival.opponent:
                        rival.opponent.count(result)
                    if rival.is_measuring:
                        self._report(rival)
                rival._began_earlier.discard(agent)

    def _report(self, rival: Matches) -> None:
        met = [member for member in rival.pool.members if member.entry.get("is_fixed") and member.entry["games"]]
        self.ghost._stats_reporter.add_stat(WIN_RATE, float(np.mean([member.win_rate for member in met])))
