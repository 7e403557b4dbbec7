"""The one list of what might be otherwise, and a verdict that has been tried under it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from majestic.core.settings import Limit, limits_of
from majestic.server.hardware import HARDWARE_SETTINGS
from majestic.server.inputs import INPUT_SETTINGS

GPU_LAUNCH_NS = 2500.0
"""About the least that a GPU's GEMM takes inside a CUDA graph, in NVIDIA's measurements."""

INPUTS_AND_FIGURES = {**INPUT_SETTINGS, **HARDWARE_SETTINGS}


@dataclass(frozen=True)
class Assumption:
    label: str
    """A phrase that can follow "with"."""
    changes: Mapping[str, Any] = field(default_factory=dict)
    factors: Mapping[str, float] = field(default_factory=dict)
    """Figures that it multiplies, whatever they are."""
    settled_by: str = ""
    """The name that rules it out, as `Fit.settled` would give it."""

    def applied_to(self, server: Mapping[str, Any]) -> dict[str, Any]:
        """The inputs and figures that it changes in this server, with their new values."""
        scaled = {name: scaled_figure(name, server, by) for name, by in self.factors.items()}
        return {**self.changes, **scaled}


AS_SET = Assumption("as set")

ASSUMPTIONS = (
    Assumption("the vendor's schedule", {"allow_split": False}, settled_by="allow_split"),
    Assumption("split-K", {"allow_split": True}, settled_by="allow_split"),
    Assumption("overlap", {"overlap": True}, settled_by="overlap"),
    Assumption("no overlap", {"overlap": False}, settled_by="overlap"),
    Assumption("edge tiles clipped", {"edge": "clip"}, settled_by="edge"),
    Assumption("edge tiles padded", {"edge": "pad"}, settled_by="edge"),
    # A link that is shared more widely could not carry the published memory bandwidth.
    Assumption("one link per MIND", {"bandwidth_scope": "mind"}, settled_by="bandwidth_scope"),
    Assumption("one link per HEX", {"bandwidth_scope": "hex"}, settled_by="bandwidth_scope"),
    Assumption("multicast", {"multicast": True}, settled_by="multicast"),
    Assumption("no multicast", {"multicast": False}, settled_by="multicast"),
    Assumption("half the memory bandwidth", factors={"memory_gbps": 0.5}, settled_by="memory_gbps"),
    Assumption("half the rates", factors={"rate_scale": 0.5}, settled_by="rates"),
    Assumption("twice the rates", factors={"rate_scale": 2.0}, settled_by="rates"),
    Assumption("a GPU's launch cost", {"launch_ns": GPU_LAUNCH_NS}, settled_by="launch_ns"),
)
RIVAL_FAST, RIVAL_SLOW = "the GPU at its band's fast end", "the GPU at its band's slow end"
"""A rival's own assumptions."""


def assumptions_of(server: Mapping[str, Any], settled: Collection[str] = ()) -> list[Assumption]:
    """As set, and then each one that would change this server and that no fit has settled."""

    def is_open(assumption: Assumption) -> bool:
        changes = assumption.applied_to(server)
        is_other = any(value != server[name] for name, value in changes.items())
        return is_other and assumption.settled_by not in settled

    return [AS_SET, *filter(is_open, ASSUMPTIONS)]


def figure_of(name: str, server: Mapping[str, Any]) -> float:
    """As a number, with None resolved to the published figure or to every AIU."""
    setting, value = INPUTS_AND_FIGURES[name], server[name]
    if isinstance(setting, Limit):
        return setting.in_force(value)
    return float(server["aius_per_server"] if value is None else value)


def multiplied(name: str, server: Mapping[str, Any], factor: float) -> float:
    """A count is rounded, and any other figure loses its last digit, so that 12 × 4/3 is 16."""
    product = figure_of(name, server) * factor
    if limits_of(INPUTS_AND_FIGURES[name]).integral:
        return math.floor(product + 0.5)
    return float(f"{product:.14g}")


def scaled_figure(name: str, server: Mapping[str, Any], factor: float) -> float:
    """As `multiplied`, but it stops at the figure's limits. What is unlimited stays so."""
    limits, product = limits_of(INPUTS_AND_FIGURES[name]), multiplied(name, server, factor)
    return product if math.isinf(product) else min(max(product, limits.low), limits.high)


@dataclass(frozen=True)
class Verdict:
    """Which of two things is ahead, and what would overturn that."""

    leads: Mapping[str, float]
    """The first thing's lead under each assumption, as set first. Below 1, it is behind."""

    @property
    def lead(self) -> float:
        return next(iter(self.leads.values()))

    @property
    def overturned_by(self) -> list[str]:
        """The assumptions that put the other thing ahead, the one that does so most first."""
        if self.lead >= 1:
            upsets = [label for label, lead in self.leads.items() if lead < 1]
        else:
            upsets = [label for label, lead in self.leads.items() if lead >= 1]
        return sorted(upsets, key=self.leads.__getitem__, reverse=self.lead < 1)

    def sentence(self, most_named: int = 3) -> str:
        if not (upsets := self.overturned_by):
            if any(map(math.isnan, self.leads.values())):
                return "That holds under every assumption that gives a ratio"
            return "That holds under every assumption"
        if len(upsets) > most_named:
            upsets = [
                *upsets[: most_named - 1],
                f"{len(upsets) - most_named + 1} other assumptions",
            ]
        return f"That would be overturned by {listed(upsets, 'or')}"


def listed(items: Sequence[str], word: str) -> str:
    """Such as "a, b or c"."""
    *others, last = items
    return f"{', '.join(others)} {word} {last}" if others else last
