"""Findings about a player that the trainer lost, or never had."""

import re
from collections.abc import Iterator
from dataclasses import replace

from mlagents_mcp.base.findings import Finding, Severity
from mlagents_mcp.checks.causes import fixes, unity
from mlagents_mcp.checks.causes.remedies import remedies
from mlagents_mcp.checks.connection import display_reason, in_log, log_end, never_connected, stated_reason
from mlagents_mcp.checks.exit_codes import death_of
from mlagents_mcp.checks.facts import RunFacts

LOST_PLAYER = re.compile(r"UnityTimeOutException|shut down with return code|UnityCommunicatorStoppedException")
_RETURN_CODE = re.compile(r"return code (-?\d+)")
_CAMERA = re.compile(r"Camera[:.]Render\b|CameraSensor[:.]")
_LAST_LINES = 80
_READ_LOG = "Read the end of the Player log, which get_training_logs(source='player') gives for a run"
_GO_ON = "Then resume_training; max_resumes does that by itself."


def check_player(facts: RunFacts) -> Iterator[Finding]:
    console = facts.console
    lost = next((one.line for one in console.failure if facts.failed and LOST_PLAYER.search(one.line)), "")
    if lost:
        yield lost_player(facts, lost)
    elif console.restarts or console.gave_up:
        severity: Severity = "error" if console.gave_up else "warning"
        said = console.restarts[-1] if console.restarts else "No restart was left."
        yield replace(_ended(facts, said), severity=severity)


def lost_player(facts: RunFacts, said: str) -> Finding:
    """Explains the exception with which the trainer gave up on a player."""
    console, evidence = facts.console, said[:200] + log_end(facts.game)
    if "UnityTimeOutException" not in said:
        return _ended(facts, said)
    if not console.connected:
        return never_connected(facts, said)
    if 0 < console.connections < facts.game.players and not (console.behaviors or console.summaries):
        message = f"Only {console.connections} of {facts.game.players} players connected in time."
        fix = "Raise env_settings.timeout_wait (60 seconds unless set), or lower num_envs."
        return Finding("never_connected", "error", message, evidence, fix)
    if console.brains:
        return _ended(facts, said)
    message = "The player connected, but no agent asked for a decision."
    return _last_words(facts) or Finding("no_decisions", "error", message, evidence, fixes.NO_DECISIONS_FIX)


def _last_words(facts: RunFacts) -> Finding | None:
    return in_log(unity.FATAL, facts.game.log[-_LAST_LINES:], facts)


def _ended(facts: RunFacts, said: str) -> Finding:
    connected = facts.console.connected
    if stated := _last_words(facts) or (None if connected else stated_reason(facts)):
        return stated
    code = int(found[1]) if (found := _RETURN_CODE.search(said)) else None
    death, evidence = death_of(code), said[:300] + log_end(facts.game)
    if death and death.kind == "library":
        fix = (
            "Copy the whole build folder, with its UnityPlayer library and its _Data folder. Then start the program "
            "by hand, or run ldd on it on Linux, to see which library is missing. On Windows, install the Visual C++ "
            "Redistributable (x64)."
        )
        return Finding("build_unrunnable", "error", f"The build {death.words}.", evidence, fix)
    if death and death.kind == "memory":
        return Finding(
            "out_of_memory", "error", f"The player {death.words}.", evidence, fixes.MEMORY_FIX.format(**remedies(facts))
        )
    if death and death.kind == "processor" and not connected:
        fix = "Build for this machine's processor architecture in Unity (File > Build Profiles)."
        return Finding("build_unrunnable", "error", f"The build {death.words}.", evidence, fix)
    what, fix = _what_happened(facts, said, code)
    return Finding("player_crashed", "error", f"{what} Restarts: {len(facts.console.restarts)}.", evidence, fix)


def _what_happened(facts: RunFacts, said: str, code: int | None) -> tuple[str, str]:
    if "took too long" in said:
        where = "Check that the Editor is not paused" if facts.editor else _READ_LOG
        if facts.editor or not facts.game.no_graphics:
            where += ", see that Player Settings > Run In Background is on"
        fix = f"{where}, and look for an endless loop or a time when no agent asks for a decision. {_GO_ON}"
        return "The player froze.", fix
    if facts.editor:
        fix = "Press Play again, after resume_training if the run has ended. Saving a script also stops Play."
        return "Play was stopped in the Editor.", fix
    if "Communicator has exited" in said or code == 0:
        return "The player quit by itself.", f"{_READ_LOG}, and look for Application.Quit or a closed window. {_GO_ON}"
    death = death_of(code)
    how = f": it {death.words}" if death else f" with exit code {code}" if code else ""
    if death and death.kind == "killed":
        return f"The player {death.words}.", "If nobody killed it: " + fixes.MEMORY_FIX.format(**remedies(facts))
    if facts.game.no_graphics and any(map(_CAMERA.search, facts.game.log[-_LAST_LINES:])):
        fix = "Leave no_graphics off. On a server with no display, run the trainer under xvfb-run."
        return f"The player crashed in a camera, which has nothing to draw on with no_graphics{how}.", fix
    if facts.console.connected:
        return f"The player crashed{how}.", f"{_READ_LOG}, where Unity writes the stack of a crash. {_GO_ON}"
    reason, fix = display_reason(facts) or ("", f"{_READ_LOG}, and start the build by hand to see it fail.")
    return f"The player crashed before it connected{how}. {reason}".strip(), fix
