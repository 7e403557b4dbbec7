"""Figures for a workload as a whole: its time over batch sizes, on a GPU, and its memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from majestic import gpu
from majestic._checks import InputError, option
from majestic._dtypes import BYTES, TYPES
from majestic.workload.gemm import Gemm
from majestic.workload.model import PHASES, Model
from majestic.workload.timing import Columns, Tiling, columns, naming_the_row, open_types, timed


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
    state_bytes: int = 0
    """Of recurrent layers."""

    @property
    def resident_bytes(self) -> int:
        return self.weight_bytes + self.kv_bytes + self.state_bytes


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
    kv: str = "BF16",
) -> GpuTotal:
    """Each row is one batched launch, run `repeat` times. The band is that inside a model."""
    rows = columns(gemms, weights, activations, kv)
    result, repeat = _on_gpu(rows, chip, basis), rows["repeat"]
    total_ns = float(result.total_ns @ repeat)
    return GpuTotal(
        total_ns,
        float(result.in_model_low_ns @ repeat),
        float(result.in_model_high_ns @ repeat),
        float((result.total_ns * result.extrapolated) @ repeat) / total_ns,
    )


def _on_gpu(rows: Columns, chip: str | gpu.Chip, basis: str) -> gpu.Estimate:
    def run(part: Columns) -> gpu.Estimate:
        m, k, n, count = (part[size] for size in ("m", "k", "n", "count"))
        return gpu.estimate(
            m, k, n, chip, part["type_a"], basis, count=count, type_b=part["type_b"]
        )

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
    """In a list of GEMMs, every B operand counts once, as what its row says that it holds."""
    kv = option("kv", kv, TYPES)
    if isinstance(workload, Model):
        return Footprint(
            workload.weight_bytes(weights),
            workload.weight_bytes(weights, step_tokens(phase, batch, tokens)),
            math.ceil(workload.kv_elements(batch, tokens) * BYTES[kv]),
            workload.state_bytes(batch),
        )

    types = open_types(weights, "BF16", kv)

    def b_bytes(holds: str) -> int:
        rows = (gemm for gemm in workload if gemm.b_holds == holds)
        return sum(math.ceil(g.macs // g.m * BYTES[g.type_b or types[holds]]) for g in rows)

    held = b_bytes("weights")
    return Footprint(held, held, b_bytes("kv"))
