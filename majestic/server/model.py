"""The server's formulas, each written once and computed only when something asks for it.

Every quantity keeps the smallest shape that its inputs allow, so a grid pays per point only for
the terms that vary along both axes. A GB/s is one byte per nanosecond; a GHz, one cycle.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from majestic._checks import Values
from majestic.server.design import EDGES, Design
from majestic.server.hardware import rate_factor
from majestic.server.rates import TYPES, curve, rate_at

C_BYTES = 4
"""C accumulates in FP32."""


def pick(condition: NDArray[np.bool_], yes: Callable[[], Any], no: Callable[[], Any]) -> Values:
    """`np.where` that skips a branch which no design point takes."""
    if not condition.any():
        return no()
    return yes() if condition.all() else np.where(condition, yes(), no())


def by_compute_type(d: Design, of_type: Callable[[str], Any]) -> Values:
    bf16, fp8 = TYPES
    return pick(d.compute_type == TYPES.index(fp8), lambda: of_type(fp8), lambda: of_type(bf16))


def rate(d: Design, k: Values) -> Values:
    """MACs per cycle of one MIND on a chunk of this depth."""
    table_rate = by_compute_type(d, lambda dtype: rate_at(d.hardware.rates, dtype, k))
    factor = rate_factor(d.hardware)
    return table_rate if np.all(factor == 1) else table_rate * factor


def cycles_per_output(d: Design, depth: Values) -> Values:
    """Cycles for one element of C: the full chunks of K, then the remainder."""
    whole_k = np.floor(d.k / depth) * depth
    remainder = d.k - whole_k
    return whole_k / rate(d, depth) + remainder / rate(d, remainder)


def buffer_bytes(
    tile_m: Values, tile_n: Values, depth: Values, a_bytes: Values, b_bytes: Values
) -> tuple[Values, Values, Values]:
    """The A, B and C of one tile."""
    return tile_m * a_bytes * depth, tile_n * b_bytes * depth, C_BYTES * tile_m * tile_n


@dataclass(frozen=True)
class Model:
    d: Design

    # Tiles and passes

    @cached_property
    def tiles(self) -> Values:
        d = self.d
        return d.count * np.ceil(d.m / d.tile_m) * np.ceil(d.n / d.tile_n)

    @cached_property
    def slots(self) -> Values:
        return self.d.aius * self.d.hardware.minds_per_aiu

    @cached_property
    def passes(self) -> Values:
        return np.ceil(self.tiles / self.slots)

    @cached_property
    def last_pass_tiles(self) -> Values:
        return self.tiles - (self.passes - 1) * self.slots

    @cached_property
    def rows(self) -> Values:
        return self._paid_for(self.d.tile_m, self.d.m)

    @cached_property
    def cols(self) -> Values:
        return self._paid_for(self.d.tile_n, self.d.n)

    def _paid_for(self, side: Values, dimension: Values) -> Values:
        clip = self.d.edge == EDGES.index("clip")
        return pick(clip, lambda: np.minimum(side, dimension), lambda: side)

    @cached_property
    def depth(self) -> Values:
        return np.minimum(self.d.tile_k, self.d.k)

    # SRAM

    @cached_property
    def tile_buffers(self) -> tuple[Values, Values, Values]:
        d = self.d
        return buffer_bytes(d.tile_m, d.tile_n, self.depth, d.a_bytes, d.b_bytes)

    @cached_property
    def tile_sram_bytes(self) -> Values:
        return sum(self.tile_buffers)

    @cached_property
    def mind_bytes(self) -> Values:
        return self.tile_sram_bytes * self.d.hardware.tiles_per_mind

    @cached_property
    def hex_bytes(self) -> Values:
        return self.tile_sram_bytes * self.d.hardware.tiles_per_hex

    @cached_property
    def fits(self) -> Values:
        return self.hex_bytes <= self.d.hardware.sram_bytes

    @cached_property
    def largest_k(self) -> Values:
        d = self.d
        a, b, c = buffer_bytes(d.tile_m, d.tile_n, 1, d.a_bytes, d.b_bytes)
        held = d.hardware.tiles_per_hex
        return np.maximum((np.floor(d.hardware.sram_bytes) - held * c) // (held * (a + b)), 0)

    # Time

    def tile_ns_at(self, cycles: Values) -> Values:
        return self.rows * self.cols / self.d.hardware.clock_ghz * cycles

    @cached_property
    def tile_ns(self) -> Values:
        d = self.d
        chunked = np.isfinite(d.tile_k)
        return self.tile_ns_at(
            pick(chunked, lambda: cycles_per_output(d, self.depth), lambda: d.k / rate(d, d.k))
        )

    @cached_property
    def tile_bytes(self) -> Values:
        """What one tile moves over its link."""
        d = self.d
        a, b, c = buffer_bytes(self.rows, self.cols, 1, d.a_bytes, d.b_bytes)
        return (a + b) * d.k + c

    @cached_property
    def ideal_bytes(self) -> Values:
        """Each number of A, B and C moved once."""
        d = self.d
        return d.count * sum(buffer_bytes(d.m, d.n, d.k, d.a_bytes, d.b_bytes))

    @cached_property
    def tile_transfer_ns(self) -> Values:
        return self.tile_bytes / self.d.hardware.bandwidth_gbps

    def turns(self, tiles_in_pass: Values) -> Values:
        """Tiles that queue on the busiest link: fill-first placement loads the first one most."""
        return np.minimum(tiles_in_pass, self.d.minds_per_link)

    @cached_property
    def link_turns(self) -> Values:
        return pick(
            self.d.minds_per_link == 1,
            lambda: self.passes,
            lambda: (self.passes - 1) * self.turns(self.slots) + self.turns(self.last_pass_tiles),
        )

    @cached_property
    def memory_ns(self) -> Values:
        return self.ideal_bytes / (self.d.memory_gbps * self.d.aius)

    # The next three span the whole grid. Left uncached, numpy reuses their memory for the total.

    @property
    def link_ns(self) -> Values:
        return self.link_turns * self.tile_transfer_ns

    @property
    def compute_ns(self) -> Values:
        return self.passes * self.tile_ns

    @property
    def transfer_ns(self) -> Values:
        limited = np.isfinite(self.d.memory_gbps)
        return pick(limited, lambda: np.maximum(self.link_ns, self.memory_ns), lambda: self.link_ns)

    def combined(self, compute_ns: Values, transfer_ns: Values) -> Values:
        return pick(
            self.d.overlap,
            lambda: np.maximum(compute_ns, transfer_ns),
            lambda: compute_ns + transfer_ns,
        )

    @cached_property
    def total_ns(self) -> Values:
        if not self.d.overlap.any():
            return self.compute_ns + self.transfer_ns
        return self.combined(self.compute_ns, self.transfer_ns)

    @cached_property
    def serial_ns(self) -> Values:
        memory_ns = self.ideal_bytes / self.d.memory_gbps
        transfer_ns = np.maximum(self.tiles * self.tile_transfer_ns, memory_ns)
        return self.combined(self.tiles * self.tile_ns, transfer_ns)

    def pass_transfer_ns(self, tiles_in_pass: Values) -> Values:
        """A pass's part of the transfer time; a backing-memory limit stretches all parts alike."""
        return self.transfer_ns * (self.turns(tiles_in_pass) / self.link_turns)

    # Against the peak

    @cached_property
    def flops(self) -> Values:
        d = self.d
        return 2 * d.count * d.m * d.k * d.n

    @cached_property
    def peak_rate(self) -> Values:
        """The table's highest MACs per cycle."""
        table = self.d.hardware.rates
        highest = by_compute_type(self.d, lambda dtype: curve(table, dtype)[1].max())
        return highest * rate_factor(self.d.hardware)

    @cached_property
    def effective_rate(self) -> Values:
        """MACs per cycle of one MIND over all its chunks of K."""
        return self.d.k / cycles_per_output(self.d, self.depth)

    @cached_property
    def peak_tflops(self) -> Values:
        return 2 * self.slots * self.peak_rate * self.d.hardware.clock_ghz / 1e3

    @cached_property
    def tflops(self) -> Values:
        return self.flops / self.total_ns / 1e3

    @cached_property
    def links_gbps(self) -> Values:
        """All the links that serve the chosen AIUs."""
        return self.slots / self.turns(self.slots) * self.d.hardware.bandwidth_gbps

    @cached_property
    def rate_clamped(self) -> Values:
        d = self.d
        remainder = d.k % self.depth
        shortest = np.where(remainder > 0, remainder, self.depth)

        def outside(dtype: str) -> Values:
            k, _ = curve(d.hardware.rates, dtype)
            return (shortest < k[0]) | (self.depth > k[-1])

        return by_compute_type(d, outside)
