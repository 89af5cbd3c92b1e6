"""The few plain sentences with which an explanation opens."""

from collections.abc import Iterator, Sequence
from typing import Any

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.play.actions import JITTERS, SATURATED
from mlagents_mcp.evaluation.explaining.playing import Recorded
from mlagents_mcp.evaluation.records import Explanation
from mlagents_mcp.metrics.goal import means_success
from mlagents_mcp.metrics.recording import ActionUse

_ENDINGS = {
    "timed_out": "run out of time after {length}",
    "bonus": "end with a reward of {last_step:+.3g} after {length}",
    "penalty": "end with a penalty of {last_step:.3g} after {length}",
    "usual": "end after {length} with no special reward",
}
_STILL = 0.1


def _joined(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def _counted(number: float, noun: str) -> str:
    text = f"{number:.3g}" if number < 1000 else f"{number:,.0f}"
    return f"{text} {noun}{'s' * (text != '1')}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share in (0, 1) or 0.005 < share < 0.995 else f"{share:.1%}"


def _ending(row: dict[str, Any]) -> str:
    length = f"about {_counted(round(row['length']), 'decision')}"
    return f"{_percent(row['share'])} {_ENDINGS[row['ending']].format(last_step=row['last_step'], length=length)}"


def _sources(reward: dict[str, Any]) -> str:
    if parts := reward.get("parts"):
        return f"The game names its parts: {_joined([f'{name} {value:+.3g}' for name, value in parts.items()][:4])}."
    if not reward["sizes"]:
        return "It got no reward and no penalty."
    largest = reward["sizes"][0]
    if not isinstance(largest["size"], str):
        often = f"{_counted(largest['times'], 'time')} an episode"
        return f"The largest part, {largest['sum']:+.3g}, is a reward of {largest['size']:+g} that comes {often}."
    return f"The last step brings {reward['last_step']:+.3g}, and rewards of varying size bring the rest."


def _habits(actions: Sequence[ActionUse]) -> Iterator[str]:
    if actions and all(use.is_continuous and use.size < _STILL for use in actions):
        yield "keeps all its actions near 0"
        return
    for use in actions:
        if use.flips > JITTERS:
            yield f"flips {use.name} back and forth"
        elif not use.is_continuous and use.shares.max() > SATURATED and len(use.shares) > 1:
            yield f"nearly always takes choice {use.shares.argmax()} of {use.name}"
        elif use.is_continuous and max(use.shares[0], use.shares[-1]) > SATURATED:
            yield f"holds {use.name} at {use.mean:+.0f}"


def _scores(recorded: Recorded, found: Explanation) -> Iterator[str]:
    others = {name: own for name, own in found.baselines.items() if recorded.baselines[name] is not recorded.subject}
    earned = [
        f"{name} play earns {own['reward']:.3g}" if own["episodes"] else f"{name} play ended no episode"
        for name, own in others.items()
    ]
    yield f"It earns {found.reward['mean']:.3g} an episode, where {_joined(earned)}."
    yield _sources(found.reward)
    sent = [(key, stat) for key, stat in found.custom_stats.items() if stat["mean"] is not None]
    for key, stat in sorted(sent, key=lambda pair: (pair[0] != found.judged_on, not means_success(pair[0])))[:2]:
        chance = "" if recorded.is_baseline or stat["random"] is None else f", and {stat['random']:.3g} at random"
        yield f"{key} is {stat['mean']:.3g}{chance}."


def summary(recorded: Recorded, found: Explanation, findings: Sequence[Finding]) -> str:
    model = recorded.subject.lineup.model
    who = f"The {model.sha256} policy" if recorded.is_baseline else model.source.label
    opponent = recorded.opponent
    against = f" against {'itself' if opponent.sha256 == model.sha256 else opponent.source.label}" if opponent else ""
    if found.reward:
        said = [f"{who} played {found.episodes} episodes as {model.behavior}{against}."]
        said += [f"Of them, {_joined(list(map(_ending, found.reward['by_ending'])))}.", *_scores(recorded, found)]
    else:
        longest = recorded.subject.recording.longest_open
        said = [f"{who} ended no episode as {model.behavior}{against}, in up to {longest:,} decisions."]
    if not recorded.is_baseline and (habits := list(_habits(recorded.subject.recording.actions))[:3]):
        said.append(f"It {_joined(habits)}.")
    warnings = [finding.message for finding in findings if finding.severity == "warning"]
    if warnings:
        said.append(warnings[0])
    elif found.reward and recorded.is_baseline:
        said.append("This play showed no mistake in the game.")
    return " ".join(said)
