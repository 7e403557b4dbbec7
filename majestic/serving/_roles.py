"""Which machine decodes and which prefills, and the timing of their workers."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from majestic.core.checks import one_whole, refusal
from majestic.serving._plans import LoadTimes, time_steps
from majestic.serving._prefills import time_prefills
from majestic.serving._result import require_machine
from majestic.serving.load import (
    POOLS,
    Load,
    Speculation,
)
from majestic.serving.machine import Layouts, ServingMachine
from majestic.serving.node import Node
from majestic.serving.server import Server, ServerLayouts


@dataclass(frozen=True)
class Roles:
    """Who decodes and who prefills, and what the caller has settled of their workers."""

    machine: ServingMachine
    prefill_machine: ServingMachine | None
    pools: tuple[str, ...]
    worker_size: int | None

    @staticmethod
    def checked(
        machine: ServingMachine,
        prefill_machine: ServingMachine | None,
        pools: object,
        worker_size: object,
    ) -> "Roles":
        require_machine("machine", machine)
        stated = POOLS.parse("pools", pools)
        if prefill_machine is not None:
            require_machine("prefill_machine", prefill_machine)
            if stated == "shared":
                raise refusal("pools", "separate where another machine prefills", pools)
            stated = "separate"
        size = None
        if worker_size is not None:
            size = one_whole("worker_size", worker_size, high=machine.devices)
        return Roles(machine, prefill_machine, (stated,) if stated else tuple(POOLS.options), size)

    def prefill_share_of(self, figure: str) -> float:
        """A figure of the machine that prefills for this one, for one device; 0 without any."""
        if self.prefill_machine is None:
            return 0.0
        return float(getattr(self.prefill_machine, figure) / self.prefill_machine.devices)

    def timings(self, load: Load, speculation: Speculation, memory_gib: float | None) -> LoadTimes:
        layouts = resized(self.machine.worker_layouts(load, self.worker_size), memory_gib)
        layouts = _with_room(layouts, load)
        if other := self.prefill_machine:
            its_load = replace(load, types=load.types._replace(activations=other.activations))
            its_layouts = _with_room(other.worker_layouts(its_load, None), its_load)
            prefill_times = time_prefills(other, its_layouts, its_load)
        else:
            prefill_times = time_prefills(self.machine, layouts, load)
        steps = time_steps(layouts, load, speculation)
        return LoadTimes(load, self.machine, layouts, steps, prefill_times, self.pools)

    def notes(self, load: Load, figures: Mapping[str, Any]) -> Iterator[str]:
        machine, other = self.machine, self.prefill_machine
        yield from machine.notes(load)
        if other:
            yield from other.notes(load)
        if isinstance(machine, Server) and other:
            yield "The server's network is not published, and is taken to keep up"
        if np.any(figures["draft_tokens"] > 0):
            yield "Speculation takes a draft head to exist for this model"
        if isinstance(machine, Node) and np.any(
            figures["host_share"] + figures["storage_share"] > 0.005
        ):
            yield "The GPUs offload idle caches, which engines do only when told to"
            yield from machine.link_notes("host_gbps")
        for node in (each for each in (machine, other) if isinstance(each, Node)):
            if np.any(figures["pools"] == "separate"):
                yield from node.link_notes("network_gbps")
            if math.isnan(node.power_kw):
                yield f"The power of {node.spec.name} is not known, so there is no figure per kW"


def resized(layouts: Layouts, memory_gib: float | None) -> Layouts:
    if memory_gib is None:
        return layouts
    assert isinstance(layouts, ServerLayouts)
    return layouts.given(memory_gib=memory_gib)


def _with_room(layouts: Layouts, load: Load) -> Layouts:
    """Those that hold the model and one conversation; or the first, if none does."""
    rows = np.flatnonzero(layouts.memory(load).group_users >= 1)
    return layouts.take(rows if len(rows) else np.array([0]))
