"""The Majestic server as a machine that serves a model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats, option
from majestic.core.dtypes import TYPES
from majestic.core.settings import Number
from majestic.gpu.engine_fit import ENGINES, FITTED
from majestic.server.hardware import PUBLISHED, VENDOR
from majestic.server.inputs import MEMORY_GBPS, MEMORY_GIB
from majestic.serving._quick_tilings import quick_tilings
from majestic.serving.load import Load
from majestic.serving.machine import Memory, StepTimes, Tier, all_reduces, column, sampled_tokens
from majestic.serving.node import divisors
from majestic.workload.evaluation import evaluate
from majestic.workload.on_server import ServerMachine
from majestic.workload.operations import Operations
from majestic.workload.timing import one_server

POWER_KW = Number(
    "Server's power",
    f"The most that it draws with all its AIUs. A claim of {PUBLISHED['power_kw'].source}",
    low=0.001,
    high=1e6,
    integral=False,
    unit="kW",
    none="published",
    usual_range=(1, 128),
)
LAYER_OVERHEAD_US = Number(
    "Overhead per layer",
    "The server's norms, sampling and scheduling; fitted is what the rival's engine takes",
    low=0,
    high=1e6,
    integral=False,
    unit="µs",
    none="fitted",
    usual_range=(0, 256),
)
HOP_US = replace(
    LAYER_OVERHEAD_US,
    label="Wait between AIUs",
    help="At each point where GPUs would all-reduce; fitted is one hop between GPUs",
)
POOL_PASSES = Number(
    "Passes through memory",
    "How often each AIU moves a message that GPUs would all-reduce: we assume a write and a read",
    low=0,
    high=100,
    integral=False,
    usual_range=(0, 8),
)


@dataclass(frozen=True, eq=False)
class ServerLayouts(ServerMachine):
    """Workers of AIUs, which share the memory and one copy of the weights. Each is one group."""

    machine_aius: int
    layer_ns: float
    user_ns: float
    hop_ns: float
    pool_passes: float

    @property
    def devices(self) -> Floats:
        return column(self.design.aius.ravel())

    @property
    def data_parallel(self) -> Floats:
        return np.ones_like(self.devices)

    @property
    def expert_parallel(self) -> Floats:
        return np.ones_like(self.devices)

    def take(self, rows: NDArray[np.intp]) -> Self:
        return self.given(aius=self.devices[rows])

    def times(self, operations: Operations, *, quick: bool = False) -> StepTimes:
        machine = self
        if quick and self.finds_tilings:
            machine = self.holding(quick_tilings(self._design_for(operations)))
        else:
            self.check(operations)
        times = evaluate(operations, machine)
        runs = bool(self.fits_in_sram(times.rows).all())
        if not runs:
            self.check(operations)  # It names the row, if no tiling at all fits.
        return StepTimes(times.terms, runs)

    def time_between(self, operations: Operations) -> dict[str, Floats]:
        count, message_bytes = all_reduces(operations)
        each_ns = self.hop_ns + self.pool_passes * message_bytes / self.design.memory_gbps.item()
        return {
            "all_reduce": np.where(self.devices > 1, count * each_ns, 0),
            "overhead": count / 2 * self.layer_ns + sampled_tokens(operations) * self.user_ns,
        }

    def cache_bytes(self, load: Load, tokens: Floats) -> Floats:
        return load.cache_bytes(tokens) * np.ones_like(self.devices)

    def memory(self, load: Load) -> Memory:
        weight_bytes = load.model.stored_bytes(load.types.weights)
        return Memory(
            weight_bytes=np.full_like(self.devices, weight_bytes),
            room_bytes=(self.capacity_bytes - weight_bytes) * self.devices / self.machine_aius,
            user_bytes=self.cache_bytes(load, load.final_tokens),
        )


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

    usd_per_hour = math.nan
    tiers = (Tier(room_bytes=0, gbps=math.inf), Tier(room_bytes=0, gbps=math.inf))
    handover_gbps = math.inf
    """Its workers share one memory, so no cache moves between them."""
    network_gbps = math.inf
    """Not published. We take it to keep up with the GPUs at the other end."""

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
        memory = {"memory_gbps": self.memory_gbps, "memory_gib": self.memory_gib}
        bare = one_server(tiling, server_inputs | memory)
        self.devices = int(bare.design.aius.item())
        self.layout = ServerLayouts(
            bare.design,
            bare.finds_tilings,
            machine_aius=self.devices,
            layer_ns=FITTED.layer_ns(engine) if layer_us is None else 1e3 * layer_us,
            user_ns=FITTED.user_ns(engine) if layer_us is None else 0.0,
            hop_ns=FITTED.hop_ns if hop_us is None else 1e3 * hop_us,
            pool_passes=POOL_PASSES.parse("pool_passes", pool_passes),
        )
        whole_kw = POWER_KW.parse("power_kw", power_kw) or float(PUBLISHED["power_kw"].value)
        self.power_kw: float = whole_kw * self.devices / VENDOR.aius_per_server

    def __repr__(self) -> str:
        return f"<Server memory_gbps={self.memory_gbps:g}, memory_gib={self.memory_gib:g}>"

    def layouts(self, load: Load) -> ServerLayouts:
        return self.worker_layouts(load, self.devices)

    def worker_layouts(self, load: Load, size: int | None) -> ServerLayouts:
        return self.layout.given(aius=column([size] if size else divisors(self.devices)))

    def notes(self, load: Load) -> Iterator[str]:
        if load.model.experts:
            yield "The server pays nothing to route tokens to experts"
