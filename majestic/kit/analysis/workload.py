"""A scenario's workload: its time per GEMM (its bill), on rival GPUs, and by batch size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from majestic import gpu
from majestic.core.checks import MAX_DIMENSION, InputError, Values
from majestic.core.search import last_count
from majestic.core.units import MIB
from majestic.gpu.dtypes import operands
from majestic.kit.scenario import Scenario
from majestic.kit.workload_settings import WorkloadSettings
from majestic.server import Estimate
from majestic.server.setup import Setup, setup_of
from majestic.workload import Layers, Model, timing, totals
from majestic.workload.evaluation import Machine, Times, evaluate
from majestic.workload.model import step_of
from majestic.workload.on_gpu import GpuMachine, compute_types
from majestic.workload.on_server import ServerMachine
from majestic.workload.operations import Types

MAX_BATCH = 4096

_KEPT_BILLS = 16


@dataclass(frozen=True)
class WorkloadSetup:
    """Only the settings that a workload's time depends on, so that it is a good cache key."""

    settings: WorkloadSettings
    server: Setup

    @staticmethod
    @lru_cache(maxsize=16)
    def of(s: Scenario) -> "WorkloadSetup":
        values = {f.name: getattr(s, f.name) for f in fields(WorkloadSettings)}
        values |= {"step_budget_ms": 1.0, "keep_tiling": s.keep_tiling and not s.auto_tiling}
        return WorkloadSetup(
            WorkloadSettings(**values), setup_of(s, m=1, k=1, n=1, count=1, b_on_chip=0)
        )

    @property
    def machine(self) -> ServerMachine:
        inputs = self.server.inputs()
        tiling = self.server.tiling if self.settings.keep_tiling else None
        return timing.one_server(tiling, {name: inputs[name] for name in timing.SERVER_INPUTS})


@dataclass(frozen=True)
class Bill:
    source: Model | Layers
    times: Times[Estimate]
    frame: pd.DataFrame
    footprint: totals.Footprint
    total_ns: float
    macs: int
    dtypes: tuple[str, ...]
    """The types in which a GPU would have to compute it."""

    @property
    def uncounted(self) -> tuple[str, ...]:
        """Work that the rows lack, which makes every total a lower bound."""
        return self.source.uncounted if isinstance(self.source, Layers) else ()


@cached(LRUCache(_KEPT_BILLS), key=lambda setup, progress=None: setup, lock=Lock())
def bill(setup: WorkloadSetup, progress: Callable[[int, int], object] | None = None) -> Bill:
    settings, source = setup.settings, setup.settings.workload
    operations = timing.operations_of(source, **settings.step)
    times = timing.runnable_times(operations, setup.machine, progress)
    frame = timing.bill_frame(source, times)
    footprint = totals.footprint(source, operations, settings.batch, settings.tokens, settings.kv)
    pairs = set(zip(times.rows.type_a.tolist(), times.rows.type_b.tolist(), strict=True))
    dtypes = tuple(sorted({operands(a, b).dtype for a, b in pairs}))
    macs = sum(operations.macs.tolist())
    return Bill(source, times, frame, footprint, float(times.total_ns), macs, dtypes)


def on_chip_bytes(setup: Setup) -> float:
    """The SXM of the AIUs in use. A HEX's SRAM is the tiles' working space."""
    return float(setup.aius_in_use * setup.hardware.sxm_mib_per_aiu * MIB)


def gpus(setup: WorkloadSetup, chips: Sequence[gpu.Chip]) -> list[GpuMachine]:
    """Each chip that can run the workload, on the ideal basis and on any fit that it has."""
    operations = bill(setup).times.operations
    return [
        GpuMachine(chip, basis)
        for chip in chips
        if compute_types(chip, operations) <= set(chip.dtypes)
        for basis in (("ideal", "calibrated") if chip.fits else ("ideal",))
    ]


def rivals(setup: WorkloadSetup, chips: Sequence[gpu.Chip]) -> list[dict[str, Any]]:
    """A row for each chip and basis, with the wider band of GEMMs that run inside a model."""
    return [_rival(setup, machine) for machine in gpus(setup, chips)]


@lru_cache(maxsize=64)
def _rival(setup: WorkloadSetup, machine: GpuMachine) -> dict[str, Any]:
    times = evaluate(bill(setup).times.operations, machine)
    rows, total_ns = times.rows, float(times.total_ns)
    return {
        "chip": machine.chip.name,
        "basis": machine.basis,
        "total_ns": total_ns,
        "low_ns": float(times.summed(rows.low_ns)),
        "high_ns": float(times.summed(rows.high_ns)),
        "extrapolated_share": float(times.summed(rows.total_ns * rows.extrapolated)) / total_ns,
    }


class BatchCurve(NamedTuple):
    points: pd.DataFrame
    within_budget: int
    limit: int
    """The largest batch that was tried."""


def batch_curve(setup: WorkloadSetup, rival: GpuMachine | None, budget_ns: float) -> BatchCurve:
    """On Majestic where `rival` is None. The workload must be a Model."""
    return _batch_curve(replace(setup, settings=replace(setup.settings, batch=1)), rival, budget_ns)


def _at_batches(setup: WorkloadSetup, rival: GpuMachine | None, batches: Values) -> pd.DataFrame:
    s, model = setup.settings, setup.settings.workload
    assert isinstance(model, Model)
    step = step_of(s.phase, batches, s.tokens, s.logits)
    machine: Machine[Any] = rival or setup.machine
    operations = model.operations(step, Types(s.weights, s.activations, s.kv))
    total_ns = evaluate(operations, machine).total_ns
    rates = totals.tokens_per_s(total_ns, s.phase, batches, s.tokens)
    return pd.DataFrame({"batch": batches, "total_ns": total_ns, "tokens_per_s": rates})


@lru_cache(maxsize=64)
def _points(setup: WorkloadSetup, rival: GpuMachine | None) -> pd.DataFrame:
    """The time at doubling batches, for as long as every GEMM stays within the limit on a size."""
    largest = int(bill(setup).frame[["m", "count"]].to_numpy().max())
    most = min(MAX_BATCH, MAX_DIMENSION // largest)
    batches = 2 ** np.arange(most.bit_length())
    # With multicast a larger batch can be quicker, where it starts a row of tiles: try those too.
    if setup.server.multicast and not rival:
        step = setup.server.tile_step
        batches = np.union1d(batches, np.r_[1 : min(17, most), step + 1 : most : max(step, 128)])
    while True:
        try:
            return _at_batches(setup, rival, batches)
        except InputError:
            # Experts' rows or the number of tiles passed a limit sooner than `most` foresaw.
            if len(batches) == 1:
                raise
            batches = batches[batches <= batches[-1] / 2]


@lru_cache(maxsize=256)
def _batch_curve(setup: WorkloadSetup, rival: GpuMachine | None, budget_ns: float) -> BatchCurve:
    def meets(batches: Values) -> Values:
        return _at_batches(setup, rival, batches).total_ns.to_numpy() <= budget_ns

    points = _points(setup, rival)
    scan, held = points.batch.to_numpy(), points.total_ns.to_numpy() <= budget_ns
    return BatchCurve(points, last_count(meets, scan, farthest=True, held=held), int(scan[-1]))
