"""Where a finished launch spent its time, from the trainer's timers.json, and what would help."""

from collections.abc import Iterator
from typing import Any

from typing_extensions import TypedDict


class TimeSplit(TypedDict):
    """The share of a launch's time that each kind of work took, and what would speed it up."""

    seconds: float
    shares: dict[str, float]
    advice: str


_ADVICE = {
    "environment": "The largest share is waiting for the game. Use more training areas or num_envs, and a higher "
    "time_scale if the physics allows. A GPU would not help.",
    "inference": "The largest share is choosing actions. More agents in a scene share one pass through the network; "
    "for a small network torch_device='cpu' beats a GPU.",
    "trajectories": "The largest share is handling experience in Python. Longer episodes, a longer time_horizon and "
    "fewer observations help; more players would not.",
    "policy_update": "The largest share is updating the network. A larger batch_size, fewer num_epoch (for SAC a "
    "higher steps_per_update) or, for cameras and large networks, a GPU would help; more players would not.",
    "other": "The largest share is starting and saving, as in any short run.",
}


def _nodes(node: dict[str, Any], name: str) -> Iterator[dict[str, Any]]:
    for key, child in node.get("children", {}).items():
        if key.endswith(name):
            yield child
        elif key != "worker_root":  # the workers run beside the trainer, and would be counted twice
            yield from _nodes(child, name)


def time_split(timers: dict[str, Any], *, with_start: bool = True, is_headless: bool = False) -> TimeSplit | None:
    def spent(node: dict[str, Any], name: str) -> float:
        return sum(float(found["total"]) for found in _nodes(node, name))

    try:
        total = float(timers["total"])
        update, trajectories = spent(timers, "_update_policy"), spent(timers, "process_trajectory")
        inference = spent(timers, "_take_step")
        # With `threaded`, training overlaps the stepping loop, which then mostly waits for it.
        overlap = sum(spent(step, "trainer_advance") for step in _nodes(timers, "env_step"))
        overlap += spent(next(_nodes(timers, "trainer_threads"), {}), "_update_policy")
        recording = spent(timers, "add_experiences")  # only our plugin times this part of a step
        environment = max(0.0, spent(timers, "env_step") - inference - overlap - recording)
        trajectories += recording
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
    parts = {"environment": environment, "inference": inference, "trajectories": trajectories, "policy_update": update}
    if not any(parts.values()):
        return None
    if with_start:
        parts["other"] = max(0.0, total - sum(parts.values()))
    shares = {name: round(seconds / sum(parts.values()), 3) for name, seconds in parts.items()}
    advice = _ADVICE[largest := max(parts, key=parts.__getitem__)]
    if largest == "environment" and not is_headless:
        advice += " A build with no_graphics is faster, unless its agents see through cameras."
    return {"seconds": round(total, 1), "shares": shares, "advice": advice}
