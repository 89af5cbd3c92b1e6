"""Our side of `inside/relay.py`, which makes one press of Play last through a campaign."""

from contextlib import suppress
from typing import Any, Literal

from mlagents_mcp.base.errors import Failure, refuse_on_error
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.build import port_taken
from mlagents_mcp.game.parameters import channel_call, first_values
from mlagents_mcp.host import ports
from mlagents_mcp.host.files import cache_file, modified, retry_while_locked, write_atomically
from mlagents_mcp.host.locks import locked, machine_locks
from mlagents_mcp.host.processes import Marker
from mlagents_mcp.project.records import Record, load_if_sound
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tasks.task import Task
from mlagents_mcp.trainer.arguments import EDITOR_PORT, GameSettings, timeout_in
from mlagents_mcp.trainer.locate import find_trainer
from mlagents_mcp.trainer.run_script import REINSTALL, SCRIPTS

PLAY_SECONDS = 600  # how long anything waits for a press of Play that it has asked for

RelayPhase = Literal["waiting", "playing", "stopped", "silent", "other_scene"]

_START_SECONDS = 120
_END_SECONDS = 10
_PROBLEMS: dict[RelayPhase, tuple[str, str]] = {
    "waiting": ("The Editor is not connected.", "Press Play. If it is already playing, stop it first."),
    "playing": ("Play was started anew in the Editor, as it is when scripts reload.", ""),
    "stopped": ("Play was stopped in the Editor.", "Press Play again."),
    "silent": (
        "The Editor has stopped answering: it is paused or has crashed, or no agent asks for a decision.",
        "Unpause it and click into it, or press Play again. Turn on Player Settings > Run In Background.",
    ),
    "other_scene": (
        "The scene has changed: its agents have other names, observations or actions than at the first press of Play.",
        "Open the scene as it was, and press Play. To train the new one, stop this campaign and start another.",
    ),
}


class RelaySettings(Record):
    """What the Editor is told at a press of Play, before any script of the game has run."""

    parameters: dict[str, tuple[str, list[Any]]] = {}
    num_areas: int = 1
    silent_seconds: int = 60  # as long as the trainer waits for a build
    lease_seconds: int = PLAY_SECONDS
    port: int = EDITOR_PORT
    specs: dict[str, str] = {}  # each behavior's observations and actions, if an earlier relay has seen them

    @classmethod
    def for_config(cls, config: dict[Any, Any], game: GameSettings) -> "RelaySettings":
        parameters = {name: channel_call(name, value) for name, value in first_values(config).items()}
        settings = cls(parameters=parameters, num_areas=game.num_areas)
        settings.silent_seconds = timeout_in(config) or settings.silent_seconds
        return settings


class RelayState(Record):
    """What the relay knows of the Editor."""

    phase: RelayPhase = "waiting"
    address: str = ""
    changed_at: float = 0.0
    pressed_at: float | None = None
    specs: dict[str, str] = {}

    @property
    def problem(self) -> tuple[str, str]:
        """Why a client has lost the Editor, and what to do."""
        return _PROBLEMS[self.phase]


class Relay:
    """The project's relay. It runs while its lease is renewed, and the lease names the campaign that has it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        folder = cache_file("relay", str(project.root), suffix="").absolute()
        self.task = Task(folder, Marker("relay", "", str(project.results)))
        self._lease = folder / "lease"
        self._settings_file = folder / "settings.json"
        self._state_file = folder / "state.json"

    @property
    def state(self) -> RelayState:
        return (self.task.is_running() and load_if_sound(RelayState, self._state_file)) or RelayState()

    @property
    def settings(self) -> RelaySettings:
        return load_if_sound(RelaySettings, self._settings_file) or RelaySettings()

    @property
    def heard_at(self) -> float:
        return modified(self._state_file)

    @property
    def owner(self) -> str:
        with suppress(FileNotFoundError):
            return self._lease.read_text("utf-8") if self.task.is_running() else ""
        return ""

    def renew(self) -> None:
        with suppress(OSError):
            self._lease.touch()

    def start(self, settings: RelaySettings, owner: str = "") -> bool:
        """Returns False if it was running already."""
        with locked(machine_locks(), "the relay"):
            self.refuse_if_taken(owner)
            return self._start(settings, owner)

    def refuse_if_taken(self, campaign: str = "") -> None:
        if (owner := self.owner) and owner != campaign:
            fix = f"Wait for its end, end it with stop_campaign(name='{owner}'), or give a build as env_path."
            raise Failure("port_in_use", f"Campaign {owner!r} is using the Editor.", fix)

    def _start(self, settings: RelaySettings, owner: str) -> bool:
        is_same = self.task.is_running() and self.settings == settings
        if not is_same:
            self.end()
            settings.save(self._settings_file, durable=False)
        write_atomically(self._lease, owner.encode(), durable=False)
        if is_same:
            return False
        trainer = find_trainer(self._project)
        if trainer.python is None:
            message = "The Editor cannot be kept connected, as the trainer is behind a wrapper."
            raise Failure("trainer_opaque", message, "Give a build as env_path. build_game makes one.")
        with ports.claim(settings.port, 1, exact=True) as port:
            refuse_on_error([] if port else [port_taken(settings.port)])
            command = [trainer.python, str(SCRIPTS / "relay.py"), str(self.task.folder)]
            self.task.start(command, self.task.folder, trainer.environment("cpu"))
            for _ in Progress().polling(_START_SECONDS, 0.05):
                if self._state_file.exists():
                    return True
                if not self.task.is_running():
                    break
        self.end()
        raise Failure("launch_failed", f"The relay to the Editor did not start. {self.task.last_words}", REINSTALL)

    @property
    def is_spare(self) -> bool:
        """Whether a call has asked for Play in vain. Whoever wants the Editor's port may then end it."""
        state = self.state
        return bool(state.address and state.phase != "playing" and not self.owner)

    def give_way(self) -> None:
        if self.is_spare:
            self.end()

    def end_if_owned_by(self, campaign: str) -> None:
        if self.owner == campaign:
            self.end()

    def end(self) -> None:
        """The Editor then leaves Play mode."""
        retry_while_locked(lambda: self._lease.unlink(missing_ok=True))
        self.task.finish()
        for _ in Progress().polling(_END_SECONDS, 0.05):
            if not self.task.is_running():
                break
        self.task.kill()
        retry_while_locked(lambda: self._state_file.unlink(missing_ok=True))
