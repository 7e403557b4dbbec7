"""The ideal basis: every FLOP at the peak rate, every number moved once, the two overlapped."""

from typing import NamedTuple

import numpy as np

from majestic.core.checks import Floats
from majestic.gpu._chip import Chip
from majestic.gpu.dtypes import Operands


class Gemms(NamedTuple):
    m: Floats
    k: Floats
    n: Floats
    batch: Floats
    """Independent GEMMs of the shape in one launch."""


class GemmTimes(NamedTuple):
    total_ns: Floats
    compute_ns: Floats
    memory_ns: Floats
    overhead_ns: Floats


def flops(gemms: Gemms) -> Floats:
    m, k, n, batch = gemms
    return 2 * m * k * n * batch


def bytes_moved(gemms: Gemms, a_bytes: Floats | float, b_bytes: Floats | float) -> Floats:
    """A, B and C, once each. C is as wide as the wider operand."""
    m, k, n, batch = gemms
    return (m * k * a_bytes + k * n * b_bytes + m * n * np.maximum(a_bytes, b_bytes)) * batch


def ideal_times(gemms: Gemms, chip: Chip, types: Operands) -> GemmTimes:
    compute_ns = flops(gemms) / (chip.peak_tflops(types.dtype) * 1e3)
    memory_ns = bytes_moved(gemms, types.a_bytes, types.b_bytes) / chip.memory_gbps
    return GemmTimes(
        np.maximum(compute_ns, memory_ns), compute_ns, memory_ns, np.zeros_like(memory_ns)
    )
