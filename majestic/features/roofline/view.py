"""What the Roofline screen says."""

from collections.abc import Iterator, Sequence

from majestic import gpu
from majestic.core.checks import MAX_DIMENSION
from majestic.core.lazy import Later
from majestic.core.units import bandwidth, percent, sig, size
from majestic.features.roofline import answer
from majestic.features.roofline.answer import ByteCount
from majestic.kit.analysis.rivals import Comparison
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts.chart import BOTTLENECK, CURRENT, Chart
from majestic.kit.charts.marks import shortened
from majestic.kit.charts.rates import TYPE_COLORS
from majestic.kit.charts.roofline import Point, Roof, Zone, roofline_chart
from majestic.kit.content import advice, rivals, wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Block, Metric, Panel, Screen, Table, View
from majestic.server.result import design_of

_DASHES = {"BF16": "solid", "FP8": "dash", "INT8": "dashdot", "FP32": "longdash"}
_CEILINGS = {"L2": ("l2_gbps", "L2", "dot"), "shared": ("shared_gbps", "shared memory", "2px,7px")}


def view(s: Scenario) -> View:
    r, subject = s.result, Subject.of(s, "gemm")
    every = answer.traffic(s)
    shown = every.get(s.intensity, every["links"])

    def figures() -> list[Block]:
        return [_traffic_table(list(every.values())), _chip_table(s, subject)]

    return View(
        headline=f"{wording.shape(s)} is {advice.bound(subject)}. "
        f"It {advice.would_take(subject)} {advice.time_and_floor(subject)}.",
        metrics=[
            advice.time_metric(subject, "Total time"),
            Metric(
                "TFLOP/s",
                sig(r.tflops),
                f"{percent(r.utilization)} of the peak, {sig(r.peak_tflops)}",
            ),
            Metric(
                f"FLOP/byte {shown.label}",
                sig(shown.intensity),
                f"the ridge is at {sig(shown.ridge)}",
            ),
            _crossing(s),
        ],
        panels=[
            Panel("roofs", "Roofline", lambda: [_chart(s, shown)]),
            Panel("chips", "Each intensity, and each chip", figures),
        ],
        method=Later(lambda: _method(s)),
        notices=advice.notices(s, step=advice.link_to_remedy),
        runnable=subject.now.runs,
    )


def _crossing(s: Scenario) -> Metric:
    batches = answer.compute_bound_batches(s)
    if not batches:
        return Metric("Compute-bound", "at no M", "with this K and N")
    note = "with this K and N"
    if batches[-1] < MAX_DIMENSION:
        note = f"up to {batches[-1]:,}, {note}"
    return Metric("Compute-bound from", f"M = {batches[0]:,}", note)


def _chart(s: Scenario, shown: ByteCount) -> Chart:
    r = s.result
    is_memory = shown.carrier == "memory"
    whose = "memory's" if is_memory else "the links'"
    past_ridge = shown.intensity / shown.ridge
    side = f"{sig(past_ridge)}× past" if past_ridge >= 1 else f"{sig(1 / past_ridge)}× short of"
    of_roof = percent(r.utilization / min(1, past_ridge))
    gemm = Point(
        label=f"{sig(r.tflops)} TFLOP/s",
        intensity=shown.intensity,
        tflops=r.tflops,
        color=CURRENT,
        symbol="diamond",
        size=14,
        kind="This GEMM",
    )
    if is_memory:
        zones = (
            Zone("Memory-bound", BOTTLENECK["memory"]),
            Zone("Compute-bound", BOTTLENECK["compute"]),
        )
    else:
        zones = (
            Zone("Links set the roof", BOTTLENECK["transfer"]),
            Zone("Compute sets it", BOTTLENECK["compute"]),
        )
    return roofline_chart(
        name="roofline",
        title=f"This GEMM is {side} {whose} ridge, and reaches {of_roof} of its roof",
        roofs=[*_server_roofs(s, shown), *_chip_roofs(s)],
        points=[gemm],
        footnote=wording.footnote(s),
        subtitle=f"Bytes are counted {shown.label}. At the ridge, they just keep the MINDs fed",
        zones=zones,
    )


def _server_roofs(s: Scenario, shown: ByteCount) -> Iterator[Roof]:
    """That of the type in use comes first. Beside other chips, one AIU has a roof too."""
    r = s.result
    color = TYPE_COLORS[r.compute_type]
    yield Roof(f"{wording.aius(s)}, {r.compute_type}", r.peak_tflops, shown.ridge, color)
    if s.roofline_chips and s.aius_in_use > 1:
        one = s.design(aius=1)
        ridge = shown.ridge if shown.carrier == "memory" else float(one.ridge)
        yield Roof(f"1 AIU, {r.compute_type}", float(one.peak_tflops), ridge, color, dash="dot")
    if not s.every_type:
        return
    for dtype in s.rate_table.types:
        if dtype != r.compute_type:
            peak = float(s.design(type_a=dtype, type_b=dtype).peak_tflops)
            ridge = shown.ridge * peak / r.peak_tflops
            yield Roof(f"{wording.aius(s)}, {dtype}", peak, ridge, TYPE_COLORS[dtype], dash="dash")


def _chip_roofs(s: Scenario) -> Iterator[Roof]:
    for chip in map(s.chip, s.roofline_chips):
        name, color = shortened(chip.name, 18), rivals.color(chip)
        dtypes = [dtype for dtype in chip.dtypes if dtype in s.roofs]
        for dtype in dtypes:
            peak = chip.peak_tflops(dtype)
            yield Roof(
                f"{name} {dtype}", peak, chip.ridge(dtype), color, _DASHES.get(dtype, "longdashdot")
            )
        peak = max(map(chip.peak_tflops, dtypes or chip.dtypes[:1]))
        for roof, (figure, label, dash) in _CEILINGS.items():
            if roof in s.roofs and (gbps := getattr(chip, figure)):
                yield Roof(f"{name} {label}", peak, 1e3 * peak / gbps, color, dash)


def _traffic_table(every: Sequence[ByteCount]) -> Table:
    rows = [[x.label, sig(x.intensity), x.carrier, sig(x.ridge)] for x in every]
    headers = ["Bytes counted", "FLOP/byte", "Under the roof of", "Its ridge"]
    return Table("intensities", "This GEMM's intensity, by which bytes are counted", headers, rows)


def _chip_table(s: Scenario, subject: Subject) -> Table:
    """Of the chips that are drawn, or else of those that other screens compare."""
    chips = tuple(map(s.chip, s.roofline_chips or s.chips))
    # A fused or masked GEMM moves other bytes than a datasheet's roofline counts.
    is_plain = not Comparison(subject, chips, "ideal").widens
    rows = []
    for chip in chips:
        for dtype in chip.dtypes:
            row = [chip.name, dtype, sig(chip.peak_tflops(dtype)), sig(chip.ridge(dtype))]
            if is_plain:
                ideal = gpu.estimate(s.m, s.k, s.n, chip, dtype)
                row += [sig(ideal.intensity), ideal.bound]
            rows.append(row)
    headers = ["Chip", "Type", "Peak TFLOP/s", "Ridge"]
    if is_plain:
        headers += ["This GEMM's intensity", "Bound by"]
    return Table("ridges", "The ideal roofline of each chip", headers, rows)


def _method(s: Scenario) -> list[str]:
    r = s.result
    return [
        f"peak = 2 × {r.slots:,} MINDs × the table's highest rate × clock = "
        f"{sig(r.peak_tflops)} TFLOP/s",
        f"a ridge = peak / bandwidth. Memory's, per AIU, is {wording.memory(s)}; all links of "
        f"{wording.aius(s)} carry {bandwidth(r.links_gbps)}",
        "intensity from memory = 2·M·K·N / the "
        f"{size(float(design_of(r).memory_bytes))} that the chips' SXM does not keep. No tiling "
        "changes it, so it decides whether a GEMM is memory-bound",
        "intensity over links = 2·M·K·N / bytes that all tiles move, padding included = "
        f"{sig(r.tiled_intensity)}",
        "ideal intensity = 2·M·K·N / bytes of A, B and an FP32 C, each moved once = "
        f"{sig(r.ideal_intensity)}. A GPU writes a narrower C, so its intensity is higher",
    ]


SCREEN = Screen(
    name="roofline",
    title="Roofline",
    group="GEMM",
    question="Is it memory-bound or compute-bound?",
    view=view,
    subject="gemm",
)
