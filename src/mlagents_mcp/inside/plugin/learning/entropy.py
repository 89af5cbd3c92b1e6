"""Keeps SAC's entropy coefficient across a resume. The trainer does not save it, and starts again at init_entcoef."""

from __future__ import annotations

import os
from typing import Any

KEY = "mlagents_mcp:entropy_coefficient"  # in a checkpoint; the trainer passes over what it does not know


def keep(trainer: Any) -> None:
    """Call it after the trainer has loaded, since that warns of each module that an older checkpoint lacks."""
    from mlagents.torch_utils import torch

    coefficient = getattr(trainer.optimizer, "_log_ent_coef", None)
    if coefficient is None:
        return
    saver = trainer.model_saver
    saver.modules[KEY] = coefficient
    if trainer.load:
        saved = torch.load(os.path.join(saver.model_path, "checkpoint.pt"), map_location="cpu")
        coefficient.load_state_dict(saved.get(KEY, {}), strict=False)
