"""What `scripts/fit_serving.py` fitted to measured serving runs, and how well."""

import json
from importlib.resources import files
from typing import NamedTuple

from majestic.core.fitting import Accuracy

ENGINES = {"trtllm": "TensorRT-LLM", "vllm": "vLLM", "sglang": "SGLang"}


class EngineCoefficients(NamedTuple):
    trtllm_layer_ns: float
    vllm_layer_ns: float
    sglang_layer_ns: float
    """What the engine adds to each layer: norms, sampling and scheduling."""
    sglang_user_ns: float
    """What SGLang adds to a step for each user. The runs show none in the other engines."""
    vllm_latent_passes: float
    """vLLM's further passes over a batch of long latent caches."""
    fused_quantise_ns: float
    """The time that a quantised GEMM saves in a model, where the previous kernel quantises A."""
    routing_ns: float
    """The fixed cost of choosing a sparse layer's experts."""
    cache_efficiency: float
    expert_efficiency: float
    """The shares of a large GEMM's bandwidth at which the cache and the experts are read."""
    expert_compute_efficiency: float
    """The share of a large GEMM's rate that experts reach."""
    expert_padding_rows: float
    """The empty rows that an expert computes beside its tokens."""
    expert_thin_side: float
    """The k or n of a slice of an expert at which its rate is halved."""
    small_ring_efficiency: float
    """The share of the link's bandwidth that a small all-reduce reaches."""
    hop_ns: float
    network_hop_ns: float
    """An all-reduce's latency for each doubling of the GPUs, within NVLink and beyond it."""
    exchange_ns: float
    network_exchange_ns: float
    """The latency of sending tokens to other groups' experts, within NVLink and beyond it."""
    prefill_share: float
    """The part of another user's prefill for which decoding waits."""

    def layer_ns(self, engine: str) -> float:
        return float(getattr(self, f"{engine}_layer_ns"))

    def user_ns(self, engine: str) -> float:
        return self.sglang_user_ns if engine == "sglang" else 0.0


_SHIPPED = json.loads((files("majestic") / "data" / "serving.json").read_text("utf-8"))
SOURCE: str = _SHIPPED["source"]
MEASURED_CHIPS: list[str] = _SHIPPED["chips"]
FITTED = EngineCoefficients(**_SHIPPED["coefficients"])
FASTEST_ENGINE = min(ENGINES, key=FITTED.layer_ns)
ACCURACY = Accuracy(**_SHIPPED["left_out"])
"""The fit's accuracy on models that it did not see."""
