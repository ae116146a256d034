"""95% intervals for the notebooks' tables and figures."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


class Interval(NamedTuple):
    """A measured value, and the ends of its interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3g} ({self.low:.3g} to {self.high:.3g})"


def of_share(hits: ArrayLike) -> Interval:
    """Return the exact binomial interval of the share that is true."""
    result = stats.binomtest(int(np.sum(hits)), np.size(hits))
    return Interval(result.statistic, *result.proportion_ci())


def of_mean(values: ArrayLike) -> Interval:
    """Return Student's interval, which is approximate, for the mean of independent values."""
    mean = float(np.mean(values))
    margin = stats.t.ppf(0.975, np.size(values) - 1) * stats.sem(values)
    return Interval(mean, mean - margin, mean + margin)


def of_median(values: ArrayLike) -> Interval:
    """Return the exact interval for the median, which suits heavy tails. It needs six values."""
    return Interval(float(np.median(values)), *stats.quantile_test(values).confidence_interval())


def draw(axes: Any, x: ArrayLike, intervals: list[Interval], label: str, **style: Any) -> None:
    """Draw values as a line, in a band of their intervals."""
    values, low, high = np.transpose(intervals)
    (line,) = axes.plot(x, values, **{"marker": "o", "label": label} | style)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.15)
