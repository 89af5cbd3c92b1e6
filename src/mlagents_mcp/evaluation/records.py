"""What an evaluation is to play, and what it has found. Its worker and its callers share these as files."""

from typing import Any, Literal

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.host.processes import ProcessId
from mlagents_mcp.models.deployments import Deployment
from mlagents_mcp.project.records import Record, Stored
from mlagents_mcp.runs.store.records import Evaluation
from mlagents_mcp.trainer.arguments import GameSettings

Method = Literal["reward", "tournament"]


class ModelFile(Stored):
    """One `.onnx` or `.pt` file, and where it comes from."""

    path: str
    sha256: str
    label: str  # what a message calls it
    behavior: str | None = None  # None for a file, which plays whichever behavior it fits
    step: int | None = None
    run_id: str | None = None
    run_uid: str | None = None
    weights_sha256: str | None = None
    settings: dict[str, Any] | None = None  # what a .pt was trained with, if that is known


class Entrant(Stored):
    """A model as its caller named it. A run of an asymmetric game brings a file for each of its behaviors."""

    name: str | dict[str, Any]
    main: ModelFile
    others: list[ModelFile] = []
    whole_run: bool = False  # whether `others` play for it against an opponent, or only fill the scene

    @property
    def files(self) -> list[ModelFile]:
        return [self.main, *self.others]


class Conditions(Stored):
    """Everything but the models that decides an evaluation's result."""

    game: GameSettings
    build_hash: str | None = None
    engine: dict[str, Any] = {}
    parameters: dict[str, Any] = {}
    lessons: dict[str, int] = {}
    deterministic: bool = False
    episodes: int
    seed: int


class Plan(Record):
    """One request to evaluate, rank or compare models."""

    kind: Literal["evaluate", "rank", "deploy"]
    entrants: list[Entrant]
    extras: list[ModelFile] = []  # the game's own models, for behaviors that no entrant has
    conditions: Conditions
    self_play: bool | None = None  # None if no model's training is known
    timeout: float
    connect_seconds: int = 60
    deployment: Deployment | None = None  # what to record if the first entrant wins
    findings: list[Finding] = []
    of_live_run: bool = False
    watched: bool = False
    dry_run: bool = False


class Standing(Stored):
    """A model's score, and its place is that of the list."""

    entrant: int
    score: float
    interval: tuple[float, float] | None
    episodes: int


class Comparison(Stored):
    """How a candidate did against the model in the game."""

    method: Method
    better: bool
    candidate: Evaluation
    worse: bool  # neither is true when the episodes cannot tell
    scores: tuple[float, float] | None = None  # of the candidate and of the current model, unless they met in games
    difference: tuple[float, float] | None = None

    @property
    def sentence(self) -> str:
        verdict = "better than" if self.better else "worse than" if self.worse else "not shown to be better than"
        wins, losses, draws = self.candidate.games or (0, 0, 0)
        facts = f"it won {wins} games, lost {losses} and drew {draws}"
        if self.scores:
            new, old = self.scores
            facts = f"it scores {new:.4g} against {old:.4g}, in {self.candidate.episodes} episodes each"
        return f"The new model is {verdict} the one in the game: {facts}."


class Result(Record):
    """The end of an evaluation's work."""

    ended_at: float = 0.0
    failure: Finding | None = None
    findings: list[Finding] = []
    notes: list[str] = []
    behavior_name: str | None = None
    evaluation: Evaluation | None = None
    method: Method | None = None
    metric: str | None = None
    ranking: list[Standing] = []
    clear_winner: bool = False
    comparison: Comparison | None = None
    deployed: bool = False
    archived: str | None = None


class Status(Record):
    """What the worker is doing now."""

    worker: ProcessId
    message: str = ""
