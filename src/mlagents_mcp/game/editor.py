"""Asking for a press of Play, in a call that must be able to tell its user so before it waits."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Cancelled, Progress
from mlagents_mcp.checks.build import check_background
from mlagents_mcp.checks.connection import never_connected
from mlagents_mcp.checks.facts import GameFacts, RunFacts
from mlagents_mcp.game.relay import PLAY_SECONDS, Relay, RelaySettings
from mlagents_mcp.host.text import last_lines
from mlagents_mcp.project.settings import Project
from mlagents_mcp.unity.bridge import press_play
from mlagents_mcp.unity.editor_log import editor_logs, written_since
from mlagents_mcp.unity.project import find_unity_root
from mlagents_mcp.unity.settings import runs_in_background

PRESS_PLAY = "Open the training scene in the Unity Editor, and press Play. If it is already playing, stop it first."

_BRIDGE_SECONDS = 20  # for the Editor to enter Play mode
_LOG_BYTES = 2**18


class NotYet(Exception):
    """Ends a call that has started nothing, because it waits for Unity. The same call goes on from there."""

    def __init__(self, note: str, findings: Sequence[Finding] = (), *, wants_play: bool = False) -> None:
        super().__init__(note)
        self.note = note
        self.findings = list(findings)
        self.wants_play = wants_play


def _wait_for_play(project: Project, relay: Relay, seconds: float, progress: Progress, why: str) -> None:
    for _ in progress.polling(seconds):
        state = relay.state
        if state.phase == "playing":
            return
        if not state.address or time.time() - state.changed_at > PLAY_SECONDS:
            path = written_since(editor_logs(project.root), state.changed_at)
            seen = GameFacts(list(filter(None, last_lines(path, _LOG_BYTES)[0])) if path else (), variables=os.environ)
            finding = never_connected(RunFacts(failed=True, editor=True, game=seen), state.problem[0])
            raise Failure(finding.code, finding.message, finding.fix, findings=[finding])
        relay.renew()
        progress.report("Waiting for Play to be pressed in the Unity Editor")
    root = find_unity_root(project.root)
    findings = list(check_background(runs_in_background(root))) if root else []
    raise NotYet(f"{why} {PRESS_PLAY}".strip(), findings, wants_play=True)


@contextmanager
def connected(
    project: Project, settings: RelaySettings, seconds: float, progress: Progress, why: str = ""
) -> Iterator[Project]:
    """Yields the project as it plays through the relay. That ends with the block, unless a campaign has taken it."""
    relay = Relay(project)
    is_still_wanted = False
    try:
        if relay.start(settings):  # the user does not know yet that they have to press
            seconds = min(seconds, _BRIDGE_SECONDS) if press_play(project.root) else 0
        _wait_for_play(project, relay, seconds, progress, why)
        yield replace(project, relayed=True)
    except (NotYet, Cancelled):  # a client that cancels has often only timed out
        is_still_wanted = True
        raise
    finally:
        if not is_still_wanted:
            relay.end_if_owned_by("")
