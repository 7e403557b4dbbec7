"""A model's time over batch size, on the server or on a GPU."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from majestic.core.checks import MAX_DIMENSION, InputError, Values
from majestic.core.search import last_count
from majestic.kit.analysis.subject import Subject
from majestic.workload.evaluation import Machine, evaluate
from majestic.workload.on_gpu import GpuMachine

MAX_BATCH = 4096


class BatchCurve(NamedTuple):
    points: pd.DataFrame
    within_budget: int
    limit: int
    """The largest batch that was tried."""
    room: float
    """The largest batch that the machine's memory holds."""


@lru_cache(maxsize=256)
def batch_curve(subject: Subject, rival: GpuMachine | None, budget_ns: float) -> BatchCurve:
    """On Majestic where `rival` is None. The work must be a model's."""

    def meets(batches: Values) -> Values:
        return _at_batches(subject, rival, batches).total_ns.to_numpy() <= budget_ns

    points = _points(subject, rival)
    scan, held = points.batch.to_numpy(), points.total_ns.to_numpy() <= budget_ns
    return BatchCurve(
        points=points,
        within_budget=last_count(meets, scan, farthest=True, held=held),
        limit=int(scan[-1]),
        room=subject.work.largest_batch(float(_machine(subject, rival).capacity_bytes)),
    )


def _machine(subject: Subject, rival: GpuMachine | None) -> Machine[Any]:
    return rival or subject.now.machine


def _at_batches(subject: Subject, rival: GpuMachine | None, batches: Values) -> pd.DataFrame:
    total_ns = evaluate(subject.work.at_batches(batches), _machine(subject, rival)).total_ns
    rates = subject.work.tokens_per_s(total_ns, batches)
    return pd.DataFrame({"batch": batches, "total_ns": total_ns, "tokens_per_s": rates})


@lru_cache(maxsize=64)
def _points(subject: Subject, rival: GpuMachine | None) -> pd.DataFrame:
    """The time at doubling batches, for as long as every GEMM stays within the limit on a size."""
    of_one = replace(subject.work, batch=1).operations
    most = min(MAX_BATCH, MAX_DIMENSION // int(max(of_one.m.max(), of_one.count.max())))
    batches = 2 ** np.arange(most.bit_length())
    # With multicast a larger batch can be quicker, where it starts a row of tiles: try those too.
    if subject.setup.multicast and not rival:
        step = subject.setup.tile_step
        batches = np.union1d(batches, np.r_[1 : min(17, most), step + 1 : most : max(step, 128)])
    while True:
        try:
            return _at_batches(subject, rival, batches)
        except InputError:
            # Experts' rows or the number of tiles passed a limit sooner than `most` foresaw.
            if len(batches) == 1:
                raise
            batches = batches[batches <= batches[-1] / 2]
