"""What a report says, as plain values with no markup."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mlagents_mcp.base.codes import Learning
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.campaigns.summary import Tone
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.metrics.series import Curves
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.view.notes import Note
from mlagents_mcp.runs.view.run import Run

T = TypeVar("T")


@dataclass
class Omissions:
    """Keeps a page short, and remembers what that has left out."""

    sentences: list[str] = field(default_factory=list)

    def first(self, items: Sequence[T], most: int, what: str, advice: str) -> list[T]:
        if len(items) > most:
            self.sentences.append(f"This page leaves out {len(items) - most:,} of the {len(items):,} {what}. {advice}")
        return list(items[:most])


@dataclass(frozen=True)
class Trained:
    """One behavior of a run."""

    run: Run
    name: str
    curves: Curves
    step: int
    goal: Goal
    score: float | None
    lesson: str  # empty without a curriculum
    learning: Learning
    verdict: str
    settings: dict[str, Any]

    @property
    def metric(self) -> str:
        return self.goal.metric


@dataclass(frozen=True)
class RunEntry:
    """One run. If it is gone or cannot be read, `problem` says so, and it has no behaviors."""

    run_id: str
    state: State | None
    behaviors: list[Trained] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    parents: list[str] = field(default_factory=list)
    in_game: bool = False
    problem: str = ""


@dataclass(frozen=True)
class Chart:
    """Curves that belong on the same axes."""

    title: str
    lines: dict[str, list[Curves]]  # by label, with the curves of each seed
    metrics: list[str]
    caveat: str = ""


@dataclass(frozen=True)
class Row:
    """A setting, a run or a model, with its score."""

    label: str
    score: float
    interval: tuple[float, float] | None = None
    sample: str = ""  # what the score is a mean of
    place: int | None = None
    tags: Sequence[str] = ()
    values: dict[str, Any] = field(default_factory=dict)
    lesson: str = ""
    comparable: bool = True  # only such rows are drawn on the table's scale


@dataclass(frozen=True)
class Scores:
    """A table of scores of one kind."""

    title: str
    metric: str
    rows: list[Row]
    lead: str = ""  # a sentence that stands above the table
    caveats: list[str] = field(default_factory=list)
    are_rates: bool = False
    is_clear: bool = False  # whether the first row may be called the best


@dataclass(frozen=True)
class Outcome:
    """What came of it all, and what to do next."""

    tone: Tone
    headline: str
    sentences: list[str]
    next_step: str
    comparison: Scores | None = None
    sweep: Sequence[str] = ()  # sentences, which stand below the comparison


@dataclass(frozen=True)
class Play:
    """What the best model does."""

    summary: str
    picture: bytes | None
    findings: list[Finding]


@dataclass(frozen=True)
class SharedFinding:
    """A finding with the runs that have it. Its evidence is from the first of them."""

    finding: Finding
    run_ids: list[str]


@dataclass(frozen=True)
class Settings:
    """What the runs of one behavior were trained with."""

    behavior: str
    shared: dict[str, Any]
    own: dict[str, dict[str, Any]]  # by run id


@dataclass(frozen=True)
class Report:
    """All that a page shows, in its order."""

    title: str
    outcome: Outcome
    figures: dict[str, str]
    charts: list[Chart]
    leaderboards: list[Scores]
    evaluations: list[Scores]
    findings: list[SharedFinding]
    runs: list[RunEntry]
    settings: list[Settings]
    left_out: list[str]
    plan: list[str] = field(default_factory=list)  # sentences, which open the section of settings
    play: Play | None = None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
