"""Is it compute-bound or bandwidth-bound, and how far from the ridge?"""

from collections.abc import Iterator

from majestic import gpu
from majestic._units import bandwidth, percent, sig
from majestic.analysis.batch import crossings
from majestic.charts.chart import BOTTLENECK, CURRENT, MAJESTIC
from majestic.charts.marks import shortened
from majestic.charts.roofline import Point, Roof, roofline_chart
from majestic.charts.single import peak_factors
from majestic.gpu._chip import ridge_of
from majestic.scenario import Scenario
from majestic.scenario.setup import Setup, setup_of
from majestic.screens import rivals, wording
from majestic.screens.view import Block, Metric, Panel, Table, View
from majestic.server import Estimate

_DASHES = {"BF16": "solid", "FP8": "dash", "INT8": "dashdot", "FP32": "longdash"}
_CEILINGS = {"L2": ("l2_gbps", "L2", "dot"), "shared": ("shared_gbps", "shared memory", "2px,7px")}


def view(s: Scenario) -> View:
    r, crossed = s.result, crossings(s)
    past = r.tiled_intensity >= r.ridge
    distance = sig(max(r.tiled_intensity / r.ridge, r.ridge / r.tiled_intensity))
    side = f"compute side, {distance}× past" if past else f"bandwidth side, {distance}× short of"

    def chart() -> list[Block]:
        points = [
            Point(f"achieved {sig(r.tflops)}", r.tiled_intensity, r.tflops, CURRENT, "diamond", 14),
            Point(
                f"tiled {sig(r.tiled_intensity)}", *_on_roof(r, r.tiled_intensity), "circle-open"
            ),
            Point(
                f"ideal {sig(r.ideal_intensity)}", *_on_roof(r, r.ideal_intensity), "square-open"
            ),
        ]
        roofs = [*majestic_roofs(s), *_chip_roofs(s)]
        footnote = wording.footnote(s)
        return [roofline_chart("roofline", "Roofline", roofs, points, footnote), _why(r)]

    def crossing(m: int | None) -> str:
        return "never" if m is None else f"M = {m:,}"

    cube = f"a cube crosses at {crossed.cube:,}³" if crossed.cube else "nor does any cube"
    return View(
        f"At {sig(r.tiled_intensity)} FLOP/byte as tiled, this GEMM is on the {side} the ridge.",
        [
            Metric("Tiled intensity", sig(r.tiled_intensity), "FLOP per byte the tiles move"),
            Metric("Ideal intensity", sig(r.ideal_intensity), "each number moved once"),
            Metric("Ridge", sig(r.ridge), f"FLOP/byte in {r.compute_type}"),
            Metric("Achieved", f"{sig(r.tflops)} TFLOP/s", f"{percent(_of_roof(r))} of its roof"),
            Metric("Crosses, as tiled", crossing(crossed.tiled_m), "with this K, N and tile"),
            Metric("Crosses, ideally", crossing(crossed.ideal_m), cube),
        ],
        [
            Panel("roofs", "Roofline", chart),
            Panel("losses", "Why it is under the roof", lambda: [_why(r), _losses(r)]),
            Panel("chips", "On each chip", lambda: [_chip_table(s)]),
        ],
        [
            f"peak = 2 × {r.slots:,} MINDs × the table's highest rate × clock = "
            f"{sig(r.peak_tflops)} TFLOP/s",
            f"bandwidth = all links of {wording.aius(s)} = {bandwidth(r.links_gbps)}",
            f"ridge = peak / bandwidth = {sig(r.ridge)} FLOP/byte",
            "ideal intensity = 2·M·K·N / bytes of A, B and an FP32 C, each moved once = "
            f"{sig(r.ideal_intensity)}. A GPU writes a narrower C, so its intensity is higher",
            "tiled intensity = 2·M·K·N / bytes that all tiles move, padding included = "
            f"{sig(r.tiled_intensity)}",
        ],
        wording.notices(s),
        r.fits,
    )


def _roof_tflops(r: Estimate, intensity: float) -> float:
    return float(r.peak_tflops * min(1, intensity / r.ridge))


def _on_roof(r: Estimate, intensity: float) -> tuple[float, float, str]:
    return intensity, _roof_tflops(r, intensity), CURRENT


def _of_roof(r: Estimate) -> float:
    return float(r.tflops / _roof_tflops(r, r.tiled_intensity))


def majestic_roofs(setup: Setup) -> Iterator[Roof]:
    step = setup.tile_step
    fixed = setup_of(setup, m=1, n=1, count=1, tile_m=step, tile_n=step, auto_tiling=False)
    for dtype in setup.rate_table.types:
        r = fixed.estimate(type_a=dtype, type_b=dtype)
        yield Roof(f"Majestic {dtype}", r.peak_tflops, r.ridge, MAJESTIC[dtype == "FP8"])
        if setup.memory_gbps:
            ridge = ridge_of(r.peak_tflops, setup.memory_gbps * r.aius)
            yield Roof(f"{dtype} from memory", r.peak_tflops, ridge, BOTTLENECK["memory"], "dot")


def _chip_roofs(s: Scenario) -> Iterator[Roof]:
    for chip in map(s.chip, s.roofline_chips):
        name, color = shortened(chip.name, 18), rivals.color(chip)
        dtypes = [dtype for dtype in chip.dtypes if dtype in s.roofs]
        for dtype in dtypes:
            peak = chip.peak_tflops(dtype)
            yield Roof(f"{name} {dtype}", peak, chip.ridge(dtype), color, _DASHES[dtype])
        peak = max(map(chip.peak_tflops, dtypes or chip.dtypes[:1]))
        for roof, (figure, label, dash) in _CEILINGS.items():
            if roof in s.roofs and (gbps := getattr(chip, figure)):
                yield Roof(f"{name} {label}", peak, ridge_of(peak, gbps), color, dash)


def _why(r: Estimate) -> str:
    causes = [
        (r.occupancy, f"{percent(1 - r.occupancy)} of MIND slots are idle"),
        (r.tile_fill, f"{percent(1 - r.tile_fill)} of each tile is padding"),
        (r.rate_efficiency, f"this K runs at {percent(r.rate_efficiency)} of the top rate"),
        (r.busy_share, f"{percent(1 - r.busy_share)} of the time goes to waiting on transfer"),
    ]
    named = [text for factor, text in sorted(causes) if factor < 0.995]
    text = f"It achieves {percent(_of_roof(r))} of the roof at its tiled intensity"
    text += f": {'; '.join(named)}." if named else "."
    if (r.tiled_intensity >= r.ridge) != (r.bottleneck == "compute"):
        text += (
            " The ridge supposes full tiles, every link in use and the top rate; as scheduled, "
            f"{wording.BOTTLENECKS[r.bottleneck]} takes longest."
        )
    return text


def _losses(r: Estimate) -> Table:
    frame = peak_factors(r)
    rows = [["Peak", "", "100%", sig(r.peak_tflops)]]
    rows += [[c, f"× {sig(f)}", percent(left), sig(t)] for c, f, left, t in frame.to_numpy()]
    headers = ["", "Factor", "Left of peak", "TFLOP/s"]
    return Table("losses", "From peak to achieved", headers, rows, lambda: frame)


def _chip_table(s: Scenario) -> Table:
    rows = []
    for chip in map(s.chip, s.roofline_chips):
        for dtype in chip.dtypes:
            ideal = gpu.estimate(s.m, s.k, s.n, chip, dtype)
            figures = (chip.peak_tflops(dtype), chip.ridge(dtype), ideal.intensity)
            rows.append([chip.name, dtype, *map(sig, figures), ideal.bound])
    headers = ["Chip", "Type", "Peak TFLOP/s", "Ridge", "This GEMM's intensity", "Bound by"]
    return Table("ridges", "The ideal roofline of each chip", headers, rows)
