"""Good tilings for thousands of GEMMs at once, from a short list instead of a full search."""

import numpy as np

from majestic.core.checks import Floats
from majestic.server.design import Design
from majestic.server.equations.schedule import C_WIDTH
from majestic.server.inputs import MAX_SPLIT
from majestic.server.search import K_STEP
from majestic.serving._distinct import distinct

_TRIED = np.array(
    [
        (0.11, 0.11, 5),
        (0.11, 0.42, 1),
        (0.21, 0.11, 1),
        (0.21, 0.21, 0),
        (0.21, 0.21, 3),
        (0.21, 0.62, 3),
        (0.21, 1.65, 1),
        (0.42, 0.42, 1),
        (0.42, 0.42, 5),
        (0.42, 0.62, 1),
        (0.42, 0.82, 1),
        (0.42, 0.82, 5),
        (0.42, 1.65, 2),
        (0.62, 0.42, 3),
        (0.62, 0.62, 1),
        (0.62, 1.25, 2),
        (0.82, 0.62, 1),
        (0.82, 0.82, 5),
        (1.65, 0.11, 1),
        (1.65, 0.42, 5),
    ]
)
"""A tile's height and width, as shares of the side at which its C alone would fill SRAM; and the
passes for which a split of K should about fill the MINDs. These were most often the best."""


def quick_tilings(design: Design) -> dict[str, Floats]:
    """The last axis of the design is the rows. Rows of the same sizes get the same tiling."""
    shape = design.shape
    rows = np.arange(shape[-1])
    positions, which = distinct(rows, design.aius, design.m, design.k, design.n, design.count)
    index = np.unravel_index(positions, shape)

    def of_distinct(values: Floats) -> Floats:
        return values.reshape(()) if values.size == 1 else np.broadcast_to(values, shape)[index]

    tried = _candidates(design.reshaped(of_distinct))
    total_ns = np.broadcast_to(np.where(tried.fits, tried.total_ns, np.inf), tried.shape)
    chosen = total_ns.argmin(axis=0), np.arange(len(positions))
    return {
        name: np.broadcast_to(getattr(tried, name), total_ns.shape)[chosen][which]
        for name in ("tile_m", "tile_n", "tile_k", "split_k")
    }


def _candidates(design: Design) -> Design:
    """Axis 0 is the tiling, and axis 1 the GEMM."""
    full_side = np.sqrt(design.sram_bytes / (design.tiles_per_hex * C_WIDTH))
    heights, widths, passes = _TRIED.T[..., None]
    design = design.given(
        tile_m=_even_side(design.m, heights * full_side, design.tile_step),
        tile_n=_even_side(design.n, widths * full_side, design.tile_step),
    )
    if design.allow_split.all():
        filling = np.floor(passes * design.slots / design.tiles)
        most = np.minimum(design.k // K_STEP, np.minimum(design.slots, MAX_SPLIT))
        design = design.given(split_k=np.maximum(np.minimum(filling, most), 1))
    deepest = np.maximum(np.floor(design.largest_k / K_STEP), 1) * K_STEP
    return design.given(tile_k=np.where(design.span <= design.largest_k, design.span, deepest))


def _even_side(length: Floats, most: Floats, step: Floats) -> Floats:
    """The least multiple of `step` that cuts the length into as few parts as `most` does."""
    parts = np.ceil(length / (np.maximum(np.floor(most / step), 1) * step))
    return np.ceil(length / parts / step) * step
