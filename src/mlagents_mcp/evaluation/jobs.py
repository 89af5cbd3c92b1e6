"""Handing a plan to a detached worker, and joining one that is already at work on the same plan."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation.records import Plan, Result
from mlagents_mcp.host import spawn
from mlagents_mcp.host.files import cache_dir, modified, read_shared, sha256, subfolders, write_atomically
from mlagents_mcp.host.locks import locked
from mlagents_mcp.host.processes import Marker
from mlagents_mcp.project.records import load_if_sound
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tasks.task import Task
from mlagents_mcp.unity.onnx_file import read_whole_model

_FRESH_SECONDS = 60
_KEPT_SECONDS = 30 * 24 * 3600


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def _all_jobs() -> Path:
    return cache_dir().absolute() / "evaluations"


class EvaluationFolder:
    """The folder through which an evaluation's worker and its callers talk. Its name is the hash of the request."""

    def __init__(self, project: Project, folder: Path) -> None:
        self.project = project
        self.folder = folder
        self.plan_file = folder / "plan.json"
        self.result_file = folder / "result.json"
        self.models = folder / "models"
        self.picture = folder / "picture.png"
        self.task = Task(folder, Marker("evaluation", folder.name, str(project.results)))
        self.outlives_caller = True
        self._collected = folder / "collected"

    @classmethod
    def for_request(cls, project: Project, request: Mapping[str, Any]) -> "EvaluationFolder":
        return cls(project, _all_jobs() / _digest([project.root, request]))

    def concerns(self, plan: Plan) -> bool:
        """Whether the work that is going on, or the stored result, is for these very models in this very build."""
        working = self.task.is_running()
        before, result = load_if_sound(Plan, self.plan_file), load_if_sound(Result, self.result_file)
        if before is None or not (working or result):
            return False
        if result and self._collected.exists():
            is_repeatable = plan.conditions.build_hash is not None and not (
                plan.watched or plan.levels or result.failure
            )
            return is_repeatable and _is_same(before, plan, result, by_run=False)
        if result and result.failure and before.timeout != plan.timeout:
            return False
        return _is_same(before, plan, result, by_run=before.of_live_run)

    def submit(self, plan: Plan) -> None:
        """Starts the work, unless it is going on or has been done."""
        with locked(_all_jobs() / "locks", self.folder.name):
            if self.concerns(plan):
                return
            self.cancel()  # a model or the build has changed under it
            for folder in subfolders(_all_jobs()):
                if (
                    folder == str(self.folder)
                    or 0 < modified(Path(folder, "result.json")) < time.time() - _KEPT_SECONDS
                ):
                    shutil.rmtree(folder, ignore_errors=True)
            self.models.mkdir(parents=True, exist_ok=True)
            self._with_copies(plan).save(self.plan_file, durable=False)
            command = spawn.own_module("mlagents_mcp.evaluation.worker", self.project.to_json(), str(self.folder))
            self.outlives_caller = self.task.start(command, self.project.root)

    def _with_copies(self, plan: Plan) -> Plan:
        """Copies the models, since a live run may delete one, and a deploy replace one, before it is played."""
        plan = plan.model_copy(deep=True)
        for model in [*(model for entrant in plan.entrants for model in entrant.files), *plan.extras]:
            if not model.path:
                continue
            copy = self.models / f"{model.sha256[:16]}{os.path.splitext(model.path)[1].lower()}"
            if not copy.exists():
                read = read_shared if copy.suffix == ".pt" else read_whole_model
                write_atomically(copy, read(Path(model.path)), durable=False)
            if sha256(copy) != model.sha256:
                raise Failure("busy", f"{model.label} changed while it was being read.", "Try again.")
            model.path = str(copy)
        return plan

    @property
    def message(self) -> str:
        return self.task.status.message or "Starting the game"

    def wait(self, seconds: float | None, progress: Progress) -> tuple[Plan, Result] | None:
        """Returns the plan that was played and its result, or None if the work goes on."""
        for _ in progress.polling(float("inf") if seconds is None else seconds, 0.05):
            if not self.task.is_running():
                return self._collect()
            progress.report(self.message)
        return None

    def _collect(self) -> tuple[Plan, Result]:
        plan, result = load_if_sound(Plan, self.plan_file), load_if_sound(Result, self.result_file)
        if plan is None or result is None:
            message = f"The evaluation was stopped before its end. {self.task.last_words}"
            raise Failure("evaluation_stopped", message.strip(), "Ask again.")
        if self._collected.exists() or time.time() - result.ended_at > _FRESH_SECONDS:
            result.notes.append(
                f"This is the stored result of {time.strftime('%Y-%m-%d %H:%M', time.localtime(result.ended_at))}."
            )
        self._collected.touch()
        if failure := result.failure:
            raise Failure(failure.code, failure.message, failure.fix, findings=result.findings)
        return plan, result

    def cancel(self) -> bool:
        """Ends the worker and its players, and returns whether there was one."""
        was_running = self.task.kill()
        shutil.rmtree(self.models, ignore_errors=True)
        return was_running


def builds_being_played(project: Project) -> list[str | None]:
    jobs = (EvaluationFolder(project, Path(folder)) for folder in subfolders(_all_jobs()))
    plans = (load_if_sound(Plan, job.plan_file) for job in jobs if job.task.is_unfinished and job.task.is_running())
    return [plan.conditions.game.env_path for plan in plans if plan]


def _is_same(before: Plan, now: Plan, result: Result | None, *, by_run: bool) -> bool:
    """A live run writes checkpoints and passes lessons while its caller waits, so `by_run` asks only for that run."""

    def fingerprint(plan: Plan) -> list[Any]:
        entrants = plan.entrants[:1] if plan.deployment else plan.entrants
        replaced = plan.deployment.destination if plan.deployment else None
        behavior = entrants[0].main.behavior
        files = [
            *(model for entrant in entrants for model in entrant.files),
            *(model for model in plan.extras if model.label != replaced and model.behavior != behavior),
        ]
        models = {(by_run and model.run_uid) or model.sha256 for model in files}
        order = None if by_run else [entrant.main.sha256 for entrant in entrants]
        return [models, order, plan.conditions.model_dump(exclude={"parameters", "lessons"} if by_run else set())]

    if before.deployment:
        new, old = (entrant.main.sha256 for entrant in before.entrants)
        # The worker may have deployed, and not yet said so.
        in_game = {new, old} if result is None else {new} if result.deployed else {old}
        if now.entrants[1].main.sha256 not in in_game:
            return False
    return fingerprint(before) == fingerprint(now)
