"""The detached process that carries a campaign out. All that it knows is on disk, so another can take over."""

import time
import traceback
from contextlib import suppress
from itertools import islice

from mlagents_mcp.base.codes import Code, EndReason, status_of
from mlagents_mcp.base.errors import Failure, as_failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.capacity import ResourceUse, why_wait
from mlagents_mcp.campaigns.goals import check_goal
from mlagents_mcp.campaigns.planning import with_campaign_settings
from mlagents_mcp.campaigns.records import Campaign, CampaignEnd, JobResult
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.campaigns.shipping import Shipping
from mlagents_mcp.campaigns.status import CAMPAIGN_STOP, is_unfinished, job_status
from mlagents_mcp.campaigns.strategies import strategy_for
from mlagents_mcp.host import machine, processes, spawn
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.control.stop import ask_to_stop
from mlagents_mcp.runs.diagnosis.health import check_health
from mlagents_mcp.runs.launch import start
from mlagents_mcp.runs.launch.request import ResumeRequest
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.store.records import Outcome, StopRequest, Waiting
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tasks import notices

_TICK_SECONDS = 0.5
_BEAT_SECONDS = 5.0
_QUEUED_LOOKS = 5  # how many queued jobs are read again in each tick, to see if a user has stopped or deleted them
_TRANSIENT_REFUSALS: tuple[Code, ...] = ("busy", "slurm_unreachable")
_OUT_OF_TIME = StopRequest(reason="interrupted", detail="Its campaign reached max_minutes.")


class Driver:
    """Launches and stops a campaign's runs as its strategy decides, within the campaign's limits."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign, self._project = campaign, campaign.project
        plan = campaign.plan()
        self._request, self._record = plan.request, campaign.read()
        self._signalled, self._only_measures = False, bool(plan.auto and plan.auto.measuring_minutes)
        # Its runs do not inherit this, so there is one notice, and not one for each trial.
        self._urls = notices.take_addresses()
        spawn.catch_signals(self._on_signal)
        self._strategy = strategy_for(campaign, plan, self._request, self._record)
        ship = self._request.ship
        self._shipping = ship and Shipping(self._project, self._request, ship, self._record)
        self._goals = {job.run_id: job.require for job in self._request.jobs or [] if job.require}
        self._use = ResourceUse(self._project)
        self._to_continue: set[str] = set()
        self._queued: dict[str, None] = {}  # jobs last seen in the queue, with the one seen longest ago first
        self._saved = ""
        self._last_waiting = ""

    def _on_signal(self) -> None:
        self._signalled = True

    def _run(self, run_id: str, process_table: ProcessTable | None = None) -> Run:
        return Run(self._project, self._project.results / run_id, process_table)

    def _save(self) -> None:
        record = self._record
        content = record.model_dump_json(exclude={"beat_at", "minutes_used", "results"}) + str(len(record.results))
        if content != self._saved or time.time() - record.beat_at > _BEAT_SECONDS:
            record.beat_at, self._saved = time.time(), content
            record.save(self._campaign.record_file)

    def take_over(self) -> None:
        """Enters itself in the record, and puts every job that is not done back into the queue."""
        record = self._record
        self._campaign.journal.add("driver_started", "It continues the campaign." if record.driver else "It is new.")
        # An auto campaign has shared out its time, so one that was merely stopped goes on with what it had left.
        if record.ending and not (self._request.auto and record.ending.reason == "requested"):
            runs = ((self._run(one), record.results.get(one)) for one in record.run_ids(self._request))
            record.minutes_used, record.episodes_to_rank = 0.0, None
            record.steps_before = sum(job_status(run, result, None, True).step for run, result in runs)
        record.driver, record.folder, record.ending = processes.own_id(), str(self._campaign.folder), None
        if record.outcome and not record.outcome.deployed:
            record.winner = record.outcome = record.ranking_began = None
        for run_id, result in list(record.results.items()):
            if self._strategy.tries_again(run_id, result, (self._project.results / run_id).is_dir()):
                del record.results[run_id]
        for job in self._strategy.jobs():
            with suppress(Failure):  # a job whose record is damaged fails at the first look
                run = self._run(job.run_id)
                if run.attempt and is_unfinished(run):
                    self._to_continue.add(job.run_id)
                elif not run.files.path.is_dir() or is_unfinished(run):
                    self._enqueue(job)
        self._save()

    def _enqueue(self, job: Job) -> None:
        config = job.config_path
        with suppress(Failure):  # the launch will say that it is missing
            config = self._project.shorten(self._project.config_file(config))
        waiting = Waiting(driver=processes.own_id(), config_path=config, env_path=job.env_path)
        self._run(job.run_id).store.enqueue(self._campaign.name, waiting, job.note)

    def drive(self) -> None:
        record, last = self._record, time.monotonic()
        while not self._signalled:  # at a shutdown the runs save themselves, and the campaign can be continued
            live, pending = self._look()
            limit, open_ids = self._request.max_minutes, [*live, *(job.run_id for job in pending)]
            over: CampaignEnd | None
            out_of_time = bool(limit and record.minutes_used >= limit)
            was_cut_off = out_of_time and any(one.end_reason == "interrupted" for one in record.results.values())
            if self._campaign.stop_file.exists():
                self._stop(dict.fromkeys(open_ids, CAMPAIGN_STOP))
                if self._shipping:
                    self._shipping.stop()
                over = CampaignEnd(status="stopped", reason="requested")
            elif not (open_ids or was_cut_off or self._strategy.jobs()) and (over := self._strategy.ending()):
                over = self._ship(over)
            elif out_of_time:
                self._stop(dict.fromkeys(open_ids, _OUT_OF_TIME))
                over = CampaignEnd(status="stopped", reason="time_limit", detail=f"It reached max_minutes, {limit:g}.")
            else:
                self._advance(live, pending)
                over = None
            record.minutes_used, last = record.minutes_used + (time.monotonic() - last) / 60, time.monotonic()
            with suppress(OSError):  # on a full disk the runs stop themselves, and still have to be seen out
                self.end(over) if over and not live else self._save()
            if record.ending:
                return
            time.sleep(_TICK_SECONDS)

    def _ship(self, trained: CampaignEnd) -> CampaignEnd | None:
        """Returns how the campaign ends, or None while it is still shipping."""
        if self._request.auto and not self._request.jobs:  # it did not get as far as training
            return trained
        if self._shipping and not self._record.outcome:
            self._record.waiting_for = ""
            self._shipping.advance()
        if (outcome := self._record.outcome) and outcome.failed:
            return CampaignEnd(status="failed", reason="finished", detail=outcome.reason)
        return trained if outcome or not self._shipping else None

    def end(self, ending: CampaignEnd) -> None:
        self._campaign.journal.add("ended", ending.detail, status=ending.status, end_reason=ending.reason)
        self._record.ending, self._record.doing = ending, ""
        if not self._only_measures:
            self._write_report()  # first, so that whoever sees the end also finds the report
        self._save()
        if self._urls and ending.reason != "requested" and not self._only_measures:
            outcome, name = self._record.outcome, self._campaign.name
            report = self._campaign.report
            next_step = f"Its report is {report}" if report.exists() else f"get_campaign shows {name}'s runs."
            said = dict.fromkeys([outcome.reason if outcome else "", ending.detail, next_step])
            notices.send(
                self._urls,
                f"Campaign {name} {ending.status}",
                " ".join(filter(None, said)),
                self._campaign.journal,
                wait=True,
            )

    def _write_report(self) -> None:
        try:
            self._campaign.report.unlink(missing_ok=True)  # one from before would tell of another end
            # Here, because a driver waits for days and has no other use for matplotlib.
            from mlagents_mcp.campaigns.report import write_campaign_report

            write_campaign_report(self._campaign, self._record)
        except Exception as problem:
            traceback.print_exc()
            self._campaign.journal.add("check_failed", f"No report was written: {problem}. write_report tries again.")

    def _look(self) -> tuple[dict[str, Run], list[Job]]:
        """Notes what has ended, and returns the live runs and the jobs that are still to be launched."""
        process_table, live, jobs = ProcessTable(), {}, self._strategy.jobs()
        for run_id in list(islice(self._queued, _QUEUED_LOOKS)):
            del self._queued[run_id]
        for run in (self._run(job.run_id, process_table) for job in jobs if job.run_id not in self._queued):
            try:
                if not run.files.path.is_dir():
                    self._record.results[run.id] = JobResult(end_reason="requested")  # deleted by hand
                elif self._awaits_launch(run):
                    self._queued[run.id] = None
                elif run.state.end_reason is None:
                    live[run.id] = run
                else:
                    self._note_end(run, run.state.end_reason)
            except Failure as failure:  # a damaged record costs only its own job
                self._campaign.journal.add("ended", failure.message, run_id=run.id, end_reason="error")
                self._record.results[run.id] = JobResult(end_reason="error", broken=True)
        return live, [job for job in jobs if job.run_id in self._queued]

    def _awaits_launch(self, run: Run) -> bool:
        if run.state.live:
            return run.attempt is None and not run.state.inferred
        return run.id in self._to_continue

    def _note_end(self, run: Run, reason: EndReason) -> None:
        self._use.measured.learn([run.id])
        detail, goal = run.state.detail, self._goals.get(run.id)
        if goal and status_of(reason) == "completed" and (missed := check_goal(run, goal)):
            reason, detail = "goal_missed", missed.evidence
            with suppress(OSError):
                run.store.miss_goal(missed)
        self._campaign.journal.add("ended", detail, run_id=run.id, end_reason=reason)
        behavior, broken = run.behavior(None), check_health(run)[0] == "broken"
        if status_of(reason) == "completed" and not broken:
            self._record.winner = self._record.outcome = None  # a continued campaign has a new model to consider
        score = Score(run.curves(behavior), self._strategy.goal_for(run.id))
        self._strategy.note_end(
            run,
            JobResult(
                end_reason=reason, score=score.final, lesson=score.lesson(), broken=broken, steps=run.step(behavior)
            ),
        )

    def _stop(self, requests: dict[str, StopRequest]) -> None:
        for run_id, request in requests.items():
            self._queued.pop(run_id, None)
            with suppress(Failure):
                if (run := self._run(run_id)).state.live:
                    ask_to_stop(run, request.model_copy(update={"stopped_by": "campaign"}))

    def _advance(self, live: dict[str, Run], pending: list[Job]) -> None:
        self._record.waiting_for = ""
        given_up = self._strategy.to_stop(live, pending)
        self._to_continue -= given_up.keys()
        self._stop(given_up)
        pending = [job for job in pending if job.run_id not in given_up]
        if not any(map(self._strategy.may_start, pending)) and self._strategy.add_jobs(
            live, lambda job: self._has_room(job, live)
        ):
            self._save()
            pending = [job for job in self._strategy.jobs() if not (self._project.results / job.run_id).exists()]
            for job in pending:
                self._enqueue(job)
        # Jobs start in order, so that small ones cannot starve a large one, and one at a time, as each takes room.
        first = next(filter(self._strategy.may_start, pending), None)
        if first and self._has_room(first, live):
            self._launch(with_campaign_settings(first, self._request))
        if first and self._record.waiting_for and first.run_id != self._last_waiting:
            self._last_waiting = first.run_id
            self._run(first.run_id).store.journal.add("waiting", f"It waits for {self._record.waiting_for}.")

    def _has_room(self, job: Job, live: dict[str, Run]) -> bool:
        request, running = self._request, self._use.needs_of_runs(live.values())
        wanted, here = (
            self._use.needs_of(with_campaign_settings(job, request)),
            machine.measure(self._project.results),
        )
        self._record.waiting_for = why_wait(wanted, running, here, request.max_parallel, request.min_free_gb) or ""
        return not self._record.waiting_for

    def _launch(self, job: Job) -> None:
        self._queued.pop(job.run_id, None)
        with suppress(Failure):  # the next look deals with a job that was stopped, deleted or damaged in the queue
            if self._awaits_launch(self._run(job.run_id)):
                self._start(job)

    def _start(self, job: Job) -> None:
        try:
            if job.run_id not in self._to_continue or not self._resumed(job):
                start.force(self._project, self._strategy.prepared(job), Progress(), self._campaign.name)
            self._campaign.journal.add("launched", "Its turn had come, and there was room.", run_id=job.run_id)
        except (Failure, OSError) as problem:
            failure = as_failure(problem, f"Launching {job.run_id!r}")
            if failure.code in _TRANSIENT_REFUSALS:
                self._record.waiting_for = failure.message
                time.sleep(_BEAT_SECONDS)
                return
            store = self._run(job.run_id).store
            store.journal.add("refused", failure.message, code=failure.code, fix=failure.fix)
            store.end_in_queue(Outcome.of_failure(failure))
        self._to_continue.discard(job.run_id)

    def _resumed(self, job: Job) -> bool:
        """Returns False for a run that was cut off before its first checkpoint, and so has to begin again."""
        try:
            start.resume(self._project, ResumeRequest(run_id=job.run_id), Progress(), self._campaign.name)
        except Failure as failure:
            if failure.code != "no_checkpoint":
                raise
            return False
        return True


def main(project_json: str, name: str) -> None:
    driver = Driver(Campaign(Project.from_json(project_json), name))
    try:
        driver.take_over()
        with spawn.keep_awake():
            driver.drive()
    except Exception as problem:
        traceback.print_exc()
        driver.end(CampaignEnd(status="failed", reason="error", detail=f"Its driver failed: {problem}"))
