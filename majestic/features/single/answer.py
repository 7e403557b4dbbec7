"""The schedules that one GEMM could have, to set beside its floor."""

import math
from typing import NamedTuple

from majestic.kit.analysis.diagnosis import diagnose
from majestic.kit.analysis.subject import Subject
from majestic.server import Tiling
from majestic.server.equations import TERMS
from majestic.server.parts import PARTS
from majestic.server.result import tiling_at
from majestic.workload.server_times import ServerTimes


class Choices(NamedTuple):
    """The settings that give a scenario one of the schedules."""

    auto_tiling: bool
    allow_split: bool
    overlap: bool


class Bar(NamedTuple):
    names: tuple[str, ...]
    """Several, where schedules take the same time."""
    times: ServerTimes
    choices: Choices
    is_current: bool

    @property
    def total_ns(self) -> float:
        return float(self.times.total_ns)

    @property
    def tiling(self) -> Tiling:
        return tiling_at(self.times.rows, 0)

    @property
    def exposed_ns(self) -> dict[str, float]:
        """Each part of the time, less what overlap hides, so that they add up to the total."""
        rows = self.times.rows
        hidden = []
        if self.choices.overlap:
            overlapping = [name for name, term in TERMS.items() if term.overlaps]
            hidden = sorted(overlapping, key=lambda name: rows.terms[name][0])[:-1]
        return {
            name: 0.0 if part.term in hidden else float(getattr(rows, part.attribute)[0])
            for name, part in PARTS.items()
        }


def schedules(subject: Subject) -> list[Bar]:
    """The fastest first. Those that take the same time are one bar."""
    setup, found = subject.setup, diagnose(subject)
    current = Choices(setup.auto_tiling, setup.allow_split, setup.overlap)

    def bar(name: str, times: ServerTimes, choices: Choices) -> Bar:
        return Bar((name,), times, choices, is_current=choices == current)

    bars = []
    if not setup.auto_tiling:
        bars.append(bar("your tiling", subject.now, current))
    if found.best_schedule and found.vendors_schedule:
        best = Choices(auto_tiling=True, allow_split=True, overlap=setup.overlap)
        other = best._replace(overlap=not setup.overlap)
        other_times = subject.under(retile=True, allow_split=True, overlap=other.overlap)
        bars += [
            bar("best tiling", found.best_schedule.times, best),
            bar(
                "vendor's schedule", found.vendors_schedule.times, best._replace(allow_split=False)
            ),
            bar(f"best {'with' if other.overlap else 'without'} overlap", other_times, other),
        ]
    elif setup.auto_tiling:
        bars.append(bar("automatic tiling", subject.now, current))
    return sorted(_merged(bars), key=lambda each: each.total_ns)


def _merged(bars: list[Bar]) -> list[Bar]:
    kept: list[Bar] = []
    for bar in bars:
        for position, other in enumerate(kept):
            is_alike = bar.times.runs == other.times.runs
            if is_alike and math.isclose(bar.total_ns, other.total_ns, rel_tol=1e-9):
                shown = bar if bar.is_current else other
                kept[position] = shown._replace(names=other.names + bar.names)
                break
        else:
            kept.append(bar)
    return kept
