"""Every option of mlagents 0.28 to 1.1.0: its type, its default, and how the trainer converts it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

# "steps" is an integer that may be written as 5e5. "parameter" is a number that YAML reads as one, or a sampler.
Kind = Literal["int", "steps", "float", "bool", "text", "texts", "choice", "section", "parameter", "other"]


@dataclass(frozen=True)
class Option:
    """One option of a trainer config, or a section that holds further options."""

    kind: Kind
    default: Any = None
    nullable: bool = False
    required: bool = False
    choices: tuple[str, ...] = ()
    options: dict[str, "Option"] = field(default_factory=dict)
    strict: bool = True  # whether a section rejects unknown keys or ignores them


def _section(*, strict: bool = True, nullable: bool = False, **options: Any) -> Option:
    """Builds a section. A plain value is short for an option with that default and that value's type."""
    kinds: dict[type, Kind] = {int: "int", float: "float", bool: "bool", str: "text"}
    table = {
        name: each if isinstance(each, Option) else Option(kinds[type(each)], each) for name, each in options.items()
    }
    return Option("section", nullable=nullable, options=table, strict=strict)


def _choice(default: str, *others: str) -> Option:
    return Option("choice", default, choices=(default, *others))


_OTHER = Option("other")
_ANY_TEXT = Option("text", nullable=True)
_ANY_INT = Option("int", nullable=True)
_NEEDED_TEXT = Option("text", required=True)
_LINEAR = _choice("linear", "constant")

NETWORK = _section(
    strict=False,
    normalize=False,
    hidden_units=128,
    num_layers=2,
    vis_encode_type=_choice("simple", "nature_cnn", "resnet", "match3", "fully_connected"),
    memory=_section(strict=False, nullable=True, sequence_length=64, memory_size=128),
    goal_conditioning_type=_choice("hyper", "none"),
    deterministic=False,
)

_ON_POLICY = _section(
    batch_size=1024,
    buffer_size=10240,
    learning_rate=3e-4,
    beta=5e-3,
    epsilon=0.2,
    lambd=0.95,
    num_epoch=3,
    learning_rate_schedule=_LINEAR,
    beta_schedule=_LINEAR,
    epsilon_schedule=_LINEAR,
)
HYPERPARAMETERS = {
    "ppo": Option("section", options={**_ON_POLICY.options, "shared_critic": Option("bool", False)}),
    "sac": _section(
        batch_size=128,
        buffer_size=50000,
        learning_rate=3e-4,
        learning_rate_schedule=_choice("constant", "linear"),
        buffer_init_steps=0,
        tau=0.005,
        steps_per_update=1.0,
        save_replay_buffer=False,
        init_entcoef=1.0,
        reward_signal_steps_per_update=1.0,
    ),
    "poca": _ON_POLICY,
}

_SIGNAL: dict[str, Any] = {"gamma": 0.99, "strength": 1.0, "network_settings": NETWORK}
REWARD_SIGNALS = _section(
    extrinsic=_section(**_SIGNAL),
    curiosity=_section(**_SIGNAL, learning_rate=3e-4, encoding_size=_ANY_INT),
    rnd=_section(**_SIGNAL, learning_rate=1e-4, encoding_size=_ANY_INT),
    gail=_section(
        **_SIGNAL, learning_rate=3e-4, encoding_size=_ANY_INT, use_actions=False, use_vail=False, demo_path=_NEEDED_TEXT
    ),
)

BEHAVIOR = _section(
    trainer_type=Option("other", "ppo"),
    hyperparameters=_OTHER,
    network_settings=NETWORK,
    reward_signals=REWARD_SIGNALS,
    init_path=_ANY_TEXT,
    keep_checkpoints=5,
    checkpoint_interval=500000,
    even_checkpoints=False,
    max_steps=Option("steps", 500000),
    time_horizon=64,
    summary_freq=50000,
    threaded=False,
    self_play=_section(
        strict=False,
        nullable=True,
        save_steps=20000,
        team_change=100000,
        swap_steps=2000,
        window=10,
        play_against_latest_model_ratio=0.5,
        initial_elo=1200.0,
    ),
    behavioral_cloning=_section(
        strict=False,
        nullable=True,
        demo_path=_NEEDED_TEXT,
        steps=0,
        strength=1.0,
        samples_per_update=0,
        num_epoch=_ANY_INT,
        batch_size=_ANY_INT,
    ),
)

SAMPLERS = {
    "constant": _section(seed=-1, value=0.0),
    "uniform": _section(seed=-1, min_value=0.0, max_value=1.0),
    "gaussian": _section(seed=-1, mean=1.0, st_dev=1.0),
    "multirangeuniform": _section(seed=-1, intervals=_OTHER),
}
SAMPLER = _section(
    strict=False,
    sampler_type=Option("choice", required=True, choices=tuple(SAMPLERS)),
    sampler_parameters=Option("other", required=True),
)
CURRICULUM = _section(curriculum=_OTHER)
LESSON = _section(
    name=_NEEDED_TEXT,
    value=Option("parameter", required=True),
    completion_criteria=_section(
        strict=False,
        nullable=True,
        behavior=_NEEDED_TEXT,
        measure=_choice("reward", "progress"),
        min_lesson_length=0,
        signal_smoothing=True,
        threshold=0.0,
        require_reset=False,
    ),
)

RUN = _section(
    behaviors=_OTHER,
    default_settings=_OTHER,
    environment_parameters=_OTHER,
    env_settings=_section(
        env_path=_ANY_TEXT,
        env_args=Option("texts", nullable=True),
        base_port=5005,
        num_envs=1,
        num_areas=1,
        timeout_wait=60,
        seed=-1,
        max_lifetime_restarts=10,
        restarts_rate_limit_n=1,
        restarts_rate_limit_period_s=60,
    ),
    engine_settings=_section(
        width=84,
        height=84,
        quality_level=5,
        time_scale=20.0,
        target_frame_rate=-1,
        capture_frame_rate=60,
        no_graphics=False,
        no_graphics_monitor=False,
    ),
    checkpoint_settings=_section(
        run_id="ppo",
        initialize_from=_ANY_TEXT,
        load_model=False,
        resume=False,
        force=False,
        train_model=False,
        inference=False,
        results_dir="results",
    ),
    torch_settings=_section(strict=False, device=_ANY_TEXT),
    debug=False,
)


_CONVERTERS: dict[Kind, Callable[[Any], Any]] = {
    "int": int,
    "steps": lambda value: int(float(value)),
    "float": float,
    "bool": bool,
    "text": str,
    "texts": lambda value: [str(each) for each in value],
}


def convert(option: Option, value: Any) -> Any:
    """Converts a value as the trainer does, and raises ValueError if the trainer would reject it."""
    if value is None and option.nullable:
        return None
    if option.kind == "choice" and value not in option.choices:
        raise ValueError(value)
    try:
        return _CONVERTERS[option.kind](value) if option.kind in _CONVERTERS else value
    except (TypeError, OverflowError) as error:
        raise ValueError(value) from error


def _kinds(*sections: Option) -> dict[str, Kind]:
    found: dict[str, Kind] = {}
    for section in sections:
        for name, option in section.options.items():
            found |= {name: option.kind, **_kinds(option)}
    return found


_KINDS = _kinds(RUN, BEHAVIOR, *HYPERPARAMETERS.values(), *SAMPLERS.values(), LESSON, _section(intervals=0.0))


def kind_at(keys: tuple[Any, ...]) -> Kind:
    """Returns the kind of the option at this path of keys and list indexes."""
    if len(keys) == 2 and keys[0] == "environment_parameters":
        return "parameter"
    if keys[-2:] == ("sampler_parameters", "value"):
        return "float"
    return _KINDS.get(next((key.rpartition(".")[2] for key in reversed(keys) if isinstance(key, str)), ""), "other")
