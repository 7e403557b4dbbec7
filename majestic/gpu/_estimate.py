"""`estimate`: check the inputs, then run a basis over them in blocks."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from majestic.core.checks import Floats, choice, common_shape, option, spread, whole
from majestic.gpu._calibrated import KernelModel
from majestic.gpu._chip import Chip, fit_of
from majestic.gpu._presets import resolve
from majestic.gpu._result import Estimate
from majestic.gpu._roofline import Gemms, GemmTimes, ideal_times
from majestic.gpu.dtypes import PAIRS, STORED_TYPES, Operands

BASES = ("ideal", "calibrated")

# A calibrated point tries 50 kernels; a block of them should stay in the processor's cache.
_BLOCK_POINTS = {"ideal": 16384, "calibrated": 1024}


def estimate(
    m: ArrayLike,
    k: ArrayLike,
    n: ArrayLike,
    chip: str | Chip = "h100_sxm",
    dtype: ArrayLike = "BF16",
    basis: str = "ideal",
    *,
    count: ArrayLike = 1,
    type_b: ArrayLike | None = None,
) -> Estimate:
    """The time of an m×k by k×n GEMM on one chip. The sizes, types and count broadcast.

    `chip` is a key of `chips()` or a Chip. `basis` is "ideal", the datasheet roofline, or
    "calibrated", the model fitted to measurements. `count` independent GEMMs of the shape run as
    one batched launch. `dtype` is the type of A, and of B unless `type_b` gives it another.
    """
    chip = resolve(chip)
    basis = option("basis", basis, BASES)
    gemms = Gemms(whole("m", m), whole("k", k), whole("n", n), whole("count", count))
    a = choice("dtype", dtype, STORED_TYPES)
    b = a if type_b is None else choice("type_b", type_b, STORED_TYPES)
    shape = common_shape(m=gemms.m, k=gemms.k, n=gemms.n, count=gemms.batch, dtype=a, type_b=b)
    pairs = np.asarray(a * len(STORED_TYPES) + b)
    total_ns, compute_ns, memory_ns, overhead_ns = (
        spread(part.reshape(shape), shape)
        for part in _in_blocks(gemms, pairs, math.prod(shape), chip, basis)
    )
    return Estimate(
        chip, basis, shape, total_ns, compute_ns, memory_ns, overhead_ns, _gemms=gemms, _pair=pairs
    )


def _in_blocks(
    gemms: Gemms, pairs: NDArray[np.intp], points: int, chip: Chip, basis: str
) -> Floats:
    """One flat row for each field of Times."""
    present = np.flatnonzero(np.bincount(pairs.ravel()))
    models = {position: _model(chip, PAIRS[position], basis) for position in present}
    times = np.empty((len(GemmTimes._fields), points))
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    done = 0
    for *sides, types in np.nditer(
        [*gemms, pairs], flags, order="C", buffersize=_BLOCK_POINTS[basis]
    ):
        block = times[:, done : done + len(types)]
        done += len(types)
        for position, model in models.items():
            rows = slice(None) if len(models) == 1 else types == position
            block[:, rows] = model(Gemms(*(side[rows] for side in sides)))
    return times


def _model(chip: Chip, types: Operands, basis: str) -> Callable[[Gemms], GemmTimes]:
    chip.peak_tflops(types.dtype)  # Report a missing type before a missing fit.
    if basis == "ideal":
        return partial(ideal_times, chip=chip, types=types)
    return KernelModel(chip, types, fit_of(chip, types.dtype).coefficients).times
