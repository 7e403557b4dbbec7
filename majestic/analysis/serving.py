"""The server against nodes of GPUs: their curves, their most users, and what a tie would take."""

from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from majestic import serving
from majestic._checks import Floats, InputError, Values
from majestic._lazy import cached_property
from majestic._units import at_least
from majestic.analysis.search import last_count
from majestic.scenario import Scenario
from majestic.scenario.serving import FEWEST
from majestic.server.hardware import rate_factor
from majestic.serving import Estimate, Node, Server
from majestic.serving.load import MAX_USERS, Load, checked_load
from majestic.serving.node import GPU_COUNTS
from majestic.workload.evaluation import Times, evaluate
from majestic.workload.on_server import ServerMachine, tilings_of
from majestic.workload.operations import Types
from majestic.workload.timing import SERVER_INPUTS

MOST_SCALE = 1000

_USERS_WITHOUT_A_SIZE = 4096
_SCALES = (0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4, 5, 6, 8)
_SCALES_BEYOND = (10, 15, 20, 30, 50, 100, MOST_SCALE)
_GBPS_RANGE = (1e-3, 1e9)
_NOT_IN_A_PLAN = ("memory_gbps", "memory_gib", "tpot_target_ms", "node_chip", "gpus", "engine")


class Need(NamedTuple):
    """With these settings the server is at least as fast as its rival."""

    rate_scale: float
    memory_gbps: float


@dataclass(frozen=True, eq=False)
class Entrant:
    """A machine that serves the scenario's model."""

    name: str
    machine: Node | Server
    s: Scenario

    def at(self, users: Values) -> Estimate:
        s = self.s
        lengths = {"prompt_tokens": s.prompt_tokens, "output_tokens": s.output_tokens}
        return serving.estimate(
            s.workload, self.machine, concurrency=users, weights=s.weights, kv=s.kv, **lengths
        )

    @cached_property
    def now(self) -> Estimate:
        return self.at(self.s.concurrency)

    @property
    def last(self) -> int:
        """The most users that are weighed: all that memory holds, if its size is known."""
        if np.isinf(self.now.max_concurrency):
            return max(_USERS_WITHOUT_A_SIZE, self.s.concurrency)
        return int(min(self.now.max_concurrency, MAX_USERS))

    @cached_property
    def curve(self) -> Estimate:
        """Empty if it holds no user."""
        users = np.unique([*np.round(2 ** np.arange(0, 20, 0.5)), self.s.concurrency, self.last])
        return self.at(users[(users >= 1) & (users <= self.last)])

    @cached_property
    def busiest(self) -> Estimate | None:
        """With the most users that meet the latency target; None if one alone does not."""
        target_ns, users = self.s.tpot_target_ms * 1e6, self.curve.concurrency
        if not self.last:
            return None
        good = last_count(lambda n: self.at(n).tpot_ns <= target_ns, users, farthest=True)
        return self.at(good) if good else None


class Ours(Entrant):
    """The server on one schedule."""

    machine: Server

    @staticmethod
    def of(s: Scenario, split: bool) -> "Ours":
        names = (*SERVER_INPUTS, "memory_gib", "layer_overhead_us", "activations")
        s = s.changed(allow_split=split)
        machine = Server(**{name: getattr(s, name) for name in names})
        return Ours("Majestic with split-K" if split else "Majestic", machine, s)

    @cached_property
    def scales(self) -> Floats:
        return np.unique([*_SCALES, *_SCALES_BEYOND, self.s.rate_scale])

    @cached_property
    def plan(self) -> "Plan":
        return _plan(self.s.changed(**{name: getattr(Scenario, name) for name in _NOT_IN_A_PLAN}))

    def tie_gbps(self, target_ns: float) -> Floats:
        """At each of `scales`, the least bandwidth per AIU that meets it; NaN where none does."""
        low, high = (np.full((len(self.scales), 1), end) for end in _GBPS_RANGE)
        possible = self.plan.tpot_ns(high) <= target_ns
        while possible.any() and (high > 1.001 * low).any():
            middle = np.sqrt(low * high)
            enough = self.plan.tpot_ns(middle) <= target_ns
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return np.where(possible.ravel(), [at_least(gbps) for gbps in high.ravel()], np.nan)

    def need(self, target_ns: float) -> Need | None:
        """At the scenario's rate, or else at the first faster one that can tie."""
        gbps = self.tie_gbps(target_ns)
        ties = np.flatnonzero(np.isfinite(gbps) & (self.scales >= self.s.rate_scale))
        return Need(float(self.scales[ties[0]]), float(gbps[ties[0]])) if ties.size else None

    def floor_ns(self) -> dict[str, float]:
        """What is left of the time per token at the highest rate, with unlimited memory."""
        left = {
            "link transfer": self.plan.tpot_ns(np.inf, "link_ns"),
            "the overhead per layer": self.now.terms["overhead"],
            "adding partial sums": self.plan.tpot_ns(np.inf, "reduce_ns"),
            "the fixed cost of launches and passes": self.plan.tpot_ns(np.inf, "overhead_ns"),
            "compute": self.plan.tpot_ns(np.inf, "compute_ns"),
        }
        return {name: float(np.ravel(ns)[-1]) for name, ns in left.items()}


class Plan(NamedTuple):
    """The server at each of several rates, with tilings held so that bandwidths are quick."""

    load: Load
    decode: ServerMachine
    prefill: ServerMachine

    def tpot_ns(self, memory_gbps: Values, quantity: str = "total_ns") -> Floats:
        """With another `quantity` of the server model, such as `link_ns`, that alone."""
        steps: list[Times[Any]] = []
        for operations, machine in (
            (self.load.decode, self.decode),
            (self.load.prefill, self.prefill),
        ):
            times = evaluate(operations, machine.given(memory_gbps=memory_gbps))
            alone = Times(operations, SimpleNamespace(total_ns=getattr(times.rows, quantity)), {})
            steps.append(times if quantity == "total_ns" else alone)
        return np.asarray(sum(self.load.per_token(steps[0], steps[1])[0].values()))


@lru_cache(maxsize=16)
def _plan(s: Scenario) -> Plan:
    ours, counts = Ours.of(s, s.allow_split), (s.concurrency, s.prompt_tokens, s.output_tokens)
    load, _ = checked_load(s.workload, Types(s.weights, s.activations, s.kv), *counts)
    factors = rate_factor(s.hardware) / s.rate_scale * ours.scales[:, None]
    machine = ours.machine.machine.given(rate_factor=factors)
    tiled = (evaluate(operations, machine).rows for operations in (load.decode, load.prefill))
    return Plan(load, *(machine.holding(tilings_of(rows)) for rows in tiled))


def node_of(s: Scenario, key: str) -> Entrant:
    """Where no count of GPUs holds the model and its users, the largest."""
    for gpus in GPU_COUNTS if s.gpus == FEWEST else [int(s.gpus)]:
        machine = Node(s.chip(key), gpus, s.engine, gpus if s.expert_parallel else 1)
        if (entrant := Entrant(str(machine), machine, s)).now.fits:
            break
    return entrant


class Contest(NamedTuple):
    servers: list[Ours]
    """On the vendor's schedule, then with split-K."""
    nodes: list[Entrant]
    """The rival first."""
    left_out: list[str]
    """Why a chosen chip makes no node."""

    @property
    def rival(self) -> Entrant:
        return self.nodes[0]

    @property
    def everyone(self) -> list[Entrant]:
        return [*self.servers, *self.nodes]

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for each in self.everyone for note in each.now.notes))


@lru_cache(maxsize=16)
def contest(s: Scenario) -> Contest:
    nodes, left_out = [node_of(s, s.node_chip)], []
    for key in (key for key in s.chips if key != s.node_chip):
        try:
            nodes.append(node_of(s, key))
        except InputError as error:
            left_out.append(str(error))
    return Contest([Ours.of(s, split) for split in (False, True)], nodes, left_out)
