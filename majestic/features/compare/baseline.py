"""This scenario against the pinned one: what changed, and by how much."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from majestic.core.checks import InputError
from majestic.core.settings import settings_of
from majestic.core.units import duration, percent, sig, size, time_unit
from majestic.features.compare.settings import Baseline
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts import marks
from majestic.kit.charts.chart import BOTTLENECK, IDLE, Chart, Spec
from majestic.kit.content import advice, wording
from majestic.kit.content.export import basis_of
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Block, Metric, Panel, Table, View
from majestic.kit.workload_settings import WorkloadSettings
from majestic.server.equations import TERMS
from majestic.server.inputs import PER_GEMM
from majestic.server.parts import PARTS
from majestic.server.setup import Setup
from majestic.server.tiling import TILING
from majestic.workload.evaluation import lead

UNPINNED = {"baseline": None}

_OF_A_GEMM: dict[str, tuple[str, Callable[[Any], str]]] = {
    "passes": ("Passes", sig),
    "tflops": ("TFLOP/s", sig),
    "utilization": ("Share of peak", percent),
    "hex_bytes": ("SRAM needed", size),
}
_OF_A_WORKLOAD = tuple(name for name in settings_of(WorkloadSettings) if name != "step_budget_ms")


def pinned(s: Scenario) -> dict[str, Any]:
    """The change that makes this scenario its own baseline."""
    return {"baseline": Baseline.of(s)}


def appendix(s: Scenario) -> list[Block]:
    then = _as_pinned(s)
    return [_verdict(then, s), *blocks(s)] if isinstance(then, Scenario) else []


def view(s: Scenario, panels: Sequence[Panel]) -> View | None:
    """With the Baseline tab open, the screen answers that tab's question, if it can."""
    if isinstance(then := _as_pinned(s), str):
        return None
    inputs = [label for label, *_ in _input_rows(then, s)]
    change = Metric("Change", _time_change(then, s) or "none", "in total time")
    metrics = [
        Metric("Baseline", _time(then), _diagnosis(then)),
        Metric("Now", _time(s), _diagnosis(s)),
        Metric("Change", "✗ no ratio") if _no_ratio(then, s) else change,
        Metric("Inputs changed", str(len(inputs)), marks.shortened(", ".join(inputs), 60)),
    ]
    method = ["Both are timed afresh, each with its own server, tiling and workload."]
    return View(_verdict(then, s), metrics, panels, method)


def blocks(s: Scenario) -> list[Block]:
    if isinstance(then := _as_pinned(s), str):
        return [then]
    headers = ["", "Baseline", "Now", "Change"]
    rows = [*_input_rows(then, s), *_result_rows(then, s), *_other_subject_rows(then, s)]
    table = Table("baseline-table", "What changed since the baseline", headers, rows)
    return [_chart(then, s), table]


def _as_pinned(s: Scenario) -> Scenario | str:
    """The scenario as it was then, or else the reason that there is nothing to compare."""
    if s.baseline is None:
        return "Pin this scenario, change anything on any screen, and come back to compare."
    try:
        then = s.changed(**s.baseline.restoring())
        _ = _total_ns(then), _total_ns(s)  # Either may be refused.
    except InputError as error:
        return f"No comparison with the baseline is possible. {error}."
    return then


def _total_ns(s: Scenario) -> float:
    return float(Subject.of(s).now.total_ns)


def _diagnosis(s: Scenario) -> str:
    return advice.in_brief(Subject.of(s))


def _fault(s: Scenario) -> str:
    return str(Subject.of(s).now.fault)


def _is_bound(s: Scenario) -> bool:
    return Subject.of(s).now.is_lower_bound


def _time(s: Scenario) -> str:
    return f"{wording.total(s)} ✗ not runnable" if _fault(s) else wording.total(s)


def _no_ratio(then: Scenario, now: Scenario) -> str:
    """Why no ratio is taken; empty if one is."""
    if not np.isnan(lead(Subject.of(now).now, over=Subject.of(then).now)):
        return ""
    if fault := _fault(then) or _fault(now):
        return f"What does not fit in {fault} cannot run"
    return "Some work is uncounted"


def _verdict(then: Scenario, now: Scenario) -> str:
    old, new = wording.subject(then), wording.subject(now)
    verdict = f"{new} now takes {_time(now)}, against "
    verdict += f"{_time(then)} as pinned" if _is_bound(then) else f"the baseline's {_time(then)}"
    if old != new:
        verdict += f" for {old}"
    if why := _no_ratio(then, now):
        return f"{verdict}. {why}, so there is no ratio."
    return f"{verdict}: {wording.ratio(_total_ns(then) / _total_ns(now))}."


def _chart(then: Scenario, now: Scenario) -> Chart:
    pair = {"Baseline": then, "Now": now}
    before, after = outcomes = [Subject.of(s).now for s in pair.values()]
    unit_ns, unit = time_unit(max(before.total_ns, after.total_ns))

    def bars(name: str, color: str, times_ns: list[float]) -> Spec:
        texts = marks.outside([duration(ns) for ns in times_ns])
        return marks.bars(name, np.divide(times_ns, unit_ns), [0, 1], color, **texts)

    traces = [
        bars(part.label, BOTTLENECK[name], times_ns)
        for name, part in PARTS.items()
        if any(times_ns := [before.part_ns[name], after.part_ns[name]])
    ]
    traces.append(bars("Total", IDLE, [before.total_ns, after.total_ns]))
    labels = [f"{name} (overflows)" if _fault(s) else name for name, s in pair.items()]
    layout = {"xaxis": marks.linear_axis(f"Time ({unit})"), **marks.rows(labels, r=60)}

    def data() -> pd.DataFrame:
        return pd.DataFrame(
            {"which": which.lower(), "subject": wording.subject(s), "total_ns": outcome.total_ns}
            | {TERMS[name].attribute: ns for name, ns in outcome.term_ns.items()}
            | {part.attribute: outcome.part_ns[name] for name, part in PARTS.items()}
            | {"fits": outcome.runs, **basis_of(s)}
            for (which, s), outcome in zip(pair.items(), outcomes, strict=True)
        )

    footnote = _footnote(then, now)
    return Chart("baseline", _title(then, now), traces, layout, data, footnote, height=360)


def _footnote(then: Scenario, now: Scenario) -> list[str]:
    """What the two share is said once."""
    old, old_basis, *_ = wording.subject_footnote(then)
    new, new_basis, *_ = wording.subject_footnote(now)
    subject = old if old == new else f"Baseline: {old}. Now: {new}"
    if old_basis == new_basis:
        return [subject, old_basis]
    return [subject, f"Baseline: {old_basis}", f"Now: {new_basis}"]


def _title(then: Scenario, now: Scenario) -> str:
    old, new = wording.total(then), wording.total(now)
    way = "falls" if _total_ns(now) < _total_ns(then) else "rises"
    title = f"The time stays at {old}" if old == new else f"The time {way} from {old} to {new}"
    if _is_bound(then) or _is_bound(now):
        title = f"The time was {old}, and is now {new}"
    return f"{title}, but what overflows cannot run" if _fault(then) or _fault(now) else title


def _input_rows(then: Scenario, now: Scenario) -> list[list[str]]:
    """A row for each setting that differs, and on which the subject's time depends."""
    names = list(settings_of(Setup))
    if now.subject == "workload":
        unused = set(PER_GEMM)
        if not (then.keep_tiling or now.keep_tiling):
            unused |= {*TILING, "auto_tiling"}
        names = [name for name in names if name not in unused]
        pins = [Baseline.of(one) for one in (then, now)]
        names += [
            name for name in _OF_A_WORKLOAD if getattr(pins[0], name) != getattr(pins[1], name)
        ]
    rows = []
    for name in names:
        if getattr(then, name) != getattr(now, name):
            old, new = then.display(name), now.display(name)
            # A table that was edited in place keeps its name.
            rows.append(
                [SETTINGS[name].label, old, f"{new} (edited)" if new == old else new, "input"]
            )
    return rows


def _result_rows(then: Scenario, now: Scenario) -> list[list[str]]:
    subjects = Subject.of(then), Subject.of(now)
    is_compared = not _no_ratio(then, now)
    rows = [["Total time", _time(then), _time(now), _time_change(then, now)]]
    for name, part in PARTS.items():
        if any(pair := [subject.now.part_ns[name] for subject in subjects]):
            times = map(wording.time_of, subjects, pair)
            rows.append([part.label, *times, _change(*pair) if is_compared else ""])
    rows.append(["Diagnosis", _diagnosis(then), _diagnosis(now), ""])
    if now.subject == "gemm":
        rows.append(["Tiling in use", str(then.tiling), str(now.tiling), ""])
        for name, (label, worded) in _OF_A_GEMM.items():
            pair = [getattr(then.result, name), getattr(now.result, name)]
            change = _change(*pair) if is_compared or name == "hex_bytes" else ""
            rows.append([label, *map(worded, pair), change])
    return rows


def _other_subject_rows(then: Scenario, now: Scenario) -> list[list[str]]:
    """The workload beside a GEMM and the GEMM beside a workload, where both servers can time it."""
    which = "workload" if now.subject == "gemm" else "gemm"
    pair = replace(then, subject=which), replace(now, subject=which)
    try:
        times = *map(_time, pair), _time_change(*pair)
    except InputError:
        return []
    names = "; now ".join(dict.fromkeys(map(wording.subject, pair)))
    label = f"{'Workload' if which == 'workload' else 'GEMM'}: {names}"
    return [[label, *times]]


def _time_change(then: Scenario, now: Scenario) -> str:
    return "" if _no_ratio(then, now) else _change(_total_ns(then), _total_ns(now))


def _change(old: float, new: float) -> str:
    if old == new or not old:
        return ""
    return f"{'+' if new > old else '−'}{percent(abs(new / old - 1))}"
