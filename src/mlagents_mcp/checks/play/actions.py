"""Findings about how a model uses its actions. Good models do all of this too, so they warn only of a failing one."""

from collections.abc import Iterator, Sequence

import numpy as np

from mlagents_mcp.base.findings import Finding, Severity
from mlagents_mcp.metrics.recording import ActionUse

SATURATED = 0.9
JITTERS = 0.7

_FEWEST_STEPS = 200
_NEVER = 0.002
_MOST_NAMED = 6


def _unused(action: ActionUse) -> Iterator[str]:
    if action.is_continuous:
        if action.shares[len(action.shares) // 2] > SATURATED:
            yield f"{action.name} stays at 0"
        return
    for choice in np.flatnonzero(action.counts <= _NEVER * action.allowed):
        yield f"choice {choice} of {action.name} is {'hardly ever made' if action.allowed[choice] else 'always masked'}"


def check_actions(actions: Sequence[ActionUse], *, is_failing: bool) -> Iterator[Finding]:
    severity: Severity = "warning" if is_failing else "info"
    actions = [action for action in actions if action.counts.sum() >= _FEWEST_STEPS]
    if unused := [said for action in actions for said in _unused(action)]:
        fix = "If the task needs it, check what it does in OnActionReceived(), and that it costs no more than it earns."
        yield Finding("action_unused", severity, "The model leaves an action unused.", _listed(unused), fix)
    if saturated := [
        f"{action.name} is at -1 in {action.shares[0]:.0%} of the steps, and at 1 in {action.shares[-1]:.0%}"
        for action in actions
        if action.is_continuous and action.at_limit > SATURATED
    ]:
        fix = "Nothing, if full force is right. Or else give the action more effect, or a small cost for its square."
        yield Finding("action_saturated", severity, "An action sits at its limit.", _listed(saturated), fix)
    if jitters := [f"{use.name} does so in {use.flips:.0%} of the steps" for use in actions if use.flips > JITTERS]:
        fix = "If it looks shaky, raise the Decision Period, or charge a little for each change of the action."
        yield Finding("action_jitters", severity, "An action flips back and forth.", _listed(jitters), fix)


def _listed(parts: Sequence[str]) -> str:
    text = "; ".join(parts[:_MOST_NAMED])
    more = f"; and {len(parts) - _MOST_NAMED} more" if len(parts) > _MOST_NAMED else ""
    return f"{text[0].upper()}{text[1:]}{more}."
