"""Which caches outlive their pauses, in a store that evicts what was used longest ago.

This is Che's approximation: such a store keeps everything for the same time T.
"""

import math
from dataclasses import dataclass

import numpy as np

from majestic.core.checks import Floats, Values
from majestic.core.lazy import cached_property

_DEVIATIONS = np.linspace(-5, 6, 89)
"""T is tabulated at so many standard deviations of the logarithm of a pause."""
_LEAST_MEDIAN_SHARE = 1e-9
"""A log-normal's median cannot be 0 unless its mean is."""


@dataclass(frozen=True)
class Reuse:
    """Pauses are log-normal. They are all equal where their median and their mean are."""

    median_pause_s: float
    mean_pause_s: float
    seen_share: float
    """The share of what a turn stores that a later turn asks for."""

    def kept_share(self, room: Values, stored_per_s: Values) -> Floats:
        """P(pause ≤ T), for the T at which the store is full. Both are in one unit, any at all."""
        held_s, kept_share = self._by_keeping_time
        return np.asarray(np.interp(room / stored_per_s, held_s, kept_share, left=0, right=1))

    @cached_property
    def _by_keeping_time(self) -> tuple[Floats, Floats]:
        """For a range of T: the mean time for which anything is held, and P(pause ≤ T)."""
        mean_s = self.mean_pause_s
        median_s = max(self.median_pause_s, _LEAST_MEDIAN_SHARE * mean_s)
        if mean_s <= median_s:
            return np.array([mean_s]), np.array([1.0])
        sigma = math.sqrt(2 * math.log(mean_s / median_s))
        keeping_s = median_s * np.exp(sigma * _DEVIATIONS)
        kept_share = _normal_cdf(_DEVIATIONS)
        # E[min(pause, T)]: what is asked for again is held until then, or until it is evicted.
        waiting_s = mean_s * _normal_cdf(_DEVIATIONS - sigma) + keeping_s * (1 - kept_share)
        held_s = self.seen_share * waiting_s + (1 - self.seen_share) * keeping_s
        return held_s, kept_share


def _normal_cdf(deviations: Floats) -> Floats:
    return np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in deviations.tolist()])
