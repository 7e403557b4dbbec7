"""Fill-first placement: which MIND computes which task in a pass, and when."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from majestic.core.checks import Floats, Values, whole
from majestic.server.equations import TERMS
from majestic.server.parts import PARTS
from majestic.server.result import Estimate, design_of


@dataclass(frozen=True)
class Pass:
    """One pass of a single design point, counted from 1."""

    result: Estimate
    number: int

    def __post_init__(self) -> None:
        whole("pass", self.number, high=self.result.passes)

    @property
    def tasks(self) -> int:
        r = self.result
        return int(r.last_pass_tiles if self.number == r.passes else r.slots)

    def minds(self, stride: int = 1) -> pd.DataFrame:
        """Every `stride`th MIND of the server, in filling order, with its task if it has one.

        Addresses count from 0. Tasks run through a tile's slices, then along a row of C, then down
        it, then to the next GEMM.
        """
        r, h = self.result, self.result.hardware
        slot = np.arange(0, h.minds_per_server, stride)
        levels = (h.aius_per_server, h.tiles_per_aiu, h.hexes_per_tile, h.minds_per_hex)
        aiu, tile, hex_, mind = np.unravel_index(slot, levels)
        across, down = -(-r.n // r.tile_n), -(-r.m // r.tile_m)
        output_tile, slice_ = np.divmod((self.number - 1) * r.slots + slot, r.slices)
        gemm, within = np.divmod(output_tile, across * down)
        idle = slot >= self.tasks
        return pd.DataFrame(
            {
                "aiu": aiu,
                "majestic_tile": tile,
                "hex": hex_,
                "mind": mind,
                "allocated": slot < r.slots,
                "busy_share": np.clip(self.tasks - slot, 0, stride) / stride,
                "gemm": pd.arrays.IntegerArray(gemm, idle),
                "tile_row": pd.arrays.IntegerArray(within // across, idle),
                "tile_column": pd.arrays.IntegerArray(within % across, idle),
                "slice": pd.arrays.IntegerArray(slice_, idle),
            }
        )


def pass_parts(result: Estimate, passes: int) -> dict[str, Floats]:
    """Each part's nanoseconds in each of the first `passes`. The first pass pays for the launch."""
    d, number = design_of(result), np.arange(1, passes + 1)
    alone = d.given(
        tasks=np.where(number == d.passes, d.last_pass_tiles, d.slots),
        launch_ns=d.launch_ns * (number == 1),
        transfer_ns=np.where(
            number == d.passes, result.last_pass_transfer_ns, result.pass_transfer_ns
        ),
    )
    return {name: np.broadcast_to(getattr(alone, p.attribute), passes) for name, p in PARTS.items()}


def timeline(result: Estimate, most_passes: int) -> dict[str, Values]:
    """When each part of the first passes starts, and how long it takes.

    A pass waits for memory, moves its operands, computes, and then pays for the rest. With overlap,
    each term that overlaps runs in a lane of its own, which stops only for the terms that do not.
    """
    passes = min(result.passes, most_passes)
    parts_ns = pass_parts(result, passes)
    order = sorted(TERMS, key=lambda name: name != "transfer")
    within = {
        term: [name for name in reversed(PARTS) if PARTS[name].term == term] for term in order
    }
    times_ns = {term: sum(parts_ns[name] for name in names) for term, names in within.items()}
    lanes = [name for name in order if TERMS[name].overlaps and result.overlap]
    ends_ns = {name: np.cumsum(times_ns[name]) for name in lanes}
    serial = [name for name in order if name not in lanes]
    serial_ns = sum((times_ns[name] for name in serial), np.zeros(passes))
    paid_ns = np.cumsum(serial_ns) - serial_ns
    starts_ns = {name: paid_ns + ends_ns[name] - times_ns[name] for name in lanes}
    next_ns = paid_ns + np.max([np.zeros(passes), *ends_ns.values()], axis=0)
    for name in serial:
        starts_ns[name], next_ns = next_ns, next_ns + times_ns[name]
    columns: dict[str, Values] = {"pass": np.arange(1, passes + 1)}
    for term, names in within.items():
        start_ns = starts_ns[term]
        for name in names:
            columns |= {f"{name}_start_ns": start_ns, PARTS[name].attribute: parts_ns[name]}
            start_ns = start_ns + parts_ns[name]
    return columns
