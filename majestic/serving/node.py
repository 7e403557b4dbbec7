"""A node of GPUs that share every layer by tensor parallelism."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from majestic import gpu
from majestic._checks import Floats, InputError, option, refusal, typed_number
from majestic._dtypes import TYPES
from majestic.serving.bill import ATTENTION, EXPERTS, WIDTHS, Load, Pass, blocks
from majestic.serving.fit import ENGINES, MEASURED_CHIPS

GPU_COUNTS = (1, 2, 4, 8)

# Held, not fitted: times per token cannot tell these apart from the fitted coefficients.
WEIGHT_EFFICIENCY = 0.9
ATTENTION_EFFICIENCY = 0.45
RING_EFFICIENCY = 0.75
SMALL_RING_BYTES = 8e6
HOP_NS = 1500
EXPERT_TILE_ROWS = 64

_ACTIVATION_BYTES = 2
_LARGE_SIDE = 8192
_STAND_IN = gpu.chips()["h100_sxm"]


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
            yield f"{name} is taken to have an H100's {_STAND_IN.nvlink_gbps:g} GB/s between chips"
        if load.weights in TYPES and load.weights not in (*self.spec.dtypes, "FP16"):
            yield f"{name} has no {load.weights} peak, so it computes in BF16"
        if load.model.recurrent or load.model.indexer:
            yield "No measured run had recurrent layers or sparse attention: the band may not hold"
        if heads % self.gpus:
            yield f"An engine may refuse to split {heads:,} heads over {self.gpus} GPUs"

    def _cache_copies(self, load: Load) -> float:
        """A cache splits by KV head at the finest, so further GPUs hold copies."""
        heads = 1 if load.model.latent else load.model.kv_heads
        return self.gpus * -(-heads // self.gpus) / heads

    def times(self, load: Load) -> tuple[dict[str, Floats], Floats]:
        """The terms of the time per token, and the time to the first token."""
        return load.with_prefills(*(self._terms(load, p) for p in (load.decode, load.prefill)))

    def _terms(self, load: Load, step: Pass) -> dict[str, Floats]:
        model, fit, gbps = load.model, load.fit, self.spec.memory_gbps
        terms = step.by_part(self._gemm_ns(load, step) + fit.launch_ns)
        terms[ATTENTION] += step.state_bytes / (self.gpus * gbps * fit.cache_efficiency)
        message_bytes = step.tokens * model.hidden * _ACTIVATION_BYTES
        if experts := model.experts:
            # A slice of every expert needs every routed token; whole experts need only their own.
            routed_bytes = experts.per_token * message_bytes / self.expert_parallel
            routing_ns = fit.routing_ns + fit.routing_passes * routed_bytes / gbps
            terms["routing"] = experts.layers * routing_ns
        terms["all_reduce"] = blocks(model) * self._all_reduce_ns(load, message_bytes)
        terms["overhead"] = np.asarray(blocks(model) / 2 * fit.layer_ns(self.engine))
        return terms

    def _gemm_ns(self, load: Load, step: Pass) -> Floats:
        """On one GPU: reading its share of B and computing, which overlap in part."""
        rows, chip, is_cache = step.rows, self.spec, step.of_part(ATTENTION)
        numbers = rows["k"] * rows["n"] * rows["count"] / self.gpus
        cache_cost = self._cache_copies(load) / load.fit.cache_efficiency
        cost = np.where(is_cache, cache_cost, 1 / WEIGHT_EFFICIENCY)
        read_ns = numbers * rows["moves_b"] * WIDTHS[rows["type_b"]] * cost / chip.memory_gbps

        attention_tflops = ATTENTION_EFFICIENCY * chip.peak_tflops("BF16")
        tflops = np.where(is_cache, attention_tflops, _sustained_tflops(chip)[rows["type_b"]])
        padded_m = rows["m"] + EXPERT_TILE_ROWS * step.of_part(EXPERTS)
        return np.asarray(np.hypot(read_ns, 2 * padded_m * numbers / (tflops * 1e3)))

    def _all_reduce_ns(self, load: Load, message_bytes: Floats) -> Floats:
        """A latency for each doubling of the GPUs, and a ring that only large messages fill."""
        ring_bytes = 2 * (self.gpus - 1) / self.gpus * message_bytes
        small = SMALL_RING_BYTES / (SMALL_RING_BYTES + ring_bytes)
        cost = small / load.fit.small_ring_efficiency + (1 - small) / RING_EFFICIENCY
        gbps = self.spec.nvlink_gbps or _STAND_IN.nvlink_gbps or 1
        return np.asarray(HOP_NS * np.log2(self.gpus) + ring_bytes * cost / gbps)


def compute_type(chip: gpu.Chip, weights: str) -> str:
    """The weights' own type where the chip has a peak for it. Otherwise they are widened."""
    return weights if weights in chip.dtypes else "BF16"


@lru_cache(maxsize=32)
def _sustained_tflops(chip: gpu.Chip) -> Floats:
    """By type of the weights: the peak, at the calibrated model's efficiency on a large GEMM."""
    fitted, rates = chip if chip.fits else _STAND_IN, []
    for dtype in (compute_type(chip, weights) for weights in TYPES):
        known = dtype if dtype in fitted.calibrated_dtypes else fitted.calibrated_dtypes[-1]
        large = gpu.estimate(_LARGE_SIDE, _LARGE_SIDE, _LARGE_SIDE, fitted, known, "calibrated")
        rates.append(large.tflops / fitted.peak_tflops(known) * chip.peak_tflops(dtype))
    return np.array(rates)
