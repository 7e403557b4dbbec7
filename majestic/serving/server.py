"""The Majestic server as a machine that serves a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from majestic.core.checks import Floats, option
from majestic.core.dtypes import TYPES
from majestic.core.settings import Limit, Number
from majestic.gpu.engine_fit import ENGINES, FITTED
from majestic.server import Estimate
from majestic.server.hardware import PUBLISHED, VENDOR
from majestic.server.inputs import MAX_SPLIT, MEMORY_GBPS
from majestic.server.search import K_STEP, search, smallest
from majestic.serving.load import Load, Memory, all_reduces, sampled_tokens
from majestic.workload import Model
from majestic.workload.evaluation import Times, evaluate
from majestic.workload.on_server import ServerMachine, tilings_of
from majestic.workload.operations import Operations
from majestic.workload.timing import one_server

MEMORY_GIB = Limit(
    "Memory size",
    f"The memory of all the AIUs together. A claim of {PUBLISHED['memory_gib'].source}",
    *(0.001, 1e9),
    unit="GiB",
    slider=(16, 262_144),
    published=float(PUBLISHED["memory_gib"].value),
)
POWER_KW = Number(
    "Server's power",
    f"The most that it draws with all its AIUs. A claim of {PUBLISHED['power_kw'].source}",
    *(0.001, 1e6),
    integral=False,
    unit="kW",
    none="published",
    slider=(1, 128),
)
LAYER_OVERHEAD_US = Number(
    "Overhead per layer",
    "The server's norms, sampling and scheduling; fitted is what the rival's engine takes",
    *(0, 1e6),
    integral=False,
    unit="µs",
    none="fitted",
    slider=(0, 256),
)
HOP_US = replace(
    LAYER_OVERHEAD_US,
    label="Wait between AIUs",
    help="At each point where GPUs would all-reduce; fitted is one hop between GPUs",
)
POOL_PASSES = Number(
    "Passes through memory",
    "How often each AIU moves a message that GPUs would all-reduce: we assume a write and a read",
    *(0, 100),
    integral=False,
    slider=(0, 8),
)

_PASSES_TRIED = (0, 0.35, 1, 2, 3, 4)


@dataclass(frozen=True, eq=False)
class ServerLayout(ServerMachine):
    """The server with its memory's size, and what its software adds between operations."""

    memory_bytes: float
    layer_ns: float
    user_ns: float
    hop_ns: float
    pool_passes: float

    data_parallel = 1

    def times(self, operations: Operations) -> Times[Estimate]:
        self.check(operations)
        return evaluate(operations, self)

    def quick_times(self, operations: Operations) -> Times[Estimate]:
        """Tries only the splits of K that fill the MINDs for about `_PASSES_TRIED` passes."""
        if not (self.finds_tilings and self.design.allow_split.all()):
            return self.times(operations)
        self.check(operations)
        design = smallest(self._design_for(operations))
        filling = np.broadcast_to(design.slots / design.tiles, design.shape)
        most = np.clip(design.k // K_STEP, 1, MAX_SPLIT)
        splits = np.clip(np.floor(np.multiply.outer(_PASSES_TRIED, filling)), 1, most)
        tried = search(design.given(allow_split=np.array(False), split_k=splits))
        best = tried.total_ns.argmin(axis=0)[None]
        tilings = {x: np.take_along_axis(v, best, 0)[0] for x, v in tilings_of(tried).items()}
        return evaluate(operations, self.holding(tilings))

    def can_run(self, times: Times[Estimate]) -> bool:
        return bool(times.rows.fits.all())

    def time_between(self, operations: Operations) -> dict[str, Floats]:
        count, message_bytes = all_reduces(operations)
        # The last axis of a figure is that of the rows.
        aius, gbps = (np.atleast_1d(x)[..., 0] for x in (self.design.aius, self.design.memory_gbps))
        each_ns = self.hop_ns + self.pool_passes * message_bytes / gbps
        return {
            "all_reduce": count * each_ns * (aius > 1),
            "overhead": count / 2 * self.layer_ns + sampled_tokens(operations) * self.user_ns,
        }

    def memory(self, load: Load) -> Memory:
        weight_bytes = load.model.stored_bytes(load.types.weights)
        room_bytes = self.memory_bytes - weight_bytes
        user_bytes = load.cache_bytes(load.final_tokens)
        most_users = np.floor(max(room_bytes, 0) / user_bytes)
        return Memory(weight_bytes, room_bytes, user_bytes, most_users)


class Server:
    """The server. None gives a figure its published value, and `math.inf` lifts a memory's limit.

    Args:
        memory_gbps: The memory's bandwidth per AIU.
        memory_gib: Its size in all.
        engine, layer_overhead_us: For norms, sampling and scheduling it pays the overhead that is
            given, or else that of the GPUs' engine.
        hop_us, pool_passes: Where GPUs would all-reduce, each AIU waits so long (None is a GPU's
            hop), and moves the message to or from memory so often.
        power_kw: The most that a server of twelve AIUs draws.
        activations, tiling, server_inputs: As for `workload.estimate`.
    """

    host_bytes = 0.0

    def __init__(
        self,
        memory_gbps: float | None = None,
        memory_gib: float | None = None,
        *,
        engine: str = "vllm",
        layer_overhead_us: float | None = None,
        hop_us: float | None = None,
        pool_passes: float = 2,
        power_kw: float | None = None,
        activations: str = "BF16",
        tiling: Any = None,
        **server_inputs: Any,
    ) -> None:
        self.memory_gbps = MEMORY_GBPS.in_force(MEMORY_GBPS.parse("memory_gbps", memory_gbps))
        self.memory_gib = MEMORY_GIB.in_force(MEMORY_GIB.parse("memory_gib", memory_gib))
        self.activations = option("activations", activations, TYPES)
        engine = option("engine", engine, tuple(ENGINES))
        layer_us = LAYER_OVERHEAD_US.parse("layer_overhead_us", layer_overhead_us)
        hop_us = HOP_US.parse("hop_us", hop_us)
        bare = one_server(tiling, server_inputs | {"memory_gbps": self.memory_gbps})
        self.layout = ServerLayout(
            bare.design,
            bare.finds_tilings,
            memory_bytes=self.memory_gib * 2**30,
            layer_ns=FITTED.layer_ns(engine) if layer_us is None else 1e3 * layer_us,
            user_ns=FITTED.user_ns(engine) if layer_us is None else 0.0,
            hop_ns=FITTED.hop_ns if hop_us is None else 1e3 * hop_us,
            pool_passes=POOL_PASSES.parse("pool_passes", pool_passes),
        )
        whole_kw = POWER_KW.parse("power_kw", power_kw) or float(PUBLISHED["power_kw"].value)
        self.power_kw: float = whole_kw * bare.design.aius.item() / VENDOR.aius_per_server

    def __repr__(self) -> str:
        return f"<Server memory_gbps={self.memory_gbps:g}, memory_gib={self.memory_gib:g}>"

    def layouts(self, model: Model) -> list[ServerLayout]:
        return [self.layout]

    def notes(self, load: Load) -> Iterator[str]:
        if load.model.experts:
            yield "The server pays nothing to route tokens to experts"
