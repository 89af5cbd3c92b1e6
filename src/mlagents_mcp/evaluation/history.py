"""Stored evaluations, by the hash of the model that played, so that they follow a model wherever it is copied."""

import uuid
from collections.abc import Iterator
from dataclasses import replace

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.evaluation.measures import FEWEST_EPISODES
from mlagents_mcp.metrics.estimates import Estimate, difference
from mlagents_mcp.project.records import load_if_sound
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store.records import Evaluation

_FIX = "Deploy with only_if_better, which plays both. restore_archived undoes a deploy."


def remember(project: Project, evaluation: Evaluation) -> None:
    evaluation.save(project.stored("evaluations") / f"{evaluation.model_sha256}" / f"{uuid.uuid4().hex[:12]}.json")


def evaluations_of(project: Project, model_sha256: str) -> list[Evaluation]:
    """Returns them newest first."""
    paths = (project.store / "evaluations" / model_sha256).glob("*.json")
    return sorted(filter(None, (load_if_sound(Evaluation, path) for path in paths)), key=lambda one: -one.evaluated_at)


def _contests(project: Project, new: str, old: str) -> Iterator[tuple[float, Estimate, str]]:
    """Yields when the two were compared, by how much the new one was better, and a sentence that gives the scores."""
    ours, theirs = (
        [
            (played, Estimate(*played.score))
            for played in evaluations_of(project, digest)
            if played.score and played.episodes >= FEWEST_EPISODES and not played.against_itself
        ]
        for digest in (new, old)
    )
    for played, rate in (*ours, *theirs):
        if {played.model_sha256, played.opponent_sha256} == {new, old}:
            mean = rate.mean if played.model_sha256 == new else 1 - rate.mean
            said = f"Its win rate against that model was {mean:.0%} in {played.episodes} games."
            yield played.evaluated_at, replace(rate, mean=mean - 0.5), said
    for played, score in ours:
        for other, to_beat in theirs:
            if played.conditions == other.conditions:
                place = played.env_path or "the Editor"
                said = f"It scored {score.mean:.4g}, and that model {to_beat.mean:.4g}, in {place}."
                gain = difference(score, to_beat).times(-1 if played.lower_is_better else 1)
                yield min(played.evaluated_at, other.evaluated_at), gain, said


def check_not_worse(project: Project, new: str, old: str) -> Iterator[Finding]:
    """Goes by the latest comparison under the same conditions."""
    latest = max(_contests(project, new, old), key=lambda contest: contest[0], default=None) if new != old else None
    if latest is None:
        return
    _, gain, said = latest
    if gain.is_below():
        yield Finding("not_better", "warning", "The new model is worse than the one that it replaces.", said, _FIX)
    elif gain.mean < 0:
        message = "The new model scored worse than the one that it replaces, though by no more than chance explains."
        yield Finding("not_better", "info", message, said, _FIX)
