"""Figures for a workload as a whole: its tokens, and what it keeps in memory."""

import math
from dataclasses import dataclass

import numpy as np

from majestic.core.checks import Values
from majestic.core.dtypes import BYTES
from majestic.workload.gemm import Layers
from majestic.workload.model import Model, step_of
from majestic.workload.operations import Operations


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


def tokens_per_s(total_ns: Values, phase: str, batch: Values, tokens: int) -> Values:
    return step_of(phase, batch, tokens).tokens * 1e9 / total_ns


def footprint(
    source: Model | Layers, operations: Operations, batch: int, tokens: int, kv: str
) -> Footprint:
    """For a list of GEMMs, each B counts once, as weights or cache according to its `b_holds`."""
    o = operations

    def total_bytes(matrices: Values, chosen: Values) -> int:
        return math.ceil(float((matrices * o.b_bytes * chosen).sum()))

    is_state, read = o.is_kind("state"), np.minimum(o.b_matrices, o.count * o.repeat)
    held_bytes, active_bytes = (total_bytes(x, o.holds("weights")) for x in (o.b_matrices, read))
    if isinstance(source, Model):
        kv_bytes = math.ceil(source.kv_elements(batch, tokens) * BYTES[source.kv_type(kv)])
        return Footprint(held_bytes, active_bytes, kv_bytes, source.state_bytes(batch))
    kv_bytes = total_bytes(o.b_matrices, o.holds("kv") & ~is_state)
    return Footprint(held_bytes, active_bytes, kv_bytes, total_bytes(o.b_matrices, is_state))
