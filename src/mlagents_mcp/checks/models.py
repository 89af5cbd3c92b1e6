"""Findings about a model and the agents that would run it. Unity does not always refuse one that does not fit."""

from collections.abc import Iterator, Sequence

from mlagents_mcp.base.findings import Finding, Severity
from mlagents_mcp.unity.agent import Agent
from mlagents_mcp.unity.fit import judge
from mlagents_mcp.unity.signature import Signature, differences

_MISFIT_FIX = (
    "Deploy a run that was trained with the agent as it is now, or put its sensors and actions back. "
    "allow_mismatch deploys it regardless."
)


def check_fit(model: Signature, agents: Sequence[Agent]) -> Iterator[Finding]:
    if model.problems:
        yield Finding(
            "shape_mismatch", "error", "Unity would refuse this model.", " ".join(model.problems), _MISFIT_FIX
        )
        return
    fits = {fit.verdict: (agent, fit) for agent in agents if (fit := judge(agent, model))}
    if "mismatch" in fits:
        agent, fit = fits["mismatch"]
        yield Finding(
            "shape_mismatch", "error", f"The model does not fit the agent in {agent.asset}.", fit.reason, _MISFIT_FIX
        )
    elif "unknown" in fits:
        agent, fit = fits["unknown"]
        message = f"Whether the model fits the agent in {agent.asset} is decided by code."
        yield Finding("shape_mismatch", "info", message, fit.reason[:500], "Press Play and watch the agent.")


def check_replacement(new: Signature, old: Signature | None, asset: str, users: Sequence[Agent]) -> Iterator[Finding]:
    if old and (differing := differences(new, old)):
        # When its agents have changed, and the new model is known to fit them, it is the old one that was wrong.
        severity: Severity = "info" if users and all(judge(one, new).verdict == "match" for one in users) else "error"
        message = f"The model has other inputs or outputs than {asset}, which it would replace."
        yield Finding(
            "shape_mismatch", severity, message, " ".join(differing), _MISFIT_FIX if severity == "error" else "Nothing."
        )


def check_sharing(behavior: str, asset: str, users: Sequence[Agent]) -> Iterator[Finding]:
    if others := sorted({agent.behavior_name for agent in users} - {behavior}):
        yield Finding(
            "behavior_mismatch",
            "warning",
            f"Agents of {', '.join(others[:8])} use {asset}, and so get the model of {behavior}.",
            ", ".join(sorted({agent.asset for agent in users if agent.behavior_name != behavior})[:4]),
            "If that is not meant, undo it with restore_archived and deploy to a new destination.",
        )


def check_decision_period(trained_with: int | None, agents: Sequence[Agent]) -> Iterator[Finding]:
    for agent in agents:
        if trained_with and agent.decision_period and agent.decision_period != trained_with:
            yield Finding(
                "settings_changed",
                "warning",
                "The agent's decision period has changed since its model was trained, so its timing will be off.",
                f"Trained with {trained_with}; {agent.asset} has {agent.decision_period}.",
                f"Set Decision Requester > Decision Period back to {trained_with}, or train again.",
            )
            return
