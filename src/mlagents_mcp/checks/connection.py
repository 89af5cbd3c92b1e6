"""Why a game never reached the trainer, from its log, its files and the environment that it ran in."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.causes import fixes, unity
from mlagents_mcp.checks.causes.cause import Cause, look_up
from mlagents_mcp.checks.facts import GameFacts, RunFacts
from mlagents_mcp.trainer.arguments import EDITOR_PORT
from mlagents_mcp.trainer.variables import PROXIES

_GAVE_UP = re.compile(r"Couldn't connect to trainer on port (\d+)")
_ENGINE_STARTED = re.compile(r"Initialize engine version: \d|Mono path\[|\[UnityMemory\]")
_SCENE_LOADED = re.compile(r"UnloadTime|Unity\.MLAgents|UnityEngine\.|Registered Communicator|Exception")
_DRAWS = re.compile(r"\s*Renderer: ")
_EVIDENCE_LINES = 6
_REFUSED_FIX = (
    "Start the build by hand, to see what the system says. macOS holds a downloaded app in quarantine until you run "
    "xattr -cr on it. On Windows, a virus scanner may block it, or it lacks the Visual C++ Redistributable."
)
_EDITOR_LINES = 60  # one failure to connect, with its stack traces


def log_end(game: GameFacts) -> str:
    return "".join(f"\n{line[:200]}" for line in game.log[-_EVIDENCE_LINES:])


def in_log(causes: Sequence[Cause], lines: Sequence[str], facts: RunFacts | None = None) -> Finding | None:
    """Returns the first of `causes` that any line shows."""
    distinct = dict.fromkeys(lines)
    for cause in causes:
        if line := next(filter(re.compile(cause.pattern).search, distinct), None):
            return look_up([cause], line, "error", facts=facts)
    return None


def _last_try(facts: RunFacts) -> Sequence[str]:
    """The Editor's log also holds every earlier press of Play, whose faults may have been mended since."""
    log = facts.game.log
    if not facts.editor:
        return log
    ends = [index for index, line in enumerate(log) if _GAVE_UP.search(line)]
    if not ends:
        return log[-_EDITOR_LINES:]
    return log[max(ends[-2] + 1 if len(ends) > 1 else 0, ends[-1] - _EDITOR_LINES) : ends[-1] + 1]


def stated_reason(facts: RunFacts) -> Finding | None:
    """Returns the reason that the game's log or its files give, whether the player has crashed or still waits."""
    game, lines = facts.game, _last_try(facts)
    causes = unity.NO_CONNECTION if game.no_graphics or facts.editor else [*unity.NO_CONNECTION, *unity.NO_DISPLAY]
    return in_log(causes, lines, facts) or (_incomplete(game.program) if game.program and not _loaded(lines) else None)


def _loaded(lines: Sequence[str]) -> bool:
    return any(_SCENE_LOADED.search(line) or _GAVE_UP.search(line) for line in lines)


def _incomplete(program: Path) -> Finding | None:
    # A program with none of Unity's files beside it may be a script that starts the real one.
    folder, data = program.parent, program.with_name(f"{program.stem}_Data")
    beside = [path.name for pattern in ("UnityPlayer.*", "*_Data") for path in folder.glob(pattern)]
    if not beside or program.suffix not in (".exe", ".x86_64", ".x86") or os.path.isdir(data):
        return None
    if os.path.isdir(folder / "Data") or (_is_script(program) and any(folder.glob("*_Data"))):
        return None
    message = f"The build is incomplete: there is no {data.name} beside the program."
    return Finding("build_unrunnable", "error", message, f"{folder} holds {', '.join(beside)}.", fixes.WHOLE_BUILD_FIX)


def _is_script(program: Path) -> bool:
    try:
        with program.open("rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return True


def _uses_il2cpp(game: GameFacts) -> bool:
    program = game.program
    marks = ("GameAssembly.*", "../Frameworks/GameAssembly.*", f"{program.stem}_Data/il2cpp_data") if program else ()
    in_folder = program is not None and any(any(program.parent.glob(mark)) for mark in marks)
    return in_folder or any("il2cpp" in line.lower() for line in game.log)


def _proxies(variables: Mapping[str, str]) -> list[str]:
    """Returns the names of the proxy variables that apply to localhost. Their values may hold passwords."""
    found = []
    for name, value in variables.items():
        if value and name.lower() in PROXIES:
            lists = ("no_grpc_proxy", "no_proxy", *(("NO_GRPC_PROXY", "NO_PROXY") if name.isupper() else ()))
            exempt = {host.strip() for one in lists for host in variables.get(one, "").split(",")}
            found += [] if exempt & {"localhost", "*"} else [name]
    return sorted(found)


def display_reason(facts: RunFacts) -> tuple[str, str] | None:
    game = facts.game
    if facts.editor or game.no_graphics or game.has_display or any(map(_DRAWS.match, game.log)) or _loaded(game.log):
        return None
    return "It was asked to draw, and the machine has no display.", fixes.NO_GRAPHICS_FIX


def _likely_reasons(facts: RunFacts) -> Iterator[tuple[str, str]]:
    """Yields what the circumstances point to, the surest first."""
    game, lines = facts.game, _last_try(facts)
    port = next((int(found[1]) for line in lines if (found := _GAVE_UP.search(line))), None)
    loading = any(map(_ENGINE_STARTED.search, lines)) and not _loaded(lines)
    if facts.editor and port not in (None, EDITOR_PORT):
        yield (
            f"The Editor looked for the trainer on port {port}, and the trainer listens on {EDITOR_PORT}.",
            f"Set Project Settings > ML-Agents > Editor Training Port to {EDITOR_PORT}.",
        )
    if not facts.editor and not loading and _uses_il2cpp(game):
        yield "The build uses IL2CPP, and training is supported only with Mono.", fixes.MONO_FIX
    if (port or not (lines or facts.editor)) and (proxies := _proxies(game.variables)):
        yield (
            f"Its connection to localhost probably went to the proxy that is set in {', '.join(proxies)}.",
            "Add localhost,127.0.0.1 to no_proxy and NO_PROXY, or unset the proxy variables, in the environment that "
            f"starts {'Unity' if facts.editor else 'mlagents-mcp'}. Then restart it.",
        )
    if port and game.program and game.program.suffix == ".exe" and not str(game.program).isascii():
        yield "Its path has characters outside ASCII, which can keep its gRPC plugin from loading.", fixes.ASCII_FIX
    if port and facts.editor:
        yield (
            "The last time that the Editor looked for the trainer, it found none and played without it.",
            "Leave Play mode, start the run again, and press Play only once the run is ready.",
        )
    if port:
        yield (
            f"The player looked for the trainer on port {port}, could not reach it, and played on without it.",
            "Allow the game and the trainer's Python to connect on localhost in your firewall or VPN.",
        )
    if facts.editor:
        yield (
            "Nothing shows that Play was pressed in time.",
            "Start the run again, and press Play once it is ready. If you did, check that the scene holds an active "
            "agent, and that Project Settings > ML-Agents > Connect to Trainer is on.",
        )
    if loading:
        yield (
            "Its log ends while it was still loading, with no error.",
            "Give it longer: raise env_settings.timeout_wait (60 seconds unless set), or start fewer players at once.",
        )
    if display := display_reason(facts):
        yield display
    if not (facts.editor or lines):
        yield (
            "It wrote no log, so it probably never started.",
            f"{_REFUSED_FIX} If it starts: {fixes.NEVER_CONNECTED_FIX}",
        )
    if _loaded(lines):
        yield (
            "It loaded its first scene, and its log shows no try to reach the trainer.",
            "Put the scene with the agents first in the build's scene list, with an agent active from the start and "
            "no menu before it. Then rebuild.",
        )


def never_connected(facts: RunFacts, said: str) -> Finding:
    """Gives the one reason that was found, and lists what to look at only when there is none."""
    if stated := stated_reason(facts):
        return stated
    reason, fix = next(_likely_reasons(facts), ("", fixes.NEVER_CONNECTED_FIX))
    fix += (
        " The trainer listens only on this machine's loopback. If the game runs elsewhere, as under WSL or Docker, set "
        "MLAGENTS_LISTEN=all."
    )
    message = f"{'The Editor never' if facts.editor else 'No player'} connected to the trainer. {reason}".strip()
    # The end of the Editor's log may be about anything, or about another project.
    return Finding("never_connected", "error", message, said[:200] + ("" if facts.editor else log_end(facts.game)), fix)


def check_waiting(facts: RunFacts) -> Iterator[Finding]:
    """Saves waiting for the trainer's timeout when the game's log already says that it cannot connect."""
    if facts.liveness and not facts.console.connected and facts.game.log and (stated := stated_reason(facts)):
        yield replace(stated, severity="warning")
