"""The tool that puts a model into the Unity project."""

from collections.abc import Mapping
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import worst_first
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation import calls
from mlagents_mcp.evaluation.history import check_not_worse
from mlagents_mcp.evaluation.records import Comparison, Method
from mlagents_mcp.host.files import sha256
from mlagents_mcp.models import deploy
from mlagents_mcp.models.deployments import Deployment
from mlagents_mcp.models.request import Deploy
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.evaluate import Detached, Games, StatMean, games, remarks, stat_mean
from mlagents_mcp.tools.replies import OfRun
from mlagents_mcp.tools.tool import tool
from mlagents_mcp.unity.meta import read_guid

_ONLY_FOR_PLAYING = {"episodes", "env_path", "environment_parameters", "goal", "deterministic"}


class ComparedStat(StatMean, total=False):
    """One of the game's own statistics, for the new model and for the one in the game."""

    current_mean: float | None  # None if the game never sent it for that model
    current_interval: list[float] | None


class Compared(Games, total=False):
    """How the new model did against the one in the game."""

    method: Method
    judged_on: str
    counted: str
    better: bool
    episodes: int
    score: float
    current_score: float
    difference_interval: list[float] | None
    custom_stats: dict[str, ComparedStat]
    env_path: str
    deterministic: bool
    lessons: dict[str, int]
    environment_parameters: dict[str, Any]


class Deployed(OfRun, Detached, total=False):
    """The reply of deploy_model."""

    destination: str
    step: int | None
    guid: str | None
    archived: str | None
    dry_run: bool
    judged_on: str | None
    comparison: Compared


def compared(found: Comparison) -> Compared:
    reply: Compared = {"method": found.method, "better": found.better, "episodes": found.candidate.episodes}
    reply["env_path"] = found.candidate.env_path
    reply["deterministic"] = found.candidate.deterministic
    if found.candidate.judged_on:
        reply["judged_on"] = found.candidate.judged_on
        reply["counted"] = found.counted
    stats: dict[str, ComparedStat] = {
        key: {**stat_mean(stat), "current_mean": None} for key, stat in found.custom_stats.items()
    }
    for key, stat in found.current_custom_stats.items():
        current = stat_mean(stat)
        stats[key] = {**stats.get(key, {}), "current_mean": current["mean"], "current_interval": current["interval"]}
    if stats:
        reply["custom_stats"] = stats
    if found.candidate.lessons:
        reply["lessons"] = found.candidate.lessons
    if found.candidate.environment_parameters:
        reply["environment_parameters"] = found.candidate.environment_parameters
    if found.scores is None:
        return {**reply, **games(found.candidate)}
    new, old = (round(score, 4) for score in found.scores)
    return reply | {"score": new, "current_score": old, "difference_interval": replies.interval(found.difference)}


@tool("destroys", waits="wait_timeout")
def deploy_model(project: Project, args: Deploy, progress: Progress) -> Deployed:
    """Put a model in the game, in place so that references survive. With only_if_better, it must first beat the game's
    model in play. restore_archived undoes it; export_model only finds files.
    """
    if not args.only_if_better and (given := sorted(_ONLY_FOR_PLAYING & args.model_dump(exclude_defaults=True).keys())):
        raise Failure(
            "invalid_argument", f"{given[0]} has no effect without only_if_better.", "Add it, or leave that out."
        )
    if args.cancel:
        return {"note": calls.cancel(project, args)}
    prepared = deploy.prepare(project, args, progress)
    made = prepared.deployment
    replaces = prepared.target.exists()
    reply: Deployed = {
        **(replies.of_run(prepared.run, made.behavior_name) if prepared.run else {"behavior_name": made.behavior_name}),
        "destination": str(prepared.target),
        "step": made.step,
        "findings": prepared.findings,
        "dry_run": args.dry_run,
    }
    is_there = replaces and sha256(prepared.target) == made.sha256
    notes = ["There was no model to compare it with."] if args.only_if_better and not replaces else []
    if args.only_if_better and replaces:
        answer = calls.deploy_if_better(project, prepared, args, progress)
        result, played = answer.result, answer.plan.deployment
        if not (result and result.comparison and played):
            return {**reply, **remarks(answer)}
        reply |= {"step": played.step, "comparison": compared(result.comparison)}
        reply["judged_on"] = result.comparison.candidate.judged_on
        reply["findings"] = worst_first([*prepared.findings, *result.findings])
        if not result.comparison.better:
            raise _not_better(played, result.comparison, reply)
        archived, notes = result.archived, [result.comparison.sentence, *result.notes]
    else:
        if replaces:
            worse = check_not_worse(project, made.sha256, sha256(prepared.target))
            reply["findings"] = worst_first([*prepared.findings, *worse])
        archived = None if args.dry_run else deploy.install(project, made, prepared.data)
    note = " ".join([*notes, _what_next(args.dry_run and not is_there, archived, replaces)])
    return reply | {"guid": read_guid(prepared.target), "archived": archived, "note": note}


def _not_better(made: Deployment, found: Comparison, reply: Mapping[str, Any]) -> Failure:
    message = f"{made.destination} was left as it is. {found.sentence}"
    return Failure("not_better", message, found.next_step, **reply)


def _what_next(dry_run: bool, archived: str | None, replaces: bool) -> str:
    if dry_run:
        return "Nothing was changed. Leave dry_run out to deploy it."
    if archived:
        return "Unity reimports it when the Editor gets focus. restore_archived with `archived` undoes this."
    if replaces:
        return "That model was already there."
    return "It is a new asset. In Unity, drag it to the agent's Behavior Parameters > Model."
