"""A node or a rack of GPUs, and the layouts in which it can run a model."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from majestic import gpu
from majestic.core.checks import InputError, option, refusal
from majestic.core.dtypes import TYPES
from majestic.core.lazy import cached_property
from majestic.core.settings import Choice, Number, declare
from majestic.gpu.engine_fit import ENGINES, MEASURED_CHIPS
from majestic.serving.load import Load
from majestic.serving.node_layout import NodeLayout, one_token
from majestic.workload import Model
from majestic.workload.on_gpu import reference_chip

MAX_GPUS, NODE_GPUS = 72, 8
HOST_GIB_PER_GPU = 256
"""Nodes of eight in MLPerf's submissions have about 2 TB."""


_STAND_INS = {
    "nvlink_gbps": (450.0, "an H100's {:g} GB/s link"),
    "nvlink_gpus": (NODE_GPUS, ""),
    "network_gbps": (50.0, ""),
    "host_gbps": (128.0, "a host link of {:g} GB/s, the best known"),
    "power_kw": (1.275, "a power of {:g} kW, the lowest known"),
    "usd_per_hour": (1.3, "a cost of ${:.2f} an hour, the lowest known"),
}
"""Each figure's value for a chip that lacks it, and the words of the note that says so."""


def _amount(label: str, help: str, low: float, high: float, unit: str) -> Any:
    return declare(None, Number(label, help, low, high, integral=False, unit=unit, none="usual"))


def _groups(label: str, help: str, none: str) -> Any:
    return declare(None, Number(label, help, high=MAX_GPUS, none=none))


@dataclass(frozen=True)
class Node:
    """`gpus` of one chip. docs/serving.md describes each argument, and what None stands for."""

    chip: str | gpu.Chip = "h100_sxm"
    gpus: int = declare(NODE_GPUS, Number("GPUs", "In the node or rack", high=MAX_GPUS))
    engine: str = declare("vllm", Choice("Engine", "The GPUs' serving software", ENGINES))
    expert_parallel: int | None = _groups("Expert groups", "Each has whole experts", "usual")
    data_parallel: int | None = _groups(
        "Data-parallel groups", "Groups of GPUs that each attend for their own users", "best"
    )
    _: KW_ONLY
    memory_fraction: float | None = _amount(
        "Memory fraction", "The share of a GPU's memory that the engine takes", 0.01, 1, ""
    )
    host_gib: float | None = _amount(
        "Host memory",
        f"For idle caches, in all; usually {HOST_GIB_PER_GPU} GiB a GPU. 0 turns offloading off",
        *(0, 1e9, "GiB"),
    )
    host_gbps: float | None = _amount(
        "Host link", "From the host's memory to one GPU", 1e-3, 1e9, "GB/s"
    )
    gpu_kw: float | None = _amount(
        "Power a GPU", "A GPU's share of its system's most power", 1e-6, 1e6, "kW"
    )
    gpu_usd_per_hour: float | None = _amount(
        "Cost a GPU", "Of owning and running it", 1e-6, 1e6, "$ an hour"
    )

    activations = "BF16"

    def __post_init__(self) -> None:
        if not isinstance(self.chip, gpu.Chip):
            object.__setattr__(self, "chip", option("chip", self.chip, tuple(gpu.chips())))
        for name, setting in SETTINGS.items():
            object.__setattr__(self, name, setting.parse(name, getattr(self, name)))
        for name in ("expert_parallel", "data_parallel"):
            if (groups := getattr(self, name)) and self.gpus % groups:
                raise refusal(name, f"one of {', '.join(map(str, self._divisors))}", groups)
        if not (self.spec.memory_gb and self.spec.bf16_tflops):
            raise InputError(f"The chip {self.spec.name} needs memory_gb and bf16_tflops to serve")

    def __str__(self) -> str:
        return f"{self.gpus} × {self.spec.name}"

    @property
    def spec(self) -> gpu.Chip:
        return gpu.chips()[self.chip] if isinstance(self.chip, str) else self.chip

    @cached_property
    def _known(self) -> dict[str, float | None]:
        own = {"host_gbps": self.host_gbps, "power_kw": self.gpu_kw}
        own["usd_per_hour"] = self.gpu_usd_per_hour
        return {name: own.get(name) or getattr(self.spec, name) for name in _STAND_INS}

    def figure(self, name: str) -> float:
        """Of one GPU: the user's, the chip's, or else a stand-in."""
        return self._known[name] or _STAND_INS[name][0]

    @property
    def power_kw(self) -> float:
        return self.gpus * self.figure("power_kw")

    @property
    def usd_per_hour(self) -> float:
        return self.gpus * self.figure("usd_per_hour")

    @property
    def host_bytes(self) -> float:
        return 2**30 * (HOST_GIB_PER_GPU * self.gpus if self.host_gib is None else self.host_gib)

    @property
    def _divisors(self) -> list[int]:
        return [count for count in range(1, self.gpus + 1) if self.gpus % count == 0]

    def layouts(self, model: Model) -> list[NodeLayout]:
        """The layouts to choose among: those in which the model's heads divide among a group."""
        chip = self.spec.model_copy(update={name: self.figure(name) for name in _STAND_INS})

        def layout(groups: int) -> NodeLayout:
            usual = 1 if groups == 1 and self.gpus <= NODE_GPUS else self.gpus
            counts = self.gpus, self.expert_parallel or usual, groups
            return NodeLayout(chip, "calibrated", *counts, self.engine, self.memory_fraction)

        if self.data_parallel:
            return [layout(self.data_parallel)]
        return [each for each in map(layout, self._divisors) if each.starts(model)]

    def notes(self, load: Load) -> Iterator[str]:
        chip, model = self.spec, load.model
        if not (first := self.layouts(model)[0]).starts(model):
            yield (
                f"The engine would not start: {model.heads:,} query heads do not divide among "
                f"{first.group_gpus} GPUs"
            )
        if not any(chip == gpu.chips()[key] for key in MEASURED_CHIPS):
            yield f"{chip.name} is extrapolated: it has the overheads of the measured chips"
        if not chip.fits:
            yield f"{chip.name} is taken to be as efficient as {reference_chip(chip).name}"
        if self.gpus > 1:
            yield from self.stand_ins("nvlink_gbps")
        o = one_token(model, load.types)
        stored = {TYPES[dtype] for dtype in o.type_b[o.holds("weights")]}
        for dtype in sorted(stored - {*chip.dtypes, "FP16"}):
            yield f"{chip.name} has no {dtype} peak, so it computes in BF16"
        if model.indexer:
            yield "No measured run had sparse attention: the band may not hold"

    def stand_ins(self, *names: str) -> Iterator[str]:
        for name in names:
            if not self._known[name]:
                value, words = _STAND_INS[name]
                yield f"{self.spec.name} is taken to have {words.format(value)}"


SETTINGS = {field.name: field.metadata["setting"] for field in fields(Node) if field.metadata}
