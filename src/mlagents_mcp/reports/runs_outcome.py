"""What came of some runs, going by their training curves and their findings."""

from collections.abc import Callable, Sequence
from operator import attrgetter

from mlagents_mcp.base.codes import Learning
from mlagents_mcp.base.findings import errors
from mlagents_mcp.campaigns.summary import Tone
from mlagents_mcp.reports.content import Outcome, RunEntry, Scores

NAMED_AT_MOST = 3
_ELO_SLIDES = ", and its ELO slides"

# Worst first, because a run is judged by the behavior that did worst.
_SAID: dict[Learning, tuple[str, str]] = {
    "collapsed": ("lost most of what it had learned", "Lost most of what was learned"),
    "not_learning": ("did not improve", "Did not improve"),
    "too_early": ("shows no clear gain yet", "Too early to tell"),
    "learned": ("has learned", "Learned"),
}


def _learning(entry: RunEntry) -> Learning | None:
    judged = {one.learning for one in entry.behaviors if one.curves.scalars}
    return next((word for word in _SAID if word in judged), None)


def outcome_of_runs(entries: Sequence[RunEntry], boards: Sequence[Scores], total: int) -> Outcome:
    """`total` also counts the runs that the page leaves out."""
    judged = [one for one in entries if _learning(one)]
    learned = [one for one in judged if _learning(one) == "learned"]
    broken = [one for one in entries if errors(one.findings) or (one.state and one.state.status == "failed")]
    live = [one for one in entries if one.state and one.state.live]
    if len(entries) == 1:
        (only,) = entries
        said = _SAID[word][0] if (word := _learning(only)) else "has no curves to judge"
        slides = any(finding.code == "elo_regression" for finding in only.findings)
        headline = f"{_name(only)} {said}" + (", and has an error" if broken else _ELO_SLIDES * slides)
        sentences = [f"{one.name}: {one.verdict}" for one in only.behaviors] + [only.problem] * bool(only.problem)
    else:
        headline = _headline([_learning(entry) for entry in judged], total)
        sentences = [
            sentence
            for word, (_, label) in reversed(_SAID.items())
            for sentence in _naming(label, [entry for entry in judged if _learning(entry) == word], _name)
        ]
        sentences += _naming("No curves to judge", [one for one in entries if not _learning(one)])
        sentences += _naming("Failed or broken", broken)
        # A run may lead at the steps that all have reached, and have collapsed since.
        sound = {one.run_id for one in learned} - {one.run_id for one in broken}
        sentences += [
            f"{board.rows[0].label} comes first among {len(board.rows)} runs of {board.title}. "
            "The leaderboard says how far that can be trusted."
            for board in boards[:NAMED_AT_MOST]
            if board.is_clear and board.rows[0].label in sound
        ]
    sentences += _naming("Still running", live) + _naming("In the game", [one for one in entries if one.in_game])
    tone: Tone = "good" if len(learned) == total and not broken else "neutral"
    if broken:
        tone, next_step = "warning" if learned else "bad", f"Ask diagnose_run about {broken[0].run_id}."
        if causes := errors(broken[0].findings):
            sentences.append(f"{broken[0].run_id}: {causes[0].message}")
            next_step = causes[0].fix
    elif live:
        next_step = "Write this report again when training has ended."
    elif learned:
        measure = "rank_models" if len(learned) > 1 else "evaluate_model"
        next_step = f"Measure in play with {measure}. deploy_model with only_if_better then updates the game."
        if any(finding.severity == "warning" for one in learned for finding in one.findings):
            tone, next_step = "neutral", f"Read the warnings below. {next_step}"
    else:
        read = "Read the findings below. " * any(one.findings for one in entries)
        advice = "If a run was only too short, resume_training trains on." if judged else "list_runs shows the runs."
        tone, next_step = "warning", read + advice
    return Outcome(tone, headline, sentences, next_step)


def _headline(words: Sequence[Learning | None], total: int) -> str:
    learned = words.count("learned")
    judged = len(words)
    if not judged:
        return "No run here has curves to judge"
    if not learned and "too_early" in words:
        is_all = set(words) == {"too_early"}
        return "It is too early to tell" + ("" if is_all else " for some runs, and the others show no lasting gain")
    if judged == 1:
        return f"The one run that could be judged {'has learned' if learned else 'shows no lasting gain'}"
    these = f"the {judged} runs" + " that were judged" * (judged < total)
    if not learned:
        return f"None of {these} shows a lasting gain"
    return f"{'Each' if learned == judged else learned} of {these} {'have' if 1 < learned < judged else 'has'} learned"


def _name(entry: RunEntry) -> str:
    """Says which behaviors the run is judged by, if others did better."""
    trained = [behavior for behavior in entry.behaviors if behavior.curves.scalars]
    worst = [behavior.name for behavior in trained if behavior.learning == _learning(entry)]
    return entry.run_id if len(worst) == len(trained) else f"{entry.run_id} ({', '.join(worst)})"


def _naming(
    what: str, entries: Sequence[RunEntry], name: Callable[[RunEntry], str] = attrgetter("run_id")
) -> list[str]:
    names = ", ".join(map(name, entries[:NAMED_AT_MOST]))
    more = len(entries) - NAMED_AT_MOST
    return [f"{what}: {names}{f' and {more} more' if more > 0 else ''}."] if entries else []
