"""The settings that describe serving: the users, the nodes, and the server's memory."""

from dataclasses import dataclass, replace
from typing import Any

from majestic._settings import Choice, Flag, Number, declare
from majestic.gpu.engine_fit import ENGINES
from majestic.serving.load import MAX_TOKENS, MAX_USERS
from majestic.serving.node import GPU_COUNTS
from majestic.serving.server import LAYER_OVERHEAD_US, MEMORY_GIB

FEWEST = "fewest"
_COUNTS = {FEWEST: "Fewest that hold it"} | {str(count): str(count) for count in GPU_COUNTS}
_TARGET = Number("Latency target", "The longest time per token that a user accepts", 1e-3, 1e9)


class _Count(Choice):
    def _parse(self, name: str, raw: object) -> Any:
        """A scenario file may give it as a number."""
        return super()._parse(name, str(raw).removesuffix(".0"))


def _tokens(label: str, help: str) -> Any:
    return declare(1024, Number(label, help, high=MAX_TOKENS, slider=(1, 131_072)))


@dataclass(frozen=True, kw_only=True)
class ServingSettings:
    concurrency: int = declare(
        32, Number("Users", "Requests in progress at once", high=MAX_USERS, slider=(1, 4096))
    )
    prompt_tokens: int = _tokens("Prompt tokens", "The length of each request")
    output_tokens: int = _tokens("Output tokens", "The length of each answer")
    tpot_target_ms: float = declare(
        50.0, replace(_TARGET, integral=False, unit="ms a token", slider=(1, 1024))
    )
    gpus: str = declare(
        FEWEST, _Count("GPUs", "In each node; fewest must hold the model and its users", _COUNTS)
    )
    engine: str = declare("vllm", Choice("Engine", "The GPUs' serving software", ENGINES))
    expert_parallel: bool = declare(
        False, Flag("Expert parallelism", "Deal whole experts out to the GPUs, instead of slices")
    )
    memory_gib: float | None = declare(None, MEMORY_GIB)
    layer_overhead_us: float | None = declare(None, LAYER_OVERHEAD_US)
