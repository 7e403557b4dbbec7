"""What `scripts/fit_serving.py` fitted to measured serving runs, and how well."""

import json
from importlib.resources import files
from typing import NamedTuple

from majestic._fitting import Accuracy

ENGINES = {"trtllm": "TensorRT-LLM", "vllm": "vLLM", "sglang": "SGLang"}


class Coefficients(NamedTuple):
    trtllm_layer_ns: float
    vllm_layer_ns: float
    sglang_layer_ns: float
    """What the engine adds to each layer: norms, sampling and scheduling."""
    attention_launch_ns: float
    """The fixed cost of each half of a fused attention."""
    routing_ns: float
    """The fixed cost of choosing a sparse layer's experts."""
    routing_passes: float
    """How often a routed token's activations cross GPU memory on their way to an expert."""
    cache_efficiency: float
    """The share of a large GEMM's bandwidth at which the KV cache is read."""
    small_ring_efficiency: float
    """The share of NVLink's bandwidth that a small all-reduce reaches."""
    prefill_share: float
    """The part of another user's prefill for which decoding waits."""

    def layer_ns(self, engine: str) -> float:
        return float(getattr(self, f"{engine}_layer_ns"))


_SHIPPED = json.loads((files("majestic") / "data" / "serving.json").read_text("utf-8"))
SOURCE: str = _SHIPPED["source"]
MEASURED_CHIPS: list[str] = _SHIPPED["chips"]
FITTED = Coefficients(**_SHIPPED["coefficients"])
ACCURACY = Accuracy(**_SHIPPED["left_out"])
"""On models that were left out of the fit."""
ROOFLINE_ACCURACY = Accuracy(**_SHIPPED["roofline"])
LEAST_LAYER_NS = min(map(FITTED.layer_ns, ENGINES))
