"""A miniature night of `auto`, in which one process is killed, crashes or freezes. It needs a POSIX system."""

import json
import random
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.host import processes
from support.policies import walker
from support.unity import write_agent_prefab, write_asset
from support.workspace import FAKE_TRAINER, Workspace, until

SIGNALS = {"kill": "SIGKILL", "crash": "SIGSEGV", "freeze": "SIGSTOP"}
_OURS = ("driver", "watchdog", "supervisor", "trainer")
_OF_SHIPPING = ("driver", "evaluation", "errand", "player")
# It passes for the real entry point, so that models are played in the real trainer's Python. It starts as slowly.
_ENTRY_POINT = """#!{python}
# from mlagents.trainers.learn import main
import os, sys, time
time.sleep(4)
os.execv({own!r}, [{own!r}, {fake!r}, *sys.argv[1:]])
"""


@dataclass(frozen=True)
class Mishap:
    stage: str
    victim: str
    fault: str
    is_real: bool = False
    new_is_better: bool = True
    delay: float = 0.0

    @classmethod
    def drawn(cls, seed, is_real):
        """The fake trainer does not notice the death of a player, so only the real one meets that."""
        rng = random.Random(seed)
        if is_real:
            stage = rng.choice(["measuring", "training", "training"])
            victim = rng.choice(["trainer", "worker", "player", "supervisor"])
        else:
            stage = rng.choices(["measuring", "training", "shipping", "reporting"], [3, 4, 2, 1])[0]
            victim = rng.choice({"shipping": _OF_SHIPPING, "reporting": ("driver", "report")}.get(stage, _OURS))
        return cls(stage, victim, rng.choice(list(SIGNALS)), is_real, is_real or rng.random() < 0.7, rng.uniform(0, 3))

    @property
    def ships(self):
        return self.is_real or self.stage == "shipping"

    @property
    def minutes(self):
        """A freeze takes as long to notice here as in a night of hours, so its night is longer."""
        if self.fault == "freeze" and (self.ships or self.victim in _OURS[2:]):
            return 6
        return 4 if self.ships else 3 if self.fault == "freeze" else 2


def _victim(project, campaign, mishap):
    record = campaign.read()
    stage = record.current.name if record.current else "reporting" if record.ending else None
    if stage != mishap.stage:
        return None
    with suppress(psutil.Error):
        family = project.processes("errand" if mishap.stage == "shipping" else "trainer")
        players = [process for process in family if "--mlagents-port" in processes.command_line(process)]
        found = {"player": players, "worker": [player.parent() for player in players]}.get(mishap.victim)
        if found is None:
            found = project.processes(mishap.victim)
            found = [process for process in found if process.parent() not in found]
        return next(iter(found), None)
    return None


def run_night(folder, trainer_prefix, cache, inbox, mishap):
    """Returns what is wrong with the morning, and the share of its time that the night took."""
    name = folder.name
    with Workspace(folder, trainer_prefix if mishap.ships else None, cache) as project:
        project.env |= inbox.env | {"MLAGENTS_STALL_MINUTES": "0.2"}
        old = walker(0 if mishap.new_is_better else 5)
        brain = project.root / "Assets/Brain.onnx"
        write_agent_prefab(project.root / "Assets/Seeker.prefab", "Seeker", model_guid=write_asset(brain, old))
        (is_training := project.root / "is-training").touch()
        build = project.build("--slow", 0.04, "--only-while", is_training) if mishap.is_real else project.build()
        if mishap.ships and not mishap.is_real:
            (project.root / "builds/template.onnx").write_bytes(walker(5 if mishap.new_is_better else 0))
            entry = project.root / "mlagents-learn"
            entry.write_text(_ENTRY_POINT.format(python=project.python, own=sys.executable, fake=str(FAKE_TRAINER)))
            entry.chmod(0o755)
            project.env["MLAGENTS_LEARN"] = str(entry)
        sparse = 1000 if mishap.is_real else 10_000
        config = project.config(
            summary_freq=sparse, checkpoint_interval=10 * sparse, hyperparameters={"buffer_size": 1024}
        )
        asked = {"name": name, "auto": {"env_path": build, "config_path": config}, "max_minutes": mishap.minutes}
        started = project.command(
            "call", "start_campaign", json.dumps(asked | ({"ship": {"episodes": 30}} if mishap.ships else {}))
        )
        assert started.returncode == 0, started.stdout + started.stderr
        campaign = Campaign(project.settings, name)
        has_struck = False
        delay = 0 if mishap.stage == "reporting" else mishap.delay
        deadline = time.monotonic() + 60 * mishap.minutes + 600
        while campaign.is_driven(record := campaign.read()) and time.monotonic() < deadline:
            if record.current and record.current.name == "shipping":
                is_training.unlink(missing_ok=True)
            if not has_struck and (victim := _victim(project, campaign, mishap)):
                time.sleep(delay)
                delay = 0
                with suppress(psutil.Error):
                    if processes.is_running(victim):
                        victim.send_signal(getattr(signal, SIGNALS[mishap.fault]))
                        has_struck = True
            time.sleep(2 if has_struck else 0.5)
        share = (time.time() - campaign.plan().created_at) / 60 / mishap.minutes
        with suppress(AssertionError):
            until(lambda: not project.processes(), 45)
        ended = project.ask("get_campaign", name=name)
        notices = [notice["title"] for notice in inbox.got if f" {name} " in notice["title"]]
        outcome = ended.get("outcome", {})
        checks = {
            "the mishap happened": has_struck,
            "it completed": ended["status"] == "completed",
            "it trained": bool(project.ask("export_model", run_id=f"{name}-main").get("latest_model")),
            "it wrote a report": "report" in ended,
            "it sent one notice": notices == [f"Campaign {name} completed"],
            "it compared": not mishap.ships or "comparison" in outcome,
            "the better model is in the game": (brain.read_bytes() != old) == (mishap.ships and mishap.new_is_better),
            "no process is left": not project.processes(),
        }
        return [f"Not so: {check}. {ended.get('detail', '')}" for check, holds in checks.items() if not holds], share
