"""The rate curves of a fit: their knots, each row's rate, and the prior that keeps them smooth."""

from itertools import pairwise

import numpy as np

from majestic.core.checks import Floats
from majestic.core.dtypes import TYPES
from majestic.server.design import Design
from majestic.server.rates import STAND_IN, curve

_HALF_OCTAVES = [step * 2**power for power in range(4, 14) for step in (2, 3)]
_KNOTS = np.array([1, 2, 4, 8, 16, *_HALF_OCTAVES, 2**15, 2**16, 2**18, 2**22, 2**30], dtype=float)
# Every curve covers these depths, whatever was measured.
_SHALLOW, _DEEP = 64, 8192

# The prior is on log(rate / stand-in's rate). These are its usual changes from knot to knot.
_SLOPE = 0.06
_BEND = 0.04
_SLOPE_BETWEEN_TYPES = 0.015
# Its usual mean. This is so weak that it matters only where no row has a say.
_LEVEL = 1.5


class RateCurves:
    """A curve for each type. Their rates are one flat array: each type's knots in turn."""

    def __init__(self, design: Design, types: list[int]) -> None:
        """`types` are positions in TYPES, the commonest first. The others lean on its shape."""
        self.types = types
        self.knots = _knots_around(design.depth)
        self.stand_in = np.ravel([self._stand_in_curve(dtype) for dtype in types])
        self.look_ups = {
            "chunk_rate": self._interpolation(design.depth, design.compute_type),
            "rest_rate": self._interpolation(design.rest, design.compute_type),
        }
        """For each equation that reads the table: this matrix, times the rates, gives its value."""
        self._shape_priors = [self._shape_prior(place) for place in range(len(types))]
        ends = len(types) + np.cumsum([0] + [len(rows) for rows in self._shape_priors])
        self.shape_places = [np.arange(start, end) for start, end in pairwise(ends)]
        """For each type, the rows of `prior` that are about its shape."""
        self._level_prior = np.kron(np.eye(len(types)), np.ones(len(self.knots)))
        self._level_prior /= len(self.knots) * _LEVEL

    def by_type(self, rates: Floats) -> dict[int, Floats]:
        return dict(zip(self.types, np.reshape(rates, (-1, len(self.knots))), strict=True))

    def prior(self, roughness: Floats) -> Floats:
        """A matrix which, times the log rates less the stand-in's, should give numbers near 0.

        It has a row for each type's level, then the rows for each type's shape. A type whose
        `roughness` is 2 may bend twice as much as usual.
        """
        shapes = [rows / scale for rows, scale in zip(self._shape_priors, roughness, strict=True)]
        return np.vstack([self._level_prior, *shapes])

    def _stand_in_curve(self, dtype: int) -> Floats:
        name = TYPES[dtype] if TYPES[dtype] in STAND_IN.types else "BF16"
        depths, rates = curve(STAND_IN, name)
        return np.asarray(np.interp(self.knots, depths, rates))

    def _interpolation(self, depths: Floats, compute_type: Floats) -> Floats:
        by_knot = np.array([np.interp(depths, self.knots, one) for one in np.eye(len(self.knots))])
        by_type = [by_knot * (compute_type == dtype) for dtype in self.types]
        return np.reshape(by_type, (-1, len(depths))).T

    def _shape_prior(self, place: int) -> Floats:
        """The first type's curve should be smooth, and each other's parallel to it."""
        each_knot, each_type = np.eye(len(self.knots)), np.eye(len(self.types))
        slopes = np.diff(each_knot, axis=0)
        if place == 0:
            bends = np.diff(each_knot, n=2, axis=0)
            return np.kron(each_type[0], np.vstack([slopes / _SLOPE, bends / _BEND]))
        return np.kron(each_type[place] - each_type[0], slopes / _SLOPE_BETWEEN_TYPES)


def _knots_around(depths: Floats) -> Floats:
    first = np.searchsorted(_KNOTS, min(_SHALLOW, depths.min()), side="right") - 1
    last = np.searchsorted(_KNOTS, max(_DEEP, depths.max()))
    return _KNOTS[first : last + 1]
