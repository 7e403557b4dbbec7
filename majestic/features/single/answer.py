"""The schedules that one GEMM could have, to set beside its floor."""

import math
from typing import NamedTuple

import numpy as np

from majestic.kit.analysis.subject import Subject
from majestic.server import Tiling
from majestic.server.equations import TERMS
from majestic.server.parts import PARTS
from majestic.server.result import tiling_at
from majestic.workload.server_times import ServerTimes

BEST = "best tiling"


class ScheduleSettings(NamedTuple):
    """The settings that give a scenario one of the schedules."""

    auto_tiling: bool
    allow_split: bool
    overlap: bool


class Bar(NamedTuple):
    names: tuple[str, ...]
    """Several, where schedules take the same time."""
    choices: ScheduleSettings
    is_current: bool
    tiling: Tiling
    fault: str
    total_ns: float
    exposed_ns: dict[str, float]
    """Each part of the time, less what overlap hides, so that they add up to the total."""


def schedules(subject: Subject) -> list[Bar]:
    """The fastest first. Those that take the same time are one bar."""
    setup = subject.setup
    current = ScheduleSettings(setup.auto_tiling, setup.allow_split, setup.overlap)
    best = ScheduleSettings(auto_tiling=True, allow_split=True, overlap=setup.overlap)
    other_overlap = "best without overlap" if setup.overlap else "best with overlap"
    offered = {
        BEST: best,
        "vendor's schedule": best._replace(allow_split=False),
        other_overlap: best._replace(overlap=not setup.overlap),
    }
    # One search for all three costs little more than a search for one.
    found = subject.under(
        retile=True,
        allow_split=[choices.allow_split for choices in offered.values()],
        overlap=[choices.overlap for choices in offered.values()],
    )

    def bar(
        name: str, choices: ScheduleSettings, times: ServerTimes, at: tuple[int, ...] = ()
    ) -> Bar:
        row = (*at, 0)
        return Bar(
            names=(name,),
            choices=choices,
            is_current=choices == current,
            tiling=tiling_at(times.rows, row),
            fault=str(np.asarray(times.fault)[at]),
            total_ns=float(times.rows.total_ns[row]),
            exposed_ns=_exposed_ns(times, row, overlap=choices.overlap),
        )

    bars = [bar(name, offered[name], found, at=(i,)) for i, name in enumerate(offered)]
    bars = [each for each in bars if each.is_current or not each.fault]
    if not setup.auto_tiling:
        bars.insert(0, bar("your tiling", current, subject.now))
    return sorted(_merged(bars), key=lambda each: each.total_ns)


def _exposed_ns(times: ServerTimes, row: tuple[int, ...], *, overlap: bool) -> dict[str, float]:
    hidden = []
    if overlap:
        overlapping = [name for name, term in TERMS.items() if term.overlaps]
        hidden = sorted(overlapping, key=lambda name: times.rows.terms[name][row])[:-1]
    return {
        name: 0.0 if part.term in hidden else float(getattr(times.rows, part.attribute)[row])
        for name, part in PARTS.items()
    }


def _merged(bars: list[Bar]) -> list[Bar]:
    kept: list[Bar] = []
    for bar in bars:
        for position, other in enumerate(kept):
            if bar.fault == other.fault and math.isclose(bar.total_ns, other.total_ns):
                shown = bar if bar.is_current else other
                kept[position] = shown._replace(names=other.names + bar.names)
                break
        else:
            kept.append(bar)
    return kept
