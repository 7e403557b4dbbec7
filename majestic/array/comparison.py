"""One convolution's energy under the four dataflows that the Eyeriss work compared."""

import pandas as pd

from majestic.array._counts import exact_multiple
from majestic.array._row_stationary import RowStationary
from majestic.array.accesses import Energy, energy
from majestic.core.checks import MAX_DIMENSION, InputError

_AS_A_GEMM = ("ws", "os", "nlr")


def energy_by_dataflow(mapped: RowStationary) -> pd.DataFrame:
    """`Energy.to_frame` for `rs`, and then for the others on the same grid, at the same costs.

    The others run a GEMM for each group, with a row of A for each patch. Patches are taken to be
    formed on their way out of the buffer, so that DRAM moves the same values under all four.
    """
    layer = mapped.layer
    m = int(layer.batch) * int(layer.output_rows) * int(layer.output_cols)
    k = int(layer.channels) * int(layer.filter_rows) * int(layer.filter_cols)
    n = int(layer.filters // layer.groups)
    if max(m, k) > MAX_DIMENSION:
        raise InputError(
            f"As a GEMM this convolution is {m:,}×{k:,}×{n:,}, and a side may be at most "
            f"{MAX_DIMENSION:,}"
        )
    group = energy(m, k, n, rows=mapped.rows, cols=mapped.cols, dataflow=_AS_A_GEMM)
    counts = {level: exact_multiple(x, layer.groups) for level, x in group.accesses.items()}
    counts["dram"] = layer.values
    others = Energy(shape=group.shape, dataflow=_AS_A_GEMM, counts=counts, costs=mapped.costs)
    return pd.concat([mapped.energy.to_frame(), others.to_frame()], ignore_index=True)
