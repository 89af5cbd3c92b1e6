"""The tables that rank a sweep's settings, or runs that can be compared."""

from collections.abc import Sequence

from mlagents_mcp.campaigns.leaderboard import LeaderboardEntry, caveats_of
from mlagents_mcp.campaigns.request import Sweep
from mlagents_mcp.metrics.comparison import rank
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.reports.content import Omissions, Row, Scores, Trained, counted
from mlagents_mcp.runs.view.comparison import check_same_game, comparison_caveats, settings_differences

_MOST_SETTINGS = 15
_OWN_OPPONENTS = (
    "Under self-play, each run is scored against its own past selves. This order shows which setting made the most "
    "progress, and not which model is stronger. rank_models plays them against each other."
)


def trial_label(entry: LeaderboardEntry) -> str:
    return "The config as given" if entry.baseline else f"Trial {entry.trial}"


def heading(goal: Goal) -> str:
    return goal.metric if goal.sign > 0 else f"{goal.metric}, lower is better"


def sweep_board(
    sweep: Sweep, standings: Sequence[LeaderboardEntry], goal: Goal, self_play: bool, verdict: str, omit: Omissions
) -> Scores:
    """`verdict` says how the winner compares with the baseline."""
    places = sorted(enumerate(standings, 1), key=lambda one: not one[1].baseline)  # the baseline is always shown
    shown = omit.first(places, _MOST_SETTINGS, "settings on the leaderboard", "get_campaign lists them all.")
    has_lessons = any(one.lesson for one in standings)
    rows = [
        Row(
            trial_label(one),
            one.score,
            one.interval,
            counted(len(one.scores), "fresh seed" if one.confirmed else "seed"),
            place,
            ["baseline"] * one.baseline + ["confirmed"] * one.confirmed,
            one.params,
            _passed(one.lesson) if has_lessons else "",
            comparable=not self_play and one.lesson == standings[0].lesson,
        )
        for place, one in sorted(shown, key=lambda one: one[0])
    ]
    caveats = [_OWN_OPPONENTS] * self_play + caveats_of(sweep, list(standings))
    return Scores("The sweep's settings", heading(goal), rows, verdict, caveats)


def runs_board(group: Sequence[Trained]) -> Scores:
    """Ranks as compare_runs does. It has no rows if the runs have no steps in common."""
    metric, behaviors = group[0].metric, {one.run: one.name for one in group}
    scores = {one.run.id: Score(one.curves) for one in group}
    series = {one.run.id: one.curves.scalars[metric] for one in group}
    ranking = rank(series, None, group[0].goal, lambda run_id, step: scores[run_id].lesson(step))
    has_lessons = any(one.lesson for one in ranking.runs)
    rows = [
        Row(
            one.run_id,
            one.score,
            sample=counted(one.points, "point"),
            place=place,
            lesson=_passed(one.lesson) if has_lessons else "",
            comparable=one.lesson == ranking.runs[0].lesson,
        )
        for place, one in enumerate(ranking.runs, 1)
    ]
    caveats = [*ranking.caveats, *comparison_caveats(metric, behaviors, settings_differences(behaviors))]
    changes = [f"{finding.message} {finding.fix}" for finding in check_same_game(behaviors, ranking)]
    first, last = ranking.window
    lead = f"Each score is the mean over steps {first:,} to {last:,}, which all of these runs reached." * bool(rows)
    return Scores(
        group[0].name,
        heading(group[0].goal),
        rows,
        lead,
        [*changes, *caveats],
        is_clear=ranking.is_clear and not changes,
    )


def _passed(lessons: float) -> str:
    return f"{lessons:.3g} lesson{'s' * (lessons != 1)} passed"
