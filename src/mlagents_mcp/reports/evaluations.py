"""The tables of stored evaluations. Nothing is played for a report."""

from collections.abc import Sequence
from dataclasses import replace

from mlagents_mcp.campaigns.records import Winner
from mlagents_mcp.evaluation.records import Comparison, Mean
from mlagents_mcp.metrics.goal import means_success
from mlagents_mcp.reports.content import Omissions, Row, RunEntry, Scores, counted
from mlagents_mcp.runs.store.records import Evaluation

_MOST_TABLES, _MOST_ROWS = 6, 15
_ELSEWHERE = "export_model lists a run's evaluations."


def model_label(run_id: str, step: int | None) -> str:
    return run_id if step is None else f"{run_id} at step {step:,}"


def _metric(played: Evaluation) -> str:
    if played.games:
        return "Win rate"
    # Releases before 1.2.0 did not store what was judged on.
    judged_on = played.judged_on or ("reward" if played.mean_group_reward is None else "group reward")
    return f"Mean {judged_on}" + " (less is better)" * played.lower_is_better


def _row(label: str, played: Evaluation) -> Row:
    sample = (
        "{:,} won, {:,} lost, {:,} drawn".format(*played.games) if played.games else counted(played.episodes, "episode")
    )
    if played.score:
        return Row(label, played.score[0], played.score_interval, sample)
    if played.mean_group_reward is not None:
        return Row(label, played.mean_group_reward, played.group_interval, sample)
    return Row(label, played.mean_reward, played.interval, sample)


def _with_interval(stat: Mean) -> str:
    return f"{stat.mean:.3g}" + (" ({:.3g} to {:.3g})".format(*stat.interval) if stat.interval else "")


def comparison_table(comparison: Comparison) -> Scores:
    """How a campaign's best model did against the one that was in the game."""
    new = comparison.candidate
    old_label = "The model that the game had"
    rows = [_row("The new model", new)] if new.score else []
    if comparison.current and comparison.current.score:
        rows.append(_row(old_label, comparison.current))
    elif comparison.scores:
        rows.append(Row(old_label, comparison.scores[1]))
    caveats = [comparison.counted] if comparison.counted else []
    if comparison.difference:
        caveats.append("The 95% interval of the difference is {:+.3g} to {:+.3g}.".format(*comparison.difference))
    if new.games:
        caveats.append("It played against the model that the game had. A draw counts half.")
    else:
        caveats.append("These episodes were played after the ranking, so the ranking's score may differ.")
    both = (comparison.custom_stats, comparison.current_custom_stats)
    for key in sorted({*both[0], *both[1]}, key=lambda key: (not means_success(key), key))[:_MOST_ROWS]:
        ours, theirs = (_with_interval(stats[key]) if key in stats else "never sent" for stats in both)
        caveats.append(f"{key} is {ours} for the new model, and {theirs} for the one that the game had.")
    return Scores("", _metric(new), rows, caveats=caveats, are_rates=bool(new.games))


def evaluation_tables(
    entries: Sequence[RunEntry], omit: Omissions, winner: Winner | None = None, apart: Comparison | None = None
) -> list[Scores]:
    """Makes a table for each set of conditions, with each model's latest result. `apart` is shown elsewhere."""
    tables: dict[object, dict[object, tuple[str, Evaluation]]] = {}
    for entry in (one for one in entries if one.behaviors):
        for one in entry.behaviors[0].run.store.evaluations():
            if not (apart and one == apart.candidate) and (one.score or not one.conditions):
                # Release 1.0.0 did not store the conditions, so each of its results stands alone.
                conditions = one.conditions or one.evaluated_at
                game = (one.env_path, one.build_hash, repr(one.environment_parameters))
                table = tables.setdefault(
                    (one.behavior_name, one.against_itself, game if one.games else conditions), {}
                )
                table[entry.run_id, one.step, one.model_sha256, one.opponent_sha256] = entry.run_id, one
    shown = omit.first(list(tables.values()), _MOST_TABLES, "tables of evaluations", _ELSEWHERE)
    return [_table(list(table.values()), winner, omit, len(shown) > 1) for table in shown]


def _table(played: list[tuple[str, Evaluation]], winner: Winner | None, omit: Omissions, has_others: bool) -> Scores:
    rows, first = [], played[0][1]
    for run_id, one in played:
        row = _row(model_label(run_id, one.step) + (f" against {one.opponent}" if one.games else ""), one)
        has_won = winner is not None and (winner.run_id, winner.step) == (run_id, one.step)
        rows.append(replace(row, tags=["won the ranking"] * has_won, comparable=not one.against_itself))
    if not first.against_itself:
        rows.sort(key=lambda row: row.score, reverse=not first.lower_is_better)
    facts = [f"Played in {first.env_path or 'the Editor'}"]
    facts += [f"build {first.build_hash[:12]}"] if first.build_hash else []
    facts += [f"{name} in lesson {number + 1}" for name, number in first.lessons.items()]
    facts += [f"{name} = {value}" for name, value in first.environment_parameters.items() if name not in first.lessons]
    facts += ["deterministic actions"] * all(one.deterministic for _, one in played)
    caveats = []
    if first.against_itself:
        caveats.append("Against itself, a model scores near a draw however strong it is.")
    elif first.games:
        caveats.append("A draw counts half. Each rate holds only against the opponent that is named.")
    elif any(row.tags for row in rows[1:]):
        caveats.append(
            "The winner was picked first, and then scored on fresh episodes. A close rival can score higher."
        )
    elif has_others:
        caveats.append("The other tables were played under other conditions, so compare only within this one.")
    rows = omit.first(rows, _MOST_ROWS, f"evaluations of {first.behavior_name}", _ELSEWHERE)
    return Scores(first.behavior_name, _metric(first), rows, f"{', '.join(facts)}.", caveats, bool(first.games))
