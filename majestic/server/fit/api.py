"""Fit the server model to a table of measured times, and say how far to trust the result."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from majestic.core.checks import Values, refusal
from majestic.core.dtypes import TYPES
from majestic.core.files import Source
from majestic.core.fitting import Progress, one_thread
from majestic.core.settings import settings_of
from majestic.core.units import counted
from majestic.server import Estimate, Hardware
from majestic.server.fit import FEW_GEMMS, FITTED, plan
from majestic.server.fit._tables import assumptions_table, figures_table
from majestic.server.fit._timed_rows import PER_ROW, design_of_rows, timed_rows
from majestic.server.fit.findings import MOST_FITTED, Findings, findings_of
from majestic.server.fit.record import MACHINE, SIZES, SPLIT, FitRecord, checksum, only_columns
from majestic.server.hardware import HARDWARE, VENDOR, checked_hardware
from majestic.server.inputs import IN_A_MODEL
from majestic.server.result import design_of
from majestic.server.setup import Setup


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """What `fit` found. docs/fitting.md describes each attribute."""

    inputs: dict[str, Any]
    drifts: tuple[str, ...]
    band: tuple[float, float]
    undecided: tuple[str, ...]
    settled: tuple[str, ...]
    describes: bool
    readings: pd.DataFrame
    figures: pd.DataFrame
    rows: pd.DataFrame
    plan: pd.DataFrame
    notes: tuple[str, ...]
    summary: str
    _record: FitRecord = field(repr=False)

    def band_for(self, result: Estimate) -> tuple[Values, Values]:
        """The band of each GEMM in a result of `estimate`: with a drift, narrower than `band`."""
        if not isinstance(result, Estimate):
            raise refusal("result", "what majestic.estimate or best_tiling returned", result)
        return self._record.band_of_each(design_of(result))

    def __repr__(self) -> str:
        return f"<Fit: {self.summary}; undecided: {', '.join(self.undecided) or 'nothing'}>"


class Fitted(NamedTuple):
    fit: Fit
    before: Setup
    record: FitRecord
    """To apply the fit, make this a scenario's `fit`."""
    absorbers: tuple[str, ...]
    """The inputs that are undecided only because they could be absorbing a drift."""

    @property
    def after(self) -> Setup:
        return self.before.changed(fit=self.record)


def fit(timings: Source | pd.DataFrame, *, hardware: Hardware | None = None, **known: Any) -> Fit:
    """Fit the server model to GEMM times that were measured: a path, bytes or a DataFrame.

    The table has `m`, `k`, `n` and a time whose header names its unit. Keywords are inputs of
    `estimate` or figures of `Hardware`: they are held fixed, and stand in for absent columns. Each
    figure of `hardware` that is not the vendor's is held too.

    Raises:
        InputError: naming the row or keyword that cannot be used.
    """
    known = _with_own_figures(hardware, known)
    return fit_to(Setup().changed(**known), timings, held=known).fit


def fit_plan(
    work: pd.DataFrame | None = None, *, hardware: Hardware | None = None, **known: Any
) -> pd.DataFrame:
    """The GEMMs to measure for `fit`, with an empty column `time_us`.

    `work` is a result of `majestic.workload.estimate`, whose longest GEMMs then join the plan.
    `hardware` and the keywords are as for `fit`; `type_a` and `type_b` set most rows' types.

    Raises:
        InputError: naming the keyword that cannot be used.
    """
    return plan.first_plan(Setup().changed(**_with_own_figures(hardware, known)), work)


def _with_own_figures(hardware: Hardware | None, known: dict[str, Any]) -> dict[str, Any]:
    """The keywords, and each figure of `hardware` that is not the vendor's."""
    hardware = checked_hardware(hardware)
    own = {}
    for name in (*HARDWARE, "rates"):
        if np.any(getattr(hardware, name) != getattr(VENDOR, name)):
            own[name] = getattr(hardware, name)
    return own | known


@one_thread()
def fit_to(
    setup: Setup,
    timings: Source | pd.DataFrame,
    held: Collection[str] = (),
    progress: Progress = lambda _: None,
) -> Fitted:
    """Inputs that are `held`, or that the rows cannot determine, keep their value in `setup`."""
    may_split = "allow_split" in held and setup.allow_split
    # The scenario's GEMM may be a fused or masked one from a model. The timed ones are not.
    unsaid = [name for name in IN_A_MODEL if name not in (*held, "b_on_chip")]
    as_timed = setup.changed(**{name: getattr(Setup, name) for name in unsaid})
    rows, notes = timed_rows(timings, as_timed, may_split=may_split)
    found = findings_of(rows, as_timed, held, progress)
    record = _with_machine(_record_of(found, held), setup, found.inputs, held)

    inputs = dict(found.inputs)
    notes += _remarks(len(rows), found.gemms)
    if "rates" not in held:
        rates = inputs["hardware"].rates
        inputs["hardware"] = replace(inputs["hardware"], rates=record.labelled(rates))
        if others := [dtype for dtype in rates.types if dtype not in record.covers]:
            notes.append(f"No row computes in {' or '.join(others)}: those rates are not fitted.")

    result = Fit(
        inputs=inputs,
        drifts=tuple(drift.quantity for drift in found.drifts),
        band=record.band,
        undecided=found.selection.undecided,
        settled=record.settled,
        describes=record.describes,
        readings=assumptions_table(found.selection),
        figures=figures_table(found.selection),
        rows=found.rows,
        plan=_next_plan(found),
        notes=tuple(notes),
        summary=str(record),
        _record=record,
    )
    return Fitted(result, setup, record, found.selection.absorbers)


def _record_of(found: Findings, held: Collection[str]) -> FitRecord:
    design = found.design
    covers = [TYPES[position] for position in np.unique(design.compute_type)]
    if np.any(design.slices > 1):
        covers.append(SPLIT)
    sizes = {name: getattr(design, name) for name in SIZES}
    return FitRecord(
        timings=found.timings,
        band=found.band,
        describes=found.selection.describes,
        settled=tuple(name for name in FITTED if name not in (*found.selection.undecided, *held)),
        covers=tuple(covers),
        ranges=tuple((name, float(x.min()), float(x.max())) for name, x in sizes.items()),
        drifts=found.drifts,
    )


def _remarks(rows: int, gemms: int) -> Iterator[str]:
    if gemms < rows:
        yield f"The rows hold {counted(gemms, 'distinct GEMM')}; repeats count as their median."
    if gemms > MOST_FITTED:
        yield f"The limit of {MOST_FITTED} GEMMs was fitted. The others only check the fit."
    if gemms < FEW_GEMMS:
        yield (
            f"With fewer than {FEW_GEMMS} GEMMs, no drift is sought, and the band is widened, "
            "and is still a rough one."
        )


def _with_machine(
    record: FitRecord, setup: Setup, inputs: dict[str, Any], held: Collection[str]
) -> FitRecord:
    """The record with the figures that were found, and the others of the machine that was timed."""
    hardware = inputs["hardware"]
    machine = {name: getattr(setup, name) for name in MACHINE}
    for name in FITTED:
        machine[name] = inputs[name] if name in inputs else getattr(hardware, name)
    if machine["memory_gbps"] == setup.in_force("memory_gbps"):
        machine["memory_gbps"] = setup.memory_gbps
    if "rates" in held:
        machine["rates"] = None
        record = replace(record, held_rates=checksum(setup.rate_table))
    else:
        machine["rates"] = only_columns(hardware.rates, set(record.covers) - {SPLIT})
    values = [(name, settings_of(Setup)[name].parse(name, x)) for name, x in machine.items()]
    return replace(record, values=tuple((n, x) for n, x in values if x != getattr(Setup, n)))


def _next_plan(found: Findings) -> pd.DataFrame:
    selection, rows = found.selection, found.rows
    # No more rows would settle what a drift leaves open, nor multicast with a link to each MIND.
    in_doubt = set(selection.undecided) - set(selection.absorbers)
    if selection.chosen.assumptions["bandwidth_scope"] == "mind":
        in_doubt.discard("multicast")
    if not selection.describes or not in_doubt:
        return plan.to_fill(rows.head(0))
    types = list(dict.fromkeys(zip(rows["type_a"], rows["type_b"], strict=True)))
    pool = plan.pool(found.inputs["hardware"], types)
    predictions_ns = []
    for trial in (selection.chosen, *selection.plausible):
        inputs = found.inputs | selection.problem.model.inputs(trial)
        predictions_ns.append(design_of_rows(pool, **inputs).total_ns)
    return plan.to_fill(pool.iloc[plan.most_informative(predictions_ns)])


def plan_with_timings(result: Fit) -> pd.DataFrame:
    """The rows to fill in, above those that were measured: one file, to be fitted again."""
    measured = result.rows[list(PER_ROW)].assign(time_us=(result.rows["time_ns"] / 1e3).round(9))
    return pd.concat([result.plan, measured], ignore_index=True)
