"""What the developer wants more or less of. Whatever says "best" or "better" asks this."""

import re
from itertools import chain, dropwhile
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from mlagents_mcp.base.arguments import Arguments

_SUCCESS = re.compile(r"wins?|won|winrate|victor(y|ies)|success(es|ful|rate)?|succeeded|solved")
_OTHER_SIDE = re.compile(r"enem(y|ies)|(opponent|rival|human)s?")
# Beside one of these, the word is about somebody else's success, or about the effort that one took.
_NOT_OUR_SUCCESS = re.compile(
    r"(boss|bot|other|loss|lost|fail\w*|not?|non|without|time|step|second|turn|move"
    r"|attempt|tries|length|duration|distance|until|since|threshold|target|needed|required)s?"
)


class Goal(Arguments):
    """A metric, and whether more or less of it is better."""

    model_config = ConfigDict(frozen=True)

    metric: str = Field(min_length=1, description="Its key.")
    direction: Literal["max", "min"] = Field(default="max", description="Which is better.")

    @property
    def sign(self) -> int:
        return 1 if self.direction == "max" else -1

    def is_reached(self, value: float, target: float) -> bool:
        return self.sign * (value - target) >= 0


GoalArgument = Annotated[
    Annotated[str, Field(min_length=1)] | Goal | None,
    Field(
        description="What better means, such as a game statistic. direction: max or min. Default: the run's, or reward."
    ),
]


def as_goal(given: str | Goal | None) -> Goal | None:
    return Goal(metric=given) if isinstance(given, str) else given


def goal_for_metric(metric: str | None, usual: Goal | None = None) -> Goal | None:
    """For the arguments that are called `metric`. They have no direction, so only a loss is known to be bad."""
    if not metric or (usual and usual.metric == metric):
        return usual
    return Goal(metric=metric, direction="min" if metric.startswith("Losses/") else "max")


def means_success(key: str) -> bool:
    """Whether a statistic's name plainly says that the agent has succeeded, as `Race/Win` and `successRate` do."""
    parts = [[word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part)] for part in key.split("/")]
    # What comes before, as in `MoveToGoal/Success`, names the game or the agent.
    from_success = dropwhile(lambda words: not any(map(_SUCCESS.fullmatch, words)), parts)
    words = list(chain(*from_success))
    is_theirs = any(map(_OTHER_SIDE.fullmatch, chain(*parts)))
    return bool(words) and not is_theirs and not any(map(_NOT_OUR_SUCCESS.fullmatch, words))


def as_reported(merit: float, sign: int) -> float:
    """Turns a value of which more is better back into the metric's own."""
    return sign * merit + 0.0  # never -0
