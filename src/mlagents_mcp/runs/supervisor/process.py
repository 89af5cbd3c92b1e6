"""One small process for each launch. It starts the trainer, watches it, removes its leftovers and records the end."""

import math
import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from mlagents_mcp.base.codes import PASSING_FAULTS, status_of
from mlagents_mcp.base.errors import Failure, as_failure
from mlagents_mcp.base.findings import Finding, errors
from mlagents_mcp.checks.build import port_taken
from mlagents_mcp.game.relay import PLAY_SECONDS, Relay
from mlagents_mcp.host import machine, ports, processes, spawn
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.diagnosis.health import check_health
from mlagents_mcp.runs.executors import executor_for
from mlagents_mcp.runs.launch import resume
from mlagents_mcp.runs.launch.finish import as_ended, conclude, record_failure
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.store.output import TrainerOutput
from mlagents_mcp.runs.store.records import Attempt, Outcome, RunRecord, StopRequest
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.runs.supervisor.monitor import TrainerMonitor
from mlagents_mcp.runs.supervisor.moved_folder import FolderTracker
from mlagents_mcp.runs.supervisor.notifier import Notifier
from mlagents_mcp.runs.view.configs import stored_config
from mlagents_mcp.runs.view.console import console_of
from mlagents_mcp.runs.view.outcome import outcome_of
from mlagents_mcp.trainer import arguments
from mlagents_mcp.trainer.config import values
from mlagents_mcp.trainer.console import console_reader
from mlagents_mcp.trainer.plugin import most_threads, plugin_variables

_FROZEN = Finding(
    "stalled",
    "error",
    "The trainer had frozen, so it was killed.",
    "It did not save or exit when it was asked to stop.",
    "Close what competes for the machine, and train on from its last checkpoint.",
)


class Supervisor:
    """Sees one launch through, including the resumes that it makes by itself."""

    def __init__(self, store: RunStore, record: RunRecord) -> None:
        self._store, self._record, self._folder = store, record, FolderTracker(store)
        self._executor = executor_for(self._attempt.settings)
        self._signal: StopRequest | None = None
        self._warned, self._notifier = False, Notifier()
        spawn.catch_signals(lambda: self._on_signal(warning=False), lambda: self._on_signal(warning=True))

    @property
    def _attempt(self) -> Attempt:
        return self._record.attempts[-1]

    def _on_signal(self, warning: bool) -> None:
        self._warned |= warning
        self._signal = StopRequest(reason="interrupted", detail=self._executor.explain_signal(self._warned))

    def run(self) -> None:
        while True:
            attempt, monitor = (
                self._attempt,
                TrainerMonitor(self._store, self._record, self._folder, lambda: self._signal, self._notifier),
            )
            attempt.supervisor = processes.own_id()
            monitor.save()
            self._store.reserve_space(attempt)
            code = self._train(monitor)
            self._store.release_space(attempt)
            outcome = outcome_of(
                TrainerOutput(self._store, self._record),
                attempt,
                console_of(self._store, attempt),
                code,
                monitor.stop or self._signal,
            )
            outcome.findings += monitor.conditions.findings
            if attempt.settings.relayed and not (monitor.stop or self._signal):
                monitor.guarded(self._note_lost_editor, outcome)
            if monitor.ignored_interrupt and outcome.end_reason == "error" and not errors(outcome.findings):
                outcome.findings.append(_FROZEN)
            outcome.peak_memory = monitor.heartbeat.latest.peak_memory
            outcome.peak_cores = monitor.heartbeat.latest.peak_cores
            resubmit = self._executor.why_resubmit(self._warned) if self._signal else None
            outcome.detail = resubmit if resubmit and outcome.end_reason == "interrupted" else outcome.detail
            monitor.guarded(conclude, self._store, self._record, outcome)
            why = monitor.guarded(self._why_resume, outcome, resubmit)
            following = self._next_attempt(outcome, monitor.conditions.minutes) if why else None
            if following and not resubmit:
                following.supervisor = attempt.supervisor
            self._store.end_attempt(self._record, following, why or "")
            if following and resubmit:
                try:
                    self._executor.submit(self._store, following)
                except Failure as failure:
                    record_failure(self._store, self._record, failure)
            if not following:
                monitor.guarded(self._notifier.ended, as_ended(self._store, self._record))
            if resubmit or not following:
                return

    def _note_lost_editor(self, outcome: Outcome) -> None:
        """The trainer takes the loss of the Editor for an interrupt, and saves."""
        state = Relay(self._store.project).state
        was_lost = state.phase != "playing" or state.changed_at > (self._attempt.started_at or math.inf)
        if was_lost and outcome.end_reason in ("interrupted", "error"):
            outcome.end_reason = "interrupted"
            outcome.detail = state.problem[0]
            outcome.stopped_by = "editor"

    def _train(self, monitor: TrainerMonitor) -> int | None:
        """Starts the trainer, or adopts one whose supervisor died, and returns its exit code once it has ended."""
        attempt = self._attempt
        folder = self._folder.path_for_trainer(attempt.settings.trainer)
        if survivor := ProcessTable().trainer(attempt):
            attempt.started_at = attempt.started_at or processes.start_time(survivor)
            return monitor.until_end(survivor, None)
        monitor.stop = self._store.stop_request(attempt)
        if attempt.started_at or monitor.stop:
            processes.kill_with_marker(attempt.marker("trainer"))
            return None
        with ExitStack() as held:
            try:
                attempt.port = self._claim_ports(held)
                return self._start_and_watch(monitor, folder, attempt.port)
            except Failure as failure:
                monitor.conditions.findings += failure.findings
                monitor.stop = StopRequest(reason="error")
                return None

    def _claim_ports(self, held: ExitStack) -> int:
        settings = self._attempt.settings
        if settings.relayed:
            return arguments.EDITOR_PORT
        first, count = settings.base_port or arguments.FIRST_BUILD_PORT, settings.game.num_envs
        port = held.enter_context(ports.claim(first, count, exact=settings.port_is_fixed))
        if port is None:
            finding = port_taken(ports.first_taken(first, count) or first)
            raise Failure(finding.code, finding.message, finding.fix, findings=[finding])
        return port

    def _start_and_watch(self, monitor: TrainerMonitor, folder: Path, port: int) -> int | None:
        attempt, own = self._attempt, self._store.files.attempt(self._attempt.number)
        game, config = attempt.settings.game, stored_config(own.config)
        # The folder already holds our record, which the trainer would take for an earlier run.
        mode = "--resume" if attempt.resumed else "--force"
        timeout = arguments.timeout_in(config) or (None if game.env_path else PLAY_SECONDS)
        timeout_flags = [f"{arguments.TIMEOUT_FLAG}={timeout}"] if timeout else []
        code = self._watch(monitor, self._start(arguments.flags(own.config, folder, game, port, mode, *timeout_flags)))
        refusals = console_of(self._store, attempt).exceptions
        if monitor.stop or not (timeout and refusals and arguments.TIMEOUT_FLAG in refusals[-1].line):
            return code
        # A release before 1.0 has refused the flag, before it began to listen. Our plugin sets its time-out instead.
        own.console.write_bytes(b"")
        console_reader.cache_clear()
        accepted = own.config.with_stem("config-without-timeout")
        write_atomically(accepted, values.dump(arguments.without_timeout(config)).encode())
        return self._watch(monitor, self._start(arguments.flags(accepted, folder, game, port, mode), timeout))

    def _watch(self, monitor: TrainerMonitor, child: subprocess.Popen[bytes]) -> int | None:
        monitor.save()
        return monitor.until_end(psutil.Process(child.pid), child)

    def _start(self, flags: list[str], timeout: int | None = None) -> subprocess.Popen[bytes]:
        attempt, trainer = self._attempt, self._attempt.settings.trainer
        command = [*trainer.command, *flags]
        env = trainer.environment(attempt.settings.game.torch_device)
        others = {mark.token for _, mark in processes.marked() if mark.role == "supervisor"} - {attempt.token}
        cores = machine.measure(self._store.files.path).cores
        env |= attempt.marker("trainer").variables() | plugin_variables(
            env,
            attempt=attempt.number,
            timeout=timeout,
            relay=attempt.settings.relayed and (Relay(self._store.project).state.address or os.devnull),
            learner=attempt.settings.learner,
            league=attempt.settings.league,
            early=attempt.settings.keep_early,
            seconds=attempt.seconds_by_clock,
            speedups=attempt.settings.speedups or self._store.project.speedups,
            threads=most_threads(cores, attempt.settings.game.num_envs, len(others)),
        )
        log = self._store.files.attempt(attempt.number).console
        attempt.started_at = time.time()
        try:
            child = spawn.start(self._executor.trainer_command(command), self._store.project.root, env, log)
        except OSError as problem:
            fix = "If its environment was moved or its Python removed, create it again. check_setup tests it."
            raise Failure("trainer_broken", f"{trainer} cannot be started. {as_failure(problem)}", fix) from None
        attempt.process = processes.identify(child.pid)
        return child

    def _why_resume(self, outcome: Outcome, resubmit: str | None) -> str | None:
        """Says why max_resumes calls for another attempt, if it does."""
        attempt = self._attempt
        if self._store.stop_request(attempt) or attempt.resumes_used >= attempt.settings.max_resumes:
            return None
        if self._signal or status_of(outcome.end_reason) != "failed":
            return resubmit if outcome.end_reason == "interrupted" else None
        faults = errors(check_health(as_ended(self._store, self._record))[1])
        return faults[0].message if faults and all(fault.code in PASSING_FAULTS for fault in faults) else None

    def _next_attempt(self, outcome: Outcome, minutes: float) -> Attempt | None:
        try:
            return resume.automatic(as_ended(self._store, self._record), minutes)
        except (Failure, OSError) as problem:
            outcome.detail = f"{outcome.detail} It could not resume by itself: {as_failure(problem)}".strip()
            return None


def main(project_json: str, run_id: str, token: str) -> None:
    project = Project.from_json(project_json)
    store = RunStore(project, project.run_folder(run_id))
    record = store.read()
    if record and record.attempts and record.attempts[-1].token == token and record.attempts[-1].outcome is None:
        supervisor = Supervisor(store, record)
        with spawn.keep_awake():
            supervisor.run()
