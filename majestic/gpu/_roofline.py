"""The ideal basis: every FLOP at the peak rate, every number moved once, the two overlapped."""

from majestic._checks import Floats
from majestic.gpu._chip import Chip
from majestic.gpu._dtypes import DTYPE_BYTES


def flops(m: Floats, k: Floats, n: Floats) -> Floats:
    return 2 * m * k * n


def moved_bytes(m: Floats, k: Floats, n: Floats, width: Floats | int) -> Floats:
    """A, B and C once each, all at `width` bytes a number."""
    return (m * k + k * n + m * n) * width


def ideal_ns(m: Floats, k: Floats, n: Floats, chip: Chip, dtype: str) -> tuple[Floats, Floats]:
    """The compute time and the memory time of one GEMM; it takes the longer."""
    compute_ns = flops(m, k, n) / (chip.peak_tflops(dtype) * 1e3)
    return compute_ns, moved_bytes(m, k, n, DTYPE_BYTES[dtype]) / chip.memory_gbps
