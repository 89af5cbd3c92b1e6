"""Reading a run."""

import time
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from mlagents_mcp.base.codes import StoppedBy
from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.checks.facts import BehaviorFacts
from mlagents_mcp.host.files import modified
from mlagents_mcp.metrics.goal import Goal, as_goal
from mlagents_mcp.metrics.series import EMPTY, REWARD, Curves, Series
from mlagents_mcp.metrics.summaries import steps_per_second
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.game import game_in
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.store.checkpoints import Checkpoints
from mlagents_mcp.runs.store.files import AttemptFiles
from mlagents_mcp.runs.store.output import TrainerOutput
from mlagents_mcp.runs.store.records import Attempt, RunRecord, read_record, uid_from
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.runs.view.by_hand import settings_by_hand
from mlagents_mcp.runs.view.configs import stored_config
from mlagents_mcp.runs.view.console import console_of
from mlagents_mcp.runs.view.state import current_state
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings, curricula, section
from mlagents_mcp.trainer.console import Console


def _best_step(output: TrainerOutput, behavior: str) -> int | None:
    found = output.checkpoints(behavior)
    best = found.best_weights or found.best
    return best.step if best else None


class Run:
    """One look at a run. Each part is read when it is first asked for, and nothing is written."""

    def __init__(
        self,
        project: Project,
        folder: Path,
        process_table: ProcessTable | None = None,
        observed: tuple[State, RunRecord | None] | None = None,
        run_id: str | None = None,
    ) -> None:
        self.project, self.id = project, run_id or folder.name
        self.store = RunStore(project, folder)
        self.files = self.store.files
        self.process_table = process_table or ProcessTable()
        self._settings: dict[str, dict[str, Any] | None] = {}
        self._facts: dict[str, BehaviorFacts] = {}
        if observed:
            self._observed, self._stored = (*observed, TrainerOutput(self.store, observed[1])), observed[1]

    @classmethod
    def without_record(cls, project: Project, folder: Path, process_table: ProcessTable | None = None) -> "Run":
        """Looks at a run whose record is damaged as if it had been started by hand."""
        run = cls(project, folder, process_table)
        run._stored = None
        return run

    @classmethod
    def named(cls, project: Project, run_id: str) -> "Run":
        return cls(project, project.existing_run(run_id))

    @property
    def goal(self) -> Goal | None:
        return self.output.goal

    def judged_on(self, goal: str | Goal | None) -> "Run":
        """Makes this look at the run use the goal that a caller has given, if any, in place of the run's own."""
        if given := as_goal(goal):
            self.output.judge_on(given)
            self._facts.clear()
        return self

    @cached_property
    def _stored(self) -> RunRecord | None:
        return read_record(self.files.path)

    @cached_property
    def _observed(self) -> tuple[State, RunRecord | None, TrainerOutput]:
        return current_state(self.store, self._stored, self.process_table)

    @cached_property
    def output(self) -> TrainerOutput:
        return self._observed[2] if self._stored else TrainerOutput(self.store, None)

    @property
    def state(self) -> State:
        return self._observed[0]

    @property
    def record(self) -> RunRecord | None:
        # Without a record the state is not needed here, and working it out looks at every process.
        return self._stored and self._observed[1]

    @property
    def uid(self) -> str | None:
        """An id that stays the same when the run is renamed, archived or copied."""
        if self.record:
            return self.record.uid
        # The name of the first event file has a time, a host and a pid in it, and `--force` deletes that file.
        first = min(self.output.event_files, default=None)
        return first and uid_from(first)

    @property
    def stopped_by(self) -> StoppedBy | None:
        queued = self.record.waiting.outcome if self.record and self.record.waiting else None
        stop = (self.store.stop_request(self.attempt) or self.attempt.outcome) if self.attempt else queued
        return stop.stopped_by if stop else None

    @property
    def attempt(self) -> Attempt | None:
        """Our latest attempt, unless someone has trained in this folder by hand since."""
        return self.record.attempts[-1] if self.record and self.record.attempts and not self.state.inferred else None

    @property
    def attempt_files(self) -> AttemptFiles | None:
        return self.files.attempt(self.attempt.number) if self.attempt else None

    @cached_property
    def console(self) -> Console:
        return console_of(self.store, self.attempt) if self.attempt else Console()

    @property
    def effective_attempt(self) -> Attempt | None:
        """The latest attempt whose changes were kept, which leaves out resumes that were undone."""
        attempts = self.record.attempts if self.record and self.attempt else []
        return next((one for one in reversed(attempts) if not (one.outcome and one.outcome.undone)), None)

    @cached_property
    def config(self) -> dict[Any, Any]:
        attempt = self.effective_attempt
        return stored_config(self.files.attempt(attempt.number).config if attempt else self.files.saved_config)

    @property
    def game(self) -> GameSettings:
        """What the run was last played in, and how."""
        return self.effective_attempt.settings.game if self.effective_attempt else game_in(self.config)

    @property
    def launched_at(self) -> float:
        """When its last training began. For a run that was trained by hand, only the end is known."""
        return self.effective_attempt.created_at if self.effective_attempt else modified(self.files.saved_config)

    @property
    def config_path(self) -> str:
        if self.attempt:
            return str(self.project.path(self.attempt.settings.config_path))
        if self.record and self.record.waiting and not self.state.inferred:
            return str(self.project.path(self.record.waiting.config_path))
        return str(self.files.saved_config) if self.files.saved_config.exists() else ""

    @property
    def env_path(self) -> str | None:
        if self.attempt:
            return self.attempt.settings.game.env_path
        if self.record and self.record.waiting:
            return self.record.waiting.env_path
        return section(self.config, "env_settings").get("env_path")

    @cached_property
    def behaviors(self) -> list[str]:
        """The behaviors' names. The one trained most recently is first, and those left by an earlier run are last."""
        names = sorted({*self.output.behaviors, *self.console.behaviors})
        if len(names) < 2:
            return names
        # Behaviors that train side by side take turns at being newest, which would make a poll's default jump about.
        together = {*self.console.behaviors} if self.state.live else set()

        def recency(name: str) -> tuple[bool, float, bool]:
            curves = self.curves(name)
            if name in together:
                return (True, float("inf"), self.step(name) < (self.max_steps(name) or 0))
            return (bool(curves.scalars), curves.last_time, name in behavior_names(self.config))

        return sorted(names, key=recency, reverse=True)

    def behavior(self, name: str | None) -> str | None:
        """Returns the behavior that was asked for, or the default one, or None while the run has none."""
        if not name:
            return next(iter(self.behaviors), None)
        if name in self.behaviors or (self.state.live and name in behavior_names(self.config)):
            return name
        raise Failure(
            "behavior_not_found",
            f"Run {self.id!r} has no behavior {name!r}.",
            f"{did_you_mean(name, self.behaviors)}Its behaviors are: {', '.join(self.behaviors) or 'none yet'}.",
            behaviors=self.behaviors,
        )

    def trained_behavior(self, name: str | None) -> str:
        """Like `behavior`, but refuses a run that has none."""
        if behavior := self.behavior(name):
            return behavior
        fix = "Wait for its first checkpoint." if self.state.live else "diagnose_run says why."
        for cause in self.state.findings if self.state.inferred else ():
            raise Failure("checkpoint_not_found", f"{cause.message} {cause.evidence}", cause.fix)
        raise Failure("checkpoint_not_found", f"Run {self.id!r} has not trained anything.", fix)

    def curves(self, behavior: str | None) -> Curves:
        return EMPTY if behavior is None else self.output.curves(behavior)

    def first_new_step(self, behavior: str | None) -> int | None:
        """The step of the first summary that the latest launch wrote, or None while it has written none."""
        launches = self.curves(behavior).launches
        if not launches or (self.attempt and launches[-1].file not in self.output.event_files_since(self.attempt)):
            return None
        return launches[-1].first_step

    def checkpoints(self, behavior: str) -> Checkpoints:
        return self.output.checkpoints(behavior)

    def settings(self, behavior: str) -> dict[str, Any] | None:
        if behavior not in self._settings:
            is_ours = self.effective_attempt is not None
            own = behavior_settings(self.config, behavior) if is_ours else settings_by_hand(self.output, behavior)
            self._settings[behavior] = own
        return self._settings[behavior]

    def facts(self, behavior: str) -> BehaviorFacts:
        """They stay the same object, so that its curves are judged only once."""
        if behavior not in self._facts:
            settings = self.settings(behavior) or behavior_settings({}, behavior)
            is_warm = bool(settings["init_path"] or (self.record and self.record.parents))
            self._facts[behavior] = BehaviorFacts(
                behavior,
                self.curves(behavior),
                settings,
                curricula(self.config),
                is_warm,
                partial(_best_step, self.output, behavior),
            )
        return self._facts[behavior]

    def max_steps(self, behavior: str | None) -> int | None:
        behavior = behavior or next(iter(behavior_names(self.config)), None)
        settings = self.settings(behavior) if behavior else None
        return settings["max_steps"] if settings else None

    def step(self, behavior: str | None) -> int:
        """The current step, from any metric or console line, because a run may have steps and no reward."""
        if behavior is None:
            return 0
        curves, attempt = self.curves(behavior), self.attempt
        said = self.console.steps.get(behavior, 0) if attempt is self.effective_attempt else 0
        if said and attempt and self.first_new_step(behavior) is None:
            return said  # after a kill, the earlier launch's summaries reach beyond the checkpoint
        return max(said, curves.last_step) or (0 if self.state.live else self.saved_step(behavior))

    def steps_per_second(self, behavior: str | None) -> float | None:
        """The pace of the launch that is training now, or None if there is none or it is too early to say."""
        this_launch = self.first_new_step(behavior) is not None
        return steps_per_second(self.curves(behavior)) if self.state.phase == "training" and this_launch else None

    def seconds_left(self, behavior: str | None) -> int | None:
        rate, goal = self.steps_per_second(behavior), self.max_steps(behavior)
        if not (rate and goal):
            return None
        seconds = max(0, goal - self.step(behavior)) / rate
        if (attempt := self.attempt) and attempt.connected_at and (limit := attempt.settings.max_minutes):
            seconds = min(seconds, 60 * (limit - attempt.minutes_used) - (time.time() - attempt.connected_at))
        return max(0, round(seconds))

    def rewards(self, behavior: str | None) -> Series | None:
        return self.curves(behavior).scalars.get(REWARD)

    @property
    def ready(self) -> str | None:
        """The console line that shows the trainer to be ready. The supervisor records it, unless it has died."""
        return (self.attempt and self.attempt.ready) or (
            self.console.connected if any(map(self.first_new_step, self.console.behaviors)) else None
        )

    @property
    def has_checkpoint(self) -> bool:
        return any(one.weights and one.step for name in self.behaviors for one in self.checkpoints(name).listed)

    def saved_step(self, behavior: str) -> int:
        """The step of the newest whole model, or 0."""
        checkpoints = self.checkpoints(behavior)
        return newest.step if (newest := checkpoints.final or checkpoints.latest) else 0
