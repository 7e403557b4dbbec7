"""A scenario's workload: its bill of GEMMs, its rivals, and its curve over batch size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from majestic import gpu, workload
from majestic._checks import MAX_DIMENSION, InputError, Values
from majestic._lazy import cached_property
from majestic._units import MIB
from majestic.analysis._bisect import largest_where
from majestic.analysis.compare import bases
from majestic.gpu.dtypes import operands
from majestic.scenario import Scenario
from majestic.scenario.setup import Setup, setup_of
from majestic.scenario.workload import WorkloadSettings
from majestic.server.equations import TERMS
from majestic.workload import Gemm, Layers, Model, totals
from majestic.workload.timing import SERVER_INPUTS, launch_of

MAX_BATCH = 4096

_KEPT_BILLS = 16


@dataclass(frozen=True)
class Job:
    """Only what a workload's time depends on, so that other settings leave caches alone."""

    settings: WorkloadSettings
    server: Setup

    @staticmethod
    def of(s: Scenario) -> "Job":
        values = {f.name: getattr(s, f.name) for f in fields(WorkloadSettings)}
        values |= {"step_budget_ms": 1.0, "keep_tiling": s.keep_tiling and not s.auto_tiling}
        return Job(WorkloadSettings(**values), setup_of(s, m=1, k=1, n=1, count=1))

    @property
    def arguments(self) -> dict[str, Any]:
        inputs = self.server.inputs()
        tiling = self.server.tiling if self.settings.keep_tiling else None
        return {name: inputs[name] for name in SERVER_INPUTS} | {"tiling": tiling}


@dataclass(frozen=True)
class Bill:
    source: Model | Layers
    gemms: tuple[Gemm, ...]
    frame: pd.DataFrame
    footprint: totals.Footprint
    total_ns: float
    macs: int
    dtypes: tuple[str, ...]
    """Those that its GEMMs compute in on a GPU."""

    @cached_property
    def launches(self) -> pd.DataFrame:
        """The GEMMs as they are timed: rows that share passes are one."""
        frame, launch = self.frame, launch_of(self.frame)
        if launch.max() + 1 == len(frame):
            return frame
        summed = ["count", "macs", "each_ns", "total_ns", "share"]
        summed += [term.attribute for term in TERMS.values()]
        rules = dict.fromkeys(frame, "first") | dict.fromkeys(summed, "sum") | {"m": "max"}
        joined = frame.groupby(launch).agg(rules)
        if "measured_ns" in frame:
            joined["measured_ns"] = frame.measured_ns.groupby(launch).sum(skipna=False)
        return joined


@cached(LRUCache(_KEPT_BILLS), key=lambda job, progress=None: job, lock=Lock())
def bill(job: Job, progress: Callable[[int, int], object] | None = None) -> Bill:
    source, step = job.settings.workload, job.settings.step
    gemms = source.gemms(**step) if isinstance(source, Model) else source.gemms
    frame = workload.estimate(gemms, **step, **job.arguments, progress=progress)
    sized = {name: step[name] for name in ("phase", "batch", "tokens", "weights", "kv")}
    footprint = totals.footprint(source if isinstance(source, Model) else gemms, **sized)
    pairs = frame[["type_a", "type_b"]].drop_duplicates().to_numpy().tolist()
    dtypes = tuple(sorted({operands(a, b).dtype for a, b in pairs}))
    macs = sum(gemm.macs for gemm in gemms)
    return Bill(source, gemms, frame, footprint, float(frame.total_ns.sum()), macs, dtypes)


def on_chip_bytes(setup: Setup) -> float:
    """HEX SRAM and SXM of the AIUs in use."""
    hardware = setup.hardware
    return float(setup.aius_in_use * (hardware.sram_mib_per_aiu + hardware.sxm_mib_per_aiu) * MIB)


def assumes_memory(job: Job) -> bool:
    """Whether its time takes backing memory to keep up with more than the chip holds."""
    held_bytes = bill(job).footprint.resident_bytes
    return job.server.memory_gbps is None and held_bytes > on_chip_bytes(job.server)


class Entrant(NamedTuple):
    chip: gpu.Chip
    basis: str


def entrants(job: Job, chips: Sequence[gpu.Chip]) -> list[Entrant]:
    return [Entrant(chip, basis) for chip in chips for basis in bases(chip, *bill(job).dtypes)]


def rivals(job: Job, chips: Sequence[gpu.Chip]) -> pd.DataFrame:
    """A row for each chip and basis, with the fields of GpuTotal."""
    rows = [(e.chip.name, e.basis, *_gpu_total(job, e)) for e in entrants(job, chips)]
    return pd.DataFrame(rows, columns=["chip", "basis", *totals.GpuTotal._fields])


@lru_cache(maxsize=64)
def _gpu_total(job: Job, entrant: Entrant) -> totals.GpuTotal:
    types = {name: getattr(job.settings, name) for name in ("weights", "activations", "kv")}
    return totals.gpu_total(bill(job).gemms, *entrant, **types)


class BatchCurve(NamedTuple):
    points: pd.DataFrame
    within_budget: int
    limit: int
    """The largest batch that was weighed."""


def batch_curve(job: Job, entrant: Entrant | None, budget_ns: float) -> BatchCurve:
    """On Majestic where `entrant` is None. The job's workload must be a Model."""
    return _batch_curve(replace(job, settings=replace(job.settings, batch=1)), entrant, budget_ns)


def _at_batches(job: Job, entrant: Entrant | None, batches: Values) -> pd.DataFrame:
    model = job.settings.workload
    assert isinstance(model, Model)
    step = {name: value for name, value in job.settings.step.items() if name != "batch"}
    where = entrant._asdict() if entrant else job.arguments
    return totals.batch_curve(model, [int(batch) for batch in batches], **step, **where)


@lru_cache(maxsize=64)
def _points(job: Job, entrant: Entrant | None) -> pd.DataFrame:
    """Powers of two, as far as the GEMMs stay within the limit on a dimension."""
    largest = max(max(gemm.m, gemm.count) for gemm in bill(job).gemms)
    batches = 2 ** np.arange(min(MAX_BATCH, MAX_DIMENSION // largest).bit_length())
    while True:
        try:
            return _at_batches(job, entrant, batches)
        except InputError:
            # Experts' rows and tile counts can outgrow that estimate.
            if len(batches) == 1:
                raise
            batches = batches[:-1]


@lru_cache(maxsize=256)
def _batch_curve(job: Job, entrant: Entrant | None, budget_ns: float) -> BatchCurve:
    points = _points(job, entrant)
    limit = int(points.batch.max())
    low = int(np.max(points.batch[points.total_ns <= budget_ns].to_numpy(), initial=0))
    if low in (0, limit):
        return BatchCurve(points, low, limit)

    def holds(more: Values) -> Values:
        return _at_batches(job, entrant, low + more).total_ns.to_numpy() <= budget_ns

    return BatchCurve(points, low + largest_where(holds, low - 1, probes=5), limit)
