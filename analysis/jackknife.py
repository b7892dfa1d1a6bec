"""Standard errors of statistics over trials that come in groups, such as sessions or agents."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import stdtrit

from repscope.analysis.intervals import FEWEST_GROUPS, Estimate

_MOST_GROUPS = 200  # more are merged, which keeps them independent


def spread(statistic: Callable[[np.ndarray], float], groupings: Sequence[np.ndarray]) -> tuple[float, float]:
    """The variance of a statistic of the trials in a mask, and the t quantile of its 95% interval.

    Each group is left out in turn. The variances of crossed groupings add up, which errs on the wide side, and the
    one with the fewest groups sets the degrees of freedom. Unequal groups count as fewer. NaN with too few groups.
    """
    variances, freedoms = [], []
    for groups in groupings:
        codes = np.unique(groups, return_inverse=True)[1] % _MOST_GROUPS
        sizes = np.bincount(codes)
        if len(sizes) < FEWEST_GROUPS:
            return np.nan, np.nan
        variances.append((len(sizes) - 1) * np.var([statistic(codes != code) for code in range(len(sizes))]))
        freedoms.append(max(sizes.sum() ** 2 / (sizes**2).sum() - 1, 1))
    return float(sum(variances)), float(stdtrit(min(freedoms), 0.975))


def proportion(hits: np.ndarray, groupings: Sequence[np.ndarray], fewest: float | None = None) -> Estimate:
    """With Wilson's interval, at the count of independent trials that would vary as much.

    Where all groups agree, that count is `fewest`, or else the number of trials.
    """
    share = float(hits.mean())
    variance, quantile = spread(lambda kept: hits[kept].mean(), groupings)
    if np.isnan(variance):
        return Estimate(share, np.nan, np.nan)
    count = min(share * (1 - share) / variance, len(hits)) if variance > 1e-20 else fewest or len(hits)
    shrink = quantile**2 / count
    centre = (share + shrink / 2) / (1 + shrink)
    reach = np.sqrt(shrink * share * (1 - share) + shrink**2 / 4) / (1 + shrink)
    return Estimate(share, float(np.clip(centre - reach, 0, share)), float(np.clip(centre + reach, share, 1)))


def mean_of(values: np.ndarray) -> Estimate:
    """Of independent values, with the t interval, which is what leaving each out gives."""
    mean = float(values.mean())
    variance, quantile = spread(lambda kept: values[kept].mean(), [np.arange(len(values))])
    return Estimate(mean, mean - quantile * variance**0.5, mean + quantile * variance**0.5)
