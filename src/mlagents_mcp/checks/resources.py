"""Findings about cores, memory and disk. How much a run needs is an estimate, so they are warnings."""

from collections.abc import Iterator

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.facts import RunFacts
from mlagents_mcp.host.machine import GIB, Machine

TRAINER_BYTES = GIB // 2
PLAYER_BYTES = GIB // 2  # with the trainer's worker for it

_LOW_DISK_BYTES = 2 * GIB
_PRUNE = "prune_runs shows what can be freed. A run is stopped, with its model saved, before the disk is full."


def usual_memory(num_envs: int) -> int:
    return TRAINER_BYTES + num_envs * PLAYER_BYTES


def check_machine(machine: Machine, num_envs: int, measured: int | None = None) -> Iterator[Finding]:
    """`measured` is the memory that earlier runs of the build say that this one will take."""
    if num_envs > machine.cores:
        yield Finding(
            "resources_low",
            "warning",
            "There are more players than cores, so they will slow each other and the trainer.",
            f"num_envs is {num_envs}, on {machine.cores} cores.",
            f"Use num_envs={max(1, machine.cores - 1)}, and more training areas in the scene.",
        )
    needed = measured or usual_memory(num_envs)
    if needed > machine.memory_free:
        yield Finding(
            "resources_low",
            "warning",
            "The players may not fit in memory.",
            f"{machine.memory_free / GIB:.1f} GB is free; "
            f"such a run {'has taken' if measured else 'often takes'} {needed / GIB:.1f} GB.",
            "Lower num_envs, or close other programs, above all the Unity Editor.",
        )
    if machine.sleeps_on_battery:
        yield Finding(
            "resources_low",
            "warning",
            "This computer is on battery power, so Windows may pause the run when nobody is using it.",
            "With Modern Standby, a request to stay awake ends five minutes after the sleep timeout.",
            "Plug it in, and leave the lid open.",
        )
    yield from _low_disk(machine.disk_free)


def check_running_out(facts: RunFacts) -> Iterator[Finding]:
    live = facts.liveness
    if live and live.memory_free_share < 0.03:
        evidence = f"{live.memory_free_share:.0%} is free."
        fix = "Close other programs, or stop_training and resume with a lower num_envs."
        yield Finding("resources_low", "warning", "Memory is running out.", evidence, fix)
    if live and live.disk_free is not None:
        yield from _low_disk(live.disk_free)


def _low_disk(free: int) -> Iterator[Finding]:
    if free < _LOW_DISK_BYTES:
        yield Finding("resources_low", "warning", "The disk is nearly full.", f"{free / GIB:.1f} GB is free.", _PRUNE)


def disk_full(free: int, needed: float) -> Finding:
    evidence = (
        f"{free / 2**20:,.0f} MB is free, and saving safely takes {needed / 2**20:,.0f} MB (MLAGENTS_MIN_DISK_MB)."
    )
    fix = "Free some space (prune_runs shows what can go), then launch or resume_training."
    return Finding("resources_low", "warning", "The disk is too full to train.", evidence, fix)
