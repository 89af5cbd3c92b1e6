"""Stored evaluations, by the hash of the model that played, so that they follow a model wherever it is copied."""

import uuid
from collections.abc import Iterator

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.evaluation.records import Comparison
from mlagents_mcp.metrics.estimates import Estimate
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


def rival_of(project: Project, comparison: Comparison) -> Evaluation | None:
    """Finds how the game's model played in a comparison by reward, which itself keeps only that model's mean."""
    if comparison.scores is None:
        return None
    new = comparison.candidate
    for path in (project.store / "evaluations").glob("*/*.json"):
        old = load_if_sound(Evaluation, path) if path.parent.name != new.model_sha256 else None
        if (
            old
            and old.score
            and (old.conditions, old.seed, old.score[0]) == (new.conditions, new.seed, comparison.scores[1])
        ):
            return old
    return None


def _contests(project: Project, new: str, old: str) -> Iterator[tuple[float, Estimate, Estimate, str]]:
    """Yields when the two were compared, the scores of the new and the old one, and a sentence that gives them."""
    ours, theirs = (
        [(one, Estimate(*one.score)) for one in evaluations_of(project, digest) if one.score and not one.against_itself]
        for digest in (new, old)
    )
    for one, rate in (*ours, *theirs):
        if {one.model_sha256, one.opponent_sha256} == {new, old}:
            mean = rate.mean if one.model_sha256 == new else 1 - rate.mean
            said = f"Its win rate against that model was {mean:.0%} in {one.episodes} games."
            yield one.evaluated_at, Estimate(mean, rate.error, rate.freedom), Estimate(0.5, 0, rate.freedom), said
    for one, score in ours:
        for other, to_beat in theirs:
            if one.conditions == other.conditions:
                said = (
                    f"It scored {score.mean:.4g}, and that model {to_beat.mean:.4g}, in {one.env_path or 'the Editor'}."
                )
                yield min(one.evaluated_at, other.evaluated_at), score, to_beat, said


def check_not_worse(project: Project, new: str, old: str) -> Iterator[Finding]:
    """Goes by the latest comparison under the same conditions."""
    latest = max(_contests(project, new, old), key=lambda one: one[0], default=None) if new != old else None
    if latest and latest[1].mean < latest[2].mean:
        _, score, to_beat, said = latest
        if to_beat.beats(score):
            yield Finding("not_better", "warning", "The new model is worse than the one that it replaces.", said, _FIX)
        else:
            message = "The new model scored below the one that it replaces, though by no more than chance explains."
            yield Finding("not_better", "info", message, said, _FIX)
