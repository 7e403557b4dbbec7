"""The server and the rival that a scenario describes, and what each can serve."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from majestic import serving
from majestic.core.checks import Floats, Values
from majestic.core.lazy import cached_property
from majestic.features.serving.loads import LoadInForce, cached_tokens
from majestic.features.serving.settings import BEST, FEWEST, GPU_COUNTS, SYSTEM
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Refusal
from majestic.server.hardware import VENDOR
from majestic.serving import Capacity, Node, Server
from majestic.serving.load import Load
from majestic.serving.node import MAX_GPUS, NODE_GPUS
from majestic.workload.operations import Types
from majestic.workload.timing import SERVER_INPUTS

SPEEDS = (5, 7, 10, 15, 20, 30, 40, 50, 60, 80, 100, 120, 150, 200, 250, 300, 400, 500, 700, 1000)
"""Tokens/s a user. They are round, since a title names them."""

OF_SERVER = ("power_kw", "layer_overhead_us", "hop_us", "pool_passes")
OF_RIVAL = (
    "data_parallel",
    "memory_fraction",
    "host_gib",
    "host_gbps",
    "storage_gib",
    "storage_gbps",
    "gpu_kw",
    "gpu_usd_per_hour",
)
_LEAST_ROOM_SHARE = 0.15
"""Nobody serves a model on a node of whose memory it leaves less for caches."""


@dataclass(frozen=True, eq=False)
class Deployment:
    """A machine under the scenario's load."""

    name: str
    machine: Node | Server
    s: Scenario
    prefill_machine: Node | None = None

    def capacity(self, prompt_tokens: Values | None = None, **changes: Any) -> Capacity:
        """`changes` are further keywords of `serving.capacity`."""
        s, load = self.s, LoadInForce(self.s)
        if prompt_tokens is None:
            prompt_tokens = load.prompt_tokens
        return serving.capacity(
            load.model,
            self.machine,
            prompt_tokens=prompt_tokens,
            cached_tokens=cached_tokens(prompt_tokens, s.cached_pct),
            output_tokens=load.output_tokens,
            pause_s=s.pause_s,
            mean_pause_s=load.mean_pause_s,
            tpot_target_ms=changes.pop("tpot_target_ms", s.tpot_target_ms),
            ttft_target_s=s.ttft_target_s,
            draft_tokens=s.draft_tokens,
            accepted_tokens=s.accepted_tokens,
            pools=None if s.pools == BEST or self.prefill_machine else s.pools,
            prefill_machine=self.prefill_machine,
            weights=s.weights,
            kv=s.kv,
            **changes,
        )

    @cached_property
    def now(self) -> Capacity:
        """At the scenario's target."""
        return self.capacity()

    @cached_property
    def curve(self) -> Capacity:
        """At each of `speeds`."""
        return self.capacity(tpot_target_ms=targets_ms(self.s))

    @property
    def serves(self) -> bool:
        return bool(self.now.tokens_per_s > 0)

    def slowed(self, time_factor: float) -> "Deployment":
        """The rival, were the estimate of its times off by this factor."""
        assert isinstance(self.machine, Node)
        return replace(self, machine=replace(self.machine, time_factor=time_factor))


def targets_ms(s: Scenario) -> Floats:
    """Those of SPEEDS, and the scenario's own, from the slowest."""
    round_ms = 1000 / np.array(SPEEDS)
    return np.union1d(round_ms, s.tpot_target_ms)[::-1]


def server_of(s: Scenario) -> Deployment:
    names = (*SERVER_INPUTS, *OF_SERVER, "engine", "activations")
    settings = {name: getattr(s, name) for name in names}
    if s.power_kw:
        # The user gives the power of all the AIUs there are, and Server takes that of the vendor's.
        settings["power_kw"] = s.power_kw * VENDOR.aius_per_server / s.aius_per_server
    return Deployment("Majestic", Server(**settings), s)


def rival_of(s: Scenario) -> Deployment:
    """The smallest allowed node that suits the model, or else the largest."""
    chip = s.chip(s.node_chip)
    if not (chip.memory_gb and chip.bf16_tflops):
        lacking = "BF16 peak" if chip.memory_gb else "memory size"
        raise Refusal(
            f"Your chip, “{chip.name}”, cannot serve a model until you give its {lacking}",
            Action(f"Give its {lacking}", {"tab": "presets"}, route="compare"),
        )
    settings = {name: getattr(s, name) for name in OF_RIVAL}
    for gpus in _gpu_counts(s):
        expert_parallel = gpus if s.expert_parallel else None
        node = Node(chip, gpus, s.engine, expert_parallel, **settings)
        if _suits(s, node):
            break
    return Deployment(str(node), node, s)


def _gpu_counts(s: Scenario) -> list[int]:
    if s.gpus not in (SYSTEM, FEWEST):
        return [int(s.gpus)]
    counts = list(GPU_COUNTS)
    if s.gpus == SYSTEM:
        whole_system = min(s.chip(s.node_chip).nvlink_gpus or NODE_GPUS, MAX_GPUS)
        counts = [count for count in counts if count >= whole_system]
    divisible = [count for count in counts if count % (s.data_parallel or 1) == 0]
    return divisible or counts[:1]


def _suits(s: Scenario, node: Node) -> bool:
    asked = LoadInForce(s)
    types = Types(s.weights, node.activations, s.kv)
    load = Load(asked.model, types, asked.prompt_tokens, asked.output_tokens, cached_tokens=0)
    layouts = node.layouts(load)
    memory = layouts.memory(load)
    if s.gpus == FEWEST:
        return bool((memory.group_users * layouts.data_parallel).max() >= s.held_users)
    room_bytes = (memory.room_bytes * layouts.data_parallel).max()
    return bool(room_bytes >= _LEAST_ROOM_SHARE * node.gpus * (node.spec.memory_bytes or 0))
