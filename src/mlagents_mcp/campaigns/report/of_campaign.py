"""Gathering the report of a campaign, whether it has ended or not."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlagents_mcp.base.codes import status_of
from mlagents_mcp.base.findings import errors
from mlagents_mcp.campaigns.leaderboard import LeaderboardEntry, against_baseline, leaderboard
from mlagents_mcp.campaigns.records import Campaign, CampaignRecord, JobResult
from mlagents_mcp.campaigns.report.campaign_outcome import Facts, outcome_of
from mlagents_mcp.campaigns.report.charts import MOST_LINES, chart, charts_of, plays_itself
from mlagents_mcp.campaigns.report.content import Chart, Omissions, Report, RunEntry, Scores
from mlagents_mcp.campaigns.report.entries import MOST_RUNS, read_entry, shared_findings
from mlagents_mcp.campaigns.report.evaluations import evaluation_tables
from mlagents_mcp.campaigns.report.leaderboards import sweep_board, trial_label
from mlagents_mcp.campaigns.report.settings import plan_of, settings_of
from mlagents_mcp.campaigns.request import StartCampaign, Sweep
from mlagents_mcp.campaigns.status import campaign_status, job_status
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.models.deployments import in_the_game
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
    stored, omit = campaign.plan(), Omissions()
    request = stored.request
    status, detail = (record.ending.status, record.ending.detail) if record.ending else campaign_status(campaign)
    standings = leaderboard(request.sweep, record) if request.sweep else []
    verdict = against_baseline(request.sweep, record) if request.sweep else None

    ordered = _by_interest(request, record, standings)
    shown = omit.first(
        ordered, MOST_RUNS, "runs", "It keeps the winner, failures, jobs and leaders; get_campaign lists all."
    )
    entries = _entries(campaign, request, record, shown, status == "running", omit)
    trial_ids = set(record.trial_ids)
    trials = [one for one in entries if one.run_id in trial_ids]
    measuring = {one.run_id for one in record.speed_trials}
    jobs = [one for one in entries if one.run_id not in trial_ids | measuring]
    # A run that measures the speed is not meant to learn, so only its errors matter.
    measured = [replace(one, findings=errors(one.findings)) for one in entries if one.run_id in measuring]
    charts, boards = charts_of(jobs, omit), []
    if request.sweep and standings:
        lead = (stored.auto and stored.auto.tuning) or (_AGAINST_BASELINE[verdict.beaten] if verdict else "")
        boards = [_board(campaign, request.sweep, standings, trials, lead, omit)]
    charts += _sweep_chart(standings, trials, omit) or charts_of(trials, omit)
    compared = record.outcome.comparison if record.outcome else None
    return Report(
        title=f"Campaign {campaign.name}",
        outcome=outcome_of(Facts(campaign, request, record, status, detail, entries, boards[0] if boards else None)),
        figures=_figures(ordered, record),
        charts=charts,
        leaderboards=boards,
        evaluations=evaluation_tables(entries, omit, record.winner, compared),
        findings=shared_findings([*jobs, *trials, *measured], omit),
        runs=[*jobs, *_with_each_note_once(sorted(trials, key=lambda one: one.run_id)), *measured],
        settings=settings_of([*jobs, *trials], omit),
        left_out=omit.sentences,
        plan=stored.auto.decisions if stored.auto else list(plan_of(request)),
    )


def _with_each_note_once(trials: Sequence[RunEntry]) -> Iterator[RunEntry]:
    """A sweep gives its job's note to every trial."""
    seen: set[str] = set()
    for one in trials:
        yield replace(one, notes=[note for note in one.notes if note["note"] not in seen])
        seen |= {note["note"] for note in one.notes}


def _word_for(result: JobResult | None) -> str:
    if result is None:
        return "not ended"
    if result.end_reason in ("stopped_early", "skipped"):
        return result.end_reason.replace("_", " ")
    return "failed" if result.broken else status_of(result.end_reason)


def _leaders(standings: Sequence[LeaderboardEntry]) -> list[LeaderboardEntry]:
    """The first few settings, and the baseline wherever it stands."""
    return [one for place, one in enumerate(standings, 2) if place < MOST_LINES - 1 or one.baseline][:MOST_LINES]


def _by_interest(request: StartCampaign, record: CampaignRecord, standings: Sequence[LeaderboardEntry]) -> list[str]:
    every = record.run_ids(request)
    winner = [record.winner.run_id] if record.winner else []
    jobs = [job.run_id for job in request.jobs or []]
    failed = [one for one in (*jobs, *record.trial_ids) if _word_for(record.results.get(one)) == "failed"]
    # Jobs start in order, so the first that have not ended are those that are training.
    open_ids = [one for one in every if one not in record.results]
    leading = [run_id for one in _leaders(standings) for run_id in one.scores]
    first = {*winner, *failed[:_MOST_FAILURES], *open_ids[:MOST_LINES], *leading[: MOST_RUNS // 2]}
    ordered = list(dict.fromkeys([*winner, *jobs, *leading, *every]))
    return ordered if len(ordered) <= MOST_RUNS else sorted(ordered, key=lambda one: one not in first)


def _entries(
    campaign: Campaign,
    request: StartCampaign,
    record: CampaignRecord,
    run_ids: list[str],
    driven: bool,
    omit: Omissions,
) -> list[RunEntry]:
    project, process_table, entries = campaign.project, ProcessTable(), []
    goals = dict.fromkeys(record.trial_ids, request.sweep.trial_goal if request.sweep else None)
    in_game = in_the_game(project)
    for run_id in run_ids:
        run, result = Run(project, project.results / run_id, process_table), record.results.get(run_id)
        entry = read_entry(run, in_game, omit, goals.get(run_id))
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
    read = {one.run_id: one.behaviors[0] for one in trials if one.behaviors}
    lines = {
        trial_label(one): [read[run_id] for run_id in one.scores]
        for one in _leaders(standings)
        if one.scores.keys() <= read.keys()  # a mean of only some seeds would disagree with the leaderboard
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
    words = Counter(_word_for(record.results.get(one)) for one in run_ids)
    hours, minutes = divmod(round(record.minutes_used), 60)
    spent = (
        f"{hours} h {minutes} min" if hours else f"{minutes} min" if minutes else f"{record.minutes_used * 60:.0f} s"
    )
    return {
        **{f"run{'s' * (count != 1)} {word}": f"{count:,}" for word, count in words.most_common()},
        "steps" + " in ended runs" * ("not ended" in words): f"{sum(one.steps for one in record.results.values()):,}",
        "of work" + " since its last start" * bool(record.steps_before): spent,
    }
