"""This scenario against the pinned one: what changed, and by how much."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from majestic.core.checks import InputError
from majestic.core.settings import settings_of
from majestic.core.units import percent, sig, size
from majestic.features.compare.charts import baseline_chart
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts.marks import shortened
from majestic.kit.content import advice, wording
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Block, Metric, Table, View
from majestic.kit.workload_settings import WorkloadSettings
from majestic.server.equations import TERMS
from majestic.server.inputs import PER_GEMM
from majestic.server.parts import PARTS
from majestic.server.setup import Setup, setup_of, values_of
from majestic.server.tiling import TILING

UNPINNED = {"baseline": None, "baseline_workload": None}

_OF_A_GEMM: dict[str, tuple[str, Callable[[Any], str]]] = {
    "passes": ("Passes", sig),
    "tflops": ("TFLOP/s", sig),
    "utilization": ("Share of peak", percent),
    "hex_bytes": ("SRAM needed", size),
}
_OF_A_WORKLOAD = tuple(name for name in settings_of(WorkloadSettings) if name != "step_budget_ms")


def pinned(s: Scenario) -> dict[str, Any]:
    """The changes that make this scenario its own baseline, less any file that is put aside."""
    unused = {"config": "config", "gemms": "table"}
    names = (name for name in _OF_A_WORKLOAD if unused.get(name, s.source) == s.source)
    workload = WorkloadSettings(**{name: getattr(s, name) for name in names})
    return {"baseline": setup_of(s), "baseline_workload": workload}


def appendix(s: Scenario) -> list[Block]:
    return [_verdict(*pair), *_blocks(*pair)] if (pair := _comparable(s)) else []


def view(s: Scenario, of_gpus: View) -> View:
    """With the Baseline tab open, the screen answers that tab's question."""
    if not (pair := _comparable(s)):
        return of_gpus
    before, after = map(Subject.of, pair)
    inputs = [label for label, *_ in _input_rows(*pair)]
    change = Metric("Change", _time_change(before, after) or "none", "in total time")
    metrics = [
        Metric("Baseline", _time(before), advice.cause(before)),
        Metric("Now", _time(after), advice.cause(after)),
        Metric("Change", "✗ no ratio") if _no_ratio(before, after) else change,
        Metric("Inputs changed", str(len(inputs)), shortened(", ".join(inputs), 60)),
    ]
    method = ["Both are timed afresh, each with its own server, tiling and workload."]
    return View(_verdict(*pair), metrics, of_gpus.panels, method)


def blocks(s: Scenario) -> list[Block]:
    if s.baseline is None:
        return ["Pin this scenario, change anything on any screen, and come back to compare."]
    try:
        return _blocks(_as_pinned(s), s)
    except InputError as error:
        return [f"No comparison with the baseline is possible. {error}."]


def _as_pinned(s: Scenario) -> Scenario:
    """A baseline saved with no workload of its own stands for the server alone."""
    workload = {name: getattr(s.baseline_workload or s, name) for name in _OF_A_WORKLOAD}
    return replace(s, **values_of(s.baseline), **workload)


def _comparable(s: Scenario) -> tuple[Scenario, Scenario] | None:
    with suppress(InputError):
        if s.baseline and Subject.of(then := _as_pinned(s)).now and Subject.of(s).now:
            return then, s
    return None


def _verdict(then: Scenario, s: Scenario) -> str:
    before, after = Subject.of(then), Subject.of(s)
    old, new = wording.subject(then), wording.subject(s)
    verdict = f"{new} now takes {_time(after)}, against "
    verdict += (
        f"the baseline's {_time(before)}" if before.is_whole else f"{_time(before)} as pinned"
    )
    if old != new:
        verdict += f" for {old}"
    if why := _no_ratio(before, after):
        return f"{verdict}. {why}, so there is no ratio."
    return f"{verdict}: {wording.ratio(before.now.total_ns / after.now.total_ns)}."


def _no_ratio(*pair: Subject) -> str:
    if not all(subject.now.fits for subject in pair):
        return "What does not fit in SRAM cannot run"
    return "" if all(subject.is_whole for subject in pair) else "Some work is uncounted"


def _blocks(then: Scenario, s: Scenario) -> list[Block]:
    before, after = Subject.of(then).now, Subject.of(s).now
    rows = [*_input_rows(then, s), *_result_rows(then, s), *_other_subject_rows(then, s)]

    def data() -> pd.DataFrame:
        return pd.DataFrame(
            {"which": which, "subject": wording.subject(one), "total_ns": now.total_ns}
            | {TERMS[name].attribute: ns for name, ns in now.terms.items()}
            | {"memory_wait_ns": now.parts["memory"]}
            | {"fits": now.fits}
            for which, one, now in (("baseline", then, before), ("now", s, after))
        )

    old, new = wording.subject_footnote(then), wording.subject_footnote(s)
    basis = [old[1]] if old[1] == new[1] else [f"Baseline: {old[1]}", f"Now: {new[1]}"]
    footnote = [old[0] if old[0] == new[0] else f"Baseline: {old[0]}. Now: {new[0]}", *basis]
    table = Table(
        "baseline-table", "What changed since the baseline", ["", "Baseline", "Now", "Change"], rows
    )
    return [baseline_chart(Subject.of(then), Subject.of(s), data, footnote), table]


def _time(subject: Subject) -> str:
    unrunnable = wording.unrunnable(subject.now).replace("; ", " ")
    return wording.time_of(subject, subject.now.total_ns) + unrunnable


def _input_rows(then: Scenario, now: Scenario) -> list[list[str]]:
    """A row for each setting that differs, and on which the subject's time depends."""
    names = list(settings_of(Setup))
    if now.subject == "workload":
        tiled_alone = not (then.keep_tiling or now.keep_tiling)
        unused = {*PER_GEMM, *((*TILING, "auto_tiling") if tiled_alone else ())}
        names = [name for name in names if name not in unused]
        pins = [pinned(one)["baseline_workload"] for one in (then, now)]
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
    is_compared = not _no_ratio(*subjects)
    rows = [["Total time", *map(_time, subjects), _time_change(*subjects)]]
    for name, part in PARTS.items():
        if any(pair := [subject.now.parts[name] for subject in subjects]):
            times = map(wording.time_of, subjects, pair)
            rows.append([part.label, *times, _change(*pair) if is_compared else ""])
    rows.append(["Largest loss", *map(advice.cause, subjects), ""])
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
        before, after = (Subject.of(one) for one in pair)
        times = _time(before), _time(after), _time_change(before, after)
    except InputError:
        return []
    names = "; now ".join(dict.fromkeys(map(wording.subject, pair)))
    label = f"{'Workload' if which == 'workload' else 'GEMM'}: {names}"
    return [[label, *times]]


def _time_change(before: Subject, after: Subject) -> str:
    return "" if _no_ratio(before, after) else _change(before.now.total_ns, after.now.total_ns)


def _change(old: float, new: float) -> str:
    if old == new or not old:
        return ""
    return f"{'+' if new > old else '−'}{percent(abs(new / old - 1))}"
