"""Pairs each step of a demonstration with the action that was taken in it.

Unity's recorder writes a step before its decision, with the action that led to it, and the trainer would imitate that
one. Other files, such as those of Unity's own examples, are right as they are.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any

_MOST_CHOICES = 8


def _is_late(episode: list[Any]) -> bool:
    """No action has led to an episode's first step."""
    first = episode[0].action_info
    return not any((*first.continuous_actions, *first.discrete_actions, *first.vector_actions_deprecated))


def _with_each_choice(step: Any, branches: Sequence[int], offset: int) -> Iterator[Any]:
    for choice in range(offset, offset + min(_MOST_CHOICES, max(branches))):
        tried = copy.deepcopy(step)
        stored = tried.action_info.discrete_actions or tried.action_info.vector_actions_deprecated
        stored[:] = [choice % size for size in branches]
        yield tried


def aligned(steps: list[Any], branches: Sequence[int]) -> list[Any]:
    ends = [place + 1 for place, step in enumerate(steps) if step.agent_info.done]
    episodes = [steps[start:end] for start, end in zip([0, *ends], [*ends, len(steps)]) if start < end]
    if not all(map(_is_late, episodes)):
        return steps
    for number, episode in enumerate(episodes):
        for step, following in zip(episode, episode[1:]):
            step.action_info.CopyFrom(following.action_info)
        # The choice that ended the episode is never recorded. A policy that is sure of another would never find it.
        if branches and len(episode) > 1 and episode[-1].agent_info.done:
            episode[-2:-1] = _with_each_choice(episode[-2], branches, number * _MOST_CHOICES)
    return [step for episode in episodes for step in episode]


def install() -> None:
    from mlagents.trainers import demo_loader

    original = demo_loader.make_demo_buffer

    def make_demo_buffer(steps: list[Any], spec: Any, sequence_length: int) -> Any:
        return original(aligned(steps, spec.action_spec.discrete_branches), spec, sequence_length)

    demo_loader.make_demo_buffer = make_demo_buffer
