"""Gathering a run's facts, and running the checks on them."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from mlagents_mcp.base.findings import Finding, Health, errors, health_of, worst_first
from mlagents_mcp.checks.connection import check_waiting
from mlagents_mcp.checks.console import check_console
from mlagents_mcp.checks.episodes import check_awaited_metric, check_episodes
from mlagents_mcp.checks.facts import GameFacts, LiveFacts, RunFacts
from mlagents_mcp.checks.learning import check_curves
from mlagents_mcp.checks.pace import check_pace
from mlagents_mcp.checks.player_logs import cause_before_symptom, check_script_exceptions
from mlagents_mcp.checks.resources import check_running_out
from mlagents_mcp.checks.team_curriculum import check_team_curriculum
from mlagents_mcp.host import machine
from mlagents_mcp.runs.diagnosis.earlier_launches import check_earlier_launches
from mlagents_mcp.runs.diagnosis.game import game_facts
from mlagents_mcp.runs.diagnosis.missing_files import check_missing_files
from mlagents_mcp.runs.diagnosis.verdict import check_builds, check_curriculum_finished
from mlagents_mcp.runs.store.records import Heartbeat
from mlagents_mcp.runs.view.logs import game_logs
from mlagents_mcp.runs.view.run import Run

T = TypeVar("T")

# Every check of a run. Each takes the run's facts and returns findings.
CHECKS: list[Callable[[RunFacts], Iterable[Finding]]] = [
    check_console,
    check_waiting,
    check_team_curriculum,
    check_pace,
    check_episodes,
    check_curves,
    check_script_exceptions,
    check_awaited_metric,
    check_running_out,
]
# The checks that need the run's records and folders themselves.
RUN_CHECKS: list[Callable[[Run], Iterable[Finding]]] = [
    check_earlier_launches,
    check_missing_files,
    check_curriculum_finished,
    check_builds,
]


def _liveness(run: Run) -> LiveFacts | None:
    attempt, own, state = run.attempt, run.attempt_files, run.state
    if not state.live or state.phase in ("queued", "saving"):
        return None
    if attempt is None or own is None:
        launches = run.curves(run.behavior(None)).launches
        by_hand = launches and state.phase == "training"
        return LiveFacts(time.time(), launches[-1].started, supervised=False) if by_hand else None
    if attempt.started_at is None:
        return None
    heartbeat = run.store.heartbeat(attempt) or Heartbeat(at=attempt.started_at)
    supervised = attempt.supervisor is None or not attempt.supervisor.is_local or run.process_table.supervised(attempt)
    return LiveFacts(
        # No heartbeat is written while the machine sleeps, and the first one afterwards records the sleep.
        now=heartbeat.at if supervised else time.time(),
        started_at=attempt.started_at,
        connected_at=attempt.connected_at,
        sleeps=heartbeat.sleeps,
        editor=attempt.settings.game.env_path is None,
        relayed=attempt.settings.relayed,
        supervised=supervised,
        workers_lost=heartbeat.workers_lost,
        players_busy_at=heartbeat.players_busy_at,
        patience=60 * run.project.stall_minutes,
        editor_open=machine.unity_editor_runs,
        memory_free_share=heartbeat.memory_free_share,
        disk_free=heartbeat.disk_free,
    )


def _facts(run: Run, thorough: bool, only: str | None) -> RunFacts:
    state, console, logs = run.state, run.console, game_logs(run)
    failed = state.status == "failed" and state.end_reason != "goal_missed"  # its trainer did nothing wrong
    stop_when = run.attempt.settings.stop_when if run.attempt else None
    awaited = [stop_when.metric if stop_when else None, run.goal.metric if run.goal else None]
    game_in_doubt = failed or console.restarts or (state.live and not console.connected)
    return RunFacts(
        console=console,
        behaviors=[run.facts(name) for name in ([only] if only else run.behaviors)],
        liveness=_liveness(run),
        failed=failed and run.attempt is not None and not errors(state.findings),
        editor=run.attempt is not None and run.env_path is None,
        has_checkpoint=(failed or console.thread_died) and run.has_checkpoint,
        return_code=state.return_code,
        game=game_facts(run, logs) if game_in_doubt else GameFacts(),
        player_logs=logs,
        thorough=thorough,
        resume_undone=run.attempt is not run.effective_attempt,
        awaited_metrics=[] if only else list(filter(None, awaited)),
        config=run.config,
        settings=run.game if run.attempt else None,
        failure_by_hand=state.detail if failed and state.inferred and not state.findings else None,
    )


def _findings_of(check: Callable[[T], Iterable[Finding]], subject: T) -> list[Finding]:
    """A fault in one check must not hide what the others find, and must not pass for good health."""
    try:
        return list(check(subject))
    except Exception as fault:
        message = f"Our own {check.__name__} failed, so a problem that it looks for would be missed."
        fix = "The run is not affected, and the other checks still work. Please report this."
        return [Finding("internal_error", "warning", message, repr(fault)[:300], fix)]


def _as_seen_at_the_end(run: Run, found: list[Finding]) -> list[Finding]:
    """Why a game never connected depends on variables, a build and an Editor's log that may have changed since."""
    outcome = run.attempt.outcome if run.attempt and not run.console.connected else None
    cause = outcome.cause if outcome else None
    about_game = ("never_connected", "player_crashed", "build_unrunnable")
    if cause is None or cause.code not in about_game:
        return found
    return [cause if one.code in about_game else one for one in found]


def check_health(run: Run, *, thorough: bool = False, only: str | None = None) -> tuple[Health, list[Finding]]:
    """Runs every check, on all behaviors or `only` one. Returns the health, and the findings with the worst first."""
    facts, stored = _facts(run, thorough, only), run.state.findings
    found = [finding for check in CHECKS for finding in _findings_of(check, facts)]
    found = cause_before_symptom(_as_seen_at_the_end(run, found))
    found += [finding for check in RUN_CHECKS for finding in _findings_of(check, run)]
    # What the supervisor saw at the end replaces the same finding made again from the files.
    found = worst_first([*stored, *(one for one in found if all(one.code != old.code for old in stored))])
    judged = found or any(behavior.curves.scalars for behavior in facts.behaviors) or facts.console.summaries
    return (health_of(found) if judged or run.state.status == "completed" else "unknown"), found
