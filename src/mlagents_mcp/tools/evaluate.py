"""The tools that measure models by playing them."""

from typing import Any

from typing_extensions import TypedDict

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation import calls
from mlagents_mcp.evaluation.records import Mean, Method, Standing
from mlagents_mcp.models.lookup import Entrant, source_run
from mlagents_mcp.models.request import Evaluate, Rank
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store.records import Evaluation
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.replies import OfRun, Reply
from mlagents_mcp.tools.tool import tool

ModelName = str | dict[str, Any]


class Games(TypedDict, total=False):
    """How a model did against an opponent."""

    wins: int
    losses: int
    draws: int
    win_rate: float
    win_interval: list[float] | None


class StatMean(TypedDict, total=False):
    """One of the game's own statistics."""

    mean: float
    interval: list[float] | None


class Detached(Reply, total=False):
    """The reply of a call whose work goes on without it."""

    timed_out: bool


class Evaluated(OfRun, Games, Detached, total=False):
    """The reply of evaluate_model."""

    model: ModelName
    step: int
    episodes: int
    mean_reward: float
    std_reward: float
    interval: list[float] | None
    mean_episode_length: float
    mean_group_reward: float
    group_interval: list[float] | None
    opponent: ModelName
    played: list[str]
    lessons: dict[str, int]
    environment_parameters: dict[str, Any]
    custom_stats: dict[str, float]
    judged_on: str
    score: float
    score_interval: list[float] | None
    counted: str
    seed: int
    deterministic: bool


def remarks(answer: calls.Answer) -> Detached:
    if answer.result is None:
        return {"timed_out": True, "note": answer.message}
    reply: Detached = {"note": " ".join(answer.result.notes)} if answer.result.notes else {}
    if answer.result.findings:
        reply["findings"] = answer.result.findings
    return reply


def games(found: Evaluation) -> Games:
    if not (found.games and found.score):
        return {}
    wins, losses, draws = found.games
    return {
        "wins": wins,
        "losses": losses,
        "draws": draws,
        "win_rate": round(found.score[0], 4),
        "win_interval": replies.interval(found.score_interval),
    }


def evaluated(found: Evaluation) -> Evaluated:
    reply: Evaluated = {
        "episodes": found.episodes,
        **games(found),
        "mean_reward": round(found.mean_reward, 4),
        "std_reward": round(found.std_reward, 4),
        "interval": replies.interval(found.interval),
        "mean_episode_length": round(found.mean_episode_length, 2),
        "seed": found.seed,
        "deterministic": found.deterministic,
    }
    if found.step is not None:
        reply = {"step": found.step, **reply}
    if found.mean_group_reward is not None:
        reply["mean_group_reward"] = round(found.mean_group_reward, 4)
        reply["group_interval"] = replies.interval(found.group_interval)
    if found.opponent:
        reply["opponent"] = found.opponent
    if found.lessons:
        reply["lessons"] = found.lessons
    if found.environment_parameters:
        reply["environment_parameters"] = found.environment_parameters
    if found.custom_stats:
        reply["custom_stats"] = {key: _short(value) for key, value in found.custom_stats.items()}
    if found.judged_on:
        reply["judged_on"] = found.judged_on
    if found.judged_on and found.score and not found.games:
        reply["score"] = round(found.score[0], 4)
        reply["score_interval"] = replies.interval(found.score_interval)
    return reply


def _short(value: float) -> float:
    return float(f"{value:.6g}")


def stat_mean(stat: Mean) -> StatMean:
    return {"mean": _short(stat.mean), "interval": list(map(_short, stat.interval)) if stat.interval else None}


@tool("adds", idempotent=False, waits="wait_timeout")
def evaluate_model(project: Project, args: Evaluate, progress: Progress) -> Evaluated:
    """Learn how well one model plays, in the build or the Editor: reward and the game's statistics, or wins against an
    opponent. To choose among several, use rank_models.
    """
    if args.cancel:
        return {"note": calls.cancel(project, args)}
    answer = calls.evaluate(project, args, progress)
    model, *opponents = answer.plan.entrants
    reply: Evaluated = {} if args.model is None else {"model": model.name}
    if model.main.run_id and (run := source_run(project, model.main.run_id)):
        reply |= {**replies.of_run(run, model.main.behavior)}
    if found := answer.result and answer.result.evaluation:
        reply |= {"behavior_name": found.behavior_name, **evaluated(found)}
    if counted := answer.result and answer.result.counted:
        reply["counted"] = counted
    for opponent in opponents:
        reply["opponent"] = opponent.name
    reply["played"] = [entrant.main.label for entrant in answer.plan.entrants]
    return {**reply, **remarks(answer)}


class Ranked(TypedDict, total=False):
    """A model's place in the ranking."""

    model: ModelName
    step: int
    score: float | None
    interval: list[float] | None
    episodes: int
    custom_stats: dict[str, StatMean]


class Ranking(Detached, total=False):
    """The reply of rank_models."""

    behavior_name: str | None
    method: Method
    metric: str
    judged_on: str
    counted: str | None
    env_path: str
    clear_winner: bool
    ranking: list[Ranked]
    pairs: list[dict[str, Any]]
    lessons: dict[str, int]
    environment_parameters: dict[str, Any]


def _ranked(entrant: Entrant, standing: Standing) -> Ranked:
    row: Ranked = {"model": entrant.name}
    if entrant.main.step is not None:
        row["step"] = entrant.main.step
    row["score"] = standing.score and round(standing.score, 4)
    row["interval"] = replies.interval(standing.interval)
    row["episodes"] = standing.episodes
    if standing.custom_stats:
        row["custom_stats"] = {key: stat_mean(stat) for key, stat in standing.custom_stats.items()}
    return row


@tool("adds", whole=("ranking",), waits="wait_timeout")
def rank_models(project: Project, args: Rank, progress: Progress) -> Ranking:
    """Learn which of several models is better, by playing them. checkpoint "all" stands for each kept checkpoint of a
    run. Then use deploy_model on the winner; compare_runs only reads curves.
    """
    if args.cancel:
        return {"note": calls.cancel(project, args)}
    answer = calls.rank(project, args, progress)
    plan, result = answer.plan, answer.result
    if result is None or not (result.method and result.metric):
        return {**remarks(answer)}
    reply: Ranking = {
        "behavior_name": result.behavior_name,
        "method": result.method,
        "metric": result.metric,
        "judged_on": result.metric,
        "counted": result.counted,
        "env_path": plan.conditions.game.env_path or "",
        "clear_winner": result.clear_winner,
        "ranking": [_ranked(plan.entrants[standing.entrant], standing) for standing in result.ranking],
    }
    if result.pairs:
        reply["pairs"] = [
            {
                "model": plan.entrants[pair.entrant].name,
                "opponent": plan.entrants[pair.opponent].name,
                "games": pair.games,
                "win_rate": round(pair.win_rate, 3),
                "interval": replies.interval(pair.interval),
            }
            for pair in result.pairs
        ]
    if plan.conditions.lessons:
        reply["lessons"] = plan.conditions.lessons
    if plan.conditions.parameters:
        reply["environment_parameters"] = plan.conditions.parameters
    return {**reply, **remarks(answer)}
