"""The settings that describe serving: the load, the rival, and the server."""

from dataclasses import dataclass, replace
from typing import Any

from majestic.core.settings import Choice, Flag, Number, declare
from majestic.kit.settings import CHIP_NAMES, SharedSettings
from majestic.serving import load, node, server

SYSTEM, FEWEST, BEST = "system", "fewest", "best"
GPU_COUNTS = (1, 2, 4, 8, 16, 32, 64, 72)
_COUNTS = {SYSTEM: "A whole node or rack", FEWEST: "Fewest that hold it"}
_COUNTS |= {str(count): str(count) for count in range(1, node.MAX_GPUS + 1)}


class _Count(Choice):
    def _parse(self, name: str, raw: object) -> Any:
        """A scenario file may give it as a number."""
        return super()._parse(name, str(raw).removesuffix(".0"))


def _tokens(label: str, help: str) -> Any:
    return declare(1024, Number(label, help, high=load.MAX_TOKENS, usual_range=(1, 1_048_576)))


def _of_node(name: str, low: float, high: float) -> Any:
    return declare(None, replace(node.SETTINGS[name], usual_range=(low, high)))


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    node_chip: str = declare(
        "b200_sxm", Choice("Rival", "The chip of the node or rack", CHIP_NAMES)
    )
    prompt_tokens: int = _tokens("Prompt tokens", "Each request, with the conversation so far")
    output_tokens: int = _tokens("Output tokens", "The length of each answer")
    cached_pct: float = declare(
        90.0,
        Number(
            "Seen before",
            "The part of a prompt that needs no prefill while its conversation's cache is kept",
            low=0,
            high=100,
            integral=False,
            unit="%",
        ),
    )
    pause_s: float = declare(30.0, load.PAUSE_S)
    mean_pause_s: float | None = declare(None, load.MEAN_PAUSE_S)
    tpot_target_ms: float = declare(50.0, load.TPOT_TARGET_MS)
    ttft_target_s: float | None = declare(None, load.TTFT_TARGET_S)

    draft_tokens: int | None = declare(None, load.DRAFT_TOKENS)
    accepted_tokens: float | None = declare(None, replace(load.ACCEPTED_TOKENS, usual_range=(1, 4)))
    pools: str = declare(
        BEST, Choice(load.POOLS.label, load.POOLS.help, {BEST: "Best", **load.POOLS.options})
    )

    gpus: str = declare(
        SYSTEM, _Count("GPUs", "A node grows until the model leaves room for its users", _COUNTS)
    )
    held_users: int = declare(
        32,
        Number(
            "Users to hold",
            "The fewest GPUs are those that hold the model and so many users' caches",
            high=load.MAX_USERS,
            usual_range=(1, 4096),
        ),
    )
    engine: str = declare(node.Node.engine, node.SETTINGS["engine"])
    data_parallel: int | None = _of_node("data_parallel", 1, node.MAX_GPUS)
    expert_parallel: bool = declare(
        False,
        Flag("Expert parallelism", "Deal out whole experts even in one group of up to 8 GPUs"),
    )
    memory_fraction: float | None = _of_node("memory_fraction", 0.5, 1)
    host_gib: float | None = _of_node("host_gib", 0, 65_536)
    host_gbps: float | None = _of_node("host_gbps", 8, 1024)
    storage_gib: float | None = _of_node("storage_gib", 0, 524_288)
    storage_gbps: float | None = _of_node("storage_gbps", 1, 128)
    gpu_kw: float | None = _of_node("gpu_kw", 0.25, 4)
    gpu_usd_per_hour: float | None = _of_node("gpu_usd_per_hour", 0.5, 16)

    power_kw: float | None = declare(None, server.POWER_KW)
    layer_overhead_us: float | None = declare(None, server.LAYER_OVERHEAD_US)
    hop_us: float | None = declare(None, server.HOP_US)
    pool_passes: float = declare(2.0, server.POOL_PASSES)
