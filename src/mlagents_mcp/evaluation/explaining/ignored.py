"""Which observations a model takes no notice of: those that can be shuffled without changing its actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlagents_mcp.evaluation.fitting import Playable
from mlagents_mcp.evaluation.inference import Policy
from mlagents_mcp.game.steps import BehaviorSpec, Decision, Steps

_FEWEST_SAMPLES = 30
_MOST_VALUES = 300  # a larger sensor is shuffled as a whole
_IGNORED = 0.02  # of the change that shuffling everything makes


def ignored_values(model: Playable, samples: Sequence[Any]) -> list[Any]:
    """Returns a flag for each value of each sensor. A model with a memory cannot be judged by single steps."""
    found = [np.zeros(batch[0].size, bool) for batch in samples]
    if not (samples and model.source.path) or model.signature.memory_size or len(samples[0]) < _FEWEST_SAMPLES:
        return found
    policy = Policy(model.path, model.signature, 0, deterministic=True)
    spec = BehaviorSpec((), model.signature.continuous_actions, model.signature.discrete_branches)
    agents = [Decision(number, 0.0, 0.0, 0) for number in range(len(samples[0]))]
    order = np.random.default_rng(0).permutation(len(agents))

    def act(observations: Sequence[Any]) -> list[Any]:
        return [np.array(kind) for kind in policy.act(Steps(spec, agents, (), observations))]

    usual = act(samples)

    def change(observations: Sequence[Any]) -> float:
        continuous, discrete = act(observations)
        return float(abs(continuous - usual[0]).sum() + (discrete != usual[1]).sum())

    least = _IGNORED * change([batch[order] for batch in samples])
    for number, batch in enumerate(samples):
        rows = batch.reshape(len(batch), -1)
        is_whole = batch.ndim > 2 or rows.shape[1] > _MOST_VALUES
        for part in [slice(None)] if is_whole else range(rows.shape[1]):
            shuffled = rows.copy()
            shuffled[:, part] = rows[order][:, part]
            # What hardly varied in the sample, such as a rare flag, has not been put to the test.
            if (shuffled != rows).any(axis=1).mean() > 0.1:
                changed = [*samples[:number], shuffled.reshape(batch.shape), *samples[number + 1 :]]
                found[number][part] = change(changed) <= least
    return found
