"""`estimate`: check the inputs, then run a basis over them in blocks."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from majestic._checks import Floats, choice, common_shape, option, spread, whole
from majestic.gpu._calibrated import Model
from majestic.gpu._chip import Chip, fit_of
from majestic.gpu._dtypes import DTYPES
from majestic.gpu._presets import resolve
from majestic.gpu._result import Estimate
from majestic.gpu._roofline import Gemms, Times, ideal_times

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
) -> Estimate:
    """The time of an m×k by k×n GEMM on one chip. m, k, n, dtype and count broadcast.

    `chip` is a key of `chips()` or a Chip. `basis` is "ideal", the datasheet roofline, or
    "calibrated", the model fitted to measurements. `count` independent GEMMs of the shape run as
    one batched launch.
    """
    chip = resolve(chip)
    basis = option("basis", basis, BASES)
    gemms = Gemms(whole("m", m), whole("k", k), whole("n", n), whole("count", count))
    dtypes = choice("dtype", dtype, DTYPES)
    shape = common_shape(m=gemms.m, k=gemms.k, n=gemms.n, count=gemms.batch, dtype=dtypes)
    total_ns, compute_ns, memory_ns, overhead_ns = (
        spread(part.reshape(shape), shape)
        for part in _in_blocks(gemms, dtypes, math.prod(shape), chip, basis)
    )
    return Estimate(chip, basis, shape, total_ns, compute_ns, memory_ns, overhead_ns, gemms, dtypes)


def _in_blocks(
    gemms: Gemms, dtypes: NDArray[np.intp], points: int, chip: Chip, basis: str
) -> Floats:
    """One flat row for each field of Times."""
    present = np.flatnonzero(np.bincount(dtypes.ravel()))
    models = {position: _model(chip, DTYPES[position], basis) for position in present}
    times = np.empty((len(Times._fields), points))
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    done = 0
    for *sides, types in np.nditer(
        [*gemms, dtypes], flags, order="C", buffersize=_BLOCK_POINTS[basis]
    ):
        block = times[:, done : done + len(types)]
        done += len(types)
        for position, model in models.items():
            rows = slice(None) if len(models) == 1 else types == position
            block[:, rows] = model(Gemms(*(side[rows] for side in sides)))
    return times


def _model(chip: Chip, dtype: str, basis: str) -> Callable[[Gemms], Times]:
    chip.peak_tflops(dtype)  # A missing type is the better complaint than a missing fit.
    if basis == "ideal":
        return partial(ideal_times, chip=chip, dtype=dtype)
    return Model(chip, dtype, fit_of(chip, dtype).coefficients).times
