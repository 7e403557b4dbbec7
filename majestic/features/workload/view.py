"""What the Workload screen says."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from majestic.core.lazy import Later
from majestic.core.units import amount, counted, duration, percent, sig, size
from majestic.features.workload import charts, measured
from majestic.kit.analysis.rivals import Comparison
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts import marks
from majestic.kit.charts.chart import BOTTLENECK
from majestic.kit.charts.rivals import times_chart
from majestic.kit.charts.roofline import Point, majestic_roofs, roofline_chart
from majestic.kit.content import advice, batches, rivals, wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, Table, View
from majestic.kit.workload_settings import workload_changes
from majestic.server.equations import BOTTLENECKS
from majestic.server.inputs import PER_GEMM
from majestic.server.result import design_of, tiling_at
from majestic.workload import Layers, Model
from majestic.workload.operations import CHECKPOINT, Types
from majestic.workload.timing import TIME_COLUMNS
from majestic.workload.work import Work

_MOST_ROWS, _MOST_POINTS, _MOST_RETYPED_ROWS = 200, 500, 2_000


def view(s: Scenario) -> View:
    subject = Subject.of(s, "workload")
    verb = "take" if subject.now.runs else "would take, if they all fitted,"
    macs = sum(subject.operations.macs.tolist())
    # The mean over the whole time, not counting the work that a causal mask skips.
    tflops = float(subject.frame.tflops @ subject.frame.share)

    def next_step(subject: Subject) -> Notice | None:
        return advice.remedy(subject) or (None if subject.is_split else advice.with_split(subject))

    return View(
        headline=f"{wording.workload(s)}: the GEMMs {verb} {advice.time_and_floor(subject)}.",
        metrics=[
            advice.time_metric(subject, "GEMM time"),
            Metric("MACs", amount(macs), f"{sig(tflops)} TFLOP/s"),
            *_own_metrics(s, subject),
            *measured.metrics(subject),
        ],
        panels=[
            Panel("time", "Where the time goes", partial(_overview, s, subject)),
            Panel("gemms", "Each GEMM, to edit", partial(_gemms, s, subject)),
            Panel("gpus", "GPUs, batch size and memory", partial(_gpus, s)),
        ],
        method=_method(subject),
        notices=Later(
            lambda: [*_notes(s, subject.work), *advice.notices(s, "workload", next_step)]
        ),
        runnable=subject.now.runs,
        assumptions=Later(lambda: rivals.figures_tables(s)),
    )


def prepare(s: Scenario) -> None:
    Subject.of(s, "workload").prepare()
    Subject.of(s, "workload").one_aiu.prepare()


def _overview(s: Scenario, subject: Subject) -> list[Block]:
    is_whole = not subject.now.is_lower_bound
    return [charts.time_chart(_by_kind(subject), wording.workload_footnote(s), is_whole=is_whole)]


def _gemms(s: Scenario, subject: Subject) -> list[Block]:
    return [_gemm_table(subject), _roofline(s, subject, wording.workload_footnote(s))]


def _gpus(s: Scenario) -> list[Block]:
    comparison, name = Comparison.of(s, "workload"), wording.workload(s)
    footnote = wording.workload_footnote(s)
    blocks = measured.blocks(comparison.subject, footnote)
    if too_small := rivals.onward(comparison):
        blocks.append(too_small)
    return [
        *blocks,
        times_chart(comparison, name, footnote),
        *batches.details(comparison, s.step_budget_ms, footnote),
        _memory(comparison, [name]),
        *rivals.every_caveat(comparison),
    ]


def _sxm_bytes(subject: Subject) -> float:
    return float(design_of(subject.now.rows).sxm_bytes.item())


def _method(subject: Subject) -> list[str]:
    return [
        f"total = over {counted(len(subject.operations), 'row')}, repeat × the time of count GEMMs "
        f"that share passes = {duration(subject.now.total_ns)}",
        "Attention is fused, so its scores never move, and a mask or window saves the work "
        "that it hides. K and V are read once per KV head.",
        f"Weights and cache share the {size(_sxm_bytes(subject))} of SXM evenly, and the "
        "rest of them comes from memory at every step.",
        "Tokens reach the expected number of experts, some of which are more popular than "
        "others. Those share passes, as if each had as many rows as the fullest.",
        "A convolution is lowered by im2col: M = batch × output pixels, K = filter pixels × "
        "channels, N = filters.",
        "Only GEMM time is counted: no softmax, norms, activations or communication.",
    ]


def _by_kind(subject: Subject) -> pd.DataFrame:
    """A graph has a row a node, so those that differ only in their layer are added up."""
    frame, source = subject.frame, subject.work.source
    if isinstance(source, Model) or source.origin != "graph":
        return frame
    keys = [frame["name"].str.replace(r"\d+", "*", regex=True), frame.m, frame.k, frame.n]
    summed = ["total_ns", "share", *TIME_COLUMNS]
    kinds = frame.groupby(keys, sort=False).agg(
        node=("name", "first"),
        nodes=("name", "size"),
        fits=("fits", "all"),
        **{name: (name, "sum") for name in summed},
    )
    kinds = kinds.reset_index()
    names = kinds["name"].where(kinds.nodes > 1, kinds.pop("node"))
    shapes = kinds.m.astype(str) + "×" + kinds.k.astype(str) + "×" + kinds.n.astype(str)
    names = names.mask(names.duplicated(keep=False), names + " " + shapes)
    # A path says most at its end.
    return kinds.assign(name=names.str.replace(r"^.{2,}(.{27})$", r"…\1", regex=True))


def _own_metrics(s: Scenario, subject: Subject) -> list[Metric]:
    held = subject.work.footprint
    if subject.work.model:
        rate = subject.work.tokens_per_s(subject.now.total_ns)
        weights, active = size(held.weight_bytes), size(held.active_weight_bytes)
        return [
            Metric("Tokens/s", amount(rate), "at most"),
            Metric("Weights", weights, "" if active == weights else f"{active} active"),
            Metric("KV cache", size(held.kv_bytes)),
        ]
    if s.source == "conv":
        c, gemm = s.conv, s.conv.gemm()
        elements = f"{amount(c.im2col_elements)} values from {amount(c.input_elements)}"
        return [
            Metric(
                "im2col M×K×N",
                f"{gemm.m}×{gemm.k}×{gemm.n}",
                f"output {c.out_height}×{c.out_width}",
            ),
            Metric("Memory blow-up", f"{sig(c.blowup)}×", elements),
        ]
    cache = [Metric("KV cache", size(held.kv_bytes))] if held.kv_bytes else []
    return [Metric("Weights", size(held.weight_bytes), "each counted once"), *cache]


def _notes(s: Scenario, work: Work) -> Iterator[Notice]:
    notes, actions = work.remarks, []
    if isinstance(work.source, Layers):
        yield from _own_types(s, work.source)
    else:
        if s.tokens > (work.source.max_positions or s.tokens):
            notes.append(f"The model is configured for {work.source.max_positions:,} positions")
        if work.source.checkpoint and s.weights != CHECKPOINT:
            actions.append(Action("Use the checkpoint's types", {"weights": CHECKPOINT}))
    if notes:
        yield Notice(" ".join(f"{note}." for note in notes), actions=actions)


def _own_types(s: Scenario, source: Layers) -> Iterator[Notice]:
    """A notice where rows have types of their own, which overrule those chosen in the sidebar."""
    types = Types(s.weights, s.activations, s.kv)

    def overrules(own: str | None, role: str) -> bool:
        return types.of(role) != "BF16" and own not in (None, types.of(role))

    gemms, actions = source.gemms, []
    rows = sum(overrules(g.type_a, "activations") or overrules(g.type_b, g.b_holds) for g in gemms)
    if not rows:
        return
    if len(gemms) <= _MOST_RETYPED_ROWS:
        opened = tuple(replace(g, type_a=None, type_b=None) for g in gemms)
        changes = workload_changes(replace(source, gemms=opened), s.gemms.name if s.gemms else "")
        actions.append(Action("Use the chosen types", changes))
    text = f"Types named in the table overrule those chosen, in {counted(rows, 'row')}."
    yield Notice(text, actions=actions)


def _gemm_table(subject: Subject) -> Table:
    frame, has_times = subject.frame, not measured.rows(subject).empty
    top: list[Any] = list(frame.nlargest(_MOST_ROWS, "total_ns").itertuples())
    rows, actions = [], []
    for g in top:
        beside_measured = measured.cells(subject, g.Index) if has_times else ()
        rows.append(
            [
                g.name,
                f"{g.m}×{g.k}×{g.n}",
                f"{g.count:,} × {g.repeat:,}",
                str(tiling_at(subject.now.rows, g.Index)),
                duration(g.each_ns),
                duration(g.total_ns),
                *beside_measured,
                percent(g.share),
                percent(g.utilization),
                "✓" if g.fits else "✗ overflows",
            ]
        )
        actions.append(Action("Open one", _opened(subject, g.Index), "single", visit=True))
    title = "Every GEMM, the longest first"
    if len(top) < len(frame):
        title = f"The {len(top)} longest of {len(frame):,} GEMMs, all of which are in the data"
    measured_headers = measured.HEADERS if has_times else ()
    headers = [
        "GEMM",
        "M×K×N",
        "Count × repeat",
        "Tiling",
        "Each repeat",
        "All repeats",
        *measured_headers,
        "Share",
        "Of peak",
        "Fits",
    ]
    return Table(
        "workload-gemms", title, headers, rows, data=lambda: subject.frame, actions=actions
    )


def _opened(subject: Subject, row: int) -> dict[str, Any]:
    """The changes that make this row the scenario's GEMM, behaving as it does in the table."""
    rows = subject.now.rows
    inputs = {name: getattr(rows, name)[row].item() for name in PER_GEMM}
    if subject.setup.auto_tiling:
        return inputs | {"auto_tiling": True}
    return inputs | tiling_at(rows, row).changes


def _roofline(s: Scenario, subject: Subject, footnote: Sequence[str]) -> Block:
    top: list[Any] = list(subject.frame.nlargest(_MOST_POINTS, "total_ns").itertuples())
    points = [
        Point(g.name, g.ideal_intensity, g.tflops, BOTTLENECK[g.bound])._replace(
            size=7 + 20 * g.share**0.5, kind=f"Longest part: {BOTTLENECKS[g.bound]}"
        )
        for g in top
    ]
    which = "Every GEMM" if len(top) == len(subject.frame) else f"The {len(top)} longest GEMMs"
    longest = marks.shortened(top[0].name)
    title = f"The longest, {longest}, runs at {percent(top[0].utilization)} of the peak"
    key = f"{which} at its ideal intensity, sized by its share of the time"
    roofs = list(majestic_roofs(s, subject.now.rows.compute_type[top[0].Index]))
    return roofline_chart("workload-roofline", title, roofs, points, footnote, subtitle=key)


def _memory(comparison: Comparison, footnote: Sequence[str]) -> Block:
    subject, parts = comparison.subject, comparison.subject.work.footprint
    needs = {
        "All that is held": float(subject.now.held_bytes),
        "Weights of GEMMs": parts.weight_bytes,
        "KV cache": parts.kv_bytes,
        "Recurrent state": parts.state_bytes,
    }
    if parts.active_weight_bytes != parts.weight_bytes:
        needs["Weights, active in this step"] = parts.active_weight_bytes
    capacities = {f"SXM of {wording.aius(subject.setup)}": _sxm_bytes(subject)}
    if math.isfinite(memory_bytes := float(subject.now.machine.capacity_bytes)):
        capacities["Majestic's memory"] = memory_bytes
    capacities |= {x.name: x.memory_bytes for x in comparison.chips if x.memory_bytes}
    return charts.memory_chart(needs, capacities, footnote)


SCREEN = Screen(
    name="workload",
    title="Workload",
    group="Model",
    question="How long do a model's GEMMs take, and which dominate?",
    view=view,
    subject="workload",
    prepare=prepare,
    first={"preset": "llama-3.1-70b", "phase": "decode", "batch": 32, "tokens": 4096},
)
