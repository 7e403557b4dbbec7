"""What a screen owes its reader wherever it puts a comparison chip beside Majestic."""

import math
from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from majestic import gpu
from majestic.core.units import duration, sig, size
from majestic.gpu.notes import FP8_CAVEAT
from majestic.kit.analysis.rivals import Comparison, Rival, bases
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts.chart import OWN_CHIP, rival_color
from majestic.kit.content import advice, wording
from majestic.kit.scenario import Scenario
from majestic.kit.settings import CUSTOM_CHIP
from majestic.kit.view import Action, Metric, Notice, Table
from majestic.serving.load import MAX_TOKENS

MODELLED_CAVEAT = "Calibrated GPU times include real losses, which flatters Majestic"

_MOST_METRICS = 5


def headline(name: str, comparison: Comparison) -> str:
    """`name` is that of the work."""
    subject, best = comparison.subject, comparison.fastest
    whole = f"{duration(subject.now.total_ns)} on {wording.aius(subject.setup)}"
    if fault := wording.fault(subject.now):
        return f"{name} would take {whole}, but {fault}, so it is not compared."
    if subject.now.is_lower_bound:
        return f"{name} takes at least {whole}; with work uncounted, no ratio is taken."
    if best is None or best.verdict is None:
        held = size(float(subject.now.held_bytes))
        too_small = f"; no chosen chip can hold its {held} alone" if comparison.rivals else ""
        return f"{name} takes {whole}{too_small}."
    return (
        f"{name} takes {whole}. Chip for chip, one AIU is {wording.than(best.lead)} one "
        f"{best.basis} {best.chip.name}. {best.verdict.sentence()}."
    )


def servers(comparison: Comparison) -> dict[str, Subject]:
    """One AIU, and then all that are in use if they are more, by label."""
    both = (comparison.subject.one_aiu, comparison.subject)
    return {f"Majestic, {wording.aius(each.setup)}": each for each in both}


def metrics(comparison: Comparison) -> list[Metric]:
    *smaller, (label, whole) = servers(comparison).items()
    found = [_one_aiu_metric(name, aiu) for name, aiu in smaller]
    found.append(advice.time_metric(whole, label))
    timed = {rival.chip.name: _metric(rival) for rival in comparison.rivals}
    for chip in comparison.chips:
        found.append(timed.get(chip.name) or Metric(chip.name, "✗ lacks the type"))
    return found[:_MOST_METRICS]


def _one_aiu_metric(label: str, aiu: Subject) -> Metric:
    now, note = aiu.now, "one chip" if aiu.now.runs else "✗ not runnable"
    return wording.time_metric(
        aiu.setup, label, now.total_ns, note, timed=now.rows, repeats=now.operations.repeat
    )


def _metric(rival: Rival) -> Metric:
    if not rival.times.runs:
        return Metric(rival.chip.name, "✗ too small", f"needs {rival.chips_needed:,}")
    return Metric(rival.chip.name, duration(rival.total_ns), rival.basis)


def table(
    comparison: Comparison,
    name: str,
    more: Mapping[str, Sequence[str]],
    data: Callable[[], pd.DataFrame] | None = None,
) -> Table:
    """`more` has further columns, with a cell for each of `servers` and then for each rival."""
    rows = [
        [label, "model", duration(each.now.total_ns), "", ""]
        for label, each in servers(comparison).items()
    ]
    rows += [
        [x.chip.name, x.basis, duration(x.total_ns), _band(x), _lead(x)] for x in comparison.rivals
    ]
    cells = [[*row, *others] for row, *others in zip(rows, *more.values(), strict=True)]
    headers = ["", "Basis", "Time", "Band", "One AIU is", *more]
    title = "The work on Majestic and on each chip"
    return Table(
        name,
        title,
        headers,
        rows=cells,
        data=data or (lambda: frame(comparison, comparison.every_basis)),
    )


def frame(comparison: Comparison, rivals: Sequence[Rival]) -> pd.DataFrame:
    own = [
        {"chip": label, "basis": "model", "total_ns": each.now.total_ns}
        for label, each in servers(comparison).items()
    ]
    return pd.DataFrame([*own, *(rival.record() for rival in rivals)])


def _band(rival: Rival) -> str:
    if rival.low_ns < rival.high_ns:
        return f"{duration(rival.low_ns)} to {duration(rival.high_ns)}"
    return ""


def _lead(rival: Rival) -> str:
    if not rival.times.runs:
        return f"✗ no ratio: it takes {rival.chips_needed:,} of them"
    if rival.times.is_lower_bound:
        return "✗ no ratio: some work is uncounted"
    return "✗ not runnable" if math.isnan(rival.lead) else wording.ratio(rival.lead)


def leads_tables(comparison: Comparison) -> list[Table]:
    """One AIU's lead over each chip under each assumption; no table if no ratio is taken."""
    verdicts = {x.chip.name: x.verdict for x in comparison.rivals if x.verdict}
    if not verdicts:
        return []
    leads = pd.DataFrame({chip: pd.Series(x.leads) for chip, x in verdicts.items()})
    # A calibrated chip has more assumptions than the others, so its order is the table's.
    every_label = max((list(verdict.leads) for verdict in verdicts.values()), key=len)
    leads = leads.loc[every_label]

    def cell(chip: str, label: str) -> str:
        if math.isnan(lead := verdicts[chip].leads.get(label, math.nan)):
            return ""
        return wording.ratio(lead) + (" ⇄" if label in verdicts[chip].overturned_by else "")

    rows = [[label, *(cell(chip, label) for chip in verdicts)] for label in leads.index]
    title = "One AIU against each chip, one assumption at a time; ⇄ overturns the verdict"
    if comparison.subject.sample.most_rows:
        title += ". Weighed on a sample of the rows"
    return [
        Table(
            "leads",
            title,
            headers=["With", *verdicts],
            rows=rows,
            data=lambda: leads.reset_index(names="assumption"),
        )
    ]


def onward(comparison: Comparison) -> Notice | None:
    """Where a chip is too small, a warning with a button to the Serving screen."""
    if all(rival.times.runs for rival in comparison.rivals):
        return None
    work, actions = comparison.subject.work, []
    if work.model:
        load = {"prompt_tokens": min(work.tokens, MAX_TOKENS)}
        actions.append(Action("Compare with a node of GPUs", load, "serving"))
    held = size(float(comparison.subject.now.held_bytes))
    text = f"Some chips cannot hold these {held} alone."
    return Notice(text, "warning", actions)


def modelled_caveat(comparison: Comparison) -> list[str]:
    if any(rival.basis == "calibrated" for rival in comparison.rivals):
        return [f"{MODELLED_CAVEAT}."]
    return []


def every_caveat(comparison: Comparison) -> list[str]:
    of_types = caveats(comparison.chips, *comparison.dtypes, widens=comparison.widens)
    return [*modelled_caveat(comparison), *of_types]


def caveats(chips: Sequence[gpu.Chip], *dtypes: str, widens: bool = False) -> list[str]:
    """One paragraph, or none. Where a chip lacks one of `dtypes`, a workload `widens` it."""
    said = []
    for chip in chips:
        outcome = "computes in BF16" if widens and "BF16" in chip.dtypes else "is left out"
        lacking = [dtype for dtype in dtypes if dtype not in chip.dtypes]
        said += [f"{chip.name} has no {dtype}, so it {outcome}." for dtype in lacking]
    said += [
        f"{chip.name} in {fit.dtype} is calibrated by a preset's fit."
        for chip in chips
        if chip not in gpu.chips().values()
        for fit in chip.fits
        if fit.dtype in dtypes and fit.shipped
    ]
    if widens:
        is_calibrated = any(chip.fits for chip in chips)
    else:
        is_calibrated = any("calibrated" in bases(chip, *dtypes) for chip in chips)
    if is_calibrated and ("FP8" in dtypes or "NVFP4" in dtypes):
        said.append(FP8_CAVEAT)
    return [" ".join(said)] if said else []


def color(chip: gpu.Chip) -> str:
    """A chip keeps its colour on every screen; the user's own has the last."""
    names = [preset.name for preset in gpu.chips().values()]
    return rival_color(names.index(chip.name)) if chip.name in names else OWN_CHIP


def footnote(*dtypes: str) -> str:
    quantised = [dtype for dtype in ("FP8", "NVFP4") if dtype in dtypes]
    return MODELLED_CAVEAT + (f"; its {quantised[0]} includes quantising A" if quantised else "")


def figures_tables(s: Scenario) -> list[Table]:
    """The user's chip may be chosen before it is defined, and then has no figures."""
    return [_figures_table(s, key) for key in s.chips if key != CUSTOM_CHIP or s.custom_chip]


def _figures_table(s: Scenario, key: str) -> Table:
    chip = s.chip(key)
    if key == CUSTOM_CHIP:
        stated = chip.model_dump(exclude={"name", "fits"}, exclude_none=True)
        rows = [[name, f"{value:,.10g}", "yours", "Your chip"] for name, value in stated.items()]
    else:
        rows = [
            [f.label, f"{_figure(f.value, f.status)} {f.unit}".strip(), f.status, f.source]
            for f in gpu.figures(key)
        ]
    headers = ["Figure", "Value", "Status", "Source"]
    return Table(f"figures-{key}", f"{chip.name}: its figures", headers, rows)


def _figure(value: float | str, status: str) -> str:
    if isinstance(value, str):
        return value
    return sig(value) if status == "derived" else f"{value:,.10g}"
