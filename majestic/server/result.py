"""What an estimate tells its caller. The formulas themselves are in `model.py`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from majestic._checks import Values, exact_product, spread
from majestic.server.design import EDGES
from majestic.server.hardware import RANGES, SCOPES, Hardware, numbers_of
from majestic.server.model import Model
from majestic.server.rates import TYPES, RateTable

ATTRIBUTES: dict[str, str] = {}
"""Every per-point attribute of an Estimate, in column order, with its meaning."""


class _Attribute:
    """Computed on first use, and given the result's full shape."""

    def __init__(self, formula: Callable[[Model], Any], meaning: str) -> None:
        self._formula = formula
        self.__doc__ = meaning

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        ATTRIBUTES[name] = str(self.__doc__)

    def __get__(self, result: "Estimate | None", owner: type) -> Values:
        if result is None:
            return self
        value = vars(result)[self._name] = spread(self._formula(result._model), result.shape)
        return value


def _whole(formula: Callable[[Model], Any], meaning: str) -> _Attribute:
    return _Attribute(lambda x: _integers(formula(x)), meaning)


def _integers(values: Values) -> Values:
    values = np.asarray(values)
    if values.max(initial=0) < 2**63:
        return values.astype(np.int64)
    return np.asarray(np.frompyfunc(int, 1, 1)(values), dtype=object)


def _named(names: Sequence[str], formula: Callable[[Model], Any], meaning: str) -> _Attribute:
    return _Attribute(lambda x: np.array(names)[formula(x)], meaning)


def _share(formula: Callable[[Model], Any], meaning: str) -> _Attribute:
    # Rounding must not lift a whole share past one.
    return _Attribute(lambda x: np.minimum(formula(x), 1.0), meaning)


def _limit(values: Values) -> Values:
    return (
        values
        if np.isfinite(values).all()
        else np.where(np.isfinite(values), values, np.array(None))
    )


def _first_transfer_ns(x: Model) -> Values:
    return x.pass_transfer_ns(np.minimum(x.tiles, x.slots))


def _bottleneck(x: Model) -> Values:
    return np.where(x.compute_ns >= x.transfer_ns, 0, np.where(x.memory_ns > x.link_ns, 2, 1))


class Estimate:
    """One design point or an array of them. Attributes are Python scalars or read-only arrays."""

    m = _whole(lambda x: x.d.m, "Rows of A")
    k = _whole(lambda x: x.d.k, "Inner dimension")
    n = _whole(lambda x: x.d.n, "Columns of B")
    tile_m = _whole(lambda x: x.d.tile_m, "Rows of an output tile")
    tile_n = _whole(lambda x: x.d.tile_n, "Columns of an output tile")
    tile_k = _whole(lambda x: x.depth, "Depth of K held in SRAM; equals k when K is not chunked")
    type_a = _named(TYPES, lambda x: x.d.type_a, "Type of A")
    type_b = _named(TYPES, lambda x: x.d.type_b, "Type of B")
    aius = _whole(lambda x: x.d.aius, "AIUs in use")
    count = _whole(lambda x: x.d.count, "GEMMs that share passes")
    overlap = _Attribute(lambda x: x.d.overlap, "Whether transfer hides behind compute")
    edge = _named(EDGES, lambda x: x.d.edge, "What a partly filled tile costs")
    bandwidth_scope = _named(SCOPES, lambda x: x.d.bandwidth_scope, "Who shares one link")
    memory_gbps = _Attribute(lambda x: _limit(x.d.memory_gbps), "Backing memory per AIU, or None")

    total_ns = _Attribute(lambda x: x.total_ns, "The time")
    compute_ns = _Attribute(lambda x: x.compute_ns, "Compute time of all passes")
    transfer_ns = _Attribute(lambda x: x.transfer_ns, "Transfer time of all passes")
    overlapped_ns = _Attribute(
        lambda x: np.maximum(x.compute_ns, x.transfer_ns), "The time with full overlap"
    )
    unoverlapped_ns = _Attribute(lambda x: x.compute_ns + x.transfer_ns, "The time with no overlap")
    bottleneck = _named(
        ("compute", "transfer", "memory"), _bottleneck, "compute, transfer (links) or memory"
    )
    tiles = _whole(lambda x: x.tiles, "Output tiles")
    slots = _whole(lambda x: x.slots, "MINDs available, each computing one tile per pass")
    passes = _whole(lambda x: x.passes, "Rounds of tiles")
    last_pass_tiles = _whole(lambda x: x.last_pass_tiles, "Tiles in the last pass")
    pass_compute_ns = _Attribute(lambda x: x.tile_ns, "Compute time of a pass")
    pass_transfer_ns = _Attribute(_first_transfer_ns, "Transfer time of the first pass")
    pass_total_ns = _Attribute(
        lambda x: x.combined(x.tile_ns, _first_transfer_ns(x)), "Time of the first pass"
    )
    last_pass_transfer_ns = _Attribute(
        lambda x: x.pass_transfer_ns(x.last_pass_tiles), "Transfer time of the last pass"
    )
    serial_ns = _Attribute(lambda x: x.serial_ns, "The same tiles on one MIND")
    speedup = _Attribute(lambda x: x.serial_ns / x.total_ns, "serial_ns / total_ns")

    macs = _Attribute(
        lambda x: exact_product(x.d.count, x.d.m, x.d.k, x.d.n), "count·m·k·n, exact at any size"
    )
    flops = _Attribute(lambda x: x.flops, "Two per MAC")
    compute_type = _named(TYPES, lambda x: x.d.compute_type, "FP8 if either operand is")
    macs_per_cycle = _Attribute(lambda x: x.effective_rate, "One MIND's rate over its chunks of K")
    rate_clamped = _Attribute(lambda x: x.rate_clamped, "A chunk of K lies outside the rate table")
    tflops = _Attribute(lambda x: x.tflops, "Useful TFLOP/s achieved")
    peak_tflops = _Attribute(lambda x: x.peak_tflops, "Every slot at the table's highest rate")
    utilization = _share(
        lambda x: x.tflops / x.peak_tflops, "tflops / peak_tflops: the product of the next four"
    )
    occupancy = _share(lambda x: x.tiles / (x.passes * x.slots), "Slots that hold a tile")
    tile_fill = _share(
        lambda x: x.d.count * x.d.m * x.d.n / (x.tiles * x.rows * x.cols),
        "Computed outputs that are not padding",
    )
    rate_efficiency = _share(lambda x: x.effective_rate / x.peak_rate, "This K's rate over the top")
    busy_share = _share(lambda x: x.compute_ns / x.total_ns, "Time spent computing")

    tile_bytes = _Attribute(lambda x: x.tile_bytes, "What one tile moves over its link")
    ideal_intensity = _Attribute(
        lambda x: x.flops / x.ideal_bytes, "FLOP per byte with each number moved once, C in FP32"
    )
    tiled_intensity = _Attribute(
        lambda x: x.flops / (x.tiles * x.tile_bytes), "Useful FLOP per byte that the tiles move"
    )
    links_gbps = _Attribute(lambda x: x.links_gbps, "All links that serve the AIUs in use")
    ridge = _Attribute(lambda x: 1e3 * x.peak_tflops / x.links_gbps, "FLOP per byte at the ridge")

    tile_a_bytes = _whole(lambda x: x.tile_buffers[0], "SRAM for one tile's A")
    tile_b_bytes = _whole(lambda x: x.tile_buffers[1], "SRAM for one tile's B")
    tile_c_bytes = _whole(lambda x: x.tile_buffers[2], "SRAM for one tile's C")
    mind_bytes = _whole(lambda x: x.mind_bytes, "SRAM that one MIND needs")
    hex_bytes = _whole(lambda x: x.hex_bytes, "SRAM that one HEX needs")
    largest_k = _whole(lambda x: x.largest_k, "The deepest K that fits with this tile; may be 0")
    fits = _Attribute(lambda x: x.fits, "Whether it can run: hex_bytes is within the SRAM")

    def __init__(self, model: Model) -> None:
        """Private: call `estimate` or `best_tiling`."""
        self._model = model

    @property
    def shape(self) -> tuple[int, ...]:
        return self._model.d.shape

    @property
    def hardware(self) -> Hardware:
        return self._model.d.hardware

    @property
    def rate_table(self) -> str:
        """Which MACs/cycle table the compute times rest on."""
        return table_label(self.hardware.rates)

    def to_frame(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """One row per design point: `columns`, or every attribute and swept hardware figure."""
        figures = numbers_of(self.hardware)
        if columns is None:
            swept = [name for name, value in figures.items() if np.ndim(value)]
            columns = [*swept, *ATTRIBUTES, "rate_table"]
        values = {c: figures[c] if c in RANGES else getattr(self, c) for c in columns}
        return pd.DataFrame({c: np.broadcast_to(v, self.shape).ravel() for c, v in values.items()})

    def __repr__(self) -> str:
        if self.shape:
            return f"<Estimate of {' × '.join(map(str, self.shape))} design points>"
        return (
            f"<Estimate {self.m}×{self.k}×{self.n}: total_ns={self.total_ns:.6g}, "
            f"fits={self.fits}, rates: {self.rate_table}>"
        )


def table_label(rates: RateTable) -> str:
    return "stand-in (approximation)" if rates.is_stand_in else rates.name
