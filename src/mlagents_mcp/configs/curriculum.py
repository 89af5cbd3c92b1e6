"""Lessons that lead from an easy value of an environment parameter to the real one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Annotated

import numpy as np
import yaml
from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from mlagents_mcp.checks.play.plays import Plays, last_reward

_MOST_PARAMETERS = 8
_MOST_LESSONS = 30
_FEWEST_LESSONS = 4
_FEWEST_WHOLE_STEPS = 8  # a shorter span of whole numbers, such as 0 to 1, may be a fraction
_PASS = 0.7  # of the way from random play's reward to that of a success
_FEWEST_EPISODES = 30
_CHECKING_SHARE = 0.5  # of the run: the most that showing that each lesson is learned may take
_BY_PROGRESS_ENDS = 0.6  # of the run

_Easy = Annotated[float, Field(ge=-1e38, le=1e38, description="An easy value.")]
_Real = Annotated[float, Field(ge=-1e38, le=1e38, description="The real one.")]
Span = TypedDict("Span", {"from": _Easy, "to": _Real})


def _checked(spans: dict[str, Span]) -> dict[str, Span]:
    for name, span in spans.items():
        if not (name and name.isascii() and name.isprintable()):
            raise ValueError(f"{name!r} cannot be sent to Unity, which takes only ASCII names")
        if span["from"] == span["to"]:
            raise ValueError(f"from and to of {name} are the same")
    return spans


CurriculumArgument = Annotated[
    Annotated[dict[str, Span], Field(max_length=_MOST_PARAMETERS), AfterValidator(_checked)] | None,
    Field(description="Lessons for each environment parameter that is named."),
]


@dataclass(frozen=True)
class Rewards:
    """What random play has shown of the easiest and of the real lesson."""

    easy: float  # what it usually earns there
    real: float
    gain: float  # how much more its good episodes earned in the easiest


@dataclass(frozen=True)
class Curriculum:
    """The parameters that change together. Without `rewards`, the lessons go by the run's progress."""

    spans: dict[str, tuple[float, float]]
    rewards: Rewards | None = None


def _usual_and_good(plays: Plays) -> tuple[float, float] | None:
    """A slow success counts as good, since a harder lesson takes longer and its threshold must stay within reach."""
    traces = plays.random.ended
    if not traces:
        return None
    successes = [trace.total for trace in traces if not trace.timed_out and last_reward(trace) == "bonus"]
    others = [trace.total for trace in traces if trace.timed_out or last_reward(trace) != "bonus"]
    if successes and others and (good := float(np.quantile(successes, 0.1))) > median(others):
        return median(others), good
    totals = [trace.total for trace in traces]
    usual = fmean(totals)
    better = [total for total in totals if total > usual + 1e-6 * abs(usual)]
    return usual, median(better) if better else usual


def measured_rewards(easy: Plays, real: Plays) -> Rewards | None:
    """Returns None if nothing in the easiest lesson tells good play from bad."""
    at_easy, at_real = _usual_and_good(easy), _usual_and_good(real)
    if not (at_easy and at_real):
        return None
    usual, good = at_easy
    if not easy.telling(easy.random.ended):
        return None
    # Where random play nearly always wins the easiest lesson, it is the real one that shows what failing earns.
    usual = usual if good - usual > (good - at_real[0]) / 4 else at_real[0]
    return Rewards(usual, at_real[0], good - usual) if good > usual else None


def _count(spans: Sequence[tuple[float, float]], steps_for_each: float, steps: int) -> int:
    """A lesson that is too small costs only the episodes that check it, and one that is too large ends the learning."""
    affordable = int(min(_MOST_LESSONS, max(_FEWEST_LESSONS, _CHECKING_SHARE * steps / steps_for_each)))
    if all(map(_is_whole, spans)):
        return min(affordable, 1 + int(max(abs(real - easy) for easy, real in spans)))
    return affordable


def _is_whole(span: tuple[float, float]) -> bool:
    return all(float(end).is_integer() for end in span) and abs(span[1] - span[0]) >= _FEWEST_WHOLE_STEPS


def quoted(name: str) -> str:
    return yaml.safe_dump(name, default_style='"', width=10**6).strip()


def _number(value: float) -> str:
    return yaml.safe_dump(value).partition("\n")[0]


def curriculum_lines(curriculum: Curriculum, behavior: str, agents: int, length: float, steps: int) -> Iterator[str]:
    """`length` is that of an episode. Those that are under way when a lesson ends count for the next one."""
    episodes = max(_FEWEST_EPISODES, 3 * agents)
    rewards = curriculum.rewards
    count = _count(list(curriculum.spans.values()), episodes * length / 2 if rewards else steps / 20, steps)
    if rewards:
        yield f"# At first, random play earns {rewards.easy:.3g}, and {rewards.gain:.3g} more if it does well."
        yield f"# A lesson ends once {episodes} episodes have gained {_PASS:.0%} of that, on average."
    else:
        yield "# No reward was measured that could end a lesson, so each gets a share of the run."
    yield "environment_parameters:"
    for name, span in curriculum.spans.items():
        yield f"  {quoted(name)}:  # The game reads it with Academy.Instance.EnvironmentParameters.GetWithDefault."
        yield "    curriculum:"
        for lesson, share in enumerate(np.linspace(0, 1, count).tolist()):
            value = span[0] + share * (span[1] - span[0])
            value = span[1] if share == 1 else float(round(value) if _is_whole(span) else f"{value:.6g}")
            yield f"      - name: Lesson{lesson}"
            yield f"        value: {_number(float(value))}"
            if share == 1:
                continue
            if rewards:
                threshold = rewards.easy + share * (rewards.real - rewards.easy) + _PASS * rewards.gain
                measure = (
                    f"measure: reward, threshold: {_number(float(f'{threshold:.4g}'))}, min_lesson_length: {episodes}"
                )
            else:
                measure = f"measure: progress, threshold: {_BY_PROGRESS_ENDS * (lesson + 1) / (count - 1):.4f}"
            yield f"        completion_criteria: {{behavior: {quoted(behavior)}, {measure}, signal_smoothing: false}}"
