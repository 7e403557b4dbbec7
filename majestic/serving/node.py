"""A node or a rack of GPUs, and the layouts in which it can run a model."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, fields
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from majestic import gpu
from majestic.core.checks import InputError, option, refusal
from majestic.core.dtypes import TYPES
from majestic.core.lazy import cached_property
from majestic.core.settings import Choice, Number, declare
from majestic.core.units import GIB
from majestic.gpu.engine_fit import ACCURACY, ENGINES, MEASURED_CHIPS
from majestic.serving.load import Load
from majestic.serving.machine import Tier, column
from majestic.serving.node_layouts import LONG_CONTEXT_TOKENS, NodeLayouts, one_token
from majestic.workload import Model
from majestic.workload.on_gpu import reference_chip

MAX_GPUS = 72
NODE_GPUS = 8
HOST_GIB_PER_GPU = 256.0
"""Nodes of eight in MLPerf's submissions have about 2 TB."""
STORAGE_GIB_PER_GPU = 3.84e12 / GIB
STORAGE_GBPS = 7.0
"""NVIDIA's systems have one NVMe drive of 3.84 TB for each GPU. PCIe 4 x4 carries about 7 GB/s."""
UNCHECKED_ATTENTION_RATIO = 1 / 0.66
"""DeepSeek V4's decode was reported to take up to this many times our estimate."""

_LINKS = {
    "nvlink_gbps": "a link between GPUs",
    "network_gbps": "a network link",
    "host_gbps": "a host link",
}


class Band(NamedTuple):
    """The ratios of measured to estimated time that hold nine in ten runs."""

    low: float
    high: float


def band(model: Model) -> Band:
    """No run that the fit saw had sparse or compressed attention, so those may be slower still."""
    if model.attention_kind == "dense":
        return Band(ACCURACY.low_ratio, ACCURACY.high_ratio)
    return Band(ACCURACY.low_ratio, ACCURACY.high_ratio * UNCHECKED_ATTENTION_RATIO)


class _Layout(NamedTuple):
    gpus: int
    data_parallel: int
    expert_parallel: int


def _amount(label: str, help: str, *, low: float, high: float, unit: str = "") -> Any:
    return declare(None, Number(label, help, low, high, integral=False, unit=unit, none="usual"))


def _groups(label: str, help: str, *, none: str) -> Any:
    return declare(None, Number(label, help, high=MAX_GPUS, none=none))


@dataclass(frozen=True)
class Node:
    """`gpus` of one chip. docs/serving-library.md has each argument, and what None stands for."""

    chip: str | gpu.Chip = "h100_sxm"
    gpus: int = declare(NODE_GPUS, Number("GPUs", "In the node or rack", high=MAX_GPUS))
    engine: str = declare("vllm", Choice("Engine", "The GPUs' serving software", ENGINES))
    expert_parallel: int | None = _groups("Expert groups", "Each has whole experts", none="usual")
    data_parallel: int | None = _groups(
        "Data-parallel groups", "Groups of GPUs that each attend for their own users", none="best"
    )
    _: KW_ONLY
    memory_fraction: float | None = _amount(
        "Memory fraction", "The share of a GPU's memory that the engine takes", low=0.01, high=1
    )
    host_gib: float | None = _amount(
        "Host memory",
        f"For idle caches, in all; usually {HOST_GIB_PER_GPU:g} GiB a GPU. 0 turns offloading off",
        low=0,
        high=1e9,
        unit="GiB",
    )
    host_gbps: float | None = _amount(
        "Host link", "From the host's memory to one GPU", low=1e-3, high=1e9, unit="GB/s"
    )
    storage_gib: float | None = _amount(
        "Drives", "For idle caches, in all; usually 3.84 TB a GPU", low=0, high=1e9, unit="GiB"
    )
    storage_gbps: float | None = _amount(
        "Drives' speed",
        f"From the drives to one GPU; usually {STORAGE_GBPS:g} GB/s",
        low=1e-3,
        high=1e9,
        unit="GB/s",
    )
    gpu_kw: float | None = _amount(
        "Power a GPU", "A GPU's share of its system's most power", low=1e-6, high=1e6, unit="kW"
    )
    gpu_usd_per_hour: float | None = _amount(
        "Cost a GPU", "Of owning and running it", low=1e-6, high=1e6, unit="$ an hour"
    )
    time_factor: float = declare(
        1.0,
        Number(
            "Time factor",
            "Multiplies the time of every step and prefill, as an error in the estimate would",
            low=0.01,
            high=100,
            integral=False,
        ),
    )

    activations = "BF16"

    def __post_init__(self) -> None:
        if not isinstance(self.chip, gpu.Chip):
            object.__setattr__(self, "chip", option("chip", self.chip, tuple(gpu.chips())))
        for name, setting in SETTINGS.items():
            object.__setattr__(self, name, setting.parse(name, getattr(self, name)))
        for name in ("expert_parallel", "data_parallel"):
            groups = getattr(self, name)
            if groups and self.gpus % groups:
                raise refusal(name, f"one of {', '.join(map(str, divisors(self.gpus)))}", groups)
        if not (self.spec.memory_gb and self.spec.bf16_tflops):
            raise InputError(f"The chip {self.spec.name} needs memory_gb and bf16_tflops to serve")

    def __str__(self) -> str:
        return f"{self.gpus} × {self.spec.name}"

    @property
    def spec(self) -> gpu.Chip:
        return gpu.chips()[self.chip] if isinstance(self.chip, str) else self.chip

    @property
    def devices(self) -> int:
        return self.gpus

    @property
    def power_kw(self) -> float:
        """NaN where it is not known: another chip's would make a false winner."""
        return self.gpus * (self.gpu_kw or self.spec.power_kw or math.nan)

    @property
    def usd_per_hour(self) -> float:
        return self.gpus * (self.gpu_usd_per_hour or self.spec.usd_per_hour or math.nan)

    def _known_link_gbps(self, name: str) -> float | None:
        if name == "host_gbps" and self.host_gbps:
            return self.host_gbps
        gbps: float | None = getattr(self.spec, name)
        return gbps

    def link_gbps(self, name: str) -> float:
        """For one GPU: the user's, the chip's, or else the best of any preset."""
        return self._known_link_gbps(name) or _best_link_gbps(name)

    def link_notes(self, name: str) -> Iterator[str]:
        if not self._known_link_gbps(name):
            link = f"{_LINKS[name]} of {self.link_gbps(name):g} GB/s"
            yield f"{self.spec.name} is taken to have {link}, the best known"

    @property
    def tiers(self) -> tuple[Tier, Tier]:
        host_gib, storage_gib = HOST_GIB_PER_GPU, STORAGE_GIB_PER_GPU
        if self.host_gib is not None:
            host_gib = self.host_gib / self.gpus
        if self.storage_gib is not None:
            storage_gib = self.storage_gib / self.gpus
        if host_gib == 0:
            storage_gib = 0
        host_gbps = self.link_gbps("host_gbps")
        # What is read from a drive crosses the host's link too.
        storage_gbps = min(self.storage_gbps or STORAGE_GBPS, host_gbps)
        return Tier(host_gib * GIB, host_gbps), Tier(storage_gib * GIB, storage_gbps)

    @property
    def network_gbps(self) -> float:
        return self.link_gbps("network_gbps")

    @property
    def handover_gbps(self) -> float:
        """A rack has room for both pools on one NVLink. A node's workers use the network."""
        is_rack = (self.spec.nvlink_gpus or NODE_GPUS) > NODE_GPUS
        return self.link_gbps("nvlink_gbps") if is_rack else self.network_gbps

    @cached_property
    def _linked_chip(self) -> gpu.Chip:
        links = {name: self.link_gbps(name) for name in _LINKS}
        nvlink_gpus = self.spec.nvlink_gpus or NODE_GPUS
        return self.spec.model_copy(update=links | {"nvlink_gpus": nvlink_gpus})

    def layouts(self, load: Load) -> NodeLayouts:
        return self._as_table(load, self._whole_layouts(load))

    def worker_layouts(self, load: Load, size: int | None) -> NodeLayouts:
        if self.data_parallel or self.expert_parallel:
            if size not in (None, self.gpus):
                raise refusal("worker_size", f"{self.gpus} where the node states its groups", size)
            return self.layouts(load)
        powers_of_two = {2**power for power in range(self.gpus.bit_length())}
        sizes = sorted(powers_of_two | {self.gpus})
        layouts = []
        for gpus in [size] if size else sizes:
            # Groups of a dense model share nothing, so they are just smaller workers.
            for groups in divisors(gpus) if load.model.experts else [1]:
                layouts.append(self._layout(load, gpus, groups))
        return self._as_table(load, layouts)

    def _whole_layouts(self, load: Load) -> list[_Layout]:
        counts = [self.data_parallel] if self.data_parallel else divisors(self.gpus)
        return [self._layout(load, self.gpus, groups) for groups in counts]

    def _layout(self, load: Load, gpus: int, groups: int) -> _Layout:
        """One group on one NVLink slices every expert, if it can. Otherwise they are dealt out."""
        if self.expert_parallel:
            return _Layout(gpus, groups, self.expert_parallel)
        sliced = _Layout(gpus, groups, expert_parallel=1)
        is_one_small_group = groups == 1 and gpus <= NODE_GPUS
        if is_one_small_group and not _start_fault(load.model, load.types.weights, sliced):
            return sliced
        return _Layout(gpus, groups, expert_parallel=gpus)

    def _as_table(self, load: Load, layouts: list[_Layout]) -> NodeLayouts:
        """Only those in which the engine starts; or the first, if it starts in none."""
        model, weights = load.model, load.types.weights
        starting = [each for each in layouts if not _start_fault(model, weights, each)]
        kept = starting or layouts[:1]
        return NodeLayouts(
            chip=self._linked_chip,
            engine=self.engine,
            memory_fraction=self.memory_fraction,
            time_factor=self.time_factor,
            devices=column([each.gpus for each in kept]),
            data_parallel=column([each.data_parallel for each in kept]),
            expert_parallel=column([each.expert_parallel for each in kept]),
            starts=column([1 if starting else 0 for _ in kept]),
            machine_gpus=self.gpus,
        )

    def start_fault(self, load: Load) -> str | None:
        """Why the engine would start in none of the node's layouts, or None."""
        model, weights = load.model, load.types.weights
        faults = [_start_fault(model, weights, each) for each in self._whole_layouts(load)]
        return faults[0] if all(faults) else None

    def notes(self, load: Load) -> Iterator[str]:
        chip, model = self.spec, load.model
        if fault := self.start_fault(load):
            yield f"The engine would not start: {fault}"
        if not any(chip == gpu.chips()[key] for key in MEASURED_CHIPS):
            yield f"{chip.name} is extrapolated: it has the overheads of the measured chips"
        if not chip.fits:
            yield f"{chip.name} is taken to be as efficient as {reference_chip(chip).name}"
        if self.gpus > 1:
            yield from self.link_notes("nvlink_gbps")
        o = one_token(model, load.types)
        stored = {TYPES[dtype] for dtype in o.type_b[o.holds("weights")]}
        for dtype in sorted(stored - {*chip.dtypes, "FP16"}):
            yield f"{chip.name} has no {dtype} peak, so it computes in BF16"
        is_long = np.any(load.prompt_tokens > LONG_CONTEXT_TOKENS / 2)
        if self.engine == "vllm" and model.latent and not model.indexer and is_long:
            yield "vLLM is taken to read long latent caches as slowly as in twelve runs on B200s"
        if model.attention_kind != "dense":
            yield f"No measured run had {model.attention_kind} attention, so the band is wider"


def divisors(count: int) -> list[int]:
    return [each for each in range(1, count + 1) if count % each == 0]


@cache
def _best_link_gbps(name: str) -> float:
    return float(max(getattr(chip, name) or 0 for chip in gpu.chips().values()))


@lru_cache(maxsize=1024)
def _start_fault(model: Model, weights: str, layout: _Layout) -> str | None:
    group_gpus = layout.gpus // layout.data_parallel
    if model.heads % group_gpus:
        return f"{model.heads:,} query heads do not divide among {group_gpus} GPUs"
    expert_slices = layout.gpus // layout.expert_parallel
    return model.split_block(weights, slices=group_gpus, expert_slices=expert_slices)


SETTINGS = {field.name: field.metadata["setting"] for field in fields(Node) if field.metadata}
