"""Gathering the report of a campaign, whether it has ended or not."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlagents_mcp.base.codes import Status, status_of
from mlagents_mcp.base.findings import errors
from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.leaderboard import LeaderboardEntry, against_baseline, leaderboard
from mlagents_mcp.campaigns.records import (
    CampaignRecord,
    ExplainStage,
    JobResult,
    MeasureStage,
    QueueStage,
    ShipStage,
    Stage,
    SweepStage,
)
from mlagents_mcp.campaigns.request import StartCampaign, Sweep
from mlagents_mcp.campaigns.status import goals_of, job_status
from mlagents_mcp.campaigns.summary import status_of_campaign, summarize
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.models.origins import deployed_among
from mlagents_mcp.reports.charts import MOST_LINES, chart, charts_of, plays_itself
from mlagents_mcp.reports.content import Chart, Omissions, Outcome, Play, Report, RunEntry, Scores
from mlagents_mcp.reports.entries import MOST_RUNS, read_entry, shared_findings
from mlagents_mcp.reports.evaluations import comparison_table, evaluation_tables
from mlagents_mcp.reports.leaderboards import sweep_board, trial_label
from mlagents_mcp.reports.runs_outcome import outcome_of_runs
from mlagents_mcp.reports.settings import plan_of, settings_of
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.view.configs import stored_config
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings

_MOST_FAILURES = 10  # so that a sweep in which much failed still has room for its leaders
# The sweep's own sentences name fields of a reply, and give advice that jobs after it have overtaken.
_AGAINST_BASELINE = {
    True: "On fresh seeds, the best trial beats the config as given.",
    False: "No trial ranks above the config as given.",
    None: "The runs do not show whether the best trial beats the config as given.",
}
_REPLACED = "Another run has taken its id since. restore_archived lists the campaign's own."


def gather(campaign: Campaign, record: CampaignRecord) -> Report:
    plan = campaign.plan()
    omit = Omissions()
    status, detail = (record.ending.status, record.ending.detail) if record.ending else status_of_campaign(campaign)
    summary = summarize(campaign, plan, record, status, detail)
    tuning = record.last(SweepStage)
    shipping = record.last(ShipStage)
    standings = leaderboard(tuning, record.results) if tuning else []

    ordered = _by_interest(record, standings)
    shown = omit.first(
        ordered, MOST_RUNS, "runs", "It keeps the winner, failures, jobs and leaders; get_campaign lists all."
    )
    entries = _entries(campaign, record, shown, status == "running", omit)
    trials, jobs, measured = (
        [entry for entry in entries if entry.run_id in _run_ids(record, kind)]
        for kind in (SweepStage, QueueStage, MeasureStage)
    )
    # A run that measures the speed is not meant to learn, so only its errors matter.
    measured = [replace(entry, findings=errors(entry.findings)) for entry in measured]
    charts = [*charts_of(jobs, omit), *(_sweep_chart(standings, trials, omit) or charts_of(trials, omit))]
    outcome = Outcome(summary.tone, summary.headline, summary.sentences, summary.next_step)
    if status == "completed" and jobs and not shipping:  # then what matters is whether they have learned
        outcome = outcome_of_runs(jobs, [], len(_run_ids(record, QueueStage)))
        outcome = replace(outcome, sentences=[f"{summary.headline}.", *outcome.sentences])
    if compared := record.outcome.comparison if record.outcome else None:
        outcome = replace(outcome, comparison=comparison_table(compared))
    boards = []
    if tuning and standings:
        verdict = against_baseline(tuning, record.results)
        lead = summary.tuning or (_AGAINST_BASELINE[verdict.beaten] if verdict else "")
        boards = [_board(campaign, tuning.sweep, standings, trials, lead, omit)]
        outcome = replace(outcome, sweep=_about_the_sweep(plan.request, boards[0], status))
    return Report(
        title=f"Campaign {campaign.name}",
        outcome=outcome,
        figures=_figures(ordered, record),
        charts=charts,
        leaderboards=boards,
        evaluations=evaluation_tables(entries, omit, shipping.winner if shipping else None, compared),
        findings=shared_findings([*jobs, *trials, *measured], omit),
        runs=[*jobs, *_with_each_note_once(sorted(trials, key=lambda entry: entry.run_id)), *measured],
        settings=settings_of([*jobs, *trials], omit),
        left_out=omit.sentences,
        plan=[*(summary.decisions or plan_of(plan.request)), *summary.recoveries],
        play=_play(campaign, record.last(ExplainStage)),
    )


def _play(campaign: Campaign, stage: ExplainStage | None) -> Play | None:
    if not (stage and stage.explanation):
        return None
    picture = campaign.picture.read_bytes() if campaign.picture.is_file() else None
    return Play(stage.explanation.summary, picture, stage.findings)


def _run_ids(record: CampaignRecord, kind: type[Stage]) -> list[str]:
    stage = record.last(kind)
    return stage.run_ids if stage else []


def _about_the_sweep(request: StartCampaign, board: Scores, status: Status) -> list[str]:
    if request.auto:  # it trains with the leader only if that beats the config, so the leader is no result
        return [f"Tuning: {board.lead}"] if board.lead else []
    leader = board.rows[0]
    values = ", ".join(
        f"{key.removeprefix('hyperparameters.')} = {f'{value:.4g}' if isinstance(value, float) else value}"
        for key, value in leader.values.items()
    )
    so_far = "" if status == "completed" else " so far"
    first = f"{leader.label} leads the sweep{so_far}, with {values}. {board.lead}".strip()
    # Without jobs the leader is the result, and must not look surer than it is.
    return [first] if request.jobs or request.ship else [first, *board.caveats]


def _with_each_note_once(trials: Sequence[RunEntry]) -> Iterator[RunEntry]:
    """A sweep gives its job's note to every trial."""
    seen: set[str] = set()
    for entry in trials:
        yield replace(entry, notes=[note for note in entry.notes if note["note"] not in seen])
        seen |= {note["note"] for note in entry.notes}


def _word_for(result: JobResult | None) -> str:
    if result is None:
        return "not ended"
    if result.end_reason in ("stopped_early", "skipped"):
        return result.end_reason.replace("_", " ")
    return "failed" if result.broken else status_of(result.end_reason)


def _leaders(standings: Sequence[LeaderboardEntry]) -> list[LeaderboardEntry]:
    """The first few settings, and the baseline wherever it stands."""
    return [entry for place, entry in enumerate(standings, 2) if place < MOST_LINES - 1 or entry.baseline][:MOST_LINES]


def _by_interest(record: CampaignRecord, standings: Sequence[LeaderboardEntry]) -> list[str]:
    every = record.run_ids
    shipping = record.last(ShipStage)
    winner = [shipping.winner.run_id] if shipping and shipping.winner else []
    jobs = _run_ids(record, QueueStage)
    failed = [run_id for run_id in (*jobs, *every) if _word_for(record.results.get(run_id)) == "failed"]
    # Jobs start in order, so the first that have not ended are those that are training.
    open_ids = [run_id for run_id in every if run_id not in record.results]
    leading = [run_id for entry in _leaders(standings) for run_id in entry.scores]
    first = {*winner, *failed[:_MOST_FAILURES], *open_ids[:MOST_LINES], *leading[: MOST_RUNS // 2]}
    ordered = list(dict.fromkeys([*winner, *jobs, *leading, *every]))
    return ordered if len(ordered) <= MOST_RUNS else sorted(ordered, key=lambda run_id: run_id not in first)


def _entries(
    campaign: Campaign, record: CampaignRecord, run_ids: list[str], driven: bool, omit: Omissions
) -> list[RunEntry]:
    project = campaign.project
    process_table = ProcessTable()
    goals = goals_of(record)
    runs = {run_id: Run(project, project.results / run_id, process_table) for run_id in run_ids}
    deployed = deployed_among(project, list(runs.values()))
    entries = []
    for run_id, run in runs.items():
        result = record.results.get(run_id)
        entry = read_entry(run, run_id in deployed, omit, goals.get(run_id))
        if entry.state and run.record and run.record.campaign != campaign.name and result:
            entry = RunEntry(run_id, None, problem=_REPLACED)
        if entry.state is None and result:
            entry = replace(entry, state=State(end_reason=result.end_reason))
        elif result is None and not run.files.path.is_dir():
            entry = RunEntry(run_id, job_status(run, None, None, driven).state)
        elif result is None and entry.state:
            entry = replace(entry, state=job_status(run, None, None, driven).state)
        entries.append(entry)
    return entries


def _board(
    campaign: Campaign,
    sweep: Sweep,
    standings: Sequence[LeaderboardEntry],
    trials: Sequence[RunEntry],
    verdict: str,
    omit: Omissions,
) -> Scores:
    read = [entry.behaviors[0] for entry in trials if entry.behaviors and entry.behaviors[0].score is not None]
    base = stored_config(campaign.base_config)  # it is still there when the trials have been pruned
    self_play = any(map(plays_itself, read)) or any(
        behavior_settings(base, name)["self_play"] for name in behavior_names(base)
    )
    goal = sweep.trial_goal or (read[0].goal if read else Goal(metric="Score"))
    return sweep_board(sweep, standings, goal, self_play, verdict, omit)


def _sweep_chart(standings: Sequence[LeaderboardEntry], trials: Sequence[RunEntry], omit: Omissions) -> list[Chart]:
    read = {entry.run_id: entry.behaviors[0] for entry in trials if entry.behaviors}
    lines = {
        trial_label(entry): [read[run_id] for run_id in entry.scores]
        for entry in _leaders(standings)
        if entry.scores.keys() <= read.keys()  # a mean of only some seeds would disagree with the leaderboard
    }
    if not lines:
        return []
    if len(lines) < len(standings):
        omit.sentences.append(
            f"The curves show {len(lines)} of the sweep's {len(standings):,} settings. plot_metrics draws any run."
        )
    drawn = chart("The sweep's leading settings", lines)
    return [replace(drawn, metrics=drawn.metrics[:2])]  # more would push the leaderboard far down the page


def _figures(run_ids: Sequence[str], record: CampaignRecord) -> dict[str, str]:
    words = Counter(_word_for(record.results.get(run_id)) for run_id in run_ids)
    hours, minutes = divmod(round(record.minutes_used), 60)
    spent = (
        f"{hours} h {minutes} min" if hours else f"{minutes} min" if minutes else f"{record.minutes_used * 60:.0f} s"
    )
    return {
        **{f"run{'s' * (count != 1)} {word}": f"{count:,}" for word, count in words.most_common()},
        "steps"
        + " in ended runs" * ("not ended" in words): f"{sum(result.steps for result in record.results.values()):,}",
        "of work" + " since its last start" * bool(record.steps_before): spent,
    }
