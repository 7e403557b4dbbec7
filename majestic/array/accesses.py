"""Energy by level of the memory hierarchy: access counts times relative costs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from majestic.array._counts import Counts, exact_sum
from majestic.array._result import ArrayResult
from majestic.array.cycles import systolic
from majestic.array.figures import values
from majestic.array.schedule import DATAFLOWS, OS, WS, FoldSchedule
from majestic.core.checks import (
    Floats,
    choice,
    common_shape,
    exact_product,
    number,
    option,
    refusal,
)

LEVELS = ("mac", "register", "neighbour", "buffer", "dram")
ENERGY_DATAFLOWS = (*DATAFLOWS, "nlr")
_NLR = ENERGY_DATAFLOWS.index("nlr")


def _count(plan: FoldSchedule, dataflow: NDArray[np.intp]) -> dict[str, Counts]:
    m, k, n = plan.m, plan.k, plan.n
    local = dataflow != _NLR
    loads = local & (dataflow != OS)
    # With no local reuse, every multiplication goes to the buffer for all three of its values.
    a_passes = np.where(local, plan.a_passes, n)
    b_passes = np.where(local, plan.b_passes, m)
    c_passes = np.where(local, plan.c_passes, k)
    across = np.where(local, plan.cols - 1, 0)
    down = np.where(local, plan.rows - 1, 0)
    # A MAC reads its stationary operand, or reads and writes its stationary sum.
    registers_per_mac = np.select([dataflow == OS, local], [2, 1], default=0)

    # A stationary value shifts down to its row: 0 + 1 + 2 + ... hops in each column of a fold.
    rows = plan.rows.astype(np.int64)
    full_folds, rest = np.divmod(k.astype(np.int64), rows)
    column_load_hops = full_folds * (rows * (rows - 1) // 2) + rest * (rest - 1) // 2
    return {
        "mac": exact_product(m, k, n),
        "register": exact_sum(
            exact_product(m, k, n, registers_per_mac),
            exact_product(k, plan.mapped_cols, loads),
        ),
        "neighbour": exact_sum(
            exact_product(m, k, a_passes, plan.pick(os=across, ws=across, is_=0)),
            exact_product(k, n, b_passes, plan.pick(os=down, ws=0, is_=across)),
            exact_product(m, n, c_passes, down * loads),
            exact_product(column_load_hops, plan.mapped_cols, loads),
        ),
        "buffer": exact_sum(
            exact_product(m, k, a_passes),
            exact_product(k, n, b_passes),
            # Every write of a sum but the first reads the one before it.
            exact_product(m, n, 2 * c_passes - 1),
        ),
        "dram": exact_sum(exact_product(m, k), exact_product(k, n), exact_product(m, n)),
    }


class Energy(ArrayResult):
    """The energy of a GEMM or a convolution, in the unit of the costs: by default, one MAC."""

    _COLUMNS = ("dataflow", "total", "per_mac")
    _SUMMARY = "total={0.total:.4g}"

    def __init__(
        self,
        *,
        shape: tuple[int, ...],
        dataflow: ArrayLike,
        counts: Mapping[str, Counts],
        costs: Mapping[str, Floats],
    ) -> None:
        self.shape = shape
        self.dataflow = self._spread(dataflow)
        self.accesses = {level: self._spread(counts[level]) for level in LEVELS}
        """Exact counts, by level."""
        self.by_level = {
            level: self._spread(counts[level].astype(float) * costs[level]) for level in LEVELS
        }
        self.total = self._spread(sum(self.by_level.values()))
        self.per_mac = self._spread(self.total / counts["mac"].astype(float))

    def to_frame(self) -> pd.DataFrame:
        """One row a case: totals, then each level's energy, energy per MAC and accesses."""
        frame = super().to_frame()
        macs = np.ravel(self.accesses["mac"]).astype(float)
        for level, spent in self.by_level.items():
            frame[level] = np.ravel(spent)
            frame[f"{level}_per_mac"] = np.ravel(spent) / macs
            frame[f"{level}_accesses"] = np.ravel(self.accesses[level])
        return frame


def energy(
    m: ArrayLike,
    k: ArrayLike,
    n: ArrayLike,
    rows: ArrayLike = 128,
    cols: ArrayLike = 128,
    dataflow: ArrayLike = "os",
    *,
    costs: Mapping[str, ArrayLike] | None = None,
) -> Energy:
    """The relative energy of a dense GEMM at full width. Every input and cost broadcasts.

    Args:
        dataflow: `os`, `ws`, `is`, or `nlr` for no local reuse.
        costs: the cost of one access to any of `LEVELS`, in place of the shipped one.

    Padding costs no MAC or access, but a real value that streams crosses the whole grid. The
    buffer is taken to hold all three matrices, so DRAM moves each value once.
    """
    prices = checked_costs(costs)
    flows = choice("dataflow", dataflow, ENERGY_DATAFLOWS)
    # `nlr` has no schedule, so it gets a placeholder, which `_count` ignores.
    plan = replace(
        systolic(m, k, n, rows, cols).schedule, dataflow=np.where(flows == _NLR, WS, flows)
    )
    return Energy(
        shape=common_shape(**plan.inputs(), **prices),
        dataflow=np.array(ENERGY_DATAFLOWS)[flows],
        counts=_count(plan, flows),
        costs=prices,
    )


def checked_costs(costs: Mapping[str, ArrayLike] | None) -> dict[str, Floats]:
    """The cost of an access to each level: the one given, or else the shipped one."""
    if costs is not None and not isinstance(costs, Mapping):
        raise refusal("costs", f"a mapping from any of {', '.join(LEVELS)} to a cost", costs)
    edited = {option("a key of costs", key, LEVELS): cost for key, cost in (costs or {}).items()}
    return {
        level: number(f"the cost of {level}", edited.get(level, shipped), low=0, high=1e9)
        for level, shipped in values("energy").items()
    }
