"""The one place that writes a run's records."""

import os
import time
import uuid
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from mlagents_mcp.base.codes import Event
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.host.files import folder_id, write_atomically
from mlagents_mcp.host.git import commit_of
from mlagents_mcp.project.journal import Journal
from mlagents_mcp.project.records import load, load_if_sound
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.runs.store.records import (
    Adaptation,
    Attempt,
    Evaluation,
    Heartbeat,
    Outcome,
    RunRecord,
    SchedulerJob,
    StopRequest,
    TrainerReport,
    Waiting,
    read_record,
)
from mlagents_mcp.trainer.results import event_files

_RESERVED_BYTES = 256 * 1024


class RunStore:
    """Writes one run's records, and notes each change in the run's journal.

    While a supervisor lives, only it changes run.json. At other times the writer must hold `lock()`.
    """

    def __init__(self, project: Project, folder: Path) -> None:
        self.project, self.files = project, RunFiles(folder)

    @property
    def journal(self) -> Journal:
        return Journal(self.files.journal)

    def note(self, event: Event, reason: str = "", **details: Any) -> None:
        """Adds to the journal of a run that has a record. One that was only started by hand stays exactly as it is."""
        if self.files.record.exists():
            self.journal.add(event, reason, **details)

    def add_note(self, text: str) -> None:
        """Notes are in the journal, which anyone may add to while the supervisor owns run.json."""
        if not self.journal.add("noted", text):
            fix = "Make the folder writable, or free some space, and try again."
            raise Failure("file_error", f"The note cannot be written to {self.files.journal}.", fix)

    def lock(self) -> AbstractContextManager[None]:
        return self.project.lock(f"run {self.files.path.name}")

    def read(self) -> RunRecord | None:
        return read_record(self.files.path)

    def save(self, record: RunRecord) -> None:
        record.save(self.files.record)

    @staticmethod
    def new_record(uid: str | None = None, **fields: Any) -> RunRecord:
        return RunRecord(created_at=time.time(), uid=uid or uuid.uuid4().hex, **fields)

    def enqueue(self, campaign: str, waiting: Waiting, note: str | None) -> None:
        """Gives a campaign's job a folder that holds only a record, so that every tool knows of it from the start."""
        with self.lock():
            record = self.read() or self.new_record(campaign=campaign, note=note)
            if not record.attempts:
                record.waiting = waiting
                self.save(record)
                self.journal.add("queued", f"It is a job of campaign {campaign!r}.")

    def end_in_queue(self, outcome: Outcome) -> None:
        """Ends a job that was never launched. For a run that was, this does nothing."""
        with self.lock():
            record = self.read()
            if record and record.waiting and not record.attempts and not record.waiting.outcome:
                record.waiting.outcome = outcome
                self.save(record)
                self.journal.add("ended", outcome.detail, end_reason=outcome.end_reason)

    def write_configs(self, number: int, config: str, source: str) -> None:
        own = self.files.attempt(number)
        own.path.mkdir(parents=True, exist_ok=True)
        write_atomically(own.source_config, source.encode())
        write_atomically(own.config, config.encode())

    def save_adaptation(self, number: int, adaptation: Adaptation) -> None:
        adaptation.save(self.files.attempt(number).adaptation)

    def begin_attempt(self, record: RunRecord, attempt: Attempt, reason: str, note: str | None = None) -> None:
        attempt.folder_id, attempt.earlier_event_files = (
            folder_id(self.files.path),
            sorted(event_files(self.files.path)),
        )
        attempt.git_commit, attempt.git_dirty = commit_of(self.project.root)
        record.attempts.append(attempt)
        record.waiting, record.note = None, "\n".join(dict.fromkeys(filter(None, [record.note, note]))) or None
        self.save(record)
        details = {"attempt": attempt.number, "uid": record.uid, "seed": attempt.settings.game.seed}
        self.journal.add("resumed" if attempt.resumed else "launched", reason, **details)
        if note:
            self.journal.add("noted", note)

    def end_attempt(self, record: RunRecord, following: Attempt | None = None, why_following: str = "") -> None:
        """Saves the last attempt's outcome. An automatic resume is saved with it, so the run never seems ended."""
        attempt = record.attempts[-1]
        assert attempt.outcome
        details = attempt.outcome.model_dump(include={"end_reason", "return_code", "saved", "undone", "health"})
        cause = attempt.outcome.cause
        reason = " ".join(filter(None, [attempt.outcome.detail, cause.message if cause else ""]))
        self.journal.add("ended", reason, code=cause and cause.code, attempt=attempt.number, **details)
        if following is None:
            return self.save(record)
        if job := self.job(attempt):  # the resume is part of the same job, until it has one of its own
            self.save_job(following, job.job_id, job.submitted_at)
        return self.begin_attempt(record, following, why_following)

    def miss_goal(self, finding: Finding) -> None:
        """Turns the end of a completed run into a failure."""
        with self.lock():
            if (record := self.read()) and record.attempts and (outcome := record.attempts[-1].outcome):
                outcome.end_reason, outcome.detail = "goal_missed", finding.evidence
                outcome.findings.append(finding)
                outcome.health = "broken" if outcome.health == "broken" else "warning"
                self.save(record)
                self.journal.add("goal_missed", finding.evidence)

    def reserve_space(self, attempt: Attempt) -> None:
        with suppress(OSError):
            self.files.attempt(attempt.number).reserved_space.write_bytes(os.urandom(_RESERVED_BYTES))

    def release_space(self, attempt: Attempt) -> None:
        self.files.attempt(attempt.number).reserved_space.unlink(missing_ok=True)

    def stop_request(self, attempt: Attempt) -> StopRequest | None:
        """Returns the request to stop, if there is one. One that is damaged still asks for a stop."""
        path = self.files.attempt(attempt.number).stop_request
        return load_if_sound(StopRequest, path) or StopRequest(reason="requested") if path.exists() else None

    def request_stop(self, attempt: Attempt, request: StopRequest) -> None:
        """The first request stands, and later ones change nothing."""
        if not (path := self.files.attempt(attempt.number).stop_request).exists():
            try:
                request.save(path)
            except OSError:
                self.release_space(attempt)
                request.save(path)
            self.journal.add("stop_requested", request.why, by=request.stopped_by, end_reason=request.reason)

    def heartbeat(self, attempt: Attempt) -> Heartbeat | None:
        return load_if_sound(Heartbeat, self.files.attempt(attempt.number).heartbeat)

    def save_heartbeat(self, attempt: Attempt, heartbeat: Heartbeat) -> None:
        heartbeat.save(self.files.attempt(attempt.number).heartbeat, durable=False)

    def report(self, attempt: Attempt) -> TrainerReport | None:
        return load_if_sound(TrainerReport, self.files.attempt(attempt.number).report)

    def job(self, attempt: Attempt) -> SchedulerJob | None:
        return load(SchedulerJob, self.files.attempt(attempt.number).job)

    def save_job(self, attempt: Attempt, job_id: str, submitted_at: float) -> None:
        SchedulerJob(job_id=job_id, submitted_at=submitted_at).save(self.files.attempt(attempt.number).job)

    def add_evaluation(self, evaluation: Evaluation) -> None:
        evaluation.save(self.files.evaluations / f"{uuid.uuid4().hex[:12]}.json")
        self.note("evaluated", **evaluation.model_dump(include={"behavior_name", "step", "mean_reward"}))

    def evaluations(self) -> list[Evaluation]:
        """Returns the stored evaluations that can be read, oldest first."""
        found = []
        for path in self.files.evaluations.glob("*.json"):
            with suppress(Failure):
                found.append(load(Evaluation, path))
        return sorted(filter(None, found), key=lambda evaluation: evaluation.evaluated_at)
