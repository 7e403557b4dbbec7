"""Where a statement about a what-if stops being true: knees, flips, ties and budgets.

Time does not always rise with a size, so a scan comes first and only its bracket is refined.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from majestic.core.checks import Floats, Values

_CLOSE_RATIO = 1.001


class Edge(NamedTuple):
    inside: Floats
    """A value at which the statement holds; NaN if the scan has none."""
    outside: Floats
    """The neighbouring value at which it does not; NaN if it holds to the end of the scan."""


def edge(
    holds: Callable[[Values], Values],
    scan: ArrayLike,
    *,
    farthest: bool = False,
    whole: bool = False,
    probes: int = 16,
    held: Values = None,
) -> Edge:
    """The first edge along `scan`, or the `farthest`. Leading axes are separate searches.

    Args:
        holds: Says of an array of values whether the statement is true at each.
        scan: Positive values in order, up or down, close enough that no edge hides between two.
        whole: Refine to neighbouring whole numbers, instead of to one part in 1,000.
        held: `holds(scan)`, where the caller has it already.
    """
    values = np.asarray(scan, dtype=float)
    anywhere = values[..., 0]
    if held is None:
        held = holds(values)
    inside, outside = _bracket(values, held, farthest)
    while True:
        low, high = np.minimum(inside, outside), np.maximum(inside, outside)
        is_wide = high > (low + 1 if whole else low * _CLOSE_RATIO)
        if not is_wide.any():
            return Edge(inside, outside)
        start, stop = (np.where(is_wide, end, anywhere) for end in (inside, outside))
        if whole:
            values = np.linspace(start, stop, probes + 2, axis=-1).round()
        else:
            values = np.geomspace(start, stop, probes + 2, axis=-1)
        found = np.ones(values.shape, bool)
        found[..., 1:-1] = holds(values[..., 1:-1])
        found[..., -1] = False
        closer = _bracket(values, found, farthest)
        inside, outside = np.where(is_wide, closer, (inside, outside))


def _bracket(values: Floats, held: Values, farthest: bool) -> tuple[Floats, Floats]:
    held, count = np.broadcast_to(held, values.shape), values.shape[-1]
    if farthest:
        after = np.where(held.any(axis=-1), count - held[..., ::-1].argmax(axis=-1), 0)
    else:
        after = np.where(held.all(axis=-1), count, held.argmin(axis=-1))
    beyond = np.full((*values.shape[:-1], 1), np.nan)
    padded = np.concatenate([beyond, values, beyond], axis=-1)
    inside = np.take_along_axis(padded, after[..., None], axis=-1)
    outside = np.take_along_axis(padded, after[..., None] + 1, axis=-1)
    return inside[..., 0], outside[..., 0]


def last_count(
    holds: Callable[[Values], Values], scan: ArrayLike, *, farthest: bool, held: Values = None
) -> int:
    """For a single search over whole numbers: the last at which `holds` is true, or 0."""
    found = edge(holds, scan, farthest=farthest, whole=True, held=held)
    return int(np.nan_to_num(found.inside))
