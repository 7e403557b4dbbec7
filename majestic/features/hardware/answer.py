"""How much a subject's time and bottleneck depend on each assumption."""

import math
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from majestic.core.checks import Values
from majestic.core.search import edge
from majestic.core.settings import Number, limits_of, settings_of
from majestic.core.units import at_least, at_most
from majestic.kit.analysis.subject import Subject
from majestic.server.readings import alternatives
from majestic.server.search import candidates
from majestic.server.setup import FIXED_COSTS, READINGS, Setup

TRIAL_COST_NS = 1000.0
"""What a fixed cost is tried at while it is nothing."""

_SMOOTH = ("rate_scale", "clock_ghz", "bandwidth_gbps", "memory_gbps", *FIXED_COSTS)
_COUNTED = ("cores_per_mind", "minds_per_hex", "hexes_per_tile", "tiles_per_aiu", "tiles_per_mind")
_PROBES, _ROUNDS = 14, 4
"""Values tried at once, and about how often."""
_CHEAP_CANDIDATES, _MOST_FLIP_CANDIDATES = 30_000, 20_000_000


class Trial(NamedTuple):
    name: str
    value: Any
    total_ns: float
    bottleneck: str
    fits: bool


class Flip(NamedTuple):
    name: str
    value: float
    bottleneck: str


def _limits(name: str) -> Number:
    return limits_of(settings_of(Setup)[name])


@lru_cache(maxsize=64)
def trials(subject: Subject) -> tuple[list[list[Trial]], list[Trial]]:
    """Each figure halved and doubled, the widest swing first; and each other assumption."""
    setup = subject.setup

    def scaled(name: str, factor: float) -> float:
        limits, value = _limits(name), setup.in_force(name) * factor
        return min(max(math.ceil(value) if limits.integral else value, limits.low), limits.high)

    figures = (*_SMOOTH, "sram_mib", "sxm_mib", *_COUNTED)
    names = [name for name in figures if 0 < setup.in_force(name) < math.inf]
    changes = [(name, scaled(name, by)) for name in names for by in (0.5, 2)]
    changes += [(name, value) for name, value in alternatives(setup.inputs()) if name in READINGS]
    changes += [(name, TRIAL_COST_NS) for name in FIXED_COSTS if not getattr(setup, name)]
    found = subject.each([{name: value} for name, value in changes])
    columns = (found.total_ns.tolist(), found.bottleneck.tolist(), found.fits.tolist())
    tried = [Trial(*change, *row) for change, *row in zip(changes, *columns, strict=True)]
    pairs = [tried[i : i + 2] for i in range(0, 2 * len(names), 2)]
    pairs.sort(key=lambda pair: -abs(math.log(pair[0].total_ns / pair[1].total_ns)))
    return pairs, tried[2 * len(names) :]


@lru_cache(maxsize=64)
def flips(subject: Subject) -> list[Flip] | None:
    """For each smooth figure, the nearest value that changes the bottleneck; nearest first.

    Values have three figures, and are checked as they are given. None where it is too much work.
    """
    setup = subject.setup
    ends = {name: (max(_limits(name).low, 1e-3), _limits(name).high) for name in _SMOOTH}
    names = [name for name in _SMOOTH for _direction in range(2)]
    weighed = len(subject.operations)
    if setup.auto_tiling:
        sides = {name: getattr(subject.operations, name) for name in ("m", "k", "n")}
        weighed *= candidates(setup.design(**sides)).per_point
        if weighed * len(names) * _PROBES * _ROUNDS > _MOST_FLIP_CANDIDATES:
            return None
    # An unlimited figure starts from the top of its range, and a cost of zero from the bottom.
    held = {name: setup.in_force(name) for name in _SMOOTH}
    now = np.array([np.clip(held[name], *ends[name]) for name in names])
    farthest, mine = np.array(list(ends.values())).ravel(), np.array(names)[:, None]

    def bottlenecks(rows: Values, values: Values) -> Values:
        """`values` has some for each of these rows of `names`."""
        limited = np.clip(values, *np.sort([now[rows], farthest[rows]], axis=0)[..., None])
        varied = {x: np.where(mine[rows] == x, limited, held[x]) for x in set(mine[rows].flat)}
        return subject.outcome(**varied).bottleneck

    def holds(rows: Values, values: Values) -> Values:
        return bottlenecks(rows, values) == subject.now.bottleneck

    scan = np.geomspace(now, farthest, _PROBES, axis=1)
    held_on_scan = holds(slice(None), scan)
    if not len(rows := np.flatnonzero(~held_on_scan.all(axis=1))):
        return []
    # While the arrays are small, more probes cost less than another round.
    probes = int(np.clip(_CHEAP_CANDIDATES // (weighed * len(rows)), _PROBES, 64))
    found = edge(partial(holds, rows), scan[rows], probes=probes, held=held_on_scan[rows])
    # Rounded away from today's value, even the bracket's near end may lie past the flip.
    brackets = zip(rows, found.inside, found.outside, strict=True)
    far = np.array([[*map((at_most, at_least)[row % 2], both)] for row, *both in brackets])
    verdicts, nearest = bottlenecks(rows, far), dict[str, Flip]()
    flipped = zip(*np.nonzero(verdicts != subject.now.bottleneck), strict=True)
    for at in sorted(flipped, key=lambda at: abs(math.log(far[at] / now[rows[at[0]]]))):
        name = names[rows[at[0]]]
        nearest.setdefault(name, Flip(name, float(far[at]), str(verdicts[at])))
    return list(nearest.values())
