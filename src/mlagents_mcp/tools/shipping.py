"""From checkpoint to game: finding, evaluating, deploying and pruning models."""

from datetime import datetime
from pathlib import Path
from typing import Any

from mlagents_mcp.campaigns.control import needed_weights
from mlagents_mcp.host.files import files_under, is_link
from mlagents_mcp.models import deploy, evaluate, evaluations, prune, restore
from mlagents_mcp.models.request import Deploy, Evaluate
from mlagents_mcp.progress import Progress
from mlagents_mcp.project import Project
from mlagents_mcp.runs.launch.resume_backup import resume_point
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import describe, replies
from mlagents_mcp.tools.arguments import ExportModel, PruneRuns, RestoreArchived


def export_model(project: Project, args: ExportModel, _: Progress) -> replies.Exported:
    run = Run.named(project, args.run_id)
    behavior = run.behavior(args.behavior_name)
    listed = [behavior] if behavior and args.behavior_name else run.behaviors[::-1]
    models, checkpoints = describe.model_files(run, listed), describe.checkpoint_files(run, listed)
    reply: replies.Exported = {
        **describe.of_run(run, behavior),
        "models": describe.newest(models, args.last_n),
        "total_models": len(models),
        "checkpoints": describe.newest(checkpoints, args.last_n),
        "total_checkpoints": len(checkpoints),
        "final_model": None,
        "best_model": None,
        "init_path": None,
    }
    if behavior:
        reply.update(_choices(run, behavior))
    if measured := [_evaluated(one) for one in evaluations.remembered(run) if one.behavior_name == behavior]:
        reply["evaluations"] = describe.newest(measured, args.last_n)
    return reply


def _choices(run: Run, behavior: str) -> replies.Exported:
    found = run.checkpoints(behavior)
    final, latest, best = found.final, found.latest, found.best
    # The trainer rewrites checkpoint.pt in place, so while it runs only a numbered file is safe to read.
    point = None if run.state.live else resume_point(run.files, found)
    weights = point[0] if point else latest.weights if latest else None
    score = found.score(best) if best else None
    reply: replies.Exported = {
        "final_model": str(final.model) if final else None,
        "final_step": final.step if final else None,
        "latest_model": str(latest.model) if latest else None,
        "best_model": str(best.model) if best else None,
        "best_step": best.step if best else None,
        "best_score": None if score is None else round(score, 4),
        "init_path": str(weights) if weights else None,
    }
    if found.final_file and not final:
        why = "is older than latest_model" if latest else "is untrained or cut short"
        reply["note"] = f"{found.final_file.name} {why}, so it is not offered as final_model."
    return reply


def _evaluated(found: evaluations.Evaluation) -> replies.Evaluated:
    reply: replies.Evaluated = {
        "step": found.step,
        "episodes": found.episodes,
        "mean_reward": round(found.mean_reward, 4),
        "std_reward": round(found.std_reward, 4),
        "interval": describe.interval(found.interval),
        "mean_episode_length": round(found.mean_episode_length, 2),
        "seed": found.seed,
        "deterministic": found.deterministic,
    }
    if found.mean_group_reward is not None:
        reply["mean_group_reward"] = round(found.mean_group_reward, 4)
        reply["group_interval"] = describe.interval(found.group_interval)
    if found.opponent:
        reply["opponent"] = found.opponent
    if found.lessons:
        reply["lessons"] = found.lessons
    return reply


def evaluate_model(project: Project, args: Evaluate, progress: Progress) -> replies.Evaluated:
    run = Run.named(project, args.run_id)
    found = evaluate.evaluate(run, args, progress)
    reply: replies.Evaluated = {**describe.of_run(run, found.behavior_name), **_evaluated(found)}
    notes = []
    if not evaluations.remember(run, found):
        notes.append("The run's folder cannot be written, so this result is not remembered.")
    if (found.opponent or "").startswith("itself"):
        notes.append("Against itself, a model scores near a draw however strong it is. Judge self-play by ELO.")
    if notes:
        reply["note"] = " ".join(notes)
    return reply


def deploy_model(project: Project, args: Deploy, _: Progress) -> replies.Deployed:
    run = Run.named(project, args.run_id)
    done = deploy.deploy(run, args)
    reply: replies.Deployed = {
        **describe.of_run(run, done.behavior),
        "destination": str(done.destination),
        "step": done.step,
        "guid": done.guid,
        "findings": done.findings,
        "archived": done.archived,
        "dry_run": args.dry_run,
    }
    if args.dry_run:
        reply["note"] = "Nothing was changed. Leave dry_run out to deploy it."
    elif done.archived:
        reply["note"] = "Unity reimports it when the Editor gets focus. restore_archived with `archived` undoes this."
    elif done.replaced:
        reply["note"] = "That model was already there."
    else:
        reply["note"] = "It is a new asset. In Unity, drag it to the agent's Behavior Parameters > Model."
    return reply


def prune_runs(project: Project, args: PruneRuns, _: Progress) -> replies.Pruned:
    plans = prune.prune(project, args.run_ids, args.keep, needed_weights(project), dry_run=args.dry_run)
    sizes = {path: size for plan in plans for path, size in plan.sizes.items()}
    reply: replies.Pruned = {
        "files": describe.first(list(map(str, sizes)), args.limit),
        "total_files": len(sizes),
        "bytes": sum(sizes.values()),
        "dry_run": args.dry_run,
    }
    if parked := [plan for plan in plans if plan.archive_id]:
        reply["parked"] = {plan.name: _parked(project, plan.archive_id or "") for plan in parked}
        reply["note"] = "init_from takes a parked run's id, its archive_id, or one of these paths."
    if args.dry_run:
        reply["note"] = "Nothing was deleted. Repeat with dry_run=false to do it."
    return reply


def _parked(project: Project, archive_id: str) -> dict[str, Any]:
    return {
        "archive_id": archive_id,
        "weights": [str(path) for path in sorted(archive.content_of(project, archive_id).glob("*/*.pt"))],
    }


def restore_archived(project: Project, args: RestoreArchived, _: Progress) -> replies.Archive:
    if not args.archive_id:
        entries = list(archive.entries(project).items())
        listed = [
            {
                "archive_id": archive_id,
                "kind": entry.kind,
                "origin": entry.origin,
                "archived_at": datetime.fromtimestamp(entry.archived_at).astimezone().isoformat(timespec="seconds"),
                "reason": entry.reason,
                "bytes": _size(archive.content_of(project, archive_id)),
            }
            for archive_id, entry in describe.newest(entries, -1 if args.limit is None else args.limit)
        ]
        return {"entries": listed, "total": len(entries)}
    entry, target, displaced = restore.restore(project, args.archive_id)
    reply: replies.Archive = {"restored": args.archive_id, "path": str(target)}
    if entry.kind != "model":
        reply["run_id"] = entry.origin
    if displaced:
        reply["archived"], reply["note"] = displaced, "What stood in its place is now in the archive."
    return reply


def _size(path: Path) -> int:
    return sum(one.lstat().st_size for one in (files_under(path) if path.is_dir() and not is_link(path) else [path]))
