"""What an evaluation is to play, and what it has found. Its worker and its callers share these as files."""

from typing import Any, Literal

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.models.deployments import Deployment
from mlagents_mcp.models.lookup import Entrant, ModelFile
from mlagents_mcp.project.records import Record, Stored
from mlagents_mcp.runs.store.records import Evaluation
from mlagents_mcp.trainer.arguments import GameSettings

Kind = Literal["evaluate", "rank", "deploy", "explain", "levels"]
Method = Literal["reward", "tournament"]


class Conditions(Stored):
    """Everything but the models that decides an evaluation's result."""

    game: GameSettings
    build_hash: str | None = None
    engine: dict[str, Any] = {}
    parameters: dict[str, Any] = {}
    lessons: dict[str, int] = {}
    deterministic: bool | None = None  # None for as the game plays each behavior
    deterministic_behaviors: list[str] = []  # those whose saved agents have Deterministic Inference
    goal: Goal | None = None
    episodes: int
    seed: int

    def is_deterministic(self, behavior: str) -> bool:
        return behavior in self.deterministic_behaviors if self.deterministic is None else self.deterministic


class Plan(Record):
    """One request to evaluate, rank, compare or explain models."""

    kind: Kind
    entrants: list[Entrant]
    extras: list[ModelFile] = []  # the game's own models, for behaviors that no entrant has
    conditions: Conditions
    self_play: bool | None = None  # None if no model's training is known
    timeout: float  # for an explanation, when it makes do with the episodes that have ended
    connect_seconds: int = 60
    deployment: Deployment | None = None  # what to record if the first entrant wins
    replacing: str | None = None  # the hash of the file that it would replace
    levels: dict[str, float] = {}  # the strengths wanted, from the weakest. The last entrant is then random play.
    folder: str | None = None  # where those go
    findings: list[Finding] = []
    of_live_run: bool = False
    watched: bool = False
    dry_run: bool = False


class Mean(Stored):
    """The mean of a statistic, with its 95% interval."""

    mean: float
    interval: tuple[float, float] | None


class Standing(Stored):
    """A model's score, and its place is that of the list."""

    entrant: int
    score: float | None  # None if the game never sent the goal's statistic for it
    interval: tuple[float, float] | None
    episodes: int
    custom_stats: dict[str, Mean] = {}
    falls_short_on: str | None = None  # a statistic of success on which another model is clearly better


class PairResult(Stored):
    """How one entrant did against another."""

    entrant: int
    opponent: int
    games: int
    win_rate: float
    interval: tuple[float, float] | None


class Level(Stored):
    """The model that was chosen for a level."""

    name: str
    entrant: int
    reached: float
    interval: tuple[float, float] | None
    destination: str
    archived: str | None = None


class Comparison(Stored):
    """How a candidate did against the model in the game."""

    method: Method
    better: bool
    candidate: Evaluation
    worse: bool  # neither is true when the episodes cannot tell
    scores: tuple[float, float] | None = None  # of the candidate and of the current model, unless they met in games
    difference: tuple[float, float] | None = None
    current: Evaluation | None = None
    counted: str = ""  # a sentence that says what the scores are
    custom_stats: dict[str, Mean] = {}
    current_custom_stats: dict[str, Mean] = {}
    refusal: Finding | None = None  # why it stays out, although it scores better

    @property
    def sentence(self) -> str:
        new = self.candidate
        if new.games:
            facts = "it won {} games, lost {} and drew {}".format(*new.games)
        elif self.scores:
            facts = f"it scores {self.scores[0]:.4g} against {self.scores[1]:.4g}, in {new.episodes} episodes each"
        else:
            facts = f"the game never sent that for {'the model in the game' if new.score else 'the new model'}"
        if self.refusal:
            return f"The new model stays out, although {facts}. {self.refusal.message} {self.refusal.evidence}"
        verdict = "better than" if self.better else "worse than" if self.worse else "not shown to be better than"
        judged_on = f" on {new.judged_on}" if new.judged_on and not new.games else ""
        return f"The new model is {verdict} the one in the game{judged_on}: {facts}."

    @property
    def next_step(self) -> str:
        """For a model that was not deployed."""
        if self.refusal:
            return self.refusal.fix
        if self.worse:
            return "Train for longer, or go on from the run of the game's model with init_from."
        if not (self.scores or self.candidate.games):
            return f"Have the game send {self.candidate.judged_on} in every episode, or pass another goal."
        return "To settle it, call deploy_model with that run and checkpoint, only_if_better and more episodes."


class Explanation(Stored):
    """What a model does. docs/explaining.md describes each part."""

    summary: str
    episodes: int
    endings: dict[str, float] = {}
    reward: dict[str, Any] = {}
    actions: list[dict[str, Any]] = []
    observations: list[dict[str, Any]] = []
    custom_stats: dict[str, dict[str, Any]] = {}
    judged_on: str | None = None
    score: float | None = None
    baselines: dict[str, dict[str, Any]] = {}
    best_episode: dict[str, Any] | None = None
    worst_episode: dict[str, Any] | None = None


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
    counted: str | None = None  # a sentence that says what the scores are
    lower_is_better: bool = False
    ranking: list[Standing] = []
    clear_winner: bool = False
    pairs: list[PairResult] = []
    levels: list[Level] = []
    comparison: Comparison | None = None
    explanation: Explanation | None = None
    deployed: bool = False
    archived: str | None = None
