"""The best tiling: exact over the whole space, without visiting all of it.

Two facts shrink the search. A tile larger than the padded matrix never beats the one that just
covers it. And `tile_k` changes the time only through the cycles per output element, which no tile
side affects, so each tile needs just the cheapest chunk among those that fit beside it.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from majestic._checks import Floats, InputError, Values
from majestic._units import size
from majestic.server.design import Design, checked_design, checked_hardware
from majestic.server.hardware import Hardware
from majestic.server.model import C_BYTES, Model, cycles_per_output
from majestic.server.result import Estimate
from majestic.server.timing import evaluate

K_STEP = 64
MAX_TILE_SHAPES = 1_000_000

TIE = 1 + 1e-12
"""Times this close differ by rounding alone."""

_BLOCK_CELLS = 100_000


def best_tiling(
    m: ArrayLike,
    k: ArrayLike,
    n: ArrayLike,
    *,
    type_a: ArrayLike = "BF16",
    type_b: ArrayLike = "BF16",
    aius: ArrayLike | None = None,
    count: ArrayLike = 1,
    overlap: ArrayLike = False,
    edge: ArrayLike = "pad",
    bandwidth_scope: ArrayLike = "mind",
    memory_gbps: ArrayLike | None = None,
    hardware: Hardware | None = None,
) -> Estimate:
    """The fastest tiling that fits in SRAM; among equals, the one that needs the least of it.

    Tile sides run over multiples of 128, and `tile_k` over all of K and the multiples of 64 below
    it. The arguments are those of `estimate`, and broadcast alike.

    Raises:
        InputError: on bad input, or where nothing fits, saying how much SRAM would do.
    """
    inputs = locals()
    step = checked_hardware(hardware).tile_step
    design = checked_design(tile_m=step, tile_n=step, tile_k=K_STEP, **inputs)
    require_room(design)
    return search(design)


def smallest(design: Design) -> Design:
    step = np.asarray(design.hardware.tile_step, dtype=np.float64)
    return replace(design, tile_m=step, tile_n=step, tile_k=np.array(float(K_STEP)))


def require_room(design: Design) -> None:
    model = Model(smallest(design))
    if np.all(model.fits):
        return
    overflows = np.broadcast_to(~model.fits, design.shape)

    def first(values: Values) -> float:
        return float(np.broadcast_to(values, design.shape)[overflows].flat[0])

    hardware = design.hardware
    held, side = first(hardware.tiles_per_hex), first(hardware.tile_step)
    buffers = {name: held * first(b) for name, b in zip("ABC", model.tile_buffers, strict=True)}
    largest = max(buffers, key=lambda name: buffers[name])
    raise InputError(
        f"No tiling fits in sram_mib = {first(hardware.sram_mib):g}. The smallest, "
        f"{side:g}×{side:g} with K in chunks of {first(model.depth):g}, needs "
        f"{size(first(model.hex_bytes))} of SRAM per HEX; its largest buffer is {largest}, "
        f"at {size(buffers[largest])}"
    )


def search(design: Design) -> Estimate:
    """Ignores the design's own tiling. A point where nothing fits gets the smallest tiling."""
    design = smallest(design)
    shape, points = design.shape, math.prod(design.shape)
    if not points:
        return evaluate(design)
    steps_m, steps_n = tile_steps(design)
    chunks = int(np.max(np.ceil(np.minimum(design.k, Model(design).largest_k) / K_STEP)))
    depths = K_STEP * np.arange(1.0, max(chunks, 1) + 1)

    column = design.reshaped(lambda values: np.broadcast_to(values, shape).reshape(-1, 1))
    tilings = np.empty((3, points))
    block = max(1, _BLOCK_CELLS // (len(steps_m) + len(depths)))
    for start in range(0, points, block):
        rows = slice(start, min(start + block, points))
        part = column.reshaped(lambda values: values[rows])  # noqa: B023
        tilings[:, rows] = _best_of_block(part, rows.stop - start, steps_m, steps_n, depths)
    tile_m, tile_n, tile_k = (found.reshape(shape) for found in tilings)
    return evaluate(replace(design, tile_m=tile_m, tile_n=tile_n, tile_k=tile_k))


def tile_steps(design: Design) -> tuple[Floats, Floats]:
    """Tile sides, in steps, whose C fits and which are no larger than the padded matrix."""
    hardware, step = design.hardware, design.hardware.tile_step
    area = max(1, int(np.max(hardware.sram_bytes / (hardware.tiles_per_hex * C_BYTES * step**2))))
    most_m, most_n = (int(np.max(np.ceil(side / step))) for side in (design.m, design.n))
    heights = np.arange(1, min(most_m, area) + 1)
    widths = np.minimum(area // heights, most_n)
    if widths.sum() > MAX_TILE_SHAPES:
        raise InputError(
            f"sram_mib and tile_step allow {widths.sum():,} tile shapes, past the search's limit "
            f"of {MAX_TILE_SHAPES:,}. Lower sram_mib or raise tile_step"
        )
    return np.repeat(heights, widths).astype(np.float64), counting_to(widths)


def counting_to(lengths: Values) -> Floats:
    """1..length for each length, end to end."""
    starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    return np.asarray(np.arange(1.0, len(starts) + 1) - starts)


def fitting_chunks(model: Model) -> Values:
    """How many choices of `tile_k`, counted from the shallowest, fit beside each tile."""
    k, room = model.d.k, model.largest_k
    return np.where(room >= k, np.ceil(k / K_STEP), room // K_STEP).astype(np.intp)


def _best_of_block(
    design: Design, points: int, steps_m: Floats, steps_n: Floats, depths: Floats
) -> tuple[Floats, Floats, Floats]:
    """Axis 0 is the design point; axis 1 is the tile, or the chunk depth."""
    step = design.hardware.tile_step
    model = Model(replace(design, tile_m=steps_m * step, tile_n=steps_n * step))
    by_tile, by_depth = (points, len(steps_m)), (points, len(depths))
    depth = np.broadcast_to(np.minimum(depths, design.k), by_depth)
    cheapest = np.minimum.accumulate(cycles_per_output(design, depth), axis=1)
    point, transfer_ns = np.arange(points)[:, None], model.transfer_ns

    def total_ns(last_chunk: Values) -> Values:
        compute_ns = model.passes * model.tile_ns_at(cheapest[point, last_chunk])
        return model.combined(compute_ns, transfer_ns)

    fitting = np.broadcast_to(fitting_chunks(model), by_tile)
    high = np.maximum(fitting - 1, 0)
    times_ns = np.where(fitting > 0, total_ns(high), np.inf)
    good_ns = times_ns.min(axis=1, keepdims=True) * TIE

    # Bisect for each tile's shallowest chunk that still reaches the best time.
    low = np.zeros_like(high)
    for _ in range(int(high.max()).bit_length()):
        middle = (low + high) // 2
        good = total_ns(middle) <= good_ns
        low, high = np.where(good, low, np.minimum(middle + 1, high)), np.where(good, middle, high)

    tied = Model(replace(model.d, tile_k=depth[point, high]))
    winner = np.where(times_ns <= good_ns, tied.hex_bytes, np.inf).argmin(axis=1)
    tile_m, tile_n, tile_k = (
        np.broadcast_to(values, by_tile)[point[:, 0], winner]
        for values in (tied.d.tile_m, tied.d.tile_n, tied.d.tile_k)
    )
    return tile_m, tile_n, tile_k
