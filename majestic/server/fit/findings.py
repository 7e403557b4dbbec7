"""From checked rows to what they show: the fitted inputs, any drifts, and the band."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from majestic.core.fitting import Mask, Progress
from majestic.server.design import Design
from majestic.server.fit import OPTIONS, band
from majestic.server.fit._model import RowModel
from majestic.server.fit._ramps import slowed_ns
from majestic.server.fit._timed_rows import PER_ROW, behaviour_of, design_of_rows, with_rate_columns
from majestic.server.fit.drift import QUANTITIES, Band, Drift, amounts_of
from majestic.server.fit.ranking import combinations_of, refined, rough_fits
from majestic.server.fit.selection import Selection, decide
from majestic.server.fit.trends import Trends, with_trends
from majestic.server.setup import Setup

MOST_FITTED = 500
"""Distinct GEMMs. Any more only check the fit, which keeps every fit to a few seconds."""


class Findings(NamedTuple):
    selection: Selection
    inputs: dict[str, Any]
    """For `estimate`."""
    design: Design
    """The rows, with those inputs."""
    rows: pd.DataFrame
    """With `predicted_ns`, `unexplained`, `bottleneck`, and each quantity that may drift."""
    gemms: int
    """The distinct GEMMs among the rows."""
    timings: int
    """The rows whose GEMM was fitted."""
    band: Band
    drifts: tuple[Drift, ...]


def findings_of(
    rows: pd.DataFrame, setup: Setup, held: Collection[str], progress: Progress
) -> Findings:
    hardware = setup.hardware if "rates" in held else with_rate_columns(setup.hardware, rows)
    known = behaviour_of(setup)
    unfitted = design_of_rows(rows, hardware, memory_gbps=setup.memory_gbps, **known)

    # A GEMM that was run several times counts once, at its median.
    runs = rows.assign(log_ns=np.log(rows["time_ns"])).groupby(list(PER_ROW))["log_ns"]
    gemm_of_row = runs.ngroup().to_numpy()
    medians_ns = np.exp(runs.transform("median").to_numpy())
    noise = float(runs.std().median()) if runs.ngroups < len(rows) else 0.0
    used = _rows_to_fit(gemm_of_row, unfitted)
    model = RowModel(unfitted.reshaped(lambda values: values[used]), medians_ns[used], held)

    before = {name: getattr(setup, name) for name in OPTIONS}
    rough = rough_fits(model, combinations_of(before, held), _stage(progress, 0, 0.3))
    plain = refined(rough, _stage(progress, 0.3, 0.6))
    ramped = decide(with_trends(plain, _stage(progress, 0.6, 0.85)), before, held, noise)
    selection = ramped
    if ramped.strengths and not ramped.describes:
        # The trends are still worth naming, but figures that lean on rough ramps predict worse.
        selection = decide(Trends(plain, rivals=[], plain=plain.best), before, held, noise)

    # The ramps explain the rows, but a prediction is the model's alone, which lacks them.
    inputs = model.inputs(selection.chosen) | known
    design = design_of_rows(rows, **inputs)
    explained_ns = slowed_ns(design, selection.strengths)
    slowdowns = explained_ns / design.total_ns
    by_gemm_ns = np.empty(runs.ngroups)
    by_gemm_ns[gemm_of_row] = explained_ns
    by_gemm_ns[gemm_of_row[used]] = band.held_out_ns(selection, _stage(progress, 0.85, 1))
    held_out_ns = by_gemm_ns[gemm_of_row]
    ratios = rows["time_ns"].to_numpy() / held_out_ns
    scatter = band.scatter_band(ratios, runs.ngroups)

    def band_of(some: Mask) -> Band:
        if selection.strengths:
            return band.widened(scatter, slowdowns[some])
        own_scatter = band.scatter_band(ratios[some], gemms=len(np.unique(gemm_of_row[some])))
        return band.widened(own_scatter, slowdowns[some])

    ramped_design = design_of_rows(rows, **model.inputs(ramped.chosen), **known)
    drifts = band.drifts_of(ramped_design, ramped.strengths, band_of)

    rows = rows.assign(
        predicted_ns=held_out_ns / slowdowns,
        unexplained=np.abs(np.log(rows["time_ns"] / explained_ns)) > selection.outlier_error,
        bottleneck=design.bottleneck,
    )
    for quantity in QUANTITIES:
        if quantity not in rows:
            rows[quantity] = amounts_of(quantity, design)
    return Findings(
        selection=selection,
        inputs=inputs,
        design=design,
        rows=rows,
        gemms=runs.ngroups,
        timings=int(np.isin(gemm_of_row, gemm_of_row[used]).sum()),
        band=band.spanning(scatter, drifts),
        drifts=drifts,
    )


def _rows_to_fit(gemm_of_row: Any, design: Design) -> Any:
    """One row's index for each GEMM to fit. Past the limit, each type gets an equal share."""
    _, first_rows = np.unique(gemm_of_row, return_index=True)
    shuffled = np.random.default_rng(0).permutation(first_rows)
    turn_in_type = pd.Series(shuffled).groupby(design.compute_type[shuffled]).cumcount()
    return shuffled[np.argsort(turn_in_type.to_numpy(), kind="stable")[:MOST_FITTED]]


def _stage(progress: Progress, start: float, end: float) -> Progress:
    return lambda done: progress(start + done * (end - start))
