"""Changes to the processes that talk to the game.

A worker on Windows or macOS inherits no patch, but it does run the function that makes its environment.
"""

from __future__ import annotations

import functools
from typing import Any, Callable

Factory = Callable[..., Any]


def wrap_factory(wrap: Callable[[Factory], Factory]) -> None:
    """`wrap` is called just before the workers start, and so after every other plugin has loaded."""
    from mlagents.trainers.subprocess_env_manager import SubprocessEnvManager

    original = SubprocessEnvManager.__init__

    @functools.wraps(original)
    def create_manager(manager: Any, *args: Any, **kwargs: Any) -> None:
        if args:
            args = (wrap(args[0]), *args[1:])
        elif "env_factory" in kwargs:
            kwargs["env_factory"] = wrap(kwargs["env_factory"])
        original(manager, *args, **kwargs)

    SubprocessEnvManager.__init__ = create_manager


def after(prepare: Callable[[], None], factory: Factory) -> Factory:
    def create(*args: Any, **kwargs: Any) -> Any:
        prepare()
        return factory(*args, **kwargs)

    return create


def set_timeout(seconds: int) -> None:
    """Makes the trainer wait that long for its game, and not for one minute."""
    from mlagents_envs.environment import UnityEnvironment

    UnityEnvironment.__init__ = functools.partialmethod(UnityEnvironment.__init__, timeout_wait=seconds)


def resend_first_parameters() -> None:
    """The first constants arrive before any script of the game has registered a callback, and would go unheard."""
    from mlagents_envs.environment import UnityEnvironment
    from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel

    send = EnvironmentParametersChannel.set_float_parameter
    reset = UnityEnvironment.reset
    first: list[Callable[[], None]] = []

    def send_and_keep(*args: Any, **kwargs: Any) -> None:
        first.append(functools.partial(send, *args, **kwargs))
        send(*args, **kwargs)

    def first_reset(*args: Any, **kwargs: Any) -> Any:
        EnvironmentParametersChannel.set_float_parameter = send
        UnityEnvironment.reset = reset
        result = reset(*args, **kwargs)
        for send_again in first:
            send_again()
        return result

    EnvironmentParametersChannel.set_float_parameter = send_and_keep
    UnityEnvironment.reset = first_reset
