"""A run's verdicts, and how far it has got in its curricula."""

from collections.abc import Iterator
from itertools import pairwise

from typing_extensions import TypedDict

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.facts import BehaviorFacts
from mlagents_mcp.checks.network import check_build_kept
from mlagents_mcp.checks.verdict import Verdict, judge_learning
from mlagents_mcp.metrics.score import lessons
from mlagents_mcp.metrics.series import EMPTY
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import behavior_settings, curricula, mapping
from mlagents_mcp.trainer.results import read_json


class LessonReached(TypedDict):
    """The lesson that a curriculum is in. `number` counts from 0, as the trainer does."""

    name: str | None
    number: int
    total: int


def verdict_of(run: Run, behavior: str | None) -> Verdict:
    return judge_learning(run.facts(behavior) if behavior else BehaviorFacts("", EMPTY, behavior_settings({}, "")))


def curriculum_of(run: Run) -> dict[str, LessonReached]:
    """Returns the lesson of each parameter that has several."""
    status, found = read_json(run.files.status_file) if run.output.exited else {}, {}
    for name, lesson_list in curricula(run.config).items():
        # A lesson may have begun after the last summary, and then only the status file has it.
        numbers = [lessons(run.curves(one)).get(name, 0) for one in run.behaviors]
        number = min(max([*numbers, mapping(status.get(name)).get("lesson_num", 0)]), len(lesson_list) - 1)
        if lesson_list[1:]:
            found[name] = LessonReached(name=lesson_list[number].get("name"), number=number, total=len(lesson_list))
    return found


def check_curriculum_finished(run: Run) -> Iterator[Finding]:
    if run.state.live or not curricula(run.config) or not any(run.curves(one).scalars for one in run.behaviors):
        return
    if early := {name: one for name, one in curriculum_of(run).items() if one["number"] < one["total"] - 1}:
        yield Finding(
            "curriculum_unfinished",
            "warning",
            "The run ended before its last lesson, so its model has not trained on the real task.",
            "; ".join(
                f"{name} is in {one['name']!r}, lesson {one['number'] + 1} of {one['total']}"
                for name, one in early.items()
            ),
            "Give it more time with resume_training and extra_steps, or lower that lesson's threshold.",
        )


def check_builds(run: Run) -> Iterator[Finding]:
    """Reports the last time that the run went on in another build."""
    attempts = run.record.attempts if run.record and run.attempt else []
    hashed = [one for one in attempts if one.settings.build_hash and not (one.outcome and one.outcome.undone)]
    steps = (
        (old.settings.build_hash, new.settings.build_hash, max(new.from_steps.values(), default=None))
        for old, new in pairwise(hashed)
    )
    yield from [finding for step in steps for finding in check_build_kept(*step)][-1:]
