"""Where a GEMM stands under a roof, and the batch sizes at which it is past the ridge."""

from typing import NamedTuple

import numpy as np

from majestic.core.checks import MAX_DIMENSION, Values
from majestic.core.search import last_count
from majestic.kit.charts.roofline import memory_ridge
from majestic.server.result import design_of
from majestic.server.setup import Setup

_BATCHES = np.unique(np.geomspace(1, MAX_DIMENSION, 256).round())


class ByteCount(NamedTuple):
    """One way to count a GEMM's bytes, with the ridge of the roof that they cross."""

    label: str
    carrier: str
    """What carries them: memory or links."""
    intensity: float
    ridge: float


def traffic(setup: Setup) -> dict[str, ByteCount]:
    """By the values of the setting `intensity`. Memory is left out where it costs no time."""
    r, design = setup.result, design_of(setup.result)
    found = {}
    if design.memory_ns:
        intensity = float(design.unmasked_flops / design.memory_bytes)
        found["memory"] = ByteCount("from memory", "memory", intensity, memory_ridge(setup, r))
    found["links"] = ByteCount("over links", "links", r.tiled_intensity, r.ridge)
    found["ideal"] = ByteCount("with each number moved once", "links", r.ideal_intensity, r.ridge)
    return found


def compute_bound_batches(setup: Setup) -> range:
    """The M for which compute sets the floor, whatever the tiling.

    They may end, since A and C go through memory too once they outgrow the chip.
    """
    design = design_of(setup.result)

    def is_compute_bound(m: Values) -> Values:
        at_m = design.given(m=m)
        return at_m.peak_ns >= at_m.memory_ns

    scan = np.union1d(_BATCHES, [setup.m])
    held = is_compute_bound(scan)
    if not held.any():
        return range(0)
    before = last_count(lambda m: ~is_compute_bound(m), scan, farthest=False, held=~held)
    return range(before + 1, last_count(is_compute_bound, scan, farthest=True, held=held) + 1)
