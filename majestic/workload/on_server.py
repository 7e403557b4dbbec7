"""The Majestic server as a machine that times operations."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from majestic.core.checks import InputError, Values
from majestic.core.units import GIB
from majestic.server import Estimate, Hardware
from majestic.server.design import Design, checked_design
from majestic.server.inputs import PER_GEMM, holding_split
from majestic.server.search import require_room, search, smallest
from majestic.server.tiling import TILING
from majestic.workload.evaluation import Machine, Progress
from majestic.workload.gemm import gemm_error
from majestic.workload.operations import Operations

BLOCK_POINTS = 2_000
"""Tilings are found for about this many rows and what-ifs between reports of progress."""


@dataclass(frozen=True, eq=False)
class ServerMachine(Machine[Estimate]):
    design: Design
    """The server's inputs and figures, with a last axis for the rows."""
    finds_tilings: bool

    @classmethod
    def of(cls, hardware: Hardware | None = None, **inputs: Any) -> Self:
        """From the inputs of `majestic.estimate`. Without a tile, each row gets its best."""
        inputs = holding_split(inputs)
        finds_tilings = "tile_m" not in inputs
        if finds_tilings:
            step = getattr(hardware, "tile_step", Hardware.tile_step)
            inputs |= {"tile_m": step, "tile_n": step}
        design = checked_design(hardware, **inputs).reshaped(lambda values: values[..., None])
        return cls(design, finds_tilings)

    def holding(self, tilings: Mapping[str, ArrayLike]) -> Self:
        """A copy with these fields of the tiling fixed, row by row."""
        held = {name: np.asarray(values, dtype=float) for name, values in tilings.items()}
        return replace(self, design=self.design.given(**held), finds_tilings=False)

    def given(self, **inputs: ArrayLike) -> Self:
        """A copy with other values of the equations' inputs, which are not checked."""
        by_row = {name: np.asarray(values)[..., None] for name, values in inputs.items()}
        return replace(self, design=self.design.given(**by_row))

    def time_rows(self, operations: Operations, progress: Progress | None) -> Estimate:
        design = self._design_for(operations)
        if not self.finds_tilings:
            return Estimate(design)
        rows, blocks = len(operations), []
        block_rows = max(1, BLOCK_POINTS // max(1, math.prod(design.shape[:-1])))
        for start in range(0, rows, block_rows):
            part = slice(start, min(start + block_rows, rows))
            blocks.append(search(design if block_rows >= rows else _columns(design, part)))
            if progress:
                progress(part.stop, rows)
        if len(blocks) == 1:
            return blocks[0]
        found = {
            x: np.concatenate([getattr(b, x) for b in blocks], -1, dtype=float) for x in TILING
        }
        return Estimate(design.given(**found))

    def _design_for(self, o: Operations) -> Design:
        d = self.design
        # SXM keeps an equal share of all weights and caches, and all that this step has just made.
        kept_share = np.minimum(1, d.sxm_bytes / np.maximum(o.resident_bytes[..., None], 1))
        b_on_chip = o.b_new_share + (1 - o.b_new_share) * kept_share
        own = {name: getattr(o, name) for name in PER_GEMM if name != "b_on_chip"}
        return d.given(**own, b_on_chip=np.where(o.holds("activations"), 1.0, b_on_chip))

    @property
    def capacity_bytes(self) -> Values:
        # The last axis of a figure is that of the rows.
        return np.atleast_1d(self.design.memory_gib)[..., 0] * GIB

    def fits_in_sram(self, rows: Estimate) -> Values:
        return rows.fits.all(axis=-1)

    def check(self, operations: Operations, *, needs_room: bool = True) -> None:
        """Refuses what cannot run with any tiling, naming the first row that is at fault."""

        def error_in(start: int, stop: int) -> InputError | None:
            design = self._design_for(operations.take(slice(start, stop)))
            try:
                _ = Estimate(smallest(design) if self.finds_tilings else design).total_ns
                if self.finds_tilings and needs_room:
                    require_room(design)
            except InputError as error:
                return error
            return None

        rows = len(operations)
        if error_in(0, rows):
            first = bisect_left(range(rows), True, key=lambda row: bool(error_in(0, row + 1)))
            raise gemm_error(operations.name[first], error_in(first, first + 1))


def tilings_of(rows: Estimate) -> dict[str, Values]:
    return {name: getattr(rows, name) for name in TILING}


def _columns(design: Design, rows: slice) -> Design:
    return design.reshaped(lambda values: values[..., rows] if values.shape[-1] > 1 else values)
