"""A scenario's study: its grid, the growth of each figure, and the scenario behind each cell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from majestic.core.checks import Floats
from majestic.core.lazy import cached_property
from majestic.core.settings import limits_of, log_stops
from majestic.core.units import counted, percent
from majestic.features.study.entries import (
    EXAMPLE,
    TYPE_OF,
    Cells,
    Entry,
    Study,
    changes_of,
    shape_of,
)
from majestic.features.study.names import name_of
from majestic.kit.analysis.subject import Subject, gemm_of
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.workload_settings import WorkloadSettings
from majestic.server.assumptions import AS_SET, Assumption, assumptions_of, figure_of
from majestic.server.inputs import PER_GEMM, SERVER_INPUTS
from majestic.server.result import design_of
from majestic.server.setup import Setup, setup_of, values_of
from majestic.study import Job, comparison
from majestic.study.comparison import StudyTimes
from majestic.study.multiples import SCALABLE, worked_out
from majestic.study.timing import part_of
from majestic.workload import Layers, Model
from majestic.workload.evaluation import Progress
from majestic.workload.timing import STEP

MOST_OF_THE_GAIN = 0.9

_CURVE_REACH = 8
"""A figure's curve runs to this many times an option's value."""
_ROWS_OF_A_MODEL = 10
_MOST_QUICK_ROWS = 200
"""Rows of all jobs, times options: a little more than the worked example has."""
_SOURCES = {"preset": "preset", "config": "config", "gemms": "table"}
_JOB_WORDS = {
    "weights": "{} weights",
    "type_b": "{} weights",
    "activations": "{} activations",
    "type_a": "{} activations",
    "kv": "{} cache",
    "logits": "{} logits",
}


@dataclass(frozen=True)
class Question:
    """Only what a study's figures depend on, so that other settings leave caches alone."""

    study: Study
    server: Setup

    @staticmethod
    def of(s: Scenario) -> "Question":
        unused = {name: getattr(Setup, name) for name in (*PER_GEMM, "tile_k", "split_k")}
        tiles = {"tile_m": s.tile_step, "tile_n": s.tile_step, "auto_tiling": True}
        return Question(s.study or EXAMPLE, setup_of(s, **unused, **tiles))

    @cached_property
    def today(self) -> dict[str, Any]:
        inputs = self.server.inputs()
        return comparison.today_of({name: inputs[name] for name in (*SERVER_INPUTS, "hardware")})

    @cached_property
    def jobs(self) -> list[Job]:
        return [_job(entry) for entry in self.study.jobs]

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
        changes = _job_settings(job) | {name: values[name] for name in names}
        if changes["subject"] == "workload":
            return changes
        return {TYPE_OF.get(n, n): v for n, v in changes.items() if n in TYPE_OF or n not in STEP}


def _job_settings(job: Entry) -> Cells:
    """Those that make the job a scenario's subject, with defaults where it says nothing."""
    own = changes_of(job)
    if "m" in own:
        defaults = {name: getattr(Setup, name) for name in PER_GEMM}
        return defaults | own | {"subject": "gemm", "auto_tiling": True}
    source = next(source for key, source in _SOURCES.items() if key in own)
    defaults = {name: getattr(WorkloadSettings, name) for name in STEP}
    return defaults | own | {"subject": "workload", "source": source, "keep_tiling": False}


def _job(entry: Entry) -> Job:
    s = Scenario().changed(**_job_settings(entry))
    if s.subject == "gemm":
        parts = [shape_of(entry)]
        step = {name: getattr(s, dtype) for name, dtype in TYPE_OF.items()}
        workload: Any = replace(gemm_of(s), name=parts[0], type_a=None, type_b=None)
    else:
        workload, step, parts = s.workload, s.step, [entry.get("name", s.preset)]
    if isinstance(workload, Model):
        length = f"context {s.tokens:,}" if s.phase == "decode" else counted(s.tokens, "token")
        parts = [f"{parts[0]} {s.phase}", f"batch {s.batch:,}", length]
    unusual = {key: x for key, x in entry.items() if x != getattr(Scenario, key, x)}
    parts += [words.format(unusual[key]) for key, words in _JOB_WORDS.items() if key in unusual]
    if "op_kind" in unusual:
        parts.append(s.display("op_kind").lower())
    if "b_on_chip" in unusual:
        parts.append(f"{percent(s.b_on_chip)} of B on chip")
    return Job(workload, entry["share"], name=", ".join(parts), **step)


def prepare(question: Question, grown: bool, progress: Progress | None = None) -> None:
    """Time the study now, free of a screen's limit on work. `grown` adds each figure's curve."""
    if question.study.is_ready:
        grid(question, progress)
        far_from_fit(question)
        if grown:
            growth(question, progress)


@lru_cache(maxsize=64)
def far_from_fit(question: Question) -> list[str]:
    """What the jobs ask that a fit's timings did not come near."""
    if not (fit := question.server.fit):
        return []
    today = Scenario(**values_of(question.server))
    jobs = (Subject.of(today.changed(**_job_settings(job))) for job in question.study.jobs)
    phrases = (far for job in jobs for far in fit.unmeasured(design_of(job.now.rows)))
    return [*dict.fromkeys(phrases)]


@cached(LRUCache(64), key=lambda question, progress=None: question, lock=Lock())
def grid(question: Question, progress: Progress | None = None) -> StudyTimes:
    pairs = zip(question.options.items(), question.study.options, strict=True)
    options = {name: changes | {"cost": entry["cost"]} for (name, changes), entry in pairs}
    assumptions = assumptions_of(question.today, question.server.settled)
    return comparison.study_times(question.jobs, options, question.today, assumptions, progress)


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


@cached(LRUCache(64), key=lambda question, progress=None: question, lock=Lock())
def growth(question: Question, progress: Progress | None = None) -> list[Growth]:
    figures: dict[str, list[float]] = {}
    for changes in question.options.values():
        (name, value), *others = changes.items()
        if not others and name in SCALABLE:
            figures.setdefault(name, []).extend([] if value in (None, math.inf) else [value])
    found = []
    for position, (name, asked) in enumerate(figures.items()):
        figure = figure_of(name, question.today)
        today = None if math.isinf(figure) else figure
        values = _curve_values(name, today, asked)
        points = [AS_SET, *(Assumption("", {name: value}) for value in values)]
        part = part_of(progress, position, len(figures))
        timed = comparison.study_times(question.jobs, {}, question.today, points, part)
        speedups = comparison.speedup(timed.shares, timed.today_ns[0], timed.today_ns[1:])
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
