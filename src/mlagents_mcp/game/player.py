"""Our side of `inside/game.py`: one player, in which we choose every action."""

import os
import pickle
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding, errors
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.build import port_taken
from mlagents_mcp.checks.causes.fixes import NO_DECISIONS_FIX
from mlagents_mcp.checks.console import check_console
from mlagents_mcp.checks.facts import GameFacts, RunFacts
from mlagents_mcp.checks.game import check_scrambled_images
from mlagents_mcp.checks.player_logs import check_player_logs, without_memory_report
from mlagents_mcp.game.parameters import channel_call
from mlagents_mcp.game.relay import Relay, RelayState
from mlagents_mcp.game.steps import Actions, BehaviorSpec, Decision, Ending, Frame, Sensor, Stat, Steps
from mlagents_mcp.host import machine, ports
from mlagents_mcp.host.text import last_lines
from mlagents_mcp.project.settings import Project
from mlagents_mcp.trainer import arguments, builds
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.console import ConsoleReader
from mlagents_mcp.trainer.locate import Trainer
from mlagents_mcp.trainer.results import read_json
from mlagents_mcp.trainer.run_script import ScriptProcess, script_process
from mlagents_mcp.unity.bridge import press_play
from mlagents_mcp.unity.editor_log import EditorLogTail

# The trainer's own defaults, so that a model is played as it was trained.
ENGINE = {"width": 84, "height": 84, "quality_level": 5, "target_frame_rate": -1, "capture_frame_rate": 60}
CONNECT_SECONDS = 60

_PICKLE_PROTOCOL = 4
_QUIT_SECONDS = 6
_LOG_BYTES = 2**20
_LOGS_KEPT = 50
# The usual advice for these is about a run, and there is none here.
_FIXES = {
    "player_crashed": "Read the Player log, or ask again if the crash was chance.",
    "trainer_crashed": "Run check_setup, which tests the trainer.",
}


@dataclass(frozen=True)
class PlayerSettings:
    """How a player is started."""

    game: GameSettings
    engine: Mapping[str, Any] = field(default_factory=lambda: ENGINE)
    parameters: Mapping[str, Any] = field(default_factory=dict)
    connect_seconds: int = CONNECT_SECONDS


class Player:
    """A build or the Editor."""

    def __init__(self, project: Project, settings: PlayerSettings, running: ScriptProcess, port: int) -> None:
        self._project = project
        self._running = running
        self._game = game = settings.game
        self._editor_log: EditorLogTail | None = None
        self._relay = Relay(project) if project.relayed and not game.env_path else None
        self._versions_file = running.folder / "versions.json"
        self.specs: dict[str, BehaviorSpec] = {}
        unity = {
            "file_name": os.path.expanduser(game.env_path) if game.env_path else None,
            "base_port": port,
            "no_graphics": game.no_graphics,
            "additional_args": list(game.env_args),
            "timeout_wait": settings.connect_seconds,
            "log_folder": str(running.folder),
        } | ({"num_areas": game.num_areas} if game.num_areas != 1 else {})  # releases before 0.28 lack it
        request = {
            "unity": unity,
            "engine": {**settings.engine, "time_scale": game.time_scale},
            "parameters": {name: channel_call(name, value) for name, value in settings.parameters.items()},
            "versions_file": str(self._versions_file),
            "relay": self._relay and (self._relay.state.address or os.devnull),
        }
        self._child = running.start("game.py", request, pipes=True)

    def _call(self, method: str, *given: Any) -> Any:
        assert self._child.stdin and self._child.stdout
        try:
            pickle.dump((method, given), self._child.stdin, _PICKLE_PROTOCOL)
            self._child.stdin.flush()
            return pickle.load(self._child.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise self._failure() from None

    def _frame(self, reply: dict[str, Any]) -> Frame:
        for brain, spec in reply["specs"].items():
            self.specs[brain] = BehaviorSpec(**spec | {"sensors": tuple(map(Sensor._make, spec["sensors"]))})
        steps = {
            brain: Steps(self.specs[brain], [*map(Decision._make, deciding)], [*map(Ending._make, ending)], *arrays)
            for brain, (deciding, ending, *arrays) in reply["steps"].items()
        }
        return Frame(steps, {key: Stat(*stat) for key, stat in reply["stats"].items()})

    def start(self, seed: int, progress: Progress) -> Frame:
        """Starts the build afresh, or waits for Play."""
        self._call("listen")
        self.specs = {}
        self._versions_file.unlink(missing_ok=True)
        if self._game.env_path is None:
            self._editor_log = EditorLogTail(self._project.root)
            if self.starts_afresh and not press_play(self._project.root):
                progress.report("Press Play in the Unity Editor")
        return self._frame(self._call("start", seed))

    @property
    def starts_afresh(self) -> bool:
        """Whether `start` begins every episode. A game that the relay holds is in the middle of them."""
        return self._relay is None

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        return self._frame(self._call("step", actions))

    @property
    def versions(self) -> dict[str, str]:
        """The `api` and the `package` that the game has named, once it has connected."""
        return read_json(self._versions_file)

    def log(self) -> list[str]:
        if self._editor_log:
            return self._editor_log.lines(_LOG_BYTES)
        return without_memory_report(last_lines(self._running.folder / "Player-0.log", _LOG_BYTES)[0])

    def findings(self) -> list[Finding]:
        """What its log and its sensors have shown since it was started."""
        uncompressed = {
            sensor.name: sensor.shape
            for spec in self.specs.values()
            for sensor in spec.sensors
            if not sensor.is_compressed
        }
        exceptions = check_player_logs([self.log()], whole=False)
        return [*exceptions, *check_scrambled_images(self.versions.get("package"), uncompressed)]

    def _failure(self) -> Failure:
        self.close()
        game = self._game
        console = ConsoleReader(self._running.log).read()
        if game.env_path is None and any("CommunicatorStopped" in error.line for error in console.exceptions):
            state = self._relay.state if self._relay else RelayState(phase="stopped")
            if state.phase == "silent" and not self.specs:
                return Failure("no_decisions", "No agent in the Editor asked for a decision.", NO_DECISIONS_FIX)
            return Failure("player_crashed", state.problem[0], "Ask again, and then press Play.")
        program = builds.launched_program(self._project.root, game.env_path) if game.env_path else None
        log = list(filter(None, self.log()))
        seen = GameFacts(log, program, 1, game.no_graphics, machine.has_display(), os.environ)
        console = replace(console, connected="The game connected." if self.versions else None)
        first = errors(check_console(RunFacts(console, failed=True, editor=game.env_path is None, game=seen)))[0]
        evidence = f"{first.evidence}\n{self._keep(log)}".strip() or "It left no log."
        first = replace(first, evidence=evidence, fix=_FIXES.get(first.code, first.fix))
        return Failure(first.code, first.message, first.fix, findings=[first, *self.findings()])

    def _keep(self, log: list[str]) -> str:
        """The player's own log goes with its temporary folder. Returns a sentence that says where the copy is."""
        if not (log and self._game.env_path):
            return ""
        with suppress(OSError):
            folder = self._project.stored("logs")
            for old in sorted(folder.glob("Player-*.log"))[:-_LOGS_KEPT]:
                old.unlink(missing_ok=True)
            path = folder / f"Player-{time.strftime('%Y%m%d-%H%M%S')}-{self._child.pid}.log"
            path.write_text("\n".join(log), encoding="utf-8")
            return f"The log is kept in {self._project.shorten(path)}."
        return ""

    def close(self) -> None:
        """Lets the game quit in its own way."""
        if self._child.stdin:
            with suppress(OSError):
                self._child.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_QUIT_SECONDS)


@contextmanager
def open_player(project: Project, trainer: Trainer, settings: PlayerSettings, progress: Progress) -> Iterator[Player]:
    """A caller that cancels `progress` ends the player, which may be keeping us waiting."""
    in_editor = settings.game.env_path is None
    first = arguments.EDITOR_PORT if in_editor else arguments.FIRST_BUILD_PORT
    if in_editor and not project.relayed:
        Relay(project).give_way()
    claim = nullcontext(first) if in_editor and project.relayed else ports.claim(first, 1, exact=in_editor)
    with claim as port, script_process(project, trainer) as running:
        if port is None:
            finding = port_taken(first)
            raise Failure(finding.code, finding.message, finding.fix, findings=[finding])
        player = Player(project, settings, running, port)
        with progress.on_cancel(lambda: threading.Thread(target=player.close).start()):
            try:
                yield player
            finally:
                player.close()
