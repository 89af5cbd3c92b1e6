"""The detached process that carries a campaign out. All that it knows is on disk, so another can take over."""

import time
import traceback
from contextlib import suppress
from typing import TYPE_CHECKING

from mlagents_mcp.campaigns.capacity import MemoryUse, why_wait
from mlagents_mcp.campaigns.leaderboard import leaderboard
from mlagents_mcp.campaigns.planning import parents_of, with_campaign_settings
from mlagents_mcp.campaigns.queued_runs import STOPPED_WITH_CAMPAIGN, close_place, hold_place, is_unfinished, score_of
from mlagents_mcp.campaigns.records import Campaign, CampaignEnd, Result
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.errors import Failure, as_failure
from mlagents_mcp.host import machine, processes, spawn
from mlagents_mcp.progress import Progress
from mlagents_mcp.project import Project
from mlagents_mcp.runs.control import stop as ending
from mlagents_mcp.runs.diagnosis.health import examine
from mlagents_mcp.runs.launch import start as launch
from mlagents_mcp.runs.launch.request import ResumeRequest
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.status import EndReason, status_of
from mlagents_mcp.runs.store.records import Outcome, StopRequest
from mlagents_mcp.runs.view.run import Run

if TYPE_CHECKING:
    from mlagents_mcp.campaigns.strategies.sweep import SweepStrategy

_TICK_SECONDS = 0.5
_BEAT_SECONDS = 5.0
_PASSING_REFUSALS = ("busy", "slurm_unreachable")
_CUT_OFF = ("requested", "interrupted", "lost", "disk_full")
_OUT_OF_TIME = "Its campaign reached max_minutes."
_DROPPED = "Its sweep dropped it: it trailed the trials that finished."


class Driver:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign, self._project = campaign, campaign.project
        plan = campaign.plan()
        self._request, self._ledger = plan.request, campaign.ledger()
        self._signalled = False
        spawn.catch_signals(self._on_signal)
        self._sweeping: SweepStrategy | None = None
        if self._request.sweep:
            from mlagents_mcp.campaigns.strategies import (
                sweep as sweeping,  # Optuna is slow to import, and chains do without
            )

            self._sweeping = sweeping.SweepStrategy(campaign, plan, self._request.sweep, self._ledger)
        self._memory = MemoryUse(self._project)
        self._to_continue: set[str] = set()
        self._saved = ""

    def _on_signal(self) -> None:
        self._signalled = True

    def _open_jobs(self) -> list[Job]:
        jobs = self._sweeping.jobs() if self._sweeping else self._request.jobs or []
        return [with_campaign_settings(job, self._request) for job in jobs if job.run_id not in self._ledger.results]

    def _save(self) -> None:
        ledger = self._ledger
        content = ledger.model_dump_json(exclude={"beat_at", "minutes_used"})
        if content != self._saved or time.time() - ledger.beat_at > _BEAT_SECONDS:
            ledger.beat_at, self._saved = time.time(), content
            ledger.save(self._campaign.ledger_file)

    def take_over(self) -> None:
        ledger = self._ledger
        ledger.minutes_used = 0.0 if ledger.ending else ledger.minutes_used
        ledger.driver, ledger.folder, ledger.ending = processes.own_id(), str(self._campaign.folder), None
        for run_id, result in list(ledger.results.items()):
            # A run may since have been mended and resumed, or pruned so that it starts anew.
            exists = (self._project.results / run_id).is_dir()
            told_the_sweep_enough = self._sweeping and not exists and result.end_reason not in _CUT_OFF
            if not result.succeeded and not told_the_sweep_enough:
                del ledger.results[run_id]
        for job in self._open_jobs():
            folder = self._project.results / job.run_id
            run = Run(self._project, folder) if folder.is_dir() else None
            if run is None or is_unfinished(run):
                if run and run.attempt:
                    self._to_continue.add(job.run_id)
                else:
                    hold_place(self._campaign, job)
        self._save()

    def drive(self) -> None:
        ledger, last = self._ledger, time.monotonic()
        while not self._signalled:  # at a shutdown the runs save themselves, and the campaign can be continued
            live, pending = self._look()
            limit = self._request.max_minutes
            over: CampaignEnd | None
            open_ids = [*live, *(job.run_id for job in pending)]
            if self._campaign.stop_file.exists():
                self._stop(open_ids, "requested", STOPPED_WITH_CAMPAIGN)
                over = CampaignEnd(status="stopped", reason="requested")
            elif limit and ledger.minutes_used >= limit:
                self._stop(open_ids, "interrupted", _OUT_OF_TIME)
                over = CampaignEnd(status="stopped", reason="time_limit", detail=f"It reached max_minutes, {limit:g}.")
            else:
                self._advance(live, pending)
                over = None if self._open_jobs() else self._verdict()
            ledger.ending = None if live else over
            ledger.minutes_used, last = ledger.minutes_used + (time.monotonic() - last) / 60, time.monotonic()
            with suppress(OSError):  # on a full disk the runs stop themselves, and still have to be seen out
                self._save()
            if ledger.ending:
                return
            time.sleep(_TICK_SECONDS)

    def _look(self) -> tuple[dict[str, Run], list[Job]]:
        """Notes what has ended, and gives the live runs and the jobs still to launch."""
        process_table, live, pending = ProcessTable(), {}, []
        for job in self._open_jobs():
            run = Run(self._project, self._project.results / job.run_id, process_table)
            if not run.files.path.is_dir():
                self._ledger.results[job.run_id] = Result(end_reason="requested")  # deleted by hand
            elif self._awaits_launch(run):
                pending.append(job)
            elif run.state.end_reason is None:
                live[job.run_id] = run
            else:
                self._note_end(run, run.state.end_reason)
        return live, pending

    def _awaits_launch(self, run: Run) -> bool:
        if run.state.live:
            return run.attempt is None and not run.state.inferred
        return run.id in self._to_continue

    def _note_end(self, run: Run, reason: EndReason) -> None:
        self._memory.learn([run.id])
        self._ledger.results[run.id] = Result(
            end_reason=reason,
            score=score_of(run, self._request.sweep.metric if self._request.sweep else None),
            broken=examine(run)[0] == "broken",
            steps=run.step(run.behavior(None)),
            rungs=self._sweeping.rungs(run) if self._sweeping else {},
        )
        if self._sweeping:
            self._sweeping.write_best_config()

    def _stop(self, run_ids: list[str], reason: EndReason, detail: str) -> None:
        for run in (Run(self._project, self._project.results / run_id) for run_id in run_ids):
            if run.state.live:
                with suppress(Failure):
                    ending.ask_to_stop(run, StopRequest(reason=reason, detail=detail))

    def _advance(self, live: dict[str, Run], pending: list[Job]) -> None:
        self._ledger.waiting_for = ""
        if self._sweeping:
            pending = self._steer(self._sweeping, live, pending)
        # In order, so that small jobs cannot starve a large one; and one at a time, as each changes the room left.
        ready = [job for job in pending if self._parents_succeeded(job)]
        if ready and self._has_room(ready[0], live):
            self._launch(ready[0])

    def _steer(self, sweeping: "SweepStrategy", live: dict[str, Run], pending: list[Job]) -> list[Job]:
        """Drops hopeless trials and adds the next. Gives the jobs that are then still to launch."""
        dropped = sweeping.hopeless(live)
        self._to_continue -= set(dropped)
        self._stop(dropped, "stopped_early", _DROPPED)
        pending = [job for job in pending if job.run_id not in dropped]
        # A trial is chosen only when it can start, so that it profits from every result before it.
        if (
            not pending
            and sweeping.has_more
            and self._has_room(with_campaign_settings(sweeping.job, self._request), live)
        ):
            sweeping.extend(live)
            self._save()
            pending = [job for job in self._open_jobs() if not (self._project.results / job.run_id).exists()]
            for job in pending:
                hold_place(self._campaign, job)
        return pending

    def _parents_succeeded(self, job: Job) -> bool:
        parents = parents_of(job, {one.run_id for one in self._request.jobs or []})
        for parent in parents:
            result = self._ledger.results.get(parent)
            if result and not result.succeeded:
                how = "is broken" if status_of(result.end_reason) == "completed" else f"ended as {result.end_reason}"
                detail = f"It never started, because {parent!r}, which it comes after, {how}."
                self._to_continue.discard(job.run_id)
                outcome = Outcome(end_reason="skipped", ended_at=time.time(), detail=detail)
                close_place(self._project, job.run_id, outcome)
                return False
        return all(parent in self._ledger.results for parent in parents)

    def _has_room(self, job: Job, live: dict[str, Run]) -> bool:
        running, wanted = self._memory.demands(live.values()), self._memory.demand_of(job)
        here, request = machine.measure(self._project.results), self._request
        self._ledger.waiting_for = why_wait(wanted, running, here, request.max_parallel, request.min_free_gb) or ""
        return not self._ledger.waiting_for

    def _launch(self, job: Job) -> None:
        try:
            if job.run_id not in self._to_continue or not self._resumed(job):
                launch.force(self._project, job, Progress(), self._campaign.name)
        except (Failure, OSError) as problem:
            failure = as_failure(problem)
            if failure.code in _PASSING_REFUSALS:
                self._ledger.waiting_for = failure.message
                time.sleep(_BEAT_SECONDS)
                return
            findings = failure.details.get("findings") or [failure.as_finding()]
            outcome = Outcome(
                end_reason="error", ended_at=time.time(), detail=failure.message, findings=findings, health="broken"
            )
            close_place(self._project, job.run_id, outcome)
        self._to_continue.discard(job.run_id)

    def _resumed(self, job: Job) -> bool:
        """False when it was cut off before its first checkpoint, and has to begin again."""
        try:
            launch.resume(self._project, ResumeRequest(run_id=job.run_id), Progress())
        except Failure as failure:
            if failure.code != "no_checkpoint":
                raise
            return False
        return True

    def _verdict(self) -> CampaignEnd | None:
        results = self._ledger.results
        if sweep := self._request.sweep:
            if self._sweeping and self._sweeping.has_more:
                return None
            if leaderboard(sweep, self._ledger):
                return CampaignEnd(status="completed", reason="finished")
            detail = f"No trial completed with a value of {sweep.metric or 'its score'}. Ask diagnose_run about one."
            return CampaignEnd(status="failed", reason="finished", detail=detail)
        bad = [run_id for run_id, result in results.items() if not result.succeeded]
        if not bad:
            return CampaignEnd(status="completed", reason="finished")
        failed = any(results[run_id].broken or status_of(results[run_id].end_reason) == "failed" for run_id in bad)
        detail = (
            f"These did not complete: {', '.join(bad[:10])}. Resume them to their end, or prune them to start anew; "
            "then start_campaign with this name runs the rest."
        )
        return CampaignEnd(status="failed" if failed else "stopped", reason="finished", detail=detail)

    def fail(self, problem: Exception) -> None:
        traceback.print_exc()
        self._ledger.ending = CampaignEnd(status="failed", reason="error", detail=f"Its driver failed: {problem}")
        self._save()


def main(project_json: str, name: str) -> None:
    driver = Driver(Campaign(Project.from_json(project_json), name))
    try:
        driver.take_over()
        with spawn.keep_awake():
            driver.drive()
    except Exception as problem:
        driver.fail(problem)
