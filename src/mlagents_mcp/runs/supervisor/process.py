"""One small process for each launch. It starts the trainer, watches it, removes its leftovers and records the end."""

import os
import subprocess
import time
from contextlib import ExitStack, suppress

import psutil

from mlagents_mcp.checks.build import port_taken
from mlagents_mcp.errors import Failure
from mlagents_mcp.findings import Finding, errors
from mlagents_mcp.host import ports, processes, slurm, spawn
from mlagents_mcp.project import Project
from mlagents_mcp.records import load
from mlagents_mcp.runs.diagnosis.health import examine
from mlagents_mcp.runs.executors import dispatch
from mlagents_mcp.runs.launch import resume as resuming
from mlagents_mcp.runs.launch import resume_backup
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.store.records import Attempt, Outcome, RunFiles, RunRecord, StopRequest, read_record
from mlagents_mcp.runs.supervisor.monitor import TrainerMonitor
from mlagents_mcp.runs.view.outcome import judge, stored_config
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.runs.view.state import console_of, ended_state
from mlagents_mcp.trainer import arguments
from mlagents_mcp.trainer.config.settings import section
from mlagents_mcp.trainer.console import console_reader

_PLAY_SECONDS = 600
_BALLAST_BYTES = 256 * 1024
# Anything else would only happen again.
_PASSING_FAULTS = {"player_crashed", "trainer_crashed", "stalled", "never_connected", "port_in_use", "resources_low"}


class Supervisor:
    def __init__(self, project: Project, files: RunFiles, record: RunRecord) -> None:
        self._project, self._files, self._record = project, files, record
        self._signal: StopRequest | None = None
        self._cut_by_slurm = False
        self._job = os.environ.get("SLURM_JOB_ID") if self._attempt.settings.slurm else None
        spawn.catch_signals(self._on_end, self._on_time_limit)

    @property
    def _attempt(self) -> Attempt:
        return self._record.attempts[-1]

    def _on_end(self) -> None:
        who = "Slurm cancelled its job." if self._job else "Its supervisor was told to end, as at a shutdown."
        self._signal = self._signal or StopRequest(reason="interrupted", detail=who)

    def _on_time_limit(self) -> None:
        self._cut_by_slurm = self._job is not None
        self._signal = StopRequest(reason="interrupted", detail="Its Slurm job reached the time limit.")

    def _save(self) -> None:
        with suppress(OSError):  # on a full disk the run must still be watched
            self._record.save(self._files.record)

    def run(self) -> None:
        while True:
            attempt, own = self._attempt, self._files.attempt(self._attempt.number)
            attempt.supervisor = processes.own_id()
            self._save()
            with suppress(OSError):
                own.ballast.write_bytes(os.urandom(_BALLAST_BYTES))
            watch = TrainerMonitor(self._project, self._files, attempt, self._save, lambda: self._signal)
            code = self._train(watch)
            own.ballast.unlink(missing_ok=True)
            outcome = attempt.outcome = self._conclude(watch, code)
            # Written together with the next attempt, so that a run that goes on is never seen to have ended.
            following = self._next_attempt(outcome, watch.minutes)
            self._record.save(self._files.record)
            if following is None:
                return
            if self._cut_by_slurm:
                self._resubmit(following)
                return

    def _train(self, watch: TrainerMonitor) -> int | None:
        attempt, own = self._attempt, self._files.attempt(self._attempt.number)
        if survivor := ProcessTable().trainer(attempt, own.config):
            attempt.started_at = attempt.started_at or survivor.create_time()
            return watch.until_end(survivor, None)
        watch.stop = load(StopRequest, own.stop_request)
        if attempt.started_at or watch.stop:
            processes.kill_with_marker(attempt.marker("trainer"))
            return None
        with ExitStack() as held:
            try:
                attempt.port = self._claim_ports(held)
                return self._start_and_watch(watch, attempt.port)
            except Failure as failure:
                watch.findings += failure.details.get("findings") or [failure.as_finding()]
                watch.stop = StopRequest(reason="error")
                return None

    def _claim_ports(self, held: ExitStack) -> int:
        settings = self._attempt.settings
        first, count = settings.base_port or arguments.FIRST_BUILD_PORT, settings.game.num_envs
        port = held.enter_context(ports.claim(first, count, exact=settings.port_is_fixed))
        if port is None:
            finding = port_taken(ports.first_taken(first, count) or first)
            raise Failure(finding.code, finding.message, finding.fix, findings=[finding])
        return port

    def _start_and_watch(self, watch: TrainerMonitor, port: int) -> int | None:
        attempt, own = self._attempt, self._files.attempt(self._attempt.number)
        game = attempt.settings.game
        # The folder already holds our record, which the trainer would take for an earlier run.
        flags = arguments.flags(own.config, self._files.path, game, port, "--resume" if attempt.resumed else "--force")
        own_timeout = "timeout_wait" in section(stored_config(own.config), "env_settings")
        patience = [] if game.env_path or own_timeout else [f"{arguments.TIMEOUT_FLAG}={_PLAY_SECONDS}"]
        deadline, impatient = time.monotonic() + _PLAY_SECONDS, False
        while True:
            child = self._start([*flags, *patience])
            code = watch.until_end(psutil.Process(child.pid), child)
            console = console_of(self._files, attempt)
            last = console.exceptions[-1].line if console.exceptions else ""
            # Releases before 1.0 lack the flag and wait one minute for Play, so those are started again and again.
            impatient |= bool(patience) and arguments.TIMEOUT_FLAG in last
            again = arguments.TIMEOUT_FLAG in last or ("TimeOut" in last and not console.connected)
            if watch.stop or not (impatient and again) or time.monotonic() > deadline:
                return code
            patience = []
            own.console.write_bytes(b"")
            console_reader.cache_clear()

    def _start(self, flags: list[str]) -> subprocess.Popen[bytes]:
        attempt, trainer = self._attempt, self._attempt.settings.trainer
        command = [*trainer.command, *flags]
        env = trainer.environment() | attempt.marker("trainer").variables()
        log = self._files.attempt(attempt.number).console
        attempt.started_at = time.time()
        try:
            child = spawn.start(spawn.ignoring_sigterm(command) if self._job else command, self._project.root, env, log)
        except OSError as problem:
            fix = "If its environment was moved or its Python removed, create it again. check_setup tests it."
            raise Failure("trainer_broken", f"{trainer} cannot be started: {problem}.", fix) from None
        attempt.process = processes.identify(child.pid)
        self._save()
        return child

    def _conclude(self, watch: TrainerMonitor, code: int | None) -> Outcome:
        attempt, files = self._attempt, self._files
        console = console_of(files, attempt)
        outcome = judge(files, attempt, console, code, watch.stop or self._signal)
        outcome.findings, outcome.peak_memory = watch.findings, watch.pulsing.pulse.peak_memory
        if self._job and self._signal and not self._cut_by_slurm and slurm.was_preempted(self._job):
            self._cut_by_slurm, outcome.detail = True, "Its Slurm job was preempted."
        with suppress(OSError):  # what was kept stays kept, and the next resume puts it back
            outcome.undone = resume_backup.settle(files, attempt, console)
        if outcome.undone:
            outcome.saved = {}
            outcome.detail += " This resume changed nothing: the earlier weights and models are as they were."
            outcome.detail = outcome.detail.strip()
        run = self._as_ended(outcome)
        with suppress(OSError):
            for behavior in run.behaviors:
                run.checkpoints(behavior).protect_best(ended=True)
        outcome.health = examine(run)[0]
        return outcome

    def _as_ended(self, outcome: Outcome) -> Run:
        self._attempt.outcome = outcome
        return Run(self._project, self._files.path, observed=(ended_state(outcome), self._record))

    def _next_attempt(self, outcome: Outcome, minutes: float) -> Attempt | None:
        attempt, run = self._attempt, self._as_ended(outcome)
        asked_to_stop = self._files.attempt(attempt.number).stop_request.exists()
        if asked_to_stop or attempt.resumes_used >= attempt.settings.max_resumes:
            return None
        if self._cut_by_slurm:
            worthwhile = outcome.end_reason == "interrupted"
        else:
            faults = {finding.code for finding in errors(examine(run)[1])}
            worthwhile = (
                run.state.status == "failed" and not self._signal and bool(faults) and faults <= _PASSING_FAULTS
            )
        if not worthwhile:
            return None
        try:
            following = resuming.automatic(run, minutes)
        except (Failure, OSError) as problem:
            outcome.detail = f"{outcome.detail} It could not resume by itself: {problem}".strip()
            return None
        following.supervisor = None if self._cut_by_slurm else attempt.supervisor
        self._record.attempts.append(following)
        dispatch.pass_job_on(self._files, attempt, following)
        return following

    def _resubmit(self, attempt: Attempt) -> None:
        try:
            dispatch.start_supervisor(self._project, self._files, attempt)
        except Failure as failure:
            findings: list[Finding] = [failure.as_finding()]
            attempt.outcome = Outcome(end_reason="error", ended_at=time.time(), findings=findings, health="broken")
            attempt.outcome.undone = resume_backup.settle(self._files, attempt, console_of(self._files, attempt))
            self._save()


def main(project_json: str, run_id: str, token: str) -> None:
    project = Project.from_json(project_json)
    files = RunFiles(project.run_folder(run_id))
    record = read_record(files.path)
    if record and record.attempts and record.attempts[-1].token == token and record.attempts[-1].outcome is None:
        supervisor = Supervisor(project, files, record)
        with spawn.keep_awake():
            supervisor.run()
