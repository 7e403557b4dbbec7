"""Exact search in a few vectorised rounds."""

from collections.abc import Callable

import numpy as np

from majestic._checks import Values


def largest_where(holds: Callable[[Values], Values], high: int, probes: int = 64) -> int:
    """The largest of 1..high for which `holds`, or 0. It must hold up to a point and not beyond."""
    good, bad = 0, high + 1
    while bad - good > 1:
        tried = np.unique(np.linspace(good + 1, bad - 1, probes).round().astype(np.int64))
        held = np.asarray(holds(tried), dtype=bool)
        failures = tried[~held]
        bad = int(failures[0]) if failures.size else bad
        good = int(tried[held & (tried < bad)].max(initial=good))
    return good
