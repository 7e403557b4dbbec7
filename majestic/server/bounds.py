"""A time that no tile can beat with a given split of K, so that a search can skip most splits."""

import numpy as np

from majestic.core.checks import Floats
from majestic.server.design import Design
from majestic.server.equations import TERMS
from majestic.server.equations.schedule import C_WIDTH
from majestic.server.rates import by_type


def least_ns(smallest: Design) -> Floats:
    """For a design that has the smallest tile, and the split in question.

    It rests on the *area* of C that the busiest MIND makes: its passes × a tile's rows × columns.
    Compute, C's traffic and the reduction all grow with that area, and a larger tile never makes
    less of it. Only A and B get cheaper, and by no more than the largest tile's side.
    """
    d = smallest
    tile_area = d.rows * d.cols
    all_area = np.where(d.is_clipped, d.count * d.m * d.n * d.slices, d.tasks * tile_area)
    area = np.where(d.is_clipped, np.maximum(all_area / d.slots, tile_area), d.passes * tile_area)
    link_area = np.maximum(area, all_area / d.slots * d.full_link_tasks)

    depth = np.minimum(d.span, d.largest_k)
    best_rate = by_type(
        d.rates, d.compute_type, lambda k, rate: np.interp(depth, k, np.maximum.accumulate(rate))
    )
    compute_ns = area * d.span * d.unmasked_share / (best_rate * d.rate_factor * d.clock_ghz)

    # For its area, a tile moves least of A and B when it moves as much of one as of the other.
    fed_area = np.where(d.multicast, area, link_area)
    largest_area = np.maximum(d.sram_bytes / (d.tiles_per_hex * C_WIDTH), tile_area)
    widths = d.a_moved_width * d.b_moved_width
    balanced_bytes = 2 * fed_area * np.sqrt(widths / np.minimum(fed_area, largest_area))
    one_task_bytes = d.rows * d.a_moved_width + d.cols * d.b_moved_width
    link_bytes = np.maximum(balanced_bytes, one_task_bytes) * d.span + link_area * d.c_moved_width

    # A term that is not bounded here counts as nothing, which is safe.
    terms = {term.attribute: np.zeros(()) for term in TERMS.values()}
    terms["compute_ns"] = compute_ns
    terms["transfer_ns"] = np.maximum(link_bytes / d.task_gbps, d.memory_ns)
    terms["reduce_ns"] = d.given(link_tasks=link_area / tile_area).reduce_ns
    terms["overhead_ns"] = d.given(passes=np.maximum(area / largest_area, 1)).overhead_ns
    return np.asarray(d.given(**terms).total_ns)
