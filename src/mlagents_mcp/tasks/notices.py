"""Telling the user, through apprise, that something has ended or broken.

A process of its own sends each notice, so that one which fails or hangs costs nothing. The URLs hold secrets, and so
travel only in the environment.
"""

import os
import threading
from contextlib import suppress
from pathlib import Path

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.host import processes, spawn
from mlagents_mcp.host.processes import Marker
from mlagents_mcp.project.journal import Journal

SETTING = "MLAGENTS_NOTIFY"

_SECONDS = 30.0
_taken: list[str] = []


def addresses() -> list[str]:
    return [*_taken, *os.environ.get(SETTING, "").split()]


def take_addresses() -> str:
    """Keeps them from the processes that this one starts. A report must still know them, to hide them."""
    _taken.extend(os.environ.pop(SETTING, "").split())
    return " ".join(_taken)


def send(urls: str, title: str, body: str, journal: Journal) -> None:
    """Returns once the notice is on its way."""
    texts = (text.replace("\0", "")[:4000] for text in (title, body))
    command = spawn.own_module(__name__, *texts, str(journal.path))
    env = spawn.inherited_environment() | {SETTING: urls} | _marker(journal).variables()
    with suppress(OSError):
        spawn.detach(command, Path.home(), env, Path(os.devnull))


def wait_until_sent(journal: Journal) -> None:
    """For a caller that is about to exit, since the end of a Slurm job would end the sender too."""
    for _ in Progress().polling(_SECONDS + 5):
        if not processes.with_marker(_marker(journal)):
            return


def _marker(journal: Journal) -> Marker:
    return Marker("notice", "", str(journal.path.parent))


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
