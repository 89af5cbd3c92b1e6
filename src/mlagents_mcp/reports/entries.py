"""Reading the runs of a report, so that one which is gone or damaged costs only its own entry."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from mlagents_mcp.base.errors import Failure, as_failure
from mlagents_mcp.base.findings import Finding, worst_first
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.metrics.score import Score, lessons
from mlagents_mcp.reports.content import Omissions, RunEntry, SharedFinding, Trained
from mlagents_mcp.runs.diagnosis.health import check_health
from mlagents_mcp.runs.diagnosis.verdict import curriculum_of, verdict_of
from mlagents_mcp.runs.view.notes import notes_of
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config import values
from mlagents_mcp.trainer.config.settings import curricula, mapping

MOST_RUNS = 40
GONE = "Its folder is not there. If it was replaced, restore_archived lists it."

_MOST_BEHAVIORS, _MOST_NOTES, _MOST_FINDINGS = 4, 5, 20
# env_args is not among them, because a game's arguments may hold a password or a token.
_GAME_SETTINGS = ("env_path", "num_envs", "num_areas", "time_scale", "seed")
_UNUSED = "reward_signals.extrinsic.network_settings."  # the trainer saves these, but that signal has no network


def read_entry(run: Run, in_game: bool, omit: Omissions, goal: Goal | None = None) -> RunEntry:
    """`goal` is what a sweep scores its runs on, in place of the usual score."""
    try:
        return _read(run, in_game, omit, goal) if run.files.path.is_dir() else RunEntry(run.id, None, problem=GONE)
    except (Failure, OSError) as problem:
        finding = as_failure(problem).as_finding()
    except Exception as fault:
        message, fix = "Our own code failed to read the run.", "The run is not affected. Please report this."
        finding = Finding("internal_error", "warning", message, repr(fault)[:300], fix)
    return RunEntry(run.id, None, findings=[finding], problem="It could not be read, and the findings say why.")


def _read(run: Run, in_game: bool, omit: Omissions, goal: Goal | None) -> RunEntry:
    names = omit.first(run.behaviors, _MOST_BEHAVIORS, f"behaviors of {run.id}", "get_run_status has them all.")
    notes = omit.first(notes_of(run)[::-1], _MOST_NOTES, f"notes of {run.id}", "get_run_status has the older ones.")
    parents = run.record.parents.values() if run.record else ()
    return RunEntry(
        run.id,
        run.state,
        [_trained(run, name, goal) for name in names],
        check_health(run, thorough=True)[1],
        notes[::-1],
        sorted({one.run_id or one.path for one in parents}),
        in_game,
    )


def _trained(run: Run, name: str, goal: Goal | None) -> Trained:
    score, verdict = Score(run.curves(name), goal), verdict_of(run, name)
    # The score is from the lesson of the last summary, although the run may have gone on to the next since.
    totals = {parameter: f" of {one['total']}" for parameter, one in curriculum_of(run).items()}
    reached = [
        f"{parameter} lesson {number + 1}{totals.get(parameter, '')}"
        for parameter, number in lessons(score.curves).items()
        if number or parameter in totals
    ]
    return Trained(
        run,
        name,
        score.curves,
        run.step(name),
        score.goal,
        score.final,
        ", ".join(reached),
        verdict.learning,
        verdict.sentence,
        _settings(run, name),
    )


def _settings(run: Run, behavior: str) -> dict[str, Any]:
    found = dict(run.settings(behavior) or {})
    if run.config:
        found |= {key: value for key, value in asdict(run.game).items() if key in _GAME_SETTINGS}
        parameters = dict(mapping(run.config.get("environment_parameters")))
        found["environment_parameters"] = parameters | {
            name: "; then ".join(map(_lesson, stages)) for name, stages in curricula(run.config).items()
        }
    if run.record and (parent := run.record.parents.get(behavior)):
        found["init_path"] = parent.path
    if attempt := run.effective_attempt:
        found["build_hash"] = attempt.settings.build_hash and attempt.settings.build_hash[:12]
        changed = " with uncommitted changes" * bool(attempt.git_dirty)
        found["git_commit"] = attempt.git_commit and attempt.git_commit[:12] + changed
    flat = values.flatten(values.for_json(found))
    return {key: value for key, value in flat.items() if value not in (None, {}) and not key.startswith(_UNUSED)}


def _lesson(lesson: dict[str, Any]) -> str:
    """The trainer saves a lesson with all of its defaults and a random seed, which nobody could read or compare."""
    value, criteria = lesson.get("value"), mapping(lesson.get("completion_criteria"))
    if sampler := mapping(value):
        given = {key: one for key, one in mapping(sampler.get("sampler_parameters")).items() if key != "seed"}
        listed = ", ".join(f"{key} {one}" for key, one in given.items())
        value = given["value"] if "value" in given else f"{sampler.get('sampler_type')} ({listed})"
    until = f" until {criteria.get('measure', 'reward')} passes {criteria.get('threshold', 0)}" if criteria else ""
    return f"{value}{until}"


def shared_findings(entries: Sequence[RunEntry], omit: Omissions) -> list[SharedFinding]:
    """Tells once of what several runs have in common, worst first."""
    alike: dict[tuple[str, ...], SharedFinding] = {}
    for entry in entries:
        for one in entry.findings:
            shared = alike.setdefault((one.code, one.severity, one.message, one.fix), SharedFinding(one, []))
            if entry.run_id not in shared.run_ids:
                shared.run_ids.append(entry.run_id)
    by_finding = {one.finding: one for one in alike.values()}
    ordered = [by_finding[one] for one in worst_first(by_finding)]
    return omit.first(ordered, _MOST_FINDINGS, "findings", "diagnose_run has all of a run's.")
