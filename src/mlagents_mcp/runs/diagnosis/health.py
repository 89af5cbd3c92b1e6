"""Gathering a run's facts and putting them before the rules."""

import os
import time
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mlagents_mcp.checks.console import check_console
from mlagents_mcp.checks.episodes import check_episodes, check_metric_exists
from mlagents_mcp.checks.facts import BehaviorFacts, LiveFacts, RunFacts
from mlagents_mcp.checks.learning import check_learning
from mlagents_mcp.checks.pace import check_pace
from mlagents_mcp.checks.player_logs import check_player_logs
from mlagents_mcp.checks.resources import check_running_out
from mlagents_mcp.findings import Finding, Health, errors, health_of, worst_first
from mlagents_mcp.host import machine
from mlagents_mcp.host.files import modified
from mlagents_mcp.host.text import last_lines
from mlagents_mcp.records import load
from mlagents_mcp.runs.diagnosis.earlier_launches import check_earlier_launches
from mlagents_mcp.runs.store.records import Heartbeat
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import behavior_settings, curricula

_GLANCE_BYTES = 128 * 1024  # of each Player log, for a status call
_THOROUGH_BYTES = 32 * 2**20  # of all of them together, for a diagnosis
_GLANCED_LOGS = 4


def behavior_facts(run: Run, name: str) -> BehaviorFacts:
    settings = run.settings(name) or behavior_settings({}, name)
    warm = bool(settings["init_path"] or (run.record and run.record.parents))
    return BehaviorFacts(name, run.curves(name), settings, curricula(run.config), warm)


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
    pulse = load(Heartbeat, own.pulse) or Heartbeat(at=attempt.started_at)
    supervised = attempt.supervisor is None or not attempt.supervisor.is_local or run.process_table.supervised(attempt)
    return LiveFacts(
        # The pulse stops while the machine sleeps, and the first one after it tells of the sleep.
        now=pulse.at if supervised else time.time(),
        started_at=attempt.started_at,
        connected_at=attempt.connected_at,
        sleeps=pulse.sleeps,
        editor=attempt.settings.game.env_path is None,
        supervised=supervised,
        workers_lost=pulse.workers_lost,
        players_busy_at=pulse.players_busy_at,
        patience=60 * run.project.stall_minutes,
        memory_free_share=pulse.memory_free_share,
        disk_free=pulse.disk_free,
    )


def _player_logs(run: Run) -> list[Path]:
    """A resume with fewer players, or in the Editor, leaves older logs behind."""
    since = modified(run.attempt_files.config) if run.attempt_files and run.attempt and run.attempt.resumed else 0.0
    return [path for path in run.files.player_logs() if modified(path) >= since]


def _newest_lines(logs: list[Path]) -> list[str]:
    return [line for line in last_lines(max(logs, key=modified), 4096)[0] if line] if logs else []


@lru_cache(maxsize=32)
def _in_player_logs(logs: tuple[tuple[Path, int, int], ...], max_bytes: int) -> tuple[Finding, ...]:
    whole = all(size <= max_bytes for _, size, _ in logs)
    return tuple(check_player_logs((last_lines(path, max_bytes)[0] for path, *_ in logs), whole))


def _script_findings(paths: list[Path], thorough: bool) -> tuple[Finding, ...]:
    paths = paths if thorough else paths[:_GLANCED_LOGS]
    try:
        logs = tuple((path, (stat := os.stat(path)).st_size, stat.st_mtime_ns) for path in paths)
    except OSError:
        return ()
    return _in_player_logs(logs, _THOROUGH_BYTES // max(len(paths), 1) if thorough else _GLANCE_BYTES)


def examine(run: Run, *, thorough: bool = False, only: str | None = None) -> tuple[Health, list[Finding]]:
    state, console = run.state, run.console
    logs = _player_logs(run)
    troubled = state.status == "failed" or console.restarts
    undone = run.attempt is not run.effective_attempt
    facts = RunFacts(
        console=console,
        behaviors=[behavior_facts(run, name) for name in ([only] if only else run.behaviors)],
        liveness=_liveness(run),
        failed=state.status == "failed" and run.attempt is not None and not errors(state.findings),
        editor=run.attempt is not None and run.env_path is None,
        has_checkpoint=(state.status == "failed" or console.thread_died) and run.has_checkpoint,
        return_code=state.return_code,
        player_tail=_newest_lines(logs) if troubled else (),
    )
    found = [*state.findings, *check_console(facts), *_pace(facts), *check_episodes(facts)]
    found += [finding for behavior in facts.behaviors if not undone for finding in check_learning(behavior)]
    found += [*_script_findings(logs, thorough), *check_earlier_launches(run)]
    if run.attempt and (goal := run.attempt.settings.stop_when) and goal.metric and not only:
        found += check_metric_exists(goal.metric, facts.behaviors)
    if facts.liveness:
        found += check_running_out(facts.liveness)
    if state.inferred and state.status == "failed":
        fix = "Launch it through force_training or resume_training, which keep the console and name the cause."
        found.append(Finding("trainer_crashed", "warning", "The trainer ended badly.", state.detail, fix))
    # What the supervisor saw at the end stands for the same finding made again from the files.
    stored = {finding.code for finding in state.findings}
    found = worst_first(finding for finding in found if finding in state.findings or finding.code not in stored)
    judged = found or any(behavior.curves.scalars for behavior in facts.behaviors) or console.summaries
    return (health_of(found) if judged or state.status == "completed" else "unknown"), found


def _pace(facts: RunFacts) -> list[Finding]:
    found = list(check_pace(facts))
    if found and facts.liveness and machine.unity_editor_runs():  # looked for only when it would be mentioned
        return list(check_pace(replace(facts, liveness=replace(facts.liveness, editor_open=True))))
    return found
