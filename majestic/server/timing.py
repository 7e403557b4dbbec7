"""The model's front door."""

from numpy.typing import ArrayLike

from majestic.server.design import Design, check_tile_count, checked_design
from majestic.server.hardware import Hardware
from majestic.server.model import Model
from majestic.server.result import Estimate


def estimate(
    m: ArrayLike,
    k: ArrayLike,
    n: ArrayLike,
    *,
    tile_m: ArrayLike = 256,
    tile_n: ArrayLike = 256,
    tile_k: ArrayLike | None = None,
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
    """Time A[m×k] × B[k×n] on the Majestic server. Every input broadcasts as numpy does.

    The defaults are those of the vendor's calculator. A tiling that overflows SRAM still gets its
    time, with `fits` false.

    Args:
        tile_m, tile_n: The output tile, in multiples of 128.
        tile_k: Stream K through SRAM in chunks this deep. None holds all of K.
        type_a, type_b: "BF16" or "FP8". Compute is FP8 if either is.
        aius: AIUs in use. None is all of them: 12 on the vendor's server.
        count: Independent GEMMs of this shape that share passes, as attention heads do.
        overlap: Whether transfer hides behind compute, the optimistic bound.
        edge: "pad" charges whole tiles; "clip" caps a tile at the matrix's own size.
        bandwidth_scope: Who shares one link: "mind", "hex", "tile", "aiu" or "server".
        memory_gbps: Backing-memory bandwidth per AIU. None sets no limit.
        hardware: What-ifs on the server's figures, and the MACs/cycle table.

    Raises:
        InputError: naming the field and value that cannot be used.
    """
    return evaluate(checked_design(**locals()))


def evaluate(design: Design) -> Estimate:
    model = Model(design)
    check_tile_count(model.tiles)
    _ = model.peak_rate  # A table that lacks the type is refused now, not at first use.
    return Estimate(model)
