"""The tool that tells how one run is doing."""

from typing import Any

from typing_extensions import TypedDict

from mlagents_mcp.base.codes import Learning
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.metrics.score import lessons
from mlagents_mcp.metrics.series import ELO, GROUP_REWARD, REWARD, WIN_RATE
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.diagnosis.verdict import LessonReached, curriculum_of, verdict_of
from mlagents_mcp.runs.store.league import Member, opponents_of
from mlagents_mcp.runs.store.records import BehaviorReport
from mlagents_mcp.runs.view.notes import Note, notes_of
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.campaigns import brief, will_resume
from mlagents_mcp.tools.replies import CampaignBrief, CheckpointFile, Point
from mlagents_mcp.tools.tool import BehaviorArguments, LastN, tool
from mlagents_mcp.trainer.config.settings import curricula

_FOR_US = ("at", "sha256", "uid")  # keys of the journal that tell a reader nothing


class GetRunStatus(BehaviorArguments):
    """The arguments of get_run_status."""

    last_n_rewards: LastN = 10
    last_n_checkpoints: LastN = 5
    last_n_events: LastN = 5


class BehaviorStatus(TypedDict, total=False):
    """The newest values of one behavior."""

    step: int
    learning: Learning
    max_steps: int | None
    reward: float | None
    group_reward: float | None
    elo: float | None
    win_rate: float | None
    lessons: dict[str, int]
    episodes: int
    reward_std: float | None
    observations: list[dict[str, Any]]
    actions: dict[str, Any]
    loaded_weights: dict[str, Any]


class RunStatus(CampaignBrief, total=False):
    """The reply of get_run_status."""

    pid: int | None
    config_path: str
    results_dir: str
    env_path: str | None
    return_code: int | None
    latest_reward: float | None
    latest_step: int
    reward_trend: list[Point]
    checkpoints: list[CheckpointFile]
    total_checkpoints: int
    learning: Learning
    goal: dict[str, str]
    curriculum: dict[str, LessonReached]
    by_behavior: dict[str, BehaviorStatus]
    caveats: list[str]
    league: list[dict[str, Any]]
    uid: str | None
    seed: int
    attempts: int
    parents: dict[str, dict[str, Any]]
    slurm_job: str
    speedups: dict[str, Any]
    learner: dict[str, str]
    adapted: dict[str, Any]
    build_hash: str
    git_commit: str
    git_dirty: bool | None
    notes: list[Note]
    history: list[dict[str, Any]]


@tool("reads", legacy=True)
def get_run_status(project: Project, args: GetRunStatus, _: Progress) -> RunStatus:
    """How one run is doing now: status, health, step, time left, reward trend and checkpoints. For why it is not well
    use diagnose_run, and for a night get_campaign.
    """
    if campaign := Campaign.in_place_of_run(project, args.run_id):
        return {**brief(campaign)}
    run = Run.named(project, args.run_id)
    behavior = run.behavior(args.behavior_name)
    record = run.record
    attempt = run.attempt
    reply: RunStatus = {
        **replies.run_state(run, behavior),
        **replies.executor_keys(run),
        **replies.plugin_keys(run),
        "uid": run.uid,
        "pid": run.state.pid,
        "config_path": run.config_path,
        "results_dir": str(run.files.path),
        "env_path": run.env_path,
        "return_code": run.state.return_code,
    }
    if series := run.rewards(behavior):
        reply["latest_reward"], reply["latest_step"] = series.values[-1], series.steps[-1]
        reply["reward_trend"] = replies.points(series, args.last_n_rewards, 3)
    checkpoints = replies.checkpoint_files(run, [behavior] if behavior else [])
    if checkpoints or (behavior and run.checkpoints(behavior).final_file):
        reply["checkpoints"] = replies.newest(checkpoints, args.last_n_checkpoints)
        reply["total_checkpoints"] = len(checkpoints)
    if trained := [name for name in run.behaviors if run.curves(name).scalars]:
        reported = report.behaviors if attempt and (report := run.store.report(attempt)) else {}
        reply["by_behavior"] = {name: _behavior_status(run, name, reported.get(name)) for name in trained}
    reply["learning"] = reply["by_behavior"][behavior]["learning"] if behavior and behavior in trained else "too_early"
    if behavior and (opponents := [_opponent(name, member) for name, member in opponents_of(run.files, behavior)]):
        reply["league"] = opponents
    if run.goal:
        reply["goal"] = run.goal.model_dump()
    if curricula(run.config) and (reached := curriculum_of(run)):
        reply["curriculum"] = reached
    others = [
        f"{name} is {own['learning']} at step {own['step']:,}"
        for name, own in reply.get("by_behavior", {}).items()
        if name != behavior
    ]
    of_one = [f"The step and the verdict are those of {behavior}. {'; '.join(others[:4])}."] if others else []
    if caveats := [*of_one, *replies.curve_caveats(run, behavior)]:
        reply["caveats"] = caveats
    if record and attempt:
        reply["seed"], reply["attempts"] = attempt.settings.game.seed, len(record.attempts)
    if attempt and attempt.settings.build_hash:
        reply["build_hash"] = attempt.settings.build_hash
    if attempt and attempt.git_commit:
        reply["git_commit"], reply["git_dirty"] = attempt.git_commit, attempt.git_dirty
    if notes := notes_of(run):
        reply["notes"] = notes
    if events := replies.newest(run.store.journal.entries(), args.last_n_events):
        reply["history"] = [
            {key: value for key, value in event.items() if value and key not in _FOR_US} for event in events
        ]
    if record and record.note:
        reply["note"] = record.note
    if record and record.parents:
        reply["parents"] = {name: parent.model_dump() for name, parent in record.parents.items()}
    if will_resume(run):
        reply["detail"] = "Its campaign is about to start it again, so there is nothing that you need to do."
    if record and record.campaign:
        reply["campaign"] = record.campaign
    return reply


def _opponent(behavior: str, member: Member) -> dict[str, Any]:
    """The win rate is the learner's, in its recent games."""
    rate = round(member.recent_wins / member.recent_games, 3) if member.recent_games else None
    return {
        "behavior_name": behavior,
        "step": member.step,
        "model": member.model,
        "games": member.games,
        "win_rate": rate,
    }


def _behavior_status(run: Run, name: str, report: BehaviorReport | None) -> BehaviorStatus:
    curves = run.curves(name)
    status: BehaviorStatus = {
        "step": run.step(name),
        "max_steps": run.max_steps(name),
        "learning": verdict_of(run, name).learning,
    }
    latest = {
        key: round(series.values[-1], 4)
        for key in (REWARD, GROUP_REWARD, ELO, WIN_RATE)
        if (series := curves.scalars.get(key))
    }
    if REWARD in latest:
        status["reward"] = latest[REWARD]
    if episodes := curves.episodes.get(REWARD):
        status["episodes"], status["reward_std"] = episodes[-1].count, round(episodes[-1].std, 4)
    if GROUP_REWARD in latest:
        status["group_reward"] = latest[GROUP_REWARD]
    if ELO in latest:
        status["elo"] = latest[ELO]
    if WIN_RATE in latest:
        status["win_rate"] = latest[WIN_RATE]
    if current := lessons(curves):
        status["lessons"] = current
    if report:
        status["observations"], status["actions"] = report.observations, report.actions
    if report and report.loaded and not report.load_errors:
        status["loaded_weights"] = report.loaded
    return status
