"""The calibrated basis, in closed form:

    total = overhead + (SM time ** p + memory time ** p) ** (1 / p)

SM time is that of the quickest of a few kernels, as a GEMM library would choose. No term falls as
m, k, n or count grows, so neither does the total.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats
from majestic.core.units import MIB
from majestic.gpu._chip import Chip
from majestic.gpu._fit import Coefficients
from majestic.gpu._roofline import Gemms, GemmTimes, flops
from majestic.gpu.dtypes import Operands

TILES = (
    (32, 32),
    (64, 16),
    (64, 32),
    (128, 32),
    (64, 64),
    (64, 128),
    (128, 64),
    (128, 128),
    (128, 256),
    (256, 128),
)
SPLITS = (1, 2, 4, 8, 32)
STEP_K = 64

_PARTIAL_SUM_BYTES = 4
# The measured 8-bit and 4-bit GEMMs start from 16-bit activations and give 16-bit outputs.
_LEAST_ACTIVATION_BYTES = 2


class TileKernel(NamedTuple):
    """An output tile, and the number of SMs that share its K."""

    tile_m: Floats
    tile_n: Floats
    split: Floats


# Axes are split, tile, point: what depends on only one of the first two is computed once.
_CANDIDATES = TileKernel(
    np.array([tile_m for tile_m, _ in TILES], dtype=float)[:, None],
    np.array([tile_n for _, tile_n in TILES], dtype=float)[:, None],
    np.array(SPLITS, dtype=float)[:, None, None],
)


@dataclass(frozen=True)
class KernelModel:
    chip: Chip
    types: Operands
    coefficients: Coefficients

    def times(self, gemms: Gemms, kernel: TileKernel | None = None) -> GemmTimes:
        """The times of a flat block of GEMMs, each on its quickest kernel unless one is given."""
        c = self.coefficients
        if kernel is None:
            kernel_ns = self._kernel_ns(gemms, _CANDIDATES).min(axis=(0, 1))
        else:
            kernel_ns = self._kernel_ns(gemms, kernel)
        at_peak_ns = flops(gemms) / gemms.batch / self._peak_flops_per_ns
        sm_ns = kernel_ns * (1 + c.long_run_slowdown * _rise(at_peak_ns, c.long_run_ns))
        memory_ns = self._memory_ns(gemms)
        overhead_ns = self._overhead_ns(gemms)

        # The p-norm, scaled by its longer term so that no power overflows.
        longer, shorter = np.maximum(sm_ns, memory_ns), np.minimum(sm_ns, memory_ns)
        busy_ns = longer * (1 + (shorter / longer) ** c.overlap_norm) ** (1 / c.overlap_norm)
        return GemmTimes(overhead_ns + busy_ns, sm_ns, memory_ns, overhead_ns)

    def quickest_kernel(self, gemms: Gemms) -> TileKernel:
        kernel_ns = self._kernel_ns(gemms, _CANDIDATES)
        best: NDArray[np.intp] = kernel_ns.reshape(-1, len(gemms.m)).argmin(axis=0)
        split, tile = np.divmod(best, len(TILES))
        tile_m, tile_n, splits = (values.ravel() for values in _CANDIDATES)
        return TileKernel(tile_m[tile], tile_n[tile], splits[split])

    def _kernel_ns(self, gemms: Gemms, kernel: TileKernel) -> Floats:
        c, (m, k, n, batch), (tile_m, tile_n, split) = self.coefficients, gemms, kernel
        sms = self.chip.sms or 1
        sm_gbps = self.chip.memory_gbps / sms

        math_ns = 2 * tile_m * tile_n * STEP_K * sms / self._peak_flops_per_ns
        math_ns = math_ns / c.compute_efficiency
        step_bytes = (tile_m * self.types.a_bytes + tile_n * self.types.b_bytes) * STEP_K
        feed_ns = step_bytes / (sm_gbps * c.feed_ratio) + c.step_ns
        feed_ns = feed_ns + c.past_128_rows_step_ns * (m > 128)
        step_ns = np.maximum(math_ns, feed_ns) + c.stall_share * np.minimum(math_ns, feed_ns)
        steps = np.maximum(np.ceil(k / (split * STEP_K)), c.least_steps)
        epilogue_ns = c.epilogue_passes * tile_m * tile_n * self._activation_bytes / sm_gbps
        wave_ns = steps * step_ns + (c.tile_ns + epilogue_ns)

        # Libraries hide part of a half-empty last wave, so only a share of rounding up is paid.
        load = batch * np.ceil(m / tile_m) * np.ceil(n / tile_n) * split / sms
        waves = c.wave_rounding * np.ceil(load) + (1 - c.wave_rounding) * np.maximum(load, 1)

        partial_sums_ns = batch * m * n * split * _PARTIAL_SUM_BYTES / self.chip.memory_gbps
        reduce_ns = (split > 1) * (c.split_ns + c.split_passes * partial_sums_ns)
        return waves * wave_ns + reduce_ns + c.fill_ns * (tile_m + tile_n) / 256

    def _memory_ns(self, gemms: Gemms) -> Floats:
        c, (m, k, n, batch) = self.coefficients, gemms
        a_bytes = batch * m * k * self.types.a_bytes
        b_bytes = batch * k * n * self.types.b_bytes
        c_bytes = batch * m * n * self._activation_bytes
        moved = (a_bytes + b_bytes) / c.read_efficiency + c_bytes / c.write_efficiency
        missed = self._missed(a_bytes + c.resident_weight * (b_bytes + c_bytes))
        cost = c.l2_cost + (1 - c.l2_cost) * missed
        return cost * moved / self.chip.memory_gbps + c.miss_ns * missed

    def _overhead_ns(self, gemms: Gemms) -> Floats:
        c = self.coefficients
        a_bytes = gemms.batch * gemms.m * gemms.k * self._activation_bytes
        cost = c.quantise_l2_cost + (1 - c.quantise_l2_cost) * self._missed(a_bytes)
        quantise_ns = c.quantise_passes * cost * a_bytes / self.chip.memory_gbps
        scales_ns = c.scale_k_ns * gemms.k + c.scale_rows_ns * _rise(gemms.m, c.scale_rows)
        launch_ns = c.launch_ns + c.past_64_rows_ns * (gemms.m > 64)
        return launch_ns + c.ramp_ns * _rise(a_bytes, c.ramp_kib * 1024) + quantise_ns + scales_ns

    def _missed(self, footprint_bytes: Floats) -> Floats:
        """The share of a working set that L2 does not keep from one run to the next."""
        fullness = footprint_bytes / (self.coefficients.resident_mib * MIB)
        return _rise(fullness * fullness * fullness, 1)

    @property
    def _peak_flops_per_ns(self) -> float:
        return self.chip.peak_tflops(self.types.dtype) * 1e3

    @property
    def _activation_bytes(self) -> float:
        return max(self.types.wider_bytes, _LEAST_ACTIVATION_BYTES)


def _rise(value: Floats, halfway: float) -> Floats:
    """From 0 towards 1, passing one half at `halfway`."""
    return value / (value + halfway)
