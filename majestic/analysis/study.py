"""A scenario's study: its grid, the growth of each figure, and the scenario behind each cell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from majestic._checks import Floats
from majestic._lazy import cached_property
from majestic._settings import Number, limits_of, log_stops
from majestic._units import counted
from majestic.analysis.subject import Subject
from majestic.scenario import SETTINGS, Scenario
from majestic.scenario.setup import Setup, setup_of, values_of
from majestic.scenario.study import (
    EXAMPLE,
    JOB_KEYS,
    Cells,
    Entry,
    Multiple,
    Study,
    changes_of,
    job_of,
)
from majestic.scenario.workload import WorkloadSettings
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import PER_GEMM, SERVER_INPUTS
from majestic.server.result import design_of
from majestic.study import Job, comparison
from majestic.study.comparison import AS_SET, Grid, Reading
from majestic.workload import Gemm, Layers, Model
from majestic.workload.evaluation import Progress
from majestic.workload.timing import STEP

MOST_OF_THE_GAIN = 0.9

_REACH = 8
"""How many times past an option's value its figure is followed."""
_MODEL_ROWS, _SMALL_ROWS = 10, 200
_SOURCES = {"preset": "preset", "config": "config", "gemms": "table"}
_TYPE_OF = {"activations": "type_a", "weights": "type_b"}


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

    @property
    def options(self) -> dict[str, Cells]:
        """By name, with each multiple worked out."""

        def absolute(name: str, value: Any) -> Any:
            if isinstance(value, Multiple):
                return comparison.scaled(name, self.today[name], value.factor)
            return value

        return {
            dict(entry)["name"]: {name: absolute(name, v) for name, v in changes_of(entry).items()}
            for entry in self.study.options
        }

    @property
    def is_small(self) -> bool:
        """Whether it is about as much work as the worked example, or less."""
        tables = (job.workload for job in self.jobs if isinstance(job.workload, Layers))
        rows = sum(len(table.gemms) for table in tables) + _MODEL_ROWS * len(self.jobs)
        return rows * len(self.study.options) <= _SMALL_ROWS

    def cell(self, job: Entry, reading: Reading, change: Mapping[str, Any]) -> Cells:
        """The changes that give a scenario this job, under this reading and option."""
        values = comparison.applied(self.today, reading, change)
        names = (*reading.changes, *reading.factors, *change, "aius", "aius_per_server")
        changes = _opening(job) | {name: values[name] for name in names}
        if changes["subject"] == "workload":
            return changes
        return {_TYPE_OF.get(n, n): v for n, v in changes.items() if n in _TYPE_OF or n not in STEP}


def _opening(job: Entry) -> Cells:
    own = changes_of(job)
    if "m" in own:
        defaults = {name: getattr(Setup, name) for name in PER_GEMM}
        return defaults | own | {"subject": "gemm", "auto_tiling": True}
    source = next(source for key, source in _SOURCES.items() if key in own)
    defaults = {name: getattr(WorkloadSettings, name) for name in STEP}
    return defaults | own | {"subject": "workload", "source": source, "keep_tiling": False}


def _job(entry: Entry) -> Job:
    cells, s = dict(entry), Scenario().changed(**_opening(entry))
    if s.subject == "gemm":
        shape = f"{s.m}×{s.k}×{s.n}"
        parts = [shape if s.count == 1 else f"{s.count:,} of {shape}"]
        step = {name: getattr(s, dtype) for name, dtype in _TYPE_OF.items()}
        workload: Any = Gemm(shape, s.m, s.k, s.n, s.count, b_new_share=s.b_on_chip)
    else:
        workload, step, parts = s.workload, s.step, [cells.get("name", s.preset)]
    if isinstance(workload, Model):
        length = f"context {s.tokens:,}" if s.phase == "decode" else counted(s.tokens, "token")
        parts = [f"{parts[0]} {s.phase}", f"batch {s.batch:,}", length]
    rest = (n for n in cells if n in ("logits", "kv", *_TYPE_OF, *_TYPE_OF.values()))
    parts += [f"{n} {cells[n]}" for n in rest if cells[n] != getattr(Scenario, n)]
    return Job(workload, cells["share"], name=", ".join(parts), **step)


def subject_as_job(s: Scenario) -> Cells:
    job = {name: getattr(s, name) for name in ("m", "k", "n")}
    if s.subject == "workload":
        names = {"config": s.display("config"), "conv": "Your convolution"}
        job = job_of(s.workload, names.get(s.source, "Your table"))
    keys = next(keys for kind, keys in JOB_KEYS.items() if kind in job)
    own = {name: v for name, v in s.differences().items() if name in keys}
    return own | {key: value for key, value in job.items() if key not in STEP}


def prepare(question: Question, grown: bool, progress: Progress | None = None) -> None:
    """Fill the caches, outside a screen's limit on its work."""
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
    jobs = (Subject.of(today.changed(**_opening(job))) for job in question.study.jobs)
    return list(
        dict.fromkeys(far for job in jobs for far in fit.unmeasured(design_of(job.held.rows)))
    )


@cached(LRUCache(64), key=lambda question, progress=None: question, lock=Lock())
def grid(question: Question, progress: Progress | None = None) -> Grid:
    costs = {dict(o)["name"]: {"cost": dict(o)["cost"]} for o in question.study.options}
    options = {name: changes | costs[name] for name, changes in question.options.items()}
    readings = comparison.readings_of(question.today, question.server.settled)
    return comparison.grid_of(question.jobs, options, question.today, readings, progress)


class Growth(NamedTuple):
    """The speedup, as set, as one figure moves."""

    name: str
    today: float | None
    options: dict[str, float]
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
    figures: dict[str, dict[str, float]] = {}
    for option, changes in question.options.items():
        (name, value), *others = changes.items()
        if (
            not others
            and name in (*HARDWARE, *SERVER_INPUTS)
            and isinstance(SETTINGS[name], Number)
        ):
            figures.setdefault(name, {})[option] = value
    today, found = question.today | {"aius": question.server.aius_in_use}, []
    today["memory_gbps"] = (
        None if math.isinf(gbps := question.server.in_force("memory_gbps")) else gbps
    )
    for position, (name, options) in enumerate(figures.items()):
        values = _values(
            name, today, [value for value in options.values() if value not in (None, math.inf)]
        )
        points = [AS_SET, *(Reading("", {name: value}) for value in values)]

        def part(done: int, total: int, before: int = position) -> None:
            if progress:
                progress(before * total + done, len(figures) * total)

        timed = comparison.grid_of(question.jobs, {}, question.today, points, part)
        speedups = comparison.speedup(timed.shares, timed.today_ns[0], timed.today_ns[1:])
        if np.isfinite(speedups).any():
            found.append(Growth(name, today[name], options, np.array(values), speedups))
    return found


def _values(name: str, today: Mapping[str, Any], asked: list[float]) -> list[float]:
    limits, now = limits_of(SETTINGS[name]), today[name]
    anchors = [value for value in (now, *asked) if value]
    if not anchors:
        return []
    low = min(anchors) / _REACH if now and any(value < now for value in asked) else min(anchors)
    high = min(max(anchors) * _REACH, limits.high)
    stops = log_stops(max(low, limits.low), high, integral=limits.integral, per_octave=4)
    return sorted({*anchors, *(x for x in stops if x == round(x) or not limits.integral)})
