"""A scenario's study: its times, the growth of each figure, and the scenario behind each cell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from majestic.core.checks import Floats
from majestic.core.lazy import cached_property
from majestic.core.settings import limits_of, log_stops
from majestic.features.study.entries import (
    EXAMPLE,
    TYPE_OF,
    Cells,
    Entry,
    Study,
    changes_of,
)
from majestic.features.study.jobs import job_from, settings_showing
from majestic.features.study.names import name_of
from majestic.kit.analysis.subject import Subject
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.server.assumptions import AS_SET, Assumption, assumptions_of, figure_of
from majestic.server.inputs import PER_GEMM, SERVER_INPUTS
from majestic.server.result import design_of
from majestic.server.setup import Setup, setup_of, values_of
from majestic.study import Job, comparison
from majestic.study.comparison import StudyTimes
from majestic.study.multiples import SCALABLE, worked_out
from majestic.study.timing import part_of
from majestic.workload import Layers
from majestic.workload.evaluation import Progress
from majestic.workload.timing import STEP

MOST_OF_THE_GAIN = 0.9

_CURVE_REACH = 8
"""A figure's curve runs to this many times an option's value."""
_ROWS_OF_A_MODEL = 10
_MOST_QUICK_ROWS = 200
"""Rows of all jobs, times options: a little more than the worked example has."""


@dataclass(frozen=True)
class StudySetup:
    """A study and today's server: all that its figures depend on, and so the key of its caches."""

    study: Study
    server: Setup

    @staticmethod
    def of(s: Scenario) -> "StudySetup":
        unused = {name: getattr(Setup, name) for name in (*PER_GEMM, "tile_k", "split_k")}
        tiles = {"tile_m": s.tile_step, "tile_n": s.tile_step, "auto_tiling": True}
        return StudySetup(s.study or EXAMPLE, setup_of(s, **unused, **tiles))

    @cached_property
    def today(self) -> dict[str, Any]:
        inputs = self.server.inputs()
        return comparison.today_of({name: inputs[name] for name in (*SERVER_INPUTS, "hardware")})

    @cached_property
    def jobs(self) -> list[Job]:
        return [job_from(entry) for entry in self.study.jobs]

    @cached_property
    def subjects(self) -> list[Subject]:
        """Each job's work on today's server, as the other screens have it in view."""
        today = Scenario(**values_of(self.server))
        return [Subject.of(today.changed(**settings_showing(job))) for job in self.study.jobs]

    @cached_property
    def options(self) -> dict[str, Cells]:
        """By name, with each multiple worked out."""
        found: dict[str, Cells] = {}
        for number, option in enumerate(self.study.options, start=1):
            changes = changes_of(option)
            name = name_of(option["name"], changes, self.today)
            while name in found:
                name = f"{name} ({number})"
            found[name] = worked_out(changes, self.today)
        return found

    @property
    def is_small(self) -> bool:
        """Whether it is about as much work as the worked example, or less."""
        tables = (job.workload for job in self.jobs if isinstance(job.workload, Layers))
        rows = sum(len(table.gemms) for table in tables) + _ROWS_OF_A_MODEL * len(self.jobs)
        return rows * len(self.study.options) <= _MOST_QUICK_ROWS

    def cell(self, job: Entry, assumption: Assumption, change: Mapping[str, Any]) -> Cells:
        """The changes that give a scenario this job, under this assumption and option."""
        values = comparison.applied(self.today, assumption, change)
        names = (*assumption.changes, *assumption.factors, *change, "aius", "aius_per_server")
        changes = settings_showing(job) | {name: values[name] for name in names}
        if changes["subject"] == "workload":
            return changes
        # Of a workload's step, only the types mean anything to one GEMM.
        kept = [name for name in changes if name in TYPE_OF or name not in STEP]
        return {TYPE_OF.get(name, name): changes[name] for name in kept}


def prepare(setup: StudySetup, grown: bool, progress: Progress | None = None) -> None:
    """Time the study now, free of a screen's limit on work. `grown` adds each figure's curve."""
    if setup.study.is_ready:
        timed(setup, progress)
        far_from_fit(setup)
        if grown:
            growth(setup, progress)


@lru_cache(maxsize=64)
def far_from_fit(setup: StudySetup) -> list[str]:
    """What the jobs ask that a fit's timings did not come near."""
    if not (fit := setup.server.fit):
        return []
    phrases = []
    for subject in setup.subjects:
        phrases += fit.unmeasured(design_of(subject.now.rows))
    return [*dict.fromkeys(phrases)]


@cached(LRUCache(64), key=lambda setup, progress=None: setup, lock=Lock())
def timed(setup: StudySetup, progress: Progress | None = None) -> StudyTimes:
    pairs = zip(setup.options.items(), setup.study.options, strict=True)
    options = {name: changes | {"cost": entry["cost"]} for (name, changes), entry in pairs}
    assumptions = assumptions_of(setup.today, setup.server.settled)
    return comparison.study_times(setup.jobs, options, setup.today, assumptions, progress)


class Growth(NamedTuple):
    """The speedup, as set, as one figure moves."""

    name: str
    today: float | None
    asked: list[float]
    """The values that options give it."""
    values: Floats
    speedups: Floats

    @property
    def enough(self) -> int:
        """The position nearest to today's at which most of the best gain has come."""
        gains = self.speedups - 1
        good = np.flatnonzero(gains >= min(MOST_OF_THE_GAIN * np.nanmax(gains), np.nanmax(gains)))
        return int(good[np.abs(self.values[good] - (self.today or 0)).argmin()])


@cached(LRUCache(64), key=lambda setup, progress=None: setup, lock=Lock())
def growth(setup: StudySetup, progress: Progress | None = None) -> list[Growth]:
    figures: dict[str, list[float]] = {}
    for changes in setup.options.values():
        (name, value), *others = changes.items()
        if not others and name in SCALABLE:
            asked = figures.setdefault(name, [])
            if value not in (None, math.inf):
                asked.append(value)
    found = []
    for position, (name, asked) in enumerate(figures.items()):
        figure = figure_of(name, setup.today)
        today = None if math.isinf(figure) else figure
        values = _curve_values(name, today, asked)
        points = [AS_SET, *(Assumption("", {name: value}) for value in values)]
        part = part_of(progress, position, len(figures))
        times = comparison.study_times(setup.jobs, {}, setup.today, points, part)
        speedups = comparison.speedup(times.shares, times.today_ns[0], times.today_ns[1:])
        if np.isfinite(speedups).any():
            found.append(Growth(name, today, asked, np.array(values), speedups))
    return found


def _curve_values(name: str, now: float | None, asked: list[float]) -> list[float]:
    limits = limits_of(SETTINGS[name])
    anchors = [value for value in (now, *asked) if value]
    if not anchors:
        return []
    shrinks = now and any(value < now for value in asked)
    low = min(anchors) / _CURVE_REACH if shrinks else min(anchors)
    high = min(max(anchors) * _CURVE_REACH, limits.high)
    stops = log_stops(max(low, limits.low), high, integral=limits.integral, per_octave=4)
    return sorted({*anchors, *(x for x in stops if x == round(x) or not limits.integral)})
