"""Launching, watching, resuming and stopping a campaign's runs, for its driver."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from mlagents_mcp.base.codes import Code, EndReason, status_of
from mlagents_mcp.base.errors import Failure, as_failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.capacity import ResourceUse, why_wait
from mlagents_mcp.campaigns.goals import check_goal
from mlagents_mcp.campaigns.healing import allows_retry, is_paused, passing_fault
from mlagents_mcp.campaigns.planning import with_campaign_settings
from mlagents_mcp.campaigns.records import CampaignRecord, JobResult, ShipStage
from mlagents_mcp.campaigns.request import Job, StartCampaign
from mlagents_mcp.campaigns.speed import speed_of
from mlagents_mcp.campaigns.stages.base import Strategy
from mlagents_mcp.campaigns.status import goals_of, is_unfinished
from mlagents_mcp.host import machine, processes
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.models.opponents import opponents_for
from mlagents_mcp.models.starting_weights import starting_weights
from mlagents_mcp.runs.control.stop import ask_to_stop
from mlagents_mcp.runs.diagnosis.health import check_health
from mlagents_mcp.runs.diagnosis.verdict import verdict_of
from mlagents_mcp.runs.executors import executor_for
from mlagents_mcp.runs.launch import start
from mlagents_mcp.runs.launch.request import ResumeRequest
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.store.records import Outcome, StopRequest, Waiting
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tasks.task import Silence

_QUEUED_LOOKS = 5  # how many queued jobs are read again in each tick, to see if a user has stopped or deleted them
_WORTH_WAITING_FOR: tuple[Code, ...] = ("busy", "slurm_unreachable")
_REFUSED_SECONDS = 5.0


class Scheduler:
    """Carries out what the strategies of a campaign's stages decide about runs."""

    def __init__(self, campaign: Campaign, request: StartCampaign, record: CampaignRecord, progress: Progress) -> None:
        self._campaign = campaign
        self._project = campaign.project
        self._request = request
        self._record = record
        self._progress = progress
        self._use = ResourceUse(self._project)
        self._to_resume: set[str] = set()
        self._given_up: set[str] = set()
        self._faults: dict[str, str] = {}  # of the runs that are to be started again
        self._refusals: dict[str, Finding] = {}  # of the runs that could not be
        self._queued: dict[str, None] = {}  # jobs last seen in the queue, with the one seen longest ago first
        self._silences: dict[str, Silence] = defaultdict(lambda: Silence(self._project))
        self._last_waiting = ""

    def _run(self, run_id: str, process_table: ProcessTable | None = None) -> Run:
        return Run(self._project, self._project.results / run_id, process_table)

    def take_up(self, strategy: Strategy) -> None:
        """Puts every job that is not done into the queue."""
        for job in strategy.jobs():
            with suppress(Failure):  # a job whose record is damaged fails at the first look
                run = self._run(job.run_id)
                if not run.files.path.is_dir() or is_unfinished(run) or self._goes_on(run, job, strategy):
                    self._enqueue(run, job)

    def _goes_on(self, run: Run, job: Job, strategy: Strategy) -> bool:
        """Nobody else resumes an auto campaign's runs, whether they have failed or have been given more steps."""
        if not self._request.auto or run.state.live:
            return False
        if not strategy.resumes_runs:
            return True
        if run.state.end_reason == "max_steps" and run.attempt:
            return run.attempt.settings.overrides != job.overrides
        return run.state.status == "failed" or run.state.end_reason == "time_limit"

    def _enqueue(self, run: Run, job: Job) -> None:
        if run.attempt:
            self._to_resume.add(run.id)
            return
        config = job.config_path
        with suppress(Failure):  # the launch will say that it is missing
            config = self._project.shorten(self._project.config_file(config))
        waiting = Waiting(driver=processes.own_id(), config_path=config, env_path=job.env_path)
        run.store.enqueue(self._campaign.name, waiting, job.note)

    def look(self, strategies: Sequence[Strategy]) -> tuple[dict[str, Run], list[Job]]:
        """Notes what has ended, and returns the live runs and the jobs that are still to be launched."""
        process_table = ProcessTable()
        live = {}
        jobs = [(job, strategy) for strategy in strategies for job in strategy.jobs()]
        for run_id in list(islice(self._queued, _QUEUED_LOOKS)):
            del self._queued[run_id]
        for job, strategy in (pair for pair in jobs if pair[0].run_id not in self._queued):
            run = self._run(job.run_id, process_table)
            try:
                if not run.files.path.is_dir():
                    self._record.results[run.id] = JobResult(end_reason="requested")  # deleted by hand
                elif self._awaits_launch(run):
                    self._queued[run.id] = None
                elif run.state.end_reason is None:
                    live[run.id] = run
                    self._to_resume.discard(run.id)  # a user may have resumed it first
                    self._keep_supervised(run)
                elif self._heals(run):
                    self._enqueue(run, job)
                    self._queued[run.id] = None
                else:
                    self._note_end(run, run.state.end_reason, job, strategy)
            except Failure as failure:  # a damaged record costs only its own job
                self._campaign.journal.add("ended", failure.message, run_id=run.id, end_reason="error")
                self._record.results[run.id] = JobResult(end_reason="error", broken=True)
        return live, [job for job, _ in jobs if job.run_id in self._queued]

    def _awaits_launch(self, run: Run) -> bool:
        if run.state.live:
            return run.attempt is None and not run.state.inferred
        return run.id in self._to_resume

    def _keep_supervised(self, run: Run) -> None:
        if attempt := run.attempt:
            heartbeat = run.store.heartbeat(attempt)
            sign = (attempt.number, attempt.supervisor, heartbeat and heartbeat.at)
            is_silent = self._silences[run.id].is_too_long(sign)
            if executor_for(attempt.settings).replace_supervisor(run.store, attempt, is_frozen=is_silent):
                del self._silences[run.id]
                self._campaign.journal.add("recovered", f"The supervisor of {run.id} was replaced.", run_id=run.id)

    def _heals(self, run: Run) -> bool:
        """A job that a user wrote has max_resumes for its own faults, but that needs a living supervisor."""
        if run.id in self._given_up or run.stopped_by == "user":
            return False
        if run.stopped_by == "editor":  # the driver launches nothing until Play has been pressed again
            self._faults[run.id] = run.state.detail
            return True
        if not (self._request.auto or run.state.end_reason == "lost") or not (fault := passing_fault(run)):
            return False
        self._faults[run.id] = fault
        return self._allows_retry(run)

    def _allows_retry(self, run: Run) -> bool:
        points = filter(None, (run.checkpoints(behavior).resume_point for behavior in run.behaviors))
        # Until the first episode has ended, the user is waiting to hear whether the game trains at all.
        is_attended = len(self._record.stages) == 1 and not any(map(run.rewards, run.behaviors))
        minutes = None if is_attended else self._request.max_minutes
        return allows_retry(self._record, run.id, sum(step for _, step in points), minutes)

    def _note_end(self, run: Run, reason: EndReason, job: Job, strategy: Strategy) -> None:
        self._use.measured.learn([run.id])
        detail = run.state.detail
        if run.stopped_by == "editor" and strategy.is_overdue and run.has_checkpoint:
            reason = strategy.when_overdue.reason  # it has saved, and its time ran out before the next press
        if job.require and status_of(reason) == "completed" and (missed := check_goal(run, job.require)):
            reason = "goal_missed"
            detail = missed.evidence
            with suppress(OSError):
                run.store.miss_goal(missed)
        self._campaign.journal.add("ended", detail, run_id=run.id, end_reason=reason)
        shipped = self._request.ship.behavior_name if self._request.auto and self._request.ship else None
        behavior = shipped if shipped in run.behaviors else run.behavior(None)
        score = Score(run.curves(behavior), goals_of(self._record).get(run.id))
        result = JobResult(
            end_reason=reason,
            score=score.final,
            sign=score.goal.sign,
            lesson=score.lesson(),
            broken=check_health(run)[0] == "broken",
            is_flat=reason == "stop_when" and verdict_of(run, behavior).learning == "not_learning",
            steps=run.step(behavior),
            speed=speed_of(run),
            refusal=self._refusals.get(run.id),
        )
        if result.succeeded and (shipping := self._record.last(ShipStage)):
            shipping.forget()  # a continued campaign has a new model to consider
        strategy.note_end(run, result)

    def stop(self, requests: dict[str, StopRequest]) -> None:
        for run_id, request in requests.items():
            self._queued.pop(run_id, None)
            self._to_resume.discard(run_id)
            self._given_up.add(run_id)
            with suppress(Failure):
                if (run := self._run(run_id)).state.live:
                    ask_to_stop(run, request.model_copy(update={"stopped_by": "campaign"}))

    def advance(self, strategy: Strategy, live: dict[str, Run], pending: list[Job], save: Callable[[], None]) -> None:
        """Stops what the stage has given up, lets it add jobs, and launches the next one if there is room."""
        own = {job.run_id for job in strategy.jobs()}
        pending = [job for job in pending if job.run_id in own]
        given_up = strategy.to_stop(live, pending)
        self.stop(given_up)
        # A run that is stopped for being done is still wanted, should it fail to save.
        self._given_up -= {run_id for run_id, request in given_up.items() if status_of(request.reason) == "completed"}
        ready = (job for job in pending if job.run_id not in given_up and strategy.may_start(job))
        # Jobs start in order, so that small ones cannot starve a large one, and one at a time, as each takes room.
        first = next(ready, None)
        if not (first and first.run_id in self._refusals):
            self._record.waiting_for = ""
        if first:
            if not is_paused(self._record, first.run_id) and self._has_room(first, live):
                self._launch(with_campaign_settings(first, self._request), strategy)
            elif self._record.waiting_for and first.run_id != self._last_waiting:
                self._last_waiting = first.run_id
                self._run(first.run_id).store.journal.add("waiting", f"It waits for {self._record.waiting_for}.")
        elif strategy.advance(live, lambda job: self._has_room(job, live)):
            save()  # a new driver must know of the jobs whose folders it finds
            added = [job for job in strategy.jobs() if job.run_id not in own]
            for job in added:
                self._enqueue(self._run(job.run_id), job)
            self.advance(strategy, live, added, save)

    def _has_room(self, job: Job, live: dict[str, Run]) -> bool:
        request = self._request
        if self._project.relayed and live:
            self._record.waiting_for = "the Editor, which plays one run at a time"
            return False
        running = self._use.needs_of_runs(live.values())
        wanted = self._use.needs_of(with_campaign_settings(job, request))
        here = machine.measure(self._project.results)
        self._record.waiting_for = why_wait(wanted, running, here, request.max_parallel, request.min_free_gb) or ""
        return not self._record.waiting_for

    def _launch(self, job: Job, strategy: Strategy) -> None:
        self._queued.pop(job.run_id, None)
        try:
            if not self._awaits_launch(self._run(job.run_id)):
                return
        except Failure:  # the next look deals with a job that was stopped, deleted or damaged in the queue
            return
        try:
            job = strategy.prepared(job)
            if not (job.run_id in self._to_resume and strategy.resumes_runs and self._resumed(job)):
                weights = starting_weights(self._project, job, self._progress)
                opponents = opponents_for(self._project, job, self._progress)
                start.force(self._project, job, weights, self._progress, self._campaign.name, opponents)
        except (Failure, OSError) as problem:
            self._note_refusal(self._run(job.run_id), as_failure(problem, f"Launching {job.run_id!r}"))
            return
        self._to_resume.discard(job.run_id)
        self._refusals.pop(job.run_id, None)
        self._campaign.journal.add("launched", "Its turn had come, and there was room.", run_id=job.run_id)
        if fault := self._faults.pop(job.run_id, None):
            self._campaign.journal.add("recovered", f"{job.run_id} was started again. {fault}", run_id=job.run_id)

    def _note_refusal(self, run: Run, failure: Failure) -> None:
        self._record.waiting_for = f"this to pass: {failure.message.rstrip('.')}"
        if failure.code in _WORTH_WAITING_FOR:
            time.sleep(_REFUSED_SECONDS)
            return
        for journal in (run.store.journal, self._campaign.journal):
            journal.add("refused", failure.message, code=failure.code, fix=failure.fix, run_id=run.id)
        self._refusals[run.id] = failure.findings[0]
        with suppress(Failure):
            # All that an auto campaign launches has passed these checks before, so the cause may well go away.
            if self._request.auto and self._allows_retry(run):
                return
        self._to_resume.discard(run.id)
        self._given_up.add(run.id)
        with suppress(Failure):
            run.store.end_in_queue(Outcome.of_failure(failure))

    def _resumed(self, job: Job, extra_steps: int | None = None) -> bool:
        """Returns False for a run that was cut off before its first checkpoint, and so has to begin again."""
        request = ResumeRequest(run_id=job.run_id, extra_steps=extra_steps)
        if self._request.auto:
            request.overrides = job.overrides
            request.by_clock = job.by_clock
            request.max_minutes = job.max_minutes
        try:
            start.resume(self._project, request, self._progress, self._campaign.name)
        except Failure as failure:
            if failure.code == "nothing_to_train" and not extra_steps:  # it was cut off just before its last save
                return self._resumed(job, extra_steps=1)
            if failure.code != "no_checkpoint":
                raise
            return False
        return True
