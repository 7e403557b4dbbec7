"""One GPU, or several that share every layer, as a machine that times operations."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from majestic import gpu
from majestic._checks import Floats
from majestic._dtypes import TYPES
from majestic.gpu.dtypes import operands
from majestic.gpu.engine_fit import FITTED, Coefficients
from majestic.workload.evaluation import Machine, Progress
from majestic.workload.operations import WIDTHS, Operations

STAND_IN_CHIP = gpu.chips()["h100_sxm"]
"""It lends its efficiency to a chip that has no fit of its own."""

ATTENTION_EFFICIENCY = 0.65
"""The share of a large GEMM's rate that attention reaches. Times per token cannot settle it."""

_FOUR_BIT_FLOATS = ("MXFP4", "NVFP4")
_LARGE_SIDE = 8192


class GpuRows(NamedTuple):
    total_ns: Floats
    low_ns: Floats
    high_ns: Floats
    """The band of a row that runs among a model's others."""
    extrapolated: NDArray[np.bool_]
    """Whether the row is unlike those that the calibration measured."""


class Shard(NamedTuple):
    """What the busiest device does of each row."""

    m: Floats
    k: Floats
    n: Floats
    gemms: Floats


@dataclass(frozen=True)
class GpuMachine(Machine[GpuRows]):
    chip: gpu.Chip
    basis: str = "calibrated"
    gpus: int = 1
    expert_parallel: int = 1
    """The groups that whole experts are dealt to. Within a group each expert is sliced."""
    fit: Coefficients = FITTED

    def time_rows(self, operations: Operations, progress: Progress | None) -> GpuRows:
        shard, (type_a, type_b) = self.shard(operations), run_types(self.chip, operations)
        chip = self.chip if self.basis == "ideal" else _fitted_throughout(self.chip)
        m, k, n, count = map(np.ceil, shard)
        plain = gpu.estimate(m, k, n, chip, type_a, self.basis, count=count, type_b=type_b)
        a_moves, b_moves, c_moves = operations.moves
        is_plain = (a_moves * b_moves * c_moves == 1) & (operations.unmasked_share == 1)
        total_ns = np.where(is_plain, plain.total_ns, self._fused_ns(operations, shard, plain))
        scale = total_ns / plain.total_ns
        unmeasured = ~is_plain | ~np.isin(plain.dtype, self.chip.calibrated_dtypes)
        return GpuRows(
            total_ns,
            plain.in_model_low_ns * scale,
            plain.in_model_high_ns * scale,
            plain.extrapolated | (unmeasured & (self.basis == "calibrated")),
        )

    def shard(self, o: Operations) -> Shard:
        groups = np.where(o.is_kind("expert"), self.expert_parallel, 1)
        slices = self.gpus / groups
        # Devices beyond the number of heads hold copies of B, and divide the queries instead.
        head_share = np.where(o.divides_by("heads"), np.ceil(o.heads / self.gpus) / o.heads, 1)
        query_share = np.where(o.divides_by("heads"), 1 / (self.gpus * head_share), 1)
        return Shard(
            o.m * np.minimum(query_share, 1),
            o.k / np.where(o.divides_by("rows"), slices, 1),
            o.n / np.where(o.divides_by("columns"), slices, 1),
            o.count * head_share / groups,
        )

    def _fused_ns(self, o: Operations, shard: Shard, plain: gpu.Estimate) -> Floats:
        """No GEMM's fit describes an attention kernel, so it gets a roofline of its own."""
        (m, k, n, count), (a_moves, b_moves, c_moves) = shard, o.moves
        a_width, b_width = WIDTHS[o.type_a], WIDTHS[o.type_b]
        moved_bytes = count * (
            m * (a_moves * k + c_moves * n) * a_width + b_moves * k * n * b_width
        )
        work = 2 * count * m * k * n * o.unmasked_share
        if self.basis == "ideal":
            full_work = 2.0 * plain.count * plain.m * plain.k * plain.n
            compute_ns = plain.compute_ns * work / full_work
            return np.asarray(np.maximum(moved_bytes / self.chip.memory_gbps, compute_ns))
        gbps, tflops = _sustained(self.chip)
        read_ns = moved_bytes / (gbps * self.fit.cache_efficiency)
        compute_ns = work / (tflops * 1e3 * ATTENTION_EFFICIENCY)
        return np.asarray(self.fit.attention_launch_ns + np.hypot(read_ns, compute_ns))


def run_types(chip: gpu.Chip, o: Operations) -> tuple[NDArray[np.str_], NDArray[np.str_]]:
    """Each row's types as `gpu.estimate` must be given them."""
    keys = (o.type_a * len(TYPES) + o.type_b) * 2 + (o.a_is_open & o.holds("weights"))
    kinds, which = np.unique(keys, return_inverse=True)
    pairs = [
        _run_pair(chip, TYPES[key // 2 // len(TYPES)], TYPES[key // 2 % len(TYPES)], key % 2 == 1)
        for key in kinds.tolist()
    ]
    type_a, type_b = np.array(pairs).T
    return type_a[which], type_b[which]


def _run_pair(chip: gpu.Chip, type_a: str, type_b: str, may_narrow: bool) -> tuple[str, str]:
    if may_narrow and type_b in _FOUR_BIT_FLOATS and type_b in chip.dtypes:
        return type_b, type_b
    if operands(type_a, type_b).dtype in chip.dtypes or "BF16" not in chip.dtypes:
        return type_a, type_b
    # With no peak for the type it computes in BF16, and FP8 then moves just as INT8 does.
    return "BF16", "INT8" if type_b == "FP8" else type_b


def compute_types(chip: gpu.Chip, operations: Operations) -> set[str]:
    """Those in which the chip would compute these rows."""
    return {operands(*pair).dtype for pair in set(zip(*run_types(chip, operations), strict=True))}


@lru_cache(maxsize=32)
def _fitted_throughout(chip: gpu.Chip) -> gpu.Chip:
    """A type that has no fit borrows that of the type nearest in width."""
    donor = chip if chip.fits else STAND_IN_CHIP

    def fit_for(dtype: str) -> object:
        def distance(other: str) -> tuple[float, bool]:
            return abs(np.log(operands(other).b_bytes / operands(dtype).b_bytes)), other != dtype

        nearest = min(donor.fits, key=lambda fit: distance(fit.dtype))
        return nearest.model_copy(update={"dtype": dtype})

    fits = tuple(map(fit_for, chip.dtypes))
    return chip.model_copy(update={"fits": fits, "sms": chip.sms or donor.sms})


@lru_cache(maxsize=32)
def _sustained(chip: gpu.Chip) -> tuple[float, float]:
    """The GB/s and the TFLOP/s that its fit reaches on large GEMMs, of one row and of many."""
    dtype, side = chip.dtypes[0], _LARGE_SIDE
    large = gpu.estimate(
        [1, side], side, [8 * side, side], _fitted_throughout(chip), dtype, "calibrated"
    )
    return 8 * side**2 * operands(dtype).b_bytes / large.total_ns[0], large.tflops[1]
