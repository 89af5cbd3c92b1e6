"""Adapts starting weights to a changed game or network, at the moment when the trainer loads them.

Only then are the game's observations and actions known, in the Editor as in a build. The file itself is not changed.
"""

from __future__ import annotations

import contextlib
import functools
import io
import os
import time
from typing import Any, Callable

from . import new_inputs
from .axes import Misfit

_SECONDS_TO_BE_KILLED = 120


def install(asked: dict[str, Any], report: Callable[..., None]) -> None:
    """`asked` has what the user asked for, by the name of each file of weights."""
    from mlagents.torch_utils import torch
    from mlagents.trainers.model_saver.torch_model_saver import TorchModelSaver

    from .checkpoint import adapt

    original = TorchModelSaver._load_model

    @functools.wraps(original)
    def load(saver: Any, *args: Any, **kwargs: Any) -> Any:
        # The user may have changed this function's arguments, so they are passed on as they came.
        path = args[0] if args else kwargs.get("load_path")
        policy = next((given for given in (*args, *kwargs.values()) if hasattr(given, "get_modules")), None)
        if os.path.basename(str(path)) not in asked:
            result = original(saver, *args, **kwargs)
            with contextlib.suppress(Exception):  # a trainer that was patched to load other files
                new_inputs.follow(
                    torch.load(path, map_location="cpu"), policy.get_modules() if policy else saver.modules
                )
            return result
        modules = policy.get_modules() if policy else saver.modules
        spec = (policy or saver.policy).behavior_spec
        try:
            saved = torch.load(path, map_location="cpu")
            adapted = adapt(saved, modules, spec, asked[os.path.basename(str(path))])
        except Exception as fault:
            reason = (
                str(fault) if isinstance(fault, Misfit) else f"The weights have layers that we do not know: {fault!r}"
            )
            report(saver, loading=False, not_adapted=reason)
            # After an exception the trainer would save its random weights as a model. The supervisor ends it.
            time.sleep(_SECONDS_TO_BE_KILLED)
            os._exit(1)
        file = io.BytesIO()
        torch.save(saved, file)
        file.seek(0)
        result = (
            original(saver, file, *args[1:], **kwargs) if args else original(saver, **{**kwargs, "load_path": file})
        )
        new_inputs.follow(saved, modules)
        report(saver, adapted=adapted)
        return result

    TorchModelSaver._load_model = load
