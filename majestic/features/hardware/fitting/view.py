"""What a lab's timings say of its machine, and what they leave open."""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

from majestic.core.fitting import rounded
from majestic.core.units import counted, duration, sig
from majestic.features.hardware.fitting.charts import rates_chart, timings_chart
from majestic.kit.content import wording
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Action, Block, Notice, Table
from majestic.server.fit import FIGURES, FITTED
from majestic.server.fit.api import Fit, Fitted
from majestic.server.fit.record import SIZES
from majestic.server.setup import Setup

_MOST_LISTED = 12
_EVEN, _OVERWHELMING = 1.5, 1e6
_UNDECIDED = "Undecided"
_LABELS = {"bandwidth_scope": "who shares a link", "memory_gbps": "memory bandwidth"}


def fit_in_force(s: Scenario) -> list[Block]:
    """A notice that describes the scenario's fit, with a button to remove it; or none."""
    if s.fit is None:
        return []
    sizes = "; ".join(f"{SIZES[name]} {a:,.0f} to {b:,.0f}" for name, a, b in s.fit.ranges)
    text = (
        f"This scenario is {wording.fitted(s)}. Settled: {_labels(s.settled)}. Not settled: "
        f"{_labels(name for name in FITTED if name not in s.settled)}. "
        f"Measured in {', '.join(s.fit.covers)}, over {sizes}."
    )
    if hidden := [SETTINGS[name].display_named(s.own(name)) for name in s.under_fit]:
        text += f" It lies over your own {'; '.join(hidden)}."
    return [Notice(text, actions=[Action("Remove the fit", {"fit": None})])]


def _labels(names: Iterable[str]) -> str:
    labels = (_LABELS.get(name) or SETTINGS[name].label.lower() for name in names)
    return ", ".join(labels) or "nothing"


def verdict(fitted: Fitted) -> Notice:
    fit, after = fitted.fit, fitted.after
    if not fit.describes:
        return Notice(
            "The model does not describe this machine: no assumption explains these timings, so "
            f"none is settled. At its closest it is {fit.summary}.",
            "warning",
        )
    settled = [name for name in fit.readings.get("input", ()) if name in fit.settled]
    said = [f"The model can be {fit.summary}."]
    if settled:
        found = ", ".join(
            f"{SETTINGS[name].label.lower()} {after.display(name)}" for name in settled
        )
        said.append(f"The timings support {found}.")
    if fit.undecided:
        said.append(f"They cannot settle {_labels(fit.undecided)}.")
    return Notice(" ".join(said))


def evidence(fitted: Fitted) -> list[Block]:
    fit = fitted.fit
    footnote = [f"Your {counted(len(fit.rows), 'timing')}", wording.rests_on(fitted.after)]
    rates, timings = _rates(fit), timings_chart(fit, footnote)
    settled = "rates" in fit.settled
    charts = timings if rates.empty else (timings, rates_chart(rates, footnote, settled=settled))
    findings = [*_readings(fit, fitted.before), *_figures(fit, fitted.before)]
    headers = ["Input", "Fitted", "Status", "Evidence"]
    table = Table("fit-findings", "What the timings say", headers, findings, lambda: fit.figures)
    return [*([" ".join(fit.notes)] if fit.notes else []), charts, table, *_unexplained(fit)]


def _rates(fit: Fit) -> pd.DataFrame:
    return fit.figures[fit.figures["input"] == "rates"]


def _status(fit: Fit, name: str, value: object, before: Setup) -> str:
    if name in fit.settled:
        return "Settled"
    was = before.in_force(name) if name in FIGURES else getattr(before, name)
    is_kept = value == (rounded(was) if name in FIGURES else was)
    return f"{_UNDECIDED}: as it was" if is_kept else _UNDECIDED


def _readings(fit: Fit, before: Setup) -> Iterator[list[str]]:
    for row in fit.readings.to_dict("records"):
        name, odds = row["input"], row["odds"]
        setting = SETTINGS[name]
        other = f"“{setting.display(row['runner_up'])}”"
        errors = "p90 error {}% against {}%".format(
            sig(row["p90_error_pct"]), sig(row["runner_up_p90_error_pct"])
        )
        if odds < _EVEN:
            why = f"{other} explains these rows as well"
        elif not fit.describes:
            why = f"Only closer than {other}: {errors}"
        else:
            times = "Over a million" if odds > _OVERWHELMING else sig(odds)
            why = f"{times} times as likely as {other}; {errors}"
        status = _status(fit, name, row["value"], before)
        yield [setting.label, setting.display(row["value"]), status, why]


def _figures(fit: Fit, before: Setup) -> Iterator[list[str]]:
    for row in fit.figures[fit.figures["input"].isin(FIGURES)].to_dict("records"):
        setting = SETTINGS[row["input"]]
        interval = f"95% interval: {_between(row['low'], row['high'])} {setting.unit}"
        status = _status(fit, row["input"], row["value"], before)
        yield [setting.label, f"{sig(row['value'])} {setting.unit}", status, interval]
    if not (rates := _rates(fit)).empty:
        status = "Settled" if "rates" in fit.settled else _UNDECIDED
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
    return [Table("fit-unexplained", title, headers, rows, odd.reset_index)]


def next_step(fit: Fit) -> str:
    """What measuring its plan would do; nothing where there is no plan."""
    if fit.plan.empty:
        return ""
    return (
        f"Measure next: {counted(len(fit.plan), 'GEMM')} on which the readings and figures that "
        "survive disagree most."
    )
