"""How a GEMM is cut into tasks, and what one task holds, computes and moves."""

from functools import cache

import numpy as np

from majestic.core.checks import Floats
from majestic.core.dtypes import BYTES, TYPES
from majestic.server.equations._registry import Flags, equation, named, plain, whole
from majestic.server.inputs import EDGES, OP_KINDS
from majestic.server.rates import Positions, RateTable, by_type

C_WIDTH = 4
"""Bytes of one number of C, which accumulates in FP32."""

_WIDTHS = np.array([BYTES[dtype] for dtype in TYPES])
_KIND = {kind: position for position, kind in enumerate(OP_KINDS)}


# Types


@equation()
def a_width(type_a: Positions) -> Floats:
    """Bytes of one number of A."""
    return _WIDTHS[type_a]


@equation()
def b_width(type_b: Positions) -> Floats:
    return _WIDTHS[type_b]


@equation()
def a_moves(op_kind: Positions) -> Floats:
    """How often A moves. An attention's scores are used where they were made."""
    return np.asarray(1.0 - (op_kind == _KIND["values"]))


@equation()
def b_moves(op_kind: Positions, b_reused: Flags) -> Floats:
    """A state is read and written back."""
    return np.asarray((1.0 - b_reused) * (1.0 + (op_kind == _KIND["state"])))


@equation()
def c_moves(op_kind: Positions) -> Floats:
    return np.asarray(1.0 - (op_kind == _KIND["scores"]))


@equation()
def is_special(op_kind: Positions, b_reused: Flags) -> Flags:
    return np.asarray((op_kind != _KIND["gemm"]) | b_reused)


@equation(where="is_special", otherwise="a_width")
def a_moved_width(a_width: Floats, a_moves: Floats) -> Floats:
    """Bytes moved for each number of A."""
    return a_width * a_moves


@equation(where="is_special", otherwise="b_width")
def b_moved_width(b_width: Floats, b_moves: Floats) -> Floats:
    return b_width * b_moves


@equation(where="is_special", otherwise=C_WIDTH)
def c_moved_width(c_moves: Floats) -> Floats:
    return C_WIDTH * c_moves


@equation(named(TYPES))
def compute_type(type_a: Positions, type_b: Positions, rates: RateTable) -> Positions:
    """The operands' type, if it is one that has rates; else FP8 if either is FP8; else BF16."""
    return np.asarray(_compute_types(rates.types)[type_a, type_b])


@cache
def _compute_types(with_rates: tuple[str, ...]) -> Positions:
    """A row for each type of A, and a column for each of B."""

    def computed(a: str, b: str) -> str:
        if a == b and a in with_rates:
            return a
        return "FP8" if "FP8" in (a, b) else "BF16"

    return np.array([[TYPES.index(computed(a, b)) for b in TYPES] for a in TYPES])


# Tiles, slices and passes


@equation()
def is_split(split_k: Floats) -> Flags:
    return split_k > 1


@equation(whole, where="is_split", otherwise="k")
def span(k: Floats, split_k: Floats) -> Floats:
    """The K of one slice. The last slice costs as much as the others."""
    return np.ceil(k / split_k)


@equation(whole, where="is_split", otherwise=1)
def slices(k: Floats, span: Floats) -> Floats:
    """MINDs that share one output tile."""
    return np.ceil(k / span)


@equation()
def down(m: Floats, tile_m: Floats) -> Floats:
    """Tiles in a column of C."""
    return np.ceil(m / tile_m)


@equation()
def across(n: Floats, tile_n: Floats) -> Floats:
    """Tiles in a row of C."""
    return np.ceil(n / tile_n)


@equation(whole)
def tiles(count: Floats, m: Floats, n: Floats, tile_m: Floats, tile_n: Floats) -> Floats:
    """Output tiles."""
    return count * down(m, tile_m) * across(n, tile_n)


@equation(where="is_split", otherwise="tiles")
def tasks(tiles: Floats, slices: Floats) -> Floats:
    """A task is one slice of one tile: a MIND's work for one pass."""
    return tiles * slices


@equation(whole)
def slots(aius: Floats, minds_per_aiu: Floats) -> Floats:
    """MINDs available."""
    return aius * minds_per_aiu


@equation(whole)
def passes(tasks: Floats, slots: Floats) -> Floats:
    """Rounds of tasks, of which the last may be partial."""
    return np.ceil(tasks / slots)


@equation(whole)
def busy_minds(tasks: Floats, slots: Floats) -> Floats:
    """MINDs at work in the first pass."""
    return np.minimum(tasks, slots)


@equation(whole)
def last_pass_tiles(tasks: Floats, passes: Floats, slots: Floats) -> Floats:
    """Tasks in the last pass."""
    return tasks - (passes - 1) * slots


# SRAM


@equation()
def is_chunked(tile_k: Floats) -> Flags:
    return np.isfinite(tile_k)


@equation(where="is_chunked", otherwise="span")
def depth(tile_k: Floats, span: Floats) -> Floats:
    """The K that SRAM holds at a time."""
    return np.minimum(tile_k, span)


@equation(whole)
def tile_a_bytes(tile_m: Floats, a_width: Floats, depth: Floats) -> Floats:
    """SRAM for one tile's A, in whole bytes."""
    return np.ceil(tile_m * a_width * depth)


@equation(whole)
def tile_b_bytes(tile_n: Floats, b_width: Floats, depth: Floats) -> Floats:
    """SRAM for one tile's B, in whole bytes."""
    return np.ceil(tile_n * b_width * depth)


@equation(whole)
def tile_c_bytes(tile_m: Floats, tile_n: Floats) -> Floats:
    """SRAM for one tile's C."""
    return C_WIDTH * tile_m * tile_n


@equation()
def tile_sram_bytes(tile_a_bytes: Floats, tile_b_bytes: Floats, tile_c_bytes: Floats) -> Floats:
    return tile_a_bytes + tile_b_bytes + tile_c_bytes


@equation(whole)
def mind_bytes(tile_sram_bytes: Floats, tiles_per_mind: Floats) -> Floats:
    """SRAM that one MIND needs."""
    return tile_sram_bytes * tiles_per_mind


@equation(whole)
def hex_bytes(tile_sram_bytes: Floats, tiles_per_hex: Floats) -> Floats:
    """SRAM that one HEX needs."""
    return tile_sram_bytes * tiles_per_hex


@equation(plain)
def fits(hex_bytes: Floats, sram_bytes: Floats) -> Flags:
    """Whether the tiles fit in SRAM."""
    return hex_bytes <= sram_bytes


@equation()
def operand_room_bytes(sram_bytes: Floats, tiles_per_hex: Floats, tile_c_bytes: Floats) -> Floats:
    """What a tile's share of SRAM leaves for its A and B."""
    return np.floor(sram_bytes / tiles_per_hex) - tile_c_bytes


@equation(whole)
def largest_k(
    operand_room_bytes: Floats, tile_m: Floats, tile_n: Floats, a_width: Floats, b_width: Floats
) -> Floats:
    """The greatest depth that fits with this tile; may be 0."""
    most = np.floor(operand_room_bytes / (tile_m * a_width + tile_n * b_width))
    rounded_bytes = tile_a_bytes(tile_m, a_width, most) + tile_b_bytes(tile_n, b_width, most)
    return np.asarray(np.maximum(most - (rounded_bytes > operand_room_bytes), 0))


# One task


@equation()
def is_clipped(edge: Positions) -> Flags:
    return np.asarray(edge == EDGES.index("clip"))


@equation(where="is_clipped", otherwise="tile_m")
def rows(tile_m: Floats, m: Floats) -> Floats:
    """The rows of a tile that cost time: all of them, unless edges are clipped."""
    return np.minimum(tile_m, m)


@equation(where="is_clipped", otherwise="tile_n")
def cols(tile_n: Floats, n: Floats) -> Floats:
    return np.minimum(tile_n, n)


@equation()
def chunk_rate(depth: Floats, rates: RateTable, compute_type: Positions) -> Floats:
    """The MACs/cycle at this depth: linear between the table's rows, and level beyond them."""
    return by_type(rates, compute_type, lambda k, rate: np.interp(depth, k, rate))


@equation()
def chunk_cycles(depth: Floats, chunk_rate: Floats) -> Floats:
    return depth / chunk_rate


@equation()
def chunks(span: Floats, depth: Floats) -> Floats:
    """The number of full chunks of K in a span."""
    return np.floor(span / depth)


@equation()
def rest(span: Floats, depth: Floats, chunks: Floats) -> Floats:
    """The K that is left after the full chunks."""
    return span - chunks * depth


@equation()
def rest_rate(rest: Floats, rates: RateTable, compute_type: Positions) -> Floats:
    return chunk_rate(rest, rates, compute_type)


@equation(where="is_chunked", otherwise="chunk_cycles")
def span_cycles(chunks: Floats, chunk_cycles: Floats, rest: Floats, rest_rate: Floats) -> Floats:
    """The table's cycles for one number of C: the span's full chunks, then its remainder."""
    return chunks * chunk_cycles + rest / rest_rate


@equation(plain)
def pass_compute_ns(
    rows: Floats,
    cols: Floats,
    span_cycles: Floats,
    clock_ghz: Floats,
    rate_factor: Floats,
    unmasked_share: Floats,
) -> Floats:
    """Compute time of one task, and so of a pass."""
    return rows * cols / (clock_ghz * rate_factor / unmasked_share) * span_cycles


@equation()
def c_bytes(rows: Floats, cols: Floats) -> Floats:
    """The size of the sums that one task makes."""
    return C_WIDTH * rows * cols


@equation()
def task_c_bytes(rows: Floats, cols: Floats, c_moved_width: Floats) -> Floats:
    """What one task writes."""
    return c_moved_width * rows * cols


@equation(plain)
def tile_bytes(
    rows: Floats,
    cols: Floats,
    span: Floats,
    a_moved_width: Floats,
    b_moved_width: Floats,
    task_c_bytes: Floats,
) -> Floats:
    """What one task moves over its link when nothing is shared: A and B in, C out."""
    return (rows * a_moved_width + cols * b_moved_width) * span + task_c_bytes
