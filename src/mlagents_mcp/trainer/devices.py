"""The machine's NVIDIA cards, and how the trainer is kept to the device that was asked for."""

import re
import subprocess
from collections.abc import Mapping
from typing import NamedTuple

from mlagents_mcp.host.windows.processes import run_hidden

VISIBLE = "CUDA_VISIBLE_DEVICES"

_NO_CARD = "-1"  # Windows takes an empty variable for one that is not set
_NUMBERED = re.compile(r"cuda:(\d{1,4})")
_QUERY_SECONDS = 20


class Card(NamedTuple):
    """An NVIDIA graphics card."""

    name: str
    capability: tuple[int, ...]  # (0,) if the driver is too old to say


def cards() -> list[Card]:
    """Asks the driver, so it also finds cards that the trainer's torch cannot use."""
    for fields in ("name,compute_cap", "name"):  # older drivers refuse the second field
        try:
            command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
            result = run_hidden(command, _QUERY_SECONDS, capture_output=True)
        except (OSError, subprocess.TimeoutExpired):
            break
        if result.returncode == 0:
            rows = (line.partition(",") for line in result.stdout.decode(errors="replace").splitlines() if line.strip())
            return [Card(name.strip(), tuple(map(int, re.findall(r"\d+", rest))) or (0,)) for name, _, rest in rows]
    return []


def wants_cuda(device: str | None) -> bool:
    """With no device given, the trainer takes a card if there is one."""
    return (device or "cuda").startswith("cuda")


def variables(device: str | None, env: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that hide every card but the one that was asked for.

    The trainer makes tensors on the first card that it sees, whichever device its networks are on.
    """
    if not wants_cuda(device):
        return {VISIBLE: _NO_CARD}
    if not (numbered := _NUMBERED.fullmatch(device or "")):
        return {}
    number = int(numbered[1])
    if VISIBLE not in env:
        return {VISIBLE: str(number)}
    allowed = env[VISIBLE].split(",")
    return {VISIBLE: "".join(allowed[number : number + 1]).strip() or _NO_CARD}


def as_seen(device: str) -> str:
    """Returns the device's name for a trainer that runs with `variables`."""
    return "cuda" if _NUMBERED.fullmatch(device) else device
