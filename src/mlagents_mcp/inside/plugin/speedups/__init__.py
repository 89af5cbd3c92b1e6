"""Replacements for slow parts of the trainer. Each is one module with `apply` and these names:

`CODE` lists the trainer's code that it replaces or relies on. It is applied only if all of that is as we tested it.
`IN_WORKER`, if it is there and true, says that it belongs in the processes that talk to the game.
`UNSUITED`, if it is there and set, says why it does not apply on this machine.
"""

from __future__ import annotations

import importlib
from types import ModuleType

from .fingerprints import untested

EXACT = (
    "waiting",
    "experiences",
    "trajectories",
    "buffer",
    "categorical",
    "garbage",
    "handover",
    "observations",
    "actions",
    "timers",
    "orders",
    "means",
    "allocator",
)
MODES = {"off": (), "exact": EXACT, "batched": (*EXACT, "batching")}


def module_of(name: str) -> ModuleType:
    return importlib.import_module(f".{name}", __name__)


def _is_for_workers(name: str) -> bool:
    return bool(getattr(module_of(name), "IN_WORKER", False))


def apply_in_worker(applied: list[str]) -> None:
    for name in filter(_is_for_workers, applied):
        module_of(name).apply()


def apply(mode: str) -> tuple[list[str], dict[str, str]]:
    """Returns the names of what was applied, and the reason for each that was skipped."""
    skipped = {}
    for name in MODES[mode]:  # all are judged before any changes the code
        try:
            changed = untested(module_of(name).CODE)
            if changed:
                skipped[name] = f"{', '.join(changed)} in this trainer is not a version that we tested."
            elif getattr(module_of(name), "UNSUITED", None):
                skipped[name] = module_of(name).UNSUITED
        except Exception as fault:
            skipped[name] = f"This trainer's code could not be read: {fault!r}"
    applied = [name for name in MODES[mode] if name not in skipped]
    for name in applied:
        if not _is_for_workers(name):
            module_of(name).apply()
    return applied, skipped
