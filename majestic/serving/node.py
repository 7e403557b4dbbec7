"""A node of GPUs that share every layer by tensor parallelism."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from majestic import gpu
from majestic._checks import Floats, InputError, option, refusal, typed_number
from majestic._dtypes import TYPES
from majestic.gpu.engine_fit import ENGINES, MEASURED_CHIPS
from majestic.serving.load import Load, layer_count
from majestic.workload.on_gpu import STAND_IN_CHIP, GpuMachine
from majestic.workload.operations import Operations

GPU_COUNTS = (1, 2, 4, 8)

# Held, not fitted: times per token cannot tell these apart from the fitted coefficients.
RING_EFFICIENCY = 0.75
SMALL_RING_BYTES = 8e6
HOP_NS = 1500

_ACTIVATION_BYTES = 2


@dataclass(frozen=True)
class NodeMachine(GpuMachine):
    """GPUs with what an engine adds between their operations."""

    engine: str = "vllm"

    def time_between(self, operations: Operations) -> dict[str, Floats]:
        o, fit = operations, self.fit
        blocks, is_routed = o.repeat * o.ends_block, o.is_kind("expert")
        # A slice of every expert needs every routed token; whole experts need only their own.
        routed_bytes = o.routed_rows * o.n * _ACTIVATION_BYTES / self.expert_parallel
        routing_ns = fit.routing_ns + fit.routing_passes * routed_bytes / self.chip.memory_gbps
        return {
            "routing": (blocks * is_routed * routing_ns).sum(axis=-1),
            "all_reduce": (blocks * self._all_reduce_ns(o)).sum(axis=-1),
            "overhead": layer_count(o) * fit.layer_ns(self.engine),
        }

    def _all_reduce_ns(self, o: Operations) -> Floats:
        """A latency for each doubling of the GPUs, and a ring that only large messages fill."""
        message_bytes = o.tokens[..., None] * o.n * _ACTIVATION_BYTES
        ring_bytes = 2 * (self.gpus - 1) / self.gpus * message_bytes
        small = SMALL_RING_BYTES / (SMALL_RING_BYTES + ring_bytes)
        cost = small / self.fit.small_ring_efficiency + (1 - small) / RING_EFFICIENCY
        gbps = self.chip.nvlink_gbps or STAND_IN_CHIP.nvlink_gbps or 1
        return np.asarray(HOP_NS * np.log2(self.gpus) + ring_bytes * cost / gbps)


@dataclass(frozen=True)
class Node:
    """`gpus` of one chip. With `expert_parallel`, whole experts are dealt to that many groups."""

    chip: str | gpu.Chip = "h100_sxm"
    gpus: int = 8
    engine: str = "vllm"
    expert_parallel: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.chip, gpu.Chip):
            object.__setattr__(self, "chip", option("chip", self.chip, tuple(gpu.chips())))
        object.__setattr__(self, "engine", option("engine", self.engine, tuple(ENGINES)))
        for name in ("gpus", "expert_parallel"):
            allowed = [n for n in GPU_COUNTS if name == "gpus" or n <= self.gpus]
            if (count := typed_number(given := getattr(self, name))) not in allowed:
                raise refusal(name, f"one of {', '.join(map(str, allowed))}", given)
            object.__setattr__(self, name, int(count))
        if not (self.spec.memory_gb and self.spec.bf16_tflops):
            raise InputError(f"The chip {self.spec.name} needs memory_gb and bf16_tflops to serve")

    def __str__(self) -> str:
        return f"{self.gpus} × {self.spec.name}"

    @property
    def spec(self) -> gpu.Chip:
        return gpu.chips()[self.chip] if isinstance(self.chip, str) else self.chip

    @property
    def is_measured(self) -> bool:
        return any(self.spec == gpu.chips()[key] for key in MEASURED_CHIPS)

    @property
    def memory_bytes(self) -> float:
        return self.gpus * (self.spec.memory_bytes or 0)

    def user_bytes(self, load: Load) -> Floats:
        return load.kv_bytes * self._cache_copies(load) + load.model.state_bytes()

    def notes(self, load: Load) -> Iterator[str]:
        name, heads = self.spec.name, load.model.heads
        if not self.is_measured:
            yield f"{name} is extrapolated: it has the overheads of the chips that were measured"
        if not self.spec.fits:
            yield f"{name} is taken to reach the same share of its peak as an H100"
        if self.gpus > 1 and not self.spec.nvlink_gbps:
            yield f"{name} is taken to have an H100's {STAND_IN_CHIP.nvlink_gbps:g} GB/s link"
        stored = {TYPES[dtype] for dtype in load.prefill.type_b[load.prefill.holds("weights")]}
        for dtype in sorted(stored - {*self.spec.dtypes, "FP16"}):
            yield f"{name} has no {dtype} peak, so it computes in BF16"
        if load.model.recurrent or load.model.indexer:
            yield "No measured run had recurrent layers or sparse attention: the band may not hold"
        if heads % self.gpus:
            yield f"An engine may refuse to split {heads:,} heads over {self.gpus} GPUs"

    def _cache_copies(self, load: Load) -> float:
        """A cache splits by KV head at the finest, so further GPUs hold copies."""
        heads = 1 if load.model.latent else load.model.kv_heads
        return self.gpus * -(-heads // self.gpus) / heads

    @property
    def machine(self) -> NodeMachine:
        return NodeMachine(
            self.spec, "calibrated", self.gpus, self.expert_parallel, engine=self.engine
        )
