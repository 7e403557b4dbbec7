"""What a lab's timings say of its machine, and what they leave open."""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

from majestic.core.fitting import rounded
from majestic.core.units import counted, duration, sig
from majestic.features.hardware.fitting.charts import (
    drift_chart,
    drift_size,
    rates_chart,
    scatter_chart,
)
from majestic.kit.content import wording
from majestic.kit.links.documents import removal
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Action, Block, Notice, Table
from majestic.server.fit import FIGURES, FITTED, OPTIONS
from majestic.server.fit.api import Fit, Fitted
from majestic.server.fit.drift import Drift
from majestic.server.fit.record import SIZES

_MOST_LISTED = 12
_EVEN, _OVERWHELMING = 1.5, 1e6
_LABELS = {"bandwidth_scope": "who shares a link", "memory_gbps": "memory bandwidth"}


def fit_in_force(s: Scenario) -> list[Block]:
    """A notice that describes the scenario's fit, with a button to remove it; or none."""
    if s.fit is None:
        return []
    said = [f"This scenario is {wording.fitted(s)}."]
    said += [f"With {drift.words}, {_effect(drift)}." for drift in s.fit.drifts]
    unsettled = [name for name in FITTED if name not in s.settled]
    said.append(f"Settled: {_labels(s.settled)}. Not settled: {_labels(unsettled)}.")
    sizes = [f"{SIZES[name]} {low:,.0f} to {high:,.0f}" for name, low, high in s.fit.ranges]
    said.append(f"Measured in {', '.join(s.fit.covers)}, over {'; '.join(sizes)}.")
    if hidden := [SETTINGS[name].display_named(s.own(name)) for name in s.under_fit]:
        said.append(f"It lies over your own {'; '.join(hidden)}.")
    return [Notice(" ".join(said), "warning" if s.fit.drifts else "info", [remove_action(s)])]


def remove_action(s: Scenario) -> Action:
    return removal(s, "fit", "Remove the fit")


def _labels(names: Iterable[str]) -> str:
    labels = (_LABELS.get(name) or SETTINGS[name].label.lower() for name in names)
    return ", ".join(labels) or "nothing"


def _effect(drift: Drift) -> str:
    change = f"{drift_size(drift)} {'longer' if drift.slowdown > 1 else 'less time'}"
    ends = f"at {drift.text(drift.high_end)} than at {drift.text(drift.low_end)}"
    return f"GEMMs take up to {change} {ends}"


def verdict(fitted: Fitted) -> Notice:
    fit, record = fitted.fit, fitted.record
    said = []
    if record.drifts:
        trends = " and ".join(f"with {drift.words} ({_effect(drift)})" for drift in record.drifts)
        said.append(f"This machine has an effect that the model lacks: errors drift {trends}.")
    if not fit.describes:
        said.append(
            "The model does not describe this machine: no assumption explains these timings, so "
            f"none is settled. At its closest it is {record.accuracy}."
        )
        return Notice(" ".join(said), "warning")

    said.append(f"The model can be {record.accuracy}.")
    if record.drifts:
        said.append("Its figures suit your largest GEMMs best, and each time gets its own band.")
    if supported := [name for name in OPTIONS if name in fit.settled]:
        values = (f"{SETTINGS[x].label.lower()} {fitted.after.display(x)}" for x in supported)
        said.append(f"The timings support {', '.join(values)}.")
    if fit.undecided:
        said.append(f"They cannot settle {_labels(fit.undecided)}.")
    return Notice(" ".join(said), "warning" if record.drifts else "info")


def evidence(fitted: Fitted) -> list[Block]:
    fit = fitted.fit
    footnote = [f"Your {counted(len(fit.rows), 'timing')}", wording.rests_on(fitted.after)]
    charts = [drift_chart(fit, drift, footnote) for drift in fitted.record.drifts]
    charts = charts or [scatter_chart(fit, footnote)]
    if not (rates := _rates(fit)).empty:
        charts.append(rates_chart(rates, footnote, settled="rates" in fit.settled))
    blocks: list[Block] = []
    for first in range(0, len(charts), 2):
        left, *right = charts[first : first + 2]
        blocks.append((left, right[0]) if right else left)

    findings = [*_assumptions(fitted), *_figures(fitted)]
    headers = ["Input", "Fitted", "Status", "Evidence"]
    blocks.append(
        Table(
            "fit-findings", "What the timings say", headers, rows=findings, data=lambda: fit.figures
        )
    )
    if fit.notes:
        blocks.append(" ".join(fit.notes))
    return [*blocks, *_unexplained(fit)]


def _rates(fit: Fit) -> pd.DataFrame:
    return fit.figures[fit.figures["input"] == "rates"]


def _status(fitted: Fitted, name: str, *, is_as_before: bool = False) -> str:
    if name in fitted.fit.settled:
        return "Settled"
    if name in fitted.absorbers:
        return "Undecided: could be absorbing the drift"
    return "Undecided: as it was" if is_as_before else "Undecided"


def _assumptions(fitted: Fitted) -> Iterator[list[str]]:
    fit = fitted.fit
    for row in fit.readings.to_dict("records"):
        name, odds = row["input"], row["odds"]
        setting = SETTINGS[name]
        other = f"“{setting.display(row['runner_up'])}”"
        own_pct, other_pct = sig(row["p90_error_pct"]), sig(row["runner_up_p90_error_pct"])
        errors = f"p90 error {own_pct}% against {other_pct}%"
        if odds < _EVEN:
            why = f"{other} explains these rows as well"
        elif not fit.describes:
            why = f"Only closer than {other}: {errors}"
        else:
            times = "Over a million" if odds > _OVERWHELMING else sig(odds)
            why = f"{times} times as likely as {other}; {errors}"
        status = _status(fitted, name, is_as_before=row["value"] == getattr(fitted.before, name))
        yield [setting.label, setting.display(row["value"]), status, why]


def _figures(fitted: Fitted) -> Iterator[list[str]]:
    fit = fitted.fit
    for row in fit.figures[fit.figures["input"].isin(FIGURES)].to_dict("records"):
        setting = SETTINGS[row["input"]]
        interval = f"95% interval: {_between(row['low'], row['high'])} {setting.unit}"
        before = rounded(fitted.before.in_force(row["input"]))
        status = _status(fitted, row["input"], is_as_before=row["value"] == before)
        yield [setting.label, f"{sig(row['value'])} {setting.unit}", status, interval]
    if not (rates := _rates(fit)).empty:
        status = _status(fitted, "rates")
        curves = f"A curve for {', '.join(rates['type'].unique())}"
        yield [SETTINGS["rates"].label, curves, status, "An interval at each K"]


def _between(low: float, high: float) -> str:
    return f"at least {sig(low)}" if math.isinf(high) else f"{sig(low)} to {sig(high)}"


def rates_table(fit: Fit) -> list[Table]:
    """For a terminal, which has no chart."""
    rates = _rates(fit)
    if rates.empty:
        return []
    cells = [f"{sig(r.value)} ({_between(r.low, r.high)})" for _, r in rates.iterrows()]
    wide = rates.assign(cell=cells).pivot(index="k", columns="type", values="cell")
    rows = [[f"{k:,}", *row] for k, row in wide.iterrows()]
    return [Table("fit-rates", "MACs/cycle, with 95% intervals", ["K", *wide.columns], rows)]


def _unexplained(fit: Fit) -> list[Table]:
    odd = fit.rows[fit.rows["unexplained"]]
    if odd.empty:
        return []
    odd = odd.assign(ratio=odd["time_ns"] / odd["predicted_ns"])
    worst = odd.sort_values("ratio", key=lambda ratio: -(ratio + 1 / ratio)).head(_MOST_LISTED)
    rows = [
        [
            str(line),
            f"{r['m']}×{r['k']}×{r['n']}",
            duration(r["time_ns"]),
            duration(r["predicted_ns"]),
            wording.ratio(1 / r["ratio"]),
        ]
        for line, r in worst.to_dict("index").items()
    ]
    title = f"{counted(len(odd), 'row')} that the fit cannot explain"
    if len(odd) > len(worst):
        title += f": the worst {len(worst)}"
    headers = ["Row", "M×K×N", "Measured", "Predicted", "It ran"]
    return [Table("fit-unexplained", title, headers, rows, data=odd.reset_index)]


def next_step(fit: Fit) -> str:
    """What measuring its plan would do; nothing where there is no plan."""
    if fit.plan.empty:
        return ""
    return (
        f"Measure next: {counted(len(fit.plan), 'GEMM')} on which the assumptions and figures that "
        "survive disagree most."
    )
