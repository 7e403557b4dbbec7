"""The server against a node of GPUs: how many it replaces, who wins, and under what."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from majestic.core.checks import Floats, InputError, Values
from majestic.core.lazy import cached_property
from majestic.core.units import GIB, at_least
from majestic.features.serving.loads import LoadInForce
from majestic.features.serving.machines import Deployment, rival_of, server_of
from majestic.features.serving.settings import FEWEST
from majestic.gpu.engine_fit import FASTEST_ENGINE
from majestic.kit.scenario import Scenario
from majestic.server.assumptions import (
    AS_SET,
    RIVAL_FAST,
    RIVAL_SLOW,
    Assumption,
    Verdict,
    assumptions_of,
)
from majestic.server.hardware import FIGURES, PUBLISHED
from majestic.server.inputs import MEMORY_GIB
from majestic.server.setup import values_of
from majestic.serving import Capacity, Node, Server
from majestic.serving.node import band

SERVING_ASSUMPTIONS = (
    Assumption("the fastest engine", {"engine": FASTEST_ENGINE}),
    Assumption("no speculation", {"draft_tokens": 0, "accepted_tokens": None}),
    Assumption("no drives", {"storage_gib": 0}),
    Assumption("no offloading", {"host_gib": 0}),
    Assumption("4-bit weights with an FP8 cache", {"weights": "NVFP4", "kv": "FP8"}),
)
"""Tried on both machines, after the server's own."""

ENOUGH_SHARE = 0.95
"""Of the best tokens/s: memory that gives so much is enough."""

_HARDWARE_FIGURES = (*FIGURES, "memory_gbps", "memory_gib")
"""The rates and the fixed costs are not among them: they are guesses about the same machine."""
_MAP_SPEEDS = (5, 10, 20, 50, 100, 200)
_MAP_PROMPTS, _LONGEST_MAPPED = 7, 2**20
_MEMORY_SIZES, _CLOSER_SIZES = 12, 8


def ratio(servers: Values, rivals: Values) -> Floats:
    """0 where only the rival serves, infinite where only the server does, NaN where neither."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.divide(servers, rivals))


def frame_of(results: Mapping[str, Capacity]) -> pd.DataFrame:
    frames = {name: result.to_frame() for name, result in results.items()}
    return pd.concat(frames, names=["machine"]).reset_index(level=0).reset_index(drop=True)


class MemoryCurve(NamedTuple):
    sizes_gib: Floats
    tokens_per_s: Floats

    @property
    def enough_gib(self) -> float:
        is_enough = self.tokens_per_s >= ENOUGH_SHARE * self.tokens_per_s.max()
        return float(self.sizes_gib[is_enough.argmax()])


@dataclass(frozen=True, eq=False)
class Contest:
    s: Scenario
    server: Deployment
    rival: Deployment
    _tried: dict[str, float] = field(default_factory=dict)

    @property
    def pair(self) -> tuple[Deployment, Deployment]:
        return self.server, self.rival

    @property
    def load(self) -> LoadInForce:
        return LoadInForce(self.s)

    @property
    def node(self) -> Node:
        assert isinstance(self.rival.machine, Node)
        return self.rival.machine

    @property
    def majestic(self) -> Server:
        assert isinstance(self.server.machine, Server)
        return self.server.machine

    @cached_property
    def mixed(self) -> Deployment:
        return replace(
            self.server, name="GPUs prefill, Majestic decodes", prefill_machine=self.node
        )

    @cached_property
    def band_ends(self) -> dict[str, Deployment]:
        low, high = band(self.load.model)
        return {RIVAL_FAST: self.rival.slowed(low), RIVAL_SLOW: self.rival.slowed(high)}

    @property
    def curves(self) -> dict[str, Capacity]:
        """Against speed: the server, the rival, the two together, and the ends of the band."""
        return {
            self.server.name: self.without_borrowed_power(self.server.curve),
            self.rival.name: self.rival.curve,
            self.mixed.name: self.without_borrowed_power(self.mixed.curve),
            **{label: end.curve for label, end in self.band_ends.items()},
        }

    @property
    def is_comparable(self) -> bool:
        return self.server.serves and self.rival.serves and not self.load.is_too_long

    @property
    def needs_servers_power(self) -> bool:
        """The published power is that of the published machine."""
        is_changed = any(_is_changed(self.s, name) for name in _HARDWARE_FIGURES)
        return is_changed and self.s.power_kw is None

    @property
    def needs_rivals_power(self) -> bool:
        return math.isnan(self.node.power_kw)

    @property
    def knows_power(self) -> bool:
        return not (self.needs_servers_power or self.needs_rivals_power)

    def without_borrowed_power(self, result: Capacity) -> Capacity:
        """For a result of the server's."""
        if not self.needs_servers_power:
            return result
        unknown = result.power_kw * math.nan
        return replace(result, power_kw=unknown, tokens_per_s_per_kw=unknown)

    def gpus_for(self, server: Capacity, rival: Capacity) -> Floats:
        """How many of the rival's GPUs make the server's tokens/s."""
        return self.node.gpus * ratio(server.tokens_per_s, rival.tokens_per_s)

    def lead_at(self, gpus_replaced: Values) -> Values:
        """The server's tokens/s per kW over the rival's; NaN where a power is not known."""
        server_kw = math.nan if self.needs_servers_power else self.majestic.power_kw
        return self._kw_of(gpus_replaced) / server_kw

    def _kw_of(self, gpus: Values) -> Values:
        return gpus * self.node.power_kw / self.node.gpus

    @property
    def gpus_replaced(self) -> float:
        if not self.is_comparable:
            return math.nan
        return float(self.gpus_for(self.server.now, self.rival.now))

    @property
    def lead(self) -> float:
        return float(self.lead_at(self.gpus_replaced))

    @property
    def winner(self) -> Deployment | None:
        """Where only one machine can serve the load, that one."""
        able = [each for each in self.pair if each.serves]
        if self.load.is_too_long or not able:
            return None
        if len(able) == 1:
            return able[0]
        if not self.knows_power:
            return None
        return self.server if self.lead >= 1 else self.rival

    @property
    def break_even_kw(self) -> float:
        """What the GPUs that it replaces draw."""
        return float(self._kw_of(self.gpus_replaced))

    @property
    def break_even_usd_per_hour(self) -> float:
        return self.gpus_replaced * self.node.usd_per_hour / self.node.gpus

    def replaced_under(
        self, progress: Callable[[float, float], None] = lambda done, total: None
    ) -> dict[str, float]:
        """The GPUs replaced under each assumption, as set first; empty if there is no ratio."""
        if not self.is_comparable:
            return {}
        trials = self._trials()
        for done, (label, trial) in enumerate(trials.items()):
            progress(done, len(trials))
            if label not in self._tried:
                try:
                    self._tried[label] = float(trial())
                except InputError:  # Such as a type that the user's rate table lacks.
                    self._tried[label] = math.nan
        return {label: self._tried[label] for label in trials}

    def _trials(self) -> dict[str, Callable[[], Values]]:
        s, values = self.s, values_of(self.s)

        def on_server(changes: Mapping[str, Any]) -> Values:
            return self.gpus_for(server_of(s.changed(**changes)).now, self.rival.now)

        def on_both(changes: Mapping[str, Any]) -> Values:
            other = s.changed(**changes, **self.same_rival)
            server, rival = server_of(other), rival_of(other)
            return rival.machine.devices * ratio(server.now.tokens_per_s, rival.now.tokens_per_s)

        def against(rival: Deployment) -> Values:
            return self.gpus_for(self.server.now, rival.now)

        trials: dict[str, Callable[[], Values]] = {AS_SET.label: lambda: self.gpus_replaced}
        for assumption in assumptions_of(values, s.settled)[1:]:
            trials[assumption.label] = partial(on_server, assumption.applied_to(values))
        for assumption in SERVING_ASSUMPTIONS:
            if s.changed(**assumption.changes) != s:
                trials[assumption.label] = partial(on_both, assumption.changes)
        for label, rival in self.band_ends.items():
            trials[label] = partial(against, rival)
        return trials

    @property
    def verdict(self) -> Verdict | None:
        if math.isnan(self.lead):
            return None
        replaced = self.replaced_under().items()
        return Verdict({label: float(self.lead_at(gpus)) for label, gpus in replaced})

    @property
    def same_rival(self) -> dict[str, int]:
        """The changes that keep the rival as it is under another load."""
        return {"gpus": self.node.gpus} if self.s.gpus == FEWEST else {}

    @cached_property
    def winner_map(self) -> dict[str, Capacity]:
        """The server's and the rival's, with a row for each speed and a column for each prompt."""
        load = self.load
        longest = max(min(load.longest_prompt, _LONGEST_MAPPED), 1)
        prompts = 2.0 ** (math.ceil(math.log2(longest)) - np.arange(_MAP_PROMPTS))
        prompts = _with_own(np.unique(np.clip(prompts, 1, longest)), load.prompt_tokens)
        targets_ms = _with_own(1000 / np.array(_MAP_SPEEDS), self.s.tpot_target_ms)
        server, rival = (
            each.capacity(prompts, tpot_target_ms=targets_ms[:, None]) for each in self.pair
        )
        return {self.server.name: self.without_borrowed_power(server), self.rival.name: rival}

    @cached_property
    def memory_curve(self) -> MemoryCurve:
        """From the least that holds the weights to the published size, or to the user's if more."""
        most_gib = float(PUBLISHED["memory_gib"].value)
        if math.isfinite(self.majestic.memory_gib):
            most_gib = max(most_gib, self.majestic.memory_gib)
        least_gib = self.load.model.stored_bytes(self.s.weights) / GIB
        least_gib = min(max(least_gib, MEMORY_GIB.low), most_gib / 2)
        coarse = self._with_memory(np.geomspace(least_gib, most_gib, _MEMORY_SIZES))
        too_little = coarse.sizes_gib[coarse.sizes_gib < coarse.enough_gib]
        between = np.geomspace(max(too_little, default=least_gib), coarse.enough_gib, _CLOSER_SIZES)
        closer = self._with_memory(between)
        sizes_gib, rows = np.unique([*coarse.sizes_gib, *closer.sizes_gib], return_index=True)
        return MemoryCurve(sizes_gib, np.r_[coarse.tokens_per_s, closer.tokens_per_s][rows])

    def _with_memory(self, sizes_gib: Floats) -> MemoryCurve:
        """Each size is rounded up first, so that it holds as printed."""
        rounded = np.minimum([at_least(size) for size in sizes_gib], sizes_gib[-1])
        return MemoryCurve(rounded, self.server.capacity(memory_gib=rounded).tokens_per_s)


def _is_changed(s: Scenario, name: str) -> bool:
    """From the fit's figure, or else from the published one."""
    usual = s.usual(name)
    return bool(s.in_force(name) != (PUBLISHED[name].value if usual is None else usual))


def _with_own(stops: Floats, own: float) -> Floats:
    """The scenario's own value takes the place of the nearest round one."""
    stops = stops.copy()
    stops[np.abs(np.log(stops / own)).argmin()] = own
    return stops


def compare(s: Scenario) -> Contest:
    return _compare(s.changed(tab=""))


@lru_cache(maxsize=32)
def _compare(s: Scenario) -> Contest:
    return Contest(s, server_of(s), rival_of(s))
