"""What came of some runs, going by their training curves and their findings."""

from collections.abc import Sequence

from mlagents_mcp.base.codes import Learning
from mlagents_mcp.base.findings import errors
from mlagents_mcp.campaigns.summary import Tone
from mlagents_mcp.reports.content import Outcome, RunEntry, Scores

NAMED_AT_MOST = 3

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
        headline = f"{only.run_id} {said}" + (", and has an error" if broken else "")
        sentences = [f"{one.name}: {one.verdict}" for one in only.behaviors] + [only.problem] * bool(only.problem)
    else:
        headline = _headline(len(learned), len(judged), total)
        sentences = [
            sentence
            for word, (_, label) in reversed(_SAID.items())
            for sentence in _naming(label, [one for one in judged if _learning(one) == word])
        ]
        sentences += _naming("No curves to judge", [one for one in entries if not _learning(one)])
        sentences += _naming("Failed or broken", broken)
        # A run may lead at the steps that all have reached, and have collapsed since.
        sound = {one.run_id for one in learned} - {one.run_id for one in broken}
        sentences += [
            f"{board.rows[0].label} comes first among {len(board.rows)} runs of {board.title}. "
            "The leaderboard says how far that can be trusted."
            for board in boards[:NAMED_AT_MOST]
            if board.rows and board.rows[0].label in sound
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


def _headline(learned: int, judged: int, total: int) -> str:
    if not judged:
        return "No run here has curves to judge"
    if judged == 1:
        return f"The one run that could be judged {'has learned' if learned else 'shows no lasting gain'}"
    these = f"the {judged} runs" + " that were judged" * (judged < total)
    if not learned:
        return f"None of {these} shows a lasting gain"
    return f"{'Each' if learned == judged else learned} of {these} {'have' if 1 < learned < judged else 'has'} learned"


def _naming(what: str, entries: Sequence[RunEntry]) -> list[str]:
    names, more = ", ".join(one.run_id for one in entries[:NAMED_AT_MOST]), len(entries) - NAMED_AT_MOST
    return [f"{what}: {names}{f' and {more} more' if more > 0 else ''}."] if entries else []
