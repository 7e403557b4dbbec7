"""Figures for a workload as a whole: its time over batch sizes, on a GPU, and its memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from majestic import gpu
from majestic._checks import InputError, option
from majestic.server.rates import BYTES_PER_ELEMENT, TYPES
from majestic.workload._estimate import Columns, Tiling, columns, naming_the_row, timed
from majestic.workload._gemm import Gemm
from majestic.workload._lowering import params_touched
from majestic.workload._model import PHASES, Model


class GpuTotal(NamedTuple):
    total_ns: float
    low_ns: float
    high_ns: float
    extrapolated_share: float
    """The part of `total_ns` spent in GEMMs unlike those that the calibration measured."""


@dataclass(frozen=True)
class Footprint:
    weight_bytes: int
    """All GEMM weights, which must be resident somewhere."""
    active_weight_bytes: int
    """Those that this step reads: of the experts, only the ones that its tokens reach."""
    kv_bytes: int

    @property
    def resident_bytes(self) -> int:
        return self.weight_bytes + self.kv_bytes

    def keep_up_gbps(self, total_ns: float, aius: int) -> float:
        """The mean bandwidth per AIU that moves the active weights and the cache once a step."""
        return (self.active_weight_bytes + self.kv_bytes) / total_ns / aius


def step_tokens(phase: str, batch: int, tokens: int) -> int:
    """The tokens that one pass handles."""
    return batch if option("phase", phase, PHASES) == "decode" else batch * tokens


def tokens_per_s(total_ns: float, phase: str, batch: int, tokens: int) -> float:
    return step_tokens(phase, batch, tokens) * 1e9 / total_ns


def batch_curve(
    model: Model,
    batches: Sequence[int],
    *,
    phase: str = "prefill",
    tokens: int = 128,
    logits: str = "last",
    weights: str = "BF16",
    activations: str = "BF16",
    kv: str = "BF16",
    tiling: Tiling | None = None,
    chip: str | gpu.Chip | None = None,
    basis: str = "ideal",
    **server_inputs: Any,
) -> pd.DataFrame:
    """`batch`, `total_ns` and `tokens_per_s` in one vectorised call, on Majestic or on `chip`."""
    if not len(batches):
        raise InputError("batches needs at least one batch size")
    steps = [model.gemms(phase, b, tokens, logits, weights, activations, kv) for b in batches]
    rows = columns([gemm for step in steps for gemm in step])
    if chip is None:
        each_ns = timed(rows, ["total_ns"], tiling, server_inputs)["total_ns"]
    else:
        each_ns = _on_gpu(rows, chip, basis).total_ns
    owner = np.repeat(np.arange(len(steps)), [len(step) for step in steps])
    total_ns = np.bincount(owner, weights=each_ns * rows["repeat"])
    rates = [tokens_per_s(ns, phase, b, tokens) for b, ns in zip(batches, total_ns, strict=True)]
    return pd.DataFrame({"batch": batches, "total_ns": total_ns, "tokens_per_s": rates})


def gpu_total(
    gemms: Sequence[Gemm],
    chip: str | gpu.Chip,
    basis: str = "ideal",
    *,
    weights: str = "BF16",
    activations: str = "BF16",
) -> GpuTotal:
    """Each row is one batched launch, run `repeat` times, in FP8 if either operand is."""
    rows = columns(gemms, weights, activations)
    result, repeat = _on_gpu(rows, chip, basis), rows["repeat"]
    total_ns = float(result.total_ns @ repeat)
    return GpuTotal(
        total_ns,
        float(result.low_ns @ repeat),
        float(result.high_ns @ repeat),
        float((result.total_ns * result.extrapolated) @ repeat) / total_ns,
    )


def _on_gpu(rows: Columns, chip: str | gpu.Chip, basis: str) -> gpu.Estimate:
    def run(part: Columns) -> gpu.Estimate:
        dtype = np.where((part["type_a"] == "FP8") | (part["type_b"] == "FP8"), "FP8", "BF16")
        m, k, n, count = (part[size] for size in ("m", "k", "n", "count"))
        return gpu.estimate(m, k, n, chip, dtype, basis, count=count)

    return naming_the_row(run, rows)


def footprint(
    workload: Model | Sequence[Gemm],
    *,
    phase: str = "prefill",
    batch: int = 1,
    tokens: int = 128,
    weights: str = "BF16",
    kv: str = "BF16",
) -> Footprint:
    """A list of GEMMs has no cache, and every B operand counts as weights of its own."""
    weights = option("weights", weights, TYPES)
    if not isinstance(workload, Model):
        b_bytes = sum(g.macs // g.m * BYTES_PER_ELEMENT[g.type_b or weights] for g in workload)
        return Footprint(b_bytes, b_bytes, 0)
    kv_bytes = workload.kv_elements(batch, tokens) * BYTES_PER_ELEMENT[option("kv", kv, TYPES)]
    touched = params_touched(workload, step_tokens(phase, batch, tokens))
    width = BYTES_PER_ELEMENT[weights]
    return Footprint(workload.matmul_params * width, touched * width, kv_bytes)
