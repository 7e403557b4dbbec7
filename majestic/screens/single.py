"""How long does this GEMM take, and where does the time go?"""

from typing import Any

from majestic._units import amount, counted, duration, percent, sig, size
from majestic.charts import single as charts
from majestic.scenario import Scenario
from majestic.scenario.setup import INPUTS, Setup
from majestic.screens import wording
from majestic.screens.sram import buffer_table
from majestic.screens.view import Action, Block, Metric, Panel, Table, View
from majestic.server import Estimate
from majestic.server.placement import Pass


def _example(label: str, **changes: Any) -> Action:
    """Every input starts afresh, but the user's hardware stays, and with it the unit of a tile."""
    fresh = {name: getattr(Setup(), name) for name in INPUTS if name not in ("tile_m", "tile_n")}
    return Action(label, fresh | changes)


_VENDORS = {"tile_step": 128, "tile_m": 256, "tile_n": 256, "auto_tiling": False, "type_b": "FP8"}
EXAMPLES = (
    _example("LLM prefill", m=2048, k=4096, n=14336, auto_tiling=True),
    _example("LLM decode", m=8, k=4096, n=14336, auto_tiling=True),
    _example("Attention heads", m=2048, k=128, n=2048, count=32, auto_tiling=True),
    _example("Vendor's 4096³", m=4096, k=4096, n=4096, aius=8, aius_per_server=12, **_VENDORS),
)


def view(s: Scenario) -> View:
    r, footnote = s.result, wording.footnote(s)
    time = (
        f"{duration(r.total_ns)} on {wording.aius(s)}, bound by {wording.BOTTLENECKS[r.bottleneck]}"
    )
    verb = "takes" if r.fits else "does not fit in SRAM. If it did, it would take"

    def overview() -> list[Block]:
        return [(charts.peak_chart(r, footnote), charts.timeline_chart(r, footnote))]

    def placement() -> list[Block]:
        return [charts.map_chart(Pass(r, min(s.shown_pass, r.passes)), footnote)]

    return View(
        f"{wording.shape(s)} {verb} {time}.",
        _metrics(r),
        [
            Panel("time", "Where the time goes", overview),
            Panel("map", "AIU map", placement),
            Panel("rate", "MACs/cycle", lambda: [charts.rate_chart(s.rate_table, r, footnote)]),
            Panel("figures", "Tables", lambda: [_time_table(r), buffer_table(r)]),
        ],
        _method(s, r),
        wording.notices(s),
        r.fits,
    )


def _metrics(r: Estimate) -> list[Metric]:
    span = f"{duration(r.overlapped_ns)} to {duration(r.unoverlapped_ns)}, full overlap to none"
    verdict = "✓ fits" if r.fits else "✗ overflows"
    return [
        Metric("Total time", duration(r.total_ns), span),
        Metric("Compute", duration(r.compute_ns), f"{duration(r.pass_compute_ns)} a pass"),
        Metric("Transfer", duration(r.transfer_ns), f"{duration(r.pass_transfer_ns)} a pass"),
        Metric("Passes", sig(r.passes), f"{counted(r.tiles, 'tile')} of {r.tile_m}×{r.tile_n}"),
        Metric("TFLOP/s", sig(r.tflops), f"{percent(r.utilization)} of peak"),
        Metric("MACs", amount(r.macs), f"{sig(r.macs_per_cycle)} a cycle per MIND"),
        Metric("Speedup", f"{sig(r.speedup)}×", "over one MIND"),
        Metric("SRAM per HEX", size(r.hex_bytes), f"{verdict} {size(r.hardware.sram_bytes)}"),
    ]


def _time_table(r: Estimate) -> Table:
    times = {
        "Compute": (r.pass_compute_ns, r.compute_ns),
        "Transfer": (r.pass_transfer_ns, r.transfer_ns),
        "Total": (r.pass_total_ns, r.total_ns),
    }
    rows = [[name, *map(duration, pair)] for name, pair in times.items()]
    rows.append(["Serial, on one MIND", "", duration(r.serial_ns)])
    rows.append(["Tiles", f"{min(r.tiles, r.slots):,}", f"{r.tiles:,}"])
    rows.append(["MACs", "", f"{r.macs:,}"])
    headers = ["", "First pass", f"Overall ({counted(r.passes, 'pass', 'passes')})"]
    return Table("estimate", "Time", headers, rows, r.to_frame)


def _method(s: Scenario, r: Estimate) -> list[str]:
    combined = "the larger of compute and transfer" if r.overlap else "compute + transfer"
    memory = ", and at least A, B and C once through backing memory" * bool(s.memory_gbps)
    return [
        f"tiles = count × ⌈M / tile_m⌉ × ⌈N / tile_n⌉ = {r.count:,} × ⌈{r.m:,} / {r.tile_m}⌉ × "
        f"⌈{r.n:,} / {r.tile_n}⌉ = {r.tiles:,}",
        f"passes = ⌈tiles / MIND slots⌉ = ⌈{r.tiles:,} / {r.slots:,}⌉ = {r.passes:,}",
        f"compute = passes × a tile's MACs / rate / clock, at {sig(r.macs_per_cycle)} MACs/cycle "
        f"in {r.compute_type} and {s.display('clock_ghz')} = {r.passes:,} × "
        f"{duration(r.pass_compute_ns)} = {duration(r.compute_ns)}",
        f"transfer = over all passes, the tiles on the busiest link × {size(r.tile_bytes)} of A, B "
        f"and C / {s.display('bandwidth_gbps')}{memory} = {duration(r.transfer_ns)}",
        f"total = {combined} = {duration(r.total_ns)}",
        f"achieved / peak = slots in use {sig(r.occupancy)} × not padding {sig(r.tile_fill)} × "
        f"rate at this K {sig(r.rate_efficiency)} × not waiting {sig(r.busy_share)} = "
        f"{percent(r.utilization)} of {sig(r.peak_tflops)} TFLOP/s",
    ]
