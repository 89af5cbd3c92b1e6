"""A first config for a game, with the reason for each choice beside it."""

from collections.abc import Iterator, Mapping, Sequence

import yaml

from mlagents_mcp.configs import calibration
from mlagents_mcp.configs.calibration import Behavior, Choice, TrainerType
from mlagents_mcp.configs.curriculum import curriculum_lines, quoted

USUAL_STEPS = 2_000_000

_USUAL_LENGTH = 200


def _written(choices: Mapping[str, Choice], indent: str = "") -> Iterator[str]:
    for key, (value, reason) in choices.items():
        text = yaml.safe_dump(value, default_flow_style=True, width=10**6).partition("\n")[0]
        yield f"{indent}{key}: {text}  # {reason}"


def _lines(behavior: Behavior, trainer_type: TrainerType | None, steps: int) -> Iterator[str]:
    kind = calibration.trainer_type(behavior, trainer_type)
    yield from _written({"trainer_type": kind})
    yield f"max_steps: {steps}  # Decisions of all agents together. A resume can add more."
    yield f"summary_freq: {max(1, min(50_000, steps // 50))}  # Steps between two points on the curves."
    yield f"checkpoint_interval: {steps // 10}  # Steps between two saved models."
    yield "keep_checkpoints: 12  # Those ten, and the one that is saved at the end."
    yield from _written({"time_horizon": calibration.time_horizon(behavior, steps)})
    yield "hyperparameters:"
    yield from _written(calibration.hyperparameters(behavior, kind.value, steps), "  ")
    yield "network_settings:  # A run can be resumed only with the values that it began with."
    yield from _written(calibration.network(behavior, steps), "  ")
    yield "reward_signals:"
    yield "  extrinsic:"
    reward = {"gamma": calibration.gamma(behavior, steps), "strength": calibration.strength(behavior)}
    yield from _written(reward, "    ")
    if behavior.demonstrations:
        yield "behavioral_cloning:  # It imitates the demonstrations, until it finds the reward by itself."
        yield from _written(calibration.cloning(behavior, kind.value, steps), "  ")
    if behavior.self_play:
        save = max(1, min(50_000, steps // 20))
        yield "self_play:  # The game has several teams. Delete this section if they do not play against each other."
        yield f"  save_steps: {save}  # Steps between two copies of the policy, which become its opponents."
        yield f"  swap_steps: {max(1, save // 5)}  # Steps between two changes of opponent."
        yield f"  team_change: {5 * save}  # Steps until the other team takes its turn to learn."
        yield "  window: 10  # How many earlier copies it may meet."


def config_text(behaviors: Sequence[Behavior], trainer_type: TrainerType | None, steps: int) -> str:
    """Images have their channels first."""
    lines = [
        "# Chosen for this game and this length. It learns most with mlagents-mcp's improved learner.",
        "behaviors:",
    ]
    for behavior in behaviors:
        lines.append(f"  {quoted(behavior.name)}:  # Must match the Behavior Name in Unity.")
        lines += (f"    {line}" for line in _lines(behavior, trainer_type, steps))
    are_sac = {calibration.trainer_type(behavior, trainer_type).value == "sac" for behavior in behaviors}
    # The trainer also gives these to every named behavior. POCA's settings are valid for PPO too, and SAC's are not.
    if len(are_sac) < 2:
        lines.append("default_settings:  # For a behavior that appears only later in the game, and is not named above.")
        lines.append(f"  trainer_type: {'sac' if any(are_sac) else 'poca'}")
        lines += [f"  max_steps: {steps // 10}", f"  checkpoint_interval: {steps // 10}"]
    for behavior in behaviors:
        if behavior.curriculum:
            length = (behavior.measured and behavior.measured.episode_length) or _USUAL_LENGTH
            lines += curriculum_lines(
                behavior.curriculum, behavior.name, calibration.agents_of(behavior), length, steps
            )
    return "\n".join([*lines, ""])
