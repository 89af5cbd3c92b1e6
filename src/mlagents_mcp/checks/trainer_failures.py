"""Findings about why the trainer itself failed."""

import re
from collections.abc import Iterator
from dataclasses import replace

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.causes import EXCEPTIONS, recognise
from mlagents_mcp.checks.causes.cause import look_up
from mlagents_mcp.checks.causes.fixes import MEMORY_FIX, REINSTALL
from mlagents_mcp.checks.causes.remedies import remedies
from mlagents_mcp.checks.exit_codes import death_of
from mlagents_mcp.checks.facts import RunFacts
from mlagents_mcp.checks.player_failures import LOST_PLAYER
from mlagents_mcp.trainer.console import PrintedException
from mlagents_mcp.trainer.releases import RELEASES

# One process noticing that another has gone.
_ECHO = re.compile(r"EOFError$|BrokenPipeError|ConnectionResetError|\S*UnityCommunicationException: .* worker: ")
# What the trainer does on its way out, whatever went wrong.
_WINDING_UP = re.compile(r"in (?:_save_models|write_run_options|write_timing_tree|write_training_status)\b")
# Native libraries print these and end the process, with no exception.
_NATIVE = re.compile(r"OMP: Error|terminate called|\s*what\(\):|dyld")


def how_to_go_on(has_checkpoint: bool) -> str:
    if has_checkpoint:
        return "resume_training continues from the last checkpoint."
    return "It has no trained checkpoint, so force_training must start it again."


def _chain(facts: RunFacts) -> list[PrintedException]:
    """The exception that began the failure, and those that reworded it."""
    raised = [one for one in facts.console.failure if not _ECHO.match(one.line)]
    return [*raised[:1], *(one for one in raised[1:] if not _WINDING_UP.search(one.frames))]


def _first_cause(facts: RunFacts) -> Finding | None:
    chain = _chain(facts)
    if chain and LOST_PLAYER.search(chain[0].line):
        return None
    native = [PrintedException(line, "") for line in facts.console.tail if _NATIVE.match(line)]
    # A link that a library has handled, such as a failed import, fits only a wide row, and those come last.
    found = (
        look_up([cause], line, "error", frames, facts, facts.console.versions)
        for cause in EXCEPTIONS
        for line, frames in (*chain, *native)
    )
    return next(filter(None, found), None)


def with_release(finding: Finding, version: str | None) -> Finding:
    """A trainer that is no tested release may be the cause of whatever nothing else explains."""
    if version in RELEASES or not (version or finding.code == "config_invalid"):
        return finding
    install = "Upgrade the trainer: check_setup(install_trainer=true) installs a tested release."
    if version is None:
        message = f"{finding.message} Our own checks accept that config, so the trainer is probably older than it."
        return replace(finding, message=message, fix=f"{install} Or take out what the evidence names.")
    message = f"{finding.message} The trainer is mlagents {version}, which is no tested release."
    return replace(finding, message=message, fix=f"{finding.fix} Or: {install}")


def check_exceptions(facts: RunFacts) -> Iterator[Finding]:
    if (facts.failed or facts.console.thread_died) and (cause := _first_cause(facts)):
        hangs = "The trainer hangs, so end it with stop_training. " if facts.liveness else ""
        cause = with_release(cause, facts.console.versions.get("mlagents")) if cause.code == "config_invalid" else cause
        yield replace(cause, fix=hangs + cause.fix)


def check_export(facts: RunFacts) -> Iterator[Finding]:
    """A lost model matters however the run ended."""
    chain = _chain(facts)
    # A network that cannot run cannot be exported either, so then only the exception's own words count.
    sound = not (facts.failed and chain) or LOST_PLAYER.search(chain[0].line)
    found = (
        recognise(line, frames if sound else "", facts.console.versions) for line, frames in facts.console.exceptions
    )
    yield from [finding for finding in found if finding and finding.code == "export_broken"][:1]


def has_unknown_exception(facts: RunFacts) -> bool:
    chain = _chain(facts)
    return bool(chain) and not any(LOST_PLAYER.search(one.line) for one in chain)


def unexplained(facts: RunFacts) -> Finding:
    console, chain, death = facts.console, _chain(facts), death_of(facts.return_code)
    go_on = how_to_go_on(facts.has_checkpoint)
    fix = f"Read get_training_logs and run check_setup. {go_on}"
    evidence = (chain[0].line if chain else "\n".join(list(console.tail)[-3:]))[-600:] or "It printed nothing."
    if console.thread_died and not facts.failed:
        message = "The training thread died, and the trainer hangs without learning."
        fix = f"stop_training still saves. Set threaded: false to make such errors end the run. {fix}"
    elif death and death.kind == "processor":
        message = f"The trainer {death.words}: one of its native packages was built for another processor."
        fix = f"Make its environment again, with a Python and packages for this processor's architecture. {REINSTALL}"
        return Finding("trainer_broken", "error", message, evidence, fix)
    elif death and death.kind == "library":
        fix = f"Check the trainer setting and any wrapper script, and run check_setup. {REINSTALL}"
        return Finding("trainer_broken", "error", f"The trainer {death.words}.", evidence, fix)
    elif death and death.kind == "memory":
        return Finding(
            "out_of_memory", "error", f"The trainer {death.words}.", evidence, MEMORY_FIX.format(**remedies(facts))
        )
    elif death and death.kind == "killed":
        message, fix = (
            f"The trainer {death.words}.",
            f"If nobody killed it, lower {remedies(facts)['fewer_players']}buffer_size or batch_size. {go_on}",
        )
    elif death:
        message = f"The trainer {death.words}."
        fix = f"check_setup tests its native packages.{remedies(facts)['cpu']} {go_on}"
    elif chain:
        message = f"The trainer failed with {chain[0].line[:200].rstrip('.')}. Its cause is not known to us."
    elif facts.return_code is None:
        message = "The trainer vanished without saving, as after a restart of the machine or a kill."
    elif facts.return_code == 0:
        message = "The trainer exited before it reached max_steps."
    else:
        message = f"The trainer failed with exit code {facts.return_code}. Its cause is not known to us."
    return with_release(Finding("trainer_crashed", "error", message, evidence, fix), console.versions.get("mlagents"))
