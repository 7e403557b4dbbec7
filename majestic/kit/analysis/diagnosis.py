"""What holds a subject back, and what would help. All of it is found by asking the model."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

from majestic.core.settings import limits_of
from majestic.core.units import at_least
from majestic.kit.analysis.subject import MOST_RETILED_ROWS, Subject
from majestic.server.equations import TERMS
from majestic.server.hardware import HARDWARE_SETTINGS
from majestic.server.inputs import INPUT_SETTINGS
from majestic.server.result import tiling_at
from majestic.workload.server_times import ServerTimes

WORTHWHILE = 1.1
"""A change is offered where it gains more than this."""

_FACTORS = {"idle": "occupancy", "padding": "tile_fill", "rate": "rate_efficiency"}


@lru_cache(maxsize=256)
def losses(subject: Subject) -> dict[str, float]:
    """For each cause of loss, the share of the peak that it leaves. They multiply to utilisation.

    The largest loss comes first. Waiting for memory is a cause of its own, and all other waiting
    goes by the name of the term that is waited for longest.
    """
    now = subject.now
    kept, useful_ns = {}, now.rows.compute_ns
    for cause, factor in _FACTORS.items():
        before_ns, useful_ns = now.summed(useful_ns), useful_ns * getattr(now.rows, factor)
        if cause == "padding":
            useful_ns = useful_ns * now.operations.filled_share
        kept[cause] = float(now.summed(useful_ns) / before_ns)
    unlimited_ns = now.total_ns
    if now.part_ns["memory"]:
        unlimited_ns = subject.under(retile=False, memory_gbps=math.inf).total_ns
    waits_ns = {name: ns for name, ns in now.term_ns.items() if name != "compute"}
    serial_ns = sum(ns for name, ns in waits_ns.items() if not TERMS[name].overlaps)
    waits_ns["transfer"] = unlimited_ns - now.term_ns["compute"] - serial_ns
    wait = max(waits_ns, key=lambda name: waits_ns[name])
    kept[wait] = min(float(now.term_ns["compute"] / unlimited_ns), 1.0)
    if unlimited_ns < now.total_ns * (1 - 1e-9):
        kept["memory"] = float(unlimited_ns / now.total_ns)
    # No better tiling would shorten these two, so either comes first if it takes most of the time.
    fixed_ns = {"memory": now.term_ns["transfer"], "overhead": now.term_ns["overhead"]}
    leader = now.bottleneck if fixed_ns.get(now.bottleneck, 0) > now.total_ns / 2 else None
    return dict(sorted(kept.items(), key=lambda loss: (loss[0] != leader, loss[1])))


def largest_loss(subject: Subject) -> tuple[str, float]:
    """The largest loss's cause, and the share of the peak that it costs."""
    cause, kept = next(iter(losses(subject).items()))
    return cause, 1 - kept


class Schedule(NamedTuple):
    times: ServerTimes
    """Of the rows that were tried."""
    total_ns: float
    changes: dict[str, Any]
    """The settings that give the scenario this schedule."""


class Schedules(NamedTuple):
    vendors: Schedule
    split: Schedule
    exact: bool
    """False if only a table's longest rows were tried, so that the real gain may be larger."""


@lru_cache(maxsize=256)
def schedules(subject: Subject) -> Schedules | None:
    """The best tilings without and with split-K; None where nothing fits."""
    weighed = subject.sample
    rest_ns = subject.now.total_ns - weighed.now.total_ns

    def schedule(split: bool) -> Schedule:
        setup, changes = subject.setup, {"allow_split": split}
        in_use = setup.auto_tiling and setup.allow_split == split
        found = weighed.now if in_use else weighed.under(retile=True, allow_split=split)
        if not setup.auto_tiling and subject.kind == "workload":
            changes["keep_tiling"] = False
        elif not setup.auto_tiling:
            changes |= tiling_at(found.rows, 0).changes
        return Schedule(found, found.total_ns + rest_ns, changes)

    vendors = schedule(False)
    return Schedules(vendors, schedule(True), weighed is subject) if vendors.times.runs else None


class Remedy(NamedTuple):
    kind: str
    """`tiling`, or the setting that changes."""
    changes: dict[str, Any]
    total_ns: float


@lru_cache(maxsize=256)
def best_remedy(subject: Subject) -> Remedy | None:
    """The one change that wins most time back, if any is worthwhile."""
    setup = subject.setup
    if len(subject.operations) > MOST_RETILED_ROWS or not subject.now.runs:
        return None
    changes: list[dict[str, Any]] = [{"overlap": True}, {"multicast": True}]
    settings = {**INPUT_SETTINGS, **HARDWARE_SETTINGS}
    factors = {"bandwidth_gbps": 2, "memory_gbps": 2, "launch_ns": 0.5, "pass_ns": 0.5}
    changes += [
        {name: min(at_least(setup.in_force(name) * factor), limits_of(settings[name]).high)}
        for name, factor in factors.items()
        if 0 < setup.in_force(name) < math.inf
    ]
    if setup.auto_tiling:
        changes.append({"allow_split": True})
    times_ns = subject.each(changes).total_ns.tolist()
    remedies = [Remedy(min(c), c, ns) for c, ns in zip(changes, times_ns, strict=True)]
    if not setup.auto_tiling and (both := schedules(subject)):
        # Splitting K asks more of the hardware than a tiling does, so it must gain more.
        splits = both.vendors.total_ns > WORTHWHILE * both.split.total_ns
        kind, chosen = ("allow_split", both.split) if splits else ("tiling", both.vendors)
        remedies.append(Remedy(kind, chosen.changes, chosen.total_ns))
    best = min(remedies, key=lambda remedy: remedy.total_ns)
    return best if subject.now.total_ns > WORTHWHILE * best.total_ns else None
