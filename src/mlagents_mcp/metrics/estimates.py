"""Means with honest intervals, and whether one is shown to be above another."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

CONFIDENT = 0.975  # one side of a 95% interval
BEYOND_DOUBT = 0.999

# A sum of values and their count, for each cluster. Only values of different clusters have to be independent.
Sample = Mapping[Hashable, tuple[float, float]]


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

        margin = float(stdtrit(self.freedom, CONFIDENT)) * self.error
        return self.mean - margin, self.mean + margin

    def chance_above(self, value: float = 0.0) -> float:
        lead = self.mean - value
        if self.freedom < 1 or abs(lead) < 1e-9:
            return 0.5
        from scipy.special import stdtr

        return float(stdtr(self.freedom, lead / self.error)) if self.error else float(lead > 0)

    def is_above(self, value: float = 0.0) -> bool:
        return self.chance_above(value) > CONFIDENT

    def is_below(self, value: float = 0.0) -> bool:
        return self.chance_above(value) < 1 - CONFIDENT

    def times(self, factor: float) -> "Estimate":
        return replace(self, mean=factor * self.mean, error=abs(factor) * self.error)


def _residuals(sample: Sample) -> tuple[float, dict[Hashable, float]]:
    """Returns the mean, and how far each cluster pulls it."""
    count = math.fsum(size for _, size in sample.values())
    mean = math.fsum(total for total, _ in sample.values()) / count
    scale = math.sqrt(len(sample) / max(1, len(sample) - 1)) / count
    return mean, {cluster: scale * (total - mean * size) for cluster, (total, size) in sample.items()}


def estimate(sample: Sample) -> Estimate:
    mean, residuals = _residuals(sample)
    return Estimate(mean, math.hypot(*residuals.values()), len(sample) - 1)


def estimate_of(values: Iterable[float]) -> Estimate:
    return estimate({number: (value, 1) for number, value in enumerate(values)})


def paired_difference(first: Sample, second: Sample) -> Estimate:
    """Luck that the two samples share within a cluster cancels out."""
    first_mean, first_residuals = _residuals(first)
    second_mean, second_residuals = _residuals(second)
    gaps = (first_residuals.get(cluster, 0) - second_residuals.get(cluster, 0) for cluster in {*first, *second})
    return Estimate(first_mean - second_mean, math.hypot(*gaps), min(len(first), len(second)) - 1)


def weighted_sum(terms: Iterable[tuple[float, Estimate]]) -> Estimate:
    """Combines independent estimates, with Welch's degrees of freedom."""
    weighted = [term.times(weight) for weight, term in terms]
    variance = sum(term.error**2 for term in weighted)
    freedom = min(term.freedom for term in weighted)
    if variance and freedom:
        freedom = 1 / sum((term.error**2 / variance) ** 2 / term.freedom for term in weighted)
    return Estimate(sum(term.mean for term in weighted), math.sqrt(variance), freedom)


def difference(first: Estimate, second: Estimate) -> Estimate:
    return weighted_sum([(1, first), (-1, second)])
