"""What do these numbers rest on, and what if the hardware were different?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from majestic._checks import InputError
from majestic._provenance import STATUS_MEANINGS
from majestic._units import bandwidth, duration, sig
from majestic.analysis import sensitivity, sweep
from majestic.analysis.sensitivity import Flip, Trial
from majestic.charts import hardware as charts
from majestic.charts.single import rate_chart
from majestic.scenario import SETTINGS, Scenario
from majestic.scenario.setup import Setup
from majestic.screens import wording
from majestic.screens.view import Action, Block, Metric, Notice, Panel, Table, View
from majestic.server.hardware import FIGURES, READINGS, SCOPE_NAMES
from majestic.server.rates import STAND_IN, STAND_IN_SOURCE
from majestic.server.result import table_label

_MOST_DRAWN_VALUES = 40


def view(s: Scenario) -> View:
    r, h, footnote = s.result, s.hardware, wording.footnote(s)
    pairs, scopes = sensitivity.halved_and_doubled(s), sensitivity.across_scopes(s)
    flips = sensitivity.flips(s)
    upsets = [t for pair in pairs for t in pair if t.bottleneck != r.bottleneck]
    scope_upsets = [t for t in scopes if t.bottleneck != r.bottleneck]

    def tornado() -> list[Block]:
        rows = [(SETTINGS[pair[0].name].label, pair) for pair in pairs]
        others = [
            (_trial(t).replace("one", "One", 1), t) for t in scopes if t.value != s.bandwidth_scope
        ]
        return [
            charts.tornado_chart(rows, others, r, footnote),
            _flip_sentence(flips, scope_upsets),
        ]

    def rates() -> list[Block]:
        missing = [dtype for dtype in STAND_IN.types if dtype not in s.rate_table.types]
        notes = [
            Notice(f"This table has no {t.lower()} column, so it cannot time {t}.") for t in missing
        ]
        return [rate_chart(s.rate_table, r, footnote), *notes]

    def hierarchy() -> list[Block]:
        source = ["The vendor's figures, with this scenario's what-ifs"]
        meanings = "; ".join(f"{status}: {meaning}" for status, meaning in STATUS_MEANINGS.items())
        return [charts.hierarchy_chart(h, source), figures_table(s), f"Statuses. {meanings}."]

    verdict = f"The verdict “bound by {wording.BOTTLENECKS[r.bottleneck]}”"
    if upsets:
        nearest = _value(flips[0]) if flips else _value(upsets[0])
        headline = f"{verdict} does not survive halving and doubling: it flips at {nearest}."
    else:
        but = f", but not {_trial(scope_upsets[0])}" if scope_upsets else ", and every link scope"
        headline = f"{verdict} survives halving or doubling any figure{but}."
    return View(
        headline,
        [
            Metric("Total time", duration(r.total_ns), wording.shape(s) + wording.unrunnable(r)),
            Metric("Peak", f"{sig(r.peak_tflops)} TFLOP/s", f"{r.compute_type}, {wording.aius(s)}"),
            Metric("Links", bandwidth(r.links_gbps), f"one per {SCOPE_NAMES[s.bandwidth_scope]}"),
            Metric("MINDs available", f"{r.slots:,}", f"of the server's {h.minds_per_server:,}"),
            _nearest(flips),
        ],
        [
            Panel("sensitivity", "Which assumption matters", tornado),
            Panel("sweep", "Two-axis sweep", lambda: _sweep(s)),
            Panel("rates", "Rate table", rates),
            Panel("figures", "Hierarchy and figures", hierarchy),
            Panel("questions", "Open questions", lambda: [readings_table()]),
        ],
        [
            "Each figure is halved and doubled on its own; counts round up. The tiling is "
            + ("searched again each time." if s.auto_tiling else "held."),
            f"The bottleneck is the longer of compute, {duration(r.compute_ns)}, and transfer, "
            f"{duration(r.transfer_ns)}.",
            "A flip is the nearest value at which that changes, found by refining a scan outward "
            "from the current value.",
        ],
        wording.notices(s),
    )


def _trial(trial: Trial) -> str:
    return f"one link per {SCOPE_NAMES[str(trial.value)]}"


def _amount(change: Flip | Trial) -> str:
    return f"{sig(float(change.value))} {SETTINGS[change.name].unit}".strip()


def _value(change: Flip | Trial) -> str:
    return f"{SETTINGS[change.name].label} = {_amount(change)}"


def _nearest(flips: Sequence[Flip]) -> Metric:
    if not flips:
        return Metric("Nearest flip", "none", "within the limits")
    flip = flips[0]
    return Metric(
        f"{SETTINGS[flip.name].label} that flips it", _amount(flip), f"to {flip.bottleneck}-bound"
    )


def _flip_sentence(flips: Sequence[Flip], scope_upsets: Sequence[Trial]) -> str:
    ways = [f"to {flip.bottleneck} at {_value(flip)}" for flip in flips]
    ways += [f"to {t.bottleneck} with {_trial(t)}" for t in scope_upsets[:1]]
    if not ways:
        return "No one figure flips the bottleneck, anywhere within its limits."
    return f"Changing one thing at a time, the bottleneck flips {'; '.join(ways)}."


def _sweep(s: Scenario) -> list[Block]:
    if s.sweep_x == s.sweep_y:
        raise InputError(f"sweep_x and sweep_y must differ; both are {s.sweep_x}")
    asked = ((s.sweep_x, s.sweep_x_values), (s.sweep_y, s.sweep_y_values))
    axes = [
        sweep.parse_axis(name, text) if text else sweep.axis_around(s, name) for name, text in asked
    ]
    points = sweep.count_points(axes, sweep.MAX_APP_POINTS)
    x, y = (_swept(s, axis) for axis in axes)
    grid = sweep.evaluate(s, {x.name: x.values, y.name: y.values[:, None]})
    columns = list(dict.fromkeys([x.name, y.name, "total_ns", "bottleneck", "fits"]))

    def data() -> pd.DataFrame:
        return pd.concat(part.to_frame(columns) for part in sweep.chunks(s, axes))

    notes: list[Block] = [
        sweep.list_warning(name, text) for name, text in asked if sweep.reads_two_ways(text)
    ]
    if points > grid.total_ns.size:
        notes.append(f"The picture samples {points:,} points; the CSV holds them all.")
    if "sram_mib" in (x.name, y.name) and not s.auto_tiling:
        text = "With the tiling held, SRAM decides only whether it fits."
        notes.append(Notice(text, actions=[Action("Tile automatically", {"auto_tiling": True})]))
    return [charts.sweep_chart(grid, x, y, data, wording.footnote(s)), *notes]


def _swept(s: Scenario, axis: sweep.Axis) -> charts.SweptAxis:
    setting, values = SETTINGS[axis.name], axis.thinned(_MOST_DRAWN_VALUES)
    labels = [sig(v) if type(v) in (int, float) else setting.display(v) for v in values.tolist()]
    now = s.aius_in_use if axis.name == "aius" else getattr(s, axis.name)
    matches = np.flatnonzero([value == now for value in values.tolist()])
    title = f"{setting.label} ({setting.unit})" if setting.unit else setting.label
    return charts.SweptAxis(
        axis.name, title, values, labels, int(matches[0]) if matches.size else None
    )


def figures_table(setup: Setup) -> Table:
    changed, h, table = setup.differences(), setup.hardware, setup.rate_table
    rows = [
        [figure.label, setup.display(name)]
        + (
            ["what-if", f"Yours. The vendor's figure is {SETTINGS[name].display(figure.value)}"]
            if name in changed
            else [figure.status, figure.source]
        )
        for name, figure in FIGURES.items()
    ]
    origin = ["approximation", STAND_IN_SOURCE] if table.is_stand_in else ["yours", "Your table"]
    rows.append(["MACs/cycle table", table_label(table), *origin])
    if "rate_scale" in changed:
        rows.append(["Scale on the rate", setup.display("rate_scale"), "what-if", "Yours"])
    hex_mib, sxm_mib = (h.aius_per_server * mib for mib in (h.sram_mib_per_aiu, h.sxm_mib_per_aiu))
    totals = {
        "MINDs per AIU": f"{h.minds_per_aiu:,}",
        "MINDs per server": f"{h.minds_per_server:,}",
        "COREs per server": f"{h.cores_per_server:,}",
        "HEX SRAM per server": f"{hex_mib:,.0f} MiB",
        "SXM per server": f"{sxm_mib:,.0f} MiB",
    }
    rows += [
        [label, total, "derived", "The product of the figures above"]
        for label, total in totals.items()
    ]
    return Table("hardware", "Every figure", ["Figure", "Value", "Status", "Source"], rows)


def readings_table() -> Table:
    rows = [[entry["question"], entry["reading"], entry["what_if"]] for entry in READINGS]
    title = "What the vendor leaves open; the first two matter most"
    return Table("readings", title, ["Question", "Our reading", "What-if"], rows)
