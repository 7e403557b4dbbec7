"""What the Workload screen says."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from majestic import gpu
from majestic.core.lazy import Later
from majestic.core.units import amount, counted, duration, percent, sig, size
from majestic.features.workload import charts, measured
from majestic.kit.analysis import workload as analysis
from majestic.kit.analysis.subject import Subject
from majestic.kit.analysis.workload import Bill, WorkloadSetup
from majestic.kit.charts import marks
from majestic.kit.charts.chart import BOTTLENECK
from majestic.kit.charts.rivals import times_chart
from majestic.kit.charts.roofline import Point, majestic_roofs, roofline_chart
from majestic.kit.content import advice, rivals, wording, workload_rivals
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, Table, View
from majestic.kit.workload_settings import workload_changes
from majestic.server import Tiling
from majestic.server.equations import BOTTLENECKS
from majestic.server.inputs import PER_GEMM
from majestic.workload import Layers, Model
from majestic.workload.gemm import WARNING
from majestic.workload.operations import CHECKPOINT, Types
from majestic.workload.timing import TIME_COLUMNS
from majestic.workload.totals import tokens_per_s

_MOST_ROWS, _MOST_POINTS, _MOST_RETYPED_ROWS = 200, 500, 2_000


def view(s: Scenario) -> View:
    job, subject = WorkloadSetup.of(s), Subject.of(s, "workload")
    bill, chips = analysis.bill(job), [s.chip(key) for key in s.chips]
    frame, name, footnote = _by_kind(bill), wording.workload(s), wording.workload_footnote(s)
    runnable = subject.now.fits and not wording.memory_overflow(s)

    def gpus() -> list[Block]:
        standing = workload_rivals.standing_of(s)
        return [
            *measured.blocks(bill, footnote),
            *filter(None, [workload_rivals.onward(standing)]),
            times_chart(standing, footnote),
            *workload_rivals.details(standing, footnote),
            *([_memory(s, bill, chips, [name])] if bill.footprint.resident_bytes else []),
            *standing.every_caveat,
        ]

    def overview() -> list[Block]:
        return [charts.time_chart(frame, footnote, is_whole=not bill.uncounted)]

    def gemms() -> list[Block]:
        return [_gemm_table(bill), _roofline(s, bill, footnote)]

    def step(subject: Subject) -> Notice | None:
        return advice.remedy(subject) or advice.with_split(subject)

    panels = [
        Panel("time", "Where the time goes", overview),
        Panel("gemms", "Each GEMM, to edit", gemms),
        Panel("gpus", "GPUs, batch size and memory", gpus),
    ]
    return View(
        f"{name}: the GEMMs {'take' if runnable else 'would take, if they all fitted,'} "
        f"{wording.total(s, 'workload')} on {wording.aius(s)}; {advice.cause(subject)}.",
        [
            wording.time_metric(
                s, "GEMM time", bill.total_ns, "no softmax or norms", subject.held.rows
            ),
            Metric("MACs", amount(bill.macs), f"{sig(_tflops(bill))} TFLOP/s"),
            *_own_metrics(s, bill),
            *measured.metrics(bill),
        ],
        panels,
        [
            f"total = over {counted(len(bill.frame), 'row')}, repeat × the time of count GEMMs "
            f"that share passes = {duration(bill.total_ns)}",
            "Attention is fused, so its scores never move, and a mask or window saves the work "
            "that it hides. K and V are read once per KV head.",
            f"Weights and cache share the {size(analysis.on_chip_bytes(s))} of SXM evenly, and the "
            "rest of them comes from memory at every step.",
            "Tokens reach the expected number of experts, some of which are more popular than "
            "others. Those share passes, as if each had as many rows as the fullest.",
            "A convolution is lowered by im2col: M = batch × output pixels, K = filter pixels × "
            "channels, N = filters.",
            "Only GEMM time is counted: no softmax, norms, activations or communication.",
        ],
        Later(
            lambda: [
                *_warnings(bill),
                *_notes(s, bill),
                *advice.notices(s, "workload", step),
            ]
        ),
        runnable,
        assumptions=Later(lambda: rivals.figures_tables(s)),
    )


def _tflops(bill: Bill) -> float:
    """The mean over the whole time, not counting the work that a causal mask skips."""
    return float(bill.frame.tflops @ bill.frame.share)


def _by_kind(bill: Bill) -> pd.DataFrame:
    """A graph has a row a node, so those that differ only in their layer are added up."""
    frame = bill.frame
    if isinstance(bill.source, Model) or bill.source.origin != "graph":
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


def _own_metrics(s: Scenario, bill: Bill) -> list[Metric]:
    held = bill.footprint
    if isinstance(bill.source, Model):
        rate = tokens_per_s(bill.total_ns, s.phase, s.batch, s.tokens)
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


def _warnings(bill: Bill) -> Iterator[Notice]:
    """Whatever may make the total wrong: work that is not counted, and the importer's warnings."""
    if bill.uncounted:
        yield Notice(f"Not counted: {'; '.join(bill.uncounted)}.", "warning")
    for note in bill.source.notes:
        if note.startswith(WARNING):
            yield Notice(f"{note}.", "warning")


def _notes(s: Scenario, bill: Bill) -> Iterator[Notice]:
    source, actions = bill.source, []
    if isinstance(source, Model):
        notes = [note for note in source.remarks(s.weights) if not note.startswith(WARNING)]
        if s.tokens > (source.max_positions or s.tokens):
            notes.append(f"The model is configured for {source.max_positions:,} positions")
        if source.checkpoint and s.weights != CHECKPOINT:
            actions.append(Action("Use the checkpoint's types", {"weights": CHECKPOINT}))
    else:
        notes = [note for note in source.notes if not note.startswith(WARNING)]
        yield from _own_types(s, source)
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


def _gemm_table(bill: Bill) -> Table:
    frame, has_times = bill.frame, not measured.rows(bill).empty
    top: list[Any] = list(frame.nlargest(_MOST_ROWS, "total_ns").itertuples(index=False))
    rows, actions = [], []
    for g in top:
        rows.append(
            [
                g.name,
                f"{g.m}×{g.k}×{g.n}",
                f"{g.count:,} × {g.repeat:,}",
                str(Tiling.of(g)),
                duration(g.each_ns),
                duration(g.total_ns),
                *(measured.cells(g) if has_times else ()),
                percent(g.share),
                percent(g.utilization),
                "✓" if g.fits else "✗ overflows",
            ]
        )
        inputs = {name: getattr(g, name) for name in PER_GEMM}
        tiling = Tiling.of(g).changes
        actions.append(Action("Open one", inputs | tiling, "single"))
    title = "Every GEMM, the longest first"
    if len(top) < len(frame):
        title = f"The {len(top)} longest of {len(frame):,} GEMMs, all of which are in the data"
    headers = [
        "GEMM",
        "M×K×N",
        "Count × repeat",
        "Tiling",
        "Each repeat",
        "All repeats",
        *(measured.HEADERS if has_times else ()),
        "Share",
        "Of peak",
        "Fits",
    ]
    return Table("workload-gemms", title, headers, rows, lambda: bill.frame, actions)


def _roofline(s: Scenario, bill: Bill, footnote: Sequence[str]) -> Block:
    top: list[Any] = list(bill.frame.nlargest(_MOST_POINTS, "total_ns").itertuples())
    points = [
        Point(g.name, g.ideal_intensity, g.tflops, BOTTLENECK[g.bound])._replace(
            size=7 + 20 * g.share**0.5, kind=f"Longest part: {BOTTLENECKS[g.bound]}"
        )
        for g in top
    ]
    which = "Every GEMM" if len(top) == len(bill.frame) else f"The {len(top)} longest GEMMs"
    longest = marks.shortened(top[0].name)
    title = f"The longest, {longest}, runs at {percent(top[0].utilization)} of the peak"
    key = f"{which} at its ideal intensity, sized by its share of the time"
    roofs = list(majestic_roofs(s, bill.times.rows.compute_type[top[0].Index]))
    return roofline_chart("workload-roofline", title, roofs, points, footnote, subtitle=key)


def _memory(s: Scenario, bill: Bill, chips: Sequence[gpu.Chip], footnote: Sequence[str]) -> Block:
    held = bill.footprint
    needs = {
        "Weights and KV cache": held.resident_bytes,
        "Weights, resident": held.weight_bytes,
        "Weights, active in this step": held.active_weight_bytes,
        "KV cache": held.kv_bytes,
        "Recurrent state": held.state_bytes,
    }
    if held.resident_bytes == held.active_weight_bytes:
        needs = {"Weights": held.weight_bytes}
    capacities = {f"SXM of {wording.aius(s)}": analysis.on_chip_bytes(s)}
    if math.isfinite(memory_gib := s.in_force("memory_gib")):
        capacities["Majestic's memory"] = memory_gib * 2**30
    capacities |= {chip.name: chip.memory_bytes for chip in chips if chip.memory_bytes}
    return charts.memory_chart(needs, capacities, footnote)


SCREEN = Screen(
    "workload",
    "Workload",
    "Model",
    "How long do a model's GEMMs take, and which dominate?",
    view,
    subject="workload",
)
