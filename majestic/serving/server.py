"""The Majestic server as a machine that serves a model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from majestic._checks import Floats, option
from majestic._dtypes import TYPES
from majestic._settings import Limit, Number
from majestic.gpu.engine_fit import LEAST_LAYER_NS
from majestic.server.hardware import PUBLISHED
from majestic.server.inputs import MEMORY_GBPS
from majestic.serving.load import Load, layer_count
from majestic.workload.on_server import ServerMachine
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
LAYER_OVERHEAD_US = Number(
    "Overhead per layer",
    "The server's norms, sampling and scheduling; fitted is the lowest of the GPUs' engines",
    *(0, 1e6),
    integral=False,
    unit="µs",
    none="fitted",
    slider=(0, 256),
)


@dataclass(frozen=True, eq=False)
class ServingMachine(ServerMachine):
    """The server with what its software adds between operations."""

    layer_ns: float

    def time_between(self, operations: Operations) -> dict[str, Floats]:
        return {"overhead": layer_count(operations) * self.layer_ns}


class Server:
    """The server. None gives its memory the published figure, and `math.inf` lifts the limit.

    Args:
        memory_gbps: The memory's bandwidth per AIU.
        memory_gib: Its size in all.
        layer_overhead_us: For norms, sampling and scheduling. None is the lowest fitted on GPUs.
        activations, tiling, server_inputs: As for `workload.estimate`.
    """

    def __init__(
        self,
        memory_gbps: float | None = None,
        memory_gib: float | None = None,
        *,
        layer_overhead_us: float | None = None,
        activations: str = "BF16",
        tiling: Any = None,
        **server_inputs: Any,
    ) -> None:
        self.memory_gbps = MEMORY_GBPS.in_force(MEMORY_GBPS.parse("memory_gbps", memory_gbps))
        self.memory_gib = MEMORY_GIB.in_force(MEMORY_GIB.parse("memory_gib", memory_gib))
        layer_us = LAYER_OVERHEAD_US.parse("layer_overhead_us", layer_overhead_us)
        self.layer_ns: float = LEAST_LAYER_NS if layer_us is None else 1e3 * layer_us
        self.activations = option("activations", activations, TYPES)
        bare = one_server(tiling, server_inputs | {"memory_gbps": self.memory_gbps})
        self.machine = ServingMachine(bare.design, bare.finds_tilings, self.layer_ns)

    def __repr__(self) -> str:
        return f"<Server memory_gbps={self.memory_gbps:g}, memory_gib={self.memory_gib:g}>"

    @property
    def memory_bytes(self) -> float:
        return self.memory_gib * 2**30

    def user_bytes(self, load: Load) -> Floats:
        return load.kv_bytes + load.model.state_bytes()

    def notes(self, load: Load) -> Iterator[str]:
        yield "Traffic between AIUs is not modelled, nor is the server's routing to experts"
