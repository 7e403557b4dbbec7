"""The unknowns of a fit, by name, and the flat vector that a solver takes them as.

Each is in units that make 1 a large change:

    bandwidth_gbps, memory_gbps    the log of the bandwidth
    launch_ns, pass_ns             the cost, as a share of the shortest measured time
    rates                          an array: the log of each type's rate at each knot
    drift along ...                the log of how much a ramp slows its part of the time
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from majestic.core.checks import Floats

Unknowns: TypeAlias = dict[str, Any]
Assumptions: TypeAlias = Mapping[str, Any]
"""A value for each of OPTIONS."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate for the machine that was measured."""

    assumptions: Assumptions
    unknowns: Unknowns
    loss: float = np.inf
    """The negative log of its likelihood, once a Problem has scored it."""

    def moved(self, **values: Any) -> "Trial":
        return Trial(self.assumptions, self.unknowns | values)

    def under(self, assumptions: Assumptions) -> "Trial":
        return replace(self, assumptions=assumptions)


def packed(unknowns: Unknowns, names: Iterable[str]) -> Floats:
    """The named unknowns, end to end."""
    return np.hstack([unknowns[name] for name in names])


def unpacked(vector: Floats, names: Iterable[str], *, like: Unknowns) -> Unknowns:
    """The reverse of `packed`. `like` gives the size of each."""
    unknowns: Unknowns = {}
    start = 0
    for name in names:
        if isinstance(like[name], np.ndarray):
            unknowns[name] = vector[start : start + like[name].size]
            start += like[name].size
        else:
            unknowns[name] = float(vector[start])
            start += 1
    return unknowns
