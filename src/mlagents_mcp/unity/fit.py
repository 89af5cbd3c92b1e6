"""Decides whether a model fits an agent, by the same comparisons that Unity's model loader makes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from mlagents_mcp.unity.agent import Agent
from mlagents_mcp.unity.signature import (
    JOINED_VERSION,
    Shape,
    Signature,
    joined_branches,
    joined_observations,
    shapes_text,
)

T = TypeVar("T")
Verdict = Literal["match", "mismatch", "unknown"]


@dataclass(frozen=True)
class Fit:
    """Whether a model fits an agent, and why."""

    verdict: Verdict
    reason: str


def judge(agent: Agent, signature: Signature) -> Fit:
    """Compares an agent with a model. The verdict is "unknown" when it depends on what the game's code does."""
    if signature.problems:
        return Fit("mismatch", " ".join(("Unity would refuse this model.", *signature.problems)))
    doubts = [fit for fit in (_observations(agent, signature), _actions(agent, signature)) if fit]
    if agent.deterministic_inference and not signature.deterministic:
        doubts.append(Fit("mismatch", "Deterministic Inference is on, and the model has no deterministic outputs."))
    if not doubts:
        actions = _actions_text(signature.continuous_actions, signature.discrete_branches)
        return Fit("match", f"Observations ({shapes_text(signature.observations)}) and actions ({actions}) agree.")
    certain = [fit.reason for fit in doubts if fit.verdict == "mismatch"]
    if certain:
        return Fit("mismatch", " ".join(certain))
    return Fit("unknown", " ".join([*(fit.reason for fit in doubts), *agent.unknowns]))


def judge_assigned(agent: Agent, signature: Signature | None) -> Fit | None:
    """Judges the model that is saved on an agent, which its code may replace. Returns None if it has none at all."""
    fit = judge(agent, signature) if signature else None
    if agent.model_setter and (fit is None or fit.verdict == "mismatch"):
        saved = f"The saved one does not fit: {fit.reason}" if fit else "The saved asset has none."
        return Fit("unknown", f"{agent.model_setter} assigns a model in code. {saved}")
    if fit and fit.verdict == "mismatch" and agent.behavior_type == "heuristic":
        return Fit("mismatch", f"{fit.reason} The agent is set to Heuristic Only, so it does not use the model now.")
    return fit


def _observations(agent: Agent, signature: Signature) -> Fit | None:
    """Returns the doubt or the mismatch about observations, or None if they agree."""
    shapes = [observation.shape for observation in agent.observations]
    known = tuple(shape for shape in shapes if shape is not None)
    complete = len(known) == len(shapes)
    taken = signature.observations
    joined = signature.version == JOINED_VERSION
    if joined:
        known = joined_observations(known)
    if complete and known == taken:
        return None

    def could_be(inputs: tuple[Shape, ...]) -> bool:
        given = known
        if complete and "unread_sensor" not in agent.left_to_code:
            if len(given) != len(inputs):
                return False
        elif joined:
            # Further sensors would lengthen the one flat input.
            if _flat_size(given) > _flat_size(inputs):
                return False
            given = tuple(shape for shape in given if len(shape) > 1)
        return Counter(given) <= Counter(inputs) if "order" in agent.left_to_code else _is_subsequence(given, inputs)

    reason = f"The agent observes {shapes_text(shapes)} and the model takes {shapes_text(taken)}."
    if could_be(taken):
        return Fit("unknown", reason)
    if could_be(tuple((shape[2], *shape[:2]) if len(shape) == 3 else shape for shape in taken)):
        layout = "The model has its image channels last, as before trainer 1.0; ML-Agents 3.0 and later put them first."
        return Fit("unknown", f"{reason} {layout}")
    if Counter(known) == Counter(taken):
        reason += " Unity orders sensors by name, so renaming or stacking one can reorder them."
    return Fit("mismatch", reason)


def _actions(agent: Agent, signature: Signature) -> Fit | None:
    """Returns the doubt or the mismatch about actions, or None if they agree."""
    joined = signature.version == JOINED_VERSION
    branches = joined_branches(agent.discrete_branches) if joined else agent.discrete_branches
    given = joined_branches(signature.discrete_branches) if joined else signature.discrete_branches
    same = (agent.continuous_actions, branches) == (signature.continuous_actions, given)
    if same and agent.left_to_code.isdisjoint(("actions", "more_actions")):
        return None
    has_room = agent.continuous_actions <= signature.continuous_actions and (
        sum(branches) <= sum(given) if joined else _is_subsequence(branches, given)
    )
    may_grow = not agent.left_to_code.isdisjoint(("more_actions", "unread_actuator"))
    return Fit(
        "unknown" if "actions" in agent.left_to_code or (may_grow and has_room) else "mismatch",
        f"The agent's saved actions are {_actions_text(agent.continuous_actions, agent.discrete_branches)}"
        f" and the model gives {_actions_text(signature.continuous_actions, signature.discrete_branches)}.",
    )


def _is_subsequence(part: Sequence[T], whole: Sequence[T]) -> bool:
    """Whether `whole` has all of `part`, in the same order."""
    rest = iter(whole)
    return all(item in rest for item in part)


def _flat_size(shapes: Sequence[Shape]) -> int:
    return sum(shape[0] for shape in shapes if len(shape) == 1)


def _actions_text(continuous: int, branches: tuple[int, ...]) -> str:
    parts = [f"{continuous} continuous"] if continuous else []
    return " + ".join([*parts, f"discrete {list(branches)}"] if branches else parts) or "none"
