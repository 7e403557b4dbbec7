"""What the Batch screen says."""

from dataclasses import replace
from functools import partial

import pandas as pd

from majestic.core.units import amount, at_least, counted, duration, percent, sig, typed
from majestic.features.batch import answer, charts
from majestic.features.batch.answer import FREE_MARGIN, MAX_BATCH, Curve, Largest
from majestic.features.batch.charts import Beside
from majestic.kit.analysis.diagnosis import diagnose
from majestic.kit.analysis.rivals import Comparison
from majestic.kit.analysis.subject import Subject, gemm_of
from majestic.kit.charts.chart import Chart
from majestic.kit.content import advice, rivals, wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, Table, View
from majestic.server.setup import setup_of


def view(s: Scenario) -> View:
    subject, own, budget_ns = Subject.of(s, "gemm"), answer.curve(s), s.budget_us * 1e3
    largest = answer.within_budget(own, budget_ns)
    chip = s.chip(s.batch_chip)
    comparison = Comparison(subject, (chip,), s.gpu_basis)
    beside = _beside(comparison)
    is_calibrated = beside is not None and beside.rival.basis == "calibrated"
    footnote = wording.footnote(s)
    if is_calibrated:
        footnote.append(rivals.footnote(*comparison.dtypes))

    def chart(measure: charts.Measure) -> Chart:
        return charts.batch_chart(measure, s, _lines(s, beside), beside, footnote)

    def latency() -> list[Block]:
        if is_calibrated:
            return [chart(charts.LATENCY), f"{rivals.MODELLED_CAVEAT}."]
        return [chart(charts.LATENCY)]

    def throughput() -> list[Block]:
        return [
            (chart(charts.THROUGHPUT), chart(charts.PER_ROW)),
            (chart(charts.BUSY), chart(charts.INTENSITY)),
            _table(s, beside),
            *rivals.caveats([chip], *comparison.dtypes, widens=comparison.widens),
        ]

    metrics = [
        Metric("Last free batch", _free(own), _why_not_more(own)),
        Metric(f"Largest within {duration(budget_ns)}", _largest(largest), _rate(largest)),
        advice.time_metric(subject, f"Latency at M = {s.m:,}"),
        advice.floor_metric(subject),
    ]
    if beside:
        metrics.append(_chip_for_chip(s, beside))
    return View(
        headline=_headline(s, subject, own),
        metrics=metrics,
        panels=[
            Panel("latency", "Latency", latency),
            Panel("throughput", "Throughput and limits", throughput),
        ],
        method=[
            f"M runs from 1 to {MAX_BATCH:,}, or further if the budget allows, with K = {s.k:,} "
            f"and N = {s.n:,}. The last free batch and the largest within the budget are exact.",
            f"Batching is free for as long as the latency is within {percent(FREE_MARGIN)} of "
            f"the fastest smaller batch's. One row takes {duration(own.points.total_ns[0])}.",
            f"A pass holds {s.result.slots:,} tiles. More rows are free until a tile finds no idle "
            "MIND, or has to share a link.",
            "With automatic tiling, each batch size has its own best tiling, and the line shows "
            f"only the first {answer.EXACT_STEPS} steps.",
            "One GPU is set against one AIU, chip for chip.",
        ],
        notices=advice.notices(s, step=partial(_next_step, s)),
        runnable=subject.now.runs,
    )


def _headline(s: Scenario, subject: Subject, own: Curve) -> str:
    reach = "all the way" if own.knee.batch == MAX_BATCH else "up"
    free = (
        f"Batching K×N = {s.k}×{s.n} is free {reach} to M = {own.knee.batch:,}, "
        f"at {duration(own.knee.total_ns)}"
    )
    if fault := subject.now.fault:
        return f"{free}, but this GEMM does not fit in {fault}."
    return f"{free}."


def _beside(comparison: Comparison) -> Beside | None:
    """None where the chip lacks the type."""
    if not comparison.rivals:
        return None
    (rival,), is_bare = comparison.rivals, not comparison.widens
    one_row = replace(gemm_of(comparison.subject.setup), m=1)
    curve = answer.gpu_curve(one_row, rival.machine, is_bare=is_bare)
    return Beside(rival, curve, is_bare)


def _chip_for_chip(s: Scenario, beside: Beside) -> Metric:
    budget_ns = s.budget_us * 1e3
    one_aiu = answer.within_budget(answer.curve(s, aius=1), budget_ns)
    on_gpu = answer.within_budget(beside.curve, budget_ns)
    note = f"one {beside.rival.chip.name}, {beside.rival.basis}: {_largest(on_gpu)}"
    return Metric("One AIU, same budget", _largest(one_aiu), note)


def _next_step(s: Scenario, subject: Subject) -> Notice | None:
    own, budget_ns = answer.curve(s), s.budget_us * 1e3
    largest = answer.within_budget(own, budget_ns)
    if not largest.batch:
        return _out_of_budget(s, own)
    if largest.batch == s.m:
        return advice.link_to_remedy(subject)
    actions = [Action(f"Use {counted(largest.batch, 'row')}", {"m": largest.batch})]
    if s.m != own.knee.batch < largest.batch:
        actions.append(Action(f"Use the {own.knee.batch:,} that are free", {"m": own.knee.batch}))
    text = f"M = {largest.batch:,} takes {duration(largest.total_ns)}"
    if s.m > largest.batch:
        text = f"M = {s.m:,} is too many for {duration(budget_ns)}; {text}."
    else:
        gain = (largest.batch / largest.total_ns) / (s.m / s.result.total_ns)
        text += f", for {sig(gain)}× the throughput of M = {s.m:,}."
    return Notice(text, actions=actions, printed=False)


def _out_of_budget(s: Scenario, own: Curve) -> Notice:
    """Says what would meet it: a change to the quickest batch, or else a longer budget."""
    budget_ns, quickest = s.budget_us * 1e3, own.points.total_ns.argmin()
    m, least_ns = int(own.points.m[quickest]), float(own.points.total_ns[quickest])
    text = f"No batch meets {duration(budget_ns)}: the quickest takes {duration(least_ns)}."
    enough_us = at_least(least_ns * (1 + 1e-9) / 1e3)
    actions = [Action(f"Allow {typed(enough_us)} µs", {"budget_us": enough_us})]
    found = diagnose(Subject.of_gemm(setup_of(s, m=m)))
    for remedy in (found.remedy, found.floor_remedy):
        if remedy and remedy.total_ns <= budget_ns:
            text += f" {advice.supposing(remedy)} would take {duration(remedy.total_ns)}."
            return Notice(text, "warning", [advice.try_remedy(remedy), *actions])
    if found.floor_ns > budget_ns:
        text += f" No tiling can: {advice.floor_needs(found.subject)} {duration(found.floor_ns)}."
    return Notice(text, "warning", actions)


def _free(line: Curve) -> str:
    return f"{line.knee.batch:,}+" if line.knee.batch == MAX_BATCH else f"{line.knee.batch:,}"


def _largest(largest: Largest) -> str:
    return f"{largest.batch:,}" if largest.batch else "none"


def _rate(largest: Largest) -> str:
    if largest.is_capped:
        return "no more can be held"
    return f"{amount(largest.batch * 1e9 / largest.total_ns)} rows/s" if largest.batch else ""


def _why_not_more(line: Curve) -> str:
    if line.knee.batch == MAX_BATCH:
        return "as far as was tried"
    if line.knee.batch == line.room:
        return "no more can be held"
    rise = line.knee.rise
    if rise("slices") < 0:
        return "then K is split fewer ways"
    if rise("passes") > 0:
        return "then another pass begins"
    if rise("tile_m") or rise("tile_n"):
        return "then a larger tile is needed"
    if rise("tiles") > 0:
        return "then more tiles share a link"
    return "then each row adds time"


def _lines(s: Scenario, beside: Beside | None) -> dict[str, Curve]:
    """The scenario's own line comes first. Beside a GPU, one AIU has a line too."""
    if s.series == "type":
        pairs = [(s.type_a, s.type_b), *((dtype, dtype) for dtype in s.rate_table.types)]
        lines = {f"{a}×{b}": answer.curve(s, type_a=a, type_b=b) for a, b in pairs[:4]}
    else:
        counts = [s.aius_in_use]
        if s.series == "aius":
            most = s.aius_per_server
            counts += [1, -(-most // 3), -(-2 * most // 3), most]
        lines = {_aius(count): answer.curve(s, aius=count) for count in counts}
    if beside and s.aius_in_use > 1:
        lines[_aius(1)] = answer.curve(s, aius=1)
    return {
        name if line.points.fits.all() else f"{name} (overflows)": line
        for name, line in lines.items()
    }


def _aius(count: int) -> str:
    return f"Majestic, {counted(count, 'AIU')}"


def _table(s: Scenario, beside: Beside | None) -> Table:
    budget_ns, lines = s.budget_us * 1e3, _lines(s, beside)
    if beside:
        lines[beside.name] = beside.curve
    rows, records = [], []
    for name, line in lines.items():
        one_row_ns, largest = line.points.total_ns[0], answer.within_budget(line, budget_ns)
        rows.append([name, duration(one_row_ns), _free(line), _largest(largest)])
        records.append((name, one_row_ns, line.knee.batch, largest.batch))
    return Table(
        name="batch-budget",
        title="Free batching and the latency budget",
        headers=[
            "",
            "Latency of one row",
            "Last free batch",
            f"Largest batch within {duration(budget_ns)}",
        ],
        rows=rows,
        data=lambda: pd.DataFrame(
            records, columns=["series", "one_row_ns", "knee", "largest_batch"]
        ),
    )


SCREEN = Screen(
    name="batch",
    title="Batch",
    group="GEMM",
    question="Up to which batch size is batching free?",
    view=view,
    subject="gemm",
)
