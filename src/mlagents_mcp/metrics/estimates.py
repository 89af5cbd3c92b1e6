"""Means with honest intervals, and whether one is shown to be above another."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

_CONFIDENT = 0.975  # one side of a 95% interval
# With fewer independent results, equal models too often agree with themselves and differ from each other by chance.
FEWEST_TO_JUDGE = 10


@dataclass(frozen=True)
class Estimate:
    """A mean, its standard error, and the degrees of freedom of that error."""

    mean: float
    error: float
    freedom: float

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% t-interval. A single result has none."""
        if self.freedom < 1:
            return None
        from scipy.special import stdtrit

        margin = float(stdtrit(self.freedom, _CONFIDENT)) * self.error
        return self.mean - margin, self.mean + margin

    def is_above(self, value: float) -> bool:
        bounds = self.interval
        return self.freedom >= FEWEST_TO_JUDGE - 1 and bounds is not None and bounds[0] > value + 1e-9

    def beats(self, other: "Estimate") -> bool:
        return difference(self, other).is_above(0)


def estimate(values: Iterable[tuple[Hashable, float]]) -> Estimate:
    """Takes values with their cluster. Those of one cluster may depend on each other, as teammates' rewards do."""
    clusters: dict[Hashable, list[float]] = {}
    for cluster, value in values:
        clusters.setdefault(cluster, []).append(value)
    size, count = len(clusters), sum(map(len, clusters.values()))
    mean = math.fsum(map(math.fsum, clusters.values())) / count
    spread = sum((math.fsum(one) - mean * len(one)) ** 2 for one in clusters.values())
    return Estimate(mean, math.sqrt(spread * size / max(1, size - 1)) / count, size - 1)


def estimate_rate(values: Sequence[tuple[Hashable, float]]) -> Estimate:
    """Like `estimate`, for results from 0 to 1. Ten wins in ten games must not look certain."""
    plain = estimate(values)
    # As Agresti and Coull do, the error is that of the results with two more wins and two more losses.
    weight = round(len(values) / (plain.freedom + 1))
    padded = estimate([*values, *((("added", number), number % 2) for number in range(4) for _ in range(weight))])
    return Estimate(plain.mean, padded.error, plain.freedom)


def weighted_sum(terms: Iterable[tuple[float, Estimate]]) -> Estimate:
    """Combines independent estimates, with Welch's degrees of freedom."""
    terms = list(terms)
    variances = [((weight * one.error) ** 2, one.freedom) for weight, one in terms]
    total, fewest = sum(variance for variance, _ in variances), min(freedom for _, freedom in variances)
    freedom = fewest
    if total and fewest >= FEWEST_TO_JUDGE - 1:
        freedom = 1 / sum((variance / total) ** 2 / own for variance, own in variances)
    return Estimate(sum(weight * one.mean for weight, one in terms), math.sqrt(total), freedom)


def difference(a: Estimate, b: Estimate) -> Estimate:
    return weighted_sum([(1, a), (-1, b)])
