"""Our side of `inside/game.py`: one player, which is started again for each seed."""

import os
import pickle
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding, errors
from mlagents_mcp.checks.build import port_taken
from mlagents_mcp.checks.console import check_console
from mlagents_mcp.checks.facts import GameFacts, RunFacts
from mlagents_mcp.checks.player_logs import check_player_logs, without_memory_report
from mlagents_mcp.evaluation.episodes import Decision, Ending
from mlagents_mcp.evaluation.inference import Actions, Steps
from mlagents_mcp.evaluation.parameters import channel_call
from mlagents_mcp.evaluation.records import Plan
from mlagents_mcp.host import machine, ports
from mlagents_mcp.host.text import last_lines
from mlagents_mcp.project.settings import Project
from mlagents_mcp.trainer import arguments, builds
from mlagents_mcp.trainer.console import ConsoleReader
from mlagents_mcp.trainer.locate import Trainer
from mlagents_mcp.trainer.run_script import ScriptProcess, script_process

Stats = dict[str, tuple[str, float, int]]

_PICKLE_PROTOCOL = 4
_QUIT_SECONDS = 6
_LOG_BYTES = 2**20
# The usual advice for these is about a run, and there is none here.
_FIXES = {
    "player_crashed": "The evidence has the end of the Player log. Mend the game, or ask again if it was chance.",
    "trainer_crashed": "Run check_setup with probe=true, which tests the trainer and the build.",
}


class Game:
    """A build or the Editor, in which we choose every action."""

    def __init__(self, project: Project, plan: Plan, running: ScriptProcess, port: int) -> None:
        self._project, self._settings, self._running = project, plan.conditions.game, running
        game = self._settings
        unity = {
            "file_name": os.path.expanduser(game.env_path) if game.env_path else None,
            "base_port": port,
            "no_graphics": game.no_graphics,
            "additional_args": list(game.env_args),
            "timeout_wait": plan.connect_seconds,
            "log_folder": str(running.folder),
        } | ({"num_areas": game.num_areas} if game.num_areas != 1 else {})  # releases before 0.28 lack it
        request = {
            "unity": unity,
            "engine": plan.conditions.engine | {"time_scale": game.time_scale},
            "parameters": {name: channel_call(name, value) for name, value in plan.conditions.parameters.items()},
        }
        self._child = running.start("game.py", request, pipes=True)

    def _call(self, method: str, *given: Any) -> Any:
        assert self._child.stdin and self._child.stdout
        try:
            pickle.dump((method, given), self._child.stdin, _PICKLE_PROTOCOL)
            self._child.stdin.flush()
            return pickle.load(self._child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._failure() from None

    def _steps(self, method: str, *given: Any) -> dict[str, Steps]:
        return {
            brain: Steps(
                **one
                | {
                    "deciding": list(map(Decision._make, one["deciding"])),
                    "ending": list(map(Ending._make, one["ending"])),
                }
            )
            for brain, one in self._call(method, *given).items()
        }

    def start(self, seed: int) -> None:
        self._call("start", seed)

    def reset(self) -> dict[str, Steps]:
        return self._steps("reset")

    def step(self, actions: dict[str, Actions]) -> dict[str, Steps]:
        return self._steps("step", actions)

    def take_stats(self) -> Stats:
        stats: Stats = self._call("take_stats")
        return stats

    def _log(self) -> list[str]:
        return without_memory_report(last_lines(self._running.folder / "Player-0.log", _LOG_BYTES)[0])

    def script_exceptions(self) -> list[Finding]:
        return list(check_player_logs([self._log()], whole=False))

    def _failure(self) -> Failure:
        self.close()
        game = self._settings
        if game.env_path is None and "CommunicatorStopped" in self._running.log.read_text("utf-8", "replace"):
            return Failure("player_crashed", "Play was stopped in the Editor.", "Ask again, and then press Play.")
        program = builds.launched_program(self._project.root, game.env_path) if game.env_path else None
        seen = GameFacts(
            list(filter(None, self._log())), program, 1, game.no_graphics, machine.has_display(), os.environ
        )
        console = ConsoleReader(self._running.log).read()
        findings = check_console(RunFacts(console, failed=True, editor=game.env_path is None, game=seen))
        first = errors(findings)[0]
        if first.code in _FIXES:
            first = replace(first, fix=_FIXES[first.code])
        return Failure(
            first.code, f"Evaluation failed. {first.message}", first.fix, findings=[first, *self.script_exceptions()]
        )

    def close(self) -> None:
        """Lets the game quit in its own way."""
        for pipe in filter(None, (self._child.stdin, self._child.stdout)):
            with suppress(OSError):
                pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_QUIT_SECONDS)


@contextmanager
def open_game(project: Project, trainer: Trainer, plan: Plan) -> Iterator[Game]:
    in_editor = plan.conditions.game.env_path is None
    first = arguments.EDITOR_PORT if in_editor else arguments.FIRST_BUILD_PORT
    with ports.claim(first, 1, exact=in_editor) as port, script_process(project, trainer) as running:
        if port is None:
            finding = port_taken(first)
            raise Failure(finding.code, finding.message, finding.fix, findings=[finding])
        game = Game(project, plan, running, port)
        try:
            yield game
        finally:
            game.close()
