"""One GPU, or several that share every layer, as a machine that times operations."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from majestic import gpu
from majestic.core.checks import Floats, Values
from majestic.core.dtypes import TYPES
from majestic.gpu.dtypes import operands
from majestic.gpu.engine_fit import FITTED, EngineCoefficients
from majestic.workload.evaluation import Machine, Progress
from majestic.workload.operations import WIDTHS, Operations

_SAME_DIE = {"GB200": "b200_sxm", "GB300": "b300_sxm"}

# Not fitted: measured times per token cannot separate these from the fitted coefficients.
ATTENTION_EFFICIENCY = 0.65
"""The share of a large GEMM's rate that attention reaches."""
LAUNCH_NS = 2500
"""The launch time of the experts' grouped GEMM, or of each half of a fused attention."""

_FOUR_BIT_FLOATS = ("MXFP4", "NVFP4")
_LARGE_SIDE = 8192


@dataclass(frozen=True, eq=False)
class GpuRows:
    total_ns: Floats
    plain: gpu.Estimate
    """Each row's share for one GPU, timed as an ordinary GEMM."""
    is_plain: NDArray[np.bool_]
    calibrated_dtypes: tuple[str, ...]

    @property
    def low_ns(self) -> Floats:
        """With `high_ns`, the band of a row that runs among a model's others."""
        return np.asarray(self.plain.in_model_low_ns * (self.total_ns / self.plain.total_ns))

    @property
    def high_ns(self) -> Floats:
        return np.asarray(self.plain.in_model_high_ns * (self.total_ns / self.plain.total_ns))

    @property
    def extrapolated(self) -> NDArray[np.bool_]:
        """Whether the row is unlike those that the calibration measured."""
        plain = self.plain
        unmeasured = ~self.is_plain | ~np.isin(plain.dtype, self.calibrated_dtypes)
        return np.asarray(plain.extrapolated | (unmeasured & (plain.basis == "calibrated")))


class Shard(NamedTuple):
    """What the busiest device does of each row."""

    m: Floats
    k: Floats
    n: Floats
    gemms: Floats


class RowWork(NamedTuple):
    """A row's times on the chip, before any of an engine's fitted coefficients apply."""

    gemm_ns: Floats
    read_ns: Floats
    compute_ns: Floats
    one_row_ns: Floats
    """These three are at a large GEMM's rates: to read, to compute, and to compute one more row."""
    thinnest_side: Floats
    is_narrowed: NDArray[np.bool_]
    """Whether an engine quantises A to suit the weights."""
    is_fused: NDArray[np.bool_]
    is_expert: NDArray[np.bool_]

    def total_ns(self, fit: EngineCoefficients) -> Floats:
        """The GEMM fit does not cover attention or grouped experts, so they get a roofline."""
        padded_ns = self.compute_ns + fit.expert_padding_rows * self.one_row_ns
        padded_ns = padded_ns * (1 + fit.expert_thin_side / self.thinnest_side)
        experts_ns = np.hypot(
            self.read_ns / fit.expert_efficiency, padded_ns / fit.expert_compute_efficiency
        )
        fused_ns = np.hypot(
            self.read_ns / fit.cache_efficiency, self.compute_ns / ATTENTION_EFFICIENCY
        )
        own_ns = LAUNCH_NS + np.where(self.is_fused, fused_ns, experts_ns)
        least_ns = np.minimum(self.gemm_ns, LAUNCH_NS / 2 + self.read_ns)
        gemm_ns = np.maximum(self.gemm_ns - fit.fused_quantise_ns * self.is_narrowed, least_ns)
        return np.where(self.is_fused | self.is_expert, own_ns, gemm_ns)


@dataclass(frozen=True)
class GpuMachine(Machine[GpuRows]):
    """The counts may be arrays, which broadcast with the rows."""

    chip: gpu.Chip
    basis: str = "calibrated"
    gpus: Values = 1
    expert_parallel: Values = 1
    """The groups among which whole experts are shared out. Within a group each one is sliced."""
    data_parallel: Values = 1
    """The groups among which sequences are shared out. Each has a copy of all but the experts."""

    @property
    def group_gpus(self) -> Values:
        return self.gpus // self.data_parallel

    @property
    def capacity_bytes(self) -> float:
        return float(self.gpus * (self.chip.memory_bytes or math.inf))

    def time_rows(self, operations: Operations, progress: Progress | None) -> GpuRows:
        shard = self.shard(operations)
        plain = self.as_plain_gemms(operations, shard)
        work = self.work(operations, shard, plain.total_ns)
        if self.basis == "ideal":
            own_ns = np.maximum(work.read_ns, work.compute_ns)
            total_ns = np.where(work.is_fused, own_ns, work.gemm_ns)
        else:
            total_ns = work.total_ns(FITTED)
        is_plain = ~(work.is_fused | work.is_expert)
        return GpuRows(total_ns, plain, is_plain, self.chip.calibrated_dtypes)

    @property
    def _fitted_chip(self) -> gpu.Chip:
        return self.chip if self.basis == "ideal" else _with_every_type_fitted(self.chip)

    def as_plain_gemms(
        self, o: Operations, shard: Shard, rows: slice | NDArray[np.intp] = slice(None)
    ) -> gpu.Estimate:
        """Each shard timed as an ordinary GEMM. `rows` says which row each one is of."""
        type_a, type_b = run_types(self.chip, o)
        m, k, n, count = map(np.ceil, shard)
        return gpu.estimate(
            m, k, n, self._fitted_chip, type_a[rows], self.basis, count=count, type_b=type_b[rows]
        )

    def work(self, o: Operations, shard: Shard, gemm_ns: Floats) -> RowWork:
        m, k, n, count = shard
        a_moves, b_moves, c_moves = o.moves
        type_a, type_b = run_types(self.chip, o)
        is_fused = (a_moves * b_moves * c_moves != 1) | (o.unmasked_share != 1)
        rows = m * o.filled_share
        moved_bytes = count * (
            rows * (a_moves * k + c_moves * n) * WIDTHS[o.type_a]
            + b_moves * k * n * WIDTHS[o.type_b]
        )
        gbps, by_type = _rates(self._fitted_chip, self.basis)
        computed = list(map(_computed_type, type_a.tolist(), type_b.tolist()))
        tflops = np.array([by_type[dtype] for dtype in computed])
        is_narrowed = o.a_is_open & o.holds("weights") & np.not_equal(computed, "BF16")
        one_row_ns = 2 * count * k * n * o.unmasked_share / (tflops * 1e3)
        return RowWork(
            gemm_ns=gemm_ns,
            read_ns=moved_bytes / gbps,
            compute_ns=rows * one_row_ns,
            one_row_ns=one_row_ns,
            thinnest_side=np.minimum(k, n),
            is_narrowed=is_narrowed,
            is_fused=is_fused,
            is_expert=o.is_kind("expert"),
        )

    def shard(self, o: Operations) -> Shard:
        is_expert, has_weights = o.is_kind("expert"), o.holds("weights")
        slices = np.where(is_expert, self.gpus / self.expert_parallel, self.group_gpus)
        # Devices beyond the number of heads hold copies of B, and divide the queries instead.
        head_share = np.where(o.divides_by("heads"), np.ceil(o.heads / slices) / o.heads, 1)
        query_share = np.where(o.divides_by("heads"), 1 / (slices * head_share), 1)
        # Dividing the sequences divides m in a GEMM with weights, and `count` in any other.
        groups = self.data_parallel
        m = np.where(has_weights & ~is_expert, np.ceil(o.m / groups), o.m)
        count = np.where(has_weights, o.count, np.ceil(o.count / o.heads / groups) * o.heads)
        return Shard(
            m * np.minimum(query_share, 1),
            o.k / np.where(o.divides_by("rows"), slices, 1),
            o.n / np.where(o.divides_by("columns"), slices, 1),
            np.where(is_expert, np.ceil(o.count / self.expert_parallel), count * head_share),
        )


def run_types(chip: gpu.Chip, o: Operations) -> tuple[NDArray[np.str_], NDArray[np.str_]]:
    """The types of A and B with which each row runs on this chip."""
    keys = (o.type_a * len(TYPES) + o.type_b) * 2 + (o.a_is_open & o.holds("weights"))
    kinds, which = np.unique(keys, return_inverse=True)
    pairs = [
        _run_pair(chip, TYPES[key // 2 // len(TYPES)], TYPES[key // 2 % len(TYPES)], key % 2 == 1)
        for key in kinds.tolist()
    ]
    type_a, type_b = np.array(pairs).T
    return type_a[which], type_b[which]


@cache
def _computed_type(type_a: str, type_b: str) -> str:
    return operands(type_a, type_b).dtype


def _run_pair(chip: gpu.Chip, type_a: str, type_b: str, may_narrow: bool) -> tuple[str, str]:
    if may_narrow and type_b in _FOUR_BIT_FLOATS and type_b in chip.dtypes:
        return type_b, type_b
    if operands(type_a, type_b).dtype in chip.dtypes or "BF16" not in chip.dtypes:
        return type_a, type_b
    # With no peak for the type it computes in BF16, and FP8 then moves just as INT8 does.
    return "BF16", "INT8" if type_b == "FP8" else type_b


def compute_types(chip: gpu.Chip, operations: Operations) -> set[str]:
    """The types in which the chip would compute these rows."""
    return {operands(*pair).dtype for pair in set(zip(*run_types(chip, operations), strict=True))}


def reference_chip(chip: gpu.Chip) -> gpu.Chip:
    """The chip whose efficiency this one is assumed to have: itself, if it has a fit."""
    return chip if chip.fits else gpu.chips()[_SAME_DIE.get(chip.name, "h100_sxm")]


@lru_cache(maxsize=32)
def _with_every_type_fitted(chip: gpu.Chip) -> gpu.Chip:
    """A type that has no fit borrows that of the type nearest in width."""
    reference = reference_chip(chip)

    def fit_for(dtype: str) -> object:
        def distance(other: str) -> tuple[float, bool]:
            return abs(np.log(operands(other).b_bytes / operands(dtype).b_bytes)), other != dtype

        nearest = min(reference.fits, key=lambda fit: distance(fit.dtype))
        return nearest.model_copy(update={"dtype": dtype})

    fits = tuple(map(fit_for, chip.dtypes))
    return chip.model_copy(update={"fits": fits, "sms": chip.sms or reference.sms})


@lru_cache(maxsize=32)
def _rates(chip: gpu.Chip, basis: str) -> tuple[float, dict[str, float]]:
    """The GB/s that the chip reaches on a large one-row GEMM, and its TFLOP/s on a square one."""
    if basis == "ideal":
        return chip.memory_gbps, {dtype: chip.peak_tflops(dtype) for dtype in chip.dtypes}
    first, side = chip.dtypes[0], _LARGE_SIDE
    read_ns = gpu.estimate(1, side, 8 * side, chip, first, basis).total_ns
    tflops = gpu.estimate(side, side, side, chip, list(chip.dtypes), basis).tflops
    gbps = 8 * side**2 * operands(first).b_bytes / read_ns
    return gbps, dict(zip(chip.dtypes, tflops.tolist(), strict=True))
