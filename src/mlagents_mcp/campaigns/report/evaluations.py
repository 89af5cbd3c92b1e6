"""The tables of stored evaluations. Nothing is played for a report."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.campaigns.records import Winner
from mlagents_mcp.campaigns.report.content import Omissions, Row, RunEntry, Scores, counted
from mlagents_mcp.evaluation.history import rival_of
from mlagents_mcp.evaluation.records import Comparison
from mlagents_mcp.metrics.estimates import Estimate
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store.records import Evaluation

_MOST_TABLES, _MOST_ROWS = 6, 15
_ELSEWHERE = "export_model lists a run's evaluations."
_WIN_RATE = "Win rate"


def model_label(run_id: str, step: int | None) -> str:
    return run_id if step is None else f"{run_id} at step {step:,}"


def _metric(one: Evaluation) -> str:
    return _WIN_RATE if one.games else "Mean reward" if one.mean_group_reward is None else "Mean group reward"


def _row(label: str, one: Evaluation) -> Row:
    if one.games and one.score:
        rate = Estimate(*one.score)
        interval = rate.interval and (max(0.0, rate.interval[0]), min(1.0, rate.interval[1]))
        return Row(label, rate.mean, interval, "{:,} won, {:,} lost, {:,} drawn".format(*one.games))
    if one.mean_group_reward is not None:
        return Row(label, one.mean_group_reward, one.group_interval, counted(one.episodes, "episode"))
    return Row(label, one.mean_reward, one.interval, counted(one.episodes, "episode"))


def comparison_table(project: Project, comparison: Comparison) -> Scores:
    """How a campaign's best model did against the one that was in the game."""
    new, old_label = comparison.candidate, "The model that the game had"
    rows, caveats = [_row("The new model", new)], []
    if comparison.scores:
        old = None
        with suppress(Failure, OSError):  # only its interval would be missing
            old = rival_of(project, comparison)
        rows.append(_row(old_label, old) if old else Row(old_label, comparison.scores[1]))
    if comparison.difference:
        caveats.append("The 95% interval of the difference is {:+.3g} to {:+.3g}.".format(*comparison.difference))
    if new.games:
        caveats.append("It played against the model that the game had. A draw counts half.")
    else:
        caveats.append("These episodes were played after the ranking, so the ranking's score may differ.")
    return Scores("", _metric(new), rows, caveats=caveats, are_rates=bool(new.games))


def evaluation_tables(
    entries: Sequence[RunEntry], omit: Omissions, winner: Winner | None = None, apart: Comparison | None = None
) -> list[Scores]:
    """Makes a table for each set of conditions, with each model's latest result. `apart` is shown elsewhere."""
    tables: dict[object, dict[object, tuple[str, Evaluation]]] = {}
    for entry in (one for one in entries if one.behaviors):
        for one in entry.behaviors[0].run.store.evaluations():
            if not (apart and one == apart.candidate):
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
        rows.sort(key=lambda row: -row.score)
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
    elif has_others:
        caveats.append("The other tables were played under other conditions, so compare only within this one.")
    rows = omit.first(rows, _MOST_ROWS, f"evaluations of {first.behavior_name}", _ELSEWHERE)
    return Scores(first.behavior_name, _metric(first), rows, f"{', '.join(facts)}.", caveats, bool(first.games))
