"""Fit the server model to a table of measured times, and say how far to trust the result."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from majestic.core.checks import Floats
from majestic.core.dtypes import TYPES
from majestic.core.files import Source
from majestic.core.fitting import Mask, Progress, accuracy, held_out, one_thread, rounded
from majestic.core.settings import settings_of
from majestic.core.units import counted
from majestic.server import Hardware
from majestic.server.design import Design
from majestic.server.fit import FITTED, OPTIONS, plan
from majestic.server.fit._model import RowModel
from majestic.server.fit._tables import assumptions_table, figures_table
from majestic.server.fit._timed_rows import PER_ROW, design_of_rows, timed_rows, with_rate_columns
from majestic.server.fit._unknowns import Trial
from majestic.server.fit.ranking import combinations_of, refined, rough_fits
from majestic.server.fit.record import MACHINE, SIZES, SPLIT, FitRecord, checksum, only_columns
from majestic.server.fit.selection import Verdict, decide
from majestic.server.hardware import HARDWARE, VENDOR, checked_hardware
from majestic.server.setup import Setup

MOST_FITTED = 500
"""Distinct GEMMs. Any more only check the fit, which keeps every fit to a few seconds."""

_FOLDS, _FEW_GEMMS, _FEW_GEMMS_ERROR = 10, 20, 0.4


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `fit` found. docs/fitting.md describes each attribute."""

    inputs: dict[str, Any]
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

    def __repr__(self) -> str:
        return f"<Fit: {self.summary}; undecided: {', '.join(self.undecided) or 'nothing'}>"


class Fitted(NamedTuple):
    fit: Fit
    before: Setup
    record: FitRecord
    """To apply the fit, make this a scenario's `fit`."""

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
    hardware = checked_hardware(hardware)
    figures = {name: getattr(hardware, name) for name in (*HARDWARE, "rates")}
    known = {n: v for n, v in figures.items() if np.any(v != getattr(VENDOR, n))} | known
    return fit_to(Setup().changed(**known), timings, known).fit


@one_thread()
def fit_to(
    setup: Setup,
    timings: Source | pd.DataFrame,
    held: Collection[str] = (),
    progress: Progress = lambda _: None,
) -> Fitted:
    """Inputs that are `held`, or that the rows cannot determine, keep their value in `setup`."""
    rows, notes = timed_rows(timings, setup)
    hardware = setup.hardware if "rates" in held else with_rate_columns(setup.hardware, rows)
    known = {"b_on_chip": setup.b_on_chip} if setup.b_on_chip else {}
    design = design_of_rows(rows, hardware, memory_gbps=setup.memory_gbps, **known)

    # A GEMM that was run several times counts once, at its median.
    runs = rows.assign(log_ns=np.log(rows["time_ns"])).groupby(list(PER_ROW))["log_ns"]
    gemm, medians_ns = runs.ngroup().to_numpy(), np.exp(runs.transform("median").to_numpy())
    used = _to_fit(gemm, design)
    model = RowModel(design.reshaped(lambda values: values[used]), medians_ns[used], held)
    noise = float(runs.std().median()) if runs.ngroups < len(rows) else 0.0
    before = {name: getattr(setup, name) for name in OPTIONS}
    rough = rough_fits(model, combinations_of(before, held), lambda done: progress(0.4 * done))
    verdict = decide(refined(rough, lambda done: progress(0.4 + 0.4 * done)), before, held, noise)

    def inputs_of(trial: Trial) -> dict[str, Any]:
        return model.inputs(trial) | known

    inputs = inputs_of(verdict.chosen)
    fitted_ns = design_of_rows(rows, **inputs).total_ns
    by_gemm_ns = np.empty(runs.ngroups)
    by_gemm_ns[gemm] = fitted_ns
    by_gemm_ns[gemm[used]] = _held_out_ns(verdict, progress)
    is_outlier = np.abs(np.log(rows["time_ns"] / fitted_ns)) > verdict.outlier_error
    rows = rows.assign(predicted_ns=by_gemm_ns[gemm], unexplained=is_outlier)

    types = [TYPES[position] for position in np.unique(design.compute_type)]
    sizes = {name: getattr(design, name) for name in SIZES}
    record = FitRecord(
        timings=int(np.isin(gemm, gemm[used]).sum()),
        band=_band((rows["time_ns"] / rows["predicted_ns"]).to_numpy(), runs.ngroups),
        describes=verdict.describes,
        settled=tuple(name for name in FITTED if name not in (*verdict.undecided, *held)),
        covers=(*types, SPLIT) if np.any(design.slices > 1) else tuple(types),
        ranges=tuple((name, float(x.min()), float(x.max())) for name, x in sizes.items()),
    )
    notes += _remarks(len(rows), runs.ngroups)
    if "rates" not in held:
        name = f"fitted to {record.timings:,} of your timings"
        if others := [dtype for dtype in hardware.rates.types if dtype not in types]:
            name += f", but not {'/'.join(others)}"
            notes.append(f"No row computes in {' or '.join(others)}: those rates are not fitted.")
        rates = replace(inputs["hardware"].rates, name=name)
        inputs["hardware"] = replace(inputs["hardware"], rates=rates)

    result = Fit(
        inputs,
        record.band,
        verdict.undecided,
        record.settled,
        verdict.describes,
        assumptions_table(verdict),
        figures_table(verdict),
        rows,
        _next_plan(rows, verdict, [inputs, *map(inputs_of, verdict.plausible)]),
        tuple(notes),
        str(record),
    )
    return Fitted(result, setup, _with_machine(record, setup, inputs, held))


def _to_fit(gemm: Any, design: Design) -> Any:
    """One row's index for each GEMM to fit. Past the limit, each type gets an equal share."""
    firsts = np.random.default_rng(0).permutation(np.unique(gemm, return_index=True)[1])
    turns = pd.Series(firsts).groupby(design.compute_type[firsts]).cumcount()
    return firsts[np.argsort(turns.to_numpy(), kind="stable")[:MOST_FITTED]]


def _held_out_ns(verdict: Verdict, progress: Progress) -> Floats:
    problem = verdict.problem
    done = np.zeros(len(problem.model.measured_ns), dtype=bool)

    def predict(out: Mask) -> Floats:
        progress(0.85 + 0.15 * done.mean())
        done[out] = True
        trial = problem.solved(verdict.chosen, pinned=verdict.pinned, left_out=out)
        return np.asarray(problem.model.timed(trial).total_ns[out])

    return held_out(np.arange(len(done)), predict, _FOLDS)


def _band(ratios: Floats, gemms: int) -> tuple[float, float]:
    """A few GEMMs seldom include the worst errors, so their band is widened by Student's t."""
    from scipy.special import stdtrit

    _, _, low, high = accuracy(1.0, ratios)
    if gemms < _FEW_GEMMS:
        spread = np.sqrt(np.mean(np.log(ratios) ** 2) + (_FEW_GEMMS_ERROR / gemms) ** 2)
        reach = np.exp(stdtrit(gemms, 0.95) * spread)
        low, high = min(low, 1 / reach), max(high, reach)
    return rounded(max(low, 1e-30)), rounded(min(high, 1e30))


def _remarks(rows: int, gemms: int) -> Iterator[str]:
    if gemms < rows:
        yield f"The rows hold {counted(gemms, 'distinct GEMM')}; repeats count as their median."
    if gemms > MOST_FITTED:
        yield f"The limit of {MOST_FITTED} GEMMs was fitted. The others only check the fit."
    if gemms < _FEW_GEMMS:
        yield f"With fewer than {_FEW_GEMMS} GEMMs, the band is widened, and is still a rough one."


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
        machine["rates"], record = None, replace(record, held_rates=checksum(setup.rate_table))
    else:
        machine["rates"] = only_columns(hardware.rates, set(record.covers) - {SPLIT})
    values = [(name, settings_of(Setup)[name].parse(name, x)) for name, x in machine.items()]
    return replace(record, values=tuple((n, x) for n, x in values if x != getattr(Setup, n)))


def _next_plan(
    rows: pd.DataFrame, verdict: Verdict, plausible: list[dict[str, Any]]
) -> pd.DataFrame:
    # With a link to each MIND there is nothing to multicast, whatever is measured.
    untestable = {"multicast"} if verdict.chosen.assumptions["bandwidth_scope"] == "mind" else set()
    if not verdict.describes or set(verdict.undecided) <= untestable:
        return _to_fill(rows.head(0))
    types = rows[["type_a", "type_b"]].drop_duplicates().to_numpy().tolist()
    pool = plan.runnable(plausible[0]["hardware"], types)
    predictions_ns = [design_of_rows(pool, **inputs).total_ns for inputs in plausible]
    return _to_fill(pool.iloc[plan.most_informative(predictions_ns)])


def first_plan(setup: Setup) -> pd.DataFrame:
    """The GEMMs to measure first: most in the scenario's types, and a quarter in FP8 or BF16."""
    own, other = (setup.type_a, setup.type_b), "BF16" if setup.type_a == "FP8" else "FP8"
    pool = plan.runnable(setup.hardware, [own, own, own, (other, other)])
    return _to_fill(pool.head(plan.FIRST_ROWS))


def _to_fill(gemms: pd.DataFrame) -> pd.DataFrame:
    return gemms[list(PER_ROW)].reset_index(drop=True).assign(time_us=np.nan)


def plan_with_timings(result: Fit) -> pd.DataFrame:
    """The rows to fill in, above those that were measured: one file, to be fitted again."""
    measured = result.rows[list(PER_ROW)].assign(time_us=(result.rows["time_ns"] / 1e3).round(9))
    return pd.concat([result.plan, measured], ignore_index=True)
