"""The ideal basis: every FLOP at the peak rate, every number moved once, the two overlapped."""

from typing import NamedTuple

import numpy as np

from majestic._checks import Floats
from majestic.gpu._chip import Chip
from majestic.gpu._dtypes import DTYPE_BYTES


class Gemms(NamedTuple):
    m: Floats
    k: Floats
    n: Floats
    batch: Floats
    """Independent GEMMs of the shape in one launch."""


class Times(NamedTuple):
    total_ns: Floats
    compute_ns: Floats
    memory_ns: Floats
    overhead_ns: Floats


def flops(gemms: Gemms) -> Floats:
    m, k, n, batch = gemms
    return 2 * m * k * n * batch


def numbers_moved(gemms: Gemms) -> Floats:
    """A, B and C, once each."""
    m, k, n, batch = gemms
    return (m * k + k * n + m * n) * batch


def ideal_times(gemms: Gemms, chip: Chip, dtype: str) -> Times:
    compute_ns = flops(gemms) / (chip.peak_tflops(dtype) * 1e3)
    memory_ns = numbers_moved(gemms) * DTYPE_BYTES[dtype] / chip.memory_gbps
    return Times(np.maximum(compute_ns, memory_ns), compute_ns, memory_ns, np.zeros_like(memory_ns))
