"""One behavior's opponents: their files, their results, and which to keep and to meet. docs/formats.md has the file."""

from __future__ import annotations

import contextlib
import json
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np

MOST_MEMBERS = 24  # of the run's own past, in a league

_RECENT_GAMES = 30
_FORGOTTEN_IN = 48  # turns, after which a result counts for about a third, since the learner has changed
_FOCUS = 6  # with 2, as in AlphaStar, the easy opponents together outweigh a hard one, and it goes round in circles
_CLEAR_LOSS_RATE = 0.65


class Member:
    """An opponent. Its `entry` is what league.json says of it, with the learner's results against it."""

    def __init__(self, entry: dict[str, Any], weights: Any) -> None:
        self.entry = {"games": 0, "recent_games": 0.0, "recent_wins": 0.0, **entry}
        self.weights = weights
        self.sureness = 0.0
        self.policy: Any = None  # its own, if its network is not the learner's

    @property
    def win_rate(self) -> float:
        return float((self.entry["recent_wins"] + 1) / (self.entry["recent_games"] + 2))

    @property
    def loss_rate(self) -> float:
        """A member that has not been met for long counts as an equal, so that it is tried again."""
        return float(0.5 + self.sureness * (0.5 - self.win_rate))

    @property
    def threat(self) -> float:
        """It is 1 for a member that clearly beats the learner, and about a fifth for an equal."""
        return min(1.0, self.loss_rate / _CLEAR_LOSS_RATE) ** _FOCUS

    def count(self, result: float) -> None:
        kept = 1 - 1 / _RECENT_GAMES
        self.sureness = 1.0
        self.entry["games"] += 1
        self.entry["recent_games"] = kept * self.entry["recent_games"] + 1
        self.entry["recent_wins"] = kept * self.entry["recent_wins"] + result


class Pool:
    """The members, oldest first. A fault on the disk costs what is stored, and never the run."""

    def __init__(self, folder: Path) -> None:
        from mlagents.torch_utils import torch

        self._torch = torch
        self._folder = folder
        self._stored: dict[str, Any] = {"format": 1}
        self.members: list[Member] = []
        with contextlib.suppress(OSError, ValueError):
            self._stored = json.loads((folder / "league.json").read_bytes())
        self.met_by: str | None = self._stored.get("met_by")
        for entry in self._stored.get("members", ()):
            with contextlib.suppress(Exception):
                self.members.append(Member(entry, torch.load(folder / entry["file"], map_location="cpu")["Policy"]))

    def add(self, weights: Any, step: int, elo: float) -> Member:
        number = 1 + max((member.entry.get("number", 0) for member in self.members), default=0)
        name = f"{uuid.uuid4().hex[:12]}.pt"
        entry = {"file": name, "step": int(step), "number": number, "elo": float(elo)}
        self.members.append(Member(entry, weights))
        with contextlib.suppress(OSError, RuntimeError):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._torch.save({"Policy": weights}, str(self._folder / name))
        return self.members[-1]

    def remove(self, member: Member) -> None:
        self.members.remove(member)
        self.save()
        with contextlib.suppress(OSError):
            (self._folder / member.entry["file"]).unlink()

    def thin(self) -> None:
        """Drops the snapshot that leaves the smallest gap in the history, unless the learner still loses to it."""
        past = [member for member in self.members if not member.entry.get("is_fixed")]
        if len(past) > MOST_MEMBERS:
            numbers = [0, *(member.entry["number"] for member in past)]
            worth = [(numbers[at + 2] - numbers[at]) * (1.5 - past[at].win_rate) for at in range(len(past) - 1)]
            self.remove(past[int(np.argmin(worth))])

    def hardest(self) -> Member:
        for member in self.members:
            member.sureness *= 1 - 1 / _FORGOTTEN_IN
        weights = np.array([member.loss_rate**_FOCUS for member in self.members])
        return self.members[np.random.choice(len(weights), p=weights / weights.sum())]

    def save(self) -> None:
        scratch = self._folder / "league.tmp"
        with contextlib.suppress(OSError):  # on Windows a reader may have it open, and the next save will do
            entries = [member.entry for member in self.members]
            scratch.write_text(json.dumps({**self._stored, "met_by": self.met_by, "members": entries}))
            os.replace(scratch, self._folder / "league.json")
