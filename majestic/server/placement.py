"""Fill-first placement: which MIND computes which output tile in a pass."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from majestic._checks import whole
from majestic.server.result import Estimate


@dataclass(frozen=True)
class Pass:
    """One pass of a single design point, counted from 1."""

    result: Estimate
    number: int

    def __post_init__(self) -> None:
        whole("pass", self.number, high=self.result.passes)

    @property
    def tiles(self) -> int:
        r = self.result
        return int(r.last_pass_tiles if self.number == r.passes else r.slots)

    def minds(self, stride: int = 1) -> pd.DataFrame:
        """Every `stride`th MIND of the server, in filling order, with its tile if it has one.

        Addresses count from 0. Tiles run along a row of C, then down it, then to the next GEMM.
        """
        r, h = self.result, self.result.hardware
        slot = np.arange(0, h.minds_per_server, stride)
        levels = (h.aius_per_server, h.tiles_per_aiu, h.hexes_per_tile, h.minds_per_hex)
        aiu, tile, hex_, mind = np.unravel_index(slot, levels)
        across, down = -(-r.n // r.tile_n), -(-r.m // r.tile_m)
        gemm, within = np.divmod((self.number - 1) * r.slots + slot, across * down)
        busy = slot < self.tiles
        return pd.DataFrame(
            {
                "aiu": aiu,
                "majestic_tile": tile,
                "hex": hex_,
                "mind": mind,
                "allocated": slot < r.slots,
                "busy_share": np.clip(self.tiles - slot, 0, stride) / stride,
                "gemm": pd.arrays.IntegerArray(gemm, ~busy),
                "tile_row": pd.arrays.IntegerArray(within // across, ~busy),
                "tile_column": pd.arrays.IntegerArray(within % across, ~busy),
            }
        )


def timeline(result: Estimate, most_passes: int) -> pd.DataFrame:
    """When the first passes transfer and compute. With overlap, each lane runs without a break."""
    r = result
    number = np.arange(1, min(r.passes, most_passes) + 1)
    transfer_ns = np.where(number == r.passes, r.last_pass_transfer_ns, r.pass_transfer_ns)
    moved_ns, computed_ns = np.cumsum(transfer_ns), (number - 1) * r.pass_compute_ns
    return pd.DataFrame(
        {
            "pass": number,
            "transfer_start_ns": moved_ns - transfer_ns + (0 if r.overlap else computed_ns),
            "transfer_ns": transfer_ns,
            "compute_start_ns": computed_ns + (0 if r.overlap else moved_ns),
            "compute_ns": r.pass_compute_ns,
        }
    )
