"""The trainer's update buffer as tensors, so that it is converted once however often it is learned from."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.buffer import AgentBufferField, BufferKey
from mlagents.trainers.trajectory import GroupObsUtil, ObsUtil

from ..speedups.fingerprints import find

AgentAction = find("mlagents.trainers.torch_entities.agent_action:AgentAction")


def as_tensor(values: Any, dtype: Any = np.float32) -> Any:
    """`torch.tensor` follows the trainer's choice of a device, which `from_numpy` would not."""
    return torch.tensor(np.asarray(values, dtype))


class Batch(NamedTuple):
    """Whole sequences of steps, in the form that the networks take."""

    obs: list[Any]
    action_masks: Any
    continuous: Any
    discrete: Any
    log_probs: Any  # of the actions, when they were taken
    is_real: Any  # 0 where a sequence is padded
    group_obs: list[list[Any]]
    group_actions: list[Any]
    memories: dict[Any, Any]  # for each step, though a network takes only the first of each sequence

    def memory(self, key: Any, sequence_length: int) -> Any:
        return self.memories[key][::sequence_length].unsqueeze(0) if key in self.memories else None


def select(value: Any, rows: Any) -> Any:
    """Takes these rows of every tensor in a batch, a list or a dictionary."""
    if isinstance(value, torch.Tensor):
        return value.index_select(0, rows)
    if isinstance(value, AgentBufferField):
        return as_tensor([value[row] for row in rows.tolist()])
    if isinstance(value, dict):
        return {key: select(item, rows) for key, item in value.items()}
    if value is None:
        return None
    parts = [select(item, rows) for item in value]
    return parts if isinstance(value, list) else type(value)(*parts)


def steps_of(buffer: Any, sensors: int, has_groups: bool) -> Batch:
    group_obs = GroupObsUtil.from_buffer(buffer, sensors) if has_groups else []
    memories = (BufferKey.MEMORY, BufferKey.CRITIC_MEMORY, BufferKey.BASELINE_MEMORY)
    played = (buffer[BufferKey.CONTINUOUS_LOG_PROBS], buffer[BufferKey.DISCRETE_LOG_PROBS])
    return Batch(
        # Images stay where they are, since a second copy of them all may not fit the memory.
        obs=[field if np.ndim(field[0]) == 3 else as_tensor(field) for field in ObsUtil.from_buffer(buffer, sensors)],
        action_masks=as_tensor(buffer[BufferKey.ACTION_MASK]),
        continuous=as_tensor(buffer[BufferKey.CONTINUOUS_ACTION]),
        discrete=as_tensor(buffer[BufferKey.DISCRETE_ACTION], np.int64),
        log_probs=torch.cat([as_tensor(field) for field in played], dim=1).sum(1),
        is_real=as_tensor(buffer[BufferKey.MASKS]),
        group_obs=[[as_tensor(sensor) for sensor in mate] for mate in group_obs],
        group_actions=AgentAction.group_from_buffer(buffer) if has_groups else [],
        memories={key: as_tensor(buffer[key]) for key in memories if key in buffer},
    )


def split(sequences: Any, sequence_length: int, batch_size: int) -> list[Any]:
    """Returns the rows of batches of about that size, which together hold these sequences in this order."""
    rows = sequences[:, None] * sequence_length + np.arange(sequence_length)
    parts = min(len(sequences), max(1, round(rows.size / batch_size)))
    return [as_tensor(part.ravel(), np.int64) for part in np.array_split(rows, parts)]
