"""What the Roofline screen says."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from majestic import gpu
from majestic.core.units import bandwidth, percent, sig, size
from majestic.features.roofline.answer import crossings
from majestic.kit.analysis import diagnosis
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts.chart import CURRENT
from majestic.kit.charts.marks import shortened
from majestic.kit.charts.peak import peak_factors, slowdown
from majestic.kit.charts.roofline import Point, Roof, majestic_roofs, memory_ridge, roofline_chart
from majestic.kit.content import advice, rivals, wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Block, Metric, Panel, Screen, Table, View
from majestic.server import Estimate
from majestic.server.result import design_of
from majestic.server.setup import Setup

_DASHES = {"BF16": "solid", "FP8": "dash", "INT8": "dashdot", "FP32": "longdash"}
_CEILINGS = {"L2": ("l2_gbps", "L2", "dot"), "shared": ("shared_gbps", "shared memory", "2px,7px")}


def view(s: Scenario) -> View:
    r, subject = s.result, Subject.of(s, "gemm")
    ceilings = list(_ceilings(s))
    binds = min(ceilings, key=lambda ceiling: ceiling.intensity / ceiling.ridge)
    side = _side(binds)
    verb = "is" if r.fits else "does not fit in SRAM. If it did, it would be"

    def chart() -> list[Block]:
        achieved = f"{sig(r.tflops)} TFLOP/s"
        points = [Point(achieved, binds.intensity, r.tflops, CURRENT, "diamond", 14, "Achieved")]
        points += [
            Point("", x.intensity, x.tflops, CURRENT, x.symbol, kind=f"Limit {x.label}")
            for x in ceilings
        ]
        roofs = [*majestic_roofs(s, r.compute_type), *_chip_roofs(s)]
        footnote = wording.footnote(s)
        title = f"This GEMM is {side}, and reaches {percent(r.utilization)} of the peak"
        key = "Each roof applies at the intensity of the bytes that cross it"
        return [roofline_chart("roofline", title, roofs, points, footnote, subtitle=key)]

    def figures() -> list[Block]:
        return [_why(s, subject), _losses(r, subject), _crossings_table(s), _chip_table(s)]

    return View(
        f"{wording.shape(s)} {verb} {side}. Largest loss: {advice.cause(subject)}.",
        [
            Metric("Achieved", f"{sig(r.tflops)} TFLOP/s", f"{percent(r.utilization)} of the peak"),
            Metric("Peak", f"{sig(r.peak_tflops)} TFLOP/s", f"in {r.compute_type}"),
            *(
                Metric(f"FLOP/byte {x.label}", sig(x.intensity), f"ridge {sig(x.ridge)}")
                for x in ceilings
            ),
            Metric("Ideal FLOP/byte", sig(r.ideal_intensity), "each number moved once"),
        ],
        [
            Panel("roofs", "Roofline", chart),
            Panel("chips", "Losses, and each chip", figures),
        ],
        [
            f"peak = 2 × {r.slots:,} MINDs × the table's highest rate × clock = "
            f"{sig(r.peak_tflops)} TFLOP/s",
            f"bandwidth = all links of {wording.aius(s)} = {bandwidth(r.links_gbps)}",
            f"the links' ridge = peak / bandwidth = {sig(r.ridge)} FLOP/byte",
            f"memory's roof rises with its bandwidth per AIU, {wording.memory(s)}. It applies at "
            f"2·M·K·N / the {size(float(design_of(r).memory_bytes))} that SXM does not keep",
            "ideal intensity = 2·M·K·N / bytes of A, B and an FP32 C, each moved once = "
            f"{sig(r.ideal_intensity)}. A GPU writes a narrower C, so its intensity is higher",
            "tiled intensity = 2·M·K·N / bytes that all tiles move, padding included = "
            f"{sig(r.tiled_intensity)}",
        ],
        advice.notices(s, step=advice.link_to_remedy),
        r.fits,
    )


class _Ceiling(NamedTuple):
    """This GEMM against one sloped roof: that of the links, or that of memory."""

    owner: str
    label: str
    symbol: str
    intensity: float
    ridge: float
    peak_tflops: float

    @property
    def tflops(self) -> float:
        return self.peak_tflops * min(1, self.intensity / self.ridge)


def _ceilings(s: Setup) -> Iterator[_Ceiling]:
    r = s.result
    yield _Ceiling(
        "the links'", "over links", "circle-open", r.tiled_intensity, r.ridge, r.peak_tflops
    )
    if design_of(r).memory_ns:
        intensity = r.flops / float(design_of(r).memory_bytes)
        ridge = memory_ridge(s, r)
        yield _Ceiling("memory's", "from memory", "square-open", intensity, ridge, r.peak_tflops)


def _side(binds: _Ceiling) -> str:
    times = binds.intensity / binds.ridge
    if times >= 1:
        return f"under the compute roof, {sig(times)}× past {binds.owner} ridge"
    return f"under {binds.owner} roof, {sig(1 / times)}× short of its ridge"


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


def _why(s: Setup, subject: Subject) -> str:
    losses = diagnosis.losses(subject).items()
    named = "; ".join(advice.loss(name, 1 - kept) for name, kept in losses if kept < 0.995)
    return (
        "The peak supposes full tiles, every MIND at work, the top rate and no waiting. "
        f"This GEMM reaches {percent(s.result.utilization)} of it: {named or 'nothing is lost'}."
    )


def _losses(r: Estimate, subject: Subject) -> Table:
    steps = peak_factors(r, diagnosis.losses(subject))
    rows = [["Peak", "", "100%", sig(r.peak_tflops)]]
    rows += [
        [c, slowdown(f), percent(left), sig(t)]
        for c, f, left, t in zip(*steps.values(), strict=True)
    ]
    headers = ["", "Cost", "Left of peak", "TFLOP/s"]
    return Table("losses", "From peak to achieved", headers, rows, lambda: pd.DataFrame(steps))


def _crossings_table(s: Scenario) -> Table:
    crossed = crossings(s)
    rows = [
        ["With this K, N and tile", f"M = {crossed.tiled_m:,}" if crossed.tiled_m else "never"],
        ["With each number moved once", f"M = {crossed.ideal_m:,}" if crossed.ideal_m else "never"],
        ["A cube, with each moved once", f"{crossed.cube:,}³" if crossed.cube else "never"],
    ]
    return Table("crossings", "Where a GEMM passes the links' ridge", ["", "From"], rows)


def _chip_table(s: Scenario) -> Table:
    rows = []
    for chip in map(s.chip, s.roofline_chips):
        for dtype in chip.dtypes:
            ideal = gpu.estimate(s.m, s.k, s.n, chip, dtype)
            figures = (chip.peak_tflops(dtype), chip.ridge(dtype), ideal.intensity)
            rows.append([chip.name, dtype, *map(sig, figures), ideal.bound])
    headers = ["Chip", "Type", "Peak TFLOP/s", "Ridge", "This GEMM's intensity", "Bound by"]
    return Table("ridges", "The ideal roofline of each chip", headers, rows)


SCREEN = Screen(
    "roofline",
    "Roofline",
    "GEMM",
    "Is it bound by compute, by its links or by memory?",
    view,
    subject="gemm",
)
