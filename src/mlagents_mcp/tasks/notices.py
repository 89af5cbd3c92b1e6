"""Telling the user, through apprise, that something has ended or broken.

A process of its own sends each notice, so that one which fails or hangs costs nothing. The URLs hold secrets, and so
travel only in the environment.
"""

import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from mlagents_mcp.host import spawn
from mlagents_mcp.project.journal import Journal

SETTING = "MLAGENTS_NOTIFY"

_taken: list[str] = []


def addresses() -> list[str]:
    return [*_taken, *os.environ.get(SETTING, "").split()]


def take_addresses() -> str:
    """Keeps them from the processes that this one starts. A report must still know them, to hide them."""
    _taken.extend(os.environ.pop(SETTING, "").split())
    return " ".join(_taken)


_SECONDS = 30.0


def send(urls: str, title: str, body: str, journal: Journal, *, wait: bool) -> None:
    """A caller that is about to exit waits, since the end of a Slurm job would end the sender too."""
    texts = (text.replace("\0", "")[:4000] for text in (title, body))
    command = spawn.own_module(__name__, *texts, str(journal.path))
    with suppress(OSError, subprocess.TimeoutExpired):
        sender = spawn.start(command, Path.home(), spawn.inherited_environment() | {SETTING: urls}, Path(os.devnull))
        if wait:
            sender.wait(_SECONDS + 5)


def _deliver(title: str, body: str, delivered: list[str]) -> None:
    import apprise

    for url in os.environ[SETTING].split():
        service = apprise.Apprise(url)
        if len(service) and service.notify(body, title, body_format=apprise.NotifyFormat.TEXT):
            delivered.append(url)


def main(title: str, body: str, journal: str) -> None:
    delivered: list[str] = []
    sender = threading.Thread(target=_deliver, args=(title, body, delivered), daemon=True)
    sender.start()
    sender.join(_SECONDS)
    total = len(os.environ[SETTING].split())
    Journal(Path(journal)).add("notified", f"It reached {len(delivered)} of the {total} addresses in {SETTING}.")
    os._exit(0)
