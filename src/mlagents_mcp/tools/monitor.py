"""Status, metrics and logs."""

import os
from typing import get_args

from mlagents_mcp.errors import Failure, did_you_mean
from mlagents_mcp.metrics.score import lessons, thin
from mlagents_mcp.metrics.series import ELO, EPISODE_LENGTH, GROUP_REWARD, REWARD, Series
from mlagents_mcp.progress import Progress
from mlagents_mcp.project import Project
from mlagents_mcp.runs.diagnosis.health import examine
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.status import Status
from mlagents_mcp.runs.store.records import RunRecord, read_record
from mlagents_mcp.runs.view import logs
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.runs.view.state import current_state
from mlagents_mcp.tools import describe, replies
from mlagents_mcp.tools.arguments import GetMetrics, GetRunStatus, GetTrainingLogs, ListRuns
from mlagents_mcp.trainer.results import newest_launch

USUAL_KEYS = (REWARD, EPISODE_LENGTH, "Losses/Policy Loss", "Losses/Value Loss", "Policy/Learning Rate")


def get_run_status(project: Project, args: GetRunStatus, _: Progress) -> replies.RunStatus:
    run = Run.named(project, args.run_id)
    behavior, record, attempt = run.behavior(args.behavior_name), run.record, run.attempt
    reply: replies.RunStatus = {
        **describe.run_state(run, behavior),
        "pid": run.state.pid,
        "config_path": run.config_path,
        "results_dir": str(run.files.path),
        "env_path": run.env_path,
        "return_code": run.state.return_code,
    }
    if series := describe.rewards(run, behavior):
        reply["latest_reward"], reply["latest_step"] = series.values[-1], series.steps[-1]
        reply["reward_trend"] = describe.points(series, args.last_n_rewards, 3)
    checkpoints = describe.checkpoint_files(run, [behavior] if behavior else [])
    if checkpoints or (behavior and run.checkpoints(behavior).final_file):
        reply["checkpoints"] = describe.newest(checkpoints, args.last_n_checkpoints)
        reply["total_checkpoints"] = len(checkpoints)
    if trained := [name for name in run.behaviors if run.curves(name).scalars]:
        reply["by_behavior"] = {name: _behavior_status(run, name) for name in trained}
    if caveats := describe.curve_caveats(run, behavior):
        reply["caveats"] = caveats
    if record and attempt:
        reply["seed"], reply["attempts"] = attempt.settings.game.seed, len(record.attempts)
    if record and record.note:
        reply["note"] = record.note
    if record and record.parents:
        reply["parents"] = {name: parent.model_dump() for name, parent in record.parents.items()}
    if record and record.campaign:
        reply["campaign"] = record.campaign
    if job := describe.slurm_job(run):
        reply["slurm_job"] = job
    return reply


def _behavior_status(run: Run, name: str) -> replies.BehaviorStatus:
    curves = run.curves(name)
    status: replies.BehaviorStatus = {"step": run.step(name), "max_steps": run.max_steps(name)}
    latest = {
        key: round(series.values[-1], 4) for key in (REWARD, GROUP_REWARD, ELO) if (series := curves.scalars.get(key))
    }
    if REWARD in latest:
        status["reward"] = latest[REWARD]
    if episodes := curves.episodes.get(REWARD):
        status["episodes"], status["reward_std"] = episodes[-1].count, round(episodes[-1].std, 4)
    if GROUP_REWARD in latest:
        status["group_reward"] = latest[GROUP_REWARD]
    if ELO in latest:
        status["elo"] = latest[ELO]
    if current := lessons(curves):
        status["lessons"] = current
    return status


def get_metrics(project: Project, args: GetMetrics, _: Progress) -> replies.Metrics:
    try:
        run = Run.named(project, args.run_id)
    except Failure as failure:
        if failure.code != "run_not_found":
            raise
        return {"run_id": args.run_id, "metrics": {}, "note": f"{failure.message} {failure.fix}"}
    behavior = run.behavior(args.behavior_name)
    scalars = run.curves(behavior).scalars
    found = {key: scalars[key] for key in args.metric_keys or USUAL_KEYS if key in scalars}
    reply: replies.Metrics = {
        **describe.of_run(run, behavior),
        "metrics": {key: _curve(series, args) for key, series in found.items()},
        "total_points": {key: len(series) for key, series in found.items()},
        "available_keys": sorted(scalars),
    }
    if not scalars:
        reply["note"] = "There are no metrics yet. The first come after summary_freq steps."
    elif missing := [key for key in args.metric_keys or ([] if found else USUAL_KEYS) if key not in scalars]:
        reply["note"] = f"The run has no {missing[0]!r}. {did_you_mean(missing[0], scalars)}See available_keys."
    if caveats := describe.curve_caveats(run, behavior):
        reply["caveats"] = caveats
    return reply


def _curve(series: Series, args: GetMetrics) -> list[replies.Point]:
    if args.max_points:
        return [{"step": step, "value": round(value, 6)} for step, value in thin(series, args.max_points)]
    return describe.points(series, args.last_n, 6)


def get_training_logs(project: Project, args: GetTrainingLogs, _: Progress) -> replies.Logs:
    run, wanted = Run.named(project, args.run_id), (args.contains or "").casefold()
    if args.source == "player":
        paths, (lines, whole) = run.files.player_logs(), logs.player_lines(run, wanted)
        absent = "It has no Player log. In the Editor, the game's messages go to Unity's Console window."
    else:
        paths, (lines, whole) = logs.console_files(run), logs.trainer_lines(run)
        lines = [line for line in lines if wanted in line.casefold()] if wanted else lines
        absent = (
            "Its trainer has not started."
            if run.record
            else "It was started by hand, so its console was not kept. Try source='player'."
        )
    reply: replies.Logs = {
        "run_id": run.id,
        "status": run.state.status,
        "log_lines": describe.newest(lines, args.last_n_lines),
        "total_buffered": len(lines),
    }
    if not paths:
        reply["note"] = absent
    elif not whole:
        reply["note"] = f"Only the last {logs.WINDOW_BYTES // 2**20} MB were read. The rest is in {paths[-1].parent}."
    return reply


def list_runs(project: Project, args: ListRuns, _: Progress) -> replies.Runs:
    if args.status_filter and args.status_filter not in get_args(Status):
        fix = f"{did_you_mean(args.status_filter, get_args(Status))}Use one of: {', '.join(get_args(Status))}."
        raise Failure("invalid_argument", f"{args.status_filter!r} is not a status.", fix)
    process_table, found = ProcessTable(), []
    for run_id in project.run_ids():
        folder = f"{project.results}{os.sep}{run_id}"
        try:
            record = read_record(folder)
            if not args.status_filter or current_state(folder, record, process_table)[0].status == args.status_filter:
                found.append((_begun(folder, record), run_id))
        except (Failure, OSError):  # listed with its problem, and never allowed to hide the others
            found += [(0.0, run_id)] if args.status_filter in (None, "", "failed") else []
    shown = describe.newest(sorted(found), args.last_n)
    return {
        "runs": [_listed(Run(project, project.results / run_id, process_table)) for _, run_id in shown],
        "total": len(found),
    }


def _begun(folder: str, record: RunRecord | None) -> float:
    if record:
        return record.attempts[-1].created_at if record.attempts else record.created_at
    return newest_launch(folder) or os.stat(folder).st_mtime


def _listed(run: Run) -> replies.ListedRun:
    try:
        outcome = run.attempt.outcome if run.attempt else None
        listed: replies.ListedRun = {
            "run_id": run.id,
            **describe.bare_state(run, run.behavior(None)),
            "pid": run.state.pid,
            "config_path": run.config_path,
            "env_path": run.env_path,
        }
        # The supervisor judged an ended run once, and its files have not changed since.
        listed["health"] = outcome.health if outcome else examine(run)[0]
    except (Failure, OSError) as problem:
        unread: replies.ListedRun = {"status": "failed", "phase": "ended", "end_reason": "error", "health": "unknown"}
        return {"run_id": run.id, **unread, "pid": None, "config_path": "", "env_path": None, "detail": str(problem)}
    if not run.state.live:
        listed.pop("detail", None)
        del listed["steps_per_second"], listed["eta_seconds"]
    return listed
