"""The detached process that carries a campaign out. All that it knows is on disk, so another can take over."""

import os
import time
import traceback
from contextlib import suppress
from dataclasses import replace

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns import auto
from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.editor import EditorWatch
from mlagents_mcp.campaigns.records import CampaignEnd, ExplainStage, MeasureStage, QueueStage, ShipStage
from mlagents_mcp.campaigns.scheduler import Scheduler
from mlagents_mcp.campaigns.stages import strategy_for
from mlagents_mcp.campaigns.stages.base import Strategy
from mlagents_mcp.campaigns.status import CAMPAIGN_STOP
from mlagents_mcp.campaigns.summary import summarize
from mlagents_mcp.game.relay import Relay
from mlagents_mcp.host import processes, spawn
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store.records import StopRequest
from mlagents_mcp.tasks import notices
from mlagents_mcp.tasks.task import Silence
from mlagents_mcp.trainer.config import document

_TICK_SECONDS = 0.5
_BEAT_SECONDS = 5.0
_MOST_FAULTS = 6  # of the driver's own, in a row
_REPORT_TRIES = 3
_RESERVED_BYTES = 4 * 2**20  # for the ledger and the report on a full disk
_OUT_OF_TIME = StopRequest(reason="interrupted", detail="Its campaign reached max_minutes.")


class Driver:
    """Takes a campaign through its stages, within its limits, and tells how it ended."""

    def __init__(self, campaign: Campaign, progress: Progress) -> None:
        self._campaign = campaign
        self._progress = progress
        self._plan = campaign.plan()
        self._request = self._plan.request
        self._record = campaign.read()
        self._reserve = campaign.folder / "reserved"
        self._watchdog = campaign.task("watchdog")
        self._watchdog_silence = Silence(campaign.project)
        # Its runs do not inherit these, so there is one notice, and not one for each trial.
        self._urls = notices.take_addresses()
        self._scheduler = Scheduler(campaign, self._request, self._record, progress)
        self._strategies: list[Strategy] = []  # of the stages that have not ended
        editor = self._plan.editor
        self._editor = EditorWatch(campaign, editor, self._record.editor, self._urls) if editor else None
        self._saved = ""
        self.is_signalled = False
        spawn.catch_signals(lambda: setattr(self, "is_signalled", True))

    def _save(self) -> None:
        record = self._record
        unwatched = {"beat_at": True, "minutes_used": True, "results": True, "stages": {"__all__": {"jobs"}}}
        content = record.model_dump_json(exclude=unwatched) + str(len(record.results))  # type: ignore[arg-type]
        if content != self._saved or time.time() - record.beat_at > _BEAT_SECONDS:
            record.beat_at = time.time()
            try:
                record.save(self._campaign.record_file)
                self._saved = content
            except OSError:  # on a full disk the runs stop themselves, and still have to be seen out
                self._reserve.unlink(missing_ok=True)

    def _keep_watchdog(self) -> None:
        if self._watchdog_silence.is_too_long(self._watchdog.heard_at) or not self._watchdog.is_running():
            self._watchdog.kill()
            with suppress(OSError):
                self._campaign.start_task("watchdog")

    def _take_over(self) -> None:
        record = self._record
        self._campaign.journal.add("driver_started", "It continues the campaign." if record.driver else "It is new.")
        record.minutes_used += max(0.0, time.time() - record.beat_at) / 60  # the night went on without a driver
        record.beat_at = time.time()
        record.driver = processes.own_id()
        with suppress(OSError):
            self._reserve.write_bytes(os.urandom(_RESERVED_BYTES))
        open_stages = [stage for stage in record.stages if not stage.ending]
        strategies = [strategy_for(self._campaign, record, stage) for stage in open_stages]
        for strategy in strategies:
            self._scheduler.take_up(strategy)
        self._strategies = strategies

    def drive(self) -> None:
        """Returns with the ending in the record, unless a signal has come. At a shutdown the runs save themselves."""
        record = self._record
        faults = 0
        ticked_at = time.monotonic()
        has_taken_over = False
        while not (record.ending or self.is_signalled):
            self._progress.report("")
            try:
                self._keep_watchdog()
                if not has_taken_over:
                    self._take_over()
                    has_taken_over = True
                record.ending = self._tick()
                faults = 0
            except Exception as problem:
                with suppress(OSError):
                    traceback.print_exc()
                faults += 1
                self._reserve.unlink(missing_ok=True)
                if faults == _MOST_FAULTS:
                    record.ending = CampaignEnd(status="failed", reason="error", detail=f"Its driver failed: {problem}")
            # A night that has not measured yet has nothing to ship, so it waits for Play with its clock stopped.
            if not (record.editor.lost_at and isinstance(record.current, MeasureStage)):
                record.minutes_used += (time.monotonic() - ticked_at) / 60
            ticked_at = time.monotonic()
            if record.ending:
                ending = record.ending
                self._campaign.journal.add("ended", ending.detail, status=ending.status, end_reason=ending.reason)
                return
            self._save()
            time.sleep(_TICK_SECONDS * 2**faults)

    def _tick(self) -> CampaignEnd | None:
        """Does one round of the work, and returns how the campaign ends once it does."""
        record = self._record
        live, pending = self._scheduler.look(self._strategies)
        open_ids = [*live, *(job.run_id for job in pending)]
        if self._campaign.stop_file.exists():
            self._scheduler.stop(dict.fromkeys(open_ids, CAMPAIGN_STOP))
            for strategy in self._strategies:
                strategy.cancel()
            if isinstance(record.current, ExplainStage):  # all that was asked for has been done
                return self._ending()
            return None if live else CampaignEnd(status="stopped", reason="requested")
        if not (self._strategies or self._add_stage()):
            return self._ending()
        current = self._strategies[0]
        # An auto campaign gives each stage its own deadline, and shipping is never cut off.
        limit = None if self._request.auto or isinstance(current.stage, ShipStage) else self._request.max_minutes
        out_of_time = bool(limit and record.minutes_used >= limit)
        was_cut_off = out_of_time and any(result.end_reason == "interrupted" for result in record.results.values())
        if not (current.jobs() or was_cut_off) and (ending := current.ending()):
            current.stage.ending = ending
            record.waiting_for = record.doing = ""
            del self._strategies[0]
            return self._tick()
        if out_of_time:
            self._scheduler.stop(dict.fromkeys(open_ids, _OUT_OF_TIME))
            detail = f"It reached max_minutes, {limit:g}."
            return None if live else CampaignEnd(status="stopped", reason="time_limit", detail=detail)
        was_waiting = record.editor.lost_at is not None
        plays_a_build = isinstance(current.stage, ShipStage) and current.stage.ship.env_path
        waiting_for = self._editor.waiting_for() if self._editor and not plays_a_build else ""
        if waiting_for or was_waiting:
            record.doing = waiting_for
            record.waiting_for = ""
        if waiting_for and self._editor and self._editor.has_waited_too_long:
            self._scheduler.stop(dict.fromkeys(open_ids, CAMPAIGN_STOP))
            return CampaignEnd(status="stopped", reason="time_limit", detail="Play was not pressed for a day.")
        if current.is_overdue and current.jobs():
            self._scheduler.stop(dict.fromkeys(open_ids, current.when_overdue))
        elif not waiting_for:
            self._scheduler.advance(current, live, pending, self._save)
        return None

    def _add_stage(self) -> bool:
        campaign = self._campaign
        if not self._plan.auto:
            return False
        config = document.read(campaign.base_config).data
        night = auto.Night(self._request, config, self._plan.auto.behaviors, self._plan.auto.starts)
        if not (stage := auto.next_stage(night, self._record)):
            return False
        if stage.config:
            write_atomically(campaign.base_config, stage.config.encode())
        strategy = strategy_for(campaign, self._record, stage)
        for run_id in stage.run_ids:
            self._record.results.pop(run_id, None)
        self._record.stages.append(stage)
        self._strategies.append(strategy)
        self._save()
        self._scheduler.take_up(strategy)
        return True

    def _ending(self) -> CampaignEnd:
        """A failure to ship comes first. An auto campaign does not fail by a stage that it has got past."""
        stages = self._record.stages
        shipping = [stage for stage in stages if isinstance(stage, ShipStage)]
        deciding = [self._record.last(QueueStage) or stages[0]] if self._plan.auto else stages
        endings = (stage.ending for stage in (*shipping, *deciding) if stage.ending)
        completed = CampaignEnd(status="completed", reason="finished")
        return next((ending for ending in endings if ending.status != "completed"), completed)

    def tell(self) -> None:
        """Writes the report and sends the notice. A driver that dies before that is replaced, to do just this."""
        campaign = self._campaign
        record = self._record
        assert record.ending
        record.waiting_for = ""
        record.doing = "It is writing its report."
        self._reserve.unlink(missing_ok=True)
        self._save()
        if self._plan.is_scratch:
            return
        if self._editor:
            Relay(campaign.project).end_if_owned_by(campaign.name)
        self._write_report()
        if self._urls and record.ending.reason != "requested":
            summary = summarize(campaign, self._plan, record, record.ending.status, record.ending.detail)
            said = [summary.reason, summary.detail] if record.outcome else summary.sentences
            report = f"Its report is {campaign.report}" if campaign.report.is_file() else ""
            body = " ".join(filter(None, dict.fromkeys([f"{summary.headline}.", *said, summary.next_step, report])))
            notices.send(self._urls, f"Campaign {campaign.name} {summary.status}", body, campaign.journal)

    def _write_report(self) -> None:
        """In a process of its own, since a fault in drawing must not cost the notice."""
        campaign = self._campaign
        task = campaign.task("report")
        for _ in range(_REPORT_TRIES):
            task.kill()
            with suppress(OSError):
                campaign.report.unlink(missing_ok=True)  # one from before would tell of another end
                campaign.start_task("report")
            silence = Silence(campaign.project)
            while task.is_running() and not silence.is_too_long(task.heard_at):
                self._progress.report("")
                time.sleep(_TICK_SECONDS)
            if campaign.report.is_file():
                break
        else:
            campaign.journal.add("check_failed", f"No report was written: {task.last_words} write_report tries again.")
        task.kill()
        task.finish()


def main(project_json: str, name: str) -> None:
    campaign = Campaign(Project.from_json(project_json), name)
    if campaign.plan().editor:
        campaign = Campaign(replace(campaign.project, relayed=True), name)
    task = campaign.task("driver")
    with task.working() as progress:
        driver = Driver(campaign, progress)
        driver.drive()
        if driver.is_signalled:
            return
        driver.tell()
    task.finish()
    campaign.task("watchdog").kill()
    campaign.task("watchdog").finish()
